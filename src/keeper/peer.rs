//! One connection as the keeper sees it: what it may send, and when.
//!
//! The keeper never waits for a client. It drops one that sends garbage, speaks out of turn, or sends more than any
//! request needs. That guards against faults, not malice: any process of the user can release exports, or use up a
//! limit.

use std::io;

use crate::ipc::{Bounds, Connection, Hello, MAX_KEEP_AWAKES, MemberId, Request};
use crate::model::{MAX_KEYS_IN_CALL, MAX_NAME_BYTES, MAX_OUTLINE_BYTES, Reference};
use crate::os::{Channel, Handle};

const HELLO: Bounds = Bounds { size_bytes: 4096, number_bytes: 64, handles: 0 };
/// The largest is a search for the most names of the greatest length. A ticket takes at most 11 bytes.
const REQUEST: Bounds = Bounds {
    size_bytes: MAX_KEYS_IN_CALL * (MAX_NAME_BYTES + 4),
    number_bytes: MAX_KEYS_IN_CALL * 20,
    handles: 1,
};
/// From protocol 3 on, an outline may be larger.
const REQUEST_3: Bounds = Bounds { size_bytes: MAX_OUTLINE_BYTES + 64, ..REQUEST };

/// What the server must act on.
#[allow(clippy::large_enum_variant, reason = "it is never stored, and a box would slow each notice")]
pub enum Arrival {
    Hello(Hello),
    Notice(Request),
    /// The peer keeps it until [`Peer::take_request`].
    Request,
}

/// A request that has been read, and not yet served.
pub struct Unserved {
    /// `None` if it belongs to a later version.
    pub request: Option<Request>,
    pub handle: Option<Handle>,
    /// Its `Cancel` has come already, and is to be applied right after it.
    pub is_cancelled: bool,
}

pub struct Peer {
    pub connection: Connection,
    /// `None` until it has said hello.
    pub member: Option<MemberId>,
    bounds: Bounds,
    unserved: Option<Unserved>,
    awaits_reply: bool,
    may_cancel: bool,
    keep_awakes_left: u32,
}

pub fn out_of_turn() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a message is out of turn")
}

impl Peer {
    pub fn new(channel: Channel) -> Self {
        let connection = Connection::new(channel);
        Self {
            connection,
            member: None,
            bounds: REQUEST,
            unserved: None,
            awaits_reply: false,
            may_cancel: false,
            keep_awakes_left: 0,
        }
    }

    /// Gives `None` once all that has arrived is read. After an error the peer must be dropped.
    pub fn read(&mut self) -> io::Result<Option<Arrival>> {
        if self.member.is_none() {
            let hello = self.connection.poll_within::<Hello>(HELLO)?;
            self.member = hello.as_ref().map(|hello| hello.member);
            if hello.as_ref().is_some_and(|hello| hello.versions.1 >= 3) {
                self.bounds = REQUEST_3;
            }
            return Ok(hello.map(Arrival::Hello));
        }
        while let Some(request) = self.connection.poll_variant(self.bounds, Request::VARIANTS)? {
            if matches!(request, Some(Request::KeepAwake)) {
                self.keep_awakes_left = self.keep_awakes_left.checked_sub(1).ok_or_else(out_of_turn)?;
                continue;
            }
            let is_cancel = matches!(request, Some(Request::Cancel));
            let is_in_turn = match request {
                _ if is_cancel => self.may_cancel,
                _ if self.awaits_reply || !self.connection.is_flushed() => false,
                // Handles that wait to be read count against every process of the user.
                Some(Request::Handles(_)) => !self.connection.channel().has_unread(),
                _ => true,
            };
            if !is_in_turn {
                return Err(out_of_turn());
            }
            (self.may_cancel, self.keep_awakes_left) = (!is_cancel, MAX_KEEP_AWAKES);
            match (request, &mut self.unserved) {
                (Some(Request::Cancel), Some(unserved)) => unserved.is_cancelled = true,
                // A handle that arrives with a notice belongs to the request behind it.
                (Some(notice), _) if !notice.has_reply() => return Ok(Some(Arrival::Notice(notice))),
                (request, _) => {
                    let handle = self.connection.take_handles().pop();
                    self.unserved = Some(Unserved { request, handle, is_cancelled: false });
                    self.awaits_reply = true;
                    return Ok(Some(Arrival::Request));
                }
            }
        }
        Ok(None)
    }

    /// Whether its unserved request ends a read or a put. The sender may have the result already, and need not stay to hear.
    pub fn has_last_word(&self) -> bool {
        let request = self.unserved.as_ref().and_then(|unserved| unserved.request.as_ref());
        matches!(
            request,
            Some(Request::Commit { .. } | Request::Put { .. } | Request::Release(Reference::Serial(_)))
        )
    }

    pub fn take_request(&mut self) -> Option<Unserved> {
        self.unserved.take()
    }

    /// Its reply is queued, so it may ask again once that is sent.
    pub fn mark_answered(&mut self) {
        self.awaits_reply = false;
    }
}
