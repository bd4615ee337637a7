//! What a process and its keeper say to each other.
//!
//! A connection starts with [`Hello`], in which the process states the versions that it speaks. The keeper's
//! `Result<Welcome>` names the newest that both do. Then each [`Request`] gets one `Result<Reply>`, and the
//! next may be sent only after that. A process opens another connection for each call that it makes
//! meanwhile.
//!
//! A *notice* is a request with no reply. The keeper applies it before it answers any request that was sent
//! later, by any process, where [`SENDS_ARRIVE_IN_ORDER`](crate::os::SENDS_ARRIVE_IN_ORDER).
//!
//! The encoding has no field names, so a message never changes. A new version only appends variants, and a
//! keeper sends those only in answer to requests of that version, or if they are types or extensions, only to a process of
//! that version. A request that it doesn't know gets `VersionMismatch`. Every release speaks the older
//! versions: a keeper can outlive its installation.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::queue::{ListedQueue, QueueCall};
use super::values::{Addition, Export, PartialId, Summary};

use super::group::{GroupId, GroupJoin, Roster};
use crate::model::{
    Arithmetic, Block, BlockId, BlockKind, Error, GpuId, Lifetime, Location, Op, Origin, OutlineId,
    Reference, Serial, Wait, error,
};

pub const OLDEST_VERSION: u32 = 1;
pub const VERSION: u32 = 3;

pub const MAX_KEEP_AWAKES: u32 = 8;
/// A shorter page of a listing is the last.
pub const PAGE_LENGTH: usize = 4096;

/// Chosen at random by a process, to tie its connections together.
pub type MemberId = u64;
pub type HoldId = u64;
/// Chosen by an exporter, to be told when an export's memory is free again.
pub type Tag = u64;

/// How long a request of protocol 1 waits for another process to finish an addition or a collection that it has
/// begun. Later processes can cancel, and wait without end.
pub const STALL_MS: u64 = 60_000;

/// The same in every version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub versions: (u32, u32),
    pub member: MemberId,
    pub exporter: Exporter,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exporter {
    pub pid: u32,
    pub program: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub version: u32,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    pub export: Export,
    /// Makes it a total, whose export is an empty array.
    pub total: Option<Arithmetic>,
    pub name: Option<String>,
    pub may_replace: bool,
    pub lifetime: Lifetime,
    pub tag: Tag,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Search {
    pub keys: Vec<Reference>,
    /// Only later exports count.
    pub after: Serial,
    pub wait: Wait,
    /// Keep the memory from being used again until [`Request::Finish`].
    pub hold: bool,
}

/// A partial at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub tag: Tag,
    /// How many additions it held.
    pub additions: u64,
}

