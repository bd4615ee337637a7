//! The contexts in which the caller may have queued work. Looking for them starts no CUDA and makes none.
//!
//! A call that names no stream follows all work in the device's primary context, in the caller's current context on
//! that device, and in the context that owns the memory. Any GPU can write to pinned or managed memory, so a call on
//! that follows every primary context that the process has, and a default stream stands for that of each.

use super::context::Gpu;
use super::driver;
use super::driver::{Raw, call};
use super::pointer::{Allocation, MemoryKind};

/// This thread's context, if it is alive and, where `gpu` is given, on that GPU.
pub(super) fn current_context(gpu: Option<&Gpu>) -> Option<Raw> {
    let (mut context, mut device) = (0, 0);
    // SAFETY: both outputs are writable.
    unsafe {
        call!(cuCtxGetCurrent(&mut context))
            .ok()
            .filter(|()| context != 0)
            .and_then(|()| call!(cuCtxGetDevice(&mut device)).ok())
    }?;
    gpu.is_none_or(|gpu| gpu.device().raw == device).then_some(context)
}

impl Gpu {
    /// Whether the caller's work on this memory runs in the primary context, as far as can be told.
    pub fn runs_all_work_on(&self, memory: &Allocation) -> bool {
        let contexts = [memory.context, current_context(Some(self))];
        memory.kind == MemoryKind::Device
            && contexts.into_iter().flatten().all(|context| context == self.raw())
    }
}

/// A thread without one is capturing no graph.
pub fn has_current_context() -> bool {
    driver::is_present() && current_context(None).is_some()
}

/// The primary context of each GPU on which this process has one.
pub(super) fn primary_contexts() -> impl Iterator<Item = Raw> {
    let mut count = 0;
    // SAFETY: `count` is writable. Before `cuInit` the call fails, and leaves it 0.
    let _ = unsafe { call!(cuDeviceGetCount(&mut count)) };
    (0..count).filter_map(|ordinal| {
        let (mut device, mut flags, mut is_active, mut context) = (0, 0, 0, 0);
        // SAFETY: each output is writable. An active context is retained already, so ours is not the last release.
        unsafe {
            call!(cuDeviceGet(&mut device, ordinal)).ok()?;
            call!(cuDevicePrimaryCtxGetState(device, &mut flags, &mut is_active))
                .ok()
                .filter(|()| is_active != 0)?;
            call!(cuDevicePrimaryCtxRetain(&mut context, device)).ok()?;
            let _ = call!(cuDevicePrimaryCtxRelease_v2(device));
        }
        Some(context)
    })
}
