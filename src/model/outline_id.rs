//! The name of a tree's description.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

/// The hash by which an outline is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OutlineId(pub [u8; 16]);

impl OutlineId {
    /// Enough to tell apart the few that one process adds to one total.
    pub fn short(self) -> u64 {
        u128::from_le_bytes(self.0) as u64
    }

    pub(super) fn of(bytes: &[u8]) -> Self {
        Self(xxh3_128(bytes).to_le_bytes())
    }
}
