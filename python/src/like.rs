//! Results of the kind of the caller's own value: each array of the same framework, and in the same place.

use std::cell::RefCell;

use gpuferry::{Layout, Node, Place, Tree};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::{Any, ORDERS, Stream, device_name, word_for};
use crate::borrow::Borrower;
use crate::call::Outcome;
use crate::callback::{call, python};
use crate::destination::{Reading, Ready, new_value};
use crate::dtypes::name_of;
use crate::give::{self, Sparse};
use crate::memory::Value;
use crate::take::Taken;

/// A value of the caller's, with the objects that it is made of.
pub struct Model<'py> {
    pub taken: Taken<'py>,
    /// One for each node.
    objects: Vec<Any<'py>>,
}

/// One of a model's arrays.
type Own<'a, 'py> = (&'a Any<'py>, Place);

impl<'py> Model<'py> {
    pub fn new(value: &Any<'py>, stream: Stream) -> Outcome<Self> {
        let objects = RefCell::new(Vec::new());
        let taken = Taken::new(value, Borrower::new(stream, false), &|node| {
            objects.borrow_mut().push(node.clone());
            Ok(None)
        })?;
        Ok(Self { taken, objects: objects.into_inner() })
    }

    fn array(&self, node: usize) -> Option<Own<'_, 'py>> {
        match &self.taken.value {
            Value::Array(elements) => Some(elements),
            Value::Tree(tree) => {
                if let Node::Array(elements) = tree.node(node) {
                    Some(elements)
                } else {
                    None
                }
            }
        }
        .map(|elements| (&self.objects[node], elements.place))
    }

    fn arrays(&self) -> impl Iterator<Item = Own<'_, 'py>> {
        (0..self.objects.len()).filter_map(|node| self.array(node))
    }

    pub fn has_arrays(&self) -> bool {
        self.arrays().next().is_some()
    }

    /// For each of a result's nodes, its own at the same path.
    fn matches(&self, result: &Tree<(Layout, Place)>) -> Vec<Option<usize>> {
        let mut matches = vec![Some(0)];
        for (parent, step) in (1..result.node_count()).filter_map(|node| result.parent(node)) {
            matches.push(match &self.taken.value {
                Value::Tree(own) => matches[parent].and_then(|parent| own.find(parent, &[step]).ok()),
                Value::Array(_) => None,
            });
        }
        matches
    }

    /// A result's array is like the model's at its path, or else its first on the same side of the bus, or its first.
    pub fn deliver(
        &self,
        py: Python<'py>,
        reading: &mut Reading<'_, 'py>,
        ready: &mut impl Ready,
    ) -> Outcome<Any<'py>> {
        let first = self.arrays().next().expect("a model with no arrays is not used");
        if !reading.has_device && self.arrays().all(|(_, place)| place == first.1) {
            reading.options = reading.options.place(first.1);
        }
        let plan = |(layout, place): &(Layout, Place), own: Option<Own<'_, 'py>>| {
            let place = own.filter(|_| !reading.has_device).map_or(*place, |(_, place)| place);
            let (shape, order) = (PyTuple::new(py, layout.shape())?, word_for(layout.order(), &ORDERS));
            (own.map(|(array, _)| array), shape, name_of(layout.element()), order, device_name(place))
                .into_pyobject(py)
        };
        let tree = match ready.placement()? {
            Value::Tree(tree) => tree,
            Value::Array(placement) => {
                let (mut made, scalars) = make(py, vec![Some(plan(&placement, Some(first))?)])?;
                let made = made.remove(0).expect("it is no number");
                let array = match made.is_callable() {
                    true => call(&made, (new_value(py, ready, reading.options)?,))?,
                    false => reading.fill_array(made, ready)?,
                };
                return Ok(if scalars.is_empty() { array } else { array.get_item(())? });
            }
        };

        let matches = self.matches(&tree);
        let sides = [false, true].map(|is| self.arrays().find(|(_, place)| (*place != Place::Host) == is));
        let plan_leaf = |(node, placement): (usize, &(Layout, Place))| {
            let is_part =
                tree.parent(node).is_some_and(|(parent, _)| matches!(tree.node(parent), Node::Sparse(_)));
            let own = matches[node].and_then(|own| self.array(own));
            let own = own.or(sides[usize::from(placement.1 != Place::Host)]).unwrap_or(first);
            (!give::is_number(&tree, node))
                .then(|| plan(placement, Some(own).filter(|_| !is_part)))
                .transpose()
        };
        let plans = give::array_nodes(&tree).zip(tree.arrays()).map(plan_leaf).collect::<PyResult<_>>()?;
        let (made, scalars) = make(py, plans)?;
        let mut leaves = reading.complete_leaves(py, &tree, made, ready)?;
        for at in scalars {
            leaves[at] = leaves[at].get_item(())?;
        }
        give::assemble(py, &tree, leaves, Sparse::For(None))
    }
}

/// As `_groups.make_like`.
fn make<'py>(
    py: Python<'py>,
    plans: Vec<Option<Bound<'py, PyTuple>>>,
) -> PyResult<(Vec<Option<Any<'py>>>, Vec<usize>)> {
    call(python!(py, "gpuferry._groups", "make_like"), (plans,))?.extract()
}
