//! The caller's arrays, as a call borrows them. They are checked by the call.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice};

use super::element::Element;
use crate::memory::{Access, KnownMemory, Value, View};
use crate::model::{
    self, CallerStream, Error, Layout, Leaf, Order, Outline, Place, Result, Strides, Tree, bail,
};
use crate::session::MIN_LEAVES_TO_ASK_AHEAD;

/// Where an array lies. It owns nothing.
#[derive(Clone, Debug)]
pub struct RawArray {
    /// The element whose indices are all 0. It may be null if there is none.
    pub data: *mut c_void,
    /// Where that address is valid.
    pub place: Place,
    /// Its type, order and shape.
    pub layout: Layout,
}

impl From<model::Array> for RawArray {
    fn from(model::Array { address, place, layout }: model::Array) -> Self {
        Self { data: address as *mut c_void, place, layout }
    }
}

/// An array that a call reads: a slice, one of cudarc's device slices, a [`Buffer`](crate::Buffer), an
/// [`Array`](crate::Array), a raw pointer, or a [`Tree`] of sources. A slice is a vector until it is given a shape. Borrowing a device slice
/// makes its context current, as cudarc's own calls do.
///
/// ```
/// # use gpuferry::*;
/// let rows = [1, 2, 3, 4, 5, 6];
/// let matrix = Source::from(&rows).with_shape([2, 3], Order::RowMajor);
/// assert_eq!(Array::copy_of(matrix, Place::Host)?.layout().shape(), [2, 3]);
/// # Ok::<(), Error>(())
/// ```
///
/// Elements are `bool`, integers, `f32`, `f64`, or the `half` crate's `f16` and `bf16`. For complex and float8
/// elements, give [a layout](Self::with_layout). A call follows the work on a device slice:
///
/// ```rust,no_run
/// use gpuferry::cudarc::driver::CudaContext;
/// use gpuferry::{Options, Query, Space};
///
/// fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let (space, stream) = (Space::open(None)?, CudaContext::new(0)?.default_stream());
///     space.export(Some("signal"), &stream.clone_htod(&vec![1f32; 4096])?, &Options::new())?;
///
///     let mut copy = stream.alloc_zeros::<f32>(4096)?; // in another process
///     space.read(Query::Array(&"signal".parse()?), &mut copy, &Options::new().release(true))?;
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Source<'a>(pub(super) Borrowed<'a>);

/// An array that a call fills. It is made from the same things as a [`Source`], borrowed mutably.
/// An array of `bool` arrives in bytes, which are given [its layout](Self::with_layout).
#[derive(Debug)]
pub struct Target<'a>(pub(super) Borrowed<'a>, PhantomData<&'a mut ()>);

#[derive(Clone, Debug)]
pub(super) struct Borrowed<'a> {
    /// Or else what the call will fail with.
    array: Result<model::Array>,
    strides: Option<&'a [i64]>,
    /// A device slice's own.
    stream: CallerStream,
    /// Whether it is a slice that was given no shape.
    is_bare: bool,
    /// With one, `array` is what a call that takes no tree fails with.
    tree: Option<BorrowedTree<'a>>,
}

#[derive(Clone, Debug)]
enum BorrowedTree<'a> {
    Sources(&'a Tree<Source<'a>>),
    Targets(&'a Tree<Target<'a>>),
    OfBuffer(Arc<Tree<model::Array>>),
}

impl BorrowedTree<'_> {
    fn outline(&self) -> &Outline {
        match self {
            BorrowedTree::Sources(tree) => &tree.outline,
            BorrowedTree::Targets(tree) => &tree.outline,
            BorrowedTree::OfBuffer(tree) => &tree.outline,
        }
    }

    /// Each array, or what the call will fail with, and its strides and its own stream.
    fn arrays(&self) -> impl Iterator<Item = (Result<&model::Array, &Error>, Option<&[i64]>, CallerStream)> {
        (0..self.outline().structure.array_count()).map(|at| {
            let own = match self {
                BorrowedTree::Sources(tree) => &tree.arrays[at].0,
                BorrowedTree::Targets(tree) => &tree.arrays[at].0,
                BorrowedTree::OfBuffer(tree) => return (Ok(&tree.arrays[at]), None, CallerStream::default()),
            };
            (own.array.as_ref(), own.strides, own.stream)
        })
    }

    /// The stream that all its GPU arrays follow, where one with none of its own follows `given`.
    fn stream(&self, given: CallerStream) -> CallerStream {
        let on_gpus = self.arrays().filter(|(array, ..)| array.is_ok_and(|array| array.place != Place::Host));
        let streams = on_gpus.map(|(.., own)| if own.is_named() { own } else { given });
        streams.reduce(|a, b| if a.raw() == b.raw() { a } else { CallerStream::default() }).unwrap_or(given)
    }
}

