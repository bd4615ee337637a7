//! The blocks that a process made or adopted. Small arrays share one, and a free block waits a while for the next
//! round.
//!
//! A block has one owner at a time, which alone puts exports in it. Shared blocks grow by half of what their process
//! has, from 256 KiB to 64 MiB, or to 8 MiB if pinned. An array of over 4 MiB, or a writable one, has its own, which
//! if it is used again is up to a quarter and 2 MiB too large.
//!
//! A surviving export keeps its whole block, but for the host pages that `chunks` gives back. To free the block,
//! export the survivors again from a new process and release the old tickets.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::block::{Backing, Mapping};
use super::chunks::Chunks;
use super::region::Region;
use crate::model::{ALIGNMENT_BYTES, Block, BlockId, FreeList, Location, PATTERN_BYTES, Result, error};
use crate::os::Handle;
use crate::os::sync::lock;

/// How long unused memory and connections are kept for the next round.
pub const IDLE_TIME: Duration = Duration::from_secs(2);

/// How often a background thread looks for it.
pub const SWEEP_PERIOD: Duration = Duration::from_millis(250);

/// Larger arrays get a block each.
const MAX_SHARING_BYTES: usize = 4 << 20;
/// Shared blocks grow with the pool, so that a million arrays need few handles.
const SHARED_BLOCK_BYTES: Range<usize> = 256 << 10..64 << 20;
/// Arrays up to this size may go to an orphan: a block that another process has left.
const MAX_ADOPTING_BYTES: usize = 2 << 20;
/// Shared blocks also grow with the orphans, up to this, so that many short-lived processes need few handles.
const MAX_ORPHAN_BLOCK_BYTES: usize = 8 << 20;
/// A process with this much in shared blocks makes its own, and claims them whole.
const MAX_SMALL_POOL_BYTES: usize = 16 << 20;
/// A claim doubles up to this size, and then grows by quarters.
const MAX_DOUBLED_CLAIM_BYTES: usize = 16 << 10;
/// Only a call can unpin, not the sweeper, so pinned blocks are few and are kept.
const MAX_PINNED_BYTES: usize = 64 << 20;
/// Free blocks beyond this go back before a new one is made.
const MAX_IDLE_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Shared,
    Whole,
    /// Its importers may write to all of it, so it is never used again.
    Writable,
}

pub struct PoolBlock {
    pub block: Block,
    backing: Backing,
    mapping: Mapping,
    used_for: Use,
    /// This process's part: all of it, unless it was adopted.
    room: Range<usize>,
    /// The keeper knows that room may be in use up to here.
    claimed_end: AtomicUsize,
    free: Mutex<Free>,
}

struct Free {
    ranges: FreeList,
    since: Instant,
    /// If part of the block can be given back.
    chunks: Option<Chunks>,
}

impl PoolBlock {
    fn take(self: &Arc<Self>, size_bytes: usize) -> Option<Slot> {
        let taken_bytes = match self.used_for {
            Use::Shared => size_bytes.next_multiple_of(ALIGNMENT_BYTES),
            _ => self.block.capacity(),
        };
        let free = &mut *lock(&self.free);
        let range = free.ranges.take(taken_bytes)?;
        if let (Some(chunks), Mapping::Host(mapping)) = (&mut free.chunks, &self.mapping)
            && chunks.restore(mapping, &range).is_err()
        {
            free.ranges.give(range);
            return None;
        }
        let region =
            self.mapping.region().part(range.start, size_bytes).expect("a free range lies in its block");
        Some(Slot { block: self.clone(), range, region })
    }

    fn trim(&self, idle_time: Duration) {
        let free = &mut *lock(&self.free);
        if let (Some(chunks), Mapping::Host(mapping)) = (&mut free.chunks, &self.mapping) {
            // SAFETY: room is free only once it has no slot and no reader, and `take` restores it.
            unsafe { chunks.trim(mapping, &free.ranges, idle_time) };
        }
    }

    fn idle_time(&self) -> Option<Duration> {
        let free = lock(&self.free);
        (free.ranges.longest() == self.room.len()).then(|| free.since.elapsed())
    }
}

