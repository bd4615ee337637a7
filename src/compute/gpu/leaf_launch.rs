//! Launches of the kernels in segments.h, weighted_sum.h and strided_fold.h.

use super::launch::{Launch, VECTOR_BYTES, WARP_THREADS, launch, pair};
use crate::compute::leaf_task::{
    CopyTask, MAX_STRIDED_OPERANDS, MAX_TASK_ELEMENTS, PackedFold, STRIDED_AXES, Segment, StridedArray,
    StridedTask, SumTask,
};
use crate::compute::task::MAX_OPERANDS;
use crate::compute::transpose_task::widest_unit;
use crate::memory::Region;
use crate::model::{Type, integer_limits};

const MAX_COPY_SEGMENTS: usize = 169;
/// What one warp copies.
const STRETCH_BYTES: usize = 2 << 10;
/// So that the threads of a full table can be counted in 32 bits.
const MAX_SEGMENT_BYTES: usize = 1 << 30;
const MAX_SUM_SEGMENTS: usize = 170;

const COPY_PARAMETER_BYTES: usize = 8 + 24 * MAX_COPY_SEGMENTS;
const SUM_PARAMETER_BYTES: usize = 56 + 20 * MAX_OPERANDS + 16 * MAX_SUM_SEGMENTS;
const STRIDED_PARAMETER_BYTES: usize = 312 + 120 * MAX_STRIDED_OPERANDS;

pub fn copy(task: &CopyTask, multiprocessors: u32) -> Vec<Launch> {
    let mut segments = (task.0.iter())
        .flat_map(|copy| (0..copy.source.size_bytes()).step_by(MAX_SEGMENT_BYTES).map(move |at| (copy, at)))
        .peekable();
    let mut launches = Vec::new();
    while segments.peek().is_some() {
        let (mut words, mut warp_count) = (Vec::with_capacity(COPY_PARAMETER_BYTES / 8), 0);
        words.push(0);
        for (copy, start) in segments.by_ref().take(MAX_COPY_SEGMENTS) {
            let size_bytes = (copy.source.size_bytes() - start).min(MAX_SEGMENT_BYTES);
            let [source, target] = [copy.source, copy.target].map(|side| (side.address() + start) as u64);
            words.extend([source, target, pair(warp_count as u32, size_bytes as u32)]);
            warp_count += size_bytes.div_ceil(STRETCH_BYTES);
        }
        words[0] = pair((words.len() / 3) as u32, warp_count as u32);
        let (kernel, thread_count) = ("copy_segments".into(), warp_count * WARP_THREADS);
        launches.push(launch(kernel, thread_count, multiprocessors, &words, COPY_PARAMETER_BYTES));
    }
    launches
}

pub fn sum(task: &SumTask, multiprocessors: u32) -> Vec<Launch> {
    let tables = task.fold.segments.chunks(MAX_SUM_SEGMENTS);
    tables.map(|segments| sum_segments(task, segments, multiprocessors)).collect()
}

