//! The arrays that the package gives out: results, and buffers to publish with no copy.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpuferry::{Device, Layout, Options, Order, Place, Source, Target, Type};
use pyo3::exceptions::{PyAttributeError, PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyBytes, PyCapsule, PyComplex, PyDict, PyInt, PyIterator, PyTuple};

use crate::arguments::{self, Any, Flag, ORDERS, device_name, word_for};
use crate::call::{Outcome, detached, invalid, named};
use crate::callback::{call, python};
use crate::capture::sparing_capture;
use crate::memory::{Elements, Owner};
use crate::{dlpack, dtypes};

/// A dense array, for `from_dlpack` of PyTorch, CuPy, JAX or NumPy, which copy nothing.
///
/// Its memory lasts while this object is open, and while any tensor made from it lives.
/// On a GPU that is ordinary device memory, which peers and NCCL can use and a device reset ends.
/// Once its `__cuda_array_interface__` has been looked at, only dropping it lets go.
///
/// It has no arithmetic or indexing. Comparisons give a NumPy array, so look for one in a list with `is`.
/// `numpy.asarray` downloads its values, and `jax.numpy.asarray` copies them. One of a single element converts to a
/// number. Pickling or copying it copies its values.
#[pyclass(module = "gpuferry", frozen, subclass, dict, weakref)]
pub struct Array {
    layout: Layout,
    place: Place,
    pub is_read_only: bool,
    pub class: &'static str,
    state: Mutex<State>,
}

struct State {
    /// `None` once it is closed.
    owner: Option<Arc<Owner>>,
    /// Whoever took the address from `__cuda_array_interface__` keeps only this object, so closing leaves this.
    addressed: Option<Arc<Owner>>,
    /// For an open buffer that holds a tree: the containers, with `Array` leaves.
    tree: Option<Py<PyAny>>,
}

impl Array {
    pub fn new(owner: Owner, is_read_only: bool) -> Outcome<Self> {
        let Elements { layout, place, .. } = owner.elements()?;
        Ok(Self::over(Arc::new(owner), layout, place, is_read_only))
    }

    /// A buffer of so many bytes, which are reached only through `tree`.
    pub fn of_tree(owner: Arc<Owner>, layout: Layout, place: Place, tree: Any) -> Self {
        let array = Self::over(owner, layout, place, false);
        array.state().tree = Some(tree.unbind());
        array
    }

    pub fn tree<'py>(&self, py: Python<'py>) -> Option<Any<'py>> {
        self.state().tree.as_ref().map(|tree| tree.bind(py).clone())
    }

    fn over(owner: Arc<Owner>, layout: Layout, place: Place, is_read_only: bool) -> Self {
        let state = Mutex::new(State { owner: Some(owner), addressed: None, tree: None });
        Self { layout, place, is_read_only, class: "Array", state }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// While the result is held, no other thread's `close` frees the memory.
    pub fn owner(&self) -> Outcome<Arc<Owner>> {
        self.state().owner.clone().ok_or_else(|| invalid(format!("the {} is closed", self.class)))
    }

    pub fn open(&self) -> Outcome<(Arc<Owner>, Elements)> {
        let owner = self.owner()?;
        let elements = Elements { layout: self.layout.clone(), ..owner.elements()? };
        Ok((owner, elements))
    }

    fn copy_to(&self, py: Python, place: Place) -> Outcome<Self> {
        let (_owner, elements) = self.open()?;
        // SAFETY: the owner is kept until the copy is made.
        let source = unsafe { elements.source() };
        Self::new(Owner::Result(detached(py, || gpuferry::Array::copy_of(source, place))?), false)
    }

    /// The one element as a Python number, for a conversion that otherwise raises `Refusal`.
    fn item<'py, Refusal: pyo3::PyTypeInfo>(this: &Bound<'py, Self>, conversion: &str) -> PyResult<Any<'py>> {
        match this.get().layout.element_count() {
            1 => this.call_method0("__array__")?.call_method0("item"),
            count => Err(PyErr::new::<Refusal, _>(format!(
                "{conversion}() needs an array of one element, and this has {count}. Make a tensor of it, with to= or from_dlpack"
            ))),
        }
    }
}

/// Dropping a buffer waits for its GPU, so other threads get the GIL meanwhile.
fn let_go(py: Python, owner: Option<Arc<Owner>>) {
    match owner.and_then(Arc::into_inner) {
        Some(Owner::Within(whole, _)) => let_go(py, Some(whole)),
        Some(Owner::Buffer(buffer)) => py.detach(|| drop(buffer)),
        _ => {}
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        let State { owner, addressed, .. } = &mut *self.state();
        Python::try_attach(|py| [owner, addressed].map(|owner| let_go(py, owner.take())));
    }
}

