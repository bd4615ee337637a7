//! The keeper's event loop: it turns connections into events for the state machine, and holds the blocks'
//! handles.
//!
//! A notice is applied as soon as it is read. A request is served only after one more poll: whatever was sent
//! before it had arrived by the time it was read, so that poll finds every earlier notice on any connection.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::group_pages::{create_page, mark_gone};
use super::launch::start_stager;
use super::peer::{Arrival, Peer, Unserved, out_of_turn};
use super::state::{ConnectionId, Effect, State, Timing};
use crate::ipc::{
    BlockUsage, Hello, MemberId, RESTART_ADVICE, Reply, Request, SpaceAddress, VERSION, Welcome, stable_hash,
};
use crate::model::{BlockId, Error, GpuId, Origin, Result, SERIAL_BASE, error};
use crate::os::{self, Handle, Listener, Poller, ProcessWatch, SharedMapping, random_id};

const LISTENER: usize = 0;
/// How soon to try again what no event will announce: a send or accept that lacked handles.
const RETRY: Duration = Duration::from_millis(5);
/// A keeper that wakes this long after its deadline was paused.
const LATE: Duration = Duration::from_millis(100);

/// Beyond this many connections that have not said hello, the oldest is dropped. A client that was only slow
/// tries again.
const MAX_STRANGERS: usize = 64;

struct Server {
    space: SpaceAddress,
    origin: Origin,
    state: State,
    poller: Poller,
    last_token: usize,
    peers: HashMap<ConnectionId, Peer>,
    /// Those that are greeting, oldest first.
    strangers: BTreeSet<ConnectionId>,
    /// Those whose request has been read since the last poll.
    unserved: Vec<ConnectionId>,
    unflushed: HashSet<ConnectionId>,
    /// Each member's watch, under its token. A forked child can keep a connection open after its parent's
    /// death.
    watches: HashMap<MemberId, (usize, ProcessWatch)>,
    handles: HashMap<BlockId, Arc<Handle>>,
    handle_limit: usize,
    /// Those for which a stager has been started.
    staged_gpus: HashSet<GpuId>,
    /// Freeing much memory takes long, so another thread does it: it discards any chunks, and drops the handle.
    closer: mpsc::Sender<(Arc<Handle>, Option<Range<usize>>)>,
}

/// Holds the space until it is empty and nobody is connected, or its maker has left. Gives the reason for its end.
pub fn serve_keeper(mut listener: Listener, space: SpaceAddress, timing: Timing) -> io::Result<String> {
    let (closer, to_close) = mpsc::channel();
    std::thread::Builder::new().spawn(move || to_close.into_iter().for_each(give_back))?;
    let origin = Origin {
        machine: stable_hash(&os::machine_identity()) as u32,
        space: space.identity() as u32,
        keeper: random_id().map_err(io::Error::other)?,
    };
    let mut server = Server {
        space,
        origin,
        state: State::new(timing).counting_from(SERIAL_BASE),
        poller: Poller::new()?,
        last_token: LISTENER,
        peers: HashMap::new(),
        strangers: BTreeSet::new(),
        unserved: Vec::new(),
        unflushed: HashSet::new(),
        watches: HashMap::new(),
        handles: HashMap::new(),
        handle_limit: os::handle_limit(),
        staged_gpus: HashSet::new(),
        closer,
    };
    server.poller.watch(&mut listener, LISTENER)?;

    let (start, mut events, mut due, mut must_accept) = (Instant::now(), Vec::new(), Vec::new(), true);
    while !server.state.is_finished() {
        std::mem::swap(&mut due, &mut server.unserved);
        let deadline = server.state.next_deadline_ms().map(Duration::from_millis);
        let timeout = [
            deadline.map(|deadline| deadline.saturating_sub(start.elapsed()).min(Duration::from_secs(3600))),
            (must_accept || server.has_unsent_handles()).then_some(RETRY),
            (!due.is_empty() || server.state.has_lost_its_maker()).then_some(Duration::ZERO),
        ];
        server.poller.wait(&mut events, timeout.into_iter().flatten().min())?;
        let now_ms = start.elapsed().as_millis() as u64;
        // After a pause, Windows may announce a connection a moment later than the timeout.
        let was_paused = deadline.is_some_and(|deadline| start.elapsed().saturating_sub(deadline) > LATE);
        if was_paused || events.iter().any(|event| event.token == LISTENER) {
            server.state.expect_member(now_ms);
        }
        server.state.advance(now_ms);
        for event in &events {
            match event.token {
                LISTENER => must_accept = true,
                token => server.attend(token, event.is_closed),
            }
        }
        if server.state.has_lost_its_maker() {
            return Ok("the space is temporary, and its maker has left".into());
        }
        due.drain(..).for_each(|connection| server.serve(connection));
        server.apply_effects();
        must_accept = must_accept && !server.accept(&mut listener).unwrap_or(false);
        Vec::from_iter(server.unflushed.iter().copied())
            .into_iter()
            .for_each(|connection| server.flush(connection));
        server.apply_effects();
    }
    Ok("the space is empty, and nobody is connected".into())
}

