//! Asking whether another process has ended.

use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Foundation::{FILETIME, HANDLE, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
    WaitForSingleObject,
};

use super::win32::{Handle, own};

pub struct Lifeline(Handle);

impl Lifeline {
    /// Tells this process from a later one with its id.
    pub fn own_birth() -> u64 {
        // SAFETY: it has no arguments, and gives a constant.
        birth_of(unsafe { GetCurrentProcess() })
    }

    /// `None` if that process can't be opened.
    pub fn new(pid: u32, birth: u64) -> Option<Self> {
        let access = PROCESS_SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION;
        // SAFETY: it takes three integers, and gives a new handle.
        let process = unsafe { own(OpenProcess(access, 0, pid)) }.ok()?;
        (birth_of(process.as_raw_handle()) == birth).then_some(Self(process))
    }

    /// A process that is suspended has not.
    pub fn has_ended(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.0.as_raw_handle(), 0) == WAIT_OBJECT_0 }
    }
}

fn birth_of(process: HANDLE) -> u64 {
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the outputs are writable, and the kernel checks the handle.
    unsafe { GetProcessTimes(process, &mut created, &mut exited, &mut kernel, &mut user) };
    u64::from(created.dwHighDateTime) << 32 | u64::from(created.dwLowDateTime)
}
