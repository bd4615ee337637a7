//! The arithmetic of a fold whose operands may have weights and other types than its result.
//!
//! A weighted sum goes from left to right, with no fused multiply-add. A weight of 0 doesn't hide a NaN or an
//! infinity, and a mean whose weights are all 0 is NaN. A total that takes `nanmean` keeps 8 more bytes for each
//! element.

use super::element::Type;
use super::fold::Op;

/// How one array of a value is folded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FoldRule {
    /// Only `Sum`, `Prod`, `Min`, `Max` or `Mean`.
    pub op: Op,
    pub saturate: bool,
    /// Min and max pass over a NaN. In a sum or mean, a NaN in either part is the term +0 with weight 0.
    pub omit_nan: bool,
    /// Bool, an integer type, F32, F64 or a complex type. Each operand is converted to it and folded left to right.
    /// An integer type holds every value of the operands' types, and has no mean.
    pub accumulator: Type,
    /// The accumulator's type; or F16 or Bf16 from F32; or an integer type or Bool from F64. That is rounded to the
    /// nearest and clamped, with NaN as 0. Ties go away from zero if `saturate`, as in MATLAB, or else to even.
    pub result: Type,
}

impl FoldRule {
    pub fn adds(&self) -> bool {
        matches!(self.op, Op::Sum | Op::Mean)
    }

    /// Whether each element has a divisor of its own.
    pub fn has_running_weights(&self) -> bool {
        self.op == Op::Mean && self.omit_nan
    }

    /// Whether an integer sum or product stops at its type's limits.
    pub fn clamps(&self) -> bool {
        self.saturate || self.accumulator == Type::Bool
    }
}

/// The least and the greatest value of an integer type or Bool.
pub fn integer_limits(element: Type) -> Option<(i64, u64)> {
    let unused_bits = 64_usize.saturating_sub(8 * element.size_bytes());
    match element {
        Type::Bool => Some((0, 1)),
        Type::I8 | Type::I16 | Type::I32 | Type::I64 => {
            Some((i64::MIN >> unused_bits, i64::MAX as u64 >> unused_bits))
        }
        Type::U8 | Type::U16 | Type::U32 | Type::U64 => Some((0, u64::MAX >> unused_bits)),
        _ => None,
    }
}
