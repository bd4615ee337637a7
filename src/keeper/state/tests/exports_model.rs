//! Drives the state machine with random events, beside a plain model of what the manual promises.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::exports_events::{Event, event};
use super::support::{GPU, block, hello, publication};
use crate::ipc::{HoldId, Publication, Reply, Request, Search, Tag};
use crate::keeper::state::listing::list;
use crate::keeper::state::{ConnectionId, Effect, State, Timing};
use crate::model::{BlockId, GpuId, Lifetime, Reference, Result, Serial, Status, Wait};

const ORPHAN_MS: u64 = 50;

struct Exported {
    name: Option<String>,
    lifetime: Lifetime,
    owner: ConnectionId,
    block: BlockId,
    is_copy: bool,
    is_live: bool,
    was_called_free: bool,
}

#[derive(Default)]
struct Process {
    connection: ConnectionId,
    blocks: Vec<BlockId>,
    holds: Vec<(HoldId, Vec<Serial>)>,
    /// The request that has no reply yet, and its deadline.
    pending: Option<(Request, u64)>,
    read_on: Option<GpuId>,
    has_missed_a_death: bool,
}

#[derive(Default)]
struct Model {
    state: State,
    now_ms: u64,
    alone_since_ms: u64,
    last_id: usize,
    processes: [Option<Process>; 4],
    /// Serial 1 is first.
    exports: Vec<Exported>,
    open_handles: HashSet<BlockId>,
}

impl Model {
    fn resolve(&self, key: &Reference, after: Serial) -> Option<Serial> {
        let mut live = (1..).zip(&self.exports).filter(|(_, export)| export.is_live);
        let found = live.find(|(serial, export)| match key {
            Reference::Serial(wanted) => serial == wanted,
            Reference::Name(name) => export.name.as_ref() == Some(name) && *serial > after,
        });
        found.map(|(serial, _)| serial)
    }

    fn release(&mut self, serial: Serial) {
        self.exports[serial as usize - 1].is_live = false;
    }

    fn is_in_use(&self, serial: Serial) -> bool {
        let mut holds = self.processes.iter().flatten().flat_map(|process| &process.holds);
        self.resolve(&Reference::Serial(serial), 0).is_some()
            || holds.any(|(_, serials)| serials.contains(&serial))
    }

    fn process(&mut self, who: usize) -> &mut Process {
        if self.processes[who].is_none() {
            self.last_id += 1;
            self.state.join(self.last_id, hello(self.last_id)).unwrap();
            self.processes[who] = Some(Process { connection: self.last_id, ..Process::default() });
        }
        self.processes[who].as_mut().unwrap()
    }

    fn leave(&mut self, who: usize) {
        let Some(process) = self.processes[who].take() else { return };
        let is_mortal = |export: &&mut Exported| {
            export.owner == process.connection && export.lifetime == Lifetime::Process
        };
        self.exports.iter_mut().filter(is_mortal).for_each(|export| export.is_live = false);
        self.alone_since_ms = self.now_ms;
        self.state.leave(process.connection);
        self.check_effects();
    }

    fn ask(&mut self, who: usize, request: Request, wait: Wait) {
        let deadline_ms = match wait {
            Wait::Never => self.now_ms,
            Wait::Milliseconds(length) => self.now_ms + length + 1,
            Wait::Forever => u64::MAX,
        };
        let process = self.process(who);
        process.pending = request.has_reply().then(|| (request.clone(), deadline_ms));
        let connection = process.connection;
        self.state.request(connection, request);
        self.check_effects();
    }

    fn apply(&mut self, who: usize, event: Event) {
        match event {
            Event::Leave => self.leave(who),
            Event::LeaveAll => (0..4).for_each(|who| self.leave(who)),
            Event::Pass(length) => {
                self.now_ms += length;
                if self.processes.iter().all(Option::is_none)
                    && self.now_ms >= self.alone_since_ms + ORPHAN_MS
                {
                    let orphans = self.exports.iter_mut().filter(|export| export.lifetime == Lifetime::Space);
                    orphans.for_each(|export| export.is_live = false);
                }
                self.state.advance(self.now_ms);
                self.check_effects();
            }
            Event::Cancel => {
                let process = self.process(who);
                // A request that waits is now answered as if it were the `Cancel`.
                process.pending = process.pending.take().map(|_| (Request::Cancel, 0));
                let connection = process.connection;
                self.state.request(connection, Request::Cancel);
                self.check_effects();
            }
            _ if self.process(who).pending.is_some() => {}
            Event::Publish { name, may_replace, lifetime, new_block, is_copy } => {
                self.publish(who, name, may_replace, lifetime, new_block, is_copy)
            }
            Event::Find { keys, after, wait, wants_copies } => {
                let find = if wants_copies { Request::FindCopies } else { Request::Find };
                self.ask(who, find(Search { keys, after, wait, hold: true }), wait)
            }
            Event::Finish { release } => {
                let Some(hold) = self.end_read(who, release, None) else { return };
                self.ask(who, Request::Finish { hold, succeeded: true, release }, Wait::Never);
            }
            Event::Commit { release, on_gpu, wants_reply } => {
                let read_on = on_gpu.then_some(GPU);
                let Some(hold) = self.end_read(who, release, read_on) else { return };
                self.ask(who, Request::Commit { hold, release, read_on, wants_reply }, Wait::Never);
            }
            Event::AwaitChange => self.ask(who, Request::AwaitChange, Wait::Forever),
            Event::Release(key) => {
                self.resolve(&key, 0).into_iter().for_each(|serial| self.release(serial));
                self.ask(who, Request::Release(key), Wait::Never);
            }
            Event::Reclaim { serial, wait } => self.ask(who, Request::Reclaim { serial, wait }, wait),
            Event::Retire => {
                let retired = std::mem::take(&mut self.process(who).blocks);
                self.ask(
                    who,
                    Request::SyncBlocks { retired, mapped: (1..=self.last_id as u64).collect() },
                    Wait::Never,
                );
            }
        }
    }

