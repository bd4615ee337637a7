//! A process's life with one keeper: its connections, the blocks it made and the blocks it mapped.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use super::client::KeeperClient;
use super::inherited::Inherited;
use super::outlines::Outlines;
use super::partial_predictor::PartialPredictor;
use super::slots::Slots;
use crate::compute::copy_by_folding;
use crate::cuda::{Device, Gpu};
use crate::ipc::patience::Silence;
use crate::ipc::{Reply, Request, SpaceAddress, Tag};
use crate::memory::Pool;
use crate::model::{Block, BlockId, GpuId, Result, Ticket, error};
use crate::os::Handle;
use crate::os::sync::lock;
use crate::transfer::Importer;

pub struct Session {
    pub importer: Importer,
    pub pool: Pool,
    pub inherited: Inherited,
    /// The room of each export that the keeper has not yet called free.
    pub published: Mutex<HashMap<Tag, Slots>>,
    pub outlines: Outlines,
    pub partial_predictor: PartialPredictor,
    /// The size of the last spare slot, if the keeper had to be asked for it.
    pub(super) asked_for_bytes: AtomicUsize,
    last_tag: AtomicU64,
    /// The GPU that last read one of this process's exports.
    pub(super) read_on: Mutex<Option<GpuId>>,
    /// The GPU that this process's last read filled a target on.
    pub filled_on: Mutex<Option<&'static Device>>,
    /// Held from asking what is free until it is back in the pool, so that no block is made needlessly.
    syncing: Mutex<()>,
    pub client: KeeperClient,
}

impl Session {
    pub fn connect(address: &SpaceAddress) -> Result<Self> {
        Ok(Self {
            importer: Importer::new(copy_by_folding),
            pool: Pool::default(),
            inherited: Inherited::default(),
            published: Mutex::default(),
            outlines: Outlines::default(),
            partial_predictor: PartialPredictor::default(),
            asked_for_bytes: 0.into(),
            last_tag: 0.into(),
            read_on: Mutex::default(),
            filled_on: Mutex::default(),
            syncing: Mutex::default(),
            client: KeeperClient::connect(address)?,
        })
    }

    pub fn ticket(&self, serial: u64) -> Ticket {
        Ticket { origin: self.client.origin, serial }
    }

    pub fn was_last_read_on(&self, gpu: &Gpu) -> bool {
        *lock(&self.read_on) == Some(gpu.device().id)
    }

    /// Keeps `slots` from the pool until the keeper gives the tag back.
    pub fn keep_until_freed(&self, slots: Slots) -> Tag {
        let tag = self.last_tag.fetch_add(1, Ordering::Relaxed);
        lock(&self.published).extend((!slots.is_empty()).then_some((tag, slots)));
        tag
    }

    /// The room of a partial that the keeper has just named. It can have gone since, with its total or its keeper.
    pub fn partial(&self, tag: Tag) -> Result<Slots> {
        let slot = lock(&self.published).get(&tag).cloned();
        slot.ok_or_else(|| self.client.check_alive().err().unwrap_or(error!(Gone, "the total was released")))
    }

    pub fn free(&self, tags: &[Tag]) {
        let mut published = lock(&self.published);
        tags.iter().for_each(|tag| drop(published.remove(tag)));
    }

    /// Tells the keeper of blocks given up, frees the room of ended exports, and says which of `mapped` died.
    pub fn sync_blocks(&self, retired: Vec<BlockId>, mapped: Vec<BlockId>) -> Result<Vec<BlockId>> {
        let _syncing = self.lock_syncing();
        if retired.is_empty() && mapped.is_empty() && lock(&self.published).is_empty() {
            return Ok(Vec::new());
        }
        let (must_arrive, request) = (!retired.is_empty(), Request::SyncBlocks { retired, mapped });
        match if must_arrive { self.client.send_or_defer(request) } else { self.client.ask(&request) }? {
            Reply::BlocksSynced { freed, dead } => {
                self.free(&freed);
                Ok(dead)
            }
            other => Err(other.unexpected()),
        }
    }

    /// Its holder may be waiting for a paused keeper. A caller that won't wait so long goes on without it.
    fn lock_syncing(&self) -> Option<MutexGuard<'_, ()>> {
        let attempt = |_| match self.syncing.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(Duration::from_micros(50));
                None
            }
        };
        Silence::default().outlast(attempt).ok()
    }

    pub fn add_block(&self, block: &Block, handle: Option<Handle>) -> Result<()> {
        self.client.ask_with_handles(&Request::AddBlock(block.clone()), handle).map(drop)
    }
}
