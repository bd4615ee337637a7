//! The running values of a fold over whole values, as in a total's partial, and folding a caller's value into them.

use std::cell::Cell;

use super::pack::{GetScratch, queue_packing};
use crate::compute::packed::{ArrayFold, FoldOutput, Running, Stored, Term, fold_arrays};
use crate::cuda::{Fence, Gpu, place_of};
use crate::memory::{Region, Scratch, Value, View};
use crate::model::{FoldRule, GPU_PART, HOST_PART, Outline, Packing, Recipe, Result, Type, error};
use crate::transfer::{Processor, Sources};

/// A smaller array is packed with the others first, which costs less than a launch of its own.
const MIN_DIRECT_BYTES: usize = 4 << 20;

/// They are packed as the value is, in wider types. The running weights of means that leave out NaN come after them.
pub struct RunningLayout {
    pub outline: Outline,
    pub rules: Vec<FoldRule>,
    values: Packing,
    weights: Packing,
}

/// The arrays that an addition has in one part.
struct PreparedPart<'a> {
    part: usize,
    gpu: Option<&'a Gpu>,
    downloaded_from: Option<&'a Gpu>,
    arrays: Vec<usize>,
    /// Where each of them lies in `regions`.
    stored: Vec<Stored>,
    regions: Vec<Region>,
    /// If any are to be packed: the first region, and each array's offset in it.
    packed: Option<(Scratch, Vec<usize>)>,
}

impl RunningLayout {
    /// For additions like `outline`.
    pub fn of_additions(outline: &Outline, recipe: &Recipe) -> Result<Self> {
        let rules = recipe.own_rules(outline)?;
        Self::new(outline, rules, |array| Some(usize::from(outline.structure.array(array).is_on_gpu)))
    }

    /// `part` says where an array's running values lie, if it has any.
    pub(super) fn new(
        outline: &Outline,
        rules: Vec<FoldRule>,
        part: impl Fn(usize) -> Option<usize>,
    ) -> Result<Self> {
        let (structure, order) = (&outline.structure, &outline.structure.index()?.packed_order);
        let room = |array, element, is_needed: bool| match part(array).filter(|_| is_needed) {
            Some(part) => (part, element, structure.array(array).layout.element_count()),
            None => (HOST_PART, element, 0),
        };
        let values = Packing::new(order, [0; 2], |array| room(array, rules[array].accumulator, true))?;
        let weights = Packing::new(order, values.part_bytes, |array| {
            room(array, Type::F64, rules[array].has_running_weights())
        })?;
        Ok(Self { outline: outline.clone(), rules, values, weights })
    }

    pub fn part_bytes(&self) -> [usize; 2] {
        self.weights.part_bytes
    }

    /// Where an array's running values lie, and its running weights if it has any.
    pub(super) fn stored(&self, array: usize) -> [Stored; 2] {
        let own = self.outline.structure.array(array);
        let (part, order) = (usize::from(own.is_on_gpu), own.layout.order());
        [(&self.values, self.rules[array].accumulator), (&self.weights, Type::F64)]
            .map(|(packing, element)| Stored { part, offset_bytes: packing.offsets[array], element, order })
    }

    pub(super) fn running(&self, array: usize, part: Region) -> Result<Running> {
        let [values, weights] = self.stored(array);
        let weights =
            self.rules[array].has_running_weights().then(|| part.skip(weights.offset_bytes)).transpose()?;
        Ok(Running { values: part.skip(values.offset_bytes)?, weights, order: values.order })
    }

    /// An integer sum can't become fractional once the total has begun.
    pub fn check_takes_weight(&self) -> Result<()> {
        let structure = &self.outline.structure;
        let is_weighted = |rule: &FoldRule| rule.op.takes_weights();
        if let Some(array) =
            self.rules.iter().position(|rule| is_weighted(rule) && !rule.accumulator.is_float())
        {
            let cause = error!(
                InvalidArgument,
                "a total's sum of integers takes no weight. Give the total a floating-point type"
            );
            return Err(structure.at(structure.array_node(array), cause));
        }
        match self.rules.first() {
            Some(rule) if !self.rules.iter().any(is_weighted) => Err(error!(
                InvalidArgument,
                "only a sum or a mean can have weights, and this is a {}", rule.op
            )),
            _ => Ok(()),
        }
    }

