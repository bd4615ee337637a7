//! Asking the keeper before a tree is looked through, which takes about as long as the keeper does to wake.
//!
//! Nothing here waits or fails. If a request can't be sent at once, the call makes it in its own time.

use std::sync::{Arc, Mutex};

use super::client::KeeperClient;
use super::exchange::Exchange;
use super::state::Session;
use crate::ipc::{Reply, Request, Search};
use crate::model::Result;
use crate::os::sync::lock;

/// A smaller tree is looked through too quickly to hide a request behind.
pub const MIN_LEAVES_TO_ASK_AHEAD: usize = 32;

/// A search for exported copies that is under way. Dropping it lets go of what no call has taken.
pub struct SearchAhead {
    session: Arc<Session>,
    exchange: Mutex<Option<Exchange>>,
}

impl SearchAhead {
    /// Holding copies stops nobody, so the search may come before the caller's work and the target's checks.
    pub(super) fn start(session: &Arc<Session>, search: Search) -> Option<Self> {
        let exchange = session.client.start_at_once(&Request::FindCopies(search))?;
        Some(Self { session: session.clone(), exchange: Some(exchange).into() })
    }

    /// Only the first call gets it, and only from the keeper that it would have asked.
    pub(super) fn take_reply(&self, session: &Arc<Session>) -> Option<Result<Reply>> {
        let exchange = lock(&self.exchange).take_if(|_| Arc::ptr_eq(&self.session, session))?;
        Some(session.client.complete(exchange).map(|(reply, _)| reply))
    }
}

impl Drop for SearchAhead {
    fn drop(&mut self) {
        let exchange = lock(&self.exchange).take();
        exchange.into_iter().for_each(|exchange| self.session.client.withdraw(exchange));
    }
}

impl KeeperClient {
    /// Asks which slots are free. The reply joins the backlog, which the next request waits for.
    /// An export that has room already still finds the keeper awake.
    pub fn sync_ahead(&self) {
        let exchange = self.start_at_once(&Request::SyncBlocks { retired: Vec::new(), mapped: Vec::new() });
        lock(&self.backlog).abandoned.extend(exchange);
    }

    fn start_at_once(&self, request: &Request) -> Option<Exchange> {
        if !self.speaks_2() || self.is_lost() || self.has_backlog() {
            return None;
        }
        let connection = lock(&self.idle).pop()?;
        Some(self.send(connection, request, None))
    }
}
