//! The requests that change a space at once: publishing, swapping a partial in, and releasing.
//!
//! Making one again is not the same as making it once. So a call that is paused keeps it, and resumes that alone.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::exchange::{Exchange, Grant};
use super::pause::{Pause, Paused};
use super::recalls::Recalls;
use super::slots::Slots;
use super::state::Session;
use crate::ipc::patience::{Patience, is_given_up, last_chance, pending};
use crate::ipc::{Export, Publication, Reply, Request};
use crate::model::{
    Arithmetic, Error, Key, Lifetime, Options, Reference, Result, Serial, Status, Ticket, error,
};
use crate::os::sync::lock;

/// What is being published.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    Copy,
    /// Its owner may wait to reclaim it.
    Buffer(&'a Recalls),
    Total(Arithmetic),
    /// With its capacity.
    Queue(Option<u64>),
}

/// One call's last step.
#[derive(Clone, Copy)]
pub struct Handover<'a> {
    /// With what tells the call from another.
    pause: Option<(&'a Pause, u64)>,
}

impl<'a> Handover<'a> {
    pub fn new(pause: Option<&'a Pause>, arguments: impl Hash) -> Self {
        let identify = |pause| {
            let mut hasher = fnv::FnvHasher::default();
            arguments.hash(&mut hasher);
            (pause, hasher.finish())
        };
        Self { pause: pause.map(identify) }
    }

    /// The reply, if the call had got so far before it was paused.
    pub fn resume(self) -> Option<(Arc<Session>, Result<Reply>)> {
        let (pause, identity) = self.pause?;
        let mut paused = pause.call().paused.take_if(|paused| paused.identity == Some(identity))?;
        let reply = self.hear(&paused.session, paused.request.clone(), paused.exchange.take()?);
        Some((paused.session.clone(), reply))
    }

    /// The same for a publication.
    pub fn resume_publishing(self) -> Option<Result<Ticket>> {
        self.resume().map(|(session, reply)| session.ticket_from(reply?))
    }

    /// Sends a request, and takes back any slot that it hands over if that is refused.
    pub fn ask(self, session: &Arc<Session>, request: Request, buffer: Option<&Recalls>) -> Result<Reply> {
        self.pause.inspect(|(pause, _)| pause.cancel_other());
        let tag = request.handed_over();
        let started = last_chance().and_then(|()| session.client.start(&request, None));
        let mut exchange = started.inspect_err(|_| session.free(tag.as_slice()))?;
        if let Some((tag, recalls)) = tag.zip(buffer) {
            exchange.grant = Grant::Buffer(tag, recalls.clone());
        }
        self.hear(session, request, exchange)
    }

    fn hear(self, session: &Arc<Session>, request: Request, mut exchange: Exchange) -> Result<Reply> {
        let heard = match self.pause {
            Some((pause, _)) if exchange.advance(pause.slice) => Ok(()),
            // Nothing takes an addition back, so the keeper must not count it while its caller is away.
            Some(_) if matches!(request, Request::SwapPartial { .. }) => {
                exchange.cancel();
                exchange.outlast()
            }
            Some(_) => exchange.silence.check_timeout().and(Err(pending())),
            None => exchange.outlast(),
        };
        if let Err(cause) = heard {
            return Err(self.leave(session, request, exchange, cause));
        }
        let (grant, reply) =
            (exchange.grant.clone(), session.client.conclude(exchange).map(|(reply, _)| reply));
        // A lost keeper may have passed the slot on first.
        if !reply.as_ref().is_err_and(|cause| cause.status == Status::KeeperLost) {
            session.free(&grant.freed(reply.as_ref().ok()));
        }
        reply
    }

    /// Keeps the call's place if it is only pending, and else gives the request up.
    fn leave(self, session: &Arc<Session>, request: Request, exchange: Exchange, cause: Error) -> Error {
        let Some((pause, identity)) = self.pause.filter(|_| cause.status == Status::Pending) else {
            session.client.abandon(exchange);
            return error!(Timeout, "{cause}. The request was sent, and may still take effect");
        };
        let (session, exchange, identity) = (session.clone(), Some(exchange), Some(identity));
        pause.keep(Paused { session, request, exchange, identity, started: None, total: None })
    }
}

impl Session {
    /// The slots are kept from the pool until the export has been released and read.
    pub fn publish(
        self: &Arc<Self>,
        name: Option<String>,
        export: Export,
        content: Content,
        slots: Slots,
        options: &Options,
        handover: Handover,
    ) -> Result<Ticket> {
        let tag = self.keep_until_freed(slots);
        let lifetime =
            options.lifetime.unwrap_or(if name.is_some() { Lifetime::Kept } else { Lifetime::Space });
        let total = if let Content::Total(arithmetic) = content { Some(arithmetic) } else { None };
        let publication =
            Publication { export, total, name, may_replace: !options.no_replace, lifetime, tag };
        let request = match content {
            Content::Copy if self.client.speaks_2() => Request::PublishCopy(publication),
            Content::Queue(capacity) => Request::NewQueue { publication, capacity },
            _ => Request::Publish(publication),
        };
        let buffer = if let Content::Buffer(recalls) = content { Some(recalls) } else { None };
        self.ticket_from(handover.ask(self, request, buffer)?)
    }

    fn ticket_from(&self, reply: Reply) -> Result<Ticket> {
        match reply {
            Reply::Published { serial, .. } => Ok(self.ticket(serial)),
            Reply::CopyPublished { serial, read_on, .. } => {
                *lock(&self.read_on) = read_on;
                Ok(self.ticket(serial))
            }
            other => Err(other.unexpected()),
        }
    }

    /// It succeeds if the key is already gone.
    pub fn release(self: &Arc<Self>, key: &Key, pause: Option<&Pause>) -> Result<()> {
        let handover = Handover::new(pause, ("release", key));
        let reply = match (handover.resume(), self.client.reference(key)) {
            (Some((_, reply)), _) => reply,
            (None, Ok(reference)) => handover.ask(self, Request::Release(reference), None),
            (None, Err(refusal)) if refusal.status == Status::KeeperLost => return Ok(()),
            (None, Err(refusal)) => Err(refusal.within(key)),
        };
        reply.map(drop)
    }

    /// Until the keeper has answered, another reader can get there first. So only a timeout ends the wait. The result
    /// is whole even then, and the releases follow. Only a lost keeper can refuse, and its exports went with it.
    pub fn release_after_read(&self, serials: impl Iterator<Item = Serial>) {
        let mut has_timed_out = false;
        (Patience { may_pause: false, ..Patience::current() }).during(|| {
            for request in serials.map(|serial| Request::Release(Reference::Serial(serial))) {
                match has_timed_out {
                    true => self.client.give_back(request),
                    false => {
                        has_timed_out = self.client.send_or_defer(request).is_err_and(|it| is_given_up(&it))
                    }
                }
            }
        });
    }
}
