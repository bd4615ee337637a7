//! What copying, joining or folding parcels gives.

use super::parcel::{Form, Parcel};
use crate::compute::{Concatenation, Plan, ValuePlan};
use crate::model::{FoldRule, Layout, Op, Options, Outline, Rank, Recipe, Result};

/// How the ranks' values are folded.
pub struct Folding {
    pub recipe: Recipe,
    /// One for each rank.
    pub weights: Option<Vec<f64>>,
}

impl Folding {
    /// One for each array of the form, if all values have its types.
    pub fn rules(recipe: &Recipe, form: &Form) -> Result<Vec<FoldRule>> {
        match form.layout().filter(|_| recipe.arithmetic.op != Op::ByBranch) {
            Some(layout) => Ok(vec![recipe.rule(layout.element())?]),
            None => recipe.own_rules(&form.outline()),
        }
    }
}

pub enum ItemPlan {
    Array(Plan),
    Value { plan: ValuePlan, is_copy: bool },
}

/// One result, and the parcels that it is made from.
pub struct Item {
    pub plan: ItemPlan,
    pub result: Form,
    pub parcels: Vec<Parcel>,
    /// That of the first parcel. Any others are those of the next ranks.
    pub first_rank: usize,
}

pub fn name_of_value(rank: usize) -> String {
    format!("the value of {}", Rank(rank))
}

impl Item {
    pub fn copy_of(parcel: Parcel, rank: usize) -> Result<Self> {
        let plan = match &parcel.form {
            Form::Array { layout, .. } => ItemPlan::Array(Plan::Copy(layout.clone())),
            Form::Tree(outline) => {
                ItemPlan::Value { plan: ValuePlan::copy(outline, &[], None)?, is_copy: true }
            }
        };
        Ok(Self { plan, result: parcel.form.clone(), parcels: vec![parcel], first_rank: rank })
    }

    /// There is a parcel for each rank.
    pub fn fold_of(
        parcels: Vec<Parcel>,
        Folding { recipe, weights }: &Folding,
        any_order: bool,
    ) -> Result<Self> {
        let arithmetic = recipe.arithmetic;
        let plan = match layouts(&parcels).filter(|_| arithmetic.is_basic() && weights.is_none()) {
            Some(layouts) => {
                let (saturate, omit_nan) = (arithmetic.saturate, arithmetic.omit_nan);
                let options = Options { saturate, omit_nan, any_order, ..Options::default() };
                ItemPlan::Array(Plan::reduce(arithmetic.op, &layouts, &name_of_value, &options)?)
            }
            None => {
                let plan =
                    ValuePlan::reduce(&outlines(&parcels), recipe, weights.as_deref(), &name_of_value)?;
                ItemPlan::Value { plan, is_copy: false }
            }
        };
        Ok(Self::of_all(plan, parcels))
    }

    /// The same.
    pub fn concatenation_of(parcels: Vec<Parcel>, axis: isize, any_order: bool) -> Result<Self> {
        Concatenation::check_axis(axis.max(0) as usize)?;
        let plan = match layouts(&parcels) {
            Some(layouts) => {
                let (axis, options) = (
                    Concatenation::axis_from_start(axis, &layouts)?,
                    Options { any_order, ..Options::default() },
                );
                ItemPlan::Array(Plan::concatenate(axis, &layouts, &name_of_value, &options)?)
            }
            None => ItemPlan::Value {
                plan: ValuePlan::concatenate(&outlines(&parcels), axis, &name_of_value)?,
                is_copy: false,
            },
        };
        Ok(Self::of_all(plan, parcels))
    }

    fn of_all(plan: ItemPlan, parcels: Vec<Parcel>) -> Self {
        let result = match &plan {
            ItemPlan::Array(plan) => {
                let is_on_gpu =
                    parcels.iter().any(|parcel| matches!(parcel.form, Form::Array { is_on_gpu: true, .. }));
                Form::Array { layout: plan.result().clone(), is_on_gpu }
            }
            ItemPlan::Value { plan, .. } => plan.result.clone().into(),
        };
        Self { plan, result, parcels, first_rank: 0 }
    }
}

/// `None` unless all are plain arrays.
fn layouts(parcels: &[Parcel]) -> Option<Vec<&Layout>> {
    parcels.iter().map(|parcel| parcel.form.layout()).collect()
}

fn outlines(parcels: &[Parcel]) -> Vec<Outline> {
    parcels.iter().map(|parcel| parcel.form.outline()).collect()
}
