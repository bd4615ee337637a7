//! Brings sources within a processor's reach, a chunk at a time.
//!
//! A source that the processor can address is read in place. Any other comes through a prefetcher, which fills
//! one lane of its ring while the processor works on another.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::landing::{Landing, MIN_LANDED_BYTES};
use super::prefetch::{Download, Prefetcher};
use super::processor::Processor;
use super::ring::{LANES, MappedBlocks, RING_BYTES};
use crate::cuda::{Fence, Gpu, Stream};
use crate::ipc::Span;
use crate::memory::{Mapping, Recheck, Region, narrow};
use crate::model::{BlockId, Result, Routes, Status, bail};

/// Each piece in a lane starts at a multiple of this.
pub const PIECE_ALIGNMENT_BYTES: usize = 256;
/// How many chunks the prefetchers run ahead. The other lanes hold work that the processor has queued.
const LEAD: usize = LANES / 2;

pub(super) enum Source {
    InPlace(Region),
    Prefetched { prefetcher: usize, block: BlockId, bytes: Range<usize> },
}

/// Part of a source that a chunk reads.
#[derive(Clone, Copy)]
pub struct Want {
    pub source: usize,
    pub offset_bytes: usize,
    pub size_bytes: usize,
}

/// Equal parts of a source, which arrive end to end as one region. Only those of a prefetched source may repeat.
pub struct Rows {
    pub first: Want,
    /// Each repeats all that the earlier ones give.
    pub repeats: Vec<Repeat>,
}

#[derive(Clone, Copy)]
pub struct Repeat {
    pub count: usize,
    pub step_bytes: usize,
}

impl From<Want> for Rows {
    fn from(first: Want) -> Self {
        Self { first, repeats: Vec::new() }
    }
}

impl Rows {
    /// Where each starts in the source.
    fn offsets(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.repeats.iter().map(|repeat| repeat.count).product()).map(|row: usize| {
            let add = |(offset, rest): (usize, usize), repeat: &Repeat| {
                (offset.saturating_add(rest % repeat.count * repeat.step_bytes), rest / repeat.count)
            };
            self.repeats.iter().fold((self.first.offset_bytes, row), add).0
        })
    }
}

/// A chunk whose prefetchers have been started.
struct Started {
    regions: Vec<Region>,
    /// The prefetchers to wait for.
    busy: Vec<usize>,
    /// Which of the regions a stager fills, each with its offset in the lane.
    staged: Vec<(usize, usize)>,
}

/// The sources of one call, ready to be read. Each is valid for as long as this is.
/// The fields drop in order, so work ends before the memory that it uses goes.
pub struct Sources<'a> {
    pub processor: Processor,
    /// Made at first need. If there is no room, kernels read the ring.
    landing: Option<Result<Landing>>,
    pub routes: Routes,
    /// A chunk's prefetched pieces lie end to end, and arrive as one region. There is then only one source.
    pub(super) is_packed: bool,
    pub(super) sources: Vec<Source>,
    pub(super) prefetchers: Vec<Box<dyn Prefetcher + 'a>>,
    /// Where the prefetchers of this process read.
    pub(super) blocks: MappedBlocks,
    /// Each with the GPU that it was mapped for, unless that is the CPU.
    pub(super) mappings: Vec<(Arc<Mapping>, Option<Gpu>)>,
    has_written: Option<&'a Cell<bool>>,
    heir: Option<&'a Cell<Option<Stream>>>,
}

impl<'a> Sources<'a> {
    /// Memory of this process, for `gpu`, or with `None` for the CPU.
    pub fn in_place(gpu: Option<&Gpu>, regions: impl IntoIterator<Item = Region>) -> Result<Self> {
        Ok(Self {
            processor: Processor::new(gpu)?,
            landing: None,
            routes: Routes::NONE,
            is_packed: false,
            sources: regions.into_iter().map(Source::InPlace).collect(),
            prefetchers: Vec::new(),
            blocks: MappedBlocks::default(),
            mappings: Vec::new(),
            has_written: None,
            heir: None,
        })
    }

