//! Totals. Each process folds into partials of its own. It either folds in place, and tells the keeper before
//! and after, or folds into spare memory and swaps that in. So the keeper knows when the partials hold whole
//! additions only, and when one was left half done.
//!
//! An addition goes by a swap if the caller's GPU work is still running, so that it holds up nobody meanwhile, and
//! folds again if a collector took the partial first. It waits for that work and folds in place if its partial is
//! over 256 MiB or on the host, if there is no room for a spare, if the array has strides or the other order, or if
//! the keeper speaks only protocol 1. One that fails before its fold begins leaves the total whole.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::store::{NEVER, Store};
use super::total::{Partial, PartialKey, Total};
use crate::ipc::{
    Addition, Collection, Export, HoldId, MemberId, Outcome, PartialId, Reply, Request, Revision, STALL_MS,
    Tag, stalled,
};
use crate::model::{Arithmetic, Error, Reference, Result, Serial, Wait, bail, error};

const MISSING: Reply = Reply::Missing { index: 0 };

pub enum TotalRequest {
    Begin(Addition),
    Seal(Collection),
}

/// A request that may have to wait for its turn.
pub struct TotalWaiter {
    pub serial: Serial,
    request: TotalRequest,
    deadline_ms: u64,
    busy_since_ms: Option<u64>,
}

impl TotalWaiter {
    pub fn new(store: &Store, serial: Serial, request: TotalRequest) -> Self {
        let wait = if let TotalRequest::Seal(collection) = &request { collection.wait } else { Wait::Never };
        Self { serial, request, deadline_ms: store.deadline_ms(wait), busy_since_ms: None }
    }

    /// The least goes first: collectors, and then whoever has waited longest, so that nobody starves.
    pub fn rank(&self) -> (bool, Option<u64>) {
        (matches!(self.request, TotalRequest::Begin(_)), self.busy_since_ms)
    }
}

/// An addition that was folded with `base`, into `export`.
pub struct Swap {
    pub addition: Addition,
    pub base: Option<Revision>,
    pub export: Export,
    pub tag: Tag,
}

pub enum Progress {
    Answered(Reply),
    /// Try again when the total changes, or at this time.
    WaitsUntil(u64),
}

enum Verdict {
    Reply(Reply),
    /// Wait, as long as the caller allows, for additions that have not begun. The error is for when time is
    /// up.
    TooFew(Error),
    /// Wait for another process to finish what it has begun.
    Busy,
}

/// What a member has begun and not ended.
#[derive(Default)]
struct Unfinished {
    additions: HashSet<(Serial, PartialId)>,
    seals: HashMap<HoldId, Serial>,
}

#[derive(Default)]
pub struct Totals {
    by_serial: BTreeMap<Serial, Total>,
    unfinished: HashMap<MemberId, Unfinished>,
    changed: BTreeSet<Serial>,
}

impl Totals {
    pub fn get(&self, serial: Serial) -> Option<&Total> {
        self.by_serial.get(&serial)
    }

    pub fn insert(&mut self, store: &mut Store, serial: Serial, arithmetic: Arithmetic) {
        arithmetic.operations().into_iter().for_each(|id| store.outlines.retain(id));
        self.by_serial.insert(serial, Total::new(arithmetic));
    }

    /// If `serial` is a total, it ends with its key. Those who are using its partials have their own holds.
    pub fn remove(&mut self, store: &mut Store, serial: Serial) {
        if let Some(total) = self.by_serial.remove(&serial) {
            total.end(&mut store.outlines).into_iter().for_each(|record| store.end_hold(record));
            self.mark_changed(serial);
        }
    }

    pub fn mark_changed(&mut self, serial: Serial) {
        self.changed.insert(serial);
    }

    /// A total whose waiters must all be tried again. It drains only if one of them then asks for that.
    pub fn next_changed(&mut self) -> Option<Serial> {
        let serial = self.changed.pop_first()?;
        if let Some(total) = self.by_serial.get_mut(&serial) {
            total.is_draining = false;
        }
        Some(serial)
    }

    pub fn attempt(
        &mut self,
        store: &mut Store,
        member: MemberId,
        waiter: &mut TotalWaiter,
    ) -> Result<Progress> {
        let serial = waiter.serial;
        let Some(total) = usable(&mut self.by_serial, store, member, serial)? else {
            return Ok(Progress::Answered(MISSING));
        };
        let unfinished = self.unfinished.entry(member).or_default();
        let verdict = match &waiter.request {
            TotalRequest::Begin(addition) => {
                let verdict = begin(store, total, member, addition)?;
                if let Verdict::Reply(Reply::Begun { .. }) = verdict {
                    unfinished.additions.insert((serial, addition.partial));
                }
                verdict
            }
            TotalRequest::Seal(collection) => {
                let verdict = seal(store, total, member, collection)?;
                if let Verdict::Reply(Reply::Sealed { hold, .. }) = verdict
                    && collection.hold
                {
                    unfinished.seals.insert(hold, serial);
                }
                verdict
            }
        };
        match verdict {
            Verdict::Reply(reply) => Ok(Progress::Answered(reply)),
            Verdict::TooFew(refusal) if waiter.deadline_ms <= store.now_ms => Err(refusal),
            Verdict::TooFew(_) => {
                waiter.busy_since_ms = None;
                Ok(Progress::WaitsUntil(waiter.deadline_ms))
            }
            Verdict::Busy => {
                let can_cancel = store.members.version(member) >= Request::Cancel.version();
                wait_while_busy(total, waiter, can_cancel, store.now_ms).map(Progress::WaitsUntil)
            }
        }
    }

