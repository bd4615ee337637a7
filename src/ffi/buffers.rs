//! Buffers: sharing with no copy.

use std::ffi::c_char;
use std::time::Duration;

use super::constants::GPUFERRY_HOST;
use super::convert;
use super::convert::Out;
use super::guard::guard;
use super::options::{Selected, read_describing_options, read_options};
use super::tree_handle::tree_in;
use super::types::*;
use crate::api::{Leaf, Options, Status};

/// Allocates shareable memory with the device, type, order and shape of `like`, whose data is ignored.
/// For a tree it has those of each array, on the host and one GPU.
/// Its contents are unspecified. Fill it, publish it, and reclaim it before filling it again. The caller closes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_alloc(
    space: *mut gpuferry_space,
    like: *const gpuferry_array,
    options: *const gpuferry_options,
    out_buffer: *mut *mut gpuferry_buffer,
) -> gpuferry_status {
    guard("alloc", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        unsafe {
            let (out_buffer, space) = (Out::for_handle(out_buffer, "out_buffer")?, convert::space(space)?);
            let buffer = match tree_in(like, "the array")? {
                Some(like) => space
                    .alloc_tree(&(*like).tree()?.map(|_, array| array.describe())?, &read_options(options)?),
                None => convert::array(like, "the array")
                    .and_then(|like| space.alloc(like.layout, like.place, &read_options(options)?)),
            };
            out_buffer.give(gpuferry_buffer(buffer?));
        }
        Ok(())
    })
}

/// Makes a buffer of the caller's own `cudaMalloc` memory, or of a part of it. Readers can reach the whole allocation.
/// The caller closes the buffer before it frees the memory or resets the device. A loan ends with its lender.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_lend(
    space: *mut gpuferry_space,
    source: *const gpuferry_array,
    options: *const gpuferry_options,
    out_buffer: *mut *mut gpuferry_buffer,
) -> gpuferry_status {
    guard("lend", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (out_buffer, space, options, source) = unsafe {
            (
                Out::for_handle(out_buffer, "out_buffer")?,
                convert::space(space)?,
                read_options(options)?,
                convert::source(source)?,
            )
        };
        // SAFETY: the header has the caller close the buffer before it frees the memory.
        out_buffer.give(gpuferry_buffer(unsafe { space.lend(source, &options) }?));
        Ok(())
    })
}

/// Exports an allocated or lent buffer with no copy. The owner leaves the memory alone until it has reclaimed it.
/// `name` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_publish(
    buffer: *mut gpuferry_buffer,
    name: *const c_char,
    options: *const gpuferry_options,
    out_ticket: *mut gpuferry_ticket,
) -> gpuferry_status {
    guard("publish", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (buffer, name, options, out_ticket) = unsafe {
            (
                convert::borrow(buffer, "the buffer")?,
                convert::text(name, "the name")?,
                read_options(options)?,
                Out::new(out_ticket),
            )
        };
        out_ticket.set(buffer.0.publish(name, &options)?.into());
        Ok(())
    })
}

/// Waits, for at most the timeout, until the buffer's ticket is released and its readers are done.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_reclaim(
    buffer: *mut gpuferry_buffer,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("reclaim", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (buffer, options) = unsafe { (convert::borrow(buffer, "the buffer")?, read_options(options)?) };
        buffer.0.reclaim(&options)
    })
}

/// Imports for use on `device`: in place where a route allows, else as a private copy. It waits for a name.
/// A tree's host arrays stay on the host.
/// The buffer is read-only, unless both sides pass `GPUFERRY_WRITABLE`. It outlasts the export, and the caller closes it.
/// A host array that is imported on a GPU is pinned whole. In a forked child, a host buffer's memory keeps its values
/// while the parent has the space or a buffer open, unless its owner reclaims it or it came by protocol 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_import(
    space: *mut gpuferry_space,
    key: *const c_char,
    device: i32,
    options: *const gpuferry_options,
    out_buffer: *mut *mut gpuferry_buffer,
) -> gpuferry_status {
    guard("import", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (out_buffer, space, key, selected, options) = unsafe {
            (
                Out::for_handle(out_buffer, "out_buffer")?,
                convert::space(space)?,
                convert::key(key)?,
                Selected::read(options)?,
                read_describing_options(options)?,
            )
        };
        out_buffer.give(gpuferry_buffer(
            space.import(&key, &selected.add_to(options).place(convert::place(device)?))?,
        ));
        Ok(())
    })
}

/// Pins whole elements of a host buffer, or with a NULL window all of it, and gives them as a 1-D buffer on
/// `device`, for the caller's kernels and copies. Windows may overlap, and one keeps its memory after `buffer`
/// is closed. The caller closes it, which unpins. After a device reset it gives DEVICE_RESET.
/// A window is the buffer's own memory, is read-only if the buffer is, and can't be published. It is a mapping of
/// its own, so only gpuferry's copies know the buffer's host address as pinned. After a reset, close it and pin again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_pin(
    buffer: *mut gpuferry_buffer,
    window: *const gpuferry_range,
    device: i32,
    options: *const gpuferry_options,
    out_window: *mut *mut gpuferry_buffer,
) -> gpuferry_status {
    guard("pin", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (out_window, buffer, window, _) = unsafe {
            (
                Out::for_handle(out_window, "out_window")?,
                convert::borrow(buffer, "the buffer")?,
                window.as_ref(),
                read_options(options)?,
            )
        };
        let window = window.map(|window| (window.offset_bytes, window.size_bytes));
        out_window.give(gpuferry_buffer(buffer.0.pin(window, convert::place(device)?)?));
        Ok(())
    })
}

/// The buffer's array. Its data lasts until the buffer is closed. A tree is given as a new handle, which the caller closes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_buffer_array(
    buffer: *const gpuferry_buffer,
    out_array: *mut gpuferry_array,
) -> gpuferry_status {
    guard("buffer_array", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (buffer, out_array) = unsafe { (convert::borrow(buffer, "the buffer")?, Out::new(out_array)) };
        if buffer.0.is_tree() {
            let tree = buffer.0.raw_tree()?;
            let device = tree.arrays().iter().map(|array| convert::device(array.place)).max();
            return out_array.give_tree(&tree, device.unwrap_or(GPUFERRY_HOST));
        }
        out_array.set(buffer.0.raw()?.into());
        Ok(())
    })
}

/// Waits for the caller's stream and frees the handle. An allocated buffer's export lives on.
/// A loan is withdrawn and its readers waited for; after TIMEOUT, and only then, the buffer stays open.
/// A stream that is capturing a graph gives TIMEOUT too. NULL does nothing.
/// On Windows it does nothing once the exiting process has begun to unload DLLs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_buffer_close(
    buffer: *mut gpuferry_buffer,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("buffer_close", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (Some(open), options) = (unsafe { (buffer.as_ref(), read_options(options)) }) else {
            return Ok(());
        };
        // Bad options are reported, but the buffer must close, and a loan may not close under its readers.
        let fallback = Options::new().timeout(Duration::MAX);
        let finished = open.0.finish(options.as_ref().unwrap_or(&fallback));
        if !finished.as_ref().is_err_and(|cause| cause.status() == Status::Timeout) {
            // SAFETY: the handle came from this library, and the caller gives it up.
            drop(unsafe { Box::from_raw(buffer) });
        }
        options.and(finished)
    })
}
