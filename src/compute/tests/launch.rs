//! Launches against the PTX that they name. The simulated driver and the GPU test what the kernels compute.

use std::collections::HashSet;

use super::fold::every_fold;
use super::vast;
use crate::compute::gpu::launch::Launch;
use crate::compute::leaf_task::{
    BoxOperand, CopyTask, Ending, MAX_STRIDED_OPERANDS, MAX_TASK_ELEMENTS, PackedFold, Segment, SegmentCopy,
    StridedArray, StridedTask, SumTask, Weighted,
};
use crate::compute::run::Task;
use crate::compute::task::{ConcatTask, FoldTask, MAX_OPERANDS, Operand, Output, Piece};
use crate::compute::transpose_task::TransposeTask;
use crate::model::{FoldRule, Op, Type};

const MULTIPROCESSORS: u32 = 132;

fn fold_launches(element_count: usize) -> Vec<Launch> {
    let operands = &[Operand { region: vast(0x1000), real: false }; MAX_OPERANDS];
    let tasks = |fold| {
        let many =
            FoldTask { fold, carry: None, operands, output: Output::Carry(vast(0x2000)), element_count };
        [FoldTask { carry: Some(vast(0x3000)), operands: &operands[..1], ..many }, many]
    };
    every_fold().flat_map(|(_, fold)| tasks(fold)).flat_map(|task| task.launches(MULTIPROCESSORS)).collect()
}

fn copy_launches(count: usize, size_bytes: usize) -> Vec<Launch> {
    let copy = SegmentCopy { source: vast(0x1000).part(0, size_bytes).unwrap(), target: vast(0x2000) };
    CopyTask(&vec![copy; count]).launches(MULTIPROCESSORS)
}

fn sum_launches(rule: FoldRule, element: Type, count: usize, element_count: usize) -> Vec<Launch> {
    let segment = |at: usize| Segment { first: at * element_count, element_count, target: vast(0x2000) };
    let fold = PackedFold {
        rule,
        carry: None,
        carried_weights: None,
        output_weights: None,
        operands: &[Weighted { region: vast(0x1000), element, weight: 2.0 }; MAX_OPERANDS],
        segments: &Vec::from_iter((0..count).map(segment)),
        ending: Ending::Running,
    };
    SumTask::new(fold).map_or(Vec::new(), |task| task.launches(MULTIPROCESSORS))
}

fn sum_in(accumulator: Type, omit_nan: bool) -> FoldRule {
    FoldRule { op: Op::Sum, saturate: false, omit_nan, accumulator, result: accumulator }
}

fn leaf_launches(element_count: usize) -> Vec<Launch> {
    let mut launches = copy_launches(200, 16 * element_count);
    for rule in
        Type::ALL.into_iter().flat_map(|accumulator| [false, true].map(|omit| sum_in(accumulator, omit)))
    {
        launches
            .extend(Type::ALL.into_iter().flat_map(|element| sum_launches(rule, element, 1, element_count)));
        let (element, extents) = (rule.accumulator, [element_count, 1, 1, 1, 1, 1]);
        let array = StridedArray::dense(vast(0x1000), element, extents);
        let task = StridedTask {
            rule,
            extents,
            counts_weights: false,
            carry: None,
            carried_weights: None,
            operands: &[BoxOperand { array, element, weight: 1.0, first: [0; 6], extents };
                MAX_STRIDED_OPERANDS],
            output: array,
            output_weights: None,
            ending: Ending::Running,
        };
        launches.extend(task.launches(MULTIPROCESSORS));
    }
    launches
}

fn piece(element_count: usize, width: usize) -> Piece {
    Piece { source: vast(0x1000), real: false, first: 0, element_count, width, target: vast(0x2000) }
}

fn concat_launches(element: Type, pitch: usize, pieces: &[Piece]) -> Vec<Launch> {
    ConcatTask { element, pitch, pieces }.launches(MULTIPROCESSORS)
}

#[test]
fn every_kernel_is_used_and_takes_the_parameters_that_it_is_given() {
    let mut launches = fold_launches(1000);
    for element in Type::ALL {
        for real in [false, true] {
            launches.extend(concat_launches(element, 99, &[Piece { real, ..piece(10, 1) }; MAX_OPERANDS]));
        }
    }
    for element_bytes in [1, 2, 4, 8, 16] {
        launches.extend(
            TransposeTask::new((vast(0x1000), 0), (vast(0x2000), 0), element_bytes, [].into_iter())
                .unwrap()
                .launches(MULTIPROCESSORS),
        );
    }
    launches.extend(leaf_launches(1000));
    let mut seen = HashSet::new();
    for launch in launches.iter().filter(|launch| seen.insert(launch.kernel.clone())) {
        let (name, ptx) = (launch.kernel.name(), launch.kernel.ptx());
        assert!(ptx.contains(".target sm_35") && ptx.trim_end().ends_with('}'), "{name}");
        assert_eq!(ptx.matches(".entry").count(), 1, "{name}");
        assert!(ptx.contains(&format!("{name}_param_0[{}]", launch.parameters.len())), "{name}");
        assert!(launch.parameters.len() < 4096, "{name}");
    }
    assert_eq!(seen.len(), include_str!("../gpu/kernels.ptx").matches(".entry").count());
}

#[test]
fn grids_stay_within_the_limits_at_any_size() {
    for count in [1, 4097, (1 << 32) + 1, 1 << 44] {
        let concatenations = concat_launches(Type::U8, 200, &[piece(count, 3); 63]);
        for Launch { grid, threads, .. } in fold_launches(count)
            .into_iter()
            .chain(concatenations)
            .chain(leaf_launches(count.min(MAX_TASK_ELEMENTS)))
        {
            assert!((1..=256).contains(&threads) && grid[1] == 1);
            assert!((1..1 << 32).contains(&(u64::from(grid[0]) * u64::from(threads))));
        }
    }
}

#[test]
fn empty_tasks_launch_nothing() {
    assert!(fold_launches(0).is_empty());
    assert!(concat_launches(Type::F32, 0, &[piece(0, 0)]).is_empty());
}

#[test]
fn concatenation_moves_the_widest_unit_that_fits() {
    let kernel = |pitch, piece| concat_launches(Type::U8, pitch, &[piece]).remove(0).kernel.name().to_owned();
    assert_eq!(kernel(64, piece(320, 32)), "concat_b128");
    assert_eq!(kernel(68, piece(320, 32)), "concat_b32");
    assert_eq!(kernel(64, Piece { first: 2, ..piece(320, 32) }), "concat_b16");
    assert_eq!(kernel(1001, piece(320, 333)), "concat_b128", "one row has no use for its width or pitch");
}

#[test]
fn only_large_and_very_unequal_pieces_take_launches_of_their_own() {
    let count = |a, b| concat_launches(Type::F32, a + b, &[piece(a, a), piece(b, b)]).len();
    assert_eq!([count(1, 1000), count(1 << 24, 1 << 23), count(1, 1 << 24)], [1, 1, 2]);
}

#[test]
fn the_arrays_of_a_model_share_one_or_two_launches() {
    for (count, launch_count) in [(161, 1), (338, 2)] {
        assert_eq!(copy_launches(count, 1 << 20).len(), launch_count);
        assert_eq!(sum_launches(sum_in(Type::F32, false), Type::F32, count, 1 << 20).len(), launch_count);
    }
}
