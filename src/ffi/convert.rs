//! Between C's types and Rust's. Every `unsafe fn` here needs its pointers to be NULL or valid.

use std::ffi::{CStr, CString, c_char};
use std::mem::size_of;
use std::slice;

use super::constants::*;
use super::tree_handle::{described_arrays, stand_in, tree_in};
use super::types::{gpuferry_array, gpuferry_range, gpuferry_space, gpuferry_ticket};
use crate::api::unstable::{MAX_DIMENSIONS, bail, check_key_count, error, is_readable};
use crate::api::{
    Description, Key, Layout, Op, Order, Place, RawArray, Result, Source, Space, Target, Ticket, Tree, Type,
};

pub unsafe fn borrow<'a, T>(pointer: *const T, what: &str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| error!(InvalidArgument, "{what} is NULL"))
}

pub unsafe fn space<'a>(space: *const gpuferry_space) -> Result<&'a Space> {
    // SAFETY: the caller's promise.
    Ok(&unsafe { borrow(space, "the space") }?.0)
}

/// Where a call puts a result, if the caller wants it.
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub unsafe fn new(pointer: *mut T) -> Self {
        Self(pointer)
    }

    pub fn set(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the promise made to `new`.
            unsafe { self.0.write(value) }
        }
    }
}

impl<T> Out<*mut T> {
    /// A handle must be received, and is NULL after a failure.
    pub unsafe fn for_handle(pointer: *mut *mut T, what: &str) -> Result<Self> {
        if pointer.is_null() {
            bail!(InvalidArgument, "{what} is NULL");
        }
        let out = Self(pointer);
        out.set(std::ptr::null_mut());
        Ok(out)
    }

    pub fn give(self, value: T) {
        self.set(Box::into_raw(Box::new(value)));
    }
}

pub unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Result<Option<&'a str>> {
    // SAFETY: the caller's promise.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    text.map(CStr::to_str).transpose().map_err(|_| error!(InvalidArgument, "{what} is not UTF-8"))
}

pub unsafe fn key(pointer: *const c_char) -> Result<Key> {
    // SAFETY: the caller's promise.
    Key::parse(
        unsafe { text(pointer, "the key") }?.ok_or_else(|| error!(InvalidArgument, "the key is NULL"))?,
    )
}

pub unsafe fn keys(pointers: *const *const c_char, count: usize) -> Result<Vec<Key>> {
    check_key_count(count)?;
    // SAFETY: the caller's promise, for the list and for each key.
    unsafe {
        borrow(pointers, "the list of keys")?;
        let numbered = slice::from_raw_parts(pointers, count).iter().zip(1..);
        numbered
            .map(|(&text, number)| key(text).map_err(|e| e.within(format_args!("key {number} of {count}"))))
            .collect()
    }
}

pub unsafe fn ranges<'a>(
    pointer: *const gpuferry_range,
    count: usize,
) -> Result<impl ExactSizeIterator<Item = (u64, u64)> + 'a> {
    if count > isize::MAX as usize / size_of::<gpuferry_range>() {
        bail!(InvalidArgument, "there can't be {count} ranges");
    }
    let ranges = match count {
        0 => &[],
        _ if pointer.is_null() => bail!(InvalidArgument, "the list of ranges is NULL"),
        // SAFETY: the caller's promise.
        _ => unsafe { slice::from_raw_parts(pointer, count) },
    };
    Ok(ranges.iter().map(|range| (range.offset_bytes, range.size_bytes)))
}

pub fn op(code: i32) -> Result<Op> {
    Op::ALL
        .into_iter()
        .find(|&op| op as i32 == code)
        .ok_or_else(|| error!(InvalidArgument, "{code} is no operation"))
}

pub fn element(code: i64, what: &str) -> Result<Type> {
    let found = Type::ALL.into_iter().find(|&element| element as i64 == code);
    found.ok_or_else(|| error!(InvalidArgument, "{what} has type {code}, which is no type"))
}

pub fn axis(axis: i32) -> Result<isize> {
    if axis < 0 {
        bail!(InvalidArgument, "the axis is {axis}, but axes count from 0");
    }
    Ok(axis as isize)
}

pub fn place(device: i32) -> Result<Place> {
    match device {
        GPUFERRY_HOST => Ok(Place::Host),
        0.. => Ok(Place::Gpu(device as u32)),
        _ => bail!(InvalidArgument, "device {device} is neither GPUFERRY_HOST nor a CUDA ordinal"),
    }
}

pub fn device(place: Place) -> i32 {
    if let Place::Gpu(ordinal) = place { ordinal as i32 } else { GPUFERRY_HOST }
}

pub unsafe fn array(pointer: *const gpuferry_array, what: &str) -> Result<RawArray> {
    // SAFETY: the caller's promise.
    match unsafe { strided_array(pointer, what) }? {
        (array, None) => Ok(array),
        _ => bail!(
            InvalidArgument,
            "{what} has strides, which this call does not take. Zero the struct before filling it"
        ),
    }
}

