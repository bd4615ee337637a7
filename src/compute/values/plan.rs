//! Matches packed values by path, and says what copying, folding or joining them gives.

use std::collections::HashMap;
use std::sync::Arc;

use super::running::RunningLayout;
use crate::compute::concat::Concatenation;
use crate::compute::packed::Stored;
use crate::model::{
    FoldRule, Kind, Layout, Namer, Outline, Pairing, Recipe, Result, Selection, Slice, Step, Structure,
    Tiling, TreeArray, Type, bail, check_weights, common_element, refuse_sparse,
};

pub struct ValuePlan {
    pub result: Outline,
    pub(super) forms: Vec<Form>,
    /// Of each value.
    pub(super) form_of: Vec<usize>,
    pub(super) work: Work,
}

/// What values of one structure have in common. A plan has nothing for each pair of a value and an array.
pub(super) struct Form {
    structure: Arc<Structure>,
    /// For each array of the result, its number here.
    pub arrays: Vec<usize>,
    /// For a total's partial, which holds running values in the place of its additions' arrays.
    pub running: Option<RunningLayout>,
}

pub(super) enum Work {
    Copy,
    Select(Selection),
    /// With each array's axis.
    Concatenate(Vec<usize>),
    Fold {
        rules: Vec<FoldRule>,
        weights: Vec<f64>,
        divisor: f64,
    },
    Tile {
        rule: FoldRule,
        weights: Vec<f64>,
        starts: Vec<Vec<u64>>,
    },
}

impl Form {
    /// `array` is the result's, here and below.
    pub fn array(&self, array: usize) -> &TreeArray {
        self.structure.array(self.arrays[array])
    }

    #[inline]
    pub fn stored(&self, array: usize) -> Result<Stored> {
        if let Some(running) = &self.running {
            return Ok(running.stored(self.arrays[array])[0]);
        }
        let (TreeArray { layout, is_on_gpu, .. }, packing) =
            (self.array(array), &self.structure.index()?.packing);
        let (part, offset_bytes) = (usize::from(*is_on_gpu), packing.offsets[self.arrays[array]]);
        Ok(Stored { part, offset_bytes, element: layout.element(), order: layout.order() })
    }

    pub fn part_bytes(&self) -> Result<[usize; 2]> {
        Ok(self
            .running
            .as_ref()
            .map_or(self.structure.index()?.packing.part_bytes, RunningLayout::part_bytes))
    }
}

impl ValuePlan {
    /// The branch of a value at `path`, or with `slices` a box of the array there.
    pub fn copy(value: &Outline, path: &[Step], slices: Option<&[Slice]>) -> Result<Self> {
        let (mut result, arrays) = match path {
            [] => (value.clone(), Vec::from_iter(0..value.structure.array_count())),
            _ => value.branch(path)?,
        };
        let work = match (slices, result.structure.kind(0)) {
            (None, _) => Work::Copy,
            (Some(slices), Kind::Array(array)) => {
                let selection = Selection::new(&array.layout, slices)?;
                result = Outline::of_array(selection.result.clone(), array.is_on_gpu);
                Work::Select(selection)
            }
            (Some(_), other) => {
                bail!(Mismatch, "only an array has a part, and this is {other}. Give the path to one")
            }
        };
        let forms = vec![Form { structure: value.structure.clone(), arrays, running: None }];
        Ok(Self { result, forms, form_of: vec![0], work })
    }

    /// The left fold of values, leaf by leaf.
    pub fn reduce(values: &[Outline], recipe: &Recipe, weights: Option<&[f64]>, name: Namer) -> Result<Self> {
        let weights = weights_of(weights, values.len())?;
        let plan = Self::matched(values, name, true)?;
        let rules = recipe.rules(&values[0], |array| (plan.met_element(array), plan.are_numbers(array)))?;
        plan.finish_fold(rules, weights.iter().fold(0.0, |sum, weight| sum + weight), weights)
    }