impl<'a> Borrowed<'a> {
    fn of_tree(tree: BorrowedTree<'a>) -> Self {
        let refusal = model::error!(Mismatch, "a tree was given where only an array will do");
        Self { tree: Some(tree), ..Self::new(Err(refusal)) }
    }

    /// With the order in which it is dense, if it is in either.
    fn describe(&self) -> Result<(Layout, Place)> {
        let model::Array { layout, place, .. } = self.array.as_ref().map_err(Error::clone)?;
        let Some(strides) = self.strides.filter(|_| !layout.is_empty()) else {
            return Ok((layout.clone(), *place));
        };
        let dense = Strides::new(layout, strides)?.0.as_dense(layout);
        Ok((dense.unwrap_or_else(|| layout.clone()), *place))
    }

    fn check_value(&self, access: Access) -> Result<Value> {
        let Some(tree) = &self.tree else { return self.check(access).map(Value::from) };
        let (outline, known) = (tree.outline(), &mut KnownMemory::default());
        let structure = &outline.structure;
        let mut views = Vec::with_capacity(structure.index()?.packed_order.len());
        for (array, strides, _) in tree.arrays() {
            let dense = array.ok().filter(|_| strides.is_none());
            // SAFETY: as in `check`, for each array.
            if let Some(view) = dense.and_then(|it| unsafe { View::beside_known(it, access, known) }) {
                views.push(view);
                continue;
            }
            // SAFETY: the same.
            let view = array
                .map_err(Error::clone)
                .and_then(|it| unsafe { View::with_strides(it.clone(), strides, access, known) });
            views.push(view.map_err(|cause| structure.at(structure.array_node(views.len()), cause))?);
        }
        Ok(Value { views, tree: structure.plain_array().is_none().then(|| outline.clone()) })
    }

    fn new(array: Result<RawArray>) -> Self {
        let array = array.map(|RawArray { data, place, layout }| model::Array {
            address: data as usize,
            place,
            layout,
        });
        Self { array, strides: None, stream: CallerStream::default(), is_bare: false, tree: None }
    }

    fn vector<T: Element>(data: *const T, length: usize, place: Place) -> Self {
        let layout = Layout::new(T::TYPE, Order::ColumnMajor, vec![length as u64]);
        let checked = layout.and_then(|layout| match size_of::<T>() == T::TYPE.size_bytes() {
            true => Ok(layout),
            false => bail!(InvalidArgument, "{} elements don't have {} bytes", T::TYPE, size_of::<T>()),
        });
        Self {
            is_bare: true,
            ..Self::new(checked.map(|layout| RawArray { data: data.cast_mut().cast(), place, layout }))
        }
    }

    /// `stream` has been made to wait for all that was queued on the slice.
    fn on_gpu<T: Element>(address: u64, length: usize, stream: &CudaStream) -> Self {
        const LEGACY_STREAM: usize = 1;
        let place = Place::Gpu(stream.context().ordinal() as u32);
        // SAFETY: the slice keeps its stream, and is borrowed for as long as this value lasts.
        let own = unsafe { CallerStream::new((stream.cu_stream() as usize).max(LEGACY_STREAM)) };
        // A default stream is the current context's.
        let stream = if stream.context().bind_to_thread().is_ok() { own } else { CallerStream::default() };
        Self { stream, ..Self::vector(address as *const T, length, place) }
    }

    fn with_layout(self, layout: impl FnOnce(&Layout) -> Result<Layout>) -> Self {
        let array = self.array.and_then(|array| {
            let (old, new) = (&array.layout, layout(&array.layout)?);
            if self.strides.is_some() {
                bail!(InvalidArgument, "an array with strides can't be given another layout");
            }
            if new.size_bytes() != old.size_bytes() {
                bail!(Mismatch, "a {old} array can't be seen as {new}, which has another size");
            }
            Ok(model::Array { layout: new, ..array })
        });
        Self { array, is_bare: false, ..self }
    }

