//! The calls that give a value: a new one, or the caller's `out`, filled.

use std::sync::Arc;

use gpuferry::{Key, Layout, Options, Place, Query, Read, Status, Target};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{self, Any, Flag, Given};
use crate::array::Array;
use crate::borrow::Borrower;
use crate::call::{Outcome, detached, invalid, named, waiting, with_request_ahead};
use crate::destination::{Destination, Reading, Ready};
use crate::give;
use crate::memory::{Owner, Value};
use crate::out::Out;
use crate::selection::{self, Folding};
use crate::take;

impl Ready for Read {
    fn placement(&self) -> gpuferry::Result<Value<(Layout, Place)>> {
        match self.describe().tree {
            None => Ok(Value::Array((self.layout(), self.place()))),
            Some(_) => self.layouts().map(Value::Tree),
        }
    }

    fn fill(&mut self, target: Target, options: &Options) -> gpuferry::Result<()> {
        self.fill(target, options)
    }

    fn fill_new(&mut self, options: &Options) -> gpuferry::Result<Value<gpuferry::Array>> {
        match self.describe().tree {
            None => self.fill_new(options).map(Value::Array),
            Some(_) => self.fill_new_tree(options).map(Value::Tree),
        }
    }
}

pub fn read<'py>(py: Python<'py>, query: Query, reading: Reading<'_, 'py>) -> Outcome<Any<'py>> {
    let asks_ahead =
        matches!(&reading.destination, Destination::Out(out) if take::is_worth_asking_ahead(out));
    let ahead = asks_ahead.then(|| reading.space.search_ahead(query, &reading.options)).flatten();
    with_request_ahead(py, ahead, |ahead| {
        walk_and_read(py, query, Reading { options: reading.options.asked_ahead(ahead), ..reading })
    })
}

fn walk_and_read<'py>(py: Python<'py>, query: Query, mut reading: Reading<'_, 'py>) -> Outcome<Any<'py>> {
    let mut borrower = Borrower::new(reading.stream, true);
    if matches!(query, Query::Array(_) | Query::Reduce(..) | Query::Concat(..)) {
        borrower.reads_from = Some(reading.space.clone());
    }
    let mut out = reading.borrow_out_by(borrower)?;
    let result = read_into(py, query, &reading, out.as_mut());
    out.iter().fold(result, |result, out| out.conclude(result))
}

fn read_into<'py>(
    py: Python<'py>,
    query: Query,
    reading: &Reading<'_, 'py>,
    out: Option<&mut Out<'py>>,
) -> Outcome<Any<'py>> {
    let space = &reading.space;
    if let Some(out) = out.as_ref().filter(|out| out.is_plain()) {
        let mut targets = out.targets()?;
        return waiting(py, reading.options, |options| space.read(query, targets.as_target(), options))
            .map(|_| out.given.clone());
    }
    let mut read = waiting(py, reading.options, |options| space.prepare(query, options))?;
    let result = reading.deliver(py, out, &mut read)?;
    match (&reading.destination, query) {
        _ if !result.is_instance_of::<Array>() => {}
        (Destination::New, Query::Array(_)) => {
            result.setattr(intern!(py, "ticket"), read.ticket().to_string())?
        }
        (Destination::New, Query::Collect(..)) => result.setattr(intern!(py, "count"), read.count())?,
        _ => {}
    }
    // Up to here, Ctrl-C leaves the space as it was.
    py.check_signals()?;
    detached(py, || read.commit()).map(|()| result)
}

fn import_in_place<'py>(py: Python<'py>, key: &Key, reading: Reading) -> Outcome<Any<'py>> {
    if reading.has_order || !matches!(reading.destination, Destination::New) {
        return Err(invalid(
            "copy=False leaves the export as it lies, so it takes neither out, to nor order",
        ));
    }
    // Making a tree's Python objects can fail, so a tree is released only after that.
    let (space, mut releases_later) = (&reading.space, false);
    let buffer = waiting(py, reading.options, |options| {
        if !releases_later {
            match space.import(key, &options.refuse_trees(reading.releases)) {
                Err(cause) if reading.releases && cause.status() == Status::Mismatch => releases_later = true,
                other => return other,
            }
        }
        space.import(key, &options.release(false))
    })?;
    let ticket = buffer.ticket();
    let result = match buffer.is_tree() {
        true => give::in_place(py, &Arc::new(Owner::from(buffer)), true)?,
        false => Bound::new(py, Array::new(Owner::from(buffer), true)?)?.into_any(),
    };
    if result.is_instance_of::<Array>() {
        result.setattr(intern!(py, "ticket"), ticket.map(|ticket| ticket.to_string()))?;
    }
    if let Some(ticket) = ticket.filter(|_| releases_later) {
        py.check_signals()?;
        waiting(py, Options::new(), |options| space.release(&ticket.into(), options))?;
    }
    Ok(result)
}

