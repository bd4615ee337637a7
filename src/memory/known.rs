//! What one call has already asked the driver and the system, since a tree's arrays mostly lie in a few allocations.

use std::collections::BTreeMap;

use super::buffer_table;
use crate::cuda::{self, Allocation, Gpu, MemoryKind};
use crate::model::{Place, Result};

/// It must not outlast the call: memory can be freed, and a device reset.
#[derive(Default)]
pub struct KnownMemory {
    gpus: Vec<Gpu>,
    /// Device memory, by its start, and once that was asked whether no buffer lies in it.
    allocations: BTreeMap<usize, (Allocation, Option<bool>)>,
    /// The latest of those without buffers. A model's small and large arrays take turns, and lie apart.
    plain: [Option<Allocation>; 2],
    /// Looking for a driver that is not loaded takes the loader's lock.
    has_driver: Option<bool>,
    /// Where the last host array ended, which had the call's access.
    host_page: Option<usize>,
}

/// No system's is smaller.
const PAGE_BYTES: usize = 4096;

impl KnownMemory {
    /// Fails if there is no such GPU. The call may have loaded the driver.
    pub(super) fn check_device(&mut self, ordinal: u32) -> Result<()> {
        cuda::device(ordinal).map(|_| self.has_driver = Some(true))
    }

    #[inline]
    pub(super) fn gpu(&mut self, ordinal: u32) -> Result<Gpu> {
        if let Some(gpu) = self.gpus.iter().find(|gpu| gpu.place() == Place::Gpu(ordinal)) {
            return Ok(gpu.clone());
        }
        Gpu::open(ordinal).inspect(|gpu| self.gpus.push(gpu.clone()))
    }

    /// As [`cuda::inspect`].
    pub(super) fn inspect(&mut self, address: usize) -> Option<Allocation> {
        let before = self.allocations.range(..=address).next_back().map(|(_, (known, _))| *known);
        before.filter(|known| address - known.base < known.size_bytes).or_else(|| {
            let has_driver = *self.has_driver.get_or_insert_with(cuda::is_driver_present);
            let found = has_driver.then(|| cuda::inspect(address))??;
            // A VMM reservation has no context, and its parts may be different memory.
            if found.kind == MemoryKind::Device && found.context.is_some() {
                self.allocations.insert(found.base, (found, None));
            }
            Some(found)
        })
    }

    /// The allocation of this GPU that holds all the bytes, if it has been inspected and no buffer lies in it.
    #[inline]
    pub(super) fn plain_allocation(
        &mut self,
        ordinal: u32,
        address: usize,
        size_bytes: usize,
    ) -> Option<Allocation> {
        let holds = |known: &Allocation| {
            let room_bytes = known.size_bytes.checked_sub(address.wrapping_sub(known.base));
            known.ordinal == ordinal
                && room_bytes.is_some_and(|room_bytes| (1..=room_bytes).contains(&size_bytes))
        };
        if let Some(&found) = self.plain.iter().flatten().find(|known| holds(known)) {
            return Some(found);
        }
        let (_, (found, is_plain)) = self.allocations.range_mut(..=address).next_back()?;
        let has_no_buffer = || buffer_table::find(found.base, found.size_bytes).is_empty();
        (holds(found) && *is_plain.get_or_insert_with(has_no_buffer)).then(|| {
            self.plain = [Some(*found), self.plain[0]];
            *found
        })
    }

    /// Runs `check` on host bytes, of which there are some, unless they lie in a page that has just passed it.
    pub(super) fn check_host(
        &mut self,
        address: usize,
        size_bytes: usize,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let pages = [address, address.saturating_add(size_bytes - 1)].map(|byte| Some(byte / PAGE_BYTES));
        if pages != [self.host_page; 2] {
            check()?;
            self.host_page = pages[1];
        }
        Ok(())
    }
}
