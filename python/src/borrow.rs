//! The caller's arrays, for the length of a call. `_inputs.py` knows those that are not plain DLPack.

use std::sync::Arc;

use gpuferry::unstable::SliceAhead;
use gpuferry::{Layout, Options, Order, Place, Space, inspect_pointer};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use crate::arguments::{Any, Stream};
use crate::array::Array;
use crate::call::{Outcome, detached, invalid};
use crate::callback::{call, python};
use crate::dlpack::{Exchanged, Exchanger, read_capsule};
use crate::dtypes;
use crate::memory::{Elements, Owner};
use crate::number::Number;

/// Finds where arrays lie, and keeps their memory until it is dropped.
pub struct Borrower<'py> {
    /// The stream that the call must follow.
    pub stream: Stream,
    pub is_target: bool,
    /// For targets that only stand in for the caller's: what to call once they are filled.
    pub write_backs: Vec<Any<'py>>,
    /// The targets whose autograd must hear that they changed.
    pub tensors: Vec<Any<'py>>,
    /// For a call that will fill its targets from this space at once. Walking a tree takes about as long as getting
    /// a time slice of the GPU, so the first leaf on one asks for that.
    pub reads_from: Option<Arc<Space>>,
    slice: Option<SliceAhead>,
    keepers: Vec<Keeper<'py>>,
    /// A tree has many arrays of a few classes.
    classes: Vec<(Bound<'py, PyType>, Protocol<'py>)>,
}

#[expect(dead_code, reason = "each keeps the memory until it is dropped")]
enum Keeper<'py> {
    Own(Arc<Owner>),
    Exchanged(Exchanged),
    Object(Any<'py>),
    Number(Number),
}

/// How the arrays of one class give their memory with no Python code.
enum Protocol<'py> {
    /// PyTorch conjugates and negates by setting a flag, which DLPack lacks. These methods tell.
    Exchange {
        exchanger: Exchanger,
        is_conj: Option<Any<'py>>,
        is_neg: Option<Any<'py>>,
        is_torch: bool,
    },
    /// Its `__dlpack__` refuses all that needs care, but for unaligned arrays.
    Numpy(Any<'py>),
    None,
}

/// As `_inputs.Memory`.
#[derive(FromPyObject)]
struct Memory {
    address: usize,
    dtype: String,
    shape: Vec<u64>,
    strides: Option<Vec<i64>>,
    is_cuda: bool,
    stream: Option<usize>,
}

impl<'py> Borrower<'py> {
    pub fn new(stream: Stream, is_target: bool) -> Self {
        let (write_backs, tensors, keepers, classes) = Default::default();
        Self { stream, is_target, write_backs, tensors, reads_from: None, slice: None, keepers, classes }
    }

    pub fn reserve(&mut self, array_count: usize) {
        self.keepers.reserve(array_count);
        self.tensors.reserve(if self.is_target { array_count } else { 0 });
    }

    /// To be told of each array in a tree.
    pub fn note_leaf(&mut self, py: Python, place: Place) -> Outcome<()> {
        if let Place::Gpu(ordinal) = place
            && let Some(space) = self.reads_from.take()
        {
            let stream = self.stream;
            self.slice = detached(py, || Ok(space.ask_slice_ahead(ordinal, &stream.on(Options::new()))))?;
        }
        Ok(())
    }