    /// Combines a total's partials, each of which holds additions like one of `additions`. Those weigh `weight` in all.
    /// They meet in a type that is no narrower than `least`.
    pub fn collect(additions: &[Outline], recipe: &Recipe, weight: f64, least: Option<Type>) -> Result<Self> {
        let mut plan = Self::matched(additions, &|_| "an addition".into(), false)?;
        let met = |array| {
            (least.into_iter().fold(plan.met_element(array), Type::promoted), plan.are_numbers(array))
        };
        let mut rules = recipe.rules(&additions[0], met)?;
        for form in &mut plan.forms {
            let outline = Outline { structure: form.structure.clone(), texts: Arc::default() };
            let running = form.running.insert(RunningLayout::of_additions(&outline, recipe)?);
            // Numbers of several types may have been folded in a wider one than they meet in.
            for (rule, &own) in rules.iter_mut().zip(&form.arrays) {
                let wider = rule.accumulator.promoted(running.rules[own].accumulator);
                if wider != rule.accumulator {
                    (rule.accumulator, rule.result) =
                        (wider, if rule.result.is_float() { wider } else { rule.result });
                }
            }
        }
        plan.finish_fold(rules, weight, vec![1.0; additions.len()])
    }

    /// Folds arrays into their places in a larger one.
    pub fn tile(
        values: &[Outline],
        recipe: &Recipe,
        weights: Option<&[f64]>,
        tiling: Tiling,
        name: Namer,
    ) -> Result<Self> {
        if let Some(index) =
            values.iter().position(|value| !matches!(value.structure.kind(0), Kind::Array(_)))
        {
            bail!(
                Mismatch,
                "{} is {}, but tiles must be arrays",
                name(index),
                values[index].structure.kind(0)
            );
        }
        let (weights, mut plan) = (weights_of(weights, values.len())?, Self::matched(values, name, false)?);
        let tiles = Vec::from_iter(values.iter().map(|value| value.structure.array(0)));
        let first = tiles.iter().position(|tile| !tile.layout.is_empty()).unwrap_or(0);
        let is_misfit =
            |tile: &&TreeArray| !tile.layout.is_empty() && common_element(tiles[first], tile).is_none();
        if let Some(index) = tiles.iter().position(is_misfit) {
            bail!(
                Mismatch,
                "{} is {}, but {} is {}",
                name(index),
                tiles[index].layout,
                name(first),
                tiles[first].layout
            );
        }
        let met = plan.met(0);
        let rule = recipe.rules(&values[0], |_| (met.layout.element(), false))?[0];
        let (shape, starts) = tiling.place(&Vec::from_iter(tiles.iter().map(|tile| &tile.layout)), name)?;
        plan.set_result(
            0,
            Layout::new(rule.result, met.layout.order(), shape)?,
            TreeArray { is_number: false, ..met },
        );
        Ok(Self { work: Work::Tile { rule, weights, starts }, ..plan })
    }

    /// Joins values leaf by leaf. A negative axis counts back from each array's last, and numbers become vectors.
    pub fn concatenate(values: &[Outline], axis: isize, name: Namer) -> Result<Self> {
        refuse_sparse(&values[0].structure)?;
        let (mut plan, mut axes) = (Self::matched(values, name, false)?, Vec::new());
        for array in 0..plan.result.structure.array_count() {
            let (met, structure) = (plan.met(array), &values[0].structure);
            let (axis, layout) = plan
                .join(array, &met, axis, name)
                .map_err(|it| structure.at(structure.array_node(array), it))?;
            plan.set_result(array, layout, TreeArray { is_number: false, ..met });
            axes.push(axis);
        }
        Ok(Self { work: Work::Concatenate(axes), ..plan })
    }

    /// Whether the result is its one value as it is.
    pub fn is_whole_copy(&self) -> bool {
        matches!(self.work, Work::Copy) && Arc::ptr_eq(&self.result.structure, &self.forms[0].structure)
    }

    /// For a plain copy: where each array of the result lies, as a part of the value and an offset in that.
    pub fn places_of_copy(&self) -> Result<Option<Vec<(usize, usize)>>> {
        let form = &self.forms[0];
        let place = |array| form.stored(array).map(|stored| (stored.part, stored.offset_bytes));
        matches!(self.work, Work::Copy).then(|| (0..form.arrays.len()).map(place).collect()).transpose()
    }