    /// Sets `target` to the fold of `carry` and `weight` times `value`, behind the caller's work, and waits. Sets
    /// `is_touched` once the target may have changed.
    ///
    /// # Safety
    /// The value has this outline. The parts are alive, and the target's are ours to write and may be the carry's.
    pub unsafe fn add(
        &self,
        (value, weight): (&Value, f64),
        carry: Option<[Region; 2]>,
        target: [Region; 2],
        fence: &Fence,
        is_touched: &Cell<bool>,
        scratch: GetScratch,
    ) -> Result<()> {
        let structure = &*self.outline.structure;
        // All that can be refused comes first: a failure between the two parts would spoil a total.
        let parts = [
            self.prepare(value, GPU_PART, target[GPU_PART], scratch)?,
            self.prepare(value, HOST_PART, target[HOST_PART], scratch)?,
        ];
        for PreparedPart { part, gpu, downloaded_from, arrays, stored, regions, packed } in
            parts.into_iter().flatten()
        {
            let pack = |processor: &Processor| match &packed {
                // SAFETY: the scratch is ours alone, and outlasts the processor.
                Some((packed, offsets)) => unsafe {
                    let small = arrays.iter().zip(&stored).filter(|(_, stored)| stored.part == 0);
                    let arrays = small.map(|(&array, _)| array);
                    queue_packing(processor, value, structure, arrays, offsets, packed.region(), fence)
                },
                None => Ok(()),
            };
            let term = Term { form: 0, parts: Vec::from_iter(0..regions.len()), weight };
            let sources = match downloaded_from {
                Some(gpu) => {
                    fence.wait()?;
                    let processor = Processor::new(Some(gpu))?;
                    pack(&processor).and_then(|()| processor.wait())?;
                    Sources::downloaded(gpu, regions[0])?
                }
                None => {
                    let sources = Sources::in_place(gpu, regions)?.behind(fence)?;
                    pack(&sources.processor).map(|()| sources)?
                }
            };
            let fold = |(&array, stored)| {
                Ok(ArrayFold {
                    rule: self.rules[array],
                    shape: structure.array(array).layout.shape(),
                    stored: std::slice::from_ref(stored),
                    carry: carry.map(|carry| self.running(array, carry[part])).transpose()?,
                    output: FoldOutput::Running(self.running(array, target[part])?),
                })
            };
            let folds = arrays.iter().zip(&stored).map(fold).collect::<Result<Vec<_>>>()?;
            let has_written = Cell::new(false);
            // SAFETY: the caller's promise, and the views vouch for the sources.
            let folded = unsafe { fold_arrays(sources.noting_writes(&has_written), &[term], &folds) };
            is_touched.set(is_touched.get() || has_written.get());
            folded?;
        }
        Ok(())
    }

    /// Checks the value's arrays in one part, and gets room for packing the small ones. `None` if there are none.
    fn prepare<'a>(
        &self,
        value: &'a Value,
        part: usize,
        target: Region,
        scratch: GetScratch,
    ) -> Result<Option<PreparedPart<'a>>> {
        let (structure, gpu) = (&*self.outline.structure, value.gpu().filter(|_| part == GPU_PART));
        let is_own = |&array: &usize| {
            let own = structure.array(array);
            usize::from(own.is_on_gpu) == part && !own.layout.is_empty()
        };
        let order = &structure.index()?.packed_order;
        let arrays = Vec::from_iter(order.iter().map(|&array| array as usize).filter(is_own));
        if arrays.is_empty() {
            return Ok(None);
        }
        // A GPU that gives no VMM block has its partial on the host.
        let downloaded_from = gpu.filter(|_| target.place() != place_of(gpu));
        let is_direct = |array: usize| {
            let view = &value.views[array];
            (arrays.len() == 1 || (view.size_bytes() >= MIN_DIRECT_BYTES && downloaded_from.is_none()))
                && view.lies_as(&structure.array(array).layout)
                && is_on(view, gpu)
        };
        let small = Packing::new(order, [0; 2], |array| {
            let layout = &structure.array(array).layout;
            (
                part,
                layout.element(),
                if is_own(&array) && !is_direct(array) { layout.element_count() } else { 0 },
            )
        })?;
        let packed =
            (small.part_bytes[part] > 0).then(|| scratch(gpu, small.part_bytes[part])).transpose()?;
        let (mut regions, mut stored) = (Vec::from_iter(packed.as_ref().map(Scratch::region)), Vec::new());
        for &array in &arrays {
            let (view, layout) = (&value.views[array], &structure.array(array).layout);
            let (part, offset_bytes) =
                if is_direct(array) { (regions.len(), 0) } else { (0, small.offsets[array]) };
            if is_direct(array) || !view.is_dense() {
                let region =
                    view.kernel_region().map_err(|cause| structure.at(structure.array_node(array), cause))?;
                regions.extend(is_direct(array).then_some(region));
            }
            stored.push(Stored { part, offset_bytes, element: layout.element(), order: layout.order() });
        }
        let packed = packed.map(|packed| (packed, small.offsets));
        Ok(Some(PreparedPart { part, gpu, downloaded_from, arrays, stored, regions, packed }))
    }
}

/// `None` stands for the host.
pub(super) fn is_on(view: &View, gpu: Option<&Gpu>) -> bool {
    view.array.place == place_of(gpu)
}
