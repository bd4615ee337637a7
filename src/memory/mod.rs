//! Memory: regions, the caller's arrays, blocks, the pool of those that a process made, and the cache of those
//! that it mapped.

mod block;
pub mod buffer_table;
mod cache;
mod chunks;
mod copy_side;
mod elements;
mod known;
mod pattern;
mod pool;
mod region;
mod scratch;
mod value;
mod view;

pub use block::{Backing, Mapping};
pub use buffer_table::{Claim, Rule, wait_for_windows};
pub use cache::{ImportCache, MAX_PINNED_BLOCK_BYTES};
pub use copy_side::{CopySide, Pinning};
pub use elements::Elements;
pub use known::KnownMemory;
pub use pattern::Recheck;
pub use pool::{IDLE_TIME, Pool, SWEEP_PERIOD, Slot};
pub use region::{Region, narrow};
pub use scratch::Scratch;
pub use value::Value;
pub use view::{Access, View};
