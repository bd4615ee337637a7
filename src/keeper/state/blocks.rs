//! The blocks of shared memory. One lasts while its owner may still put an export in it, or one lies in it.
//!
//! A block without an owner is an orphan, and another process may adopt the room in it that was never claimed. Room
//! that was claimed is never given again, even if no export lies there: a forked child may have a buffer in it, or a
//! dying process's GPU may still be writing to it.

use std::collections::HashMap;
use std::ops::Range;

use crate::ipc::{Export, MAX_HANDLES, MemberId};
use crate::model::{
    ALIGNMENT_BYTES, Block, BlockId, BlockKind, CHUNK_BYTES, FreeList, GPU_PART, HOST_PART, Location, Result,
    bail,
};

/// How long readers may still have a dead block mapped.
const DYING_MS: u64 = 600;

struct BlockRecord {
    block: Block,
    owner: Option<MemberId>,
    exports: usize,
    /// The room of its last owner. What lies before was that of earlier ones. `None` for all of it.
    claim: Option<Range<usize>>,
    /// The room of copies that ended after their owners had gone. Nothing uses it again.
    vacated: FreeList,
}

impl BlockRecord {
    fn claimed(&self) -> Range<usize> {
        self.claim.clone().unwrap_or(0..self.block.capacity())
    }

    fn unclaimed_bytes(&self) -> usize {
        self.block.capacity() - self.claimed().end
    }
}

#[derive(Default)]
pub struct Blocks {
    by_id: HashMap<BlockId, BlockRecord>,
    /// How many have ever died.
    pub deaths: u64,
    last_death_ms: u64,
    /// The size of those that died about then.
    last_death_bytes: u64,
}

impl Blocks {
    pub fn contains(&self, id: BlockId) -> bool {
        self.by_id.contains_key(&id)
    }

    /// All but loans.
    pub fn shared(&self) -> impl Iterator<Item = &Block> {
        self.by_id.values().map(|known| &known.block).filter(|block| !block.is_loan())
    }

    pub fn add(&mut self, owner: MemberId, block: Block) -> Result<()> {
        if self.contains(block.id) {
            bail!(InternalError, "the keeper already has block {block}");
        }
        self.by_id.insert(
            block.id,
            BlockRecord { block, owner: Some(owner), exports: 0, claim: None, vacated: FreeList::default() },
        );
        Ok(())
    }

    pub fn claim(&mut self, owner: MemberId, id: BlockId, end_bytes: usize) -> Result<()> {
        // A first claim must not leave out an export.
        let may_claim = |known: &&mut BlockRecord| {
            known.owner == Some(owner)
                && end_bytes <= known.block.capacity()
                && (known.claim.is_some() || known.exports == 0)
        };
        let Some(record) = self.by_id.get_mut(&id).filter(may_claim) else {
            bail!(InternalError, "the room that was claimed is not this process's to claim");
        };
        let claim = record.claim.get_or_insert(0..0);
        claim.end = claim.end.max(end_bytes);
        Ok(())
    }

    /// Gives `owner` the orphan with the most room, if that is enough, and says where the room starts.
    pub fn adopt(&mut self, owner: MemberId, kind: &BlockKind, size_bytes: usize) -> Option<Location> {
        let roomiest = self.orphans(kind).max_by_key(|known| (known.unclaimed_bytes(), known.block.id));
        let id = roomiest.filter(|known| known.unclaimed_bytes() >= size_bytes.max(1))?.block.id;
        let record = self.record(id);
        let start = record.claimed().end;
        (record.owner, record.claim) = (Some(owner), Some(start..start));
        Some(Location { block: record.block.clone(), offset_bytes: start })
    }

    pub fn orphan_bytes(&self, kind: &BlockKind) -> u64 {
        self.orphans(kind).map(|known| known.block.size_bytes as u64).fold(0, u64::saturating_add)
    }

    fn orphans(&self, kind: &BlockKind) -> impl Iterator<Item = &BlockRecord> {
        self.by_id.values().filter(move |known| known.owner.is_none() && known.block.kind == *kind)
    }

