#![doc = include_str!("../docs/rust.md")]
#![warn(missing_docs, unnameable_types)]

// The layers, from the top. Imports point down this list only, and no files import each other in a circle.
// `cargo test layers` checks both, and `tests/matlab/check-circles` the MEX gateway.
//
//   bin       The `gpuferry` command.
//   ffi       The C exports, behind one guard. Like the command, they use `api` and nothing below it.
//   api       The public Rust API, with a file for each noun.
//   group     Collectives and messages among ranks.
//   cluster   Reductions across machines, and the only code that calls NCCL.
//   session   This process's part in a space: its connections, holds and waits, and giving memory back.
//   compute   Fold, concatenate and transpose, on the CPU or a GPU.
//   transfer  The choice of route, the pipeline, and the stager.
//   memory    Regions, the caller's arrays, blocks, the pool and the import cache.
//   keeper    The state machine, its server, and starting it.
//   ipc       Messages and their framing.
//   cuda      The only code that calls the driver.
//   os        The only code that differs between operating systems, and threads, settings and the log.
//   model     Types, shapes, keys, options, errors and limits, with no I/O.
//
// `testing` holds the tests that need private items of several layers.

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
