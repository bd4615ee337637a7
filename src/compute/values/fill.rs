//! Runs a plan into a caller's value. Each GPU that the target lies on fills its own arrays, and then the CPU.
//!
//! Two leaves of a target may be the very same array. It is written once, with the result of the leaf that comes
//! first.

use std::ops::Range;

use super::pack::{BATCH_ARRAYS, placed, placed_for_copy};
use super::plan::{ValuePlan, Work};
use super::running::{RunningLayout, is_on};
use crate::compute::packed::{
    ArrayFold, FoldOutput, Placed, Running, Stored, Term, Tile, Unpacked, fold_arrays, fold_tiles,
    unpack_arrays, unpack_box,
};
use crate::cuda::Gpu;
use crate::memory::{Elements, Scratch, Value, View};
use crate::model::{FoldRule, Layout, Op, Order, Pairing, Result, Routes, Selection, Type};
use crate::transfer::Sources;

/// Bytes in one part of one value.
pub struct PartRange {
    pub value: usize,
    pub part: usize,
    pub bytes: Range<usize>,
}

/// The packed values that a plan was made for.
pub trait PackedValues {
    /// Prepares ranges that are not empty for `gpu`, or with `None` for the CPU, behind the caller's work.
    fn open(&self, gpu: Option<&Gpu>, wanted: &[PartRange]) -> Result<Sources<'_>>;
    fn scratch(&self, gpu: Option<&Gpu>, size_bytes: usize) -> Result<Scratch>;
}

impl ValuePlan {
    /// Checks that the target has the result's paths, types and shapes. Gives the target's array for each of the
    /// result's, unless there is nothing to write. `what` is the result's name in a message.
    pub fn targets<'a>(&self, target: &'a Value, what: &str) -> Result<Vec<Option<&'a View>>> {
        let (outline, name) = (target.outline(), |side: usize| [what, "the target"][side].to_owned());
        let (pairing, repeated) = (Pairing::new(&self.result, &outline, &name)?, target.repeated_arrays()?);
        let structure = &self.result.structure;
        let pair = |array: usize| {
            let (own, layout) = (pairing.array(array), &structure.array(array).layout);
            let fits = target.views[own].own_layout().check_takes(layout, true, what);
            fits.map_err(|cause| structure.at(structure.array_node(array), cause))?;
            target.views[own].assert_writable();
            Ok(Some(&target.views[own]).filter(|_| !layout.is_empty() && !repeated[own]))
        };
        collect_exactly((0..structure.array_count()).map(pair))
    }

    /// # Safety
    /// It was made for these values. `targets` come from [`targets`](Self::targets), and overlap no value.
    pub unsafe fn run(&self, values: &impl PackedValues, targets: &[Option<&View>]) -> Result<Routes> {
        let first = &self.forms[0];
        let mut left = Vec::with_capacity(targets.len());
        // The result is mostly packed as the first value is, which leaves the sort nothing to do.
        let arrays = self.result.structure.index()?.packed_order.iter().map(|&array| array as usize);
        for (array, view) in arrays.filter_map(|array| Some((array, targets[array]?))) {
            // A target that is refused stays as it was.
            let found = if matches!(self.work, Work::Copy) { placed_for_copy(view) } else { placed(view) };
            self.with_path(array, found)?;
            let Stored { part, offset_bytes, .. } = first.stored(array)?;
            left.push(((view.gpu.is_none(), part, offset_bytes), (array, view)));
        }
        left.sort_unstable_by_key(|&(place, _)| place);
        let (mut left, mut shares) = (Vec::from_iter(left.into_iter().map(|(_, target)| target)), Vec::new());
        while let Some(&(_, view)) = left.first() {
            let own;
            (own, left) = partition(left, |(_, other)| is_on(other, view.gpu.as_ref()));
            shares.push(own);
        }
        // Dividing by running weights lays out the whole tree, so it is done once.
        let divides = first.running.is_some()
            && matches!(&self.work, Work::Fold { rules, .. } if rules.iter().any(|rule| rule.has_running_weights()));
        let (batch_arrays, mut routes) = (if divides { usize::MAX } else { BATCH_ARRAYS }, Routes::NONE);
        for targets in shares.iter().flat_map(|own| own.chunks(batch_arrays)) {
            let fill = Fill { plan: self, values, gpu: targets[0].1.gpu.as_ref(), targets };
            // SAFETY: the caller's promise.
            routes |= unsafe {
                match &self.work {
                    Work::Copy => fill.copy(),
                    Work::Select(selection) => fill.select(selection),
                    Work::Concatenate(axes) => fill.concatenate(axes),
                    Work::Fold { rules, weights, divisor } => fill.fold(rules, weights, *divisor),
                    Work::Tile { rule, weights, starts } => {
                        fill.tile(fill.targets[0], *rule, |value| (starts[value].clone(), weights[value]))
                    }
                }
            }?;
        }
        Ok(routes)
    }

    fn with_path<T>(&self, array: usize, outcome: Result<T>) -> Result<T> {
        let structure = &self.result.structure;
        outcome.map_err(|cause| structure.at(structure.array_node(array), cause))
    }
}

