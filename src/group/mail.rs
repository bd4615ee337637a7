//! Messages. One lies in its sender's slot, and is listed in its sender's row, until it has been received.
//!
//! Messages with one sender, receiver and tag arrive in order. A receive that fails, as with a target of the wrong
//! shape, leaves the message there.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};

use super::claim::{Claim, label, number_if_for};
use super::delivery::{Delivery, Tenure};
use super::member::Member;
use super::page::MAX_MESSAGES;
use super::reach::all_reach;
use super::value::{Item, Operand, Packer};
use super::wait::Timer;
use crate::ipc::patience::last_chance;
use crate::memory::Slot;
use crate::model::{Options, RankSet, Result, Routes, Status, Wait};
use crate::os::sync::lock;
use crate::session::Pause;

/// A send waits while the unreceived messages with its receiver and tag hold this much. Others don't count, so
/// ranks that each send before they receive never wait for each other.
const MAX_QUEUED_BYTES: usize = 1 << 30;

pub struct Outgoing {
    pub value: Operand,
    pub to: usize,
}

pub struct Incoming {
    /// `None` for any rank.
    pub from: Option<usize>,
    pub target: Option<Operand>,
}

pub struct Mailbox {
    member: Arc<Member>,
    /// As the entries of the outbox.
    sent: Mutex<Vec<Option<Sent>>>,
}

struct Sent {
    to: usize,
    tag: i64,
    size_bytes: usize,
    _slots: Vec<Arc<Slot>>,
}

/// A call that is pending.
struct Parked {
    member: Arc<Member>,
    /// Its receiver, its sender and its tag.
    call: (Option<usize>, Option<Option<usize>>, i64),
    timer: Timer,
    /// The routes of its message, once that is sent.
    sent_by: Option<Routes>,
}

impl Mailbox {
    pub fn new(member: Arc<Member>) -> Self {
        Self { member, sent: Mutex::default() }
    }

    /// Sends, and then receives. Either can be left out.
    pub fn exchange(
        &self,
        (outgoing, incoming): (Option<Outgoing>, Option<Incoming>),
        tag: i64,
        options: &Options,
        wait: Wait,
        pause: Option<&Pause>,
    ) -> Result<Delivery> {
        let member = &self.member;
        let call = (outgoing.as_ref().map(|it| it.to), incoming.as_ref().map(|it| it.from), tag);
        let is_same = |parked: &Parked| Arc::ptr_eq(&parked.member, member) && parked.call == call;
        let begin = || Parked { member: member.clone(), call, timer: Timer::new(wait), sent_by: None };
        let mut state = pause.and_then(|pause| pause.unpark(is_same)).unwrap_or_else(begin);
        state.timer.begin_slice(pause);

        let mut advance = || {
            member.check_open()?;
            member.finish_last_copy()?;
            match outgoing.as_ref().filter(|_| state.sent_by.is_none()) {
                Some(outgoing) => {
                    state.sent_by = Some(self.send(outgoing, tag, options, &mut state.timer)?)
                }
                None => self.free_received(),
            }
            let routes = state.sent_by.unwrap_or(Routes::NONE);
            let delivery = match &incoming {
                Some(incoming) => self.receive(incoming, tag, options, routes, &mut state.timer),
                None => Ok(Delivery::empty(member, routes)),
            };
            delivery.inspect(|_| member.slots.trim())
        };
        let outcome = advance();
        match (outcome, pause) {
            (Err(cause), Some(pause)) if cause.status == Status::Pending => {
                pause.park(state);
                Err(cause)
            }
            (Err(mut cause), _) if state.sent_by.is_some() => {
                cause.message += ". This call's own message was sent";
                Err(cause)
            }
            (outcome, _) => outcome,
        }
    }

    /// For a call that sends nothing, since the rank may never send again.
    pub fn free_received(&self) {
        self.free_entries(&mut lock(&self.sent));
    }

    /// Frees what has been received, or never will be.
    fn free_entries(&self, sent: &mut Vec<Option<Sent>>) {
        let (page, outbox) = (self.member.page(), &self.member.row().outbox);
        for (entry, label) in sent.iter_mut().zip(&outbox.labels) {
            if entry.take_if(|entry| label.load(SeqCst) == 0 || page.is_gone(entry.to)).is_some() {
                label.store(0, SeqCst);
            }
        }
        while sent.pop_if(|entry| entry.is_none()).is_some() {}
    }

    /// Gives a free entry, or else the ranks that keep one back.
    fn find_room(&self, sent: &mut Vec<Option<Sent>>, to: usize, tag: i64) -> Result<usize, RankSet> {
        self.free_entries(sent);
        let ahead = sent.iter().flatten().filter(|entry| (entry.to, entry.tag) == (to, tag));
        if ahead.map(|entry| entry.size_bytes).sum::<usize>() >= MAX_QUEUED_BYTES {
            return Err(RankSet::from_iter([to]));
        }
        let free =
            sent.iter().position(Option::is_none).or((sent.len() < MAX_MESSAGES).then_some(sent.len()));
        free.ok_or_else(|| sent.iter().flatten().map(|entry| entry.to).collect())
    }