/// A private copy of an export, or of its branch at `path`, or of the box `part` of an array.
///
/// With `after`, a ticket, a name counts only once it points to a newer one.
/// With `copy=False` the export is mapped in place where a route allows, and must not be written to.
/// NumPy honours that, but a write by PyTorch or CuPy crashes the process or ends its CUDA context.
/// A GPU's `export_array` of at most 2 MiB lies in host memory, and is copied even so.
///
/// `path` is a tuple of keys and positions, or just one. A key is taken whole, so "fc.weight" is one step.
/// `part` is an index of integers, slices, `...` and None, as in NumPy.
#[pyfunction]
#[pyo3(signature = (key, *, copy=Flag(true), after=None, path=None, part=None, **options))]
#[pyo3(
    text_signature = "(key, *, out=None, to=None, copy=True, after=None, path=None, part=None, **options)"
)]
pub fn import_array<'py>(
    key: &Any<'py>,
    copy: Flag,
    after: Option<&Any>,
    path: Option<&Any>,
    part: Option<&Any>,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<Any<'py>> {
    let py = key.py();
    named(py, "import_array", || {
        let (path, part) = (selection::path_keys(path)?, part.map(selection::part).transpose()?);
        let path = selection::path(&path)?;
        let (mut reading, key) = (Reading::new(py, 0, options)?, arguments::key(key)?);
        reading.options = arguments::after(reading.options, after)?.path(&path);
        reading.options = part.as_deref().into_iter().fold(reading.options, Options::part);
        if copy.0 { read(py, Query::Array(&key), reading) } else { import_in_place(py, &key, reading) }
    })
}

/// The sum of the exports, element by element, added in the order of the keys.
#[pyfunction]
#[pyo3(signature = (keys, *, weights=None, dtype=None, at=None, shape=None, **options))]
#[pyo3(
    text_signature = "(keys, *, out=None, to=None, weights=None, dtype=None, at=None, shape=None, **options)"
)]
pub fn sum<'py>(
    keys: &Any<'py>,
    weights: Option<&Any>,
    dtype: Option<&Any>,
    at: Option<&Any>,
    shape: Option<&Any>,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<Any<'py>> {
    let py = keys.py();
    named(py, "sum", || {
        let keys = arguments::keys(keys)?;
        let folding = Folding::new(None, dtype)?.with_weights(weights)?.with_tiles(at, shape, keys.len())?;
        let mut reading = Reading::new(py, 0, options)?;
        reading.options = folding.on(reading.options);
        read(py, Query::Reduce(folding.op, &keys), reading)
    })
}

/// Combines the exports from left to right by an operation, or by a tree that names one for each branch.
///
/// Integers wrap unless `saturate`, and min and max keep NaN unless `omit_nan`.
/// `weights` has one for each key, in a sum or a mean, and `dtype` is a wider type to work in. `help(gpuferry)` has the other keywords.
#[pyfunction]
#[pyo3(signature = (op, keys, *, saturate=Flag(false), omit_nan=Flag(false), weights=None, dtype=None, at=None, shape=None, **options))]
#[pyo3(
    text_signature = "(op, keys, *, out=None, to=None, saturate=False, omit_nan=False, weights=None, dtype=None, at=None, shape=None, **options)"
)]
#[expect(clippy::too_many_arguments, reason = "they are keywords")]
pub fn reduce<'py>(
    op: &Any,
    keys: &Any<'py>,
    saturate: Flag,
    omit_nan: Flag,
    weights: Option<&Any>,
    dtype: Option<&Any>,
    at: Option<&Any>,
    shape: Option<&Any>,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<Any<'py>> {
    let py = keys.py();
    named(py, "reduce", || {
        let (folding, keys) = (Folding::new(Some(op), dtype)?, arguments::keys(keys)?);
        let folding = folding.with_weights(weights)?.with_tiles(at, shape, keys.len())?;
        let mut reading = Reading::new(py, 0, options)?;
        reading.options = folding.on(reading.options).saturate(saturate.0).omit_nan(omit_nan.0);
        read(py, Query::Reduce(folding.op, &keys), reading)
    })
}

/// The exports joined along `axis`, counted from 0 or back from -1. An axis past their last stacks them.
#[pyfunction]
#[pyo3(signature = (keys, axis=Given(None), **options))]
#[pyo3(text_signature = "(keys, axis=0, *, out=None, to=None, **options)")]
pub fn concat<'py>(keys: &Any<'py>, axis: Given, options: Option<&Bound<'py, PyDict>>) -> PyResult<Any<'py>> {
    let py = keys.py();
    named(py, "concat", || {
        let axis: i32 = axis.0.map_or(Ok(0), |axis| arguments::integer(&axis, "axis", i128::MIN))?;
        read(py, Query::Concat(axis as isize, &arguments::keys(keys)?), Reading::new(py, 0, options)?)
    })
}

/// The total of exactly `count` additions, or with None of those that are there. It empties the total.
#[pyfunction]
#[pyo3(signature = (key, count=None, **options), text_signature = "(key, count=None, *, out=None, to=None, **options)")]
pub fn collect<'py>(
    key: &Any<'py>,
    count: Option<&Any>,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<Any<'py>> {
    let py = key.py();
    named(py, "collect", || match count.map(|count| arguments::integer(count, "count", 0)).transpose()? {
        Some(0) => Err(invalid(
            "count is 0, but a total of no additions has no shape. None takes those that are there",
        )),
        count => {
            read(py, Query::Collect(&arguments::key(key)?, count.unwrap_or(0)), Reading::new(py, 0, options)?)
        }
    })
}
