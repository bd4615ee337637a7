//! Communicators that NCCL was still ending when their callers stopped waiting.
//!
//! On a busy GPU that can take many seconds. NCCL crashes if the driver shuts down meanwhile, so the exit waits.

use std::sync::mpsc::Receiver;
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use crate::os::sync::lock;
use crate::os::{self, PerProcess};

/// For all of them. One that takes longer is probably asleep for good, and so harmless.
const EXIT_PATIENCE: Duration = Duration::from_secs(15);

/// Each waits until its communicator has ended, but no longer than it is told.
type Straggler = Box<dyn FnOnce(Duration) + Send>;

static STRAGGLERS: PerProcess<Mutex<Vec<Straggler>>> = PerProcess::new();

/// `ended` gets a message, or loses its sender, once NCCL has returned.
pub fn await_at_exit<T: Send + 'static>(ended: Receiver<T>) {
    extern "C" fn await_all() {
        let deadline = Instant::now() + EXIT_PATIENCE;
        let stragglers = std::mem::take(&mut *lock(STRAGGLERS.get()));
        stragglers.into_iter().for_each(|wait| wait(deadline.saturating_duration_since(Instant::now())));
    }
    // NCCL and the driver have registered theirs by now, and the latest runs first.
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| os::at_exit(await_all));
    lock(STRAGGLERS.get()).push(Box::new(move |patience| drop(ended.recv_timeout(patience))));
}
