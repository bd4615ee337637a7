//! Waking processes that wait for a change in shared memory: an event for each, which they all open by name.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use windows_sys::Win32::System::Threading::{
    ALL_PROCESSOR_GROUPS, CreateEventW, GetActiveProcessorCount, SetEvent, WaitForSingleObject,
};

use super::security;
use super::win32::{Handle, milliseconds, own, wide};
use crate::os::sync::lock;

pub struct Doorbell {
    events: Vec<Handle>,
    own: usize,
    /// An event wakes one thread. So one waits for it, and then wakes the others.
    has_listener: Mutex<bool>,
    heard: Condvar,
}

impl Doorbell {
    /// For number `own` of the `count` processes that know `id`.
    pub fn new(id: u64, own_number: usize, count: usize) -> io::Result<Self> {
        let attributes = security::user_only()?;
        let open = |number: usize| {
            // A space spans all of the user's logon sessions.
            let name = wide(format!("Global\\gpuferry-bell-{id:016x}-{number}"));
            // SAFETY: the attributes are valid, and the name ends in NUL.
            unsafe { own(CreateEventW(&attributes, 0, 0, name.as_ptr())) }
        };
        let events = (0..count).map(open).collect::<io::Result<_>>()?;
        Ok(Self { events, own: own_number, has_listener: Mutex::default(), heard: Condvar::new() })
    }

    /// Sleeps until this process is rung, unless `word` is no longer `seen`. It may return for no reason.
    pub fn wait(&self, word: &AtomicU32, seen: u32, timeout: Duration) {
        let mut has_listener = lock(&self.has_listener);
        if word.load(Ordering::SeqCst) != seen {
            return;
        }
        if std::mem::replace(&mut *has_listener, true) {
            return drop(self.heard.wait_timeout(has_listener, timeout));
        }
        drop(has_listener);
        // SAFETY: the event is open.
        unsafe { WaitForSingleObject(self.events[self.own].as_raw_handle(), milliseconds(timeout)) };
        *lock(&self.has_listener) = false;
        self.heard.notify_all();
    }

    pub fn ring(&self, word: &AtomicU32, sleepers: impl Iterator<Item = usize>) {
        for sleeper in sleepers {
            word.fetch_add(1, Ordering::SeqCst);
            // SAFETY: the event is open.
            unsafe { SetEvent(self.events[sleeper].as_raw_handle()) };
        }
    }
}

/// Of the whole machine, whichever of them this process is bound to.
pub fn machine_processor_count() -> usize {
    // SAFETY: the call only gives a number.
    unsafe { GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) }.max(1) as usize
}