impl Drop for PoolBlock {
    fn drop(&mut self) {
        log::debug!("block dropped: {}", self.block);
    }
}

/// The room for one array. Dropping it frees the room.
pub struct Slot {
    block: Arc<PoolBlock>,
    range: Range<usize>,
    region: Region,
}

impl Slot {
    /// As many bytes as were asked for.
    pub fn region(&self) -> Region {
        self.region
    }

    pub fn mapping(&self) -> &Mapping {
        &self.block.mapping
    }

    pub fn backing(&self) -> &Backing {
        &self.block.backing
    }

    pub fn location(&self) -> Location {
        Location { block: self.block.block.clone(), offset_bytes: self.range.start }
    }

    /// To be called before the slot is used. If it lies past the block's claim, `tell_keeper` gets the new end of that.
    pub fn claim(&self, tell_keeper: impl FnOnce(BlockId, usize) -> Result<()>) -> Result<()> {
        let PoolBlock { block, room, claimed_end, .. } = &*self.block;
        if self.range.end > claimed_end.load(Ordering::Acquire) {
            let used_bytes = self.range.end - room.start;
            let spare_bytes = used_bytes.min(MAX_DOUBLED_CLAIM_BYTES).max(used_bytes / 4);
            let end = (self.range.end + spare_bytes).next_multiple_of(ALIGNMENT_BYTES).min(room.end);
            tell_keeper(block.id, end)?;
            claimed_end.fetch_max(end, Ordering::Release);
        }
        Ok(())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let free = &mut *lock(&self.block.free);
        free.ranges.give(self.range.clone());
        free.since = Instant::now();
        if let Some(chunks) = &mut free.chunks {
            chunks.note_free(&self.range, free.since);
        }
    }
}

#[derive(Default)]
pub struct Pool {
    blocks: Mutex<Vec<Arc<PoolBlock>>>,
}

impl Pool {
    /// Room in a block that exists.
    pub fn reuse(&self, backing: &Backing, wanted_bytes: usize) -> Option<Slot> {
        let size_bytes = wanted_bytes.next_multiple_of(ALIGNMENT_BYTES);
        let fits = |block: &&Arc<PoolBlock>| match block.used_for {
            Use::Shared => size_bytes <= MAX_SHARING_BYTES,
            Use::Whole => {
                let most = size_bytes + size_bytes / 4 + (2 << 20);
                size_bytes > MAX_SHARING_BYTES && (size_bytes..=most).contains(&block.block.capacity())
            }
            Use::Writable => false,
        };
        // Oldest first, which lets the newer blocks drain.
        let blocks = lock(&self.blocks);
        blocks
            .iter()
            .filter(|block| block.backing == *backing && !block.mapping.is_stale())
            .filter(fits)
            .find_map(|block| block.take(wanted_bytes))
    }

    pub fn may_grow(&self, backing: &Backing) -> bool {
        !matches!(backing, Backing::Pinned(_)) || self.shared_bytes(backing) < MAX_PINNED_BYTES
    }

    /// The room to ask of an orphan, if an array of this size should go to one.
    pub fn room_to_adopt(&self, backing: &Backing, wanted_bytes: usize) -> Option<usize> {
        (wanted_bytes <= MAX_ADOPTING_BYTES && self.shared_bytes(backing) < MAX_SMALL_POOL_BYTES)
            .then(|| wanted_bytes.next_multiple_of(ALIGNMENT_BYTES))
    }

    /// Room in an orphan, which the keeper has given to this process from `start` on.
    pub fn adopt(
        &self,
        backing: &Backing,
        start: Location,
        handle: &Handle,
        wanted_bytes: usize,
    ) -> Result<Slot> {
        let Location { block, offset_bytes } = start;
        let mapping = block.map(Some(handle), backing.gpu(), true)?;
        self.insert(block, backing, mapping, Use::Shared, Some(offset_bytes), wanted_bytes)
    }

