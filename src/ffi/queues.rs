//! Queues.

use std::ffi::c_char;

use super::convert;
use super::convert::Out;
use super::guard::guard;
use super::options::read_options;
use super::types::*;
use crate::api::Query;

/// Makes an empty queue, which hands each value to exactly one taker, oldest first. `capacity` counts the values that
/// it holds, with those that are being put or taken. With 0 a put never waits for room. Its name, which may be NULL,
/// and its lifetime are as an export's, and `gpuferry_release` ends it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_new_queue(
    space: *mut gpuferry_space,
    name: *const c_char,
    capacity: u64,
    options: *const gpuferry_options,
    out_ticket: *mut gpuferry_ticket,
) -> gpuferry_status {
    guard("new_queue", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, name, options, out_ticket) = unsafe {
            (
                convert::space(space)?,
                convert::text(name, "the name")?,
                read_options(options)?,
                Out::new(out_ticket),
            )
        };
        out_ticket.set(space.new_queue(name, (capacity > 0).then_some(capacity), &options)?.into());
        Ok(())
    })
}

/// Puts a copy of an array or a tree at the back of a queue. The source is the caller's again on return.
/// It waits for the name and for room: without end if `options` is NULL, and else for its timeout.
/// It gives CLOSED if the queue is. A put that fails or is pending has put nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_put(
    space: *mut gpuferry_space,
    key: *const c_char,
    source: *const gpuferry_array,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("put", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, key, options, source) = unsafe {
            (
                convert::space(space)?,
                convert::key(key)?,
                read_options(options)?,
                convert::strided_source(source)?,
            )
        };
        space.put(&key, source, &options)
    })
}

/// Takes the oldest value of a queue into the caller's memory, on any GPU or the host. It waits as `gpuferry_put` does.
/// It gives CLOSED once the queue is closed and empty, and no put or take is under way. After any other failure the
/// value is at the front again. `gpuferry_prepare_take` tells its type and shape first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_take(
    space: *mut gpuferry_space,
    key: *const c_char,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("take", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, key, options, target) = unsafe {
            (
                convert::space(space)?,
                convert::key(key)?,
                read_options(options)?,
                convert::strided_target(target)?,
            )
        };
        space.read(Query::Take(&key), target, &options).map(drop)
    })
}

/// Makes further puts fail. What was put can still be taken. It can be repeated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_close_queue(
    space: *mut gpuferry_space,
    key: *const c_char,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("close_queue", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, key, options) =
            unsafe { (convert::space(space)?, convert::key(key)?, read_options(options)?) };
        space.close_queue(&key, &options)
    })
}