    /// Whether the member has begun this addition, and not ended it.
    pub fn is_adding(&self, member: MemberId, serial: Serial, partial: PartialId) -> bool {
        self.unfinished.get(&member).is_some_and(|begun| begun.additions.contains(&(serial, partial)))
    }

    pub fn end_addition(&mut self, store: &mut Store, serial: Serial, key: PartialKey, outcome: Outcome) {
        let (member, partial) = key;
        if let Some(unfinished) = self.unfinished.get_mut(&member) {
            unfinished.additions.remove(&(serial, partial));
        }
        let total = self.by_serial.get_mut(&serial);
        let Some((addition, total)) = total.and_then(|total| Some((total.adding.remove(&key)?, total)))
        else {
            if let Outcome::Started(_, tag) = outcome {
                store.free_tag(member, tag);
            }
            return;
        };
        let is_in_place = total.partials.contains_key(&key) && addition.id().is_none();
        match outcome {
            Outcome::Started(export, tag) => {
                if is_in_place || put_partial(store, total, member, &addition, export, tag).is_err() {
                    store.free_tag(member, tag);
                }
            }
            Outcome::Added if is_in_place => total.count_addition(&mut store.outlines, key, &addition),
            Outcome::Broken if is_in_place => total.is_spoilt = true,
            Outcome::Added | Outcome::Broken | Outcome::Untouched => {}
        }
        addition.outline().into_iter().for_each(|id| store.outlines.release(id));
        self.mark_changed(serial);
    }

    pub fn peek(
        &mut self,
        store: &Store,
        member: MemberId,
        serial: Serial,
        addition: &Addition,
    ) -> Result<Reply> {
        let Some(total) = usable(&mut self.by_serial, store, member, serial)? else { return Ok(MISSING) };
        total.admit(&store.outlines, addition)?;
        if total.has_counted(addition) {
            return Ok(Reply::Repeated);
        }
        let base = revision(store, total, (member, addition.partial)).filter(|_| !total.is_sealed);
        Ok(Reply::Partial { arithmetic: total.arithmetic, base })
    }

    pub fn swap(&mut self, store: &mut Store, member: MemberId, serial: Serial, swap: Swap) -> Result<Reply> {
        let Swap { addition, base, export, tag } = swap;
        let Some(total) = usable(&mut self.by_serial, store, member, serial)? else { return Ok(MISSING) };
        total.admit(&store.outlines, &addition)?;
        if total.has_counted(&addition) {
            return Ok(Reply::Repeated);
        }
        let key = (member, addition.partial);
        if !total.may_change(key, addition.id(), store.now_ms) || revision(store, total, key) != base {
            return Ok(Reply::Stale);
        }
        put_partial(store, total, member, &addition, export, tag)?;
        self.mark_changed(serial);
        Ok(Reply::Swapped { freed: store.take_freed(member) })
    }

    /// Whether the hold is a collector's.
    pub fn is_seal(&self, member: MemberId, hold: HoldId) -> bool {
        self.unfinished.get(&member).is_some_and(|begun| begun.seals.contains_key(&hold))
    }

    /// Ends the seal that came with a hold, if one did. Only if the collector `succeeded` is the total
    /// emptied.
    pub fn unseal(
        &mut self,
        store: &mut Store,
        member: MemberId,
        hold: HoldId,
        succeeded: bool,
        release: bool,
    ) {
        let serial = self.unfinished.get_mut(&member).and_then(|unfinished| unfinished.seals.remove(&hold));
        let Some((serial, total)) =
            serial.and_then(|serial| Some((serial, self.by_serial.get_mut(&serial)?)))
        else {
            return;
        };
        total.is_sealed = false;
        if succeeded {
            total.empty(&mut store.outlines).into_iter().for_each(|record| store.end_hold(record));
        }
        if succeeded && release {
            store.release(serial);
        }
        self.mark_changed(serial);
    }

    /// All that a member had begun when it left has failed.
    pub fn clean_up_after(&mut self, store: &mut Store, member: MemberId) {
        let Some(unfinished) = self.unfinished.get_mut(&member) else { return };
        let holds = Vec::from_iter(unfinished.seals.keys().copied());
        for (serial, partial) in std::mem::take(&mut unfinished.additions) {
            self.end_addition(store, serial, (member, partial), Outcome::Broken);
        }
        holds.into_iter().for_each(|hold| self.unseal(store, member, hold, false, false));
        self.unfinished.remove(&member);
    }
}

