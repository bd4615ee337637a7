//! Listing what a space holds.

use std::collections::HashMap;
use std::time::Duration;

use super::options::Options;
use super::space::Space;
use crate::ipc::{Listed, ListedQueue, ListedTotal, PAGE_LENGTH, Reply, Request};
use crate::model::{Description, Lifetime, Reference, Result, Ticket, bail, check_name};
use crate::session::Session;

/// An export, a total or a queue in a listing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// It stands for this export forever.
    pub ticket: Ticket,
    /// The name that points to it now.
    pub name: Option<String>,
    /// What reading or collecting it would give. A total that nothing was ever added to is `F64`, 0x0.
    pub description: Description,
    /// Where the bytes lie: `host`, or a GPU's UUID.
    pub place: String,
    /// For a total, the memory of its partials, and for a queue that of its values.
    pub size_bytes: u64,
    /// For a tree, how many it has. Its description is then of its bytes. `None` for an array.
    pub leaves: Option<usize>,
    /// `None` unless it is a total.
    pub total: Option<ListedTotal>,
    /// `None` unless it is a queue. Its description is then of its bytes.
    pub queue: Option<ListedQueue>,
    /// Whether importers may write to it.
    pub is_writable: bool,
    /// When it ends if nobody releases it.
    pub lifetime: Lifetime,
    /// Since it was made.
    pub age: Duration,
    /// The process that made it, which may have ended.
    pub exporter_pid: u32,
    /// The name of that process's program.
    pub exporter_program: String,
}

impl Space {
    /// Oldest first. An empty prefix gives every export, total and queue, and any other those whose name starts with it.
    pub fn list(&self, prefix: &str, options: &Options) -> Result<Vec<Entry>> {
        options.run("list", || list(&*self.session()?, prefix))
    }

    /// Releases all whose name starts with `prefix`, or with `None` everything, and says how many there were.
    /// An export that takes over a name meanwhile stays.
    ///
    /// ```
    /// # use gpuferry::*;
    /// # let space = Space::open(Some(&format!("example-{}", std::process::id())))?;
    /// space.export(Some("trial/x"), &[1.0], &Options::new())?;
    /// assert_eq!(space.clear(Some("trial/"), &Options::new())?, 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn clear(&self, prefix: Option<&str>, options: &Options) -> Result<usize> {
        options.run("clear", || {
            // It is likely to be a variable that was never set.
            if prefix == Some("") {
                bail!(InvalidArgument, "the prefix is empty. To release everything, pass no prefix");
            }
            let session = self.session()?;
            let entries = list(&session, prefix.unwrap_or_default())?;
            entries.iter().try_for_each(|entry| {
                session.client.ask(&Request::Release(Reference::Serial(entry.ticket.serial))).map(drop)
            })?;
            Ok(entries.len())
        })
    }
}

fn list(session: &Session, prefix: &str) -> Result<Vec<Entry>> {
    if !prefix.is_empty() {
        check_name("the prefix", prefix)?;
    }
    let mut entries = Vec::<Entry>::new();
    loop {
        let after = entries.last().map_or(0, |entry| entry.ticket.serial);
        let (page, queues) = match session.client.ask(&Request::List { prefix: prefix.to_owned(), after })? {
            Reply::Page(page) => (page, HashMap::new()),
            Reply::PageWithQueues(page, queues) => (page, HashMap::from_iter(queues)),
            other => return Err(other.unexpected()),
        };
        let is_last = page.len() < PAGE_LENGTH;
        entries.extend(page.into_iter().map(
            |Listed { serial, name, export, lifetime, age_ms, exporter, total }| Entry {
                ticket: session.ticket(serial),
                name,
                place: export.location.map_or("host".into(), |location| location.block.place_text()),
                size_bytes: total.map_or(export.layout.size_bytes() as u64, |total| total.size_bytes),
                leaves: export.tree.map(|tree| tree.leaves as usize),
                total,
                queue: queues.get(&serial).copied(),
                is_writable: export.is_writable,
                description: Description::of_array(export.layout, export.came_from_gpu),
                lifetime,
                age: Duration::from_millis(age_ms),
                exporter_pid: exporter.pid,
                exporter_program: exporter.program,
            },
        ));
        if is_last {
            return Ok(entries);
        }
    }
}
