//! A concatenation. In memory the result is rows of one pitch, and each source gives a stretch of every row.

use super::run::run_task;
use super::task::{ConcatTask, MAX_OPERANDS, Piece};
use crate::memory::Region;
use crate::model::{Layout, MAX_DIMENSIONS, Namer, Order, Result, Routes, Type, bail, common_type, error};
use crate::transfer::{PIECE_ALIGNMENT_BYTES, Sources, Want};

pub struct Concatenation {
    pub result: Layout,
    /// The sources that are not empty.
    parts: Vec<Part>,
    pitch: usize,
}

/// Lengths are in elements.
struct Part {
    element: Type,
    element_count: usize,
    start: usize,
    width: usize,
}

impl Concatenation {
    pub fn check_axis(axis: usize) -> Result<()> {
        if axis >= MAX_DIMENSIONS {
            bail!(Limit, "the result would have {} dimensions, and the limit is {MAX_DIMENSIONS}", axis + 1);
        }
        Ok(())
    }

    /// A negative axis counts back from the last that any source has. A 0x0 source, which is skipped, has no say.
    pub fn axis_from_start(axis: isize, sources: &[&Layout]) -> Result<usize> {
        let counts = sources.iter().map(|source| (source.shape() != [0, 0], source.shape().len()));
        let dimensions = counts.max().map_or(0, |(_, count)| count);
        let found = usize::try_from(axis).ok().or_else(|| dimensions.checked_add_signed(axis));
        found.ok_or_else(|| {
            error!(InvalidArgument, "the axis is {axis}, but the arrays have {dimensions} dimensions")
        })
    }

    /// There is at least one source, and `axis` has been checked.
    pub fn new(axis: usize, sources: &[&Layout], name: Namer) -> Result<Self> {
        let is_0x0 = |source: &Layout| {
            source.shape().starts_with(&[0, 0]) && source.shape()[2..].iter().all(|&n| n == 1)
        };
        let mut joined = Vec::from_iter(sources.iter().copied().enumerate());
        if !sources.iter().all(|source| is_0x0(source)) {
            joined.retain(|(_, source)| !is_0x0(source));
        } else {
            joined.truncate(1);
        }
        let dimensions = joined.iter().map(|(_, source)| source.shape().len()).fold(axis + 1, usize::max);
        let shapes_agree =
            |a: &Layout, b: &Layout| (0..dimensions).all(|at| at == axis || a.extent(at) == b.extent(at));
        let element = common_type(&joined, name, shapes_agree)?;

        let first = joined[0].1;
        let mut shape = Vec::from_iter((0..dimensions).map(|at| first.extent(at)));
        shape[axis] = joined.iter().map(|(_, source)| source.extent(axis)).fold(0, u64::saturating_add);
        let result = Layout::new(element, first.order(), shape)?;

        let (mut parts, mut pitch) = (Vec::new(), 0);
        for (_, source) in joined.iter().filter(|(_, source)| !source.is_empty()) {
            let row_axes = match result.order() {
                Order::ColumnMajor => 0..axis + 1,
                Order::RowMajor => axis..dimensions,
            };
            let width = row_axes.map(|at| source.extent(at) as usize).product();
            parts.push(Part {
                element: source.element(),
                element_count: source.element_count(),
                start: pitch,
                width,
            });
            pitch += width;
        }
        Ok(Self { result, parts, pitch })
    }

    /// As a part of a concatenation that has `element`, which may be complex though these sources are real.
    pub fn widened(self, element: Type) -> Result<Self> {
        Ok(Self { result: self.result.with_element(element)?, ..self })
    }

    /// `sources` are those given to `new` that are not empty.
    ///
    /// # Safety
    /// `target` is alive, aligned for the result and ours to write, and overlaps no source.
    pub unsafe fn run(&self, sources: Sources, target: Region) -> Result<Routes> {
        let lane_bytes = sources.lane_bytes();
        let element = self.result.element();
        let is_prefetched = Vec::from_iter((0..self.parts.len()).map(|source| sources.is_prefetched(source)));
        // Prefetched sources are cut into pieces and take turns, so that all of their GPUs work at once.
        let shares = is_prefetched
            .iter()
            .filter(|&&is_prefetched| is_prefetched)
            .count()
            .clamp(1, 8)
            .next_power_of_two();
        let mut queue =
            std::collections::VecDeque::from_iter((0..self.parts.len()).map(|source| (source, 0)));
        let chunks = std::iter::from_fn(|| {
            let (mut wants, mut unfinished, mut room_bytes) = (Vec::new(), Vec::new(), lane_bytes);
            while wants.len() < MAX_OPERANDS
                && let Some(&(source, offset_bytes)) = queue.front()
            {
                let part = &self.parts[source];
                let left_bytes = part.element_count * part.element.size_bytes() - offset_bytes;
                let size_bytes =
                    if is_prefetched[source] { left_bytes.min(lane_bytes / shares) } else { left_bytes };
                let taken_bytes = if is_prefetched[source] {
                    size_bytes.next_multiple_of(PIECE_ALIGNMENT_BYTES)
                } else {
                    0
                };
                let Some(room_left) = room_bytes.checked_sub(taken_bytes) else { break };
                room_bytes = room_left;
                queue.pop_front();
                unfinished.extend((size_bytes < left_bytes).then_some((source, offset_bytes + size_bytes)));
                wants.push(Want { source, offset_bytes, size_bytes });
            }
            queue.extend(unfinished);
            (!wants.is_empty()).then(|| (wants.clone(), wants))
        });
        sources.run(chunks, |processor, wants, regions| {
            let piece = |(want, &source): (&Want, &Region)| {
                let part = &self.parts[want.source];
                Ok(Piece {
                    source,
                    real: part.element != element,
                    first: want.offset_bytes / part.element.size_bytes(),
                    element_count: want.size_bytes / part.element.size_bytes(),
                    width: part.width,
                    target: target.skip(part.start * element.size_bytes())?,
                })
            };
            let pieces = wants.iter().zip(regions).map(piece).collect::<Result<Vec<_>>>()?;
            // SAFETY: the caller's promise, and `run` waits for the task while it keeps the sources.
            unsafe { run_task(processor, &ConcatTask { element, pitch: self.pitch, pieces: &pieces }) }
        })
    }
}
