//! Copies and folds of arrays that lie packed in values. Many arrays share a launch wherever they lie alike.

mod blocks;
mod boxes;
mod copy;
mod flat;
mod fold;
mod job;
mod runs;
mod workspace;

pub use copy::{ArrayCopy, Unpacked, queue_copies, unpack_arrays, unpack_box};
pub use fold::{fold_arrays, fold_tiles};
pub use job::{ArrayFold, FoldOutput, Placed, Running, Stored, Term, Tile};
