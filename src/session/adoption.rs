//! Passing blocks on, so that a short-lived process with a small export costs neither a block nor a handle.
//!
//! A process may die at any moment, so it claims room before it uses it. The next one adopts what was never claimed.
//!
//! This holds for host, pinned and GPU blocks, however a process ends. It claims the most room that it ever used at
//! once, and a quarter or up to 16 KiB more, so a warm round claims nothing. Nothing is passed on for an array over 2
//! MiB, by a process with 16 MiB of shared blocks, or under protocol 1.

use super::state::Session;
use crate::ipc::patience::is_given_up;
use crate::ipc::{Reply, Request};
use crate::memory::{Backing, Recheck, Slot};
use crate::model::{Location, Result, Status};
use crate::transfer::Supplier;

impl Session {
    /// Room in a block that this process does not have yet: an orphan if one will do, and else a new one.
    pub(super) fn adopt_or_make(&self, backing: &Backing, size_bytes: usize, writable: bool) -> Result<Slot> {
        let may_adopt = !writable && self.client.speaks_2();
        let mut orphans = None;
        if let Some(room_bytes) = self.pool.room_to_adopt(backing, size_bytes).filter(|_| may_adopt) {
            match self.client.ask(&Request::AdoptBlock { kind: backing.kind(), size_bytes: room_bytes })? {
                Reply::NoOrphan { orphan_bytes } => orphans = Some(orphan_bytes as usize),
                Reply::Adopted(start) => match self.adopt(backing, start, size_bytes) {
                    Err(cause) if cause.status != Status::KeeperLost && !is_given_up(&cause) => {
                        log::info!("a block could not be adopted: {cause}")
                    }
                    slot => return self.claimed(slot?),
                },
                other => return Err(other.unexpected()),
            }
        }
        let register = |block: &_, handle| self.add_block(block, Some(handle));
        self.claimed(self.pool.grow(backing, size_bytes, writable, orphans, register)?)
    }

    /// Room in a block that this process has. The keeper is asked only for room that was never used before.
    pub(super) fn reuse(&self, backing: &Backing, size_bytes: usize) -> Result<Option<Slot>> {
        while let Some(slot) = self.pool.reuse(backing, size_bytes) {
            match check_not_purged(&slot, backing) {
                // The pool passes over that block from now on.
                Err(_) if slot.mapping().is_stale() => {}
                checked => return checked.and_then(|()| self.claimed(slot)).map(Some),
            }
        }
        Ok(None)
    }

    fn adopt(&self, backing: &Backing, start: Location, size_bytes: usize) -> Result<Slot> {
        let id = start.block.id;
        let handles = self.client.handles(&[id]);
        let slot = handles.and_then(|handles| self.pool.adopt(backing, start, &handles[0], size_bytes));
        let slot = slot.inspect_err(|_| drop(self.sync_blocks(vec![id], Vec::new())))?;
        check_not_purged(&slot, backing).map(|()| slot)
    }

    fn claimed(&self, slot: Slot) -> Result<Slot> {
        slot.claim(|block, end_bytes| self.client.ask(&Request::ClaimRoom { block, end_bytes }).map(drop))?;
        Ok(slot)
    }
}

/// Readers refuse all that lies in a purged block, so nothing new may go there.
fn check_not_purged(slot: &Slot, backing: &Backing) -> Result<()> {
    backing.gpu().map_or(Ok(()), |gpu| slot.mapping().check_not_purged(gpu, Recheck::AfterReset))
}
