//! Drives one total with random events, beside a plain model of what the manual promises.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::totals_events::{Ending, Event, Start, THREADS, event};
use crate::ipc::{
    Addition, Collection, Export, Exporter, Hello, HoldId, MemberId, Outcome, PartialId, Publication, Reply,
    Request, Revision, STALL_MS, Search, Tag, VERSION,
};
use crate::keeper::state::listing::list;
use crate::keeper::state::total::RETURN_MS;
use crate::keeper::state::{ConnectionId, Effect, State};
use crate::model::{
    Arithmetic, Block, BlockId, BlockKind, Layout, Lifetime, Location, Op, Order, Reference, Serial, Status,
    Type, Wait,
};

#[derive(Clone, Debug, Default)]
pub enum Doing {
    #[default]
    Nothing,
    AskingToAdd {
        addition: Addition,
        since_ms: u64,
    },
    Adding {
        total: Serial,
        addition: Addition,
        tag: Option<Tag>,
    },
    /// Between a peek and its swap.
    Folding {
        total: Serial,
        addition: Addition,
        base: Option<Revision>,
    },
    AskingToCollect {
        collection: Collection,
        release: bool,
        since_ms: u64,
    },
    Collecting {
        total: Serial,
        hold: HoldId,
        release: bool,
        blocks: Vec<BlockId>,
    },
}

/// What the total that is not yet released should be.
#[derive(Default)]
struct Promised {
    serial: Serial,
    /// In the order in which the partials were started. The tag is also the block.
    partials: Vec<(MemberId, PartialId, Revision)>,
    count: u64,
    length: Option<usize>,
    is_complex: bool,
    is_spoilt: bool,
    /// Before this event. A death can let an addition begin just before it spoils the total.
    was_spoilt: bool,
    /// Additions may be held back until then, for a collector that timed out.
    reserved_until_ms: u64,
}

#[derive(Default)]
pub struct Model {
    pub state: State,
    now_ms: u64,
    last_id: usize,
    /// A process's first connection, which is also its member id. The next is its other thread's.
    processes: [Option<ConnectionId>; THREADS / 2],
    pub threads: [Doing; THREADS],
    /// It stays after its release, for additions that come too late.
    total: Promised,
    is_released: bool,
    open_handles: Vec<BlockId>,
    /// Taken from the state, and not yet checked.
    effects: Vec<Effect>,
}

fn layout(is_complex: bool, length: usize) -> Layout {
    Layout::new(if is_complex { Type::ComplexF32 } else { Type::F32 }, Order::RowMajor, vec![length as u64])
        .unwrap()
}

pub fn addition(is_complex: bool, length: usize) -> Addition {
    Addition {
        layout: layout(is_complex, length),
        came_from_gpu: false,
        extension: None,
        partial: is_complex.into(),
    }
}

impl Model {
    /// Connection 0 makes and releases the totals.
    pub fn new() -> Self {
        let mut model = Self { is_released: true, ..Self::default() };
        model.join(0, 0);
        model.apply(0, Event::Renew);
        model
    }

    pub fn join(&mut self, connection: ConnectionId, member: ConnectionId) {
        let hello =
            Hello { versions: (VERSION, VERSION), member: member as u64, exporter: Exporter::default() };
        self.state.join(connection, hello).unwrap();
    }

    fn connection(&mut self, who: usize) -> ConnectionId {
        if self.processes[who / 2].is_none() {
            let first = self.last_id + 1;
            self.last_id += 2;
            (first..first + 2).for_each(|connection| self.join(connection, first));
            self.processes[who / 2] = Some(first);
        }
        self.processes[who / 2].unwrap() + who % 2
    }

    fn member(&self, who: usize) -> MemberId {
        self.processes[who / 2].unwrap() as u64
    }

    fn is_live(&self, serial: Serial) -> bool {
        serial == self.total.serial && !self.is_released
    }

    fn under_way(&self) -> Vec<(MemberId, &Addition)> {
        let adding = self.threads.iter().enumerate().filter_map(|(who, doing)| match doing {
            Doing::Adding { total, addition, .. } if self.is_live(*total) => {
                Some((self.member(who), addition))
            }
            _ => None,
        });
        adding.collect()
    }

    fn is_sealed(&self) -> bool {
        self.threads
            .iter()
            .any(|doing| matches!(doing, Doing::Collecting { total, .. } if self.is_live(*total)))
    }

