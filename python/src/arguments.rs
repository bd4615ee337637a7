//! From Python's arguments to the Rust API's.

use std::sync::Arc;
use std::time::Duration;

use gpuferry::unstable::{check_key_count, refuse_capture};
use gpuferry::{Key, Lifetime, Op, Options, Order, Place, Space, Ticket};
use pyo3::exceptions::PyOverflowError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyString};

use crate::call::{Outcome, invalid, wrong_type};
use crate::callback::{call, python};
use crate::spaces;

pub type Any<'py> = Bound<'py, PyAny>;

/// A cluster has the first five.
pub const OPERATIONS: [(&str, Op); 7] = [
    ("sum", Op::Sum),
    ("prod", Op::Prod),
    ("min", Op::Min),
    ("max", Op::Max),
    ("mean", Op::Mean),
    ("nansum", Op::NanSum),
    ("nanmean", Op::NanMean),
];
pub const LIFETIMES: [(&str, Lifetime); 3] =
    [("process", Lifetime::Process), ("space", Lifetime::Space), ("kept", Lifetime::Kept)];
pub const ORDERS: [(&str, Order); 2] = [("C", Order::RowMajor), ("F", Order::ColumnMajor)];

/// What CUDA and DLPack call the stream that the frameworks call 0. To the library, 0 means every stream.
pub const LEGACY_STREAM: usize = 1;

/// Any value, by its truth.
pub struct Flag(pub bool);

impl FromPyObject<'_, '_> for Flag {
    type Error = PyErr;

    fn extract(value: Borrowed<PyAny>) -> PyResult<Self> {
        value.is_truthy().map(Self)
    }
}

/// An argument for which `None` is not the default. It is converted inside the call, so that an error names that.
pub struct Given<'py>(pub Option<Any<'py>>);

impl<'py> FromPyObject<'_, 'py> for Given<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(Some(value.to_owned())))
    }
}

pub fn text<'a>(value: &'a Any, what: &str) -> Outcome<&'a str> {
    let text = value.cast::<PyString>().map_err(|_| wrong_type(what, "a str", value))?;
    match text.to_str() {
        Ok(text) if text.contains('\0') => Err(invalid(format!("{what} {text:?} holds a NUL"))),
        text => text.map_err(|_| invalid(format!("{what} is not UTF-8"))),
    }
}

pub fn optional_text<'a>(value: Option<&'a Any>, what: &str) -> Outcome<Option<&'a str>> {
    value.map(|value| text(value, what)).transpose()
}

pub fn key(value: &Any) -> Outcome<Key> {
    Ok(Key::parse(text(value, "the key")?)?)
}

/// The items of an iterable, or else the one value.
pub fn items<'py>(keys: &Any<'py>) -> Outcome<Vec<Any<'py>>> {
    let is_one = keys.is_instance_of::<PyString>() || keys.is_instance_of::<PyBytes>() || keys.is_none();
    Ok(if is_one {
        vec![keys.clone()]
    } else {
        call(python!(keys.py(), "builtins", "tuple"), (keys,))?.extract()?
    })
}

pub fn keys(keys: &Any) -> Outcome<Vec<Key>> {
    let all = items(keys)?;
    check_key_count(all.len().max(1))?; // a rank of a cluster may have none
    let parse = |(item, number): (&Any, usize)| {
        let parsed = Key::parse(text(item, "a key")?);
        Ok(parsed.map_err(|cause| cause.within(format_args!("key {number} of {}", all.len())))?)
    };
    all.iter().zip(1..).map(parse).collect()
}

pub fn integer<T: TryFrom<i128>>(value: &Any, what: &str, least: i128) -> Outcome<T> {
    let number = match value.extract::<i128>() {
        Err(cause) if cause.is_instance_of::<PyOverflowError>(value.py()) => i128::MAX,
        number => number.map_err(|_| wrong_type(what, "an integer", value))?,
    };
    if number < least {
        return Err(invalid(format!("{what} is {value}, but must be at least {least}")));
    }
    T::try_from(number).map_err(|_| invalid(format!("{what} is {value}, which is out of range")))
}

pub fn choice<T: Copy>(value: &Any, choices: &[(&str, T)], what: &str) -> Outcome<T> {
    let word = value.extract::<&str>().ok();
    choices.iter().find(|(name, _)| Some(*name) == word).map(|&(_, chosen)| chosen).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
        invalid(format!("{what} is {:.60}, which is none of {}", format!("{value:?}"), names.join(", ")))
    })
}

