//! A rank's seat in a group: joining, stopping and leaving, and the copy that a call may leave running.
//!
//! A process that dies or times out while it waits to join gives its rank back. Closing waits for nobody. A forked
//! child is no member: its calls give `Forked`, and its close does nothing.
//!
//! A call that may return early still waits if its target is host, pinned, managed or shared memory, and if it names
//! no stream and the driver lacks `cuCtxWaitEvent`. So does every receive.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use super::page::{FORMAT, Page, Row};
use super::reach::Reach;
use super::slots::Slots;
use super::value::Forms;
use crate::cuda::{Gpu, Stream, refuse_capturing_thread};
use crate::ipc::patience::Patience;
use crate::ipc::{GroupJoin, RankProcess, Rendezvous, Reply, Request, Roster};
use crate::memory::Mapping;
use crate::model::{
    CallerStream, Error, MAX_RANKS, Quoted, Rank, Result, Routes, Wait, bail, check_name, error,
};
use crate::os::sync::lock;
use crate::os::{self, Doorbell, Lifeline};
use crate::session::{Pause, Session, Waiter};
use crate::transfer::Supplier;

/// Of the stream of a [`LastCopy`].
pub const LAST_COPY_MARK: usize = 0;

pub struct Member {
    pub name: String,
    pub rank: usize,
    pub size: usize,
    /// First, so that it ends before any memory goes.
    last_copy: Mutex<Option<LastCopy>>,
    pub slots: Slots,
    pub(super) bell: Doorbell,
    pub(super) lifelines: Vec<Option<Lifeline>>,
    /// Whether every rank can have a processor to itself.
    pub(super) may_spin: bool,
    pub(super) reach: Reach,
    pub(super) forms: Forms,
    /// How many collectives it has begun.
    pub(super) collective_count: AtomicU64,
    /// Why it has stopped, if it has.
    stop: Mutex<Option<Error>>,
    is_closed: AtomicBool,
}

/// The copy of a result that was still running when its call returned.
pub(super) struct LastCopy {
    /// First, so that it is waited for before the memory goes.
    pub stream: Stream,
    /// The caller's work that was put behind it.
    pub holds_back: CallerStream,
    pub _mappings: Vec<Arc<Mapping>>,
}

impl Member {
    pub fn join(
        session: &Arc<Session>,
        name: &str,
        (rank, size): (usize, usize),
        wait: Wait,
        pause: Option<&Pause>,
    ) -> Result<Self> {
        check_name("the group's name", name)?;
        match size {
            0 => bail!(InvalidArgument, "the size is 0, but a group has at least one rank"),
            1..=MAX_RANKS if rank >= size => bail!(InvalidArgument, "{}", no_such_rank(rank, size)),
            1..=MAX_RANKS => Self::meet(session, Rendezvous::Name(name.into()), (rank, size), wait, pause),
            _ => bail!(Limit, "the group would have {size} ranks, and the limit is {MAX_RANKS}"),
        }
    }

    /// The group of all ranks that are left, once each of them has asked for it.
    pub fn shrink(&self, wait: Wait, pause: Option<&Pause>) -> Result<Self> {
        self.check_open()?;
        // A copy that failed concerns a result, and not the new group.
        let _ = self.finish_last_copy();
        self.stop(error!(InvalidArgument, "this rank has begun to shrink the group"));
        let survivors = Rendezvous::Survivors(self.slots.group);
        Self::meet(&self.slots.session, survivors, (self.rank, self.size), wait, pause)
    }

    fn meet(
        session: &Arc<Session>,
        rendezvous: Rendezvous,
        (rank, size): (usize, usize),
        wait: Wait,
        pause: Option<&Pause>,
    ) -> Result<Self> {
        let (page_bytes, birth) = (Page::size_bytes(size), Lifeline::own_birth());
        let join = GroupJoin { rendezvous, rank, size, format: FORMAT, page_bytes, birth, wait };
        let (rank, roster) = match Waiter::new(pause).ask(session, Request::JoinGroup(join))? {
            Reply::Joined { rank, roster } if rank < roster.ranks.len() => (rank, roster),
            other => return Err(other.unexpected()),
        };
        let group = roster.page.id;
        // A call that was made again would wait for another group.
        (Patience { may_pause: false, ..Patience::current() })
            .during(|| Self::take_seat(session, rank, roster))
            .inspect_err(|_| session.client.give_back(Request::LeaveGroup { group, rank }))
    }

