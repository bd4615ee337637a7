//! Loads the driver and turns its result codes into errors.
//!
//! cudarc supplies the types. Its functions are not used: they panic on a missing symbol, and return an enum
//! that a newer driver's code would make undefined behaviour.
//!
//! Nothing newer than CUDA 11.4 is needed. An entry point that the driver lacks selects another way.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::sys::{CUipcMemHandle, CUmemAccessDesc, CUmemAllocationProp, CUresult, CUuuid};
use once_cell::race::OnceBox;

use crate::model::{Error, Result, Status, bail, error};
use crate::os;

/// A context, stream, event, module or function. As a number it may cross threads, as the driver allows.
pub type Raw = usize;

macro_rules! entry_points {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Driver {
            $(pub $name: Option<unsafe extern "system" fn($($argument),*) -> u32>,)*
            _library: libloading::Library,
        }

        impl Driver {
            fn new(library: libloading::Library) -> Self {
                Self {
                    // SAFETY: the signatures are those of cuda.h, and the table keeps the library loaded.
                    $($name: unsafe { library.get(stringify!($name)) }.ok().map(|symbol| *symbol),)*
                    _library: library,
                }
            }
        }
    };
}

entry_points! {
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorName(u32, *mut *const c_char);
    cuGetErrorString(u32, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceGetUuid(*mut CUuuid, c_int);
    cuDeviceGetUuid_v2(*mut CUuuid, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);
    cuDeviceGetAttribute(*mut c_int, u32, c_int);
    cuDeviceCanAccessPeer(*mut c_int, c_int, c_int);
    cuDevicePrimaryCtxRetain(*mut Raw, c_int);
    cuDevicePrimaryCtxRelease_v2(c_int);
    cuDevicePrimaryCtxGetState(c_int, *mut c_uint, *mut c_int);
    cuCtxPushCurrent_v2(Raw);
    cuCtxPopCurrent_v2(*mut Raw);
    cuCtxGetCurrent(*mut Raw);
    cuCtxGetDevice(*mut c_int);
    cuCtxSynchronize();
    cuCtxRecordEvent(Raw, Raw);
    cuCtxWaitEvent(Raw, Raw);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAlloc_v2(*mut usize, usize);
    cuMemFree_v2(usize);
    cuMemHostAlloc(*mut usize, usize, c_uint);
    cuMemFreeHost(usize);
    cuMemHostRegister_v2(usize, usize, c_uint);
    cuMemHostUnregister(usize);
    cuMemHostGetDevicePointer_v2(*mut usize, usize, c_uint);
    cuMemGetAddressRange_v2(*mut usize, *mut usize, usize);
    cuPointerGetAttribute(*mut c_void, u32, usize);
    cuPointerGetAttributes(c_uint, *const u32, *const *mut c_void, usize);
    cuMemcpyAsync(usize, usize, usize, Raw);
    cuMemGetAllocationGranularity(*mut usize, *const CUmemAllocationProp, c_uint);
    cuMemCreate(*mut u64, usize, *const CUmemAllocationProp, u64);
    cuMemRelease(u64);
    cuMemAddressReserve(*mut usize, usize, usize, usize, u64);
    cuMemAddressFree(usize, usize);
    cuMemMap(usize, usize, usize, u64, u64);
    cuMemUnmap(usize, usize);
    cuMemSetAccess(usize, usize, *const CUmemAccessDesc, usize);
    cuMemExportToShareableHandle(*mut c_void, u64, u32, u64);
    cuMemImportFromShareableHandle(*mut u64, *mut c_void, u32);
    cuIpcGetMemHandle(*mut CUipcMemHandle, usize);
    cuIpcOpenMemHandle_v2(*mut usize, CUipcMemHandle, c_uint);
    cuIpcCloseMemHandle(usize);
    cuStreamCreate(*mut Raw, c_uint);
    cuStreamSynchronize(Raw);
    cuStreamQuery(Raw);
    cuStreamIsCapturing(Raw, *mut c_int);
    cuStreamWaitEvent(Raw, Raw, c_uint);
    cuEventCreate(*mut Raw, c_uint);
    cuEventDestroy_v2(Raw);
    cuEventRecord(Raw, Raw);
    cuEventQuery(Raw);
    cuEventSynchronize(Raw);
    cuModuleLoadData(*mut Raw, *const c_char);
    cuModuleUnload(Raw);
    cuModuleGetFunction(*mut Raw, Raw, *const c_char);
    cuLaunchKernel(Raw, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Raw, *const *const u8, *const c_void);
}

/// Calls an entry point of a driver that is loaded, and gives its [`Outcome`]. It needs an `unsafe` block.
macro_rules! attempt {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::driver::Outcome {
            function: stringify!($name),
            code: $crate::cuda::driver::loaded().and_then(|driver| driver.$name).map(|call| {
                $crate::cuda::driver::relieving_shortage(|| call($($argument),*))
            }),
        }
    };
}

/// The same, giving a `Result<()>`.
macro_rules! call {
    ($($call:tt)*) => {
        $crate::cuda::driver::attempt!($($call)*).result()
    };
}
pub(super) use {attempt, call};

