//! Finding room for an array: which kind of block, and what to do when memory is short.
//!
//! Whether VMM works is found by trying, since drivers can claim it wrongly. Without it, or in exclusive mode,
//! exports go to host blocks, and an allocated buffer is private GPU memory that publishing copies. Under MPS
//! exclusive mode keeps no client out, but a driver older than CUDA 12.3 doesn't say that MPS is on.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::slots::Slots;
use super::state::Session;
use crate::cuda::{DeviceMemory, Gpu};
use crate::ipc::{Reply, Request};
use crate::memory::{Backing, IDLE_TIME, SWEEP_PERIOD, Scratch, Slot};
use crate::model::{Quoted, Result, Route, Routes, Status, bail};
use crate::os::settings;
use crate::transfer::Importer;

/// A larger array is not worth a second copy of its memory.
pub const MAX_SPARE_BYTES: usize = 256 << 20;

impl Session {
    /// Room in a block that exists, if there is any once the keeper has said what is free.
    fn pooled_slot(&self, backing: &Backing, size_bytes: usize) -> Result<Option<Slot>> {
        if let Some(slot) = self.reuse(backing, size_bytes)? {
            return Ok(Some(slot));
        }
        self.sync_blocks(Vec::new(), Vec::new())?;
        self.reuse(backing, size_bytes)
    }

    pub fn slot(&self, backing: &Backing, size_bytes: usize, writable: bool) -> Result<Slot> {
        if !writable && let Some(slot) = self.pooled_slot(backing, size_bytes)? {
            return Ok(slot);
        }
        self.new_slot(backing, size_bytes, writable)
    }

    fn new_slot(&self, backing: &Backing, size_bytes: usize, writable: bool) -> Result<Slot> {
        self.allocate(size_bytes, || self.grow(backing, size_bytes, writable))
    }

    fn grow(&self, backing: &Backing, size_bytes: usize, writable: bool) -> Result<Slot> {
        if self.pool.has_too_much_idle() {
            self.give_back()?;
        }
        self.adopt_or_make(backing, size_bytes, writable)
    }

    /// Room in a VMM block, or `None` where other processes could not use one.
    pub fn vmm_slot(&self, gpu: &Gpu, size_bytes: usize, writable: bool) -> Result<Option<Slot>> {
        let device = gpu.device();
        if !device.can_share() {
            return Ok(None);
        }
        match self.slot(&Backing::Vmm(gpu.clone()), size_bytes, writable) {
            Err(cause) if cause.status == Status::CudaError => {
                log::info!("GPU {} gave no VMM block: {cause}", device.ordinal);
                Ok(None)
            }
            slot => slot.map(Some),
        }
    }

    pub fn device_memory(&self, gpu: &Gpu, size_bytes: usize) -> Result<DeviceMemory> {
        self.allocate(size_bytes, || DeviceMemory::new(gpu, size_bytes))
    }