#[pymethods]
impl Array {
    /// From `import_array`, the ticket that was read.
    #[classattr]
    fn ticket() -> Option<String> {
        None
    }

    /// From `collect`, the number of additions.
    #[classattr]
    fn count() -> Option<u64> {
        None
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout.shape())
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.layout.shape().len()
    }

    /// The name of the type in NumPy or `ml_dtypes`.
    #[getter]
    fn dtype(&self) -> &'static str {
        dtypes::name_of(self.layout.element())
    }

    /// How the elements lie in memory: "C" or "F". The indices don't depend on it.
    #[getter]
    fn order(&self) -> &'static str {
        word_for(self.layout.order(), &ORDERS)
    }

    /// Either "cpu" or "cuda:N".
    #[getter]
    fn device(&self) -> String {
        device_name(self.place)
    }

    /// Lets go of the memory. Tensors that were made from this array stay valid.
    fn close(&self, py: Python) {
        let tree = self.state().tree.take();
        drop(tree);
        let owner = self.state().owner.take();
        let_go(py, owner);
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python, _exception: &Bound<PyTuple>) {
        self.close(py);
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::device_of(self.place)
    }

    /// The library's work is complete, so the consumer's stream has nothing to wait for.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        #[allow(unused_variables)] stream: Option<&Any>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, u32)>,
        copy: Option<Flag>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        named(py, "from_dlpack", || {
            let place = match dl_device {
                None => self.place,
                Some((dlpack::CPU, _)) => Place::Host,
                Some((dlpack::CUDA, ordinal)) => Place::Gpu(ordinal),
                Some((other, _)) => {
                    Err(PyBufferError::new_err(format!("gpuferry can't copy to DLPack device type {other}")))?
                }
            };
            let ((owner, elements), flags) = match copy {
                Some(Flag(false)) | None if place == self.place => {
                    (self.open()?, if self.is_read_only { dlpack::READ_ONLY } else { 0 })
                }
                Some(Flag(false)) => {
                    let device = self.device();
                    Err(PyBufferError::new_err(format!(
                        "the array is on {device}, and can't leave it without a copy"
                    )))?
                }
                _ => (self.copy_to(py, place)?.open()?, dlpack::IS_COPIED),
            };
            let flags = max_version.is_some_and(|(major, _)| major >= 1).then_some(flags);
            Ok(dlpack::make_capsule(py, owner, &elements, flags)?)
        })
    }

    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let typestr = dtypes::typestr(self.layout.element())
            .filter(|_| self.place != Place::Host)
            .ok_or_else(|| {
                let (dtype, device) = (self.dtype(), self.device());
                PyAttributeError::new_err(format!(
                    "a {dtype} array on {device} has no __cuda_array_interface__"
                ))
            })?;
        if self.state().owner.is_none() {
            return Err(PyAttributeError::new_err("a closed array has no __cuda_array_interface__"));
        }
        let (owner, elements) = named(py, "__cuda_array_interface__", || self.open())?;
        self.state().addressed = Some(owner);
        let in_bytes = |stride: i64| stride.wrapping_mul(self.layout.element().size_bytes() as i64);
        let strides = PyTuple::new(py, dlpack::dense_strides(&self.layout).into_iter().map(in_bytes))?;
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", typestr)?;
        interface.set_item("shape", self.shape(py)?)?;
        interface.set_item("strides", (self.layout.order() == Order::ColumnMajor).then_some(strides))?;
        // PyTorch refuses a read-only array here, though it takes one by DLPack.
        interface.set_item("data", (elements.address, false))?;
        interface.set_item("stream", py.None())?;
        Ok(interface)
    }

    /// For `numpy.asarray`, which downloads an array that is on a GPU.
    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Any<'py>>,
        copy: Option<Flag>,
    ) -> PyResult<Any<'py>> {
        let copy = copy.map(|Flag(copy)| copy);
        if self.place != Place::Host && copy == Some(false) {
            let device = self.device();
            return Err(PyValueError::new_err(format!(
                "the array is on {device}, and can't leave it without a copy"
            )));
        }
        named(py, "asarray", || {
            let downloaded =
                (self.place != Place::Host).then(|| self.copy_to(py, Place::Host)).transpose()?;
            let on_host = downloaded.as_ref().unwrap_or(self);
            // NumPy takes the types that it lacks as their bits.
            let element = match self.layout.element() {
                known if dtypes::typestr(known).is_some() => known,
                Type::Bf16 => Type::U16,
                _ => Type::U8,
            };
            let layout = Layout::new(element, self.layout.order(), self.layout.shape())?;
            let bits = Self::over(on_host.owner()?, layout, Place::Host, on_host.is_read_only);
            let copy = copy.filter(|_| downloaded.is_none());
            Ok(call(python!(py, "gpuferry._frameworks", "to_numpy"), (bits, self.dtype(), dtype, copy))?)
        })
    }

    /// JAX would otherwise take the address from `__cuda_array_interface__`, and not keep this object.
    fn __jax_array__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        call(python!(this.py(), "gpuferry._frameworks", "to_jax"), (this,))
    }

    fn __len__(&self) -> PyResult<usize> {
        let first = self
            .layout
            .shape()
            .first()
            .ok_or_else(|| PyTypeError::new_err("an array of no dimensions has no len()"))?;
        Ok(*first as usize)
    }

    /// Over NumPy's rows. pandas takes what can't be iterated for one object.
    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyIterator>> {
        this.call_method0("__array__")?.try_iter()
    }

    fn __format__<'py>(this: &Bound<'py, Self>, specification: &str) -> PyResult<Any<'py>> {
        match specification {
            "" => this.str().map(Bound::into_any),
            _ => Self::item::<PyTypeError>(this, "format")?.call_method1("__format__", (specification,)),
        }
    }

    fn __bool__(this: &Bound<Self>) -> PyResult<bool> {
        Self::item::<PyValueError>(this, "bool")?.is_truthy()
    }

    fn __int__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        this.py().get_type::<PyInt>().call1((Self::item::<PyTypeError>(this, "int")?,))
    }

    fn __float__(this: &Bound<Self>) -> PyResult<f64> {
        Self::item::<PyTypeError>(this, "float")?.extract()
    }

    fn __complex__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        this.py().get_type::<PyComplex>().call1((Self::item::<PyTypeError>(this, "complex")?,))
    }

    /// Element by element, as a NumPy array.
    fn __richcmp__<'py>(
        this: &Bound<'py, Self>,
        other: &Any<'py>,
        comparison: CompareOp,
    ) -> PyResult<Any<'py>> {
        match other.is_none() {
            true => Ok(this.py().NotImplemented().into_bound(this.py())),
            false => {
                let name = ["lt", "le", "eq", "ne", "gt", "ge"][comparison as usize];
                call(python!(this.py(), "gpuferry._frameworks", "compare"), (this, other, name))
            }
        }
    }

    fn __hash__(this: &Bound<Self>) -> usize {
        this.as_ptr() as usize >> 4
    }

    /// By value.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<impl IntoPyObject<'py> + use<'py>> {
        let (py, own) = (this.py(), this.get());
        let bytes = PyBytes::new_with(py, own.layout.size_bytes(), |bytes| {
            named(py, "pickle", || {
                let (_owner, elements) = own.open()?;
                // SAFETY: the owner is kept until the copy is made.
                let (source, target) =
                    (unsafe { elements.source() }, Target::from(bytes).with_layout(own.layout.clone()));
                detached(py, || gpuferry::copy(target, source, &Options::new()))
            })
        })?;
        let arguments = (bytes, own.dtype(), own.shape(py)?, own.order(), own.device());
        Ok((python!(py, "gpuferry._native", "_restore").clone(), arguments, this.getattr("__dict__")?))
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        let closed = if self.state().owner.is_none() { ", closed" } else { "" };
        Ok(format!(
            "<gpuferry.{} {} {} on {}{closed}>",
            self.class,
            self.dtype(),
            self.shape(py)?,
            self.device()
        ))
    }
}

