//! A reader's hold on exports: their memory is not used again until it ends, even if they are released.

use std::sync::Arc;

use super::placement::routes_to;
use super::state::Session;
use crate::compute::Inputs;
use crate::cuda::{Fence, Gpu};
use crate::ipc::patience::{Patience, last_chance};
use crate::ipc::{Export, HoldId, Request};
use crate::memory::{Scratch, View};
use crate::model::{GpuId, Key, Layout, Result, Routes, Serial, Status, bail, error};
use crate::os;
use crate::transfer::{HeldArray, Sources};

/// The exports that some keys stood for at one moment, or a total's partials.
/// Dropping it without a commit leaves the space as it was.
pub struct Hold {
    pub session: Arc<Session>,
    pub keys: Vec<Key>,
    pub exports: Vec<(Serial, Export)>,
    /// `None` once it has ended, or if the exports were only described.
    pub(super) id: Option<HoldId>,
}

impl Hold {
    pub fn label(&self, index: usize) -> String {
        Key::label(&self.keys, index)
    }

    pub fn layouts(&self) -> Vec<&Layout> {
        self.exports.iter().map(|(_, export)| &export.layout).collect()
    }

    pub fn any_came_from_gpu(&self) -> bool {
        self.exports.iter().any(|(_, export)| export.came_from_gpu)
    }

    /// Passes it on, and leaves one that holds nothing.
    pub fn take(&mut self) -> Self {
        Self {
            session: self.session.clone(),
            keys: self.keys.clone(),
            exports: self.exports.clone(),
            id: self.id.take(),
        }
    }

    /// Lets the hold outlast this object, where it can, until these children have ended.
    pub fn keep_for(&mut self, heirs: os::Heirs) {
        self.session.inherited.keep_hold(&self.session.client, heirs, &mut self.id);
    }

    pub fn check_apart_from(&self, target: &View) -> Result<()> {
        let Some(block) = target.identity.0 else { return Ok(()) };
        let is_target = |(_, export): &(Serial, Export)| export.slots().any(|(at, _)| at.block.id == block);
        match self.exports.iter().position(is_target) {
            Some(index) => bail!(InvalidArgument, "the target overlaps {}", self.label(index)),
            None => Ok(()),
        }
    }

    /// The last step of an import in place: releases what it holds, and goes on holding it.
    pub fn release(&self) -> Result<()> {
        last_chance()?;
        self.session.release_after_read(self.exports.iter().map(|(serial, _)| *serial));
        Ok(())
    }

    /// After a read that succeeded: ends the hold, empties a total, and releases if that is asked for.
    pub fn commit(&mut self, release: bool, read_on: Option<GpuId>) -> Result<()> {
        let (Some(hold), client) = (self.id, &self.session.client) else { return Ok(()) };
        last_chance()?;
        self.id = None;
        let mut locations = self.exports.iter().filter_map(|(_, export)| export.location.as_ref());
        // Only the keeper knows whether a lender has died meanwhile.
        let has_loan = locations.any(|location| location.block.is_loan());
        let request = match client.speaks_2() {
            true => Request::Commit {
                hold,
                release,
                read_on,
                wants_reply: has_loan || !os::SENDS_ARRIVE_IN_ORDER,
            },
            false => Request::Finish { hold, succeeded: true, release },
        };
        // A call that is made again could not undo it.
        let committed = (Patience { may_pause: false, ..Patience::current() }).during(|| {
            match client.complete(client.start_or_defer(request)?) {
                Err(cause) if cause.status == Status::Timeout && has_loan => {
                    bail!(Timeout, "{cause}. What was read may still be released")
                }
                // It was sent, and so will take effect: the caller must have the result.
                Err(cause) if cause.status == Status::Timeout => Ok(()),
                answered => answered.map(drop),
            }
        });
        match committed {
            // A lost keeper's blocks are never used again, so what was read is right.
            Err(cause) if cause.status == Status::KeeperLost && !has_loan => Ok(()),
            committed => committed,
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(hold) = self.id {
            self.session.client.give_back(Request::Finish { hold, succeeded: false, release: false });
        }
    }
}

/// Held exports, as one processor reads them.
pub struct HeldInputs<'a> {
    pub hold: &'a Hold,
    /// `None` for the CPU.
    pub gpu: Option<&'a Gpu>,
    pub allowed: Routes,
    /// Whether a GPU should read small host blocks in place.
    pub may_pin: bool,
    /// The caller's work on the target.
    pub fence: &'a Fence,
}

impl Inputs for HeldInputs<'_> {
    fn layouts(&self) -> Vec<&Layout> {
        self.hold.layouts()
    }

    fn label(&self, index: usize) -> String {
        self.hold.label(index)
    }

    fn open(&self, indices: &[usize]) -> Result<Sources<'_>> {
        let wanted = |&index: &usize| {
            let export = &self.hold.exports[index].1;
            let location = export.location.as_ref()?;
            Some(HeldArray {
                location,
                size_bytes: export.layout.size_bytes(),
                allowed: routes_to(export, self.allowed),
            })
        };
        let arrays = indices.iter().map(wanted).collect::<Option<Vec<_>>>();
        let arrays =
            arrays.ok_or_else(|| error!(InternalError, "an export that is not empty lies nowhere"))?;
        let Session { importer, client, .. } = &*self.hold.session;
        importer
            .open(client, &arrays, self.gpu, self.may_pin, &|at| self.label(indices[at]))?
            .behind(self.fence)
    }

    fn scratch(&self, layout: &Layout) -> Result<Scratch> {
        self.hold.session.scratch(self.gpu, layout.size_bytes())
    }
}
