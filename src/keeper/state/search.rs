//! Finding a reader's keys, all at one moment.

use super::store::Store;
use super::totals::Totals;
use crate::ipc::{Export, MemberId, Reply, Search, VERSION};
use crate::model::{Quoted, Reference, Result, Serial, bail};

/// It waits for one name at a time, so a search costs the same in whatever order they come.
pub struct SearchWaiter {
    search: Search,
    wants_copies: bool,
    /// The key that it waits for.
    missing: usize,
}

impl SearchWaiter {
    pub fn new(search: Search, wants_copies: bool) -> Self {
        Self { search, wants_copies, missing: 0 }
    }

    /// For a search that has given no reply.
    pub fn awaited_name(&self) -> &str {
        match &self.search.keys[self.missing] {
            Reference::Name(name) => name,
            Reference::Serial(_) => unreachable!("a released ticket never comes back"),
        }
    }

    /// The reply for when time is up.
    pub fn missing(&self) -> Reply {
        Reply::Missing { index: self.missing }
    }

    /// Looks at every key. A released ticket fails before any name is waited for.
    pub fn start(&mut self, store: &mut Store, totals: &Totals, reader: MemberId) -> Option<Result<Reply>> {
        let Search { keys, after, .. } = &self.search;
        let (mut serials, mut missing) = (Vec::with_capacity(keys.len()), None);
        for (index, serial) in store.resolve_all(keys, *after).enumerate() {
            match (serial, &keys[index]) {
                (Some(serial), _) => serials.push(serial),
                (None, Reference::Serial(_)) => return Some(Ok(Reply::Missing { index })),
                (None, Reference::Name(_)) => missing = missing.or(Some(index)),
            }
        }
        self.missing = missing.unwrap_or_default();
        missing.is_none().then(|| self.found(store, totals, reader, serials))
    }

    /// Goes on from the name that has arrived. The keys before it are looked at again only in the end.
    pub fn resume(&mut self, store: &mut Store, totals: &Totals, reader: MemberId) -> Option<Result<Reply>> {
        let Search { keys, after, .. } = &self.search;
        match (self.missing..keys.len()).find(|&index| store.resolve(&keys[index], *after).is_none()) {
            Some(index) if matches!(keys[index], Reference::Name(_)) => {
                self.missing = index;
                None
            }
            _ => self.start(store, totals, reader),
        }
    }

    fn found(
        &self,
        store: &mut Store,
        totals: &Totals,
        reader: MemberId,
        serials: Vec<Serial>,
    ) -> Result<Reply> {
        for (index, &serial) in serials.iter().enumerate() {
            if store.record(serial).is_queue {
                let key = self.label(index);
                bail!(Mismatch, "{key} is a queue, whose values can only be put and taken");
            }
            if let Some(total) = totals.get(serial) {
                total.check_known_to(store.members.version(reader))?;
                return Ok(Reply::IsTotal { index, serial, summary: total.settled_summary() });
            }
        }
        self.check_reader_knows(store, reader, &serials)?;
        if self.wants_copies && !serials.iter().all(|&serial| store.record(serial).is_copy) {
            return Ok(Reply::NotAllCopies);
        }
        let (hold, exports) = store.hand_out(reader, serials, self.search.hold);
        Ok(Reply::Exports { hold, exports })
    }

    fn label(&self, index: usize) -> String {
        match (&self.search.keys[index], self.search.keys.len()) {
            (Reference::Name(name), 1) => format!("key {}", Quoted(name)),
            (Reference::Name(name), count) => format!("key {} of {count} ({})", index + 1, Quoted(name)),
            (Reference::Serial(_), 1) => "the export".to_owned(),
            (Reference::Serial(_), count) => format!("key {} of {count}", index + 1),
        }
    }

    fn check_reader_knows(&self, store: &Store, reader: MemberId, serials: &[Serial]) -> Result<()> {
        let version = store.members.version(reader);
        if version == VERSION {
            return Ok(());
        }
        let exports = serials.iter().map(|&serial| &store.record(serial).export);
        let Some((index, Export { layout, tree, .. })) =
            exports.enumerate().find(|(_, export)| export.version() > version)
        else {
            return Ok(());
        };
        let key = self.label(index);
        if tree.is_some() {
            bail!(Mismatch, "{key} is a tree, which this process's gpuferry is too old to know. Upgrade it");
        }
        bail!(
            Mismatch,
            "{key} is {layout}, a type that this process's gpuferry is too old to know. Upgrade it, or export \
             the array in a wider type"
        )
    }
}
