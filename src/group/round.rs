//! One collective: a rank stages its values and posts, waits for the others, does its part of the fold, and once
//! the round is decided makes its result.
//!
//! A slot that others read after the verdict is used again only when all have arrived at the next round, since a
//! rank finishes reading before it arrives.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};

use super::agreement::{Agreement, Attempt, Work, agree};
use super::call::{Arguments, Call};
use super::delivery::{Delivery, Tenure};
use super::fill::{Filling, fill_target};
use super::fold::{Folded, Folder, Holdings};
use super::member::Member;
use super::post::{Entry, Staging, Terms};
use super::staging::{History, Staged, stage};
use super::value::{Form, Item, Operand, Parcel, Room};
use super::verdict::{Verdict, shortened};
use super::wait::Timer;
use crate::memory::{Backing, Recheck, Slot};
use crate::model::{Error, Quoted, Rank, Result, Routes, Status, Wait, error};
use crate::os::sync::lock;
use crate::session::Pause;

/// A rank's collectives, which it makes one at a time.
pub struct Collectives {
    member: Arc<Member>,
    /// `None` while one is under way.
    between: Mutex<Option<Between>>,
}

/// What one collective leaves for the next.
#[derive(Default)]
struct Between {
    last_round: u64,
    /// What other ranks may be reading results from.
    lent: Vec<Arc<Slot>>,
    /// What they may still be using for a round that was called off.
    abandoned: Vec<Arc<Slot>>,
    history: History,
}

impl Collectives {
    pub fn new(member: Arc<Member>) -> Arc<Self> {
        Arc::new(Self { member, between: Mutex::new(Some(Between::default())) })
    }

    /// With bad arguments it takes part all the same, so that every rank gets the error.
    pub fn run(
        self: &Arc<Self>,
        arguments: Result<Arguments>,
        wait: Wait,
        pause: Option<&Pause>,
    ) -> Result<Delivery> {
        let call = arguments.as_ref().ok().map(|arguments| arguments.call);
        let is_same = |round: &Round| Arc::ptr_eq(&round.owner, self) && round.call == call;
        let mut round = match pause.and_then(|pause| pause.unpark(is_same)) {
            Some(round) => round,
            None => self.begin(call, wait)?,
        };
        round.timer.begin_slice(pause);
        let outcome = round.advance(&arguments);
        round.state.holdings.ring_if_owed(&self.member);
        match (&outcome, pause) {
            (Err(cause), Some(pause)) if cause.status == Status::Pending => pause.park(round),
            _ => round.has_ended = true,
        }
        outcome
    }

    fn begin(self: &Arc<Self>, call: Option<Call>, wait: Wait) -> Result<Round> {
        self.member.check_running()?;
        let busy = || {
            error!(InvalidArgument, "another collective of this rank is under way. Make them one at a time")
        };
        let between = lock(&self.between).take().ok_or_else(busy)?;
        Ok(Round {
            owner: self.clone(),
            member: self.member.clone(),
            count: self.member.collective_count.fetch_add(1, SeqCst) + 1,
            between,
            call,
            timer: Timer::new(wait),
            attempt: Attempt::First,
            state: State::default(),
            has_ended: false,
        })
    }

    /// Lets go of the slots, once the member is closed.
    pub fn close(&self) {
        let _outside_the_lock = lock(&self.between).take();
    }
}

/// Dropping it before its end gives the collective up.
struct Round {
    owner: Arc<Collectives>,
    member: Arc<Member>,
    /// Of the rank's collectives so far.
    count: u64,
    between: Between,
    /// `None` if the arguments were bad.
    call: Option<Call>,
    timer: Timer,
    attempt: Attempt,
    state: State,
    has_ended: bool,
}

/// How far one attempt has got. Each step can be made again after a pause.
#[derive(Default)]
struct State {
    has_arrived: bool,
    have_all_arrived: bool,
    agreement: Option<Agreement>,
    holdings: Holdings,
    /// What the post refers to, besides the values.
    attachments: Vec<Arc<Slot>>,
}

impl Round {
    fn number(&self) -> u64 {
        self.between.last_round
    }

