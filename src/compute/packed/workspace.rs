//! A fold's scratch memory: running values between batches of terms, and results on their way to many targets.

use crate::compute::leaf_task::MAX_TASK_ELEMENTS;
use crate::compute::reduce::CARRY_BYTES;
use crate::memory::Region;
use crate::model::{Result, Type};

/// In elements. It keeps every array of the workspace aligned, and every cut of an array.
pub const GRANULE: usize = 256;

/// The type of each array that a fold needs, if it does.
#[derive(Clone, Copy, Default)]
pub struct Workspace {
    pub values: Option<Type>,
    pub weights: Option<Type>,
    pub staged: Option<Type>,
}

impl Workspace {
    fn element_bytes(self) -> usize {
        [self.values, self.weights, self.staged].into_iter().flatten().map(Type::size_bytes).sum()
    }

    /// The most elements that one task may have.
    pub fn capacity(self) -> usize {
        CARRY_BYTES
            .checked_div(self.element_bytes())
            .map_or(MAX_TASK_ELEMENTS, |most| most / GRANULE * GRANULE)
    }

    /// For tasks that are cut from `element_count` elements.
    pub fn size_bytes(self, element_count: usize) -> usize {
        element_count.next_multiple_of(GRANULE).min(self.capacity()) * self.element_bytes()
    }

    /// The values, the weights and the staged results, for those same elements.
    pub fn arrays(self, mut scratch: Region, element_count: usize) -> Result<[Option<Region>; 3]> {
        let count = element_count.next_multiple_of(GRANULE).min(self.capacity());
        let mut take = |element: Option<Type>| -> Result<_> {
            let Some(element) = element else { return Ok(None) };
            let array = scratch.elements(element, 0..count)?;
            scratch = scratch.skip(array.size_bytes())?;
            Ok(Some(array))
        };
        Ok([take(self.values)?, take(self.weights)?, take(self.staged)?])
    }
}
