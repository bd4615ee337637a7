//! The life of an export: published, held, released, and at last free. The store reports each [`Change`].
//!
//! A read that releases ends the tickets that it read, never a newer one of the same name. Readers at work and open
//! imports keep the old array.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::blocks::Blocks;
use super::members::{Member, Members};
use super::names::Names;
use super::outlines::Outlines;
use super::serial_map::SerialMap;
use crate::ipc::{Export, Exporter, HoldId, MemberId, Publication, Reply, Tag};
use crate::model::{
    Block, BlockId, BlockKind, GpuId, Lifetime, MAX_KEYS_IN_SPACE, OutlineId, Quoted, Reference, Result,
    Serial, Wait, bail, check_name,
};

/// The deadline of a wait without one.
pub const NEVER: u64 = u64::MAX;

/// Far more than a process keeps between its calls.
const MAX_OUTLINES_OF_MEMBER: usize = 4096;

pub enum Change {
    NameArrived(String),
    /// The export has lost its keys.
    Released(Serial),
    /// The export has lost its last reader too.
    Freed(Serial),
    BlockDied(BlockId),
    /// Nothing will use this part of a host block again.
    Vacated(BlockId, Range<usize>),
}

/// It lasts until it is released and nobody holds it.
pub struct Record {
    pub export: Export,
    pub name: Option<String>,
    pub lifetime: Lifetime,
    owner: MemberId,
    pub exporter: Arc<Exporter>,
    pub tag: Tag,
    pub made_at_ms: u64,
    pub holds: usize,
    pub is_released: bool,
    /// Nobody will wait to reclaim its memory.
    pub is_copy: bool,
    pub is_queue: bool,
}

impl Record {
    fn is_loan(&self) -> bool {
        self.export.location.as_ref().is_some_and(|location| location.block.is_loan())
    }
}

#[derive(Default)]
pub struct Store {
    pub now_ms: u64,
    pub members: Members,
    pub blocks: Blocks,
    pub outlines: Outlines,
    pub key_count: usize,
    pub last_serial: Serial,
    records: SerialMap<Record>,
    names: Names,
    /// The exports of lifetime `Space`.
    space_exports: BTreeSet<Serial>,
    last_hold: HoldId,
    changes: VecDeque<Change>,
    /// The members that may have come to have news.
    with_news: Vec<MemberId>,
}

impl Store {
    pub fn next_change(&mut self) -> Option<Change> {
        self.changes.pop_front()
    }

    /// Whether a `SyncBlocks` could tell the member something new.
    pub fn has_news_for(&self, id: MemberId) -> bool {
        self.members
            .get(id)
            .is_some_and(|member| !member.freed.is_empty() || member.known_block_deaths < self.blocks.deaths)
    }

    /// A member one of whose tags was freed. It may have been told since.
    pub fn next_with_news(&mut self) -> Option<MemberId> {
        self.with_news.pop()
    }

