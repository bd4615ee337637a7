//! A tree that is being walked. A loop passes the same model in every round, so each node is first compared with
//! that of the last tree. If all are equal, the two share one description, which is sorted and hashed only once.

use std::cell::Cell;

use gpuferry::{Layout, Leaf, Node, Place, Result, Step, Tree};

use crate::memory::Elements;

type Described = Tree<(Layout, Place)>;

/// Of a tree that is kept after its call.
const MAX_KEPT_NODES: usize = 10_000;
const MAX_KEPT_TEXT_BYTES: usize = 1 << 20;

thread_local! {
    /// The last source and the last target. They say nothing of where arrays lie.
    static LAST: [Cell<Option<Described>>; 2] = const { [Cell::new(None), Cell::new(None)] };
}

pub struct Growing {
    is_target: bool,
    /// While there is one, `tree` is not built.
    repeating: Option<Repeating>,
    tree: Tree<Elements>,
}

/// The nodes so far are the first of `last`, with these arrays.
struct Repeating {
    last: Described,
    node_count: usize,
    arrays: Vec<Elements>,
}

/// A node's container, and its key or position there. The root has none.
pub type Position<'a> = Option<(usize, Step<'a>)>;

impl Growing {
    pub fn new(is_target: bool) -> Result<Self> {
        let last = LAST.try_with(|last| last[usize::from(is_target)].take()).ok().flatten();
        let repeat = |last: Described| Repeating {
            arrays: Vec::with_capacity(last.arrays().len()),
            last,
            node_count: 0,
        };
        Ok(Self { is_target, repeating: last.map(repeat), tree: Tree::new(Node::Nothing)? })
    }

    /// A guess.
    pub fn expected_node_count(&self) -> usize {
        self.repeating.as_ref().map_or(0, |repeating| repeating.last.node_count())
    }

    /// Gives the node's number. The tree refuses whatever is past a limit.
    pub fn add(&mut self, position: Position, node: Node<Elements>, class: &str) -> Result<usize> {
        let Some(repeating) = self.repeating.as_mut().filter(|it| it.goes_on_with(position, &node, class))
        else {
            return add(self.so_far()?, position, node, class);
        };
        if let Node::Array(elements) | Node::Number(elements) = node {
            repeating.arrays.push(elements);
        }
        repeating.node_count += 1;
        Ok(repeating.node_count - 1)
    }

    pub fn so_far(&mut self) -> Result<&mut Tree<Elements>> {
        if let Some(Repeating { last, node_count, arrays }) = self.repeating.take() {
            let mut arrays = arrays.into_iter();
            for node in 0..node_count {
                let own = with_array(last.node(node), |_| arrays.next().expect("there is one for each"));
                add(&mut self.tree, last.parent(node), own, last.class(node))?;
            }
        }
        Ok(&mut self.tree)
    }

    pub fn finish(mut self) -> Result<Tree<Elements>> {
        let (tree, kept) = match self.repeating.take_if(|it| it.node_count == it.last.node_count()) {
            // SAFETY: `add` has compared each array with the last tree's.
            Some(Repeating { last, arrays, .. }) => (unsafe { last.with_arrays_alike(arrays) }, Some(last)),
            None => {
                let tree = self.so_far()?;
                let kept = is_small(tree).then(|| tree.map(|_, array| array.describe())).transpose()?;
                (self.tree, kept)
            }
        };
        let _ = LAST.try_with(|last| last[usize::from(self.is_target)].set(kept));
        Ok(tree)
    }
}

impl Repeating {
    fn goes_on_with(&self, position: Position, node: &Node<Elements>, class: &str) -> bool {
        let (last, next) = (&self.last, self.node_count);
        next < last.node_count()
            && last.parent(next) == position
            && is_same_class(last.class(next), class)
            && match (node, last.node(next)) {
                (Node::Array(own), Node::Array((layout, place)))
                | (Node::Number(own), Node::Number((layout, place))) => {
                    (&own.layout, &own.place) == (layout, place)
                }
                (Node::List(own), Node::List(shape)) | (Node::Sparse(own), Node::Sparse(shape)) => {
                    *own == shape
                }
                (Node::Text(own), Node::Text(text)) => *own == text,
                (Node::Map, Node::Map) | (Node::Nothing, Node::Nothing) => true,
                _ => false,
            }
    }
}

/// Most are empty, and so point nowhere, which makes glibc's `memcmp` very slow with AVX-512.
fn is_same_class(own: &str, other: &str) -> bool {
    own.bytes().eq(other.bytes())
}

fn add(tree: &mut Tree<Elements>, position: Position, node: Node<Elements>, class: &str) -> Result<usize> {
    let added = match position {
        Some((parent, step)) => tree.add(parent, step, node)?,
        None => Tree::new(node).map(|root| *tree = root).map(|()| 0)?,
    };
    if !class.is_empty() {
        tree.set_class(added, class)?;
    }
    Ok(added)
}

fn is_small(tree: &Tree<Elements>) -> bool {
    let text_bytes = |node| {
        let key = if let Some((_, Step::Name(name))) = tree.parent(node) { name.len() } else { 0 };
        key + if let Node::Text(text) = tree.node(node) { text.len() } else { 0 }
    };
    tree.node_count() <= MAX_KEPT_NODES
        && (0..tree.node_count()).map(text_bytes).sum::<usize>() <= MAX_KEPT_TEXT_BYTES
}

/// The same node, with what `make` gives for its array.
pub fn with_array<A, B>(node: Node<A>, make: impl FnOnce(A) -> B) -> Node<B> {
    match node {
        Node::Map => Node::Map,
        Node::List(shape) => Node::List(shape),
        Node::Sparse(shape) => Node::Sparse(shape),
        Node::Array(array) => Node::Array(make(array)),
        Node::Number(array) => Node::Number(make(array)),
        Node::Text(text) => Node::Text(text),
        Node::Nothing => Node::Nothing,
    }
}
