//! The caller's `out`. Its arrays are filled in place, and its numbers, text and `None`s are replaced.

use gpuferry::{Layout, Node, Place, Status, Step, Tree};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::arguments::{Any, Stream};
use crate::borrow::Borrower;
use crate::call::{Failure, Outcome, invalid};
use crate::callback::{call, python};
use crate::dtypes::name_of;
use crate::growing::with_array;
use crate::memory::{Elements, Targets, Value};
use crate::number::{self, Number};
use crate::take::{self, Taken, at};

pub struct Out<'py> {
    pub given: Any<'py>,
    pub taken: Taken<'py>,
    /// The nodes that are numbers, text or `None`.
    scalars: Vec<usize>,
}

impl<'py> Out<'py> {
    /// To be called before anything is held or begun that could stop another process, since it may refuse.
    pub fn new(given: &Any<'py>, stream: Stream) -> Outcome<Self> {
        Self::borrowed_by(given, Borrower::new(stream, true))
    }

    /// The same, with a borrower of targets.
    pub fn borrowed_by(given: &Any<'py>, borrower: Borrower<'py>) -> Outcome<Self> {
        let taken = Taken::new(given, borrower, &|_| Ok(None))?;
        let mut out = Self { given: given.clone(), taken, scalars: Vec::new() };
        if let Value::Tree(tree) = &out.taken.value {
            out.scalars = Vec::from_iter((0..tree.node_count()).filter(|&node| is_scalar(&tree.node(node))));
            for &node in out.scalars.iter().filter(|&&node| node == 0 || tree.layout(node).is_some()) {
                out.check_replaceable(tree, node)?;
            }
        }
        Ok(out)
    }

    /// The stream that the call must follow.
    pub fn stream(&self) -> Stream {
        self.taken.stream()
    }

    pub fn is_tree(&self) -> bool {
        matches!(self.taken.value, Value::Tree(_))
    }

    /// Whether filling its [targets](Self::targets) is all there is to do. Otherwise it must [fit](Self::fit) the
    /// result first, and be [finished](Self::finish) before the commit.
    pub fn is_plain(&self) -> bool {
        self.scalars.is_empty() && self.taken.borrower.write_backs.is_empty()
    }

