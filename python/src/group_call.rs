//! What all of a group's calls share: taking the caller's values, waiting, and giving the results.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpuferry::{Delivery, Error, Layout, Options, Place, Source, Space, Status, Target};
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::arguments::{self, Any, Given, Stream};
use crate::array::Array;
use crate::call::{Failure, Outcome, invalid, waiting, wrong_type};
use crate::callback::{call, python};
use crate::destination::{Destination, Reading, Ready};
use crate::like::Model;
use crate::memory::{Targets, Value};
use crate::out::Out;
use crate::take::Taken;

pub type Keywords<'a, 'py> = Option<&'a Bound<'py, PyDict>>;

/// A rank's part in its group, which one thread may close while another waits on it.
pub struct Member {
    pub rank: usize,
    pub size: usize,
    pub space: Arc<Space>,
    group: Mutex<Option<Arc<gpuferry::Group>>>,
    is_closed: AtomicBool,
    /// The arrays that a copy may still be running into.
    targets: Mutex<Vec<Py<PyAny>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn closed() -> Error {
    Error::new(Status::InvalidArgument, "the group is closed")
}

/// How many results a call has for this rank.
#[derive(Clone, Copy, PartialEq)]
pub enum Results {
    None,
    One,
    OfEachRank,
}

impl Member {
    pub fn new(group: gpuferry::Group, space: Arc<Space>) -> Self {
        let (rank, size, group) = (group.rank(), group.size(), Mutex::new(Some(Arc::new(group))));
        Self { rank, size, space, group, is_closed: false.into(), targets: Mutex::default() }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub fn close(&self, py: Python) {
        self.is_closed.store(true, Relaxed);
        let group = lock(&self.group).take();
        // A thread that is waiting keeps the group until its slice ends, and the targets go now.
        py.detach(|| group.map(|group| group.finish(&Options::new())));
        let _outside_the_lock = std::mem::take(&mut *lock(&self.targets));
    }

    /// A call that succeeds has finished the copies of those before it.
    pub fn wait<T: Send>(
        &self,
        py: Python,
        options: Options,
        mut work: impl FnMut(&gpuferry::Group, &Options) -> gpuferry::Result<T> + Send,
    ) -> Outcome<T> {
        let group = lock(&self.group).clone().ok_or_else(closed)?;
        let earlier = std::mem::take(&mut *lock(&self.targets));
        waiting(py, options, |options| if self.is_closed() { Err(closed()) } else { work(&group, options) })
            .inspect_err(|_| lock(&self.targets).extend(earlier.into_iter().filter(|_| !self.is_closed())))
    }

    /// Passes on a collective's arguments. If they are bad it takes part all the same, so that every rank fails.
    pub fn agree<T>(&self, py: Python, keywords: Keywords, arguments: Outcome<T>) -> Outcome<T> {
        let cause = match arguments {
            Err(Failure::Library(cause)) => cause,
            Err(Failure::Python(cause)) if cause.is_instance_of::<PyException>(py) => {
                Error::new(Status::InvalidArgument, cause.value(py).to_string())
            }
            other => return other,
        };
        let given = keywords.map(|it| it.get_item(intern!(py, "timeout"))).transpose()?.flatten();
        let options = with_timeout(Given(given)).unwrap_or_else(|_| Options::new());
        let refuse = |group: &gpuferry::Group, options: &Options| {
            Err::<(), _>(group.refuse(cause.status(), cause.message(), options))
        };
        self.wait(py, options, refuse).and(Err(cause.into()))
    }
}

/// Without one, a call has the group's.
pub fn with_timeout(timeout: Given) -> Outcome<Options<'static>> {
    Ok(if timeout.0.is_some() {
        Options::new().timeout(arguments::timeout(&timeout)?)
    } else {
        Options::new()
    })
}

/// The items of a sequence that has one for each rank.
pub fn of_each_rank<'py>(values: &Any<'py>, what: &str, size: usize) -> Outcome<Vec<Any<'py>>> {
    let items = call(python!(values.py(), "gpuferry._inputs", "in_order"), (values,))?;
    let expected = "a sequence with one item for each rank";
    match items.extract::<Vec<Any>>().map_err(|_| wrong_type(what, expected, values))? {
        items if items.len() == size => Ok(items),
        items => Err(invalid(format!("{what} has {} items for {size} ranks", items.len()))),
    }
}

