//! A process's membership of a cluster.

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::clock::Deadline;
use super::communicator::Communicator;
use super::id::ClusterId;
use super::round::{ClusterRequest, Reduced};
use super::{join, round};
use crate::compute::copy_elements;
use crate::cuda::Gpu;
use crate::ipc::patience::last_chance;
use crate::memory::{Access, Elements, Scratch, View};
use crate::model::{Array, Description, Error, Options, Ranges, Result, Routes, Wait, bail, error};
use crate::os::Uninherited;
use crate::os::sync::lock;
use crate::transfer::{Processor, copy_views};

const MAX_RANKS: i32 = 4096;

/// A join gives `None`.
type Outcome = Result<Option<Box<Reduced>>>;
/// A join or a reduction. It has the communicator until it ends, so dropping it aborts.
type Task = Pin<Box<dyn Future<Output = (Box<Communicator>, Outcome)> + Send>>;

enum State {
    /// With how the last task ended. A reduction stays until it is taken.
    Idle(Box<Communicator>, Outcome),
    Busy(Task, Deadline),
    Broken(Error),
}

/// This process's membership of a cluster.
pub struct Membership(Uninherited<Mutex<Member>>);

/// A cluster, while one thread has it.
pub struct Member {
    gpu: Gpu,
    state: State,
}

impl Membership {
    /// The join goes on in [`Member::wait`].
    pub fn begin_join(id: ClusterId, rank: i32, size: i32, device: u32, wait: Wait) -> Result<Self> {
        if size > MAX_RANKS {
            bail!(Limit, "the size is {size}, and the limit is {MAX_RANKS} ranks");
        }
        if !(0..size).contains(&rank) {
            bail!(
                InvalidArgument,
                "the rank is {rank} and the size {size}, but ranks run from 0 to size - 1"
            );
        }
        let deadline = Deadline::new(wait);
        let objection = join::objection(id)?;
        let mut communicator = Box::new(Communicator::start(id, rank as usize, size as usize, device)?);
        let gpu = communicator.gpu().clone();
        let task = Box::pin(async move {
            let outcome = join::run(&mut communicator, objection, deadline).await;
            (communicator, outcome.map(|()| None))
        });
        Ok(Self(Uninherited::new(Mutex::new(Member { gpu, state: State::Busy(task, deadline) }))))
    }

    pub fn member(&self) -> Result<MutexGuard<'_, Member>> {
        let inherited = || error!(Forked, "the cluster belongs to this process's parent");
        let mut member = lock(self.0.get().ok_or_else(inherited)?);
        if !member.gpu.is_alive() {
            member.state = State::Broken(error!(DeviceReset, "the cluster's GPU was reset"));
        }
        Ok(member)
    }
}

impl Member {
    /// A panic leaves the cluster broken.
    fn take_state(&mut self) -> State {
        std::mem::replace(&mut self.state, State::Broken(error!(InternalError, "an earlier call failed")))
    }

    fn check_idle(&self) -> Result<()> {
        match &self.state {
            State::Idle(..) => Ok(()),
            State::Busy(..) => bail!(InvalidArgument, "a join or reduction is under way. Wait for it first"),
            State::Broken(cause) => {
                Err(cause.clone().within("the cluster is broken. Close it. The cause was"))
            }
        }
    }

    /// A request that could not be made is passed on too, so that every rank hears of it.
    pub fn begin_reduce(&mut self, request: Result<ClusterRequest>, wait: Wait) -> Result<()> {
        self.check_idle()?;
        if let State::Idle(mut communicator, _) = self.take_state() {
            let deadline = Deadline::new(wait);
            let task = Box::pin(async move {
                let outcome = round::run(&mut communicator, request, deadline).await;
                (communicator, outcome.map(Box::new).map(Some))
            });
            self.state = State::Busy(task, deadline);
        }
        Ok(())
    }

    /// Moves the join or reduction on for about `slice`, and says whether it has succeeded.
    pub fn wait(&mut self, slice: Duration) -> Result<bool> {
        let slice = Deadline::after(slice);
        self.state = match self.take_state() {
            State::Busy(mut task, deadline) => loop {
                match task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                    Poll::Ready((communicator, Err(cause))) if !communicator.is_usable() => {
                        break State::Broken(cause);
                    }
                    Poll::Ready((communicator, outcome)) => break State::Idle(communicator, outcome),
                    Poll::Pending if slice.has_passed() => break State::Busy(task, deadline),
                    Poll::Pending => deadline.rest(),
                }
            },
            state => state,
        };
        match &self.state {
            State::Idle(_, Err(cause)) | State::Broken(cause) => Err(cause.clone()),
            state => Ok(matches!(state, State::Idle(..))),
        }
    }

    fn reduced(&self) -> Option<&Reduced> {
        if let State::Idle(_, Ok(reduced)) = &self.state { reduced.as_deref() } else { None }
    }

    /// The result of a reduction that has succeeded and not been ended.
    pub fn describe(&self) -> Option<Description> {
        self.reduced().map(|it| Description {
            tree: None,
            layout: it.result.layout.clone(),
            came_from_gpu: it.came_from_gpu,
        })
    }

    /// Copies the result, if this rank gets it, and then releases. After a failure it can be tried again.
    pub fn end_reduce(&mut self, target: Option<&View>, options: &Options) -> Result<Routes> {
        self.check_idle()?;
        let Some(reduced) = self.reduced() else { bail!(InvalidArgument, "there is no result to take") };
        if reduced.has_result {
            let target = target.ok_or_else(|| error!(InvalidArgument, "the target is NULL"))?;
            // SAFETY: the array is the cluster's own memory, and this thread has the cluster.
            let source = unsafe { View::new(reduced.result.clone(), Access::Read) }?;
            target.own_layout().check_takes(source.layout(), options.any_order, "the source")?;
            deliver(target, &source, &Options { routes: Routes::ANY, ..*options })?;
        }
        last_chance()?;
        if let Ok(session) = reduced.space.get() {
            session.release_after_read(
                reduced.to_release.iter().filter_map(|it| session.client.serial_of(it).ok()),
            );
        }
        let routes = reduced.routes;
        if let State::Idle(_, outcome) = &mut self.state {
            *outcome = Ok(None);
        }
        Ok(routes)
    }
}

/// Copies a dense array to a target of its shape, which may have any strides.
fn deliver(target: &View, source: &View, options: &Options) -> Result<()> {
    let (layout, whole) = (source.layout(), Ranges::whole(source.size_bytes()));
    if target.lies_as(layout) {
        return copy_views(target, source, &whole, options).map(drop);
    }
    let scratch = Scratch::private(target.gpu.as_ref(), layout.size_bytes())?;
    let beside =
        Array { address: scratch.region().address(), place: target.array.place, layout: layout.clone() };
    // SAFETY: the scratch is ours alone, and outlives the view.
    copy_views(&unsafe { View::new(beside, Access::Write) }?, source, &whole, options)?;
    target.fence(options.stream)?.wait()?;
    let (dense, processor) =
        (Elements::dense(scratch.region(), layout), Processor::new(target.gpu.as_ref())?);
    // SAFETY: the view vouches for the target, whose elements lie apart, and the scratch is new.
    unsafe { copy_elements(&target.elements()?, &dense, layout, &processor) }
}
