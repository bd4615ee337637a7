//! Putting values and totals in a space, seeing what it holds, and releasing.

use std::collections::HashSet;

use gpuferry::{Entry, Key, Layout, Node, Op, Options, Query, Route, Status};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::{self, Any, Flag, Given, LIFETIMES, OPERATIONS, ORDERS, Stream, word_for};
use crate::call::{Failure, Outcome, named, waiting, with_request_ahead};
use crate::callback::{call, python};
use crate::dtypes::name_of;
use crate::give::{self, Sparse};
use crate::selection::{self, Folding};
use crate::take::{self, Taken};

/// Exports a copy of `x`, an array with any strides or a tree, and returns its ticket.
///
/// The export never changes, and outlives this process. An earlier export of `name` is released.
#[pyfunction]
#[pyo3(signature = (x, name=None, *, replace=Flag(true), lifetime=None, stream=None, space=None))]
#[pyo3(text_signature = "(x, name=None, *, replace=True, lifetime=None, stream=None, space=None)")]
pub fn export_array(
    x: &Any,
    name: Option<&Any>,
    replace: Flag,
    lifetime: Option<&Any>,
    stream: Option<&Any>,
    space: Option<&Any>,
) -> PyResult<String> {
    let py = x.py();
    named(py, "export_array", || {
        let options = arguments::making(replace, lifetime)?;
        let asked = take::is_worth_asking_ahead(x).then(|| arguments::space(py, space)).transpose()?;
        with_request_ahead(py, asked.and_then(|space| space.sync_ahead(&options)), |ahead| {
            let value = Taken::source(x, Stream::new(stream)?)?;
            let (space, name) = (arguments::space(py, space)?, arguments::optional_text(name, "the name")?);
            let (source, options) = (value.sources()?, value.stream().on(options.asked_ahead(ahead)));
            waiting(py, options, |options| space.export(name, source.as_source(), options))
                .map(|ticket| ticket.to_string())
        })
    })
}

/// Returns the ticket of an empty total: a running reduction that many processes add to.
#[pyfunction]
#[pyo3(signature = (op=Given(None), name=None, *, saturate=Flag(false), omit_nan=Flag(false), dtype=None, replace=Flag(true), lifetime=None, space=None))]
#[pyo3(
    text_signature = "(op='sum', name=None, *, saturate=False, omit_nan=False, dtype=None, replace=True, lifetime=None, space=None)"
)]
#[expect(clippy::too_many_arguments, reason = "they are keywords")]
pub fn new_total(
    py: Python,
    op: Given,
    name: Option<&Any>,
    saturate: Flag,
    omit_nan: Flag,
    dtype: Option<&Any>,
    replace: Flag,
    lifetime: Option<&Any>,
    space: Option<&Any>,
) -> PyResult<String> {
    named(py, "new_total", || {
        let folding = Folding::new(op.0.as_ref(), dtype)?;
        let (op, options) = (folding.op, folding.on(arguments::making(replace, lifetime)?));
        let options = options.saturate(saturate.0).omit_nan(omit_nan.0);
        let (space, name) = (arguments::space(py, space)?, arguments::optional_text(name, "the name")?);
        waiting(py, options, |options| space.new_total(name, op, options)).map(|ticket| ticket.to_string())
    })
}

/// Adds `x` to a total. The first addition fixes the shape and type, and for a tree the paths.
///
/// An addition with an `id` is counted once, however often any process makes it.
#[pyfunction]
#[pyo3(signature = (key, x, *, weight=None, id=None, timeout=Given(None), stream=None, space=None))]
#[pyo3(text_signature = "(key, x, *, weight=None, id=None, timeout=0, stream=None, space=None)")]
pub fn accumulate(
    key: &Any,
    x: &Any,
    weight: Option<&Any>,
    id: Option<&Any>,
    timeout: Given,
    stream: Option<&Any>,
    space: Option<&Any>,
) -> PyResult<()> {
    let py = x.py();
    named(py, "accumulate", || {
        let weights = weight.map(selection::weight).transpose()?.map(|weight| [weight]);
        let (key, value) = (arguments::key(key)?, Taken::source(x, Stream::new(stream)?)?);
        let options = value.stream().on(Options::new().timeout(arguments::timeout(&timeout)?));
        let options = weights.iter().fold(options, |options, weights| options.weights(weights));
        let id = id.map(|id| arguments::integer(id, "id", i128::MIN)).transpose()?;
        let options = id.into_iter().fold(options, Options::id);
        let (space, source) = (arguments::space(py, space)?, value.sources()?);
        waiting(py, options, |options| space.accumulate(&key, source.as_source(), options))
    })
}

