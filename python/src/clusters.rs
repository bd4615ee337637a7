//! Reductions across machines. `_clusters.py` has the class that users see.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpuferry::{Cluster, Layout, Options, Place, Target};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{self, Any, Flag, Given, OPERATIONS};
use crate::call::{Failure, Outcome, SLICE, detached, invalid, named};
use crate::destination::{Reading, Ready, new_value};
use crate::memory::Value;
use crate::out::Out;

/// Text to pass to every rank of one cluster. NCCL listens on the network, and this process must live until all join.
#[pyfunction]
pub fn new_cluster_id(py: Python) -> PyResult<String> {
    named(py, "new_cluster_id", || detached(py, gpuferry::new_cluster_id))
}

/// A cluster that one thread may close while another waits on it.
#[pyclass(module = "gpuferry._native", frozen)]
pub struct Membership {
    cluster: Mutex<Option<Arc<Cluster>>>,
    #[pyo3(get)]
    rank: i32,
    #[pyo3(get)]
    size: i32,
    gpu: u32,
}

/// A reduction that has succeeded.
struct Reduced(Arc<Cluster>, Options<'static>);

impl Ready for Reduced {
    fn placement(&self) -> gpuferry::Result<Value<(Layout, Place)>> {
        self.0.placement(&self.1).map(Value::Array)
    }

    fn fill(&mut self, target: Target, options: &Options) -> gpuferry::Result<()> {
        self.0.end_reduce(Some(target), options)
    }

    fn fill_new(&mut self, options: &Options) -> gpuferry::Result<Value<gpuferry::Array>> {
        self.0.end_reduce_new(options).map(Value::Array)
    }
}

impl Membership {
    fn slot(&self) -> MutexGuard<'_, Option<Arc<Cluster>>> {
        self.cluster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self) -> Outcome<Arc<Cluster>> {
        self.slot().clone().ok_or_else(|| invalid("the cluster was closed, or left by Ctrl-C"))
    }

    /// If another thread closes the cluster meanwhile, this one leaves it, without the GIL.
    fn with<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Cluster) -> gpuferry::Result<T> + Send,
    ) -> Outcome<T> {
        let cluster = self.open()?;
        detached(py, move || work(&cluster))
    }

    fn wait(&self, py: Python) -> Outcome<()> {
        while !self.with(py, |cluster| cluster.wait(SLICE))? {
            // Or a kernel that waits for the other ranks would hang the next use of the GPU.
            py.check_signals().inspect_err(|_| self.close(py))?;
        }
        Ok(())
    }
}

#[pymethods]
impl Membership {
    #[new]
    fn new(id: &Any, rank: &Any, size: &Any, device: &Any, timeout: Given) -> PyResult<Self> {
        let py = id.py();
        named(py, "Cluster", || {
            let (rank, size) = (arguments::integer(rank, "rank", 0)?, arguments::integer(size, "size", 0)?);
            let (id, options) =
                (arguments::text(id, "the id")?, Options::new().timeout(arguments::timeout(&timeout)?));
            let Place::Gpu(gpu) = arguments::place(device)? else {
                return Err(invalid("the device is the host, but NCCL needs a GPU on every rank"));
            };
            let cluster = detached(py, || Cluster::begin_join(id, rank, size, gpu, &options))?;
            let membership = Self { cluster: Mutex::new(Some(Arc::new(cluster))), rank, size, gpu };
            membership.wait(py).inspect_err(|_| membership.close(py))?;
            Ok(membership)
        })
    }

    fn reduce<'py>(
        &self,
        op: &Any<'py>,
        keys: &Any,
        root: Option<&Any>,
        saturate: Flag,
        omit_nan: Flag,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Option<Any<'py>>> {
        let py = op.py();
        named(py, "Cluster.reduce", || {
            let (mut reading, op) =
                (Reading::new(py, self.gpu, Some(keywords))?, arguments::choice(op, &OPERATIONS[..5], "op")?);
            let root = root.map(|root| arguments::integer(root, "root", 0)).transpose()?;
            let is_given = self.open()?.is_given_result(root);
            let mut out = if is_given { reading.borrow_out()? } else { None };
            if out.as_ref().is_some_and(Out::is_tree) {
                return Err(invalid("out is a tree, but a cluster reduces only arrays"));
            }
            let (space, options) =
                (&*reading.space, reading.options.saturate(saturate.0).omit_nan(omit_nan.0));
            match arguments::keys(keys) {
                Ok(keys) => self.with(py, |cluster| cluster.begin_reduce(space, op, &keys, root, &options)),
                Err(Failure::Library(cause)) => {
                    self.with(py, |cluster| cluster.begin_refusal(cause, &options))
                }
                Err(other) => Err(other),
            }?;
            self.wait(py)?;
            // Nothing is released yet, and the result can still be taken.
            py.check_signals()?;
            match is_given {
                true => {
                    let result = reading.deliver(py, out.as_mut(), &mut Reduced(self.open()?, options));
                    out.iter().fold(result, |result, out| out.conclude(result)).map(Some)
                }
                false => self.with(py, |cluster| cluster.end_reduce(None, &options)).map(|()| None),
            }
        })
    }

    fn result<'py>(&self, py: Python<'py>, device: Option<&Any>) -> PyResult<Any<'py>> {
        named(py, "Cluster.result", || {
            let place = device.map(arguments::place).transpose()?;
            let options = place.map_or(Options::new(), |place| Options::new().place(place));
            new_value(py, &mut Reduced(self.open()?, options), options)
        })
    }

    fn close(&self, py: Python) {
        let cluster = self.slot().take();
        py.detach(|| drop(cluster));
    }
}
