//! The memory that this process's buffers show it. Small arrays share a block, and a block can be mapped at
//! several addresses, so only this table can tell that a call would run into another array.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::block::Mapping;
use super::region::Region;
use crate::cuda::{Fence, Gpu};
use crate::model::{Array, BlockId, CallerStream, Place, Result};
use crate::os::PerProcess;
use crate::os::sync::lock;

#[derive(Clone)]
pub enum Rule {
    Own,
    Imported,
    Published,
    /// With the range's offset in that block, since a tree's branch may start anywhere.
    Writable(BlockId, usize),
    /// A window as its GPU sees it. The rules are those of the host memory under it.
    Alias {
        host_address: usize,
    },
    /// Host memory that is also in a pinned mapping, as its `part`.
    Window {
        mapping: Arc<Mapping>,
        part: Region,
    },
}

#[derive(Clone)]
pub struct BufferRange {
    pub start: usize,
    pub end: usize,
    pub place: Place,
    pub rule: Rule,
    /// Loans, windows and imports from trees may overlap anything. Other ranges are equal or apart.
    pub may_overlap: bool,
    /// The context whose reset frees its addresses for other memory, if there is one.
    ends_with: Option<Gpu>,
}

impl BufferRange {
    /// 0 if it overlaps nothing, and else `n` for a length below 2^n. That bounds how far back a search must look.
    fn class(&self) -> u32 {
        if self.may_overlap { (self.end - self.start).ilog2() + 1 } else { 0 }
    }

    fn is_same(&self, other: &Self) -> bool {
        let has_same_rule = match (&self.rule, &other.rule) {
            (Rule::Own, Rule::Own)
            | (Rule::Imported, Rule::Imported)
            | (Rule::Published, Rule::Published) => true,
            (Rule::Writable(own, _), Rule::Writable(others, _)) => own == others,
            // Each window has a mapping of its own.
            _ => false,
        };
        let has_same_end = match (&self.ends_with, &other.ends_with) {
            (Some(own), Some(others)) => own.is_same(others),
            (own, others) => own.is_none() && others.is_none(),
        };
        (self.start, self.end, self.place) == (other.start, other.end, other.place)
            && has_same_rule
            && has_same_end
    }
}

/// Its class, its start, and a number that tells apart those that differ otherwise.
type RangeKey = (u32, usize, u64);

/// Each range with the number of its claims, so that many imports of one export cost a search no more than one.
static RANGES: PerProcess<Mutex<BTreeMap<RangeKey, (BufferRange, usize)>>> = PerProcess::new();

/// Keeps a range in the table.
pub struct Claim(RangeKey);

impl Claim {
    /// An empty array needs none.
    pub fn new(array: &Array, rule: Rule, may_overlap: bool, ends_with: Option<&Gpu>) -> Option<Self> {
        let (start, end) = (array.address, array.address + array.layout.size_bytes());
        (end > start).then(|| {
            let ends_with = ends_with.cloned();
            let range = BufferRange { start, end, place: array.place, rule, may_overlap, ends_with };
            let (class, mut ranges) = (range.class(), lock(RANGES.get()));
            let mut alike = ranges.range((class, start, 0)..=(class, start, u64::MAX));
            let unused = (class, start, alike.clone().next_back().map_or(0, |((.., number), _)| number + 1));
            let key = alike.find(|(_, (known, _))| known.is_same(&range)).map_or(unused, |(&key, _)| key);
            ranges.entry(key).or_insert((range, 0)).1 += 1;
            Self(key)
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut ranges = lock(RANGES.get());
        let Some((_, claims)) = ranges.get_mut(&self.0) else { return };
        *claims -= 1;
        let _range = (*claims == 0).then(|| ranges.remove(&self.0));
        // Unpinning is slow, so not under the lock.
        drop(ranges);
    }
}

/// The ranges that a range runs into.
pub fn find(address: usize, size_bytes: usize) -> Vec<BufferRange> {
    let (ranges, end) = (lock(RANGES.get()), address.saturating_add(size_bytes));
    if ranges.is_empty() {
        return Vec::new();
    }
    let starting_from = |class, start| {
        let all = ranges.range((class, start, 0)..(class, end, 0)).rev().map(|(_, (range, _))| range);
        all.filter(|range| !range.ends_with.as_ref().is_some_and(Gpu::is_known_reset))
    };
    let reaches = |range: &&BufferRange| range.end > address;
    let mut found = Vec::from_iter(starting_from(0, 0).take_while(reaches).cloned());
    let class_after = |class: &u32| ranges.range((class + 1, 0, 0)..).next().map(|(&(next, ..), _)| next);
    for class in std::iter::successors(class_after(&0), class_after) {
        let earliest = address.saturating_sub(2usize.saturating_pow(class));
        found.extend(starting_from(class, earliest).filter(reaches).cloned());
    }
    drop(ranges);
    // This may be the first call since a reset.
    found.retain(|range| range.ends_with.as_ref().is_none_or(Gpu::is_alive));
    found
}

/// Work that was queued on a window is work on the host array under it.
pub fn wait_for_windows(array: &Array, stream: CallerStream) -> Result<()> {
    if array.place != Place::Host || stream.is_named() {
        return Ok(());
    }
    for range in find(array.address, array.layout.size_bytes()) {
        if let Rule::Window { mapping, .. } = range.rule
            && let Mapping::Pinned(pinned) = &*mapping
            && pinned.gpu().is_alive()
        {
            Fence::for_array(stream, Some(pinned.gpu()), None)?.wait()?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Layout, Order, Type};

    /// No other test has memory there.
    const BASE: usize = 1 << 62;

    fn claim(address: usize, size_bytes: usize, rule: Rule, may_overlap: bool) -> Claim {
        let layout = Layout::new(Type::U8, Order::RowMajor, [size_bytes as u64]).unwrap();
        Claim::new(&Array { address, place: Place::Host, layout }, rule, may_overlap, None).unwrap()
    }

    #[test]
    fn equal_claims_are_one_range_that_lasts_until_the_last_ends() {
        for may_overlap in [false, true] {
            let mut imports = Vec::from_iter((0..1000).map(|_| claim(BASE, 32, Rule::Imported, may_overlap)));
            let published = claim(BASE, 32, Rule::Published, may_overlap);
            assert_eq!(find(BASE, 32).len(), 2);
            imports.truncate(1);
            drop(published);
            assert!(matches!(find(BASE, 32)[..], [BufferRange { rule: Rule::Imported, .. }]));
            drop(imports);
            assert!(find(BASE, 32).is_empty());
        }
    }

    #[test]
    fn overlapping_ranges_of_every_size_are_found() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut span = || {
            let (start, bits) = (BASE + (1 << 40) + rng.usize(..4096), rng.u32(..12));
            start..start + rng.usize(1..=1 << bits)
        };
        let mut spans = Vec::from_iter((0..200).map(|_| span()));
        spans.sort_by_key(|span| (span.start, span.end));
        spans.dedup();
        let _claims = Vec::from_iter(spans.iter().map(|span| claim(span.start, span.len(), Rule::Own, true)));
        for wanted in (0..1000).map(|_| span()) {
            let met = spans.iter().filter(|span| span.start < wanted.end && wanted.start < span.end);
            assert_eq!(find(wanted.start, wanted.len()).len(), met.count());
        }
    }
}
