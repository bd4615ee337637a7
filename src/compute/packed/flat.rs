//! Picks the fastest task for a fold of dense operands that are packed alike.

use crate::compute::leaf_task::{
    BoxOperand, CopyTask, MAX_STRIDED_OPERANDS, PackedFold, STRIDED_AXES, Segment, SegmentCopy, StridedArray,
    StridedTask, SumTask, Weighted,
};
use crate::compute::run::run_task;
use crate::compute::task::{FoldTask, Operand, Output};
use crate::memory::Region;
use crate::model::{Fold, Result, Type, error, integer_limits};
use crate::transfer::Processor;

/// Unless a [`SumTask`] serves the fold, it has at most [`MAX_STRIDED_OPERANDS`], and if it has several segments it
/// needs `staged`, which holds its output from the first to the last. `staged_weights` then holds the weights.
///
/// # Safety
/// As for [`run_task`].
pub unsafe fn queue_packed(
    processor: &Processor,
    fold: PackedFold,
    staged: Option<Region>,
    staged_weights: Option<Region>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if let [only] = fold.segments {
            return queue_whole(processor, fold, only.target);
        }
        if let Some(task) = SumTask::new(fold) {
            return run_task(processor, &task);
        }
        let staged = staged.ok_or_else(|| error!(InternalError, "a fold of many arrays has no scratch"))?;
        let segments = &[Segment { first: 0, element_count: fold.element_count(), target: staged }];
        let output_weights = fold.output_weights.and(staged_weights);
        queue_whole(processor, PackedFold { segments, output_weights, ..fold }, staged)?;

        let mut copies = Vec::with_capacity(fold.segments.len());
        for &Segment { first, element_count, target } in fold.segments {
            let own = |region: Region, element| region.elements(element, first..first + element_count);
            copies.push(SegmentCopy { source: own(staged, fold.ending.element(fold.rule))?, target });
            if let (Some(from), Some(to)) = (output_weights, fold.output_weights) {
                copies.push(SegmentCopy { source: own(from, Type::F64)?, target: own(to, Type::F64)? });
            }
        }
        run_task(processor, &CopyTask(&copies))
    }
}

/// # Safety
/// As for [`run_task`]. The fold has one segment, which starts at 0 and has this target.
unsafe fn queue_whole(processor: &Processor, fold: PackedFold, target: Region) -> Result<()> {
    let (rule, element_count) = (fold.rule, fold.element_count());
    if let Some((plain, output)) = as_plain(&fold, target) {
        let real = |it: &Weighted| it.element != plain.element;
        let operands =
            &Vec::from_iter(fold.operands.iter().map(|it| Operand { region: it.region, real: real(it) }));
        let task = FoldTask { fold: plain, carry: fold.carry, operands, output, element_count };
        // SAFETY: the caller's promise.
        return unsafe { run_task(processor, &task) };
    }
    if let Some(task) = SumTask::new(fold) {
        // SAFETY: the caller's promise.
        return unsafe { run_task(processor, &task) };
    }

    assert!(fold.operands.len() <= MAX_STRIDED_OPERANDS);
    let mut extents = [1; STRIDED_AXES];
    extents[0] = element_count;
    let array = |region, element| StridedArray::dense(region, element, extents);
    let operand = |&Weighted { region, element, weight }: &Weighted| BoxOperand {
        array: array(region, element),
        element,
        weight,
        first: [0; STRIDED_AXES],
        extents,
    };
    let task = StridedTask {
        rule,
        extents,
        counts_weights: rule.has_running_weights(),
        carry: fold.carry.map(|region| array(region, rule.accumulator)),
        carried_weights: fold.carried_weights.map(|region| array(region, Type::F64)),
        operands: &Vec::from_iter(fold.operands.iter().map(operand)),
        output: array(target, fold.ending.element(rule)),
        output_weights: fold.output_weights.map(|region| array(region, Type::F64)),
        ending: fold.ending,
    };
    // SAFETY: the caller's promise.
    unsafe { run_task(processor, &task) }
}

/// The same fold for the kernels that take no weights, if they can do it.
fn as_plain(packed: &PackedFold, region: Region) -> Option<(Fold, Output)> {
    let (rule, operands) = (packed.rule, packed.operands);
    let element = match operands.first() {
        Some(first) if !rule.accumulator.is_complex() => first.element,
        _ => rule.result,
    };
    let fold = Fold::new(rule.op, element, rule.saturate, rule.omit_nan).ok()?;
    let weighs = rule.adds() && integer_limits(rule.accumulator).is_none();
    let is_plain =
        |it: &Weighted| [element, element.part()].contains(&it.element) && (!weighs || it.weight == 1.0);
    if fold.accumulator() != rule.accumulator || weighs && rule.omit_nan || !operands.iter().all(is_plain) {
        return None;
    }
    let divisor = packed.ending.divisor(rule);
    if divisor.is_none() && packed.ending.element(rule) == rule.accumulator {
        return Some((fold, Output::Carry(region)));
    }
    let source_count = divisor.unwrap_or(1.0) as u64;
    let is_count = divisor.is_none_or(|divisor| divisor.to_bits() == (source_count as f64).to_bits());
    (is_count && fold.result() == rule.result).then_some((fold, Output::Result { region, source_count }))
}