/// Unpickles an array: on a GPU of the same ordinal if there is one, else on GPU 0, else on the host.
#[pyfunction(name = "_restore")]
pub fn restore(
    py: Python,
    bytes: &[u8],
    dtype: &str,
    shape: Vec<u64>,
    order: &Any,
    device: &Any,
) -> PyResult<Array> {
    named(py, "unpickle", || {
        let layout = Layout::new(dtypes::named(dtype)?, arguments::choice(order, &ORDERS, "order")?, shape)?;
        let (source, former) = (Source::from(bytes).with_layout(layout), arguments::place(device)?);
        let array = detached(py, || {
            let ordinals = if let Place::Gpu(ordinal) = former { vec![ordinal, 0] } else { Vec::new() };
            let ordinal = ordinals.into_iter().find(|&ordinal| Device::get(ordinal).is_ok());
            gpuferry::Array::copy_of(source, ordinal.map_or(Place::Host, Place::Gpu))
        })?;
        Array::new(Owner::Result(array), false)
    })
}

/// Frees the GPU memory of dropped results, once the work on their GPUs is done.
///
/// Dropping a result makes no CUDA call, so its memory goes to a cache. Each call that moves data trims that to 64
/// results for each GPU, and to 1 GiB or a sixteenth of its memory, whichever is less. A call that makes a new result
/// spares the last one that was dropped. The cache is freed before any call of this process runs out of memory.
#[pyfunction]
pub fn empty_cache(py: Python) -> PyResult<()> {
    sparing_capture(py, || py.detach(gpuferry::empty_cache))
}
