//! One node of a tree, and the steps of a path.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::model::array::Layout;
use crate::model::quoted::Quoted;

/// From a container to one of its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step<'a> {
    /// A map's key.
    Name(&'a str),
    /// A position in a list, counted from 0, or a map's integer key.
    Index(i64),
}

impl<'a> From<&'a str> for Step<'a> {
    fn from(name: &'a str) -> Self {
        Step::Name(name)
    }
}

impl From<i64> for Step<'_> {
    fn from(index: i64) -> Self {
        Step::Index(index)
    }
}

impl Step<'_> {
    /// Appends it to a path: `.name`, `["any text"]`, `[2]` in a list, or `(2)` in a map.
    pub(crate) fn write(self, is_in_list: bool, path: &mut String) {
        const MAX_SHOWN_CHARACTERS: usize = 100;
        let is_word = |name: &str| {
            name.starts_with(|first: char| !first.is_ascii_digit())
                && name.len() <= MAX_SHOWN_CHARACTERS
                && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        };
        *path += &match self {
            Step::Name(name) if is_word(name) => format!(".{name}"),
            Step::Name(name) => format!("[{}]", Quoted(&format!("{name:.MAX_SHOWN_CHARACTERS$}"))),
            Step::Index(index) if is_in_list => format!("[{index}]"),
            Step::Index(index) => format!("({index})"),
        };
    }
}

/// A [`Step`] that owns its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OwnedStep {
    Name(String),
    Index(i64),
}

impl OwnedStep {
    pub fn get(&self) -> Step<'_> {
        match self {
            OwnedStep::Name(name) => Step::Name(name),
            OwnedStep::Index(index) => Step::Index(*index),
        }
    }
}

impl From<Step<'_>> for OwnedStep {
    fn from(step: Step) -> Self {
        match step {
            Step::Name(name) => OwnedStep::Name(name.to_owned()),
            Step::Index(index) => OwnedStep::Index(index),
        }
    }
}

/// What a tree says of one of its arrays.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeArray {
    pub layout: Layout,
    pub is_on_gpu: bool,
    /// A language's own number. It has one element, and takes the type of whatever it is folded with.
    pub is_number: bool,
}

// The order belongs to the protocol: only append.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Map,
    /// With its shape, unless it is a plain sequence.
    List(Vec<u64>),
    /// With its shape. Its children are `indices` and `values`.
    Sparse(Vec<u64>),
    Array(TreeArray),
    Text,
    Nothing,
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Kind::Map => f.write_str("a map"),
            Kind::List(_) => f.write_str("a list"),
            Kind::Sparse(_) => f.write_str("a sparse array"),
            Kind::Array(array) => array.layout.fmt(f),
            Kind::Text => f.write_str("text"),
            Kind::Nothing => f.write_str("nothing"),
        }
    }
}

/// All that travels of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// An earlier node. The root's is itself.
    pub parent: u32,
    pub step: OwnedStep,
    /// What a binding made it from. It plays no part in matching.
    pub class: String,
    pub kind: Kind,
}