    fn is_busy(&self) -> bool {
        self.is_sealed() || !self.under_way().is_empty()
    }

    fn length(&self) -> Option<usize> {
        self.total.length.or(self.under_way().first().map(|(_, addition)| addition.layout.element_count()))
    }

    fn has_enough(&self, collection: &Collection) -> bool {
        match collection.hold {
            true => self.total.count + self.under_way().len() as u64 >= collection.expected.max(1),
            false => self.length().is_some(),
        }
    }

    pub fn apply(&mut self, who: usize, event: Event) {
        self.total.was_spoilt = self.total.is_spoilt;
        match event {
            Event::Pass(length) => {
                self.now_ms += length;
                self.state.advance(self.now_ms);
            }
            Event::Renew if self.is_released => {
                let export = Export {
                    layout: layout(false, 0),
                    location: None,
                    came_from_gpu: false,
                    is_writable: false,
                    tree: None,
                };
                let total =
                    Some(Arithmetic { op: Op::Sum, saturate: false, omit_nan: false, extension: None });
                let publication = Publication {
                    export,
                    total,
                    name: None,
                    may_replace: true,
                    lifetime: Lifetime::Kept,
                    tag: 0,
                };
                self.state.request(0, Request::Publish(publication));
                (self.total, self.is_released) =
                    (Promised { serial: self.state.store.last_serial, ..Promised::default() }, false);
            }
            Event::Renew => {
                self.is_released = true;
                self.state.request(0, Request::Release(Reference::Serial(self.total.serial)));
            }
            Event::Cancel => self.cancel(who),
            Event::Die => self.die(who / 2 * 2),
            Event::Act(start, ending) => self.act(who, start, ending),
        }
        self.check_effects();
        self.check_invariants();
        self.check_description();
    }

    fn die(&mut self, first_thread: usize) {
        let Some(first_connection) = self.processes[first_thread / 2] else { return };
        for thread in [1, 0] {
            self.check_effects();
            let doing = &mut self.threads[first_thread + thread];
            if matches!(doing, Doing::AskingToAdd { .. } | Doing::AskingToCollect { .. }) {
                *doing = Doing::Nothing;
            }
            self.state.leave(first_connection + thread);
        }
        for who in first_thread..first_thread + 2 {
            if let Doing::Adding { total, tag: Some(_), .. } = std::mem::take(&mut self.threads[who]) {
                self.total.is_spoilt |= self.is_live(total);
            }
        }
        self.processes[first_thread / 2] = None;
    }

    fn act(&mut self, who: usize, start: Start, ending: Ending) {
        let (connection, total, since_ms) = (self.connection(who), self.total.serial, self.now_ms);
        let request = match (std::mem::take(&mut self.threads[who]), start) {
            (Doing::Nothing, Start::Add { is_complex, length }) => {
                self.threads[who] = Doing::AskingToAdd { addition: addition(is_complex, length), since_ms };
                Request::BeginAddition { total, addition: addition(is_complex, length) }
            }
            (Doing::Nothing, Start::Collect { collection, release }) => {
                self.threads[who] = Doing::AskingToCollect { collection, release, since_ms };
                Request::Seal { total, collection }
            }
            (Doing::Nothing, Start::Peek { is_complex, length }) => {
                return self.peek(who, addition(is_complex, length));
            }
            (Doing::Folding { total, addition, base }, _) if ending == Ending::Done => {
                return self.swap(who, total, addition, base);
            }
            (Doing::Folding { .. }, _) => return,
            (Doing::Adding { total, addition, tag }, _) => {
                return self.end(who, total, addition, tag, ending);
            }
            (Doing::Collecting { total, hold, release, .. }, _) => {
                let succeeded = ending == Ending::Done;
                if succeeded && self.is_live(total) {
                    (self.total.count, self.total.partials, self.is_released) = (0, Vec::new(), release);
                }
                match succeeded && who.is_multiple_of(2) {
                    true => Request::Commit { hold, release, read_on: None, wants_reply: false },
                    false => Request::Finish { hold, succeeded, release },
                }
            }
            (waiting, _) => return self.threads[who] = waiting,
        };
        self.state.request(connection, request);
    }

