//! Folds of packed values against the reference.

use std::ops::Range;

use super::reference::{decode, random_element};
use super::rig::{Rig, on_each_processor, pack, reserve};
use super::rule_reference::{Total, random_operand_type, random_rule, random_weight};
use crate::compute::{ArrayFold, FoldOutput, Placed, Running, Stored, Term, fold_arrays};
use crate::memory::Region;
use crate::model::{FoldRule, Op, Order, Type};

on_each_processor!(
    values_fold_as_the_reference_does,
    many_small_arrays_are_folded_as_one,
    a_fold_longer_than_its_scratch_memory_is_whole,
);

struct Leaf {
    rule: FoldRule,
    shape: Vec<u64>,
    order: Order,
    /// For each form.
    stored: Vec<Stored>,
    totals: Vec<Total>,
}

struct Values {
    leaves: Vec<Leaf>,
    terms: Vec<Term>,
    regions: Vec<Region>,
}

/// Neighbours mostly have the same rule, and forms mostly agree.
fn random_values(rig: &mut Rig, leaf_count: usize, term_count: usize, most_elements: u64) -> Values {
    let (form_count, weighs, order) = (rig.rng.usize(1..3), rig.rng.u8(..3) > 0, rig.order());
    let kinds = [(); 2].map(|()| {
        let rule = random_rule(&mut rig.rng);
        let [usual, other] = [(); 2].map(|()| random_operand_type(&mut rig.rng, rule));
        (rule, [usual, if rig.rng.bool() { usual } else { other }])
    });
    let terms = Vec::from_iter((0..term_count).map(|at| Term {
        form: at % form_count,
        parts: vec![at],
        weight: if weighs { random_weight(&mut rig.rng) } else { 1.0 },
    }));
    let (mut values, mut leaves) = (vec![Vec::new(); term_count], Vec::new());
    for _ in 0..leaf_count {
        let ((rule, elements), shape) = (kinds[rig.rng.usize(..6) / 5], rig.shape(most_elements));
        let orders = [order, if rig.rng.u8(..4) == 0 { order.other() } else { order }];
        let mut totals = vec![Total::default(); shape.iter().product::<u64>() as usize];
        let mut stored = Vec::new();
        for (term, value) in terms.iter().zip(&mut values) {
            let (element, wild) = (elements[term.form], rig.rng.usize(..term_count) < 2);
            let mut contents = Vec::new();
            for total in &mut totals {
                let bytes = random_element(&mut rig.rng, element, wild);
                total.absorb(rule, decode(element, &bytes), term.weight);
                contents.extend(bytes);
            }
            stored.push(pack(value, element, &shape, orders[term.form], &contents));
        }
        stored.truncate(form_count);
        leaves.push(Leaf { rule, shape, order, stored, totals });
    }
    Values { leaves, terms, regions: values.iter_mut().map(|value| rig.upload(value)).collect() }
}

fn running_values(rig: &mut Rig, leaves: &[Leaf]) -> Vec<Running> {
    let (mut values, mut weights) = (Vec::new(), Vec::new());
    let offsets = Vec::from_iter(leaves.iter().map(|leaf| {
        [(&mut values, leaf.rule.accumulator), (&mut weights, Type::F64)]
            .map(|(slot, element)| reserve(slot, element, &leaf.shape, leaf.order).offset_bytes)
    }));
    let [values, weights] = [values, weights].map(|mut slot| rig.upload(&mut slot));
    let running = |(leaf, [value_offset, weight_offset]): (&Leaf, [usize; 2])| Running {
        values: values.skip(value_offset).unwrap(),
        weights: leaf.rule.has_running_weights().then(|| weights.skip(weight_offset).unwrap()),
        order: leaf.order,
    };
    leaves.iter().zip(offsets).map(running).collect()
}

/// Folds the terms in one call for each of the `stages`, with running values in between.
fn check(rig: &mut Rig, Values { leaves, terms, regions }: &Values, stages: &[Range<usize>]) {
    let divisor = terms.iter().map(|term| term.weight).sum();
    let targets = Vec::from_iter(leaves.iter().map(|leaf| {
        let order = [None, Some(leaf.order.other())].get(rig.rng.usize(..12)).copied();
        rig.array(leaf.rule.result, &leaf.shape, order.unwrap_or(Some(leaf.order)), None)
    }));
    let mut carry: Option<Vec<Running>> = None;
    for (number, stage) in stages.iter().enumerate() {
        let in_place = carry.clone().filter(|_| rig.rng.bool());
        let running = in_place.unwrap_or_else(|| running_values(rig, leaves));
        let folds = Vec::from_iter(leaves.iter().enumerate().map(|(at, leaf)| ArrayFold {
            rule: leaf.rule,
            shape: &leaf.shape,
            stored: if stage.is_empty() && terms.len() % 2 == 0 { &[] } else { &leaf.stored },
            carry: carry.as_ref().map(|carry| carry[at]),
            output: match number + 1 == stages.len() {
                true => FoldOutput::Result { target: targets[at].placed.clone(), divisor },
                false => FoldOutput::Running(running[at]),
            },
        }));
        let seed = rig.rng.u64(..);
        // SAFETY: the arrays are alive and apart.
        unsafe { fold_arrays(rig.any_sources(regions, seed), &terms[stage.clone()], &folds) }.unwrap();
        carry = Some(running);
    }
    for (Leaf { rule, shape, stored, totals, .. }, target) in leaves.iter().zip(&targets) {
        for (total, bytes) in totals.iter().zip(rig.contents(target).chunks(rule.result.size_bytes())) {
            let divisor = if rule.omit_nan { total.1 } else { divisor };
            assert!(
                total.gives(*rule, divisor, bytes),
                "{rule:?} {shape:?} {stored:?} {stages:?}: {bytes:?}"
            );
        }
    }
}

