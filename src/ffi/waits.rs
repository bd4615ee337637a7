//! Waits that can be paused.

use std::time::Duration;

use super::convert::Out;
use super::guard::{close_handle, guard};
use super::types::{gpuferry_status, gpuferry_wait};
use crate::api::Pause;
use crate::api::unstable::bail;

/// Makes a wait, for a caller that must notice Ctrl-C or do other things. The caller closes it.
/// A call that has it in its options returns `GPUFERRY_PENDING` once it has waited about `slice_ms` for another
/// process, and keeps its place. The same call, with the same arguments, resumes it, and the timeout covers all the
/// slices. Another call cancels the pending one. A paused call may come to hold its keys, but never seals a total.
/// A pending export or addition may have taken its source, so the next with that name and shape resumes it.
/// It serves every call on a space, one at a time. It never pauses a wait for the GPU, or under a keeper of
/// protocol 1 a collect whose timeout is 0 or an addition that waits for a collector.
/// A slice is longer than 0. Calls that overlap need a wait each. Close the wait of a call that you give up, since
/// the keys that it may hold keep their buffers from being reclaimed. Clusters have `gpuferry_cluster_wait` instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_wait_open(
    slice_ms: i64,
    out_wait: *mut *mut gpuferry_wait,
) -> gpuferry_status {
    guard("wait_open", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let out_wait = unsafe { Out::for_handle(out_wait, "out_wait") }?;
        if slice_ms <= 0 {
            bail!(InvalidArgument, "slice_ms is {slice_ms}, but a slice must be positive");
        }
        out_wait.give(gpuferry_wait(Pause::new(Duration::from_millis(slice_ms as u64))));
        Ok(())
    })
}

/// Waits one slice, and gives `GPUFERRY_PENDING` if the pending call has nothing to resume yet, or else OK.
/// It costs less than resuming a call with many keys does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_wait_poll(wait: *mut gpuferry_wait) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    guard("wait_poll", || match unsafe { wait.as_ref() } {
        None => bail!(InvalidArgument, "wait is NULL"),
        Some(wait) if wait.0.is_ready() => Ok(()),
        Some(_) => bail!(Pending, "it is still waiting"),
    })
}

/// Cancels the call that is pending, if any. It has then had no effect, except that a publication, release or
/// closing of a queue which was sent may still have one. NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_wait_close(wait: *mut gpuferry_wait) {
    // SAFETY: the handle came from `gpuferry_wait_open`, and the caller gives it up.
    unsafe { close_handle("wait_close", wait) }
}
