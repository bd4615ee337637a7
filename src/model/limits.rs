//! The stated limits.

use super::error::{Result, bail};

/// Of an array.
pub const MAX_DIMENSIONS: usize = 32;
pub const MAX_NAME_BYTES: usize = 255;
pub const MAX_KEYS_IN_CALL: usize = 100_000;
pub const MAX_KEYS_IN_SPACE: usize = 1_000_000;
pub const MAX_VALUES_IN_QUEUE: u64 = 1_000_000;
pub const MAX_IDS_IN_TOTAL: usize = 10_000_000;
pub const MAX_PROCESSES: usize = 1_000;
/// Of a tree. Its keys count as text.
pub const MAX_LEAVES: usize = 100_000;
pub const MAX_LEVELS: usize = 64;
pub const MAX_TEXT_BYTES: usize = 64 << 20;

pub fn check_name(what: &str, name: &str) -> Result<()> {
    match name.len() {
        0 => bail!(InvalidArgument, "{what} is empty"),
        1..=MAX_NAME_BYTES => Ok(()),
        length => bail!(Limit, "{what} has {length} bytes, and the limit is {MAX_NAME_BYTES}"),
    }
}

/// For a call that reads so many keys.
pub fn check_key_count(count: usize) -> Result<()> {
    match count {
        0 => bail!(InvalidArgument, "no key was given"),
        1..=MAX_KEYS_IN_CALL => Ok(()),
        _ => bail!(Limit, "{count} keys were given, and the limit for one call is {MAX_KEYS_IN_CALL}"),
    }
}