/// Ends exports, totals and queues. `None` and a key that is already gone are no error, and one that is refused stops no other.
#[pyfunction]
#[pyo3(signature = (keys, *, space=None))]
pub fn release(keys: &Any, space: Option<&Any>) -> PyResult<()> {
    let py = keys.py();
    named(py, "release", || {
        let items = arguments::items(keys)?;
        let texts = items.iter().filter(|item| !item.is_none()).map(|item| arguments::text(item, "a key"));
        let texts = texts.collect::<Outcome<Vec<_>>>()?;
        let space = match arguments::space(py, space) {
            // A temporary space has ended, and its keys with it.
            Err(Failure::Library(cause)) if cause.status() == Status::KeeperLost => return Ok(()),
            space => space?,
        };
        let (mut left, mut outcome) = (texts.iter().peekable(), Ok(()));
        waiting(py, Options::new(), |options| {
            while let Some(text) = left.peek() {
                match Key::parse(text).and_then(|key| space.release(&key, options)) {
                    Err(pending) if pending.status() == Status::Pending => return Err(pending),
                    released if outcome.is_ok() => outcome = released,
                    _ => {}
                }
                left.next();
            }
            Ok(())
        })?;
        Ok(outcome?)
    })
}

/// Releases all whose name starts with `prefix`, or with none everything in the space. Returns how many there were.
#[pyfunction]
#[pyo3(signature = (prefix=Given(None), *, space=None))]
pub fn clear(py: Python, prefix: Given, space: Option<&Any>) -> PyResult<usize> {
    named(py, "clear", || {
        // `None` is refused as "" is: it is likely to be a variable that was never set.
        let (prefix, space) =
            (arguments::optional_text(prefix.0.as_ref(), "the prefix")?, arguments::space(py, space)?);
        waiting(py, Options::new(), |options| space.clear(prefix, options))
    })
}

/// What a key stands for now. It reads none of its arrays.
#[pyfunction]
#[pyo3(signature = (key, *, timeout=Given(None), after=None, space=None))]
#[pyo3(text_signature = "(key, *, timeout=0, after=None, space=None)")]
pub fn describe<'py>(
    key: &Any<'py>,
    timeout: Given,
    after: Option<&Any>,
    space: Option<&Any>,
) -> PyResult<Any<'py>> {
    let py = key.py();
    named(py, "describe", || {
        let options = arguments::after(Options::new().timeout(arguments::timeout(&timeout)?), after)?;
        let (key, space) = (arguments::key(key)?, arguments::space(py, space)?);
        let (found, ticket) = waiting(py, options, |options| space.describe(Query::Array(&key), options))?;
        let ticket = ticket.to_string().into_pyobject(py).map_err(PyErr::from)?;
        let describe = |(layout, came_from_gpu): (&Layout, bool)| {
            let (shape, order) = (PyTuple::new(py, layout.shape())?, word_for(layout.order(), &ORDERS));
            let fields = (&ticket, shape, name_of(layout.element()), order, came_from_gpu);
            call(python!(py, "gpuferry._types", "Description"), fields)
        };
        let Some(tree) = &found.tree else { return Ok(describe((&found.layout, found.came_from_gpu))?) };
        let arrays = (0..tree.node_count()).filter_map(|node| tree.layout(node));
        let leaves = give::assemble(py, tree, arrays.map(describe).collect::<PyResult<_>>()?, Sparse::Parts)?;
        // Such as MATLAB's dlarray, which is an array here.
        if matches!(tree.node(0), Node::Array(_)) {
            return Ok(leaves);
        }
        let whole = describe((&found.layout, found.came_from_gpu))?;
        whole.setattr("tree", leaves)?;
        Ok(whole)
    })
}

/// The exports, totals and queues, oldest first: all, or those whose name starts with `prefix`.
#[pyfunction]
#[pyo3(signature = (prefix=Given(None), *, space=None), text_signature = "(prefix='', *, space=None)")]
pub fn list_exports<'py>(py: Python<'py>, prefix: Given, space: Option<&Any>) -> PyResult<Vec<Any<'py>>> {
    let name_of_op = |op| if op == Op::ByBranch { "by branch" } else { word_for(op, &OPERATIONS) };
    let convert = |entry: Entry| {
        let converted = call(
            python!(py, "gpuferry._types", "Entry"),
            (
                entry.ticket.to_string(),
                entry.name,
                PyTuple::new(py, entry.description.layout.shape())?,
                name_of(entry.description.layout.element()),
                entry.size_bytes,
                entry.place,
                entry.age.as_secs_f64(),
                word_for(entry.lifetime, &LIFETIMES),
                entry.exporter_program,
                entry.exporter_pid,
                entry.total.map(|total| name_of_op(total.op)),
                entry.total.map_or(0, |total| total.count),
            ),
        )?;
        if let Some(queue) = entry.queue {
            converted.setattr("depth", queue.depth)?;
            converted.setattr("capacity", queue.capacity)?;
            converted.setattr("is_closed", queue.is_closed)?;
        }
        entry.leaves.map(|leaves| converted.setattr("leaves", leaves)).transpose().map(|_| converted)
    };
    named(py, "list_exports", || {
        let (prefix, space) =
            (arguments::optional_text(prefix.0.as_ref(), "the prefix")?, arguments::space(py, space)?);
        let entries = waiting(py, Options::new(), |options| space.list(prefix.unwrap_or_default(), options))?;
        Ok(entries.into_iter().map(convert).collect::<PyResult<_>>()?)
    })
}

/// The routes of this thread's last transfer, among "mapped", "peer", "staged" and "host".
#[pyfunction]
pub fn last_routes() -> HashSet<String> {
    Route::ALL.iter().filter(|&&route| gpuferry::last_routes().has(route)).map(Route::to_string).collect()
}
