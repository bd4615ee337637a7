//! The extents of an array. A call on a tree makes and clones one for each leaf, so the usual ones allocate nothing.

use std::ops::Deref;
use std::sync::Arc;

const MAX_INLINE: usize = 4;

/// Each shape has one form, so equal ones compare equal.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Shape {
    /// The extents past the count are 0.
    Inline(u8, [u64; MAX_INLINE]),
    Shared(Arc<[u64]>),
}

impl From<&[u64]> for Shape {
    #[inline]
    fn from(extents: &[u64]) -> Self {
        match extents.len() {
            count @ ..=MAX_INLINE => {
                Self::Inline(count as u8, std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(0)))
            }
            _ => Self::Shared(extents.into()),
        }
    }
}

impl Deref for Shape {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        match self {
            Self::Inline(count, extents) => &extents[..usize::from(*count)],
            Self::Shared(extents) => extents,
        }
    }
}
