//! Loading the driver and NCCL.

use std::path::Path;

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};

use super::at_fork::between_forks;
use super::standard_streams::reserve_standard_streams;

/// Why this system has no NCCL.
pub const NCCL_OBSTACLE: Option<&str> = None;

/// The library is never unloaded. A bare name is looked for as the loader does.
pub fn load_library(file: &Path) -> Result<libloading::Library, String> {
    between_forks(|| open(file, libc::RTLD_NODELETE))
        .map_err(|cause| std::error::Error::source(&cause).unwrap_or(&cause).to_string())
}

pub fn is_library_loaded(name: &str) -> bool {
    between_forks(|| open(name.as_ref(), libc::RTLD_NOLOAD).is_ok())
}

/// To be called [between forks](between_forks).
pub(super) fn open(file: &Path, flags: i32) -> Result<libloading::Library, libloading::Error> {
    // The loader opens files even with `RTLD_NOLOAD`, to see whether it knows them by another name.
    reserve_standard_streams();
    // SAFETY: the initialisers of the driver and of NCCL ask nothing of the process that loads them.
    unsafe { Library::open(Some(file), RTLD_LAZY | RTLD_LOCAL | flags) }.map(Into::into)
}
