//! Keeps the library's descriptors off the numbers 0 to 2. A program that has closed its standard streams may still
//! print, and the text would go into a connection or another process's array.
//!
//! A closed one first gets a placeholder, on which reads and writes still give `EBADF` and which `exec` drops. So a
//! program reopens a standard stream with `dup2` or `freopen`.

use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::fcntl_dupfd_cloexec;

const FIRST_OTHER: RawFd = 3;

/// To be called before anything that opens a descriptor, in the driver and NCCL too. Moving one afterwards would
/// leave another thread time to write to it.
///
/// Each closed number gets a placeholder that acts as closed: reads and writes give `EBADF`, and `exec` drops it.
/// It is never closed, since the program may have put its own file there by then.
pub fn reserve_standard_streams() {
    // SAFETY: the call only looks the number up.
    if (0..FIRST_OTHER).all(|number| unsafe { libc::fcntl(number, libc::F_GETFD) } >= 0) {
        return;
    }
    while let Ok(placeholder) = open(c"/dev/null", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        && placeholder.as_raw_fd() < FIRST_OTHER
    {
        let _ = placeholder.into_raw_fd();
    }
}

/// For a new descriptor that is kept, in case a stream was closed after it was reserved.
pub(super) fn off_standard_streams(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    match descriptor.as_raw_fd() {
        ..FIRST_OTHER => Ok(fcntl_dupfd_cloexec(descriptor, FIRST_OTHER)?),
        _ => Ok(descriptor),
    }
}

/// A whole small file, or nothing if it can't be read.
pub(super) fn read_file(path: impl AsRef<std::path::Path>) -> Vec<u8> {
    reserve_standard_streams();
    std::fs::read(path).unwrap_or_default()
}

/// The same, as text.
pub(super) fn read_text(path: impl AsRef<std::path::Path>) -> String {
    String::from_utf8_lossy(&read_file(path)).into_owned()
}
