//! A [`FoldRule`] on one element at a time, written for plainness.

use fastrand::Rng;

use super::reference::{Rules, Value, encode, limits, same};
use crate::model::Type::{self, *};
use crate::model::{FoldRule, Op};

const INTEGERS: [Type; 9] = [Bool, I8, U8, I16, U16, I32, U32, I64, U64];

pub fn random_rule(rng: &mut Rng) -> FoldRule {
    let accumulator = match rng.u8(..8) {
        0..3 => F32,
        3..5 => F64,
        5 => rng.choice([ComplexF32, ComplexF64]).unwrap(),
        _ => rng.choice(INTEGERS).unwrap(),
    };
    let ops: &[Op] = match accumulator {
        F32 | F64 => &[Op::Sum, Op::Mean, Op::Mean, Op::Mean, Op::Prod, Op::Min, Op::Max],
        ComplexF32 | ComplexF64 => &[Op::Sum, Op::Mean, Op::Prod],
        _ => &[Op::Sum, Op::Prod, Op::Min, Op::Max],
    };
    let result = match accumulator {
        F32 if rng.bool() => rng.choice([F16, Bf16]).unwrap(),
        F64 if rng.u8(..3) == 0 => rng.choice(INTEGERS).unwrap(),
        _ => accumulator,
    };
    FoldRule {
        op: *rng.choice(ops).unwrap(),
        saturate: rng.bool(),
        omit_nan: rng.u8(..3) == 0,
        accumulator,
        result,
    }
}

/// Often the result's own.
pub fn random_operand_type(rng: &mut Rng, rule: FoldRule) -> Type {
    let is_allowed = |&element: &Type| match (limits(element), limits(rule.accumulator)) {
        (Some(own), Some(wide)) => wide.0 <= own.0 && own.1 <= wide.1,
        (own, wide) if own.is_some() || wide.is_some() => own.is_some(),
        _ => {
            let fits = element.part().size_bytes() <= rule.accumulator.part().size_bytes();
            fits && !element.is_float8() && (rule.accumulator.is_complex() || !element.is_complex())
        }
    };
    match rng.u8(..6) {
        0..3 => rule.result,
        3 if is_allowed(&F32) => F32,
        _ => rng.choice(Vec::from_iter(Type::ALL.into_iter().filter(is_allowed))).unwrap(),
    }
}

pub fn random_weight(rng: &mut Rng) -> f64 {
    if rng.u8(..8) == 0 { 0.0 } else { rng.f64() * 3.0 }
}

/// The fold so far, and the sum of its weights.
#[derive(Clone, Copy, Default)]
pub struct Total(pub Option<Value>, pub f64);

fn rules(rule: FoldRule) -> Rules {
    let saturate = rule.saturate || rule.accumulator == Bool;
    Rules { op: rule.op, element: rule.accumulator, saturate, omit_nan: rule.omit_nan }
}

impl Total {
    pub fn absorb(&mut self, rule: FoldRule, value: Value, weight: f64) {
        let (rules, adds) = (rules(rule), matches!(rule.op, Op::Sum | Op::Mean));
        let value = match (value, rule.accumulator.part()) {
            (Value::Integer(n), F32) => Value::Real((n as f32).into()),
            (Value::Integer(n), F64) => Value::Real(n as f64),
            _ => value,
        };
        let weigh = |x: f64| rules.round(rules.round(weight) * x);
        let (term, weight) = match value {
            Value::Real(x) if adds && rule.omit_nan && x.is_nan() => (Value::Real(0.0), 0.0),
            Value::Complex(x, y) if adds && rule.omit_nan && (x.is_nan() || y.is_nan()) => {
                (Value::Complex(0.0, 0.0), 0.0)
            }
            Value::Real(x) if adds => (Value::Real(weigh(x)), weight),
            Value::Complex(x, y) if adds => (Value::Complex(weigh(x), weigh(y)), weight),
            _ => (value, weight),
        };
        self.1 += weight;
        self.0 = Some(match (self.0, term) {
            (Some(total), _) => rules.combine(total, term),
            (None, Value::Real(x)) if rule.accumulator.is_complex() => Value::Complex(x, 0.0),
            (None, _) => term,
        });
    }

    /// Whether `bytes` are the result, where a mean is divided by `divisor`.
    pub fn gives(self, rule: FoldRule, divisor: f64, bytes: &[u8]) -> bool {
        let Some(total) = self.0 else { return bytes.iter().all(|&byte| byte == 0) };
        let rules = rules(rule);
        let finish = |x: f64| if rule.op == Op::Mean { rules.round(x / rules.round(divisor)) } else { x };
        let result = match (total, limits(rule.result)) {
            (Value::Real(x), Some((least, greatest))) => {
                let nearest = if rule.saturate { finish(x).round() } else { finish(x).round_ties_even() };
                Value::Integer((nearest as i128).clamp(least, greatest))
            }
            (Value::Real(x), None) => Value::Real(finish(x)),
            (Value::Complex(x, y), _) => Value::Complex(finish(x), finish(y)),
            (integer, _) => integer,
        };
        same(rule.result, &encode(rule.result, result), bytes)
    }
}
