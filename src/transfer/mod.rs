//! How bytes travel: the choice of route, the pipeline and the stager.

mod copy;
mod gather;
mod host_copy;
mod importer;
mod landing;
mod peer;
mod pipeline;
mod prefetch;
mod processor;
mod ring;
mod route;
mod stager;
mod supplier;
#[cfg(test)]
pub mod tests;

pub use copy::{copy_regions, copy_views};
pub use importer::{HeldArray, Importer};
pub use peer::can_map;
pub use pipeline::{PIECE_ALIGNMENT_BYTES, Repeat, Rows, Sources, Want};
pub use processor::Processor;
pub use stager::client::with_new_stagers;
pub use stager::server::{Stay, serve_stager};
pub use supplier::Supplier;
