//! Brings a stager's pieces from its ring into the reader's GPU before a kernel reads them.
//!
//! A kernel's loads from host memory use the link less well than a copy engine does. With the copies on a stream of
//! their own, a reduction puts the same traffic on the link as a plain read.
//!
//! That takes 16 MiB of the reader's GPU. If it can't be had, the kernels read the ring.

use super::ring::LANES;
use crate::cuda::Stream;
use crate::memory::{Region, Scratch};
use crate::model::Result;

/// One is filled while a kernel reads the other.
const LANDING_LANES: usize = 2;
/// A kernel fetches less than this sooner than a copy and an event could.
pub const MIN_LANDED_BYTES: usize = 1 << 20;

pub struct Landing {
    /// First, so that it is waited for before the memory goes.
    stream: Stream,
    memory: Scratch,
    lane_bytes: usize,
}

impl Landing {
    /// For the kernels of `reader`.
    pub fn new(reader: &Stream, lane_bytes: usize) -> Result<Self> {
        let memory = Scratch::private(Some(reader.gpu()), LANDING_LANES * lane_bytes)?;
        Ok(Self { stream: Stream::new(reader.gpu())?, memory, lane_bytes })
    }

    /// Has a piece of chunk `index` copied to `offset_bytes` in that chunk's lane, and gives the copy.
    ///
    /// # Safety
    /// `reader` marks each chunk as a ring's lanes are numbered, and is waited for before this is dropped. The piece
    /// stays as it is until its chunk's mark.
    pub unsafe fn copy(
        &self,
        index: usize,
        offset_bytes: usize,
        piece: Region,
        reader: &Stream,
    ) -> Result<Region> {
        if let Some(last_here) = index.checked_sub(LANDING_LANES) {
            reader.wait_for(last_here % LANES)?;
        }
        let lane = self.memory.region().part(index % LANDING_LANES * self.lane_bytes, self.lane_bytes)?;
        let copy = lane.part(offset_bytes, piece.size_bytes())?;
        // SAFETY: the caller's promise, and the last kernel that read this lane has finished.
        unsafe { copy.queue_copy_from(piece, &self.stream) }?;
        Ok(copy)
    }

    /// Puts the later work of `reader` behind the copies of chunk `index`.
    pub fn hand_to(&mut self, reader: &Stream, index: usize) -> Result<()> {
        self.stream.mark(index % LANDING_LANES)?;
        reader.queue_behind(&self.stream, index % LANDING_LANES)
    }
}
