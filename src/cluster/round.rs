//! One reduction across the ranks.
//!
//! Each rank folds its own keys into a partial, and the ranks vote on what they have. They combine the partials,
//! and vote again on whether all went well. Between two votes, a rank that fails still does its part of every
//! transfer and keeps its error for the next vote: leaving early would strand the others.

use std::ops::Range;

use super::clock::{Deadline, pause};
use super::communicator::{Communicator, Parcel, Room};
use super::plan::{Plan, Proposal};
use super::vote;
use super::vote::Vote;
use crate::compute::{Inputs, Reduction};
use crate::cuda::Fence;
use crate::ipc::patience::Patience;
use crate::memory::Region;
use crate::model::{
    Array, Error, Key, Layout, Op, Options, Place, Result, Routes, Status, Ticket, Type, Wait, bail,
};
use crate::session::{Finder, HeldInputs, SessionHandle};
use crate::transfer::Sources;

/// How long a rank waits for its names before it tells the others that it is still waiting.
const NAME_SLICE_MS: u64 = 20;

/// What one rank asks for.
pub struct ClusterRequest {
    pub space: SessionHandle,
    pub op: Op,
    pub keys: Vec<Key>,
    /// `None`: every rank gets the result.
    pub root: Option<usize>,
    /// Of the caller's target, if that is known yet.
    pub target: Option<Layout>,
    pub options: Options,
}

/// A reduction that succeeded on every rank.
pub struct Reduced {
    /// In the cluster's memory. Its address means nothing unless the rank `has_result`.
    pub result: Array,
    pub has_result: bool,
    pub came_from_gpu: bool,
    pub routes: Routes,
    pub space: SessionHandle,
    pub to_release: Vec<Ticket>,
}

/// What a rank has done on its own.
struct Share {
    proposal: Proposal,
    routes: Routes,
    tickets: Vec<Ticket>,
}

pub async fn run(
    communicator: &mut Communicator,
    request: Result<ClusterRequest>,
    deadline: Deadline,
) -> Result<Reduced> {
    let mut share = None;
    let proposals = loop {
        let vote = match &request {
            Ok(request) => propose(communicator, request, &mut share, deadline),
            Err(cause) => Vote::Failed(cause.clone()),
        };
        match vote::hold(communicator, vote, deadline).await? {
            Some(proposals) => break proposals,
            None => pause().await,
        }
    };
    let (request, share) = (request?, share.expect("every rank was ready"));
    let plan = Plan::new(&proposals)?;
    if !plan.is_uniform() {
        let reserved = reserve(communicator, &plan);
        vote::confirm(communicator, reserved, deadline).await?;
    }
    let (room, folded) = match plan.suits_nccl() {
        _ if plan.layout.is_empty() => (Room::Partial, Ok(())),
        true => add_with_nccl(communicator, &plan, deadline).await?,
        false => fold_in_slices(communicator, &plan, deadline).await?,
    };
    let has_result = plan.gives_result_to(communicator.rank);
    let target = request.target.as_ref().filter(|_| has_result);
    let outcome =
        folded.and(target.map_or(Ok(()), |target| {
            target.check_takes(&plan.result, request.options.any_order, "the result")
        }));
    vote::confirm(communicator, outcome, deadline).await?;
    let place = Place::Gpu(communicator.gpu().device().ordinal);
    Ok(Reduced {
        result: Array { address: communicator.region(room).address(), place, layout: plan.result },
        has_result,
        came_from_gpu: plan.came_from_gpu,
        routes: share.routes,
        space: request.space,
        to_release: if request.options.release { share.tickets } else { Vec::new() },
    })
}

/// Makes the rank's share unless it has one, and says how that went.
fn propose(
    communicator: &mut Communicator,
    request: &ClusterRequest,
    share: &mut Option<Share>,
    deadline: Deadline,
) -> Vote<Proposal> {
    // A paused keeper must not keep this rank from the vote, nor its caller from Ctrl-C.
    let patience = Patience { deadline: deadline.instant(), ..Patience::BRIEF };
    match share.take().map_or_else(|| patience.during(|| fold_keys(communicator, request)), Ok) {
        Err(Error { status: Status::Pending, .. }) => {
            Vote::Waiting("its keeper, which may be paused, did not answer".into())
        }
        Ok(made) => Vote::Ready(share.insert(made).proposal.clone()),
        Err(Error { status: Status::Timeout, message, .. }) => {
            Vote::Waiting(message.trim_end_matches(&format!(" within {NAME_SLICE_MS} ms")).into())
        }
        Err(cause) => Vote::Failed(cause),
    }
}

