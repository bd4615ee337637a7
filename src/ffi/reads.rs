//! Describing, reading, reducing, concatenating and copying.

use std::ffi::c_char;

use super::convert;
use super::convert::Out;
use super::guard::guard;
use super::options::{Selected, read_describing_options, read_options};
use super::types::*;
use crate::api::{self, Query};

/// What to call a reduction in a message.
pub fn reduction_name(op: i32) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| match convert::op(op) {
        Ok(op) => write!(f, "{op}"),
        Err(_) => f.write_str("reduce"),
    })
}

/// What a read or collect would give: type, order and shape, with data NULL. It waits for a name or first addition.
/// The device is `GPUFERRY_HOST` if the array came from host memory, else 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_describe(
    space: *mut gpuferry_space,
    key: *const c_char,
    options: *const gpuferry_options,
    out_array: *mut gpuferry_array,
    out_ticket: *mut gpuferry_ticket,
) -> gpuferry_status {
    guard("describe", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, key, selected, options, out_array, out_ticket) = unsafe {
            (
                convert::space(space)?,
                convert::key(key)?,
                Selected::read(options)?,
                read_describing_options(options)?,
                Out::new(out_array),
                Out::new(out_ticket),
            )
        };
        let (description, ticket) = space.describe(Query::Array(&key), &selected.add_to(options))?;
        out_array.describe(description)?;
        out_ticket.set(ticket.into());
        Ok(())
    })
}

/// What a reduction would give. The device is `GPUFERRY_HOST` if every source came from host memory, else 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_describe_reduce(
    space: *mut gpuferry_space,
    op: i32,
    keys: *const *const c_char,
    count: usize,
    options: *const gpuferry_options,
    out_array: *mut gpuferry_array,
) -> gpuferry_status {
    guard(reduction_name(op), || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, keys, options, out_array) = unsafe {
            (convert::space(space)?, convert::keys(keys, count)?, read_options(options)?, Out::new(out_array))
        };
        out_array.describe(space.describe(Query::Reduce(convert::op(op)?, &keys), &options)?.0)
    })
}

/// What a concatenation would give. The device is as from `gpuferry_describe_reduce`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_describe_concat(
    space: *mut gpuferry_space,
    axis: i32,
    keys: *const *const c_char,
    count: usize,
    options: *const gpuferry_options,
    out_array: *mut gpuferry_array,
) -> gpuferry_status {
    guard("concat", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, keys, options, out_array) = unsafe {
            (
                convert::space(space)?,
                convert::keys(keys, count)?,
                read_describing_options(options)?,
                Out::new(out_array),
            )
        };
        out_array.describe(space.describe(Query::Concat(convert::axis(axis)?, &keys), &options)?.0)
    })
}

/// Copies an export into the caller's memory, on any GPU or the host. It waits for a name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_read(
    space: *mut gpuferry_space,
    key: *const c_char,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("read", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, key, selected, options, target) = unsafe {
            (
                convert::space(space)?,
                convert::key(key)?,
                Selected::read(options)?,
                read_options(options)?,
                convert::strided_target(target)?,
            )
        };
        space.read(Query::Array(&key), target, &selected.add_to(options)).map(drop)
    })
}

/// Copies byte ranges of an export, packed as by `gpuferry_copy_ranges`, and touches no other part of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_read_ranges(
    space: *mut gpuferry_space,
    key: *const c_char,
    ranges: *const gpuferry_range,
    count: usize,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("read_ranges", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, key, ranges, options, target) = unsafe {
            (
                convert::space(space)?,
                convert::key(key)?,
                convert::ranges(ranges, count)?,
                read_options(options)?,
                convert::target(target)?,
            )
        };
        space.read_ranges(&key, ranges, target, &options)
    })
}

/// The left fold over the keys in the order given, element by element, into the caller's memory. It waits for names.
/// The result has the sources' type, except that a sum of BOOL, and a mean of integers or BOOL, are F64.
/// So is a weighted sum of those. Trees combine leaf by leaf, matched by path, and their text must be equal. There a
/// mean or weighted sum of integers is rounded to their own type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_reduce(
    space: *mut gpuferry_space,
    op: i32,
    keys: *const *const c_char,
    count: usize,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard(reduction_name(op), || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, keys, options, target) = unsafe {
            (
                convert::space(space)?,
                convert::keys(keys, count)?,
                read_options(options)?,
                convert::strided_target(target)?,
            )
        };
        space.read(Query::Reduce(convert::op(op)?, &keys), target, &options).map(drop)
    })
}

/// Joins exports along `axis`, counted from 0, into the caller's memory. It skips 0x0 arrays, and waits for names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_concat(
    space: *mut gpuferry_space,
    axis: i32,
    keys: *const *const c_char,
    count: usize,
    target: *const gpuferry_array,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("concat", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (space, keys, options, target) = unsafe {
            (
                convert::space(space)?,
                convert::keys(keys, count)?,
                read_options(options)?,
                convert::strided_target(target)?,
            )
        };
        space.read(Query::Concat(convert::axis(axis)?, &keys), target, &options).map(drop)
    })
}

/// Copies within this process, between any GPUs and any host memory, pinned or not.
/// Between two GPUs it waits for all work on both, whatever stream is named.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_copy(
    target: *const gpuferry_array,
    source: *const gpuferry_array,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("copy", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (options, source, target) =
            unsafe { (read_options(options)?, convert::source(source)?, convert::target(target)?) };
        api::copy(target, source, &options)
    })
}

/// Copies byte ranges of the source, packed end to end. They may repeat, overlap or be empty. The target has
/// exactly their total size, and any type. A range outside the source is refused before anything is copied.
/// Ranges need no order or alignment. Unpinned host memory of 4 MiB or more passes through a pinned ring of 32 MiB,
/// by threads that end with the call. Tiny ranges go to a GPU as one copy, but from a GPU each is a copy of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_copy_ranges(
    target: *const gpuferry_array,
    source: *const gpuferry_array,
    ranges: *const gpuferry_range,
    count: usize,
    options: *const gpuferry_options,
) -> gpuferry_status {
    guard("copy_ranges", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (ranges, options, source, target) = unsafe {
            (
                convert::ranges(ranges, count)?,
                read_options(options)?,
                convert::source(source)?,
                convert::target(target)?,
            )
        };
        api::copy_ranges(target, source, ranges, &options)
    })
}