    /// Whether one reply can carry their handles.
    pub fn check_handles(&self, ids: &[BlockId]) -> Result<()> {
        let has_handle = |id| self.by_id.get(id).is_some_and(|record| !record.block.is_loan());
        if ids.len() > MAX_HANDLES || !ids.iter().all(has_handle) {
            bail!(InternalError, "the keeper was asked for handles that it can't give");
        }
        Ok(())
    }

    pub fn lies_in_own_block(&self, owner: MemberId, export: &Export) -> bool {
        let is_placed = |part| export.part(part).0.is_some() == (export.part(part).1 > 0);
        let alignment =
            if export.tree.is_some() { ALIGNMENT_BYTES } else { export.layout.element().part().size_bytes() };
        is_placed(HOST_PART)
            && is_placed(GPU_PART)
            && export.slots().all(|(location, size_bytes)| {
                location.offset_bytes % alignment == 0 && self.is_own_room(owner, location, size_bytes)
            })
    }

    fn is_own_room(&self, owner: MemberId, location: &Location, size_bytes: usize) -> bool {
        let end = location.offset_bytes.checked_add(size_bytes);
        let is_own = |known: &BlockRecord| {
            known.owner == Some(owner)
                && known.block == location.block
                && known.claimed().start <= location.offset_bytes
                && end.is_some_and(|end| end <= known.claimed().end)
        };
        self.by_id.get(&location.block.id).is_some_and(is_own)
    }

    pub fn add_export(&mut self, id: BlockId) {
        self.record(id).exports += 1;
    }

    /// Says whether the block died of it.
    pub fn remove_export(&mut self, id: BlockId, now_ms: u64) -> bool {
        self.change(id, now_ms, |record| record.exports -= 1)
    }

    /// A copy has ended, and its block has not. Gives the chunks of a host block that nothing can need any more.
    pub fn vacate(&mut self, location: &Location, size_bytes: usize) -> Option<Range<usize>> {
        let (record, start) = (self.record(location.block.id), location.offset_bytes);
        let is_owned = record.owner.is_some() && start >= record.claimed().start;
        if is_owned || record.block.kind != BlockKind::Host {
            return None;
        }
        let end = (start + size_bytes).checked_next_multiple_of(ALIGNMENT_BYTES)?;
        record.vacated.give(start..end);
        // Only the chunks at its two ends can hold anything else.
        let around = start - start % CHUNK_BYTES..end.checked_next_multiple_of(CHUNK_BYTES)?;
        let kept_bytes = |chunk: usize| match record.vacated.contains(chunk..chunk + CHUNK_BYTES) {
            true => 0,
            false => CHUNK_BYTES,
        };
        let chunks =
            around.start + kept_bytes(around.start)..around.end - kept_bytes(around.end - CHUNK_BYTES);
        Some(chunks).filter(|chunks| !chunks.is_empty())
    }

    /// Its owner gives it up. Says whether the block died of it.
    pub fn retire(&mut self, id: BlockId, now_ms: u64) -> bool {
        self.change(id, now_ms, |record| record.owner = None)
    }

    /// The size of the blocks that hold no export, or just died.
    pub fn spare_bytes(&self, now_ms: u64) -> u64 {
        let unused = self.by_id.values().filter(|known| known.exports == 0 && !known.block.is_loan());
        unused.map(|known| known.block.size_bytes as u64).fold(self.dying_bytes(now_ms), u64::saturating_add)
    }

    fn dying_bytes(&self, now_ms: u64) -> u64 {
        if now_ms < self.last_death_ms + DYING_MS { self.last_death_bytes } else { 0 }
    }

    fn record(&mut self, id: BlockId) -> &mut BlockRecord {
        self.by_id.get_mut(&id).expect("a block outlasts its owner's claim and its exports")
    }

    fn change(&mut self, id: BlockId, now_ms: u64, change: impl FnOnce(&mut BlockRecord)) -> bool {
        let record = self.record(id);
        change(record);
        let (is_dead, size_bytes) = (record.owner.is_none() && record.exports == 0, record.block.size_bytes);
        if is_dead {
            self.last_death_bytes = self.dying_bytes(now_ms).saturating_add(size_bytes as u64);
            self.last_death_ms = now_ms;
            self.deaths += 1;
            self.by_id.remove(&id);
        }
        is_dead
    }
}
