//! The prepared read, for a caller that must learn a result's type and shape before it makes the target.

use std::ffi::c_char;
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::convert;
use super::convert::Out;
use super::guard::{close_handle, guard};
use super::options::{Selected, read_options};
use super::reads::reduction_name;
use super::types::{
    gpuferry_array, gpuferry_options, gpuferry_range, gpuferry_space, gpuferry_status, gpuferry_ticket,
};
use crate::api::unstable::{Uninherited, error};
use crate::api::{Options, Query, Read, Result, Space};

/// A read whose sources are found and held. Describe it, fill a target, commit it, and close it.
pub struct gpuferry_prepared {
    /// What to call it in a message.
    operation: String,
    read: Uninherited<Mutex<Read>>,
}

/// Prepares what `gpuferry_read` would do, with the same options. Repointing or releasing the key then changes
/// nothing. The caller closes it. So as not to hold up others while the caller's GPU work runs, preparing may wait
/// for the stream, or with none for this thread's context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_prepare_read(
    space: *mut gpuferry_space,
    key: *const c_char,
    options: *const gpuferry_options,
    out_prepared: *mut *mut gpuferry_prepared,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        prepare("read", space, options, out_prepared, |space, given| {
            space.prepare(Query::Array(&convert::key(key)?), &Selected::read(options)?.add_to(*given))
        })
    }
}

/// Prepares what `gpuferry_reduce` would do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_prepare_reduce(
    space: *mut gpuferry_space,
    op: i32,
    keys: *const *const c_char,
    count: usize,
    options: *const gpuferry_options,
    out_prepared: *mut *mut gpuferry_prepared,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        prepare(reduction_name(op), space, options, out_prepared, |space, options| {
            space.prepare(Query::Reduce(convert::op(op)?, &convert::keys(keys, count)?), options)
        })
    }
}

/// Prepares what `gpuferry_concat` would do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_prepare_concat(
    space: *mut gpuferry_space,
    axis: i32,
    keys: *const *const c_char,
    count: usize,
    options: *const gpuferry_options,
    out_prepared: *mut *mut gpuferry_prepared,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        prepare("concat", space, options, out_prepared, |space, options| {
            space.prepare(Query::Concat(convert::axis(axis)?, &convert::keys(keys, count)?), options)
        })
    }
}

/// Prepares what `gpuferry_collect` would do. Further additions wait until it is committed or closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_prepare_collect(
    space: *mut gpuferry_space,
    key: *const c_char,
    expected: u64,
    options: *const gpuferry_options,
    out_prepared: *mut *mut gpuferry_prepared,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        prepare("collect", space, options, out_prepared, |space, options| {
            space.prepare(Query::Collect(&convert::key(key)?, expected), options)
        })
    }
}

/// Prepares what `gpuferry_take` would do. No other taker gets the value meanwhile. Only the commit takes it out of
/// the queue: closing without one, or dying, returns it to the front. The ticket is the queue's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_prepare_take(
    space: *mut gpuferry_space,
    key: *const c_char,
    options: *const gpuferry_options,
    out_prepared: *mut *mut gpuferry_prepared,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        prepare("take", space, options, out_prepared, |space, options| {
            space.prepare(Query::Take(&convert::key(key)?), options)
        })
    }
}

/// The result, as `gpuferry_describe` gives one; the first key's ticket; and a total's additions, or else the
/// number of keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_prepared_describe(
    prepared: *const gpuferry_prepared,
    out_array: *mut gpuferry_array,
    out_ticket: *mut gpuferry_ticket,
    out_count: *mut u64,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        with_read(prepared, |read| {
            Out::new(out_array).describe(read.describe())?;
            Out::new(out_ticket).set(read.ticket().into());
            Out::new(out_count).set(read.count());
            Ok(())
        })
    }
}

/// Makes the result in the target, which may have strides. Of these options only the stream counts.
/// It can be repeated, also after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_prepared_fill(
    prepared: *mut gpuferry_prepared,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        with_read(prepared, |mut read| {
            let options = read_options(options)?;
            read.fill(convert::strided_target(target)?, &options)
        })
    }
}

/// The same for byte ranges, as in `gpuferry_read_ranges`, after `gpuferry_prepare_read`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_prepared_fill_ranges(
    prepared: *mut gpuferry_prepared,
    ranges: *const gpuferry_range,
    count: usize,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe {
        with_read(prepared, |mut read| {
            let (ranges, options) = (convert::ranges(ranges, count)?, read_options(options)?);
            read.fill_ranges(ranges, convert::target(target)?, &options)
        })
    }
}

/// After a fill that succeeded: ends the hold, empties a total or takes a value out of its queue, and releases if it
/// was prepared with `GPUFERRY_RELEASE`. PEER_LOST means that a lender died meanwhile, so the target can't be trusted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_prepared_commit(prepared: *mut gpuferry_prepared) -> gpuferry_status {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe { with_read(prepared, |mut read| read.commit()) }
}

/// Without a commit, the space is left as it was. No other thread may be using the handle. NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_prepared_close(prepared: *mut gpuferry_prepared) {
    // SAFETY: the handle came from a prepare call, and the caller gives it up.
    unsafe { close_handle("prepared_close", prepared) }
}

// As in `convert`, these need their pointers to be NULL or valid.

unsafe fn prepare(
    operation: impl Display,
    space: *mut gpuferry_space,
    options: *const gpuferry_options,
    out_prepared: *mut *mut gpuferry_prepared,
    find: impl FnOnce(&Space, &Options) -> Result<Read>,
) -> gpuferry_status {
    guard(&operation, || {
        // SAFETY: the caller's promise.
        let (out_prepared, space, options) = unsafe {
            (Out::for_handle(out_prepared, "out_prepared")?, convert::space(space)?, read_options(options)?)
        };
        let read = Uninherited::new(Mutex::new(find(space, &options)?));
        out_prepared.give(gpuferry_prepared { operation: operation.to_string(), read });
        Ok(())
    })
}

unsafe fn with_read(
    prepared: *const gpuferry_prepared,
    call: impl FnOnce(MutexGuard<Read>) -> Result<()>,
) -> gpuferry_status {
    // SAFETY: the caller's promise.
    let prepared = unsafe { convert::borrow(prepared, "the prepared read") };
    guard(prepared.as_ref().map_or("read", |prepared| &prepared.operation), || {
        let inherited = || error!(Forked, "the read was prepared by this process's parent. Prepare it again");
        call(
            prepared
                .clone()?
                .read
                .get()
                .ok_or_else(inherited)?
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    })
}
