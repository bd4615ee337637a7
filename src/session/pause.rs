//! A call that has returned as pending, between two of its slices.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::exchange::Exchange;
use super::state::Session;
use crate::ipc::Request;
use crate::ipc::patience::{LOGGED_AFTER, Patience, log_silence, pending};
use crate::model::{Error, Key, Result, Serial, Status, Wait};
use crate::os::PerProcess;
use crate::os::sync::lock;

/// For a caller that must notice Ctrl-C or do other things while it waits for another process.
///
/// A call that has it in its options gives `Pending` after a slice, and keeps its place. The same call, with the
/// same arguments, resumes it, and the timeout covers all the slices. Another call, or dropping it, cancels.
pub struct Pause {
    pub(super) slice: Duration,
    is_interrupted: Option<fn() -> bool>,
    call: PerProcess<Mutex<Call>>,
}

#[derive(Default)]
pub(super) struct Call {
    /// How long it waits, and since when.
    timeout: Option<(Wait, Instant)>,
    pub paused: Option<Paused>,
    /// The state of a call that waits without the keeper. Dropping it cancels.
    parked: Option<Box<dyn Any + Send>>,
    is_logged: bool,
}

/// The request that a call was waiting on.
pub(super) struct Paused {
    pub session: Arc<Session>,
    /// As the call makes it, with the whole timeout.
    pub request: Request,
    /// `None` if the request is made anew for each slice.
    pub exchange: Option<Exchange>,
    /// Of the call's first request.
    pub started: Option<Instant>,
    pub total: Option<NamedTotal>,
    /// For a request that hands something over, what tells its call from another.
    pub identity: Option<u64>,
}

/// The total that a call found under a name. It stays with that one, as a call that is never paused does.
#[derive(Clone)]
pub struct NamedTotal {
    pub call: &'static str,
    pub key: Key,
    pub session: Arc<Session>,
    pub serial: Serial,
}

impl Pause {
    /// A slice is at least 1 ms.
    pub fn new(slice: Duration) -> Self {
        Self { slice: slice.max(Duration::from_millis(1)), is_interrupted: None, call: PerProcess::new() }
    }

    /// A call asks this just before the step that it can't undo, and on `true` gives `Pending` instead.
    pub fn unless_interrupted(self, is_interrupted: fn() -> bool) -> Self {
        Self { is_interrupted: Some(is_interrupted), ..self }
    }

    /// Waits one slice, and says whether it is time to resume the call. It costs less than resuming a call with many
    /// keys does.
    pub fn is_ready(&self) -> bool {
        let Some(mut paused) = self.call().paused.take() else { return true };
        let has_ended = paused.exchange.as_mut().is_none_or(|exchange| exchange.advance(self.slice));
        let mut call = self.call();
        let _of_another_thread = call.paused.replace(paused);
        has_ended || call.timeout.is_some_and(|(wait, since)| patience(wait, since).is_spent())
    }

    pub(super) fn call(&self) -> MutexGuard<'_, Call> {
        lock(self.call.get())
    }

    pub(crate) fn has_paused_call(&self) -> bool {
        self.call().timeout.is_some()
    }

    /// Cancels a call that was pending, and that this one has not resumed.
    pub(super) fn cancel_other(&self) {
        let _outside_the_lock = self.call().paused.take();
        let _the_same = self.call().parked.take();
    }

    pub(crate) fn slice(&self) -> Duration {
        self.slice
    }

    /// Keeps the state of a call that is pending.
    pub(crate) fn park(&self, state: impl Any + Send) {
        let _of_another_thread = self.call().parked.replace(Box::new(state));
    }

    /// The state of the pending call, if it is this one. Any other is cancelled.
    pub(crate) fn unpark<T: Any>(&self, is_same_call: impl FnOnce(&T) -> bool) -> Option<T> {
        let parked = self.call().parked.take();
        self.cancel_other();
        parked?.downcast().ok().map(|state| *state).filter(is_same_call)
    }

    /// Keeps the call's place, and gives what it returns.
    pub(super) fn keep(&self, paused: Paused) -> Error {
        let _of_another_thread = self.call().paused.replace(paused);
        let _of_another_call = self.call().parked.take();
        pending()
    }
}

impl Paused {
    /// Cancels the request, and undoes it if it was granted first.
    pub fn withdraw(&mut self) {
        self.exchange.take().into_iter().for_each(|exchange| self.session.client.withdraw(exchange));
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        self.withdraw();
    }
}

fn patience(wait: Wait, since: Instant) -> Patience {
    let Wait::Milliseconds(length) = wait else { return Patience::default() };
    let timeout = Duration::from_millis(length);
    Patience { deadline: since.checked_add(timeout), timeout, ..Patience::default() }
}

/// Runs one call, or one slice of it, with the patience that its timeout and its pause allow.
pub fn patiently<T>(wait: Wait, pause: Option<&Pause>, call: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(pause) = pause else { return patience(wait, Instant::now()).during(call) };
    let since =
        pause.call().timeout.filter(|(own, _)| *own == wait).map_or_else(Instant::now, |(_, since)| since);
    let outcome = Patience { may_pause: true, is_interrupted: pause.is_interrupted, ..patience(wait, since) }
        .during(call);
    let is_pending = outcome.as_ref().is_err_and(|cause| cause.status == Status::Pending);
    if !is_pending {
        pause.cancel_other();
    }
    let mut call = pause.call();
    call.timeout = is_pending.then_some((wait, since));
    // A call that waits for no name is held up only by silence. A request that stays with the keeper logs its own.
    let is_long = is_pending && wait == Wait::Never && since.elapsed() >= LOGGED_AFTER;
    if is_long && !call.is_logged && call.paused.as_ref().is_none_or(|paused| paused.exchange.is_none()) {
        log_silence();
    }
    call.is_logged = is_long;
    outcome
}
