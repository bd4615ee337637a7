//! Giving a value: an array, or Python's containers around a tree's leaves.

use std::sync::Arc;

use gpuferry::{Layout, Leaf, Node, Place, Step, Tree};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};

use crate::arguments::Any;
use crate::array::Array;
use crate::call::{Outcome, invalid};
use crate::callback::{call, python};
use crate::memory::{Elements, Owner, Value};
use crate::number;
use crate::take::{ORDERED_DICT, TUPLE, at};

/// Whether the node arrives as one of Python's own numbers.
pub fn is_number<A>(tree: &Tree<A>, node: usize) -> bool {
    matches!(tree.node(node), Node::Number(_)) && tree.layout(node).is_some_and(|(it, _)| number::fits(it))
}

/// The nodes that are arrays or numbers.
pub fn array_nodes<A>(tree: &Tree<A>) -> impl Iterator<Item = usize> {
    (0..tree.node_count()).filter(|&node| tree.layout(node).is_some())
}

/// A result that owns its memory, with `Array` leaves.
pub fn owned<'py>(py: Python<'py>, result: Value<gpuferry::Array>) -> Outcome<Any<'py>> {
    match result {
        Value::Array(array) => new_array(py, array),
        Value::Tree(tree) => {
            let (tree, leaves) = owned_leaves(py, tree)?;
            assemble(py, &tree, leaves, Sparse::For(None))
        }
    }
}

type Layouts = Tree<(Layout, Place)>;

pub fn owned_leaves(py: Python, tree: Tree<gpuferry::Array>) -> Outcome<(Layouts, Vec<Any>)> {
    let layouts = tree.map(|_, array| array.describe())?;
    let leaf = |(node, array): (usize, gpuferry::Array)| match is_number(&layouts, node) {
        // SAFETY: the array is alive, and a number lies on the host.
        true => Ok(unsafe { number::read(py, &array.raw()?.into()) }?),
        false => new_array(py, array),
    };
    let leaves = array_nodes(&layouts).zip(tree.into_arrays()).map(leaf).collect::<Outcome<_>>()?;
    Ok((layouts, leaves))
}

fn new_array(py: Python, array: gpuferry::Array) -> Outcome<Any> {
    Ok(Array::new(Owner::Result(array), false)?.into_bound_py_any(py)?)
}

/// The tree in a buffer, with `Array` leaves on its memory. If it is to be written, its numbers are arrays too.
pub fn in_place<'py>(py: Python<'py>, whole: &Arc<Owner>, is_read_only: bool) -> Outcome<Any<'py>> {
    let tree = whole.buffer().ok_or_else(|| invalid("it is no buffer"))?.raw_tree()?;
    let leaf = |(node, elements): (usize, Elements)| match is_read_only && is_number(&tree, node) {
        // SAFETY: the buffer is open, and a number lies on the host.
        true => Ok(unsafe { number::read(py, &elements) }?),
        false => Ok(Array::new(Owner::Within(whole.clone(), elements), is_read_only)?.into_bound_py_any(py)?),
    };
    let arrays = tree.arrays().iter().cloned().map(Elements::from);
    let leaves = array_nodes(&tree).zip(arrays).map(leaf).collect::<Outcome<_>>()?;
    assemble(py, &tree, leaves, if is_read_only { Sparse::For(None) } else { Sparse::Parts })
}

/// What a sparse array arrives as.
#[derive(Clone, Copy)]
pub enum Sparse<'a, 'py> {
    /// What suits this framework, or with none its own class.
    For(Option<&'a Any<'py>>),
    /// A dict of its shape, indices and values.
    Parts,
}

/// `leaves` stand for the tree's arrays and numbers, in their order.
pub fn assemble<'py, A>(
    py: Python<'py>,
    tree: &Tree<A>,
    mut leaves: Vec<Any<'py>>,
    sparse: Sparse<'_, 'py>,
) -> Outcome<Any<'py>> {
    // A tuple needs its items first, and each node comes after its parent.
    let mut children = vec![Vec::new(); tree.node_count()];
    for node in (0..tree.node_count()).rev() {
        let own = std::mem::take(&mut children[node]).into_iter().rev();
        let made = match tree.node(node) {
            Node::Array(_) | Node::Number(_) => leaves.pop().expect("there is one for each"),
            Node::Text(text) => PyString::new(py, text).into_any(),
            Node::Nothing => py.None().into_bound(py),
            Node::Map if tree.class(node) == ORDERED_DICT => {
                fill_map(call(python!(py, "collections", "OrderedDict"), ())?, own)?
            }
            Node::Map => fill_map(PyDict::new(py).into_any(), own)?,
            Node::List(shape) => {
                let items = Vec::from_iter(own.map(|(_, item)| item));
                match shape.iter().filter(|&&extent| extent != 1).count() {
                    2.. if !items.is_empty() => nest(py, &items, shape, 0, 1)?,
                    _ if tree.class(node) == TUPLE => PyTuple::new(py, items)?.into_any(),
                    _ => PyList::new(py, items)?.into_any(),
                }
            }
            Node::Sparse(shape) => {
                let parts = fill_map(PyDict::new(py).into_any(), own)?;
                parts.set_item("shape", PyTuple::new(py, shape)?)?;
                match sparse {
                    Sparse::Parts => parts,
                    Sparse::For(to) => {
                        call(python!(py, "gpuferry._sparse", "build"), (parts, tree.class(node), to))
                            .map_err(|cause| at(tree, node, cause.into()))?
                    }
                }
            }
        };
        match tree.parent(node) {
            Some((parent, step)) => children[parent].push((step, made)),
            None => return Ok(made),
        }
    }
    unreachable!("a tree has a root")
}

fn fill_map<'a, 'py>(map: Any<'py>, items: impl Iterator<Item = (Step<'a>, Any<'py>)>) -> PyResult<Any<'py>> {
    for (step, item) in items {
        match step {
            Step::Name(name) => map.set_item(name, item),
            Step::Index(index) => map.set_item(index, item),
        }?;
    }
    Ok(map)
}

/// Lists within lists, from items in column-major order.
fn nest<'py>(
    py: Python<'py>,
    items: &[Any<'py>],
    shape: &[u64],
    first: usize,
    stride: usize,
) -> PyResult<Any<'py>> {
    let Some((&extent, others)) = shape.split_first() else { return Ok(items[first].clone()) };
    let row = |index| nest(py, items, others, first + index * stride, stride * extent as usize);
    Ok(PyList::new(py, (0..extent as usize).map(row).collect::<PyResult<Vec<_>>>()?)?.into_any())
}
