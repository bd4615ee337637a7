//! Where the arrays of a packed tree lie. It is part of the protocol.
//!
//! A tree has a part on the host and one on a GPU. In each, the arrays are sorted by type and then by path, so trees
//! that differ only in the order of their keys lie alike. Arrays are aligned by elements, so that a stretch of them
//! can be folded as one array into running values of a wider type.

use crate::model::block::ALIGNMENT_BYTES;
use crate::model::element::Type;
use crate::model::error::{Result, error};

pub const HOST_PART: usize = 0;
pub const GPU_PART: usize = 1;

/// Enough for the widest access.
const SMALL_ALIGNMENT: usize = 16;
/// For arrays that have at least as many elements.
const LARGE_ALIGNMENT: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Packing {
    /// Of each array, within its part.
    pub offsets: Vec<usize>,
    pub part_bytes: [usize; 2],
}

impl Packing {
    /// Places arrays in `order`, after `taken_bytes` of each part. `describe` gives an array's part, type and
    /// number of elements.
    pub fn new(
        order: &[u32],
        taken_bytes: [usize; 2],
        describe: impl Fn(usize) -> (usize, Type, usize),
    ) -> Result<Self> {
        let mut packing = Self { offsets: vec![0; order.len()], part_bytes: taken_bytes };
        // For each part, the type of its last array, and where that type starts.
        let mut stretches = [None::<(Type, usize)>; 2];
        for &array in order {
            let (part, element, count) = describe(array as usize);
            let end = &mut packing.part_bytes[part];
            let mut place = || {
                let start = match stretches[part] {
                    Some((last, start)) if last == element => start,
                    _ => end.checked_next_multiple_of(ALIGNMENT_BYTES)?,
                };
                stretches[part] = Some((element, start));
                let alignment = if count < LARGE_ALIGNMENT { SMALL_ALIGNMENT } else { LARGE_ALIGNMENT };
                let within =
                    end.saturating_sub(start).checked_next_multiple_of(alignment * element.size_bytes())?;
                let offset = start.checked_add(within)?;
                *end = offset.checked_add(count.checked_mul(element.size_bytes())?)?;
                isize::try_from(end.checked_mul(4)?).ok().map(|_| offset)
            };
            if count > 0 {
                packing.offsets[array as usize] = place()
                    .ok_or_else(|| error!(InvalidArgument, "the tree's size overflows the address space"))?;
            }
        }
        Ok(packing)
    }
}
