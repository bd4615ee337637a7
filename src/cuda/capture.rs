//! Graph capture. A wait, an allocation or a context's event would invalidate one that is under way.
//!
//! The driver only tells whether a given stream is capturing. So the library sees a capture if the caller names its
//! stream, or if a binding has learnt of it from a framework.
//!
//! Naming the legacy stream while a blocking one captures is refused too. A capture that the library can't see may be
//! invalidated by any call that uses the GPU, closes a GPU buffer or frees cached results, and by a read into a new
//! array on a thread with a current context, unless that asks for a result on the host.

use std::cell::Cell;

use cudarc::driver::sys::CUresult::{CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, CUDA_SUCCESS};

use super::driver;
use super::driver::attempt;
use crate::model::{CallerStream, Result, bail};

thread_local! {
    static IS_CAPTURING: Cell<bool> = const { Cell::new(false) };
}

/// Runs a call for a thread that is capturing. Whatever would use a context is refused or put off.
pub fn while_capturing<T>(call: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_CAPTURING.set(self.0);
        }
    }
    let _restore = Restore(IS_CAPTURING.replace(true));
    call()
}

/// Whether this is inside [`while_capturing`].
pub fn is_thread_capturing() -> bool {
    IS_CAPTURING.get()
}

const ADVICE: &str = "A graph can't hold gpuferry's calls: make this one before the capture or after it";

pub fn refuse_capturing_thread() -> Result<()> {
    if is_thread_capturing() {
        bail!(InvalidArgument, "the current stream is capturing a CUDA graph. {ADVICE}");
    }
    Ok(())
}

/// Asking harms no capture.
pub fn refuse_capturing_stream(stream: CallerStream) -> Result<()> {
    if !stream.is_named() || !driver::is_present() {
        return Ok(());
    }
    let mut status = 0;
    // SAFETY: `status` is writable, and the stream is live by the promise made to `CallerStream::new`.
    let outcome = unsafe { attempt!(cuStreamIsCapturing(stream.raw(), &mut status)) };
    if outcome.is_any(&[CUDA_ERROR_STREAM_CAPTURE_IMPLICIT]) {
        bail!(InvalidArgument, "the default stream waits for one that is capturing a CUDA graph. {ADVICE}");
    }
    // Any other failure comes again where the stream is used.
    if outcome.is_any(&[CUDA_SUCCESS]) && status != 0 {
        bail!(InvalidArgument, "the stream is capturing a CUDA graph. {ADVICE}");
    }
    refuse_capturing_thread()
}
