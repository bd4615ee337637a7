//! A group's memory: the slots that this rank fills, and its mappings of those that it reads.
//!
//! Only the group's own calls change it, never a background thread: a copy may still be running when a call has
//! returned. The keeper holds each block's handle, so what lies there outlives the rank.
//!
//! What has been unused for 30 s goes back at the rank's next call, and the rest when it closes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::page::{Letter, Page, decode};
use crate::cuda::{Gpu, place_of};
use crate::ipc::patience::Patience;
use crate::ipc::{GroupId, MAX_HANDLES, Request};
use crate::memory::{Backing, Mapping, Pool, Recheck, Slot};
use crate::model::{Block, BlockId, Location, Place, Result, Status, bail};
use crate::os::sync::lock;
use crate::session::Session;
use crate::transfer::Supplier;

/// A loop whose rounds take less keeps its blocks. Every rank must map a new one.
const IDLE_TIME: Duration = Duration::from_secs(30);
const TRIM_PERIOD: Duration = Duration::from_secs(1);

pub struct Slots {
    pub session: Arc<Session>,
    pub page: Page,
    pub group: GroupId,
    pool: Pool,
    /// By block, by the processor that it is for, and by whether it is writable.
    mappings: Mutex<HashMap<(BlockId, Place, bool), Arc<Mapping>>>,
    trimmed_at: Mutex<Instant>,
    known_retirements: AtomicU64,
}

/// Encoded bytes in a host slot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    location: Location,
    pub size_bytes: usize,
}

/// What a letter holds.
#[derive(Serialize, Deserialize)]
enum Enclosure<T> {
    Inline(T),
    Attached(Attachment),
}

impl Slots {
    pub fn new(session: Arc<Session>, page: Page, group: GroupId) -> Self {
        let (pool, mappings, known_retirements) = Default::default();
        Self { session, page, group, pool, mappings, trimmed_at: Instant::now().into(), known_retirements }
    }

    pub fn take(&self, backing: &Backing, size_bytes: usize) -> Result<Slot> {
        while let Some(slot) = self.pool.reuse(backing, size_bytes) {
            match backing
                .gpu()
                .map_or(Ok(()), |gpu| slot.mapping().check_not_purged(gpu, Recheck::AfterReset))
            {
                // The pool passes over that block from now on.
                Err(_) if slot.mapping().is_stale() => {}
                checked => return checked.map(|()| slot),
            }
        }
        let register = |block: &Block, handle| {
            let request = Request::AddGroupBlock { group: self.group, block: block.clone() };
            self.session.client.ask_with_handles(&request, Some(handle)).map(drop)
        };
        let grow = || self.pool.grow(backing, size_bytes, false, None, register);
        if self.pool.has_too_much_idle() {
            self.retire(Duration::ZERO);
        }
        match grow() {
            Err(cause) if cause.status == Status::OutOfMemory && self.retire(Duration::ZERO) => grow(),
            slot => slot,
        }
    }

    /// `None` if such a block can't be had, so that plain host memory must do.
    pub fn try_take(&self, backing: &Backing, size_bytes: usize) -> Result<Option<Slot>> {
        if !self.pool.may_grow(backing) {
            return Ok(self.pool.reuse(backing, size_bytes));
        }
        match self.take(backing, size_bytes) {
            Err(cause) if matches!(cause.status, Status::CudaError | Status::OutOfMemory) => {
                log::info!("a group falls back on host memory: {cause}");
                Ok(None)
            }
            slot => slot.map(Some),
        }
    }

    /// Host memory, which is pinned for `gpu` if it can be.
    pub fn take_on_host(&self, gpu: Option<&Gpu>, size_bytes: usize) -> Result<Slot> {
        let pinned = gpu.map(|gpu| self.try_take(&Backing::Pinned(gpu.clone()), size_bytes)).transpose()?;
        pinned.flatten().map_or_else(|| self.take(&Backing::Host, size_bytes), Ok)
    }

    /// A host block for the CPU or pinned for `gpu`, or a VMM block of that very GPU.
    pub fn map(&self, block: &Block, gpu: Option<&Gpu>, writable: bool) -> Result<Arc<Mapping>> {
        let key = (block.id, place_of(gpu), writable);
        if let Some(mapping) = lock(&self.mappings).get(&key).filter(|mapping| !mapping.is_stale()) {
            return Ok(mapping.clone());
        }
        let handle = &self.session.client.handles(&[block.id])?[0];
        let mapping = Arc::new(block.map(Some(handle), gpu, writable)?);
        let _outside_the_lock = lock(&self.mappings).insert(key, mapping.clone());
        Ok(mapping)
    }

