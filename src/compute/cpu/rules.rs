//! The arithmetic of each fold. rules.h is its twin for the GPU, and the two must agree bit for bit.

use std::convert::identity;

use half::bf16;

use super::loops::{Combine, Convert, Divide, combine, convert, divide_f32, divide_f64, narrow_f16};
use crate::model::{Fold, Op, Type, float8, later_ops};

/// The loops that make up a fold. Each takes addresses of `count` aligned elements.
#[derive(Clone, Copy)]
pub struct Loops {
    /// Makes accumulators of the first source, where they differ.
    pub widen: Option<Convert>,
    /// Folds sources into accumulators.
    pub combine: Combine,
    pub divide: Option<Divide>,
    /// Makes results of accumulators, where they differ.
    pub narrow: Option<Convert>,
    /// For the real operands of a complex fold.
    pub widen_real: Option<Convert>,
    pub combine_real: Option<Combine>,
}

/// Makes a [`Convert`] of a rule for one element.
macro_rules! conversion {
    ($rule:expr) => {{
        unsafe fn run(from: usize, to: usize, count: usize) {
            let rule = $rule;
            // SAFETY: the contract is the caller's.
            unsafe { convert(from, to, count, rule) }
        }
        Some(run as Convert)
    }};
}
pub(super) use conversion;

/// Makes a [`Combine`] of a rule for one pair.
macro_rules! combine {
    ($rule:expr) => {{
        unsafe fn run(left: usize, operands: &[usize], to: usize, count: usize) {
            let rule = $rule;
            // SAFETY: the contract is the caller's.
            unsafe { combine(left, operands, to, count, rule) }
        }
        run as Combine
    }};
}

/// `$wide` holds any product of two `$t`s. Clamping it vectorises, as `saturating_mul` does not.
macro_rules! integer_loops {
    ($fold:ident, $t:ty, $wide:ty) => {
        match ($fold.op, $fold.saturate) {
            (Op::Sum, false) => Loops::new(combine!(<$t>::wrapping_add)),
            (Op::Sum, true) => Loops::new(combine!(<$t>::saturating_add)),
            (Op::Prod, false) => Loops::new(combine!(<$t>::wrapping_mul)),
            (Op::Prod, true) => Loops::new(combine!(|a: $t, b: $t| {
                (a as $wide * b as $wide).max(<$t>::MIN as $wide).min(<$t>::MAX as $wide) as $t
            })),
            (Op::Min, _) => Loops::new(combine!(<$t>::min)),
            (Op::Max, _) => Loops::new(combine!(<$t>::max)),
            (Op::Mean, _) => loops_in_doubles!(|x: $t| x as f64),
            (later_ops!(), _) => unreachable!("`Fold::new` refuses them"),
        }
    };
}

macro_rules! loops_in_doubles {
    ($widen:expr) => {
        Loops {
            widen: conversion!($widen),
            ..Loops::dividing(combine!(|a: f64, b| a + $widen(b)), divide_f64)
        }
    };
}

macro_rules! float_combine {
    ($fold:ident, $t:ty, $widen:path) => {
        match ($fold.op, $fold.omit_nan) {
            (Op::Sum | Op::Mean, _) => combine!(|a: $t, b| a + $widen(b)),
            (Op::Prod, _) => combine!(|a: $t, b| a * $widen(b)),
            (Op::Min, false) => combine!(|a: $t, b| pick(a, $widen(b), |a, b| (b < a) | b.is_nan())),
            (Op::Min, true) => combine!(|a: $t, b| pick(a, $widen(b), |a, b| (b < a) | a.is_nan())),
            (Op::Max, false) => combine!(|a: $t, b| pick(a, $widen(b), |a, b| (b > a) | b.is_nan())),
            (Op::Max, true) => combine!(|a: $t, b| pick(a, $widen(b), |a, b| (b > a) | a.is_nan())),
            (later_ops!(), _) => unreachable!("`Fold::new` refuses them"),
        }
    };
}

