//! Fold, concatenate and transpose: a plan cuts the work into tasks, which run in `cpu` or `gpu`.

mod concat;
mod cpu;
mod gpu;
mod leaf_task;
mod packed;
mod plan;
mod reduce;
mod run;
mod task;
#[cfg(test)]
mod tests;
mod transpose;
mod transpose_task;
mod values;

pub use concat::Concatenation;
#[cfg(test)]
use packed::*;
pub use packed::{ArrayFold, FoldOutput, Placed, Stored, Term, fold_arrays};
pub use plan::{Inputs, Plan};
pub use reduce::{Reduction, copy_by_folding};
pub use transpose::copy_elements;
pub use values::{PackedValues, PartRange, RunningLayout, ValuePlan, pack_value, packed_bytes};
