//! What the posts for a round amount to. Every rank works it out alike, from the posts alone.

use super::call::Call;
use super::post::{Entry, Post, Staging};
use super::value::{Folding, Form, Item, Parcel};
use crate::model::{Arithmetic, GPU_PART, Location, Rank, Recipe, Result, bail, error};

/// A rank stages its value before it knows how the others have. If they differ, all try again with less choice.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Attempt {
    First,
    /// Every rank's GPU is known now.
    Second,
    OnHost,
    WholeOnHost,
}

impl Attempt {
    pub const ALL: [Self; 4] = [Self::First, Self::Second, Self::OnHost, Self::WholeOnHost];
}

/// What is left to do before the round is done.
pub enum Work {
    /// The results can be read from the parcels.
    Nothing,
    /// For each rank that gets the result, the rank that folds it on their GPU.
    FoldOnGpus(Vec<Option<usize>>),
    FoldSlices(Box<SharedRings>),
    Retry(Attempt),
}

pub struct SharedRings {
    /// Each rank's.
    pub rings: Vec<Location>,
    pub results: Location,
    pub folding: Folding,
}

pub struct Agreement {
    /// What this rank gets. A fold has its item on every rank.
    pub items: Vec<Item>,
    pub work: Work,
}

/// In a larger group, mapping every block in every rank costs more than it saves.
const MAX_REHEARSING_RANKS: usize = 16;
const MAX_REHEARSED_BYTES: usize = 256 << 20;

pub fn agree(posts: Vec<Post>, own_rank: usize, attempt: Attempt) -> Result<Agreement> {
    let accept = |(rank, post): (usize, Post)| post.map_err(|cause| cause.within(Rank(rank)));
    let mut entries = posts.into_iter().enumerate().map(accept).collect::<Result<Vec<_>>>()?;
    let (call, size) = (entries[0].terms.call, entries.len());
    if let Some(rank) = entries.iter().position(|entry| entry.terms.call != call) {
        bail!(Mismatch, "{} called {}, but {} called {call}", Rank(rank), entries[rank].terms.call, Rank(0));
    }
    let any_order = entries.iter().any(|entry| entry.terms.any_order);
    let parcels = Vec::from_iter(entries.iter_mut().flat_map(|entry| std::mem::take(&mut entry.values)));
    if parcels.len() != (0..size).map(|rank| call.source_count(rank, size)).sum::<usize>() {
        bail!(InternalError, "a rank has posted the wrong number of values");
    }
    let check_targets = |result_of: &dyn Fn(usize) -> Form| {
        let targets =
            entries.iter().enumerate().filter_map(|(rank, entry)| Some((rank, entry.target.as_ref()?)));
        targets.into_iter().try_for_each(|(rank, target)| {
            target
                .check_takes(&result_of(rank), entries[rank].terms.any_order)
                .map_err(|cause| cause.within(Rank(rank)))
        })
    };

    let mut work = Work::Nothing;
    let items = match call {
        Call::Barrier => Vec::new(),
        Call::Reduce { .. } => {
            let folding = agree_on_folding(&entries, &parcels[0].form)?;
            let item = Item::fold_of(parcels, &folding, any_order)?;
            work = way_to_fold(&entries, &item.parcels, folding, attempt)?;
            vec![item]
        }
        Call::Gather { axis: Some(axis), .. } => vec![Item::concatenation_of(parcels, axis, any_order)?],
        Call::Gather { axis: None, .. } if !call.receivers(size).contains(&own_rank) => Vec::new(),
        Call::Gather { axis: None, .. } => parcels
            .into_iter()
            .zip(0..)
            .map(|(parcel, rank)| Item::copy_of(parcel, rank))
            .collect::<Result<_>>()?,
        Call::Broadcast { root } => vec![Item::copy_of(parcels[0].clone(), root)?],
        Call::Scatter { root } => {
            check_targets(&|rank| parcels[rank].form.clone())?;
            return Ok(Agreement { items: vec![Item::copy_of(parcels[own_rank].clone(), root)?], work });
        }
    };
    items.first().map_or(Ok(()), |item| check_targets(&|_| item.result.clone()))?;
    Ok(Agreement { items, work })
}

