//! Waiting for other ranks: a brief spin, and then sleep, between looks at whether they are alive.
//!
//! Ranks watch each other's processes directly, ten times a second. So if the keeper is paused or killed, calls that
//! need no new memory go on. A rank spins only if the machine has a processor for each. Once all have arrived, each
//! step of a collective gets at least 5 s, however short the timeout.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::member::Member;
use super::page::wall_clock_ms;
use crate::ipc::patience::pending;
use crate::model::{Error, Quoted, Rank, RankSet, Result, Wait, error};
use crate::session::Pause;

/// Waking costs some 50 µs. A longer wait is for somebody's work, and gains little.
const SPIN_TIME: Duration = Duration::from_micros(150);
/// After this the spin yields, in case the rank that it waits for needs the processor.
const BUSY_SPIN_TIME: Duration = Duration::from_micros(15);
/// No bell rings when a rank dies.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// How often one rank or another asks the system about a rank that is awaited.
const CHECK_PERIOD_MS: u64 = 150;

/// What a rank can be waiting in. The page holds an index.
pub const ACTIVITIES: [&str; 9] =
    ["barrier", "all_reduce", "reduce", "broadcast", "all_gather", "gather", "scatter", "send", "receive"];

/// One call's timeout, and its slice.
#[derive(Clone, Copy)]
pub struct Timer {
    timeout: Option<Duration>,
    /// The caller's own GPU work, which comes before the first wait, is no part of the timeout.
    started: Option<Instant>,
    slice_end: Option<Instant>,
}

impl Timer {
    pub fn new(wait: Wait) -> Self {
        let timeout = match wait {
            Wait::Never => Some(Duration::ZERO),
            Wait::Milliseconds(length) => Some(Duration::from_millis(length)),
            Wait::Forever => None,
        };
        Self { timeout, started: None, slice_end: None }
    }

    pub fn begin_slice(&mut self, pause: Option<&Pause>) {
        self.slice_end = pause.and_then(|pause| Instant::now().checked_add(pause.slice()));
    }

    pub fn check_slice(&self) -> Result<()> {
        if self.slice_end.is_some_and(|end| Instant::now() >= end) { Err(pending()) } else { Ok(()) }
    }

    /// The ranks are there and at work, so the next wait gets the whole timeout, and enough for a busy machine.
    pub fn note_progress(&mut self) {
        const SHORTEST: Duration = Duration::from_secs(5);
        (self.timeout, self.started) = (self.timeout.map(|timeout| timeout.max(SHORTEST)), None);
    }
}

/// Counts a thread among the sleepers.
struct Sleeper<'a>(&'a Member);

impl<'a> Sleeper<'a> {
    fn new(member: &'a Member) -> Self {
        member.page().header().sleepers[member.rank].fetch_add(1, SeqCst);
        Self(member)
    }
}

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        self.0.page().header().sleepers[self.0.rank].fetch_sub(1, SeqCst);
    }
}

impl Member {
    /// Waits until `ready` gives something. `awaited` are the ranks that it can't do without.
    /// It fails with `PeerLost`, `Timeout` or `Pending`, or if another thread closes the group.
    pub(super) fn wait_until<T>(
        &self,
        timer: &mut Timer,
        activity: &'static str,
        mut ready: impl FnMut() -> Option<T>,
        awaited: impl Fn() -> RankSet,
    ) -> Result<T> {
        if let Some(outcome) = ready() {
            return Ok(outcome);
        }
        let now = Instant::now();
        let started = *timer.started.get_or_insert(now);
        let deadline = timer.timeout.and_then(|timeout| started.checked_add(timeout));
        while self.may_spin && started == now && timer.timeout != Some(Duration::ZERO) {
            match now.elapsed() {
                spun if spun < BUSY_SPIN_TIME => std::hint::spin_loop(),
                spun if spun < SPIN_TIME => std::thread::yield_now(),
                _ => break,
            }
            if let Some(outcome) = ready() {
                return Ok(outcome);
            }
        }

        let (_sleeper, bell) = (Sleeper::new(self), &self.page().header().bell.0);
        let outcome = loop {
            let (seen, needed) = (bell.load(SeqCst), awaited());
            // A rank may do its part and then go, so what is needed is asked again once it is known to have gone.
            let lost = needed.iter().find(|&rank| self.has_dropped_out(rank) && awaited().contains(rank));
            if let Some(outcome) = ready() {
                break Ok(outcome);
            }
            if let Some(cause) = self.check_open().err().or(lost.map(|rank| self.loss(rank))) {
                break Err(cause);
            }
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                let (name, waited) = (Quoted(&self.name), timer.timeout.unwrap_or_default().as_millis());
                break Err(error!(
                    Timeout,
                    "{} of group {name} waited {waited} ms for {needed}",
                    Rank(self.rank)
                ));
            }
            self.note_waiting(activity, needed);
            timer.check_slice()?;
            let end =
                [deadline, timer.slice_end].into_iter().flatten().fold(now + LONGEST_SLEEP, Instant::min);
            self.bell.wait(bell, seen, end.saturating_duration_since(now));
        };
        self.row().waiting.noted_at_ms.store(0, Relaxed);
        outcome
    }

    fn has_dropped_out(&self, rank: usize) -> bool {
        let page = self.page();
        if let Some(lifeline) = self.lifelines[rank].as_ref().filter(|_| !page.is_gone(rank)) {
            let (checked_at_ms, now_ms) = (&page.rows()[rank].checked_at_ms.0, wall_clock_ms());
            if checked_at_ms.load(Relaxed).abs_diff(now_ms) >= CHECK_PERIOD_MS {
                checked_at_ms.store(now_ms, Relaxed);
                if lifeline.has_ended() {
                    page.header().gone[rank].store(1, SeqCst);
                    self.ring_all();
                }
            }
        }
        page.is_gone(rank) || page.has_stopped(rank)
    }

    pub(super) fn loss(&self, rank: usize) -> Error {
        let (who, name) = (Rank(rank), Quoted(&self.name));
        match self.page().is_gone(rank) {
            true => error!(PeerLost, "{who} of group {name} has died or left"),
            false => {
                error!(PeerLost, "{who} of group {name} has given a collective up, or is shrinking the group")
            }
        }
    }

    fn note_waiting(&self, activity: &str, awaited: RankSet) {
        let waiting = &self.row().waiting;
        let index = ACTIVITIES.iter().position(|known| *known == activity).unwrap_or_default();
        waiting.activity.store(index as u64, Relaxed);
        waiting.awaited.iter().zip(awaited.0).for_each(|(word, ranks)| word.store(ranks, Relaxed));
        waiting.noted_at_ms.store(wall_clock_ms(), SeqCst);
    }
}
