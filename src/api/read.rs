//! Reading into the caller's memory: describe, hold, plan, run, release.

use super::array::Array;
use super::call::{named, remember_routes};
use super::callers_work::{begin_on, behind, behind_callers_work};
use super::options::{Options, Placement};
use super::query::{COLLECT, Planned, Query};
use super::reader::Reader;
use super::space::Space;
use super::views::Target;
use crate::cuda::{self, Fence, Gpu, Stream, refuse_capturing_stream, trim_result_cache};
use crate::model::{Description, Key, Layout, Place, Result, Status, Ticket, Tree, bail};
use crate::os::sync::lock;
use crate::session::{Finder, RequestAhead, SliceAhead, patiently};

/// A read that is prepared: its sources are found and held, and its result's type and shape are known.
/// Fill a target, and then commit. Dropping it without that leaves the space as it was.
///
/// ```
/// # use gpuferry::*;
/// # let (space, plain) = (Space::open(Some(&format!("example-{}", std::process::id())))?, Options::new());
/// # let key = Key::from(space.export(None, &[1u8, 2, 3], &plain)?);
/// let mut read = space.prepare(Query::Array(&key), &plain.release(true))?;
/// let mut bytes = vec![0u8; read.layout().size_bytes()];
/// read.fill(Target::from(&mut bytes).with_layout(read.layout()), &plain)?;
/// read.commit()?; // only this releases
/// # assert_eq!((bytes, space.list("", &plain)?.len()), (vec![1, 2, 3], 0));
/// # Ok::<(), Error>(())
/// ```
pub struct Read {
    reader: Reader,
    placement: Placement,
    /// A time slice of the GPU that was asked for, and comes while the caller makes its target.
    slice: Option<Stream>,
}

impl Space {
    /// What a query would give, and its first key's ticket. It holds nothing. A total may stand for an array,
    /// and it then waits for the first addition.
    pub fn describe(&self, query: Query, options: &Options) -> Result<(Description, Ticket)> {
        options.run("describe", || query.describe(&mut self.finder(query, options)?, options, "describe"))
    }

