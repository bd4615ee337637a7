//! Graph capture, which only the frameworks can tell of: they know their current streams.

use std::cell::RefCell;

use gpuferry::unstable::{guard, has_current_context, while_capturing};
use gpuferry::{Buffer, Options, Place};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::callback::{call, python};

thread_local! {
    /// Dropped while this thread was capturing. Another thread can't tell when that ends.
    static PUT_OFF: RefCell<Vec<Closing>> = const { RefCell::new(Vec::new()) };
}

struct Closing(Buffer);

impl Drop for Closing {
    fn drop(&mut self) {
        // It waits for kernels that are still queued on the memory. After a fork or CUDA's end, it only fails.
        let _ = guard(|| self.0.finish(&Options::new()));
    }
}

fn is_capturing(py: Python) -> PyResult<bool> {
    Ok(has_current_context() && call(python!(py, "gpuferry._frameworks", "is_capturing"), ())?.is_truthy()?)
}

/// Runs a call so that it harms no capture on a framework's current stream.
pub fn sparing_capture<T>(py: Python, work: impl FnOnce() -> T) -> PyResult<T> {
    if is_capturing(py)? {
        return Ok(while_capturing(work));
    }
    let put_off = PUT_OFF.try_with(RefCell::take).unwrap_or_default();
    if !put_off.is_empty() {
        py.detach(|| drop(put_off));
    }
    Ok(work())
}

/// Closes a buffer once the work on it is done, or during a capture leaves that to this thread's next call.
/// It needs no GIL.
pub fn close(buffer: Buffer) {
    let is_on_gpu =
        buffer.raw_tree().is_ok_and(|tree| tree.arrays().iter().any(|array| array.place != Place::Host));
    // SAFETY: it may be called on any thread at any time. One that Python doesn't know has no current stream.
    let may_capture = is_on_gpu && unsafe { !ffi::PyGILState_GetThisThreadState().is_null() };
    let closing = Closing(buffer);
    if may_capture && Python::try_attach(may_be_capturing) == Some(true) {
        let _ = PUT_OFF.try_with(|put_off| put_off.borrow_mut().push(closing));
    }
}

/// For a destructor, which may run while an exception is on its way, and can raise none.
fn may_be_capturing(py: Python) -> bool {
    let under_way = PyErr::take(py);
    let answer = is_capturing(py).unwrap_or_else(|cause| {
        match cause.is_instance_of::<PyKeyboardInterrupt>(py) {
            // SAFETY: it only sets a flag, by which Python raises the interrupt again.
            true => unsafe { ffi::PyErr_SetInterrupt() },
            false => cause.write_unraisable(py, None),
        }
        true
    });
    under_way.into_iter().for_each(|exception| exception.restore(py));
    answer
}
