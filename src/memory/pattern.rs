//! Checking the test pattern at the end of a VMM block. A watchdog's reset purges all of a GPU's memory, and leaves
//! the handles to it valid. A check costs a copy of 4 KiB. A stager that a keeper of 0.1.0 starts makes none.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::region::Region;
use crate::cuda::{self, Gpu, Stream};
use crate::model::{Block, PATTERN_BYTES, Result, bail};
use crate::os::sync::lock;

/// When the pattern is read once more. A new mapping's always is.
#[derive(Clone, Copy, PartialEq)]
pub enum Recheck {
    /// Only if the context was reset since, as it must be after a watchdog's reset. Reading the pattern could wait for
    /// the caller's kernel, so this is for memory that is about to be written.
    AfterReset,
    /// Also each time, if the block's GPU has a watchdog.
    IfWatched,
}

/// The pattern as one mapping shows it.
pub struct Pattern {
    block: Block,
    tail: Region,
    /// The life of the context in which it was last seen whole.
    seen_in: Mutex<Option<Gpu>>,
    is_purged: AtomicBool,
}

impl Pattern {
    /// `whole` is all of the mapping.
    pub(super) fn new(block: &Block, whole: Region) -> Result<Self> {
        let tail = whole.part(block.capacity(), PATTERN_BYTES)?;
        Ok(Self { block: block.clone(), tail, seen_in: Mutex::default(), is_purged: false.into() })
    }

    /// # Safety
    /// The mapping is alive, and its block is new.
    pub(super) unsafe fn write(&self, gpu: &Gpu) -> Result<()> {
        let (mut pattern, stream) = (self.block.pattern(), Stream::new(gpu)?);
        // SAFETY: the caller's promise, and the stream is waited for before the pattern goes.
        unsafe { self.tail.queue_copy_from(Region::of_slice(&mut pattern), &stream) }?;
        stream.wait().map(|()| *lock(&self.seen_in) = Some(gpu.clone()))
    }

    /// Whether a check has failed. It does not ask the driver.
    pub(super) fn is_known_purged(&self) -> bool {
        self.is_purged.load(Ordering::Relaxed)
    }

    /// # Safety
    /// The mapping is alive, and was made for `gpu`'s device.
    pub(super) unsafe fn check(&self, gpu: &Gpu, recheck: Recheck) -> Result<()> {
        let is_watched = || self.block.gpu().and_then(cuda::find_device).is_some_and(|it| it.has_watchdog);
        let is_due = !lock(&self.seen_in).as_ref().is_some_and(|life| life.is_same(gpu))
            || (recheck == Recheck::IfWatched && is_watched());
        if is_due && !self.is_known_purged() {
            let (mut seen, stream) = (vec![0u8; PATTERN_BYTES], Stream::new(gpu)?);
            // SAFETY: the caller's promise, and the stream is waited for before `seen` goes.
            unsafe { Region::of_slice(&mut seen).queue_copy_from(self.tail, &stream) }?;
            stream.wait()?;
            self.is_purged.fetch_or(seen != self.block.pattern(), Ordering::Relaxed);
            *lock(&self.seen_in) = Some(gpu.clone());
        }
        if self.is_known_purged() {
            bail!(
                DeviceReset,
                "the array's memory on {} was purged, as when Windows' watchdog resets a GPU whose kernel ran too \
                 long. Release it, and make it again",
                self.block.place_text()
            );
        }
        Ok(())
    }
}
