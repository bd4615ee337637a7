//! The descriptions of trees. Each is sent once, and ends with its last user: a process, an export or a total.

use std::collections::HashMap;

use crate::model::{Outline, OutlineId, Result, error};

#[derive(Default)]
pub struct Outlines(HashMap<OutlineId, Entry>);

struct Entry {
    /// Only a total needs to know what they say.
    bytes: Vec<u8>,
    users: usize,
}

impl Outlines {
    /// Counts a user.
    pub fn add(&mut self, id: OutlineId, bytes: Vec<u8>) {
        self.0.entry(id).or_insert(Entry { bytes, users: 0 }).users += 1;
    }

    pub fn bytes(&self, id: OutlineId) -> Result<&[u8]> {
        let unknown = || error!(InternalError, "the keeper was not sent the tree's description");
        self.0.get(&id).map(|entry| &entry.bytes[..]).ok_or_else(unknown)
    }

    pub fn decode(&self, id: OutlineId) -> Result<Outline> {
        Outline::decode(self.bytes(id)?)
    }

    /// Counts another user of one that is there.
    pub fn retain(&mut self, id: OutlineId) {
        self.entry(id).users += 1;
    }

    pub fn release(&mut self, id: OutlineId) {
        self.entry(id).users -= 1;
        if self.entry(id).users == 0 {
            self.0.remove(&id);
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn entry(&mut self, id: OutlineId) -> &mut Entry {
        self.0.get_mut(&id).expect("an outline outlasts its users")
    }
}
