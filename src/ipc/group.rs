//! What the keeper hears and says of groups. Their rounds pass it by.

use serde::{Deserialize, Serialize};

use crate::model::{Block, BlockId, Wait};

/// That of its control page.
pub type GroupId = BlockId;

/// Where the ranks of a new group find each other.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rendezvous {
    Name(String),
    /// All that are left of this group. They give their ranks in it, and its size.
    Survivors(GroupId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupJoin {
    pub rendezvous: Rendezvous,
    pub rank: usize,
    pub size: usize,
    /// How the control page is laid out. In every format, the keeper sets byte `rank` once that rank has gone.
    pub format: u32,
    pub page_bytes: usize,
    /// Tells the process from a later one with its id.
    pub birth: u64,
    pub wait: Wait,
}

/// The process behind a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankProcess {
    pub pid: u32,
    pub birth: u64,
    pub program: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    pub name: String,
    pub page: Block,
    pub format: u32,
    pub is_formed: bool,
    /// `None` for a rank that has yet to come, or has gone.
    pub ranks: Vec<Option<RankProcess>>,
}
