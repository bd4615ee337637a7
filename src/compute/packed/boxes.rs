//! Boxes of arrays: where their elements lie, and what to fetch of a source to get them.

use std::ops::Range;

use super::job::{Placed, Stored};
use crate::memory::{Elements, Region};
use crate::model::{Order, Type};
use crate::transfer::{PIECE_ALIGNMENT_BYTES, Repeat, Rows, Sources, Want};

/// A gap of up to this much is fetched sooner than another copy could be started.
pub const MAX_GAP_BYTES: usize = 4 << 10;
/// Keeps a chunk's bookkeeping small, however short its rows.
pub const MAX_CHUNK_ROWS: usize = 4096;

/// A range of indices along each axis. None is empty.
pub type Bounds = Vec<Range<usize>>;

pub fn whole(shape: &[u64]) -> Bounds {
    shape.iter().map(|&extent| 0..extent as usize).collect()
}

pub fn volume(bounds: &[Range<usize>]) -> usize {
    bounds.iter().map(Range::len).product()
}

/// The parts before and from `index`.
pub fn split(bounds: Bounds, axis: usize, index: usize) -> [Bounds; 2] {
    let mut parts = [bounds.clone(), bounds];
    (parts[0][axis].end, parts[1][axis].start) = (index, index);
    parts
}

/// Where elements lie in a region or a source.
#[derive(Clone, Debug)]
pub struct Addressing {
    /// Of the element whose indices are all 0. It wraps if that lies before the start, as a tile's may.
    pub offset_bytes: usize,
    pub strides: Vec<isize>,
}

impl Addressing {
    pub fn dense(offset_bytes: usize, element: Type, order: Order, shape: &[u64]) -> Self {
        let (mut strides, mut next) = (vec![0; shape.len()], element.size_bytes() as isize);
        for step in 0..shape.len() {
            let axis = if order == Order::ColumnMajor { step } else { shape.len() - 1 - step };
            strides[axis] = next;
            next *= shape[axis] as isize;
        }
        Self { offset_bytes, strides }
    }

    pub fn of_stored(stored: Stored, shape: &[u64]) -> Self {
        Self::dense(stored.offset_bytes, stored.element, stored.order, shape)
    }

    /// The offset of the first element within `bounds`.
    pub fn offset_of(&self, bounds: &[Range<usize>]) -> usize {
        let steps =
            bounds.iter().zip(&self.strides).map(|(range, &by)| range.start.wrapping_mul(by as usize));
        steps.fold(self.offset_bytes, usize::wrapping_add)
    }

    /// Where to cut `bounds` so that each half spans half as many bytes. They hold more than one element.
    pub fn halfway(&self, bounds: &[Range<usize>]) -> (usize, usize) {
        let axes = (0..bounds.len()).filter(|&axis| bounds[axis].len() > 1);
        let axis =
            axes.max_by_key(|&axis| self.strides[axis].unsigned_abs()).expect("one element always fits");
        (axis, bounds[axis].start.midpoint(bounds[axis].end))
    }
}

/// An array that the processor can address.
#[derive(Clone)]
pub struct Addressed {
    pub region: Region,
    pub addressing: Addressing,
}

impl Addressed {
    pub fn of_elements(elements: &Elements, axis_count: usize) -> Self {
        let strides = (0..axis_count).map(|axis| elements.strides.along(axis)).collect();
        Self {
            region: elements.region,
            addressing: Addressing { offset_bytes: elements.offset_bytes, strides },
        }
    }

    pub fn of_placed(placed: &Placed, element: Type, shape: &[u64]) -> Self {
        match *placed {
            Placed::Dense(region, order) => {
                Self { region, addressing: Addressing::dense(0, element, order, shape) }
            }
            Placed::Strided(ref elements) => Self::of_elements(elements, shape.len()),
        }
    }
}

/// What to want of a source for one box.
pub struct Fetch {
    pub rows: Rows,
    /// Where the box's elements then lie in the region that arrives, with indices that count from its first.
    pub arrived: Addressing,
    /// What it takes of a lane. Both are 0 for a source that is read in place.
    pub lane_bytes: usize,
    pub row_count: usize,
}

impl Fetch {
    /// `prefetches` says whether the source is prefetched.
    pub fn new(
        source: usize,
        prefetches: bool,
        element: Type,
        from: &Addressing,
        bounds: &[Range<usize>],
    ) -> Self {
        let mut axes = Vec::from_iter((0..bounds.len()).filter(|&axis| bounds[axis].len() > 1));
        axes.sort_by_key(|&axis| from.strides[axis].unsigned_abs());
        let mut first =
            Want { source, offset_bytes: from.offset_of(bounds), size_bytes: element.size_bytes() };
        let mut arrived = Addressing { offset_bytes: 0, strides: vec![0; bounds.len()] };
        let (mut repeats, mut row_count) = (Vec::new(), 1);
        for axis in axes {
            let (count, stride) = (bounds[axis].len(), from.strides[axis]);
            let step_bytes = stride.unsigned_abs();
            let is_near = repeats.is_empty() && step_bytes <= first.size_bytes + MAX_GAP_BYTES;
            let new_step_bytes = if is_near || !prefetches {
                first.size_bytes += (count - 1) * step_bytes;
                step_bytes
            } else {
                repeats.push(Repeat { count, step_bytes });
                row_count *= count;
                row_count / count * first.size_bytes
            };
            arrived.strides[axis] = stride.signum() * new_step_bytes as isize;
            if stride < 0 {
                first.offset_bytes = first.offset_bytes.wrapping_sub((count - 1) * step_bytes);
                arrived.offset_bytes += (count - 1) * new_step_bytes;
            }
        }
        let row_count = if prefetches { row_count } else { 0 };
        let lane_bytes = (row_count * first.size_bytes).next_multiple_of(PIECE_ALIGNMENT_BYTES);
        Self { rows: Rows { first, repeats }, arrived, lane_bytes, row_count }
    }

    /// How many chunks it would fill, were they `lane_bytes` long.
    pub fn load(&self, lane_bytes: usize) -> f64 {
        (self.lane_bytes as f64 / lane_bytes as f64).max(self.row_count as f64 / MAX_CHUNK_ROWS as f64)
    }
}

/// What planning needs to know of the sources, while they are being run.
pub struct Prefetching {
    prefetchers: Vec<Option<usize>>,
    pub lane_bytes: usize,
    pub prefers_whole_lanes: bool,
}

impl Prefetching {
    pub fn of(sources: &Sources) -> Self {
        Self {
            prefetchers: (0..sources.source_count()).map(|source| sources.prefetcher_of(source)).collect(),
            lane_bytes: sources.lane_bytes(),
            prefers_whole_lanes: sources.prefers_whole_lanes(),
        }
    }

    pub fn prefetcher_of(&self, source: usize) -> Option<usize> {
        self.prefetchers[source]
    }

    pub fn covers(&self, source: usize) -> bool {
        self.prefetchers[source].is_some()
    }
}
