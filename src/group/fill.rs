//! Making a result from parcels: in a caller's target, or in slots for other ranks.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::member::{LAST_COPY_MARK, LastCopy, Member};
use super::value::{Form, Item, ItemPlan, MAX_SMALL_BYTES, Operand, name_of_value, route_through_host};
use crate::compute::{Inputs, PackedValues, PartRange, Plan};
use crate::cuda::{Fence, Gpu, Stream};
use crate::memory::{Mapping, Recheck, Region, Scratch, Value, View};
use crate::model::{Layout, Location, Options, Result, Route, Routes, error};
use crate::session::Session;
use crate::transfer::{HeldArray, Sources, with_new_stagers};

/// How to make a result in a target.
#[derive(Clone, Copy)]
pub struct Filling<'a> {
    pub options: &'a Options,
    /// Whether the caller's work on the target is known to be done.
    pub is_target_idle: bool,
    pub may_return_early: bool,
    pub recheck: Recheck,
}

/// Calls `before_waiting` unless the fill is a small copy on the host, or is merely queued on the GPU.
pub fn fill_target(
    member: &Member,
    item: &Item,
    target: &Operand,
    how: Filling,
    before_waiting: impl FnOnce(),
) -> Result<Routes> {
    let allowed = how.options.routes;
    target.form().check_takes(&item.result, how.options.any_order)?;
    member.declare_gpu(target.gpu(), allowed)?;
    let fence = if how.is_target_idle { Fence::default() } else { target.fence()? };

    if let (ItemPlan::Array(Plan::Copy(layout)), [view]) = (&item.plan, &target.value.views[..])
        && let Some(Location { block, offset_bytes }) = item.parcels[0].only_part()
        && (block.gpu().is_none() && view.gpu.is_none())
        && (view.lies_as(layout) && layout.size_bytes() <= MAX_SMALL_BYTES)
    {
        let mapping = member.slots.map(block, None, false)?;
        view.assert_writable();
        fence.wait()?;
        // SAFETY: the view vouches for the target, which can't overlap the group's memory.
        unsafe { view.region().copy_from(mapping.region().part(*offset_bytes, layout.size_bytes())?) }?;
        return Ok(as_travelled(item, Routes::NONE));
    }

    let may_return_early =
        how.may_return_early && needs_no_scratch(item, &target.value) && target.is_plain_device_memory();
    if !(may_return_early && how.is_target_idle) {
        before_waiting();
    }
    let reader = Reader::new(member, item, allowed, &fence, may_return_early);
    // SAFETY: the target was checked against the result, and can't overlap the group's memory.
    let routes = unsafe { reader.run(&target.value, how.recheck) }?;
    match reader.running.take() {
        Some(mut stream) => {
            match stream.mark(LAST_COPY_MARK).and_then(|()| stream.hold_back(target.stream, LAST_COPY_MARK)) {
                Ok(()) => {
                    let _mappings = reader.mappings.take().into_iter().map(|(mapping, _)| mapping).collect();
                    member.leave_running(LastCopy { stream, holds_back: target.stream, _mappings });
                }
                Err(_) => stream.wait()?,
            }
        }
        None => fence.wait()?,
    }
    if let Some(gpu) = target.gpu().filter(|_| routes.has(Route::Staged)) {
        member.reach.declare_anew(member.row(), gpu, allowed)?;
    }
    Ok(as_travelled(item, routes))
}