    /// Reads into the caller's memory, on any GPU or the host. Gives the number of a total's additions, or else
    /// of the keys.
    pub fn read<'a>(&self, query: Query, target: impl Into<Target<'a>>, options: &Options) -> Result<u64> {
        let target = target.into();
        let options = &query.complete(options).refuse_trees(options.core.refuses_trees && !target.is_tree());
        options
            .run("read", || {
                let stream = target.0.options(&options.core).stream;
                begin_on(stream)?;
                let asks_ahead = options.ahead.is_none() && target.0.is_worth_asking_ahead();
                let ahead = asks_ahead.then(|| self.search_ahead(query, options)).flatten();
                let options = &options.asked_ahead(options.ahead.or(ahead.as_ref()));
                let target = &target.check_value()?;
                if let Some(array) =
                    target.plain_array().filter(|_| !matches!(query, Query::Array(_) | Query::Take(_)))
                {
                    array.kernel_region()?;
                }
                let (count, routes) = behind(target.fence(stream)?, |fence| {
                    let launches =
                        matches!(query, Query::Reduce(..) | Query::Concat(..)) || target.tree.is_some();
                    let launches_at_once = launches
                        && !matches!(query, Query::Collect(..) | Query::Take(_))
                        && !fence.is_pending();
                    let gpu = target.gpu().filter(|_| launches_at_once);
                    let (mut reader, _slice) =
                        self.early_slices.around(gpu, || self.prepare_behind(query, fence, options))?;
                    let routes = reader.fill_behind(target, fence)?;
                    reader.commit().map(|()| (reader.planned.count, routes))
                })?;
                remember_routes(routes);
                Ok(count)
            })
            .map_err(|cause| target.explain(cause))
    }

    /// For a binding that has yet to walk a large tree to read into. The keeper then finds the sources meanwhile.
    /// It never waits.
    #[doc(hidden)]
    pub fn search_ahead(&self, query: Query, options: &Options) -> Option<RequestAhead> {
        let (Query::Array(_) | Query::Reduce(..) | Query::Concat(..)) = query else { return None };
        let session = self.session_to_ask_ahead(options)?;
        Finder::new(session, &options.core, None).search_ahead(query.keys().ok()?)
    }

    /// For a binding that has yet to walk a tree to [`read`](Self::read) into, which has an array on this GPU.
    /// The time slice then comes meanwhile.
    #[doc(hidden)]
    pub fn ask_slice_ahead(&self, ordinal: u32, options: &Options) -> Option<SliceAhead> {
        refuse_capturing_stream(options.core.stream).ok()?;
        self.early_slices.ask_ahead(&Gpu::already_open(cuda::device(ordinal).ok()?)?)
    }

    /// Reads into a new array, whose [place](Options::place) and [order](Options::order) are options.
    ///
    /// It lies as its sources do, so ask for an order before you use [`Array::to_vec`].
    ///
    /// ```rust
    /// use gpuferry::{Key, Options, Order, Query, Source, Space};
    ///
    /// fn main() -> gpuferry::Result<()> {
    ///     let space = Space::open(Some("manual-order"))?;
    ///     let columns = Source::from(&[1, 3, 2, 4]).with_shape([2, 2], Order::ColumnMajor); // as from MATLAB
    ///     let key = Key::from(space.export(None, columns, &Options::new())?);
    ///
    ///     let options = Options::new().order(Order::RowMajor).release(true);
    ///     let joined = space.fetch(Query::Concat(1, &[key.clone(), key]), &options)?;
    ///     assert_eq!(joined.layout().shape(), [2, 4]);
    ///     assert_eq!(joined.to_vec::<i32>()?, [1, 2, 1, 2, 3, 4, 3, 4]);
    ///     Ok(())
    /// }
    /// ```
    pub fn fetch(&self, query: Query, options: &Options) -> Result<Array> {
        let options = &query.complete(options);
        options.run("fetch", || {
            let mut read = self.make_read(query, options)?;
            let array = read.fill_in_new(options)?;
            read.reader.commit().map(|()| array)
        })
    }

    /// The same for a tree, whose arrays in one place share their memory. An array is a tree of one node.
    pub fn fetch_tree(&self, query: Query, options: &Options) -> Result<Tree<Array>> {
        let options = &query.complete(options);
        options.run("fetch_tree", || {
            let mut read = self.make_read(query, options)?;
            let tree = read.fill_in_new_tree(options)?;
            read.reader.commit().map(|()| tree)
        })
    }

    /// Reads byte ranges of an export, packed as by [`copy_ranges`](crate::copy_ranges), and no other part of it.
    pub fn read_ranges<'a>(
        &self,
        key: &Key,
        ranges: impl ExactSizeIterator<Item = (u64, u64)>,
        target: impl Into<Target<'a>>,
        options: &Options,
    ) -> Result<()> {
        let target = target.into();
        options.run("read_ranges", || {
            let stream = target.0.options(&options.core).stream;
            begin_on(stream)?;
            let target = &target.check_dense()?;
            behind_callers_work(target, stream, |fence| {
                let mut reader = self.prepare_behind(Query::Array(key), fence, options)?;
                let routes = reader.fill_ranges_behind(ranges, target, fence)?;
                reader.commit().map(|()| routes)
            })
            .map(remember_routes)
        })
    }

    /// Finds and holds the sources. Repointing or releasing their keys then changes nothing.
    ///
    /// A result from a GPU will be filled behind the work on the options' stream, or else in this thread's context.
    /// So if holding would stop another process, it waits for that work first.
    pub fn prepare(&self, query: Query, options: &Options) -> Result<Read> {
        let options = &query.complete(options);
        options.run("prepare", || self.make_read(query, options))
    }

    fn make_read(&self, query: Query, options: &Options) -> Result<Read> {
        let (planned, needs_slice) = self.hold_for_later(query, options)?;
        let device = lock(&planned.hold.session.filled_on).filter(|_| needs_slice && planned.came_from_gpu);
        // If it can't be had, the fill says why.
        let slice = device.and_then(Gpu::already_open).and_then(|gpu| Stream::request_time_slice(&gpu).ok());
        Ok(Read { reader: Reader::new(planned, &options.core), placement: options.placement, slice })
    }

    /// Also says whether the fill is likely to have to wait for a time slice.
    fn hold_for_later(&self, query: Query, options: &Options) -> Result<(Planned, bool)> {
        let stream = options.core.stream;
        refuse_capturing_stream(stream)?;
        // It then leaves CUDA alone, where another thread may be capturing a graph.
        if options.placement.place == Some(Place::Host) && !stream.is_named() {
            return query.hold(&mut self.finder(query, options)?, options).map(|planned| (planned, false));
        }
        trim_result_cache(true);
        let (finder, fence) = (&mut self.finder(query, options)?, Fence::for_thread(stream));
        if fence.is_pending() {
            if let Some(planned) = query.hold_early(finder, options)? {
                return Ok((planned, false));
            }
            let is_for_gpu = stream.is_named() || matches!(options.placement.place, Some(Place::Gpu(_)));
            let follows_work = match query {
                Query::Take(_) if is_for_gpu => true,
                // Only holding a value tells where it came from. One from a GPU goes back to the front meanwhile.
                Query::Take(_) => match query.hold(finder, options)? {
                    planned if planned.came_from_gpu && fence.is_pending() => true,
                    planned => return Ok((planned, true)),
                },
                _ => match query.describe(finder, options, COLLECT) {
                    Err(cause) if cause.status == Status::Pending => return Err(cause),
                    described => described.is_ok_and(|(result, _)| result.came_from_gpu || is_for_gpu),
                },
            };
            if follows_work {
                // If the work failed, only a fill that depends on it has to say so.
                _ = fence.wait();
            }
        }
        query.hold(finder, options).map(|planned| (planned, true))
    }

    /// While the caller's work is pending, it holds nothing that stops another process.
    pub(super) fn prepare_behind(&self, query: Query, fence: &Fence, options: &Options) -> Result<Reader> {
        let finder = &mut self.finder(query, options)?;
        if fence.is_pending()
            && let Some(planned) = query.hold_early(finder, options)?
        {
            return Ok(Reader::new(planned, &options.core));
        }
        fence.wait()?;
        query.hold(finder, options).map(|planned| Reader::new(planned, &options.core))
    }

    fn finder<'a>(&self, query: Query, options: &'a Options) -> Result<Finder<'a>> {
        query.check(options)?;
        Ok(Finder { ahead: options.ahead, ..Finder::new(self.session()?, &options.core, options.pause) })
    }
}

