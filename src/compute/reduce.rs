//! A reduction: the left fold over the sources, in their order.

use std::ops::Range;

use super::run::run_task;
use super::task::{FoldTask, MAX_OPERANDS, Operand, Output};
use crate::memory::{Region, Scratch};
use crate::model::{Arithmetic, Fold, Layout, Namer, Op, Result, Routes, Type, bail, common_type};
use crate::transfer::{PIECE_ALIGNMENT_BYTES, Processor, Sources, Want};

/// The most scratch memory that a reduction takes for its accumulators.
pub(super) const CARRY_BYTES: usize = 16 << 20;

pub struct Reduction {
    pub result: Layout,
    fold: Fold,
    element: Type,
    source_types: Vec<Type>,
    ending: Ending,
}

#[derive(Clone, Copy)]
enum Ending {
    /// The target takes finished elements, which stand for `source_count` arrays.
    Finish { source_count: u64 },
    /// The same, but the sources were already accumulators, which `fold` must round to half floats.
    Narrow { source_count: u64, fold: Fold },
    /// The target is a partial. It takes accumulators, which continue those of `carry`. That may be the target.
    Partial { carry: Option<Region> },
}

impl Reduction {
    /// There is at least one source.
    pub fn new(arithmetic: Arithmetic, sources: &[&Layout], name: Namer) -> Result<Self> {
        let numbered = Vec::from_iter(sources.iter().copied().enumerate());
        let element = common_type(&numbered, name, Layout::same_shape)?;
        let fold = arithmetic.fold(element)?;
        let (result, source_types) = (sources[0].with_element(fold.result())?, element_types(sources));
        Ok(Self {
            result,
            fold,
            element,
            source_types,
            ending: Ending::Finish { source_count: sources.len() as u64 },
        })
    }

    /// Folds one source into a total's partial, which is the target and the `result`.
    /// `carry` holds the partial so far.
    pub fn into_partial(arithmetic: Arithmetic, source: &Layout, carry: Option<Region>) -> Result<Self> {
        let (element, fold) = (source.element(), arithmetic.fold(source.element())?);
        let result = source.with_element(fold.accumulator())?;
        Ok(Self { result, fold, element, source_types: vec![element], ending: Ending::Partial { carry } })
    }

    /// The same fold into a new partial, and the layout in which its sources meet.
    pub fn unfinished(self) -> Result<(Self, Layout)> {
        let met = self.result.with_element(self.element)?;
        let result = self.result.with_element(self.fold.accumulator())?;
        Ok((Self { result, ending: Ending::Partial { carry: None }, ..self }, met))
    }

    /// Combines the partials that `source_count` additions like `addition` were folded into.
    pub fn of_partials(
        arithmetic: Arithmetic,
        addition: &Layout,
        partials: &[&Layout],
        source_count: u64,
    ) -> Result<Self> {
        let whole = arithmetic.fold(addition.element())?;
        let (element, result) = (whole.accumulator(), arithmetic.result(addition)?);
        if !partials.iter().all(|partial| [element, element.part()].contains(&partial.element())) {
            bail!(InternalError, "a partial does not have the type of its total");
        }
        let ending = match whole.result() == element {
            true => Ending::Finish { source_count },
            false => Ending::Narrow { source_count, fold: whole },
        };
        Ok(Self {
            result,
            fold: arithmetic.fold(element)?,
            element,
            source_types: element_types(partials),
            ending,
        })
    }

    /// Whether it starts a partial whose bytes are those of its one source.
    pub fn only_copies(&self) -> bool {
        // A logical's bytes are made 0 or 1.
        let keeps_bytes = self.source_types == [self.result.element()] && self.element != Type::Bool;
        keeps_bytes && matches!(self.ending, Ending::Partial { carry: None })
    }

    /// The layout of the fold's running values.
    pub fn accumulators(&self) -> Result<Layout> {
        self.result.with_element(self.fold.accumulator())
    }

    /// Folds some of the sources into accumulators, which are the target and continue the fold in `carry`.
    pub fn part(&self, sources: &[usize], carry: Option<Region>) -> Result<Self> {
        let source_types = sources.iter().map(|&source| self.source_types[source]).collect();
        Ok(Self { result: self.accumulators()?, source_types, ending: Ending::Partial { carry }, ..*self })
    }

    /// Makes the result from the accumulators that all the parts were folded into, and waits for that.
    ///
    /// # Safety
    /// Both are alive, aligned and apart, and `target` is ours to write.
    pub unsafe fn finish(&self, processor: &Processor, carry: Region, target: Region) -> Result<()> {
        let output = Output::Result { region: target, source_count: self.source_types.len() as u64 };
        let element_count = self.result.element_count();
        let task = FoldTask { fold: self.fold, carry: Some(carry), operands: &[], output, element_count };
        // SAFETY: the caller's promise.
        unsafe { run_task(processor, &task) }?;
        processor.wait()
    }

