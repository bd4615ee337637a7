//! Asking the keeper before a tree is looked through, which takes about as long as the keeper does to wake.
//!
//! Sending never waits or fails. If a request can't be sent at once, the call makes it in its own time.

use std::sync::{Arc, Mutex};

use super::exchange::Exchange;
use super::state::Session;
use crate::ipc::{Reply, Request};
use crate::model::Result;
use crate::os::Uninherited;
use crate::os::sync::lock;

/// A smaller tree is looked through too quickly to hide a request behind.
pub const MIN_LEAVES_TO_ASK_AHEAD: usize = 32;

/// A request whose reply a call has yet to take. If none does, dropping it waits for the keeper to undo it.
pub struct RequestAhead(Uninherited<Sent>);

struct Sent {
    session: Arc<Session>,
    exchange: Mutex<Option<Exchange>>,
}

impl RequestAhead {
    pub(super) fn send(session: &Arc<Session>, request: &Request) -> Option<Self> {
        let client = &session.client;
        if !client.speaks_2() || client.is_lost() || client.has_backlog() {
            return None;
        }
        let connection = lock(&client.idle).pop()?;
        let exchange = Some(client.send(connection, request, None)).into();
        Some(Self(Uninherited::new(Sent { session: session.clone(), exchange })))
    }

    /// Only the first call gets it, and only from the keeper that it would have asked.
    pub(super) fn take_reply(&self, session: &Arc<Session>) -> Option<Result<Reply>> {
        let sent = self.0.get().filter(|sent| Arc::ptr_eq(&sent.session, session))?;
        let exchange = lock(&sent.exchange).take()?;
        Some(session.client.complete(exchange).map(|(reply, _)| reply))
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        let Some(exchange) = lock(&self.exchange).take() else { return };
        self.session.client.withdraw(exchange);
        self.session.free(&self.session.client.take_freed());
    }
}

impl Session {
    /// Asks which slots are free, since the size that the export needs is not yet known.
    pub fn sync_ahead(self: &Arc<Self>) -> Option<RequestAhead> {
        RequestAhead::send(self, &Request::SyncBlocks { retired: Vec::new(), mapped: Vec::new() })
    }

    /// Returns those slots to the pool.
    pub fn finish_sync(self: &Arc<Self>, ahead: &RequestAhead) -> Result<()> {
        match ahead.take_reply(self).transpose()? {
            Some(Reply::BlocksSynced { freed, .. }) => self.free(&freed),
            Some(other) => return Err(other.unexpected()),
            None => {}
        }
        Ok(())
    }
}
