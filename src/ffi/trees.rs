//! Building and inspecting trees.

use std::ffi::{CStr, c_char};
use std::{ptr, slice};

use super::constants::*;
use super::convert;
use super::convert::Out;
use super::guard::{close_handle, guard};
use super::tree_handle::gpuferry_tree;
use super::types::{gpuferry_array, gpuferry_node, gpuferry_status};
use crate::api::unstable::{MAX_DIMENSIONS, bail, error};
use crate::api::{Node, Result, Step, Target, Tree};

/// Makes a tree with no node, which the caller closes. A tree has up to 100,000 leaves, 64 levels and 64 MiB of text.
/// No other thread may use it while it is being changed or filled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_tree_open(out_tree: *mut *mut gpuferry_tree) -> gpuferry_status {
    guard("tree_open", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        unsafe { Out::for_handle(out_tree, "out_tree") }?.give(gpuferry_tree::default());
        Ok(())
    })
}

/// Adds a node, and gives its number. The first is the root, number 0. It copies all but the array's data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_tree_add(
    tree: *mut gpuferry_tree,
    node: *const gpuferry_node,
    out_number: *mut usize,
) -> gpuferry_status {
    guard("tree_add", || {
        // SAFETY: the header requires each pointer to be NULL or valid, and so the node's own.
        unsafe {
            let (handle, given) = (borrow_mut(tree)?, convert::borrow(node, "the node")?);
            let step = counted_text(given.name, given.name_bytes, "the name")?
                .map_or(Step::Index(given.index), Step::Name);
            let class = convert::text(given.class_name, "the class")?.unwrap_or_default();
            let (mut shape, mut strides) = (Vec::new(), None);
            let node = read_node(given, &mut shape, &mut strides);
            let number = match &mut handle.nodes {
                Some(tree) => {
                    let is_item =
                        given.parent < tree.node_count() && matches!(tree.node(given.parent), Node::List(_));
                    let step = if is_item { Step::Name("") } else { step };
                    let node = node.map_err(|cause| tree.at_child(given.parent, step, cause))?;
                    tree.add(given.parent, step, node)?
                }
                empty => Tree::new(node?).map(|tree| *empty = Some(tree)).map(|()| 0)?,
            };
            handle.strides.extend(strides.map(|strides| (number, strides)));
            if !class.is_empty() {
                handle.tree_mut()?.set_class(number, class)?;
            }
            Out::new(out_number).set(number);
        }
        Ok(())
    })
}

/// How many nodes it has. Each comes after its parent. 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_tree_count(tree: *const gpuferry_tree) -> usize {
    // SAFETY: the header requires each pointer to be NULL or valid.
    unsafe { tree.as_ref() }.and_then(|handle| handle.nodes.as_ref()).map_or(0, Tree::node_count)
}

/// A node by its number. Its texts last until the tree is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_tree_node(
    tree: *const gpuferry_tree,
    number: usize,
    out_node: *mut gpuferry_node,
) -> gpuferry_status {
    guard("tree_node", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (handle, out_node) = unsafe { (convert::borrow(tree, "the tree")?, Out::new(out_node)) };
        let tree = handle.tree()?;
        let shaped = |shape: &[u64]| gpuferry_array {
            ndim: shape.len() as i32,
            shape: std::array::from_fn(|axis| shape.get(axis).map_or(0, |&extent| extent as i64)),
            ..gpuferry_array::ZERO
        };
        let of_array = |array: &Target| {
            let strides = handle.strides.get(&number).map_or(ptr::null(), |strides| strides.as_ptr());
            array.raw().map(|raw| gpuferry_array { strides, ..raw.into() })
        };
        let (kind, array, text) = match tree.node(tree.find(number, &[])?) {
            Node::Map => (GPUFERRY_NODE_MAP, gpuferry_array::ZERO, ""),
            Node::List(shape) => (GPUFERRY_NODE_LIST, shaped(shape), ""),
            Node::Sparse(shape) => (GPUFERRY_NODE_SPARSE, shaped(shape), ""),
            Node::Array(array) => (GPUFERRY_NODE_ARRAY, of_array(array)?, ""),
            Node::Number(array) => (GPUFERRY_NODE_NUMBER, of_array(array)?, ""),
            Node::Text(text) => (GPUFERRY_NODE_TEXT, gpuferry_array::ZERO, text),
            Node::Nothing => (GPUFERRY_NODE_NOTHING, gpuferry_array::ZERO, ""),
        };
        let (parent, step) = tree.parent(number).unwrap_or((0, Step::Index(0)));
        let (name, name_bytes, index) = match step {
            Step::Name(name) => (handle.terminated(number, 0, name), name.len(), 0),
            Step::Index(index) => (ptr::null(), 0, index),
        };
        out_node.set(gpuferry_node {
            kind,
            parent,
            name,
            name_bytes,
            index,
            class_name: handle.terminated(number, 1, tree.class(number)),
            text: handle.terminated(number, 2, text),
            text_bytes: text.len(),
            child_count: tree.child_count(number),
            array,
            reserved: [0; 2],
        });
        Ok(())
    })
}

