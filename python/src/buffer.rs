//! Shareable memory, to publish with no copy.

use std::sync::Arc;

use gpuferry::{Layout, Leaf, Options, Order, Place, Tree, Type};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arguments::{self, Any, Flag, Given, ORDERS, Stream};
use crate::array::Array;
use crate::borrow::Borrower;
use crate::call::{Outcome, detached, named, waiting};
use crate::callback::{call, python};
use crate::memory::{Elements, Owner, Value};
use crate::take::Taken;
use crate::{dtypes, give, selection};

/// Shareable memory from `allocate`. Fill it through a tensor, publish it, and reclaim it before the next fill.
#[pyclass(module = "gpuferry", frozen, extends = Array)]
pub struct Buffer;

fn with_buffer<T>(
    this: &Bound<Buffer>,
    name: &str,
    work: impl FnOnce(&gpuferry::Buffer) -> Outcome<T>,
) -> PyResult<T> {
    named(this.py(), name, || {
        work(this.as_super().get().owner()?.buffer().expect("only `allocate` makes a Buffer"))
    })
}

#[pymethods]
impl Buffer {
    /// If it holds a tree: the containers, with an `Array` on its memory for each array and number. Else None.
    #[getter]
    fn tree<'py>(this: &Bound<'py, Self>) -> PyResult<Option<Any<'py>>> {
        with_buffer(this, "tree", |_| Ok(this.as_super().get().tree(this.py())))
    }

    /// Exports the buffer with no copy, once the work on it is done. The export outlives `close`.
    #[pyo3(signature = (name=None, *, replace=Flag(true), lifetime=None, stream=None))]
    #[pyo3(text_signature = "($self, name=None, *, replace=True, lifetime=None, stream=None)")]
    fn publish(
        this: &Bound<Self>,
        name: Option<&Any>,
        replace: Flag,
        lifetime: Option<&Any>,
        stream: Option<&Any>,
    ) -> PyResult<String> {
        with_buffer(this, "publish", |buffer| {
            let options = Stream::new(stream)?.on(arguments::making(replace, lifetime)?);
            let name = arguments::optional_text(name, "the name")?;
            waiting(this.py(), options, |options| buffer.publish(name, options))
                .map(|ticket| ticket.to_string())
        })
    }

    /// Waits until the last ticket is released and its readers are done.
    #[pyo3(signature = (*, timeout=Given(None)), text_signature = "($self, *, timeout=0)")]
    fn reclaim(this: &Bound<Self>, timeout: Given) -> PyResult<()> {
        with_buffer(this, "reclaim", |buffer| {
            waiting(this.py(), Options::new().timeout(arguments::timeout(&timeout)?), |options| {
                buffer.reclaim(options)
            })
        })
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(PyTypeError::new_err(
            "its memory belongs to this process. Export or publish it, and pass the ticket",
        ))
    }
}

/// Shareable memory, whose contents are unspecified.
///
/// In the place of a shape it takes an array, or a tree of arrays or shapes, and makes the like.
/// The buffer's `tree` then has the same containers. An array gives its shape, and its `dtype` and `device` unless you
/// give those. Its values are not copied, so it may be a meta tensor or a `Description`. Tied arrays become two.
/// A tuple of ints is a shape, and so is one int if you give a `dtype`. Any other number keeps its value.
///
/// Letting go of a buffer on a GPU waits for all work there, as `cudaFree` does.
#[pyfunction]
#[pyo3(signature = (shape, dtype=None, device=None, *, order=None, space=None))]
#[pyo3(text_signature = "(shape, dtype=None, device=None, *, order='C', space=None)")]
pub fn allocate<'py>(
    shape: &Any<'py>,
    dtype: Option<&Any<'py>>,
    device: Option<&Any<'py>>,
    order: Option<&Any>,
    space: Option<&Any>,
) -> PyResult<Bound<'py, Buffer>> {
    let py = shape.py();
    named(py, "allocate", || {
        let order = order.map_or(Ok(Order::RowMajor), |order| arguments::choice(order, &ORDERS, "order"))?;
        let unallocated = |node: &Any<'py>| {
            let arguments = (node, dtype, device, node.is(shape));
            let found = call(python!(py, "gpuferry._trees", "to_allocate"), arguments)?;
            let Some((shape, dtype, device)): Option<(Any, Any, Any)> = found.extract()? else {
                return Ok(None);
            };
            let extents = selection::counts(&shape, "an extent")?;
            let layout = Layout::new(dtypes::of(&dtype)?, order, extents)?;
            Ok(Some(Elements { address: 0, place: arguments::place(&device)?, layout, strides: None }))
        };
        let taken = Taken::new(shape, Borrower::new(Stream::default(), false), &unallocated)?;
        let space = arguments::space(py, space)?;
        let mut array = match &taken.value {
            Value::Array(Elements { layout, place, .. }) => {
                let buffer =
                    waiting(py, Options::new(), |options| space.alloc(layout.clone(), *place, options))?;
                Array::new(Owner::from(buffer), false)?
            }
            Value::Tree(tree) => allocate_tree(py, &space, tree)?,
        };
        array.class = "Buffer";
        Ok(Bound::new(py, PyClassInitializer::from(array).add_subclass(Buffer))?)
    })
}

/// Leaves that have memory, as numbers do, keep their values.
fn allocate_tree(py: Python, space: &gpuferry::Space, tree: &Tree<Elements>) -> Outcome<Array> {
    let shapes = tree.map(|_, array| array.describe())?;
    let buffer = waiting(py, Options::new(), |options| space.alloc_tree(&shapes, options))?;
    let rooms = Vec::from_iter(buffer.raw_tree()?.into_arrays().into_iter().map(Elements::from));
    let mut valued = rooms.iter().zip(tree.arrays()).filter(|(_, given)| given.address != 0);
    // SAFETY: the buffer is new, and the caller keeps the tree's memory.
    let copy = |(room, given): (&Elements, &Elements)| unsafe {
        gpuferry::copy(room.target(), given.source(), &Options::new())
    };
    detached(py, || valued.try_for_each(copy))?;
    let size_bytes = rooms.iter().map(|room| room.layout.size_bytes() as u64).sum::<u64>();
    let place =
        rooms.iter().map(|room| room.place).find(|&place| place != Place::Host).unwrap_or(Place::Host);
    let owner = Arc::new(Owner::from(buffer));
    let leaves = give::in_place(py, &owner, false)?;
    Ok(Array::of_tree(owner, Layout::new(Type::U8, Order::RowMajor, [size_bytes])?, place, leaves))
}