    /// Gives the hold to end.
    fn end_read(&mut self, who: usize, release: bool, read_on: Option<GpuId>) -> Option<HoldId> {
        let (hold, serials) = self.process(who).holds.pop()?;
        for serial in serials {
            let export = &mut self.exports[serial as usize - 1];
            export.is_live &= !release;
            let owners =
                self.processes.iter_mut().flatten().filter(|process| process.connection == export.owner);
            owners.for_each(|owner| owner.read_on = read_on);
        }
        Some(hold)
    }

    fn publish(
        &mut self,
        who: usize,
        name: Option<u8>,
        may_replace: bool,
        lifetime: Lifetime,
        new_block: bool,
        is_copy: bool,
    ) {
        if new_block || self.process(who).blocks.is_empty() {
            self.last_id += 1;
            let id = self.last_id as u64;
            self.process(who).blocks.push(id);
            self.open_handles.insert(id);
            self.ask(who, Request::AddBlock(block(id)), Wait::Never);
        }
        let (owner, block) = (self.process(who).connection, *self.process(who).blocks.last().unwrap());
        let name = name.map(|name| name.to_string());
        let taken = name.clone().and_then(|name| self.resolve(&Reference::Name(name), 0));
        let tag = self.exports.len() as u64 + 1;
        if taken.is_none() || may_replace {
            taken.into_iter().for_each(|serial| self.release(serial));
            self.exports.push(Exported {
                name: name.clone(),
                lifetime,
                owner,
                block,
                is_copy,
                is_live: true,
                was_called_free: false,
            });
        }
        let publish = if is_copy { Request::PublishCopy } else { Request::Publish };
        self.ask(
            who,
            publish(Publication { may_replace, tag, ..publication(block, name, lifetime) }),
            Wait::Never,
        );
    }

    fn check_effects(&mut self) {
        let effects = self.state.take_effects();
        for effect in &effects {
            if let Effect::CloseHandle(block) = effect {
                assert!(self.open_handles.remove(block), "a handle was closed twice");
                self.processes.iter_mut().flatten().for_each(|process| process.has_missed_a_death = true);
            }
        }
        for effect in effects {
            if let Effect::Reply(connection, reply) = effect {
                let who = self
                    .processes
                    .iter()
                    .position(|p| p.as_ref().is_some_and(|p| p.connection == connection))
                    .unwrap();
                let (request, deadline_ms) =
                    self.process(who).pending.take().expect("a reply that nobody awaits");
                self.check_reply(who, request, deadline_ms <= self.now_ms, reply);
            }
        }
        self.check_invariants();
    }

