//! Asking the keeper what keys stand for, and holding that.
//!
//! The caller's GPU work may take minutes. So while it runs, a reader holds only exported copies. It holds published
//! buffers and loans, whose owners may be waiting to reclaim them, only afterwards, and a collector stops additions
//! only afterwards.

use std::slice;
use std::sync::Arc;

use super::ahead::RequestAhead;
use super::hold::Hold;
use super::pause::{NamedTotal, Pause};
use super::state::Session;
use super::waiter::Waiter;
use crate::ipc::{Collection, Reply, Request, Search, Summary};
use crate::model::{Error, Key, Options, Quoted, Result, Serial, Status, Wait, bail, check_key_count, error};

/// How long a reader whose own work is pending waits for names, before it waits for that work. Its timeout starts
/// only then. After a longer wait, another time slice adds little.
pub(super) const EARLY_WAIT_MS: u64 = 5;

/// What keys stand for.
pub enum Lookup {
    Arrays(Hold),
    /// The key at `index` is a total's. It has a summary if describing it needs no wait.
    Total {
        index: usize,
        serial: Serial,
        summary: Option<Summary>,
    },
}

/// One call's questions to its keeper.
pub struct Finder<'a> {
    pub session: Arc<Session>,
    pub options: &'a Options,
    pub waiter: Waiter<'a>,
    /// For the keys that the call will hold.
    pub ahead: Option<&'a RequestAhead>,
}

impl<'a> Finder<'a> {
    pub fn new(session: Arc<Session>, options: &'a Options, pause: Option<&'a Pause>) -> Self {
        Self { session, options, waiter: Waiter::new(pause), ahead: None }
    }

    /// It holds nothing.
    pub fn look_up(&mut self, keys: &[Key]) -> Result<Lookup> {
        let reply = self.waiter.ask(&self.session, Request::Find(self.search(keys, false)?))?;
        self.interpret(keys, reply, false)
    }

    /// It holds nothing.
    pub fn describe_arrays(&mut self, keys: &[Key]) -> Result<Hold> {
        self.look_up(keys)?.arrays(keys)
    }

    /// For a caller whose work is pending, which may take minutes. It holds only copies that are there or come soon:
    /// the owner of a published buffer could be waiting to reclaim it.
    pub fn hold_copies(&mut self, keys: &[Key]) -> Result<Option<Hold>> {
        self.waiter.withdraw();
        if !self.session.client.speaks_2() {
            return Ok(None);
        }
        if let Some(hold) = self.held_ahead(keys)? {
            return Ok(Some(hold));
        }
        let wait =
            if self.options.wait == Wait::Never { Wait::Never } else { Wait::Milliseconds(EARLY_WAIT_MS) };
        let request = Request::FindCopies(Search { wait, ..self.search(keys, true)? });
        self.copies_from(keys, self.session.client.ask(&request)?)
    }

    /// Begins to hold the keys, if they are all copies that are there. That stops nobody, so it may come before
    /// the caller's work and the target's checks.
    pub fn search_ahead(&self, keys: &[Key]) -> Option<RequestAhead> {
        let search = Search { wait: Wait::Never, ..self.search(keys, true).ok()? };
        RequestAhead::send(&self.session, &Request::FindCopies(search))
    }

    fn held_ahead(&self, keys: &[Key]) -> Result<Option<Hold>> {
        let reply = self.ahead.and_then(|ahead| ahead.take_reply(&self.session));
        reply.map_or(Ok(None), |reply| self.copies_from(keys, reply?))
    }

    fn copies_from(&self, keys: &[Key], reply: Reply) -> Result<Option<Hold>> {
        match reply {
            Reply::NotAllCopies | Reply::Missing { .. } => Ok(None),
            reply => self.interpret(keys, reply, true)?.arrays(keys).map(Some),
        }
    }

    pub fn hold_arrays(&mut self, keys: &[Key]) -> Result<Hold> {
        if let Some(hold) = self.held_ahead(keys)? {
            return Ok(hold);
        }
        let reply = self.waiter.ask(&self.session, Request::Find(self.search(keys, true)?))?;
        self.interpret(keys, reply, true)?.arrays(keys)
    }

    /// The total under a key, for the `call` named. A ticket is taken on trust, which saves asking the keeper.
    pub fn find_total(&mut self, call: &'static str, key: &Key) -> Result<Serial> {
        if let Key::Ticket(ticket) = key {
            return self
                .session
                .client
                .serial_of(ticket)
                .map_err(|cause| cause.within(format_args!("key {key}")));
        }
        match self.look_up_one(call, key)? {
            Lookup::Total { serial, .. } => Ok(serial),
            Lookup::Arrays(_) => bail!(Mismatch, "key {key}: it is an array, not a total"),
        }
    }

