//! The public Rust API: a file for each noun. All that it exports is frozen, but for `unstable`.

mod array;
mod buffer;
mod buffer_memory;
mod call;
mod callers_work;
mod cluster;
mod copy;
mod devices;
mod element;
mod export;
mod group;
mod import;
mod listing;
mod options;
mod query;
mod queue;
mod read;
mod reader;
mod service;
mod space;
mod total;
mod tree_buffer;
mod usage;
mod views;
mod window;

pub use array::{Array, empty_cache};
pub use buffer::Buffer;
pub use call::last_routes;
pub use cluster::{Cluster, new_cluster_id};
pub use copy::{copy, copy_ranges};
/// The version whose device slices this crate takes.
pub use cudarc;
pub use devices::{Device, Memory, MemoryKind, devices, driver_version, inspect_pointer};
pub use element::Element;
pub use group::{Delivery, Group, Sender};
pub use listing::Entry;
pub use options::Options;
pub use query::Query;
pub use read::Read;
pub use space::Space;
pub use views::{RawArray, Source, Target};

pub use crate::ipc::{ListedQueue, ListedTotal};
pub use crate::model::{
    Description, Error, Key, Layout, Leaf, Lifetime, Node, Op, Order, Place, Result, Route, Routes, Slice,
    Status, Step, Ticket, Tree, Type,
};
pub use crate::session::Pause;

/// What the command and the bindings of this very release need besides. It changes without notice.
#[doc(hidden)]
pub mod unstable {
    pub use super::call::{guard, status_name};
    pub use super::callers_work::refuse_capture;
    pub use super::group::groups;
    pub use super::service::{Service, run_service};
    pub use super::usage::{Usage, usage};
    pub use crate::cuda::{has_current_context, while_capturing};
    pub use crate::group::{GroupListing, RankListing};
    pub use crate::keeper::Timing;
    pub use crate::model::{GpuId, MAX_DIMENSIONS, check_key_count, respell_types};
    pub(crate) use crate::model::{bail, error};
    pub use crate::os::logger::start_log;
    pub use crate::os::{Uninherited, describe_system, is_readable, loan_obstacle};
    pub use crate::session::{MIN_LEAVES_TO_ASK_AHEAD, RequestAhead, SliceAhead};
    pub use crate::transfer::Stay;
}