impl Read {
    /// The result as its sources make it.
    pub fn describe(&self) -> Description {
        self.reader.planned.describe()
    }

    /// The result's type and shape, in the order that the options asked for.
    pub fn layout(&self) -> Layout {
        self.placement.layout_for(&self.describe().layout)
    }

    /// Where a new array would go.
    pub fn place(&self) -> Place {
        self.placement.place_for(self.describe().came_from_gpu)
    }

    /// The same two for each array of a tree. An array is a tree of one node, and numbers stay on the host.
    pub fn layouts(&self) -> Result<Tree<(Layout, Place)>> {
        self.placement.layouts_for(&self.describe())
    }

    /// Of the first key.
    pub fn ticket(&self) -> Ticket {
        self.reader.planned.ticket
    }

    /// A total's additions, or else the keys.
    pub fn count(&self) -> u64 {
        self.reader.planned.count
    }

    /// Makes the result in `target`. Of these options only the stream, timeout and pause count.
    /// It can be repeated, also after a failure.
    pub fn fill<'a>(&mut self, target: impl Into<Target<'a>>, options: &Options) -> Result<()> {
        let target = target.into();
        options
            .run("fill", || self.reader.fill(&target, &options.core))
            .map_err(|cause| target.explain(cause))
    }

    /// Makes the result in a new array.
    pub fn fill_new(&mut self, options: &Options) -> Result<Array> {
        options.run("fill_new", || self.fill_in_new(options))
    }

    /// The same for a tree, whose arrays in one place share their memory.
    pub fn fill_new_tree(&mut self, options: &Options) -> Result<Tree<Array>> {
        options.run("fill_new_tree", || self.fill_in_new_tree(options))
    }

    fn fill_in_new_tree(&mut self, options: &Options) -> Result<Tree<Array>> {
        self.finish_slice(options);
        let (layouts, reader) = (self.layouts()?, &mut self.reader);
        let (session, options) = (reader.planned.hold.session.clone(), options.core);
        Array::filled_tree(&layouts, Some(&session), options.stream, |target| reader.fill(&target, &options))
    }

    fn fill_in_new(&mut self, options: &Options) -> Result<Array> {
        if self.describe().tree.is_some() {
            bail!(Mismatch, "the result is a tree, not an array. Fetch it as a tree");
        }
        self.finish_slice(options);
        let (layout, place, reader) = (self.layout(), self.place(), &mut self.reader);
        let (session, options) = (reader.planned.hold.session.clone(), options.core);
        Array::filled(layout, place, Some(&session), options.stream, |target| reader.fill(&target, &options))
    }

    /// A call on a named stream uses a dropped result again only if nothing is running.
    fn finish_slice(&mut self, options: &Options) {
        self.slice.take_if(|_| options.core.stream.is_named());
    }

    /// As [`fill`](Self::fill), for byte ranges of one export.
    pub fn fill_ranges<'a>(
        &mut self,
        ranges: impl ExactSizeIterator<Item = (u64, u64)>,
        target: impl Into<Target<'a>>,
        options: &Options,
    ) -> Result<()> {
        let target = target.into();
        options.run("fill_ranges", || {
            let stream = target.0.options(&options.core).stream;
            refuse_capturing_stream(stream)?;
            let (reader, target) = (&mut self.reader, &target.check_dense()?);
            behind_callers_work(target, stream, |fence| reader.fill_ranges_behind(ranges, target, fence))
                .map(remember_routes)
        })
    }

    /// After a fill that succeeded: ends the hold, empties a total or takes a value out of its queue, and releases if
    /// the options asked for that.
    /// `PeerLost` means that a lender died meanwhile, so the target can't be trusted.
    pub fn commit(&mut self) -> Result<()> {
        named("commit", || patiently(self.reader.options.wait, None, || self.reader.commit()))
    }
}
