//! Folds against the reference.

use fastrand::Rng;

use super::reference::{Rules, decode, encode, random_element, same};
use super::{Buffer, misalignment, run};
use crate::compute::cpu::ieee::swap_float_control;
use crate::compute::task::{FoldTask, MAX_OPERANDS, Operand, Output};
use crate::model::{Fold, Op, Status, Type};

pub fn every_fold() -> impl Iterator<Item = (Rules, Fold)> {
    let flags = [(false, false), (false, true), (true, false), (true, true)];
    let pairs = Type::ALL.into_iter().flat_map(|element| Op::BASIC.map(|op| (op, element)));
    pairs
        .flat_map(move |(op, element)| {
            flags.map(|(saturate, omit_nan)| Rules { op, element, saturate, omit_nan })
        })
        .filter_map(|r| Some((r, Fold::new(r.op, r.element, r.saturate, r.omit_nan).ok()?)))
}

/// Folds random sources, in tasks of the given numbers of operands, and compares every element.
/// The sources repeat with an odd period, which spares the reference most of a long array.
fn check(rng: &mut Rng, (rules, fold): (Rules, Fold), element_count: usize, task_sizes: &[usize]) {
    let source_count = task_sizes.iter().sum::<usize>();
    let period = element_count.min(if source_count > 8 { 13 } else { 61 });
    let (aligned, wild, mixed) = (rng.u8(..3) > 0, rng.usize(..source_count) < 3, rng.bool());
    let repeat = |pattern: &[u8], size: usize| {
        pattern.repeat(element_count.div_ceil(period.max(1)))[..element_count * size].to_vec()
    };

    let mut columns = vec![Vec::new(); period];
    let (mut sources, mut operands) = (Vec::new(), Vec::new());
    for _ in 0..source_count {
        let real = rules.element.is_complex() && mixed && rng.bool();
        let stored = if real { rules.element.part() } else { rules.element };
        let mut pattern = Vec::new();
        for column in &mut columns {
            let bytes = random_element(rng, stored, wild);
            column.push(decode(stored, &bytes));
            pattern.extend(bytes);
        }
        let mut source =
            Buffer::new(&repeat(&pattern, stored.size_bytes()), misalignment(rng, stored, aligned));
        operands.push(Operand { region: source.region(), real });
        sources.push(source);
    }

    let mut blank =
        |of: Type| Buffer::new(&vec![0x5a; element_count * of.size_bytes()], misalignment(rng, of, aligned));
    let (mut result, mut scratch) = (blank(rules.result()), blank(fold.accumulator()));
    let in_place = fold.accumulator() == fold.result() && rng.bool();
    let carried = if in_place { result.region() } else { scratch.region() };
    let mut done = 0;
    for (task, &size) in task_sizes.iter().enumerate() {
        let output = match task + 1 == task_sizes.len() {
            true => Output::Result { region: result.region(), source_count: source_count as u64 },
            false => Output::Carry(carried),
        };
        let carry = (done > 0).then_some(carried);
        run(&FoldTask { fold, carry, operands: &operands[done..done + size], output, element_count });
        done += size;
    }

    scratch.contents();
    let expected: Vec<_> = columns.iter().map(|column| encode(rules.result(), rules.fold(column))).collect();
    for (i, actual) in result.contents().chunks(rules.result().size_bytes()).enumerate() {
        let (expected, column) = (&expected[i % period], &columns[i % period]);
        assert!(
            actual == expected || same(rules.result(), actual, expected),
            "{rules:?} in tasks of {task_sizes:?}: element {i} of {element_count} is {actual:x?}, \
             not {expected:x?}, from {column:?}"
        );
    }
}

#[test]
fn every_fold_is_the_left_fold_however_it_is_cut_into_steps() {
    let rng = &mut Rng::with_seed(1);
    for case in every_fold() {
        assert_eq!(case.1.result(), case.0.result());
        for task_sizes in
            [&[1][..], &[2], &[2], &[3], &[1, 1], &[8], &[9], &[2, 1, 3], &[5, 17], &[MAX_OPERANDS]]
        {
            let element_count = rng.usize(1..400);
            check(rng, case, element_count, task_sizes);
        }
    }
}

