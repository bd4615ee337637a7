//! Threads of the library's own. They take none of the host program's signals.

use std::io;
use std::thread::{Builder, JoinHandle};

use super::{reserve_standard_streams, with_signals_blocked};

pub(super) fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // A thread's first allocation can make glibc read a file.
    reserve_standard_streams();
    with_signals_blocked(|| Builder::new().name(name.into()).spawn(work))
}

/// Starts a thread that nobody waits for.
pub fn spawn_background_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    spawn_thread(name, work).map(drop)
}
