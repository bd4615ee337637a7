//! Element types, as NumPy and DLPack call them.

use gpuferry::Type;
use pyo3::prelude::*;

use crate::arguments::Any;
use crate::call::{Outcome, invalid};
use crate::callback::{call, python};

/// The name in NumPy or `ml_dtypes`, and DLPack's code.
#[inline]
fn facts(element: Type) -> (&'static str, u8) {
    use Type::*;
    let code = match element {
        I8 | I16 | I32 | I64 => 0,
        U8 | U16 | U32 | U64 => 1,
        F16 | F32 | F64 => 2,
        Bf16 => 4,
        ComplexF32 | ComplexF64 => 5,
        Bool => 6,
        float8 => 7 + (float8 as u8 - F8E3M4 as u8),
    };
    let name = match element {
        Bool => "bool",
        F16 => "float16",
        F32 => "float32",
        F64 => "float64",
        ComplexF32 => "complex64",
        ComplexF64 => "complex128",
        other => other.name(),
    };
    (name, code)
}

pub fn name_of(element: Type) -> &'static str {
    facts(element).0
}

pub fn named(name: &str) -> Outcome<Type> {
    Type::ALL.into_iter().find(|&element| name_of(element) == name).ok_or_else(|| {
        invalid(format!("dtype is '{name}', which is none of {}", Type::ALL.map(name_of).join(", ")))
    })
}

/// From a name, or a type of Python's or of any framework's.
pub fn of(dtype: &Any) -> Outcome<Type> {
    named(call(python!(dtype.py(), "gpuferry._inputs", "dtype_name"), (dtype,))?.extract()?)
}

pub fn is_complex(element: Type) -> bool {
    matches!(element, Type::ComplexF32 | Type::ComplexF64)
}

/// Its code and bits.
pub fn to_dlpack(element: Type) -> (u8, u8) {
    (facts(element).1, 8 * element.size_bytes() as u8)
}

pub fn from_dlpack(code: u8, bits: u8) -> Option<Type> {
    let fits = |&element: &Type| to_dlpack(element) == (code, bits);
    // A model has hundreds of these.
    [Type::F32, Type::Bf16, Type::F16].into_iter().find(fits).or_else(|| Type::ALL.into_iter().find(fits))
}

/// As in `__array_interface__`, if NumPy itself has the type.
pub fn typestr(element: Type) -> Option<String> {
    let kind = *b"iuf\0\0cb".get(facts(element).1 as usize).filter(|&&kind| kind != 0)? as char;
    let size_bytes = element.size_bytes();
    Some(format!("{}{kind}{size_bytes}", if size_bytes == 1 { '|' } else { '<' }))
}
