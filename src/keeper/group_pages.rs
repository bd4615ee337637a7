//! The keeper's part in a group's control page: it makes it, and marks the ranks that have gone.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::model::{Block, BlockKind, CHUNK_BYTES, MAX_RANKS, Result, bail};
use crate::os::{Handle, SharedMapping, random_id};

pub fn create_page(size_bytes: usize) -> Result<(Block, Handle)> {
    if size_bytes == 0 || !size_bytes.is_multiple_of(CHUNK_BYTES) {
        bail!(InternalError, "a control page can't have {size_bytes} bytes");
    }
    let (_, handle) = SharedMapping::create(size_bytes)?;
    Ok((Block { id: random_id()?, size_bytes, kind: BlockKind::Host }, handle))
}

/// Ranks watch each other too, but can't see into another container, nor that a living process gave up its join.
pub fn mark_gone(page: &Handle, rank: usize) {
    if let Ok(start) = SharedMapping::open(page, 0..CHUNK_BYTES, true)
        && rank < MAX_RANKS
    {
        // SAFETY: the byte lies in the mapping, and every process accesses it atomically.
        unsafe { AtomicU8::from_ptr((start.address() + rank) as *mut u8) }.store(1, Ordering::SeqCst);
    }
}