    /// Room in a new block, which `register` makes known to the keeper. With `orphan_bytes`, the size of those that
    /// had no room, it is made for later processes too.
    pub fn grow(
        &self,
        backing: &Backing,
        wanted_bytes: usize,
        writable: bool,
        orphan_bytes: Option<usize>,
        register: impl FnOnce(&Block, Handle) -> Result<()>,
    ) -> Result<Slot> {
        let size_bytes = wanted_bytes.next_multiple_of(ALIGNMENT_BYTES);
        let (used_for, block_bytes) = match size_bytes {
            _ if writable => (Use::Writable, size_bytes),
            ..=MAX_SHARING_BYTES => {
                (Use::Shared, self.next_shared_bytes(backing, orphan_bytes.unwrap_or(0)).max(size_bytes))
            }
            _ => (Use::Whole, size_bytes),
        };
        let (block, mapping, handle) = Block::create(backing, block_bytes)?;
        register(&block, handle)?;
        self.insert(block, backing, mapping, used_for, orphan_bytes.map(|_| 0), wanted_bytes)
    }

    /// Room is claimed as it is needed from `unclaimed_start` on. Without that, the block is claimed whole.
    fn insert(
        &self,
        block: Block,
        backing: &Backing,
        mapping: Mapping,
        used_for: Use,
        unclaimed_start: Option<usize>,
        wanted_bytes: usize,
    ) -> Result<Slot> {
        let room = unclaimed_start.unwrap_or(0)..block.capacity();
        let claimed_end = unclaimed_start.unwrap_or(room.end).into();
        let chunks = match &mapping {
            Mapping::Host(mapping) if used_for == Use::Shared => Chunks::of(mapping),
            _ => None,
        };
        let free = Mutex::new(Free { ranges: FreeList::new(room.clone()), since: Instant::now(), chunks });
        let backing = backing.clone();
        let block = Arc::new(PoolBlock { block, backing, mapping, used_for, room, claimed_end, free });
        let slot =
            block.take(wanted_bytes).ok_or_else(|| error!(InternalError, "a new block has no room"))?;
        lock(&self.blocks).push(block);
        Ok(slot)
    }

    fn shared_bytes(&self, backing: &Backing) -> usize {
        let blocks = lock(&self.blocks);
        let shared = blocks.iter().filter(|block| block.used_for == Use::Shared && block.backing == *backing);
        shared.map(|block| block.block.size_bytes).sum()
    }

    fn next_shared_bytes(&self, backing: &Backing, orphan_bytes: usize) -> usize {
        let most =
            if matches!(backing, Backing::Pinned(_)) { MAX_PINNED_BYTES / 8 } else { SHARED_BLOCK_BYTES.end };
        let for_others = (orphan_bytes / 4).min(MAX_ORPHAN_BLOCK_BYTES);
        let size_bytes =
            (self.shared_bytes(backing) / 2).max(for_others).clamp(SHARED_BLOCK_BYTES.start, most);
        if matches!(backing, Backing::Vmm(_)) { size_bytes - PATTERN_BYTES } else { size_bytes }
    }

    /// Removes the blocks that have been free for `idle_time`, and gives back such chunks of the others.
    pub fn sweep(&self, idle_time: Duration) -> Vec<Arc<PoolBlock>> {
        let is_spent = |block: &mut Arc<PoolBlock>| {
            block.idle_time().is_some_and(|idle| match &block.backing {
                Backing::Pinned(_) => block.mapping.is_stale(),
                _ => block.used_for == Use::Writable || idle >= idle_time,
            })
        };
        let mut blocks = lock(&self.blocks);
        let spent = blocks.extract_if(.., is_spent).collect();
        blocks.iter().for_each(|block| block.trim(idle_time));
        spent
    }

    /// Removes the blocks that have been free for `idle_time`, pinned ones too. Not for a background thread.
    pub fn remove_idle(&self, idle_time: Duration) -> Vec<Arc<PoolBlock>> {
        let is_idle = |block: &mut Arc<PoolBlock>| block.idle_time().is_some_and(|idle| idle >= idle_time);
        lock(&self.blocks).extract_if(.., is_idle).collect()
    }

    /// Removes every block, so that none is used again.
    pub fn abandon(&self) -> Vec<Arc<PoolBlock>> {
        std::mem::take(&mut lock(&self.blocks))
    }

