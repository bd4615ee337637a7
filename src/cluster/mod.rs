//! Reductions across machines. One process on each, a rank, folds its own space's exports, and NCCL carries the
//! partials between the ranks. There is no network code here.

mod clock;
mod communicator;
mod id;
mod join;
mod member;
mod nccl;
mod plan;
mod round;
mod stragglers;
mod thread;
mod version;
mod vote;

pub use id::ClusterId;
pub use member::{Member, Membership};
pub use round::ClusterRequest;
