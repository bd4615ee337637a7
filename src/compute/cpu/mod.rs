//! The tasks on the CPU.

mod concat;
mod fold;
pub mod ieee;
mod leaves;
mod loops;
mod row;
mod row_rules;
mod rules;
mod threads;
mod transpose;

pub use concat::concatenate;
pub use fold::fold;
pub use leaves::{copy_segments, strided_fold, weighted_sum};
pub use transpose::transpose;
