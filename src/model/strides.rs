//! How the elements of an array that is not dense lie.

use std::ops::Range;

use super::array::{Layout, Order};
use super::error::{Result, error};

/// For each dimension, the bytes from one index to the next. It is 0 where the extent is 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strides(Vec<isize>);

impl Strides {
    /// `layout` is not empty.
    pub fn dense(layout: &Layout) -> Self {
        let (count, mut next) = (layout.shape().len(), layout.element().size_bytes() as isize);
        let mut strides = vec![0; count];
        for step in 0..count {
            let axis = if layout.order() == Order::ColumnMajor { step } else { count - 1 - step };
            strides[axis] = if layout.shape()[axis] > 1 { next } else { 0 };
            next *= layout.shape()[axis] as isize;
        }
        Self(strides)
    }

    /// From strides in elements, for a layout that is not empty. Also gives the bytes that the elements lie
    /// within, counted from the first.
    pub fn new(layout: &Layout, given: &[i64]) -> Result<(Self, Range<isize>)> {
        let size = layout.element().size_bytes() as isize;
        let measure = || {
            let (mut strides, mut span) = (Vec::new(), 0..size);
            for (&stride, &extent) in given.iter().zip(layout.shape()) {
                let stride = if extent > 1 { isize::try_from(stride).ok()?.checked_mul(size)? } else { 0 };
                let end = if stride < 0 { &mut span.start } else { &mut span.end };
                *end = stride.checked_mul(extent as isize - 1)?.checked_add(*end)?;
                strides.push(stride);
            }
            span.end.checked_sub(span.start).map(|_| (Self(strides), span))
        };
        measure().ok_or_else(|| {
            error!(InvalidArgument, "a {layout} array with strides {given:?} overflows the address space")
        })
    }

    /// The same elements as those of `shape`, with the axes of `other`. The two differ only in axes of length 1.
    pub fn spread_over(&self, shape: &[u64], other: &[u64]) -> Self {
        let mut own = self.0.iter().zip(shape).filter(|&(_, &extent)| extent > 1).map(|(&stride, _)| stride);
        Self(other.iter().map(|&extent| if extent > 1 { own.next().unwrap_or(0) } else { 0 }).collect())
    }

    /// The layout in whichever order these are dense, preferring its own. It is not empty.
    pub fn as_dense(&self, layout: &Layout) -> Option<Layout> {
        let orders = [layout.order(), layout.order().other()];
        orders.into_iter().map(|order| layout.with_order(order)).find(|dense| Self::dense(dense) == *self)
    }

    pub fn along(&self, axis: usize) -> isize {
        self.0.get(axis).copied().unwrap_or(0)
    }

    /// Whether each stride passes all that the shorter ones reach, so that no two elements meet.
    pub fn keep_elements_apart(&self, layout: &Layout) -> bool {
        let axes = self.0.iter().zip(layout.shape()).filter(|&(_, &extent)| extent > 1);
        let mut axes = Vec::from_iter(axes.map(|(stride, &extent)| (stride.unsigned_abs(), extent as usize)));
        axes.sort_unstable();
        let widen = |reach, (stride, extent)| (stride >= reach).then(|| reach + stride * (extent - 1));
        axes.into_iter().try_fold(layout.element().size_bytes(), widen).is_some()
    }
}