#[derive(Clone, Copy)]
pub struct Outcome {
    pub function: &'static str,
    /// `None` if this driver has no such function.
    pub code: Option<u32>,
}

impl Outcome {
    pub fn is_any(self, results: &[CUresult]) -> bool {
        results.iter().any(|&result| self.code == Some(result as u32))
    }

    pub fn result(self) -> Result<()> {
        match self.code {
            Some(0) => Ok(()),
            Some(code) => Err(explain(self.function, code)),
            None => bail!(CudaError, "this NVIDIA driver has no {}", self.function),
        }
    }
}

pub enum Cache {
    Results,
    Scratch,
}

/// For each [`Cache`], what frees its memory and says whether there was any.
static RELIEFS: [OnceBox<fn() -> bool>; 2] = [const { OnceBox::new() }; 2];

pub fn on_shortage(cache: Cache, relief: fn() -> bool) {
    RELIEFS[cache as usize].get_or_init(|| Box::new(relief));
}

pub fn empty_caches() -> bool {
    RELIEFS.iter().filter_map(OnceBox::get).filter(|relieve| relieve()).count() > 0
}

/// A call that found no memory has had no effect, so it can be made again.
pub fn relieving_shortage(mut call: impl FnMut() -> u32) -> u32 {
    let code = call();
    let is_short = code == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32;
    if is_short && empty_caches() { call() } else { code }
}

static DRIVER: OnceBox<Driver> = OnceBox::new();
/// The fork depth at which the library started CUDA.
static STARTED_AT: AtomicU64 = AtomicU64::new(NEVER);
/// The fork depth at which a thread is starting it, or has. A child forked meanwhile inherits it half started.
static BEGUN_AT: AtomicU64 = AtomicU64::new(NEVER);
const NEVER: u64 = u64::MAX;

pub fn loaded() -> Option<&'static Driver> {
    DRIVER.get()
}

/// Whether the library has started CUDA in this very process.
pub fn is_started() -> bool {
    STARTED_AT.load(Ordering::Acquire) == os::fork_depth()
}

/// Whether the driver is in this process, by our doing or the host program's. It loads nothing.
pub fn is_present() -> bool {
    if is_inherited() {
        return false;
    }
    DRIVER.get_or_try_init(|| os::loaded_driver().map(Driver::new).map(Box::new).ok_or(())).is_ok()
}

fn is_inherited() -> bool {
    [&BEGUN_AT, &STARTED_AT].iter().any(|depth| depth.load(Ordering::SeqCst) < os::fork_depth())
}

pub fn load() -> Result<()> {
    let driver = DRIVER.get_or_try_init(|| os::load_driver().map(Driver::new).map(Box::new));
    driver.map(drop).map_err(|cause| {
        error!(NoGpu, "no NVIDIA driver could be loaded ({cause}). Install one, or use host arrays")
    })
}

/// Loads the driver and starts CUDA, which makes no context.
pub fn start() -> Result<()> {
    if is_started() {
        return Ok(());
    }
    if is_inherited() {
        return Err(forked());
    }
    load()?;
    os::reserve_standard_streams();
    BEGUN_AT.store(os::fork_depth(), Ordering::SeqCst);
    // SAFETY: its one argument is a flag word.
    if let Err(cause) = unsafe { call!(cuInit(0)) } {
        BEGUN_AT.store(NEVER, Ordering::SeqCst);
        return Err(match cause.status {
            Status::Forked => cause,
            _ => error!(NoGpu, "the NVIDIA driver gives this process no GPU: {cause}"),
        });
    }
    STARTED_AT.store(os::fork_depth(), Ordering::Release);
    super::background::stop_at_exit();
    Ok(())
}

fn forked() -> Error {
    error!(
        Forked,
        "this process was forked after its parent started CUDA, so it can't use a GPU. \
         Fork before the first GPU call, or start a new program; host arrays still work"
    )
}

fn explain(function: &str, code: u32) -> Error {
    let is = |result: CUresult| code == result as u32;
    let status = match code {
        // A broken installation gives it too.
        _ if is(CUresult::CUDA_ERROR_NOT_INITIALIZED) && os::fork_depth() > 0 => return forked(),
        _ if is(CUresult::CUDA_ERROR_OUT_OF_MEMORY) => Status::OutOfMemory,
        _ if is(CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED) => Status::DeviceReset,
        _ => Status::CudaError,
    };
    let text = |lookup: Option<unsafe extern "system" fn(u32, *mut *const c_char) -> u32>| {
        let mut text = std::ptr::null();
        // SAFETY: the driver writes NULL or the address of a constant string.
        unsafe {
            (lookup?(code, &mut text) == 0 && !text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        }
    };
    let name =
        loaded().and_then(|driver| text(driver.cuGetErrorName)).unwrap_or(format!("error {code}").into());
    let meaning = loaded().and_then(|driver| text(driver.cuGetErrorString)).unwrap_or("unknown".into());
    Error::new(status, format!("{function} gave {name} ({meaning})"))
}
