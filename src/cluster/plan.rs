//! What the ranks' proposals come to: the result, and how the partials are combined. It calls nothing.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::nccl;
use crate::compute::Reduction;
use crate::model::{Arithmetic, Layout, Op, Result, Type, bail};

/// Keeps every slice aligned for the kernels' widest loads.
const SLICE_STEP_ELEMENTS: usize = 256;

/// One rank's side of a reduction.
#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub arithmetic: Arithmetic,
    pub root: Option<usize>,
    /// The layout in which its keys meet. `None` if it has no keys.
    pub layout: Option<Layout>,
    pub key_count: u64,
    pub came_from_gpu: bool,
}

pub struct Plan {
    pub arithmetic: Arithmetic,
    pub root: Option<usize>,
    /// The layout in which all keys meet.
    pub layout: Layout,
    pub result: Layout,
    pub accumulator: Type,
    /// By rank. `None` for one with no keys.
    pub partials: Vec<Option<Type>>,
    pub key_count: u64,
    pub came_from_gpu: bool,
}

impl Plan {
    /// There is a proposal for each rank.
    pub fn new(proposals: &[Proposal]) -> Result<Self> {
        let Proposal { arithmetic, root, .. } = proposals[0];
        let layout = common_layout(proposals)?;
        for (rank, proposal) in proposals.iter().enumerate() {
            check_agrees(&proposals[0], proposal, rank, layout.element())?;
        }
        let accumulator =
            |layout| Reduction::into_partial(arithmetic, layout, None).map(|it| it.result.element());
        let partials = proposals.iter().map(|proposal| proposal.layout.as_ref().map(accumulator).transpose());
        Ok(Self {
            arithmetic,
            root,
            result: arithmetic.result(&layout)?,
            accumulator: accumulator(&layout)?,
            partials: partials.collect::<Result<_>>()?,
            key_count: proposals.iter().fold(0, |count, proposal| count.saturating_add(proposal.key_count)),
            came_from_gpu: proposals.iter().any(|proposal| proposal.came_from_gpu),
            layout,
        })
    }

    pub fn gives_result_to(&self, rank: usize) -> bool {
        self.root.is_none_or(|root| root == rank)
    }

    /// Whether every rank has a partial of one type, and so could tell the plan from its own proposal.
    pub fn is_uniform(&self) -> bool {
        self.partials.iter().all(|&partial| partial == Some(self.accumulator))
    }

    /// Whether NCCL's own sum, in whatever order it adds, is the left fold over the ranks.
    pub fn suits_nccl(&self) -> bool {
        let has_any_order = match is_integer(self.accumulator) {
            true => !self.arithmetic.saturate,
            false => self.partials.len() <= 2,
        };
        matches!(self.arithmetic.op, Op::Sum | Op::Mean)
            && has_any_order
            && self.is_uniform()
            && nccl::data_type(self.accumulator.part()).is_some()
    }

    /// Whether the folded accumulators must still be divided or rounded.
    pub fn needs_finishing(&self) -> bool {
        self.arithmetic.op == Op::Mean || self.accumulator != self.result.element()
    }

    pub fn longest_slice(&self) -> usize {
        self.layout.element_count().div_ceil(self.partials.len()).next_multiple_of(SLICE_STEP_ELEMENTS)
    }

    /// The elements that a rank folds, where NCCL only carries them.
    pub fn slice(&self, rank: usize) -> Range<usize> {
        let start = |rank: usize| (rank * self.longest_slice()).min(self.layout.element_count());
        start(rank)..start(rank + 1)
    }
}

fn is_integer(element: Type) -> bool {
    use Type::*;
    matches!(element, I8 | U8 | I16 | U16 | I32 | U32 | I64 | U64)
}

fn common_layout(proposals: &[Proposal]) -> Result<Layout> {
    let mut layouts = proposals.iter().enumerate().filter_map(|(rank, it)| Some((rank, it.layout.as_ref()?)));
    let Some((first_rank, first)) = layouts.next() else { bail!(InvalidArgument, "no rank gave a key") };
    let mut element = first.element();
    for (rank, layout) in layouts {
        if layout.element().part() != element.part() || !layout.same_shape(first) {
            bail!(Mismatch, "rank {rank} has {layout}, but rank {first_rank} has {first}");
        }
        if layout.order() != first.order() {
            let (order, first_order) = (layout.order(), first.order());
            bail!(Mismatch, "rank {rank} has {order} arrays, but rank {first_rank} has {first_order} ones");
        }
        if layout.element().is_complex() {
            element = layout.element();
        }
    }
    first.with_element(element)
}

/// A flag counts only where it changes the result, so that MATLAB, which sets both, can work with other languages.
fn check_agrees(first: &Proposal, other: &Proposal, rank: usize, element: Type) -> Result<()> {
    let wish = |Proposal { arithmetic: Arithmetic { op, saturate, omit_nan, .. }, root, .. }: &Proposal| {
        let rule = match op {
            Op::Sum | Op::Prod if is_integer(element) => ["wrapping ", "saturating "][usize::from(*saturate)],
            Op::Min | Op::Max if !is_integer(element) && element != Type::Bool => {
                ["NaN-keeping ", "NaN-omitting "][usize::from(*omit_nan)]
            }
            _ => "",
        };
        format!("the {rule}{op} on {}", root.map_or("all ranks".into(), |root| format!("rank {root}")))
    };
    if (other.arithmetic, other.root) != (first.arithmetic, first.root) && wish(other) != wish(first) {
        bail!(Mismatch, "rank {rank} asks for {}, but rank 0 for {}", wish(other), wish(first));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Order;

    fn plan(op: Op, saturate: bool, element: Type, count: u64, size: usize) -> Plan {
        let layout = Layout::new(element, Order::ColumnMajor, vec![count]).ok();
        let arithmetic = Arithmetic { op, saturate, omit_nan: false, extension: None };
        Plan::new(&vec![Proposal { arithmetic, root: None, layout, key_count: 1, came_from_gpu: true }; size])
            .unwrap()
    }

    #[test]
    fn nccl_adds_only_where_the_order_cannot_matter() {
        assert!(plan(Op::Sum, true, Type::F32, 9, 2).suits_nccl());
        assert!(plan(Op::Sum, false, Type::I32, 9, 5).suits_nccl());
        assert!(!plan(Op::Sum, false, Type::F32, 9, 3).suits_nccl());
        assert!(!plan(Op::Mean, false, Type::I32, 9, 3).suits_nccl());
        assert!(!plan(Op::Sum, true, Type::I32, 9, 2).suits_nccl());
        assert!(!plan(Op::Max, false, Type::F32, 9, 2).suits_nccl());
    }

    #[test]
    fn slices_cover_the_array_once() {
        for (count, size) in [(0, 2), (1, 3), (256, 2), (257, 2), (100_003, 7), (4096, 4096)] {
            let plan = plan(Op::Max, false, Type::U8, count, size);
            assert!((0..size).flat_map(|rank| plan.slice(rank)).eq(0..count as usize));
        }
    }
}
