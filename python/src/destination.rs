//! What the calls that give a value share: their keywords, and where the result goes.

use std::sync::Arc;

use gpuferry::{Layout, Node, Options, Place, Space, Target, Tree};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::arguments::{self, Any, Given, ORDERS, Stream, device_name, word_for};
use crate::borrow::Borrower;
use crate::call::{Outcome, invalid, waiting};
use crate::callback::{call, python};
use crate::dtypes::name_of;
use crate::give::{self, Sparse};
use crate::memory::{Targets, Value};
use crate::number::{self, Number};
use crate::out::Out;
use crate::take::at;

/// One call that gives a value.
pub struct Reading<'a, 'py> {
    pub space: Arc<Space>,
    pub options: Options<'a>,
    pub destination: Destination<'py>,
    pub has_device: bool,
    pub has_order: bool,
    pub releases: bool,
    pub stream: Stream,
}

pub enum Destination<'py> {
    New,
    Out(Any<'py>),
    /// A `_frameworks.Maker`, and the framework's name.
    Framework(Any<'py>, Any<'py>),
}

/// A result that is ready to be written somewhere.
pub trait Ready: Send {
    /// Of a new value.
    fn placement(&self) -> gpuferry::Result<Value<(Layout, Place)>>;
    fn fill(&mut self, target: Target, options: &Options) -> gpuferry::Result<()>;
    fn fill_new(&mut self, options: &Options) -> gpuferry::Result<Value<gpuferry::Array>>;
}