pub unsafe fn strided_array<'a>(
    pointer: *const gpuferry_array,
    what: &str,
) -> Result<(RawArray, Option<&'a [i64]>)> {
    // SAFETY: the caller's promise.
    let array = unsafe { borrow(pointer, what) }?;
    if array.r#type == GPUFERRY_TREE {
        bail!(Mismatch, "{what} is a tree, where only an array will do");
    }
    let element = element(array.r#type.into(), what)?;
    let order = match array.order {
        GPUFERRY_COLUMN_MAJOR => Order::ColumnMajor,
        GPUFERRY_ROW_MAJOR => Order::RowMajor,
        other => bail!(InvalidArgument, "{what} has order {other}, which is no order"),
    };
    let extents = match usize::try_from(array.ndim) {
        Ok(ndim @ ..=MAX_DIMENSIONS) => &array.shape[..ndim],
        Ok(ndim) => bail!(Limit, "{what} has {ndim} dimensions, and the limit is {MAX_DIMENSIONS}"),
        Err(_) => {
            bail!(InvalidArgument, "{what} has a negative number of dimensions (ndim is {})", array.ndim)
        }
    };
    if extents.iter().any(|&extent| extent < 0) {
        bail!(InvalidArgument, "{what} has shape {extents:?}, with a negative extent");
    }
    if array.reserved != [0; 3] {
        bail!(
            InvalidArgument,
            "{what} has a reserved field that is not zero. Zero the struct before filling it"
        );
    }
    let layout = Layout::of_extents(element, order, bytemuck::cast_slice(extents))?;
    let strides = match array.strides {
        strides if strides.is_null() || extents.is_empty() => None,
        strides if !strides.is_aligned() || !is_readable(strides as usize, size_of_val(extents)) => {
            bail!(
                InvalidArgument,
                "{what} has strides at {strides:p}, where there are none. Zero the struct before filling it"
            )
        }
        // SAFETY: the caller's promise: there is one for each dimension.
        strides => Some(unsafe { slice::from_raw_parts(strides, extents.len()) }),
    };
    Ok((RawArray { data: array.data, place: place(array.device)?, layout }, strides))
}

// The data of these four, if that is memory of this process, must be the caller's to use for the call.

pub unsafe fn source<'a>(pointer: *const gpuferry_array) -> Result<Source<'a>> {
    // SAFETY: the caller's promise.
    unsafe { array(pointer, "the source").map(|array| Source::from_raw(array, None)) }
}

pub unsafe fn target<'a>(pointer: *const gpuferry_array) -> Result<Target<'a>> {
    // SAFETY: the caller's promise.
    unsafe { array(pointer, "the target").map(|array| Target::from_raw(array, None)) }
}

/// An array with any strides, or a tree.
pub unsafe fn strided_source<'a>(pointer: *const gpuferry_array) -> Result<Source<'a>> {
    // SAFETY: the caller's promise.
    unsafe {
        match tree_in(pointer, "the source")? {
            Some(handle) => (*handle).tree().map(Source::from),
            None => {
                strided_array(pointer, "the source").map(|(array, strides)| Source::from_raw(array, strides))
            }
        }
    }
}

pub unsafe fn strided_target<'a>(pointer: *const gpuferry_array) -> Result<Target<'a>> {
    // SAFETY: the caller's promise, and the header lets no other thread use a tree that is being filled.
    unsafe {
        match tree_in(pointer, "the target")? {
            Some(handle) => (*handle).tree_mut().map(Target::from),
            None => {
                strided_array(pointer, "the target").map(|(array, strides)| Target::from_raw(array, strides))
            }
        }
    }
}

impl From<RawArray> for gpuferry_array {
    fn from(RawArray { data, place, layout }: RawArray) -> Self {
        Self {
            data,
            device: device(place),
            r#type: layout.element() as i32,
            order: layout.order() as i32,
            ndim: layout.shape().len() as i32,
            shape: std::array::from_fn(|axis| layout.shape().get(axis).map_or(0, |&extent| extent as i64)),
            strides: std::ptr::null(),
            reserved: [0; 3],
        }
    }
}

impl Out<gpuferry_array> {
    /// A tree is given as a new handle, and only to a caller who takes it.
    pub fn describe(&self, description: Description) -> Result<()> {
        let device = if description.came_from_gpu { 0 } else { GPUFERRY_HOST };
        match described_arrays(&description)? {
            Some(tree) => self.give_tree(&tree, device),
            None => {
                self.set(description.into());
                Ok(())
            }
        }
    }

    pub fn give_tree(&self, tree: &Tree<RawArray>, device: i32) -> Result<()> {
        (!self.0.is_null())
            .then(|| stand_in(tree, device))
            .transpose()?
            .into_iter()
            .for_each(|array| self.set(array));
        Ok(())
    }
}

/// For a tree it gives the bytes.
impl From<Description> for gpuferry_array {
    fn from(Description { layout, came_from_gpu, .. }: Description) -> Self {
        let place = if came_from_gpu { Place::Gpu(0) } else { Place::Host };
        RawArray { data: std::ptr::null_mut(), place, layout }.into()
    }
}

impl From<Ticket> for gpuferry_ticket {
    fn from(ticket: Ticket) -> Self {
        Self { text: characters(&ticket.to_string()) }
    }
}

/// As much of `text` as fits before a NUL.
pub fn characters<const N: usize>(text: &str) -> [c_char; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).filter(|_| at < N - 1).map_or(0, |&byte| byte as c_char))
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}