    /// As [`look_up`](Self::look_up), for a `call` that may go on to wait on a total.
    pub fn look_up_one(&mut self, call: &'static str, key: &Key) -> Result<Lookup> {
        if let Some((session, serial)) = self.waiter.recall_total(call, key) {
            self.session = session;
            return Ok(Lookup::Total { index: 0, serial, summary: None });
        }
        self.waiter.remember_total(None);
        let found = self.look_up(slice::from_ref(key))?;
        if let Lookup::Total { serial, .. } = found {
            self.waiter.remember_total(Some(NamedTotal {
                call,
                key: key.clone(),
                session: self.session.clone(),
                serial,
            }));
        }
        Ok(found)
    }

    /// Waits for `expected` additions, or with 0 for any. With `hold`, it stops further ones and holds the partials.
    pub fn seal(&mut self, key: &Key, total: Serial, expected: u64, hold: bool) -> Result<(Summary, Hold)> {
        let collection = Collection { expected, wait: self.options.wait, hold };
        match self.ask_of_total(key, Request::Seal { total, collection })? {
            Reply::Sealed { summary, hold: id, partials: exports } => Ok((
                summary,
                Hold {
                    session: self.session.clone(),
                    keys: vec![key.clone()],
                    exports,
                    id: hold.then_some(id),
                },
            )),
            other => Err(other.unexpected()),
        }
    }

    pub fn ask_of_total(&mut self, key: &Key, request: Request) -> Result<Reply> {
        about_total(key, self.waiter.ask(&self.session, request))
    }

    fn search(&self, keys: &[Key], hold: bool) -> Result<Search> {
        check_key_count(keys.len())?;
        let client = &self.session.client;
        let mut references = Vec::with_capacity(keys.len());
        for (index, key) in keys.iter().enumerate() {
            references.push(client.reference(key).map_err(|cause| cause.within(Key::label(keys, index)))?);
        }
        let after = match self.options.after.map(|ticket| client.serial_of(&ticket)) {
            // Every export is later than those of an earlier keeper.
            None | Some(Err(Error { status: Status::KeeperLost, .. })) => 0,
            Some(serial) => serial.map_err(|cause| cause.within("options.after"))?,
        };
        Ok(Search { keys: references, after, wait: self.options.wait, hold })
    }

    fn interpret(&self, keys: &[Key], reply: Reply, hold: bool) -> Result<Lookup> {
        match reply {
            Reply::Exports { hold: id, exports } if exports.len() == keys.len() => Ok(Lookup::Arrays(Hold {
                session: self.session.clone(),
                keys: keys.to_vec(),
                exports,
                id: hold.then_some(id),
            })),
            Reply::IsTotal { index, serial, summary } if index < keys.len() => {
                Ok(Lookup::Total { index, serial, summary })
            }
            Reply::Missing { index } if index < keys.len() => {
                let wanted = if self.options.after.is_some() { "newer export" } else { "export" };
                Err(missing(keys, index, wanted, &self.session.client.space.name, self.options))
            }
            other => Err(other.unexpected()),
        }
    }
}

impl Lookup {
    fn arrays(self, keys: &[Key]) -> Result<Hold> {
        match self {
            Lookup::Arrays(hold) => Ok(hold),
            Lookup::Total { index, .. } => {
                bail!(Mismatch, "{} is a total, not an array. Collect it", Key::label(keys, index))
            }
        }
    }
}

/// Puts the key in the errors of a request about its total.
pub fn about_total(key: &Key, reply: Result<Reply>) -> Result<Reply> {
    match reply.map_err(|cause| cause.within(format_args!("key {key}")))? {
        Reply::Missing { .. } => {
            Err(error!(Gone, "key {key} was released or replaced, or its lifetime ended"))
        }
        reply => Ok(reply),
    }
}

/// `wanted` is what the key should have led to.
pub(super) fn missing(keys: &[Key], index: usize, wanted: &str, space: &str, options: &Options) -> Error {
    let (label, space) = (Key::label(keys, index), Quoted(space));
    let is_garbled = keys[index].resembles_a_ticket();
    let doubt =
        if is_garbled { " looks like a ticket that was garbled or cut short. As a name it" } else { "" };
    match (&keys[index], options.wait) {
        (Key::Ticket(_), _) => error!(Gone, "{label} was released or replaced, or its lifetime ended"),
        (Key::Name(_), Wait::Milliseconds(length)) => {
            error!(Timeout, "{label}{doubt} got no {wanted} in space {space} within {length} ms")
        }
        (Key::Name(_), _) if is_garbled => {
            error!(NotFound, "{label}{doubt} has no {wanted} in space {space}")
        }
        (Key::Name(_), _) => {
            error!(NotFound, "{label} has no {wanted} in space {space}. To wait for one, give a timeout")
        }
    }
}