#[test]
fn a_step_with_a_carry_and_no_operands_passes_it_on_or_finishes_it() {
    let rng = &mut Rng::with_seed(4);
    for case in every_fold().filter(|(rules, _)| rules.saturate == rules.omit_nan) {
        for task_sizes in [&[1, 0][..], &[3, 0], &[2, 0, 1, 0]] {
            let element_count = rng.usize(1..400);
            check(rng, case, element_count, task_sizes);
        }
    }
}

#[test]
fn every_fold_crosses_tiles_and_takes_empty_and_single_elements() {
    let rng = &mut Rng::with_seed(2);
    for case in every_fold().filter(|(rules, _)| rules.saturate == rules.omit_nan) {
        for element_count in [0, 1, (16 << 10) / case.1.accumulator().size_bytes() + 5] {
            check(rng, case, element_count, &[2, 2]);
        }
    }
}

#[test]
fn a_fold_that_is_shared_among_threads_covers_every_element_once() {
    let rng = &mut Rng::with_seed(3);
    let large = |r: &Rules| r.op == Op::Mean && matches!(r.element, Type::F16 | Type::F64) && r.saturate;
    for case in every_fold().filter(|(rules, _)| large(rules) && rules.omit_nan) {
        check(rng, case, (600 << 10) / case.0.element.size_bytes() + 3, &[1, 16]);
    }
}

#[test]
fn every_half_float_widens_exactly() {
    for element in [Type::F16, Type::Bf16] {
        let halves: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
        let (mut source, mut carry) = (Buffer::new(&halves, 0), Buffer::new(&vec![0; 4 << 16], 0));
        run(&FoldTask {
            fold: Fold::new(Op::Sum, element, false, false).unwrap(),
            carry: None,
            operands: &[Operand { region: source.region(), real: false }],
            output: Output::Carry(carry.region()),
            element_count: 1 << 16,
        });
        for (half, single) in halves.chunks(2).zip(carry.contents().chunks(4)) {
            assert!(
                same(Type::F32, single, &encode(Type::F32, decode(element, half))),
                "{element} {half:x?}"
            );
        }
    }
}

#[test]
fn complex_numbers_have_no_min_or_max() {
    for (op, element) in [(Op::Min, Type::ComplexF32), (Op::Max, Type::ComplexF64)] {
        assert_eq!(Fold::new(op, element, false, false).unwrap_err().status, Status::InvalidArgument);
    }
    let wide_types = Type::ALL.iter().filter(|element| !element.is_float8());
    assert_eq!(every_fold().count(), (wide_types.count() * Op::BASIC.len() - 4) * 4);
}

#[test]
fn float8_values_have_no_fold() {
    for element in Type::ALL.into_iter().filter(|element| element.is_float8()) {
        for op in Op::BASIC {
            let refusal = Fold::new(op, element, false, false).unwrap_err();
            assert!(
                refusal.status == Status::InvalidArgument && refusal.message.contains("wider"),
                "{refusal}"
            );
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn subnormals_survive_a_host_that_flushes_them_and_its_setting_survives_too() {
    const FLUSH_TO_ZERO: u32 = 0x9fc0;

    let (mut source, mut result) = (Buffer::new(&3_u32.to_le_bytes(), 0), Buffer::new(&[0; 4], 0));
    let task = FoldTask {
        fold: Fold::new(Op::Sum, Type::F32, false, false).unwrap(),
        carry: None,
        operands: &[Operand { region: source.region(), real: false }; 2],
        output: Output::Result { region: result.region(), source_count: 2 },
        element_count: 1,
    };
    let usual = swap_float_control(FLUSH_TO_ZERO);
    run(&task);
    assert_eq!(swap_float_control(usual), FLUSH_TO_ZERO);
    assert_eq!(result.contents(), 6_u32.to_le_bytes());
}
