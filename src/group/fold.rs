//! A rank's part in a fold, between the agreement and the verdict. Each way can be taken up again after a pause.
//!
//! On one GPU, or on GPUs whose peer route passed its test, the last rank to arrive on each GPU folds there, and no
//! byte touches the host. Anywhere else the ranks fold slices on the CPUs, in pieces of 4 MiB. But each folds
//! everything if the values have up to 64 KiB in all, or are trees whose leaves differ among the ranks in order or
//! type. Only folds go in pieces: any other value lies whole in shared memory while it travels.

use std::sync::atomic::Ordering::SeqCst;

use super::agreement::{Attempt, SharedRings};
use super::call::Arguments;
use super::fill::fill_parts;
use super::member::Member;
use super::page::Turnout;
use super::sliced::{Copier, Goal, Pipeline};
use super::staging::{Pieces, StagedMemory};
use super::value::{Item, Operand, Parts, Room, Runs};
use super::verdict::Verdict;
use super::wait::Timer;
use crate::cuda::{Fence, Gpu};
use crate::memory::{Backing, Recheck};
use crate::model::{GPU_PART, HOST_PART, RankSet, Result, Routes, Status, bail, error};

/// What a rank has for one attempt at a round.
#[derive(Default)]
pub struct Holdings {
    pub staged: StagedMemory,
    /// The fold that it made, or the pieces that it took.
    pub result: Option<Room>,
    /// Whether pieces go straight to the target, once that is known.
    writes_pieces: Option<bool>,
    pub routes: Option<Routes>,
    /// Whether it knows that the round is done.
    pub is_done: bool,
    /// It has done what others wait for, and has yet to wake them.
    pub owes_ring: bool,
}

impl Holdings {
    pub fn new(staged: StagedMemory, routes: Routes) -> Self {
        Self { staged, routes: Some(routes), ..Self::default() }
    }

    pub fn ring_if_owed(&mut self, member: &Member) {
        if std::mem::take(&mut self.owes_ring) {
            member.ring_all();
        }
    }

    /// Whether the target can have been written before the verdict.
    pub fn may_have_written(&self) -> bool {
        self.writes_pieces == Some(true)
            && self.staged.pieces.as_ref().is_some_and(|it| it.cut.piece_count() > 1)
    }
}

pub enum Folded {
    CalledOff,
    /// The rank has its result already, or gets none.
    Delivered,
    At(Parts),
}

pub struct Folder<'a> {
    pub member: &'a Member,
    pub round: u64,
    pub timer: &'a mut Timer,
    pub holdings: &'a mut Holdings,
    pub arguments: &'a Arguments,
    pub item: &'a Item,
}

