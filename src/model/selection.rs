//! A box of an array, and the places of tiles in a larger one.
//!
//! A box is always read as a copy, and its steps may be negative. Without a size, the result of tiles is just large
//! enough.

use super::array::Layout;
use super::error::{Result, bail};
use super::fold::Namer;

/// The indices that a read takes along one axis. They count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slice {
    /// The whole axis.
    All,
    /// One index, or with a negative one counted back from -1. The result has no such axis.
    Index(i64),
    /// `count` indices, which must all be there.
    Range {
        /// The first of them.
        first: u64,
        /// How many.
        count: u64,
        /// From one to the next. It may be negative.
        step: i64,
    },
    /// A Python slice's start, stop and step.
    #[doc(hidden)]
    Clamped(Option<i64>, Option<i64>, i64),
    /// Python's `...`.
    #[doc(hidden)]
    Others,
    /// Python's `None`.
    #[doc(hidden)]
    NewAxis,
}

/// Slices that have been checked against an array.
pub struct Selection {
    /// The array's, with a 1 for each slice past its last axis.
    pub shape: Vec<u64>,
    pub first: Vec<u64>,
    pub steps: Vec<i64>,
    pub counts: Vec<u64>,
    /// It has `counts`, apart from axes of length 1.
    pub result: Layout,
}

impl Selection {
    /// Axes that have no slice are taken whole.
    pub fn new(array: &Layout, slices: &[Slice]) -> Result<Self> {
        let named = slices.iter().filter(|slice| !matches!(slice, Slice::Others | Slice::NewAxis)).count();
        let others = array.shape().len().saturating_sub(named);
        let gap = slices.iter().position(|slice| *slice == Slice::Others).unwrap_or(slices.len());
        let after = slices.get(gap + 1..).unwrap_or_default();
        let all = slices[..gap].iter().chain(std::iter::repeat_n(&Slice::All, others)).chain(after);
        let (mut shape, mut first, mut steps, mut counts, mut kept) =
            (vec![], vec![], vec![], vec![], vec![]);
        for &slice in all {
            if slice == Slice::NewAxis {
                kept.push(1);
                continue;
            }
            let (axis, extent) = (shape.len(), array.extent(shape.len()));
            let (start, count, step) = resolve(slice, extent.into())?;
            let last = start + (count - 1).max(0) * step;
            if count > 0 && !([start, last].iter().all(|index| (0..extent.into()).contains(index))) {
                bail!(
                    InvalidArgument,
                    "the part lies outside the array, which is {array}, along dimension {} of {}",
                    axis + 1,
                    named + others
                );
            }
            shape.push(extent);
            first.push(if count > 0 { start as u64 } else { 0 });
            steps.push(if count > 1 { step as i64 } else { 1 });
            counts.push(count as u64);
            kept.extend((!matches!(slice, Slice::Index(_))).then_some(count as u64));
        }
        Layout::new(array.element(), array.order(), counts.clone())?;
        Ok(Self { shape, first, steps, counts, result: Layout::new(array.element(), array.order(), kept)? })
    }
}

/// The first index, their number, and the step.
fn resolve(slice: Slice, extent: i128) -> Result<(i128, i128, i128)> {
    let from_start = |index: i64| i128::from(index) + if index < 0 { extent } else { 0 };
    Ok(match slice {
        Slice::Range { step: 0, .. } | Slice::Clamped(.., 0) => {
            bail!(InvalidArgument, "the part has a step of 0")
        }
        Slice::Others | Slice::NewAxis => bail!(InvalidArgument, "the part has more than one ellipsis"),
        Slice::All => (0, extent, 1),
        Slice::Index(index) => (from_start(index), 1, 1),
        Slice::Range { first, count, step } => (first.into(), i128::from(count).min(extent + 1), step.into()),
        Slice::Clamped(start, stop, step) => {
            let (step, (low, high)) =
                (i128::from(step), if step > 0 { (0, extent) } else { (-1, extent - 1) });
            let clamp =
                |given: Option<i64>, default| given.map_or(default, |it| from_start(it).clamp(low, high));
            let (start, stop) = match step > 0 {
                true => (clamp(start, low), clamp(stop, high)),
                false => (clamp(start, high), clamp(stop, low)),
            };
            (start, (((stop - start) * step.signum()).max(0) + step.abs() - 1) / step.abs(), step)
        }
    })
}

/// Where the sources of a fold lie in its result.
#[derive(Clone, Copy, Debug)]
pub struct Tiling<'a> {
    /// The first index of each source along the first few axes, one source after another.
    pub at: &'a [u64],
    /// The result's first few extents. The others are just large enough.
    pub shape: &'a [u64],
}

impl Tiling<'_> {
    /// Gives the result's shape, and for each source its first index along every axis.
    pub fn place(self, sources: &[&Layout], name: Namer) -> Result<(Vec<u64>, Vec<Vec<u64>>)> {
        let (given, count) = (self.at.len() / sources.len(), sources.len());
        if given == 0 || given * count != self.at.len() {
            bail!(
                InvalidArgument,
                "the tiles' positions have {} numbers, which is not the same few for each of {count} keys",
                self.at.len()
            );
        }
        let dimensions =
            sources.iter().map(|source| source.shape().len()).fold(given.max(self.shape.len()), usize::max);
        Layout::new(sources[0].element(), sources[0].order(), vec![0; dimensions])?;
        let mut shape =
            Vec::from_iter((0..dimensions).map(|axis| self.shape.get(axis).copied().unwrap_or(0)));
        let mut starts = Vec::with_capacity(count);
        for (index, (source, at)) in sources.iter().zip(self.at.chunks(given)).enumerate() {
            let start = Vec::from_iter((0..dimensions).map(|axis| at.get(axis).copied().unwrap_or(0)));
            for axis in (0..dimensions).filter(|_| !source.is_empty()) {
                let end = start[axis].saturating_add(source.extent(axis));
                if axis < self.shape.len() && end > shape[axis] {
                    bail!(
                        Mismatch,
                        "{} is {source}, and ends {} past the result's {} along dimension {} of {dimensions}",
                        name(index),
                        end - shape[axis],
                        shape[axis],
                        axis + 1
                    );
                }
                shape[axis] = shape[axis].max(end);
            }
            starts.push(start);
        }
        Ok((shape, starts))
    }
}
