//! Taking a value: an array, or a tree that is walked here. `_trees.py` opens the containers that are not built in.

use std::borrow::Cow;

use gpuferry::unstable::MIN_LEAVES_TO_ASK_AHEAD;
use gpuferry::{Node, Source, Step, Tree};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyIterator, PyList, PyString, PyTuple};

use crate::arguments::{self, Any, Stream};
use crate::array::Array;
use crate::borrow::Borrower;
use crate::call::{Failure, Outcome, invalid};
use crate::callback::{call, python};
use crate::growing::{Growing, Position};
use crate::memory::{Elements, Value};
use crate::number::Number;

/// The classes of nodes. A dict, a list, a str and an array have none.
pub const ORDERED_DICT: &str = "OrderedDict";
pub const TUPLE: &str = "tuple";

/// The caller's value, for the length of a call.
pub struct Taken<'py> {
    pub value: Value<Elements>,
    pub borrower: Borrower<'py>,
    /// For a target that is a tree: each node's key, and the node itself.
    pub objects: Vec<(Option<Any<'py>>, Any<'py>)>,
}

/// Makes an array of a node, before the walk looks at it.
pub type Substitute<'a, 'py> = &'a dyn Fn(&Any<'py>) -> Outcome<Option<Elements>>;

impl<'py> Taken<'py> {
    pub fn source(value: &Any<'py>, stream: Stream) -> Outcome<Self> {
        Self::new(value, Borrower::new(stream, false), &|_| Ok(None))
    }

    pub fn new(value: &Any<'py>, borrower: Borrower<'py>, substitute: Substitute<'_, 'py>) -> Outcome<Self> {
        let mut walk = Walk { borrower, substitute, objects: Vec::new(), containers: Vec::new() };
        let value = match walk.look_at(value)? {
            Seen::Array(elements) => Value::Array(elements),
            seen => {
                let mut tree = Growing::new(walk.borrower.is_target)?;
                walk.borrower.reserve(tree.expected_node_count());
                walk.objects.reserve(if walk.borrower.is_target { tree.expected_node_count() } else { 0 });
                let children = walk.add(&mut tree, (None, None), value, seen)?;
                walk.descend(&mut tree, value, children)?;
                Value::Tree(tree.finish()?)
            }
        };
        Ok(Self { value, borrower: walk.borrower, objects: walk.objects })
    }

    /// The stream that the call must follow.
    pub fn stream(&self) -> Stream {
        self.borrower.stream
    }

    /// They can be used without the GIL, through [`Value::as_source`].
    pub fn sources(&self) -> Outcome<Value<Source<'_>>> {
        // SAFETY: the borrower lasts as long as this borrow.
        Ok(unsafe { self.value.sources() }?)
    }
}

enum Seen<'py> {
    Array(Elements),
    Number(Elements),
    Text(Bound<'py, PyString>),
    Nothing,
    Container { form: Form, class: Cow<'static, str>, items: Bound<'py, PyIterator> },
}

/// The items of all but a list are pairs of a key and a value.
enum Form {
    Map,
    List,
    Sparse(Vec<u64>),
}

/// Of a container that has been added.
struct Children<'py> {
    parent: usize,
    have_keys: bool,
    items: Bound<'py, PyIterator>,
}

struct Walk<'a, 'py> {
    borrower: Borrower<'py>,
    substitute: Substitute<'a, 'py>,
    objects: Vec<(Option<Any<'py>>, Any<'py>)>,
    /// From the root to here.
    containers: Vec<*mut pyo3::ffi::PyObject>,
}

