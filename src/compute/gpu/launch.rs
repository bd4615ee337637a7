//! Turns a task into launches: picks the kernel, sizes the grid and lays out kernels.cu's parameters.

use std::cmp::Reverse;

use super::ptx::KernelName;
use crate::compute::task::{ConcatTask, FoldTask, MAX_OPERANDS, Output, Piece};
use crate::compute::transpose_task::{TransposeTask, widest_unit};
use crate::memory::Region;
use crate::model::{Fold, MAX_DIMENSIONS, Op, Type, float8, later_ops};

pub(super) const VECTOR_BYTES: usize = 16;
pub(super) const WARP_THREADS: usize = 32;
/// The kernels' launch bound.
const MAX_BLOCK_THREADS: usize = 256;
/// Beyond this, threads loop. It keeps a thread's number within 32 bits.
const MAX_GRID_THREADS: usize = 1 << 30;

const FOLD_PARAMETER_BYTES: usize = 64 + 8 * MAX_OPERANDS;
const CONCAT_PARAMETER_BYTES: usize = 24 + 40 * MAX_OPERANDS;
/// The units of an element can be an axis too.
const TRANSPOSE_PARAMETER_BYTES: usize = 40 + 24 * (MAX_DIMENSIONS + 1);
/// How many indices of the second axis a thread takes.
const TRANSPOSE_DEPTH: usize = 8;

/// Pieces of up to this many bytes share a launch whatever their sizes: its idle threads cost less than
/// another launch would.
const SMALL_PIECE_BYTES: usize = 256 << 10;
/// Threads that take consecutive units of a narrow piece. With few, a warp writes to adjacent pieces.
const NARROW_RUN_THREADS: usize = 8;

#[derive(Clone, Debug)]
pub struct Launch {
    pub kernel: KernelName,
    pub grid: [u32; 2],
    /// Per block.
    pub threads: u32,
    /// The bytes of the kernel's one parameter, a struct.
    pub parameters: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Elements,
    Vectors,
    /// A kernel of its own, for a carry and one operand.
    Pair,
}

pub fn fold(task: &FoldTask, multiprocessors: u32) -> Option<Launch> {
    assert!(task.operands.len() <= MAX_OPERANDS && (task.carry.is_some() || !task.operands.is_empty()));
    if task.element_count == 0 {
        return None;
    }
    let fold = task.fold;
    let real_operands = task.operands.iter().rev().fold(0, |bits, o| bits << 1 | u64::from(task.is_real(o)));
    let (mut carry, mut addresses) =
        (task.carry.map(Region::address), Vec::from_iter(task.operands.iter().map(|o| o.region.address())));
    let finishes = matches!(task.output, Output::Result { .. });
    let all_addresses = addresses.iter().copied().chain(carry).chain([task.output_region().address()]);
    let mut mode = match real_operands == 0 && widest_unit(all_addresses) == VECTOR_BYTES {
        true => Mode::Vectors,
        false => Mode::Elements,
    };
    if mode == Mode::Vectors && task.divisor() == 1.0 && (!finishes || fold.result() == fold.accumulator()) {
        // The first of two operands can stand as the carry, if widening would not change it.
        if carry.is_none()
            && addresses.len() == 2
            && fold.accumulator() == fold.element
            && fold.element != Type::Bool
        {
            carry = Some(addresses.remove(0));
        }
        if carry.is_some() && addresses.len() == 1 {
            mode = Mode::Pair;
        }
    }

    let mut words = vec![
        carry.unwrap_or(0) as u64,
        task.output_region().address() as u64,
        task.element_count as u64,
        real_operands,
        flip(fold),
        task.divisor().to_bits(),
        pair(fold.omit_nan.into(), finishes.into()),
        pair((mode != Mode::Elements).into(), addresses.len() as u32),
    ];
    words.extend(addresses.into_iter().map(|address| address as u64));

    let vectors_of_totals = |count| count * VECTOR_BYTES / fold.accumulator().size_bytes();
    let per_thread = match mode {
        Mode::Elements => 1,
        Mode::Vectors => (VECTOR_BYTES / fold.element.size_bytes()).min(vectors_of_totals(2)),
        Mode::Pair => vectors_of_totals(4),
    };
    let thread_count =
        (task.element_count / per_thread + task.element_count % per_thread).min(MAX_GRID_THREADS);
    let kernel = fold_kernel(fold) + if mode == Mode::Pair { "_pair" } else { "" };
    Some(launch(kernel, thread_count, multiprocessors, &words, FOLD_PARAMETER_BYTES))
}

fn fold_kernel(fold: Fold) -> String {
    use Type::*;
    let bits = 8 * fold.element.size_bytes();
    let (element, integer) = match fold.element {
        Bool => ("bool".into(), false),
        I8 | I16 | I32 | I64 => (format!("i{bits}"), true),
        U8 | U16 | U32 | U64 => (format!("u{bits}"), true),
        F16 | F32 | F64 => (format!("f{bits}"), false),
        Bf16 => ("bf16".into(), false),
        ComplexF32 | ComplexF64 => (format!("complex_f{}", bits / 2), false),
        float8!() => unreachable!("`Fold::new` refuses {}", fold.element),
    };
    match fold.op {
        Op::Sum | Op::Prod if integer && fold.saturate => format!("fold_saturating_{}_{element}", fold.op),
        Op::Sum | Op::Prod if integer => format!("fold_wrapping_{}_b{bits}", fold.op),
        Op::Min | Op::Max if integer => format!("fold_extreme_b{bits}"),
        Op::Sum | Op::Mean => format!("fold_sum_{element}"),
        Op::Prod if fold.element != Bool => format!("fold_prod_{element}"),
        Op::Prod | Op::Min | Op::Max => format!("fold_extreme_{element}"),
        later_ops!() => unreachable!("`Fold::new` refuses them"),
    }
}

