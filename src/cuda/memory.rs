//! Memory that belongs to a context, and so ends with a device reset.

use std::sync::PoisonError;
use std::time::Duration;

use cudarc::driver::sys::CUresult::{CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, CUDA_SUCCESS};
use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTREGISTER_DEVICEMAP,
    CU_MEMHOSTREGISTER_READ_ONLY, CUipcMem_flags, CUipcMemHandle,
};

use super::context::Gpu;
use super::driver::{attempt, call};
use super::spares::Spares;
use crate::model::{LoanHandle, Result};
use crate::os::SharedMapping;
use crate::os::sync::lock;

/// Device memory that no other process can reach.
pub struct DeviceMemory {
    gpu: Gpu,
    address: usize,
    size_bytes: usize,
}

impl DeviceMemory {
    pub fn new(gpu: &Gpu, size_bytes: usize) -> Result<Self> {
        let _current = gpu.enter_to_open_files()?;
        let mut address = 0;
        // SAFETY: `address` is writable.
        unsafe { call!(cuMemAlloc_v2(&mut address, size_bytes)) }
            .map_err(|cause| gpu.explain_shortage(size_bytes, cause))?;
        Ok(Self { gpu: gpu.clone(), address, size_bytes })
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        let address = self.address;
        // SAFETY: while the context lives, the allocation is still ours.
        self.gpu.clean_up(move |is_alive| drop(is_alive.then(|| unsafe { call!(cuMemFree_v2(address)) })));
    }
}

/// Shared host memory that a GPU can reach.
pub struct Pinned {
    gpu: Gpu,
    /// Present until the drop.
    mapping: Option<SharedMapping>,
    host_address: usize,
    device_address: usize,
}

impl Pinned {
    /// Not every system can pin a mapping that is not `writable`.
    pub fn new(gpu: &Gpu, mapping: SharedMapping, writable: bool) -> Result<Self> {
        let _current = gpu.enter_to_open_files()?;
        let host_address = mapping.address();
        let flags = CU_MEMHOSTREGISTER_DEVICEMAP | if writable { 0 } else { CU_MEMHOSTREGISTER_READ_ONLY };
        // SAFETY: the mapping is dropped only after it is unregistered.
        unsafe { call!(cuMemHostRegister_v2(host_address, mapping.size_bytes(), flags)) }?;
        let mut pinned = Self { gpu: gpu.clone(), mapping: Some(mapping), host_address, device_address: 0 };
        pinned.device_address = device_address(gpu, host_address)?;
        Ok(pinned)
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub fn host_address(&self) -> usize {
        self.host_address
    }

    pub fn size_bytes(&self) -> usize {
        self.mapping.as_ref().map_or(0, SharedMapping::size_bytes)
    }

    pub fn device_address(&self) -> usize {
        self.device_address
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if let Some(mapping) = self.mapping.take() {
            let gpu = self.gpu.clone();
            self.gpu.clean_up(move |is_alive| unpin(gpu, mapping, is_alive));
        }
    }
}

/// The mapping stays for as long as it is registered. Otherwise other memory could get its address, and the
/// driver's copies would go on using the former pages.
fn unpin(gpu: Gpu, mapping: SharedMapping, is_alive: bool) {
    // SAFETY: the range is ours, and the driver checks that it is registered.
    let outcome = is_alive.then(|| unsafe { attempt!(cuMemHostUnregister(mapping.address())) });
    if outcome.is_some_and(|outcome| !outcome.is_any(&[CUDA_SUCCESS, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED]))
    {
        gpu.clone().defer(move |is_alive| unpin(gpu, mapping, is_alive));
    }
}

fn device_address(gpu: &Gpu, host_address: usize) -> Result<usize> {
    let _current = gpu.enter()?;
    let mut address = 0;
    // SAFETY: `address` is writable.
    unsafe { call!(cuMemHostGetDevicePointer_v2(&mut address, host_address, 0)) }?;
    Ok(address)
}

pub const BOUNCE_BYTES: usize = 32 << 20;

/// Two calls fill the bus, so more threads wait rather than pin more.
const MAX_BOUNCES: usize = 2;
/// A call can need one on each of several GPUs, so two calls could wait for each other forever.
const BOUNCE_PATIENCE: Duration = Duration::from_secs(10);

/// [`BOUNCE_BYTES`] of private host memory that is pinned for every GPU. Its context keeps it for the next call.
pub struct Bounce {
    gpu: Gpu,
    /// 0 until it is allocated.
    address: usize,
}

impl Bounce {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let Spares { bounces: stock, bounce_returned: returned, .. } = gpu.spares();
        let waited =
            returned.wait_timeout_while(lock(stock), BOUNCE_PATIENCE, |(_, in_use)| *in_use >= MAX_BOUNCES);
        let (mut stock, _) = waited.unwrap_or_else(PoisonError::into_inner);
        stock.1 += 1;
        let mut bounce = Self { gpu: gpu.clone(), address: stock.0.pop().unwrap_or(0) };
        drop(stock);
        if bounce.address == 0 {
            let _current = gpu.enter_to_open_files()?;
            let (mut address, flags) = (0, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
            // SAFETY: `address` is writable.
            unsafe { call!(cuMemHostAlloc(&mut address, BOUNCE_BYTES, flags)) }?;
            bounce.address = address;
        }
        Ok(bounce)
    }