pub fn word_for<T: PartialEq>(value: T, choices: &[(&'static str, T)]) -> &'static str {
    choices.iter().find(|(_, choice)| *choice == value).map_or("unknown", |(name, _)| name)
}

/// From an ordinal, or whatever prints as PyTorch's, JAX's and CuPy's devices do.
pub fn place(device: &Any) -> Outcome<Place> {
    if device.hasattr(intern!(device.py(), "__index__"))? {
        return integer::<i32>(device, "device", 0).map(|ordinal| Place::Gpu(ordinal as u32));
    }
    let printed = call(python!(device.py(), "builtins", "str"), (device,))?;
    let printed: &str = printed.extract()?;
    let of_cupy =
        printed.strip_prefix("<CUDA Device ").and_then(|rest| Some(("cuda", rest.strip_suffix('>')?)));
    let (kind, ordinal) = of_cupy.or(printed.split_once(':')).unwrap_or((printed, "0"));
    match (kind, ordinal.parse()) {
        ("cpu", Ok(_)) => Ok(Place::Host),
        ("cuda", Ok(ordinal)) => Ok(Place::Gpu(ordinal)),
        _ => Err(invalid(format!(r#"device is {device:?}. Give "cpu", "cuda:N" or a CUDA ordinal"#))),
    }
}

pub fn device_name(place: Place) -> String {
    match place {
        Place::Host => "cpu".into(),
        Place::Gpu(ordinal) => format!("cuda:{ordinal}"),
    }
}

/// Seconds or a `timedelta`. `None` waits without end, and the default not at all.
pub fn timeout(timeout: &Given) -> Outcome<Duration> {
    let Some(value) = &timeout.0 else { return Ok(Duration::ZERO) };
    let seconds = match value.is_none() {
        true => Ok(f64::INFINITY),
        false if value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>() => value.extract(),
        false => call(python!(value.py(), "gpuferry._inputs", "to_seconds"), (value,))?.extract(),
    };
    match seconds.map_err(|_: PyErr| wrong_type("timeout", "seconds or None", value))? {
        seconds @ 0.0.. => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        _ => Err(invalid(format!("timeout is {value}. Give seconds, or None to wait without end"))),
    }
}

pub fn after<'a>(options: Options<'a>, after: Option<&Any>) -> Outcome<Options<'a>> {
    let Some(text) = optional_text(after, "after")? else { return Ok(options) };
    Ok(options.after(Ticket::parse(text).map_err(|cause| cause.within("after"))?))
}

/// The options of a call that makes a ticket.
pub fn making(Flag(replace): Flag, lifetime: Option<&Any>) -> Outcome<Options<'static>> {
    let options = Options::new().replace(replace);
    lifetime.map_or(Ok(options), |lifetime| Ok(options.lifetime(choice(lifetime, &LIFETIMES, "lifetime")?)))
}

/// A `CUstream`, or 0 for all of them.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Stream(pub usize);

impl Stream {
    pub fn new(stream: Option<&Any>) -> Outcome<Self> {
        let Some(stream) = stream else { return Ok(Self::default()) };
        let py = stream.py();
        let mut handle = match stream.getattr_opt(intern!(py, "__cuda_stream__"))? {
            Some(protocol) => call(&protocol, ())?.get_item(1)?,
            None => stream.clone(),
        };
        for name in [intern!(py, "cuda_stream"), intern!(py, "ptr")] {
            handle = handle.getattr_opt(name)?.unwrap_or(handle);
        }
        if !handle.is_instance_of::<PyInt>() {
            return Err(wrong_type("stream", "a CUDA stream or its handle", stream));
        }
        let stream = Self(integer::<usize>(&handle, "stream", 0)?.max(LEGACY_STREAM));
        // Before `__dlpack__` makes it wait for another.
        refuse_capture(&stream.on(Options::new()))?;
        Ok(stream)
    }

    pub fn on(self, options: Options) -> Options {
        // SAFETY: the caller passed the stream, which Python keeps for the call, and vouches for a bare handle.
        unsafe { options.stream(self.0 as *mut _) }
    }
}

pub fn space(py: Python, name: Option<&Any>) -> Outcome<Arc<Space>> {
    spaces::open(py, optional_text(name, "the space")?)
}
