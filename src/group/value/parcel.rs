//! A value as other ranks know it: its form, and where its parts lie.

use crate::memory::{Region, Slot};
use crate::model::{
    Description, GPU_PART, GpuId, Layout, Location, Outline, Pairing, Result, Structure, TreeArray, error,
};

/// All of a value but its elements.
#[derive(Clone, Debug)]
pub enum Form {
    Array { layout: Layout, is_on_gpu: bool },
    Tree(Outline),
}

impl From<Outline> for Form {
    fn from(outline: Outline) -> Self {
        match outline.structure.plain_array() {
            Some(array) => Form::Array { layout: array.layout.clone(), is_on_gpu: array.is_on_gpu },
            None => Form::Tree(outline),
        }
    }
}

impl Form {
    pub fn layout(&self) -> Option<&Layout> {
        if let Form::Array { layout, .. } = self { Some(layout) } else { None }
    }

    pub fn outline(&self) -> Outline {
        match self {
            Form::Array { layout, is_on_gpu } => Outline::of_array(layout.clone(), *is_on_gpu),
            Form::Tree(outline) => outline.clone(),
        }
    }

    pub fn describe(&self) -> Description {
        match self {
            Form::Array { layout, is_on_gpu } => Description::of_array(layout.clone(), *is_on_gpu),
            Form::Tree(outline) => Description::of_value(outline),
        }
    }

    /// Of its host part and its GPU part, once it is packed.
    pub fn part_bytes(&self) -> Result<[usize; 2]> {
        Ok(match self {
            Form::Array { layout, is_on_gpu: false } => [layout.size_bytes(), 0],
            Form::Array { layout, is_on_gpu: true } => [0, layout.size_bytes()],
            Form::Tree(outline) => outline.structure.index()?.packing.part_bytes,
        })
    }

    pub fn size_bytes(&self) -> Result<usize> {
        Ok(self.part_bytes()?.iter().sum())
    }

    /// Equal for forms whose folds take the same kernels.
    pub fn kernel_key(&self) -> Result<u64> {
        Ok(match self {
            Form::Array { layout, .. } => layout.element() as u64,
            Form::Tree(outline) => outline.structure.index()?.id.short(),
        })
    }

    /// Whether the same stretch of each can be folded. The two are known to have the same paths and shapes.
    pub fn lies_as(&self, other: &Form) -> bool {
        let alike = |a: &Layout, b: &Layout| {
            a.element() == b.element() && (a.order() == b.order() || !a.order_matters())
        };
        match self.layout().zip(other.layout()) {
            Some((own, others)) => alike(own, others),
            None => {
                let differ = || error!(Mismatch, "they lie differently");
                // The mean of numbers can have another type than that of arrays.
                pair_arrays(&self.outline(), &other.outline(), |a, b| {
                    (alike(&a.layout, &b.layout) && a.is_number == b.is_number)
                        .then_some(())
                        .ok_or_else(differ)
                })
                .is_ok()
            }
        }
    }

    /// Checks that a target of this form has the paths, types and shapes of `result`.
    pub fn check_takes(&self, result: &Form, any_order: bool) -> Result<()> {
        match self.layout().zip(result.layout()) {
            Some((own, result)) => own.check_takes(result, any_order, "the result"),
            None => pair_arrays(&result.outline(), &self.outline(), |result, own| {
                own.layout.check_takes(&result.layout, true, "the result")
            }),
        }
    }
}

/// Calls `check` with the arrays at each path, unless the two have one structure.
fn pair_arrays(
    result: &Outline,
    target: &Outline,
    check: impl Fn(&TreeArray, &TreeArray) -> Result<()>,
) -> Result<()> {
    let [first, second]: [&Structure; 2] = [&result.structure, &target.structure];
    if first.index()?.id == second.index()?.id {
        return Ok(());
    }
    let name = |side: usize| ["the result", "the target"][side].to_owned();
    let pairing = Pairing::new(result, target, &name)?;
    (0..first.array_count()).try_for_each(|array| {
        let checked = check(first.array(array), second.array(pairing.array(array)));
        checked.map_err(|cause| first.at(first.array_node(array), cause))
    })
}

/// The host part and the GPU part. One that is empty, or goes in pieces, lies nowhere.
pub type Parts = [Option<Location>; 2];

#[derive(Clone, Debug)]
pub struct Parcel {
    pub form: Form,
    pub parts: Parts,
}

impl Parcel {
    /// `None` unless its GPU part stayed there.
    pub fn gpu(&self) -> Option<GpuId> {
        self.parts[GPU_PART].as_ref()?.block.gpu()
    }

    /// Of a plain array that is not empty, which has one part.
    pub fn only_part(&self) -> Option<&Location> {
        self.parts.iter().flatten().next()
    }
}

/// The slots of a packed value's parts.
#[derive(Default)]
pub struct Room(pub [Option<Slot>; 2]);

impl Room {
    pub fn parts(&self) -> Parts {
        self.0.each_ref().map(|slot| slot.as_ref().map(Slot::location))
    }

    pub fn regions(&self) -> [Region; 2] {
        self.0.each_ref().map(|slot| slot.as_ref().map_or(Region::EMPTY, Slot::region))
    }

    pub fn into_slots(self) -> impl Iterator<Item = Slot> {
        self.0.into_iter().flatten()
    }
}
