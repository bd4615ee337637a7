//! The state machine. It hands each event to the part that it concerns, and then settles: it passes on what
//! the parts report, until nothing more changes.

use std::ops::Range;

use super::groups::{GroupEvent, Groups};
use super::listing;
use super::members::ConnectionId;
use super::queues::{QueueWaiter, Queues};
use super::search::SearchWaiter;
use super::store::{Change, NEVER, Store};
use super::totals::{Progress, Swap, TotalRequest, TotalWaiter, Totals};
use super::waiters::{Awaited, Waiter, Waiters, Waiting};
use crate::ipc::{GroupId, GroupJoin, Hello, HoldId, MemberId, Publication, Reply, Request, Search};
use crate::model::{Arithmetic, Block, BlockId, GpuId, Result, Serial, check_key_count, error};

/// How long somebody who has connected may take to say hello, for all that expiry knows.
const GREETING_MS: u64 = 1_000;

/// When a keeper gives up.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long an empty keeper waits for somebody to connect.
    pub linger_ms: u64,
    /// How long exports of lifetime `Space` last with nobody connected.
    pub orphan_ms: u64,
}

impl Default for Timing {
    fn default() -> Self {
        Self { linger_ms: 1_000, orphan_ms: 600_000 }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    Reply(ConnectionId, Result<Reply>),
    /// Nothing needs the block any more.
    CloseHandle(BlockId),
    /// Nothing needs these chunks of a host block any more.
    Discard(BlockId, Range<usize>),
    /// The group's other ranks are to be told, through its control page.
    RankGone(GroupId, usize),
}

/// `None` for a notice, and for a request that waits.
type Answer = Option<Result<Reply>>;

#[derive(Default)]
pub struct State {
    timing: Timing,
    alone_since_ms: u64,
    expects_until_ms: u64,
    pub(super) store: Store,
    pub(super) totals: Totals,
    groups: Groups,
    pub(super) queues: Queues,
    waiters: Waiters,
    /// The member with whom a temporary space ends.
    maker: Option<MemberId>,
    /// Since the news was last told.
    has_block_died: bool,
    effects: Vec<Effect>,
}

impl State {
    pub fn new(timing: Timing) -> Self {
        Self { timing, ..Self::default() }
    }