    /// One region of this process, which the processor can't address.
    pub(super) fn through(
        prefetcher: impl Prefetcher + 'static,
        gpu: Option<&Gpu>,
        region: Region,
    ) -> Result<Self> {
        let mut sources = Self::in_place(gpu, [])?;
        sources.blocks.insert(0, region);
        sources.sources.push(Source::Prefetched { prefetcher: 0, block: 0, bytes: 0..region.size_bytes() });
        sources.prefetchers.push(Box::new(prefetcher));
        Ok(sources)
    }

    /// One region of this process on `gpu`, for the CPU.
    pub fn downloaded(gpu: &Gpu, region: Region) -> Result<Self> {
        Self::through(Download::through_host(gpu)?, None, region)
    }

    /// Puts all reading and writing behind the caller's work. Prefetchers run beside the stream, so they wait.
    pub fn behind(self, fence: &Fence) -> Result<Self> {
        if self.prefetchers.is_empty() { self.processor.queue_behind(fence) } else { fence.wait() }
            .map(|()| self)
    }

    /// Sets the flag once [`run`](Self::run) may have written to its target. A failure before that has changed nothing.
    pub fn noting_writes(self, has_written: &'a Cell<bool>) -> Self {
        Self { has_written: Some(has_written), ..self }
    }

    pub fn source_count(&self) -> usize {
        self.sources.len()
    }

    /// Has [`run`](Self::run) put its stream there, rather than wait for it. Only for sources that are all in place,
    /// and for work that uses no memory but theirs and the target.
    pub fn leaving_work_to(self, heir: &'a Cell<Option<Stream>>) -> Self {
        Self { heir: Some(heir), ..self }
    }

    pub fn is_prefetched(&self, source: usize) -> bool {
        self.prefetcher_of(source).is_some()
    }

    /// A number that sources from one GPU, or from the host, have in common.
    pub fn prefetcher_of(&self, source: usize) -> Option<usize> {
        match self.sources[source] {
            Source::InPlace(_) => None,
            Source::Prefetched { prefetcher, .. } => Some(prefetcher),
        }
    }

    /// Whether each piece costs the link a gap, so that few large ones are worth more passes over the target.
    pub fn prefers_whole_lanes(&self) -> bool {
        self.processor.gpu().is_some() && self.prefetchers.iter().any(|prefetcher| prefetcher.is_staged())
    }

    /// The most that a chunk may want from prefetchers, with each piece rounded up to [`PIECE_ALIGNMENT_BYTES`].
    pub fn lane_bytes(&self) -> usize {
        let rings = self.prefetchers.iter().map(|prefetcher| prefetcher.ring().size_bytes());
        rings.fold(RING_BYTES, usize::min) / LANES
    }

    /// Calls `work` for each chunk, with the regions of what it wants, and waits for it all.
    pub fn run<W: Into<Rows>, C>(
        mut self,
        chunks: impl Iterator<Item = (Vec<W>, C)>,
        mut work: impl FnMut(&Processor, C, &[Region]) -> Result<()>,
    ) -> Result<Routes> {
        let has_rings = !self.prefetchers.is_empty();
        let (mut chunks, mut started) = (chunks.enumerate().fuse(), VecDeque::new());
        loop {
            while started.len() <= LEAD
                && let Some((index, (wants, chunk))) = chunks.next()
            {
                let lane = index % LANES;
                if let (Processor::Gpu(stream), true) = (&self.processor, has_rings) {
                    stream.wait_for(lane)?;
                }
                // SAFETY: the lane's last reader has finished.
                started.push_back((index, unsafe { self.start(lane, wants) }?, chunk));
            }
            let Some((index, Started { mut regions, busy, staged }, chunk)) = started.pop_front() else {
                break;
            };
            let lane = index % LANES;
            for prefetcher in busy {
                self.prefetchers[prefetcher].finish(lane)?;
            }
            self.land(index, &staged, &mut regions)?;
            let first_write = self.has_written.take().inspect(|flag| flag.set(true));
            work(&self.processor, chunk, &regions).inspect_err(|_| {
                first_write.inspect(|flag| flag.set(self.processor.may_have_worked()));
            })?;
            if let (Processor::Gpu(stream), true) = (&mut self.processor, has_rings) {
                stream.mark(lane)?;
            }
        }
        match (self.heir, std::mem::replace(&mut self.processor, Processor::Cpu)) {
            (Some(heir), Processor::Gpu(stream)) => heir.set(Some(stream)),
            (_, processor) => processor.wait()?,
        }
        // Last, so that a purge in mid-read is noticed too.
        for (mapping, gpu) in &self.mappings {
            gpu.as_ref().map_or(Ok(()), |gpu| mapping.check_not_purged(gpu, Recheck::IfWatched))?;
        }
        self.prefetchers.drain(..).try_for_each(Prefetcher::close)?;
        Ok(self.routes)
    }

