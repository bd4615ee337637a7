//! Totals: running reductions that many processes add to. Each folds into partials of its own.

mod collection;
mod in_place;
mod partial;
mod swap;

use super::call::remember_routes;
use super::callers_work::{begin_on, behind};
use super::options::Options;
use super::space::Space;
use super::views::Source;
use crate::ipc::Export;
use crate::memory::View;
use crate::model::{Key, Layout, Op, Order, Result, Route, Ticket, Type, bail, check_weights};
use crate::session::{Content, Finder, Handover, Slots};
pub(super) use collection::plan_collection;
use in_place::add_in_place;
use partial::Addend;
use swap::{add_by_swapping, is_swapped};

impl Space {
    /// Makes an empty total: a running reduction that many processes add to, in one array's memory each.
    /// Its name and lifetime are as an export's.
    ///
    /// ```
    /// # use gpuferry::*;
    /// # let space = Space::open(Some(&format!("example-{}", std::process::id())))?;
    /// let total = Key::from(space.new_total(None, Op::Max, &Options::new())?);
    /// for k in 0..5 {
    ///     space.accumulate(&total, &[k, -k], &Options::new())?; // in any processes
    /// }
    /// let largest = space.fetch(Query::Collect(&total, 5), &Options::new().release(true))?;
    /// assert_eq!(largest.to_vec::<i32>()?, [4, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn new_total(&self, name: Option<&str>, op: Op, options: &Options) -> Result<Ticket> {
        options.run("new_total", || {
            let handover = Handover::new(options.pause, ("new_total", name, op as i32));
            if let Some(published) = handover.resume_publishing() {
                return published;
            }
            let (name, recipe, options) =
                (name.map(Key::parse_name).transpose()?, options.recipe(op, false)?, &options.core);
            if options.writable {
                bail!(InvalidArgument, "a total can't be WRITABLE: only an allocated buffer can");
            }
            let layout = Layout::new(Type::F64, Order::ColumnMajor, [0, 0])?;
            let (nothing, session) = (Export::of_array(layout, None, false), self.session()?);
            let _shared =
                recipe.operations.map(|tree| session.outlines.share(&session.client, &tree)).transpose()?;
            session.publish(
                name,
                nothing,
                Content::Total(recipe.arithmetic),
                Slots::default(),
                options,
                handover,
            )
        })
    }

    /// Folds `source` into a total. The first addition fixes the type and shape, though real and complex may mix.
    /// A tree fixes its paths too, and its text until the total is collected. An addition may have one
    /// [weight](Options::weights), and an [id](Options::id).
    pub fn accumulate<'a>(&self, key: &Key, source: impl Into<Source<'a>>, options: &Options) -> Result<()> {
        let (source, pause, weights, id) = (source.into(), options.pause, options.read.weights, options.id);
        options.run("accumulate", || {
            options.refuse_tiles()?;
            begin_on(source.0.options(&options.core).stream)?;
            let (options, source) = (&source.0.options(&options.core), &source.check_value()?);
            source.plain_array().map(View::kernel_region).transpose()?;
            let weight = weights.map(|weights| check_weights(weights, 1).map(|()| weights[0])).transpose()?;
            let handover = Handover::new(pause, ("accumulate", key, id, source.shapes()));
            let routes = behind(source.fence(options.stream)?, |fence| {
                if handover.resume().map_or(Ok(false), |(_, reply)| is_swapped(key, reply))? {
                    return Ok(Route::Mapped.into());
                }
                let session = self.session()?;
                let addend = &Addend::new(&session, source, weight, id)?;
                let mut finder = Finder::new(session, options, pause);
                if add_by_swapping(&finder.session, key, addend, fence, options, handover)? {
                    return Ok(Route::Mapped.into());
                }
                fence.wait()?;
                add_in_place(&mut finder, key, addend)
            })?;
            remember_routes(routes);
            Ok(())
        })
    }
}