    /// A new partial has a block to itself, which its process gives up at once.
    fn end(&mut self, who: usize, total: Serial, addition: Addition, tag: Option<Tag>, ending: Ending) {
        self.last_id += 1;
        let (id, connection, partial) = (self.last_id as u64, self.connection(who), addition.partial);
        if self.is_live(total) {
            self.total.is_spoilt |= ending == Ending::Broken && tag.is_some();
            if ending == Ending::Done {
                self.count(who, &addition, tag.unwrap_or(id));
            }
        }
        let outcome = match (ending, tag) {
            (Ending::Untouched, _) => Outcome::Untouched,
            (Ending::Broken, _) => Outcome::Broken,
            (Ending::Done, Some(_)) => Outcome::Added,
            (Ending::Done, None) => Outcome::Started(self.new_export(connection, id, &addition), id),
        };
        self.state.request(connection, Request::EndAddition { total, partial, outcome });
        self.state.request(connection, Request::SyncBlocks { retired: vec![id], mapped: Vec::new() });
    }

    fn revision(&self, key: (MemberId, PartialId)) -> Option<Revision> {
        self.total.partials.iter().find(|own| (own.0, own.1) == key).map(|own| own.2)
    }

    /// The partial that holds the addition has `tag`.
    fn count(&mut self, who: usize, addition: &Addition, tag: Tag) {
        let (member, total) = (self.member(who), &mut self.total);
        total.count += 1;
        total.length = Some(addition.layout.element_count());
        total.is_complex |= addition.layout.element().is_complex();
        match total.partials.iter_mut().find(|own| (own.0, own.1) == (member, addition.partial)) {
            Some((.., own)) => *own = Revision { tag, additions: own.additions + 1 },
            None => total.partials.push((member, addition.partial, Revision { tag, additions: 1 })),
        }
    }

    fn new_export(&mut self, connection: ConnectionId, id: BlockId, addition: &Addition) -> Export {
        let block = Block { id, size_bytes: 4096, kind: BlockKind::Host };
        self.state.request(connection, Request::AddBlock(block.clone()));
        self.open_handles.push(id);
        let location = Some(Location { block, offset_bytes: 0 });
        Export {
            layout: addition.layout.clone(),
            location,
            came_from_gpu: false,
            is_writable: false,
            tree: None,
        }
    }

    /// For a request that never waits. The effects on others stay for `check_effects`.
    fn ask(&mut self, connection: ConnectionId, request: Request) -> Option<Result<Reply, Status>> {
        self.check_effects();
        self.state.request(connection, request);
        self.effects = self.state.take_effects();
        let is_own = |effect: &mut Effect| matches!(effect, Effect::Reply(to, _) if *to == connection);
        match self.effects.extract_if(.., is_own).next()? {
            Effect::Reply(_, reply) => Some(reply.map_err(|refusal| refusal.status)),
            Effect::CloseHandle(_) | Effect::Discard(..) | Effect::RankGone(..) => None,
        }
    }

    fn cancel(&mut self, who: usize) {
        let connection = self.connection(who);
        let waits = matches!(self.threads[who], Doing::AskingToAdd { .. } | Doing::AskingToCollect { .. });
        assert_eq!(self.ask(connection, Request::Cancel), waits.then_some(Ok(Reply::Cancelled)));
        if waits {
            self.threads[who] = Doing::Nothing;
        }
    }

    /// What a peek and a swap are both told, if the addition can't be made at all.
    fn refusal(&self, total: Serial, addition: &Addition) -> Option<Result<Reply, Status>> {
        match self.length() {
            _ if !self.is_live(total) => Some(Ok(Reply::Missing { index: 0 })),
            _ if self.total.is_spoilt => Some(Err(Status::PeerLost)),
            Some(length) if length != addition.layout.element_count() => Some(Err(Status::Mismatch)),
            _ => None,
        }
    }

    fn peek(&mut self, who: usize, addition: Addition) {
        let (connection, total) = (self.connection(who), self.total.serial);
        let reply = self.ask(connection, Request::PeekPartial { total, addition: addition.clone() });
        match (self.refusal(total, &addition), reply) {
            (None, Some(Ok(Reply::Partial { base, .. }))) => {
                assert_eq!(
                    base,
                    self.revision((self.member(who), addition.partial)).filter(|_| !self.is_sealed())
                );
                self.threads[who] = Doing::Folding { total, addition, base };
            }
            (refusal, reply) => assert!(refusal.is_some() && refusal == reply, "{reply:?}"),
        }
    }