    fn advance(&mut self, arguments: &Result<Arguments>) -> Result<Delivery> {
        loop {
            let has_staged = !self.state.has_arrived;
            if has_staged {
                self.arrive(arguments)?;
            }
            let verdict = match self.work(arguments, has_staged) {
                Ok(Some(delivery)) => return Ok(delivery),
                Ok(None) => self.member.verdict(self.number()).expect("the round was called off"),
                Err(cause) if cause.status == Status::Pending => return Err(cause),
                Err(mut cause) if self.state.holdings.is_done => {
                    cause.message += ". The collective is done for the other ranks, so don't repeat it";
                    return Err(cause);
                }
                Err(cause) => {
                    let is_stall = matches!(cause.status, Status::Timeout | Status::PeerLost);
                    let cause = if is_stall { cause } else { cause.within(Rank(self.member.rank)) };
                    self.member.decide_failure(
                        self.number(),
                        &cause,
                        self.state.have_all_arrived && !is_stall,
                    )
                }
            };
            match verdict {
                // It was done just in time.
                Verdict::Done => self.state.holdings.is_done = true,
                Verdict::Retry(attempt) => {
                    self.put_slots_away();
                    self.attempt = attempt;
                }
                Verdict::Refused(rank) => {
                    return Err(self.explain(self.member.failure_of(rank, self.number())));
                }
                Verdict::Broken(rank) => {
                    let mut cause = self.member.failure_of(rank, self.number());
                    self.member.stop(cause.clone());
                    cause.message += ". The group can only be shrunk or closed now";
                    return Err(self.explain(cause));
                }
            }
        }
    }

    fn explain(&self, mut cause: Error) -> Error {
        if self.state.holdings.may_have_written() {
            cause.message += ". The value went in pieces, so the target's contents are unspecified";
        }
        cause
    }

    /// It fails only as pending. Any other error is posted.
    fn arrive(&mut self, arguments: &Result<Arguments>) -> Result<()> {
        let (member, round) = (&*self.member, self.number() + 1);
        let own = member.row().turnout(round);
        let posted = arguments.as_ref().map_err(Error::clone).and_then(|arguments| {
            let Arguments { call, weight, recipe, .. } = arguments;
            let Staged { values, staging, is_cold, routes, memory } =
                stage(member, arguments, self.attempt, &mut self.between.history)?;
            if recipe.is_some() {
                let progress = &own.progress.0;
                progress.loaded.store(matches!(staging, Staging::Pieces { .. }).into(), Relaxed);
                progress.folded.store(0, Relaxed);
                progress.taken.store(0, Relaxed);
            }
            let terms = Terms {
                call: *call,
                arithmetic: recipe.as_ref().map(|recipe| recipe.arithmetic),
                weight: *weight,
                any_order: arguments.options.any_order,
                staging,
                arrival: member.page().header().arrival_count.0.fetch_add(1, Relaxed),
                is_cold,
            };
            let target = arguments.target.as_ref().map(Operand::form);
            let operations = recipe.as_ref().and_then(|recipe| recipe.operations.clone()).map(Form::Tree);
            let attachments = member.write_post(own, Ok(Entry { terms, values, target, operations }))?;
            Ok(State { holdings: Holdings::new(memory, routes), attachments, ..State::default() })
        });
        self.state = match posted {
            Ok(state) => state,
            Err(cause) if cause.status == Status::Pending => return Err(cause),
            Err(cause) => member.write_post(own, Err(shortened(&cause))).map(|_| State::default())?,
        };
        (self.between.last_round, self.state.has_arrived) = (round, true);
        own.arrived.store(round, SeqCst);
        if member.page().rows().iter().all(|row| row.turnout(round).arrived.load(SeqCst) == round) {
            // The agreement shows whether the others are needed before a fold on the GPU has ended.
            let is_on_gpu = |slot: &Slot| matches!(slot.backing(), Backing::Vmm(_));
            let holdings = &mut self.state.holdings;
            match self.call {
                Some(Call::Reduce { .. }) if holdings.staged.inputs.iter().any(is_on_gpu) => {
                    holdings.owes_ring = true
                }
                _ => member.ring_all(),
            }
        }
        Ok(())
    }

    /// `None` if the round was called off. `has_staged` says that the caller has queued no work since the staging.
    fn work(&mut self, arguments: &Result<Arguments>, has_staged: bool) -> Result<Option<Delivery>> {
        if self.state.agreement.is_none() && !self.reach_agreement()? {
            return Ok(None);
        }
        let (arguments, agreement) = (arguments.as_ref().map_err(Error::clone)?, self.state.agreement.take());
        let mut agreement = agreement.expect("it was just reached");
        let outcome = self.fold_and_deliver(arguments, &mut agreement, has_staged);
        self.state.agreement = Some(agreement);
        outcome
    }

