//! The arithmetic of a reduction, and the types that it takes and gives.
//!
//! Integers that saturate do so at each step. Min and max give NaN if any source is NaN, or when omitting NaN only if
//! all are. Of two equal values, such as -0 and +0, they keep the earlier. A real operand that meets a complex one of
//! its precision adds to the real part, or scales both.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::array::Layout;
use super::element::Type;
use super::error::{Result, bail};
use super::extension::encode_with_extension;
use super::outline_id::OutlineId;

/// How a reduction folds.
// The numbers belong to the C API and the order to the protocol: only append.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Op {
    Sum = 1,
    Prod,
    Min,
    Max,
    Mean,
    /// A sum that leaves out NaN.
    NanSum,
    /// A mean that leaves out NaN. That of no terms is NaN.
    NanMean,
    /// Each branch of a tree has [its own](crate::Options::operations).
    ByBranch,
}

/// A pattern for the operations that [`Fold::new`] refuses, which keeps a `match` exhaustive.
macro_rules! later_ops {
    () => {
        Op::NanSum | Op::NanMean | Op::ByBranch
    };
}

pub(crate) use later_ops;

impl Op {
    #[doc(hidden)]
    pub const ALL: [Op; 8] =
        [Op::Sum, Op::Prod, Op::Min, Op::Max, Op::Mean, Op::NanSum, Op::NanMean, Op::ByBranch];
    /// Those of the first release, which a [`Fold`] can have.
    pub(crate) const BASIC: [Op; 5] = [Op::Sum, Op::Prod, Op::Min, Op::Max, Op::Mean];

    /// From its name, in any case.
    #[doc(hidden)]
    pub fn parse(name: &str) -> Option<Op> {
        Op::ALL
            .into_iter()
            .find(|&op| op != Op::ByBranch && name.trim().eq_ignore_ascii_case(&op.to_string()))
    }

    /// The nearest that the first release has.
    #[doc(hidden)]
    pub fn without_nan(self) -> Op {
        match self {
            Op::NanSum | Op::ByBranch => Op::Sum,
            Op::NanMean => Op::Mean,
            basic => basic,
        }
    }

    pub(crate) fn takes_weights(self) -> bool {
        matches!(self, Op::Sum | Op::Mean | Op::NanSum | Op::NanMean)
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Op::Sum => "sum",
            Op::Prod => "prod",
            Op::Min => "min",
            Op::Max => "max",
            Op::Mean => "mean",
            Op::NanSum => "nansum",
            Op::NanMean => "nanmean",
            Op::ByBranch => "reduce",
        })
    }
}

/// The arithmetic of a reduction.
///
/// Min and max keep the earlier of two equal values, such as -0 and +0. Any nonzero logical is true.
#[derive(Clone, Copy, Debug)]
pub struct Fold {
    pub op: Op,
    pub element: Type,
    pub saturate: bool,
    pub omit_nan: bool,
}

impl Fold {
    /// `saturate` concerns integer sums and products, at each operand. `omit_nan` concerns min and max.
    pub fn new(op: Op, element: Type, saturate: bool, omit_nan: bool) -> Result<Fold> {
        if !Op::BASIC.contains(&op) {
            bail!(InvalidArgument, "this call takes only sum, prod, min, max and mean");
        }
        if element.is_float8() {
            bail!(
                InvalidArgument,
                "{element} values can't be reduced. Convert them to a wider type first, such as 32-bit floats"
            );
        }
        if element.is_complex() && matches!(op, Op::Min | Op::Max) {
            bail!(InvalidArgument, "{element} values have no order, so they have no {op}");
        }
        Ok(Fold { op, element, saturate, omit_nan })
    }

    pub fn result(&self) -> Type {
        use Type::*;
        match (self.op, self.element) {
            (Op::Sum | Op::Mean, Bool) | (Op::Mean, I8 | U8 | I16 | U16 | I32 | U32 | I64 | U64) => F64,
            (_, element) => element,
        }
    }

    /// The type of a carry.
    pub fn accumulator(&self) -> Type {
        match self.result() {
            Type::F16 | Type::Bf16 => Type::F32,
            result => result,
        }
    }
}

/// How to fold, as a total remembers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arithmetic {
    pub op: Op,
    pub saturate: bool,
    pub omit_nan: bool,
    pub extension: Option<ArithmeticExtension>,
}

encode_with_extension!(Arithmetic { op: Op, saturate: bool, [omit_nan + extension: ArithmeticExtension] });

/// One of the two is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArithmeticExtension {
    /// A wider type.
    pub element: Option<Type>,
    /// The tree of each branch's operation.
    pub operations: Option<OutlineId>,
}

impl Arithmetic {
    /// Whether a [`Fold`] can do it, and protocol 1 can say it.
    pub fn is_basic(self) -> bool {
        Op::BASIC.contains(&self.op) && self.extension.is_none()
    }

    pub fn element(self) -> Option<Type> {
        self.extension?.element
    }

    pub fn operations(self) -> Option<OutlineId> {
        self.extension?.operations
    }

    pub fn fold(self, element: Type) -> Result<Fold> {
        Fold::new(self.op, element, self.saturate, self.omit_nan)
    }

    /// What a reduction of sources like `source` gives.
    pub fn result(self, source: &Layout) -> Result<Layout> {
        source.with_element(self.fold(source.element())?.result())
    }

    /// The layout of a total's additions once `new` has joined the `earlier` ones, if it may.
    pub fn admit(self, earlier: Option<&Layout>, new: &Layout) -> Result<Layout> {
        let first = earlier.unwrap_or(new);
        let name = |index: usize| ["the total's first addition", "this addition"][index].to_owned();
        let joined = first.with_element(common_type(&[(0, first), (1, new)], &name, Layout::same_shape)?)?;
        if self.is_basic() { self.result(&joined).map(|_| joined) } else { Ok(joined) }
    }
}

/// What to call a source in a message.
pub type Namer<'a> = &'a dyn Fn(usize) -> String;

/// Checks each source against the first, and gives the type in which they meet.
pub fn common_type(
    sources: &[(usize, &Layout)],
    name: Namer,
    shapes_agree: impl Fn(&Layout, &Layout) -> bool,
) -> Result<Type> {
    let (first_index, first) = sources[0];
    let mut element = first.element();
    for &(index, source) in &sources[1..] {
        if source.element().part() != element.part() || !shapes_agree(first, source) {
            bail!(Mismatch, "{} is {source}, but {} is {first}", name(index), name(first_index));
        }
        if source.order() != first.order() {
            bail!(
                Mismatch,
                "{} is {}, but {} is {}",
                name(index),
                source.order(),
                name(first_index),
                first.order()
            );
        }
        if source.element().is_complex() {
            element = source.element();
        }
    }
    Ok(element)
}