    fn check(&self, access: Access) -> Result<View> {
        let array = self.array.clone()?;
        // SAFETY: the memory is borrowed with this access, or `from_raw` was promised so. Each call drops its view.
        unsafe { View::with_strides(array, self.strides, access, &mut KnownMemory::default()) }
    }

    /// For a call that takes no strides.
    fn check_dense(&self, access: Access) -> Result<View> {
        if self.strides.is_some() {
            bail!(InvalidArgument, "this call takes only dense arrays, with no strides");
        }
        self.check(access)
    }

    /// Whether checking it takes long enough for the keeper to answer meanwhile.
    pub fn is_worth_asking_ahead(&self) -> bool {
        (self.tree.as_ref())
            .is_some_and(|tree| tree.outline().structure.array_count() >= MIN_LEAVES_TO_ASK_AHEAD)
    }

    /// With the array's own stream, if it has one.
    pub fn options(&self, options: &model::Options) -> model::Options {
        let own = if self.stream.is_named() { self.stream } else { options.stream };
        model::Options { stream: self.tree.as_ref().map_or(own, |tree| tree.stream(own)), ..*options }
    }
}

impl<'a> Source<'a> {
    /// An array anywhere in this process. `strides` are in elements, one for each dimension, and may be negative
    /// or 0. With none it is dense.
    ///
    /// # Safety
    /// If the array is memory of this process, it stays allocated for `'a`, and only GPU work that was queued before
    /// a call writes to it during that call. Any other address is refused.
    pub unsafe fn from_raw(array: RawArray, strides: Option<&'a [i64]>) -> Self {
        let fits = strides.is_none_or(|strides| strides.len() == array.layout.shape().len());
        let miscounted = || model::error!(InvalidArgument, "there must be one stride for each dimension");
        Self(Borrowed { strides, ..Borrowed::new(fits.then_some(array).ok_or_else(miscounted)) })
    }

    /// The same elements, in a shape that has as many.
    pub fn with_shape(self, shape: impl AsRef<[usize]>, order: Order) -> Self {
        let shape = Vec::from_iter(shape.as_ref().iter().map(|&extent| extent as u64));
        Self(self.0.with_layout(|own| Layout::new(own.element(), order, shape)))
    }

    /// The same bytes, as an array of any type and shape that has as many.
    pub fn with_layout(self, layout: Layout) -> Self {
        Self(self.0.with_layout(|_| Ok(layout)))
    }

    /// For memory that its owner has lent for `'a`.
    pub(super) fn of_owner(array: Result<RawArray>) -> Self {
        Self(Borrowed::new(array))
    }

    /// The same for a tree.
    pub(super) fn of_owners_tree(tree: Arc<Tree<model::Array>>) -> Self {
        Self(Borrowed::of_tree(BorrowedTree::OfBuffer(tree)))
    }

    pub(super) fn check_value(&self) -> Result<Value> {
        self.0.check_value(Access::Read)
    }

    pub(super) fn check_dense(&self) -> Result<View> {
        self.0.check_dense(Access::Read)
    }
}

impl<'a> Target<'a> {
    /// As [`Source::from_raw`]. No two elements may overlap.
    ///
    /// # Safety
    /// The same, and nothing else reads the elements during a call. They may be given any bits.
    pub unsafe fn from_raw(array: RawArray, strides: Option<&'a [i64]>) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Source::from_raw(array, strides) }.0, PhantomData)
    }

    /// As [`Source::with_shape`].
    pub fn with_shape(self, shape: impl AsRef<[usize]>, order: Order) -> Self {
        Self(Source(self.0).with_shape(shape, order).0, PhantomData)
    }

    /// As [`Source::with_layout`].
    pub fn with_layout(self, layout: Layout) -> Self {
        Self(Source(self.0).with_layout(layout).0, PhantomData)
    }

    /// Where an array lies.
    #[doc(hidden)]
    pub fn raw(&self) -> Result<RawArray> {
        self.0.array.clone().map(RawArray::from)
    }

    pub(super) fn is_tree(&self) -> bool {
        self.0.tree.is_some()
    }

    /// For memory that its owner has lent mutably for `'a`.
    pub(super) fn of_owner(array: Result<RawArray>) -> Self {
        Self(Borrowed::new(array), PhantomData)
    }