    /// The same for several, read-only, with few requests.
    pub fn map_all<'b>(
        &self,
        blocks: impl Iterator<Item = &'b Block> + Clone,
        gpu: Option<&Gpu>,
    ) -> Result<Vec<Arc<Mapping>>> {
        let key = |block: &Block| (block.id, place_of(gpu), false);
        let mappings = lock(&self.mappings);
        let known = |block: &Block| mappings.get(&key(block)).filter(|mapping| !mapping.is_stale());
        if let Some(all) = blocks.clone().map(|block| known(block).cloned()).collect() {
            return Ok(all);
        }
        let mut missing = Vec::from_iter(blocks.clone().filter(|block| known(block).is_none()));
        drop(mappings);
        missing.sort_unstable_by_key(|block| block.id);
        missing.dedup();
        for batch in missing.chunks(MAX_HANDLES) {
            let handles = self.session.client.handles(&Vec::from_iter(batch.iter().map(|block| block.id)))?;
            for (block, handle) in batch.iter().zip(&handles) {
                let mapping = Arc::new(block.map(Some(handle), gpu, false)?);
                let _outside_the_lock = lock(&self.mappings).insert(key(block), mapping);
            }
        }
        blocks.map(|block| self.map(block, gpu, false)).collect()
    }

    /// Gives back what has been idle for long, and unmaps what other ranks have given back.
    pub fn trim(&self) {
        let retirements = self.page.header().retirement_count.0.load(Ordering::SeqCst);
        if self.known_retirements.swap(retirements, Ordering::Relaxed) != retirements {
            let mapped = Vec::from_iter(lock(&self.mappings).keys().map(|&(block, ..)| block));
            let dead =
                Patience::BRIEF.during(|| self.session.sync_blocks(Vec::new(), mapped)).unwrap_or_default();
            let _outside_the_lock =
                Vec::from_iter(lock(&self.mappings).extract_if(|(block, ..), _| dead.contains(block)));
        }
        let mut trimmed_at = lock(&self.trimmed_at);
        if trimmed_at.elapsed() >= TRIM_PERIOD {
            *trimmed_at = Instant::now();
            drop(trimmed_at);
            self.retire(IDLE_TIME);
        }
    }

    /// Says whether any block had been free for so long.
    fn retire(&self, idle_time: Duration) -> bool {
        let blocks = Vec::from_iter(self.pool.remove_idle(idle_time).iter().map(|idle| idle.block.id));
        if blocks.is_empty() {
            return false;
        }
        let _own = Vec::from_iter(lock(&self.mappings).extract_if(|(block, ..), _| blocks.contains(block)));
        self.session.client.give_back(Request::DropGroupBlocks { group: self.group, blocks });
        self.page.header().retirement_count.0.fetch_add(1, Ordering::SeqCst);
        true
    }

    /// Lets go of all that no slot or copy still uses.
    pub fn close(&self) {
        let _outside_the_lock = (self.pool.abandon(), std::mem::take(&mut *lock(&self.mappings)));
    }

    /// The slot must be kept for as long as anybody may read the attachment.
    pub fn attach(&self, bytes: &[u8]) -> Result<(Attachment, Slot)> {
        let slot = self.take(&Backing::Host, bytes.len())?;
        // SAFETY: the slot is ours alone.
        unsafe { slot.region().write(bytes) }?;
        Ok((Attachment { location: slot.location(), size_bytes: bytes.len() }, slot))
    }

    pub fn read_attachment(&self, Attachment { location, size_bytes }: &Attachment) -> Result<Vec<u8>> {
        let mapping = self.map(&location.block, None, false)?;
        let stored = mapping.region().part(location.offset_bytes, *size_bytes)?;
        // SAFETY: the mapping is alive, and the slot's owner keeps it as it is.
        unsafe { stored.read() }
    }

    /// A value that is too long goes to a slot, which must be kept for as long as anybody may read the letter.
    pub fn write<const WORDS: usize>(
        &self,
        letter: &Letter<WORDS>,
        value: &impl Serialize,
    ) -> Result<Option<Slot>> {
        if letter.write(&Enclosure::Inline(value)) {
            return Ok(None);
        }
        let (attachment, slot) = self.attach(&postcard::to_stdvec(value).expect("it is plain data"))?;
        if !letter.write(&Enclosure::<()>::Attached(attachment)) {
            bail!(InternalError, "a letter has no room for a location");
        }
        Ok(Some(slot))
    }

    pub fn read<T: DeserializeOwned, const WORDS: usize>(&self, letter: &Letter<WORDS>) -> Result<T> {
        match letter.read()? {
            Enclosure::Inline(value) => Ok(value),
            Enclosure::Attached(attachment) => decode(&self.read_attachment(&attachment)?),
        }
    }
}
