//! One total: what it holds, and whose turn it is.

use std::collections::{BTreeMap, HashMap};

use super::outlines::Outlines;
use super::total_ids::Ids;
use super::total_trees::TotalTrees;
use crate::ipc::{Addition, MemberId, PartialId, STALL_MS, Summary, SummaryExtension};
use crate::model::{Arithmetic, Layout, OutlineId, Result, Serial, bail};

/// How long additions stay stopped for a collector that timed out while it waited for those under way.
/// Otherwise one that waits in short slices would never find a pause among long additions.
pub const RETURN_MS: u64 = 200;
/// Additions are let through after this long, well before they would count as stalled.
const MAX_RESERVATION_MS: u64 = STALL_MS / 2;

pub type PartialKey = (MemberId, PartialId);

/// A collector's turn, kept between its slices.
#[derive(Clone, Copy)]
struct Reservation {
    since_ms: u64,
    until_ms: u64,
}

/// What one process has folded so far.
#[derive(Clone, Copy)]
pub struct Partial {
    /// A record with no key, which the total holds.
    pub record: Serial,
    /// Its first record, which fixes its place in the order of combination.
    pub first_record: Serial,
    pub additions: u64,
}

pub struct Total {
    pub arithmetic: Arithmetic,
    /// Of all the arrays that were ever counted.
    layout: Option<Layout>,
    trees: TotalTrees,
    ids: Ids,
    /// Of the additions in `count`.
    weight: f64,
    came_from_gpu: bool,
    pub count: u64,
    pub partials: HashMap<PartialKey, Partial>,
    /// The additions that have begun. Those with no id are being folded in place.
    pub adding: BTreeMap<PartialKey, Addition>,
    /// A collector is reading the partials.
    pub is_sealed: bool,
    /// A collector waits for the additions under way, so no more may start.
    pub is_draining: bool,
    reservation: Option<Reservation>,
    /// A partial may hold half an addition.
    pub is_spoilt: bool,
}

impl Total {
    pub fn new(arithmetic: Arithmetic) -> Self {
        Self {
            arithmetic,
            layout: None,
            trees: TotalTrees::default(),
            ids: Ids::default(),
            weight: 0.0,
            came_from_gpu: false,
            count: 0,
            partials: HashMap::new(),
            adding: BTreeMap::new(),
            is_sealed: false,
            is_draining: false,
            reservation: None,
            is_spoilt: false,
        }
    }

    /// The additions under way count here, since their callers may have returned already.
    pub fn summary(&self) -> Option<Summary> {
        let (arithmetic, arrays) = (self.arithmetic, self.arrays());
        let mut outlines = self.trees.outlines().to_vec();
        outlines.extend(self.coming_trees().filter(|id| !self.trees.outlines().contains(id)));
        let (has_arrays, is_basic) = (arrays.is_some(), outlines.is_empty() && self.is_basic());
        let layout = arrays.or_else(|| (!outlines.is_empty()).then(|| Layout::of_bytes(0)))?;
        let extension =
            (!is_basic).then(|| SummaryExtension { has_arrays, outlines, weight: self.weight.into() });
        let came_from_gpu = self.came_from_gpu || self.adding.values().any(|addition| addition.came_from_gpu);
        Some(Summary { arithmetic, layout, came_from_gpu, extension, count: self.count })
    }

    /// Of the arrays that were counted or are under way.
    fn arrays(&self) -> Option<Layout> {
        let coming = self.adding.values().filter(|addition| addition.outline().is_none());
        coming.fold(self.layout.clone(), |layout, addition| {
            self.arithmetic.admit(layout.as_ref(), &addition.layout).ok()
        })
    }

    fn coming_trees(&self) -> impl Iterator<Item = OutlineId> {
        self.adding.values().filter_map(Addition::outline)
    }

    fn coming_ids(&self) -> impl Iterator<Item = i64> {
        self.adding.values().filter_map(Addition::id)
    }

    /// Whether an addition with the same id was counted.
    pub fn has_counted(&self, addition: &Addition) -> bool {
        addition.id().is_some_and(|id| self.ids.contains(id))
    }

