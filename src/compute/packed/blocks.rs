//! Folds of tiles, and of arrays that don't lie alike. The result is cut into blocks, each of which few operands meet,
//! so the time goes with the operands' bytes and not with their number times the result's size.

use std::iter;
use std::ops::Range;
use std::rc::Rc;

use super::boxes::{Addressed, Addressing, Bounds, Fetch, MAX_CHUNK_ROWS, Prefetching, split, volume, whole};
use super::job::{ArrayFold, Placed, Stored, Term, Tile};
use super::workspace::Workspace;
use crate::compute::leaf_task::{
    BoxOperand, Ending, MAX_STRIDED_OPERANDS, MAX_TASK_ELEMENTS, STRIDED_AXES, StridedArray, StridedTask,
};
use crate::compute::run::run_task;
use crate::memory::{Elements, Region};
use crate::model::{FoldRule, Result, Type};
use crate::transfer::{Processor, Rows};

/// In elements. A smaller block costs no less than its launch.
const SMALL_BLOCK: usize = 4096;
/// A block is left whole once its operands, on average, cover one part in this many.
const SPARSENESS: usize = 4;
/// Each element looks at each operand of its block. So many looks that find nothing cost a GPU more than a launch.
const MAX_MISSES: usize = 8 << 20;
/// How many prefetched operands should fit in a lane together.
const LANE_SHARES: usize = 8;

/// Where some operands lie in their sources, and what they cover.
struct Form {
    element: Type,
    /// By the result's indices.
    addressing: Addressing,
    bounds: Bounds,
}

#[derive(Clone, Copy)]
struct Input {
    source: usize,
    form: usize,
    weight: f64,
}

/// The axes are in the order of the output's strides, densest first.
pub struct BlockFold {
    rule: FoldRule,
    counts_weights: bool,
    bounds: Bounds,
    forms: Vec<Form>,
    inputs: Vec<Input>,
    carry: Option<Addressed>,
    carried_weights: Option<Addressed>,
    output: Addressed,
    output_weights: Option<Addressed>,
    ending: Ending,
}

/// A block and a batch of the operands that meet it.
pub struct BlockStep {
    fold: Rc<BlockFold>,
    bounds: Bounds,
    /// Each with what it covers of the block, and where that lies in its region.
    operands: Vec<(Input, Bounds, Addressing)>,
    is_first: bool,
    is_last: bool,
}

/// The most scratch memory that a fold of `element_count` elements takes.
pub fn scratch_bytes(rule: FoldRule, counts_weights: bool, element_count: usize) -> usize {
    workspace(rule, counts_weights).size_bytes(element_count)
}

/// Whether some block may take several batches, and so scratch memory.
pub fn may_carry(sources: impl ExactSizeIterator<Item = usize>, prefetching: &Prefetching) -> bool {
    sources.len() > MAX_STRIDED_OPERANDS || sources.filter(|&source| prefetching.covers(source)).count() > 1
}

fn workspace(rule: FoldRule, counts_weights: bool) -> Workspace {
    Workspace { values: Some(rule.accumulator), weights: counts_weights.then_some(Type::F64), staged: None }
}

impl BlockFold {
    pub fn of_array(fold: &ArrayFold, terms: &[Term]) -> Self {
        let (rule, shape, target) = (fold.rule, fold.shape, fold.target());
        let dense =
            |region, element, order| Addressed::of_placed(&Placed::Dense(region, order), element, shape);
        let form = |&stored: &Stored| Form {
            addressing: Addressing::of_stored(stored, shape),
            element: stored.element,
            bounds: whole(shape),
        };
        let input =
            |term: &Term| Input { source: fold.source_of(term), form: term.form, weight: term.weight };
        let output_weights = match target {
            Placed::Dense(_, order) => fold.output_weights().map(|weights| dense(weights, Type::F64, order)),
            Placed::Strided(_) => None,
        };
        Self {
            rule,
            counts_weights: rule.has_running_weights(),
            bounds: whole(shape),
            forms: fold.stored.iter().map(form).collect(),
            inputs: terms.iter().map(input).collect(),
            carry: fold.carry.map(|carry| dense(carry.values, rule.accumulator, carry.order)),
            carried_weights: fold.carry.and_then(|carry| Some(dense(carry.weights?, Type::F64, carry.order))),
            output: Addressed::of_placed(&target, fold.ending().element(rule), shape),
            output_weights,
            ending: fold.ending(),
        }
        .densest_first()
    }

