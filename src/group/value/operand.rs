//! A caller's value, as a source or a target.

use super::parcel::Form;
use crate::cuda::{Fence, Gpu};
use crate::memory::{Value, View, buffer_table};
use crate::model::{CallerStream, Place, Result, Route, Routes, bail};

pub struct Operand {
    pub value: Value,
    /// The caller's work on it.
    pub stream: CallerStream,
}

impl Operand {
    pub fn gpu(&self) -> Option<&Gpu> {
        self.value.gpu()
    }

    pub fn form(&self) -> Form {
        match (&self.value.tree, self.value.views.first()) {
            (None, Some(view)) => {
                Form::Array { layout: view.own_layout().clone(), is_on_gpu: view.array.place != Place::Host }
            }
            _ => Form::Tree(self.value.outline()),
        }
    }

    pub fn fence(&self) -> Result<Fence> {
        self.value.fence(self.stream)
    }

    fn on_gpus(&self) -> impl Iterator<Item = &View> {
        self.value.views.iter().filter(|view| view.gpu.is_some())
    }

    /// Whether all its GPU arrays are on one GPU.
    pub fn has_one_gpu(&self) -> bool {
        let first = self.gpu().map(Gpu::place);
        self.on_gpus().all(|view| Some(view.array.place) == first)
    }

    /// Whether it has GPU arrays, which are all device memory that only this process's primary context uses.
    pub fn is_plain_device_memory(&self) -> bool {
        let Some((gpu, first)) = self.gpu().zip(self.on_gpus().next().and_then(|view| view.allocation))
        else {
            return false;
        };
        let is_plain = |view: &View| {
            view.array.place == gpu.place()
                && view.allocation.is_some_and(|own| (own.kind, own.context) == (first.kind, first.context))
                && buffer_table::find(view.array.address, view.size_bytes()).is_empty()
        };
        gpu.runs_all_work_on(&first) && self.on_gpus().all(is_plain)
    }

    /// Whether the caller's work on `other` is also all its work on this.
    pub fn has_fence_of(&self, other: &Operand) -> bool {
        let memory =
            |view: &View| (view.array.place, view.allocation.map(|found| (found.kind, found.context)));
        let mut fenced = Vec::new();
        for own in other.value.views.iter().filter(|view| view.size_bytes() > 0).map(memory) {
            fenced.extend((!fenced.contains(&own)).then_some(own));
        }
        self.gpu().is_some()
            && self.stream.raw() == other.stream.raw()
            && self.value.views.iter().all(|view| view.size_bytes() == 0 || fenced.contains(&memory(view)))
    }

    /// Fails unless the options allow it a way through host memory. They concern a tree's GPU part alone.
    pub fn check_host_allowed(&self, allowed: Routes) -> Result<()> {
        match self.gpu() {
            _ if allowed.has(Route::Host) => Ok(()),
            Some(_) if allowed.has(Route::Staged) => Ok(()),
            Some(gpu) => bail!(
                NoRoute,
                "not every rank can read {} in place, and the options leave out the staged route",
                gpu.place()
            ),
            None if self.value.tree.is_some() => Ok(()),
            None => bail!(NoRoute, "a host array takes only the host route, which the options leave out"),
        }
    }
}
