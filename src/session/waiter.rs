//! How a call waits for other processes: to its timeout, or in slices between which its caller has control.
//!
//! Between slices the caller may be away for long, or call gpuferry itself. So a request that would stop other
//! processes once granted is never left with the keeper. A collector keeps its place by the keeper's short
//! reservation instead, and an adder needs none, since all that wait are let through together. A put or
//! a take says how long it has waited.

use std::sync::Arc;
use std::time::Instant;

use super::exchange::{Exchange, wait_of};
use super::pause::{NamedTotal, Pause, Paused};
use super::recalls::Recalls;
use super::state::Session;
use crate::ipc::patience::Patience;
use crate::ipc::{Collection, Reply, Request};
use crate::model::{Key, Reference, Result, Serial, Status, Wait, bail};

/// One call's waiting. Its requests share one timeout, which starts with the first of them.
pub struct Waiter<'a> {
    pause: Option<&'a Pause>,
    /// Where the last call with this pause stopped. Unless this call takes it up, it is cancelled.
    resumed: Option<Paused>,
    started: Option<Instant>,
    total: Option<NamedTotal>,
}

impl<'a> Waiter<'a> {
    pub fn new(pause: Option<&'a Pause>) -> Self {
        let resumed = pause.and_then(|pause| pause.call().paused.take());
        Self { pause, total: resumed.as_ref().and_then(|it| it.total.clone()), resumed, started: None }
    }

    /// Gives up whatever the paused call may have come to hold. Its timeout runs on.
    pub fn withdraw(&mut self) {
        self.resumed.iter_mut().for_each(Paused::withdraw);
    }

    pub fn recall_total(&self, call: &str, key: &Key) -> Option<(Arc<Session>, Serial)> {
        let total = self.total.as_ref().filter(|total| total.call == call && total.key == *key)?;
        Some((total.session.clone(), total.serial))
    }

    pub fn remember_total(&mut self, total: Option<NamedTotal>) {
        self.total = total;
    }

    /// Waits for the readers of a buffer's publications that were given up.
    pub fn outlast_readers(&mut self, session: &Arc<Session>, recalls: &Recalls, wait: Wait) -> Result<()> {
        if recalls.is_incomplete() {
            self.withdraw();
            session.client.await_backlog()?;
        }
        while let Some(serial) = recalls.oldest() {
            self.ask(session, Request::Reclaim { serial, wait })?;
            recalls.forget(serial);
        }
        Ok(())
    }

    /// Gives the reply, or with a pause perhaps `Pending`.
    pub fn ask(&mut self, session: &Arc<Session>, request: Request) -> Result<Reply> {
        let mut exchange = None;
        if let Some(mut paused) = self.resumed.take().filter(|it| Arc::ptr_eq(&it.session, session)) {
            if is_same_wait(&paused.request, &request) {
                self.started = paused.started;
            }
            exchange = paused.exchange.take_if(|_| paused.request == request);
        }
        let started = *self.started.get_or_insert_with(Instant::now);
        // The caller's own GPU work, which came before, is no part of its timeout.
        Patience::current().counted_from(started).during(|| self.hear(session, request, exchange, started))
    }

    /// `exchange` is the request's, if that was sent in an earlier slice.
    fn hear(
        &mut self,
        session: &Arc<Session>,
        mut request: Request,
        exchange: Option<Exchange>,
        started: Instant,
    ) -> Result<Reply> {
        let client = &session.client;
        let whole = wait_of(&request);
        let left = match whole {
            Wait::Milliseconds(length) => {
                Wait::Milliseconds(length.saturating_sub(started.elapsed().as_millis() as u64))
            }
            other => other,
        };
        set_wait(&mut request, left);
        let Some(pause) = self.pause else { return client.ask(&request) };

        let seals = matches!(request, Request::Seal { collection: Collection { hold: true, .. }, .. });
        let is_on_queue = matches!(request, Request::UseQueue(_));
        let exchange = if client.speaks_2() && !seals && !is_on_queue {
            let mut exchange = exchange.map_or_else(|| client.start(&request, None), Ok)?;
            if exchange.advance(pause.slice) {
                return client.conclude(exchange).map(|(reply, _)| reply);
            }
            if let Err(given_up) = exchange.silence.check_timeout() {
                client.abandon(exchange);
                return Err(given_up);
            }
            match request {
                Request::BeginAddition { .. } => match client.cancel(exchange)? {
                    Reply::Cancelled if Patience::current().is_spent() => {
                        bail!(Timeout, "another process is still collecting the total, and may be paused")
                    }
                    Reply::Cancelled => None,
                    reply => return Ok(reply),
                },
                _ => Some(exchange),
            }
        } else {
            let slice_ms = pause.slice.as_millis() as u64;
            let is_last = matches!(left, Wait::Milliseconds(length) if length <= slice_ms);
            if left != Wait::Never && !is_last {
                set_wait(&mut request, Wait::Milliseconds(slice_ms));
            }
            if let Request::UseQueue(call) = &mut request {
                call.waited_ms = started.elapsed().as_millis() as u64;
            }
            // An old keeper can't be told to stop waiting for another process.
            let may_pause = client.speaks_2() || left != Wait::Never || matches!(request, Request::Find(_));
            match (Patience { may_pause, ..Patience::current() }).during(|| client.ask(&request)) {
                reply if left != Wait::Never && !is_last && has_timed_out(&request, &reply) => None,
                Err(cause) if cause.status == Status::Pending => None,
                reply => return reply,
            }
        };
        set_wait(&mut request, whole);
        let (session, started, total) = (session.clone(), self.started, self.total.take());
        Err(pause.keep(Paused { session, request, exchange, started, total, identity: None }))
    }
}

/// Whether one call could make both requests, as it does when it describes before it holds.
fn is_same_wait(earlier: &Request, later: &Request) -> bool {
    match (earlier, later) {
        (Request::Find(a), Request::Find(b)) => (a.wait, a.after, &a.keys) == (b.wait, b.after, &b.keys),
        (Request::Seal { total: a, collection: x }, Request::Seal { total: b, collection: y }) => {
            (a, x.wait) == (b, y.wait)
        }
        (Request::BeginAddition { total: a, .. }, Request::BeginAddition { total: b, .. }) => a == b,
        (Request::UseQueue(a), Request::UseQueue(b)) => {
            (&a.queue, a.action, a.wait) == (&b.queue, b.action, b.wait)
        }
        _ => earlier == later,
    }
}

fn set_wait(request: &mut Request, wait: Wait) {
    match request {
        Request::Find(search) => search.wait = wait,
        Request::Reclaim { wait: own, .. } => *own = wait,
        Request::Seal { collection, .. } => collection.wait = wait,
        Request::JoinGroup(join) => join.wait = wait,
        Request::UseQueue(call) => call.wait = wait,
        _ => {}
    }
}

fn has_timed_out(request: &Request, reply: &Result<Reply>) -> bool {
    match (request, reply) {
        (Request::Find(search), Ok(Reply::Missing { index })) => {
            matches!(search.keys.get(*index), Some(Reference::Name(_)))
        }
        (Request::UseQueue(call), Ok(Reply::Missing { .. })) => matches!(call.queue, Reference::Name(_)),
        (_, reply) => {
            reply.as_ref().is_err_and(|cause| cause.status == Status::Timeout)
                && !Patience::current().is_spent()
        }
    }
}
