//! How a caller says where arrays lie, and what to fold.

use crate::compute::leaf_task::Ending;
use crate::memory::{Elements, Region};
use crate::model::{FoldRule, Order, Type};

/// The caller's array or part of a slot, which is not empty. A dense one allocates nothing.
#[derive(Clone)]
pub enum Placed {
    Dense(Region, Order),
    Strided(Elements),
}

impl Placed {
    /// Its region, if its elements lie as those of a dense array in `order` do.
    pub(super) fn lying_as(&self, order: Order, shape: &[u64]) -> Option<Region> {
        match *self {
            Placed::Dense(region, own) if lie_alike(own, order, shape) => Some(region),
            _ => None,
        }
    }
}

pub(super) fn lie_alike(a: Order, b: Order, shape: &[u64]) -> bool {
    a == b || shape.iter().filter(|&&extent| extent > 1).count() <= 1
}

pub(super) fn element_count(shape: &[u64]) -> usize {
    shape.iter().product::<u64>() as usize
}

/// Where a dense array lies in a packed value.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub part: usize,
    pub offset_bytes: usize,
    pub element: Type,
    pub order: Order,
}

/// One of the values that are folded. Values with the same structure have the same `form`.
pub struct Term {
    pub form: usize,
    /// For each [`Stored::part`], its index in the sources.
    pub parts: Vec<usize>,
    pub weight: f64,
}

/// Dense running values of a rule's accumulator. Both regions may run on to the end of their slot, which lets
/// neighbours share a launch.
#[derive(Clone, Copy)]
pub struct Running {
    pub values: Region,
    /// For each element, the sum in F64 of the weights of its terms so far. Just when the rule has running weights.
    pub weights: Option<Region>,
    pub order: Order,
}

#[derive(Clone)]
pub enum FoldOutput {
    /// May be the same memory as the carry.
    Running(Running),
    /// A mean is divided by each element's running weight if it has them, or else by `divisor`.
    Result { target: Placed, divisor: f64 },
}

/// The fold of one array of every term, after the carry if there is one. With a carry there may be no terms.
///
/// A sum or mean of floats takes weight * x, with the weight converted to the accumulator's part type and no fused
/// multiply-add. Other folds ignore weights. The carry is never weighted, and its NaN is never left out of a sum.
pub struct ArrayFold<'a> {
    pub rule: FoldRule,
    /// It has elements. Trailing 1s may differ from the sources'.
    pub shape: &'a [u64],
    /// One for each form. They may differ in type, order and part.
    pub stored: &'a [Stored],
    pub carry: Option<Running>,
    pub output: FoldOutput,
}

impl ArrayFold<'_> {
    pub(super) fn ending(&self) -> Ending {
        match self.output {
            FoldOutput::Running(_) => Ending::Running,
            FoldOutput::Result { divisor, .. } => Ending::Result { divisor },
        }
    }

    pub(super) fn target(&self) -> Placed {
        match &self.output {
            FoldOutput::Running(running) => Placed::Dense(running.values, running.order),
            FoldOutput::Result { target, .. } => target.clone(),
        }
    }

    pub(super) fn output_weights(&self) -> Option<Region> {
        match self.output {
            FoldOutput::Running(running) => running.weights,
            FoldOutput::Result { .. } => None,
        }
    }

    pub(super) fn source_of(&self, term: &Term) -> usize {
        term.parts[self.stored[term.form].part]
    }
}

/// An array that covers part of a larger result, from the indices `at` on. It is source `stored.part`.
pub struct Tile {
    pub stored: Stored,
    pub shape: Vec<u64>,
    pub at: Vec<u64>,
    pub weight: f64,
}
