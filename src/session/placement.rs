//! Where the copy of an array goes.
//!
//! A copy within a GPU needs a time slice, at some 140 µs, and a copy to pinned host memory does not. So a small
//! array is quicker to send across the bus twice. But behind the caller's work the copy has a slice anyway, and
//! a reader on the same GPU is then better served by a VMM block, if it runs a kernel on it. A queue's array is only
//! ever copied out, so its taker saves a time slice if it lies on the host.
//!
//! So an array of 128 KiB to 2 MiB gets a VMM block if the caller's work is still running and this process's exports
//! were last read on the same GPU, unless a 0.1.0 process is connected. A reader that allows the host route may take
//! the staged one for it. Past 64 MiB of pinned blocks, small arrays get VMM blocks too.

use super::allocation::preferred_routes;
use super::state::Session;
use crate::cuda::{Fence, Gpu};
use crate::ipc::Export;
use crate::memory::Slot;
use crate::model::{Result, Route, Routes};

const MAX_SMALL_BYTES: usize = 2 << 20;
/// Up to this size, crossing the bus costs a reader next to nothing.
const MAX_TINY_BYTES: usize = 128 << 10;

impl Session {
    /// Room for a copy of an array on `gpu`, or with `None` on the host, which is made behind `fence`.
    pub fn slot_for_copy(
        &self,
        gpu: Option<&Gpu>,
        size_bytes: usize,
        allowed: Routes,
        fence: &Fence,
        may_meet_kernel: bool,
    ) -> Result<Slot> {
        let preferred = preferred_routes(allowed)?;
        let is_small = preferred.has(Route::Host) && size_bytes <= MAX_SMALL_BYTES;
        if let Some(gpu) = gpu.filter(|_| preferred != Route::Host.into()) {
            let is_better_on_gpu = || {
                may_meet_kernel
                    && size_bytes > MAX_TINY_BYTES
                    && preferred.has(Route::Mapped)
                    && self.was_last_read_on(gpu)
            };
            if (!is_small || is_better_on_gpu())
                && fence.is_pending()
                && let Some(slot) = self.spare_slot(gpu, size_bytes)?
            {
                return Ok(slot);
            }
        }
        if let Some(gpu) = gpu.filter(|_| is_small)
            && let Some(slot) = self.pinned_slot(gpu, size_bytes)?
        {
            return Ok(slot);
        }
        self.shareable_slot(gpu, size_bytes, allowed)
    }
}

/// The routes that a reader who allows these may take. One that counts on a small array being in host memory
/// gets it through host memory, even if it stayed on its GPU.
pub fn routes_to(export: &Export, mut allowed: Routes) -> Routes {
    let may_have_stayed = (MAX_TINY_BYTES + 1..=MAX_SMALL_BYTES).contains(&export.layout.size_bytes());
    let is_loan = export.location.as_ref().is_some_and(|location| location.block.is_loan());
    if may_have_stayed && !is_loan && !export.is_writable && allowed.has(Route::Host) {
        allowed.add(Route::Staged);
    }
    allowed
}