    /// When a wait that starts now ends.
    pub fn deadline_ms(&self, wait: Wait) -> u64 {
        match wait {
            Wait::Never => self.now_ms,
            // The clock is rounded down, and a wait must not end early.
            Wait::Milliseconds(length) => self.now_ms.saturating_add(length).saturating_add(1),
            Wait::Forever => NEVER,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn get(&self, serial: Serial) -> Option<&Record> {
        self.records.get(serial)
    }

    /// For an export that has a key or a hold.
    pub fn record(&self, serial: Serial) -> &Record {
        self.get(serial).expect("a record outlasts its keys and holds")
    }

    /// Oldest first, with those that are released but still held.
    pub fn records_after(&self, after: Serial) -> impl Iterator<Item = (Serial, &Record)> {
        self.records.after(after)
    }

    /// The export that a key stands for, if it is there and later than `after`.
    pub fn resolve(&self, key: &Reference, after: Serial) -> Option<Serial> {
        match key {
            Reference::Serial(serial) => {
                self.get(*serial).filter(|record| !record.is_released).map(|_| *serial)
            }
            Reference::Name(name) => self.confirm(name, self.names.candidate(name), after),
        }
    }

    /// As [`resolve`](Self::resolve) for each key, but faster.
    pub fn resolve_all(&self, keys: &[Reference], after: Serial) -> impl Iterator<Item = Option<Serial>> {
        let names = keys.iter().filter_map(|key| match key {
            Reference::Serial(_) => None,
            Reference::Name(name) => Some(name.as_str()),
        });
        let mut candidates = self.names.candidates(names).into_iter();
        keys.iter().map(move |key| match key {
            Reference::Serial(_) => self.resolve(key, after),
            Reference::Name(name) => self.confirm(name, candidates.next().flatten(), after),
        })
    }

    fn confirm(&self, name: &str, candidate: Option<Serial>, after: Serial) -> Option<Serial> {
        candidate.filter(|&serial| serial > after && self.record(serial).name.as_deref() == Some(name))
    }

    pub fn add_block(&mut self, owner: MemberId, block: Block) -> Result<()> {
        let id = block.id;
        self.blocks.add(owner, block)?;
        self.members.connected(owner).blocks.insert(id);
        Ok(())
    }

    pub fn add_outline(&mut self, user: MemberId, id: OutlineId, bytes: Vec<u8>) -> Result<()> {
        let own = &mut self.members.connected(user).outlines;
        if own.len() >= MAX_OUTLINES_OF_MEMBER {
            bail!(
                Limit,
                "this process is handing over {MAX_OUTLINES_OF_MEMBER} different trees at once, which is the limit"
            );
        }
        own.push(id);
        self.outlines.add(id, bytes);
        Ok(())
    }

    pub fn drop_outline(&mut self, user: MemberId, id: OutlineId) {
        let own = &mut self.members.connected(user).outlines;
        if let Some(at) = own.iter().position(|&known| known == id) {
            self.outlines.release(own.swap_remove(at));
        }
    }

    /// Keeps a block that has no owner and no export, until [`let_block_go`](Self::let_block_go).
    pub fn keep_block(&mut self, maker: MemberId, block: Block) -> Result<()> {
        let id = block.id;
        self.blocks.add(maker, block)?;
        self.blocks.add_export(id);
        self.retire(id);
        Ok(())
    }

    pub fn let_block_go(&mut self, block: BlockId) {
        if self.blocks.remove_export(block, self.now_ms) {
            self.changes.push_back(Change::BlockDied(block));
        }
    }

    pub fn adopt_block(&mut self, owner: MemberId, kind: &BlockKind, size_bytes: usize) -> Reply {
        let Some(room) = self.blocks.adopt(owner, kind, size_bytes) else {
            return Reply::NoOrphan { orphan_bytes: self.blocks.orphan_bytes(kind) };
        };
        self.members.connected(owner).blocks.insert(room.block.id);
        Reply::Adopted(room)
    }

    pub fn sync_blocks(
        &mut self,
        member: MemberId,
        retired: Vec<BlockId>,
        mut mapped: Vec<BlockId>,
    ) -> Reply {
        for block in retired {
            if self.members.connected(member).blocks.remove(&block) {
                self.retire(block);
            }
        }
        mapped.retain(|&block| !self.blocks.contains(block));
        self.members.connected(member).known_block_deaths = self.blocks.deaths;
        Reply::BlocksSynced { freed: self.take_freed(member), dead: mapped }
    }

    fn retire(&mut self, block: BlockId) {
        if self.blocks.retire(block, self.now_ms) {
            self.changes.push_back(Change::BlockDied(block));
        }
    }

    pub fn publish(&mut self, owner: MemberId, publication: Publication, is_copy: bool) -> Result<Serial> {
        let Publication { export, total: _, name, may_replace, lifetime, tag } = publication;
        let replaced = name.as_ref().and_then(|name| self.confirm(name, self.names.candidate(name), 0));
        if let Some(name) = &name {
            check_name("the name", name)?;
            if replaced.is_some() && !may_replace {
                bail!(Exists, "the name {} is taken. Release it first, or allow replacing", Quoted(name));
            }
        }
        if self.key_count >= MAX_KEYS_IN_SPACE && replaced.is_none() {
            bail!(Limit, "the space already has {MAX_KEYS_IN_SPACE} keys, which is the limit. Release some");
        }
        let record = self.new_record(owner, export, tag)?;
        let lifetime = if record.is_loan() { Lifetime::Process } else { lifetime };
        let is_copy = is_copy && !record.is_loan();

        replaced.into_iter().for_each(|serial| self.release(serial));
        let serial = self.insert(Record { name: name.clone(), lifetime, is_copy, ..record });
        self.key_count += 1;
        match lifetime {
            Lifetime::Process => _ = self.members.connected(owner).process_exports.insert(serial),
            Lifetime::Space => _ = self.space_exports.insert(serial),
            Lifetime::Kept => {}
        }
        if let Some(name) = name {
            self.names.insert(&name, serial);
            self.changes.push_back(Change::NameArrived(name));
        }
        Ok(serial)
    }

    /// Keeps an export that has no key, until the caller's [`end_hold`](Self::end_hold).
    pub fn insert_held(&mut self, owner: MemberId, export: Export, tag: Tag) -> Result<Serial> {
        let record = self.new_record(owner, export, tag)?;
        Ok(self.insert(Record { holds: 1, is_released: true, ..record }))
    }

    fn new_record(&mut self, owner: MemberId, export: Export, tag: Tag) -> Result<Record> {
        if !self.blocks.lies_in_own_block(owner, &export) {
            bail!(InternalError, "the export does not lie in a block of this process");
        }
        export.tree.as_ref().map(|tree| self.outlines.bytes(tree.outline)).transpose()?;
        Ok(Record {
            export,
            name: None,
            lifetime: Lifetime::Kept,
            owner,
            exporter: self.members.connected(owner).exporter.clone(),
            tag,
            made_at_ms: self.now_ms,
            holds: 0,
            is_released: false,
            is_copy: false,
            is_queue: false,
        })
    }

    fn insert(&mut self, record: Record) -> Serial {
        record.export.slots().for_each(|(location, _)| self.blocks.add_export(location.block.id));
        record.export.tree.iter().for_each(|tree| self.outlines.retain(tree.outline));
        self.last_serial += 1;
        self.records.insert(self.last_serial, record);
        self.last_serial
    }

    /// Gives the exports, and if `hold` keeps them for the reader.
    pub fn hand_out(
        &mut self,
        reader: MemberId,
        serials: Vec<Serial>,
        hold: bool,
    ) -> (HoldId, Vec<(Serial, Export)>) {
        let exports = Vec::from_iter(serials.iter().map(|&serial| {
            let record = self.record_mut(serial);
            record.holds += usize::from(hold);
            (serial, record.export.clone())
        }));
        self.last_hold += 1;
        if hold {
            self.members.connected(reader).holds.insert(self.last_hold, serials);
        }
        (self.last_hold, exports)
    }

    pub fn has_hold(&self, reader: MemberId, hold: HoldId) -> bool {
        self.members.get(reader).is_some_and(|member| member.holds.contains_key(&hold))
    }

    /// Notes, for the owner of each export in a hold, where it was read.
    pub fn note_read(&mut self, reader: MemberId, hold: HoldId, read_on: Option<GpuId>) {
        let serials = self.members.get(reader).and_then(|member| member.holds.get(&hold));
        let mut owners =
            Vec::from_iter(serials.into_iter().flatten().map(|&serial| self.record(serial).owner));
        owners.dedup();
        for owner in owners {
            if let Some(member) = self.members.get_mut(owner) {
                member.read_on = read_on;
            }
        }
    }

    /// Ends a reader's hold, if it has it.
    pub fn finish(&mut self, reader: MemberId, hold: HoldId, release: bool) -> Result<()> {
        let serials = self.members.connected(reader).holds.remove(&hold).unwrap_or_default();
        let lost_lender = serials.iter().any(|&serial| {
            let record = self.record(serial);
            record.is_loan() && self.members.get(record.owner).is_none()
        });
        for serial in serials {
            if release && !lost_lender {
                self.release(serial);
            }
            self.end_hold(serial);
        }
        if lost_lender {
            bail!(
                PeerLost,
                "a lender ended while its loan was being read, so what was read can't be trusted"
            );
        }
        Ok(())
    }

    pub fn end_hold(&mut self, serial: Serial) {
        let record = self.record_mut(serial);
        record.holds -= 1;
        if record.holds == 0 && record.is_released {
            self.free(serial);
        }
    }

    /// Takes the export's keys away. Its readers go on.
    pub fn release(&mut self, serial: Serial) {
        let Some(record) = self.records.get_mut(serial).filter(|record| !record.is_released) else { return };
        record.is_released = true;
        self.key_count -= 1;
        if let Some(name) = record.name.take() {
            self.names.remove(&name);
        }
        match record.lifetime {
            Lifetime::Process => {
                _ = self.members.get_mut(record.owner).map(|owner| owner.process_exports.remove(&serial))
            }
            Lifetime::Space => _ = self.space_exports.remove(&serial),
            Lifetime::Kept => {}
        }
        self.changes.push_back(Change::Released(serial));
        if record.holds == 0 {
            self.free(serial);
        }
    }

    pub fn has_space_exports(&self) -> bool {
        !self.space_exports.is_empty()
    }

    pub fn release_space_exports(&mut self) {
        std::mem::take(&mut self.space_exports).into_iter().for_each(|serial| self.release(serial));
    }

    /// Ends all that a member had when it left.
    pub fn clean_up_after(&mut self, member: Member) {
        member.holds.into_values().flatten().for_each(|serial| self.end_hold(serial));
        member.process_exports.into_iter().for_each(|serial| self.release(serial));
        member.outlines.into_iter().for_each(|id| self.outlines.release(id));
        member.blocks.into_iter().for_each(|block| self.retire(block));
    }

    fn free(&mut self, serial: Serial) {
        let record = self.records.remove(serial).expect("it was just there");
        self.free_tag(record.owner, record.tag);
        record.export.tree.iter().for_each(|tree| self.outlines.release(tree.outline));
        for (location, size_bytes) in record.export.slots() {
            let block = location.block.id;
            if self.blocks.remove_export(block, self.now_ms) {
                self.changes.push_back(Change::BlockDied(block));
            } else if record.is_copy {
                // A buffer, unlike a copy, may still be open in a child of its owner.
                let chunks = self.blocks.vacate(location, size_bytes);
                self.changes.extend(chunks.map(|chunks| Change::Vacated(block, chunks)));
            }
        }
        self.changes.push_back(Change::Freed(serial));
    }

    /// The owner will be told that it may use this memory again.
    pub fn free_tag(&mut self, owner: MemberId, tag: Tag) {
        if let Some(member) = self.members.get_mut(owner) {
            if member.freed.is_empty() {
                self.with_news.push(owner);
            }
            member.freed.push(tag);
        }
    }

    /// For the reply that tells the owner.
    pub fn take_freed(&mut self, owner: MemberId) -> Vec<Tag> {
        std::mem::take(&mut self.members.connected(owner).freed)
    }

    pub fn record_mut(&mut self, serial: Serial) -> &mut Record {
        self.records.get_mut(serial).expect("a record outlasts its keys and holds")
    }
}
