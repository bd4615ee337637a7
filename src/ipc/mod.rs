//! Messages between processes: what they say, how it is framed, and where to send it.

mod address;
mod connection;
mod group;
pub mod patience;
mod predictor;
mod protocol;
mod queue;
mod stager;
mod values;

pub use address::{SpaceAddress, stable_hash};
pub use connection::{Bounds, Connection, MAX_HANDLES, connect_or_start, is_hang_up};
pub use group::{GroupId, GroupJoin, RankProcess, Rendezvous, Roster};
pub use protocol::{
    BlockUsage, Collection, Exporter, Hello, HoldId, Listed, ListedTotal, MAX_KEEP_AWAKES, MemberId,
    OLDEST_VERSION, Outcome, PAGE_LENGTH, Publication, RESTART_ADVICE, Reply, Request, Revision, STALL_MS,
    Search, Tag, VERSION, Welcome, stalled,
};
pub use queue::{ListedQueue, QueueAction, QueueCall};
pub use stager::{Span, StagerRequest};
pub use values::{
    Addition, AdditionExtension, Export, ExportedTree, PartialId, Summary, SummaryExtension, version_of,
};
