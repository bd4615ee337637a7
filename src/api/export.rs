//! Exporting a copy: find room, copy behind the caller's work, publish.

use std::sync::Arc;

use super::call::remember_routes;
use super::callers_work::{begin_on, behind, pack, packed};
use super::options::Options;
use super::space::Space;
use super::views::Source;
use crate::compute::{pack_value, packed_bytes};
use crate::cuda::Fence;
use crate::ipc::Export;
use crate::memory::{Backing, CopySide, Pinning, Slot, Value, View};
use crate::model::{
    self, GPU_PART, HOST_PART, Key, Outline, Place, Ranges, Result, Route, Routes, Ticket, bail,
};
use crate::session::{Content, Handover, RequestAhead, Session, SharedOutline, Slots};
use crate::transfer::copy_regions;

impl Space {
    /// Exports a copy of an array or a tree, which never changes and outlives this process. The source is the caller's again on return.
    /// A name that is taken is repointed, and its earlier export released.
    pub fn export<'a>(
        &self,
        name: Option<&str>,
        source: impl Into<Source<'a>>,
        options: &Options,
    ) -> Result<Ticket> {
        let source = source.into();
        options.run("export", || {
            begin_on(source.0.options(&options.core).stream)?;
            let asks_ahead = options.ahead.is_none() && source.0.is_worth_asking_ahead();
            let own = asks_ahead.then(|| self.sync_ahead(options)).flatten();
            let ahead = options.ahead.or(own.as_ref());
            let (pause, options, source) =
                (options.pause, source.0.options(&options.core), source.check_value()?);
            let handover = Handover::new(pause, ("export", name, source.shapes()));
            if let Some(published) = handover.resume_publishing() {
                return published;
            }
            let name = name.map(Key::parse_name).transpose()?;
            if options.writable {
                bail!(InvalidArgument, "a copy can't be WRITABLE: only an allocated buffer can");
            }
            let session = self.session()?;
            ahead.map(|ahead| session.finish_sync(ahead)).transpose()?;
            let (ticket, routes) = export_copy(&session, name, &source, Content::Copy, &options, handover)?;
            remember_routes(routes);
            Ok(ticket)
        })
    }

    /// For a binding that has yet to walk a large tree to export. The keeper then says meanwhile which room is free.
    /// It never waits.
    #[doc(hidden)]
    pub fn sync_ahead(&self, options: &Options) -> Option<RequestAhead> {
        self.session_to_ask_ahead(options)?.sync_ahead()
    }
}

pub(super) fn export_copy(
    session: &Arc<Session>,
    name: Option<String>,
    source: &Value,
    content: Content,
    options: &model::Options,
    handover: Handover,
) -> Result<(Ticket, Routes)> {
    let copy = behind(source.fence(options.stream)?, |fence| {
        copy_value(session, source, options.routes, fence, false)
    })?;
    Ok((session.publish(name, copy.export, content, copy.slots, options, handover)?, copy.routes))
}

/// A value in shareable memory, of which the keeper has yet to hear.
pub(super) struct SharedCopy {
    pub export: Export,
    pub slots: Slots,
    pub routes: Routes,
    /// The keeper must keep a tree's outline until then.
    _outline: Option<SharedOutline>,
}

pub(super) fn copy_value(
    session: &Session,
    source: &Value,
    allowed: Routes,
    fence: &Fence,
    is_for_queue: bool,
) -> Result<SharedCopy> {
    let Some(tree) = &source.tree else {
        return copy_array(session, &source.views[0], allowed, fence, is_for_queue);
    };
    let outline = session.outlines.share(&session.client, &tree.without_texts())?;
    let (slots, routes) = pack_tree(session, source, tree, allowed, fence)?;
    Ok(SharedCopy { export: slots.as_tree(tree, outline.id()), slots, routes, _outline: Some(outline) })
}

fn copy_array(
    session: &Session,
    source: &View,
    allowed: Routes,
    fence: &Fence,
    is_for_queue: bool,
) -> Result<SharedCopy> {
    let layout = source.own_layout();
    let (slot, routes) = match layout.is_empty() {
        true => fence.wait().map(|()| (None, Routes::NONE))?,
        false => {
            let slot = session.slot_for_copy(
                source.gpu.as_ref(),
                layout.size_bytes(),
                allowed,
                fence,
                !is_for_queue,
            )?;
            // SAFETY: the slot is ours alone.
            unsafe { fill_slot(session, &slot, source, fence) }.map(|routes| (Some(slot), routes))?
        }
    };
    let export = Export::of_array(
        layout.clone(),
        slot.as_ref().map(Slot::location),
        source.array.place != Place::Host,
    );
    Ok(SharedCopy { export, slots: slot.map(Arc::new).into(), routes, _outline: None })
}

/// The routes concern its GPU part alone.
fn pack_tree(
    session: &Session,
    source: &Value,
    tree: &Outline,
    allowed: Routes,
    fence: &Fence,
) -> Result<(Slots, Routes)> {
    let texts = tree.encode_texts();
    let sizes = packed_bytes(tree, &texts)?;
    let on_gpu = source
        .gpu()
        .map(|gpu| session.slot_for_copy(Some(gpu), sizes[GPU_PART], allowed, fence, true))
        .transpose()?;
    let (slots, mut routes) = (session.slots_with_host_part(on_gpu, sizes[HOST_PART])?, Routes::NONE);
    for slot in slots.0.iter().flatten() {
        routes.add(if matches!(slot.backing(), Backing::Vmm(_)) { Route::Mapped } else { Route::Host });
    }
    // SAFETY: the slots are ours alone.
    unsafe {
        pack_value(source, &texts, slots.regions(), fence, &|gpu, size_bytes| {
            session.scratch(gpu, size_bytes)
        })
    }?;
    Ok((slots, routes))
}

/// # Safety
/// Nothing else uses the slot.
unsafe fn fill_slot(session: &Session, slot: &Slot, source: &View, fence: &Fence) -> Result<Routes> {
    let (layout, gpu) = (source.own_layout(), source.gpu.as_ref());
    let (target, route) = match slot.backing() {
        Backing::Vmm(_) => (CopySide { region: slot.region(), gpu, pinning: Pinning::None }, Route::Mapped),
        Backing::Pinned(_) => {
            (CopySide { region: slot.region(), gpu: None, pinning: Pinning::Whole }, Route::Host)
        }
        Backing::Host => (CopySide { region: slot.region(), gpu: None, pinning: Pinning::None }, Route::Host),
    };
    // SAFETY: the caller's promise, and each source outlives its copy.
    unsafe {
        let copy = |from| copy_regions(target, from, &Ranges::whole(layout.size_bytes()), Routes::ANY, fence);
        if source.is_dense() {
            copy(source.copy_side(None))
        } else if target.region.place() == source.array.place {
            pack(source, target.region, layout, fence).map(|()| route.into())
        } else {
            let scratch = packed(session, source, layout, fence)?;
            copy(CopySide { region: scratch.region(), gpu, pinning: Pinning::None })
        }
    }
}