    /// When memory is short, gives back what is idle. While enough else is spare, it waits for the sweepers
    /// of other processes to do so too.
    fn allocate<T>(&self, needed_bytes: usize, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + IDLE_TIME + SWEEP_PERIOD * 4;
        loop {
            let shortage = match attempt() {
                Err(cause) if cause.status == Status::OutOfMemory => cause,
                result => return result,
            };
            self.give_back()?;
            let Reply::Census { keys, size_bytes, spare_bytes } = self.client.ask(&Request::Census)? else {
                return Err(shortage);
            };
            if spare_bytes <= needed_bytes as u64 / 8 || Instant::now() > deadline {
                let (space, size) = (Quoted(&self.client.space.name), ByteSize(size_bytes));
                let advice =
                    if keys > 0 { ". `gpuferry ls` shows them, and `gpuferry rm` frees them" } else { "" };
                bail!(OutOfMemory, "{shortage}. Space {space} holds {size} in {keys} exports{advice}");
            }
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    /// Drops all that is idle or dead.
    fn give_back(&self) -> Result<()> {
        let Importer { cache, stagers, .. } = &self.importer;
        drop(stagers.sweep(Duration::ZERO));
        self.sync_blocks(Vec::new(), Vec::new())?;
        let retired = self.pool.sweep(Duration::ZERO).iter().map(|idle| idle.block.id).collect();
        drop(cache.remove_blocks(&self.sync_blocks(retired, cache.block_ids())?));
        Ok(())
    }

    /// Room on `gpu` if other processes can read it there, else on the host.
    pub fn shareable_slot(&self, gpu: Option<&Gpu>, size_bytes: usize, allowed: Routes) -> Result<Slot> {
        if let Some(gpu) = gpu
            && !prefers_host(allowed)?
            && let Some(slot) = self.vmm_slot(gpu, size_bytes, false)?
        {
            return Ok(slot);
        }
        check_host_allowed(gpu, allowed)?;
        self.slot(&Backing::Host, size_bytes, false)
    }

    /// Adds room on the host for a tree's host part, unless that is empty.
    pub fn slots_with_host_part(&self, main: Option<Slot>, host_bytes: usize) -> Result<Slots> {
        let host = (host_bytes > 0).then(|| self.slot(&Backing::Host, host_bytes, false)).transpose()?;
        Ok(Slots([host.map(Arc::new), main.map(Arc::new)]))
    }

    /// `None` if this process has pinned enough, or can't pin.
    pub fn pinned_slot(&self, gpu: &Gpu, size_bytes: usize) -> Result<Option<Slot>> {
        let backing = Backing::Pinned(gpu.clone());
        match self.pooled_slot(&backing, size_bytes)? {
            None if self.pool.may_grow(&backing) => match self.new_slot(&backing, size_bytes, false) {
                Err(cause) if matches!(cause.status, Status::CudaError | Status::OutOfMemory) => Ok(None),
                slot => slot.map(Some),
            },
            slot => Ok(slot),
        }
    }

    /// Room in a VMM block for work that is queued behind the caller's, if that can be had at once.
    ///
    /// Asking the keeper what is free can outlast a short kernel. So a loop that had to ask in its last round gets
    /// one more slot instead, and then alternates between the two: each reply tells it that the other is free.
    pub fn spare_slot(&self, gpu: &Gpu, size_bytes: usize) -> Result<Option<Slot>> {
        let backing = Backing::Vmm(gpu.clone());
        if !gpu.device().can_share() {
            return Ok(None);
        }
        if let Some(slot) = self.reuse(&backing, size_bytes)? {
            return Ok(Some(slot));
        }
        let grow = || match self.grow(&backing, size_bytes, false) {
            Err(cause) if matches!(cause.status, Status::CudaError | Status::OutOfMemory | Status::Limit) => {
                Ok(None)
            }
            slot => slot.map(Some),
        };
        let is_loop = self.asked_for_bytes.swap(0, Ordering::Relaxed) == size_bytes;
        if is_loop
            && size_bytes <= MAX_SPARE_BYTES
            && let Some(slot) = grow()?
        {
            return Ok(Some(slot));
        }
        let Some(slot) = self.pooled_slot(&backing, size_bytes)? else { return grow() };
        self.asked_for_bytes.store(size_bytes, Ordering::Relaxed);
        Ok(Some(slot))
    }

    /// Room for one call, on `gpu` or with `None` on the host.
    pub fn scratch(&self, gpu: Option<&Gpu>, size_bytes: usize) -> Result<Scratch> {
        let Some(gpu) = gpu else { return self.slot(&Backing::Host, size_bytes, false).map(Scratch::Pooled) };
        match self.vmm_slot(gpu, size_bytes, false)? {
            Some(slot) => Ok(Scratch::Pooled(slot)),
            None => self.allocate(size_bytes, || Scratch::private(Some(gpu), size_bytes)),
        }
    }
}

/// Of the routes that a call allows, those that its array is placed for. `GPUFERRY_ROUTES` never shuts out the host
/// route where no other is left.
pub(super) fn preferred_routes(allowed: Routes) -> Result<Routes> {
    match allowed.shared_with(settings::routes()?) {
        Some(shared) => Ok(shared),
        None if allowed.has(Route::Host) => Ok(Route::Host.into()),
        None => bail!(NoRoute, "the call allows only {allowed}, which GPUFERRY_ROUTES leaves out"),
    }
}

/// Whether a GPU's array is to go to a host block, whatever its size.
pub fn prefers_host(allowed: Routes) -> Result<bool> {
    Ok(preferred_routes(allowed)? == Route::Host.into())
}

/// For an array on `gpu`, or with `None` on the host, that must go to a host block.
pub fn check_host_allowed(gpu: Option<&Gpu>, allowed: Routes) -> Result<()> {
    match gpu {
        _ if allowed.has(Route::Host) => Ok(()),
        Some(gpu) => bail!(
            NoRoute,
            "{}, so only the host route is left, which the options leave out",
            unshareable(gpu)
        ),
        None => bail!(NoRoute, "a host array takes only the host route, which the options leave out"),
    }
}

/// Why a GPU gave no VMM block.
pub fn unshareable(gpu: &Gpu) -> String {
    let reason = match gpu.device() {
        device if device.is_exclusive => "is in exclusive mode",
        device if device.has_vmm() => "gave no VMM block of this size",
        _ => "has no working VMM",
    };
    format!("GPU {} {reason}", gpu.device().ordinal)
}
