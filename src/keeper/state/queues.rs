//! Queues. A value is a record with no key, which its queue holds.
//!
//! A put keeps its room, and a take its value, under a hold of the store. So whatever ends a hold without a commit,
//! such as a death, gives the room back, or returns the value to the front.
//!
//! Values leave in the order in which their puts ended. Puts whose GPU work is still running never have all of a
//! queue's room between them, so with a capacity of 1 a put waits for that work first. A take holds its value only
//! after its own work.
//!
//! Closing also fails the puts that wait for room. Takers get `Closed` only once no put or take is under way. If a
//! name is repointed, the calls that wait on it go to the new queue. Releasing gives `Gone` to those that wait on the
//! ticket, and a put under way may succeed, its value ending with the others. A 0.1.0 process sees a queue as an
//! array of bytes, which it can release but not read.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::store::Store;
use crate::ipc::{Export, HoldId, ListedQueue, MemberId, QueueAction, QueueCall, Reply, Tag};
use crate::model::{MAX_VALUES_IN_QUEUE, Reference, Result, Serial, bail, error};

#[derive(Default)]
pub struct Queue {
    capacity: Option<u64>,
    /// Serials grow, so the first is the oldest, even if it has come back.
    waiting: BTreeSet<Serial>,
    being_taken: BTreeSet<Serial>,
    /// The puts under way, and those of them that were early.
    puts: u64,
    early_puts: u64,
    is_closed: bool,
}

impl Queue {
    pub fn values(&self) -> impl Iterator<Item = Serial> {
        self.being_taken.iter().chain(&self.waiting).copied()
    }

    pub fn listed(&self) -> ListedQueue {
        ListedQueue { depth: self.depth(), capacity: self.capacity, is_closed: self.is_closed }
    }

    fn depth(&self) -> u64 {
        (self.waiting.len() + self.being_taken.len()) as u64
    }

    fn is_full(&self) -> bool {
        self.capacity.is_some_and(|capacity| self.depth() + self.puts >= capacity)
    }
}

/// What a hold stands for.
#[derive(Clone, Copy)]
enum UnderWay {
    Put { is_early: bool },
    Take(Serial),
}

pub struct QueueWaiter {
    call: QueueCall,
    /// What its key stood for at the last attempt.
    serial: Option<Serial>,
    /// It can be before the keeper's start.
    pub since_ms: i128,
}

impl QueueWaiter {
    pub fn new(call: QueueCall, now_ms: u64) -> Self {
        Self { since_ms: i128::from(now_ms) - i128::from(call.waited_ms), call, serial: None }
    }

    /// For one that has had no answer: its queue, or until that is there, its key.
    pub fn awaited(&self) -> Reference {
        self.serial.map_or_else(|| self.call.queue.clone(), Reference::Serial)
    }

    /// The answer for when time is up.
    pub fn timed_out(&self) -> Result<Reply> {
        match (self.serial, self.call.action) {
            (None, _) => Ok(Reply::Missing { index: 0 }),
            (_, QueueAction::Take) => bail!(Timeout, "the queue had no value to take in time"),
            _ => bail!(Timeout, "the queue is full, and no value was taken in time"),
        }
    }
}

#[derive(Default)]
pub struct Queues {
    by_serial: BTreeMap<Serial, Queue>,
    under_way: HashMap<MemberId, HashMap<HoldId, (Serial, UnderWay)>>,
    changed: BTreeSet<Serial>,
}

impl Queues {
    pub fn get(&self, serial: Serial) -> Option<&Queue> {
        self.by_serial.get(&serial)
    }

    pub fn insert(&mut self, store: &mut Store, serial: Serial, capacity: Option<u64>) {
        store.record_mut(serial).is_queue = true;
        self.by_serial.insert(serial, Queue { capacity, ..Queue::default() });
    }

    /// If `serial` is a queue, it ends with its key. Those who are taking its values have their own holds.
    pub fn remove(&mut self, store: &mut Store, serial: Serial) {
        if let Some(queue) = self.by_serial.remove(&serial) {
            queue.values().for_each(|value| store.end_hold(value));
            self.changed.insert(serial);
        }
    }

    /// A queue whose waiters must all be tried again.
    pub fn next_changed(&mut self) -> Option<Serial> {
        self.changed.pop_first()
    }

