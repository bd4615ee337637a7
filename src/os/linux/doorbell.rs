//! Waking processes that wait for a change in shared memory: a futex, whose bits pick the sleepers.

use std::io;
use std::ptr::null;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

pub struct Doorbell {
    own_bit: u32,
}

impl Doorbell {
    /// For number `own` of the `count` processes that know `id`.
    pub fn new(_id: u64, own: usize, _count: usize) -> io::Result<Self> {
        Ok(Self { own_bit: bit_of(own) })
    }

    /// Sleeps until this process is rung, unless `word` is no longer `seen`. It may return for no reason.
    pub fn wait(&self, word: &AtomicU32, seen: u32, timeout: Duration) {
        // SAFETY: all zeros is a valid time, which the first call fills. The second only reads its arguments.
        unsafe {
            let mut end: libc::timespec = std::mem::zeroed();
            libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut end);
            let time = Duration::new(end.tv_sec as u64, end.tv_nsec as u32) + timeout;
            (end.tv_sec, end.tv_nsec) = (time.as_secs() as _, time.subsec_nanos().into());
            let (wait, unused) = (libc::FUTEX_WAIT_BITSET, null::<u32>());
            libc::syscall(libc::SYS_futex, word.as_ptr(), wait, seen, &raw const end, unused, self.own_bit);
        }
    }

    pub fn ring(&self, word: &AtomicU32, sleepers: impl Iterator<Item = usize>) {
        let bits = sleepers.fold(0, |bits, sleeper| bits | bit_of(sleeper));
        if bits != 0 {
            word.fetch_add(1, Ordering::SeqCst);
            let (wake, unused) = (libc::FUTEX_WAKE_BITSET, null::<u32>());
            // SAFETY: the call only looks the word's address up.
            unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), wake, i32::MAX, unused, unused, bits) };
        }
    }
}

fn bit_of(number: usize) -> u32 {
    1 << (number % 32)
}

/// Of the whole machine, whichever of them this process is bound to.
pub fn machine_processor_count() -> usize {
    // SAFETY: the call only gives a number.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}
