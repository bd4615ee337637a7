//! Copies arrays into and out of packed values. Elements keep their indices.

use std::iter;

use super::boxes::{
    Addressed, Addressing, Bounds, Fetch, MAX_CHUNK_ROWS, MAX_GAP_BYTES, Prefetching, split, whole,
};
use super::job::{Placed, Stored, element_count};
use crate::compute::leaf_task::{CopyTask, SegmentCopy};
use crate::compute::run::run_task;
use crate::compute::transpose_task::{Axis, TransposeTask};
use crate::memory::{Elements, Region};
use crate::model::{Layout, Result, Routes, Type};
use crate::transfer::{PIECE_ALIGNMENT_BYTES, Processor, Rows, Sources, Want};

pub struct ArrayCopy<'a> {
    /// Gives the type and the shape.
    pub layout: &'a Layout,
    pub source: Placed,
    pub target: Placed,
}

pub struct Unpacked<'a> {
    pub shape: &'a [u64],
    /// Its part is an index into the sources.
    pub stored: Stored,
    pub target: Placed,
}

/// Queues copies within the processor's own memory, and does not wait. Those that lie alike share launches.
///
/// # Safety
/// All stay alive until the processor is waited for. The targets are ours to write, and overlap nothing.
pub unsafe fn queue_copies(processor: &Processor, copies: &[ArrayCopy]) -> Result<()> {
    let mut segments = Vec::with_capacity(copies.len());
    for ArrayCopy { layout, source, target } in copies {
        let (element, shape) = (layout.element(), layout.shape());
        if let &Placed::Dense(source, order) = source
            && let Some(target) = target.lying_as(order, shape)
        {
            segments.push(SegmentCopy { source: source.part(0, layout.size_bytes())?, target });
            continue;
        }
        let [target, source] = [target, source].map(|side| Addressed::of_placed(side, element, shape));
        // SAFETY: the caller's promise.
        unsafe { queue_box(processor, element, &target, &whole(shape), &source) }?;
    }
    // SAFETY: the caller's promise.
    unsafe { run_task(processor, &CopyTask(&segments)) }
}

/// Copies arrays out of the sources, and waits. Neighbours in a prefetched source travel as one piece.
///
/// # Safety
/// The targets are alive and ours to write, and overlap nothing.
pub unsafe fn unpack_arrays(sources: Sources, arrays: &[Unpacked]) -> Result<Routes> {
    let prefetching = Prefetching::of(&sources);
    let (mut small, mut large) = (Vec::with_capacity(arrays.len()), Vec::new());
    for array @ &Unpacked { shape, stored, ref target } in arrays {
        let size_bytes = element_count(shape) * stored.element.size_bytes();
        let dense = target.lying_as(stored.order, shape);
        match dense.is_some() || size_bytes + PIECE_ALIGNMENT_BYTES <= prefetching.lane_bytes {
            true => small.push(Piece { array, dense, offset_bytes: stored.offset_bytes, size_bytes }),
            false => large.push(BoxCopy::whole(array)),
        }
    }
    let mut left = &mut small[..];
    let chunks = iter::from_fn(|| next_pieces(&mut left, &prefetching));
    // SAFETY: the caller's promise.
    unsafe { run(sources, chunks.chain(large.iter().flat_map(|copy| copy.chunks(&prefetching)))) }
}

/// Copies a box of one stored array, and waits. `first`, `steps` and `counts` have an entry for each axis of `shape`.
/// Steps may be negative, and the target's shape is `counts`.
///
/// # Safety
/// The box lies within the array and is not empty. The target is alive and ours to write, and overlaps nothing.
pub unsafe fn unpack_box(
    sources: Sources,
    stored: Stored,
    shape: &[u64],
    first: &[u64],
    steps: &[i64],
    counts: &[u64],
    target: &Elements,
) -> Result<Routes> {
    let mut from = Addressing::of_stored(stored, shape);
    for (axis, stride) in from.strides.iter_mut().enumerate() {
        from.offset_bytes += first[axis] as usize * *stride as usize;
        *stride *= if counts[axis] > 1 { steps[axis] as isize } else { 0 };
    }
    let copy = BoxCopy { stored, from, counts, target: Addressed::of_elements(target, counts.len()) };
    let prefetching = Prefetching::of(&sources);
    // SAFETY: the caller's promise.
    unsafe { run(sources, copy.chunks(&prefetching)) }
}

/// What is left to copy of an array. Only one that lies like its target is ever cut.
#[derive(Clone, Copy)]
struct Piece<'a> {
    array: &'a Unpacked<'a>,
    dense: Option<Region>,
    /// In the source.
    offset_bytes: usize,
    size_bytes: usize,
}