    /// Moves a chunk's `staged` regions into the GPU, if a kernel is to read much of them.
    fn land(&mut self, index: usize, staged: &[(usize, usize)], regions: &mut [Region]) -> Result<()> {
        let staged_bytes: usize = staged.iter().map(|&(at, _)| regions[at].size_bytes()).sum();
        let Processor::Gpu(stream) = &self.processor else { return Ok(()) };
        if staged_bytes < MIN_LANDED_BYTES {
            return Ok(());
        }
        let lane_bytes = self.lane_bytes();
        let landing = match self.landing.get_or_insert_with(|| Landing::new(stream, lane_bytes)) {
            Ok(landing) => landing,
            Err(cause) if cause.status == Status::OutOfMemory => return Ok(()),
            Err(cause) => return Err(cause.clone()),
        };
        for &(at, offset_bytes) in staged {
            // SAFETY: `run` marks each chunk, and starts no lane before its mark. The processor is dropped first.
            regions[at] = unsafe { landing.copy(index, offset_bytes, regions[at], stream) }?;
        }
        landing.hand_to(stream, index)
    }

    /// Starts the prefetchers on a lane.
    ///
    /// # Safety
    /// Nothing is reading the lane.
    unsafe fn start(&mut self, lane: usize, wants: Vec<impl Into<Rows>>) -> Result<Started> {
        let lane_bytes = self.lane_bytes();
        let lane_of =
            |prefetcher: usize| self.prefetchers[prefetcher].ring().part(lane * lane_bytes, lane_bytes);
        let alignment = if self.is_packed { 1 } else { PIECE_ALIGNMENT_BYTES };
        let mut spans = vec![Vec::new(); self.prefetchers.len()];
        let (mut regions, mut staged, mut used_bytes) = (Vec::with_capacity(wants.len()), Vec::new(), 0);
        for (at, rows) in wants.into_iter().map(Into::into).enumerate() {
            let Want { source, offset_bytes, size_bytes } = rows.first;
            regions.push(match &self.sources[source] {
                Source::InPlace(region) if rows.repeats.is_empty() => {
                    region.part(offset_bytes, size_bytes)?
                }
                Source::InPlace(_) => bail!(InternalError, "rows that are read in place can't be joined"),
                &Source::Prefetched { prefetcher, block, ref bytes } => {
                    let piece = lane_of(prefetcher)?.part(used_bytes, rows.offsets().len() * size_bytes)?;
                    for (row, offset_bytes) in rows.offsets().enumerate() {
                        let from = narrow(bytes.clone(), offset_bytes, size_bytes)?.start;
                        let ring_offset = lane * lane_bytes + used_bytes + row * size_bytes;
                        spans[prefetcher].push(Span { block, from, ring_offset, size_bytes });
                    }
                    // A packed chunk is for a copy engine in any case.
                    if !self.is_packed && self.prefetchers[prefetcher].is_staged() {
                        staged.push((at, used_bytes));
                    }
                    used_bytes += piece.size_bytes().next_multiple_of(alignment);
                    piece
                }
            });
        }
        let busy = Vec::from_iter((0..spans.len()).filter(|&prefetcher| !spans[prefetcher].is_empty()));
        if let (true, &[prefetcher]) = (self.is_packed, &busy[..]) {
            regions = vec![lane_of(prefetcher)?.part(0, used_bytes)?];
        }
        for &prefetcher in &busy {
            // SAFETY: the caller's promise. `self` keeps the blocks, and drops the prefetchers before them.
            unsafe { self.prefetchers[prefetcher].start(lane, &spans[prefetcher], &self.blocks) }?;
        }
        Ok(Started { regions, busy, staged })
    }
}
