//! The chunks of a large shared host block. Those that stay free go back, so that a few arrays don't hold it all.
//!
//! This needs Linux 5.14. A living process's host blocks then hold at most 48 MiB, plus each array's bytes rounded
//! out to 64 KiB at both ends. An exited process's hold what they did at its exit, less each chunk that was full of
//! copies which have been released since. A GPU that imports from a block pins all of it, which brings the pages
//! back.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::cache::MAX_PINNED_BLOCK_BYTES;
use crate::model::{CHUNK_BYTES, FreeList};
use crate::os::SharedMapping;

#[derive(Clone, Copy, PartialEq)]
enum Chunk {
    /// An array has some of it.
    Needed,
    /// Some of it came free then, and perhaps all.
    FreedAt(Instant),
    Discarded,
}

pub struct Chunks(Vec<Chunk>);

impl Chunks {
    /// `None` for a block that must stay whole. Readers keep smaller ones pinned, and would go on reading the
    /// pages that were discarded.
    pub fn of(mapping: &SharedMapping) -> Option<Self> {
        (mapping.size_bytes() > MAX_PINNED_BLOCK_BYTES && SharedMapping::can_discard())
            .then(|| Self(vec![Chunk::FreedAt(Instant::now()); mapping.size_bytes() / CHUNK_BYTES]))
    }

    /// Before `range` is used.
    pub fn restore(&mut self, mapping: &SharedMapping, range: &Range<usize>) -> io::Result<()> {
        let indices = touched_by(range);
        if self.0[indices.clone()].contains(&Chunk::Discarded) {
            // Even a failure may leave some pages, which must go back again.
            let restored = mapping.restore(bytes_of(indices.clone()));
            restored.inspect_err(|_| self.discard_again(mapping, indices.clone()))?;
        }
        self.0[indices].fill(Chunk::Needed);
        Ok(())
    }

    pub fn note_free(&mut self, range: &Range<usize>, now: Instant) {
        self.0[touched_by(range)].fill(Chunk::FreedAt(now));
    }

    /// Gives back those that have been wholly free for `idle_time`.
    ///
    /// # Safety
    /// Nothing uses what is `free` in the mapping, until it has been [restored](Self::restore).
    pub unsafe fn trim(&mut self, mapping: &SharedMapping, free: &FreeList, idle_time: Duration) {
        let (now, mut runs) = (Instant::now(), Vec::<Range<usize>>::new());
        for (index, chunk) in self.0.iter_mut().enumerate() {
            if !matches!(*chunk, Chunk::FreedAt(time) if now - time >= idle_time) {
                continue;
            }
            if !free.contains(bytes_of(index..index + 1)) {
                *chunk = Chunk::Needed;
                continue;
            }
            *chunk = Chunk::Discarded;
            match runs.last_mut() {
                Some(run) if run.end == index => run.end += 1,
                _ => runs.push(index..index + 1),
            }
        }
        // SAFETY: the caller's promise.
        runs.into_iter().for_each(|run| unsafe { mapping.discard(bytes_of(run)) });
    }

    fn discard_again(&self, mapping: &SharedMapping, indices: Range<usize>) {
        for index in indices.filter(|&index| self.0[index] == Chunk::Discarded) {
            // SAFETY: it was discarded, and has not been used since.
            unsafe { mapping.discard(bytes_of(index..index + 1)) };
        }
    }
}

fn touched_by(range: &Range<usize>) -> Range<usize> {
    range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES)
}

fn bytes_of(indices: Range<usize>) -> Range<usize> {
    indices.start * CHUNK_BYTES..indices.end * CHUNK_BYTES
}
