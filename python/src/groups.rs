//! `Group`: collectives and messages among the processes of one machine.

use gpuferry::{Options, Sender};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arguments::{self, Any, Flag, Given, Stream};
use crate::call::{Failure, Outcome, invalid, named, waiting, wrong_type};
use crate::callback::python;
use crate::capture::sparing_capture;
use crate::group_call::{Call, Keywords, Member, Results, of_each_rank, with_timeout};
use crate::selection::{self, Folding};
use crate::take::Taken;

/// One of `size` processes of a machine, which make the same collective calls in the same order.
///
/// It joins as `rank`, from 0, and waits for the others. The timeout covers that, and is each call's default.
/// A result is of the kind of the caller's own value, unless `out` or `to` says otherwise.
#[pyclass(module = "gpuferry", frozen, weakref)]
pub struct Group {
    member: Member,
    #[pyo3(get)]
    name: String,
}

/// The keywords of a fold.
struct Fold<'a, 'py> {
    op: Given<'py>,
    weight: Option<&'a Any<'py>>,
    dtype: Option<&'a Any<'py>>,
    saturate: Option<&'a Any<'py>>,
    omit_nan: Option<&'a Any<'py>>,
}

impl Drop for Group {
    fn drop(&mut self) {
        Python::try_attach(|py| self.member.close(py));
    }
}

fn rank_or_0(rank: &Given, what: &str) -> Outcome<usize> {
    rank.0.as_ref().map_or(Ok(0), |rank| arguments::integer(rank, what, 0))
}

fn tag_of(tag: &Given) -> Outcome<i64> {
    tag.0.as_ref().map_or(Ok(0), |tag| arguments::integer(tag, "tag", i128::MIN))
}

fn sender(source: &Any) -> Outcome<Sender> {
    if source.is(python!(source.py(), "gpuferry._groups", "ANY")) {
        Ok(Sender::Any)
    } else if source.is_none() {
        Err(wrong_type("source", "a rank or gpuferry.ANY", source))
    } else {
        arguments::integer(source, "source", 0).map(Sender::Rank)
    }
}

fn with_sender<'py>((value, sender): (Any<'py>, Option<usize>), Flag(is_wanted): Flag) -> Outcome<Any<'py>> {
    let py = value.py();
    Ok(if is_wanted { (value, sender).into_bound_py_any(py)? } else { value })
}

impl Group {
    /// With no root, every rank gets them.
    fn results_at(&self, root: Option<usize>, results: Results) -> Results {
        if root.is_none_or(|root| root == self.member.rank) { results } else { Results::None }
    }

    fn fold<'py>(
        &self,
        x: &Any<'py>,
        root: Option<Given>,
        Fold { op, weight, dtype, saturate, omit_nan }: Fold,
        keywords: Keywords<'_, 'py>,
    ) -> Outcome<Any<'py>> {
        let py = x.py();
        let convert = || {
            let folding = Folding::new(op.0.as_ref(), dtype)?;
            let weight = weight.map(selection::weight).transpose()?.map(|weight| [weight]);
            let root = root.map(|root| rank_or_0(&root, "root")).transpose()?;
            let mut call = Call::new(py, &self.member, keywords, self.results_at(root, Results::One))?;
            let is_set = |flag: Option<&Any>| flag.map_or(Ok(false), |flag| flag.is_truthy());
            call.reading.options =
                call.reading.options.saturate(is_set(saturate)?).omit_nan(is_set(omit_nan)?);
            Ok((folding, weight, root, call.with_source(x)?))
        };
        let (folding, weight, root, call) = self.member.agree(py, keywords, convert())?;
        let done = call.run(|group, sources, target, options| {
            let options = weight.iter().fold(folding.on(*options), |options, weight| options.weights(weight));
            match root {
                None => group.all_reduce(folding.op, sources[0].clone(), target, &options),
                Some(root) => group.reduce(folding.op, root, sources[0].clone(), target, &options),
            }
        });
        done.map(|(result, _)| result)
    }

    fn join_values<'py>(
        &self,
        x: &Any<'py>,
        root: Option<Given>,
        axis: Option<&Any>,
        keywords: Keywords<'_, 'py>,
    ) -> Outcome<Any<'py>> {
        let py = x.py();
        let convert = || {
            let root = root.map(|root| rank_or_0(&root, "root")).transpose()?;
            let axis = axis.map(|axis| arguments::integer::<i32>(axis, "axis", i128::MIN)).transpose()?;
            let results =
                self.results_at(root, if axis.is_some() { Results::One } else { Results::OfEachRank });
            let call = Call::new(py, &self.member, keywords, results)?.with_source(x)?;
            Ok((root, axis.map(|axis| axis as isize), call))
        };
        let (root, axis, call) = self.member.agree(py, keywords, convert())?;
        let done = call.run(|group, sources, target, options| match root {
            None => group.all_gather(axis, sources[0].clone(), target, options),
            Some(root) => group.gather(axis, root, sources[0].clone(), target, options),
        });
        done.map(|(result, _)| result)
    }
}