fn give_back((handle, chunks): (Arc<Handle>, Option<Range<usize>>)) {
    if let Some(chunks) = chunks {
        SharedMapping::discard_behind(&handle, chunks);
    }
}

fn unknown_request() -> Error {
    error!(
        VersionMismatch,
        "the space's keeper speaks protocol {VERSION}, which is too old for this call. {RESTART_ADVICE}"
    )
}

impl Server {
    fn next_token(&mut self) -> usize {
        self.last_token += 1;
        self.last_token
    }

    /// Takes a few connections, so that a stream of them holds nobody up. Says whether that was all.
    fn accept(&mut self, listener: &mut Listener) -> io::Result<bool> {
        for _ in 0..MAX_STRANGERS / 2 {
            let Some(mut channel) = listener.accept()? else { return Ok(true) };
            let token = self.next_token();
            self.poller.watch(&mut channel, token)?;
            self.peers.insert(token, Peer::new(channel));
            self.strangers.insert(token);
            if self.strangers.len() > MAX_STRANGERS
                && let Some(oldest) = self.strangers.pop_first()
            {
                self.disconnect(oldest);
            }
        }
        Ok(false)
    }

    fn attend(&mut self, token: usize, is_closed: bool) {
        if self.peers.contains_key(&token) {
            if self.read(token).is_err() || is_closed {
                if self.peers.get(&token).is_some_and(Peer::has_last_word) {
                    self.serve(token);
                }
                self.disconnect(token);
            }
        } else if let Some((&dead, _)) = self.watches.iter().find(|(_, (watch, _))| *watch == token) {
            // Its last words may have been a notice.
            self.state.connections_of(dead).into_iter().for_each(|connection| self.attend(connection, true));
        }
    }

    /// Takes all that has arrived, since no event will announce it again.
    fn read(&mut self, id: ConnectionId) -> io::Result<()> {
        while let Some(peer) = self.peers.get_mut(&id)
            && let Some(arrival) = peer.read()?
        {
            match arrival {
                Arrival::Hello(hello) => self.greet(id, hello)?,
                Arrival::Notice(notice) if self.state.is_out_of_turn(id, &notice) => {
                    return Err(out_of_turn());
                }
                Arrival::Notice(notice) => self.state.request(id, notice),
                Arrival::Request => self.unserved.push(id),
            }
        }
        Ok(())
    }

    /// A request whose sender has gone meanwhile has no effect, unless it ends a read or a put.
    fn serve(&mut self, id: ConnectionId) {
        let Some(Unserved { request, handle, is_cancelled }) =
            self.peers.get_mut(&id).and_then(Peer::take_request)
        else {
            return;
        };
        // Its sender may end before it can undo the grant.
        let is_binding = |it: &Request| {
            it.handed_over().is_some() || matches!(it, Request::BeginAddition { .. } | Request::JoinGroup(_))
        };
        if is_cancelled && request.as_ref().is_some_and(is_binding) {
            return self.reply(id, Ok(Reply::Cancelled));
        }
        let request = request.ok_or_else(unknown_request);
        match request.and_then(|request| self.prepare(id, &request, handle).map(|()| request)) {
            Ok(request) => self.state.request(id, request),
            Err(refusal) => return self.reply(id, Err(refusal)),
        }
        if is_cancelled {
            self.state.request(id, Request::Cancel);
        }
    }

    fn has_unsent_handles(&self) -> bool {
        self.unflushed.iter().any(|id| self.peers[id].connection.has_unsent_handles())
    }

    fn greet(&mut self, id: ConnectionId, hello: Hello) -> io::Result<()> {
        let member = hello.member;
        self.strangers.remove(&id);
        let joined = self.check_handle_room(8).and_then(|()| self.state.join(id, hello));
        let welcome = joined.map(|version| Welcome { version, origin: self.origin });
        let token = self.next_token();
        let peer = self.peers.get_mut(&id).expect("it just spoke");
        peer.connection.queue(&welcome, Vec::new());
        peer.connection.flush()?;
        welcome.map_err(io::Error::other)?;
        if !self.watches.contains_key(&member)
            && let Some(mut watch) = peer.connection.channel().watch_peer()
            && self.poller.watch(&mut watch, token).is_ok()
        {
            self.watches.insert(member, (token, watch));
        }
        Ok(())
    }

