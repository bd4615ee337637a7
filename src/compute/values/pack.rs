//! Copies a caller's value into the parts of a packed one.
//!
//! One launch copies up to about 170 dense leaves. A leaf with strides, or in another order than its counterpart,
//! takes a launch of its own. The routes that a call allows concern the GPU's part.

use crate::compute::packed::{ArrayCopy, Placed, queue_copies};
use crate::compute::transpose::copy_elements;
use crate::cuda::{Fence, Gpu};
use crate::memory::{CopySide, Elements, Pinning, Region, Scratch, Value, View};
use crate::model::{GPU_PART, HOST_PART, Layout, Outline, Ranges, Result, Routes, Structure};
use crate::transfer::{Processor, copy_regions};

/// The most arrays whose work is laid out at once. Each takes several hundred bytes meanwhile, and for a large tree
/// that would be new memory in every call, whose page faults cost more than the work.
pub(super) const BATCH_ARRAYS: usize = 4096;

/// Gives room for one call, on a GPU or with `None` on the host.
pub type GetScratch<'a> = &'a dyn Fn(Option<&Gpu>, usize) -> Result<Scratch>;

/// The size of each part. `texts` are the outline's, encoded.
pub fn packed_bytes(outline: &Outline, texts: &[u8]) -> Result<[usize; 2]> {
    let mut sizes = outline.structure.index()?.packing.part_bytes;
    sizes[HOST_PART] += texts.len();
    Ok(sizes)
}

/// Packs behind the caller's work, and waits. The GPU part may be memory that only the CPU can reach.
///
/// # Safety
/// The parts are alive and ours to write, and overlap no array.
pub unsafe fn pack_value(
    value: &Value,
    texts: &[u8],
    parts: [Region; 2],
    fence: &Fence,
    scratch: GetScratch,
) -> Result<()> {
    let outline = value.outline();
    let (structure, index) = (&*outline.structure, outline.structure.index()?);
    let pack = |gpu: Option<&Gpu>, region| {
        let processor = Processor::new(gpu)?;
        let arrays = index.packed_order.iter().map(|&array| array as usize);
        let own = arrays.filter(|&array| structure.array(array).is_on_gpu == gpu.is_some());
        processor.queue_behind(fence)?;
        // SAFETY: the caller's promise, or the region is our scratch. The processor is waited for at once.
        unsafe { queue_packing(&processor, value, structure, own, &index.packing.offsets, region, fence) }?;
        processor.wait()
    };
    match value.gpu() {
        Some(gpu) if parts[GPU_PART].place() == gpu.place() => pack(Some(gpu), parts[GPU_PART])?,
        Some(gpu) => {
            let size_bytes = index.packing.part_bytes[GPU_PART];
            let packed = scratch(Some(gpu), size_bytes)?;
            pack(Some(gpu), packed.region())?;
            let from = CopySide { region: packed.region(), gpu: Some(gpu), pinning: Pinning::None };
            let to =
                CopySide { region: parts[GPU_PART].part(0, size_bytes)?, gpu: None, pinning: Pinning::None };
            // SAFETY: the caller's promise, and the scratch is ours alone.
            unsafe { copy_regions(to, from, &Ranges::whole(size_bytes), Routes::ANY, fence) }?;
        }
        None => {}
    }
    pack(None, parts[HOST_PART])?;
    // SAFETY: the caller's promise.
    unsafe { parts[HOST_PART].skip(outline.text_offset_bytes()?)?.write(texts) }
}

/// Queues the copies of some `arrays` to their `offsets` in `target`, in the layouts that `structure` gives them.
/// Those on another GPU than the processor's are copied before it returns.
///
/// # Safety
/// `target` is alive and ours to write until the processor is waited for, and overlaps no array.
pub(super) unsafe fn queue_packing(
    processor: &Processor,
    value: &Value,
    structure: &Structure,
    arrays: impl Iterator<Item = usize>,
    offsets: &[usize],
    target: Region,
    fence: &Fence,
) -> Result<()> {
    let mut copies = Vec::with_capacity(value.views.len().min(BATCH_ARRAYS));
    for array in arrays {
        if copies.len() == BATCH_ARRAYS {
            // SAFETY: the caller's promise, and the views vouch for the sources.
            unsafe { queue_copies(processor, &copies) }?;
            copies.clear();
        }
        let (view, layout) = (&value.views[array], &structure.array(array).layout);
        if layout.is_empty() {
            continue;
        }
        let (region, at) = (target.part(offsets[array], layout.size_bytes())?, |cause| {
            structure.at(structure.array_node(array), cause)
        });
        match processor.gpu().zip(view.gpu.as_ref()) {
            Some((own, other)) if !own.is_same(other) => {
                // SAFETY: the caller's promise.
                unsafe { fetch(own, region, view, layout, fence) }.map_err(at)?
            }
            _ => copies.push(ArrayCopy {
                layout,
                source: placed_for_copy(view).map_err(at)?,
                target: Placed::Dense(region, layout.order()),
            }),
        }
    }
    // SAFETY: the caller's promise, and the views vouch for the sources.
    unsafe { queue_copies(processor, &copies) }
}

/// Copies an array of another GPU to `gpu`, by the fastest route.
///
/// # Safety
/// `target` is alive and ours to write.
unsafe fn fetch(gpu: &Gpu, target: Region, view: &View, layout: &Layout, fence: &Fence) -> Result<()> {
    fence.wait()?;
    let dense = (!view.lies_as(layout))
        .then(|| Scratch::private(view.gpu.as_ref(), layout.size_bytes()))
        .transpose()?;
    let from =
        CopySide { region: dense.as_ref().map_or(view.region(), Scratch::region), ..view.copy_side(None) };
    let to = CopySide { region: target, gpu: Some(gpu), pinning: Pinning::None };
    // SAFETY: the caller's promise, the view vouches for the source, and the scratch is ours alone.
    unsafe {
        if dense.is_some() {
            let processor = Processor::new(view.gpu.as_ref())?;
            copy_elements(&Elements::dense(from.region, layout), &view.elements()?, layout, &processor)?;
        }
        copy_regions(to, from, &Ranges::whole(layout.size_bytes()), Routes::ANY, fence).map(drop)
    }
}

/// For a view that is not empty.
#[inline]
pub(super) fn placed(view: &View) -> Result<Placed> {
    Ok(match view.is_dense() {
        true => Placed::Dense(view.kernel_region()?, view.layout().order()),
        false => Placed::Strided(view.elements()?),
    })
}

/// The CPU copies bytes, which need no alignment.
#[inline]
pub(super) fn placed_for_copy(view: &View) -> Result<Placed> {
    match view.is_dense() && view.gpu.is_none() {
        true => Ok(Placed::Dense(view.region(), view.layout().order())),
        false => placed(view),
    }
}