fn sum_segments(task: &SumTask, segments: &[Segment], multiprocessors: u32) -> Launch {
    let PackedFold { rule, operands, ending, .. } = task.fold;
    let (start, last, part) = (segments[0].first, segments[segments.len() - 1], task.element.part());
    let parts = |count: usize| count * (task.element.size_bytes() / part.size_bytes());
    let lanes = VECTOR_BYTES / if rule.omit_nan { rule.accumulator } else { part }.size_bytes();
    let thread_count = parts(last.first + last.element_count - start).div_ceil(lanes);

    let address = |region: Region, element: Type| region.address() + start * element.size_bytes();
    let running = [
        (task.fold.carry, rule.accumulator),
        (task.fold.carried_weights, Type::F64),
        (task.fold.output_weights, Type::F64),
    ];
    let running = running.map(|(region, element)| region.map_or(0, |region| address(region, element)));
    let (mut addresses, mut weights) = ([0; MAX_OPERANDS], [0.0; MAX_OPERANDS]);
    for (at, operand) in operands.iter().enumerate() {
        (addresses[at], weights[at]) = (address(operand.region, operand.element), operand.weight);
    }
    let is_vectorised = widest_unit(addresses.into_iter().chain(running)) == VECTOR_BYTES;

    let divisor = ending.divisor(rule);
    let mut words = Vec::with_capacity(SUM_PARAMETER_BYTES / 8);
    words.extend(running.map(|address| address as u64));
    words.extend([
        divisor.unwrap_or(1.0).to_bits(),
        pair(divisor.is_some().into(), (ending.element(rule) != rule.accumulator).into()),
        pair(is_vectorised.into(), operands.len() as u32),
        pair(segments.len() as u32, thread_count as u32),
    ]);
    words.extend(addresses.map(|address| address as u64));
    words.extend(weights.map(f64::to_bits));
    words.extend(pairs(&weights.map(|weight| (weight as f32).to_bits())));
    for Segment { first, element_count, target } in segments {
        words.extend([
            target.address() as u64,
            pair(parts(first - start) as u32, parts(*element_count) as u32),
        ]);
    }

    let format = match (part, rule.accumulator.part()) {
        (Type::F16, _) => "f16",
        (Type::Bf16, _) => "bf16",
        (Type::F32, Type::F32) => "f32",
        (Type::F32, _) => "f32_in_f64",
        _ => "f64",
    };
    let kernel = [if rule.omit_nan { "weighted_nansum_" } else { "weighted_sum_" }, format].concat();
    launch(kernel, thread_count, multiprocessors, &words, SUM_PARAMETER_BYTES)
}

pub fn strided(task: &StridedTask, multiprocessors: u32) -> Launch {
    assert!(task.operands.len() <= MAX_STRIDED_OPERANDS && task.element_count() <= MAX_TASK_ELEMENTS);
    let push_array = |words: &mut Vec<u64>, array: Option<StridedArray>| {
        words.push(array.map_or(0, |array| array.address() as u64));
        words.extend(array.map_or([0; STRIDED_AXES], |array| array.strides.map(|stride| stride as u64)));
    };
    let (rule, divisor) = (task.rule, task.ending.divisor(task.rule));
    let (least, greatest) = integer_limits(rule.result).unwrap_or_default();
    let axis_count = task.extents.iter().rposition(|&extent| extent > 1).map_or(0, |last| last + 1);

    let mut words = Vec::with_capacity(STRIDED_PARAMETER_BYTES / 8);
    for array in [task.carry, task.carried_weights, Some(task.output), task.output_weights] {
        push_array(&mut words, array);
    }
    words.extend([divisor.unwrap_or(1.0).to_bits(), least as u64, greatest]);
    words.extend(pairs(&task.extents.map(|extent| extent as u32)));
    words.extend([
        pair(axis_count as u32, task.element_count() as u32),
        pair(rule.op as u32, rule.accumulator as u32),
        pair(task.ending.element(rule) as u32, rule.clamps().into()),
        pair(rule.omit_nan.into(), divisor.is_some().into()),
        pair(task.counts_weights.into(), task.operands.len() as u32),
    ]);
    for operand in task.operands {
        push_array(&mut words, Some(operand.array));
        words.push(operand.weight.to_bits());
        for numbers in [operand.first, operand.extents] {
            words.extend(pairs(&numbers.map(|number| number as u32)));
        }
        words.push(operand.element as u64);
    }

    let class = match rule.accumulator {
        Type::F32 => "f32",
        Type::F64 => "f64",
        Type::ComplexF32 => "complex_f32",
        Type::ComplexF64 => "complex_f64",
        _ if least < 0 => "i64",
        _ => "u64",
    };
    let kernel = ["strided_fold_", class].concat();
    launch(kernel, task.element_count(), multiprocessors, &words, STRIDED_PARAMETER_BYTES)
}

/// An even number of 32-bit fields, as words.
fn pairs(fields: &[u32]) -> impl Iterator<Item = u64> {
    fields.chunks(2).map(|two| pair(two[0], two[1]))
}
