//! The frame of a call: leaving the GIL, waiting in slices, and raising errors that name the call.

use std::cell::Cell;
use std::time::{Duration, Instant};

use gpuferry::unstable::{RequestAhead, guard, respell_types, status_name};
use gpuferry::{Error, Options, Pause, Status};
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;

use crate::callback::{call, python};
use crate::capture::sparing_capture;
use crate::dtypes::name_of;

/// Python runs signal handlers between the slices of a wait.
pub const SLICE: Duration = Duration::from_millis(100);

pub enum Failure {
    Library(Error),
    Python(PyErr),
}

pub type Outcome<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        Self::Library(cause)
    }
}

impl From<PyErr> for Failure {
    fn from(cause: PyErr) -> Self {
        Self::Python(cause)
    }
}

impl Failure {
    /// Has `prefix` put something in front of its message. Ctrl-C, and an exception with no plain message, stay.
    pub fn map(self, prefix: impl FnOnce(Error) -> Error) -> Self {
        let exception = match self {
            Self::Library(cause) => return Self::Library(prefix(cause)),
            Self::Python(exception) => exception,
        };
        Python::attach(|py| {
            let value = exception.value(py);
            let arguments = value.getattr("args").and_then(|arguments| arguments.extract::<(String,)>());
            if let (Ok((message,)), true) = (arguments, exception.is_instance_of::<PyException>(py)) {
                let _ =
                    value.setattr("args", (prefix(Error::new(Status::InvalidArgument, message)).message(),));
            }
        });
        Self::Python(exception)
    }
}

pub fn invalid(message: impl Into<String>) -> Failure {
    Error::new(Status::InvalidArgument, message).into()
}

pub fn wrong_type(what: &str, expected: &str, value: &Bound<PyAny>) -> Failure {
    let found = value.get_type().name();
    found.map_or_else(Into::into, |found| {
        PyTypeError::new_err(format!("{what} must be {expected}, not {found}")).into()
    })
}

/// Runs the call that the user made by this name.
pub fn named<T>(py: Python, name: &str, work: impl FnOnce() -> Outcome<T>) -> PyResult<T> {
    sparing_capture(py, work)?
        .map_err(|failure| to_exception(py, name, failure).unwrap_or_else(|worse| worse))
}

fn to_exception(py: Python, name: &str, failure: Failure) -> PyResult<PyErr> {
    let exception = match failure {
        Failure::Library(cause) => {
            let status = status_name(cause.status() as i32).to_string_lossy();
            PyErr::from_value(call(
                python!(py, "gpuferry._errors", "error"),
                (status, in_python_terms(&cause)),
            )?)
        }
        Failure::Python(exception) => exception,
    };
    // A framework's errors, and Ctrl-C, pass as they are.
    if exception.get_type(py).is(py.get_type::<PyTypeError>())
        || exception.is_instance(py, python!(py, "gpuferry._errors", "Error"))
    {
        let value = exception.value(py);
        value.setattr("args", (format!("{name}: {value}"),))?;
    }
    Ok(exception)
}

fn in_python_terms(cause: &Error) -> String {
    let message = respell_types(cause.message().trim_start_matches("options."), name_of);
    let in_seconds = || {
        let (start, length_ms) = message.strip_suffix(" ms")?.rsplit_once(" within ")?;
        Some(format!("{start} within {} s", length_ms.parse::<f64>().ok()? / 1000.0))
    };
    in_seconds().unwrap_or(message)
}

/// Runs `work` while other threads have the GIL.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> gpuferry::Result<T> + Send) -> Outcome<T> {
    Ok(py.detach(|| guard(work))?)
}

/// The same for work that may wait for another process. Ctrl-C cancels it, up to the step that can't be undone.
pub fn waiting<T: Send>(
    py: Python,
    options: Options,
    mut work: impl FnMut(&Options) -> gpuferry::Result<T> + Send,
) -> Outcome<T> {
    let pause = Pause::new(SLICE).unless_interrupted(is_interrupted);
    loop {
        SIGNALS_RAN.set(Some(Instant::now()));
        match detached(py, || work(&options.pause(&pause))) {
            Err(Failure::Library(cause)) if cause.status() == Status::Pending => {}
            outcome => return outcome,
        }
        let mut checked = INTERRUPT.take().map_or_else(|| py.check_signals(), Err);
        let mut is_ready = false;
        while checked.is_ok() && !is_ready {
            is_ready = py.detach(|| pause.is_ready());
            checked = py.check_signals();
        }
        if let Err(interrupt) = checked {
            py.detach(|| drop(pause));
            return Err(interrupt.into());
        }
    }
}

/// Runs a call for which a request may have been sent ahead. After a failure, undoing that waits for the keeper.
pub fn with_request_ahead<T>(
    py: Python,
    ahead: Option<RequestAhead>,
    work: impl FnOnce(Option<&RequestAhead>) -> Outcome<T>,
) -> Outcome<T> {
    let outcome = work(ahead.as_ref());
    if outcome.is_err() && ahead.is_some() {
        py.detach(|| drop(ahead));
    }
    outcome
}

thread_local! {
    /// When this thread left Python.
    static SIGNALS_RAN: Cell<Option<Instant>> = const { Cell::new(None) };
    /// What a signal handler raised in mid-call.
    static INTERRUPT: Cell<Option<PyErr>> = const { Cell::new(None) };
}

fn is_interrupted() -> bool {
    // Taking the GIL from a busy thread takes 5 ms, which is too much for a quick call.
    const QUICK: Duration = Duration::from_millis(1);
    if SIGNALS_RAN.get().is_some_and(|then| then.elapsed() < QUICK) {
        return false;
    }
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|raised| INTERRUPT.set(Some(raised))).is_some()
}
