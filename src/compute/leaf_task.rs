//! The tasks for values of many arrays, and for folds with weights, wider types or tiles. Like the others, each gives
//! the same bits on the CPU and on a GPU.

use super::task::MAX_OPERANDS;
use crate::memory::Region;
use crate::model::{FoldRule, Op, Type};

/// The most elements in a fold's task. Its kernel counts them, and their parts, in 32 bits.
pub const MAX_TASK_ELEMENTS: usize = 1 << 29;
/// A segment of a sum starts at a multiple of this many elements, so that no vector lies in two.
pub const SEGMENT_ALIGNMENT: usize = 16;
pub const STRIDED_AXES: usize = 6;
pub const MAX_STRIDED_OPERANDS: usize = 24;

/// Copies all of `source` to the start of `target`.
#[derive(Clone, Copy, Debug)]
pub struct SegmentCopy {
    pub source: Region,
    pub target: Region,
}

/// Any number of copies, of any size and alignment.
#[derive(Clone, Copy, Debug)]
pub struct CopyTask<'a>(pub &'a [SegmentCopy]);

impl CopyTask<'_> {
    pub fn footprint(&self) -> impl Iterator<Item = (Region, usize)> {
        self.0.iter().flat_map(|copy| [copy.source, copy.target].map(|it| (it, copy.source.size_bytes())))
    }
}

/// What a fold's output takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// Accumulators as they are, for a later task.
    Running,
    /// Finished elements. A mean that has no running weights is divided by `divisor`.
    Result { divisor: f64 },
}

impl Ending {
    pub fn element(self, rule: FoldRule) -> Type {
        if self == Ending::Running { rule.accumulator } else { rule.result }
    }

    /// `None` if nothing is divided.
    pub fn divisor(self, rule: FoldRule) -> Option<f64> {
        match self {
            Ending::Result { divisor } if rule.op == Op::Mean => Some(divisor),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Weighted {
    pub region: Region,
    pub element: Type,
    pub weight: f64,
}

/// Elements of the operands from `first` on, which have a target of their own. It is not empty.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub first: usize,
    pub element_count: usize,
    pub target: Region,
}

/// A fold of dense operands that are packed alike. What lies between the segments has no target.
#[derive(Clone, Copy, Debug)]
pub struct PackedFold<'a> {
    pub rule: FoldRule,
    /// These three are packed as the operands are. The carry may be the output's own memory.
    pub carry: Option<Region>,
    pub carried_weights: Option<Region>,
    pub output_weights: Option<Region>,
    /// At most [`MAX_OPERANDS`]. There may be none if there is a carry.
    pub operands: &'a [Weighted],
    /// At least one, in order.
    pub segments: &'a [Segment],
    pub ending: Ending,
}

impl PackedFold<'_> {
    /// To the end of the last segment.
    pub fn element_count(&self) -> usize {
        self.segments.last().map_or(0, |last| last.first + last.element_count)
    }
}

/// A packed sum or mean of one type of floats. A complex number counts as its two parts.
#[derive(Clone, Copy, Debug)]
pub struct SumTask<'a> {
    pub(super) fold: PackedFold<'a>,
    /// The operands' type.
    pub(super) element: Type,
}

impl<'a> SumTask<'a> {
    /// Whether there is a task for these types.
    pub fn serves(rule: FoldRule, element: Type) -> bool {
        use Type::*;
        let has_kernel = match (element, rule.accumulator) {
            (F16 | Bf16, F32) => [element, F32].contains(&rule.result),
            (F32, F32) | (F32 | F64, F64) => rule.result == rule.accumulator,
            // A NaN in one part would have to leave out the other.
            (ComplexF32, ComplexF32) | (ComplexF32 | ComplexF64, ComplexF64) => !rule.omit_nan,
            _ => false,
        };
        rule.adds() && has_kernel
    }

    pub fn new(fold: PackedFold<'a>) -> Option<Self> {
        assert!(fold.operands.len() <= MAX_OPERANDS && fold.element_count() <= MAX_TASK_ELEMENTS);
        assert!(fold.segments.iter().all(|segment| segment.first % SEGMENT_ALIGNMENT == 0));
        assert!(fold.segments.is_sorted_by(|a, b| a.first + a.element_count <= b.first));
        let element = fold.operands.first().map_or(fold.rule.result, |operand| operand.element);
        let is_alike = fold.operands.iter().all(|operand| operand.element == element);
        (is_alike && Self::serves(fold.rule, element)).then_some(Self { fold, element })
    }

