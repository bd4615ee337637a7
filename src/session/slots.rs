//! The room of one export or partial.

use std::sync::Arc;

use crate::ipc::{Export, ExportedTree};
use crate::memory::{Region, Slot};
use crate::model::{GPU_PART, HOST_PART, Layout, Outline, OutlineId};

/// A slot for each part that is not empty. A plain array has the GPU part's, wherever it lies.
#[derive(Clone, Default)]
pub struct Slots(pub [Option<Arc<Slot>>; 2]);

impl From<Option<Arc<Slot>>> for Slots {
    fn from(slot: Option<Arc<Slot>>) -> Self {
        Self([None, slot])
    }
}

impl Slots {
    pub fn main(&self) -> Option<&Slot> {
        self.0[GPU_PART].as_deref()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub fn regions(&self) -> [Region; 2] {
        self.0.each_ref().map(|slot| slot.as_ref().map_or(Region::EMPTY, |slot| slot.region()))
    }

    /// The tree that they hold, which the keeper knows as `id`.
    pub fn as_tree(&self, outline: &Outline, id: OutlineId) -> Export {
        let (sizes, structure) = (self.regions().map(Region::size_bytes), &outline.structure);
        let tree = ExportedTree {
            outline: id,
            leaves: structure.leaf_count() as u32,
            host_bytes: sizes[HOST_PART],
            host_location: self.0[HOST_PART].as_deref().map(Slot::location),
        };
        let (layout, came_from_gpu) =
            (Layout::of_bytes(sizes[GPU_PART]), structure.arrays().any(|it| it.is_on_gpu));
        Export {
            tree: Some(Box::new(tree)),
            ..Export::of_array(layout, self.main().map(Slot::location), came_from_gpu)
        }
    }
}
