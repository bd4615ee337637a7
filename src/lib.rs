#![doc = include_str!("../docs/rust.md")]
#![warn(missing_docs, unnameable_types)]

mod api;
mod cluster;
mod compute;
mod cuda;
mod ffi;
mod group;
mod ipc;
mod keeper;
mod memory;
mod model;
mod os;
mod session;
#[cfg(any(test, fuzzing))]
#[allow(missing_docs)]
mod testing;
mod transfer;

pub use api::*;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub use testing::fuzz;
