//! A collective, as one rank calls it.

use std::fmt::{self, Display};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::value::Operand;
use crate::model::{Op, Options, Rank, Recipe};

/// What all ranks must agree on. With no `root`, every rank gets the result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Barrier,
    Reduce { op: Op, root: Option<usize> },
    Broadcast { root: usize },
    Gather { axis: Option<isize>, root: Option<usize> },
    Scatter { root: usize },
}

impl Call {
    pub fn name(self) -> &'static str {
        match self {
            Call::Barrier => "barrier",
            Call::Reduce { root: None, .. } => "all_reduce",
            Call::Reduce { .. } => "reduce",
            Call::Broadcast { .. } => "broadcast",
            Call::Gather { root: None, .. } => "all_gather",
            Call::Gather { .. } => "gather",
            Call::Scatter { .. } => "scatter",
        }
    }

    pub fn root(self) -> Option<usize> {
        match self {
            Call::Barrier => None,
            Call::Reduce { root, .. } | Call::Gather { root, .. } => root,
            Call::Broadcast { root } | Call::Scatter { root } => Some(root),
        }
    }

    /// How many values this rank gives.
    pub fn source_count(self, rank: usize, size: usize) -> usize {
        match self {
            Call::Reduce { .. } | Call::Gather { .. } => 1,
            Call::Broadcast { root } if root == rank => 1,
            Call::Scatter { root } if root == rank => size,
            _ => 0,
        }
    }

    /// The ranks that get a result.
    pub fn receivers(self, size: usize) -> Range<usize> {
        match self {
            Call::Barrier => 0..0,
            Call::Reduce { root: Some(root), .. } | Call::Gather { root: Some(root), .. } => root..root + 1,
            _ => 0..size,
        }
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Call::Reduce { op, .. } => write!(f, " ({op})")?,
            Call::Gather { axis: Some(axis), .. } => write!(f, " along axis {axis} (counted from 0)")?,
            _ => {}
        }
        self.root().map_or(Ok(()), |root| write!(f, " with {} as the root", Rank(root)))
    }
}

/// It has as many sources as the call takes of this rank, and a target only if the rank gets one result.
pub struct Arguments {
    pub call: Call,
    pub sources: Vec<Operand>,
    pub target: Option<Operand>,
    /// Of a fold.
    pub recipe: Option<Recipe>,
    pub weight: Option<f64>,
    pub options: Options,
    /// Whether the copy into the target may still be running on return.
    pub may_return_early: bool,
}
