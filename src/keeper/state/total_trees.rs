//! The trees that were added to one total. Each different one has partials of its own, which the collector joins.

use super::outlines::Outlines;
use crate::model::{Layout, Outline, OutlineId, Pairing, Result};

/// It is a user of each outline that it names.
#[derive(Default)]
pub struct TotalTrees {
    /// Of the additions since the total was last emptied, oldest first.
    present: Vec<OutlineId>,
    /// The oldest of those before. It still fixes the paths, types and shapes, but not the text.
    earlier: Option<OutlineId>,
}

impl TotalTrees {
    /// What a summary names.
    pub fn outlines(&self) -> &[OutlineId] {
        if self.present.is_empty() { self.earlier.as_slice() } else { &self.present }
    }

    /// Fails unless a tree fits the total's trees, those in `coming`, and its `arrays`.
    pub fn admit_tree(
        &self,
        all: &Outlines,
        new: OutlineId,
        mut coming: impl Iterator<Item = OutlineId>,
        arrays: Option<&Layout>,
    ) -> Result<()> {
        all.bytes(new)?;
        if self.present.contains(&new) {
            return Ok(());
        }
        let with_text = self.present.first().copied().or_else(|| coming.next());
        if let Some(first) = with_text.or(self.earlier).filter(|&first| first != new) {
            check_fit(&all.decode(first)?, &all.decode(new)?, with_text.is_some())?;
        }
        arrays.map_or(Ok(()), |layout| {
            check_fit(&Outline::of_array(layout.clone(), false), &all.decode(new)?, false)
        })
    }

    /// The same for an array, which can meet a number.
    pub fn admit_array(
        &self,
        all: &Outlines,
        new: &Layout,
        mut coming: impl Iterator<Item = OutlineId>,
    ) -> Result<()> {
        let first = self.outlines().first().copied().or_else(|| coming.next());
        first.map_or(Ok(()), |first| {
            check_fit(&all.decode(first)?, &Outline::of_array(new.clone(), false), false)
        })
    }

    pub fn count(&mut self, all: &mut Outlines, id: OutlineId) {
        if !self.present.contains(&id) {
            all.retain(id);
            self.present.push(id);
        }
    }

    pub fn empty(&mut self, all: &mut Outlines) {
        let mut present = self.present.drain(..);
        let ended = present.next().and_then(|oldest| self.earlier.replace(oldest));
        present.chain(ended).for_each(|id| all.release(id));
    }

    pub fn end(self, all: &mut Outlines) {
        self.present.into_iter().chain(self.earlier).for_each(|id| all.release(id));
    }
}

fn check_fit(first: &Outline, new: &Outline, with_text: bool) -> Result<()> {
    let name = |index: usize| ["the total's first addition", "this addition"][index].to_owned();
    let pairing = Pairing::new(first, new, &name)?;
    pairing.check_foldable()?;
    if with_text { pairing.check_texts() } else { Ok(()) }
}
