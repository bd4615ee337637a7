//! Python's own numbers, as elements in host memory.

use std::cell::Cell;
use std::rc::Rc;

use gpuferry::{Layout, Order, Place, Type};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat};

use crate::arguments::Any;
use crate::call::{Outcome, invalid};
use crate::memory::Elements;

/// Room for one element, which stays where it is.
pub struct Number {
    bits: Rc<Cell<[u64; 2]>>,
    layout: Layout,
}

impl Number {
    /// From a `bool`, `int`, `float` or `complex`.
    pub fn new(value: &Any) -> Outcome<Self> {
        let (element, bits) = if let Ok(real) = value.cast::<PyFloat>() {
            (Type::F64, [real.value().to_bits(), 0])
        } else if let Ok(truth) = value.cast::<PyBool>() {
            (Type::Bool, [u64::from(truth.is_true()).to_le(), 0])
        } else if let Ok(complex) = value.cast::<PyComplex>() {
            (Type::ComplexF64, [complex.real().to_bits(), complex.imag().to_bits()])
        } else if let Ok(signed) = value.extract::<i64>() {
            (Type::I64, [signed as u64, 0])
        } else {
            let too_large = |_| invalid("the int doesn't fit in 64 bits. Give it as a float or a str");
            (Type::U64, [value.extract().map_err(too_large)?, 0])
        };
        Ok(Self { bits: Rc::new(Cell::new(bits)), layout: Layout::new(element, Order::RowMajor, [])? })
    }

    /// To be filled. The layout [fits](fits).
    pub fn room_for(layout: &Layout) -> Self {
        assert!(fits(layout));
        Self { bits: Rc::default(), layout: layout.clone() }
    }

    pub fn elements(&self) -> Elements {
        let address = self.bits.as_ptr() as usize;
        Elements { address, place: Place::Host, layout: self.layout.clone(), strides: None }
    }
}

/// Whether it is one element that [`read`] can convert.
pub fn fits(layout: &Layout) -> bool {
    use Type::*;
    let is_integer = matches!(layout.element(), Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64);
    layout.element_count() == 1
        && (is_integer || matches!(layout.element(), F32 | F64 | ComplexF32 | ComplexF64))
}

/// # Safety
/// The elements are alive, on the host, and [fit](fits).
pub unsafe fn read<'py>(py: Python<'py>, elements: &Elements) -> PyResult<Any<'py>> {
    macro_rules! element {
        ($type:ty) => {
            // SAFETY: the caller's promise, and any bits are a value of this type.
            unsafe { (elements.address as *const $type).read_unaligned() }
        };
    }
    let complex = |[real, imaginary]: [f64; 2]| Ok(PyComplex::from_doubles(py, real, imaginary).into_any());
    match elements.layout.element() {
        Type::Bool => (element!(u8) != 0).into_bound_py_any(py),
        Type::I8 => element!(i8).into_bound_py_any(py),
        Type::I16 => element!(i16).into_bound_py_any(py),
        Type::I32 => element!(i32).into_bound_py_any(py),
        Type::I64 => element!(i64).into_bound_py_any(py),
        Type::U8 => element!(u8).into_bound_py_any(py),
        Type::U16 => element!(u16).into_bound_py_any(py),
        Type::U32 => element!(u32).into_bound_py_any(py),
        Type::U64 => element!(u64).into_bound_py_any(py),
        Type::F32 => element!(f32).into_bound_py_any(py),
        Type::F64 => element!(f64).into_bound_py_any(py),
        Type::ComplexF32 => complex(element!([f32; 2]).map(f64::from)),
        Type::ComplexF64 => complex(element!([f64; 2])),
        other => unreachable!("Python has no {other} numbers"),
    }
}
