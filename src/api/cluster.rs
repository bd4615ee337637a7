//! Reductions across machines, of a space's exports.

use std::time::Duration;

use super::array::Array;
use super::call::{named, remember_routes};
use super::options::Options;
use super::space::Space;
use super::views::Target;
use crate::cluster::{ClusterId, ClusterRequest, Member, Membership};
use crate::cuda::{refuse_capturing_stream, refuse_capturing_thread, trim_result_cache};
use crate::model::{Description, Error, Key, Layout, Op, Place, Result, error};

/// Text to pass to every rank of one cluster. It loads NCCL, which listens on the network in this process until
/// all have joined.
pub fn new_cluster_id() -> Result<String> {
    named("new_cluster_id", || Ok(ClusterId::new()?.to_string()))
}

/// This process's membership of a cluster: processes, called ranks, that reduce across machines with NCCL.
/// Dropping it leaves, and aborts what is under way.
///
/// A timeout covers a whole join or reduction. The default waits 5 minutes for ranks, and not at all for names.
///
/// ```no_run
/// # use gpuferry::*;
/// # fn lead(id: &str, rank: i32, size: i32, keys: &[Key]) -> Result<Vec<f32>> {
/// let (space, plain) = (Space::open(None)?, Options::new());
/// let cluster = Cluster::join(id, rank, size, 0, &plain)?;
/// let mut total = vec![0f32; 1000];
/// cluster.reduce(&space, Op::Sum, keys, None, Some(Target::from(&mut total)), &plain.release(true))?;
/// # Ok(total) }
/// ```
pub struct Cluster {
    membership: Membership,
    rank: usize,
    gpu: u32,
}

impl Cluster {
    /// Joins as `rank`, from 0 to `size` - 1, with a GPU of its own, and waits for the others.
    pub fn join(id: &str, rank: i32, size: i32, gpu: u32, options: &Options) -> Result<Self> {
        named("join", || {
            let cluster = Self::begin_join(id, rank, size, gpu, options)?;
            cluster.wait(Duration::MAX).map(|_| cluster)
        })
    }

    /// Every rank calls it with the same `op` and `root`, and with keys of its own space, or none. The result goes
    /// to the target of `root`, or with `None` of every rank. Keys are released only if every rank succeeded.
    pub fn reduce(
        &self,
        space: &Space,
        op: Op,
        keys: &[Key],
        root: Option<usize>,
        target: Option<Target>,
        options: &Options,
    ) -> Result<()> {
        named("reduce", || {
            let (mut member, mut request) =
                (self.membership.member()?, request(space, op, keys, root, options)?);
            let target = target.filter(|_| self.is_given_result(root));
            // The other ranks hear of a bad target, and release nothing.
            let checked = match &target {
                Some(target) => {
                    target.check_array().map(|view| request.target = Some(view.own_layout().clone()))
                }
                None if self.is_given_result(root) => Err(no_target()),
                None => Ok(()),
            };
            member
                .begin_reduce(checked.and(check_plain(op, options)).map(|()| request), options.core.wait)?;
            member.wait(Duration::MAX)?;
            end(&mut member, target, options)
        })
    }

    /// Whether this rank gets the result of a reduction to `root`.
    #[doc(hidden)]
    pub fn is_given_result(&self, root: Option<usize>) -> bool {
        root.is_none_or(|root| root == self.rank)
    }

    /// [`join`](Self::join) without the wait. This and the calls below are for a caller that must notice Ctrl-C, or
    /// learn a result's shape.
    pub fn begin_join(id: &str, rank: i32, size: i32, gpu: u32, options: &Options) -> Result<Self> {
        named("begin_join", || {
            let membership =
                Membership::begin_join(ClusterId::parse(id)?, rank, size, gpu, options.core.wait)?;
            Ok(Self { membership, rank: rank as usize, gpu })
        })
    }