macro_rules! complex_loops {
    ($fold:ident, $t:ty, $divide:path) => {{
        type Complex = [$t; 2];
        let (combine, combine_real) = match $fold.op {
            Op::Prod => (
                combine!(|a: Complex, b: Complex| [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]),
                combine!(|a: Complex, b: $t| [a[0] * b, a[1] * b]),
            ),
            _ => (
                combine!(|a: Complex, b: Complex| [a[0] + b[0], a[1] + b[1]]),
                combine!(|a: Complex, b: $t| [a[0] + b, a[1]]),
            ),
        };
        Loops {
            widen_real: conversion!(|x: $t| [x, 0.0]),
            combine_real: Some(combine_real),
            ..Loops::dividing(combine, $divide)
        }
    }};
}

impl Loops {
    pub fn of(fold: Fold) -> Loops {
        match fold.element {
            Type::Bool => Loops::of_logical(fold),
            Type::I8 => integer_loops!(fold, i8, i16),
            Type::U8 => integer_loops!(fold, u8, u16),
            Type::I16 => integer_loops!(fold, i16, i32),
            Type::U16 => integer_loops!(fold, u16, u32),
            Type::I32 => integer_loops!(fold, i32, i64),
            Type::U32 => integer_loops!(fold, u32, u64),
            Type::I64 => integer_loops!(fold, i64, i128),
            Type::U64 => integer_loops!(fold, u64, u128),
            Type::F16 => Loops {
                widen: conversion!(widen_f16),
                narrow: Some(narrow_f16),
                ..Loops::dividing(float_combine!(fold, f32, widen_f16), divide_f32)
            },
            Type::Bf16 => Loops {
                widen: conversion!(widen_bf16),
                narrow: conversion!(bf16::from_f32),
                ..Loops::dividing(float_combine!(fold, f32, widen_bf16), divide_f32)
            },
            Type::F32 => Loops::dividing(float_combine!(fold, f32, identity::<f32>), divide_f32),
            Type::F64 => Loops::dividing(float_combine!(fold, f64, identity::<f64>), divide_f64),
            Type::ComplexF32 => complex_loops!(fold, f32, divide_f32),
            Type::ComplexF64 => complex_loops!(fold, f64, divide_f64),
            float8!() => unreachable!("`Fold::new` refuses {}", fold.element),
        }
    }

    fn new(combine: Combine) -> Loops {
        Loops { widen: None, combine, divide: None, narrow: None, widen_real: None, combine_real: None }
    }

    fn dividing(combine: Combine, divide: Divide) -> Loops {
        Loops { divide: Some(divide), ..Loops::new(combine) }
    }

    fn of_logical(fold: Fold) -> Loops {
        let widen = conversion!(|byte: u8| byte.min(1));
        match fold.op {
            Op::Sum | Op::Mean => loops_in_doubles!(|byte: u8| f64::from(i32::from(byte).min(1))),
            Op::Prod | Op::Min => Loops { widen, ..Loops::new(combine!(u8::min)) },
            Op::Max => Loops { widen, ..Loops::new(combine!(|a: u8, b: u8| a | b.min(1))) },
            later_ops!() => unreachable!("`Fold::new` refuses them"),
        }
    }
}

#[inline(always)]
pub fn pick<T: Copy>(a: T, b: T, takes_b: impl Fn(T, T) -> bool) -> T {
    if takes_b(a, b) { b } else { a }
}

/// Unlike the `half` crate's conversions, these two vectorise within a fold's loop.
#[inline(always)]
pub fn widen_f16(bits: u16) -> f32 {
    const EXPONENT_ONE: u32 = 1 << 23;
    const REBIAS: u32 = (127 - 15) * EXPONENT_ONE;
    let (sign, magnitude) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff) << 13);
    let normal = magnitude + if magnitude >= 31 * EXPONENT_ONE { 2 * REBIAS } else { REBIAS };
    // A subnormal is given the leading one of the least normal number, which is then subtracted.
    let subnormal = f32::from_bits(normal + EXPONENT_ONE) - f32::from_bits(REBIAS + EXPONENT_ONE);
    f32::from_bits(sign | if magnitude < EXPONENT_ONE { subnormal.to_bits() } else { normal })
}

#[inline(always)]
pub fn widen_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}
