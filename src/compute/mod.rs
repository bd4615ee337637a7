//! Fold, concatenate and transpose: a plan cuts the work into tasks, which run in `cpu` or `gpu`.

mod concat;
mod cpu;
mod gpu;
mod leaf_task;
#[allow(dead_code)]
mod packed;
mod plan;
mod reduce;
mod run;
mod task;
#[cfg(test)]
mod tests;
mod transpose;
mod transpose_task;

pub use concat::Concatenation;
#[allow(unused_imports)]
pub use packed::{
    ArrayCopy, ArrayFold, FoldOutput, Placed, Running, Stored, Term, Tile, Unpacked, fold_arrays, fold_tiles,
    queue_copies, unpack_arrays, unpack_box,
};
pub use plan::{Inputs, Plan};
pub use reduce::{Reduction, copy_by_folding};
pub use transpose::copy_elements;
