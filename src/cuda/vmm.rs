//! Device memory from the virtual memory management API. It belongs to no context: it survives a reset, and
//! any thread may unmap it.

use cudarc::driver::sys::CUresult::{CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_NOT_SUPPORTED};
use cudarc::driver::sys::{
    CUmemAccess_flags, CUmemAccessDesc, CUmemAllocationHandleType_enum, CUmemAllocationProp,
    CUmemAllocationProp_st__bindgen_ty_1, CUmemAllocationType, CUmemLocation, CUmemLocationType,
};

use super::context::Gpu;
use super::driver::{Outcome, attempt, call};
use crate::model::{Result, Status, error};
use crate::os::{self, Handle};

/// From this size on, some systems can't share a block, however much memory is free.
const DOUBTFUL_BYTES: usize = 4 << 30;

/// The driver's reference to physical memory. A mapping or an exported handle is another.
struct Physical(u64);

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        let _ = unsafe { call!(cuMemRelease(self.0)) };
    }
}

pub struct VmmMapping {
    address: usize,
    size_bytes: usize,
    is_mapped: bool,
}

impl VmmMapping {
    /// Makes at least `size_bytes`, exported before anything is written to it.
    pub fn create(gpu: &Gpu, size_bytes: usize) -> Result<(Self, Handle)> {
        Self::allocate(gpu, size_bytes).map_err(|cause| {
            // If the smallest block works, VMM does, and this block was only too large.
            if !gpu.device().has_vmm() {
                let _ = Self::allocate(gpu, 1);
            }
            // With a good margin, so that a true shortage is never hidden in host memory.
            let has_room = || gpu.free_and_total_bytes().0 / 9 * 8 > size_bytes;
            match cause.status {
                Status::OutOfMemory if size_bytes >= DOUBTFUL_BYTES && has_room() => {
                    error!(CudaError, "the block is too large to share ({cause})")
                }
                _ => cause,
            }
        })
    }

    fn allocate(gpu: &Gpu, size_bytes: usize) -> Result<(Self, Handle)> {
        let _current = gpu.enter_to_open_files()?;
        let properties = CUmemAllocationProp {
            type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: CUmemAllocationHandleType_enum(os::VMM_HANDLE_TYPE),
            location: location(gpu),
            win32HandleMetaData: os::vmm_metadata()
                .map_err(|cause| os::failure("describe a block", cause))?,
            allocFlags: CUmemAllocationProp_st__bindgen_ty_1 {
                compressionType: 0,
                gpuDirectRDMACapable: 0,
                usage: 0,
                reserved: [0; 4],
            },
        };
        let (mut granularity, mut raw) = (0, 0);
        // The driver's flags can be wrong, so only a try tells whether VMM works.
        let judge = |outcome: Outcome| {
            if outcome.code.is_none() || outcome.is_any(&[CUDA_ERROR_NOT_SUPPORTED, CUDA_ERROR_INVALID_VALUE])
            {
                gpu.device().note_vmm_try(false);
            }
            outcome.result()
        };
        // SAFETY: the output is writable.
        judge(unsafe { attempt!(cuMemGetAllocationGranularity(&mut granularity, &properties, 0)) })?;
        let size_bytes = size_bytes.next_multiple_of(granularity.max(1));
        let created = match size_bytes as u64 > gpu.device().memory_bytes {
            // The driver calls some impossible sizes invalid, which would pass for a lack of VMM.
            true => Err(error!(OutOfMemory, "")),
            // SAFETY: the output is writable.
            false => judge(unsafe { attempt!(cuMemCreate(&mut raw, size_bytes, &properties, 0)) }),
        };
        created.map_err(|cause| gpu.explain_shortage(size_bytes, cause))?;
        let physical = Physical(raw);
        // SAFETY: on success the driver writes a new handle of the type asked for.
        let handle = unsafe {
            os::export_vmm_handle(|out| {
                judge(attempt!(cuMemExportToShareableHandle(out, physical.0, os::VMM_HANDLE_TYPE, 0)))
            })
        }?;
        if !gpu.device().vmm_has_worked() {
            Self::try_reading(gpu, &handle, size_bytes)?;
        }
        Ok((Self::map(gpu, &physical, size_bytes, true)?, handle))
    }

    /// Opens a block as a reader would: one that nobody can open is no use.
    fn try_reading(gpu: &Gpu, handle: &Handle, size_bytes: usize) -> Result<()> {
        let opened = Self::open(gpu, handle, size_bytes, false).map(drop);
        if opened.as_ref().err().is_none_or(|cause| cause.status == Status::CudaError) {
            gpu.device().note_vmm_try(opened.is_ok());
        }
        opened
    }

    /// Maps the whole of an exported allocation for `gpu`, which may be a peer of the one that holds it.
    pub fn open(gpu: &Gpu, handle: &Handle, size_bytes: usize, writable: bool) -> Result<Self> {
        let _current = gpu.enter()?;
        let (mut raw, argument) = (0, os::vmm_import_argument(handle));
        // SAFETY: the output is writable, and the driver checks the handle.
        unsafe { call!(cuMemImportFromShareableHandle(&mut raw, argument, os::VMM_HANDLE_TYPE)) }?;
        Self::map(gpu, &Physical(raw), size_bytes, writable)
    }

    fn map(gpu: &Gpu, physical: &Physical, size_bytes: usize, writable: bool) -> Result<Self> {
        let flags = match writable {
            true => CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
            false => CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READ,
        };
        let mut address = 0;
        // SAFETY: the calls act on the addresses that the first reserves.
        unsafe {
            call!(cuMemAddressReserve(&mut address, size_bytes, 0, 0, 0))?;
            let mut mapping = Self { address, size_bytes, is_mapped: false };
            call!(cuMemMap(address, size_bytes, 0, physical.0, 0))?;
            mapping.is_mapped = true;
            call!(cuMemSetAccess(
                address,
                size_bytes,
                &CUmemAccessDesc { location: location(gpu), flags },
                1
            ))?;
            Ok(mapping)
        }
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }
}

impl Drop for VmmMapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping's alone.
        unsafe {
            if self.is_mapped {
                let _ = call!(cuMemUnmap(self.address, self.size_bytes));
            }
            let _ = call!(cuMemAddressFree(self.address, self.size_bytes));
        }
    }
}

fn location(gpu: &Gpu) -> CUmemLocation {
    let kind_and_id = [CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, gpu.device().raw];
    // SAFETY: those are its two fields, which cudarc's bindings of different CUDA versions spell differently.
    unsafe { std::mem::transmute(kind_and_id) }
}
