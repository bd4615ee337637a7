//! Types, shapes, keys, options, errors and limits. There is no I/O here.

mod array;
mod block;
mod element;
mod error;
mod fold;
mod fold_rule;
mod free_list;
mod gpu_id;
mod key;
mod limits;
mod options;
mod pasted;
mod quoted;
mod ranges;
mod route;
mod strides;
mod type_names;

pub(crate) use array::Array;
pub use array::{Description, Layout, Order, Place};
pub use block::{
    ALIGNMENT_BYTES, Block, BlockId, BlockKind, CHUNK_BYTES, LoanHandle, Location, PATTERN_BYTES,
};
pub use element::Type;
pub(crate) use element::float8;
pub use error::{Error, Result, Status};
pub(crate) use error::{bail, error};
pub use fold::{Arithmetic, Fold, Namer, Op, common_type};
pub use fold_rule::{FoldRule, integer_limits};
pub use free_list::FreeList;
pub use gpu_id::GpuId;
pub use key::{Key, Origin, Reference, SERIAL_BASE, Serial, Ticket};
pub use limits::{
    MAX_DIMENSIONS, MAX_KEYS_IN_CALL, MAX_KEYS_IN_SPACE, MAX_NAME_BYTES, MAX_PROCESSES, check_key_count,
    check_name,
};
pub use options::{CallerStream, Lifetime, Options, Wait};
#[cfg(test)]
pub use pasted::pasted_forms;
pub use pasted::{checked_fields, checksum};
pub use quoted::Quoted;
pub use ranges::Ranges;
pub use route::{Route, Routes};
pub use strides::Strides;
pub use type_names::respell_types;
