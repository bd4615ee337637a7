//! How the protocol describes an export, an addition and a total. Version 3 extends each for trees and weights.

use serde::{Deserialize, Serialize};

use crate::model::{Arithmetic, GPU_PART, Layout, Location, OutlineId, Type, encode_with_extension};

/// Chosen by a process, to tell apart its partials of one total.
pub type PartialId = u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Export {
    /// For a tree, this and the location are of its GPU part, as bytes.
    pub layout: Layout,
    /// `None` for an empty array.
    pub location: Option<Location>,
    pub came_from_gpu: bool,
    pub is_writable: bool,
    pub tree: Option<Box<ExportedTree>>,
}

encode_with_extension!(Export {
    layout: Layout, location: Option<Location>, came_from_gpu: bool, [is_writable + tree: Box<ExportedTree>]
});

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExportedTree {
    /// For a partial, that of its additions.
    pub outline: OutlineId,
    pub leaves: u32,
    pub host_bytes: usize,
    /// `None` if the host part is empty.
    pub host_location: Option<Location>,
}

impl Export {
    pub fn of_array(layout: Layout, location: Option<Location>, came_from_gpu: bool) -> Self {
        Self { layout, location, came_from_gpu, is_writable: false, tree: None }
    }

    /// Where a part lies, and its size. An array is either part.
    pub fn part(&self, part: usize) -> (Option<&Location>, usize) {
        match &self.tree {
            Some(tree) if part != GPU_PART => (tree.host_location.as_ref(), tree.host_bytes),
            _ => (self.location.as_ref(), self.layout.size_bytes()),
        }
    }

    /// All the room that it takes.
    pub fn slots(&self) -> impl Iterator<Item = (&Location, usize)> {
        let host = self.tree.as_ref().and_then(|tree| Some((tree.host_location.as_ref()?, tree.host_bytes)));
        self.location.iter().map(|location| (location, self.layout.size_bytes())).chain(host)
    }

    pub fn size_bytes(&self) -> usize {
        self.slots().map(|(_, size_bytes)| size_bytes).fold(0, usize::saturating_add)
    }

    /// The oldest version that can say it.
    pub fn version(&self) -> u32 {
        if self.tree.is_some() { 3 } else { version_of(self.layout.element()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Addition {
    /// It means nothing for a tree.
    pub layout: Layout,
    pub came_from_gpu: bool,
    pub extension: Option<AdditionExtension>,
    pub partial: PartialId,
}

encode_with_extension!(Addition { layout: Layout, [came_from_gpu + extension: AdditionExtension], partial: PartialId });

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AdditionExtension {
    /// With its text. `None` for an array.
    pub outline: Option<OutlineId>,
    pub(crate) weight: Weight,
    /// Such an addition never changes a partial, but replaces it.
    pub id: Option<i64>,
}

impl Addition {
    pub fn outline(&self) -> Option<OutlineId> {
        self.extension.as_ref()?.outline
    }

    pub fn id(&self) -> Option<i64> {
        self.extension.as_ref()?.id
    }

    pub fn weight(&self) -> f64 {
        self.extension.as_ref().map_or(1.0, |extension| extension.weight.into())
    }

    pub fn version(&self) -> u32 {
        if self.extension.is_some() { 3 } else { version_of(self.layout.element()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub arithmetic: Arithmetic,
    /// Of the additions that are arrays.
    pub layout: Layout,
    pub came_from_gpu: bool,
    /// `None` if the arithmetic is basic, and the additions are arrays whose weights add up to their number.
    pub extension: Option<SummaryExtension>,
    pub count: u64,
}

encode_with_extension!(Summary {
    arithmetic: Arithmetic, layout: Layout, [came_from_gpu + extension: SummaryExtension], count: u64
});

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SummaryExtension {
    /// Without any, the summary's layout means nothing.
    pub has_arrays: bool,
    /// Of the additions that are trees, oldest first.
    pub outlines: Vec<OutlineId>,
    /// Of all the additions.
    pub(crate) weight: Weight,
}

/// An `f64`'s bits, so that a message equals itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Weight(u64);

impl From<f64> for Weight {
    fn from(weight: f64) -> Self {
        Self(weight.to_bits())
    }
}

impl From<Weight> for f64 {
    fn from(weight: Weight) -> Self {
        f64::from_bits(weight.0)
    }
}

/// The oldest version that has the type. An older peer can't decode a message that holds it.
pub fn version_of(element: Type) -> u32 {
    if element.is_float8() { 2 } else { 1 }
}