    /// Begins a reduction, and drops a result that was not taken.
    pub fn begin_reduce(
        &self,
        space: &Space,
        op: Op,
        keys: &[Key],
        root: Option<usize>,
        options: &Options,
    ) -> Result<()> {
        named("begin_reduce", || {
            let request = request(space, op, keys, root, options)?;
            self.membership
                .member()?
                .begin_reduce(check_plain(op, options).map(|()| request), options.core.wait)
        })
    }

    /// Takes this rank's turn in a reduction that it can't do. Waiting then gives `cause` on every rank.
    #[doc(hidden)]
    pub fn begin_refusal(&self, cause: Error, options: &Options) -> Result<()> {
        let cause = Error { call: None, ..cause };
        named("begin_refusal", || {
            refuse_any_capture(options)?;
            self.membership.member()?.begin_reduce(Err(cause), options.core.wait)
        })
    }

    /// Goes on with what was begun for about `slice`, and says whether it has succeeded. Until then a kernel may be
    /// waiting for other ranks, and any wait for the whole GPU would hang.
    pub fn wait(&self, slice: Duration) -> Result<bool> {
        named("wait", || self.membership.member()?.wait(slice))
    }

    /// The result of a reduction that has succeeded, until it is taken.
    pub fn describe(&self) -> Option<Description> {
        self.membership.member().ok()?.describe()
    }

    /// The layout and place of a new array for that result. By default one from GPUs goes to the cluster's.
    #[doc(hidden)]
    pub fn placement(&self, options: &Options) -> Result<(Layout, Place)> {
        named("placement", || {
            let result = self.membership.member()?.describe();
            let result = result.ok_or_else(|| error!(InvalidArgument, "there is no result to take"))?;
            let own = if result.came_from_gpu { Place::Gpu(self.gpu) } else { Place::Host };
            Ok((options.placement.layout_for(&result.layout), options.placement.place.unwrap_or(own)))
        })
    }

    /// Copies the result into the target, which only a rank that gets it needs, and then releases.
    /// After a failure it can be called again.
    pub fn end_reduce(&self, target: Option<Target>, options: &Options) -> Result<()> {
        options.run("end_reduce", || end(&mut *self.membership.member()?, target, options))
    }

    /// The same, into a new array.
    #[doc(hidden)]
    pub fn end_reduce_new(&self, options: &Options) -> Result<Array> {
        named("end_reduce_new", || {
            let (layout, place) = self.placement(options)?;
            Array::filled(layout, place, None, options.core.stream, |target| {
                self.end_reduce(Some(target), options)
            })
        })
    }
}

fn request(
    space: &Space,
    op: Op,
    keys: &[Key],
    root: Option<usize>,
    options: &Options,
) -> Result<ClusterRequest> {
    refuse_any_capture(options)?;
    trim_result_cache(true);
    let space = space.handle.duplicate();
    Ok(ClusterRequest { space, op, keys: keys.to_vec(), root, target: None, options: options.core })
}

fn check_plain(op: Op, options: &Options) -> Result<()> {
    let refusal = || {
        error!(
            InvalidArgument,
            "a cluster takes sum, prod, min, max and mean, with no weights, type or tiles"
        )
    };
    options.folds_plainly(op).then_some(()).ok_or_else(refusal)
}

/// Telling the other ranks would use the GPU. So this rank takes no turn, and they go on waiting for it.
fn refuse_any_capture(options: &Options) -> Result<()> {
    refuse_capturing_stream(options.core.stream).and_then(|()| refuse_capturing_thread())
}

fn end(member: &mut Member, target: Option<Target>, options: &Options) -> Result<()> {
    refuse_any_capture(options)?;
    let Some(target) = target else { return member.end_reduce(None, &options.core).map(remember_routes) };
    let view = target.check_array()?;
    member.end_reduce(Some(&view), &target.0.options(&options.core)).map(remember_routes)
}

fn no_target() -> Error {
    error!(InvalidArgument, "this rank gets the result, but has no target")
}