    fn send(
        &self,
        Outgoing { value, to }: &Outgoing,
        tag: i64,
        options: &Options,
        timer: &mut Timer,
    ) -> Result<Routes> {
        let (member, to) = (&*self.member, *to);
        let (page, outbox) = (member.page(), &member.row().outbox);
        member.declare_gpu(value.gpu(), options.routes)?;
        loop {
            member.check_running()?;
            let room = || self.find_room(&mut lock(&self.sent), to, tag);
            let ready = || (page.is_gone(to) || room().is_ok()).then_some(());
            member.wait_until(timer, "send", ready, || room().err().unwrap_or_default())?;
            if page.is_gone(to) {
                return Err(member.loss(to));
            }

            let mut packer = Packer::new(&member.slots, options.routes);
            let parcel =
                packer.store(value, value.gpu().is_some_and(|gpu| all_reach(&page.rows()[to..=to], gpu)))?;
            let (routes, size_bytes) = (packer.routes, parcel.form.size_bytes()?);
            let mut slots = Vec::from_iter(packer.finish()?.into_iter().map(Arc::new));
            let parcel = member.forms.post_parcel(&member.slots, parcel, &mut slots)?;
            last_chance()?;
            let mut sent = lock(&self.sent);
            // Another thread may have taken the room.
            let Ok(entry) = self.find_room(&mut sent, to, tag) else { continue };
            slots.extend(member.slots.write(&outbox.contents[entry], &parcel)?.map(Arc::new));
            let length = sent.len().max(entry + 1);
            sent.resize_with(length, || None);
            sent[entry] = Some(Sent { to, tag, size_bytes, _slots: slots });

            let number = page.header().message_count.0.fetch_add(1, SeqCst) + 1;
            outbox.tags[entry].store(tag as u64, Relaxed);
            outbox.labels[entry].store(label(number, to), SeqCst);
            outbox.used_count.store(length as u64, SeqCst);
            outbox.last_number.store(number, SeqCst);
            drop(sent);
            member.ring([to].into_iter());
            return Ok(routes);
        }
    }

    /// The oldest message that fits.
    fn claim(&self, from: Option<usize>, tag: i64) -> Option<Claim> {
        let member = &self.member;
        let of_sender = |sender: usize| {
            let outbox = &member.page().rows()[sender].outbox;
            // A later message could be seen, and an earlier one missed, while they are being listed.
            let last_number = outbox.last_number.load(SeqCst);
            let used = outbox.labels.iter().enumerate().take(outbox.used_count.load(SeqCst) as usize);
            used.filter_map(move |(entry, label)| {
                let label = label.load(SeqCst);
                let number = number_if_for(member.rank, label).filter(|&number| number <= last_number)?;
                (outbox.tags[entry].load(Relaxed) == tag as u64).then_some((number, sender, entry, label))
            })
        };
        loop {
            let senders = from.map_or(0..member.size, |from| from..from + 1);
            let (_, sender, entry, label) = senders.flat_map(of_sender).min()?;
            if let Some(claim) = Claim::new(member, sender, entry, label) {
                return Some(claim);
            }
        }
    }

    fn receive(
        &self,
        Incoming { from, target }: &Incoming,
        tag: i64,
        options: &Options,
        routes: Routes,
        timer: &mut Timer,
    ) -> Result<Delivery> {
        let (member, page) = (&self.member, self.member.page());
        member.declare_gpu(target.as_ref().and_then(Operand::gpu), options.routes)?;
        let others = || (0..member.size).filter(|&rank| rank != member.rank);
        // A rank that has sent its last message and gone is no loss while another could still send.
        let awaited = || match (from, RankSet::from_iter(others().filter(|&rank| !page.is_gone(rank)))) {
            (Some(from), _) => RankSet::from_iter([*from]),
            (None, left) if left.is_empty() => others().collect(),
            (None, left) => left,
        };
        let ready = || self.claim(*from, tag).map(Ok).or_else(|| member.check_running().err().map(Err));
        let claim = member.wait_until(timer, "receive", ready, awaited)??;

        let sender = claim.sender;
        let parcel = member.slots.read(&page.rows()[sender].outbox.contents[claim.entry])?;
        let parcel = member.forms.read_parcel(&member.slots, parcel)?;
        let mut delivery = Delivery {
            member: member.clone(),
            items: vec![Item::copy_of(parcel, sender)?],
            sender: Some(sender),
            routes,
            options: *options,
            tenure: Tenure::Message(Some(claim)),
        };
        if let Some(target) = target {
            delivery.routes = delivery.fill(0, target, false).map_err(|mut cause| {
                cause.message += ". The message is still there";
                cause
            })?;
            delivery.items.clear();
        }
        Ok(delivery)
    }

    /// Lets go of the slots, once the member is closed. The keeper keeps what is in them.
    pub fn close(&self) {
        let _outside_the_lock = std::mem::take(&mut *lock(&self.sent));
    }
}
