//! A tree as a caller builds and reads it.

use std::sync::Arc;

use super::node::{Kind, Step, TreeArray};
use super::outline::Outline;
use super::structure::check_text_bytes;
use crate::model::array::{Array, Layout, Place};
use crate::model::error::{Error, Result, bail, error};

/// One node of a [`Tree`] whose arrays are `A`s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node<'a, A> {
    /// Its children have names or integers as keys.
    Map,
    /// Its children have positions. It may have a shape, in which they lie in column-major order.
    List(&'a [u64]),
    /// A sparse array of this shape, which can travel but not be combined. Its children are two arrays: `indices`,
    /// `I64` with a row for each axis and a column for each entry, counted from 0, and `values`.
    Sparse(&'a [u64]),
    /// An array on a GPU or the host.
    Array(A),
    /// One element on the host, which stands for a language's own number. It can be folded with any type.
    Number(A),
    /// Trees combine only if their text is equal.
    Text(&'a str),
    /// Python's `None`.
    Nothing,
}

/// What can be an array of a [`Tree`].
pub trait Leaf {
    /// Its type, order and shape, and where it lies.
    fn describe(&self) -> Result<(Layout, Place)>;
}

impl Leaf for Array {
    fn describe(&self) -> Result<(Layout, Place)> {
        Ok((self.layout.clone(), self.place))
    }
}

/// An array that is yet to be allocated.
impl Leaf for (Layout, Place) {
    fn describe(&self) -> Result<(Layout, Place)> {
        Ok(self.clone())
    }
}

/// Nested containers whose leaves are arrays, numbers, text or nothing. It has up to 100,000 leaves, 64 levels and
/// 64 MiB of text. Its nodes are numbered as they were added, from the root's 0, and a method that is given
/// another number panics unless it can fail.
///
/// ```
/// # use gpuferry::*;
/// # let (space, plain) = (Space::open(Some(&format!("example-{}", std::process::id())))?, Options::new());
/// let mut keys = Vec::new();
/// for loss in [[1.0], [2.0]] {
///     let mut tree = Tree::new(Node::Map)?;
///     tree.add(0, "loss", Node::Array(Source::from(&loss)))?;
///     tree.add(0, "unit", Node::Text("nats"))?;
///     keys.push(Key::from(space.export(None, &tree, &plain)?));
/// }
/// let mean = space.fetch_tree(Query::Reduce(Op::Mean, &keys), &plain.release(true))?;
/// assert_eq!(mean.array(&["loss".into()])?.to_vec::<f64>()?, [1.5]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tree<A> {
    pub(crate) outline: Outline,
    pub(crate) arrays: Vec<A>,
    text_bytes: usize,
}

impl<A: Leaf> Tree<A> {
    /// A tree of one node.
    pub fn new(root: Node<A>) -> Result<Self> {
        let mut tree = Self { outline: Outline::default(), arrays: Vec::new(), text_bytes: 0 };
        tree.push(0, root).map(|_| tree)
    }

    /// Adds a child to a map or a sparse array, and gives its number.
    pub fn add<'k>(&mut self, parent: usize, key: impl Into<Step<'k>>, node: Node<A>) -> Result<usize> {
        let (step, structure) = (key.into(), &self.outline.structure);
        let at = |cause| structure.at_child(parent, step, cause);
        let describe = |array: &A, is_number| {
            let (layout, place) = array.describe().map_err(at)?;
            Ok::<_, Error>(Kind::Array(TreeArray { layout, is_on_gpu: place != Place::Host, is_number }))
        };
        let (kind, array, text) = match node {
            Node::Map => (Kind::Map, None, None),
            Node::List(shape) => (Kind::List(shape.to_vec()), None, None),
            Node::Sparse(shape) => (Kind::Sparse(shape.to_vec()), None, None),
            Node::Array(array) => (describe(&array, false)?, Some(array), None),
            Node::Number(array) => (describe(&array, true)?, Some(array), None),
            Node::Text(text) => (Kind::Text, None, Some(text)),
            Node::Nothing => (Kind::Nothing, None, None),
        };
        let text_bytes = self.text_bytes + text.map_or(0, str::len);
        let key_bytes = if let Step::Name(name) = step { name.len() } else { 0 };
        check_text_bytes(text_bytes + structure.name_bytes() + key_bytes)?;
        let added = Arc::make_mut(&mut self.outline.structure).add(parent, step, "", kind)?;
        text.into_iter().for_each(|text| Arc::make_mut(&mut self.outline.texts).push(text.to_owned()));
        self.arrays.extend(array);
        self.text_bytes = text_bytes;
        Ok(added)
    }

    /// Appends an item to a list, and gives its number.
    pub fn push(&mut self, parent: usize, node: Node<A>) -> Result<usize> {
        if parent < self.node_count()
            && matches!(self.outline.structure.kind(parent), Kind::Map | Kind::Sparse(_))
        {
            let cause = error!(InvalidArgument, "it is no list, so its children need keys");
            return Err(self.outline.structure.at(parent, cause));
        }
        self.add(parent, "", node)
    }

    /// Puts another array in the place of an array or a number.
    pub fn replace(&mut self, node: usize, array: A) -> Result<()> {
        let item = self.array_number(node)?;
        describe_again(&mut self.outline, item, &array)?;
        self.arrays[item] = array;
        Ok(())
    }
}