fn fold_keys(communicator: &mut Communicator, request: &ClusterRequest) -> Result<Share> {
    let ClusterRequest { space, op, keys, root, options, .. } = request;
    let (gpu, size) = (communicator.gpu().clone(), communicator.size);
    if let Some(root) = root.filter(|&root| root >= size) {
        bail!(InvalidArgument, "the root is {root}, but the ranks are 0 to {}", size - 1);
    }
    let (arithmetic, key_count) = (options.arithmetic(*op), keys.len() as u64);
    let mut proposal = Proposal { arithmetic, root: *root, layout: None, key_count, came_from_gpu: false };
    if keys.is_empty() {
        return Ok(Share { proposal, routes: Routes::NONE, tickets: Vec::new() });
    }
    let wait = if options.wait == Wait::Never { Wait::Never } else { Wait::Milliseconds(NAME_SLICE_MS) };
    let fence = &Fence::default();
    let mut hold = Finder::new(space.get()?, &Options { wait, ..*options }, None).hold_arrays(keys)?;
    if let Some(index) = hold.exports.iter().position(|(_, export)| export.tree.is_some()) {
        bail!(Mismatch, "{} is a tree, but a cluster reduces only arrays", hold.label(index));
    }
    let (reduction, layout) =
        Reduction::new(arithmetic, &hold.layouts(), &|at| hold.label(at))?.unfinished()?;
    (proposal.layout, proposal.came_from_gpu) = (Some(layout), hold.any_came_from_gpu());
    // Most often the other ranks have the same, and the memory then needs no vote of its own.
    reserve(communicator, &Plan::new(&vec![proposal.clone(); size])?)?;
    let mut routes = Routes::NONE;
    if !reduction.result.is_empty() {
        let inputs =
            HeldInputs { hold: &hold, gpu: Some(&gpu), allowed: options.routes, may_pin: true, fence };
        // SAFETY: the room is this rank's own, and no export lies in it.
        routes = unsafe {
            reduction.run(inputs.open(&Vec::from_iter(0..keys.len()))?, communicator.region(Room::Partial))
        }?;
    }
    // They are released only once every rank has succeeded.
    hold.commit(false, None)?;
    let tickets = hold.exports.iter().map(|(serial, _)| hold.session.ticket(*serial)).collect();
    Ok(Share { proposal, routes, tickets })
}

/// A partial's size depends only on its own rank, so a second call keeps it.
fn reserve(communicator: &mut Communicator, plan: &Plan) -> Result<()> {
    let bytes = |count: usize, element: Type| count.saturating_mul(element.size_bytes());
    let own = plan.partials[communicator.rank];
    communicator.reserve(Room::Partial, own.map_or(0, |own| bytes(plan.layout.element_count(), own)))?;
    let inbox_bytes = match plan.suits_nccl() {
        true if plan.needs_finishing() && plan.gives_result_to(communicator.rank) => plan.result.size_bytes(),
        true => 0,
        false => bytes(plan.longest_slice() * communicator.size, plan.accumulator),
    };
    communicator.reserve(Room::Inbox, inbox_bytes)?;
    communicator.reserve(Room::Result, if plan.is_uniform() { 0 } else { plan.result.size_bytes() })
}

/// Where the result lies, and whether this rank's own work succeeded.
type Combined = (Room, Result<()>);