#[pymethods]
impl Group {
    #[new]
    #[pyo3(signature = (name, rank, size, *, timeout=None, space=None))]
    fn new(name: &Any, rank: &Any, size: &Any, timeout: Option<Any>, space: Option<&Any>) -> PyResult<Self> {
        let py = name.py();
        named(py, "Group", || {
            let (rank, size) = (arguments::integer(rank, "rank", 0)?, arguments::integer(size, "size", 1)?);
            let (name, options) = (arguments::text(name, "the name")?, with_timeout(Given(timeout))?);
            let space = arguments::space(py, space)?;
            let group =
                waiting(py, options, |options| gpuferry::Group::join(&space, name, rank, size, options))?;
            Ok(Self { member: Member::new(group, space), name: name.into() })
        })
    }

    /// From 0.
    #[getter]
    fn rank(&self) -> usize {
        self.member.rank
    }

    #[getter]
    fn size(&self) -> usize {
        self.member.size
    }

    /// Every rank's value combined, in the order of the ranks. Each gets the same bits.
    ///
    /// `out=x` works in place. Either every rank gives a weight, or none.
    #[pyo3(signature = (x, op=Given(None), *, weight=None, dtype=None, saturate=None, omit_nan=None, **options))]
    #[pyo3(
        text_signature = "($self, x, op='sum', *, weight=None, dtype=None, saturate=False, omit_nan=False, **options)"
    )]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn all_reduce<'py>(
        &self,
        x: &Any<'py>,
        op: Given<'py>,
        weight: Option<&Any<'py>>,
        dtype: Option<&Any<'py>>,
        saturate: Option<&Any<'py>>,
        omit_nan: Option<&Any<'py>>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        let fold = Fold { op, weight, dtype, saturate, omit_nan };
        named(x.py(), "Group.all_reduce", || self.fold(x, None, fold, options))
    }

    /// As `all_reduce`, but only `root` gets the result. The others get None.
    #[pyo3(signature = (x, op=Given(None), root=Given(None), *, weight=None, dtype=None, saturate=None, omit_nan=None, **options))]
    #[pyo3(
        text_signature = "($self, x, op='sum', root=0, *, weight=None, dtype=None, saturate=False, omit_nan=False, **options)"
    )]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn reduce<'py>(
        &self,
        x: &Any<'py>,
        op: Given<'py>,
        root: Given,
        weight: Option<&Any<'py>>,
        dtype: Option<&Any<'py>>,
        saturate: Option<&Any<'py>>,
        omit_nan: Option<&Any<'py>>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        let fold = Fold { op, weight, dtype, saturate, omit_nan };
        named(x.py(), "Group.reduce", || self.fold(x, Some(root), fold, options))
    }

    /// The root's value, which the root gets back as it is. The others pass None, or a value of the kind they want.
    #[pyo3(signature = (x, root=Given(None), **options), text_signature = "($self, x, root=0, **options)")]
    fn broadcast<'py>(
        &self,
        x: &Any<'py>,
        root: Given,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        let py = x.py();
        named(py, "Group.broadcast", || {
            let convert = || {
                let (root, call) =
                    (rank_or_0(&root, "root")?, Call::new(py, &self.member, options, Results::One)?);
                Ok(match (root == self.member.rank, call.would_only_copy(x)) {
                    (true, true) => (root, Some(x), call.without_result().with_source(x)?),
                    (true, false) => (root, None, call.with_source(x)?),
                    (false, _) => (root, None, call.with_model(x)?),
                })
            };
            let (root, own, call) = self.member.agree(py, options, convert())?;
            let (result, _) = call.run(|group, sources, target, options| {
                group.broadcast(root, sources.first().cloned(), target, options)
            })?;
            Ok(own.cloned().unwrap_or(result))
        })
    }

    /// A list of every rank's value, or with an axis their concatenation. Their sizes may differ.
    #[pyo3(signature = (x, axis=None, **options))]
    fn all_gather<'py>(
        &self,
        x: &Any<'py>,
        axis: Option<&Any>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        named(x.py(), "Group.all_gather", || self.join_values(x, None, axis, options))
    }

    /// As `all_gather`, but only `root` gets the result. The others get None.
    #[pyo3(signature = (x, root=Given(None), axis=None, **options))]
    #[pyo3(text_signature = "($self, x, root=0, axis=None, **options)")]
    fn gather<'py>(
        &self,
        x: &Any<'py>,
        root: Given,
        axis: Option<&Any>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        named(x.py(), "Group.gather", || self.join_values(x, Some(root), axis, options))
    }

    /// This rank's item of the root's `xs`. The others pass None.
    #[pyo3(signature = (xs, root=Given(None), **options), text_signature = "($self, xs, root=0, **options)")]
    fn scatter<'py>(
        &self,
        xs: &Any<'py>,
        root: Given,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        let (py, Member { rank, size, .. }) = (xs.py(), &self.member);
        named(py, "Group.scatter", || {
            let convert = || {
                let (root, call) =
                    (rank_or_0(&root, "root")?, Call::new(py, &self.member, options, Results::One)?);
                let call = match root == *rank {
                    true => of_each_rank(xs, "xs", *size)?.iter().try_fold(call, Call::with_source)?,
                    false => match of_each_rank(xs, "xs", *size) {
                        Ok(items) => call.with_model(&items[*rank])?,
                        Err(Failure::Python(cause)) if !cause.is_instance_of::<PyTypeError>(py) => {
                            Err(cause)?
                        }
                        Err(_) => call,
                    },
                };
                Ok((root, call))
            };
            let (root, call) = self.member.agree(py, options, convert())?;
            let done =
                call.run(|group, sources, target, options| group.scatter(root, sources, target, options));
            done.map(|(result, _)| result)
        })
    }

    /// Returns once every rank has called it. It doesn't wait for GPU work.
    #[pyo3(signature = (*, timeout=Given(None)))]
    fn barrier(&self, py: Python, timeout: Given) -> PyResult<()> {
        named(py, "Group.barrier", || {
            let options = self.member.agree(py, None, with_timeout(timeout))?;
            self.member.wait(py, options, |group, options| group.barrier(options))
        })
    }

    /// Sends a copy, and doesn't wait for the receiver. Messages with one sender, receiver and tag arrive in order.
    #[pyo3(signature = (x, to, tag=Given(None), *, timeout=Given(None), stream=None))]
    #[pyo3(text_signature = "($self, x, to, tag=0, *, timeout=..., stream=None)")]
    fn send(&self, x: &Any, to: &Any, tag: Given, timeout: Given, stream: Option<&Any>) -> PyResult<()> {
        let py = x.py();
        named(py, "Group.send", || {
            let (to, tag) = (arguments::integer(to, "to", 0)?, tag_of(&tag)?);
            let value = Taken::source(x, Stream::new(stream)?)?;
            let (source, options): (_, Options) =
                (value.sources()?, value.stream().on(with_timeout(timeout)?));
            self.member.wait(py, options, |group, options| group.send(source.as_source(), to, tag, options))
        })
    }

    /// The oldest message with this tag, and if `with_source` its sender too. After a failure it is still there.
    #[pyo3(signature = (source=Given(None), tag=Given(None), *, with_source=Flag(false), **options))]
    #[pyo3(text_signature = "($self, source=..., tag=0, *, with_source=False, **options)")]
    fn receive<'py>(
        &self,
        py: Python<'py>,
        source: Given,
        tag: Given,
        with_source: Flag,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        named(py, "Group.receive", || {
            let (from, tag) = (source.0.as_ref().map_or(Ok(Sender::Any), sender)?, tag_of(&tag)?);
            let call = Call::new(py, &self.member, options, Results::One)?;
            with_sender(
                call.run(|group, _, target, options| group.receive(from, tag, target, options))?,
                with_source,
            )
        })
    }

    /// Sends `x` to one rank and receives from another, with no deadlock. Either may be None, as at an edge.
    /// With no `source` it returns None, and leaves `out` as it is.
    ///
    /// `to` is the receiver here, so the result is of the kind of `x`, unless there is an `out`.
    #[pyo3(signature = (x, to, source, tag=Given(None), *, with_source=Flag(false), **options))]
    #[pyo3(text_signature = "($self, x, to, source, tag=0, *, with_source=False, **options)")]
    fn exchange<'py>(
        &self,
        x: &Any<'py>,
        to: Option<&Any>,
        source: Option<&Any>,
        tag: Given,
        with_source: Flag,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Any<'py>> {
        let py = x.py();
        named(py, "Group.exchange", || {
            let to = to.map(|to| arguments::integer::<usize>(to, "to", 0)).transpose()?;
            let (from, tag) = (source.map(sender).transpose()?, tag_of(&tag)?);
            let call = Call::new(py, &self.member, options, from.map_or(Results::None, |_| Results::One))?;
            let call = if to.is_some() { call.with_source(x) } else { call.with_model(x) }?;
            let done = call.run(|group, sources, target, options| {
                group.exchange(sources.first().cloned().zip(to), from, tag, target, options)
            });
            with_sender(done?, with_source)
        })
    }

    /// A new group of the ranks that have neither died nor left, in their old order. Each of them must call it.
    #[pyo3(signature = (*, timeout=Given(None)))]
    fn shrink(&self, py: Python, timeout: Given) -> PyResult<Self> {
        named(py, "Group.shrink", || {
            let group =
                self.member.wait(py, with_timeout(timeout)?, |group, options| group.shrink(options))?;
            Ok(Self { member: Member::new(group, self.member.space.clone()), name: self.name.clone() })
        })
    }

    /// Fails whatever collective the others are making.
    fn _refuse(&self, py: Python, call: &str, reason: &str) -> PyResult<()> {
        named(py, call, || self.member.agree(py, None, Err(invalid(reason))))
    }

    /// Leaves the group. What this rank has sent stays for the others.
    fn close(&self, py: Python) -> PyResult<()> {
        sparing_capture(py, || self.member.close(py))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python, _exception: &Bound<PyTuple>) -> PyResult<()> {
        self.close(py)
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(PyTypeError::new_err("a Group belongs to this process. Pass its name, and join in each process"))
    }

    fn __repr__(&self) -> String {
        let (Member { rank, size, .. }, name) = (&self.member, &self.name);
        let closed = if self.member.is_closed() { ", closed" } else { "" };
        format!("<gpuferry.Group {name:?}: rank {rank} of {size}{closed}>")
    }
}
