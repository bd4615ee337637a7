//! The requests whose reply must wait. A connection has one at most.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::members::ConnectionId;
use super::queues::QueueWaiter;
use super::search::SearchWaiter;
use super::store::NEVER;
use super::totals::TotalWaiter;
use crate::ipc::MemberId;
use crate::model::{Reference, Serial};

pub enum Waiter {
    Search(SearchWaiter),
    Reclaim(Serial),
    Total(TotalWaiter),
    Queue(QueueWaiter),
    /// For something that a `SyncBlocks` could tell this member.
    News(MemberId),
}

impl Waiter {
    fn awaited(&self) -> Awaited {
        match self {
            Waiter::Search(waiter) => Awaited::Name(waiter.awaited_name().to_owned()),
            Waiter::Reclaim(serial) => Awaited::Free(*serial),
            Waiter::Total(waiter) => Awaited::Total(waiter.serial),
            Waiter::Queue(waiter) => match waiter.awaited() {
                Reference::Serial(serial) => Awaited::Queue(serial),
                Reference::Name(name) => Awaited::Name(name),
            },
            Waiter::News(member) => Awaited::News(*member),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaited {
    Name(String),
    Free(Serial),
    Total(Serial),
    Queue(Serial),
    News(MemberId),
}

pub struct Waiting {
    pub connection: ConnectionId,
    pub waiter: Waiter,
    pub deadline_ms: u64,
}

#[derive(Default)]
pub struct Waiters {
    by_connection: HashMap<ConnectionId, Waiting>,
    by_awaited: BTreeMap<Awaited, BTreeSet<ConnectionId>>,
    by_deadline: BTreeSet<(u64, ConnectionId)>,
}

impl Waiters {
    pub fn insert(&mut self, waiting: Waiting) {
        self.by_awaited.entry(waiting.waiter.awaited()).or_default().insert(waiting.connection);
        self.by_deadline.insert((waiting.deadline_ms, waiting.connection));
        self.by_connection.insert(waiting.connection, waiting);
    }

    pub fn take(&mut self, connection: ConnectionId) -> Option<Waiting> {
        let waiting = self.by_connection.remove(&connection)?;
        self.by_deadline.remove(&(waiting.deadline_ms, connection));
        let awaited = waiting.waiter.awaited();
        if let Some(connections) = self.by_awaited.get_mut(&awaited)
            && connections.remove(&connection)
            && connections.is_empty()
        {
            self.by_awaited.remove(&awaited);
        }
        Some(waiting)
    }

    pub fn take_all(&mut self, awaited: &Awaited) -> Vec<Waiting> {
        let Some(connections) = self.by_awaited.remove(awaited) else { return Vec::new() };
        connections.into_iter().filter_map(|connection| self.take(connection)).collect()
    }

    pub fn members_awaiting_news(&self) -> Vec<MemberId> {
        let all = self.by_awaited.range(Awaited::News(MemberId::MIN)..=Awaited::News(MemberId::MAX));
        all.filter_map(|(awaited, _)| if let Awaited::News(member) = awaited { Some(*member) } else { None })
            .collect()
    }

    /// The one whose deadline is first.
    pub fn most_urgent(&self) -> Option<&Waiting> {
        let &(deadline_ms, connection) = self.by_deadline.first()?;
        (deadline_ms != NEVER).then(|| &self.by_connection[&connection])
    }
}
