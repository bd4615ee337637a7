//! Finishing what calls left undone: requests that give something back, and those whose callers gave up.
//!
//! A read, collection or addition that was given up is undone when a paused keeper wakes. These doubts remain:
//!
//! - An export or release that was sent may still take effect. So may the last step of an addition, or of reading a
//!   loan, if the keeper stops while the data moves.
//! - Ctrl-C doesn't end the wait for a read's last step. If the timeout passes once that step is sent, the read
//!   succeeds and its release follows. Until then another reader can get the export too.
//! - If the process exits before that, the release is lost under a 0.1.0 keeper, and may be for an import in place or
//!   a cluster's keys.
//! - A process that gives up an addition between its start and its fold, and exits before the keeper wakes, counts as
//!   one that died in mid-fold.

use std::time::Duration;

use super::client::KeeperClient;
use super::exchange::Exchange;
use crate::ipc::patience::{Patience, Silence, is_given_up};
use crate::ipc::{Connection, Reply, Request, Tag};
use crate::model::{Result, Status};
use crate::os::sync::lock;

/// How often a thread looks again, if another has the backlog.
const RETRY: Duration = Duration::from_millis(2);

/// A connection that is set aside. It must be used, since the keeper takes a closed one for a death.
pub struct Reservation<'a> {
    client: &'a KeeperClient,
    connection: Connection,
}

impl Reservation<'_> {
    pub fn send(self, request: &Request) -> Result<Reply> {
        self.client.complete(self.client.send(self.connection, request, None)).map(|(reply, _)| reply)
    }
}

impl KeeperClient {
    /// For a request that must arrive. If no connection can be had, as at the open-file limit, it is sent later,
    /// and the call fails all the same.
    pub fn send_or_defer(&self, request: Request) -> Result<Reply> {
        self.complete(self.start_or_defer(request)?).map(|(reply, _)| reply)
    }

    /// The same, but it does not wait for the reply. After a failure nothing was sent.
    pub(super) fn start_or_defer(&self, request: Request) -> Result<Exchange> {
        let refusal = match self.take_connection() {
            Ok(connection) => return Ok(self.send(connection, &request, None)),
            Err(refusal) => refusal,
        };
        if refusal.status != Status::KeeperLost {
            lock(&self.backlog).deferred.push(match request {
                // The caller will hear of a failure, after which nothing may have been released.
                Request::Finish { hold, .. } | Request::Commit { hold, .. } => {
                    Request::Finish { hold, succeeded: false, release: false }
                }
                other => other,
            });
        }
        Err(refusal)
    }

    /// For a request that must not be deferred, since this process could end before it is sent.
    /// A paused keeper admits no new connection, but what is sent on an old one waits for it.
    pub fn reserve(&self) -> Result<Reservation<'_>> {
        Ok(Reservation { client: self, connection: self.take_connection()? })
    }

    /// The same for clean-up, which waits only briefly for a silent keeper, and only once.
    pub fn give_back(&self, request: Request) {
        let mut backlog = lock(&self.backlog);
        if backlog.is_taken || !backlog.abandoned.is_empty() {
            return backlog.deferred.push(request);
        }
        drop(backlog);
        let _ = Patience::BRIEF.during(|| self.send_or_defer(request));
    }

    /// Cancels a request, and undoes it if it was granted first. It waits only briefly for a silent keeper.
    pub(super) fn withdraw(&self, exchange: Exchange) {
        self.abandon(exchange);
        let _ = Patience::BRIEF.during(|| self.await_backlog());
    }

    pub(super) fn has_backlog(&self) -> bool {
        let backlog = lock(&self.backlog);
        backlog.is_taken || !backlog.abandoned.is_empty() || !backlog.deferred.is_empty()
    }

    /// A new request must not overtake those, nor may requests pile up before a paused keeper.
    pub(super) fn await_backlog(&self) -> Result<()> {
        if self.work_on_backlog(Duration::ZERO) {
            return Ok(());
        }
        Silence::default().outlast(|slice| self.work_on_backlog(slice).then_some(()))
    }

    /// Goes on for about `slice`, and says whether nothing waits for the keeper any more.
    pub fn work_on_backlog(&self, slice: Duration) -> bool {
        let mut backlog = lock(&self.backlog);
        if backlog.is_taken {
            drop(backlog);
            std::thread::sleep(slice.min(RETRY));
            return false;
        }
        if backlog.abandoned.is_empty() && backlog.deferred.is_empty() {
            return true;
        }
        let (mut exchanges, mut requests) =
            (std::mem::take(&mut backlog.abandoned), std::mem::take(&mut backlog.deferred));
        backlog.is_taken = true;
        drop(backlog);

        let (mut freed, mut is_silent) = (Vec::new(), false);
        loop {
            let mut exchange = match exchanges.pop() {
                Some(exchange) => exchange,
                None if requests.is_empty() => break,
                None => match Patience::BRIEF.during(|| self.take_connection()) {
                    Ok(connection) => self.send(connection, &requests.remove(0), None),
                    Err(cause) => {
                        is_silent = is_given_up(&cause);
                        break;
                    }
                },
            };
            if !exchange.advance(slice) {
                exchanges.push(exchange);
                break;
            }
            let (grant, reply) = (exchange.grant.clone(), self.conclude(exchange).map(|(reply, _)| reply));
            requests.extend(reply.as_ref().ok().and_then(|reply| grant.undo(reply)));
            // A lost keeper may have passed a slot on first.
            if self.check_alive().is_ok() {
                freed.extend(grant.freed(reply.as_ref().ok()));
            }
        }
        let mut backlog = lock(&self.backlog);
        backlog.is_taken = false;
        backlog.abandoned.append(&mut exchanges);
        backlog.deferred.splice(..0, requests);
        backlog.freed.append(&mut freed);
        backlog.abandoned.is_empty() && !is_silent
    }

    /// The slots that the backlog's replies have freed.
    pub fn take_freed(&self) -> Vec<Tag> {
        std::mem::take(&mut lock(&self.backlog).freed)
    }
}
