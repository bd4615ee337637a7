//! A fold through host memory. Each rank loads pieces of its value into a ring, folds its slice of everybody's piece
//! on the CPU, and takes the folded pieces out of a common ring.
//!
//! So a GPU's value crosses the bus once each way, and needs no kernel and no time slice. Copies run while the CPU folds.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use super::agreement::SharedRings;
use super::member::Member;
use super::page::Progress;
use super::value::{Runs, Stretch};
use super::wait::Timer;
use crate::cuda::{Fence, Gpu, MARKS, Stream};
use crate::memory::{Mapping, Region};
use crate::model::{Location, Place, RankSet, Result, Status, Type, error};
use crate::os::fanout;
use crate::os::sync::processor_count;

pub const PIECE_BYTES: usize = 4 << 20;
/// How many pieces a ring holds.
const LANES: usize = MARKS;
/// Of a span in a lane.
const SPAN_ALIGNMENT_BYTES: usize = 64;
/// Two ranks' slices never share a cache line.
const SLICE_ELEMENTS: usize = 128;
/// From this many ranks on, a thread in each folds as fast as the bus copies.
const ENOUGH_RANKS: usize = 4;
/// Fewer ranks have this many threads among them, which makes up for starting them for each piece.
const FOLDING_THREADS: usize = 8;
/// Several even out late starters.
const SHARES_PER_THREAD: usize = 4;

/// The part of a run that lies in one piece.
struct Span {
    run: usize,
    elements: Range<usize>,
    /// In a lane of a rank's ring, and of the results' ring.
    offsets_bytes: [usize; 2],
}

/// How a value is cut into pieces. It is the same on every rank.
pub struct Cut {
    /// For each run, the types of its values and of its result.
    types: Vec<[Type; 2]>,
    pieces: Vec<Vec<Span>>,
    lane_bytes: [usize; 2],
}

impl Cut {
    pub fn new(Runs(runs): &Runs) -> Self {
        let types = Vec::from_iter(runs.iter().map(|run| [run.element, run.rule.result]));
        let (mut pieces, mut lane_bytes, mut used_bytes) =
            (Vec::<Vec<Span>>::new(), [0; 2], [PIECE_BYTES; 2]);
        for (index, run) in runs.iter().enumerate() {
            let (sizes, mut start) = (types[index].map(|it| it.size_bytes()), 0);
            while start < run.element_count {
                let room =
                    (0..2).map(|side| (PIECE_BYTES - used_bytes[side]) / sizes[side]).min().unwrap_or(0);
                let Some(piece) = pieces.last_mut().filter(|_| room > 0) else {
                    pieces.push(Vec::new());
                    used_bytes = [0; 2];
                    continue;
                };
                let count = room.min(run.element_count - start);
                piece.push(Span { run: index, elements: start..start + count, offsets_bytes: used_bytes });
                for side in 0..2 {
                    used_bytes[side] += (count * sizes[side]).next_multiple_of(SPAN_ALIGNMENT_BYTES);
                    lane_bytes[side] = lane_bytes[side].max(used_bytes[side]);
                }
                start += count;
            }
        }
        Self { types, pieces, lane_bytes }
    }

    pub fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    pub fn ring_bytes(&self) -> usize {
        self.lane_bytes[0] * self.piece_count().min(LANES)
    }

    pub fn result_ring_bytes(&self) -> usize {
        self.lane_bytes[1] * self.piece_count().min(LANES)
    }

    /// Where a span of a piece lies in a rank's ring, or on side 1 in the results'.
    fn locate(&self, ring: Region, side: usize, piece: usize, span: &Span) -> Result<Region> {
        ring.skip(self.start_of(side, piece, span))?
            .elements(self.types[span.run][side], 0..span.elements.len())
    }

    fn start_of(&self, side: usize, piece: usize, span: &Span) -> usize {
        piece % LANES * self.lane_bytes[side] + span.offsets_bytes[side]
    }
}