/// Whether integers saturate, and whether min and max leave out NaN, are habits of a language. So the first rank
/// decides them. `form` is that of its value.
fn agree_on_folding(entries: &[Entry], form: &Form) -> Result<Folding> {
    let is_weighted = entries[0].terms.weight.is_some();
    if let Some(rank) = entries.iter().position(|entry| entry.terms.weight.is_some() != is_weighted) {
        let [with, without] = if is_weighted { [0, rank] } else { [rank, 0] }.map(Rank);
        bail!(Mismatch, "{with} gave a weight, but {without} gave none");
    }
    let arithmetic_of = |entry: &Entry| {
        entry.terms.arithmetic.ok_or_else(|| error!(InternalError, "a fold has no arithmetic"))
    };
    let first = arithmetic_of(&entries[0])?;
    let recipe_of = |entry: &Entry| {
        let arithmetic =
            Arithmetic { saturate: first.saturate, omit_nan: first.omit_nan, ..arithmetic_of(entry)? };
        Recipe::new(arithmetic, entry.operations.as_ref().map(Form::outline), is_weighted)
    };
    let recipe = recipe_of(&entries[0])?;
    for (rank, entry) in entries.iter().enumerate() {
        // The same operations can be named in another order.
        if arithmetic_of(entry)?.extension != first.extension {
            let [own, firsts] = [&recipe_of(entry)?, &recipe].map(|recipe| Folding::rules(recipe, form));
            let (own, firsts) = (own.map_err(|cause| cause.within(Rank(rank)))?, firsts?);
            if let Some(array) = (0..own.len()).find(|&array| own[array] != firsts[array]) {
                let [own, firsts] = [own[array], firsts[array]].map(|rule| {
                    format!(
                        "a {} of {} elements{}",
                        rule.op,
                        rule.result,
                        if rule.omit_nan { " without NaN" } else { "" }
                    )
                });
                let (cause, structure) = (
                    error!(Mismatch, "{} asks for {own}, but {} for {firsts}", Rank(rank), Rank(0)),
                    form.outline().structure,
                );
                return Err(structure.at(structure.array_node(array), cause));
            }
        }
    }
    Ok(Folding { recipe, weights: entries.iter().map(|entry| entry.terms.weight).collect() })
}

fn way_to_fold(entries: &[Entry], parcels: &[Parcel], folding: Folding, attempt: Attempt) -> Result<Work> {
    let stagings = entries.iter().map(|entry| &entry.terms.staging);
    let on_gpu_count = parcels.iter().filter(|parcel| parcel.gpu().is_some()).count();
    if on_gpu_count == 0 && stagings.clone().all(|staging| matches!(staging, Staging::Whole)) {
        return Ok(Work::Nothing);
    }
    if on_gpu_count == parcels.len() {
        return folders(entries, parcels).map(Work::FoldOnGpus);
    }
    let ring = |staging: &Staging| {
        if let Staging::Pieces { ring, .. } = staging { Some(ring.clone()) } else { None }
    };
    if let Some(rings) = stagings.clone().map(ring).collect()
        && let Staging::Pieces { results: Some(results), .. } = &entries[0].terms.staging
        && parcels.iter().all(|parcel| parcel.form.lies_as(&parcels[0].form))
    {
        return Ok(Work::FoldSlices(Box::new(SharedRings { rings, results: results.clone(), folding })));
    }
    let are_on_host =
        on_gpu_count == 0 && !stagings.clone().any(|staging| matches!(staging, Staging::Undecided));
    let has_gpu = |parcel: &Parcel| parcel.form.part_bytes().is_ok_and(|sizes| sizes[GPU_PART] > 0);
    Ok(Work::Retry(match attempt {
        Attempt::First if !are_on_host && parcels.iter().all(has_gpu) => Attempt::Second,
        Attempt::First | Attempt::Second if !are_on_host => Attempt::OnHost,
        Attempt::WholeOnHost => bail!(InternalError, "the ranks can't agree on a way to fold"),
        _ => Attempt::WholeOnHost,
    }))
}

/// The last to arrive on a GPU still has its time slice. Any rank can be that one, so the first time they all fold,
/// which maps the blocks and loads the kernels in each.
fn folders(entries: &[Entry], parcels: &[Parcel]) -> Result<Vec<Option<usize>>> {
    let (size, receivers) = (entries.len(), entries[0].terms.call.receivers(entries.len()));
    let is_rehearsal = entries.iter().any(|entry| entry.terms.is_cold)
        && size <= MAX_REHEARSING_RANKS
        && parcels[0].form.size_bytes()? <= MAX_REHEARSED_BYTES;
    let mut last_arrivals = Vec::<usize>::new();
    for (rank, parcel) in parcels.iter().enumerate() {
        match last_arrivals.iter_mut().find(|other| parcels[**other].gpu() == parcel.gpu()) {
            Some(other) if entries[*other].terms.arrival < entries[rank].terms.arrival => *other = rank,
            Some(_) => {}
            None => last_arrivals.push(rank),
        }
    }
    let folder_of = |rank: usize| match is_rehearsal {
        true => Some(rank),
        false => last_arrivals.iter().copied().find(|&other| parcels[other].gpu() == parcels[rank].gpu()),
    };
    Ok((0..size).map(|rank| folder_of(rank).filter(|_| receivers.contains(&rank))).collect())
}