/// The bits to flip in each element so that the unsigned least is the one wanted.
fn flip(fold: Fold) -> u64 {
    let signs = match fold.element {
        Type::I8 => 0x8080_8080_8080_8080,
        Type::I16 => 0x8000_8000_8000_8000,
        Type::I32 => 0x8000_0000_8000_0000,
        Type::I64 => 0x8000_0000_0000_0000,
        _ => 0,
    };
    if fold.op == Op::Max { !signs } else { signs }
}

/// Every piece of a launch gets as many threads as the largest, so very unequal pieces go apart.
pub fn concatenate(task: &ConcatTask, multiprocessors: u32) -> Vec<Launch> {
    assert!(task.pieces.len() <= MAX_OPERANDS);
    let mut pieces = task.simplified_pieces();
    pieces.sort_by_key(|piece| (piece.real, Reverse(piece.element_count)));
    let mut launches = Vec::new();
    let mut rest = pieces.as_mut_slice();
    while let Some(&largest) = rest.first() {
        let small = largest.element_count * task.element.size_bytes() <= SMALL_PIECE_BYTES;
        let alike =
            |p: &Piece| p.real == largest.real && (small || p.element_count >= largest.element_count / 4);
        let group;
        (group, rest) = rest.split_at_mut(rest.partition_point(alike));
        group.sort_by_key(|piece| piece.target.address());
        launches.push(concatenate_group(task, group, multiprocessors));
    }
    launches
}

fn concatenate_group(task: &ConcatTask, pieces: &[Piece], multiprocessors: u32) -> Launch {
    let size = task.element.size_bytes();
    let (kernel, target_unit) = match pieces[0].real {
        true => (format!("concat_real_b{}", 8 * task.element.part().size_bytes()), size),
        false => {
            let unit = widest_unit(pieces.iter().flat_map(|p| {
                let pitch = if p.first + p.element_count > p.width { task.pitch } else { 0 };
                [
                    p.source.address(),
                    p.target.address(),
                    p.first * size,
                    p.element_count * size,
                    p.width * size,
                    pitch * size,
                ]
            }));
            (format!("concat_b{}", 8 * unit), unit)
        }
    };
    let units = |elements: usize| elements * size / target_unit;

    let narrow = pieces.iter().any(|piece| units(piece.width) < NARROW_RUN_THREADS);
    let run = if narrow { NARROW_RUN_THREADS } else { MAX_BLOCK_THREADS };
    let source_unit = if pieces[0].real { target_unit / 2 } else { target_unit };
    let units_per_thread = if source_unit < 8 { 8 } else { 4 };
    let most_units = pieces.iter().map(|piece| units(piece.element_count)).max().unwrap_or(0);
    let threads_per_piece =
        most_units.div_ceil(units_per_thread).min(MAX_GRID_THREADS / pieces.len()).next_multiple_of(run);

    let mut words =
        vec![units(task.pitch) as u64, pair(run.ilog2(), pieces.len() as u32), threads_per_piece as u64];
    for p in pieces {
        words.extend(
            [p.source.address(), p.target.address(), units(p.first), units(p.element_count), units(p.width)]
                .map(|n| n as u64),
        );
    }
    launch(kernel, threads_per_piece * pieces.len(), multiprocessors, &words, CONCAT_PARAMETER_BYTES)
}

pub fn transpose(task: &TransposeTask, multiprocessors: u32) -> Launch {
    let mut axes = task.axes.clone();
    axes[1].extent = axes[1].extent.div_ceil(TRANSPOSE_DEPTH);
    let task_count: usize = axes.iter().map(|axis| axis.extent).product();
    let mut words =
        [task.source, task.target, task_count, task.axes[1].extent, axes.len()].map(|n| n as u64).to_vec();
    words.extend(axes.iter().flat_map(|axis| [axis.extent as u64, axis.source as u64, axis.target as u64]));
    let kernel = format!("rearrange_b{}", 8 * task.unit_bytes);
    launch(kernel, task_count.min(MAX_GRID_THREADS), multiprocessors, &words, TRANSPOSE_PARAMETER_BYTES)
}

/// Two 32-bit fields as one word.
pub(super) fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

pub(super) fn launch(
    kernel: String,
    thread_count: usize,
    multiprocessors: u32,
    words: &[u64],
    size_bytes: usize,
) -> Launch {
    // Small tasks get small blocks, which spread over more multiprocessors.
    let share = thread_count.div_ceil(multiprocessors.max(1) as usize);
    let threads = share.next_power_of_two().clamp(WARP_THREADS, MAX_BLOCK_THREADS);
    let mut parameters = bytemuck::cast_slice(words).to_vec();
    parameters.resize(size_bytes, 0);
    let grid = [thread_count.div_ceil(threads) as u32, 1];
    Launch { kernel: KernelName(kernel), grid, threads: threads as u32, parameters }
}
