//! What all calls have in common: naming their errors, and what follows a transfer.

use std::any::Any;
use std::cell::Cell;
use std::ffi::CStr;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::model::{Error, Result, Routes, Status, error};
use crate::os::logger;

thread_local! {
    static LAST_ROUTES: Cell<Routes> = const { Cell::new(Routes::NONE) };
}

/// The routes that this thread's last transfer took. An empty array takes none, and a failed call changes nothing.
pub fn last_routes() -> Routes {
    LAST_ROUTES.get()
}

pub(super) fn remember_routes(routes: Routes) {
    LAST_ROUTES.set(routes);
}

/// Runs the public call of this name.
pub(super) fn named<T>(call: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|cause| Error { call: Some(call), ..cause })
}

/// Runs a call from another language, where a panic becomes an error and `GPUFERRY_LOG` decides what is printed.
pub fn guard<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let run = || {
        static HAS_STARTED: AtomicBool = AtomicBool::new(false);
        if !HAS_STARTED.load(Ordering::Relaxed) && !HAS_STARTED.swap(true, Ordering::Relaxed) {
            logger::start_log();
            // The library has its own copy of the hook, and a guest doesn't print unasked.
            panic::set_hook(Box::new(|panic| log::error!("{panic}")));
        }
        call()
    };
    panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| Err(bug(&*panic)))
}

fn bug(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    error!(InternalError, "this is a bug in gpuferry: {}", text.unwrap_or("a panic"))
}

/// The C API's name for a status's number, without the prefix.
pub fn status_name(status: i32) -> &'static CStr {
    const NAMES: [&CStr; 23] = [
        c"OK",
        c"INVALID_ARGUMENT",
        c"BAD_POINTER",
        c"NOT_FOUND",
        c"GONE",
        c"EXISTS",
        c"TIMEOUT",
        c"MISMATCH",
        c"OUT_OF_MEMORY",
        c"NO_GPU",
        c"NO_ROUTE",
        c"PEER_LOST",
        c"KEEPER_LOST",
        c"DEVICE_RESET",
        c"FORKED",
        c"LIMIT",
        c"DENIED",
        c"VERSION_MISMATCH",
        c"CUDA_ERROR",
        c"SYSTEM_ERROR",
        c"INTERNAL_ERROR",
        c"NO_NCCL",
        c"CLOSED",
    ];
    let other = if status == Status::Pending as i32 { c"PENDING" } else { c"UNKNOWN" };
    NAMES.get(status as usize).unwrap_or(&other)
}