/// One call, whose arguments have been converted.
pub struct Call<'a, 'py> {
    py: Python<'py>,
    member: &'a Member,
    pub reading: Reading<'a, 'py>,
    results: Results,
    outs: Vec<Out<'py>>,
    /// `None` for one that is `out` too.
    sources: Vec<Option<Model<'py>>>,
    /// What a new result is to be like, if that is not this rank's own source.
    model: Option<Model<'py>>,
}

impl<'a, 'py> Call<'a, 'py> {
    /// `keywords` are those of `GroupOptions`.
    pub fn new(
        py: Python<'py>,
        member: &'a Member,
        keywords: Keywords<'_, 'py>,
        results: Results,
    ) -> Outcome<Self> {
        for name in [intern!(py, "space"), intern!(py, "release")] {
            if keywords.map_or(Ok(false), |keywords| keywords.contains(name))? {
                Err(PyTypeError::new_err(format!("got an unexpected keyword argument '{name}'")))?;
            }
        }
        let reading = Reading::in_space(py, Some(&member.space), 0, keywords)?;
        let outs = match (&reading.destination, results) {
            (Destination::Out(out), Results::One) => vec![Out::new(out, reading.stream)?],
            (Destination::Out(out), Results::OfEachRank) => {
                let items = of_each_rank(out, "out", member.size)?;
                items.iter().map(|item| Out::new(item, reading.stream)).collect::<Outcome<_>>()?
            }
            _ => Vec::new(),
        };
        Ok(Self { py, member, reading, results, outs, sources: Vec::new(), model: None })
    }

    pub fn with_source(mut self, value: &Any<'py>) -> Outcome<Self> {
        let is_out = self.plain_out().is_some_and(|out| out.given.is(value));
        self.sources.push((!is_out).then(|| Model::new(value, self.reading.stream)).transpose()?);
        Ok(self)
    }

    /// For a value that is not sent, and only shows what kind of result its caller wants.
    pub fn with_model(mut self, value: &Any<'py>) -> Outcome<Self> {
        if self.results != Results::None && matches!(self.reading.destination, Destination::New) {
            self.model = Some(Model::new(value, self.reading.stream)?);
        }
        Ok(self)
    }

    /// For the root of a broadcast: whether its own value will do as its result.
    pub fn would_only_copy(&self, value: &Any) -> bool {
        match &self.reading.destination {
            Destination::New => !self.reading.has_order && !self.reading.has_device,
            Destination::Out(out) => out.is(value),
            Destination::Framework(..) => false,
        }
    }

    pub fn without_result(self) -> Self {
        Self { results: Results::None, outs: Vec::new(), ..self }
    }

