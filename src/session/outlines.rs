//! The descriptions of the trees that this process has used lately, so that a warm round neither sends nor fetches one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::client::KeeperClient;
use crate::ipc::{Reply, Request};
use crate::model::{Outline, OutlineId, Result, bail};
use crate::os::sync::lock;

const MAX_KEPT: usize = 64;
const MAX_KEPT_BYTES: usize = 16 << 20;

/// While a call has this, the keeper keeps the outline.
#[derive(Clone)]
pub struct SharedOutline(Arc<OutlineId>);

impl SharedOutline {
    pub fn id(&self) -> OutlineId {
        *self.0
    }
}

struct Entry {
    outline: Outline,
    size_bytes: usize,
    /// Whether this process has added it to the keeper's.
    shared: Option<SharedOutline>,
    last_use: u64,
}

#[derive(Default)]
struct Entries {
    by_id: HashMap<OutlineId, Entry>,
    clock: u64,
}

impl Entries {
    fn used(&mut self, id: OutlineId) -> Option<&mut Entry> {
        self.clock += 1;
        let entry = self.by_id.get_mut(&id)?;
        entry.last_use = self.clock;
        Some(entry)
    }
}

#[derive(Default)]
pub struct Outlines(Mutex<Entries>);

impl Outlines {
    /// Makes sure that the keeper has it.
    pub fn share(&self, client: &KeeperClient, outline: &Outline) -> Result<SharedOutline> {
        let id = outline.id()?;
        if let Some(shared) = lock(&self.0).used(id).and_then(|entry| entry.shared.clone()) {
            return Ok(shared);
        }
        let bytes = outline.encode()?;
        let size_bytes = bytes.len();
        client.ask(&Request::AddOutline(id, bytes.into()))?;
        let own = SharedOutline(Arc::new(id));
        Ok(self
            .keep(
                client,
                id,
                Entry { outline: outline.clone(), size_bytes, shared: Some(own.clone()), last_use: 0 },
            )
            .unwrap_or(own))
    }

    /// It is `Gone` if the caller holds nothing that uses it, and its last user has just ended.
    pub fn get(&self, client: &KeeperClient, id: OutlineId) -> Result<Outline> {
        if let Some(entry) = lock(&self.0).used(id) {
            return Ok(entry.outline.clone());
        }
        let (outline, size_bytes) = match client.ask(&Request::Outline(id))? {
            Reply::Outline(bytes) => (Outline::decode(&bytes)?, bytes.len()),
            Reply::Missing { .. } => bail!(Gone, "it was released or collected meanwhile"),
            other => return Err(other.unexpected()),
        };
        self.keep(client, id, Entry { outline: outline.clone(), size_bytes, shared: None, last_use: 0 });
        Ok(outline)
    }

    /// Forgets the oldest others if there are too many. Gives the share that is kept, which may be another thread's.
    fn keep(&self, client: &KeeperClient, id: OutlineId, new: Entry) -> Option<SharedOutline> {
        let (mut entries, mut dropped) = (lock(&self.0), Vec::new());
        let last_use = entries.clock;
        match entries.used(id) {
            Some(Entry { shared: Some(_), .. }) => dropped.extend(new.shared.map(|_| id)),
            _ => _ = entries.by_id.insert(id, Entry { last_use, ..new }),
        }
        let is_idle =
            |entry: &Entry| entry.shared.as_ref().is_none_or(|shared| Arc::strong_count(&shared.0) == 1);
        let others = |entries: &Entries| {
            Vec::from_iter(
                entries
                    .by_id
                    .iter()
                    .filter(|(own, entry)| **own != id && is_idle(entry))
                    .map(|(&own, entry)| (entry.last_use, own, entry.size_bytes)),
            )
        };
        let mut by_age = others(&entries);
        by_age.sort_unstable();
        let mut kept_bytes = 0;
        for (count, &(_, own, size_bytes)) in by_age.iter().rev().enumerate() {
            kept_bytes += size_bytes;
            if count + 1 >= MAX_KEPT || kept_bytes > MAX_KEPT_BYTES {
                dropped.extend(entries.by_id.remove(&own).and_then(|entry| entry.shared).map(|_| own));
            }
        }
        let shared = entries.by_id[&id].shared.clone();
        drop(entries);
        dropped.into_iter().for_each(|id| client.give_back(Request::DropOutline(id)));
        shared
    }
}
