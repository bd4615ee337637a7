//! A GPU's primary context, and noticing that it was reset.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use bytesize::ByteSize;
use cudarc::driver::sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID;
use cudarc::driver::sys::CUresult::{self, *};

use super::background;
use super::capture::{is_thread_capturing, refuse_capturing_thread};
use super::device::{Device, device};
use super::driver::{Outcome, Raw, attempt, call};
use super::spares::Spares;
use crate::model::{Error, Place, Result, Status, error};
use crate::os::sync::lock;

pub(super) const SENTINEL_BYTES: usize = 8 << 10;

/// One life of a primary context: after a reset, [`Gpu::open`] gives another.
/// Each method leaves the thread's current context as it found it.
#[derive(Clone)]
pub struct Gpu(Arc<Context>);

type CleanUp = Box<dyn FnOnce(bool) + Send>;

struct Context {
    device: &'static Device,
    raw: Raw,
    /// An allocation and its buffer ID. A reset destroys it, and IDs are never used twice.
    sentinel: (usize, u64),
    was_reset: AtomicBool,
    kernels: Mutex<HashMap<String, Raw>>,
    /// Clean-up that the sweeper could not do, or that failed.
    deferred: Mutex<Vec<CleanUp>>,
    spares: Spares,
}

/// By ordinal. A forked child fails in `device` before it could take this lock.
static OPEN: Mutex<BTreeMap<u32, Gpu>> = Mutex::new(BTreeMap::new());

impl Gpu {
    /// Starts CUDA and makes the context if need be. Only for a GPU that the caller named.
    pub fn open(ordinal: u32) -> Result<Self> {
        let device = device(ordinal)?;
        refuse_capturing_thread()?;
        if let Some(gpu) = Self::already_open(device) {
            return Ok(gpu);
        }
        crate::os::reserve_standard_streams();
        // Outside the lock, since making a context is slow.
        let mut raw = 0;
        // SAFETY: `raw` is writable. The context is never released, as the runtime API never does.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut raw, device.raw)) }
            .map_err(|e| unavailable(device, e))?;
        let mut open = lock(&OPEN);
        if let Some(gpu) = open.get(&ordinal).filter(|gpu| !gpu.is_known_reset()) {
            return Ok(gpu.clone());
        }
        let _current = Current::push(raw)?;
        let mut sentinel = 0;
        // SAFETY: `sentinel` is writable.
        unsafe { call!(cuMemAlloc_v2(&mut sentinel, SENTINEL_BYTES)) }
            .map_err(|cause| unavailable(device, cause))?;
        let (outcome, id) = buffer_id(sentinel);
        // SAFETY: the allocation is ours.
        outcome.result().inspect_err(|_| drop(unsafe { call!(cuMemFree_v2(sentinel)) }))?;
        let gpu = Self(Arc::new(Context {
            device,
            raw,
            sentinel: (sentinel, id),
            was_reset: false.into(),
            kernels: Mutex::default(),
            deferred: Mutex::default(),
            spares: Spares::default(),
        }));
        open.insert(ordinal, gpu.clone());
        Ok(gpu)
    }

    /// The context, if an earlier call made it and it is still there. A capturing thread may use none.
    pub fn already_open(device: &Device) -> Option<Self> {
        let gpu = lock(&OPEN).get(&device.ordinal).filter(|_| !is_thread_capturing())?.clone();
        let is_alive = gpu.is_alive();
        let deferred = std::mem::take(&mut *lock(&gpu.0.deferred));
        deferred.into_iter().for_each(|clean_up| gpu.run_clean_up(clean_up));
        is_alive.then_some(gpu)
    }

