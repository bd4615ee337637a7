//! The keeper's state machine, fed whatever decodes. Its clients keep one rule, which the server enforces: a
//! connection sends nothing but `Cancel` while it waits for a reply.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::ipc::{
    Addition, Collection, Export, Exporter, Hello, MemberId, Outcome, Publication, QueueAction, QueueCall,
    Reply, Request, Revision, Search, VERSION,
};
use crate::keeper::{Effect, State, Timing};
use crate::model::{
    Arithmetic, Block, BlockId, BlockKind, Layout, Lifetime, Location, Op, Order, Reference, Result, Type,
    Wait,
};

type ConnectionNumber = u8;

#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "most events are requests")]
enum Event {
    Ask(ConnectionNumber, Request),
    Join(ConnectionNumber, Hello),
    Leave(ConnectionNumber),
    Pass { time_ms: u32 },
}

struct Session {
    state: State,
    now_ms: u64,
    /// Whether each waits for a reply.
    connections: BTreeMap<ConnectionNumber, bool>,
    /// Those whose handle the server would hold.
    blocks: HashSet<BlockId>,
}

impl Session {
    fn new() -> Self {
        Self {
            state: State::new(Timing::default()),
            now_ms: 0,
            connections: BTreeMap::new(),
            blocks: HashSet::new(),
        }
    }

    /// Gives the last reply that the event caused.
    fn apply(&mut self, event: Event) -> Option<Result<Reply>> {
        match event {
            Event::Ask(connection, Request::Cancel) if self.connections.contains_key(&connection) => {
                self.state.request(connection.into(), Request::Cancel);
            }
            Event::Ask(connection, request) if self.connections.get(&connection) == Some(&false) => {
                self.connections.insert(connection, request.has_reply());
                match &request {
                    Request::AddGroupBlock { group, .. } if !self.state.has_group(*group) => {}
                    Request::AddBlock(block) | Request::AddGroupBlock { block, .. } => {
                        self.blocks.insert(block.id);
                    }
                    _ => {}
                }
                self.state.request(connection.into(), request);
            }
            Event::Join(connection, hello) if !self.connections.contains_key(&connection) => {
                self.connections
                    .extend(self.state.join(connection.into(), hello).ok().map(|_| (connection, false)));
            }
            Event::Leave(connection) => {
                self.connections.remove(&connection);
                self.state.leave(connection.into());
            }
            Event::Pass { time_ms } => {
                self.now_ms += u64::from(time_ms);
                self.state.advance(self.now_ms);
                let is_overdue = self.state.next_deadline_ms().is_some_and(|due_ms| due_ms <= self.now_ms);
                assert!(!is_overdue || self.state.is_finished(), "the server would spin");
            }
            _ => {}
        }
        self.state.take_effects().into_iter().fold(None, |last, effect| self.check_effect(effect).or(last))
    }

    fn check_effect(&mut self, effect: Effect) -> Option<Result<Reply>> {
        match effect {
            Effect::Reply(connection, reply) => {
                assert_eq!(
                    self.connections.insert(connection as ConnectionNumber, false),
                    Some(true),
                    "nobody awaits {reply:?}"
                );
                assert_eq!(postcard::from_bytes(&postcard::to_stdvec(&reply).unwrap()).as_ref(), Ok(&reply));
                Some(reply)
            }
            Effect::Discard(block, _) | Effect::RankGone(block, _) => {
                assert!(self.blocks.contains(&block), "block {block} is closed already");
                None
            }
            Effect::CloseHandle(block) => {
                assert!(self.blocks.remove(&block), "block {block} is closed twice");
                None
            }
        }
    }

    /// Whatever happened, once all have left a newcomer can empty the space, and the keeper then ends.
    fn check_ending(mut self) {
        while let Some((&connection, _)) = self.connections.first_key_value() {
            self.apply(Event::Leave(connection));
        }
        self.apply(Event::Join(0, hello(0)));
        loop {
            let list = Request::List { prefix: String::new(), after: 0 };
            let Some(Ok(Reply::Page(page) | Reply::PageWithQueues(page, _))) =
                self.apply(Event::Ask(0, list))
            else {
                panic!("no listing")
            };
            if page.is_empty() {
                break;
            }
            for listed in page {
                self.apply(Event::Ask(0, Request::Release(Reference::Serial(listed.serial))));
            }
        }
        let census = self.apply(Event::Ask(0, Request::Census));
        assert!(matches!(census, Some(Ok(Reply::Census { keys: 0, size_bytes: 0, .. }))), "{census:?}");
        self.apply(Event::Leave(0));
        self.apply(Event::Pass { time_ms: u32::MAX });
        assert!(self.state.is_finished() && self.blocks.is_empty(), "something leaked");
    }
}

/// The input is a series of events. A byte that starts none is skipped.
pub fn check(mut input: &[u8]) -> bool {
    let (mut session, mut was_answered) = (Session::new(), false);
    while let [_, after_first @ ..] = input {
        let decoded = postcard::take_from_bytes(input).ok();
        input = decoded.as_ref().map_or(after_first, |(_, rest)| rest);
        was_answered |= decoded.and_then(|(event, _)| session.apply(event)).is_some();
    }
    session.check_ending();
    was_answered
}

fn hello(member: MemberId) -> Hello {
    Hello { versions: (VERSION, VERSION), member, exporter: Exporter::default() }
}

