//! What the keeper hears and says of queues.

use serde::{Deserialize, Serialize};

use crate::model::{Reference, Wait};

/// A call on a queue that may have to wait. It waits for a name too, and follows one that is repointed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueCall {
    pub queue: Reference,
    pub action: QueueAction,
    pub wait: Wait,
    /// In the call's earlier slices. Whoever has waited longest is served first.
    pub waited_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueAction {
    /// Keeps room for one value until a `Put` or a `Finish`. → `Room`
    Reserve,
    /// The same for a sender whose own GPU work is pending, which may take minutes. Such senders never get all of
    /// a queue's room between them. → also `NotYet`
    ReserveEarly,
    /// Holds the oldest value. It leaves the queue with a `Commit`, and else goes back to the front. → `Taken`
    Take,
    /// → `Done`
    Close,
}

/// What a listing says of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListedQueue {
    /// How many values it holds, with those that are being taken.
    pub depth: u64,
    /// `None` if it is unbounded.
    pub capacity: Option<u64>,
    /// Whether further puts fail.
    pub is_closed: bool,
}
