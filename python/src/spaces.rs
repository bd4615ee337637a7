//! This process's handles on spaces, and the temporary spaces that it has made.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpuferry::Space;
use pyo3::prelude::*;

use crate::call::{Outcome, detached, named};
use crate::capture::sparing_capture;

/// They outlive a fork and a lost keeper, and those of one space share a connection.
fn handles() -> MutexGuard<'static, BTreeMap<Option<String>, Arc<Space>>> {
    static OPEN: Mutex<BTreeMap<Option<String>, Arc<Space>>> = Mutex::new(BTreeMap::new());
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The default space stays as it was at the first call.
fn close_where(py: Python, is_over: impl Fn(&Space) -> bool) {
    let over = Vec::from_iter(handles().extract_if(.., |name, space| name.is_some() && is_over(space)));
    if !over.is_empty() {
        py.detach(|| drop(over));
    }
}

pub fn open(py: Python, name: Option<&str>) -> Outcome<Arc<Space>> {
    close_where(py, Space::has_ended);
    let name = name.map(str::to_owned);
    if let Some(space) = handles().get(&name) {
        return Ok(space.clone());
    }
    let space = Arc::new(detached(py, || Space::open(name.as_deref()))?);
    Ok(handles().entry(name).or_insert_with(|| space.clone()).clone())
}

/// The maker's handle, with which the space ends.
#[pyclass(module = "gpuferry._native", frozen)]
pub struct TemporarySpace {
    space: Mutex<Option<Space>>,
    #[pyo3(get)]
    name: String,
}

#[pymethods]
impl TemporarySpace {
    #[new]
    fn new(py: Python) -> PyResult<Self> {
        let space = named(py, "temporary_space", || detached(py, Space::open_temporary))?;
        Ok(Self { name: space.name().into(), space: Some(space).into() })
    }

    fn close(&self, py: Python) -> PyResult<()> {
        let space = self.space.lock().unwrap_or_else(PoisonError::into_inner).take();
        sparing_capture(py, || {
            close_where(py, |space| space.name() == self.name);
            py.detach(|| drop(space));
        })
    }
}