    pub fn device(&self) -> &'static Device {
        self.0.device
    }

    pub fn place(&self) -> Place {
        Place::Gpu(self.device().ordinal)
    }

    pub(super) fn spares(&self) -> &Spares {
        &self.0.spares
    }

    pub fn is_same(&self, other: &Gpu) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Asks the driver whether this life of the context goes on.
    pub fn is_alive(&self) -> bool {
        if !self.is_known_reset() && self.has_lost_sentinel() {
            log::info!("GPU {} was reset", self.device().ordinal);
            self.0.was_reset.store(true, Ordering::Relaxed);
        }
        !self.is_known_reset()
    }

    /// Other failures, such as those after a kernel's fault, are no reset.
    fn has_lost_sentinel(&self) -> bool {
        const SIGNS: [CUresult; 4] = [
            CUDA_ERROR_INVALID_VALUE,
            CUDA_ERROR_INVALID_CONTEXT,
            CUDA_ERROR_CONTEXT_IS_DESTROYED,
            CUDA_ERROR_DEINITIALIZED,
        ];
        let (address, id) = self.0.sentinel;
        let _current = self.enter();
        match buffer_id(address) {
            (outcome, seen) if outcome.code == Some(0) => seen != id,
            (outcome, _) => outcome.is_any(&SIGNS),
        }
    }

    /// Whether a call has noticed a reset. It does not ask the driver.
    pub fn is_known_reset(&self) -> bool {
        self.0.was_reset.load(Ordering::Relaxed)
    }

    /// Whether every call in the context fails, as after a kernel's fault or a watchdog's reset. It waits for all work.
    pub fn is_broken(&self) -> bool {
        // SAFETY: it has no arguments.
        self.enter().and_then(|_current| unsafe { call!(cuCtxSynchronize()) }).is_err()
    }

    pub(super) fn sentinel_address(&self) -> usize {
        self.0.sentinel.0
    }

    pub(super) fn raw(&self) -> Raw {
        self.0.raw
    }

    pub(super) fn enter(&self) -> Result<Current> {
        Current::push(self.0.raw)
    }

    /// For a call in which the driver may open files, such as its devices or the cache of compiled kernels.
    pub(super) fn enter_to_open_files(&self) -> Result<Current> {
        crate::os::reserve_standard_streams();
        self.enter()
    }

    /// Compiles the kernel on first use.
    pub(super) fn kernel(&self, name: &str, ptx: impl FnOnce() -> String) -> Result<Raw> {
        if let Some(&function) = lock(&self.0.kernels).get(name) {
            return Ok(function);
        }
        let text = |text: String| CString::new(text).expect("PTX has no NUL");
        let (ptx, entry, mut module, mut function) = (text(ptx()), text(name.into()), 0, 0);
        let _current = self.enter_to_open_files()?;
        // SAFETY: both strings end in NUL. The module lasts as long as the context.
        unsafe {
            call!(cuModuleLoadData(&mut module, ptx.as_ptr()))?;
            call!(cuModuleGetFunction(&mut function, module, entry.as_ptr()))
                .inspect_err(|_| drop(call!(cuModuleUnload(module))))?;
        }
        lock(&self.0.kernels).insert(name.into(), function);
        Ok(function)
    }

    /// Runs clean-up that needs the context, telling it whether the context is still alive.
    /// On the sweeper's thread, or a capturing one, it is deferred until the next call that names this GPU.
    pub(super) fn clean_up(&self, clean_up: impl FnOnce(bool) + Send + 'static) {
        match (background::is_this_thread() || is_thread_capturing()) && !self.is_known_reset() {
            true => self.defer(clean_up),
            false => self.run_clean_up(clean_up),
        }
    }

    /// Leaves clean-up for the next call that names this GPU.
    pub(super) fn defer(&self, clean_up: impl FnOnce(bool) + Send + 'static) {
        lock(&self.0.deferred).push(Box::new(clean_up));
    }

    fn run_clean_up(&self, clean_up: impl FnOnce(bool) + Send + 'static) {
        match self.is_alive().then(|| self.enter()).transpose() {
            Ok(current) => clean_up(current.is_some()),
            Err(_) => self.defer(clean_up),
        }
    }

    /// Adds the figures to a failed allocation.
    pub(super) fn explain_shortage(&self, size_bytes: usize, cause: Error) -> Error {
        if cause.status != Status::OutOfMemory {
            return cause;
        }
        let (free, total) = self.free_and_total_bytes();
        let [needed, free, total] = [size_bytes, free, total].map(|bytes| ByteSize(bytes as u64));
        let ordinal = self.device().ordinal;
        error!(OutOfMemory, "{needed} of memory is needed on GPU {ordinal}, which has {free} of {total} free")
    }

    /// Zeros if the driver won't say.
    pub(super) fn free_and_total_bytes(&self) -> (usize, usize) {
        let (mut free, mut total) = (0, 0);
        // SAFETY: both are writable.
        let _ = self.enter().and_then(|_current| unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) });
        (free, total)
    }
}

fn unavailable(device: &Device, cause: Error) -> Error {
    let ordinal = device.ordinal;
    match cause.status {
        Status::CudaError if device.is_exclusive => {
            error!(NoGpu, "GPU {ordinal} is in exclusive mode and another process has it ({cause})")
        }
        _ => cause.within(format_args!("could not open GPU {ordinal}")),
    }
}

fn buffer_id(address: usize) -> (Outcome, u64) {
    let (mut id, attribute) = (0u64, CU_POINTER_ATTRIBUTE_BUFFER_ID as u32);
    // SAFETY: this attribute is 64 bits wide.
    (unsafe { attempt!(cuPointerGetAttribute((&raw mut id).cast(), attribute, address)) }, id)
}

/// While it lives, a context is current on this thread.
pub(super) struct Current(std::marker::PhantomData<*const ()>);

impl Current {
    pub fn push(raw: Raw) -> Result<Self> {
        // SAFETY: the driver gave us this context.
        unsafe { call!(cuCtxPushCurrent_v2(raw)) }?;
        Ok(Self(std::marker::PhantomData))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        let mut popped = 0;
        // SAFETY: it undoes this thread's push.
        let _ = unsafe { call!(cuCtxPopCurrent_v2(&mut popped)) };
    }
}

/// Where `gpu`'s kernels find memory, or with `None` the CPU.
pub fn place_of(gpu: Option<&Gpu>) -> Place {
    gpu.map_or(Place::Host, Gpu::place)
}
