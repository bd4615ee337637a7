//! A fold of one element at a time, written for plainness, and the values to try it on.

use fastrand::Rng;
use half::{bf16, f16};

use crate::model::Op;
use crate::model::Type::{self, *};

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub op: Op,
    pub element: Type,
    pub saturate: bool,
    pub omit_nan: bool,
}

/// The least and greatest of an integer type.
pub fn limits(element: Type) -> Option<(i128, i128)> {
    let bits = 8 * element.size_bytes();
    match element {
        Bool => Some((0, 1)),
        I8 | I16 | I32 | I64 => Some((-1 << (bits - 1), (1 << (bits - 1)) - 1)),
        U8 | U16 | U32 | U64 => Some((0, (1 << bits) - 1)),
        _ => None,
    }
}

fn wrap(n: i128, (least, greatest): (i128, i128)) -> i128 {
    n.wrapping_sub(least).rem_euclid(greatest - least + 1) + least
}

pub fn decode(element: Type, bytes: &[u8]) -> Value {
    let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
    let single = |bits: u128| f64::from(f32::from_bits(bits as u32));
    match element {
        Bool => Value::Integer((bits != 0).into()),
        F16 => Value::Real(f16::from_bits(bits as u16).to_f64()),
        Bf16 => Value::Real(single(bits << 16)),
        F32 => Value::Real(single(bits)),
        F64 => Value::Real(f64::from_bits(bits as u64)),
        ComplexF32 => Value::Complex(single(bits), single(bits >> 32)),
        ComplexF64 => Value::Complex(f64::from_bits(bits as u64), f64::from_bits((bits >> 64) as u64)),
        _ => Value::Integer(wrap(bits as i128, limits(element).unwrap())),
    }
}

pub fn encode(element: Type, value: Value) -> Vec<u8> {
    match (element.part(), value) {
        (_, Value::Integer(n)) => n.to_le_bytes()[..element.size_bytes()].to_vec(),
        (part, Value::Complex(re, im)) => [re, im].map(|x| encode(part, Value::Real(x))).concat(),
        (F16, Value::Real(x)) => f16::from_f32_const(x as f32).to_le_bytes().to_vec(),
        (Bf16, Value::Real(x)) => bf16::from_f32_const(x as f32).to_le_bytes().to_vec(),
        (F32, Value::Real(x)) => (x as f32).to_le_bytes().to_vec(),
        (_, Value::Real(x)) => x.to_le_bytes().to_vec(),
    }
}

/// Whether two elements have the same bits, or are both NaN.
pub fn same(element: Type, a: &[u8], b: &[u8]) -> bool {
    let (part, size) = (element.part(), element.part().size_bytes());
    let is_nan = |bytes| matches!(decode(part, bytes), Value::Real(x) if x.is_nan());
    a.chunks(size).zip(b.chunks(size)).all(|(a, b)| a == b || is_nan(a) && is_nan(b))
}

/// The bytes of an element. `wild` ones are often edge values; tame ones keep a long fold in range.
pub fn random_element(rng: &mut Rng, element: Type, wild: bool) -> Vec<u8> {
    let size = element.size_bytes();
    if element.is_complex() {
        return [(); 2].map(|()| random_element(rng, element.part(), wild)).concat();
    }
    let value = match (limits(element), wild.then(|| rng.u8(..4))) {
        (_, Some(0)) => return rng.u64(..).to_le_bytes()[..size].to_vec(),
        // Subnormals, and integers whose products are near the limits.
        (_, Some(1)) => return (rng.u64(..) >> (64 - 4 * size)).to_le_bytes()[..size].to_vec(),
        (Some((least, greatest)), Some(2)) => {
            Value::Integer(rng.choice([least, least + 1, -1, 0, greatest - 1, greatest]).unwrap())
        }
        (None, Some(2)) => {
            let edge =
                rng.choice([0.0, 0.0, f64::INFINITY, f64::NAN, 65504.0, f32::MAX.into(), f64::MAX]).unwrap();
            Value::Real(if rng.bool() { edge } else { -edge })
        }
        (Some((least, _)), _) => Value::Integer(rng.i128(least.max(-2)..4)),
        (None, _) => Value::Real(rng.f64() * 4.0 - 2.0),
    };
    encode(element, value)
}

impl Rules {
    fn in_doubles(&self) -> bool {
        self.element == Bool && self.op == Op::Sum || limits(self.element).is_some() && self.op == Op::Mean
    }

    pub fn result(&self) -> Type {
        if self.in_doubles() { F64 } else { self.element }
    }

    /// A double has over twice the digits of a single, so rounding twice gives the correctly rounded single.
    pub fn round(&self, x: f64) -> f64 {
        if matches!(self.element, F16 | Bf16 | F32 | ComplexF32) { (x as f32).into() } else { x }
    }

    pub fn fold(&self, values: &[Value]) -> Value {
        let widen = |value: &Value| match *value {
            Value::Integer(n) if self.in_doubles() => Value::Real(n as f64),
            value => value,
        };
        let first = match widen(&values[0]) {
            Value::Real(x) if self.element.is_complex() => Value::Complex(x, 0.0),
            first => first,
        };
        let mean = |x: f64| self.round(x / values.len() as f64);
        match (self.op, values[1..].iter().map(widen).fold(first, |a, b| self.combine(a, b))) {
            (Op::Mean, Value::Real(x)) => Value::Real(mean(x)),
            (Op::Mean, Value::Complex(re, im)) => Value::Complex(mean(re), mean(im)),
            (_, total) => total,
        }
    }

    pub fn combine(&self, a: Value, b: Value) -> Value {
        use Value::*;
        let (add, mul) = (|a: f64, b: f64| self.round(a + b), |a: f64, b: f64| self.round(a * b));
        match (self.op, a, b) {
            (op, Integer(a), Integer(b)) => {
                let (least, greatest) = limits(self.element).unwrap();
                let exact = match op {
                    Op::Sum | Op::Mean => a + b,
                    Op::Prod if self.saturate => a.saturating_mul(b),
                    Op::Prod => a.wrapping_mul(b),
                    Op::Min => a.min(b),
                    Op::Max => a.max(b),
                    _ => unreachable!("a plain fold has no {op}"),
                };
                Integer(if self.saturate {
                    exact.clamp(least, greatest)
                } else {
                    wrap(exact, (least, greatest))
                })
            }
            (Op::Sum | Op::Mean, Real(a), Real(b)) => Real(add(a, b)),
            (Op::Prod, Real(a), Real(b)) => Real(mul(a, b)),
            (_, Real(a), Real(b)) if a.is_nan() || b.is_nan() => match self.omit_nan {
                true => Real(if a.is_nan() { b } else { a }),
                false => Real(f64::NAN),
            },
            (_, Real(a), Real(b)) if a == b => Real(a),
            (Op::Min, Real(a), Real(b)) => Real(a.min(b)),
            (Op::Max, Real(a), Real(b)) => Real(a.max(b)),
            (Op::Prod, Complex(a, b), Real(c)) => Complex(mul(a, c), mul(b, c)),
            (Op::Prod, Complex(a, b), Complex(c, d)) => {
                Complex(add(mul(a, c), -mul(b, d)), add(mul(a, d), mul(b, c)))
            }
            (_, Complex(a, b), Real(c)) => Complex(add(a, c), b),
            (_, Complex(a, b), Complex(c, d)) => Complex(add(a, c), add(b, d)),
            pair => unreachable!("{pair:?}"),
        }
    }
}
