//! DLPack 1, as far as it is used here: <https://dmlc.github.io/dlpack>.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::slice;
use std::sync::Arc;

use gpuferry::{Layout, Order, Place};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3::{ffi, intern};

use crate::arguments::{Any, LEGACY_STREAM, Stream};
use crate::call::{Outcome, invalid};
use crate::dtypes;
use crate::memory::{Elements, Owner};

pub const CPU: i32 = 1;
pub const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;
pub const READ_ONLY: u64 = 1;
pub const IS_COPIED: u64 = 2;
const MAJOR: u32 = 1;
const LEGACY_NAME: &CStr = c"dltensor";
const VERSIONED_NAME: &CStr = c"dltensor_versioned";

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements. Null: dense and row-major.
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Legacy)>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Versioned)>,
    flags: u64,
    tensor: Tensor,
}

/// What `__dlpack_c_exchange_api__` points to. Only its first two fields are in every version.
#[repr(C)]
struct Exchange {
    version: [u32; 2],
    earlier: *const Exchange,
    _allocate: *const c_void,
    from_object: unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int,
    _to_object: *const c_void,
    _view_of_object: *const c_void,
    current_stream: unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int,
}

impl Tensor {
    /// # Safety
    /// Its producer has not yet freed it.
    unsafe fn elements(&self, what: &str) -> Outcome<Elements> {
        let Tensor { code, bits, lanes, .. } = *self;
        let element = dtypes::from_dlpack(code, bits).filter(|_| lanes == 1).ok_or_else(|| {
            invalid(format!(
                "{what} has a type that gpuferry lacks (DLPack code {code}, {bits} bits, {lanes} lanes)"
            ))
        })?;
        let place = match self.device_type {
            CPU | CUDA_HOST => Place::Host,
            CUDA | CUDA_MANAGED => Place::Gpu(self.device_id as u32),
            other => {
                return Err(invalid(format!(
                    "{what} is neither on the host nor on a CUDA GPU (DLPack device type {other})"
                )));
            }
        };
        let numbers = |start: *const i64| match usize::try_from(self.ndim) {
            // SAFETY: there is one for each dimension.
            Ok(count @ 1..) if !start.is_null() => Some(unsafe { slice::from_raw_parts(start, count) }),
            _ => None,
        };
        // CuPy has divided negative byte strides as unsigned numbers, so that -4 bytes came as 2^62 - 1 floats.
        // Addresses wrap, and so does this. It changes no stride that fits in memory.
        let signed = |&stride: &i64| stride.wrapping_mul(i64::from(bits / 8)) / i64::from(bits / 8);
        let shape = bytemuck::cast_slice(numbers(self.shape).unwrap_or_default());
        let layout = Layout::of_extents(element, Order::RowMajor, shape)?;
        let strides = numbers(self.strides).filter(|strides| !is_row_major(layout.shape(), strides));
        Ok(Elements {
            address: if self.data.is_null() {
                0
            } else {
                (self.data as usize).wrapping_add(self.byte_offset as usize)
            },
            place,
            layout,
            strides: strides.map(|strides| strides.iter().map(signed).collect()),
        })
    }
}

fn is_row_major(shape: &[u64], strides: &[i64]) -> bool {
    let step = |next: i64, (&extent, &stride): (&u64, &i64)| {
        (extent == 1 || stride == next).then_some(next.wrapping_mul(extent as i64))
    };
    shape.iter().zip(strides).rev().try_fold(1, step).is_some()
}

impl Versioned {
    /// # Safety
    /// Its producer has not yet freed it.
    unsafe fn elements(&self, what: &str, is_target: bool) -> Outcome<Elements> {
        match (self.version[0], if is_target { self.flags } else { 0 }) {
            (MAJOR, flags) if flags & READ_ONLY != 0 => Err(invalid(format!("{what} is read-only"))),
            (MAJOR, flags) if flags & IS_COPIED != 0 => {
                Err(invalid(format!("{what} gives only a copy of itself")))
            }
            // SAFETY: the caller's promise.
            (MAJOR, _) => unsafe { self.tensor.elements(what) },
            (other, _) => Err(invalid(format!("{what} speaks DLPack {other}, and gpuferry {MAJOR}"))),
        }
    }
}

