//! What one call has already asked the driver, since a tree's arrays mostly lie in a few allocations.

use std::collections::BTreeMap;

use crate::cuda::{self, Allocation, Gpu, MemoryKind};
use crate::model::{Place, Result};

/// It must not outlast the call: memory can be freed, and a device reset.
#[derive(Default)]
pub struct KnownMemory {
    gpus: Vec<Gpu>,
    /// Device memory, by its start.
    allocations: BTreeMap<usize, Allocation>,
}

impl KnownMemory {
    pub(super) fn gpu(&mut self, ordinal: u32) -> Result<Gpu> {
        if let Some(gpu) = self.gpus.iter().find(|gpu| gpu.place() == Place::Gpu(ordinal)) {
            return Ok(gpu.clone());
        }
        Gpu::open(ordinal).inspect(|gpu| self.gpus.push(gpu.clone()))
    }

    /// As [`cuda::inspect`].
    pub(super) fn inspect(&mut self, address: usize) -> Option<Allocation> {
        let before = self.allocations.range(..=address).next_back().map(|(_, known)| *known);
        before.filter(|known| address - known.base < known.size_bytes).or_else(|| {
            let found = cuda::inspect(address)?;
            // A VMM reservation has no context, and its parts may be different memory.
            if found.kind == MemoryKind::Device && found.context.is_some() {
                self.allocations.insert(found.base, found);
            }
            Some(found)
        })
    }
}