    pub fn has_too_much_idle(&self) -> bool {
        let blocks = lock(&self.blocks);
        let idle = blocks.iter().filter(|block| block.idle_time().is_some());
        idle.map(|block| block.block.size_bytes).sum::<usize>() > MAX_IDLE_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(pool: &Pool, size_bytes: usize) -> Slot {
        let grow = || pool.grow(&Backing::Host, size_bytes, false, None, |_, _| Ok(())).unwrap();
        pool.reuse(&Backing::Host, size_bytes).unwrap_or_else(grow)
    }

    #[test]
    fn small_arrays_share_few_blocks_and_never_overlap() {
        let pool = Pool::default();
        let slots: Vec<_> = (0..20_000).map(|_| take(&pool, 1000)).collect();
        let mut addresses: Vec<_> = slots.iter().map(|slot| slot.region().address()).collect();
        addresses.sort_unstable();
        assert!(addresses.windows(2).all(|pair| pair[1] - pair[0] >= 1000 && pair[0] % 256 == 0));
        assert!(lock(&pool.blocks).len() < 16 && pool.shared_bytes(&Backing::Host) < 2 * 20_000 * 1000);
        assert!(pool.sweep(Duration::ZERO).is_empty());
        drop(slots);
        assert!(pool.sweep(Duration::from_secs(60)).is_empty());
        assert!(!pool.sweep(Duration::ZERO).is_empty() && lock(&pool.blocks).is_empty());
    }

    #[test]
    fn claims_cover_every_slot_with_little_to_spare_and_are_few() {
        let (pool, mut claims, mut slots) = (Pool::default(), Vec::new(), Vec::new());
        drop(pool.grow(&Backing::Host, 1, false, Some(usize::MAX), |_, _| Ok(())));
        while let Some(slot) = pool.reuse(&Backing::Host, 1000) {
            let note = |_, end| {
                claims.push(end);
                Ok(())
            };
            slot.claim(note).unwrap();
            let end = slot.range.end;
            assert!((end..=end + end / 4 + MAX_DOUBLED_CLAIM_BYTES).contains(claims.last().unwrap()));
            slots.push(slot);
        }
        assert!(claims.len() < 32 && claims.last() == Some(&MAX_ORPHAN_BLOCK_BYTES));
        slots.clear();
        take(&pool, 1000).claim(|_, _| panic!("room that was used is claimed")).unwrap();
    }

    #[test]
    fn trimming_spares_every_slot_however_they_come_and_go() {
        let (pool, mut random) = (Pool::default(), fastrand::Rng::with_seed(1));
        let _small_blocks = Vec::from_iter((0..12).map(|_| take(&pool, MAX_SHARING_BYTES)));
        let ends = |slot: &Slot| {
            let start = slot.region().address();
            [start, start + slot.region().size_bytes() - 1].map(|address| address as *mut u8)
        };
        let mut slots = Vec::new();
        for _ in 0..3000 {
            if slots.len() < 200 {
                let slot = take(&pool, random.usize(1..200_000));
                // SAFETY: both bytes are the slot's.
                ends(&slot).into_iter().for_each(|byte| unsafe { byte.write(7) });
                slots.push(slot);
                continue;
            }
            for _ in 0..random.usize(1..100) {
                drop(slots.swap_remove(random.usize(..slots.len())));
            }
            pool.sweep(Duration::ZERO);
            // SAFETY: the bytes are those of live slots.
            assert!(slots.iter().flat_map(ends).all(|byte| unsafe { byte.read() } == 7));
        }
    }

    #[test]
    fn a_large_block_is_reused_only_when_free_and_about_the_right_size() {
        let pool = Pool::default();
        let first = take(&pool, 16 << 20);
        assert!(pool.reuse(&Backing::Host, 16 << 20).is_none());
        let block = first.location().block;
        drop(first);
        assert!(
            pool.reuse(&Backing::Host, 5 << 20).is_none() && pool.reuse(&Backing::Host, 17 << 20).is_none()
        );
        assert_eq!(take(&pool, 15 << 20).location().block, block);
    }
}
