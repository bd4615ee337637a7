//! The options of a call.

use std::cell::LazyCell;
use std::ffi::c_void;
use std::time::Duration;

use super::call::named;
use crate::cuda;
use crate::model::{
    self, Arithmetic, ArithmeticExtension, CallerStream, Description, Layout, Lifetime, Op, Order, Outline,
    Place, Recipe, Routes, Slice, Step, Ticket, Tiling, Tree, Type, Wait,
};
use crate::session::{Pause, RequestAhead, patiently};

/// The options of a call. Each call reads those that concern it.
///
/// ```
/// # use std::time::Duration;
/// let options = gpuferry::Options::new().release(true).timeout(Duration::from_secs(60));
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Options<'a> {
    pub(super) core: model::Options,
    pub(super) pause: Option<&'a Pause>,
    pub(super) ahead: Option<&'a RequestAhead>,
    pub(super) placement: Placement,
    pub(super) read: ReadOptions<'a>,
    pub(super) group: GroupOptions,
    pub(super) id: Option<i64>,
    /// Without one, a group's call has the group's, and a put or a take waits without end.
    pub(super) has_timeout: bool,
}

/// What the caller said of the values that are read or folded.
#[derive(Clone, Copy, Default)]
pub(super) struct ReadOptions<'a> {
    pub path: &'a [Step<'a>],
    pub part: Option<&'a [Slice]>,
    pub weights: Option<&'a [f64]>,
    pub tiling: Option<Tiling<'a>>,
    element: Option<Type>,
    operations: Option<&'a Outline>,
}

/// What only a group's calls read.
#[derive(Clone, Copy, Default)]
pub(super) struct GroupOptions {
    pub returns_early: bool,
    pub counts_from_1: bool,
}

/// What the caller said of a new array.
#[derive(Clone, Copy, Default)]
pub(super) struct Placement {
    pub place: Option<Place>,
    default_gpu: u32,
    order: Option<Order>,
}

impl Placement {
    pub fn place_for(self, came_from_gpu: bool) -> Place {
        // A forked child may be refused its GPUs, and can use the host all the same.
        let has_gpu = || cuda::devices().is_ok_and(|all| !all.is_empty());
        self.place.unwrap_or_else(|| {
            if came_from_gpu && has_gpu() { Place::Gpu(self.default_gpu) } else { Place::Host }
        })
    }

    /// Both for each array of a value. Numbers stay on the host.
    pub fn layouts_for(self, result: &Description) -> model::Result<Tree<(Layout, Place)>> {
        let outline = result.outline();
        let places = [false, true].map(|came_from_gpu| LazyCell::new(move || self.place_for(came_from_gpu)));
        let structure = outline.structure.clone();
        Tree::of(outline, structure.arrays().collect()).map(|_, array| {
            let place = if array.is_number { Place::Host } else { *places[usize::from(array.is_on_gpu)] };
            Ok((self.layout_for(&array.layout), place))
        })
    }

    pub fn layout_for(self, result: &Layout) -> Layout {
        result.with_order(self.order.unwrap_or(result.order()))
    }
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Options<'a> {
    /// Runs the public call of this name, which waits for a silent process as long as these options allow.
    pub(super) fn run<T>(
        &self,
        call: &'static str,
        work: impl FnOnce() -> model::Result<T>,
    ) -> model::Result<T> {
        named(call, || patiently(self.core.wait, self.pause, work))
    }

    /// For a call that waits without end unless it is given a timeout.
    pub(super) fn waiting_by_default(&self) -> Self {
        if self.has_timeout { *self } else { self.timeout(Duration::MAX) }
    }

    /// Whether a fold of arrays needs none of the options that came with trees.
    pub(super) fn folds_plainly(&self, op: Op) -> bool {
        let ReadOptions { weights, tiling, element, operations, .. } = self.read;
        Op::BASIC.contains(&op)
            && weights.is_none()
            && tiling.is_none()
            && element.is_none()
            && operations.is_none()
    }

    /// For a call that would otherwise give a result that looks right, with each array at the origin.
    pub(super) fn refuse_tiles(&self) -> model::Result<()> {
        match self.read.tiling {
            Some(_) => model::bail!(InvalidArgument, "only a reduction of exports can place them as tiles"),
            None => Ok(()),
        }
    }

    pub(super) fn recipe(&self, op: Op, is_weighted: bool) -> model::Result<Recipe> {
        let (element, operations) = (self.read.element, self.read.operations.map(Outline::id).transpose()?);
        let extension = (element.is_some() || operations.is_some())
            .then_some(ArithmeticExtension { element, operations });
        Recipe::new(
            Arithmetic { extension, ..self.core.arithmetic(op) },
            self.read.operations.cloned(),
            is_weighted,
        )
    }

    /// The defaults: a call waits for no name, releases nothing, and follows all GPU work on its array.
    pub fn new() -> Self {
        let core = model::Options { any_order: true, ..Default::default() };
        Self {
            core,
            pause: None,
            ahead: None,
            placement: Placement::default(),
            read: ReadOptions::default(),
            group: GroupOptions::default(),
            id: None,
            has_timeout: false,
        }
    }

    /// Release what was read, if the call succeeds.
    pub fn release(mut self, release: bool) -> Self {
        self.core.release = release;
        self
    }

