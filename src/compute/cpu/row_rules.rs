//! The loops of a fold with weights and conversions. strided_fold.h and weighted_sum.h are their twins for the GPU.

use std::convert::identity;
use std::slice;

use half::bf16;

use super::loops::{Convert, combine_each, convert, narrow_f16, vectorised};
use super::rules::{conversion, pick, widen_bf16, widen_f16};
use crate::model::{FoldRule, Op, Type, integer_limits};

/// What a loop holds an accumulator in. A narrower integer wraps when it is stored.
pub fn working_type(accumulator: Type) -> Type {
    match integer_limits(accumulator) {
        Some((0, _)) => Type::U64,
        Some(_) => Type::I64,
        None => accumulator,
    }
}

macro_rules! convert_integers {
    ($from:expr, $to:ty) => {
        match $from {
            Type::Bool => conversion!(|x: u8| x.min(1) as $to),
            Type::I8 => conversion!(|x: i8| x as $to),
            Type::U8 => conversion!(|x: u8| x as $to),
            Type::I16 => conversion!(|x: i16| x as $to),
            Type::U16 => conversion!(|x: u16| x as $to),
            Type::I32 => conversion!(|x: i32| x as $to),
            Type::U32 => conversion!(|x: u32| x as $to),
            Type::I64 => conversion!(|x: i64| x as $to),
            Type::U64 => conversion!(|x: u64| x as $to),
            other => unreachable!("no rule folds {other} in {}", stringify!($to)),
        }
    };
}

/// From one real type to the parts of a working type. `None` if the bytes stay as they are.
pub fn widening(from: Type, to: Type) -> Option<Convert> {
    use Type::*;
    match (from, to) {
        (F32, F32) | (F64, F64) | (I64 | U64, I64 | U64) => None,
        (F16, F32) => conversion!(widen_f16),
        (Bf16, F32) => conversion!(widen_bf16),
        (F16, F64) => conversion!(|x| f64::from(widen_f16(x))),
        (Bf16, F64) => conversion!(|x| f64::from(widen_bf16(x))),
        (F32, F64) => conversion!(|x: f32| f64::from(x)),
        (_, F32) => convert_integers!(from, f32),
        (_, F64) => convert_integers!(from, f64),
        _ => convert_integers!(from, i64),
    }
}

/// From singles to half floats, or from 64-bit integers to narrower ones. `None` for any other type.
pub fn narrowing(to: Type) -> Option<Convert> {
    match to {
        Type::F16 => Some(narrow_f16),
        Type::Bf16 => conversion!(bf16::from_f32),
        Type::Bool | Type::I8 | Type::U8 => conversion!(|x: u64| x as u8),
        Type::I16 | Type::U16 => conversion!(|x: u64| x as u16),
        Type::I32 | Type::U32 => conversion!(|x: u64| x as u32),
        _ => None,
    }
}

/// The bits of the 64-bit integer that a double is rounded to.
pub fn round_to_integer(value: f64, ties_away: bool, (least, greatest): (i64, u64)) -> u64 {
    let rounded = if ties_away { value.round() } else { value.round_ties_even() };
    if rounded < 0.0 { (rounded as i64).max(least) as u64 } else { (rounded as u64).min(greatest) }
}

/// Operands of one type of floats, on their way into a sum side by side. That keeps more reads in flight.
pub struct Addition<'a> {
    pub totals: usize,
    pub running_weights: Option<usize>,
    pub operands: &'a [usize],
    pub weights: &'a [f64],
    pub element: Type,
    /// A complex number counts as its two parts.
    pub count: usize,
}

macro_rules! add_floats {
    ($it:ident, $rule:ident, $t:ty, $widen:expr) => {{
        let Addition { totals, operands, weights, count, .. } = *$it;
        let (widen, factor) = ($widen, |index: usize| weights[index] as $t);
        match $rule.omit_nan {
            false => combine_each(totals, operands, totals, count, |index| {
                let factor = factor(index);
                move |a: $t, b| a + factor * widen(b)
            }),
            true => combine_each(totals, operands, totals, count, |index| {
                let factor = factor(index);
                move |a: $t, b| a + if <$t>::is_nan(widen(b)) { 0.0 } else { factor * widen(b) }
            }),
        }
        if let Some(sums) = $it.running_weights {
            combine_each(sums, operands, sums, count, |index| {
                let weight = weights[index];
                move |a: f64, b| a + if <$t>::is_nan(widen(b)) { 0.0 } else { weight }
            });
        }
    }};
}

impl Addition<'_> {
    /// # Safety
    /// Each address is that of `count` aligned elements, and they are apart. A sum's task serves the rule.
    pub unsafe fn apply(&self, rule: FoldRule) {
        // SAFETY: the caller's promise.
        unsafe {
            match (self.element.part(), rule.accumulator.part()) {
                (Type::F16, _) => add_floats!(self, rule, f32, widen_f16),
                (Type::Bf16, _) => add_floats!(self, rule, f32, widen_bf16),
                (Type::F32, Type::F32) => add_floats!(self, rule, f32, identity::<f32>),
                (Type::F32, _) => add_floats!(self, rule, f64, |x: f32| f64::from(x)),
                _ => add_floats!(self, rule, f64, identity::<f64>),
            }
        }
    }
}