    pub fn of_tiles(rule: FoldRule, tiles: &[Tile], shape: &[u64], target: &Elements) -> Self {
        let form = |tile: &Tile| {
            let bounds =
                iter::zip(&tile.at, &tile.shape).map(|(&at, &extent)| at as usize..(at + extent) as usize);
            let (bounds, mut addressing) =
                (Bounds::from_iter(bounds), Addressing::of_stored(tile.stored, &tile.shape));
            let before_bytes = addressing.offset_of(&bounds).wrapping_sub(addressing.offset_bytes);
            addressing.offset_bytes = addressing.offset_bytes.wrapping_sub(before_bytes);
            Form { element: tile.stored.element, addressing, bounds }
        };
        let input =
            |(form, tile): (usize, &Tile)| Input { source: tile.stored.part, form, weight: tile.weight };
        Self {
            rule,
            counts_weights: true,
            bounds: whole(shape),
            forms: tiles.iter().map(form).collect(),
            inputs: tiles.iter().enumerate().map(input).collect(),
            carry: None,
            carried_weights: None,
            output: Addressed::of_elements(target, shape.len()),
            output_weights: None,
            ending: Ending::Result { divisor: 1.0 },
        }
        .densest_first()
    }

    fn densest_first(mut self) -> Self {
        fn reorder<T: Clone>(items: &mut Vec<T>, axes: &[usize]) {
            *items = axes.iter().map(|&axis| items[axis].clone()).collect();
        }
        let mut axes = Vec::from_iter((0..self.bounds.len()).filter(|&axis| self.bounds[axis].len() > 1));
        axes.sort_by_key(|&axis| self.output.addressing.strides[axis].unsigned_abs());
        reorder(&mut self.bounds, &axes);
        for form in &mut self.forms {
            reorder(&mut form.bounds, &axes);
            reorder(&mut form.addressing.strides, &axes);
        }
        let optional = [&mut self.carry, &mut self.carried_weights, &mut self.output_weights];
        for array in optional.into_iter().flatten().chain([&mut self.output]) {
            reorder(&mut array.addressing.strides, &axes);
        }
        self
    }

    pub fn steps(self, prefetching: &Prefetching) -> impl Iterator<Item = (Vec<Rows>, BlockStep)> {
        let mut left = vec![(self.bounds.clone(), self.inputs.clone())];
        let fold = Rc::new(self);
        let blocks = iter::from_fn(move || {
            loop {
                let (bounds, inputs) = left.pop()?;
                let Some((axis, index)) = fold.cut(&bounds, &inputs, prefetching) else {
                    return Some(fold.clone().batches(bounds, inputs, prefetching));
                };
                for part in split(bounds, axis, index).into_iter().rev() {
                    let meets = |input: &&Input| {
                        !overlap(&fold.forms[input.form].bounds[axis], &part[axis]).is_empty()
                    };
                    let inputs = inputs.iter().filter(meets).copied().collect();
                    left.push((part, inputs));
                }
            }
        });
        blocks.flatten()
    }

    fn covered(&self, input: &Input, block: &Bounds) -> impl Iterator<Item = Range<usize>> {
        iter::zip(&self.forms[input.form].bounds, block).map(|(own, block)| overlap(own, block))
    }

    fn fetch(&self, input: &Input, block: &Bounds, prefetching: &Prefetching) -> (Bounds, Fetch) {
        let (form, covered) = (&self.forms[input.form], Bounds::from_iter(self.covered(input, block)));
        let prefetches = prefetching.covers(input.source);
        let fetch = Fetch::new(input.source, prefetches, form.element, &form.addressing, &covered);
        (covered, fetch)
    }

    /// The axis and the index at which to cut a block, unless tasks can take it as it is.
    fn cut(&self, block: &Bounds, inputs: &[Input], prefetching: &Prefetching) -> Option<(usize, usize)> {
        let count = volume(block);
        let covered = |input| self.covered(input, block).map(|range| range.len()).product::<usize>();
        let hits = inputs.iter().map(covered).fold(0, usize::saturating_add);
        let is_crowded = inputs.len() > MAX_STRIDED_OPERANDS && count > SMALL_BLOCK;
        if is_crowded && hits / inputs.len() < count / SPARSENESS
            || count.saturating_mul(inputs.len()) - hits > MAX_MISSES
        {
            return self.cut_at_edge(block, inputs);
        }

        let long_axes = || (0..block.len()).filter(|&axis| block[axis].len() > 1);
        if long_axes().count() > STRIDED_AXES {
            let axis = long_axes().rev().min_by_key(|&axis| block[axis].len())?;
            return Some((axis, block[axis].start.midpoint(block[axis].end)));
        }

        let prefetched = || inputs.iter().filter(|input| prefetching.covers(input.source));
        let shares = prefetched().take(LANE_SHARES).count() as f64;
        let loads = prefetched().map(|input| {
            let (covered, fetch) = self.fetch(input, block, prefetching);
            (fetch.load(prefetching.lane_bytes) * shares, input, covered)
        });
        if let Some((_, input, covered)) = loads.filter(|it| it.0 > 1.0).max_by(|a, b| a.0.total_cmp(&b.0)) {
            return Some(self.forms[input.form].addressing.halfway(&covered));
        }

        let most = match may_carry(inputs.iter().map(|input| input.source), prefetching) {
            true => workspace(self.rule, self.counts_weights).capacity(),
            false => MAX_TASK_ELEMENTS,
        };
        (count > most).then(|| self.output.addressing.halfway(block))
    }