    fn swap(&mut self, who: usize, total: Serial, addition: Addition, base: Option<Revision>) {
        self.last_id += 1;
        let (tag, connection, key) =
            (self.last_id as u64, self.connection(who), (self.member(who), addition.partial));
        let is_in_use = self.under_way().iter().any(|(member, other)| (*member, other.partial) == key);
        let is_stale = self.is_sealed() || is_in_use || self.revision(key) != base;
        let drains = |doing: &Doing| match doing {
            Doing::AskingToCollect { collection, .. } => self.has_enough(collection),
            _ => false,
        };
        let may_drain = self.threads.iter().any(drains);
        let may_be_reserved = self.now_ms < self.total.reserved_until_ms;

        let export = self.new_export(connection, tag, &addition);
        let reply = self
            .ask(connection, Request::SwapPartial { total, addition: addition.clone(), base, export, tag });
        match (self.refusal(total, &addition), reply) {
            (None, Some(Ok(Reply::Stale))) => assert!(is_stale || may_drain || may_be_reserved),
            (None, Some(Ok(Reply::Swapped { freed }))) => {
                assert!(!is_stale, "an addition is lost, or a partial changes while it is in use");
                assert!(base.is_none_or(|base| freed.contains(&base.tag)) && !freed.contains(&tag));
                self.count(who, &addition, tag);
            }
            (refusal, reply) => assert!(refusal.is_some() && refusal == reply, "{reply:?}"),
        }
        self.state.request(connection, Request::SyncBlocks { retired: vec![tag], mapped: Vec::new() });
    }

    fn check_effects(&mut self) {
        for effect in std::mem::take(&mut self.effects).into_iter().chain(self.state.take_effects()) {
            match effect {
                Effect::CloseHandle(block) => self.open_handles.retain(|&open| open != block),
                Effect::Discard(..) => panic!("a partial is no copy"),
                Effect::RankGone(..) => panic!("there is no group"),
                Effect::Reply(_, Ok(Reply::Done | Reply::Published { .. } | Reply::BlocksSynced { .. })) => {}
                Effect::Reply(connection, reply) => {
                    let is_its = |who: &usize| {
                        self.processes[who / 2].is_some_and(|first| first + who % 2 == connection)
                    };
                    let who = (0..THREADS).find(is_its).expect("a reply to the dead");
                    let doing = std::mem::take(&mut self.threads[who]);
                    self.threads[who] = self.check_reply(who, doing, reply.map_err(|refusal| refusal.status));
                }
            }
        }
    }

    /// Gives what the thread does next.
    fn check_reply(&mut self, who: usize, doing: Doing, reply: Result<Reply, Status>) -> Doing {
        let total = self.total.serial;
        assert_eq!(self.is_released, matches!(reply, Ok(Reply::Missing { .. })));
        assert!(self.is_released || !self.total.was_spoilt || reply == Err(Status::PeerLost));
        match (doing, reply) {
            (Doing::AskingToAdd { .. } | Doing::AskingToCollect { .. }, Ok(Reply::Missing { .. })) => {}
            (
                Doing::AskingToAdd { since_ms, .. } | Doing::AskingToCollect { since_ms, .. },
                Err(Status::PeerLost),
            ) => {
                assert!(self.total.is_spoilt || self.now_ms >= since_ms + STALL_MS);
            }
            (Doing::AskingToAdd { addition, .. }, Ok(Reply::Begun { partial: tag, .. })) => {
                let key = (self.member(who), addition.partial);
                assert!(!self.is_sealed(), "a partial changes while it is read");
                assert!(self.under_way().iter().all(|(member, other)| (*member, other.partial) != key));
                assert!(self.length().is_none_or(|length| length == addition.layout.element_count()));
                assert_eq!(tag, self.revision(key).map(|revision| revision.tag));
                return Doing::Adding { total, addition, tag };
            }
            (Doing::AskingToAdd { addition, .. }, Err(Status::Mismatch)) => {
                assert!(self.length().is_some_and(|length| length != addition.layout.element_count()));
            }
            (
                Doing::AskingToCollect { collection, release, .. },
                Ok(Reply::Sealed { summary, hold, partials }),
            ) => {
                assert_eq!(summary.layout, layout(self.total.is_complex, self.total.length.unwrap()));
                assert_eq!(summary.count, self.total.count);
                if collection.hold {
                    assert!(
                        self.under_way().is_empty() && !self.is_sealed(),
                        "a partial is read while it changes"
                    );
                    assert!(!self.total.is_spoilt, "half an addition is collected");
                    assert!(summary.count > 0 && [0, summary.count].contains(&collection.expected));
                    let blocks = Vec::from_iter(
                        partials.into_iter().map(|(_, export)| export.location.unwrap().block.id),
                    );
                    assert_eq!(
                        blocks,
                        Vec::from_iter(self.total.partials.iter().map(|partial| partial.2.tag))
                    );
                    self.total.reserved_until_ms = 0;
                    return Doing::Collecting { total, hold, release, blocks };
                }
            }
            (Doing::AskingToCollect { collection, .. }, Err(Status::Mismatch)) => {
                assert!((1..self.total.count).contains(&collection.expected));
            }
            (
                Doing::AskingToCollect { collection, since_ms, .. },
                Err(Status::Timeout | Status::NotFound),
            ) => {
                assert!(self.is_late(collection.wait, since_ms));
                if self.has_enough(&collection) {
                    assert!(self.is_busy() && !matches!(collection.wait, Wait::Never));
                    if collection.hold {
                        self.total.reserved_until_ms = self.now_ms + RETURN_MS;
                    }
                }
            }
            other => panic!("{other:?}"),
        }
        Doing::Nothing
    }

