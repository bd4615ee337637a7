//! Runs of neighbouring arrays that lie alike in every term, and so are folded as one flat array.

use std::iter;
use std::ops::Range;
use std::rc::Rc;

use super::boxes::Prefetching;
use super::flat::queue_packed;
use super::job::{ArrayFold, Placed, Term, element_count, lie_alike};
use super::workspace::{GRANULE, Workspace};
use crate::compute::leaf_task::{
    Ending, MAX_STRIDED_OPERANDS, PackedFold, SEGMENT_ALIGNMENT, Segment, SumTask, Weighted,
};
use crate::compute::reduce::batches;
use crate::compute::task::MAX_OPERANDS;
use crate::memory::Region;
use crate::model::{Result, Type};
use crate::transfer::{PIECE_ALIGNMENT_BYTES, Processor, Rows, Want};

/// In elements. Folding a gap this long for nothing costs less than another launch.
const MAX_GAP: usize = 1024;
/// A larger result is worth a launch of its own, which spares it the way through scratch memory.
const MAX_STAGED_BYTES: usize = 256 << 10;
/// How many runs an array tries to join. Neighbours may take turns at this many operations.
const OPEN_RUNS: usize = 8;

pub struct Run<'a> {
    /// The first array's, which gives the rule and where the run starts.
    fold: &'a ArrayFold<'a>,
    segments: Vec<Segment>,
    /// One launch can write all the targets.
    is_summed: bool,
}

/// Gives the runs, and the folds whose arrays don't lie alike.
pub fn find_runs<'a>(folds: &'a [ArrayFold<'a>]) -> (Vec<Run<'a>>, Vec<&'a ArrayFold<'a>>) {
    let (mut runs, mut irregular) = (Vec::<Run>::new(), Vec::new());
    for fold in folds {
        let alike = |order| {
            let others = fold.stored.iter().map(|stored| stored.order).chain(fold.carry.map(|it| it.order));
            others.into_iter().all(|other| lie_alike(order, other, fold.shape))
        };
        let target = match fold.target() {
            Placed::Dense(target, order) if alike(order) => target,
            _ => {
                irregular.push(fold);
                continue;
            }
        };
        let segment = Segment { first: 0, element_count: element_count(fold.shape), target };
        let mut open = runs.iter_mut().rev().take(OPEN_RUNS);
        match open.find_map(|run| Some((run.place_of(fold, segment.element_count)?, run))) {
            Some((first, run)) => run.segments.push(Segment { first, ..segment }),
            None => runs.push(Run::new(fold, segment)),
        }
    }
    (runs, irregular)
}

/// Some of a run's elements and some of the terms.
pub struct RunStep<'a> {
    run: &'a Run<'a>,
    workspace: Workspace,
    start: usize,
    /// They count from `start`.
    segments: Rc<Vec<Segment>>,
    batch: Range<usize>,
}

/// How a run is cut.
pub struct RunPlan<'a> {
    run: &'a Run<'a>,
    terms: &'a [Term],
    batches: Vec<Range<usize>>,
    workspace: Workspace,
    most_elements: usize,
}

impl<'a> Run<'a> {
    fn new(fold: &'a ArrayFold<'a>, segment: Segment) -> Self {
        let element = fold.stored.first().map_or(fold.rule.result, |stored| stored.element);
        let is_alike = fold.stored.iter().all(|stored| stored.element == element);
        Self { fold, segments: vec![segment], is_summed: is_alike && SumTask::serves(fold.rule, element) }
    }

    fn element_count(&self) -> usize {
        self.segments.last().map_or(0, |last| last.first + last.element_count)
    }

    /// Where in the run an array of `count` elements would start, if it can join.
    fn place_of(&self, next: &ArrayFold, count: usize) -> Option<usize> {
        let (own, rule) = (self.fold, self.fold.rule);
        let is_small = |count: usize| count * own.ending().element(rule).size_bytes() <= MAX_STAGED_BYTES;
        let can_share = self.is_summed || is_small(count) && is_small(self.segments[0].element_count);
        let same_ending = next.ending().divisor(rule) == own.ending().divisor(rule)
            && (next.ending() == Ending::Running) == (own.ending() == Ending::Running);
        if next.rule != rule || !same_ending || !can_share {
            return None;
        }
        let first = match (own.stored.first(), next.stored.first()) {
            (Some(a), Some(b)) => b.offset_bytes.checked_sub(a.offset_bytes)? / a.element.size_bytes(),
            _ => {
                let [a, b] = [own.carry?, next.carry?].map(|carry| carry.values.address());
                b.checked_sub(a)? / rule.accumulator.size_bytes()
            }
        };
        let is_near = first.checked_sub(self.element_count())? <= MAX_GAP && first % SEGMENT_ALIGNMENT == 0;
        let stored_alike = own.stored.iter().zip(next.stored).all(|(a, b)| {
            (a.part, a.element, a.offset_bytes + first * a.element.size_bytes())
                == (b.part, b.element, b.offset_bytes)
        });
        let continues = |(a, b): (Option<Region>, Option<Region>), element: Type| match (a, b) {
            (Some(a), Some(b)) => {
                a.address() + first * element.size_bytes() == b.address()
                    && (first + count) * element.size_bytes() <= a.size_bytes()
            }
            _ => a.is_none() && b.is_none(),
        };
        let both = |region: fn(&ArrayFold) -> Option<Region>| (region(own), region(next));
        let running_alike = continues(both(|fold| Some(fold.carry?.values)), rule.accumulator)
            && continues(both(|fold| fold.carry?.weights), Type::F64)
            && continues(both(|fold| fold.output_weights()), Type::F64);
        (is_near && stored_alike && running_alike).then_some(first)
    }