/// Two processes with two connections each, which make a total and then ask at random.
pub fn seeds() -> Vec<Vec<u8>> {
    let (recorded, rng) = (super::wire::recorded_requests(), &mut Rng::with_seed(1));
    let conversation = |_| {
        let mut events = Vec::new();
        for connection in 0..4 {
            events.push(Event::Join(connection, hello((connection % 2).into())));
            events.push(Event::Ask(connection, Request::AddBlock(block(connection))));
        }
        events.push(Event::Ask(0, publication(rng, 0, true)));
        for _ in 0..40 {
            let connection = rng.u8(..4);
            match rng.u8(..20) {
                0 => events.extend([
                    Event::Leave(connection),
                    Event::Join(connection, hello((connection % 2).into())),
                ]),
                1 | 2 => events.push(Event::Pass { time_ms: 1 << rng.u32(..21) }),
                3 => events.push(Event::Ask(connection, rng.choice(&recorded).unwrap().clone())),
                _ => events.extend(
                    requests(rng, connection).into_iter().map(|request| Event::Ask(connection, request)),
                ),
            }
        }
        events.iter().flat_map(|event| postcard::to_stdvec(event).unwrap()).collect()
    };
    (0..64).map(conversation).collect()
}

/// As large as a client could claim.
fn block(connection: ConnectionNumber) -> Block {
    Block { id: connection.into(), size_bytes: usize::MAX, kind: BlockKind::Host }
}

fn export(rng: &mut Rng, connection: ConnectionNumber) -> Export {
    let element = [Type::F32, Type::F32, Type::ComplexF32, Type::U8][rng.usize(..4)];
    let length = [2, 2, 2, 0, (1 << 60) - 1][rng.usize(..5)];
    let layout = Layout::new(element, Order::ColumnMajor, vec![length]).unwrap();
    let location = (length > 0).then(|| Location { block: block(connection), offset_bytes: 0 });
    Export { layout, location, came_from_gpu: rng.bool(), is_writable: false, tree: None }
}

fn publication(rng: &mut Rng, connection: ConnectionNumber, is_total: bool) -> Request {
    let op = rng.choice(Op::BASIC).unwrap();
    let publish = if rng.bool() { Request::Publish } else { Request::PublishCopy };
    publish(Publication {
        export: export(rng, connection),
        total: is_total.then_some(Arithmetic { op, saturate: false, omit_nan: false, extension: None }),
        name: rng.bool().then(|| rng.char('a'..='b').into()),
        may_replace: rng.bool(),
        lifetime: [Lifetime::Process, Lifetime::Space, Lifetime::Kept][rng.usize(..3)],
        tag: rng.u64(..4),
    })
}

/// Its numbers are few, so that they often meet those of other requests.
fn requests(rng: &mut Rng, connection: ConnectionNumber) -> Vec<Request> {
    use QueueAction::*;
    let (serial, total, partial) = (rng.u64(1..6), 1 + rng.u64(..5) / 4, rng.u64(..2));
    let wait = [Wait::Never, Wait::Milliseconds(9), Wait::Forever][rng.usize(..3)];
    let key =
        if rng.bool() { Reference::Serial(serial) } else { Reference::Name(rng.char('a'..='b').into()) };
    let export = export(rng, connection);
    let addition = Addition { layout: export.layout.clone(), came_from_gpu: false, extension: None, partial };
    let begin = Request::BeginAddition { total, addition: addition.clone() };
    let swap = |base, tag| Request::SwapPartial {
        total,
        addition: addition.clone(),
        base,
        export: export.clone(),
        tag,
    };
    let end = |outcome| Request::EndAddition { total, partial, outcome };
    vec![match rng.u8(..34) {
        0..=2 => publication(rng, connection, serial == 1),
        3 => Request::Find(Search { keys: vec![key; rng.usize(..3)], after: 0, wait, hold: rng.bool() }),
        4 | 5 => Request::Finish { hold: serial, succeeded: rng.bool(), release: rng.bool() },
        6 => Request::Release(key),
        7 => Request::Reclaim { serial, wait },
        8 => Request::SyncBlocks { retired: vec![serial], mapped: vec![partial] },
        9 => Request::Census,
        10 => Request::Seal { total, collection: Collection { expected: partial, wait, hold: rng.bool() } },
        11 => begin,
        12 => end([Outcome::Added, Outcome::Untouched, Outcome::Broken][rng.usize(..3)].clone()),
        13 => return vec![begin, end(Outcome::Added)],
        14 => Request::FindCopies(Search { keys: vec![key], after: 0, wait, hold: rng.bool() }),
        15 => Request::Commit { hold: serial, release: rng.bool(), read_on: None, wants_reply: rng.bool() },
        16 | 17 => Request::Cancel,
        18 => Request::AwaitChange,
        19 => Request::PeekPartial { total, addition },
        20 => swap(None, serial),
        21 => return vec![swap(None, 1), swap(Some(Revision { tag: 1, additions: 1 }), serial)],
        22 => Request::ClaimRoom { block: connection.into(), end_bytes: rng.usize(..64) },
        23 => Request::AdoptBlock { kind: BlockKind::Host, size_bytes: rng.usize(..64) },
        24 => Request::Usage,
        25 => Request::HoldsCopies(serial),
        26 => match publication(rng, connection, false) {
            Request::Publish(publication) => {
                Request::NewQueue { publication, capacity: rng.bool().then_some(serial) }
            }
            other => other,
        },
        27..=29 => {
            let action = [Reserve, ReserveEarly, Take, Take, Close][rng.usize(..5)];
            Request::UseQueue(QueueCall { queue: key, action, wait, waited_ms: rng.u64(..) })
        }
        30 | 31 => Request::Put { hold: serial, export, tag: partial, wants_reply: rng.bool() },
        _ => return vec![begin, end(Outcome::Started(export, serial))],
    }]
}
