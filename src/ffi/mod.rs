//! The C API. Each export checks its pointers, calls safe Rust and converts the result, inside one guard.
//! The documentation comments here become those of `include/gpuferry.h`.

#![allow(non_camel_case_types)]

mod buffers;
mod clusters;
mod constants;
mod convert;
mod deliveries;
mod devices;
mod groups;
mod guard;
#[cfg(test)]
mod header;
mod listing;
mod options;
mod prepared;
mod queues;
mod reads;
mod spaces;
mod totals;
mod tree_handle;
mod trees;
mod types;
mod waits;
