//! The types of elements.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// The type of an array's elements. `Bool` is one byte, and complex types are interleaved and named by their parts.
/// The float8 types travel, but can't be reduced.
// The numbers belong to the C API and the order to the protocol: only append.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Type {
    Bool = 1,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    ComplexF32,
    ComplexF64,
    F8E3M4 = 32,
    F8E4M3,
    F8E4M3B11Fnuz,
    F8E4M3Fn,
    F8E4M3Fnuz,
    F8E5M2,
    F8E5M2Fnuz,
    F8E8M0Fnu,
}

/// A pattern for the float8 types, which keeps a `match` exhaustive.
macro_rules! float8 {
    () => {
        Type::F8E3M4
            | Type::F8E4M3
            | Type::F8E4M3B11Fnuz
            | Type::F8E4M3Fn
            | Type::F8E4M3Fnuz
            | Type::F8E5M2
            | Type::F8E5M2Fnuz
            | Type::F8E8M0Fnu
    };
}
pub(crate) use float8;

impl Type {
    #[doc(hidden)]
    #[rustfmt::skip]
    pub const ALL: [Type; 23] = {
        use Type::*;
        [
            Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, Bf16, F32, F64, ComplexF32, ComplexF64,
            F8E3M4, F8E4M3, F8E4M3B11Fnuz, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0Fnu,
        ]
    };

    /// Of one element.
    pub const fn size_bytes(self) -> usize {
        match self {
            Type::Bool | Type::I8 | Type::U8 => 1,
            Type::I16 | Type::U16 | Type::F16 | Type::Bf16 => 2,
            Type::I32 | Type::U32 | Type::F32 => 4,
            Type::I64 | Type::U64 | Type::F64 | Type::ComplexF32 => 8,
            Type::ComplexF64 => 16,
            float8!() => 1,
        }
    }

    /// The type of a complex number's parts; any other type is its own.
    pub(crate) const fn part(self) -> Type {
        match self {
            Type::ComplexF32 => Type::F32,
            Type::ComplexF64 => Type::F64,
            real => real,
        }
    }

    pub(crate) const fn is_complex(self) -> bool {
        matches!(self, Type::ComplexF32 | Type::ComplexF64)
    }

    /// Complex types are.
    pub(crate) const fn is_float(self) -> bool {
        self as u8 >= Type::F16 as u8
    }

    /// The type in which its values are folded when `wanted` is asked for, unless that would lose range or precision.
    /// Any float will do for integers, and complex values stay complex.
    pub(crate) fn widened_to(self, wanted: Type) -> Option<Type> {
        let is_signed = |integer| matches!(integer, Type::I8 | Type::I16 | Type::I32 | Type::I64);
        let (own, part) = (self.part(), wanted.part());
        let is_wider = match (own.is_float(), part.is_float()) {
            _ if own == part || own == Type::Bool => true,
            (false, false) => part.size_bytes() > own.size_bytes() && (is_signed(part) || !is_signed(own)),
            (true, true) => part.size_bytes() > own.size_bytes(),
            (_, is_float) => is_float,
        };
        is_wider.then_some(match part {
            Type::F32 if self.is_complex() => Type::ComplexF32,
            Type::F64 if self.is_complex() => Type::ComplexF64,
            _ => wanted,
        })
    }

    /// A type that can take the values of both.
    pub(crate) fn promoted(self, other: Type) -> Type {
        self.widened_to(other).or(other.widened_to(self)).unwrap_or(Type::F64)
    }

    /// These types travel, but can't be reduced.
    pub(crate) const fn is_float8(self) -> bool {
        matches!(self, float8!())
    }

    /// As the C API's messages have it, and MATLAB where it has the type.
    #[doc(hidden)]
    pub const fn name(self) -> &'static str {
        match self {
            Type::Bool => "logical",
            Type::I8 => "int8",
            Type::U8 => "uint8",
            Type::I16 => "int16",
            Type::U16 => "uint16",
            Type::I32 => "int32",
            Type::U32 => "uint32",
            Type::I64 => "int64",
            Type::U64 => "uint64",
            Type::F16 => "half",
            Type::Bf16 => "bfloat16",
            Type::F32 => "single",
            Type::F64 => "double",
            Type::ComplexF32 => "complex single",
            Type::ComplexF64 => "complex double",
            Type::F8E3M4 => "float8_e3m4",
            Type::F8E4M3 => "float8_e4m3",
            Type::F8E4M3B11Fnuz => "float8_e4m3b11fnuz",
            Type::F8E4M3Fn => "float8_e4m3fn",
            Type::F8E4M3Fnuz => "float8_e4m3fnuz",
            Type::F8E5M2 => "float8_e5m2",
            Type::F8E5M2Fnuz => "float8_e5m2fnuz",
            Type::F8E8M0Fnu => "float8_e8m0fnu",
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
