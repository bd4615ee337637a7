//! The ids of the additions that a total has counted.
//!
//! An id is recorded in the step that counts its addition, so a repeat of one that failed or died before that is
//! counted. Any other repeat succeeds and changes nothing, and its values are not compared. A repeat that meets the
//! first in mid-fold waits for its outcome, but if the first still waits for its caller's GPU work, whichever ends
//! first is counted.
//!
//! Such an addition always folds into a spare slot. So it needs room for a second partial, and a death in its middle
//! leaves the total whole. Additions with and without ids may share a total.

use std::collections::BTreeSet;

use crate::model::{MAX_IDS_IN_TOTAL, Result, bail};

/// A tree, since a hash table this large would stop the keeper while it grew.
#[derive(Default)]
pub struct Ids<const MAX: usize = MAX_IDS_IN_TOTAL>(BTreeSet<i64>);

impl<const MAX: usize> Ids<MAX> {
    pub fn contains(&self, id: i64) -> bool {
        self.0.contains(&id)
    }

    /// Fails unless `id` is there, or has room after those of the additions under way.
    pub fn admit(&self, id: i64, coming: impl Iterator<Item = i64>) -> Result<()> {
        if !self.contains(id) && self.0.len() + coming.filter(|&other| other != id).count() >= MAX {
            bail!(Limit, "the total has {MAX} ids, which is the limit. Collect it, and it forgets them");
        }
        Ok(())
    }

    pub fn insert(&mut self, id: i64) {
        self.0.insert(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Status;

    #[test]
    fn a_full_total_still_takes_repeats_and_counts_those_under_way() {
        let mut ids = Ids::<3>::default();
        [i64::MIN, 0].into_iter().for_each(|id| ids.insert(id));
        let admit = |id, coming: &[i64]| ids.admit(id, coming.iter().copied()).map_err(|it| it.status);
        assert_eq!([admit(7, &[]), admit(7, &[7]), admit(0, &[7])], [Ok(()); 3]);
        assert_eq!(admit(8, &[7]), Err(Status::Limit));
    }
}
