//! What a read would give.

use super::array::{Layout, Order};
use super::element::Type;
use super::tree::{Outline, Tree};

/// What a read would give.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// Its type, order and shape. For a tree, a vector with as many bytes as its arrays have.
    pub layout: Layout,
    /// Whether any source came from a GPU.
    pub came_from_gpu: bool,
    /// `None` for an array. A listing has only [`Entry::leaves`](crate::Entry::leaves).
    pub tree: Option<Tree<()>>,
}

impl Description {
    pub(crate) fn of_array(layout: Layout, came_from_gpu: bool) -> Self {
        Self { layout, came_from_gpu, tree: None }
    }

    pub(crate) fn of_value(outline: &Outline) -> Self {
        let structure = &outline.structure;
        if let Some(array) = structure.plain_array() {
            return Self::of_array(array.layout.clone(), array.is_on_gpu);
        }
        let size_bytes =
            structure.arrays().map(|array| array.layout.size_bytes()).fold(0, usize::saturating_add);
        Self {
            layout: Layout::of_bytes(size_bytes),
            came_from_gpu: structure.arrays().any(|array| array.is_on_gpu),
            tree: Some(Tree::of(outline.clone(), vec![(); structure.array_count()])),
        }
    }

    /// An array is a tree of one node.
    pub(crate) fn outline(&self) -> Outline {
        let of_array = || Outline::of_array(self.layout.clone(), self.came_from_gpu);
        self.tree.as_ref().map_or_else(of_array, |tree| tree.outline.clone())
    }
}

impl Layout {
    /// A vector of so many bytes, or as many as can be addressed.
    pub(crate) fn of_bytes(size_bytes: usize) -> Self {
        let extent = size_bytes.min(isize::MAX as usize) as u64;
        Layout::new(Type::U8, Order::ColumnMajor, [extent]).expect("its size fits")
    }
}