impl<'py> Walk<'_, 'py> {
    fn look_at(&mut self, value: &Any<'py>) -> Outcome<Seen<'py>> {
        let py = value.py();
        let container = |form, class: &'static str, items: &Any<'py>| {
            Ok(Seen::Container { form, class: class.into(), items: items.try_iter()? })
        };
        let map = |class| container(Form::Map, class, &value.call_method0(intern!(py, "items"))?);
        if let Some(tree) = value.cast::<Array>().ok().and_then(|buffer| buffer.get().tree(py)) {
            self.look_at(&tree)
        } else if let Some(elements) = (self.substitute)(value)? {
            Ok(Seen::Array(elements))
        } else if value.is_exact_instance_of::<PyDict>() {
            map("")
        } else if value.get_type().is(python!(py, "collections", "OrderedDict")) {
            map(ORDERED_DICT)
        } else if value.is_exact_instance_of::<PyList>() {
            container(Form::List, "", value)
        } else if value.is_exact_instance_of::<PyTuple>() {
            container(Form::List, TUPLE, value)
        } else if is_scalar(value) {
            self.scalar(value)
        } else if let Some(elements) = self.borrower.common_array(value)? {
            Ok(Seen::Array(elements))
        } else {
            self.look_closely_at(value)
        }
    }

    fn look_closely_at(&mut self, value: &Any<'py>) -> Outcome<Seen<'py>> {
        let opened = call(
            python!(value.py(), "gpuferry._trees", "open_node"),
            (value, self.borrower.is_target, self.containers.is_empty()),
        )?;
        if opened.is_none() {
            return self.borrower.other_array(value).map(Seen::Array);
        }
        let (form, class, items, shape): (String, String, Any, Vec<u64>) = opened.extract()?;
        let form = match form.as_str() {
            "map" => Form::Map,
            "list" => Form::List,
            "sparse" => Form::Sparse(shape),
            _ => return self.scalar(&items),
        };
        Ok(Seen::Container { form, class: class.into(), items: items.try_iter()? })
    }

    fn scalar(&mut self, value: &Any<'py>) -> Outcome<Seen<'py>> {
        Ok(match value.cast::<PyString>() {
            Ok(text) => Seen::Text(text.clone()),
            Err(_) if value.is_none() => Seen::Nothing,
            Err(_) => Seen::Number(self.borrower.number(Number::new(value)?)),
        })
    }

    fn add(
        &mut self,
        tree: &mut Growing,
        (position, key): (Position, Option<&Any<'py>>),
        value: &Any<'py>,
        seen: Seen<'py>,
    ) -> Outcome<Option<Children<'py>>> {
        if self.borrower.is_target {
            self.objects.push((key.cloned(), value.clone()));
        }
        let node = match seen {
            Seen::Array(elements) => {
                self.borrower.note_leaf(value.py(), elements.place)?;
                Node::Array(elements)
            }
            Seen::Number(elements) => Node::Number(elements),
            Seen::Nothing => Node::Nothing,
            Seen::Text(ref text) => {
                Node::Text(utf8(text, "the text").map_err(|cause| within_growing(tree, position, cause))?)
            }
            Seen::Container { form, class, items } => {
                let node = match &form {
                    Form::Map => Node::Map,
                    Form::List => Node::List(&[]),
                    Form::Sparse(shape) => Node::Sparse(shape),
                };
                let parent = tree.add(position, node, &class)?;
                return Ok(Some(Children { parent, have_keys: !matches!(form, Form::List), items }));
            }
        };
        tree.add(position, node, "")?;
        Ok(None)
    }

    fn descend(
        &mut self,
        tree: &mut Growing,
        container: &Any<'py>,
        children: Option<Children<'py>>,
    ) -> Outcome<()> {
        let Some(Children { parent, have_keys, items }) = children else { return Ok(()) };
        if self.containers.contains(&container.as_ptr()) {
            return Err(at(tree.so_far()?, parent, invalid("the value contains itself")));
        }
        self.containers.push(container.as_ptr());
        for (position, item) in (0..).zip(items) {
            let (key, value): (Option<Any>, Any) = match have_keys {
                true => item?.extract().map(|(key, value)| (Some(key), value))?,
                false => (None, item?),
            };
            let step = key.as_ref().map_or(Ok(Step::Index(position)), |key| step(key, "a key"));
            let step = match step {
                Ok(step) => step,
                Err(cause) => return Err(at(tree.so_far()?, parent, cause)),
            };
            let seen =
                self.look_at(&value).map_err(|cause| within_growing(tree, Some((parent, step)), cause))?;
            let children = self.add(tree, (Some((parent, step)), key.as_ref()), &value, seen)?;
            self.descend(tree, &value, children)?;
        }
        self.containers.pop();
        Ok(())
    }
}

/// Whether the keeper has time to answer while the value is walked. It looks only at the root.
pub fn is_worth_asking_ahead(value: &Any) -> bool {
    let count = value.cast::<PyDict>().map(|dict| dict.len());
    count
        .or_else(|_| value.cast::<PyList>().map(|list| list.len()))
        .is_ok_and(|count| count >= MIN_LEAVES_TO_ASK_AHEAD)
}

/// NumPy's scalars are arrays, though some derive from these.
pub fn is_scalar(value: &Any) -> bool {
    value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyString>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyComplex>()
        || value.is_none()
}

fn utf8<'a>(text: &'a Bound<PyString>, what: &str) -> Outcome<&'a str> {
    text.to_str().map_err(|_| invalid(format!("{what} has a lone surrogate, so it is not UTF-8")))
}

/// From a key or a position.
pub fn step<'a>(key: &'a Any, what: &str) -> Outcome<Step<'a>> {
    match key.cast::<PyString>() {
        Ok(name) => utf8(name, what).map(Step::Name),
        Err(_) if key.get_type().hasattr(intern!(key.py(), "__index__"))? => {
            arguments::integer(key, what, i128::MIN).map(Step::Index)
        }
        Err(_) => Err(crate::call::wrong_type(what, "a str or an int", key)),
    }
}

/// Puts a node's path in front of a failure.
pub fn at<A>(tree: &Tree<A>, node: usize, failure: Failure) -> Failure {
    within(tree, tree.parent(node), failure)
}

fn within_growing(tree: &mut Growing, position: Position, failure: Failure) -> Failure {
    tree.so_far().map_or_else(Into::into, |tree| within(tree, position, failure))
}

fn within<A>(tree: &Tree<A>, place: Option<(usize, Step)>, failure: Failure) -> Failure {
    match place {
        Some((parent, step)) => failure.map(|cause| tree.at_child(parent, step, cause)),
        None => failure,
    }
}
