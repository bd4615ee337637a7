//! A tree as C has it. Each `unsafe fn` here needs its pointers to be NULL or valid.

use std::collections::HashMap;
use std::ffi::c_char;
use std::sync::{Mutex, PoisonError};

use super::constants::GPUFERRY_TREE;
use super::types::gpuferry_array;
use crate::api::unstable::{bail, error};
use crate::api::{Description, Place, RawArray, Result, Target, Tree};

/// Nested containers whose leaves are arrays, numbers, text or nothing. It owns its text, and none of its arrays.
/// A `gpuferry_array` whose type is `GPUFERRY_TREE` and whose data is the handle stands for it in other calls.
#[derive(Default)]
pub struct gpuferry_tree {
    /// `None` until it has a root. Its arrays are only described, until a call is given the handle.
    pub(super) nodes: Option<Tree<Target<'static>>>,
    /// What the arrays' strides point to, by node.
    pub(super) strides: HashMap<usize, Box<[i64]>>,
    /// The texts that were handed out, each with a NUL.
    terminated: Mutex<HashMap<Field, Box<[u8]>>>,
}

/// A node, and which of its texts.
type Field = (usize, u8);

impl gpuferry_tree {
    pub(super) fn tree(&self) -> Result<&Tree<Target<'static>>> {
        self.nodes.as_ref().ok_or_else(no_root)
    }

    pub(super) fn tree_mut(&mut self) -> Result<&mut Tree<Target<'static>>> {
        self.nodes.as_mut().ok_or_else(no_root)
    }

    /// A copy of one `field` of a node that ends in NUL, and lasts as long as the handle.
    pub(super) fn terminated(&self, node: usize, field: u8, text: &str) -> *const c_char {
        if text.is_empty() {
            return c"".as_ptr();
        }
        let mut all = self.terminated.lock().unwrap_or_else(PoisonError::into_inner);
        all.entry((node, field)).or_insert_with(|| [text.as_bytes(), &[0]].concat().into()).as_ptr().cast()
    }
}

fn no_root() -> crate::api::Error {
    error!(InvalidArgument, "the tree has no node. Add its root first")
}

/// The handle that an array stands for, if it does.
pub unsafe fn tree_in(array: *const gpuferry_array, what: &str) -> Result<Option<*mut gpuferry_tree>> {
    // SAFETY: the caller's promise.
    let Some(array) = unsafe { array.as_ref() }.filter(|array| array.r#type == GPUFERRY_TREE) else {
        return Ok(None);
    };
    if array.data.is_null() {
        bail!(InvalidArgument, "{what} is a tree, but its data is NULL and not a tree's handle");
    }
    Ok(Some(array.data.cast()))
}

/// A new handle, which the caller closes, as the array that stands for it. `device` is as a description's.
pub fn stand_in(tree: &Tree<RawArray>, device: i32) -> Result<gpuferry_array> {
    // SAFETY: the handle lends no memory by itself. The header makes the caller vouch for it at each use.
    let nodes = tree.map(|_, array| Ok(unsafe { Target::from_raw(array.clone(), None) }))?;
    let handle = Box::into_raw(Box::new(gpuferry_tree { nodes: Some(nodes), ..Default::default() }));
    Ok(gpuferry_array { data: handle.cast(), device, r#type: GPUFERRY_TREE, ..gpuferry_array::ZERO })
}

/// Its arrays have no data.
pub fn described_arrays(description: &Description) -> Result<Option<Tree<RawArray>>> {
    let describe = |tree: &Tree<()>| {
        tree.map(|node, ()| {
            let (layout, came_from_gpu) =
                tree.layout(node).ok_or_else(|| error!(InternalError, "an array has no layout"))?;
            let place = if came_from_gpu { Place::Gpu(0) } else { Place::Host };
            Ok(RawArray { data: std::ptr::null_mut(), place, layout: layout.clone() })
        })
    };
    description.tree.as_ref().map(describe).transpose()
}