    /// Does the I/O that must come before the state machine accepts a request.
    fn prepare(&mut self, id: ConnectionId, request: &Request, handle: Option<Handle>) -> Result<()> {
        match request {
            Request::AddGroupBlock { group, .. } if !self.state.has_group(*group) => {}
            Request::JoinGroup(join) if self.state.needs_page(id, join) => {
                self.check_handle_room(self.handle_limit / 8)?;
                let (page, handle) = create_page(join.page_bytes)?;
                self.handles.insert(page.id, Arc::new(handle));
                self.state.offer_page(page);
            }
            Request::AddBlock(block) | Request::AddGroupBlock { block, .. }
                if !block.is_loan() && !self.state.has_block(block.id) =>
            {
                // Blocks leave room for connections, so that somebody can always connect to release them.
                self.check_handle_room(self.handle_limit / 8)?;
                self.handles.insert(block.id, Arc::new(handle.ok_or_else(|| self.out_of_handles())?));
            }
            Request::StartStager(gpu) => start_stager(&self.space, *gpu, !self.staged_gpus.insert(*gpu))?,
            _ => {}
        }
        Ok(())
    }

    fn check_handle_room(&self, spare: usize) -> Result<()> {
        const OWN_HANDLES: usize = 16;
        let in_use = OWN_HANDLES + self.peers.len() + self.watches.len() + self.handles.len();
        if in_use + spare > self.handle_limit { Err(self.out_of_handles()) } else { Ok(()) }
    }

    fn out_of_handles(&self) -> Error {
        let (blocks, limit) = (self.handles.len(), self.handle_limit);
        error!(
            Limit,
            "the keeper holds {blocks} blocks and is near its limit of {limit} open files. \
             Release exports, or raise `ulimit -Hn` before it starts"
        )
    }

    /// Readers come first: an exporter that waits a moment longer holds nobody up.
    fn apply_effects(&mut self) {
        while let mut effects = self.state.take_effects()
            && !effects.is_empty()
        {
            effects.sort_by_key(|effect| {
                use Reply::{CopyPublished, Published, Swapped};
                matches!(
                    effect,
                    Effect::Reply(_, Ok(Published { .. } | CopyPublished { .. } | Swapped { .. }))
                )
            });
            for effect in effects {
                match effect {
                    Effect::Reply(connection, reply) => self.reply(connection, reply),
                    Effect::CloseHandle(block) => {
                        _ = self.handles.remove(&block).map(|handle| self.closer.send((handle, None)))
                    }
                    Effect::RankGone(group, rank) => {
                        self.handles.get(&group).into_iter().for_each(|page| mark_gone(page, rank))
                    }
                    Effect::Discard(block, chunks) => {
                        _ = self
                            .handles
                            .get(&block)
                            .map(|handle| self.closer.send((handle.clone(), Some(chunks))))
                    }
                }
            }
        }
    }

    /// The state machine knows only a block's size, and some of a host block may have gone back.
    fn measure(&self, usage: &mut BlockUsage) {
        let handle = self.handles.get(&usage.block.id).filter(|_| usage.block.gpu().is_none());
        if let Some(held_bytes) = handle.and_then(|handle| SharedMapping::held_bytes(handle)) {
            usage.held_bytes = held_bytes;
        }
    }

    fn reply(&mut self, id: ConnectionId, mut reply: Result<Reply>) {
        if let Ok(Reply::Usage(blocks)) = &mut reply {
            blocks.iter_mut().for_each(|usage| self.measure(usage));
        }
        let Some(peer) = self.peers.get_mut(&id) else { return };
        let handles = match &reply {
            Ok(Reply::Handles(blocks)) => {
                blocks.iter().filter_map(|block| self.handles.get(block)).cloned().collect()
            }
            _ => Vec::new(),
        };
        peer.connection.queue(&reply, handles);
        peer.mark_answered();
        self.flush(id);
    }

    fn flush(&mut self, id: ConnectionId) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        if peer.connection.flush().is_err() {
            return self.disconnect(id);
        }
        let is_unflushed = !peer.connection.is_flushed();
        let has_changed = if is_unflushed { self.unflushed.insert(id) } else { self.unflushed.remove(&id) };
        if has_changed && self.poller.watch_sends(peer.connection.channel(), id, is_unflushed).is_err() {
            self.disconnect(id);
        }
    }

    fn disconnect(&mut self, id: ConnectionId) {
        self.state.leave(id);
        self.strangers.remove(&id);
        self.unflushed.remove(&id);
        if let Some(member) = self.peers.remove(&id).and_then(|peer| peer.member)
            && self.state.connections_of(member).is_empty()
        {
            self.watches.remove(&member);
        }
    }
}
