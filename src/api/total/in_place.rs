//! Adding in place, between two words to the keeper.

use std::cell::Cell;

use super::partial::{Addend, Folding};
use crate::cuda::Fence;
use crate::ipc::patience::last_chance;
use crate::ipc::{Outcome, Reply, Request, Tag};
use crate::memory::{Backing, Recheck};
use crate::model::{GPU_PART, HOST_PART, Key, Result, Routes, Serial, Status};
use crate::session::{Finder, Reservation, Session, check_host_allowed, prefers_host};

/// The caller's work is done. Collectors wait for this fold, and a death in its middle spoils the total.
/// An addition with an id goes to spare room instead, so that a death changes nothing and it can be made again.
pub fn add_in_place(finder: &mut Finder, key: &Key, addend: &Addend) -> Result<Routes> {
    let (total, options) = (finder.find_total("accumulate", key)?, finder.options);
    let prefers_host = prefers_host(options.routes)?;
    let mut begin = |order| {
        let addition = addend.addition(order, prefers_host);
        finder
            .ask_of_total(key, Request::BeginAddition { total, addition: addition.clone() })
            .map(|reply| (addition, reply))
    };
    let (own_order, other_order) = addend.orders();
    let begun = begin(own_order).or_else(|refusal| match (refusal.status, other_order) {
        (Status::Mismatch, Some(order)) if options.any_order => begin(order),
        _ => Err(refusal),
    });
    let (addition, arithmetic, tag) = match begun? {
        (addition, Reply::Begun { arithmetic, partial }) => (addition, arithmetic, partial),
        (_, Reply::Repeated) => return Ok(Routes::NONE),
        (_, other) => return Err(other.unexpected()),
    };
    let mut begun = BegunAddition {
        session: &finder.session,
        total,
        partial: addition.partial,
        outcome: Some(Outcome::Untouched),
        is_touched: false.into(),
        reservation: None,
    };
    let folding = addend.folding(begun.session, arithmetic, &addition)?;
    last_chance()?;
    let routes = begun.fold(addend, &folding, tag, options.routes)?;
    begun.end().map(|()| routes)
}

/// An addition that the keeper has let begin. However it ends, the keeper is told.
struct BegunAddition<'a> {
    session: &'a Session,
    total: Serial,
    partial: u64,
    /// `Untouched` until the fold is whole, and `None` once the keeper is told.
    outcome: Option<Outcome>,
    /// Whether the fold may have changed the partial. Loading a kernel or fetching the first chunk has not.
    is_touched: Cell<bool>,
    /// For telling the keeper of a fold. It is taken before the partial can change.
    reservation: Option<Reservation<'a>>,
}

impl BegunAddition<'_> {
    /// `tag` stands for the partial, if there is one yet.
    fn fold(
        &mut self,
        addend: &Addend,
        folding: &Folding,
        tag: Option<Tag>,
        allowed: Routes,
    ) -> Result<Routes> {
        let (session, gpu, sizes) = (self.session, addend.value.gpu(), addend.slot_bytes(folding)?);
        let carry = tag.filter(|_| sizes != [0; 2]).map(|tag| session.partial(tag)).transpose()?;
        let slots = match &carry {
            Some(partial) if addend.id.is_none() => partial.clone(),
            Some(partial) => {
                let main = partial.main().map(|slot| session.slot(slot.backing(), sizes[GPU_PART], false));
                session.slots_with_host_part(main.transpose()?, sizes[HOST_PART])?
            }
            None => {
                let main =
                    (sizes[GPU_PART] > 0).then(|| session.shareable_slot(gpu, sizes[GPU_PART], allowed));
                session.slots_with_host_part(main.transpose()?, sizes[HOST_PART])?
            }
        };
        if let Some(slot) = carry.as_ref().unwrap_or(&slots).main() {
            if *slot.backing() == Backing::Host {
                check_host_allowed(gpu, allowed)?;
            }
            gpu.map_or(Ok(()), |gpu| slot.mapping().check_not_purged(gpu, Recheck::AfterReset))?;
        }
        let is_new = tag.is_none() || addend.id.is_some();
        let started = is_new.then(|| addend.partial_in(folding, &slots)).transpose()?;
        self.reservation = Some(session.client.reserve()?);
        // SAFETY: the slots are new or hold the partial, which the keeper lets nobody else use until the addition ends.
        let routes = unsafe {
            addend.fold(session, folding, (carry.as_ref(), &slots), &Fence::default(), &self.is_touched)
        }?;
        self.outcome = Some(
            started
                .map_or(Outcome::Added, |export| Outcome::Started(export, session.keep_until_freed(slots))),
        );
        Ok(routes)
    }

    fn end(&mut self) -> Result<()> {
        let (total, partial) = (self.total, self.partial);
        self.outcome.take().map_or(Ok(()), |outcome| {
            let outcome = match outcome {
                Outcome::Untouched if self.is_touched.get() => Outcome::Broken,
                other => other,
            };
            let notice = Request::EndAddition { total, partial, outcome };
            match self.reservation.take() {
                Some(reservation) => reservation.send(&notice),
                None => self.session.client.send_or_defer(notice),
            }
            .map(drop)
        })
    }
}

impl Drop for BegunAddition<'_> {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
