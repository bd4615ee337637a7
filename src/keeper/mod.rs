//! The keeper: the process that holds a space. It never loads CUDA, and array data never passes through it.

mod group_pages;
mod launch;
mod peer;
mod server;
mod state;

pub use launch::start_keeper;
pub use server::serve_keeper;
pub use state::Timing;
#[cfg(any(test, fuzzing))]
pub use state::{Effect, State};