    fn check_reply(&mut self, who: usize, request: Request, is_late: bool, reply: Result<Reply>) {
        if let (Request::FindCopies(search), Ok(Reply::Exports { .. } | Reply::NotAllCopies)) =
            (&request, &reply)
        {
            let mut found = search.keys.iter().map(|key| self.resolve(key, search.after).unwrap());
            let are_copies = found.all(|serial| self.exports[serial as usize - 1].is_copy);
            assert_eq!(are_copies, reply != Ok(Reply::NotAllCopies));
        }
        if let Ok(Reply::CopyPublished { read_on, .. }) = reply {
            assert_eq!(read_on, self.process(who).read_on);
        }
        match (request, reply) {
            (Request::FindCopies(_), Ok(Reply::NotAllCopies)) | (Request::Cancel, Ok(Reply::Cancelled)) => {}
            (Request::AwaitChange, Ok(Reply::Done)) => {
                assert!(self.has_news(self.processes[who].as_ref().unwrap()))
            }
            (Request::Find(search) | Request::FindCopies(search), Ok(Reply::Exports { hold, exports })) => {
                let serials = Vec::from_iter(exports.iter().map(|(serial, _)| *serial));
                assert_eq!(
                    Some(serials.clone()),
                    search.keys.iter().map(|key| self.resolve(key, search.after)).collect()
                );
                self.process(who).holds.push((hold, serials));
            }
            (Request::Find(search) | Request::FindCopies(search), Ok(Reply::Missing { index })) => {
                assert_eq!(self.resolve(&search.keys[index], search.after), None);
                assert!(is_late || matches!(search.keys[index], Reference::Serial(_)), "a wait ended early");
            }
            (Request::Reclaim { serial, .. }, Ok(Reply::Done)) => assert!(!self.is_in_use(serial)),
            (Request::Reclaim { serial, .. }, Err(refusal)) => {
                assert!(refusal.status == Status::Timeout && is_late && self.is_in_use(serial));
            }
            (Request::Publish(publication), Ok(Reply::Published { serial, freed }))
            | (Request::PublishCopy(publication), Ok(Reply::CopyPublished { serial, freed, .. })) => {
                assert_eq!((serial, serial), (publication.tag, self.exports.len() as u64));
                self.check_freed(who, freed);
            }
            (Request::Publish(publication) | Request::PublishCopy(publication), Err(refusal)) => {
                assert!(refusal.status == Status::Exists && publication.tag > self.exports.len() as u64);
            }
            (Request::SyncBlocks { mapped, .. }, Ok(Reply::BlocksSynced { freed, dead })) => {
                assert_eq!(
                    dead,
                    Vec::from_iter(mapped.into_iter().filter(|id| !self.open_handles.contains(id)))
                );
                self.process(who).has_missed_a_death = false;
                self.check_freed(who, freed);
            }
            (
                Request::AddBlock(_) | Request::Finish { .. } | Request::Commit { .. } | Request::Release(_),
                Ok(Reply::Done),
            ) => {}
            other => panic!("{other:?}"),
        }
    }

    /// Its exports that nobody can read, and of which it has not been told.
    fn untold(&self, owner: ConnectionId) -> Vec<Tag> {
        let unheard =
            (1..).zip(&self.exports).filter(|(_, export)| export.owner == owner && !export.was_called_free);
        unheard.map(|(serial, _)| serial).filter(|&serial| !self.is_in_use(serial)).collect()
    }

    fn has_news(&self, process: &Process) -> bool {
        process.has_missed_a_death || !self.untold(process.connection).is_empty()
    }

    /// An exporter hears of each of its exports once, as soon as nobody can read it.
    fn check_freed(&mut self, who: usize, mut freed: Vec<Tag>) {
        let connection = self.process(who).connection;
        let expected = self.untold(connection);
        freed.sort_unstable();
        assert_eq!(freed, expected);
        freed.into_iter().for_each(|serial| self.exports[serial as usize - 1].was_called_free = true);
    }

    fn check_invariants(&self) {
        let processes = || self.processes.iter().flatten();
        let in_use = (1..)
            .zip(&self.exports)
            .filter(|(serial, _)| self.is_in_use(*serial))
            .map(|(_, export)| export.block);
        let needed = HashSet::from_iter(in_use.chain(processes().flat_map(|process| process.blocks.clone())));
        assert_eq!(self.open_handles, needed, "a block lasts exactly as long as it is needed");

        let Reply::Page(page) =
            list(&self.state.store, &self.state.totals, &self.state.queues, crate::ipc::VERSION, "", 0)
        else {
            panic!()
        };
        let live = (1..).zip(&self.exports).filter(|(_, export)| export.is_live);
        assert_eq!(
            Vec::from_iter(page.into_iter().map(|listed| (listed.serial, listed.name))),
            Vec::from_iter(live.map(|(serial, export)| (serial, export.name.clone())))
        );

        for process in processes() {
            let Some((request, deadline_ms)) = &process.pending else { continue };
            assert!(*deadline_ms > self.now_ms, "a wait outlasted its timeout");
            assert!(
                *deadline_ms == u64::MAX
                    || self.state.next_deadline_ms().is_some_and(|next| next <= *deadline_ms)
            );
            match request {
                Request::AwaitChange => assert!(!self.has_news(process), "news goes untold"),
                Request::Find(search) | Request::FindCopies(search) => {
                    assert!(search.keys.iter().any(|key| self.resolve(key, search.after).is_none()))
                }
                Request::Reclaim { serial, .. } => assert!(self.is_in_use(*serial)),
                other => panic!("{other:?} got no reply"),
            }
        }
        assert!(!self.state.is_finished() || (processes().count() == 0 && self.open_handles.is_empty()));
    }
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_keeper_keeps_its_promises_whatever_happens(events in prop::collection::vec(event(), 0..70)) {
        let mut model = Model { state: State::new(Timing { linger_ms: 10, orphan_ms: ORPHAN_MS }), ..Model::default() };
        events.into_iter().for_each(|(who, event)| model.apply(who, event));

        model.apply(0, Event::LeaveAll);
        model.process(0);
        (1..=model.exports.len() as u64).for_each(|serial| model.apply(0, Event::Release(Reference::Serial(serial))));
        model.apply(0, Event::LeaveAll);
        prop_assert!(!model.state.is_finished());
        model.apply(0, Event::Pass(10));
        prop_assert!(model.state.is_finished());
    }
}