    /// `sources` are those that it was made for, and not empty.
    ///
    /// # Safety
    /// `target` is alive, aligned for the result and ours to write, and overlaps no source. Any carry is alive.
    pub unsafe fn run(&self, sources: Sources, target: Region) -> Result<Routes> {
        let (count, elements) = (self.source_types.len(), self.result.element_count());
        let whole_lane_bytes = sources.prefers_whole_lanes().then(|| sources.lane_bytes());
        let size_bytes = elements * self.element.size_bytes();
        let batches =
            batches(count, MAX_OPERANDS, size_bytes, whole_lane_bytes, |at| sources.prefetcher_of(at));

        // Between batches the accumulators lie in the target, unless they are wider than its elements.
        let accumulator_bytes = self.fold.accumulator().size_bytes();
        let needs_scratch = self.fold.accumulator() != self.result.element()
            && (batches.len() > 1 || matches!(self.ending, Ending::Narrow { .. }));
        let mut chunk = if needs_scratch { elements.min(CARRY_BYTES / accumulator_bytes) } else { elements };
        let prefetched = |batch: &Range<usize>| batch.clone().filter(|&at| sources.is_prefetched(at)).count();
        let most_prefetched = batches.iter().map(prefetched).max();
        if let Some(spans) =
            (sources.lane_bytes() / PIECE_ALIGNMENT_BYTES).checked_div(most_prefetched.unwrap_or(0))
        {
            chunk = chunk.min(spans * PIECE_ALIGNMENT_BYTES / self.element.size_bytes());
        }
        let scratch = needs_scratch
            .then(|| Scratch::private(sources.processor.gpu(), chunk * accumulator_bytes))
            .transpose()?;

        let chunks = (0..elements).step_by(chunk).flat_map(|start| {
            let length = chunk.min(elements - start);
            batches.iter().cloned().map(move |batch| {
                let wants = batch.clone().map(|source| {
                    let size = self.source_types[source].size_bytes();
                    Want { source, offset_bytes: start * size, size_bytes: length * size }
                });
                (wants.collect(), (batch, start..start + length))
            })
        });
        sources.run(chunks, |processor, (batch, indices), regions| {
            let (element_count, region) =
                (indices.len(), target.elements(self.result.element(), indices.clone())?);
            let running = scratch.as_ref().map_or(region, Scratch::region);
            let carry = match self.ending {
                _ if batch.start > 0 => Some(running),
                Ending::Partial { carry: Some(carry) } => {
                    Some(carry.elements(self.fold.accumulator(), indices)?)
                }
                _ => None,
            };
            let operands = regions.iter().zip(&self.source_types[batch.clone()]);
            let operands = &Vec::from_iter(
                operands.map(|(&region, &own)| Operand { region, real: own != self.element }),
            );
            let task =
                FoldTask { fold: self.fold, carry, operands, output: Output::Carry(running), element_count };
            // SAFETY: the caller's promise, and `run` waits for the tasks while the sources and the scratch live.
            let run = |task| unsafe { run_task(processor, &task) };
            match self.ending {
                Ending::Finish { source_count } if batch.end == count => {
                    run(FoldTask { output: Output::Result { region, source_count }, ..task })
                }
                Ending::Narrow { source_count, fold } if batch.end == count => {
                    let output = Output::Result { region, source_count };
                    run(task)?;
                    run(FoldTask { fold, carry: Some(running), operands: &[], output, element_count })
                }
                _ => run(task),
            }
        })
    }
}

/// Which of `count` sources are folded in one task, which takes up to `most`. None is larger than `size_bytes`.
/// `whole_lane_bytes` is the size of a lane, if the sources prefer whole ones.
pub(super) fn batches(
    count: usize,
    most: usize,
    size_bytes: usize,
    whole_lane_bytes: Option<usize>,
    prefetcher_of: impl Fn(usize) -> Option<usize>,
) -> Vec<Range<usize>> {
    // For each prefetcher, so that all their GPUs still work at once.
    let most_prefetched = whole_lane_bytes
        .map_or(most, |lane_bytes| (lane_bytes / size_bytes.next_multiple_of(PIECE_ALIGNMENT_BYTES)).max(1));
    let (mut batches, mut start, mut prefetchers) = (Vec::new(), 0, Vec::new());
    for source in 0..count {
        let own = prefetcher_of(source);
        let is_full = |own| prefetchers.iter().filter(|&&other| other == own).count() == most_prefetched;
        if source - start == most || own.is_some_and(is_full) {
            batches.push(start..source);
            start = source;
            prefetchers.clear();
        }
        prefetchers.extend(own);
    }
    batches.push(start..count);
    batches
}

fn element_types(sources: &[&Layout]) -> Vec<Type> {
    sources.iter().map(|source| source.element()).collect()
}

/// Copies whole 32-bit words with a fold's kernel, which loads them as any reduction would, and waits for that.
///
/// # Safety
/// Both are alive, aligned and apart, and `target` is ours to write.
pub unsafe fn copy_by_folding(processor: &Processor, target: Region, source: Region) -> Result<()> {
    let task = FoldTask {
        fold: Arithmetic { op: Op::Sum, saturate: false, omit_nan: false, extension: None }
            .fold(Type::U32)?,
        carry: None,
        operands: &[Operand { region: source, real: false }],
        output: Output::Carry(target),
        element_count: source.size_bytes() / size_of::<u32>(),
    };
    // SAFETY: the caller's promise.
    unsafe { run_task(processor, &task) }?;
    processor.wait()
}