async fn add_with_nccl(communicator: &mut Communicator, plan: &Plan, deadline: Deadline) -> Result<Combined> {
    let (count, part) = (plan.layout.element_count(), plan.accumulator.part());
    let part_count = count * if plan.accumulator.is_complex() { 2 } else { 1 };
    // SAFETY: the plan is uniform, so each rank's partial has so many parts.
    unsafe { communicator.add(part, part_count, plan.root, deadline) }.await?;
    if !plan.needs_finishing() || !plan.gives_result_to(communicator.rank) {
        return Ok((Room::Partial, Ok(())));
    }
    let sum = [(plan.accumulator, communicator.region(Room::Partial))];
    // SAFETY: the inbox was reserved for the result.
    Ok((Room::Inbox, unsafe { fold(communicator, plan, &sum, count, communicator.region(Room::Inbox)) }))
}

/// Each rank gets one slice of every partial, folds those in the order of the ranks, and hands out what it has
/// made. That moves as many bytes as a ring does, and keeps every rule of a reduction.
async fn fold_in_slices(
    communicator: &mut Communicator,
    plan: &Plan,
    deadline: Deadline,
) -> Result<Combined> {
    let (own_rank, ranks) = (communicator.rank, 0..communicator.size);
    // By then the partial has been sent, and it is at least as large as the result.
    let room = if plan.is_uniform() { Room::Partial } else { Room::Result };
    let [partial, inbox, result] = [Room::Partial, Room::Inbox, room].map(|room| communicator.region(room));
    let parcel = |peer: usize, room: Region, element: Type, slice: Range<usize>| {
        room.elements(element, slice).map(|region| Parcel { peer, region })
    };

    let own_slice = plan.slice(own_rank);
    let send = |peer| Some(parcel(peer, partial, plan.partials[own_rank]?, plan.slice(peer)));
    let receive = |peer: usize| {
        let element = plan.partials[peer]?;
        let pigeonhole = inbox.skip(peer * plan.longest_slice() * plan.accumulator.size_bytes());
        Some(pigeonhole.and_then(|pigeonhole| parcel(peer, pigeonhole, element, 0..own_slice.len())))
    };
    let sent = ranks.clone().filter_map(send).collect::<Result<Vec<_>>>()?;
    let received = ranks.clone().filter_map(receive).collect::<Result<Vec<_>>>()?;
    // SAFETY: every rank cuts the slices from the same plan.
    unsafe { communicator.exchange(&sent, &received, deadline) }.await?;

    let finished = |peer, rank| parcel(peer, result, plan.result.element(), plan.slice(rank));
    let slices = Vec::from_iter(
        received.iter().filter_map(|parcel| Some((plan.partials[parcel.peer]?, parcel.region))),
    );
    let target = finished(own_rank, own_rank)?.region;
    // SAFETY: the slices have just arrived in the inbox, and the target lies in another room.
    let folded = unsafe { fold(communicator, plan, &slices, own_slice.len(), target) };

    let others = ranks.filter(|&peer| peer != own_rank);
    let takers = others.clone().filter(|&peer| plan.gives_result_to(peer));
    let sent = takers.map(|peer| finished(peer, own_rank)).collect::<Result<Vec<_>>>()?;
    let givers = others.filter(|_| plan.gives_result_to(own_rank));
    let received = givers.map(|peer| finished(peer, peer)).collect::<Result<Vec<_>>>()?;
    // SAFETY: as for the first exchange.
    unsafe { communicator.exchange(&sent, &received, deadline) }.await?;
    Ok((room, folded))
}

/// Folds accumulators, each run given by its type and region, into finished elements.
///
/// # Safety
/// The target is ours to write, and overlaps no run.
unsafe fn fold(
    communicator: &Communicator,
    plan: &Plan,
    runs: &[(Type, Region)],
    count: usize,
    target: Region,
) -> Result<()> {
    if count == 0 {
        return Ok(());
    }
    let flat = |element| Layout::new(element, plan.layout.order(), vec![count as u64]);
    let layouts = runs.iter().map(|&(element, _)| flat(element)).collect::<Result<Vec<_>>>()?;
    let (like, partials) = (flat(plan.layout.element())?, Vec::from_iter(&layouts));
    let reduction = Reduction::of_partials(plan.arithmetic, &like, &partials, plan.key_count)?;
    let sources = Sources::in_place(Some(communicator.gpu()), runs.iter().map(|&(_, region)| region))?;
    // SAFETY: the caller's promise.
    unsafe { reduction.run(sources, target) }.map(drop)
}
