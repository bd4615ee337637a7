//! A state machine with three processes, and short ways to say things to it.

use crate::ipc::{Export, Exporter, Hello, HoldId, Publication, Reply, Request, Search, Tag, VERSION};
use crate::keeper::state::{ConnectionId, Effect, State};
use crate::model::{
    Block, BlockId, BlockKind, GpuId, Layout, Lifetime, Location, Order, Reference, Result, Serial, Status,
    Type, Wait,
};

pub const GPU: GpuId = GpuId { uuid: [7; 16], is_mig: false };

pub fn hello(member: usize) -> Hello {
    let exporter = Exporter { pid: 1, program: "test".into() };
    Hello { versions: (VERSION, VERSION), member: member as u64, exporter }
}

pub fn block(id: BlockId) -> Block {
    Block { id, size_bytes: 4096, kind: BlockKind::Host }
}

pub fn export(id: BlockId, length: u64) -> Export {
    let layout = Layout::new(Type::U8, Order::RowMajor, vec![length]).unwrap();
    let location = (length > 0).then(|| Location { block: block(id), offset_bytes: 0 });
    Export { layout, location, came_from_gpu: false, is_writable: false, tree: None }
}

pub fn publication(id: BlockId, name: Option<String>, lifetime: Lifetime) -> Publication {
    Publication { export: export(id, 1), total: None, name, may_replace: true, lifetime, tag: 0 }
}

/// In the block of process `owner`.
pub fn named(owner: ConnectionId, name: &str, tag: Tag) -> Publication {
    Publication { tag, ..publication(owner as BlockId, Some(name.into()), Lifetime::Kept) }
}

pub fn search(names: &[&str], wait: Wait) -> Search {
    let keys = names.iter().map(|&name| Reference::Name(name.into())).collect();
    Search { keys, after: 0, wait, hold: true }
}

pub fn commit(hold: HoldId, release: bool, read_on: Option<GpuId>) -> Request {
    Request::Commit { hold, release, read_on, wants_reply: false }
}

/// Process n, of 1 to 3, has connections n and 10 + n, and block n.
pub fn three_processes() -> State {
    let mut state = State::default();
    for member in 1..=3 {
        state.join(member, hello(member)).unwrap();
        state.join(10 + member, hello(member)).unwrap();
        ask(&mut state, member, Request::AddBlock(block(member as BlockId))).unwrap();
    }
    state
}

/// All the replies since the last look, in order.
pub fn replies(state: &mut State) -> Vec<(ConnectionId, Result<Reply, Status>)> {
    let reply = |effect| match effect {
        Effect::Reply(connection, reply) => Some((connection, reply.map_err(|refusal| refusal.status))),
        Effect::CloseHandle(_) | Effect::Discard(..) | Effect::RankGone(..) => None,
    };
    state.take_effects().into_iter().filter_map(reply).collect()
}

/// Gives all the replies that the request causes.
pub fn send(
    state: &mut State,
    connection: ConnectionId,
    request: Request,
) -> Vec<(ConnectionId, Result<Reply, Status>)> {
    state.request(connection, request);
    replies(state)
}

/// For a request that causes its own reply and nothing else.
pub fn ask(state: &mut State, connection: ConnectionId, request: Request) -> Result<Reply> {
    state.request(connection, request);
    match <[Effect; 1]>::try_from(state.take_effects()) {
        Ok([Effect::Reply(to, reply)]) if to == connection => reply,
        other => panic!("{other:?}"),
    }
}

pub fn publish(state: &mut State, owner: ConnectionId, publication: Publication) -> Serial {
    match ask(state, owner, Request::Publish(publication)) {
        Ok(Reply::Published { serial, .. }) => serial,
        other => panic!("{other:?}"),
    }
}

pub fn hold(state: &mut State, reader: ConnectionId, names: &[&str]) -> HoldId {
    match ask(state, reader, Request::Find(search(names, Wait::Never))) {
        Ok(Reply::Exports { hold, .. }) => hold,
        other => panic!("{other:?}"),
    }
}

/// The tags that a `SyncBlocks` says are free.
pub fn sync(state: &mut State, connection: ConnectionId) -> Vec<Tag> {
    match ask(state, connection, Request::SyncBlocks { retired: Vec::new(), mapped: Vec::new() }) {
        Ok(Reply::BlocksSynced { freed, .. }) => freed,
        other => panic!("{other:?}"),
    }
}
