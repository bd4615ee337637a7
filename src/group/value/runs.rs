//! A fold as a list of dense arrays, called runs. They are sorted by type and path, so ranks whose values lie alike
//! have the same list, whatever the order of their keys and wherever their arrays are.

use super::operand::Operand;
use super::parcel::Form;
use super::plan::{Folding, Item, ItemPlan};
use crate::compute::{ArrayFold, FoldOutput, Placed, Stored, Term, fold_arrays, pack_value};
use crate::cuda::{Fence, Gpu};
use crate::group::slots::Slots;
use crate::memory::{Region, Scratch, View};
use crate::model::{FoldRule, GPU_PART, HOST_PART, Layout, Order, Recipe, Result, Type};
use crate::transfer::Sources;

#[derive(Clone, Copy)]
pub struct Run {
    /// Its number among the form's arrays.
    array: usize,
    pub element: Type,
    pub element_count: usize,
    pub rule: FoldRule,
}

/// Those of one form. None is empty.
pub struct Runs(pub Vec<Run>);

/// Some elements of a run, which lie at the same offset in every rank's memory.
pub struct Stretch {
    pub run: usize,
    pub offset_bytes: usize,
    pub element_count: usize,
    pub target: Region,
}

/// A packed copy of a value whose arrays are not all dense and on one GPU.
pub struct PackedCopy([Option<Scratch>; 2]);

impl PackedCopy {
    pub fn unless_dense(source: &Operand, slots: &Slots, fence: &Fence) -> Result<Option<Self>> {
        if source.value.views.iter().all(View::is_dense) && source.has_one_gpu() {
            return Ok(None);
        }
        let sizes = source.form().part_bytes()?;
        let scratch = |gpu: Option<&Gpu>, size_bytes| slots.session.scratch(gpu, size_bytes);
        let room = |part: usize, gpu| (sizes[part] > 0).then(|| scratch(gpu, sizes[part])).transpose();
        let copy = Self([room(HOST_PART, None)?, room(GPU_PART, source.gpu())?]);
        // SAFETY: the scratch is ours alone.
        unsafe { pack_value(&source.value, &[], copy.regions(), fence, &scratch) }.map(|()| Some(copy))
    }

    fn regions(&self) -> [Region; 2] {
        self.0.each_ref().map(|part| part.as_ref().map_or(Region::EMPTY, Scratch::region))
    }
}

impl Runs {
    pub fn new(form: &Form, recipe: &Recipe) -> Result<Self> {
        let rules = Folding::rules(recipe, form)?;
        let run = |array: usize, layout: &Layout| {
            let (element, element_count) = (layout.element(), layout.element_count());
            (element_count > 0).then(|| Run { array, element, element_count, rule: rules[array] })
        };
        Ok(Self(match form {
            Form::Array { layout, .. } => Vec::from_iter(run(0, layout)),
            Form::Tree(outline) => {
                let order = outline.structure.index()?.packed_order.iter().map(|&array| array as usize);
                order.filter_map(|array| run(array, &outline.structure.array(array).layout)).collect()
            }
        }))
    }

    /// Where each lies in the source whose runs they are, or in its copy.
    pub fn in_source(&self, source: &Operand, copy: Option<&PackedCopy>) -> Result<Vec<Region>> {
        match copy {
            Some(copy) => self.in_parts(&source.form(), copy.regions()),
            None => Ok(self.0.iter().map(|run| source.value.views[run.array].region()).collect()),
        }
    }

    /// Where each lies in a packed value that numbers its arrays alike, as a fold of their form does.
    pub fn in_parts(&self, form: &Form, parts: [Region; 2]) -> Result<Vec<Region>> {
        let Form::Tree(outline) = form else {
            return Ok(Vec::from_iter(parts.into_iter().filter(|it| it.size_bytes() > 0)));
        };
        let (structure, packing) = (&outline.structure, &outline.structure.index()?.packing);
        let locate = |run: &Run| {
            let array = structure.array(run.array);
            parts[usize::from(array.is_on_gpu)].part(packing.offsets[run.array], array.layout.size_bytes())
        };
        self.0.iter().map(locate).collect()
    }

    /// For the runs of an item's first parcel: where each goes in the target, if pieces can be written there while
    /// later ones are still being read from `sources`.
    pub fn in_target(
        &self,
        item: &Item,
        target: &Operand,
        sources: &[Region],
    ) -> Result<Option<Vec<Region>>> {
        let views = match &item.plan {
            ItemPlan::Array(_) => vec![target.value.views.first()],
            ItemPlan::Value { plan, .. } => plan.targets(&target.value, "the result")?,
        };
        let result = |array: usize| match &item.result {
            Form::Array { layout, .. } => layout,
            Form::Tree(outline) => &outline.structure.array(array).layout,
        };
        // A shared buffer can have several addresses, so its overlap can't be told from them.
        let takes_pieces = |view: &&View, run: &Run| {
            view.lies_as(result(run.array)) && view.identity == (None, view.array.address)
        };
        let region = |run: &Run| views[run.array].filter(|view| takes_pieces(view, run)).map(View::region);
        let Some(targets) = self.0.iter().map(region).collect::<Option<Vec<_>>>() else { return Ok(None) };

        let others = sources
            .iter()
            .zip(&targets)
            .filter(|(source, target)| source != target)
            .map(|(source, _)| source);
        let mut all = Vec::from_iter(targets.iter().chain(others).map(|it| (it.address(), it.size_bytes())));
        all.sort_unstable();
        let are_apart = all.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0);
        Ok((are_apart && target.has_one_gpu()).then_some(targets))
    }

    /// Folds on the CPU. `sources` has each rank's memory.
    ///
    /// # Safety
    /// All are alive and aligned, and the targets are ours to write and overlap nothing.
    pub unsafe fn fold(
        &self,
        sources: &[Region],
        weights: Option<&[f64]>,
        stretches: &[Stretch],
    ) -> Result<()> {
        let term =
            |rank: usize| Term { form: 0, parts: vec![rank], weight: weights.map_or(1.0, |all| all[rank]) };
        let terms = Vec::from_iter((0..sources.len()).map(term));
        let (divisor, order) = (terms.iter().fold(0.0, |sum, term| sum + term.weight), Order::RowMajor);
        let placed =
            Vec::from_iter(stretches.iter().map(|&Stretch { run, offset_bytes, element_count, .. }| {
                (
                    [element_count as u64],
                    [Stored { part: 0, offset_bytes, element: self.0[run].element, order }],
                )
            }));
        let folds = Vec::from_iter(stretches.iter().zip(&placed).map(|(stretch, (shape, stored))| {
            let output = FoldOutput::Result { target: Placed::Dense(stretch.target, order), divisor };
            ArrayFold { rule: self.0[stretch.run].rule, shape, stored, carry: None, output }
        }));
        // SAFETY: the caller's promise.
        unsafe { fold_arrays(Sources::in_place(None, sources.iter().copied())?, &terms, &folds) }.map(drop)
    }
}
