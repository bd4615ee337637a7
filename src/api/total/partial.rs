//! A process's partials: which one an addition goes to, and folding into it.

use std::cell::Cell;

use super::collection::recipe_of;
use crate::api::callers_work::packed;
use crate::compute::{Reduction, RunningLayout};
use crate::cuda::{Fence, Gpu};
use crate::ipc::{Addition, AdditionExtension, Export};
use crate::memory::{Backing, Region, Scratch, Slot, Value, View};
use crate::model::{
    Arithmetic, GPU_PART, Layout, Order, Outline, Place, Ranges, Result, Route, Routes, refuse_sparse,
};
use crate::session::{Session, SharedOutline, Slots};
use crate::transfer::Sources;

/// From this size on, the driver's copy is faster than a fold of one source.
const MIN_COPIED_BYTES: usize = 1 << 20;

/// What a call adds to a total.
pub struct Addend<'a> {
    pub value: &'a Value,
    weight: Option<f64>,
    pub id: Option<i64>,
    /// For a tree.
    shared: Option<SharedOutline>,
}

/// How an addend is folded into its partial.
pub enum Folding<'a> {
    /// An array with no weight, in basic arithmetic. The layout is the array's, in the total's order.
    Plain(&'a View, Layout, Arithmetic),
    General(RunningLayout),
}

impl<'a> Addend<'a> {
    pub fn new(session: &Session, value: &'a Value, weight: Option<f64>, id: Option<i64>) -> Result<Self> {
        value.tree.as_ref().map_or(Ok(()), |tree| refuse_sparse(&tree.structure))?;
        let shared =
            value.tree.as_ref().map(|tree| session.outlines.share(&session.client, tree)).transpose()?;
        Ok(Self { value, weight: weight.filter(|&weight| weight != 1.0), id, shared })
    }

    /// For an array: its order, and then the other. Only the keeper knows that of the total's first addition.
    pub fn orders(&self) -> (Order, Option<Order>) {
        let own = self.value.plain_array().map(|view| view.own_layout().order());
        (own.unwrap_or(Order::ColumnMajor), own.map(Order::other))
    }

    /// A process has a partial for each place, and there for real arrays, complex ones, and each different tree.
    pub fn addition(&self, order: Order, prefers_host: bool) -> Addition {
        let places = || self.value.views.iter().map(|view| view.array.place);
        let place = self.value.gpu().map(Gpu::place).or_else(|| places().find(|&place| place != Place::Host));
        let device = match place {
            Some(Place::Gpu(ordinal)) if !prefers_host => u64::from(ordinal) + 1,
            _ => 0,
        };
        let layout =
            self.value.plain_array().map_or(Layout::of_bytes(0), |view| view.own_layout().with_order(order));
        let outline = self.shared.as_ref().map(SharedOutline::id);
        let partial = match outline {
            Some(id) => (id.short() ^ device) | 1 << 63,
            None => device << 1 | u64::from(layout.element().is_complex()),
        };
        let extension = (outline.is_some() || self.weight.is_some() || self.id.is_some())
            .then(|| AdditionExtension { outline, weight: self.weight.unwrap_or(1.0).into(), id: self.id });
        Addition { layout, came_from_gpu: place.is_some(), extension, partial }
    }

