//! Queues, which hand each value to exactly one taker, oldest first.

use gpuferry::{Options, Query};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{self, Any, Flag, Given, Stream};
use crate::call::{Outcome, named, waiting};
use crate::destination::Reading;
use crate::readers::read;
use crate::take::Taken;

/// With none, a put or a take waits without end.
fn within<'a>(options: Options<'a>, timeout: Option<Any>) -> Outcome<Options<'a>> {
    Ok(if timeout.is_some() { options.timeout(arguments::timeout(&Given(timeout))?) } else { options })
}

/// Returns the ticket of an empty queue. With no `capacity`, a put never waits for room.
#[pyfunction]
#[pyo3(signature = (capacity=None, name=None, *, replace=Flag(true), lifetime=None, space=None))]
#[pyo3(text_signature = "(capacity=None, name=None, *, replace=True, lifetime=None, space=None)")]
pub fn new_queue(
    py: Python,
    capacity: Option<&Any>,
    name: Option<&Any>,
    replace: Flag,
    lifetime: Option<&Any>,
    space: Option<&Any>,
) -> PyResult<String> {
    named(py, "new_queue", || {
        let capacity = capacity.map(|capacity| arguments::integer(capacity, "capacity", 0)).transpose()?;
        let (space, name) = (arguments::space(py, space)?, arguments::optional_text(name, "the name")?);
        waiting(py, arguments::making(replace, lifetime)?, |options| space.new_queue(name, capacity, options))
            .map(|ticket| ticket.to_string())
    })
}

/// Puts a copy of `x` at the back of a queue, once there is room.
#[pyfunction]
#[pyo3(signature = (key, x, timeout=None, *, stream=None, space=None))]
pub fn put(
    key: &Any,
    x: &Any,
    timeout: Option<Any>,
    stream: Option<&Any>,
    space: Option<&Any>,
) -> PyResult<()> {
    let py = x.py();
    named(py, "put", || {
        let (key, value) = (arguments::key(key)?, Taken::source(x, Stream::new(stream)?)?);
        let options = within(value.stream().on(Options::new()), timeout)?;
        let (space, source) = (arguments::space(py, space)?, value.sources()?);
        waiting(py, options, |options| space.put(&key, source.as_source(), options))
    })
}

/// The oldest value of a queue, once there is one. If the call fails, the value goes back to the front.
///
/// It raises `ClosedError` once the queue is closed and empty.
#[pyfunction]
#[pyo3(signature = (key, timeout=None, **options))]
pub fn take<'py>(
    key: &Any<'py>,
    timeout: Option<Any>,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<Any<'py>> {
    let py = key.py();
    named(py, "take", || {
        let mut reading = Reading::new(py, 0, options)?;
        reading.options = within(reading.options, timeout)?;
        read(py, Query::Take(&arguments::key(key)?), reading)
    })
}

/// Makes further puts fail. What the queue holds can still be taken, and only `release` ends it.
#[pyfunction]
#[pyo3(signature = (key, *, timeout=Given(None), space=None), text_signature = "(key, *, timeout=0, space=None)")]
pub fn close_queue(key: &Any, timeout: Given, space: Option<&Any>) -> PyResult<()> {
    let py = key.py();
    named(py, "close_queue", || {
        let (key, space) = (arguments::key(key)?, arguments::space(py, space)?);
        let options = Options::new().timeout(arguments::timeout(&timeout)?);
        waiting(py, options, |options| space.close_queue(&key, options))
    })
}