    /// Of each axis's middle edge, the one that leaves the fewest operands on its fuller side.
    fn cut_at_edge(&self, block: &Bounds, inputs: &[Input]) -> Option<(usize, usize)> {
        let cuts = (0..block.len()).rev().filter_map(|axis| {
            let ranges = || inputs.iter().map(|input| &self.forms[input.form].bounds[axis]);
            let is_inside = |edge: &usize| block[axis].start < *edge && *edge < block[axis].end;
            let mut edges = Vec::from_iter(ranges().flat_map(|it| [it.start, it.end]).filter(is_inside));
            let middle = edges.len().checked_sub(1)? / 2;
            let edge = *edges.select_nth_unstable(middle).1;
            let sides =
                [ranges().filter(|it| it.start < edge).count(), ranges().filter(|it| it.end > edge).count()];
            Some((sides[0].max(sides[1]), (axis, edge)))
        });
        cuts.min_by_key(|&(fuller, _)| fuller).map(|(_, cut)| cut)
    }

    /// A block that nothing covers has one batch, with no operands.
    fn batches(
        self: Rc<Self>,
        bounds: Bounds,
        inputs: Vec<Input>,
        prefetching: &Prefetching,
    ) -> impl Iterator<Item = (Vec<Rows>, BlockStep)> {
        let mut next = Some(0);
        iter::from_fn(move || {
            let (start, mut wants, mut operands) = (next?, Vec::new(), Vec::new());
            let (mut lane_bytes, mut row_count) = (0, 0);
            for input in inputs[start..].iter().take(MAX_STRIDED_OPERANDS) {
                let (covered, fetch) = self.fetch(input, &bounds, prefetching);
                (lane_bytes, row_count) = (lane_bytes + fetch.lane_bytes, row_count + fetch.row_count);
                if lane_bytes > prefetching.lane_bytes || row_count > MAX_CHUNK_ROWS {
                    break;
                }
                wants.push(fetch.rows);
                operands.push((*input, covered, fetch.arrived));
            }
            next = Some(start + operands.len()).filter(|&next| next < inputs.len());
            let (fold, bounds) = (self.clone(), bounds.clone());
            Some((wants, BlockStep { fold, bounds, operands, is_first: start == 0, is_last: next.is_none() }))
        })
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl BlockStep {
    /// # Safety
    /// As for [`fold_arrays`](super::fold_arrays). The regions are those that it wanted, and the scratch is ours.
    pub unsafe fn queue(&self, processor: &Processor, regions: &[Region], scratch: Region) -> Result<()> {
        let (fold, block) = (&*self.fold, &self.bounds);
        let mut long_axes = (0..block.len()).filter(|&axis| block[axis].len() > 1);
        let axes: [_; STRIDED_AXES] = std::array::from_fn(|_| long_axes.next());
        let extents_of = |bounds: &Bounds| axes.map(|axis| axis.map_or(1, |axis| bounds[axis].len()));
        let strides_of = |of: &Addressing| axes.map(|axis| axis.map_or(0, |axis| of.strides[axis]));
        let in_block = |Addressed { region, addressing }: &Addressed| StridedArray {
            region: *region,
            offset_bytes: addressing.offset_of(block),
            strides: strides_of(addressing),
        };
        let operand =
            |((input, covered, arrived), &region): (&(Input, Bounds, Addressing), &Region)| BoxOperand {
                array: StridedArray {
                    region,
                    offset_bytes: arrived.offset_bytes,
                    strides: strides_of(arrived),
                },
                element: fold.forms[input.form].element,
                weight: input.weight,
                first: axes.map(|axis| axis.map_or(0, |axis| covered[axis].start - block[axis].start)),
                extents: extents_of(covered),
            };
        let mut task = StridedTask {
            rule: fold.rule,
            extents: extents_of(block),
            counts_weights: fold.counts_weights,
            carry: fold.carry.as_ref().map(in_block),
            carried_weights: fold.carried_weights.as_ref().map(in_block),
            operands: &Vec::from_iter(self.operands.iter().zip(regions).map(operand)),
            output: in_block(&fold.output),
            output_weights: fold.output_weights.as_ref().map(in_block),
            ending: fold.ending,
        };
        if !(self.is_first && self.is_last) {
            let [values, weights, _] =
                workspace(fold.rule, fold.counts_weights).arrays(scratch, volume(block))?;
            let values =
                values.map(|region| StridedArray::dense(region, fold.rule.accumulator, task.extents));
            let weights = weights.map(|region| StridedArray::dense(region, Type::F64, task.extents));
            if !self.is_first {
                (task.carry, task.carried_weights) = (values, weights);
            }
            if let Some(output) = values.filter(|_| !self.is_last) {
                task = StridedTask { output, output_weights: weights, ending: Ending::Running, ..task };
            }
        }
        // SAFETY: the caller's promise.
        unsafe { run_task(processor, &task) }
    }
}