    fn what(&self) -> &'static str {
        if self.is_target { "out" } else { "the array" }
    }

    pub fn array(&mut self, array: &Any<'py>) -> Outcome<Elements> {
        self.common_array(array)?.map_or_else(|| self.other_array(array), Ok)
    }

    pub fn number(&mut self, number: Number) -> Elements {
        let elements = number.elements();
        self.keepers.push(Keeper::Number(number));
        elements
    }

    /// `None` unless it is an ordinary array of this package, NumPy or a framework with a table of C functions.
    pub fn common_array(&mut self, array: &Any<'py>) -> Outcome<Option<Elements>> {
        let (py, what, is_target) = (array.py(), self.what(), self.is_target);
        let known = self.classes.iter().position(|(class, _)| class.as_type_ptr() == array.get_type_ptr());
        if known.is_none() {
            const MAX_CLASSES: usize = 16;
            self.classes.truncate(MAX_CLASSES - 1);
            self.classes.push((array.get_type(), Protocol::of(&array.get_type())?));
        }
        let at = known.unwrap_or(self.classes.len() - 1);
        let (elements, keeper) = match &mut self.classes[at].1 {
            Protocol::Exchange { exchanger, is_conj, is_neg, is_torch } => {
                let Some(exchanged) = exchanger.borrow(array, self.stream) else { return Ok(None) };
                let elements = exchanged.elements(what, is_target)?;
                let has =
                    |flag: Option<&Any<'py>>| flag.map_or(Ok(false), |it| call(it, (array,))?.is_truthy());
                let is_complex = dtypes::is_complex(elements.layout.element());
                if has(is_conj.as_ref().filter(|_| is_complex))? || has(is_neg.as_ref())? {
                    return Ok(None);
                }
                if is_target && *is_torch {
                    if array.getattr(intern!(py, "requires_grad"))?.is_truthy()? {
                        call(python!(py, "gpuferry._inputs", "check_out"), (array,))?;
                    }
                    self.tensors.push(array.clone());
                }
                (elements, Keeper::Exchanged(exchanged))
            }
            Protocol::Numpy(to_capsule) => {
                let capsule = match call(to_capsule, (array,)) {
                    Err(cause) if cause.is_instance_of::<pyo3::exceptions::PyException>(py) => {
                        return Ok(None);
                    }
                    other => other?,
                };
                match read_capsule(&capsule, what, is_target) {
                    Ok(elements) if elements.address % elements.layout.element().size_bytes() == 0 => {
                        (elements, Keeper::Object(capsule))
                    }
                    _ => return Ok(None),
                }
            }
            Protocol::None => match array.cast::<Array>().map(Bound::get) {
                Ok(own) if is_target && own.is_read_only => return Err(invalid("out is read-only")),
                Ok(own) => own.open().map(|(owner, elements)| (elements, Keeper::Own(owner)))?,
                Err(_) => return Ok(None),
            },
        };
        self.keepers.push(keeper);
        Ok(Some(elements))
    }

    /// It says why, if this is no array.
    pub fn other_array(&mut self, array: &Any<'py>) -> Outcome<Elements> {
        let (py, what, is_target) = (array.py(), self.what(), self.is_target);
        if is_target && call(python!(py, "gpuferry._inputs", "check_out"), (array,))?.is_truthy()? {
            self.tensors.push(array.clone());
        }
        let adapted =
            call(python!(py, "gpuferry._inputs", "adapt"), (array, self.stream.0, what, is_target))?;
        let (found, write_back): (Any, Option<Any>) = adapted.extract()?;
        self.write_backs.extend(write_back);
        self.keepers.push(Keeper::Object(found.clone()));
        if !found.is_instance_of::<PyTuple>() {
            return read_capsule(&found, what, is_target);
        }
        let Memory { address, dtype, shape, strides, is_cuda, stream } = found.extract()?;
        // A bad address is left for the call to explain.
        let on_gpu = || inspect_pointer(address as *const _).map_or(Place::Gpu(0), |memory| memory.place);
        let place = if is_cuda { on_gpu() } else { Place::Host };
        if stream.is_some_and(|own| own != self.stream.0) {
            self.stream = Stream::default();
        }
        Ok(Elements {
            address,
            place,
            layout: Layout::new(dtypes::named(&dtype)?, Order::RowMajor, shape)?,
            strides,
        })
    }
}

impl<'py> Protocol<'py> {
    fn of(class: &Bound<'py, PyType>) -> PyResult<Self> {
        let py = class.py();
        let imported = |module, name| match python!(py, "sys", "modules").get_item(module) {
            Ok(module) => module.getattr_opt(name),
            Err(_) => Ok::<_, PyErr>(None),
        };
        let is =
            |module, name| imported(module, name).map(|found| found.is_some_and(|found| found.is(class)));
        if is(intern!(py, "numpy"), intern!(py, "ndarray"))? {
            return Ok(class.getattr_opt(intern!(py, "__dlpack__"))?.map_or(Self::None, Self::Numpy));
        }
        if !class.hasattr(intern!(py, "__dlpack_c_exchange_api__"))? {
            return Ok(Self::None);
        }
        // A subclass may mean something else by the same memory, or have none. A parameter is known not to.
        let tensor = imported(intern!(py, "torch"), intern!(py, "Tensor"))?;
        let is_torch = tensor.as_ref().is_some_and(|tensor| tensor.is(class))
            || (tensor.is_some() && is(intern!(py, "torch.nn"), intern!(py, "Parameter"))?);
        let Some(exchanger) = Exchanger::of(tensor.as_ref().filter(|_| is_torch).unwrap_or(class))? else {
            return Ok(Self::None);
        };
        let (is_conj, is_neg) =
            (class.getattr_opt(intern!(py, "is_conj"))?, class.getattr_opt(intern!(py, "is_neg"))?);
        Ok(Self::Exchange { exchanger, is_conj, is_neg, is_torch })
    }
}