enum Chunk<'a> {
    /// Each with the index of the want that holds it, and its offset there.
    Pieces(Vec<(Piece<'a>, usize, usize)>),
    Box {
        copy: &'a BoxCopy<'a>,
        bounds: Bounds,
        arrived: Addressing,
    },
}

/// Takes as much from the front of `left` as a lane holds.
fn next_pieces<'a>(left: &mut &mut [Piece<'a>], prefetching: &Prefetching) -> Option<(Vec<Rows>, Chunk<'a>)> {
    let (mut wants, mut pieces, mut room_bytes) =
        (Vec::<Want>::new(), Vec::with_capacity(left.len().min(MAX_CHUNK_ROWS)), prefetching.lane_bytes);
    let padded = |size_bytes: usize| size_bytes.next_multiple_of(PIECE_ALIGNMENT_BYTES);
    while let Some(next) = left.first_mut().filter(|_| wants.len() < MAX_CHUNK_ROWS) {
        let (source, mut piece) = (next.array.stored.part, *next);
        let joined = wants.last().copied().filter(|last| {
            let gap_bytes = piece.offset_bytes.checked_sub(last.offset_bytes + last.size_bytes);
            last.source == source && gap_bytes.is_some_and(|gap_bytes| gap_bytes <= MAX_GAP_BYTES)
        });
        // A want starts where the lane's alignment is the source's own, so that accesses stay wide.
        let start = piece.offset_bytes - piece.offset_bytes % PIECE_ALIGNMENT_BYTES;
        let want = joined.unwrap_or(Want { source, offset_bytes: start, size_bytes: 0 });
        let within = piece.offset_bytes - want.offset_bytes;
        if prefetching.covers(source) {
            let most_bytes = room_bytes + padded(want.size_bytes);
            piece.size_bytes = piece.size_bytes.min(most_bytes.saturating_sub(within));
            let fits = piece.size_bytes == next.size_bytes || piece.size_bytes > 0 && piece.dense.is_some();
            if !fits {
                break;
            }
            room_bytes = most_bytes - padded(within + piece.size_bytes);
        }
        wants.truncate(wants.len() - usize::from(joined.is_some()));
        pieces.push((piece, wants.len(), within));
        wants.push(Want { size_bytes: within + piece.size_bytes, ..want });
        (next.offset_bytes, next.size_bytes) =
            (next.offset_bytes + piece.size_bytes, next.size_bytes - piece.size_bytes);
        if next.size_bytes == 0 {
            left.split_off_first_mut();
        }
    }
    (!wants.is_empty()).then(|| (wants.into_iter().map(Rows::from).collect(), Chunk::Pieces(pieces)))
}

struct BoxCopy<'a> {
    stored: Stored,
    from: Addressing,
    counts: &'a [u64],
    target: Addressed,
}

impl<'a> BoxCopy<'a> {
    fn whole(&Unpacked { shape, stored, ref target }: &Unpacked<'a>) -> Self {
        let target = Addressed::of_placed(target, stored.element, shape);
        Self { stored, from: Addressing::of_stored(stored, shape), counts: shape, target }
    }

    /// Halves the box until each part fits a lane.
    fn chunks(&'a self, prefetching: &Prefetching) -> impl Iterator<Item = (Vec<Rows>, Chunk<'a>)> {
        let (Stored { part, element, .. }, mut left) = (self.stored, vec![whole(self.counts)]);
        iter::from_fn(move || {
            loop {
                let bounds = left.pop()?;
                let fetch = Fetch::new(part, prefetching.covers(part), element, &self.from, &bounds);
                if fetch.load(prefetching.lane_bytes) <= 1.0 {
                    return Some((
                        vec![fetch.rows],
                        Chunk::Box { copy: self, bounds, arrived: fetch.arrived },
                    ));
                }
                let (axis, index) = self.from.halfway(&bounds);
                left.extend(split(bounds, axis, index).into_iter().rev());
            }
        })
    }
}

/// # Safety
/// The chunks' targets are alive and ours to write, and overlap nothing.
unsafe fn run<'a>(sources: Sources, chunks: impl Iterator<Item = (Vec<Rows>, Chunk<'a>)>) -> Result<Routes> {
    // SAFETY: the caller's promise, and `run` waits for the tasks while it keeps the sources.
    sources.run(chunks, |processor, chunk, regions| unsafe {
        match chunk {
            Chunk::Box { copy, bounds, arrived } => {
                let source = Addressed { region: regions[0], addressing: arrived };
                queue_box(processor, copy.stored.element, &copy.target, &bounds, &source)
            }
            Chunk::Pieces(pieces) => {
                let mut segments = Vec::with_capacity(pieces.len());
                for (Piece { array, dense, offset_bytes, size_bytes }, want, within) in pieces {
                    let (source, stored) = (regions[want].part(within, size_bytes)?, array.stored);
                    if let Some(target) = dense {
                        segments.push(SegmentCopy {
                            source,
                            target: target.skip(offset_bytes - stored.offset_bytes)?,
                        });
                        continue;
                    }
                    let [target, source] = [&array.target, &Placed::Dense(source, stored.order)]
                        .map(|side| Addressed::of_placed(side, stored.element, array.shape));
                    queue_box(processor, stored.element, &target, &whole(array.shape), &source)?;
                }
                run_task(processor, &CopyTask(&segments))
            }
        }
    })
}

/// Copies all of `source` into `bounds` of the target.
///
/// # Safety
/// As for [`queue_copies`].
unsafe fn queue_box(
    processor: &Processor,
    element: Type,
    target: &Addressed,
    bounds: &Bounds,
    source: &Addressed,
) -> Result<()> {
    let (to, from) = (&target.addressing, &source.addressing);
    let axes = (bounds.iter().enumerate()).map(|(axis, range)| Axis {
        extent: range.len(),
        source: from.strides[axis],
        target: to.strides[axis],
    });
    let sides = [(target.region, to.offset_of(bounds)), (source.region, from.offset_bytes)];
    // SAFETY: the caller's promise.
    unsafe { run_task(processor, &TransposeTask::new(sides[0], sides[1], element.size_bytes(), axes)?) }
}
