//! The keeper's rules: events in, effects out. There is no I/O and no clock here.
//!
//! Each part knows only those below it. A lower part never answers a waiter: it reports what changed.
//!
//! | part | job |
//! |---|---|
//! | `machine` | Hands each request to a part, and then looks again at the waiters that the changes concern. |
//! | `waiters` | The requests that wait, by connection, by what they await, and by deadline. |
//! | `search`, `listing` | Questions about every kind of key. |
//! | `groups` | The ranks that wait to form a group, and the blocks that a group keeps. |
//! | `totals`, `total`, `total_ids`, `total_trees`; `queues` | The kinds of key with rules of their own, over the store. |
//! | `store` | Exports, their names, and the holds on them. |
//! | `members`, `blocks`, `outlines` | The connected processes, and the memory and descriptions that they share. |
//! | `serial_map`, `names` | The store's two tables, which keep a search linear in its keys. |

mod blocks;
mod groups;
mod listing;
mod machine;
mod members;
mod names;
mod outlines;
mod queues;
mod search;
mod serial_map;
mod store;
#[cfg(test)]
mod tests;
mod total;
mod total_ids;
mod total_trees;
mod totals;
mod waiters;

pub use machine::{Effect, State, Timing};
pub use members::ConnectionId;
