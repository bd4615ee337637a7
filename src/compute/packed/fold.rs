//! Folds the arrays of packed values, or tiles of one larger array.

use super::blocks::{BlockFold, BlockStep, may_carry, scratch_bytes};
use super::boxes::Prefetching;
use super::job::{ArrayFold, Term, Tile, element_count};
use super::runs::{RunPlan, RunStep, find_runs};
use crate::memory::{Elements, Region, Scratch};
use crate::model::{FoldRule, Result, Routes};
use crate::transfer::{Rows, Sources};

enum Step<'a> {
    Run(RunStep<'a>),
    Block(BlockStep),
}

/// Runs the folds, and waits. They share launches if they come in the order in which they are packed.
///
/// # Safety
/// The carries and outputs are alive and aligned. The outputs are ours to write, and overlap nothing but their own
/// carries.
pub unsafe fn fold_arrays(sources: Sources, terms: &[Term], folds: &[ArrayFold]) -> Result<Routes> {
    let prefetching = Prefetching::of(&sources);
    let (runs, irregular) = find_runs(folds);
    let carrying = (irregular.iter())
        .filter(|fold| may_carry(terms.iter().map(|term| fold.source_of(term)), &prefetching))
        .map(|fold| scratch_bytes(fold.rule, fold.rule.has_running_weights(), element_count(fold.shape)));
    let plans = Vec::from_iter(runs.iter().map(|run| run.plan(terms, &prefetching)));
    let most_bytes = plans.iter().map(RunPlan::scratch_bytes).chain(carrying).max().unwrap_or(0);

    let of_runs = plans.iter().flat_map(RunPlan::steps).map(|(wants, step)| (wants, Step::Run(step)));
    let of_blocks = irregular.iter().flat_map(|fold| BlockFold::of_array(fold, terms).steps(&prefetching));
    let steps = of_runs.chain(of_blocks.map(|(wants, step)| (wants, Step::Block(step))));
    // SAFETY: the caller's promise.
    unsafe { run(sources, terms, most_bytes, steps) }
}

/// Folds tiles into one larger result, left to right, and waits. There may be none.
///
/// A mean divides by the weights of what covers each element, and an element that no tile covers is 0.
///
/// # Safety
/// Each tile has as many axes as `shape` and lies within it, and none of them is empty. The target has elements, is
/// alive, aligned and ours to write, and overlaps nothing.
pub unsafe fn fold_tiles(
    sources: Sources,
    rule: FoldRule,
    tiles: &[Tile],
    shape: &[u64],
    target: &Elements,
) -> Result<Routes> {
    let prefetching = Prefetching::of(&sources);
    let carries = may_carry(tiles.iter().map(|tile| tile.stored.part), &prefetching);
    let most_bytes = if carries { scratch_bytes(rule, true, element_count(shape)) } else { 0 };
    let steps = BlockFold::of_tiles(rule, tiles, shape, target).steps(&prefetching);
    // SAFETY: the caller's promise.
    unsafe { run(sources, &[], most_bytes, steps.map(|(wants, step)| (wants, Step::Block(step)))) }
}

/// Takes the scratch memory first, so that a shortage changes nothing.
unsafe fn run<'a>(
    sources: Sources,
    terms: &[Term],
    scratch_bytes: usize,
    steps: impl Iterator<Item = (Vec<Rows>, Step<'a>)>,
) -> Result<Routes> {
    let scratch =
        (scratch_bytes > 0).then(|| Scratch::private(sources.processor.gpu(), scratch_bytes)).transpose()?;
    let scratch_region = scratch.as_ref().map_or(Region::EMPTY, Scratch::region);
    // SAFETY: the caller's promise, and `run` waits for the tasks while the sources and the scratch live.
    sources.run(steps, |processor, step, regions| unsafe {
        match step {
            Step::Run(step) => step.queue(processor, terms, regions, scratch_region),
            Step::Block(step) => step.queue(processor, regions, scratch_region),
        }
    })
}