/// The capsule is not marked as used, so it keeps the memory until it is dropped.
pub fn read_capsule(given: &Any, what: &str, is_target: bool) -> Outcome<Elements> {
    let pointer = |name| given.cast::<PyCapsule>().ok()?.pointer_checked(Some(name)).ok();
    // SAFETY: an unused capsule of either name holds such a struct.
    unsafe {
        if let Some(versioned) = pointer(VERSIONED_NAME) {
            return versioned.cast::<Versioned>().as_ref().elements(what, is_target);
        }
        let legacy = pointer(LEGACY_NAME)
            .ok_or_else(|| invalid(format!("{what} gave {given:?}, not an unused DLPack capsule")))?;
        legacy.cast::<Legacy>().as_ref().tensor.elements(what)
    }
}

/// A framework's table of C functions, for the length of a call.
pub struct Exchanger {
    table: &'static Exchange,
    /// The device that was last asked about, and the framework's current stream there.
    current: Option<((i32, i32), Option<Stream>)>,
}

impl Exchanger {
    /// `None` unless the class has a table of its own, and doesn't just inherit one.
    pub fn of(class: &Any) -> PyResult<Option<Self>> {
        let (py, name) = (class.py(), intern!(class.py(), "__dlpack_c_exchange_api__"));
        let own = class.getattr(intern!(py, "__dict__"))?;
        let table = own.contains(name)?.then(|| own.get_item(name)).transpose()?;
        let table = table.and_then(|table| {
            table.cast::<PyCapsule>().ok()?.pointer_checked(Some(c"dlpack_exchange_api")).ok()
        });
        let mut table =
            table.map_or(std::ptr::null(), |table| table.as_ptr().cast_const().cast::<Exchange>());
        // SAFETY: a capsule of this name holds a chain of tables that last as long as the process.
        unsafe {
            while !table.is_null() && (*table).version[0] != MAJOR {
                table = (*table).earlier;
            }
            Ok(table.as_ref().map(|table| Self { table, current: None }))
        }
    }

    /// For an array of that class. `None` where only `__dlpack__` will do: it can make a stream wait, and says why
    /// it refuses.
    pub fn borrow(&mut self, array: &Any, stream: Stream) -> Option<Exchanged> {
        let mut tensor = null_mut();
        // SAFETY: it gets an object of the table's own type, with the GIL held.
        unsafe { (self.table.from_object)(array.as_ptr(), &mut tensor) };
        let exchanged = NonNull::new(tensor).map(Exchanged).filter(|exchanged| {
            // SAFETY: it is freed only by the drop.
            let Tensor { device_type, device_id, .. } = unsafe { exchanged.0.as_ref() }.tensor;
            stream == Stream::default()
                || !matches!(device_type, CUDA | CUDA_MANAGED)
                || self.current_stream((device_type, device_id)) == Some(stream)
        });
        if exchanged.is_none() {
            drop(PyErr::take(array.py()));
        }
        exchanged
    }

    fn current_stream(&mut self, device: (i32, i32)) -> Option<Stream> {
        self.current.take_if(|(asked, _)| *asked != device);
        let ask = || {
            let mut current = null_mut();
            // SAFETY: `borrow` holds the GIL.
            let status = unsafe { (self.table.current_stream)(device.0, device.1, &mut current) };
            (device, (status == 0).then_some(Stream((current as usize).max(LEGACY_STREAM))))
        };
        self.current.get_or_insert_with(ask).1
    }
}

/// A tensor that a framework gave through that table. It keeps the memory until it is dropped.
pub struct Exchanged(NonNull<Versioned>);