/// How an addition ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It is the first in this new partial. If it has an id, this may take the place of the old one.
    Started(Export, Tag),
    Added,
    /// It failed before it changed the partial.
    Untouched,
    /// It may have changed some of the partial.
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collection {
    /// How many additions. 0: any but none.
    pub expected: u64,
    pub wait: Wait,
    /// Stop additions and hold the partials until [`Request::Finish`]. Without it, only describe the total.
    pub hold: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Comes with the block's handle, unless it is a loan. → `Done`
    AddBlock(Block),
    /// → `Published`
    Publish(Publication),
    /// → `Exports`, `Missing` or `IsTotal`
    Find(Search),
    /// Ends a hold. → `Done`, or `PeerLost` if a lender died meanwhile
    Finish { hold: HoldId, succeeded: bool, release: bool },
    /// → `Done`
    Release(Reference),
    /// Waits until an export is released and has no reader. → `Done`
    Reclaim { serial: Serial, wait: Wait },
    /// → `Handles`
    Handles(Vec<BlockId>),
    /// Gives up the sender's own blocks, and asks about those that it has mapped. → `BlocksSynced`
    #[serde(rename = "Tidy")]
    SyncBlocks { retired: Vec<BlockId>, mapped: Vec<BlockId> },
    /// → `Page`
    List { prefix: String, after: Serial },
    /// → `Done`
    StartStager(GpuId),
    /// → `Census`
    Census,
    /// → `Begun` or `Missing`
    #[serde(rename = "Begin")]
    BeginAddition { total: Serial, addition: Addition },
    /// A notice: a collector waits for it in any case.
    #[serde(rename = "End")]
    EndAddition { total: Serial, partial: PartialId, outcome: Outcome },
    /// → `Sealed` or `Missing`
    Seal { total: Serial, collection: Collection },

    // Version 2.
    /// As `Publish`, for a copy: nobody will wait to reclaim its memory. → `CopyPublished`
    PublishCopy(Publication),
    /// As `Find`, for a reader that may keep its hold for long. → also `NotAllCopies`, which holds nothing
    FindCopies(Search),
    /// As a `Finish` that succeeded. `read_on` is the GPU that read in place, or could have.
    /// It is a notice unless it `wants_reply`.
    Commit { hold: HoldId, release: bool, read_on: Option<GpuId>, wants_reply: bool },
    /// A notice, which may follow any request once, even before its reply. If that request still waits, it is
    /// answered with `Cancelled`. So is a publication or a swap that has not yet been served.
    Cancel,
    /// What an addition would be folded with. It changes nothing and never waits. → `Partial` or `Missing`
    PeekPartial { total: Serial, addition: Addition },
    /// Counts an addition, and puts `export` in the place of the partial that it was folded with, if that is
    /// still `base` and an addition could begin now. It never waits. → `Swapped`, `Stale` or `Missing`
    SwapPartial { total: Serial, addition: Addition, base: Option<Revision>, export: Export, tag: Tag },
    /// Waits until a `SyncBlocks` could tell the sender something new. → `Done`
    AwaitChange,
    /// A notice that does nothing, from a process whose reply is due. A keeper that has just run is quicker to wake
    /// for the request that completes the wait. Up to [`MAX_KEEP_AWAKES`] may follow any other message, at any time.
    KeepAwake,
    /// → `Usage`
    Usage,
    /// The sender uses no more than the first `end_bytes` of its own block until it has claimed more, so another
    /// process may adopt the rest after it. A claim only grows, and a block without one is claimed whole. → `Done`
    ClaimRoom { block: BlockId, end_bytes: usize },
    /// Makes the sender the owner of a block that has none, and that has `size_bytes` which nobody ever claimed.
    /// `SyncBlocks` gives it up again. → `Adopted` or `NoOrphan`
    AdoptBlock { kind: BlockKind, size_bytes: usize },
    /// Asks whether a hold may be kept for long. It changes nothing. → `Done`, or `NotAllCopies`
    HoldsCopies(HoldId),

    // Version 3.
    /// Lets the sender name an outline by its id, until it has dropped it as often as it added it. → `Done`
    AddOutline(OutlineId, ByteBuf),
    /// → `Done`
    DropOutline(OutlineId),
    /// → `Outline`, or `Missing` if its last user has gone
    Outline(OutlineId),
    /// Waits until the group has formed. → `Joined`
    JoinGroup(GroupJoin),
    /// → `Done`
    LeaveGroup { group: GroupId, rank: usize },
    /// Comes with the block's handle, which is kept until it is dropped or the last rank has gone. → `Done`
    AddGroupBlock { group: GroupId, block: Block },
    /// → `Done`
    DropGroupBlocks { group: GroupId, blocks: Vec<BlockId> },
    /// → `Groups`
    ListGroups,
    /// As `Publish`, for a queue, whose export is an empty array. → `Published`
    NewQueue { publication: Publication, capacity: Option<u64> },
    /// → `Missing`, or as its action says
    UseQueue(QueueCall),
    /// Puts a value in the room that `hold` keeps. It is a notice unless it `wants_reply`. → `Done`
    Put { hold: HoldId, export: Export, tag: Tag, wants_reply: bool },
    /// Makes the keeper exit as soon as the sender has left, whatever the space holds. → `Done`
    EndWithSender,
}

impl Request {
    /// How many variants there are. A higher number belongs to a later version.
    pub const VARIANTS: u32 = 38;

    pub fn has_reply(&self) -> bool {
        !matches!(
            self,
            Request::EndAddition { .. }
                | Request::Commit { wants_reply: false, .. }
                | Request::Put { wants_reply: false, .. }
                | Request::Cancel
                | Request::KeepAwake
        )
    }

    /// Whether it hands the keeper a slot, under this tag, and so takes effect at once.
    pub fn handed_over(&self) -> Option<Tag> {
        match *self {
            Request::Publish(Publication { tag, .. })
            | Request::PublishCopy(Publication { tag, .. })
            | Request::NewQueue { publication: Publication { tag, .. }, .. }
            | Request::SwapPartial { tag, .. } => Some(tag),
            _ => None,
        }
    }