/// The total, or `None` if its key is gone.
fn usable<'a>(
    totals: &'a mut BTreeMap<Serial, Total>,
    store: &Store,
    member: MemberId,
    serial: Serial,
) -> Result<Option<&'a mut Total>> {
    match totals.get_mut(&serial) {
        None if store.resolve(&Reference::Serial(serial), 0).is_some() => {
            let kind = if store.record(serial).is_queue { "a queue" } else { "an array" };
            bail!(Mismatch, "it is {kind}, not a total")
        }
        Some(Total { is_spoilt: true, .. }) => bail!(
            PeerLost,
            "a process died or failed in the middle of an addition, so the total is lost. Release it and start again"
        ),
        Some(total) => total.check_known_to(store.members.version(member)).map(|()| Some(total)),
        None => Ok(None),
    }
}

fn revision(store: &Store, total: &Total, key: PartialKey) -> Option<Revision> {
    let partial = total.partials.get(&key)?;
    Some(Revision { tag: store.record(partial.record).tag, additions: partial.additions })
}

fn begin(store: &mut Store, total: &mut Total, member: MemberId, addition: &Addition) -> Result<Verdict> {
    total.admit(&store.outlines, addition)?;
    if total.has_counted(addition) {
        return Ok(Verdict::Reply(Reply::Repeated));
    }
    let key = (member, addition.partial);
    if !total.may_change(key, addition.id(), store.now_ms) {
        return Ok(Verdict::Busy);
    }
    addition.outline().into_iter().for_each(|id| store.outlines.retain(id));
    total.adding.insert(key, addition.clone());
    let partial = revision(store, total, key).map(|revision| revision.tag);
    Ok(Verdict::Reply(Reply::Begun { arithmetic: total.arithmetic, partial }))
}

/// Counts an addition, whose result is in `export`, and makes that the member's partial.
fn put_partial(
    store: &mut Store,
    total: &mut Total,
    member: MemberId,
    addition: &Addition,
    export: Export,
    tag: Tag,
) -> Result<()> {
    let is_plain = total.arithmetic.is_basic() && export.tree.is_none();
    if export.tree.as_ref().map(|tree| tree.outline) != addition.outline()
        || (is_plain && !addition.layout.same_shape(&export.layout))
    {
        bail!(InternalError, "the partial does not have the addition's shape");
    }
    let (key, record) = ((member, addition.partial), store.insert_held(member, export, tag)?);
    match total.partials.get_mut(&key) {
        Some(partial) => store.end_hold(std::mem::replace(&mut partial.record, record)),
        None => _ = total.partials.insert(key, Partial { record, first_record: record, additions: 0 }),
    }
    total.count_addition(&mut store.outlines, key, addition);
    Ok(())
}

fn seal(store: &mut Store, total: &mut Total, member: MemberId, collection: &Collection) -> Result<Verdict> {
    let (count, coming, expected) = (total.count, total.adding.len() as u64, collection.expected);
    if collection.hold && expected > 0 && count > expected && !total.is_sealed {
        bail!(Mismatch, "the total has {count} additions, but {expected} were expected");
    }
    let has_enough = !collection.hold || count + coming >= expected.max(1);
    let Some(summary) = total.summary().filter(|_| has_enough) else {
        return Ok(Verdict::TooFew(match (expected, collection.wait) {
            (0, Wait::Never) => {
                error!(NotFound, "nothing has been added to the total. To wait for it, give a timeout")
            }
            (0, _) => error!(Timeout, "nothing was added to the total in time"),
            _ => error!(Timeout, "the total has {count} of the {expected} additions expected"),
        }));
    };
    if total.settled_summary().is_none() || (collection.hold && (coming > 0 || total.is_sealed)) {
        return Ok(Verdict::Busy);
    }
    if collection.hold {
        total.seal();
    }
    let serials = if collection.hold { total.partials_oldest_first() } else { Vec::new() };
    let (hold, partials) = store.hand_out(member, serials, collection.hold);
    Ok(Verdict::Reply(Reply::Sealed { summary, hold, partials }))
}

/// Gives the time at which to look at the waiter again, or why it waits no longer.
fn wait_while_busy(
    total: &mut Total,
    waiter: &mut TotalWaiter,
    can_cancel: bool,
    now_ms: u64,
) -> Result<u64> {
    let since_ms = *waiter.busy_since_ms.get_or_insert(now_ms);
    let stalls_at_ms = if can_cancel { NEVER } else { since_ms + STALL_MS };
    if stalls_at_ms <= now_ms {
        return Err(stalled());
    }
    let TotalRequest::Seal(collection) = &waiter.request else {
        return Ok(total.reserved_until_ms(now_ms).unwrap_or(stalls_at_ms).min(stalls_at_ms));
    };
    // A timeout of 0 means not to wait for additions that have not begun. Those under way are waited for.
    let deadline_ms = if matches!(collection.wait, Wait::Never) { NEVER } else { waiter.deadline_ms };
    if deadline_ms <= now_ms {
        if collection.hold {
            total.reserve(since_ms, now_ms);
        }
        bail!(Timeout, "another process is still adding to the total or collecting it");
    }
    total.is_draining = true;
    Ok(deadline_ms.min(stalls_at_ms))
}