impl<A> Tree<A> {
    /// `arrays` are as the outline describes them.
    pub(crate) fn of(outline: Outline, arrays: Vec<A>) -> Self {
        Self { text_bytes: outline.texts.iter().map(String::len).sum(), outline, arrays }
    }

    /// How many nodes it has. Each comes after its parent.
    pub fn node_count(&self) -> usize {
        self.outline.structure.node_count()
    }

    /// What a node is.
    pub fn node(&self, node: usize) -> Node<'_, &A> {
        let structure = &self.outline.structure;
        match structure.kind(node) {
            Kind::Map => Node::Map,
            Kind::List(shape) => Node::List(shape),
            Kind::Sparse(shape) => Node::Sparse(shape),
            Kind::Array(array) if array.is_number => Node::Number(&self.arrays[structure.item(node)]),
            Kind::Array(_) => Node::Array(&self.arrays[structure.item(node)]),
            Kind::Text => Node::Text(self.outline.text(node)),
            Kind::Nothing => Node::Nothing,
        }
    }

    /// A node's container, and its key or position there. The root has none.
    pub fn parent(&self, node: usize) -> Option<(usize, Step<'_>)> {
        (node > 0).then(|| (self.outline.structure.parent(node), self.outline.structure.step(node)))
    }

    /// How many children a node has.
    pub fn child_count(&self, node: usize) -> usize {
        self.outline.structure.child_count(node)
    }

    /// For an array or a number: its layout, and whether it lies on a GPU, or in a description came from one.
    pub fn layout(&self, node: usize) -> Option<(&Layout, bool)> {
        match self.outline.structure.kind(node) {
            Kind::Array(array) => Some((&array.layout, array.is_on_gpu)),
            _ => None,
        }
    }

    /// What a binding made the node from, such as `tuple`. It is empty by default, and plays no part in matching.
    pub fn class(&self, node: usize) -> &str {
        self.outline.structure.class(node)
    }

    /// Sets a node's [class](Self::class).
    pub fn set_class(&mut self, node: usize, class: &str) -> Result<()> {
        self.check_node(node)?;
        check_text_bytes(self.text_bytes + self.outline.structure.name_bytes() + class.len())?;
        Arc::make_mut(&mut self.outline.structure).set_class(node, class)
    }

    /// The node that `path` leads to from another. A name that is no key may spell an index.
    pub fn find(&self, from: usize, path: &[Step]) -> Result<usize> {
        self.check_node(from)?;
        let descend = |node, &step| {
            self.outline.structure.child(node, step)?.ok_or_else(|| self.outline.lacks(node, step))
        };
        path.iter().try_fold(from, descend)
    }

    /// The array or number that `path` leads to from the root.
    pub fn array(&self, path: &[Step]) -> Result<&A> {
        Ok(&self.arrays[self.array_number(self.find(0, path)?)?])
    }

    /// Its arrays and numbers, in the order of their nodes.
    pub fn arrays(&self) -> &[A] {
        &self.arrays
    }

    /// The same tree with other arrays, each made from a node's number and its array.
    pub fn map<'t, B: Leaf>(&'t self, mut make: impl FnMut(usize, &'t A) -> Result<B>) -> Result<Tree<B>> {
        let structure = &self.outline.structure;
        self.with_arrays(
            self.arrays.iter().enumerate().map(|(at, array)| make(structure.array_node(at), array)),
        )
    }

    /// As [`map`](Self::map), for borrowing the arrays as targets.
    pub fn map_mut<'t, B: Leaf>(
        &'t mut self,
        mut make: impl FnMut(usize, &'t mut A) -> Result<B>,
    ) -> Result<Tree<B>> {
        let bare =
            Tree::<()> { outline: self.outline.clone(), arrays: Vec::new(), text_bytes: self.text_bytes };
        let structure = &bare.outline.structure;
        bare.with_arrays(
            self.arrays.iter_mut().enumerate().map(|(at, array)| make(structure.array_node(at), array)),
        )
    }

    /// As [`map`](Self::map), for a binding that has compared the arrays already.
    ///
    /// # Safety
    /// Each is described as the one in whose place it comes.
    #[doc(hidden)]
    pub unsafe fn with_arrays_alike<B>(&self, arrays: Vec<B>) -> Tree<B> {
        assert_eq!(arrays.len(), self.arrays.len());
        Tree { outline: self.outline.clone(), arrays, text_bytes: self.text_bytes }
    }

    /// Its arrays and numbers, in the order of their nodes.
    pub fn into_arrays(self) -> Vec<A> {
        self.arrays
    }

    /// A node's path, as messages give it.
    #[doc(hidden)]
    pub fn path_text(&self, node: usize) -> String {
        self.outline.structure.path(node)
    }

    /// Puts a path in front of an error: that of a child which could not be added. In a list the key is `""`.
    #[doc(hidden)]
    pub fn at_child(&self, parent: usize, key: Step, cause: Error) -> Error {
        self.outline.structure.at_child(parent, key, cause)
    }

    fn with_arrays<B: Leaf>(&self, made: impl Iterator<Item = Result<B>>) -> Result<Tree<B>> {
        let (mut outline, own) = (self.outline.clone(), &self.outline.structure);
        let mut arrays = Vec::with_capacity(own.array_count());
        for array in made {
            let array = array.map_err(|cause| own.at(own.array_node(arrays.len()), cause))?;
            describe_again(&mut outline, arrays.len(), &array)?;
            arrays.push(array);
        }
        Ok(Tree { outline, arrays, text_bytes: self.text_bytes })
    }

    fn check_node(&self, node: usize) -> Result<()> {
        if node >= self.node_count() {
            bail!(InvalidArgument, "there is no node {node}, since the tree has only {}", self.node_count());
        }
        Ok(())
    }

    fn array_number(&self, node: usize) -> Result<usize> {
        self.check_node(node)?;
        let structure = &self.outline.structure;
        match structure.kind(node) {
            Kind::Array(_) => Ok(structure.item(node)),
            other => Err(structure.at(node, error!(Mismatch, "it is {other}, not an array"))),
        }
    }
}

/// The structure stays shared, with all that is known of it, unless the array differs.
fn describe_again(outline: &mut Outline, item: usize, array: &impl Leaf) -> Result<()> {
    let structure = &outline.structure;
    let (layout, place) =
        array.describe().map_err(|cause| structure.at(structure.array_node(item), cause))?;
    let new = TreeArray { layout, is_on_gpu: place != Place::Host, ..*structure.array(item) };
    if new != *structure.array(item) {
        Arc::make_mut(&mut outline.structure).set_array(item, new);
    }
    Ok(())
}