/// The number of a container's child: by its name, or by its position or integer key in digits. MISMATCH if it has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_tree_find(
    tree: *const gpuferry_tree,
    parent: usize,
    name: *const c_char,
    out_number: *mut usize,
) -> gpuferry_status {
    guard("tree_find", || {
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (handle, name, out_number) = unsafe {
            (convert::borrow(tree, "the tree")?, convert::text(name, "the name")?, Out::new(out_number))
        };
        let name = name.ok_or_else(|| error!(InvalidArgument, "the name is NULL"))?;
        out_number.set(handle.tree()?.find(parent, &[Step::Name(name)])?);
        Ok(())
    })
}

/// Puts another array in the place of an array or a number. So a tree that a call described becomes a target.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_tree_set_array(
    tree: *mut gpuferry_tree,
    number: usize,
    array: *const gpuferry_array,
) -> gpuferry_status {
    guard("tree_set_array", || {
        let mut strides = None;
        // SAFETY: the header requires each pointer to be NULL or valid.
        let (handle, array) = unsafe { (borrow_mut(tree)?, read_array(array, &mut strides)?) };
        handle.tree_mut()?.replace(number, array)?;
        handle.strides.remove(&number);
        handle.strides.extend(strides.map(|strides| (number, strides)));
        Ok(())
    })
}

/// Frees the handle, and none of its arrays. NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuferry_tree_close(tree: *mut gpuferry_tree) {
    // SAFETY: the handle came from this library, and the caller gives it up.
    unsafe { close_handle("tree_close", tree) }
}

// As in `convert`, these need their pointers to be NULL or valid.

unsafe fn borrow_mut<'a>(tree: *mut gpuferry_tree) -> Result<&'a mut gpuferry_tree> {
    // SAFETY: the caller's promise, and the header lets no other thread use a tree that is being changed.
    unsafe { tree.as_mut() }.ok_or_else(|| error!(InvalidArgument, "the tree is NULL"))
}

/// `size_bytes` of it, or with 0 all before a NUL.
unsafe fn counted_text<'a>(pointer: *const c_char, size_bytes: usize, what: &str) -> Result<Option<&'a str>> {
    // SAFETY: the caller's promise.
    let bytes = (!pointer.is_null()).then(|| unsafe {
        if size_bytes == 0 {
            CStr::from_ptr(pointer).to_bytes()
        } else {
            slice::from_raw_parts(pointer.cast(), size_bytes)
        }
    });
    bytes.map(str::from_utf8).transpose().map_err(|_| error!(InvalidArgument, "{what} is not UTF-8"))
}

/// The array borrows `strides`, which the caller must keep for as long.
unsafe fn read_array(
    array: *const gpuferry_array,
    strides: &mut Option<Box<[i64]>>,
) -> Result<Target<'static>> {
    // SAFETY: the caller's promises. The handle lends no memory by itself: its user vouches for that at each call.
    unsafe {
        let (raw, given) = convert::strided_array(array, "the array")?;
        *strides = given.map(Box::from);
        Ok(Target::from_raw(
            raw,
            strides.as_deref().map(|own| slice::from_raw_parts(own.as_ptr(), own.len())),
        ))
    }
}

unsafe fn read_node<'a>(
    given: &gpuferry_node,
    shape: &'a mut Vec<u64>,
    strides: &mut Option<Box<[i64]>>,
) -> Result<Node<'a, Target<'static>>> {
    if given.reserved != [0; 2] {
        bail!(
            InvalidArgument,
            "the node has a reserved field that is not zero. Zero the struct before filling it"
        );
    }
    if matches!(given.kind, GPUFERRY_NODE_LIST | GPUFERRY_NODE_SPARSE) {
        let extents = usize::try_from(given.array.ndim).ok().and_then(|ndim| given.array.shape.get(..ndim));
        let extents = extents.and_then(|all| all.iter().map(|&extent| u64::try_from(extent).ok()).collect());
        *shape = extents.ok_or_else(|| {
            error!(
                InvalidArgument,
                "its shape must have up to {MAX_DIMENSIONS} extents, none of them negative"
            )
        })?;
    }
    // SAFETY: the caller's promise.
    Ok(unsafe {
        match given.kind {
            GPUFERRY_NODE_MAP => Node::Map,
            GPUFERRY_NODE_LIST => Node::List(shape),
            GPUFERRY_NODE_SPARSE => Node::Sparse(shape),
            GPUFERRY_NODE_ARRAY => Node::Array(read_array(&given.array, strides)?),
            GPUFERRY_NODE_NUMBER => Node::Number(read_array(&given.array, strides)?),
            GPUFERRY_NODE_TEXT => {
                Node::Text(counted_text(given.text, given.text_bytes, "the text")?.unwrap_or_default())
            }
            GPUFERRY_NODE_NOTHING => Node::Nothing,
            other => bail!(InvalidArgument, "the node has kind {other}, which is no kind"),
        }
    })
}
