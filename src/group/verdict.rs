//! The one word that decides a round, once.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::agreement::Attempt;
use super::member::Member;
use super::page::Turnout;
use super::wait::Timer;
use crate::model::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Every result lies whole in shared memory.
    Done,
    Retry(Attempt),
    /// It failed after all ranks had come, so they are still in step. This rank has the error.
    Refused(usize),
    /// It failed, and ranks may be in different calls.
    Broken(usize),
}

/// The round's number lies above these.
const VERDICT_BITS: u32 = 10;

impl Verdict {
    fn encode(self, round: u64) -> u64 {
        let (kind, detail) = match self {
            Verdict::Done => (0, 0),
            Verdict::Retry(attempt) => (1, attempt as usize),
            Verdict::Refused(rank) => (2, rank),
            Verdict::Broken(rank) => (3, rank),
        };
        round << VERDICT_BITS | kind << 8 | detail as u64
    }

    fn decode(word: u64, round: u64) -> Option<Self> {
        let detail = word as usize & 0xff;
        (word >> VERDICT_BITS == round).then(|| match word >> 8 & 3 {
            0 => Verdict::Done,
            1 => Verdict::Retry(Attempt::ALL[detail % Attempt::ALL.len()]),
            2 => Verdict::Refused(detail),
            _ => Verdict::Broken(detail),
        })
    }
}

impl Member {
    fn verdict_word(&self, round: u64) -> &AtomicU64 {
        &self.page().header().verdicts.0[round as usize % 2]
    }

    pub(super) fn verdict(&self, round: u64) -> Option<Verdict> {
        Verdict::decode(self.verdict_word(round).load(SeqCst), round)
    }

    /// Whether the round has been decided, and is not done.
    pub(super) fn is_called_off(&self, round: u64) -> bool {
        self.verdict(round).is_some_and(|verdict| verdict != Verdict::Done)
    }

    /// Waits until no rank `is_awaited`, and says whether the round goes on.
    pub(super) fn await_ranks(
        &self,
        round: u64,
        timer: &mut Timer,
        activity: &'static str,
        is_awaited: impl Fn(usize, &Turnout) -> bool,
    ) -> Result<bool> {
        let is_awaited = |&rank: &usize| is_awaited(rank, self.page().rows()[rank].turnout(round));
        let mut next = 0;
        let ready = || {
            next = (next..self.size).find(is_awaited).unwrap_or(self.size);
            if self.is_called_off(round) { Some(false) } else { (next == self.size).then_some(true) }
        };
        self.wait_until(timer, activity, ready, || (0..self.size).filter(is_awaited).collect())
    }

    /// Gives the verdict that stands, which is the first.
    pub(super) fn decide(&self, round: u64, proposal: Verdict) -> Verdict {
        let unless_decided = |word| Verdict::decode(word, round).is_none().then(|| proposal.encode(round));
        match self.verdict_word(round).fetch_update(SeqCst, SeqCst, unless_decided) {
            Err(word) => Verdict::decode(word, round).unwrap_or(proposal),
            // Those who wait see for themselves that it is done.
            Ok(_) if proposal == Verdict::Done => proposal,
            Ok(_) => {
                self.ring_all();
                proposal
            }
        }
    }

    /// Proposes that the round fails with this error on every rank.
    pub(super) fn decide_failure(&self, round: u64, cause: &Error, are_in_step: bool) -> Verdict {
        // Once it is decided, others may be reading this rank's error.
        self.verdict(round).unwrap_or_else(|| {
            let fits = self.row().turnout(round).failure.write(&shortened(cause));
            debug_assert!(fits);
            self.decide(
                round,
                if are_in_step { Verdict::Refused(self.rank) } else { Verdict::Broken(self.rank) },
            )
        })
    }

    pub(super) fn failure_of(&self, rank: usize, round: u64) -> Error {
        let cause: Result<Error> = self.page().rows()[rank % self.size].turnout(round).failure.read();
        cause.unwrap_or_else(|garbled| garbled)
    }
}

/// So that it fits in a letter.
pub fn shortened(cause: &Error) -> Error {
    const MAX_BYTES: usize = 960;
    match cause.message.len() > MAX_BYTES {
        true => Error::new(
            cause.status,
            format!("{}...", &cause.message[..cause.message.floor_char_boundary(MAX_BYTES)]),
        ),
        false => cause.clone(),
    }
}
