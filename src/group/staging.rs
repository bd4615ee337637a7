//! Making a rank's values ready for a round, where the other ranks can read them.

use std::collections::HashSet;

use super::agreement::Attempt;
use super::call::{Arguments, Call};
use super::member::Member;
use super::post::Staging;
use super::reach::{all_reach, all_reach_all};
use super::sliced::{Copier, Cut};
use super::value::{Operand, PackedCopy, Packer, Parcel, Runs, route_through_host};
use crate::memory::{Backing, Slot};
use crate::model::{BlockId, GPU_PART, Recipe, Result, Routes};

/// Up to this many bytes in all, each rank folds everything by itself, which saves waiting for the others twice.
const MAX_UNSLICED_BYTES: usize = 64 << 10;
const MAX_KNOWN_FOLDS: usize = 1024;

/// What a rank remembers of its earlier folds.
#[derive(Default)]
pub struct History {
    has_asked_for_gpus: bool,
    /// The block of each value that was folded on a GPU, and what tells its kernels.
    folded_on_gpu: HashSet<(BlockId, u64)>,
}

pub struct Staged {
    pub values: Vec<Parcel>,
    pub staging: Staging,
    pub is_cold: bool,
    pub routes: Routes,
    pub memory: StagedMemory,
}

#[derive(Default)]
pub struct StagedMemory {
    /// Those of the values, or the ring.
    pub inputs: Vec<Slot>,
    pub result_ring: Option<Slot>,
    pub pieces: Option<Pieces>,
}

/// A value that goes in pieces.
pub struct Pieces {
    pub runs: Runs,
    pub cut: Cut,
    pub copy: Option<PackedCopy>,
}

/// On return the caller's work on the values is done, and so is the last collective's copy.
pub fn stage(
    member: &Member,
    arguments: &Arguments,
    attempt: Attempt,
    history: &mut History,
) -> Result<Staged> {
    let Arguments { call, sources, target, options, recipe, .. } = arguments;
    // Waiting for that copy first would leave this call's to a later time slice.
    let is_behind = |it: &Operand| it.gpu().is_some_and(|gpu| member.is_last_copy_ahead_of(gpu, it.stream));
    if sources.is_empty() || !sources.iter().all(is_behind) {
        member.finish_last_copy()?;
    }
    member.declare_gpu(sources.iter().chain(target).find_map(Operand::gpu), options.routes)?;

    let readers = &member.page().rows()[call.receivers(member.size)];
    let staged = match (call, recipe) {
        (Call::Reduce { .. }, Some(recipe)) => {
            let source = &sources[0];
            let is_for_gpu = attempt <= Attempt::Second && source.gpu().is_some();
            let is_small = source.form().size_bytes()?.saturating_mul(member.size) <= MAX_UNSLICED_BYTES;
            if is_for_gpu && all_reach_all(readers, member.page()) {
                store_whole(member, arguments, |_, _| true).and_then(|staged| history.note(staged))
            } else if is_for_gpu && attempt == Attempt::First && !history.has_asked_for_gpus {
                history.has_asked_for_gpus = true;
                Ok(unstored(source, Staging::Undecided, Routes::NONE, StagedMemory::default()))
            } else if attempt == Attempt::WholeOnHost || is_small {
                store_whole(member, arguments, |_, _| false)
            } else {
                source.check_host_allowed(options.routes)?;
                store_first_piece(member, source, recipe)
            }
        }
        (Call::Scatter { .. }, _) => store_whole(member, arguments, |rank, it| {
            it.gpu().is_some_and(|gpu| all_reach(&readers[rank..=rank], gpu))
        }),
        _ => store_whole(member, arguments, |_, it| it.gpu().is_some_and(|gpu| all_reach(readers, gpu))),
    };
    member.finish_last_copy().and(staged)
}

impl History {
    fn note(&mut self, staged: Staged) -> Result<Staged> {
        if self.folded_on_gpu.len() >= MAX_KNOWN_FOLDS {
            self.folded_on_gpu.clear();
        }
        let Parcel { form, parts } = &staged.values[0];
        let (block, kernels) = (parts[GPU_PART].as_ref().map(|at| at.block.id), form.kernel_key()?);
        Ok(Staged {
            is_cold: block.is_some_and(|block| self.folded_on_gpu.insert((block, kernels))),
            ..staged
        })
    }
}

/// `may_stay` says of each value, by its index, whether its readers can reach its GPU.
fn store_whole(
    member: &Member,
    arguments: &Arguments,
    may_stay: impl Fn(usize, &Operand) -> bool,
) -> Result<Staged> {
    let mut packer = Packer::new(&member.slots, arguments.options.routes);
    let stored =
        arguments.sources.iter().enumerate().map(|(index, it)| packer.store(it, may_stay(index, it)));
    let (values, routes) = (stored.collect::<Result<_>>()?, packer.routes);
    let memory = StagedMemory { inputs: packer.finish()?, ..StagedMemory::default() };
    Ok(Staged { values, staging: Staging::Whole, is_cold: false, routes, memory })
}

fn store_first_piece(member: &Member, source: &Operand, recipe: &Recipe) -> Result<Staged> {
    let (form, slots, fence) = (source.form(), &member.slots, source.fence()?);
    let runs = Runs::new(&form, recipe)?;
    let cut = Cut::new(&runs);
    let ring = slots.take_on_host(source.gpu(), cut.ring_bytes())?;
    let result_ring =
        (member.rank == 0).then(|| slots.take(&Backing::Host, cut.result_ring_bytes())).transpose()?;
    let copy = PackedCopy::unless_dense(source, slots, &fence)?;
    let loader = Copier::new(source.gpu(), runs.in_source(source, copy.as_ref())?, &fence)?;
    // SAFETY: the views vouch for the source, and the ring is ours alone.
    unsafe { loader.load_first(&cut, ring.region()) }?;
    fence.wait()?;

    let (mut routes, sizes) = (Routes::NONE, form.part_bytes()?);
    (0..2).filter(|&part| sizes[part] > 0).for_each(|part| routes.add(route_through_host(part)));
    let staging =
        Staging::Pieces { ring: ring.location(), results: result_ring.as_ref().map(Slot::location) };
    let memory = StagedMemory { inputs: vec![ring], result_ring, pieces: Some(Pieces { runs, cut, copy }) };
    Ok(unstored(source, staging, routes, memory))
}

fn unstored(source: &Operand, staging: Staging, routes: Routes, memory: StagedMemory) -> Staged {
    let values = vec![Parcel { form: source.form(), parts: [None, None] }];
    Staged { values, staging, is_cold: false, routes, memory }
}
