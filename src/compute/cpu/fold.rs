//! A fold on the CPU: one pass over memory, in tiles whose accumulators stay in the nearest cache.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::ieee::with_ieee_arithmetic;
use super::rules::Loops;
use super::threads::share_out;
use crate::compute::task::{FoldTask, MAX_OPERANDS, Operand};

const TILE_BYTES: usize = 8 << 10;
/// Operands that are read side by side. The hardware prefetches only so many streams.
pub const BATCH: usize = 8;

#[repr(align(64))]
struct Tile(MaybeUninit<[u8; TILE_BYTES]>);

/// # Safety
/// As for [`Task::run_on_cpu`](crate::compute::run::Task::run_on_cpu).
pub unsafe fn fold(task: &FoldTask) {
    assert!(task.operands.len() <= MAX_OPERANDS && (task.carry.is_some() || !task.operands.is_empty()));
    let loops = Loops::of(task.fold);
    let tile_elements = TILE_BYTES / task.fold.accumulator().size_bytes();
    let bytes_per_element =
        task.operands.len() * task.fold.element.size_bytes() + task.output_type().size_bytes();
    let traffic_bytes = task.element_count.saturating_mul(bytes_per_element);
    share_out(task.element_count.div_ceil(tile_elements), traffic_bytes, &|tiles| {
        with_ieee_arithmetic(&mut || {
            for start in tiles.clone().map(|tile| tile * tile_elements) {
                // SAFETY: the range lies within the task, fits a tile, and is no other thread's.
                unsafe { fold_tile(task, &loops, start..task.element_count.min(start + tile_elements)) }
            }
        })
    });
}

/// # Safety
/// As for [`fold`]. The elements are the task's, and their accumulators fit in a tile.
unsafe fn fold_tile(task: &FoldTask, loops: &Loops, elements: Range<usize>) {
    let (element, accumulator, count) = (task.fold.element, task.fold.accumulator(), elements.len());
    let source = |operand: &Operand| {
        let stored = if operand.real { element.part() } else { element };
        operand.region.address() + elements.start * stored.size_bytes()
    };
    let output = task.output_region().address() + elements.start * task.output_type().size_bytes();
    let narrow = loops.narrow.filter(|_| task.output_type() != accumulator);

    let mut tile = Tile(MaybeUninit::uninit());
    let totals = if narrow.is_some() { tile.0.as_mut_ptr() as usize } else { output };

    // SAFETY: each loop is given `count` elements of the types that it was chosen for, in the task's own
    // memory or in the tile. `totals` is written before it is read.
    unsafe {
        let (mut left, mut rest) = match task.carry {
            Some(carry) => (carry.address() + elements.start * accumulator.size_bytes(), task.operands),
            None => {
                let first = &task.operands[0];
                let widen = if task.is_real(first) { loops.widen_real } else { loops.widen };
                if let Some(widen) = widen {
                    widen(source(first), totals, count);
                }
                (widen.map_or(source(first), |_| totals), &task.operands[1..])
            }
        };
        while left != totals || !rest.is_empty() {
            let mut batch = [0; BATCH];
            let real = rest.first().is_some_and(|operand| task.is_real(operand));
            let mut length = 0;
            for operand in rest.iter().take(BATCH).take_while(|operand| task.is_real(operand) == real) {
                batch[length] = source(operand);
                length += 1;
            }
            let combine = loops.combine_real.filter(|_| real).unwrap_or(loops.combine);
            combine(left, &batch[..length], totals, count);
            (left, rest) = (totals, &rest[length..]);
        }
        if let Some(divide) = loops.divide.filter(|_| task.divisor() != 1.0) {
            divide(totals, task.divisor(), if element.is_complex() { 2 * count } else { count });
        }
        if let Some(narrow) = narrow {
            narrow(totals, output, count);
        }
    }
}
