//! A rank's handle on its group.

use std::sync::Arc;

use super::common::{Defaults, inherited};
use crate::api::call::named;
use crate::api::options::Options;
use crate::api::space::Space;
use crate::cuda::{refuse_capturing_stream, refuse_capturing_thread};
use crate::group::{Collectives, GroupListing, Mailbox, Member, list_groups};
use crate::model::Result;
use crate::os::Uninherited;

/// One of `size` processes of a machine, called ranks, that make the same collective calls in the same order, and
/// can send each other messages. A value is an array or a [`Tree`](crate::Tree). Any number of them may share a GPU, or have none. Dropping it leaves the group.
///
/// ```
/// # use gpuferry::*;
/// # let space = Space::open(Some(&format!("example-{}", std::process::id())))?;
/// # let (rank, size) = (0, 1);
/// let plain = Options::new();
/// let group = Group::join(&space, "solver", rank, size, &plain)?;
/// let mut residual = [3.0, 4.0];
/// group.all_reduce_in_place(Op::Sum, &mut residual, &plain)?;
/// # assert_eq!(residual, [3.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// A call that is given no target returns a [`Delivery`](crate::Delivery), which describes the result and fills one
/// later. A call whose options have no [timeout](Options::timeout) has the join's, and without that waits without end.
///
/// If ranks disagree, or one has a bad argument, all get the error and the group stays usable. After `PeerLost` or
/// `Timeout` in a collective, or a [`Pause`](crate::Pause) that cancels one, a rank can only [shrink](Self::shrink)
/// the group, leave it, and receive what was already sent.
///
/// Threads may share it. A rank makes one collective at a time, and any number of sends and receives beside that.
pub struct Group {
    parts: Uninherited<Parts>,
    rank: usize,
    size: usize,
    pub(super) defaults: Defaults,
}

pub(super) struct Parts {
    pub member: Arc<Member>,
    pub collectives: Arc<Collectives>,
    pub mailbox: Mailbox,
}

impl Group {
    /// Joins as `rank`, from 0 to `size` - 1, and waits for the others. There may be up to 256. A rank that is taken,
    /// or another size, fails at once. The name is free again once the group has formed.
    pub fn join(space: &Space, name: &str, rank: usize, size: usize, options: &Options) -> Result<Self> {
        let defaults = Defaults::of_join(options);
        defaults.run("join", options, |wait| {
            Ok(Self::new(Member::join(&space.session()?, name, (rank, size), wait, options.pause)?, defaults))
        })
    }

    fn new(member: Member, defaults: Defaults) -> Self {
        let (rank, size, member) = (member.rank, member.size, Arc::new(member));
        let (collectives, mailbox) = (Collectives::new(member.clone()), Mailbox::new(member.clone()));
        Self { parts: Uninherited::new(Parts { member, collectives, mailbox }), rank, size, defaults }
    }

    /// From 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks the group was formed with.
    pub fn size(&self) -> usize {
        self.size
    }

    /// A new group of the ranks that have neither died nor left, in their old order. Each of them must call it.
    /// This group is then good only for receiving what was already sent. After a failure it can be called again.
    pub fn shrink(&self, options: &Options) -> Result<Self> {
        self.defaults.run("shrink", options, |wait| {
            Ok(Self::new(self.parts()?.member.shrink(wait, options.pause)?, self.defaults))
        })
    }

    /// Waits for the copy that a call [left running](Options::return_early). If the options name a stream, it makes
    /// the later work of that stream wait instead, and the copy may go on.
    pub fn finish(&self, options: &Options) -> Result<()> {
        self.defaults.run("finish", options, |_| {
            let (member, stream) = (&self.parts()?.member, options.core.stream);
            refuse_capturing_stream(stream).and_then(|()| refuse_capturing_thread())?;
            if stream.is_named() { member.hold_back(stream) } else { member.finish_last_copy() }
        })
    }

    pub(super) fn parts(&self) -> Result<&Parts> {
        self.parts.get().ok_or_else(inherited)
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.member.close();
        self.collectives.close();
        self.mailbox.close();
    }
}

/// The groups of a space, by name. A keeper that is too old to have any gives `VersionMismatch`.
pub fn groups(space: &Space) -> Result<Vec<GroupListing>> {
    named("list", || list_groups(&*space.session()?))
}