    /// They can be used without the GIL.
    pub fn targets(&self) -> Outcome<Targets<'_>> {
        // SAFETY: the borrower lasts as long as this borrow, and refused whatever is read-only.
        Ok(unsafe { Targets::new(&self.taken.value) }?)
    }

    /// Gives its scalars the kinds and types of the result's: `{"loss": 0}` takes a float. What still differs is
    /// left for the fill to refuse.
    pub fn fit(&mut self, result: &Tree<(Layout, Place)>) -> Outcome<()> {
        let Value::Tree(own) = &self.taken.value else { return Ok(()) };
        if self.scalars.is_empty() {
            return Ok(());
        }
        let (mut fitted, mut matches) = (Tree::new(copy_of(own.node(0)))?, vec![Some(0)]);
        for node in 1..own.node_count() {
            let (parent, step) = own.parent(node).expect("it is not the root");
            matches.push(matches[parent].and_then(|theirs| result.find(theirs, &[step]).ok()));
            let mut room = |layout| self.taken.borrower.number(Number::room_for(layout));
            let new = match (own.node(node), matches[node].map(|theirs| result.node(theirs))) {
                (old, _) if !is_scalar(&old) => copy_of(old),
                (Node::Number(_), Some(Node::Array((layout, _)))) | (_, Some(Node::Number((layout, _))))
                    if number::fits(layout) =>
                {
                    Node::Number(room(layout))
                }
                (_, Some(Node::Text(text))) => Node::Text(text),
                (_, Some(Node::Nothing)) => Node::Nothing,
                (old, _) => copy_of(old),
            };
            let is_same = match (own.node(node), &new) {
                (Node::Text(old), Node::Text(new)) => old == *new,
                (Node::Nothing, Node::Nothing) => true,
                (old, _) => !matches!(old, Node::Text(_) | Node::Nothing),
            };
            if !is_same {
                self.check_replaceable(own, node)?;
            }
            fitted.add(parent, step, new)?;
        }
        self.taken.value = Value::Tree(fitted);
        Ok(())
    }

    /// Once its targets are filled.
    pub fn finish(&self) -> Outcome<()> {
        let py = self.given.py();
        self.taken.borrower.write_backs.iter().try_for_each(|write_back| call(write_back, ()).map(drop))?;
        let (Value::Tree(tree), objects) = (&self.taken.value, &self.taken.objects) else { return Ok(()) };
        // A tuple that has changed is a new one, and so a change of its parent's.
        let mut changes = vec![Vec::new(); tree.node_count()];
        for node in (0..tree.node_count()).rev() {
            let (key, old) = &objects[node];
            let new = match tree.node(node) {
                Node::Number(elements) => {
                    // SAFETY: the borrower keeps it, and made it as a number.
                    let (number, dtype) =
                        (unsafe { number::read(py, elements) }?, name_of(elements.layout.element()));
                    match take::is_scalar(old) {
                        true => number,
                        false => call(python!(py, "gpuferry._trees", "as_numpys"), (old, number, dtype))?,
                    }
                }
                Node::Text(text) if old.extract::<&str>().ok() != Some(text) => text.into_bound_py_any(py)?,
                Node::Nothing => py.None().into_bound(py),
                _ if changes[node].is_empty() => continue,
                _ => {
                    call(python!(py, "gpuferry._trees", "update"), (old, std::mem::take(&mut changes[node])))
                        .map_err(|cause| at(tree, node, cause.into()))?
                }
            };
            match (tree.parent(node).filter(|_| !new.is(old)), key) {
                (Some((parent, _)), Some(key)) => changes[parent].push((key.clone(), new)),
                (Some((parent, Step::Index(at))), None) => {
                    changes[parent].push((at.into_bound_py_any(py)?, new))
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Passes on how the call ended, and tells PyTorch if its tensors may have been written to.
    pub fn conclude<T>(&self, outcome: Outcome<T>) -> Outcome<T> {
        use Status::*;
        let is_untouched = matches!(&outcome, Err(Failure::Library(cause))
            if matches!(cause.status(), InvalidArgument | BadPointer | NotFound | Gone | Timeout | Mismatch | Limit));
        let tensors = &self.taken.borrower.tensors;
        if !is_untouched && !tensors.is_empty() {
            call(python!(self.given.py(), "gpuferry._inputs", "announce"), (tensors,))?;
        }
        outcome
    }

    fn check_replaceable(&self, tree: &Tree<Elements>, node: usize) -> Outcome<()> {
        let objects = &self.taken.objects;
        let parents = std::iter::successors(tree.parent(node), |&(parent, _)| tree.parent(parent));
        let mut containers = parents.map(|(parent, _)| &objects[parent].1).peekable();
        if containers
            .peek()
            .is_some_and(|it| it.is_exact_instance_of::<PyDict>() || it.is_exact_instance_of::<PyList>())
            || call(python!(self.given.py(), "gpuferry._trees", "can_update"), (Vec::from_iter(containers),))?
                .is_truthy()?
        {
            return Ok(());
        }
        let (class, advice) = (objects[node].1.get_type().name()?, "Put it in a dict or a list");
        Err(at(tree, node, invalid(format!("out's {class} can't be changed or replaced. {advice}"))))
    }
}

fn is_scalar<A>(node: &Node<A>) -> bool {
    matches!(node, Node::Number(_) | Node::Text(_) | Node::Nothing)
}

fn copy_of<'a>(node: Node<'a, &Elements>) -> Node<'a, Elements> {
    with_array(node, Elements::clone)
}