    fn is_late(&self, wait: Wait, since_ms: u64) -> bool {
        match wait {
            Wait::Never => true,
            Wait::Milliseconds(length) => self.now_ms > since_ms + length,
            Wait::Forever => false,
        }
    }

    /// Finding a total describes it too, unless it is spoilt or an addition under way could change the
    /// answer.
    fn check_description(&mut self) {
        if self.is_released {
            return;
        }
        let may_turn_complex = !self.total.is_complex
            && self.under_way().iter().any(|(_, addition)| addition.layout.element().is_complex());
        let length = self.total.length.filter(|_| !self.total.is_spoilt && !may_turn_complex);
        let keys = vec![Reference::Serial(self.total.serial)];
        self.state.request(0, Request::Find(Search { keys, after: 0, wait: Wait::Never, hold: false }));
        let Some(Effect::Reply(0, Ok(Reply::IsTotal { summary, .. }))) = self.state.take_effects().pop()
        else {
            panic!()
        };
        assert_eq!(
            summary.map(|summary| summary.layout),
            length.map(|length| layout(self.total.is_complex, length))
        );
    }

    fn check_invariants(&self) {
        let mut needed = Vec::from_iter(
            self.total.partials.iter().filter(|_| !self.is_released).map(|partial| partial.2.tag),
        );
        let Reply::Page(page) =
            list(&self.state.store, &self.state.totals, &self.state.queues, crate::ipc::VERSION, "", 0)
        else {
            panic!()
        };
        let listed =
            page.iter().map(|listed| listed.total.map(|total| (total.count, total.partials as usize)));
        assert!(listed.eq((!self.is_released).then_some(Some((self.total.count, needed.len())))));

        let is_reserved = self.now_ms < self.total.reserved_until_ms;
        for doing in &self.threads {
            let may_wait = match doing {
                Doing::AskingToAdd { .. } => self.is_busy() || is_reserved,
                Doing::AskingToCollect { collection, since_ms, .. } => {
                    let is_in_time = !self.is_late(collection.wait, *since_ms);
                    match self.has_enough(collection) {
                        true => self.is_busy() && (is_in_time || matches!(collection.wait, Wait::Never)),
                        false => is_in_time,
                    }
                }
                Doing::Collecting { blocks, .. } => {
                    needed.extend(blocks);
                    continue;
                }
                _ => continue,
            };
            assert!(may_wait && !self.is_released && !self.total.is_spoilt, "{doing:?} waits for nothing");
        }
        needed.sort_unstable();
        needed.dedup();
        assert_eq!(self.open_handles, needed, "a partial lasts exactly as long as it is needed");
    }
}

proptest! {
    #![proptest_config(Config { cases: 800, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_total_keeps_its_promises_whatever_happens(events in prop::collection::vec(event(), 0..120)) {
        let mut model = Model::new();
        events.into_iter().for_each(|(who, event)| model.apply(who, event));

        (0..THREADS).for_each(|who| model.apply(who, Event::Die));
        if !model.is_released {
            model.apply(0, Event::Renew);
        }
        prop_assert!(model.state.store.is_empty());
        prop_assert!((1..=model.total.serial).all(|serial| model.state.totals.get(serial).is_none()));
    }
}
