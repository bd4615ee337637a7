//! Asking the keeper for room in a queue, or for its oldest value.
//!
//! A put and a take each cost one request, which is answered while the caller's GPU work runs, and one notice.

use std::slice;
use std::sync::Arc;

use super::hold::Hold;
use super::lookup::{EARLY_WAIT_MS, Finder, missing};
use super::slots::Slots;
use super::state::Session;
use crate::ipc::patience::{Patience, last_chance};
use crate::ipc::{Export, HoldId, QueueAction, QueueCall, Reply, Request};
use crate::model::{Key, Result, Status, Wait};
use crate::os;
use crate::os::sync::lock;

/// Room for one value in a queue. Dropping it gives the room back.
pub struct Room {
    session: Arc<Session>,
    /// `None` once it is filled.
    hold: Option<HoldId>,
}

impl Finder<'_> {
    pub fn reserve_room(&mut self, key: &Key) -> Result<Room> {
        let reply = self.ask_of_queue(key, QueueAction::Reserve)?;
        self.room_from(reply)
    }

    /// For a caller whose work is pending. It gives only room that is there or comes soon, and that others can spare.
    pub fn reserve_room_early(&mut self, key: &Key) -> Result<Option<Room>> {
        self.waiter.withdraw();
        let wait =
            if self.options.wait == Wait::Never { Wait::Never } else { Wait::Milliseconds(EARLY_WAIT_MS) };
        match self.session.client.ask(&self.queue_request(key, QueueAction::ReserveEarly, wait)?) {
            Ok(Reply::NotYet | Reply::Missing { .. }) => Ok(None),
            Ok(reply) => self.room_from(reply).map(Some),
            Err(cause) if cause.status == Status::Timeout && !Patience::current().is_spent() => Ok(None),
            Err(cause) => Err(cause.within(format_args!("key {key}"))),
        }
    }

    /// The hold's commit takes the value out of the queue. It stands under the queue's serial.
    pub fn hold_oldest(&mut self, key: &Key) -> Result<Hold> {
        match self.ask_of_queue(key, QueueAction::Take)? {
            Reply::Taken { hold, queue, export } => Ok(Hold {
                session: self.session.clone(),
                keys: vec![key.clone()],
                exports: vec![(queue, export)],
                id: Some(hold),
            }),
            other => Err(other.unexpected()),
        }
    }

    pub fn close_queue(&mut self, key: &Key) -> Result<()> {
        self.ask_of_queue(key, QueueAction::Close).map(drop)
    }

    fn ask_of_queue(&mut self, key: &Key, action: QueueAction) -> Result<Reply> {
        let request = self.queue_request(key, action, self.options.wait)?;
        match self.waiter.ask(&self.session, request).map_err(|it| it.within(format_args!("key {key}")))? {
            Reply::Missing { .. } => {
                Err(missing(slice::from_ref(key), 0, "queue", &self.session.client.space.name, self.options))
            }
            reply => Ok(reply),
        }
    }

    fn queue_request(&self, key: &Key, action: QueueAction, wait: Wait) -> Result<Request> {
        let queue = self.session.client.reference(key).map_err(|it| it.within(format_args!("key {key}")))?;
        Ok(Request::UseQueue(QueueCall { queue, action, wait, waited_ms: 0 }))
    }

    fn room_from(&self, reply: Reply) -> Result<Room> {
        let Reply::Room { hold, freed, read_on } = reply else { return Err(reply.unexpected()) };
        self.session.free(&freed);
        *lock(&self.session.read_on) = read_on;
        Ok(Room { session: self.session.clone(), hold: Some(hold) })
    }
}

impl Room {
    /// The last step of a put. The slots are kept from the pool until the value has been taken.
    pub fn fill(mut self, export: Export, slots: Slots) -> Result<()> {
        last_chance()?;
        let reservation = self.session.client.reserve()?;
        let (hold, tag) =
            (self.hold.take().expect("it is filled once"), self.session.keep_until_freed(slots));
        let request = Request::Put { hold, export, tag, wants_reply: !os::SENDS_ARRIVE_IN_ORDER };
        // A call that is made again would put the value twice.
        match (Patience { may_pause: false, ..Patience::current() }).during(|| reservation.send(&request)) {
            // It was sent, and so will take effect.
            Err(cause) if cause.status == Status::Timeout => Ok(()),
            sent => sent.map(drop),
        }
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        if let Some(hold) = self.hold {
            self.session.client.give_back(Request::Finish { hold, succeeded: false, release: false });
        }
    }
}