    pub fn host_address(&self) -> usize {
        self.address
    }

    pub fn address_on(&self, gpu: &Gpu) -> Result<usize> {
        device_address(gpu, self.address)
    }
}

impl Drop for Bounce {
    fn drop(&mut self) {
        let Spares { bounces: stock, bounce_returned: returned, .. } = self.gpu.spares();
        let spare = {
            let (idle, in_use) = &mut *lock(stock);
            *in_use -= 1;
            idle.extend((self.address != 0).then_some(self.address));
            (idle.len() + *in_use > MAX_BOUNCES).then(|| idle.pop()).flatten()
        };
        returned.notify_one();
        if let Some(spare) = spare {
            // SAFETY: while the context lives, the allocation is still ours.
            self.gpu.clean_up(move |is_alive| drop(is_alive.then(|| unsafe { call!(cuMemFreeHost(spare)) })));
        }
    }
}

impl LoanHandle {
    pub fn new(gpu: &Gpu, base: usize) -> Result<Self> {
        let _current = gpu.enter_to_open_files()?;
        let mut handle = CUipcMemHandle { reserved: [0; 64] };
        // SAFETY: `handle` is writable, and the driver checks `base`.
        unsafe { call!(cuIpcGetMemHandle(&mut handle, base)) }?;
        Ok(Self(bytemuck::cast(handle.reserved)))
    }
}

/// Another process's allocation. The driver counts opens, so a process may have several of one.
pub struct LoanMapping {
    gpu: Gpu,
    address: usize,
}

impl LoanMapping {
    /// `gpu` must be the lender's: from another, opening enables peer access for the whole context.
    pub fn open(gpu: &Gpu, handle: &LoanHandle) -> Result<Self> {
        let _current = gpu.enter_to_open_files()?;
        let handle = CUipcMemHandle { reserved: bytemuck::cast(handle.0) };
        let (mut address, flags) = (0, CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32);
        // SAFETY: `address` is writable, and the driver checks the handle.
        unsafe { call!(cuIpcOpenMemHandle_v2(&mut address, handle, flags)) }?;
        Ok(Self { gpu: gpu.clone(), address })
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for LoanMapping {
    fn drop(&mut self) {
        let address = self.address;
        // SAFETY: while the context lives, the mapping is still open.
        self.gpu
            .clean_up(move |is_alive| drop(is_alive.then(|| unsafe { call!(cuIpcCloseMemHandle(address)) })));
    }
}
