//! Trees: nested containers whose leaves are arrays, numbers, text or nothing.
//!
//! | part | job |
//! |---|---|
//! | `caller` | A tree as a caller builds and reads it, with its arrays. |
//! | `matching` | Pairing the nodes of two trees by path. |
//! | `outline` | A structure with its text, and the bytes in which that travels. |
//! | `structure` | The nodes, and what follows from them. |
//! | `packing` | Where the arrays lie in a packed tree. |
//! | `node` | One node, and the steps of a path. |
//!
//! A 0.1.0 process lists a tree as an array of bytes and can release it, but gets `Mismatch` if it reads one.

mod caller;
mod matching;
mod node;
mod outline;
mod packing;
mod structure;

pub use caller::{Leaf, Node, Tree};
pub use matching::{Pairing, common_element};
pub use node::{Kind, Step, TreeArray};
pub use outline::{MAX_OUTLINE_BYTES, Outline};
pub use packing::{GPU_PART, HOST_PART, Packing};
pub use structure::Structure;
