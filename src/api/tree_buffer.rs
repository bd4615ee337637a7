//! Trees that live in shareable memory. Such a buffer is its host part, and has a second for its GPU part.

use std::sync::Arc;

use super::buffer::{Buffer, TreeParts};
use super::call::named;
use super::options::Options;
use super::space::Space;
use super::views::RawArray;
use crate::compute::packed_bytes;
use crate::model::{self, GPU_PART, HOST_PART, Layout, Outline, Place, Result, Route, Tree, bail, error};

impl Space {
    /// Shareable memory for a tree, such as a model, that can then be published with no copy. Its arrays lie on the
    /// host and on one GPU, and their contents are unspecified.
    pub fn alloc_tree(&self, shapes: &Tree<(Layout, Place)>, options: &Options) -> Result<Buffer> {
        options.run("alloc_tree", || {
            let (outline, structure) = (&shapes.outline, &shapes.outline.structure);
            let mut gpus = shapes.arrays().iter().enumerate().filter(|(_, (_, place))| *place != Place::Host);
            let place = gpus.next().map_or(Place::Host, |(_, &(_, place))| place);
            if let Some((array, (_, other))) = gpus.find(|(_, (_, own))| *own != place) {
                let cause = error!(
                    InvalidArgument,
                    "it is to lie on {other}, but a buffer has one GPU, and this one has {place}"
                );
                return Err(structure.at(structure.array_node(array), cause));
            }
            let texts = outline.encode_texts();
            let sizes = packed_bytes(outline, &texts)?;
            let gpu_part = self.allocate(Layout::of_bytes(sizes[GPU_PART]), place, &options.core)?;
            let on_host = model::Options { routes: Route::Host.into(), ..options.core };
            let host_part = self.allocate(Layout::of_bytes(sizes[HOST_PART]), Place::Host, &on_host)?;
            // SAFETY: the memory was just allocated.
            unsafe { host_part.inner()?.memory.region().skip(outline.text_offset_bytes()?)?.write(&texts) }?;
            let offsets = &structure.index()?.packing.offsets;
            let places = structure
                .arrays()
                .zip(offsets)
                .map(|(array, &offset)| (usize::from(array.is_on_gpu), offset));
            Buffer::of_tree(outline, places, [host_part, gpu_part])
        })
    }
}

impl Buffer {
    /// `places` gives each array's part, and its offset in that. Nothing else has the parts.
    pub(super) fn of_tree(
        outline: &Outline,
        places: impl Iterator<Item = (usize, usize)>,
        [host_part, gpu_part]: [Buffer; 2],
    ) -> Result<Self> {
        let starts =
            [&host_part.inner()?.array, &gpu_part.inner()?.array].map(|part| (part.address, part.place));
        let arrays = outline.structure.arrays().zip(places).map(|(array, (part, offset_bytes))| {
            let address = if array.layout.is_empty() { 0 } else { starts[part].0 + offset_bytes };
            model::Array { address, place: starts[part].1, layout: array.layout.clone() }
        });
        let arrays = Tree::of(outline.clone(), arrays.collect()).map(|_, array| Ok(array.clone()))?;
        let is_new = host_part.inner()?.tree.set(TreeParts { arrays: Arc::new(arrays), gpu_part }).is_ok();
        if !is_new {
            bail!(InternalError, "a tree's host part is a tree");
        }
        Ok(host_part)
    }

    /// Whether it holds a tree, and not a plain array.
    pub fn is_tree(&self) -> bool {
        self.inner().is_ok_and(|inner| inner.tree.get().is_some())
    }

    /// Fails as [`raw_tree`](Self::raw_tree) would, in a time that doesn't grow with the tree.
    #[doc(hidden)]
    pub fn check_alive(&self) -> Result<()> {
        self.tree_arrays().map(drop)
    }

    /// As [`raw`](Self::raw), for a tree. An array is a tree of one node.
    pub fn raw_tree(&self) -> Result<Tree<RawArray>> {
        named("raw_tree", || match self.tree_arrays()? {
            Some(arrays) => arrays.map(|_, array| Ok(array.clone().into())),
            None => Tree::new(model::Node::Array(self.raw()?)),
        })
    }
}
