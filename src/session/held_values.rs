//! Held exports as packed values: their outlines, their text, and their parts.

use super::hold::Hold;
use super::placement::routes_to;
use crate::compute::{PackedValues, PartRange};
use crate::cuda::{Fence, Gpu};
use crate::ipc::Export;
use crate::memory::{Scratch, narrow};
use crate::model::{GPU_PART, HOST_PART, Location, Outline, Result, Routes, error};
use crate::transfer::{HeldArray, Sources};

impl Hold {
    pub fn has_tree(&self) -> bool {
        self.exports.iter().any(|(_, export)| export.tree.is_some())
    }

    /// One for each export, with its text. An array is a tree of one node.
    pub fn outlines(&self) -> Result<Vec<Outline>> {
        let mut outlines = Vec::<Outline>::with_capacity(self.exports.len());
        for (index, (_, export)) in self.exports.iter().enumerate() {
            let last = outlines.last().filter(|last| {
                let plain = last.structure.plain_array().filter(|_| export.tree.is_none());
                plain.is_some_and(|last| {
                    (&last.layout, last.is_on_gpu) == (&export.layout, export.came_from_gpu)
                })
            });
            let mut outline = match (&export.tree, last) {
                (_, Some(last)) => last.clone(),
                (None, _) => Outline::of_array(export.layout.clone(), export.came_from_gpu),
                (Some(tree), _) => {
                    let bare = self.session.outlines.get(&self.session.client, tree.outline);
                    bare.and_then(|bare| self.with_texts(bare, export))
                        .map_err(|it| it.within(self.label(index)))?
                }
            };
            // Equal text takes memory once, however many values have it.
            if let Some(first) = outlines.first().filter(|first| first.texts == outline.texts) {
                outline.texts = first.texts.clone();
            }
            outlines.push(outline);
        }
        Ok(outlines)
    }

    fn with_texts(&self, bare: Outline, export: &Export) -> Result<Outline> {
        if bare.structure.text_count() == 0 {
            return Ok(bare);
        }
        let (start, session) = (bare.text_offset_bytes()?, &self.session);
        let (location, size_bytes) = part_of(export, HOST_PART)?;
        let opened =
            session.importer.open_in_place(&session.client, &location.block, None, false, Routes::ANY)?;
        let (_, mapping) =
            opened.ok_or_else(|| error!(InternalError, "a tree's text is not in host memory"))?;
        // SAFETY: the mapping is alive, and the hold keeps the export's bytes from being used again.
        bare.with_encoded_texts(&unsafe {
            mapping.region().part(location.offset_bytes, size_bytes)?.skip(start)?.read()
        }?)
    }
}

fn part_of(export: &Export, part: usize) -> Result<(&Location, usize)> {
    let (location, size_bytes) = export.part(part);
    Ok((location.ok_or_else(|| error!(InternalError, "a part that is not empty lies nowhere"))?, size_bytes))
}

/// The routes to a part, for a reader who allows these. They concern a tree's GPU part alone.
pub fn routes_to_part(export: &Export, part: usize, allowed: Routes) -> Routes {
    if export.tree.is_some() && part != GPU_PART { Routes::ANY } else { routes_to(export, allowed) }
}

pub struct HeldValues<'a> {
    pub hold: &'a Hold,
    pub allowed: Routes,
    /// The caller's work on the target.
    pub fence: &'a Fence,
}

impl PackedValues for HeldValues<'_> {
    fn open(&self, gpu: Option<&Gpu>, wanted: &[PartRange]) -> Result<Sources<'_>> {
        let (exports, session) = (&self.hold.exports, &self.hold.session);
        let locate = |PartRange { value, part, bytes }: &PartRange| {
            let (location, size_bytes) = part_of(&exports[*value].1, *part)?;
            let start = narrow(0..size_bytes, bytes.start, bytes.len())?.start;
            Ok(Location { offset_bytes: location.offset_bytes + start, block: location.block.clone() })
        };
        let locations = wanted.iter().map(locate).collect::<Result<Vec<_>>>()?;
        let arrays = Vec::from_iter(wanted.iter().zip(&locations).map(|(range, location)| HeldArray {
            location,
            size_bytes: range.bytes.len(),
            allowed: routes_to_part(&exports[range.value].1, range.part, self.allowed),
        }));
        let name = |at: usize| self.hold.label(wanted[at].value);
        session.importer.open(&session.client, &arrays, gpu, true, &name)?.behind(self.fence)
    }

    fn scratch(&self, gpu: Option<&Gpu>, size_bytes: usize) -> Result<Scratch> {
        self.hold.session.scratch(gpu, size_bytes)
    }
}
