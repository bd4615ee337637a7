//! Results that a group's call has ready, for a caller that must learn their types and shapes before it makes targets.

use std::sync::{Arc, Mutex, MutexGuard};

use super::common::{Defaults, inherited, target_value};
use crate::api::array::Array;
use crate::api::call::{named, remember_routes};
use crate::api::options::Options;
use crate::api::views::Target;
use crate::group;
use crate::model::{Description, Layout, Place, Result, Tree, bail};
use crate::os::Uninherited;
use crate::os::sync::lock;
use crate::session::Session;

/// What a [`Group`](crate::Group)'s call has for a rank that gave it no target: no result, one, or after a gather
/// with no axis one for each rank.
///
/// A collective is over by then, and its results last until this rank begins the next. A message is received by a
/// fill that succeeds, and dropping the delivery before that leaves it for the next receive.
///
/// ```
/// # use gpuferry::*;
/// # let (space, plain) = (Space::open(Some(&format!("example-{}", std::process::id())))?, Options::new());
/// # let group = Group::join(&space, "lists", 0, 1, &plain)?;
/// let mut all = group.all_gather(None, &[1, 2, 3], None, &plain)?;
/// for rank in 0..all.count() {
///     assert_eq!(all.fill_new(rank, &plain)?.to_vec::<i32>()?, [1, 2, 3]);
/// }
/// # Ok::<(), Error>(())
/// ```
pub struct Delivery {
    inner: Uninherited<Mutex<group::Delivery>>,
    count: usize,
    sender: Option<usize>,
    defaults: Defaults,
}

impl Delivery {
    pub(super) fn new(inner: group::Delivery, defaults: Defaults) -> Self {
        remember_routes(inner.routes);
        Self {
            count: inner.items.len(),
            sender: inner.sender,
            inner: Uninherited::new(inner.into()),
            defaults,
        }
    }

    fn inner(&self) -> Result<MutexGuard<'_, group::Delivery>> {
        self.inner.get().map(lock).ok_or_else(inherited)
    }

    /// How many results it has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The rank that sent the message, if the call received one, with a target or without.
    pub fn sender(&self) -> Option<usize> {
        self.sender
    }

    /// A result's type and shape. `index` counts from 0.
    pub fn describe(&self, index: usize) -> Result<Description> {
        named("describe", || Ok(self.inner()?.item(index)?.result.describe()))
    }

    /// The layout and the place that each array of a result would have as a new one, by these options.
    pub fn layouts(&self, index: usize, options: &Options) -> Result<Tree<(Layout, Place)>> {
        options.placement.layouts_for(&self.describe(index)?)
    }

    /// Makes a result in `target`. Of these options only the stream, timeout, pause and
    /// [`return_early`](Options::return_early) count. It can be repeated after a failure.
    pub fn fill<'a>(&mut self, index: usize, target: impl Into<Target<'a>>, options: &Options) -> Result<()> {
        let target = target.into();
        let filled = self.defaults.run("fill", options, |_| self.fill_target(index, &target, options));
        filled.map_err(|cause| target.explain(cause))
    }

    /// Makes a result in a new array, whose [place](Options::place) and [order](Options::order) are options too.
    pub fn fill_new(&mut self, index: usize, options: &Options) -> Result<Array> {
        self.defaults.run("fill_new", options, |_| {
            let (result, placement) = (self.describe(index)?, options.placement);
            if result.tree.is_some() {
                bail!(Mismatch, "the result is a tree, not an array. Fill a new tree");
            }
            let (layout, place) =
                (placement.layout_for(&result.layout), placement.place_for(result.came_from_gpu));
            let fill = |target: Target| self.fill_target(index, &target, options);
            Array::filled(layout, place, Some(&*self.session()?), options.core.stream, fill)
        })
    }

    /// The same for a tree, whose arrays in one place share their memory.
    pub fn fill_new_tree(&mut self, index: usize, options: &Options) -> Result<Tree<Array>> {
        self.defaults.run("fill_new_tree", options, |_| {
            let fill = |target: Target| self.fill_target(index, &target, options);
            Array::filled_tree(
                &self.layouts(index, options)?,
                Some(&*self.session()?),
                options.core.stream,
                fill,
            )
        })
    }

    fn session(&self) -> Result<Arc<Session>> {
        Ok(self.inner()?.member.slots.session.clone())
    }

    fn fill_target(&self, index: usize, target: &Target, options: &Options) -> Result<()> {
        let mut inner = self.inner()?;
        inner.fill(index, &target_value(target, options)?, options.group.returns_early).map(remember_routes)
    }
}