    /// Adds the way out, if a result did not fit because it is a bare slice.
    pub(super) fn explain(&self, mut cause: Error) -> Error {
        let own = self.0.array.as_ref().map(|array| format!("the target is {}", array.layout));
        if self.0.is_bare && own.is_ok_and(|own| cause.message.ends_with(&own)) {
            cause.message += ". A slice is a vector of its own type, unless it is given a shape or a layout";
        }
        cause
    }

    /// For a tree that its owner has lent mutably for `'a`.
    pub(super) fn of_owners_tree(tree: Arc<Tree<model::Array>>) -> Self {
        Self(Source::of_owners_tree(tree).0, PhantomData)
    }

    pub(super) fn check_array(&self) -> Result<View> {
        self.0.check(Access::Write)
    }

    pub(super) fn check_value(&self) -> Result<Value> {
        self.0.check_value(Access::Write)
    }

    pub(super) fn check_dense(&self) -> Result<View> {
        self.0.check_dense(Access::Write)
    }
}

impl<'a, 'b: 'a> From<&'a Tree<Source<'b>>> for Source<'a> {
    fn from(tree: &'a Tree<Source<'b>>) -> Self {
        Self(Borrowed::of_tree(BorrowedTree::Sources(tree)))
    }
}

/// What was filled can be read.
impl<'a, 'b: 'a> From<&'a Tree<Target<'b>>> for Source<'a> {
    fn from(tree: &'a Tree<Target<'b>>) -> Self {
        Self(Borrowed::of_tree(BorrowedTree::Targets(tree)))
    }
}

/// It needs the result's paths, in any order. Arrays that are the very same, as tied weights are, are written once.
impl<'a, 'b: 'a> From<&'a mut Tree<Target<'b>>> for Target<'a> {
    fn from(tree: &'a mut Tree<Target<'b>>) -> Self {
        Self(Borrowed::of_tree(BorrowedTree::Targets(tree)), PhantomData)
    }
}

impl Leaf for Source<'_> {
    fn describe(&self) -> Result<(Layout, Place)> {
        self.0.describe()
    }
}

impl Leaf for Target<'_> {
    fn describe(&self) -> Result<(Layout, Place)> {
        self.0.describe()
    }
}

impl Leaf for RawArray {
    fn describe(&self) -> Result<(Layout, Place)> {
        Ok((self.layout.clone(), self.place))
    }
}

macro_rules! host_slices {
    ($($slice:ty $(, const $length:ident)?);*) => {$(
        impl<'a, T: Element $(, const $length: usize)?> From<&'a $slice> for Source<'a> {
            fn from(values: &'a $slice) -> Self {
                Self(Borrowed::vector(values.as_ptr(), values.len(), Place::Host))
            }
        }

        impl<'a, T: Element + Pod $(, const $length: usize)?> From<&'a mut $slice> for Target<'a> {
            fn from(values: &'a mut $slice) -> Self {
                Self(Borrowed::vector(values.as_mut_ptr(), values.len(), Place::Host), PhantomData)
            }
        }
    )*};
}
host_slices!([T]; Vec<T>; [T; N], const N);

// A call is complete when it returns, so cudarc has nothing to record after it.
macro_rules! device_sources {
    ($($slice:ty),*) => {$(
        impl<'a, T: Element> From<&'a $slice> for Source<'a> {
            fn from(slice: &'a $slice) -> Self {
                let stream = DeviceSlice::stream(slice);
                Self(Borrowed::on_gpu::<T>(slice.device_ptr(stream).0, slice.len(), stream))
            }
        }
    )*};
}
device_sources!(CudaSlice<T>, CudaView<'_, T>, CudaViewMut<'_, T>);

macro_rules! device_targets {
    ($($slice:ty),*) => {$(
        impl<'a, T: Element + Pod> From<&'a mut $slice> for Target<'a> {
            fn from(slice: &'a mut $slice) -> Self {
                let (stream, length) = (DeviceSlice::stream(slice).clone(), slice.len());
                Self(Borrowed::on_gpu::<T>(slice.device_ptr_mut(&stream).0, length, &stream), PhantomData)
            }
        }
    )*};
}
device_targets!(CudaSlice<T>, CudaViewMut<'_, T>);
