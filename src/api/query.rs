//! What to read: finding and holding its sources, and planning the result.

use std::slice;

use super::options::{Options, ReadOptions};
use super::total::plan_collection;
use crate::compute::{Concatenation, Plan, Reduction, ValuePlan};
use crate::ipc::Summary;
use crate::model::{self, Description, Key, Op, Result, Ticket, bail};
use crate::session::{Finder, Hold, Lookup};

pub(super) const COLLECT: &str = "collect";

/// What to read. Trees combine leaf by leaf, matched by path, and their text must be equal.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Query<'a> {
    /// One export, or [a branch](Options::path) or [a box](Options::part) of it.
    Array(&'a Key),
    /// The left fold of exports, element by element. It has their type, except that a sum of `Bool`, and a mean or
    /// weighted sum of integers or `Bool`, are `F64`. In a tree those are rounded to their own type, but for a sum of `Bool`.
    Reduce(Op, &'a [Key]),
    /// Exports joined along an axis, which counts from 0, or back from -1. An axis past their last stacks them.
    Concat(isize, &'a [Key]),
    /// Exactly so many additions of a total, or with 0 whatever it has. Reading empties the total.
    Collect(&'a Key, u64),
    /// The oldest value of a queue. It waits for the name and for a value, without end unless the options have a
    /// [timeout](Options::timeout). Only the commit takes the value out: until then, a failure or a death returns it to
    /// the front. It gives [`Closed`](crate::Status::Closed) once the queue is closed and empty, and no put or take is
    /// under way. It can be prepared, but not described.
    Take(&'a Key),
}

pub(super) enum ReadPlan {
    Array(Plan),
    /// For trees, and for arrays with options that the other lacks.
    Value(ValuePlan),
}

/// A query's sources, and how to make its result from them.
pub(super) struct Planned {
    pub hold: Hold,
    pub plan: ReadPlan,
    pub came_from_gpu: bool,
    /// Of the first key.
    pub ticket: Ticket,
    /// A total's additions, or else the keys.
    pub count: u64,
}

impl Planned {
    pub fn describe(&self) -> Description {
        match &self.plan {
            ReadPlan::Array(plan) => Description::of_array(plan.result().clone(), self.came_from_gpu),
            ReadPlan::Value(plan) => Description::of_value(&plan.result),
        }
    }
}

impl<'a> Query<'a> {
    /// The options, with this query's defaults.
    pub(super) fn complete<'b>(self, given: &Options<'b>) -> Options<'b> {
        if matches!(self, Query::Take(_)) { given.waiting_by_default() } else { *given }
    }

    pub(super) fn describe(
        self,
        finder: &mut Finder,
        given: &Options,
        call: &'static str,
    ) -> Result<(Description, Ticket)> {
        let found = match self {
            Query::Array(key) | Query::Collect(key, _) => match finder.look_up_one(call, key)? {
                Lookup::Arrays(found) => found,
                Lookup::Total { serial, summary, .. } => {
                    let summary =
                        summary.map_or_else(|| finder.seal(key, serial, 0, false).map(|it| it.0), Ok)?;
                    let description = match summary.extension {
                        None => Description::of_array(
                            summary.arithmetic.result(&summary.layout)?,
                            summary.came_from_gpu,
                        ),
                        Some(_) => {
                            let plan = plan_collection(&finder.session, &summary, &[])?;
                            check_known(&plan, finder.options, || format!("key {key}"))?;
                            Description::of_value(&plan.result)
                        }
                    };
                    return Ok((description, finder.session.ticket(serial)));
                }
            },
            Query::Take(_) => {
                bail!(
                    InvalidArgument,
                    "another taker could get the value that is described. Prepare the take instead"
                )
            }
            _ => finder.describe_arrays(self.keys()?)?,
        };
        // A tree's text can be read only under a hold.
        let found = if found.has_tree() { finder.hold_arrays(self.keys()?)? } else { found };
        self.plan(found, given).map(|planned| (planned.describe(), planned.ticket))
    }

    /// Only exported copies can be held without stopping anybody. A seal stops every adder, and a take keeps
    /// its value from other takers.
    pub(super) fn hold_early(self, finder: &mut Finder, given: &Options) -> Result<Option<Planned>> {
        let hold = if matches!(self, Query::Collect(..) | Query::Take(_)) {
            None
        } else {
            finder.hold_copies(self.keys()?)?
        };
        hold.map(|hold| self.plan(hold, given)).transpose()
    }

    pub(super) fn hold(self, finder: &mut Finder, given: &Options) -> Result<Planned> {
        let (key, expected) = match self {
            Query::Collect(key, expected) => (key, expected),
            Query::Take(key) => return self.plan(finder.hold_oldest(key)?, given),
            _ => return self.plan(finder.hold_arrays(self.keys()?)?, given),
        };
        let total = finder.find_total(COLLECT, key)?;
        let (summary, hold) = finder.seal(key, total, expected, true)?;
        let Summary { arithmetic, ref layout, came_from_gpu, count, .. } = summary;
        let plan = match summary.extension {
            None => ReadPlan::Array(Plan::Collect(Reduction::of_partials(
                arithmetic,
                layout,
                &hold.layouts(),
                count,
            )?)),
            Some(_) => {
                let plan = plan_collection(&hold.session, &summary, &hold.exports)?;
                check_known(&plan, finder.options, || format!("key {key}"))?;
                ReadPlan::Value(plan)
            }
        };
        Ok(Planned { ticket: hold.session.ticket(total), hold, plan, came_from_gpu, count })
    }

    /// Refuses bad options before any source is waited for.
    pub(super) fn check(self, given: &Options) -> Result<()> {
        match self {
            Query::Reduce(op, keys) if !given.folds_plainly(op) => {
                given.read.weights.map_or(Ok(()), |weights| model::check_weights(weights, keys.len()))?;
                given.recipe(op, given.read.weights.is_some()).map(drop)
            }
            Query::Take(_) if !given.read.path.is_empty() || given.read.part.is_some() => {
                bail!(
                    InvalidArgument,
                    "a take has no path or part, since the rest of the value would be lost"
                )
            }
            Query::Reduce(..) => Ok(()),
            Query::Array(_) | Query::Concat(..) | Query::Take(_) if given.read.weights.is_some() => {
                bail!(InvalidArgument, "only a sum, a mean or an addition to a total can have weights")
            }
            _ => given.refuse_tiles(),
        }
    }

    pub(super) fn keys(self) -> Result<&'a [Key]> {
        match self {
            Query::Array(key) | Query::Collect(key, _) | Query::Take(key) => Ok(slice::from_ref(key)),
            Query::Reduce(_, keys) => Ok(keys),
            Query::Concat(axis, keys) => Concatenation::check_axis(axis.max(0) as usize).map(|()| keys),
        }
    }

    fn plan(self, hold: Hold, given: &Options) -> Result<Planned> {
        let is_plain = match self {
            _ if hold.has_tree() => false,
            Query::Array(_) => given.read.path.is_empty() && given.read.part.is_none(),
            Query::Reduce(op, _) => given.folds_plainly(op),
            Query::Concat(..) | Query::Collect(..) | Query::Take(_) => true,
        };
        let plan = match is_plain {
            true => ReadPlan::Array(self.plan_arrays(&hold, &given.core)?),
            false => ReadPlan::Value(self.plan_values(&hold, given)?),
        };
        let (ticket, count) = (hold.session.ticket(hold.exports[0].0), hold.exports.len() as u64);
        Ok(Planned { came_from_gpu: hold.any_came_from_gpu(), hold, plan, ticket, count })
    }

    fn plan_arrays(self, hold: &Hold, options: &model::Options) -> Result<Plan> {
        let (layouts, name) = (hold.layouts(), &|index| hold.label(index));
        if options.refuses_float8
            && let Some(index) = layouts.iter().position(|layout| layout.element().is_float8())
        {
            let (key, layout) = (name(index), layouts[index]);
            bail!(
                Mismatch,
                "{key} is {layout}. A program that knows the float8 types passes GPUFERRY_FLOAT8"
            );
        }
        match self {
            Query::Array(_) | Query::Collect(..) | Query::Take(_) => Ok(Plan::Copy(layouts[0].clone())),
            Query::Reduce(op, _) => Plan::reduce(op, &layouts, name, options),
            Query::Concat(axis, _) => {
                Plan::concatenate(Concatenation::axis_from_start(axis, &layouts)?, &layouts, name, options)
            }
        }
    }

    fn plan_values(self, hold: &Hold, given: &Options) -> Result<ValuePlan> {
        let (values, name) = (&hold.outlines()?, &|index| hold.label(index));
        let ReadOptions { path, part, weights, tiling, .. } = given.read;
        let plan = match self {
            Query::Array(_) | Query::Collect(..) | Query::Take(_) => {
                ValuePlan::copy(&values[0], path, part).map_err(|cause| cause.within(name(0)))
            }
            Query::Reduce(op, _) => {
                let recipe = &given.recipe(op, weights.is_some())?;
                match tiling {
                    Some(tiling) => ValuePlan::tile(values, recipe, weights, tiling, name),
                    None => ValuePlan::reduce(values, recipe, weights, name),
                }
            }
            Query::Concat(axis, _) => ValuePlan::concatenate(values, axis, name),
        }?;
        check_known(&plan, &given.core, || name(0)).map(|()| plan)
    }
}

/// A program that was written before trees must not be given one.
fn check_known(plan: &ValuePlan, options: &model::Options, key: impl Fn() -> String) -> Result<()> {
    match plan.result.structure.plain_array() {
        None if options.refuses_trees => {
            bail!(Mismatch, "{} is a tree. A program that knows trees passes GPUFERRY_TREES", key())
        }
        Some(array) if options.refuses_float8 && array.layout.element().is_float8() => {
            bail!(
                Mismatch,
                "{} is {}. A program that knows the float8 types passes GPUFERRY_FLOAT8",
                key(),
                array.layout
            )
        }
        _ => Ok(()),
    }
}
