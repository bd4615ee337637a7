//! The peer route. The driver's word is not enough, since peer copies can corrupt data while every call
//! succeeds, so each mapping must first show the test pattern that its block's maker left.
//!
//! The pattern is the block's last 4 KiB, and must arrive both by a copy and by a kernel's loads. Access is one-way,
//! and is granted block by block with `cuMemSetAccess`. NVIDIA doesn't support peer copies over PCIe on bare-metal
//! Linux with the IOMMU on, and advises `iommu=pt`.

use std::sync::Mutex;

use super::processor::Processor;
use super::route::{CORRUPTS, Peering, Reader};
use crate::cuda::{self, Gpu};
use crate::memory::{Mapping, Region, Scratch};
use crate::model::{Block, GpuId, Result, Route, Routes, bail};
use crate::os::sync::lock;
use crate::os::{Handle, PerProcess};

/// Reader and source of each pair that failed the test.
static CORRUPTING: PerProcess<Mutex<Vec<(GpuId, GpuId)>>> = PerProcess::new();

/// Where a reader on `gpu`, or with `None` on the CPU, stands to `source`.
pub fn locate(gpu: Option<&Gpu>, source: GpuId) -> Reader {
    let Some(reader) = gpu.map(Gpu::device) else {
        return Reader::Cpu { has_context: cuda::find_device(source).and_then(Gpu::already_open).is_some() };
    };
    if reader.id == source {
        return Reader::SameGpu;
    }
    Reader::OtherGpu(match cuda::find_device(source) {
        _ if reader.id.is_mig || source.is_mig => Peering::Mig,
        None => Peering::Hidden,
        Some(source) if !reader.can_access(source) => Peering::Refused,
        Some(source) if !reader.has_vmm() || !source.has_vmm() => Peering::NoVmm,
        Some(_) if lock(CORRUPTING.get()).contains(&(reader.id, source)) => Peering::Corrupts,
        Some(_) => Peering::Allowed,
    })
}

/// Whether `gpu` can read VMM blocks of `source` in place, by one of these routes.
pub fn can_map(gpu: &Gpu, source: GpuId, allowed: Routes) -> bool {
    match locate(Some(gpu), source) {
        Reader::SameGpu => allowed.has(Route::Mapped) && gpu.device().can_share(),
        reader => allowed.has(Route::Peer) && reader == Reader::OtherGpu(Peering::Allowed),
    }
}

/// Has a kernel copy a region to another, and waits. Both are alive, aligned and apart.
pub type KernelCopy = unsafe fn(&Processor, target: Region, source: Region) -> Result<()>;

/// Maps a VMM block of another GPU for `gpu`, and tests the way there. A kernel's loads don't travel as the driver's
/// copies do, so a mapping that kernels may read is tested with `kernel_copy` too.
pub fn map(
    block: &Block,
    handle: &Handle,
    gpu: &Gpu,
    writable: bool,
    kernel_copy: Option<KernelCopy>,
) -> Result<Mapping> {
    let mapping = block.map(Some(handle), Some(gpu), writable)?;
    let tail = mapping.region().skip(block.capacity())?;
    for copy in [driver_copy as KernelCopy].into_iter().chain(kernel_copy) {
        // SAFETY: the mapping outlasts the call.
        if !unsafe { arrives_intact(&block.pattern(), tail, gpu, copy) }? {
            lock(CORRUPTING.get()).extend(block.gpu().map(|source| (gpu.device().id, source)));
            bail!(NoRoute, "{CORRUPTS}");
        }
    }
    Ok(mapping)
}

/// Lets the ways from `source` be tested again. A pattern that was purged there says nothing about them.
pub fn forget_failures(source: GpuId) {
    lock(CORRUPTING.get()).retain(|&(_, failed)| failed != source);
}

/// # Safety
/// `tail` is alive.
unsafe fn arrives_intact(pattern: &[u8], tail: Region, gpu: &Gpu, copy: KernelCopy) -> Result<bool> {
    let mut seen = Vec::from_iter(pattern.iter().map(|byte| !byte));
    let (scratch, processor) = (Scratch::private(Some(gpu), pattern.len())?, Processor::new(Some(gpu))?);
    let (landing, host) = (scratch.region(), Region::of_slice(&mut seen));
    // SAFETY: the caller's promise, and the targets are ours.
    unsafe {
        driver_copy(&processor, landing, host)?;
        copy(&processor, landing, tail)?;
        driver_copy(&processor, host, landing)?;
    }
    Ok(seen == pattern)
}

/// # Safety
/// As for a [`KernelCopy`].
unsafe fn driver_copy(processor: &Processor, target: Region, source: Region) -> Result<()> {
    let Processor::Gpu(stream) = processor else { bail!(InternalError, "the peer route has no GPU") };
    // SAFETY: the caller's promise, and the stream is waited for at once.
    unsafe { target.queue_copy_from(source, stream) }.and_then(|()| stream.wait())
}
