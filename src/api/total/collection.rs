//! Planning the collection of a total that has trees, weights or new arithmetic.

use crate::compute::ValuePlan;
use crate::ipc::{Export, Summary};
use crate::model::{Arithmetic, Outline, Recipe, Result, Serial, error};
use crate::session::Session;

/// With no `partials`, the plan only describes the result.
pub fn plan_collection(
    session: &Session,
    summary: &Summary,
    partials: &[(Serial, Export)],
) -> Result<ValuePlan> {
    let extension =
        summary.extension.as_ref().ok_or_else(|| error!(InternalError, "the total is a plain one"))?;
    let (tree, met) = (|id| session.outlines.get(&session.client, id), summary.layout.element());
    let array = |element| Ok(Outline::of_array(summary.layout.with_element(element)?, summary.came_from_gpu));
    let of_partial = |(_, partial): &(Serial, Export)| match &partial.tree {
        Some(own) => tree(own.outline),
        None => array(if partial.layout.element().is_complex() { met } else { met.part() }),
    };
    let additions = match partials {
        [] => extension
            .outlines
            .iter()
            .map(|&id| tree(id))
            .chain(extension.has_arrays.then(|| array(met)))
            .collect(),
        _ => partials.iter().map(of_partial).collect::<Result<Vec<_>>>(),
    }?;
    // A total that was given complex arrays stays complex, though this round's may all be real.
    let least = (extension.has_arrays && met.is_complex()).then_some(met);
    ValuePlan::collect(&additions, &recipe_of(session, summary.arithmetic)?, extension.weight.into(), least)
}

/// A total's weights come with its additions, so they change no type.
pub(super) fn recipe_of(session: &Session, arithmetic: Arithmetic) -> Result<Recipe> {
    let operations =
        arithmetic.operations().map(|id| session.outlines.get(&session.client, id)).transpose()?;
    Ok(Recipe { arithmetic, operations, is_weighted: false })
}
