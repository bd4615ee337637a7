//! Opening a space, and putting exports in it and taking them out.

use std::ffi::c_char;

use super::convert;
use super::convert::Out;
use super::guard::{close_handle, guard};
use super::options::read_options;
use super::types::*;
use crate::api::{Space, unstable};

/// Connects to a space, and starts its keeper if need be. A NULL name means `GPUFERRY_SPACE`, else "default".
/// It does not start CUDA. The caller closes the space.
/// The keeper is the `gpuferry` command: at `GPUFERRY_KEEPER`, else beside the library, else in `../bin`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_open(
    space_name: *const c_char,
    out_space: *mut *mut gpuferry_space,
) -> gpuferry_status {
    guard("open", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (out_space, name) = unsafe {
            (Out::for_handle(out_space, "out_space")?, convert::text(space_name, "the space's name")?)
        };
        out_space.give(gpuferry_space(Space::open(name)?));
        Ok(())
    })
}

/// Makes a new space, which ends with all that it holds when this handle is closed or this process dies.
/// Others open it by `out_name`, which may be NULL. After its end, that and their calls give KEEPER_LOST.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_open_temporary(
    out_space: *mut *mut gpuferry_space,
    out_name: *mut gpuferry_space_name,
) -> gpuferry_status {
    guard("open_temporary", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (out_space, out_name) = unsafe { (Out::for_handle(out_space, "out_space")?, Out::new(out_name)) };
        let space = Space::open_temporary()?;
        out_name.set(gpuferry_space_name { text: convert::characters(space.name()) });
        out_space.give(gpuferry_space(space));
        Ok(())
    })
}

/// 1 if the space was temporary and has ended, so that the handle is only good for closing. Else 0, as for NULL.
/// It never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_has_ended(space: *const gpuferry_space) -> i32 {
    // SAFETY: the header requires each pointer to be NULL or valid.
    let space = unsafe { space.as_ref() };
    unstable::guard(|| Ok(space.is_some_and(|space| space.0.has_ended()))).unwrap_or(false).into()
}

/// Buffers stay valid after their space is closed. No other thread may be using the handle. NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_close(space: *mut gpuferry_space) {
    // SAFETY: the handle came from `gpuferry_open`, and the caller gives it up.
    unsafe { close_handle("close", space) }
}

/// Exports a copy of any array. The source is the caller's again on return.
/// `name` may be NULL. If it is taken, it is repointed and its old ticket released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_export(
    space: *mut gpuferry_space,
    name: *const c_char,
    source: *const gpuferry_array,
    options: *const gpuferry_options,
    out_ticket: *mut gpuferry_ticket,
) -> gpuferry_status {
    guard("export", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, name, options, source, out_ticket) = unsafe {
            (
                convert::space(space)?,
                convert::text(name, "the name")?,
                read_options(options)?,
                convert::strided_source(source)?,
                Out::new(out_ticket),
            )
        };
        out_ticket.set(space.export(name, source, &options)?.into());
        Ok(())
    })
}

/// Ends an export. Readers already at work keep the array. It gives OK if the key is already gone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_release(space: *mut gpuferry_space, key: *const c_char) -> gpuferry_status {
    // SAFETY: the header requires the same of both.
    unsafe { gpuferry_release_with(space, key, std::ptr::null()) }
}

/// `gpuferry_release` with a timeout or a wait, either of which can end a wait for a keeper that is paused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_release_with(
    space: *mut gpuferry_space,
    key: *const c_char,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("release", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, key, options) =
            unsafe { (convert::space(space)?, convert::key(key)?, read_options(options)?) };
        space.release(&key, &options)
    })
}

/// Releases every export, total and queue whose name starts with `prefix`, which is plain text and no pattern, or
/// everything if it is NULL. An empty prefix is refused. An export that takes over a name meanwhile stays.
/// `out_count`, which may be NULL, gets how many there were.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_clear(
    space: *mut gpuferry_space,
    prefix: *const c_char,
    options: *const gpuferry_options,
    out_count: *mut usize,
) -> gpuferry_status {
    guard("clear", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, prefix, options, out_count) = unsafe {
            (
                convert::space(space)?,
                convert::text(prefix, "the prefix")?,
                read_options(options)?,
                Out::new(out_count),
            )
        };
        out_count.set(space.clear(prefix, &options)?);
        Ok(())
    })
}
