//! What all of a group's calls have in common: their options, their errors, and checking the caller's values.

use crate::api::call::named;
use crate::api::callers_work::begin_on;
use crate::api::options::Options;
use crate::api::views::{Source, Target};
use crate::cuda::refuse_capturing_stream;
use crate::group::Operand;
use crate::model::{Error, Result, Wait, bail, error, number_ranks};
use crate::session::patiently;

impl Options<'_> {
    /// Lets a collective, or a fill of its delivery, return while the copy into its target is still running. Waiting for
    /// that costs every rank another time slice of the GPU. Later work on the options' stream sees the result, or with
    /// no stream all later work in the primary context. A call waits all the same unless the target is plain device
    /// memory, and where the driver is older than CUDA 12.5 and no stream is named.
    ///
    /// # Safety
    /// The target stays allocated, and only such later work uses it, until another call on the group has succeeded,
    /// or the group is [finished](crate::Group::finish) or dropped.
    pub unsafe fn return_early(mut self, return_early: bool) -> Self {
        self.group.returns_early = return_early;
        self
    }

    /// For a join: the group's messages count ranks from 1. Arguments count from 0 in any case.
    pub fn count_ranks_from_1(mut self, from_1: bool) -> Self {
        self.group.counts_from_1 = from_1;
        self
    }
}

/// What the join's options say of every call.
#[derive(Clone, Copy)]
pub(super) struct Defaults {
    timeout: Wait,
    first_rank: usize,
}

impl Defaults {
    pub fn of_join(options: &Options) -> Self {
        let timeout = if options.has_timeout { options.core.wait } else { Wait::Forever };
        Self { timeout, first_rank: options.group.counts_from_1.into() }
    }

    /// Runs the public call of this name, which is told how long it may wait.
    pub fn run<T>(
        self,
        call: &'static str,
        options: &Options,
        work: impl FnOnce(Wait) -> Result<T>,
    ) -> Result<T> {
        let wait = if options.has_timeout { options.core.wait } else { self.timeout };
        let numbered = |cause: Error| Error::new(cause.status, number_ranks(&cause.message, self.first_rank));
        named(call, || patiently(wait, options.pause, || work(wait)).map_err(numbered))
    }
}

pub(super) fn inherited() -> Error {
    error!(Forked, "the group belongs to this process's parent. Join another")
}

/// Ignoring these would give another result than the caller asked for.
pub(super) fn refuse_selection(options: &Options) -> Result<()> {
    if !options.read.path.is_empty() || options.read.part.is_some() || options.read.tiling.is_some() {
        bail!(InvalidArgument, "a group's calls take whole values, with no path, part or tiles");
    }
    Ok(())
}

pub(super) fn source_value(source: &Source, options: &Options) -> Result<Operand> {
    let stream = source.0.options(&options.core).stream;
    begin_on(stream).and_then(|()| Ok(Operand { value: source.check_value()?, stream }))
}

pub(super) fn target_value(target: &Target, options: &Options) -> Result<Operand> {
    let stream = target.0.options(&options.core).stream;
    refuse_capturing_stream(stream).and_then(|()| Ok(Operand { value: target.check_value()?, stream }))
}
