//! The calls that every rank of a group makes.

use super::common::{refuse_selection, source_value, target_value};
use super::delivery::Delivery;
use super::handle::Group;
use crate::api::options::Options;
use crate::api::views::{Source, Target};
use crate::cuda::refuse_capturing_stream;
use crate::group::{Arguments, Call};
use crate::memory::{Value, View};
use crate::model::{Error, Op, Result, Status, bail, check_weights, error, number_ranks};

impl Group {
    /// The left fold of every rank's value, in the order of the ranks. Every rank gets the same bits, which are those
    /// of [`Query::Reduce`](crate::Query::Reduce). The options' [`weights`](Options::weights) hold this rank's one
    /// weight, and either all ranks give one or none. The first rank's `saturate` and `omit_nan` hold for all.
    pub fn all_reduce<'a>(
        &self,
        op: Op,
        source: impl Into<Source<'a>>,
        target: Option<Target>,
        options: &Options,
    ) -> Result<Delivery> {
        self.collective(Call::Reduce { op, root: None }, &[source.into()], target, options)
    }

    /// The same, where the result takes the value's place.
    pub fn all_reduce_in_place<'a>(
        &self,
        op: Op,
        value: impl Into<Target<'a>>,
        options: &Options,
    ) -> Result<()> {
        let target = value.into();
        let source = Source(target.0.clone());
        self.collective(Call::Reduce { op, root: None }, &[source], Some(target), options).map(drop)
    }

    /// As [`all_reduce`](Self::all_reduce), but only `root` gets the result. Another rank's target is ignored.
    pub fn reduce<'a>(
        &self,
        op: Op,
        root: usize,
        source: impl Into<Source<'a>>,
        target: Option<Target>,
        options: &Options,
    ) -> Result<Delivery> {
        self.collective(Call::Reduce { op, root: Some(root) }, &[source.into()], target, options)
    }

    /// Every rank gets the value of `root`, that one too. Another rank's source is ignored.
    pub fn broadcast(
        &self,
        root: usize,
        source: Option<Source>,
        target: Option<Target>,
        options: &Options,
    ) -> Result<Delivery> {
        self.collective(Call::Broadcast { root }, source.as_slice(), target, options)
    }

    /// Every rank gets all the values, joined along `axis` as by [`Query::Concat`](crate::Query::Concat). With no axis
    /// there can be no target, and the delivery has each rank's value, of any type and shape.
    pub fn all_gather<'a>(
        &self,
        axis: Option<isize>,
        source: impl Into<Source<'a>>,
        target: Option<Target>,
        options: &Options,
    ) -> Result<Delivery> {
        self.collective(Call::Gather { axis, root: None }, &[source.into()], target, options)
    }

    /// As [`all_gather`](Self::all_gather), but only `root` gets the result. Another rank's target is ignored.
    pub fn gather<'a>(
        &self,
        axis: Option<isize>,
        root: usize,
        source: impl Into<Source<'a>>,
        target: Option<Target>,
        options: &Options,
    ) -> Result<Delivery> {
        self.collective(Call::Gather { axis, root: Some(root) }, &[source.into()], target, options)
    }

    /// `root` has a value for each rank, and each gets its own. Another rank's sources are ignored.
    pub fn scatter(
        &self,
        root: usize,
        sources: &[Source],
        target: Option<Target>,
        options: &Options,
    ) -> Result<Delivery> {
        self.collective(Call::Scatter { root }, sources, target, options)
    }

    /// Returns once every rank has called it. It doesn't wait for the caller's GPU work.
    pub fn barrier(&self, options: &Options) -> Result<()> {
        self.collective(Call::Barrier, &[], None, options).map(drop)
    }

    /// Takes part in whatever collective the others are making, for a caller whose own arguments can't be used.
    /// Gives the error that every rank gets: this one, unless a lower rank has another, or the group fails.
    pub fn refuse(&self, status: Status, reason: &str, options: &Options) -> Error {
        let status = if status == Status::Pending { Status::InvalidArgument } else { status };
        let cause = Error::new(status, number_ranks(reason, 0));
        let refused = self
            .defaults
            .run("refuse", options, |wait| self.parts()?.collectives.run(Err(cause), wait, options.pause));
        refused.err().unwrap_or_else(|| error!(InternalError, "a collective succeeded without this rank"))
    }

    fn collective(
        &self,
        call: Call,
        sources: &[Source],
        target: Option<Target>,
        options: &Options,
    ) -> Result<Delivery> {
        let delivery = self.defaults.run(call.name(), options, |wait| {
            let (arguments, parts) = (self.check(call, sources, target.as_ref(), options), self.parts()?);
            parts.mailbox.free_received();
            parts.collectives.run(arguments, wait, options.pause)
        });
        let explain = |cause| if let Some(target) = &target { target.explain(cause) } else { cause };
        Ok(Delivery::new(delivery.map_err(explain)?, self.defaults))
    }

    fn check(
        &self,
        call: Call,
        sources: &[Source],
        target: Option<&Target>,
        options: &Options,
    ) -> Result<Arguments> {
        let member = &self.parts()?.member;
        call.root().map_or(Ok(()), |root| member.check_rank("the root", root))?;
        refuse_capturing_stream(options.core.stream)?;
        refuse_selection(options)?;
        let sources = match (call.source_count(self.rank(), self.size()), sources.len()) {
            (0, _) => &[],
            (wanted, given) if wanted == given => sources,
            (_, 0) => bail!(InvalidArgument, "it is the root, and gave no value"),
            (wanted, given) => bail!(InvalidArgument, "it gave {given} values for {wanted} ranks"),
        };
        let target = target.filter(|_| call.receivers(self.size()).contains(&self.rank()));
        if target.is_some() && matches!(call, Call::Gather { axis: None, .. }) {
            bail!(
                InvalidArgument,
                "with no axis there is a result for each rank, so one target can't take them"
            );
        }
        let target = target.map(|target| target_value(target, options)).transpose()?;
        let is_computed = matches!(call, Call::Reduce { .. } | Call::Gather { .. });
        target.as_ref().map_or(Ok(()), |target| check_fillable(&target.value, is_computed))?;
        let (recipe, weight) = match (call, options.read.weights) {
            (Call::Reduce { op, .. }, weights) => {
                weights.map_or(Ok(()), |weights| check_weights(weights, 1))?;
                (Some(options.recipe(op, weights.is_some())?), weights.map(|weights| weights[0]))
            }
            _ => (None, None),
        };
        Ok(Arguments {
            call,
            sources: sources.iter().map(|source| source_value(source, options)).collect::<Result<_>>()?,
            target,
            recipe,
            weight,
            options: options.core,
            may_return_early: options.group.returns_early,
        })
    }
}

/// What filling would find only after the other ranks had succeeded.
fn check_fillable(target: &Value, is_computed: bool) -> Result<()> {
    let is_copied_bytewise =
        |view: &View| !is_computed && view.is_dense() && (view.gpu.is_none() || target.tree.is_none());
    for (array, view) in target.views.iter().enumerate().filter(|(_, view)| !is_copied_bytewise(view)) {
        view.kernel_region().map_err(|cause| {
            let structure = target.outline().structure;
            structure.at(structure.array_node(array), cause)
        })?;
    }
    target.tree.as_ref().map_or(Ok(()), |_| target.repeated_arrays().map(drop))
}
