//! The caller's array at the start of a call: the work that is pending on it, and packing it if it is not dense.

use super::options::Options;
use crate::compute::copy_elements;
use crate::cuda::{Fence, refuse_capturing_stream, trim_result_cache};
use crate::memory::{Elements, Region, Scratch, View};
use crate::model::{CallerStream, Layout, Result, Status};
use crate::session::Session;
use crate::transfer::Processor;

/// Fails if the options' stream is capturing a graph.
pub fn refuse_capture(options: &Options) -> Result<()> {
    refuse_capturing_stream(options.core.stream)
}

/// The first step of a call that follows `stream`, since any other could invalidate a graph capture on it.
pub fn begin_on(stream: CallerStream) -> Result<()> {
    refuse_capturing_stream(stream).map(|()| trim_result_cache(false))
}

/// Runs a call that queues its own work behind the caller's on `array`. However it ends, short of a pause, the
/// caller's work is done on return.
pub fn behind_callers_work<T>(
    array: &View,
    stream: CallerStream,
    call: impl FnOnce(&Fence) -> Result<T>,
) -> Result<T> {
    behind(array.fence(stream)?, call)
}

/// The same for the work that `fence` stands for.
pub fn behind<T>(fence: Fence, call: impl FnOnce(&Fence) -> Result<T>) -> Result<T> {
    match call(&fence) {
        Err(cause) if cause.status != Status::Pending => fence.wait().and(Err(cause)),
        outcome => outcome,
    }
}

/// Copies the elements of `source`, of which there are some, into a dense array of `layout`.
///
/// # Safety
/// `target` is alive and ours to write, and does not overlap the source.
pub unsafe fn pack(source: &View, target: Region, layout: &Layout, fence: &Fence) -> Result<()> {
    let processor = Processor::new(source.gpu.as_ref())?;
    processor.queue_behind(fence)?;
    // SAFETY: the caller's promise, and the view vouches for the source.
    unsafe { copy_elements(&Elements::dense(target, layout), &source.elements()?, layout, &processor) }
}

/// A dense copy of `source`, which is not empty, in its place.
pub fn packed(session: &Session, source: &View, layout: &Layout, fence: &Fence) -> Result<Scratch> {
    let scratch = session.scratch(source.gpu.as_ref(), layout.size_bytes())?;
    // SAFETY: the scratch is ours alone.
    unsafe { pack(source, scratch.region(), layout, fence) }.map(|()| scratch)
}
