//! Adding behind the caller's work.

use std::cell::Cell;
use std::sync::Arc;

use super::partial::Addend;
use crate::cuda::Fence;
use crate::ipc::{Reply, Request};
use crate::memory::{Backing, Recheck, Slot};
use crate::model::{Error, GPU_PART, HOST_PART, Key, Options, Result, Status, Wait};
use crate::session::{Finder, Handover, MAX_SPARE_BYTES, Session, Slots, about_total, prefers_host};

/// Behind the caller's work, folds partial + source into a spare slot, and swaps that in once it is whole. The
/// work may take minutes, so until then it holds nothing: nobody waits, and a death changes nothing.
/// Says whether the addition, or one with its id, was counted. If not, it has had no effect.
pub fn add_by_swapping(
    session: &Arc<Session>,
    key: &Key,
    addend: &Addend,
    fence: &Fence,
    options: &Options,
    handover: Handover,
) -> Result<bool> {
    let applies = session.client.speaks_2()
        && addend.value.plain_array().is_none_or(|array| array.is_dense())
        && !prefers_host(options.routes)?;
    let Some(gpu) =
        addend.value.gpu().filter(|gpu| applies && gpu.device().can_share() && fence.is_pending())
    else {
        return Ok(false);
    };
    let addition = addend.addition(addend.orders().0, false);
    let peek = |total| match session.partial_predictor.expected(total, addition.partial) {
        Some(arithmetic) => Ok((total, Reply::Partial { arithmetic, base: None })),
        None => {
            let request = Request::PeekPartial { total, addition: addition.clone() };
            about_total(key, session.client.ask(&request)).map(|reply| (total, reply))
        }
    };
    let at_once = Options { wait: Wait::Never, ..*options };
    let (total, arithmetic, base) =
        match Finder::new(session.clone(), &at_once, None).find_total("accumulate", key).and_then(peek) {
            Ok((total, Reply::Partial { arithmetic, base })) => (total, arithmetic, base),
            Ok((_, Reply::Repeated)) => return Ok(true),
            Ok((_, other)) => return Err(other.unexpected()),
            // The name may yet come, and the total may have the other order.
            Err(cause) if matches!(cause.status, Status::NotFound | Status::Mismatch) => return Ok(false),
            Err(cause) => return Err(cause),
        };

    let partial = base
        .and_then(|base| session.partial(base.tag).ok())
        .filter(|slots| matches!(slots.main().map(Slot::backing), Some(Backing::Vmm(_))));
    let folding = addend.folding(session, arithmetic, &addition)?;
    let sizes = addend.slot_bytes(&folding)?;
    if partial.is_some() != base.is_some() || sizes.iter().sum::<usize>() > MAX_SPARE_BYTES {
        return Ok(false);
    }
    let Some(spare) = session.spare_slot(gpu, sizes[GPU_PART])? else { return Ok(false) };
    let spare = session.slots_with_host_part(Some(spare), sizes[HOST_PART])?;
    // SAFETY: the spare is ours alone, and `partial` keeps the carry from being used again. If another thread
    // changes the carry meanwhile, the keeper refuses the swap.
    unsafe { addend.fold(session, &folding, (partial.as_ref(), &spare), fence, &Cell::default()) }?;
    // The spare may lie in a sound block, where nobody could tell later.
    partial
        .as_ref()
        .and_then(Slots::main)
        .map_or(Ok(()), |slot| slot.mapping().check_not_purged(gpu, Recheck::IfWatched))?;

    let export = addend.partial_in(&folding, &spare)?;
    let tag = session.keep_until_freed(spare);
    let partial = addition.partial;
    let reply = handover.ask(session, Request::SwapPartial { total, addition, base, export, tag }, None);
    let is_fresh_start = base.is_none() && matches!(reply, Ok(Reply::Swapped { .. }));
    session.partial_predictor.record(total, partial, is_fresh_start.then_some(arithmetic));
    is_swapped(key, reply)
}

pub fn is_swapped(key: &Key, reply: Result<Reply>) -> Result<bool> {
    match reply {
        Ok(Reply::Swapped { .. } | Reply::Repeated) => Ok(true),
        // Adding in place then succeeds, or finds out what is wrong.
        Ok(Reply::Stale | Reply::Cancelled | Reply::Missing { .. })
        | Err(Error { status: Status::Mismatch, .. }) => Ok(false),
        other => Err(about_total(key, other)?.unexpected()),
    }
}