    fn take_seat(session: &Arc<Session>, rank: usize, roster: Roster) -> Result<Self> {
        let (group, size) = (roster.page.id, roster.ranks.len());
        let watch = |process: &Option<_>| {
            process.as_ref().and_then(|it: &RankProcess| Lifeline::new(it.pid, it.birth))
        };
        let lifelines = roster.ranks.iter().map(watch).collect();
        let page = Page::open(&roster.page, &session.client.handles(&[group])?[0], size)?;
        Ok(Self {
            name: roster.name,
            rank,
            size,
            last_copy: Mutex::default(),
            slots: Slots::new(session.clone(), page, group),
            bell: Doorbell::new(group, rank, size).map_err(|cause| os::failure("open an event", cause))?,
            lifelines,
            may_spin: os::machine_processor_count() >= size.max(4),
            reach: Reach::default(),
            forms: Forms::default(),
            collective_count: 0.into(),
            stop: Mutex::default(),
            is_closed: false.into(),
        })
    }

    pub(super) fn page(&self) -> &Page {
        &self.slots.page
    }

    pub(super) fn row(&self) -> &Row {
        &self.page().rows()[self.rank]
    }

    /// `role` is what the caller gave it as.
    pub fn check_rank(&self, role: &str, rank: usize) -> Result<()> {
        if rank >= self.size {
            bail!(InvalidArgument, "{role} is wrong: {}", no_such_rank(rank, self.size));
        }
        Ok(())
    }

    pub(super) fn declare_gpu(&self, gpu: Option<&Gpu>, allowed: Routes) -> Result<()> {
        gpu.map_or(Ok(()), |gpu| self.reach.declare(self.row(), gpu, allowed))
    }

    /// Wakes those of the ranks that sleep. What they wait for must have been stored first.
    pub(super) fn ring(&self, ranks: impl Iterator<Item = usize>) {
        let header = self.page().header();
        self.bell.ring(&header.bell.0, ranks.filter(|&rank| header.sleepers[rank].load(SeqCst) > 0));
    }

    pub(super) fn ring_all(&self) {
        self.ring(0..self.size);
    }

    /// From now on its calls can't pair up with the others', so it makes none.
    pub(super) fn stop(&self, cause: Error) {
        lock(&self.stop).get_or_insert(cause);
        self.page().header().stopped[self.rank].store(1, SeqCst);
        self.ring_all();
    }

    pub(super) fn check_open(&self) -> Result<()> {
        if self.is_closed.load(SeqCst) {
            bail!(InvalidArgument, "group {} was closed", Quoted(&self.name));
        }
        Ok(())
    }

    pub(super) fn check_running(&self) -> Result<()> {
        self.check_open()?;
        let Some(cause) = self.page().has_stopped(self.rank).then(|| lock(&self.stop).clone()).flatten()
        else {
            return Ok(());
        };
        let name = Quoted(&self.name);
        let message = format!("group {name} can only be shrunk or closed, since {}", cause.message);
        Err(Error::new(cause.status, message))
    }

    pub(super) fn leave_running(&self, copy: LastCopy) {
        let _of_another_thread = lock(&self.last_copy).replace(copy);
    }

    /// Whether work behind the caller's on this stream is also behind the last copy.
    pub(super) fn is_last_copy_ahead_of(&self, gpu: &Gpu, stream: CallerStream) -> bool {
        lock(&self.last_copy).as_ref().is_some_and(|copy| {
            // Each thread has its own per-thread stream.
            copy.stream.gpu().is_same(gpu) && copy.holds_back.raw() == stream.raw() && stream.raw() != 2
        })
    }

    /// Puts the later work of the caller's `stream` behind the last copy.
    pub fn hold_back(&self, stream: CallerStream) -> Result<()> {
        let copy = lock(&self.last_copy);
        let running = copy.as_ref().filter(|copy| copy.stream.gpu().is_alive());
        running.map_or(Ok(()), |copy| copy.stream.hold_back(stream, LAST_COPY_MARK))
    }

    pub fn finish_last_copy(&self) -> Result<()> {
        // The lock is kept, so that no other thread takes the copy for finished.
        let mut last_copy = lock(&self.last_copy);
        last_copy.as_ref().map_or(Ok(()), |_| refuse_capturing_thread())?;
        let Some(copy) = last_copy.take() else { return Ok(()) };
        if !copy.stream.gpu().is_alive() {
            // A reset destroyed the stream, and the target with it.
            copy.stream.abandon();
            return Ok(());
        }
        copy.stream.wait().map_err(|cause| cause.within("the copy of the last result failed"))
    }

    /// What this rank has sent, or given to a collective, stays for the others.
    pub fn close(&self) {
        if self.is_closed.swap(true, SeqCst) {
            return;
        }
        let _ = self.finish_last_copy();
        self.page().header().gone[self.rank].store(1, SeqCst);
        self.ring_all();
        self.forms.clear();
        self.slots.close();
        self.slots.session.client.give_back(Request::LeaveGroup { group: self.slots.group, rank: self.rank });
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.close();
    }
}

fn no_such_rank(rank: usize, size: usize) -> String {
    format!("a group of {size} has no {}. Its last is {}", Rank(rank), Rank(size - 1))
}
