//! Copies of segments, weighted sums and strided folds on the CPU.

use std::ptr;

use super::fold::BATCH;
use super::ieee::with_ieee_arithmetic;
use super::row::{Line, ROW_ELEMENTS, Row};
use super::threads::share_out;
use crate::compute::leaf_task::{CopyTask, PackedFold, STRIDED_AXES, StridedArray, StridedTask, SumTask};
use crate::memory::Region;
use crate::model::Type;

/// Threads share out the copies' bytes, as if they lay end to end.
///
/// # Safety
/// As for [`Task::run_on_cpu`](crate::compute::run::Task::run_on_cpu).
pub unsafe fn copy_segments(&CopyTask(copies): &CopyTask) {
    let mut total_bytes = 0;
    let ends = Vec::from_iter(copies.iter().map(|copy| {
        total_bytes += copy.source.size_bytes();
        total_bytes
    }));
    share_out(total_bytes, total_bytes.saturating_mul(2), &|bytes| {
        let skipped = ends.partition_point(|&end| end <= bytes.start);
        for (copy, &end) in copies[skipped..].iter().zip(&ends[skipped..]) {
            let start = end - copy.source.size_bytes();
            if start >= bytes.end {
                break;
            }
            let own = bytes.start.max(start) - start..bytes.end.min(end) - start;
            let [from, to] = [copy.source, copy.target].map(|side| side.address() + own.start);
            // SAFETY: the bytes lie within both sides, and no other call has them.
            unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, own.len()) }
        }
    });
}

/// # Safety
/// As for [`Task::run_on_cpu`](crate::compute::run::Task::run_on_cpu).
pub unsafe fn weighted_sum(task: &SumTask) {
    let PackedFold { rule, carry, carried_weights, output_weights, operands, segments, ending } = task.fold;
    let count = task.fold.element_count();
    let traffic_bytes = count * (operands.len() + 1) * task.element.size_bytes();
    share_out(count.div_ceil(ROW_ELEMENTS), traffic_bytes, &|rows| {
        let share = rows.start * ROW_ELEMENTS..rows.end * ROW_ELEMENTS;
        let skipped = segments.partition_point(|it| it.first + it.element_count <= share.start);
        let mut row = Row::new(rule, rule.has_running_weights(), count.min(ROW_ELEMENTS));
        with_ieee_arithmetic(&mut || {
            for segment in segments[skipped..].iter().take_while(|segment| segment.first < share.end) {
                let end = share.end.min(segment.first + segment.element_count);
                for first in (share.start.max(segment.first)..end).step_by(ROW_ELEMENTS) {
                    let line = |region: Region, element| Line::dense(region.address(), element, first);
                    let weights = |region: Option<Region>| region.map(|region| line(region, Type::F64));
                    let target =
                        Line::dense(segment.target.address(), ending.element(rule), first - segment.first);
                    let length = ROW_ELEMENTS.min(end - first);
                    // SAFETY: the elements lie within the segment, and are no other thread's.
                    unsafe {
                        row.begin(
                            length,
                            carry.map(|it| line(it, rule.accumulator)),
                            weights(carried_weights),
                        );
                        for batch in operands.chunks(BATCH) {
                            let (mut addresses, mut factors) = ([0; BATCH], [0.0; BATCH]);
                            for (at, it) in batch.iter().enumerate() {
                                (addresses[at], factors[at]) =
                                    (line(it.region, it.element).address, it.weight);
                            }
                            row.add(&addresses[..batch.len()], task.element, &factors);
                        }
                        row.end(ending, target, weights(output_weights));
                    }
                }
            }
        })
    });
}

/// # Safety
/// As for [`Task::run_on_cpu`](crate::compute::run::Task::run_on_cpu).
pub unsafe fn strided_fold(task: &StridedTask) {
    let mut row_counts = task.extents;
    row_counts[0] = task.extents[0].div_ceil(ROW_ELEMENTS);
    let read = task.operands.iter().map(|operand| operand.extents.iter().product::<usize>());
    let traffic_bytes = (read.sum::<usize>() + task.element_count()) * task.rule.accumulator.size_bytes();
    share_out(row_counts.iter().product(), traffic_bytes, &|rows| {
        let mut row = Row::new(task.rule, task.counts_weights, task.extents[0].min(ROW_ELEMENTS));
        with_ieee_arithmetic(&mut || {
            for mut number in rows.clone() {
                let mut first = row_counts.map(|count| {
                    let index = number % count;
                    number /= count;
                    index
                });
                first[0] *= ROW_ELEMENTS;
                // SAFETY: the row lies within the task, and is no other thread's.
                unsafe { fold_row(task, &mut row, first) }
            }
        })
    });
}

/// # Safety
/// As for [`strided_fold`]. `first` are the indices of an element of the task.
unsafe fn fold_row(task: &StridedTask, row: &mut Row, first: [usize; STRIDED_AXES]) {
    let line_at = |array: &StridedArray, indices: [usize; STRIDED_AXES]| {
        let offset = indices.iter().zip(array.strides).map(|(&index, stride)| index as isize * stride).sum();
        Line { address: array.address().wrapping_add_signed(offset), stride: array.strides[0] }
    };
    let line = |array: &Option<StridedArray>| array.as_ref().map(|array| line_at(array, first));
    let end = task.extents[0].min(first[0] + ROW_ELEMENTS);
    // SAFETY: the caller's promise, and each operand is read within its box.
    unsafe {
        row.begin(end - first[0], line(&task.carry), line(&task.carried_weights));
        for operand in task.operands {
            let covered = first[0].max(operand.first[0])..end.min(operand.first[0] + operand.extents[0]);
            let mut own: [_; STRIDED_AXES] =
                std::array::from_fn(|at| first[at].wrapping_sub(operand.first[at]));
            own[0] = covered.start - operand.first[0];
            if !covered.is_empty() && own.iter().zip(operand.extents).all(|(&index, extent)| index < extent) {
                let elements = covered.start - first[0]..covered.end - first[0];
                row.absorb(elements, line_at(&operand.array, own), operand.element, operand.weight);
            }
        }
        row.end(task.ending, line_at(&task.output, first), line(&task.output_weights));
    }
}