    /// How long to wait for names, additions or readers. `Duration::MAX` waits without end, as a put or a take does
    /// by default.
    /// Only a timeout between those two ends a wait for a process that is paused.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.has_timeout = true;
        self.core.wait = match i64::try_from(timeout.as_nanos().div_ceil(1_000_000)) {
            Ok(0) => Wait::Never,
            Ok(length) => Wait::Milliseconds(length as u64),
            Err(_) => Wait::Forever,
        };
        self
    }

    /// Names count only once they point to a newer export than this.
    pub fn after(mut self, ticket: Ticket) -> Self {
        self.core.after = Some(ticket);
        self
    }

    /// Whether a name that is in use is repointed, as it is by default, or an error.
    pub fn replace(mut self, replace: bool) -> Self {
        self.core.no_replace = !replace;
        self
    }

    /// When an export ends if nobody releases it. The default is `Kept` with a name, and else `Space`.
    pub fn lifetime(mut self, lifetime: Lifetime) -> Self {
        self.core.lifetime = Some(lifetime);
        self
    }

    /// Integers saturate at each step of a reduction, rather than wrap.
    pub fn saturate(mut self, saturate: bool) -> Self {
        self.core.saturate = saturate;
        self
    }

    /// Min and max leave out NaN.
    pub fn omit_nan(mut self, omit_nan: bool) -> Self {
        self.core.omit_nan = omit_nan;
        self
    }

    /// For allocating and importing: both sides may write, and order their own access.
    pub fn writable(mut self, writable: bool) -> Self {
        self.core.writable = writable;
        self
    }

    /// Whether arrays may differ in order, as they may by default. Elements keep their indices.
    pub fn any_order(mut self, any_order: bool) -> Self {
        self.core.any_order = any_order;
        self
    }

    #[doc(hidden)]
    pub fn refuse_float8(mut self, refuse: bool) -> Self {
        self.core.refuses_float8 = refuse;
        self
    }

    #[doc(hidden)]
    pub fn refuse_trees(mut self, refuse: bool) -> Self {
        self.core.refuses_trees = refuse;
        self
    }

    /// For a sum or a mean: one for each key, or for an addition just one. They are finite and not negative.
    /// A mean is Σ(w·x)/Σw, left to right. Branches with other operations take no notice of them.
    pub fn weights(mut self, weights: &'a [f64]) -> Self {
        self.read.weights = Some(weights);
        self
    }

    /// For an addition: it is counted once, however often any process makes it. A repeat succeeds and changes nothing.
    /// Collecting the total forgets its ids.
    pub fn id(self, id: i64) -> Self {
        Self { id: Some(id), ..self }
    }

    /// For a reduction or a new total: a wider type to fold in and to give. In a tree, arrays that it can't hold keep
    /// their own.
    pub fn element(mut self, element: Type) -> Self {
        self.read.element = Some(element);
        self
    }

    /// For [`Op::ByBranch`]: a tree whose leaves are the names of operations, such as `sum`. Each covers the whole
    /// branch at its path, and every array needs one.
    pub fn operations<A>(mut self, operations: &'a Tree<A>) -> Self {
        self.read.operations = Some(&operations.outline);
        self
    }

    /// For the read or import of one export: only this branch of it.
    pub fn path(mut self, path: &'a [Step<'a>]) -> Self {
        self.read.path = path;
        self
    }

    /// For the read or import of one array: only this box of it. Axes that have no slice are taken whole.
    pub fn part(mut self, slices: &'a [Slice]) -> Self {
        self.read.part = Some(slices);
        self
    }

    /// For a reduction of arrays: each is a tile of one larger result. `at` has every key's first index along the
    /// first few axes, one key after another, and `shape` the result's first few extents. The others are just large
    /// enough. A mean divides by what covers each element, and an element that no tile covers is 0.
    pub fn tiles(mut self, at: &'a [u64], shape: &'a [u64]) -> Self {
        self.read.tiling = Some(Tiling { at, shape });
        self
    }

    /// The GPU that stands for GPU 0 where no [place](Self::place) is given.
    #[doc(hidden)]
    pub fn default_gpu(mut self, ordinal: u32) -> Self {
        self.placement.default_gpu = ordinal;
        self
    }

    /// The routes that the call may take. By default, any.
    pub fn routes(mut self, routes: impl Into<Routes>) -> Self {
        self.core.routes = routes.into();
        self
    }

    /// Where a new array or an import goes. By default GPU 0 if any source came from a GPU and there is one, else
    /// the host. Each array of a tree goes by its own sources.
    pub fn place(mut self, place: Place) -> Self {
        self.placement.place = Some(place);
        self
    }

    /// How a new array lies in memory. By default as its sources do.
    pub fn order(mut self, order: Order) -> Self {
        self.placement.order = Some(order);
        self
    }

    /// Lets the call return [`Status::Pending`](crate::Status::Pending) while it waits for another process.
    pub fn pause(self, pause: &'a Pause) -> Self {
        Self { pause: Some(pause), ..self }
    }

    /// Gives a read or an export the request that was sent ahead for it.
    #[doc(hidden)]
    pub fn asked_ahead(self, ahead: Option<&'a RequestAhead>) -> Self {
        Self { ahead, ..self }
    }

    /// Follow only this stream's work on a raw array or a buffer. Null stands for all work in its context.
    /// A device slice's own stream is followed in any case.
    ///
    /// # Safety
    /// It is null or a `CUstream` that outlives the options and any [`Read`](crate::Read) that is prepared with
    /// them, and no other stream is using the array.
    pub unsafe fn stream(mut self, stream: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        self.core.stream = unsafe { CallerStream::new(stream as usize) };
        self
    }
}