fn values_fold_as_the_reference_does(rig: &mut Rig) {
    for round in 0..400 {
        rig.clear();
        let (leaf_count, term_count, most_elements) = match round % 40 {
            0 => (250, 2, 4),
            1..4 => (3, rig.rng.usize(60..140), 20),
            4..8 => (2, rig.rng.usize(2..5), 4000),
            8 => (2, 30, 400),
            _ => (rig.rng.usize(1..6), rig.rng.usize(1..11), 40),
        };
        let values = random_values(rig, leaf_count, term_count, most_elements);
        let cut = rig.rng.usize(1..=term_count);
        check(rig, &values, std::slice::from_ref(&(0..term_count)));
        check(rig, &values, &[0..cut, cut..term_count, term_count..term_count][..2 + round / 40 % 2]);
    }
}

/// With two operations that take turns, as in a list of structs. Each run fetches its terms once.
fn many_small_arrays_are_folded_as_one(rig: &mut Rig) {
    let (mut value, order) = (Vec::new(), Order::RowMajor);
    let stored =
        Vec::from_iter((0..60_i64).map(|n| [pack(&mut value, Type::I64, &[], order, &n.to_le_bytes())]));
    let targets = Vec::from_iter(stored.iter().map(|_| rig.array(Type::I64, &[], Some(order), None)));
    let rules = [(Op::Mean, Type::F64), (Op::Max, Type::I64)].map(|(op, accumulator)| FoldRule {
        op,
        saturate: false,
        omit_nan: false,
        accumulator,
        result: Type::I64,
    });
    let folds = Vec::from_iter((0..stored.len()).map(|at| ArrayFold {
        rule: rules[at % 2],
        shape: &[],
        stored: &stored[at],
        carry: None,
        output: FoldOutput::Result { target: targets[at].placed.clone(), divisor: 3.0 },
    }));
    let (terms, region) =
        ([1.0, 2.0].map(|weight| Term { form: 0, parts: vec![0], weight }), rig.upload(&mut value));
    // SAFETY: the arrays are alive and apart.
    unsafe { fold_arrays(rig.sources(&[region], || true), &terms, &folds) }.unwrap();
    assert!(targets.iter().zip(0_i64..).all(|(target, n)| rig.contents(target) == n.to_le_bytes()));
    assert_eq!(rig.fetched.get().span_count, rules.len() * terms.len());
}

/// Results that are rounded to integers go through scratch memory, if they are small.
fn a_fold_longer_than_its_scratch_memory_is_whole(rig: &mut Rig) {
    const COUNT: usize = 30_000;
    let (leaf_count, order) = (40, Order::RowMajor);
    let mut value = Vec::from_iter((0..leaf_count * COUNT).map(|at| (at % 251) as u8));
    let (source, target) = (rig.upload(&mut value), rig.upload(&mut vec![0; 8 * leaf_count * COUNT]));
    let rule =
        FoldRule { op: Op::Mean, saturate: false, omit_nan: true, accumulator: Type::F64, result: Type::I64 };
    let stored = Vec::from_iter(
        (0..leaf_count).map(|at| [Stored { part: 0, offset_bytes: at * COUNT, element: Type::U8, order }]),
    );
    let folds = Vec::from_iter(stored.iter().map(|stored| ArrayFold {
        rule,
        shape: &[COUNT as u64],
        stored,
        carry: None,
        output: FoldOutput::Result {
            target: Placed::Dense(target.skip(8 * stored[0].offset_bytes).unwrap(), order),
            divisor: 0.0,
        },
    }));
    // SAFETY: the arrays are alive and apart.
    unsafe {
        fold_arrays(
            rig.sources(&[source], || false),
            &[Term { form: 0, parts: vec![0], weight: 2.0 }],
            &folds,
        )
    }
    .unwrap();
    assert!(rig.download(target).chunks(8).zip(value).all(|(bytes, n)| bytes == u64::from(n).to_le_bytes()));
}
