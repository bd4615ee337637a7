//! Types, shapes, keys, options, errors and limits. There is no I/O here.

mod array;
mod block;
mod description;
mod element;
mod error;
mod extension;
mod fold;
mod fold_rule;
mod free_list;
mod gpu_id;
mod key;
mod limits;
mod options;
mod outline_id;
mod pasted;
mod quoted;
mod ranges;
mod rank;
mod recipe;
mod route;
mod selection;
mod shape;
mod strides;
pub(crate) mod tree;
mod type_names;

pub(crate) use array::Array;
pub use array::{Layout, Order, Place};
pub use block::{
    ALIGNMENT_BYTES, Block, BlockId, BlockKind, CHUNK_BYTES, LoanHandle, Location, PATTERN_BYTES,
};
pub use description::Description;
pub use element::Type;
pub(crate) use element::float8;
pub use error::{Error, Result, Status};
pub(crate) use error::{bail, error};
pub use extension::Flag;
pub(crate) use extension::encode_with_extension;
pub(crate) use fold::later_ops;
pub use fold::{Arithmetic, ArithmeticExtension, Fold, Namer, Op, common_type};
pub use fold_rule::{FoldRule, integer_limits};
pub use free_list::FreeList;
pub use gpu_id::GpuId;
pub use key::{Key, Origin, Reference, SERIAL_BASE, Serial, Ticket};
pub use limits::MAX_NAME_BYTES;
pub use limits::{
    MAX_DIMENSIONS, MAX_IDS_IN_TOTAL, MAX_KEYS_IN_CALL, MAX_KEYS_IN_SPACE, MAX_PROCESSES,
    MAX_VALUES_IN_QUEUE, check_key_count, check_name,
};
pub use options::{CallerStream, Lifetime, Options, Wait};
pub use outline_id::OutlineId;
#[cfg(test)]
pub use pasted::pasted_forms;
pub use pasted::{checked_fields, checksum};
pub use quoted::Quoted;
pub use ranges::Ranges;
pub use rank::{MAX_RANKS, Rank, RankSet, number_ranks};
pub use recipe::{Recipe, check_weights, refuse_sparse};
pub use route::{Route, Routes};
pub use selection::{Selection, Slice, Tiling};
pub use strides::Strides;
pub use tree::{
    GPU_PART, HOST_PART, Kind, Leaf, MAX_OUTLINE_BYTES, Node, Outline, Packing, Pairing, Step, Structure,
    Tree, TreeArray, common_element,
};
pub use type_names::respell_types;