    /// The oldest version that has it, and the type in it.
    pub fn version(&self) -> u32 {
        use Request::*;
        match self {
            Publish(Publication { total: Some(arithmetic), .. }) if !arithmetic.is_basic() => 3,
            Publish(Publication { export, .. })
            | EndAddition { outcome: Outcome::Started(export, _), .. } => export.version(),
            PublishCopy(Publication { export, .. }) => export.version().max(2),
            BeginAddition { addition, .. } => addition.version(),
            PeekPartial { addition, .. } | SwapPartial { addition, .. } => addition.version().max(2),
            AddOutline(..) | DropOutline(_) | Outline(_) => 3,
            NewQueue { .. } | UseQueue(_) | Put { .. } | EndWithSender => 3,
            FindCopies(_) | Commit { .. } | Cancel | AwaitChange | KeepAwake => 2,
            Usage | ClaimRoom { .. } | AdoptBlock { .. } | HoldsCopies(_) => 2,
            JoinGroup(_) | LeaveGroup { .. } | AddGroupBlock { .. } | DropGroupBlocks { .. } | ListGroups => {
                3
            }
            _ => 1,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Published {
        serial: Serial,
        freed: Vec<Tag>,
    },
    #[serde(rename = "Found")]
    Exports {
        hold: HoldId,
        exports: Vec<(Serial, Export)>,
    },
    /// The key at `index` is a released serial, or a name that did not come in time.
    Missing {
        index: usize,
    },
    /// Comes with a handle for each.
    Handles(Vec<BlockId>),
    #[serde(rename = "Tidied")]
    BlocksSynced {
        freed: Vec<Tag>,
        dead: Vec<BlockId>,
    },
    Page(Vec<Listed>),
    /// `spare_bytes` is in blocks that hold no export or just died, so it may soon be given back.
    Census {
        keys: u64,
        size_bytes: u64,
        spare_bytes: u64,
    },
    /// The key at `index` stands for a total.
    IsTotal {
        index: usize,
        serial: Serial,
        /// If describing it needs no wait.
        summary: Option<Summary>,
    },
    /// `partial` is the tag that the process's partial came with, if it has one.
    Begun {
        arithmetic: Arithmetic,
        partial: Option<Tag>,
    },
    Sealed {
        summary: Summary,
        hold: HoldId,
        partials: Vec<(Serial, Export)>,
    },

    // Version 2.
    /// `read_on` is that of the last read of any export by this process. There is none while a process of
    /// protocol 1 is connected.
    CopyPublished {
        serial: Serial,
        freed: Vec<Tag>,
        read_on: Option<GpuId>,
    },
    NotAllCopies,
    Cancelled,
    /// There is no `base` if the process has no partial, or a collector is taking it.
    Partial {
        arithmetic: Arithmetic,
        base: Option<Revision>,
    },
    Swapped {
        freed: Vec<Tag>,
    },
    /// Nothing was counted, and the tag is not kept.
    Stale,
    /// Of every block but loans, whose memory is their lenders'.
    Usage(Vec<BlockUsage>),
    /// The room from this place on is the sender's to claim.
    Adopted(Location),
    /// `orphan_bytes` is the size of the blocks of that kind that have no owner.
    NoOrphan {
        orphan_bytes: u64,
    },

    // Version 3.
    Outline(ByteBuf),
    Joined {
        rank: usize,
        roster: Roster,
    },
    Groups(Vec<Roster>),
    /// `read_on` is as in `CopyPublished`.
    Room {
        hold: HoldId,
        freed: Vec<Tag>,
        read_on: Option<GpuId>,
    },
    /// Ask again once the sender's GPU work is done.
    NotYet,
    Taken {
        hold: HoldId,
        queue: Serial,
        export: Export,
    },
    /// A `Page`, and which of its entries are queues, in the same order.
    PageWithQueues(Vec<Listed>, Vec<(Serial, ListedQueue)>),
    /// In answer to any request about an addition: one with its id was counted. No tag is kept.
    Repeated,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockUsage {
    pub block: Block,
    /// The memory that it takes.
    pub held_bytes: u64,
    /// Of its exports and partials, with those that are released but still being read.
    pub live_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    pub serial: Serial,
    pub name: Option<String>,
    pub export: Export,
    pub lifetime: Lifetime,
    pub age_ms: u64,
    pub exporter: Exporter,
    pub total: Option<ListedTotal>,
}

/// What a listing says of a total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListedTotal {
    /// How it folds.
    pub op: Op,
    /// Its additions so far.
    pub count: u64,
    /// How many arrays hold them.
    pub partials: u32,
    /// Of the partials.
    pub size_bytes: u64,
}

/// How to get a keeper that speaks this library's protocol.
pub const RESTART_ADVICE: &str = "Use another space, or restart the keeper: release everything (`gpuferry rm --all`) \
                                  and end every process that uses the space, and it exits";

/// For a request that has waited [`STALL_MS`].
pub fn stalled() -> Error {
    error!(
        PeerLost,
        "another process has stalled while adding to the total or collecting it. If this process has prepared a \
         collect of it, commit or close that first"
    )
}
