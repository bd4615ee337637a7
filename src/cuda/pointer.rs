//! What the driver knows about an address.

use std::ffi::c_void;

use cudarc::driver::sys::CUmemorytype;
use cudarc::driver::sys::CUpointer_attribute::{self, *};
use cudarc::driver::sys::CUresult::{CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_NOT_FOUND};

use super::context::Gpu;
use super::device::device;
use super::driver;
use super::driver::{Raw, attempt, call};
use crate::model::Result;
use crate::os;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Pinned,
    Device,
    Managed,
}

#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub kind: MemoryKind,
    pub ordinal: u32,
    pub base: usize,
    pub size_bytes: usize,
    /// VMM and stream-ordered memory have none.
    pub context: Option<Raw>,
    /// No other allocation of this process ever has it.
    pub buffer_id: u64,
}

/// The allocation that holds `address`, if CUDA made or pinned it. It never loads or starts CUDA.
pub fn inspect(address: usize) -> Option<Allocation> {
    if !driver::is_present() {
        return None;
    }
    // Each value is at most 64 bits wide, and little-endian.
    let mut values = [0u64; 7];
    let attributes = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,
    ]
    .map(|attribute| attribute as u32);
    let outputs = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
    // SAFETY: there is a writable output for each attribute.
    unsafe { call!(cuPointerGetAttributes(7, attributes.as_ptr(), outputs.as_ptr(), address)) }.ok()?;
    let [memory_type, is_managed, ordinal, base, size_bytes, context, buffer_id] = values;
    let kind = match memory_type {
        0 => return None,
        _ if is_managed != 0 => MemoryKind::Managed,
        _ if memory_type == CUmemorytype::CU_MEMORYTYPE_HOST as u64 => MemoryKind::Pinned,
        _ => MemoryKind::Device,
    };
    Some(Allocation {
        kind,
        ordinal: ordinal as u32,
        base: base as usize,
        size_bytes: size_bytes as usize,
        context: (context != 0).then_some(context as Raw),
        buffer_id,
    })
}

fn attribute(attribute: CUpointer_attribute, address: usize) -> Option<u64> {
    let mut value = 0u64;
    // SAFETY: no attribute that is asked for is wider than 64 bits.
    unsafe { call!(cuPointerGetAttribute((&raw mut value).cast(), attribute as u32, address)) }.ok()?;
    Some(value)
}

fn device_pointer(gpu: &Gpu, address: usize) -> Option<usize> {
    let _current = gpu.enter().ok()?;
    attribute(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address).map(|address| address as usize)
}

impl Allocation {
    /// How many of `size_bytes` from `address` are memory. A VMM reservation can have holes.
    pub fn reach(&self, gpu: &Gpu, address: usize, size_bytes: usize) -> Result<usize> {
        // Registered memory has two addresses, and the driver may give the base of either.
        let offset = address.checked_sub(self.base).filter(|&offset| offset < self.size_bytes);
        let offset = offset.or_else(|| {
            let host = attribute(CU_POINTER_ATTRIBUTE_HOST_POINTER, address)? as usize;
            host.checked_sub(self.base)
        });
        let size_bytes = size_bytes.min(self.size_bytes.saturating_sub(offset.unwrap_or(usize::MAX)));
        if self.kind != MemoryKind::Device || self.context.is_some() {
            return Ok(size_bytes);
        }
        let _current = gpu.enter()?;
        let mut reached = 0;
        while reached < size_bytes {
            let (mut base, mut size) = (0, 0);
            // SAFETY: both outputs are writable.
            let outcome =
                unsafe { attempt!(cuMemGetAddressRange_v2(&mut base, &mut size, address + reached)) };
            if outcome.is_any(&[CUDA_ERROR_NOT_FOUND, CUDA_ERROR_INVALID_VALUE]) {
                break;
            }
            outcome.result()?;
            reached = (base + size).saturating_sub(address).max(reached + 1);
        }
        Ok(reached.min(size_bytes))
    }

    /// The address by which kernels of `gpu`'s primary context reach `address`, if they can.
    #[inline]
    pub fn address_on(&self, gpu: &Gpu, address: usize) -> Option<usize> {
        if self.kind != MemoryKind::Pinned && self.context.is_none_or(|context| context == gpu.raw()) {
            return Some(address);
        }
        device_pointer(gpu, address)
    }

    /// Why this allocation can't be lent, if it can't.
    pub fn loan_obstacle(&self) -> Option<&'static str> {
        let device = device(self.ordinal).ok();
        match self.kind {
            MemoryKind::Pinned => Some("it is pinned host memory"),
            MemoryKind::Managed => Some("it is managed memory"),
            _ if os::loan_obstacle().is_some() => os::loan_obstacle(),
            _ if attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, self.base).unwrap_or(0) == 0 => {
                Some("it is stream-ordered, VMM or imported memory, and only cudaMalloc memory can be")
            }
            _ if device.is_some_and(|device| device.is_exclusive) => {
                Some("its GPU is in exclusive mode, so no other process could read it")
            }
            _ if device.is_some_and(|device| device.is_integrated) => {
                Some("an integrated GPU has no legacy IPC")
            }
            _ => None,
        }
    }
}