/// Makes the result as a packed value. `gpu` reads every parcel's GPU part in place.
///
/// # Safety
/// The parts are alive and ours alone, and the GPU part is on `gpu`.
pub unsafe fn fill_parts(member: &Member, item: &Item, gpu: &Gpu, parts: [Region; 2]) -> Result<Routes> {
    let view = |layout: &Layout, is_on_gpu: bool, offset_bytes| {
        let region = parts[usize::from(is_on_gpu)].skip(offset_bytes)?;
        // SAFETY: the caller's promise.
        unsafe {
            View::of_region(region, Some(gpu).filter(|_| is_on_gpu && !layout.is_empty()), layout.clone())
        }
    };
    let target = match &item.result {
        Form::Array { layout, is_on_gpu } => view(layout, *is_on_gpu, 0)?.into(),
        Form::Tree(outline) => {
            let arrays = outline.structure.arrays().zip(&outline.structure.index()?.packing.offsets);
            let views =
                arrays.map(|(array, &offset_bytes)| view(&array.layout, array.is_on_gpu, offset_bytes));
            Value { views: views.collect::<Result<_>>()?, tree: Some(outline.clone()) }
        }
    };
    let (mut in_place, idle) = (Routes::from(Route::Mapped), Fence::default());
    in_place.add(Route::Peer);
    // SAFETY: the caller's promise.
    unsafe { Reader::new(member, item, in_place, &idle, false).run(&target, Recheck::AfterReset) }
}

/// Scratch memory would go back while work that was left running still used it.
fn needs_no_scratch(item: &Item, target: &Value) -> bool {
    match &item.plan {
        ItemPlan::Value { is_copy, .. } => *is_copy,
        ItemPlan::Array(Plan::Reduce(_) | Plan::Collect(_)) => false,
        ItemPlan::Array(plan) => {
            let mut layouts = item.parcels.iter().filter_map(|parcel| parcel.form.layout());
            target.views[0].lies_as(plan.result())
                && layouts.all(|layout| layout.order() == plan.result().order() || !layout.order_matters())
        }
    }
}

/// A GPU part that is read from host memory was staged there.
fn as_travelled(item: &Item, read_by: Routes) -> Routes {
    let mut routes = Routes::NONE;
    Route::ALL.into_iter().filter(|&it| it != Route::Host && read_by.has(it)).for_each(|it| routes.add(it));
    for (part, location) in item.parcels.iter().flat_map(|parcel| parcel.parts.iter().enumerate()) {
        if location.as_ref().is_some_and(|at| at.block.gpu().is_none()) {
            routes.add(route_through_host(part));
        }
    }
    routes
}

/// Opens an item's parcels for its plan.
struct Reader<'a> {
    /// Work that was left running. First, so that it is waited for before the memory goes.
    running: Cell<Option<Stream>>,
    may_leave_running: bool,
    /// Those that a GPU reads.
    mappings: RefCell<Vec<(Arc<Mapping>, Gpu)>>,
    /// Those that the CPU does.
    host_mappings: RefCell<Vec<Arc<Mapping>>>,
    member: &'a Member,
    item: &'a Item,
    allowed: Routes,
    fence: &'a Fence,
}

impl<'a> Reader<'a> {
    fn new(
        member: &'a Member,
        item: &'a Item,
        mut allowed: Routes,
        fence: &'a Fence,
        may_leave_running: bool,
    ) -> Self {
        // Each parcel's owner has chosen where it lies.
        allowed.add(Route::Host);
        let (running, mappings, host_mappings) = Default::default();
        Self { running, may_leave_running, mappings, host_mappings, member, item, allowed, fence }
    }

    /// # Safety
    /// The target takes the result, and overlaps no parcel.
    unsafe fn run(&self, target: &Value, recheck: Recheck) -> Result<Routes> {
        let routes = match &self.item.plan {
            ItemPlan::Array(plan) => {
                let view = &target.views[0];
                view.assert_writable();
                // SAFETY: the caller's promise.
                with_new_stagers(|| unsafe {
                    plan.run(&Arrays { reader: self, gpu: view.gpu.as_ref() }, view)
                })
            }
            ItemPlan::Value { plan, .. } => {
                let targets = plan.targets(target, "the result")?;
                // SAFETY: the caller's promise.
                with_new_stagers(|| unsafe { plan.run(self, &targets) })
            }
        }?;
        self.mappings
            .borrow()
            .iter()
            .try_for_each(|(mapping, gpu)| mapping.check_not_purged(gpu, recheck))?;
        Ok(routes)
    }

