//! The parts of the CUDA driver's interface that belong to the operating system.

use std::ffi::c_void;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use once_cell::race::OnceBool;

use super::at_fork::{between_forks, fork_depth};
use super::descriptor::Handle;
use super::library;
use super::standard_streams::{off_standard_streams, reserve_standard_streams};
use crate::model;
use crate::os::failure;

/// Not `libcuda.so`, which may be the toolkit's stub.
const DRIVER_FILE: &str = "libcuda.so.1";
/// `CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR`
pub const VMM_HANDLE_TYPE: u32 = 1;
/// `CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED`
pub const VMM_HANDLE_ATTRIBUTE: u32 = 103;

pub fn load_driver() -> Result<libloading::Library, String> {
    between_forks(|| open(0)).map_err(|cause| match std::error::Error::source(&cause) {
        Some(detail) => detail.to_string(),
        None => format!("{DRIVER_FILE}: {cause}"),
    })
}

/// The driver, if something in this process has loaded it. Every call on a host array asks, so it looks only
/// when some library has been loaded since it last found nothing.
pub fn loaded_driver() -> Option<libloading::Library> {
    static LOADS_WITHOUT_IT: AtomicU64 = AtomicU64::new(0);
    between_forks(|| {
        // Counting takes a lock that a child can inherit held, from a profiler or an exception.
        if fork_depth() > 0 {
            return open(libc::RTLD_NOLOAD).ok();
        }
        let loads = load_count();
        let driver =
            (loads != LOADS_WITHOUT_IT.load(Ordering::Relaxed)).then(|| open(libc::RTLD_NOLOAD).ok())?;
        if driver.is_none() {
            LOADS_WITHOUT_IT.store(loads, Ordering::Relaxed);
        }
        driver
    })
}

/// How many times this process has loaded a library.
fn load_count() -> u64 {
    unsafe extern "C" fn first(library: *mut libc::dl_phdr_info, _: usize, count: *mut c_void) -> i32 {
        // SAFETY: the loader passes a valid description, and the address that it was given.
        unsafe { count.cast::<u64>().write((*library).dlpi_adds) };
        1
    }
    let mut count = 0u64;
    // SAFETY: `count` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut count).cast()) };
    count
}

fn open(flags: i32) -> Result<libloading::Library, libloading::Error> {
    library::open(DRIVER_FILE.as_ref(), flags)
}

/// Why legacy IPC is unsafe on this system, if it is.
pub fn loan_obstacle() -> Option<&'static str> {
    static IS_WSL: OnceBool = OnceBool::new();
    let is_wsl = IS_WSL.get_or_init(|| std::path::Path::new("/dev/dxg").exists());
    is_wsl.then_some("on WSL2, sharing live memory by legacy IPC can zero it")
}

/// The `win32HandleMetaData` of a block.
pub fn vmm_metadata() -> std::io::Result<*mut c_void> {
    Ok(std::ptr::null_mut())
}

/// # Safety
/// When `export` succeeds it has written a new handle of [`VMM_HANDLE_TYPE`] to its argument.
pub unsafe fn export_vmm_handle(
    export: impl FnOnce(*mut c_void) -> model::Result<()>,
) -> model::Result<Handle> {
    let mut descriptor: RawFd = -1;
    reserve_standard_streams();
    export((&raw mut descriptor).cast())?;
    // SAFETY: the caller's promise.
    let handle = unsafe { Handle::from_raw_fd(descriptor) };
    off_standard_streams(handle).map_err(|cause| failure("keep a block's handle", cause))
}

pub fn vmm_import_argument(handle: &Handle) -> *mut c_void {
    handle.as_raw_fd() as usize as *mut c_void
}
