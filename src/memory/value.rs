//! A caller's value, once each of its arrays has been checked.

use super::view::View;
use crate::cuda::{Fence, Gpu};
use crate::model::{CallerStream, Outline, Place, Result, Strides, error};

/// An array, or a tree of them.
pub struct Value {
    /// In the order of the tree's arrays.
    pub views: Vec<View>,
    /// `None` for a plain array.
    pub tree: Option<Outline>,
}

impl From<View> for Value {
    fn from(view: View) -> Self {
        Self { views: vec![view], tree: None }
    }
}

impl Value {
    pub fn plain_array(&self) -> Option<&View> {
        self.views.first().filter(|_| self.tree.is_none())
    }

    /// An array is a tree of one node.
    pub fn outline(&self) -> Outline {
        self.tree.clone().unwrap_or_else(|| {
            Outline::of_array(self.views[0].own_layout().clone(), self.views[0].array.place != Place::Host)
        })
    }

    /// What tells the call that has it from another, when that is resumed.
    pub fn shapes(&self) -> (Option<&[u64]>, usize) {
        (self.views.first().map(|view| view.own_layout().shape()), self.views.len())
    }

    /// That of its first array on one. Its GPU part is packed there.
    pub fn gpu(&self) -> Option<&Gpu> {
        self.views.iter().find_map(|view| view.gpu.as_ref())
    }

    /// Stands for the caller's work on all the arrays. Wait for it before the CPU touches one.
    pub fn fence(&self, stream: CallerStream) -> Result<Fence> {
        if let Some(view) = self.plain_array() {
            return view.fence(stream);
        }
        // A stream belongs to one GPU, and with two we can't tell which.
        let first = self.gpu();
        let is_elsewhere =
            |view: &View| view.gpu.as_ref().zip(first).is_some_and(|(own, first)| !own.is_same(first));
        let stream = if self.views.iter().any(is_elsewhere) { CallerStream::default() } else { stream };
        let (fence, mut seen) = (Fence::default(), Vec::new());
        for view in self.views.iter().filter(|view| view.size_bytes() > 0) {
            let memory = (view.array.place, view.allocation.map(|found| (found.kind, found.context)));
            // The CPU comes behind the fence of the GPU's arrays in any case, which then need not wait.
            let is_covered =
                view.gpu.is_none() && first.is_some() && stream.is_named() && !stream.is_default();
            let is_pageable = view.allocation.is_none() && first.is_some();
            if is_covered || is_pageable || seen.contains(&memory) {
                view.wait_for_windows(stream)?;
            } else {
                seen.push(memory);
                fence.include(view.fence(stream)?);
            }
        }
        Ok(fence)
    }

    /// For a target: which arrays are the very same as an earlier one, as tied weights are. Other overlap fails.
    pub fn repeated_arrays(&self) -> Result<Vec<bool>> {
        let (mut repeated, views) = (vec![false; self.views.len()], &self.views);
        if self.spans_lie_apart() {
            return Ok(repeated);
        }
        let mut by_address = Vec::from_iter((0..views.len()).filter(|&at| views[at].size_bytes() > 0));
        by_address.sort_by_key(|&at| views[at].identity);
        by_address.dedup_by(|&mut later, &mut earlier| {
            repeated[later] = views[later].is_same(&views[earlier]);
            repeated[later]
        });
        let mut rest = &by_address[..];
        while let Some(&first) = rest.first() {
            let ((block, _), mut end) = (views[first].identity, 0);
            let reaches = |&&at: &&usize| {
                let (own_block, start) = views[at].identity;
                let is_within = at == first || (own_block == block && start < end);
                end = end.max(start + views[at].size_bytes());
                is_within
            };
            let tangled;
            (tangled, rest) = rest.split_at(rest.iter().take_while(reaches).count());
            if tangled.len() > 1 && !are_interleaved(tangled.iter().map(|&at| &views[at])) {
                let structure = self.outline().structure;
                let [a, b] = [tangled[0], tangled[1]].map(|at| structure.path(structure.array_node(at)));
                return Err(error!(
                    InvalidArgument,
                    "the target's arrays at {a} and {b} overlap, but are not the same"
                ));
            }
        }
        Ok(repeated)
    }

    /// The usual case, which is quick to tell. Offsets in different blocks may seem to overlap.
    fn spans_lie_apart(&self) -> bool {
        let mut spans = Vec::from_iter(self.views.iter().map(|view| (view.identity.1, view.size_bytes())));
        spans.sort_unstable_by_key(|&(start, _)| start);
        spans.retain(|&(_, size_bytes)| size_bytes > 0);
        spans.windows(2).all(|pair| pair[0].1 <= pair[1].0 - pair[0].0)
    }
}

/// Whether arrays whose spans overlap lie apart within rows of one pitch, as a matrix's columns do. They come by address.
fn are_interleaved<'a>(views: impl Iterator<Item = &'a View>) -> bool {
    let (mut origin, mut rows) = (None, Vec::new());
    for view in views {
        let (layout, strides) = (view.own_layout(), view.strides().cloned());
        let strides = strides.unwrap_or_else(|| Strides::dense(layout));
        let axes =
            (0..layout.shape().len()).map(|axis| (strides.along(axis).unsigned_abs(), layout.extent(axis)));
        let (pitch, extent) = axes.max().unwrap_or((0, 1));
        let (start, first_pitch) = *origin.get_or_insert((view.identity.1, pitch));
        if pitch == 0 || pitch != first_pitch {
            return false;
        }
        let within = (view.identity.1 - start) % pitch;
        rows.push(within..within + view.size_bytes() - pitch * (extent as usize - 1));
    }
    rows.sort_by_key(|row| row.start);
    rows.windows(2).all(|pair| pair[0].end <= pair[1].start)
        && rows.last().zip(origin).is_some_and(|(last, (_, pitch))| last.end <= pitch)
}
