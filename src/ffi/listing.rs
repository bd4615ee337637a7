//! Listing a space.

use std::ffi::{CString, c_char};
use std::ptr;

use super::constants::{
    GPUFERRY_F8_E3M4, GPUFERRY_QUEUE_CLOSED, GPUFERRY_QUEUE_OPEN, GPUFERRY_TREE, GPUFERRY_TREES, GPUFERRY_U8,
    GPUFERRY_WRITABLE,
};
use super::convert;
use super::convert::{Out, c_string};
use super::guard::{close_handle, guard};
use super::options::{has_flag, knows_float8, read_options};
use super::types::*;
use crate::api::Entry;

/// What a space held at one time.
pub struct gpuferry_listing {
    entries: Vec<gpuferry_entry>,
    /// What the entries point to.
    texts: Vec<CString>,
}

impl gpuferry_listing {
    fn keep(&mut self, text: &str) -> *const c_char {
        self.texts.push(c_string(text));
        self.texts[self.texts.len() - 1].as_ptr()
    }

    fn add(&mut self, entry: Entry, knows_trees: bool) {
        let (mut array, op) = (gpuferry_array::from(entry.description), entry.total.map(|total| total.op));
        array.r#type = if knows_trees && entry.leaves.is_some() { GPUFERRY_TREE } else { array.r#type };
        let entry = gpuferry_entry {
            ticket: self.keep(&entry.ticket.to_string()),
            name: entry.name.map_or(ptr::null(), |name| self.keep(&name)),
            place: self.keep(&entry.place),
            exporter: self.keep(&entry.exporter_program),
            exporter_pid: entry.exporter_pid.into(),
            size_bytes: entry.size_bytes,
            age_ms: entry.age.as_millis() as u64,
            array,
            lifetime: entry.lifetime as i32,
            flags: if entry.is_writable { GPUFERRY_WRITABLE } else { 0 },
            count: entry.total.map_or(0, |total| total.count),
            op: op.map_or(0, |op| if knows_trees { op } else { op.without_nan() } as i32),
            partials: entry.total.map_or(0, |total| total.partials),
            leaves: entry.leaves.unwrap_or(0) as u64,
            queue: entry
                .queue
                .map_or(0, |it| if it.is_closed { GPUFERRY_QUEUE_CLOSED } else { GPUFERRY_QUEUE_OPEN }),
            depth: entry.queue.map_or(0, |queue| queue.depth),
            capacity: entry.queue.and_then(|queue| queue.capacity).unwrap_or(0),
        };
        self.entries.push(entry);
    }
}

/// Lists exports, oldest first: all of them if `prefix` is NULL or empty, else those whose name starts with it.
/// The caller closes the listing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_list(
    space: *mut gpuferry_space,
    prefix: *const c_char,
    options: *const gpuferry_options,
    out_listing: *mut *mut gpuferry_listing,
) -> gpuferry_status {
    guard("list", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (out_listing, space, prefix, options, knows_float8, knows_trees) = unsafe {
            (
                Out::for_handle(out_listing, "out_listing")?,
                convert::space(space)?,
                convert::text(prefix, "the prefix")?,
                read_options(options)?,
                knows_float8(options)?,
                has_flag(options, GPUFERRY_TREES)?,
            )
        };
        let mut listing = gpuferry_listing { entries: Vec::new(), texts: Vec::new() };
        space
            .list(prefix.unwrap_or_default(), &options)?
            .into_iter()
            .for_each(|entry| listing.add(entry, knows_trees));
        for entry in
            listing.entries.iter_mut().filter(|it| !knows_float8 && it.array.r#type >= GPUFERRY_F8_E3M4)
        {
            entry.array.r#type = GPUFERRY_U8;
        }
        out_listing.give(listing);
        Ok(())
    })
}

/// How many entries it has. 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_listing_count(listing: *const gpuferry_listing) -> usize {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe { listing.as_ref() }.map_or(0, |listing| listing.entries.len())
}

/// NULL past the end. The entry lasts until the listing is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_listing_entry(
    listing: *const gpuferry_listing,
    index: usize,
) -> *const gpuferry_entry {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe { listing.as_ref() }
        .and_then(|listing| listing.entries.get(index))
        .map_or(ptr::null(), ptr::from_ref)
}

/// NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_listing_close(listing: *mut gpuferry_listing) {
    // SAFETY: the handle came from `gpuferry_list`, and the caller gives it up.
    unsafe { close_handle("listing_close", listing) }
}