    /// Its first export gets the serial after `base`.
    pub fn counting_from(mut self, base: Serial) -> Self {
        self.store.last_serial = base;
        self
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// Somebody is connecting at `now_ms`, and has yet to say hello. They may have waited all through a pause of the
    /// keeper, so nothing expires meanwhile.
    pub fn expect_member(&mut self, now_ms: u64) {
        self.expects_until_ms = now_ms.saturating_add(GREETING_MS);
    }

    fn expiry_ms(&self) -> u64 {
        self.alone_since_ms.saturating_add(self.timing.orphan_ms).max(self.expects_until_ms)
    }

    /// Time passes. Other events happen at the last time given here.
    pub fn advance(&mut self, now_ms: u64) {
        self.store.now_ms = now_ms;
        while let Some(waiting) = self.waiters.most_urgent().filter(|waiting| waiting.deadline_ms <= now_ms) {
            if let Waiter::Total(waiter) = &waiting.waiter {
                self.totals.mark_changed(waiter.serial);
                self.settle();
            } else if let Some(waiting) = self.waiters.take(waiting.connection) {
                self.retry(waiting);
            }
        }
        if self.groups.next_deadline_ms().is_some_and(|due_ms| due_ms <= now_ms) {
            self.groups.expire(&mut self.store);
            self.settle();
        }
        if self.store.members.is_empty() && now_ms >= self.expiry_ms() {
            self.store.release_space_exports();
            self.settle();
        }
    }

    /// When [`advance`](Self::advance) or [`is_finished`](Self::is_finished) next matters.
    pub fn next_deadline_ms(&self) -> Option<u64> {
        match (self.store.members.is_empty(), self.store.is_empty(), self.store.has_space_exports()) {
            (false, ..) => {
                let of_waiters = self.waiters.most_urgent().map(|waiting| waiting.deadline_ms);
                of_waiters.into_iter().chain(self.groups.next_deadline_ms()).min()
            }
            (true, true, _) => Some(self.alone_since_ms.saturating_add(self.timing.linger_ms)),
            (true, false, true) => Some(self.expiry_ms()),
            (true, false, false) => None,
        }
    }

    pub fn is_finished(&self) -> bool {
        let store = &self.store;
        store.members.is_empty() && store.is_empty() && Some(store.now_ms) >= self.next_deadline_ms()
    }

    pub fn has_lost_its_maker(&self) -> bool {
        self.maker.is_some_and(|maker| self.store.members.get(maker).is_none())
    }

    pub fn has_block(&self, id: BlockId) -> bool {
        self.store.blocks.contains(id)
    }

    pub fn has_group(&self, id: GroupId) -> bool {
        self.groups.contains(id)
    }

    /// Whether a new control page must be [offered](Self::offer_page) just before this request.
    pub fn needs_page(&self, connection: ConnectionId, join: &GroupJoin) -> bool {
        self.groups.needs_page(self.store.members.id_of(connection), join)
    }

    pub fn offer_page(&mut self, page: Block) {
        self.groups.offered_page = Some(page);
    }

    pub fn connections_of(&self, member: MemberId) -> Vec<ConnectionId> {
        self.store.members.connections_of(member)
    }

    /// Whether it is a notice that ends what the sender has not begun. Nothing else would stop a flood of
    /// those.
    pub fn is_out_of_turn(&self, connection: ConnectionId, request: &Request) -> bool {
        let member = self.store.members.id_of(connection);
        match *request {
            Request::EndAddition { total, partial, .. } => !self.totals.is_adding(member, total, partial),
            Request::Commit { hold, wants_reply: false, .. } => !self.store.has_hold(member, hold),
            Request::Put { hold, wants_reply: false, .. } => self.queues.room_of(member, hold).is_none(),
            _ => false,
        }
    }

    /// A connection says hello. Gives the version to speak.
    pub fn join(&mut self, connection: ConnectionId, hello: Hello) -> Result<u32> {
        self.store.members.join(connection, hello, self.store.blocks.deaths)
    }

    /// A connection closes. With its last one, a process's holds end.
    pub fn leave(&mut self, connection: ConnectionId) {
        self.stop_waiting(connection);
        if let Some((id, member)) = self.store.members.leave(connection) {
            self.totals.clean_up_after(&mut self.store, id);
            self.groups.clean_up_after(&mut self.store, id);
            self.queues.clean_up_after(&mut self.store, id);
            self.store.clean_up_after(member);
            self.alone_since_ms = self.store.now_ms;
        }
        self.settle();
        self.tell_news();
    }

    /// A connection that has joined, asks something. Unless it cancels, it has had all its replies.
    pub fn request(&mut self, connection: ConnectionId, request: Request) {
        let answer = self.dispatch(connection, request);
        self.settle();
        self.answer(connection, answer);
        self.tell_news();
    }

    fn dispatch(&mut self, connection: ConnectionId, request: Request) -> Answer {
        let (store, totals, queues) = (&mut self.store, &mut self.totals, &mut self.queues);
        let member = store.members.id_of(connection);
        Some(match request {
            Request::AddBlock(block) => store.add_block(member, block).map(|()| Reply::Done),
            Request::AdoptBlock { kind, size_bytes } => Ok(store.adopt_block(member, &kind, size_bytes)),
            Request::ClaimRoom { block, end_bytes } => {
                store.blocks.claim(member, block, end_bytes).map(|()| Reply::Done)
            }
            Request::Handles(blocks) => store.blocks.check_handles(&blocks).map(|()| Reply::Handles(blocks)),
            Request::SyncBlocks { retired, mapped } => Ok(store.sync_blocks(member, retired, mapped)),
            Request::AwaitChange => return self.await_news(connection, member),
            Request::AddOutline(id, bytes) => {
                store.add_outline(member, id, bytes.into_vec()).map(|()| Reply::Done)
            }
            Request::DropOutline(id) => {
                store.drop_outline(member, id);
                Ok(Reply::Done)
            }
            Request::Outline(id) => Ok(store
                .outlines
                .bytes(id)
                .map_or(Reply::Missing { index: 0 }, |it| Reply::Outline(it.to_vec().into()))),
            Request::StartStager(_) => Ok(Reply::Done),
            Request::EndWithSender => {
                self.maker.get_or_insert(member);
                Ok(Reply::Done)
            }
            Request::KeepAwake => return None,
            Request::Cancel => return self.stop_waiting(connection).then_some(Ok(Reply::Cancelled)),

            Request::Publish(publication) => self.publish(member, publication, false),
            Request::PublishCopy(publication) => self.publish(member, publication, true),
            Request::Find(search) => return self.find(connection, search, false),
            Request::FindCopies(search) => return self.find(connection, search, true),
            Request::Finish { hold, succeeded: true, release } => self.commit(member, hold, release, None),
            Request::Finish { hold, succeeded: false, .. } => {
                totals.unseal(store, member, hold, false, false);
                queues.finish(store, member, hold, false);
                store.finish(member, hold, false).map(|()| Reply::Done)
            }
            Request::Commit { hold, release, read_on, wants_reply } => {
                let reply = self.commit(member, hold, release, read_on);
                return wants_reply.then_some(reply);
            }
            Request::HoldsCopies(hold) => {
                let mut serials =
                    store.members.get(member).and_then(|own| own.holds.get(&hold)).into_iter().flatten();
                Ok(if serials.all(|&serial| store.record(serial).is_copy) {
                    Reply::Done
                } else {
                    Reply::NotAllCopies
                })
            }
            Request::Release(key) => {
                store.resolve(&key, 0).into_iter().for_each(|serial| store.release(serial));
                Ok(Reply::Done)
            }
            Request::Reclaim { serial, wait } => {
                let deadline_ms = store.deadline_ms(wait);
                return self.reclaim(connection, serial, deadline_ms);
            }
            Request::List { prefix, after } => {
                Ok(listing::list(store, totals, queues, store.members.version(member), &prefix, after))
            }
            Request::Census => Ok(listing::census(store)),
            Request::Usage => Ok(listing::usage(store)),

            Request::JoinGroup(join) => return self.groups.join(store, connection, join).err().map(Err),
            Request::LeaveGroup { group, rank } => {
                self.groups.leave(store, member, group, rank);
                Ok(Reply::Done)
            }
            Request::AddGroupBlock { group, block } => {
                self.groups.add_block(store, member, group, block).map(|()| Reply::Done)
            }
            Request::DropGroupBlocks { group, blocks } => {
                self.groups.drop_blocks(store, group, blocks);
                Ok(Reply::Done)
            }
            Request::ListGroups => Ok(Reply::Groups(self.groups.list())),

            Request::BeginAddition { total, addition } => {
                let waiter = TotalWaiter::new(store, total, TotalRequest::Begin(addition));
                return self.ask_total(connection, waiter);
            }
            Request::EndAddition { total, partial, outcome } => {
                totals.end_addition(store, total, (member, partial), outcome);
                return None;
            }
            Request::Seal { total, collection } => {
                let waiter = TotalWaiter::new(store, total, TotalRequest::Seal(collection));
                return self.ask_total(connection, waiter);
            }
            Request::PeekPartial { total, addition } => totals.peek(store, member, total, &addition),
            Request::SwapPartial { total, addition, base, export, tag } => {
                totals.swap(store, member, total, Swap { addition, base, export, tag })
            }

            Request::NewQueue { publication, capacity } => self.new_queue(member, publication, capacity),
            Request::UseQueue(call) => {
                let (deadline_ms, waiter) =
                    (store.deadline_ms(call.wait), QueueWaiter::new(call, store.now_ms));
                return self.ask_queue(connection, waiter, deadline_ms);
            }
            Request::Put { hold, export, tag, wants_reply } => {
                let reply = queues.put(store, (member, hold), export, tag).map(|()| Reply::Done);
                return wants_reply.then_some(reply);
            }
        })
    }

    fn publish(&mut self, owner: MemberId, publication: Publication, is_copy: bool) -> Result<Reply> {
        let arithmetic = publication.total;
        arithmetic.and_then(Arithmetic::operations).map(|id| self.store.outlines.bytes(id)).transpose()?;
        let serial = self.store.publish(owner, publication, is_copy)?;
        arithmetic.into_iter().for_each(|arithmetic| self.totals.insert(&mut self.store, serial, arithmetic));
        // A total that it replaces frees its partials only now.
        self.settle();
        let freed = self.store.take_freed(owner);
        Ok(match is_copy {
            true => Reply::CopyPublished { serial, freed, read_on: self.store.members.read_on(owner) },
            false => Reply::Published { serial, freed },
        })
    }

    fn new_queue(
        &mut self,
        owner: MemberId,
        publication: Publication,
        capacity: Option<u64>,
    ) -> Result<Reply> {
        let serial = self.store.publish(owner, publication, false)?;
        self.queues.insert(&mut self.store, serial, capacity);
        self.settle();
        Ok(Reply::Published { serial, freed: self.store.take_freed(owner) })
    }

    fn find(&mut self, connection: ConnectionId, search: Search, wants_copies: bool) -> Answer {
        if let Err(refusal) = check_key_count(search.keys.len()) {
            return Some(Err(refusal));
        }
        let (reader, deadline_ms) =
            (self.store.members.id_of(connection), self.store.deadline_ms(search.wait));
        let mut waiter = SearchWaiter::new(search, wants_copies);
        let reply = waiter.start(&mut self.store, &self.totals, reader);
        reply.or_else(|| self.await_name(connection, waiter, deadline_ms))
    }

    fn await_name(&mut self, connection: ConnectionId, waiter: SearchWaiter, deadline_ms: u64) -> Answer {
        match deadline_ms > self.store.now_ms {
            true => self.wait(connection, Waiter::Search(waiter), deadline_ms),
            false => Some(Ok(waiter.missing())),
        }
    }

    fn commit(
        &mut self,
        reader: MemberId,
        hold: HoldId,
        release: bool,
        read_on: Option<GpuId>,
    ) -> Result<Reply> {
        // Where a total is collected says nothing about who reads its adders' exports.
        match self.totals.is_seal(reader, hold) {
            true => self.totals.unseal(&mut self.store, reader, hold, true, release),
            false => self.store.note_read(reader, hold, read_on),
        }
        self.queues.finish(&mut self.store, reader, hold, true);
        self.store.finish(reader, hold, release).map(|()| Reply::Done)
    }

    fn reclaim(&mut self, connection: ConnectionId, serial: Serial, deadline_ms: u64) -> Answer {
        Some(match self.store.get(serial) {
            None => Ok(Reply::Done),
            Some(_) if deadline_ms > self.store.now_ms => {
                return self.wait(connection, Waiter::Reclaim(serial), deadline_ms);
            }
            Some(record) if record.is_released => {
                Err(error!(Timeout, "the buffer still has {} reader(s)", record.holds))
            }
            Some(_) => Err(error!(Timeout, "the buffer's ticket has not been released")),
        })
    }

    fn await_news(&mut self, connection: ConnectionId, member: MemberId) -> Answer {
        match self.store.has_news_for(member) {
            true => Some(Ok(Reply::Done)),
            false => self.wait(connection, Waiter::News(member), NEVER),
        }
    }

    /// It comes last in an event, since the event's own reply may tell the news.
    fn tell_news(&mut self) {
        if std::mem::take(&mut self.has_block_died) {
            self.waiters
                .members_awaiting_news()
                .into_iter()
                .for_each(|member| self.wake(Awaited::News(member)));
        }
        while let Some(member) = self.store.next_with_news() {
            if self.store.has_news_for(member) {
                self.wake(Awaited::News(member));
            }
        }
    }

    fn ask_total(&mut self, connection: ConnectionId, mut waiter: TotalWaiter) -> Answer {
        let member = self.store.members.id_of(connection);
        match self.totals.attempt(&mut self.store, member, &mut waiter) {
            Ok(Progress::WaitsUntil(until_ms)) => self.wait(connection, Waiter::Total(waiter), until_ms),
            Ok(Progress::Answered(reply)) => Some(Ok(reply)),
            Err(refusal) => Some(Err(refusal)),
        }
    }

    fn ask_queue(&mut self, connection: ConnectionId, mut waiter: QueueWaiter, deadline_ms: u64) -> Answer {
        let member = self.store.members.id_of(connection);
        let reply = self.queues.attempt(&mut self.store, member, &mut waiter).transpose();
        reply.or_else(|| match deadline_ms > self.store.now_ms {
            true => self.wait(connection, Waiter::Queue(waiter), deadline_ms),
            false => Some(waiter.timed_out()),
        })
    }

    fn wait(&mut self, connection: ConnectionId, waiter: Waiter, deadline_ms: u64) -> Answer {
        self.waiters.insert(Waiting { connection, waiter, deadline_ms });
        None
    }

    /// Says whether the connection was waiting.
    fn stop_waiting(&mut self, connection: ConnectionId) -> bool {
        let waiting = self.waiters.take(connection);
        if let Some(Waiting { waiter: Waiter::Total(waiter), .. }) = &waiting {
            self.totals.mark_changed(waiter.serial);
        }
        waiting.is_some() || self.groups.stop_waiting(&mut self.store, connection)
    }

    fn settle(&mut self) {
        self.effects.extend(self.groups.events.drain(..).map(|event| match event {
            GroupEvent::Reply(connection, reply) => Effect::Reply(connection, reply),
            GroupEvent::RankGone(group, rank) => Effect::RankGone(group, rank),
        }));
        while let Some(change) = self.store.next_change() {
            match change {
                Change::NameArrived(name) => self.wake(Awaited::Name(name)),
                Change::Released(serial) => {
                    self.totals.remove(&mut self.store, serial);
                    self.queues.remove(&mut self.store, serial);
                }
                Change::Freed(serial) => self.wake(Awaited::Free(serial)),
                Change::Vacated(block, chunks) => self.effects.push(Effect::Discard(block, chunks)),
                Change::BlockDied(block) => {
                    self.has_block_died = true;
                    self.effects.push(Effect::CloseHandle(block));
                }
            }
        }
        // Serving these waiters takes holds and ends none, so the store has nothing new to report.
        while let Some(serial) = self.totals.next_changed() {
            self.wake(Awaited::Total(serial));
        }
        while let Some(serial) = self.queues.next_changed() {
            self.wake(Awaited::Queue(serial));
        }
    }

    fn wake(&mut self, awaited: Awaited) {
        let mut woken = self.waiters.take_all(&awaited);
        woken.sort_by_key(|waiting| match &waiting.waiter {
            Waiter::Total(waiter) => (Some(waiter.rank()), None),
            Waiter::Queue(waiter) => (None, Some(waiter.since_ms)),
            _ => (None, None),
        });
        woken.into_iter().for_each(|waiting| self.retry(waiting));
    }

    /// Answers a waiter, or makes it wait again.
    fn retry(&mut self, Waiting { connection, waiter, deadline_ms }: Waiting) {
        let answer = match waiter {
            Waiter::Search(mut waiter) => {
                let reader = self.store.members.id_of(connection);
                let reply = waiter.resume(&mut self.store, &self.totals, reader);
                reply.or_else(|| self.await_name(connection, waiter, deadline_ms))
            }
            Waiter::Reclaim(serial) => self.reclaim(connection, serial, deadline_ms),
            Waiter::Total(waiter) => self.ask_total(connection, waiter),
            Waiter::Queue(waiter) => self.ask_queue(connection, waiter, deadline_ms),
            Waiter::News(member) => self.await_news(connection, member),
        };
        self.answer(connection, answer);
    }

    fn answer(&mut self, connection: ConnectionId, answer: Answer) {
        self.effects.extend(answer.map(|reply| Effect::Reply(connection, reply)));
    }
}