    pub fn plan(&'a self, terms: &'a [Term], prefetching: &Prefetching) -> RunPlan<'a> {
        let (fold, rule) = (self.fold, self.fold.rule);
        let widest_bytes = fold.stored.iter().map(|stored| stored.element.size_bytes()).max().unwrap_or(1);
        let prefetcher_of = |term: usize| prefetching.prefetcher_of(fold.source_of(&terms[term]));
        let whole_lane_bytes = prefetching.prefers_whole_lanes.then_some(prefetching.lane_bytes);
        let most_terms = if self.is_summed { MAX_OPERANDS } else { MAX_STRIDED_OPERANDS };
        let size_bytes = self.element_count() * widest_bytes;
        let batches = batches(terms.len(), most_terms, size_bytes, whole_lane_bytes, prefetcher_of);

        // With no terms, it is the result's type that decides whether a sum's task serves.
        let is_summed = self.is_summed && (!terms.is_empty() || SumTask::serves(rule, rule.result));
        let (carries, stages) = (batches.len() > 1, self.segments.len() > 1 && !is_summed);
        let workspace = Workspace {
            values: carries.then_some(rule.accumulator),
            weights: (rule.has_running_weights() && (carries || stages)).then_some(Type::F64),
            staged: stages.then_some(fold.ending().element(rule)),
        };
        let prefetched = |batch: &Range<usize>| batch.clone().filter_map(prefetcher_of).count();
        let pieces = (prefetching.lane_bytes / PIECE_ALIGNMENT_BYTES)
            .checked_div(batches.iter().map(prefetched).max().unwrap_or(0));
        let fitting = pieces.map_or(usize::MAX, |pieces| pieces * PIECE_ALIGNMENT_BYTES / widest_bytes);
        let most_elements = workspace.capacity().min(fitting);
        let most_elements =
            if most_elements < GRANULE { most_elements } else { most_elements / GRANULE * GRANULE };
        RunPlan { run: self, terms, batches, workspace, most_elements }
    }
}

impl<'a> RunPlan<'a> {
    pub fn scratch_bytes(&self) -> usize {
        self.workspace.size_bytes(self.run.element_count())
    }

    pub fn steps(&self) -> impl Iterator<Item = (Vec<Rows>, RunStep<'a>)> {
        let (run, workspace) = (self.run, self.workspace);
        self.stretches().flat_map(move |(elements, segments)| {
            self.batches.iter().map(move |batch| {
                let wants = self.terms[batch.clone()].iter().map(|term| {
                    let (stored, source) = (run.fold.stored[term.form], run.fold.source_of(term));
                    let size = stored.element.size_bytes();
                    let offset_bytes = stored.offset_bytes + elements.start * size;
                    Rows::from(Want { source, offset_bytes, size_bytes: elements.len() * size })
                });
                let (start, segments, batch) = (elements.start, segments.clone(), batch.clone());
                (wants.collect(), RunStep { run, workspace, start, segments, batch })
            })
        })
    }

    /// The elements of each task, and their segments. A stretch starts and ends within segments.
    fn stretches(&self) -> impl Iterator<Item = (Range<usize>, Rc<Vec<Segment>>)> {
        let size = self.run.fold.ending().element(self.run.fold.rule).size_bytes();
        let (mut left, mut done) = (&self.run.segments[..], 0);
        iter::from_fn(move || {
            let start = left.first()?.first.max(done);
            let limit = start + self.most_elements;
            let within = &left[..left.partition_point(|segment| segment.first < limit)];
            let segments = Vec::from_iter(within.iter().map(|segment| {
                let first = segment.first.max(start);
                done = limit.min(segment.first + segment.element_count);
                // If the target is too short, the task is refused.
                let target = segment.target.skip((first - segment.first) * size).unwrap_or(Region::EMPTY);
                Segment { first: first - start, element_count: done - first, target }
            }));
            left = &left[left.partition_point(|segment| segment.first + segment.element_count <= done)..];
            Some((start..done, Rc::new(segments)))
        })
    }
}

impl RunStep<'_> {
    /// # Safety
    /// As for [`fold_arrays`](super::fold_arrays). The regions are those that it wanted, and the scratch is ours.
    pub unsafe fn queue(
        &self,
        processor: &Processor,
        terms: &[Term],
        regions: &[Region],
        scratch: Region,
    ) -> Result<()> {
        let (fold, rule) = (self.run.fold, self.run.fold.rule);
        let [values, weights, staged] = self.workspace.arrays(scratch, self.run.element_count())?;
        let from_start = |region: Option<Region>, element: Type| {
            region.map(|region| region.skip(self.start * element.size_bytes())).transpose()
        };
        let operand = |(term, &region): (&Term, &Region)| Weighted {
            region,
            element: fold.stored[term.form].element,
            weight: term.weight,
        };
        let mut packed = PackedFold {
            rule,
            carry: from_start(fold.carry.map(|carry| carry.values), rule.accumulator)?,
            carried_weights: from_start(fold.carry.and_then(|carry| carry.weights), Type::F64)?,
            output_weights: from_start(fold.output_weights(), Type::F64)?,
            operands: &Vec::from_iter(terms[self.batch.clone()].iter().zip(regions).map(operand)),
            segments: &self.segments,
            ending: fold.ending(),
        };
        if self.batch.start > 0 {
            (packed.carry, packed.carried_weights) = (values, weights);
        }
        let whole =
            values.map(|target| [Segment { first: 0, element_count: packed.element_count(), target }]);
        if let Some(segments) = whole.as_ref().filter(|_| self.batch.end < terms.len()) {
            packed = PackedFold { segments, output_weights: weights, ending: Ending::Running, ..packed };
        }
        // SAFETY: the caller's promise.
        unsafe { queue_packed(processor, packed, staged, weights) }
    }
}