/// Copies pieces one way, between a ring and memory of this process.
pub struct Copier {
    /// `None` if no run is on a GPU.
    stream: Option<Stream>,
    /// Each run's dense memory.
    runs: Vec<Region>,
    queued_count: usize,
}

impl Copier {
    /// Its copies follow the caller's work.
    pub fn new(gpu: Option<&Gpu>, runs: Vec<Region>, fence: &Fence) -> Result<Self> {
        let stream = gpu.map(Stream::new).transpose()?;
        match stream.as_ref().filter(|_| runs.iter().all(|run| run.place() != Place::Host)) {
            Some(stream) => fence.block(stream),
            None => fence.wait(),
        }?;
        Ok(Self { stream, runs, queued_count: 0 })
    }

    /// Starts the next piece: into the ring on side 0, and out of it on side 1.
    ///
    /// # Safety
    /// The runs and the ring outlive the copier, and nothing else uses the target.
    unsafe fn queue(&mut self, cut: &Cut, ring: Region, side: usize) -> Result<()> {
        let piece = self.queued_count;
        for span in &cut.pieces[piece] {
            let own = self.runs[span.run].elements(cut.types[span.run][side], span.elements.clone())?;
            let shared = cut.locate(ring, side, piece, span)?;
            let (target, source) = if side == 0 { (shared, own) } else { (own, shared) };
            // SAFETY: the caller's promise, and dropping the copier waits for the stream.
            unsafe {
                match self.stream.as_ref().filter(|_| own.place() != Place::Host) {
                    Some(stream) => target.queue_copy_from(source, stream),
                    None => target.copy_from(source),
                }
            }?;
        }
        self.queued_count += 1;
        self.stream.as_mut().map_or(Ok(()), |stream| stream.mark(piece % LANES))
    }

    /// Puts the first piece in the ring, and waits for that.
    ///
    /// # Safety
    /// The runs and the ring are alive, and nothing else uses the ring.
    pub unsafe fn load_first(mut self, cut: &Cut, ring: Region) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.queue(cut, ring, 0) }?;
        self.stream.as_ref().map_or(Ok(()), Stream::wait)
    }

    /// How many pieces are whole, given that `known` are. With `waits`, it is at least one more.
    fn finished_count(&self, mut known: usize, waits: bool) -> Result<usize> {
        let Some(stream) = &self.stream else { return Ok(self.queued_count) };
        if waits {
            stream.wait_for(known % LANES)?;
            known += 1;
        }
        while known < self.queued_count && stream.has_reached(known % LANES)? {
            known += 1;
        }
        Ok(known)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Every rank has folded its last slice. This one has not taken the last piece, nor so any if there is only one.
    AllFolded,
    AllTaken,
}

enum Step {
    Take,
    Fold,
    Load,
    Stop,
}

/// A rank's part in the fold, for one slice of a call. Its place is kept on the page.
pub struct Pipeline<'a> {
    /// First, so that they are waited for before the rings go.
    loader: Copier,
    taker: Option<Copier>,
    member: &'a Member,
    round: u64,
    cut: &'a Cut,
    runs: &'a Runs,
    weights: Option<&'a [f64]>,
    own_ring: Region,
    rings: Vec<Region>,
    results: Region,
    _mappings: Vec<Arc<Mapping>>,
}

type Counter = fn(&Progress) -> &AtomicU64;
const LOADED: Counter = |progress| &progress.loaded;
const FOLDED: Counter = |progress| &progress.folded;
const TAKEN: Counter = |progress| &progress.taken;

