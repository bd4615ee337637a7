//! Pairing the nodes of two trees by path, whatever the order of their keys.

use std::sync::Arc;

use super::node::{Kind, TreeArray};
use super::outline::Outline;
use super::structure::Structure;
use crate::model::element::Type;
use crate::model::error::{Error, Result, error};
use crate::model::fold::Namer;
use crate::model::quoted::Quoted;

/// Two trees that have the same paths, with the same kind of node at each. Their arrays may differ in any way.
pub struct Pairing<'a> {
    trees: [&'a Outline; 2],
    /// What to call each in a message.
    name: Namer<'a>,
    /// For each node of the first, the second's. `None` if they have one structure.
    nodes: Option<Vec<u32>>,
}

impl<'a> Pairing<'a> {
    pub fn new(first: &'a Outline, second: &'a Outline, name: Namer<'a>) -> Result<Self> {
        let (a, b) = (&*first.structure, &*second.structure);
        let (mut pairing, indices) =
            (Self { trees: [first, second], name, nodes: None }, [a.index()?, b.index()?]);
        if indices[0].id == indices[1].id {
            return Ok(pairing);
        }
        let mut nodes = vec![0; a.node_count()];
        for (&x, &y) in indices[0].by_path.iter().zip(&indices[1].by_path) {
            nodes[x as usize] = y;
            let (x, y) = (x as usize, y as usize);
            let is_alike = match (a.kind(x), b.kind(y)) {
                (Kind::List(_), Kind::List(_)) => list_extents(a, x) == list_extents(b, y),
                (Kind::Array(_), Kind::Array(_)) => true,
                (own, others) => own == others,
            };
            if !is_alike {
                return Err(pairing.differ(x, describe(a, x), describe(b, y)));
            }
            let (mut left, mut right) = (indices[0].children_by_key(x), indices[1].children_by_key(y));
            while !left.is_empty() || !right.is_empty() {
                let steps = [(a, left), (b, right)]
                    .map(|(tree, rest)| rest.first().map(|&it| tree.step(it as usize)));
                let (has, node) = match steps {
                    [own, others] if own == others => {
                        (left, right) = (&left[1..], &right[1..]);
                        continue;
                    }
                    [Some(own), others] if others.is_none_or(|others| own < others) => (0, left[0]),
                    _ => (1, right[0]),
                };
                let path = pairing.trees[has].structure.path(node as usize);
                return Err(error!(Mismatch, "{} has {path}, but {} has not", name(has), name(1 - has)));
            }
        }
        pairing.nodes = Some(nodes);
        Ok(pairing)
    }

    /// The number in the second tree of an array of the first.
    pub fn array(&self, array: usize) -> usize {
        let [first, second] = self.trees.map(|tree| &tree.structure);
        self.nodes.as_ref().map_or(array, |nodes| second.item(nodes[first.array_node(array)] as usize))
    }

    pub fn check_texts(&self) -> Result<()> {
        const MAX_SHOWN_CHARACTERS: usize = 60;
        let [first, second] = self.trees;
        if self.nodes.is_none() && (Arc::ptr_eq(&first.texts, &second.texts) || first.texts == second.texts) {
            return Ok(());
        }
        for node in
            (0..first.structure.node_count()).filter(|&node| *first.structure.kind(node) == Kind::Text)
        {
            let texts =
                [first.text(node), second.text(self.nodes.as_ref().map_or(node, |all| all[node] as usize))];
            if texts[0] != texts[1] {
                let [own, others] =
                    texts.map(|text| Quoted(&format!("{text:.MAX_SHOWN_CHARACTERS$}")).to_string());
                let cause = self.differ(node, own, others);
                return Err(error!(Mismatch, "{cause}. Text can't be combined, so it must be equal"));
            }
        }
        Ok(())
    }

    /// Checks that the two can be folded leaf by leaf.
    pub fn check_foldable(&self) -> Result<()> {
        let [first, second] = self.trees.map(|tree| &tree.structure);
        (0..first.array_count()).filter(|_| self.nodes.is_some()).try_for_each(|array| {
            let (own, others) = (first.array(array), second.array(self.array(array)));
            match own.layout.same_shape(&others.layout) && common_element(own, others).is_some() {
                true => Ok(()),
                false => Err(self.differ(
                    first.array_node(array),
                    own.layout.to_string(),
                    others.layout.to_string(),
                )),
            }
        })
    }

    fn differ(&self, node: usize, first: String, second: String) -> Error {
        let cause = error!(Mismatch, "{} is {second}, but {} is {first}", (self.name)(1), (self.name)(0));
        self.trees[0].structure.at(node, cause)
    }
}

/// The type in which two arrays meet. Real and complex may mix. A number meets any type: a Python program starts
/// from `0`, and goes on with `0.5` or with an array.
pub fn common_element(first: &TreeArray, second: &TreeArray) -> Option<Type> {
    let (a, b) = (first.layout.element(), second.layout.element());
    match a.part() == b.part() {
        true => Some(if a.is_complex() { a } else { b }),
        false => {
            ((first.is_number || second.is_number) && !a.is_float8() && !b.is_float8()).then(|| a.promoted(b))
        }
    }
}

/// A row, a column and a plain sequence are alike.
fn list_extents(tree: &Structure, node: usize) -> Vec<u64> {
    let count = [tree.child_count(node) as u64];
    let shape = match tree.kind(node) {
        Kind::List(shape) if !shape.is_empty() && count != [0] => &shape[..],
        _ => &count,
    };
    shape.iter().copied().filter(|&extent| extent != 1).collect()
}

fn describe(tree: &Structure, node: usize) -> String {
    match tree.kind(node) {
        Kind::List(shape) if !shape.is_empty() => {
            format!("a list of {}", Vec::from_iter(shape.iter().map(u64::to_string)).join("x"))
        }
        Kind::List(_) => format!("a list of {}", tree.child_count(node)),
        other => other.to_string(),
    }
}