impl Exchanged {
    pub fn elements(&self, what: &str, is_target: bool) -> Outcome<Elements> {
        // SAFETY: it is freed only by the drop.
        unsafe { self.0.as_ref().elements(what, is_target) }
    }
}

impl Drop for Exchanged {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours, and this is its last use.
        unsafe { self.0.as_ref().deleter.inspect(|delete| delete(self.0.as_ptr())) };
    }
}

/// What one of our capsules points to.
#[repr(C)]
struct Managed<Header> {
    header: Header,
    _shape_and_strides: Vec<i64>,
    _owner: Arc<Owner>,
}

/// A consumer may call it on any thread, so it touches nothing of Python's.
unsafe extern "C" fn delete<Header>(header: *mut Header) {
    // SAFETY: it is the start of a box that `make_capsule` gave up, and the consumer is done with it.
    drop(unsafe { Box::from_raw(header.cast::<Managed<Header>>()) });
}

/// A consumer renames the capsule, and then calls the deleter itself.
unsafe extern "C" fn delete_if_unused(capsule: *mut ffi::PyObject) {
    // SAFETY: Python calls it once, with the GIL, for a capsule that `make_capsule` made.
    unsafe {
        let pointer = |name: &CStr| {
            (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) == 1)
                .then(|| ffi::PyCapsule_GetPointer(capsule, name.as_ptr()))
        };
        pointer(LEGACY_NAME).inspect(|header| delete::<Legacy>(header.cast()));
        pointer(VERSIONED_NAME).inspect(|header| delete::<Versioned>(header.cast()));
    }
}

pub fn device_of(place: Place) -> (i32, i32) {
    match place {
        Place::Host => (CPU, 0),
        Place::Gpu(ordinal) => (CUDA, ordinal as i32),
    }
}

/// In elements.
pub fn dense_strides(layout: &Layout) -> Vec<i64> {
    let mut next = 1i64;
    let step = |&extent: &u64| {
        let stride = next;
        // Only an empty array's can wrap.
        next = next.wrapping_mul(extent.max(1) as i64);
        stride
    };
    match layout.order() {
        Order::ColumnMajor => layout.shape().iter().map(step).collect(),
        Order::RowMajor => Vec::from_iter(layout.shape().iter().rev().map(step)).into_iter().rev().collect(),
    }
}

/// For a dense array. Only a versioned capsule has `flags`.
pub fn make_capsule<'py>(
    py: Python<'py>,
    owner: Arc<Owner>,
    Elements { address, place, layout, .. }: &Elements,
    flags: Option<u64>,
) -> PyResult<Bound<'py, PyCapsule>> {
    fn give_up<Header>(header: Header, numbers: Vec<i64>, owner: Arc<Owner>) -> NonNull<c_void> {
        NonNull::from(Box::leak(Box::new(Managed { header, _shape_and_strides: numbers, _owner: owner })))
            .cast()
    }
    let numbers =
        Vec::from_iter(layout.shape().iter().map(|&extent| extent as i64).chain(dense_strides(layout)));
    let (shape, strides) = numbers.split_at(layout.shape().len());
    let ((device_type, device_id), (code, bits)) = (device_of(*place), dtypes::to_dlpack(layout.element()));
    let tensor = Tensor {
        data: *address as *mut c_void,
        device_type,
        device_id,
        ndim: shape.len() as i32,
        code,
        bits,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    };
    let context = null_mut();
    let (name, pointer) = match flags {
        Some(flags) => {
            let header = Versioned { version: [MAJOR, 0], context, deleter: Some(delete), flags, tensor };
            (VERSIONED_NAME, give_up(header, numbers, owner))
        }
        None => (LEGACY_NAME, give_up(Legacy { tensor, context, deleter: Some(delete) }, numbers, owner)),
    };
    // SAFETY: the pointer is what the name says, and lasts until its deleter is called.
    unsafe { PyCapsule::new_with_pointer_and_destructor(py, pointer, name, Some(delete_if_unused)) }
}