    fn is_basic(&self) -> bool {
        self.arithmetic.is_basic() && self.trees.outlines().is_empty() && self.weight == self.count as f64
    }

    /// Fails if a process that speaks `version` could not be told what it holds.
    pub fn check_known_to(&self, version: u32) -> Result<()> {
        if version < 3 && !(self.is_basic() && self.coming_trees().next().is_none()) {
            bail!(
                Mismatch,
                "the total has trees, weights or an operation that this process's gpuferry is too old to know. Upgrade it"
            );
        }
        Ok(())
    }

    /// None until the additions that would change it have ended, since they may yet fail.
    pub fn settled_summary(&self) -> Option<Summary> {
        let is_settled =
            self.arrays() == self.layout && self.coming_trees().all(|id| self.trees.outlines().contains(&id));
        self.summary().filter(|_| is_settled && !self.is_spoilt)
    }

    /// Fails unless the addition fits the others.
    pub fn admit(&self, outlines: &Outlines, addition: &Addition) -> Result<()> {
        addition.id().map_or(Ok(()), |id| self.ids.admit(id, self.coming_ids()))?;
        let arrays = self.arrays();
        if let Some(id) = addition.outline() {
            return self.trees.admit_tree(outlines, id, self.coming_trees(), arrays.as_ref());
        }
        self.trees.admit_array(outlines, &addition.layout, self.coming_trees())?;
        self.arithmetic.admit(arrays.as_ref(), &addition.layout).map(drop)
    }

    /// Whether neither a collector nor another addition stands in the way.
    pub fn may_change(&self, key: PartialKey, id: Option<i64>, now_ms: u64) -> bool {
        let is_under_way = self.adding.contains_key(&key) || self.coming_ids().any(|other| Some(other) == id);
        let is_awaited = self.is_draining || self.reserved_until_ms(now_ms).is_some();
        !self.is_sealed && !is_awaited && !is_under_way
    }

    /// For an admitted addition that its partial now holds.
    pub fn count_addition(&mut self, outlines: &mut Outlines, key: PartialKey, addition: &Addition) {
        self.partials.entry(key).and_modify(|partial| partial.additions += 1);
        self.count += 1;
        addition.id().into_iter().for_each(|id| self.ids.insert(id));
        self.weight += addition.weight();
        match addition.outline() {
            Some(id) => self.trees.count(outlines, id),
            None => self.layout = self.arithmetic.admit(self.layout.as_ref(), &addition.layout).ok(),
        }
        self.came_from_gpu |= addition.came_from_gpu;
    }

    pub fn seal(&mut self) {
        (self.is_sealed, self.reservation) = (true, None);
    }

    /// Gives the records that the total holds no longer.
    pub fn empty(&mut self, outlines: &mut Outlines) -> Vec<Serial> {
        (self.count, self.weight, self.ids) = (0, 0.0, Ids::default());
        self.trees.empty(outlines);
        self.partials.drain().map(|(_, partial)| partial.record).collect()
    }

    /// The same, when it is released.
    pub fn end(mut self, outlines: &mut Outlines) -> Vec<Serial> {
        let records = self.empty(outlines);
        self.coming_trees().chain(self.arithmetic.operations()).for_each(|id| outlines.release(id));
        self.trees.end(outlines);
        records
    }

    pub fn reserve(&mut self, waiting_since_ms: u64, now_ms: u64) {
        let earlier = self.reservation.filter(|earlier| earlier.until_ms > waiting_since_ms);
        let since_ms = earlier.map_or(waiting_since_ms, |earlier| earlier.since_ms);
        self.reservation = (now_ms < since_ms + MAX_RESERVATION_MS)
            .then_some(Reservation { since_ms, until_ms: now_ms + RETURN_MS });
    }

    pub fn reserved_until_ms(&self, now_ms: u64) -> Option<u64> {
        self.reservation.map(|reservation| reservation.until_ms).filter(|&until_ms| until_ms > now_ms)
    }

    /// The order in which they are combined.
    pub fn partials_oldest_first(&self) -> Vec<Serial> {
        let mut partials = Vec::from_iter(self.partials.values());
        partials.sort_unstable_by_key(|partial| partial.first_record);
        partials.into_iter().map(|partial| partial.record).collect()
    }
}