impl<'a> Pipeline<'a> {
    /// # Safety
    /// The copiers' runs and `own_ring` outlive it, and the taker's runs are ours to write.
    pub unsafe fn new(
        (member, round): (&'a Member, u64),
        (cut, runs): (&'a Cut, &'a Runs),
        own_ring: Region,
        SharedRings { rings, results, folding }: &'a SharedRings,
        (mut loader, mut taker): (Copier, Option<Copier>),
    ) -> Result<Self> {
        let mut mappings = member.slots.map_all(rings.iter().map(|at| &at.block), None)?;
        let takers_gpu = taker.as_ref().and_then(|taker| taker.stream.as_ref()).map(Stream::gpu);
        mappings.push(match member.slots.map(&results.block, takers_gpu, true) {
            // The driver copies from memory that can't be pinned too.
            Err(cause) if matches!(cause.status, Status::CudaError | Status::OutOfMemory) => {
                member.slots.map(&results.block, None, true)
            }
            mapping => mapping,
        }?);
        let region = |index: usize, at: &Location, size_bytes| {
            mappings[index].region().part(at.offset_bytes, size_bytes)?.on_host()
        };
        let (results, weights) =
            (region(rings.len(), results, cut.result_ring_bytes())?, folding.weights.as_deref());
        let rings = rings
            .iter()
            .enumerate()
            .map(|(rank, at)| region(rank, at, cut.ring_bytes()))
            .collect::<Result<_>>()?;

        let own = &member.row().turnout(round).progress.0;
        loader.queued_count = own.loaded.load(SeqCst) as usize;
        match &mut taker {
            Some(taker) => taker.queued_count = own.taken.load(SeqCst) as usize,
            None => member.advance(round, TAKEN, cut.piece_count()),
        }
        Ok(Self {
            loader,
            taker,
            member,
            round,
            cut,
            runs,
            weights,
            own_ring,
            rings,
            results,
            _mappings: mappings,
        })
    }

    fn count(&self, rank: usize, counter: Counter) -> usize {
        counter(&self.member.page().rows()[rank].turnout(self.round).progress.0).load(SeqCst) as usize
    }

    fn own(&self, counter: Counter) -> usize {
        self.count(self.member.rank, counter)
    }

    fn least(&self, counter: Counter) -> usize {
        (0..self.member.size).map(|rank| self.count(rank, counter)).min().unwrap_or(0)
    }

    /// What can be begun now.
    fn next_step(&self, goal: Goal) -> Option<Step> {
        let (count, all_folded, folded) = (self.cut.piece_count(), self.least(FOLDED), self.own(FOLDED));
        let has_reached = if goal == Goal::AllFolded { all_folded } else { self.own(TAKEN) } == count;
        let can_load = self.loader.queued_count < count.min(all_folded + LANES);
        Some(match &self.taker {
            _ if has_reached || self.member.is_called_off(self.round) => Step::Stop,
            Some(taker) if taker.queued_count < all_folded => Step::Take,
            // A GPU copies meanwhile. The CPU's piece is best loaded late, while the last is still in its cache.
            _ if can_load && self.loader.stream.is_some() => Step::Load,
            _ if folded < self.least(LOADED) && folded < self.least(TAKEN) + LANES => Step::Fold,
            _ if can_load => Step::Load,
            _ => return None,
        })
    }

    /// The ranks that hold this one up.
    fn laggards(&self) -> RankSet {
        let (count, all_folded, folded) = (self.cut.piece_count(), self.least(FOLDED), self.own(FOLDED));
        let lags = |&rank: &usize| {
            let blocks_fold = self.count(rank, LOADED) <= folded || self.count(rank, TAKEN) + LANES <= folded;
            (folded < count && blocks_fold) || (all_folded < count && self.count(rank, FOLDED) == all_folded)
        };
        (0..self.member.size).filter(|&rank| rank != self.member.rank).filter(lags).collect()
    }

    /// It also returns if the round is called off.
    pub fn run_to(&mut self, goal: Goal, timer: &mut Timer, activity: &'static str) -> Result<()> {
        loop {
            let step = match self.next_step(goal) {
                Some(step) => step,
                None if self.note_finished_copies(true)? => continue,
                None => {
                    self.member.wait_until(timer, activity, || self.next_step(goal), || self.laggards())?
                }
            };
            // SAFETY: the promise made to `new`. The counts show that no rank still uses the lane that is written,
            // and that the one which is read is whole.
            unsafe {
                match (step, &mut self.taker) {
                    (Step::Stop, _) => return Ok(()),
                    (Step::Load, _) => self.loader.queue(self.cut, self.own_ring, 0),
                    (Step::Fold, _) => self.fold(),
                    (Step::Take, Some(taker)) => taker.queue(self.cut, self.results, 1),
                    (Step::Take, None) => Err(error!(InternalError, "there is no target")),
                }
            }?;
            self.note_finished_copies(false)?;
            timer.note_progress();
        }
    }

    /// Says whether any copy was under way. With `waits`, one of them then has ended.
    fn note_finished_copies(&self, mut waits: bool) -> Result<bool> {
        let mut was_busy = false;
        for (copier, counter) in [(Some(&self.loader), LOADED), (self.taker.as_ref(), TAKEN)] {
            let known = self.own(counter);
            if let Some(copier) = copier.filter(|copier| copier.queued_count > known) {
                self.member.advance(
                    self.round,
                    counter,
                    copier.finished_count(known, std::mem::take(&mut waits))?,
                );
                was_busy = true;
            }
        }
        Ok(was_busy)
    }

    /// How many threads fold this rank's slice.
    fn thread_count(&self) -> usize {
        let size = self.member.size;
        match size < ENOUGH_RANKS && self.loader.stream.is_some() && self.cut.piece_count() > LANES {
            true => (processor_count().min(FOLDING_THREADS) / size).max(1),
            false => 1,
        }
    }

    /// # Safety
    /// The next piece is whole in every ring, and its lane of the results is free.
    unsafe fn fold(&self) -> Result<()> {
        let (cut, piece, size, mut stretches) = (self.cut, self.own(FOLDED), self.member.size, Vec::new());
        let thread_count = self.thread_count();
        let share_count = if thread_count > 1 { thread_count * SHARES_PER_THREAD } else { 1 };
        for (number, span) in cut.pieces[piece].iter().enumerate() {
            let ([element, result], count) = (cut.types[span.run], span.elements.len());
            // Short spans would otherwise all fall to the first rank.
            let (share, place) =
                (count.div_ceil(size).next_multiple_of(SLICE_ELEMENTS), (self.member.rank + number) % size);
            let slice = (place * share).min(count)..((place + 1) * share).min(count);
            let length = share.div_ceil(share_count).next_multiple_of(SLICE_ELEMENTS);
            for slice in slice.clone().step_by(length).map(|start| start..slice.end.min(start + length)) {
                stretches.push(Stretch {
                    run: span.run,
                    offset_bytes: cut.start_of(0, piece, span) + slice.start * element.size_bytes(),
                    element_count: slice.len(),
                    target: cut.locate(self.results, 1, piece, span)?.elements(result, slice)?,
                });
            }
        }
        let (runs, rings, weights) = (self.runs, &self.rings, self.weights);
        // SAFETY: the caller's promise, and no other rank or thread has these stretches.
        let fold = |stretches: &[Stretch]| unsafe { runs.fold(rings, weights, stretches) };
        if thread_count == 1 {
            fold(&stretches)?;
        } else {
            let shares = Vec::from_iter(stretches.chunks(stretches.len().div_ceil(share_count).max(1)));
            let failure = OnceLock::new();
            fanout::for_each("gpuferry-task", shares.len(), thread_count, &|index| {
                let _ = fold(shares[index]).map_err(|cause| failure.set(cause));
            });
            failure.into_inner().map_or(Ok(()), Err)?;
        }
        self.member.advance(self.round, FOLDED, piece + 1);
        Ok(())
    }
}

impl Member {
    /// Only the least count of all ranks lets anybody go on, so it rings only if that has grown.
    fn advance(&self, round: u64, counter: Counter, count: usize) {
        let of = |rank: usize| counter(&self.page().rows()[rank].turnout(round).progress.0);
        let before = of(self.rank).load(SeqCst);
        if count as u64 > before {
            of(self.rank).store(count as u64, SeqCst);
            if (0..self.size).all(|rank| of(rank).load(SeqCst) > before) {
                self.ring_all();
            }
        }
    }
}
