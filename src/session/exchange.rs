//! A request that has been started, and not yet answered.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::recalls::Recalls;
use crate::ipc::patience::Silence;
use crate::ipc::{Connection, GroupId, Outcome, PartialId, Reply, Request, Tag};
use crate::model::{BlockId, OutlineId, Reference, Result, Serial, Wait};
use crate::os::Handle;

/// It must be brought to its end or abandoned, since the keeper takes a closed connection for a death.
pub struct Exchange {
    pub connection: Connection,
    pub silence: Silence,
    pub grant: Grant,
    has_reply: bool,
    cancel: Cancel,
    outcome: Option<io::Result<Result<Reply>>>,
}

#[derive(PartialEq)]
enum Cancel {
    No,
    Wanted,
    Queued,
}

/// What a request can leave behind if nobody waits for its reply.
#[derive(Clone)]
pub enum Grant {
    Nothing,
    Hold,
    Addition(Serial, PartialId),
    Block(BlockId),
    Adoption,
    Outline(OutlineId),
    Rank,
    GroupBlock(GroupId, BlockId),
    /// A copy, or an addition, stays if it was counted. Its slot comes back if not.
    Slot(Tag),
    /// The same, but its owner doesn't know that it must leave the memory alone.
    Buffer(Tag, Recalls),
}

impl Exchange {
    /// It sends what it can without waiting.
    pub fn start(mut connection: Connection, request: &Request, handle: Option<Handle>) -> Self {
        connection.queue(request, Vec::from_iter(handle.map(Arc::new)));
        let outcome = connection.flush().err().map(Err);
        let mut silence = Silence::default();
        silence.is_expected = wait_of(request) != Wait::Never || *request == Request::AwaitChange;
        let (grant, has_reply) = (Grant::of(request), request.has_reply());
        Self { connection, silence, grant, has_reply, cancel: Cancel::No, outcome }
    }

    /// It needs protocol 2. The reply is then `Cancelled`, unless another came first.
    pub fn cancel(&mut self) {
        if self.cancel == Cancel::No && self.has_reply && self.outcome.is_none() {
            self.cancel = Cancel::Wanted;
            self.advance(Duration::ZERO);
        }
    }

    /// Goes on for at most `slice`, and says whether it has ended.
    pub fn advance(&mut self, slice: Duration) -> bool {
        let mut silence = std::mem::take(&mut self.silence);
        let has_ended = silence.spend(slice, |slice| self.step(slice));
        self.silence = silence;
        has_ended
    }

    /// Goes on until it has ended, or the caller's patience has.
    pub fn outlast(&mut self) -> Result<()> {
        let mut silence = std::mem::take(&mut self.silence);
        let outcome = silence.outlast(|slice| self.step(slice).then_some(()));
        self.silence = silence;
        outcome
    }

    fn step(&mut self, slice: Duration) -> bool {
        if self.outcome.is_none() {
            self.outcome = self.send_and_receive(slice).transpose();
        }
        self.outcome.is_some()
    }

    fn send_and_receive(&mut self, slice: Duration) -> io::Result<Option<Result<Reply>>> {
        if self.cancel == Cancel::Wanted && self.connection.flush_within(slice)? {
            self.connection.queue(&Request::Cancel, Vec::new());
            self.cancel = Cancel::Queued;
        }
        match self.cancel != Cancel::Wanted && self.connection.flush_within(slice)? {
            false => Ok(None),
            true if self.has_reply => self.connection.receive_within(slice),
            true => Ok(Some(Ok(Reply::Done))),
        }
    }

    /// Once it has ended.
    pub fn into_outcome(self) -> (Connection, io::Result<Result<Reply>>) {
        (self.connection, self.outcome.expect("the exchange has ended"))
    }
}

impl Grant {
    fn of(request: &Request) -> Self {
        match request {
            Request::Find(search) | Request::FindCopies(search) if search.hold => Grant::Hold,
            Request::Seal { collection, .. } if collection.hold => Grant::Hold,
            Request::UseQueue(_) => Grant::Hold,
            Request::BeginAddition { total, addition } => Grant::Addition(*total, addition.partial),
            Request::AddBlock(block) => Grant::Block(block.id),
            Request::AddOutline(id, _) => Grant::Outline(*id),
            Request::AdoptBlock { .. } => Grant::Adoption,
            Request::JoinGroup(_) => Grant::Rank,
            Request::AddGroupBlock { group, block } => Grant::GroupBlock(*group, block.id),
            other => other.handed_over().map_or(Grant::Nothing, Grant::Slot),
        }
    }

    /// The request that takes back what `reply` granted.
    pub fn undo(&self, reply: &Reply) -> Option<Request> {
        Some(match (self, reply) {
            (Grant::Hold, &(Reply::Exports { hold, .. } | Reply::Sealed { hold, .. }))
            | (Grant::Hold, &(Reply::Room { hold, .. } | Reply::Taken { hold, .. })) => {
                Request::Finish { hold, succeeded: false, release: false }
            }
            (&Grant::Addition(total, partial), Reply::Begun { .. }) => {
                Request::EndAddition { total, partial, outcome: Outcome::Untouched }
            }
            (&Grant::Block(id), Reply::Done) => Request::SyncBlocks { retired: vec![id], mapped: Vec::new() },
            (&Grant::Outline(id), Reply::Done) => Request::DropOutline(id),
            (Grant::Adoption, Reply::Adopted(start)) => {
                Request::SyncBlocks { retired: vec![start.block.id], mapped: Vec::new() }
            }
            (Grant::Rank, Reply::Joined { rank, roster }) => {
                Request::LeaveGroup { group: roster.page.id, rank: *rank }
            }
            (&Grant::GroupBlock(group, id), Reply::Done) => {
                Request::DropGroupBlocks { group, blocks: vec![id] }
            }
            (Grant::Buffer(_, recalls), &Reply::Published { serial, .. }) => {
                recalls.add(serial);
                Request::Release(Reference::Serial(serial))
            }
            _ => return None,
        })
    }

    /// The slots that are free once `reply` has come.
    pub fn freed(&self, reply: Option<&Reply>) -> Vec<Tag> {
        use Reply::*;
        match (self, reply) {
            (_, Some(Published { freed, .. } | CopyPublished { freed, .. }))
            | (_, Some(Swapped { freed } | BlocksSynced { freed, .. } | Room { freed, .. })) => freed.clone(),
            (Grant::Slot(tag) | Grant::Buffer(tag, _), _) => vec![*tag],
            _ => Vec::new(),
        }
    }
}

/// How long the keeper is asked to wait.
pub fn wait_of(request: &Request) -> Wait {
    match request {
        Request::Find(search) | Request::FindCopies(search) => search.wait,
        Request::Reclaim { wait, .. } => *wait,
        Request::Seal { collection, .. } => collection.wait,
        Request::JoinGroup(join) => join.wait,
        Request::UseQueue(call) => call.wait,
        _ => Wait::Never,
    }
}