    pub fn footprint(&self) -> impl Iterator<Item = (Region, usize)> {
        let PackedFold { rule, carry, carried_weights, output_weights, operands, segments, ending } =
            self.fold;
        let count = self.fold.element_count();
        let running = [(carry, rule.accumulator), (carried_weights, Type::F64), (output_weights, Type::F64)];
        let running = running.into_iter().filter_map(|(region, element)| Some((region?, element)));
        let packed = operands.iter().map(|operand| (operand.region, operand.element)).chain(running);
        let size = ending.element(rule).size_bytes();
        let targets = segments.iter().map(move |segment| (segment.target, segment.element_count * size));
        packed.map(move |(region, element)| (region, count * element.size_bytes())).chain(targets)
    }
}

/// An array of a strided fold. Strides are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct StridedArray {
    pub region: Region,
    /// Of its first element.
    pub offset_bytes: usize,
    pub strides: [isize; STRIDED_AXES],
}

impl StridedArray {
    /// With the first axis varying fastest.
    pub fn dense(region: Region, element: Type, extents: [usize; STRIDED_AXES]) -> Self {
        let mut next = element.size_bytes();
        let strides = extents.map(|extent| {
            next *= extent;
            (next / extent) as isize
        });
        Self { region, offset_bytes: 0, strides }
    }

    pub fn address(&self) -> usize {
        self.region.address() + self.offset_bytes
    }

    /// How many of the region's bytes it reaches. If it starts before the region, that is more than any has.
    fn footprint(&self, element: Type, extents: [usize; STRIDED_AXES]) -> (Region, usize) {
        let reach = |sign: isize| {
            let axes = self.strides.iter().zip(extents);
            let lengths =
                axes.map(|(stride, extent)| ((sign * stride).max(0) as usize).saturating_mul(extent - 1));
            lengths.fold(0, usize::saturating_add)
        };
        let end = self.offset_bytes.saturating_add(reach(1)).saturating_add(element.size_bytes());
        (self.region, if reach(-1) <= self.offset_bytes { end } else { usize::MAX })
    }
}

/// An operand that covers a box of the output, which is not empty.
#[derive(Clone, Copy, Debug)]
pub struct BoxOperand {
    pub array: StridedArray,
    pub element: Type,
    pub weight: f64,
    pub first: [usize; STRIDED_AXES],
    pub extents: [usize; STRIDED_AXES],
}

/// Sets each output element to the left fold of the carry, if any, and the operands that cover it, or else to 0.
#[derive(Clone, Copy, Debug)]
pub struct StridedTask<'a> {
    pub rule: FoldRule,
    /// The first axis should be the output's densest. There are at most [`MAX_TASK_ELEMENTS`].
    pub extents: [usize; STRIDED_AXES],
    /// Each element has a running weight, which is negative until something covers it, and which divides a mean.
    /// Without this, every operand covers the whole output.
    pub counts_weights: bool,
    /// May be the output's own memory.
    pub carry: Option<StridedArray>,
    pub carried_weights: Option<StridedArray>,
    /// At most [`MAX_STRIDED_OPERANDS`].
    pub operands: &'a [BoxOperand],
    pub output: StridedArray,
    pub output_weights: Option<StridedArray>,
    pub ending: Ending,
}

impl StridedTask<'_> {
    pub fn element_count(&self) -> usize {
        self.extents.iter().product()
    }

    pub fn footprint(&self) -> impl Iterator<Item = (Region, usize)> {
        let whole = [
            (self.carry, self.rule.accumulator),
            (self.carried_weights, Type::F64),
            (Some(self.output), self.ending.element(self.rule)),
            (self.output_weights, Type::F64),
        ];
        let whole =
            whole.into_iter().filter_map(|(array, element)| Some(array?.footprint(element, self.extents)));
        whole.chain(self.operands.iter().map(|it| it.array.footprint(it.element, it.extents)))
    }
}
