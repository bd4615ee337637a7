//! The library's own streams, which are kept for the next call.

use std::cell::Cell;

use cudarc::driver::sys::{CUevent_flags, CUresult, CUstream_flags};

use super::context::{Gpu, SENTINEL_BYTES};
use super::driver::{Raw, attempt, call};
use super::spares::StreamHandles;
use crate::model::{CallerStream, Result};
use crate::os::sync::lock;

/// Dropping it waits for its work, so memory that is dropped later is no longer in use.
pub struct Stream {
    gpu: Gpu,
    parts: StreamHandles,
    is_busy: Cell<bool>,
}

impl Stream {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let mut parts = lock(&gpu.spares().streams).pop().unwrap_or_default();
        if parts.raw == 0 {
            let _current = gpu.enter_to_open_files()?;
            // SAFETY: the output is writable.
            unsafe { call!(cuStreamCreate(&mut parts.raw, CUstream_flags::CU_STREAM_NON_BLOCKING as u32)) }?;
        }
        Ok(Self { gpu: gpu.clone(), parts, is_busy: false.into() })
    }

    /// Queues a little work, of a kind that needs a time slice of the GPU.
    pub fn request_time_slice(gpu: &Gpu) -> Result<Self> {
        let stream = Self::new(gpu)?;
        let (sentinel, half) = (gpu.sentinel_address(), SENTINEL_BYTES / 2);
        // SAFETY: the sentinel lasts as long as the context, and its contents mean nothing.
        unsafe { stream.copy_addresses(sentinel + half, sentinel, half) }?;
        Ok(stream)
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Outside this folder, only `Region` may call it.
    ///
    /// # Safety
    /// Both ranges, on the host or a GPU, stay valid until the stream is waited for.
    pub unsafe fn copy_addresses(&self, target: usize, source: usize, size_bytes: usize) -> Result<()> {
        let _current = self.gpu.enter()?;
        self.is_busy.set(true);
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemcpyAsync(target, source, size_bytes, self.parts.raw)) }
    }

    /// Only `run_task`, which checks its regions, may call it.
    ///
    /// # Safety
    /// `parameters` is the kernel's one argument, and what it points to stays valid until the stream is
    /// waited for.
    pub unsafe fn launch_kernel(
        &self,
        name: &str,
        ptx: impl FnOnce() -> String,
        [columns, rows]: [u32; 2],
        threads: u32,
        parameters: &[u8],
    ) -> Result<()> {
        let kernel = self.gpu.kernel(name, ptx)?;
        let _current = self.gpu.enter()?;
        let was_busy = self.is_busy.replace(true);
        let (arguments, extra) = ([parameters.as_ptr()], std::ptr::null());
        // SAFETY: the caller's promise. The driver copies the argument before it returns.
        let outcome = unsafe {
            attempt!(cuLaunchKernel(
                kernel,
                columns,
                rows,
                1,
                threads,
                1,
                1,
                0,
                self.parts.raw,
                arguments.as_ptr(),
                extra
            ))
        };
        // These refuse the launch. Another error can be the kernel's own, where launches block.
        if outcome.is_any(&[CUresult::CUDA_ERROR_OUT_OF_MEMORY, CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES])
        {
            self.is_busy.set(was_busy);
        }
        outcome.result()
    }

    /// Marks the work so far, for [`wait_for`](Self::wait_for).
    pub fn mark(&mut self, mark: usize) -> Result<()> {
        let _current = self.gpu.enter()?;
        let event = &mut self.parts.events[mark];
        // SAFETY: the event is writable, and belongs to the stream's context.
        unsafe {
            if *event == 0 {
                call!(cuEventCreate(event, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            }
            call!(cuEventRecord(*event, self.parts.raw))
        }
    }

    pub fn wait_for(&self, mark: usize) -> Result<()> {
        let _current = self.gpu.enter()?;
        match self.parts.events[mark] {
            0 => Ok(()),
            // SAFETY: the event lasts as long as the context.
            event => unsafe { call!(cuEventSynchronize(event)) },
        }
    }

    /// Whether the work before a mark is done. It never waits.
    pub fn has_reached(&self, mark: usize) -> Result<bool> {
        let _current = self.gpu.enter()?;
        // SAFETY: the event lasts as long as the context, and the driver refuses one that was never made.
        let outcome = unsafe { attempt!(cuEventQuery(self.parts.events[mark])) };
        if outcome.is_any(&[CUresult::CUDA_ERROR_NOT_READY]) {
            Ok(false)
        } else {
            outcome.result().map(|()| true)
        }
    }

    /// Puts the caller's later work behind a mark: that on `stream`, or with none all in the primary context.
    /// It fails on a driver that is too old for the latter.
    pub fn hold_back(&self, stream: CallerStream, mark: usize) -> Result<()> {
        let (_current, event) = (self.gpu.enter()?, self.parts.events[mark]);
        // SAFETY: the event lasts as long as the context, and the stream by the promise made to `CallerStream::new`.
        unsafe {
            match stream.is_named() {
                true => call!(cuStreamWaitEvent(stream.raw(), event, 0)),
                false => call!(cuCtxWaitEvent(self.gpu.raw(), event)),
            }
        }
    }

    /// Puts its later work behind a mark that `other` has made. That is no work of its own.
    pub fn queue_behind(&self, other: &Stream, mark: usize) -> Result<()> {
        let _current = self.gpu.enter()?;
        // SAFETY: the stream and the event last as long as their contexts.
        unsafe { call!(cuStreamWaitEvent(self.parts.raw, other.parts.events[mark], 0)) }
    }

    /// Lets another library queue work, with the stream's context current.
    pub fn lend<T>(&self, queue: impl FnOnce(Raw) -> T) -> Result<T> {
        let _current = self.gpu.enter()?;
        self.is_busy.set(true);
        Ok(queue(self.parts.raw))
    }

    /// For a stream that a reset has destroyed, and that must not be waited for.
    pub fn abandon(&self) {
        self.is_busy.set(false);
    }

    /// False if nothing was queued since the last wait. It does not ask the driver.
    pub fn may_have_work(&self) -> bool {
        self.is_busy.get()
    }

    /// Whether its work is done. It never waits.
    pub fn is_idle(&self) -> Result<bool> {
        let _current = self.gpu.enter()?;
        // SAFETY: the stream lasts as long as the context.
        let outcome = unsafe { attempt!(cuStreamQuery(self.parts.raw)) };
        if outcome.is_any(&[CUresult::CUDA_ERROR_NOT_READY]) {
            Ok(false)
        } else {
            outcome.result().map(|()| true)
        }
    }

    pub fn wait(&self) -> Result<()> {
        if self.is_busy.get() {
            let _current = self.gpu.enter()?;
            // SAFETY: the stream lasts as long as the context.
            unsafe { call!(cuStreamSynchronize(self.parts.raw)) }?;
            self.is_busy.set(false);
        }
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // A stream whose wait failed is as good as its context.
        let _ = self.wait();
        lock(&self.gpu.spares().streams).push(self.parts);
    }
}