    fn reach_agreement(&mut self) -> Result<bool> {
        let (member, round, activity) =
            (&*self.member, self.number(), self.call.unwrap_or(Call::Barrier).name());
        let goes_on =
            member.await_ranks(round, &mut self.timer, activity, |_, it| it.arrived.load(SeqCst) != round)?;
        if matches!(member.verdict(round), Some(Verdict::Broken(_))) {
            return Ok(false);
        }
        // Any other verdict too comes only once all have arrived.
        self.state.have_all_arrived = true;
        self.between.abandoned.clear();
        if !goes_on {
            return Ok(false);
        }
        let posts = member.page().rows().iter().map(|row| member.read_post(row.turnout(round)));
        match agree(posts.collect::<Result<_>>()?, member.rank, self.attempt) {
            Ok(agreement) => {
                // A rank whose arguments were bad may not have finished its last copy.
                self.between.lent.clear();
                self.timer.note_progress();
                self.state.agreement = Some(agreement);
            }
            // It concerns this rank's own result, and another rank has decided.
            Err(cause) if member.decide_failure(round, &cause, true) == Verdict::Done => return Err(cause),
            Err(_) => {}
        }
        Ok(self.state.agreement.is_some())
    }

    fn fold_and_deliver(
        &mut self,
        arguments: &Arguments,
        Agreement { items, work }: &mut Agreement,
        has_staged: bool,
    ) -> Result<Option<Delivery>> {
        let (round, member) = (self.number(), &self.member);
        let (timer, holdings) = (&mut self.timer, &mut self.state.holdings);
        if !matches!(work, Work::FoldOnGpus(_)) {
            holdings.ring_if_owed(member);
        }
        let folded = match work {
            Work::Nothing => {
                holdings.is_done = member.decide(round, Verdict::Done) == Verdict::Done;
                (!holdings.is_done).then_some(Folded::CalledOff)
            }
            Work::FoldOnGpus(folders) => {
                Some(Folder { member, round, timer, holdings, arguments, item: &items[0] }.on_gpus(folders)?)
            }
            Work::FoldSlices(shared) => Some(
                Folder { member, round, timer, holdings, arguments, item: &items[0] }.in_slices(shared)?,
            ),
            Work::Retry(attempt) => {
                member.decide(round, Verdict::Retry(*attempt));
                Some(Folded::CalledOff)
            }
        };
        if let Some(folded) = folded {
            *items = match folded {
                Folded::CalledOff => return Ok(None),
                Folded::Delivered => Vec::new(),
                Folded::At(parts) => {
                    vec![Item::copy_of(Parcel { form: items[0].result.clone(), parts }, member.rank)?]
                }
            };
            *work = Work::Nothing;
            // Nobody reads the values any more.
            holdings.staged.inputs.clear();
        }
        if !arguments.call.receivers(member.size).contains(&member.rank) {
            items.clear();
        }

        let mut routes = holdings.routes.unwrap_or(Routes::NONE);
        if let (Some(target), Some(item)) = (&arguments.target, items.first()) {
            let how = Filling {
                options: &arguments.options,
                is_target_idle: has_staged
                    && arguments.sources.iter().any(|source| target.has_fence_of(source)),
                may_return_early: arguments.may_return_early,
                recheck: Recheck::AfterReset,
            };
            routes |= fill_target(member, item, target, how, || holdings.ring_if_owed(member))?;
            items.clear();
        }
        holdings.ring_if_owed(member);
        member.slots.trim();
        let (items, options, tenure) =
            (std::mem::take(items), arguments.options, Tenure::Collective(self.count));
        Ok(Some(Delivery { member: member.clone(), items, sender: None, routes, options, tenure }))
    }

    /// Ends an attempt.
    fn put_slots_away(&mut self) {
        let State { holdings: Holdings { staged, result, is_done, .. }, attachments, .. } =
            std::mem::take(&mut self.state);
        let own = staged
            .inputs
            .into_iter()
            .chain(staged.result_ring)
            .chain(result.into_iter().flat_map(Room::into_slots));
        let kept = if is_done { &mut self.between.lent } else { &mut self.between.abandoned };
        kept.extend(own.map(Arc::new).chain(attachments));
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        if !self.has_ended {
            let (who, name) = (Rank(self.member.rank), Quoted(&self.member.name));
            let cause = error!(PeerLost, "{who} of group {name} gave a collective up");
            if self.state.has_arrived {
                self.member.decide_failure(self.number(), &cause, false);
            }
            self.member.stop(cause);
        }
        self.put_slots_away();
        *lock(&self.owner.between) = Some(std::mem::take(&mut self.between));
    }
}
