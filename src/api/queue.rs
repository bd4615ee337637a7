//! Queues: each value goes to exactly one taker, oldest first. Taking is [a read](super::Query::Take).

use super::call::remember_routes;
use super::callers_work::{begin_on, behind};
use super::export::copy_value;
use super::options::Options;
use super::space::Space;
use super::views::Source;
use crate::ipc::Export;
use crate::model::{Key, Layout, Result, Ticket, bail};
use crate::session::{Content, Finder, Handover, Slots};

impl Space {
    /// Makes an empty queue. Its `capacity` counts the values that it holds, with those that are being put or taken.
    /// With `None` a put never waits for room. Its name and lifetime are as an export's.
    ///
    /// ```
    /// # use gpuferry::*;
    /// # let (space, plain) = (Space::open(Some(&format!("example-{}", std::process::id())))?, Options::new());
    /// let queue = Key::from(space.new_queue(None, Some(16), &plain)?);
    /// space.put(&queue, &[1, 2, 3], &plain)?; // in any processes
    /// space.close_queue(&queue, &plain)?;
    /// assert_eq!(space.fetch(Query::Take(&queue), &plain)?.to_vec::<i32>()?, [1, 2, 3]);
    /// assert!(space.fetch(Query::Take(&queue), &plain).is_err_and(|end| end.status() == Status::Closed));
    /// # space.release(&queue, &plain)?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn new_queue(&self, name: Option<&str>, capacity: Option<u64>, options: &Options) -> Result<Ticket> {
        options.run("new_queue", || {
            let handover = Handover::new(options.pause, ("new_queue", name, capacity));
            if let Some(published) = handover.resume_publishing() {
                return published;
            }
            let name = name.map(Key::parse_name).transpose()?;
            if capacity == Some(0) {
                bail!(
                    InvalidArgument,
                    "the capacity is 0, so nothing could be put. Give at least 1, or none"
                );
            }
            if options.core.writable {
                bail!(InvalidArgument, "a queue can't be WRITABLE: only an allocated buffer can");
            }
            let (nothing, content) =
                (Export::of_array(Layout::of_bytes(0), None, false), Content::Queue(capacity));
            self.session()?.publish(name, nothing, content, Slots::default(), &options.core, handover)
        })
    }

    /// Puts a copy of an array or a tree at the back of a queue. The source is the caller's again on return.
    /// It waits for the name and for room, without end unless the options have a [timeout](Options::timeout).
    /// It gives [`Closed`](crate::Status::Closed) if the queue is. A put that fails or is pending has put nothing.
    pub fn put<'a>(&self, key: &Key, source: impl Into<Source<'a>>, options: &Options) -> Result<()> {
        let (source, options) = (source.into(), options.waiting_by_default());
        options.run("put", || {
            begin_on(source.0.options(&options.core).stream)?;
            let (core, source) = (&source.0.options(&options.core), &source.check_value()?);
            let routes = behind(source.fence(core.stream)?, |fence| {
                let mut finder = Finder::new(self.session()?, core, options.pause);
                let early = if fence.is_pending() { finder.reserve_room_early(key)? } else { None };
                let room = early.map_or_else(|| fence.wait().and_then(|()| finder.reserve_room(key)), Ok)?;
                let copy = copy_value(&finder.session, source, core.routes, fence, true)?;
                room.fill(copy.export, copy.slots).map(|()| copy.routes)
            })?;
            remember_routes(routes);
            Ok(())
        })
    }

    /// Makes further puts fail. Takers get [`Closed`](crate::Status::Closed) once the queue is empty and no put or
    /// take is under way. It can be repeated. Only [`release`](Self::release) ends the queue itself.
    pub fn close_queue(&self, key: &Key, options: &Options) -> Result<()> {
        options.run("close_queue", || {
            Finder::new(self.session()?, &options.core, options.pause).close_queue(key)
        })
    }
}
