//! The GPU work that the caller queued before the call.
//!
//! Processes share a GPU in time slices, and getting one takes some 140 µs. A call that waited for the caller's
//! work would give its slice away, and need another to copy. So it queues its own work behind an event instead.

use std::cell::RefCell;

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;
use cudarc::driver::sys::CUresult::{CUDA_ERROR_NOT_READY, CUDA_SUCCESS};

use super::callers_contexts::{current_context, primary_contexts};
use super::capture::{is_thread_capturing, refuse_capturing_stream, refuse_capturing_thread};
use super::context::{Current, Gpu};
use super::driver;
use super::driver::{Outcome, Raw, attempt, call};
use super::pointer::{Allocation, MemoryKind};
use super::stream::Stream;
use crate::model::{CallerStream, Result};

/// Stands for the caller's work. The default stands for none.
#[derive(Default)]
pub struct Fence(RefCell<Vec<Work>>);

/// The caller's work in one context, which is not known to be done.
struct Work {
    context: Option<Raw>,
    stream: CallerStream,
    /// `None` where the driver could record none. Such work can only be waited for.
    event: Option<Raw>,
}

impl Fence {
    /// Behind all work that could be using an array. `gpu` is the array's device, and `allocation` what the driver
    /// knows of its memory. It waits for any work that a stream of `gpu` could not be queued behind.
    pub fn for_array(
        stream: CallerStream,
        gpu: Option<&Gpu>,
        allocation: Option<&Allocation>,
    ) -> Result<Self> {
        let could_be_in_use =
            gpu.is_some() || allocation.is_some() || (stream.is_named() && driver::is_present());
        if !could_be_in_use {
            return Ok(Self::default());
        }
        refuse_capturing_thread()?;
        let is_managed = allocation.is_some_and(|found| found.kind == MemoryKind::Managed);
        let mut pending = Vec::new();
        for context in contexts_to_follow(stream, gpu, allocation) {
            if stream.is_default() {
                let _current = context.map(Current::push).transpose()?;
                refuse_capturing_stream(stream)?;
            }
            let mut work = Work { context, stream, event: None };
            if gpu.is_some() && !is_managed && !work.record() {
                continue;
            }
            match work.event {
                Some(_) => pending.push(work),
                None => work.wait()?,
            }
        }
        Ok(Self(pending.into()))
    }

    /// For a call that has no array yet: behind the named stream, or else this thread's context. It never waits.
    pub fn for_thread(stream: CallerStream) -> Self {
        if !driver::is_present() || is_thread_capturing() {
            return Self::default();
        }
        let context = current_context(None);
        let has_stream = context.is_some() || (stream.is_named() && !stream.is_default());
        let mut work = Work { context, stream, event: None };
        Self(Vec::from_iter((has_stream && work.record()).then_some(work)).into())
    }

    /// Makes it stand for the work of `other` too.
    pub fn include(&self, other: Fence) {
        self.0.borrow_mut().append(&mut other.0.into_inner());
    }

    /// Whether some of the work may still be running.
    pub fn is_pending(&self) -> bool {
        let mut pending = self.0.borrow_mut();
        pending.retain(|work| !work.query().is_some_and(|outcome| outcome.is_any(&[CUDA_SUCCESS])));
        !pending.is_empty()
    }

    pub fn wait(&self) -> Result<()> {
        if self.is_pending() {
            self.0.borrow().iter().try_for_each(Work::wait)?;
            self.0.borrow_mut().clear();
        }
        Ok(())
    }

    /// Makes the later work of `stream` wait for the caller's.
    pub fn block(&self, stream: &Stream) -> Result<()> {
        self.0.borrow().iter().try_for_each(|work| match work.event {
            // SAFETY: the event is live, and the wait outlasts its destruction.
            Some(event) => stream.lend(|raw| unsafe { call!(cuStreamWaitEvent(raw, event, 0)) })?,
            None => work.wait(),
        })
    }
}

impl Work {
    /// Tries to record an event, and says whether any work may be pending. After a failure there is no event,
    /// so a wait follows, which reports the cause if it matters.
    fn record(&mut self) -> bool {
        let Some((context, Ok(_current))) = self.context.map(|context| (context, Current::push(context)))
        else {
            return true;
        };
        let mut event = 0;
        // SAFETY: `event` is writable, and the stream is live by the promise made to `CallerStream::new`.
        let recorded = unsafe {
            call!(cuEventCreate(&mut event, CU_EVENT_DISABLE_TIMING as u32)).map(|()| {
                self.event = Some(event);
                match self.stream.is_named() {
                    true => attempt!(cuEventRecord(event, self.stream.raw())),
                    false => attempt!(cuCtxRecordEvent(context, event)),
                }
            })
        };
        let state =
            recorded.ok().filter(|outcome| outcome.is_any(&[CUDA_SUCCESS])).and_then(|_| self.query());
        if !state.is_some_and(|outcome| outcome.is_any(&[CUDA_ERROR_NOT_READY])) {
            self.destroy_event();
        }
        !state.is_some_and(|outcome| outcome.is_any(&[CUDA_SUCCESS]))
    }

    fn query(&self) -> Option<Outcome> {
        // SAFETY: the event is live.
        self.event.map(|event| unsafe { attempt!(cuEventQuery(event)) })
    }

    fn wait(&self) -> Result<()> {
        let _current = self.context.map(Current::push).transpose()?;
        // SAFETY: the event is live, and so is the stream, by the promise made to `CallerStream::new`.
        let waited = unsafe {
            match self.event {
                Some(event) => call!(cuEventSynchronize(event)),
                None if self.stream.is_named() => call!(cuStreamSynchronize(self.stream.raw())),
                None => call!(cuCtxSynchronize()),
            }
        };
        waited.map_err(|cause| cause.within("the caller's earlier GPU work failed"))
    }

    fn destroy_event(&mut self) {
        // SAFETY: the event is ours. The driver frees it once it has been reached.
        let _ = self.event.take().map(|event| unsafe { call!(cuEventDestroy_v2(event)) });
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.destroy_event();
    }
}

/// The contexts whose work on `stream` could be using an array. A stream that the caller made needs none.
fn contexts_to_follow(
    stream: CallerStream,
    gpu: Option<&Gpu>,
    allocation: Option<&Allocation>,
) -> Vec<Option<Raw>> {
    // VMM memory too can be used from contexts that don't own it.
    let nearest = [current_context(gpu), gpu.map(Gpu::raw), allocation.and_then(|found| found.context)];
    let is_any_gpus = gpu.is_none() || allocation.is_some_and(|found| found.kind != MemoryKind::Device);
    if stream.is_named() && !(stream.is_default() && is_any_gpus) {
        return vec![nearest.into_iter().flatten().next()];
    }
    let mut contexts = Vec::with_capacity(nearest.len());
    for context in
        nearest.into_iter().flatten().chain(is_any_gpus.then(primary_contexts).into_iter().flatten())
    {
        if !contexts.contains(&Some(context)) {
            contexts.push(Some(context));
        }
    }
    contexts
}