    /// Each is a parcel's index, where its bytes start, and how many they are.
    fn open_all(&self, gpu: Option<&Gpu>, wanted: &[(usize, Location, usize)]) -> Result<Sources<'_>> {
        let own_gpu = gpu.map(|gpu| gpu.device().id);
        if !wanted.iter().all(|(_, location, _)| location.block.gpu() == own_gpu) {
            let Session { importer, client, .. } = &*self.member.slots.session;
            let arrays = Vec::from_iter(wanted.iter().map(|&(_, ref location, size_bytes)| HeldArray {
                location,
                size_bytes,
                allowed: self.allowed,
            }));
            let name = |at: usize| name_of_value(self.item.first_rank + wanted[at].0);
            return importer.open(client, &arrays, gpu, true, &name)?.behind(self.fence);
        }
        let mappings =
            self.member.slots.map_all(wanted.iter().map(|(_, location, _)| &location.block), gpu)?;
        let regions = mappings
            .iter()
            .zip(wanted)
            .map(|(mapping, (_, at, size_bytes))| mapping.region().part(at.offset_bytes, *size_bytes));
        let mut sources = Sources::in_place(gpu, regions.collect::<Result<Vec<_>>>()?)?.behind(self.fence)?;
        match gpu {
            Some(gpu) => self.mappings.borrow_mut().extend(mappings.into_iter().map(|it| (it, gpu.clone()))),
            None => self.host_mappings.borrow_mut().extend(mappings),
        }
        sources.routes.add(if gpu.is_some() { Route::Mapped } else { Route::Host });
        Ok(if self.may_leave_running { sources.leaving_work_to(&self.running) } else { sources })
    }
}

fn located(location: Option<&Location>) -> Result<&Location> {
    location.ok_or_else(|| error!(InternalError, "a value that is not empty lies nowhere"))
}

impl PackedValues for Reader<'_> {
    fn open(&self, gpu: Option<&Gpu>, wanted: &[PartRange]) -> Result<Sources<'_>> {
        let locate = |PartRange { value, part, bytes }: &PartRange| {
            let Location { block, offset_bytes } = located(self.item.parcels[*value].parts[*part].as_ref())?;
            Ok((
                *value,
                Location { block: block.clone(), offset_bytes: offset_bytes + bytes.start },
                bytes.len(),
            ))
        };
        self.open_all(gpu, &wanted.iter().map(locate).collect::<Result<Vec<_>>>()?)
    }

    fn scratch(&self, gpu: Option<&Gpu>, size_bytes: usize) -> Result<Scratch> {
        self.member.slots.session.scratch(gpu, size_bytes)
    }
}

/// Parcels that are all plain arrays, as one processor reads them.
struct Arrays<'a> {
    reader: &'a Reader<'a>,
    gpu: Option<&'a Gpu>,
}

impl Inputs for Arrays<'_> {
    fn layouts(&self) -> Vec<&Layout> {
        self.reader.item.parcels.iter().filter_map(|parcel| parcel.form.layout()).collect()
    }

    fn label(&self, index: usize) -> String {
        name_of_value(self.reader.item.first_rank + index)
    }

    fn open(&self, indices: &[usize]) -> Result<Sources<'_>> {
        let locate = |&index: &usize| {
            let parcel = &self.reader.item.parcels[index];
            Ok((index, located(parcel.only_part())?.clone(), parcel.form.size_bytes()?))
        };
        self.reader.open_all(self.gpu, &indices.iter().map(locate).collect::<Result<Vec<_>>>()?)
    }

    fn scratch(&self, layout: &Layout) -> Result<Scratch> {
        self.reader.scratch(self.gpu, layout.size_bytes())
    }
}
