//! A read that holds its sources: running its plan into a target, and committing.

use super::call::remember_routes;
use super::callers_work::behind;
use super::query::{Planned, ReadPlan};
use super::views::Target;
use crate::compute::{Inputs, Plan};
use crate::cuda::{Fence, Gpu, refuse_capturing_stream};
use crate::memory::{Value, View};
use crate::model::{Error, GpuId, Options, Outline, Pairing, Ranges, Result, Route, Routes, bail, error};
use crate::os::sync::lock;
use crate::session::{HeldInputs, HeldValues, Hold};
use crate::transfer::with_new_stagers;

pub struct Reader {
    pub planned: Planned,
    pub options: Options,
    stage: Stage,
}

enum Stage {
    Prepared,
    /// By this GPU, if it was allowed to read in place.
    Filled(Option<GpuId>),
    Committed,
}

impl Reader {
    pub fn new(planned: Planned, options: &Options) -> Self {
        Self { planned, options: *options, stage: Stage::Prepared }
    }

    pub fn fill(&mut self, target: &Target, options: &Options) -> Result<()> {
        let stream = target.0.options(options).stream;
        refuse_capturing_stream(stream)?;
        let target = &target.check_value()?;
        behind(target.fence(stream)?, |fence| self.fill_behind(target, fence)).map(remember_routes)
    }

    pub fn commit(&mut self) -> Result<()> {
        let read_on = match self.stage {
            Stage::Filled(read_on) => read_on,
            Stage::Prepared => {
                bail!(InvalidArgument, "no target has been filled, so there is nothing to commit")
            }
            Stage::Committed => return Err(already_committed()),
        };
        self.stage = Stage::Committed;
        self.planned.hold.commit(self.options.release, read_on)
    }

    pub fn fill_behind(&mut self, target: &Value, fence: &Fence) -> Result<Routes> {
        let (Planned { hold, plan, .. }, options) = (&self.planned, &self.options);
        let subject = std::fmt::from_fn(|f| match plan {
            ReadPlan::Array(Plan::Copy(_)) => f.write_str(&hold.label(0)),
            ReadPlan::Value(plan) if plan.is_whole_copy() => f.write_str(&hold.label(0)),
            ReadPlan::Array(Plan::Collect(_)) => f.write_str("the total"),
            _ => f.write_str("the result"),
        });
        match plan {
            ReadPlan::Array(plan) => {
                if let Some(tree) = &target.tree {
                    let name = |side: usize| [subject.to_string(), "the target".into()][side].clone();
                    Pairing::new(&Outline::of_array(plan.result().clone(), false), tree, &name)?;
                }
                let view = &target.views[0];
                view.own_layout().check_takes(plan.result(), options.any_order, subject)?;
                let inputs = HeldInputs {
                    hold,
                    gpu: view.gpu.as_ref(),
                    allowed: options.routes,
                    may_pin: true,
                    fence,
                };
                // SAFETY: the target was just checked against the result, and `run` checks that it overlaps no source.
                self.stage
                    .run(hold, &target.views, options.routes, fence, &|| unsafe { plan.run(&inputs, view) })
            }
            ReadPlan::Value(plan) => {
                let targets = plan.targets(target, &subject.to_string())?;
                let values = HeldValues { hold, allowed: options.routes, fence };
                // SAFETY: the same.
                self.stage.run(hold, &target.views, options.routes, fence, &|| unsafe {
                    plan.run(&values, &targets)
                })
            }
        }
    }

    pub fn fill_ranges_behind(
        &mut self,
        ranges: impl ExactSizeIterator<Item = (u64, u64)>,
        target: &View,
        fence: &Fence,
    ) -> Result<Routes> {
        let Planned { hold, plan: ReadPlan::Array(Plan::Copy(layout)), .. } = &self.planned else {
            match self.planned.hold.has_tree() {
                true => {
                    bail!(Mismatch, "{} is a tree, and only an array has ranges", self.planned.hold.label(0))
                }
                false => bail!(InvalidArgument, "only the read of one array has ranges"),
            }
        };
        let (ranges, allowed) = (Ranges::new(ranges, layout.size_bytes())?, self.options.routes);
        target.check_holds(&ranges)?;
        let inputs =
            HeldInputs { hold, gpu: target.gpu.as_ref(), allowed, may_pin: !ranges.are_tiny(), fence };
        self.stage.run(hold, std::slice::from_ref(target), allowed, fence, &|| match ranges.size_bytes() {
            0 => Ok(Routes::NONE),
            // SAFETY: the view vouches for the target, and `run` checks that it overlaps no source.
            _ => unsafe { inputs.open(&[0])?.copy_to(target.region(), &ranges) },
        })
    }
}

impl Stage {
    /// Has `work` fill the targets from what is held.
    fn run(
        &mut self,
        hold: &Hold,
        targets: &[View],
        allowed: Routes,
        fence: &Fence,
        work: &dyn Fn() -> Result<Routes>,
    ) -> Result<Routes> {
        if matches!(self, Stage::Committed) {
            return Err(already_committed());
        }
        for target in targets {
            target.assert_writable();
            hold.check_apart_from(target)?;
        }
        *self = Stage::Prepared;
        let routes = with_new_stagers(work)?;
        fence.wait()?;
        let gpu = targets.iter().find_map(|target| target.gpu.as_ref());
        *lock(&hold.session.filled_on) = gpu.map(Gpu::device);
        *self = Stage::Filled(gpu.filter(|_| allowed.has(Route::Mapped)).map(|gpu| gpu.device().id));
        Ok(routes)
    }
}

fn already_committed() -> Error {
    error!(InvalidArgument, "the read was already committed. Close it")
}