    /// One that the library can fill within the call.
    fn plain_out(&self) -> Option<&Out<'py>> {
        self.outs.first().filter(|out| self.results == Results::One && out.is_plain())
    }

    fn taken_sources(&self) -> impl Iterator<Item = &Taken<'py>> {
        self.sources.iter().map(|it| it.as_ref().map_or_else(|| &self.outs[0].taken, |model| &model.taken))
    }

    /// Makes the call. Gives its result, and the sender if that is a message.
    pub fn run(
        mut self,
        work: impl Fn(&gpuferry::Group, &[Source], Option<Target>, &Options) -> gpuferry::Result<Delivery> + Sync,
    ) -> Outcome<(Any<'py>, Option<usize>)> {
        let all = || self.taken_sources().chain(self.outs.iter().map(|out| &out.taken));
        let stream = Some(self.reading.stream).filter(|&named| all().all(|taken| taken.stream() == named));
        let stream = stream.unwrap_or_default();
        // An `Array` promises every stream that it is complete, and a new array belongs to the current one.
        let is_foreign = |out: &Out| !arrays_of(out).any(|array| array.is_instance_of::<Array>());
        let is_early =
            stream == Stream::default() || (!self.outs.is_empty() && self.outs.iter().all(is_foreign));
        // SAFETY: the member keeps each target on a GPU until a later call has succeeded.
        self.reading.options = unsafe { stream.on(self.reading.options).return_early(is_early) };

        let mut outcome = self.begin(work).and_then(|mut delivery| {
            let on_gpu = self.outs.iter().filter(|out| out.taken.value.has_gpu_array());
            let arrays = Vec::from_iter(on_gpu.flat_map(arrays_of).map(|array| array.clone().unbind()));
            lock(&self.member.targets).extend(arrays);
            Ok((self.deliver(&mut delivery)?, delivery.sender()))
        });
        for out in &self.outs {
            outcome = out.conclude(outcome);
        }
        outcome
    }

    fn begin(
        &self,
        work: impl Fn(&gpuferry::Group, &[Source], Option<Target>, &Options) -> gpuferry::Result<Delivery> + Sync,
    ) -> Outcome<Delivery> {
        let values = self.taken_sources().map(Taken::sources).collect::<Outcome<Vec<_>>>()?;
        let mut targets = self.plain_out().map(Out::targets).transpose()?;
        let values = &values;
        self.member.wait(self.py, self.reading.options, |group, options| {
            let sources = Vec::from_iter(values.iter().map(Value::as_source));
            work(group, &sources, targets.as_mut().map(Targets::as_target), options)
        })
    }

    fn deliver(&mut self, delivery: &mut Delivery) -> Outcome<Any<'py>> {
        let py = self.py;
        match (self.results, self.plain_out()) {
            (Results::None, _) => Ok(py.None().into_bound(py)),
            (_, Some(out)) => Ok(out.given.clone()),
            (Results::One, None) => self.deliver_one(delivery, 0),
            (Results::OfEachRank, None) => {
                let each = (0..delivery.count()).map(|index| self.deliver_one(delivery, index));
                let results = each.collect::<Outcome<Vec<_>>>()?;
                match &self.reading.destination {
                    Destination::Out(out) => Ok(out.clone()),
                    _ => Ok(PyList::new(py, results)?.into_any()),
                }
            }
        }
    }

    fn deliver_one(&mut self, delivery: &mut Delivery, index: usize) -> Outcome<Any<'py>> {
        let mut ready = Delivered { delivery, index, options: self.reading.options };
        if let Some(out) = self.outs.get_mut(index) {
            return self.reading.deliver(self.py, Some(out), &mut ready);
        }
        let own = self.sources.get(self.member.rank).or(self.sources.first()).and_then(Option::as_ref);
        let model = self.model.as_ref().or(own).filter(|model| model.has_arrays());
        let result = match (model, &self.reading.destination) {
            (Some(model), Destination::New) => model.deliver(self.py, &mut self.reading, &mut ready)?,
            _ => self.reading.deliver(self.py, None, &mut ready)?,
        };
        let may_be_on_gpu = model.is_some_and(|model| model.taken.value.has_gpu_array());
        if may_be_on_gpu || ready.placement()?.has_gpu_array() {
            let mut leaves = Vec::new();
            gather_leaves(result.clone(), &mut leaves);
            lock(&self.member.targets).extend(leaves);
        }
        Ok(result)
    }
}

/// Its containers may lose them, so they are kept one by one.
fn arrays_of<'a, 'py>(out: &'a Out<'py>) -> impl Iterator<Item = &'a Any<'py>> {
    let root = (!out.is_tree()).then_some(&out.given);
    root.into_iter().chain(out.taken.objects.iter().map(|(_, node)| node))
}

/// Of a new result. An `Array` may be dropped at any time.
fn gather_leaves(result: Any, leaves: &mut Vec<Py<PyAny>>) {
    if let Ok(map) = result.cast::<PyDict>() {
        map.iter().for_each(|(_, item)| gather_leaves(item, leaves));
    } else if let Ok(list) = result.cast::<PyList>() {
        list.iter().for_each(|item| gather_leaves(item, leaves));
    } else if let Ok(tuple) = result.cast::<PyTuple>() {
        tuple.iter().for_each(|item| gather_leaves(item, leaves));
    } else if !result.is_instance_of::<Array>() {
        leaves.push(result.unbind());
    }
}

/// One result of a delivery.
struct Delivered<'a> {
    delivery: &'a mut Delivery,
    index: usize,
    options: Options<'a>,
}

impl Ready for Delivered<'_> {
    fn placement(&self) -> gpuferry::Result<Value<(Layout, Place)>> {
        let layouts = self.delivery.layouts(self.index, &self.options)?;
        Ok(match self.delivery.describe(self.index)?.tree {
            None => Value::Array(layouts.arrays()[0].clone()),
            Some(_) => Value::Tree(layouts),
        })
    }

    fn fill(&mut self, target: Target, options: &Options) -> gpuferry::Result<()> {
        self.delivery.fill(self.index, target, options)
    }

    fn fill_new(&mut self, options: &Options) -> gpuferry::Result<Value<gpuferry::Array>> {
        match self.delivery.describe(self.index)?.tree {
            None => self.delivery.fill_new(self.index, options).map(Value::Array),
            Some(_) => self.delivery.fill_new_tree(self.index, options).map(Value::Tree),
        }
    }
}