/// One batch of one processor's work. Each unsafe method needs the promise of [`ValuePlan::run`].
struct Fill<'a, V> {
    plan: &'a ValuePlan,
    values: &'a V,
    gpu: Option<&'a Gpu>,
    /// Arrays of the result, as the first value is packed, each with its target.
    targets: &'a [(usize, &'a View)],
}

impl<'a, V: PackedValues> Fill<'a, V> {
    fn layout(&self, array: usize) -> &'a Layout {
        &self.plan.result.structure.array(array).layout
    }

    /// Opens the parts that hold some `arrays`. Gives a term of weight 1 for each value.
    fn open(&self, arrays: impl Iterator<Item = usize> + Clone) -> Result<(Sources<'a>, Vec<Term>)> {
        let mut needed_bytes = Vec::with_capacity(self.plan.forms.len());
        for form in &self.plan.forms {
            let (mut needed, whole) = ([0; 2], form.part_bytes()?);
            for own in arrays.clone().map(|array| form.array(array)).filter(|own| !own.layout.is_empty()) {
                needed[usize::from(own.is_on_gpu)] = whole[usize::from(own.is_on_gpu)];
                if needed == whole {
                    break;
                }
            }
            needed_bytes.push(needed);
        }
        let (mut wanted, mut terms) = (Vec::new(), Vec::with_capacity(self.plan.form_of.len()));
        for (value, &form) in self.plan.form_of.iter().enumerate() {
            let want = |(part, &size_bytes): (usize, &usize)| {
                wanted.extend((size_bytes > 0).then_some(PartRange { value, part, bytes: 0..size_bytes }));
                if size_bytes > 0 { wanted.len() - 1 } else { usize::MAX }
            };
            terms.push(Term {
                form,
                parts: needed_bytes[form].iter().enumerate().map(want).collect(),
                weight: 1.0,
            });
        }
        Ok((self.values.open(self.gpu, &wanted)?, terms))
    }

    fn arrays(targets: &[(usize, &View)]) -> impl Iterator<Item = usize> + Clone {
        targets.iter().map(|&(array, _)| array)
    }

    /// Where a term's array lies in the sources that were opened.
    fn opened(&self, term: &Term, array: usize) -> Result<Stored> {
        self.plan.forms[term.form]
            .stored(array)
            .map(|stored| Stored { part: term.parts[stored.part], ..stored })
    }

    unsafe fn copy(&self) -> Result<Routes> {
        let (sources, terms) = self.open(Self::arrays(self.targets))?;
        let unpacked = |&(array, view): &(usize, &View)| {
            let (stored, target) =
                (self.opened(&terms[0], array)?, self.plan.with_path(array, placed_for_copy(view))?);
            Ok(Unpacked { shape: self.layout(array).shape(), stored, target })
        };
        // SAFETY: the caller's promise.
        unsafe { unpack_arrays(sources, &collect_exactly(self.targets.iter().map(unpacked))?) }
    }

    unsafe fn select(&self, Selection { shape, first, steps, counts, .. }: &Selection) -> Result<Routes> {
        let (sources, terms) = self.open(Self::arrays(self.targets))?;
        let view = self.targets[0].1;
        let own = view.elements()?;
        let target = Elements { strides: own.strides.spread_over(view.own_layout().shape(), counts), ..own };
        // SAFETY: the caller's promise.
        unsafe { unpack_box(sources, self.opened(&terms[0], 0)?, shape, first, steps, counts, &target) }
    }

    /// Each source of an array is copied to its stretch of the target. Where types differ, a fold converts them.
    unsafe fn concatenate(&self, axes: &[usize]) -> Result<Routes> {
        let ValuePlan { forms, form_of, .. } = self.plan;
        // Moves `next` past a value's array, and gives where that starts.
        let advance = |next: &mut u64, form: usize, array: usize| {
            let own = &forms[form].array(array).layout;
            std::mem::replace(next, *next + if own.is_empty() { 0 } else { own.extent(axes[array]) })
        };
        let keeps_type = |&(array, _): &(usize, &View)| {
            let mut layouts = forms.iter().map(|form| &form.array(array).layout);
            layouts.all(|own| own.is_empty() || own.element() == self.layout(array).element())
        };
        let (copied, converted): (Vec<_>, Vec<_>) = self.targets.iter().copied().partition(keeps_type);
        let ((sources, terms), mut unpacked) = (self.open(Self::arrays(&copied))?, Vec::new());
        let mut ends = vec![0; copied.len()];
        for term in &terms {
            for (&(array, view), end) in copied.iter().zip(&mut ends) {
                let (own, start) = (&forms[term.form].array(array).layout, advance(end, term.form, array));
                if !own.is_empty() {
                    let target = self.plan.with_path(array, stretch_of(view, axes[array], start, own))?;
                    unpacked.push(Unpacked { shape: own.shape(), stored: self.opened(term, array)?, target });
                }
            }
        }
        // SAFETY: the caller's promise, and the stretches lie end to end.
        let mut routes = unsafe { unpack_arrays(sources, &unpacked) }?;
        for (array, view) in converted {
            let starts = Vec::from_iter(form_of.iter().scan(0, |end, &form| Some(advance(end, form, array))));
            let layout = self.layout(array);
            let result = layout.element();
            let accumulator = if matches!(result, Type::F16 | Type::Bf16) { Type::F32 } else { result };
            let rule = FoldRule { op: Op::Sum, saturate: false, omit_nan: false, accumulator, result };
            let at = |value: usize| {
                let mut at = vec![0; layout.shape().len()];
                at[axes[array]] = starts[value];
                (at, 1.0)
            };
            // SAFETY: the caller's promise.
            routes |= unsafe { self.tile((array, view), rule, at) }?;
        }
        Ok(routes)
    }

    /// `place` gives a value's first index and its weight.
    unsafe fn tile(
        &self,
        (array, view): (usize, &View),
        rule: FoldRule,
        place: impl Fn(usize) -> (Vec<u64>, f64),
    ) -> Result<Routes> {
        let ((sources, terms), shape) = (self.open(std::iter::once(array))?, self.layout(array).shape());
        let mut tiles = Vec::with_capacity(terms.len());
        for (value, term) in terms.iter().enumerate() {
            let own = &self.plan.forms[term.form].array(array).layout;
            if !own.is_empty() {
                let (shape, (at, weight)) =
                    (Vec::from_iter((0..shape.len()).map(|axis| own.extent(axis))), place(value));
                tiles.push(Tile { stored: self.opened(term, array)?, shape, at, weight });
            }
        }
        // SAFETY: the caller's promise.
        unsafe { fold_tiles(sources, rule, &tiles, shape, &self.plan.with_path(array, view.elements())?) }
    }

    unsafe fn fold(&self, rules: &[FoldRule], weights: &[f64], divisor: f64) -> Result<Routes> {
        let (forms, is_total) = (&self.plan.forms, self.plan.forms[0].running.is_some());
        let (plain, weighed) =
            partition(self.targets.to_vec(), |&(array, _)| !(is_total && rules[array].has_running_weights()));
        let (sources, mut terms) = self.open(Self::arrays(&plain))?;
        terms.iter_mut().zip(weights).for_each(|(term, &weight)| term.weight = weight);
        let mut stored = Vec::with_capacity(plain.len() * forms.len());
        for array in Self::arrays(&plain) {
            for form in forms {
                stored.push(form.stored(array)?);
            }
        }
        let fold = |(&(array, view), stored): (&(usize, &View), _)| {
            // A partial's NaN is a sum's outcome, and no term.
            let omit_nan = rules[array].omit_nan && !(is_total && rules[array].op == Op::Sum);
            Ok(ArrayFold {
                rule: FoldRule { omit_nan, ..rules[array] },
                shape: self.layout(array).shape(),
                stored,
                carry: None,
                output: FoldOutput::Result { target: self.plan.with_path(array, placed(view))?, divisor },
            })
        };
        let folds = collect_exactly(plain.iter().zip(stored.chunks(forms.len())).map(fold))?;
        // SAFETY: the caller's promise.
        unsafe {
            let mut routes = fold_arrays(sources, &terms, &folds)?;
            if !weighed.is_empty() {
                routes |= self.divide_by_running_weights(&weighed, rules)?;
            }
            Ok(routes)
        }
    }

    /// For a total's means that leave out NaN: sums the partials' values and their weights, and then divides.
    unsafe fn divide_by_running_weights(
        &self,
        targets: &[(usize, &View)],
        rules: &[FoldRule],
    ) -> Result<Routes> {
        let mut is_wanted = vec![false; rules.len()];
        Self::arrays(targets).for_each(|array| is_wanted[array] = true);
        let sums =
            RunningLayout::new(&self.plan.result, rules.to_vec(), |array| is_wanted[array].then_some(0))?;
        let (scratch, mut routes) = (self.values.scratch(self.gpu, sums.part_bytes()[0])?, Routes::NONE);
        let running = Self::arrays(targets).map(|array| sums.running(array, scratch.region()));
        let running = running.collect::<Result<Vec<_>>>()?;
        for plane in [0, 1] {
            let of_forms = |array: usize| {
                let partials = self
                    .plan
                    .forms
                    .iter()
                    .filter_map(move |form| Some((form.running.as_ref()?, form.arrays[array])));
                partials.map(move |(partial, own)| partial.stored(own)[plane])
            };
            let stored = Vec::from_iter(Self::arrays(targets).flat_map(of_forms));
            let sum = |((array, running), stored): ((usize, &Running), _)| {
                let (accumulator, values) = match running.weights.filter(|_| plane == 1) {
                    Some(weights) => (Type::F64, weights),
                    None => (rules[array].accumulator, running.values),
                };
                let rule = FoldRule {
                    op: Op::Sum,
                    saturate: false,
                    omit_nan: false,
                    accumulator,
                    result: accumulator,
                };
                let output = FoldOutput::Running(Running { values, weights: None, ..*running });
                ArrayFold { rule, shape: self.layout(array).shape(), stored, carry: None, output }
            };
            let each = Self::arrays(targets).zip(&running).zip(stored.chunks(self.plan.forms.len()));
            let (sources, terms) = self.open(Self::arrays(targets))?;
            // SAFETY: the scratch is ours alone.
            routes |= unsafe { fold_arrays(sources, &terms, &Vec::from_iter(each.map(sum))) }?;
        }
        let divide = |(&(array, view), &running): (&(usize, &View), &Running)| {
            let output =
                FoldOutput::Result { target: self.plan.with_path(array, placed(view))?, divisor: 1.0 };
            let shape = self.layout(array).shape();
            Ok(ArrayFold { rule: rules[array], shape, stored: &[], carry: Some(running), output })
        };
        let folds = targets.iter().zip(&running).map(divide).collect::<Result<Vec<_>>>()?;
        // SAFETY: the caller's promise, and the scratch outlasts the work.
        unsafe { fold_arrays(Sources::in_place(self.gpu, [])?, &[], &folds) }.map(|_| routes)
    }
}

/// Collecting results forgets how many there are, and so grows the vector step by step.
fn collect_exactly<T>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = Vec::with_capacity(items.len());
    for item in items {
        all.push(item?);
    }
    Ok(all)
}

/// Those that are chosen, which is mostly all, and the others.
fn partition<T>(mut items: Vec<T>, is_chosen: impl Fn(&T) -> bool) -> (Vec<T>, Vec<T>) {
    let others = items.extract_if(.., |item| !is_chosen(item)).collect();
    (items, others)
}

/// Where a source of `own` layout goes in a concatenation's target.
fn stretch_of(target: &View, axis: usize, start: u64, own: &Layout) -> Result<Placed> {
    let (whole, elements) = (target.own_layout(), target.elements()?.starting_at(axis, start));
    let slower_axes = match whole.order() {
        Order::ColumnMajor => axis + 1..whole.shape().len(),
        Order::RowMajor => 0..axis,
    };
    Ok(match target.is_dense() && slower_axes.into_iter().all(|slower| whole.extent(slower) == 1) {
        true => Placed::Dense(elements.region.part(elements.offset_bytes, own.size_bytes())?, whole.order()),
        false => Placed::Strided(elements),
    })
}