/// One operand's elements on their way into accumulators. Each address is that of `count` aligned elements.
pub struct Absorption {
    pub totals: usize,
    /// Running weights, which are negative where the fold has not started.
    pub weights: Option<usize>,
    /// Where there are no weights, whether this operand is the first.
    pub starts: bool,
    /// Of the working type, or of its parts.
    pub values: usize,
    pub is_complex: bool,
    pub weight: f64,
    pub count: usize,
}

macro_rules! absorb_floats {
    ($it:ident, $rule:ident, $t:ty) => {{
        let (factor, omits) = ($it.weight as $t, $rule.omit_nan);
        let term = move |x: $t| if omits & x.is_nan() { (0.0, false) } else { (factor * x, true) };
        let by_nan = move |a: $t, b: $t| if omits { a.is_nan() } else { b.is_nan() };
        match ($rule.accumulator.is_complex(), $it.is_complex, $rule.op) {
            (false, _, Op::Prod) => $it.run_plainly(|a: $t, b| a * b),
            (false, _, Op::Min) => $it.run_plainly(move |a, b| pick(a, b, |a, b| (b < a) | by_nan(a, b))),
            (false, _, Op::Max) => $it.run_plainly(move |a, b| pick(a, b, |a, b| (b > a) | by_nan(a, b))),
            (false, ..) => $it.run(term, identity, |a, b| a + b),
            (true, false, Op::Prod) => $it.run(|x: $t| (x, true), |x| [x, 0.0], |a, b| [a[0] * b, a[1] * b]),
            (true, false, _) => $it.run(term, |x| [x, 0.0], |a, b| [a[0] + b, a[1]]),
            (true, true, Op::Prod) => {
                $it.run_plainly(|a: [$t; 2], b| [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]])
            }
            (true, true, _) => $it.run(
                move |[re, im]: [$t; 2]| match omits & (re.is_nan() | im.is_nan()) {
                    true => ([0.0; 2], false),
                    false => ([factor * re, factor * im], true),
                },
                identity,
                |a, b| [a[0] + b[0], a[1] + b[1]],
            ),
        }
    }};
}

macro_rules! absorb_integers {
    ($it:ident, $rule:ident, $t:ty) => {{
        let (least, greatest) = integer_limits($rule.accumulator).unwrap_or_default();
        let clamp = move |x: $t| x.max(least as _).min(greatest as _);
        match ($rule.op, $rule.clamps()) {
            (Op::Min, _) => $it.run_plainly(<$t>::min),
            (Op::Max, _) => $it.run_plainly(<$t>::max),
            (Op::Prod, false) => $it.run_plainly(u64::wrapping_mul),
            (Op::Prod, true) => $it.run_plainly(move |a: $t, b| clamp(a.saturating_mul(b))),
            (_, false) => $it.run_plainly(u64::wrapping_add),
            (_, true) => $it.run_plainly(move |a: $t, b| clamp(a.saturating_add(b))),
        }
    }};
}

impl Absorption {
    /// # Safety
    /// The addresses are valid and apart, and have the types that the rule implies.
    pub unsafe fn apply(&self, rule: FoldRule) {
        // SAFETY: the caller's promise.
        unsafe {
            match working_type(rule.accumulator).part() {
                Type::F32 => absorb_floats!(self, rule, f32),
                Type::F64 => absorb_floats!(self, rule, f64),
                Type::I64 => absorb_integers!(self, rule, i64),
                _ => absorb_integers!(self, rule, u64),
            }
        }
    }

    /// # Safety
    /// The totals and the values are `A`s.
    unsafe fn run_plainly<A: Copy>(&self, combine: impl Fn(A, A) -> A) {
        // SAFETY: the caller's promise.
        unsafe { self.run(|x| (x, true), identity, combine) }
    }

    /// `term` weighs a value, and says whether its weight counts.
    ///
    /// # Safety
    /// The totals are `A`s and the values `B`s.
    unsafe fn run<A: Copy, B: Copy>(
        &self,
        term: impl Fn(B) -> (B, bool),
        start: impl Fn(B) -> A,
        combine: impl Fn(A, B) -> A,
    ) {
        // SAFETY: the caller's promise.
        let (totals, values, weights) = unsafe {
            (
                slice::from_raw_parts_mut(self.totals as *mut A, self.count),
                slice::from_raw_parts(self.values as *const B, self.count),
                self.weights.map(|weights| slice::from_raw_parts_mut(weights as *mut f64, self.count)),
            )
        };
        let (own_weight, starts) = (self.weight, self.starts);
        vectorised(
            #[inline(always)]
            move || {
                let pairs = totals.iter_mut().zip(values);
                let Some(weights) = weights else {
                    for (total, &value) in pairs {
                        *total = if starts { start(term(value).0) } else { combine(*total, term(value).0) };
                    }
                    return;
                };
                for ((total, &value), weight) in pairs.zip(weights) {
                    let ((term, counts), starts) = (term(value), *weight < 0.0);
                    *total = if starts { start(term) } else { combine(*total, term) };
                    *weight = if starts { 0.0 } else { *weight } + if counts { own_weight } else { 0.0 };
                }
            },
        );
    }
}