    pub fn folding(
        &self,
        session: &Session,
        arithmetic: Arithmetic,
        addition: &Addition,
    ) -> Result<Folding<'a>> {
        if let Some(view) =
            self.value.plain_array().filter(|_| arithmetic.is_basic() && self.weight.is_none())
        {
            return Ok(Folding::Plain(view, addition.layout.clone(), arithmetic));
        }
        let of_array = || Outline::of_array(addition.layout.clone(), addition.came_from_gpu);
        let outline = self.value.tree.clone().unwrap_or_else(of_array);
        let running = RunningLayout::of_additions(&outline, &recipe_of(session, arithmetic)?)?;
        self.weight.map_or(Ok(()), |_| running.check_takes_weight())?;
        Ok(Folding::General(running))
    }

    /// The size of each of the partial's [`Slots`].
    pub fn slot_bytes(&self, folding: &Folding) -> Result<[usize; 2]> {
        match folding {
            Folding::General(running) if self.shared.is_some() => Ok(running.part_bytes()),
            _ => Ok([0, self.array_layout(folding)?.size_bytes()]),
        }
    }

    /// That of an array's partial. Running weights make it a vector, in which they follow the values.
    fn array_layout(&self, folding: &Folding) -> Result<Layout> {
        match folding {
            Folding::Plain(_, layout, arithmetic) => {
                layout.with_element(arithmetic.fold(layout.element())?.accumulator())
            }
            Folding::General(running) => {
                let values =
                    running.outline.structure.array(0).layout.with_element(running.rules[0].accumulator)?;
                let count =
                    running.part_bytes().iter().sum::<usize>().div_ceil(values.element().size_bytes());
                match count == values.element_count() {
                    true => Ok(values),
                    false => Layout::new(values.element(), values.order(), [count as u64]),
                }
            }
        }
    }

    /// The partial in `slots`, as the keeper is told of it.
    pub fn partial_in(&self, folding: &Folding, slots: &Slots) -> Result<Export> {
        Ok(match (folding, &self.shared) {
            (Folding::General(running), Some(shared)) => slots.as_tree(&running.outline, shared.id()),
            _ => Export::of_array(
                self.array_layout(folding)?,
                slots.main().map(Slot::location),
                self.value.gpu().is_some(),
            ),
        })
    }

    /// Sets `target` to the fold of `carry` and the addend, behind the caller's work. Sets `is_touched` once the
    /// target may have changed.
    ///
    /// # Safety
    /// The target is ours to write, and has the folding's sizes. It may be the carry.
    pub unsafe fn fold(
        &self,
        session: &Session,
        folding: &Folding,
        (carry, target): (Option<&Slots>, &Slots),
        fence: &Fence,
        is_touched: &Cell<bool>,
    ) -> Result<Routes> {
        let regions = |slots: &Slots| {
            if self.shared.is_some() { slots.regions() } else { [slots.regions()[GPU_PART]; 2] }
        };
        let route = match target.main().map(Slot::backing) {
            _ if target.is_empty() => return Ok(Routes::NONE),
            Some(Backing::Vmm(_)) => Route::Mapped,
            _ => Route::Host,
        };
        // SAFETY: the caller's promise, and no caller has a partial's address.
        unsafe {
            match folding {
                Folding::Plain(view, layout, arithmetic) => {
                    let reduction =
                        Reduction::into_partial(*arithmetic, layout, carry.map(|it| regions(it)[0]))?;
                    fold_array(session, &reduction, (view, layout), regions(target)[0], fence, is_touched)
                }
                Folding::General(running) => {
                    let (weighted, scratch) =
                        ((self.value, self.weight.unwrap_or(1.0)), |gpu: Option<&Gpu>, size| {
                            session.scratch(gpu, size)
                        });
                    running.add(weighted, carry.map(regions), regions(target), fence, is_touched, &scratch)
                }
            }
        }
        .map(|()| route.into())
    }
}

/// Runs `reduction` on an array as `layout` has it.
///
/// # Safety
/// The partial is ours to write, and any carry is alive.
unsafe fn fold_array(
    session: &Session,
    reduction: &Reduction,
    (source, layout): (&View, &Layout),
    partial: Region,
    fence: &Fence,
    is_touched: &Cell<bool>,
) -> Result<()> {
    let scratch = (!source.lies_as(layout)).then(|| packed(session, source, layout, fence)).transpose()?;
    let (dense, gpu) = (scratch.as_ref().map(Scratch::region), source.gpu.as_ref());
    let is_downloaded = partial.place() != source.array.place;
    let is_copied =
        reduction.only_copies() && gpu.is_some() && !is_downloaded && layout.size_bytes() >= MIN_COPIED_BYTES;
    let sources = match gpu {
        Some(gpu) if is_downloaded => Sources::downloaded(gpu, dense.unwrap_or(source.region())),
        _ if is_copied => Sources::in_place(gpu, [dense.unwrap_or(source.region())]),
        _ => Sources::in_place(gpu, [dense.map_or_else(|| source.kernel_region(), Ok)?]),
    };
    let sources = sources?.noting_writes(is_touched).behind(fence)?;
    // SAFETY: the caller's promise, and the scratch outlasts the work.
    unsafe {
        match is_copied {
            true => sources.copy_to(partial, &Ranges::whole(layout.size_bytes())),
            false => reduction.run(sources, partial),
        }
    }
    .map(drop)
}