    /// Checks that each value has the paths and text of the first, whose outline is the result for now.
    fn matched(values: &[Outline], name: Namer, must_fold: bool) -> Result<Self> {
        let (first, mut forms, mut form_of) = (&values[0], Vec::new(), Vec::with_capacity(values.len()));
        let mut known = HashMap::new();
        for (index, value) in values.iter().enumerate() {
            let (form, like) = *known.entry(value.structure.index()?.id).or_insert((forms.len(), index));
            form_of.push(form);
            if like != index && values[like].texts == value.texts {
                continue;
            }
            let name = |side: usize| name(side * index);
            let pairing = Pairing::new(first, value, &name)?;
            pairing.check_texts()?;
            if must_fold {
                pairing.check_foldable()?;
            }
            let arrays = Vec::from_iter((0..first.structure.array_count()).map(|array| pairing.array(array)));
            forms.push(Form { structure: value.structure.clone(), arrays, running: None });
        }
        Ok(Self { result: first.clone(), forms, form_of, work: Work::Copy })
    }

    /// The type in which all meet. An empty array has no say beside others.
    fn met_element(&self, array: usize) -> Type {
        if let [only] = &self.forms[..] {
            return only.array(array).layout.element();
        }
        let layouts = self.forms.iter().map(|form| &form.array(array).layout);
        let filled = layouts.filter(|own| !own.is_empty()).map(Layout::element);
        filled.reduce(Type::promoted).unwrap_or_else(|| self.forms[0].array(array).layout.element())
    }

    fn are_numbers(&self, array: usize) -> bool {
        self.forms.iter().all(|form| form.array(array).is_number)
    }

    /// The first value's array, in that type.
    fn met(&self, array: usize) -> TreeArray {
        let all = || self.forms.iter().map(|form| form.array(array));
        let first = self.forms[0].array(array);
        let element = self.met_element(array);
        let order = all().find(|own| own.layout.order_matters()).unwrap_or(first).layout.order();
        TreeArray {
            layout: first
                .layout
                .with_order(order)
                .with_element(element)
                .unwrap_or_else(|_| first.layout.clone()),
            is_on_gpu: all().any(|own| own.is_on_gpu),
            is_number: self.are_numbers(array),
        }
    }

    /// The structure stays the first value's own, which is known already, unless an array differs.
    fn set_result(&mut self, array: usize, layout: Layout, rest: TreeArray) {
        let new = TreeArray { layout, ..rest };
        if new != *self.result.structure.array(array) {
            Arc::make_mut(&mut self.result.structure).set_array(array, new);
        }
    }

    fn finish_fold(mut self, rules: Vec<FoldRule>, divisor: f64, weights: Vec<f64>) -> Result<Self> {
        for (array, rule) in rules.iter().enumerate() {
            if self.forms.len() > 1 || rule.result != self.forms[0].array(array).layout.element() {
                let met = self.met(array);
                self.set_result(array, met.layout.with_element(rule.result)?, met);
            }
        }
        Ok(Self { work: Work::Fold { rules, weights, divisor }, ..self })
    }

    /// An array's axis, and its result.
    fn join(&self, array: usize, met: &TreeArray, axis: isize, name: Namer) -> Result<(usize, Layout)> {
        let (element, order) = (met.layout.element(), met.layout.order());
        let converts = !element.is_float8() && self.forms.iter().any(|form| form.array(array).is_number);
        let alike = |form: &Form| {
            let own = form.array(array).layout.with_order(order);
            if converts && !own.element().is_float8() { own.with_element(element) } else { Ok(own) }
        };
        let layouts = self.forms.iter().map(alike).collect::<Result<Vec<_>>>()?;
        let sources = Vec::from_iter(self.form_of.iter().map(|&form| &layouts[form]));
        let is_scalar = layouts.iter().all(|layout| layout.shape().is_empty());
        let axis = Concatenation::axis_from_start(if is_scalar && axis == -1 { 0 } else { axis }, &sources)?;
        Ok((axis, Concatenation::new(axis, &sources, name)?.result))
    }
}

fn weights_of(given: Option<&[f64]>, count: usize) -> Result<Vec<f64>> {
    given.map_or(Ok(vec![1.0; count]), |weights| check_weights(weights, count).map(|()| weights.to_vec()))
}