    /// Gives `None` if the call must wait.
    pub fn attempt(
        &mut self,
        store: &mut Store,
        member: MemberId,
        waiter: &mut QueueWaiter,
    ) -> Result<Option<Reply>> {
        waiter.serial = store.resolve(&waiter.call.queue, 0);
        let Some(serial) = waiter.serial else {
            let may_come = matches!(waiter.call.queue, Reference::Name(_));
            return Ok((!may_come).then_some(Reply::Missing { index: 0 }));
        };
        let queue = self.by_serial.get_mut(&serial).ok_or_else(|| error!(Mismatch, "it is not a queue"))?;
        let (hold, begun, reply) = match waiter.call.action {
            QueueAction::Close => {
                queue.is_closed = true;
                self.changed.insert(serial);
                return Ok(Some(Reply::Done));
            }
            QueueAction::Take => {
                let Some(value) = queue.waiting.pop_first() else {
                    if queue.is_closed && queue.depth() + queue.puts == 0 {
                        bail!(Closed, "the queue is closed, and all of its values were taken");
                    }
                    return Ok(None);
                };
                queue.being_taken.insert(value);
                let (hold, mut exports) = store.hand_out(member, vec![value], true);
                (
                    hold,
                    UnderWay::Take(value),
                    Reply::Taken { hold, queue: serial, export: exports.remove(0).1 },
                )
            }
            action @ (QueueAction::Reserve | QueueAction::ReserveEarly) => {
                let is_early = action == QueueAction::ReserveEarly;
                if queue.is_closed {
                    bail!(Closed, "the queue is closed, so it takes no more values");
                }
                if is_early && queue.capacity.is_some_and(|capacity| queue.early_puts + 1 >= capacity) {
                    return Ok(Some(Reply::NotYet));
                }
                if queue.is_full() {
                    return Ok(None);
                }
                if queue.depth() + queue.puts >= MAX_VALUES_IN_QUEUE {
                    bail!(
                        Limit,
                        "the queue has {MAX_VALUES_IN_QUEUE} values, which is the limit. Take some, or give it a \
                         capacity so that puts wait"
                    );
                }
                queue.puts += 1;
                queue.early_puts += u64::from(is_early);
                let (hold, _) = store.hand_out(member, Vec::new(), true);
                let (freed, read_on) = (store.take_freed(member), store.members.read_on(member));
                (hold, UnderWay::Put { is_early }, Reply::Room { hold, freed, read_on })
            }
        };
        self.under_way.entry(member).or_default().insert(hold, (serial, begun));
        Ok(Some(reply))
    }

    /// The queue in which a hold keeps room, if it does. That queue may have ended.
    pub fn room_of(&self, member: MemberId, hold: HoldId) -> Option<Serial> {
        match self.under_way.get(&member)?.get(&hold)? {
            (serial, UnderWay::Put { .. }) => Some(*serial),
            (_, UnderWay::Take(_)) => None,
        }
    }

    /// Puts a value in the room that a hold keeps. One whose queue was released meanwhile goes the same way.
    pub fn put(
        &mut self,
        store: &mut Store,
        (member, hold): (MemberId, HoldId),
        export: Export,
        tag: Tag,
    ) -> Result<()> {
        let serial =
            self.room_of(member, hold).ok_or_else(|| error!(InternalError, "the put has no room"))?;
        self.finish(store, member, hold, false);
        store.finish(member, hold, false)?;
        let value = store.insert_held(member, export, tag).inspect_err(|_| store.free_tag(member, tag))?;
        store.record_mut(value).is_copy = true;
        match self.by_serial.get_mut(&serial) {
            Some(queue) => _ = queue.waiting.insert(value),
            None => store.end_hold(value),
        }
        Ok(())
    }

    /// Ends the put or take that came with a hold, if one did. Only if a taker `succeeded` does its value leave.
    pub fn finish(&mut self, store: &mut Store, member: MemberId, hold: HoldId, succeeded: bool) {
        let begun = self.under_way.get_mut(&member).and_then(|own| own.remove(&hold));
        let Some((serial, begun)) = begun else { return };
        let Some(queue) = self.by_serial.get_mut(&serial) else { return };
        match begun {
            UnderWay::Put { is_early } => {
                queue.puts -= 1;
                queue.early_puts -= u64::from(is_early);
            }
            UnderWay::Take(value) => {
                queue.being_taken.remove(&value);
                if succeeded { store.end_hold(value) } else { _ = queue.waiting.insert(value) }
            }
        }
        self.changed.insert(serial);
    }

    /// All that a member had begun when it left has failed.
    pub fn clean_up_after(&mut self, store: &mut Store, member: MemberId) {
        let holds = Vec::from_iter(self.under_way.get(&member).into_iter().flat_map(HashMap::keys).copied());
        holds.into_iter().for_each(|hold| self.finish(store, member, hold, false));
        self.under_way.remove(&member);
    }
}