impl<'py> Reading<'_, 'py> {
    /// `keywords` are those of `ReadOptions`, and `out` and `to`.
    pub fn new(py: Python<'py>, default_gpu: u32, keywords: Option<&Bound<'py, PyDict>>) -> Outcome<Self> {
        Self::in_space(py, None, default_gpu, keywords)
    }

    /// For a call whose space may be known already.
    pub fn in_space(
        py: Python<'py>,
        known: Option<&Arc<Space>>,
        default_gpu: u32,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> Outcome<Self> {
        let (mut out, mut to, mut device, mut order, mut stream, mut space) = Default::default();
        let (mut options, mut releases) = (Options::new(), false);
        for (keyword, value) in keywords.into_iter().flatten() {
            let slot: &mut Option<Any> = match keyword.extract()? {
                "out" => &mut out,
                "to" => &mut to,
                "device" => &mut device,
                "order" => &mut order,
                "stream" => &mut stream,
                "space" => &mut space,
                "release" => {
                    releases = value.is_truthy()?;
                    options = options.release(releases);
                    continue;
                }
                "timeout" => {
                    options = options.timeout(arguments::timeout(&Given(Some(value)))?);
                    continue;
                }
                other => Err(PyTypeError::new_err(format!("got an unexpected keyword argument '{other}'")))?,
            };
            *slot = (!value.is_none()).then_some(value);
        }
        let (has_device, has_order) = (device.is_some(), order.is_some());
        let destination = match (out, to) {
            (Some(_), Some(_)) => {
                return Err(invalid("out is the result, and to makes a new one, so give only one"));
            }
            (Some(_), None) if device.is_some() || has_order => {
                return Err(invalid("out has its own device and order, so give neither with it"));
            }
            (Some(out), None) => Destination::Out(out),
            (None, Some(to)) => {
                // Importing a framework is slow, so it comes before anything is held.
                let chosen = device.as_ref().map(arguments::place).transpose()?.map(device_name);
                let maker;
                (maker, device, order) =
                    call(python!(py, "gpuferry._frameworks", "choose"), (&to, chosen, order, default_gpu))?
                        .extract()?;
                Destination::Framework(maker, to)
            }
            (None, None) => Destination::New,
        };
        if let Some(device) = &device {
            options = options.place(arguments::place(device)?);
        }
        if let Some(order) = &order {
            options = options.order(arguments::choice(order, &ORDERS, "order")?);
        }
        let stream = Stream::new(stream.as_ref())?;
        let space = known.cloned().map_or_else(|| arguments::space(py, space.as_ref()), Ok)?;
        Ok(Self { space, options: stream.on(options), destination, has_device, has_order, releases, stream })
    }

    /// To be called before anything is held or begun that could stop another process, since it may refuse.
    pub fn borrow_out(&mut self) -> Outcome<Option<Out<'py>>> {
        self.borrow_out_by(Borrower::new(self.stream, true))
    }

    /// The same, with a borrower of targets.
    pub fn borrow_out_by(&mut self, borrower: Borrower<'py>) -> Outcome<Option<Out<'py>>> {
        let Destination::Out(out) = &self.destination else { return Ok(None) };
        let out = Out::borrowed_by(out, borrower)?;
        self.options = out.stream().on(self.options);
        Ok(Some(out))
    }

    /// Makes the result whole, and gives what the call returns. `out` is from [`borrow_out`](Self::borrow_out), and
    /// is to [conclude](Out::conclude) the call.
    pub fn deliver(
        &self,
        py: Python<'py>,
        out: Option<&mut Out<'py>>,
        ready: &mut impl Ready,
    ) -> Outcome<Any<'py>> {
        match (&self.destination, out) {
            (_, Some(out)) => {
                if !out.is_plain()
                    && let Value::Tree(result) = ready.placement()?
                {
                    out.fit(&result)?;
                }
                self.fill(py, out.targets()?, ready)?;
                out.finish().map(|()| out.given.clone())
            }
            (Destination::Framework(maker, to), _) => match ready.placement()? {
                Value::Array(placement) => self.make_array(maker, &placement, ready),
                Value::Tree(tree) => self.make_tree(maker, to, &tree, ready),
            },
            _ => new_value(py, ready, self.options),
        }
    }

    fn fill(&self, py: Python, mut targets: Targets, ready: &mut impl Ready) -> Outcome<()> {
        waiting(py, self.options, |options| ready.fill(targets.as_target(), options))
    }

    fn make_array(
        &self,
        maker: &Any<'py>,
        placement: &(Layout, Place),
        ready: &mut impl Ready,
    ) -> Outcome<Any<'py>> {
        let (py, array) = (maker.py(), make(maker, placement)?);
        if array.is_callable() {
            return Ok(call(&array, (new_value(py, ready, self.options)?,))?);
        }
        self.fill_array(array, ready)
    }

    /// For a new one of a framework's.
    pub fn fill_array(&self, array: Any<'py>, ready: &mut impl Ready) -> Outcome<Any<'py>> {
        let (py, mut borrower) = (array.py(), Borrower::new(self.stream, true));
        let target = Value::Array(borrower.array(&array)?);
        // SAFETY: the borrower outlasts the fill.
        self.fill(py, unsafe { Targets::new(&target) }?, ready).map(|()| array)
    }

    fn make_tree(
        &self,
        maker: &Any<'py>,
        to: &Any<'py>,
        tree: &Tree<(Layout, Place)>,
        ready: &mut impl Ready,
    ) -> Outcome<Any<'py>> {
        let (py, nodes) = (maker.py(), Vec::from_iter(give::array_nodes(tree)));
        let of_sparse =
            if to.eq("torch")? { maker } else { python!(py, "gpuferry._frameworks", "make_numpy") };
        let make_leaf = |(&node, placement)| {
            let is_part =
                tree.parent(node).is_some_and(|(parent, _)| matches!(tree.node(parent), Node::Sparse(_)));
            let made = (!give::is_number(tree, node))
                .then(|| make(if is_part { of_sparse } else { maker }, placement));
            made.transpose().map_err(|cause| at(tree, node, cause))
        };
        let made = nodes.iter().zip(tree.arrays()).map(make_leaf).collect::<Outcome<Vec<_>>>()?;
        give::assemble(py, tree, self.complete_leaves(py, tree, made, ready)?, Sparse::For(Some(to)))
    }

    /// From what a maker gave for each of a result's arrays.
    pub fn complete_leaves(
        &self,
        py: Python<'py>,
        tree: &Tree<(Layout, Place)>,
        made: Vec<Option<Any<'py>>>,
        ready: &mut impl Ready,
    ) -> Outcome<Vec<Any<'py>>> {
        match made.iter().flatten().any(|leaf| leaf.is_callable()) {
            true => self.convert_leaves(py, made, ready),
            false => self.fill_leaves(py, tree, made, ready),
        }
    }

    /// For a framework whose arrays can't be filled. A number has `None`, here and below.
    fn convert_leaves(
        &self,
        py: Python<'py>,
        made: Vec<Option<Any<'py>>>,
        ready: &mut impl Ready,
    ) -> Outcome<Vec<Any<'py>>> {
        let Value::Tree(result) = waiting(py, self.options, |options| ready.fill_new(options))? else {
            unreachable!("it was placed as a tree")
        };
        let convert = |(leaf, made): (Any<'py>, Option<Any<'py>>)| match made {
            Some(convert) if convert.is_callable() => Ok(call(&convert, (leaf,))?),
            _ => Ok(leaf),
        };
        give::owned_leaves(py, result)?.1.into_iter().zip(made).map(convert).collect()
    }

    fn fill_leaves(
        &self,
        py: Python<'py>,
        tree: &Tree<(Layout, Place)>,
        made: Vec<Option<Any<'py>>>,
        ready: &mut impl Ready,
    ) -> Outcome<Vec<Any<'py>>> {
        let mut borrower = Borrower::new(self.stream, true);
        let borrow = |(made, (layout, _)): (&Option<Any<'py>>, &(Layout, Place))| match made {
            Some(array) => borrower.array(array),
            None => Ok(borrower.number(Number::room_for(layout))),
        };
        let arrays = made.iter().zip(tree.arrays()).map(borrow).collect::<Outcome<Vec<_>>>()?;
        let mut each = arrays.iter().cloned();
        let target = Value::Tree(tree.map(|_, _| Ok(each.next().expect("there is one for each")))?);
        // SAFETY: the borrower outlasts the fill.
        self.fill(py, unsafe { Targets::new(&target) }?, ready)?;
        // SAFETY: it outlasts this too, and made those as numbers.
        let leaf =
            |(made, elements): (Option<_>, _)| made.map_or_else(|| unsafe { number::read(py, elements) }, Ok);
        Ok(made.into_iter().zip(&arrays).map(leaf).collect::<PyResult<_>>()?)
    }
}

fn make<'py>(maker: &Any<'py>, (layout, place): &(Layout, Place)) -> Outcome<Any<'py>> {
    let (shape, order) = (PyTuple::new(maker.py(), layout.shape())?, word_for(layout.order(), &ORDERS));
    Ok(call(maker, (shape, name_of(layout.element()), order, device_name(*place)))?)
}

pub fn new_value<'py>(py: Python<'py>, ready: &mut impl Ready, options: Options) -> Outcome<Any<'py>> {
    give::owned(py, waiting(py, options, |options| ready.fill_new(options))?)
}