impl Folder<'_> {
    /// Says whether that is the verdict.
    fn propose_done(member: &Member, round: u64, is_done: &mut bool) -> bool {
        *is_done = member.decide(round, Verdict::Done) == Verdict::Done;
        *is_done
    }

    /// For each rank that gets the result, `folders` has the rank that makes it.
    pub fn on_gpus(mut self, folders: &[Option<usize>]) -> Result<Folded> {
        let (member, round, arguments) = (self.member, self.round, self.arguments);
        let gpu = arguments.sources[0]
            .gpu()
            .ok_or_else(|| error!(InvalidArgument, "the value has left its GPU"))?;
        let (at_work, turnout) = (RankSet::from_iter(folders.iter().flatten().copied()), |rank: usize| {
            member.page().rows()[rank].turnout(round)
        });
        let is_awaited =
            |rank, turnout: &Turnout| at_work.contains(rank) && turnout.progress.0.folded.load(SeqCst) == 0;
        // The only folder lets the others sleep, since they can do nothing yet. Woken early, they would also ask
        // for the GPU before it does, and its time slice would be lost.
        let folds_alone = at_work.iter().eq([member.rank]);
        if !folds_alone {
            self.holdings.ring_if_owed(member);
        }
        if is_awaited(member.rank, turnout(member.rank)) {
            match self.fold_on(gpu) {
                Err(cause) if matches!(cause.status, Status::NoRoute | Status::OutOfMemory) => {
                    log::info!("a group folds on the host instead: {cause}");
                    member.reach.declare_anew(member.row(), gpu, arguments.options.routes)?;
                    member.decide(round, Verdict::Retry(Attempt::OnHost));
                    return Ok(Folded::CalledOff);
                }
                folded => folded?,
            }
            turnout(member.rank).progress.0.folded.store(1, SeqCst);
            if folds_alone {
                self.holdings.owes_ring = true;
            } else if !at_work.iter().any(|rank| is_awaited(rank, turnout(rank))) {
                member.ring_all();
            }
        }
        let goes_on = member.await_ranks(round, self.timer, arguments.call.name(), is_awaited)?;
        if !(goes_on && Self::propose_done(member, round, &mut self.holdings.is_done)) {
            return Ok(Folded::CalledOff);
        }

        let result_of = |rank| turnout(rank).result.read::<Parts>();
        // After a rehearsal, any rank's result can be read without mapping its block first.
        if folders.iter().enumerate().all(|(rank, folder)| *folder == Some(rank)) {
            let results = (0..member.size).filter_map(|rank| result_of(rank).ok()?[GPU_PART].take());
            let blocks =
                Vec::from_iter(results.map(|at| at.block).filter(|it| it.gpu() == Some(gpu.device().id)));
            let mappings = member.slots.map_all(blocks.iter(), Some(gpu)).unwrap_or_default();
            let _ =
                mappings.iter().try_for_each(|mapping| mapping.check_not_purged(gpu, Recheck::AfterReset));
        }
        folders[member.rank].map_or(Ok(Folded::Delivered), |folder| result_of(folder).map(Folded::At))
    }

    fn fold_on(&mut self, gpu: &Gpu) -> Result<()> {
        let (member, sizes) = (self.member, self.item.result.part_bytes()?);
        let take = |part: usize, backing| {
            (sizes[part] > 0).then(|| member.slots.take(&backing, sizes[part])).transpose()
        };
        let room = Room([take(HOST_PART, Backing::Host)?, take(GPU_PART, Backing::Vmm(gpu.clone()))?]);
        // SAFETY: the slots are ours alone.
        let routes = unsafe { fill_parts(member, self.item, gpu, room.regions()) }?;
        if !member.row().turnout(self.round).result.write(&room.parts()) {
            bail!(InternalError, "a letter has no room for two locations");
        }
        self.holdings.result = Some(room);
        self.holdings.routes.iter_mut().for_each(|own| *own |= routes);
        Ok(())
    }

    pub fn in_slices(self, shared: &SharedRings) -> Result<Folded> {
        let Self { member, round, timer, holdings, arguments, item } = self;
        let Holdings { staged, result, writes_pieces, is_done, .. } = holdings;
        let Pieces { runs: own_runs, cut, copy } = staged.pieces.as_ref().expect("it staged a piece");
        let (source, activity) = (&arguments.sources[0], arguments.call.name());
        if !source.form().lies_as(&item.parcels[member.rank].form) {
            bail!(InvalidArgument, "the call was resumed with another value");
        }
        let sources = own_runs.in_source(source, copy.as_ref())?;
        // They have the agreed arithmetic, and the result's numbers for its arrays.
        let runs = Runs::new(&item.parcels[0].form, &shared.folding.recipe)?;
        let targets = arguments.target.as_ref().map(|target| runs.in_target(item, target, &sources));
        let targets = targets.transpose()?.flatten();
        if *writes_pieces.get_or_insert(targets.is_some()) != targets.is_some() {
            bail!(InvalidArgument, "the call was resumed with another target");
        }

        let gpu = arguments.target.as_ref().map_or(source.gpu(), Operand::gpu);
        let is_receiver = arguments.call.receivers(member.size).contains(&member.rank);
        // The common ring then holds the result as a slot would.
        let is_whole_in_ring = cut.piece_count() == 1 && item.result.layout().is_some();
        if is_receiver && targets.is_none() && !is_whole_in_ring && result.is_none() {
            *result = Some(room_for_pieces(member, item, gpu)?);
        }
        let idle = Fence::default();
        let taker = match (targets.zip(arguments.target.as_ref()), &result) {
            (Some((targets, target)), _) => Some(Copier::new(gpu, targets, &target.fence()?)?),
            (None, Some(room)) => {
                let gpu = room.0[GPU_PART].as_ref().and_then(|slot| slot.backing().gpu());
                Some(Copier::new(gpu, runs.in_parts(&item.result, room.regions())?, &idle)?)
            }
            (None, None) => None,
        };
        let copiers = (Copier::new(source.gpu(), sources, &idle)?, taker);
        let own_ring = staged.inputs[0].region();
        // SAFETY: the views vouch for the caller's memory, and the holdings keep the rest.
        let mut pipeline =
            unsafe { Pipeline::new((member, round), (cut, &runs), own_ring, shared, copiers) }?;
        pipeline.run_to(Goal::AllFolded, timer, activity)?;
        if !Self::propose_done(member, round, is_done) {
            return Ok(Folded::CalledOff);
        }
        pipeline.run_to(Goal::AllTaken, timer, activity)?;
        Ok(match result {
            Some(room) => Folded::At(room.parts()),
            None if is_receiver && *writes_pieces == Some(false) => Folded::At(
                item.result.part_bytes()?.map(|size_bytes| (size_bytes > 0).then(|| shared.results.clone())),
            ),
            None => Folded::Delivered,
        })
    }
}

/// For a result that is put together before it goes to a target, which is likely to be on `gpu`.
fn room_for_pieces(member: &Member, item: &Item, gpu: Option<&Gpu>) -> Result<Room> {
    let (sizes, mut room) = (item.result.part_bytes()?, Room::default());
    if let Some(gpu) = gpu.filter(|gpu| sizes[GPU_PART] > 0 && gpu.device().can_share()) {
        room.0[GPU_PART] = member.slots.try_take(&Backing::Vmm(gpu.clone()), sizes[GPU_PART])?;
    }
    for (slot, size_bytes) in
        room.0.iter_mut().zip(sizes).filter(|(slot, size_bytes)| slot.is_none() && *size_bytes > 0)
    {
        *slot = Some(member.slots.take(&Backing::Host, size_bytes)?);
    }
    Ok(room)
}
