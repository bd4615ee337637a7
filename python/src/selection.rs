//! The keywords that say which part of a value is read, and how values are folded.

use gpuferry::{Op, Options, Slice, Step, Tree, Type};
use pyo3::exceptions::PyOverflowError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyList, PySlice, PyString, PyTuple};

use crate::arguments::{self, Any, OPERATIONS, Stream};
use crate::call::{Outcome, invalid, wrong_type};
use crate::callback::{call, python};
use crate::dtypes;
use crate::memory::{Elements, Value};
use crate::take::{Taken, step};

/// What the options of a fold borrow.
pub struct Folding {
    pub op: Op,
    operations: Option<Tree<Elements>>,
    element: Option<Type>,
    weights: Option<Vec<f64>>,
    /// The tiles' positions, and the result's shape.
    tiles: Option<(Vec<u64>, Vec<u64>)>,
}

impl Folding {
    /// `op` is a name, or a tree of them. The default is a sum.
    pub fn new(op: Option<&Any>, dtype: Option<&Any>) -> Outcome<Self> {
        let by_name = |op| arguments::choice(op, &OPERATIONS, "op").map(|op| (op, None));
        let (op, operations) = match op {
            None => (Op::Sum, None),
            Some(op) if op.is_instance_of::<PyString>() => by_name(op)?,
            Some(op) if !call(python!(op.py(), "gpuferry._trees", "is_container"), (op,))?.is_truthy()? => {
                by_name(op)?
            }
            Some(op) => match Taken::source(op, Stream::default())?.value {
                Value::Tree(tree) => (Op::ByBranch, Some(tree)),
                Value::Array(_) => by_name(op)?,
            },
        };
        Ok(Self { op, operations, element: dtype.map(dtypes::of).transpose()?, weights: None, tiles: None })
    }

    pub fn with_weights(self, weights: Option<&Any>) -> Outcome<Self> {
        let convert = |weights| sequence(weights, "weights")?.iter().map(weight).collect::<Outcome<_>>();
        Ok(Self { weights: weights.map(convert).transpose()?, ..self })
    }

    pub fn with_tiles(self, at: Option<&Any>, shape: Option<&Any>, key_count: usize) -> Outcome<Self> {
        let Some(at) = at else {
            return shape
                .map_or(Ok(self), |_| Err(invalid("shape is that of a tiled result, so give at with it")));
        };
        let positions = sequence(at, "at")?;
        if positions.len() != key_count {
            return Err(invalid(format!("at has {} positions for {key_count} keys", positions.len())));
        }
        let positions = positions.iter().map(|position| counts(position, "an index in at"));
        let positions = positions.collect::<Outcome<Vec<_>>>()?;
        if let Some(pair) = positions.windows(2).find(|pair| pair[0].len() != pair[1].len()) {
            return Err(invalid(format!("at has {:?} and {:?}, which differ in length", pair[0], pair[1])));
        }
        let shape = shape.map(|shape| counts(shape, "an extent")).transpose()?;
        Ok(Self { tiles: Some((positions.concat(), shape.unwrap_or_default())), ..self })
    }

    pub fn on<'a>(&'a self, mut options: Options<'a>) -> Options<'a> {
        options = self.operations.iter().fold(options, Options::operations);
        options = self.element.into_iter().fold(options, Options::element);
        options = self.weights.as_deref().into_iter().fold(options, Options::weights);
        self.tiles.iter().fold(options, |options, (at, shape)| options.tiles(at, shape))
    }
}

pub fn weight(value: &Any) -> Outcome<f64> {
    match value.extract::<f64>() {
        Err(cause) if cause.is_instance_of::<PyOverflowError>(value.py()) => Ok(f64::INFINITY),
        weight => weight.map_err(|_| wrong_type("a weight", "a real number", value)),
    }
}

/// The items of something that has them in an order.
fn sequence<'py>(value: &Any<'py>, what: &str) -> Outcome<Vec<Any<'py>>> {
    let items = call(python!(value.py(), "gpuferry._inputs", "in_order"), (value,))?;
    items.extract().map_err(|_: PyErr| wrong_type(what, "a sequence with one item for each key", value))
}

/// From an iterable of integers that are not negative, or one.
pub fn counts(value: &Any, what: &str) -> Outcome<Vec<u64>> {
    let items =
        value.try_iter().map_or_else(|_| Ok(vec![value.clone()]), Iterator::collect::<PyResult<_>>)?;
    items.iter().map(|item| arguments::integer(item, what, 0)).collect()
}

/// The keys of a path: a tuple or a list of them, or one.
pub fn path_keys<'py>(path: Option<&Any<'py>>) -> Outcome<Vec<Any<'py>>> {
    Ok(match path {
        Some(path) if path.is_instance_of::<PyTuple>() || path.is_instance_of::<PyList>() => {
            path.extract()?
        }
        path => Vec::from_iter(path.cloned()),
    })
}

pub fn path<'a>(keys: &'a [Any]) -> Outcome<Vec<Step<'a>>> {
    keys.iter().map(|key| step(key, "a step of path")).collect()
}

/// From what NumPy calls a basic index.
pub fn part(index: &Any) -> Outcome<Vec<Slice>> {
    match index.cast::<PyTuple>() {
        Ok(axes) => axes.iter().map(|axis| slice(&axis)).collect(),
        Err(_) => Ok(vec![slice(index)?]),
    }
}

fn slice(axis: &Any) -> Outcome<Slice> {
    let py = axis.py();
    let index = |value: &Any| match value.extract::<i64>() {
        Err(cause) if cause.is_instance_of::<PyOverflowError>(py) => {
            Ok(if value.lt(0)? { -i64::MAX } else { i64::MAX })
        }
        index => index.map_err(|_| wrong_type("an index in part", "an integer, a slice, ... or None", value)),
    };
    if axis.is_none() {
        Ok(Slice::NewAxis)
    } else if axis.is_instance_of::<PyEllipsis>() {
        Ok(Slice::Others)
    } else if axis.is_instance_of::<PyBool>() {
        Err(wrong_type("an index in part", "an integer, a slice, ... or None", axis))
    } else if axis.is_instance_of::<PySlice>() {
        let bound =
            |name| Some(axis.getattr(name)?).filter(|it| !it.is_none()).map(|it| index(&it)).transpose();
        let (start, stop) = (bound(intern!(py, "start"))?, bound(intern!(py, "stop"))?);
        Ok(Slice::Clamped(start, stop, bound(intern!(py, "step"))?.unwrap_or(1)))
    } else {
        index(axis).map(Slice::Index)
    }
}
