//! A caller's array, once it has been checked against the driver or the operating system.

use std::ops::Range;
use std::sync::Arc;

use bytesize::ByteSize;

use super::block::Mapping;
use super::buffer_table;
use super::buffer_table::Rule;
use super::copy_side::{CopySide, Pinning};
use super::elements::Elements;
use super::known::KnownMemory;
use super::region::Region;
use crate::cuda::{self, Allocation, Fence, Gpu, MemoryKind};
use crate::model::{
    Array, BlockId, CallerStream, Error, Layout, Place, Ranges, Result, Strides, Type, bail, error,
};
use crate::os;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub struct View {
    /// If the elements are scattered, all that they lie within.
    pub array: Array,
    scattered: Option<Box<Scattered>>,
    /// `None` for a host array, and for an empty one, which needs no context.
    pub gpu: Option<Gpu>,
    /// A host array has one if it is pinned or managed.
    pub allocation: Option<Allocation>,
    /// Where it starts, by whatever address it is reached: an offset in a writable block, or else an address.
    pub identity: (Option<BlockId>, usize),
    /// A pinned window that holds all of a host array, and the array's part of it.
    window: Option<(Arc<Mapping>, Region)>,
    access: Access,
}

/// An array that is dense in neither order.
struct Scattered {
    layout: Layout,
    strides: Strides,
    /// Of the first element, in the view's array.
    offset_bytes: usize,
}

const ADVICE: &str = "An address means nothing in another process: export it there and pass the ticket";

impl View {
    /// # Safety
    /// If the array is memory of this process, it is the caller's to read, or to write, while the view lasts.
    pub unsafe fn new(array: Array, access: Access) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::dense(array, access, &mut KnownMemory::default()) }
    }

    /// # Safety
    /// As for [`new`](Self::new).
    unsafe fn dense(array: Array, access: Access, known: &mut KnownMemory) -> Result<Self> {
        let mut view = Self {
            array,
            scattered: None,
            gpu: None,
            allocation: None,
            identity: (None, 0),
            window: None,
            access,
        };
        let (address, size_bytes) = (view.array.address, view.size_bytes());
        if let Place::Gpu(ordinal) = view.array.place {
            known.check_device(ordinal)?;
        }
        if size_bytes == 0 {
            return Ok(view);
        }
        if address == 0 {
            bail!(InvalidArgument, "the data of a {} array is NULL", view.layout());
        }
        let is_known = view.apply_buffer_rules(address)?;
        view.allocation = known.inspect(address);
        match view.array.place {
            Place::Host => known.check_host(address, size_bytes, || view.check_on_host())?,
            Place::Gpu(ordinal) => view.check_on_gpu(ordinal, is_known, known)?,
        }
        Ok(view)
    }

    /// For a dense array that lies in the allocation of one that was checked before, where that leaves nothing to check.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    #[inline]
    pub unsafe fn beside_known(array: &Array, access: Access, known: &mut KnownMemory) -> Option<Self> {
        let Place::Gpu(ordinal) = array.place else { return None };
        let allocation = known.plain_allocation(ordinal, array.address, array.layout.size_bytes())?;
        Some(Self {
            gpu: Some(known.gpu(ordinal).ok()?),
            array: array.clone(),
            scattered: None,
            allocation: Some(allocation),
            identity: (None, array.address),
            window: None,
            access,
        })
    }

    /// `strides` are in elements. Only for calls that take strides: others would see all that they span.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    pub unsafe fn with_strides(
        array: Array,
        strides: Option<&[i64]>,
        access: Access,
        known: &mut KnownMemory,
    ) -> Result<Self> {
        // SAFETY: the caller's promise. What lies between the elements is checked, but never touched.
        let mut new = |address, layout| unsafe {
            Self::dense(Array { address, place: array.place, layout }, access, known)
        };
        let (address, layout) = (array.address, array.layout);
        let Some(strides) = strides.filter(|_| !layout.is_empty() && address != 0) else {
            return new(address, layout);
        };
        let (own, span) = Strides::new(&layout, strides)?;
        if let Some(dense) = own.as_dense(&layout) {
            return new(address, dense);
        }
        if access == Access::Write && !own.keep_elements_apart(&layout) {
            bail!(
                InvalidArgument,
                "the target's elements may overlap: it is {layout} with strides {strides:?}"
            );
        }
        let count = span.len() / layout.element().size_bytes();
        let all = Layout::new(layout.element(), layout.order(), vec![count as u64])?;
        let scattered =
            Some(Box::new(Scattered { layout, strides: own, offset_bytes: span.start.unsigned_abs() }));
        Ok(Self { scattered, ..new(address.wrapping_add_signed(span.start), all)? })
    }

    /// The library's own memory, as a target. `gpu` is the one whose `region` it is.
    ///
    /// # Safety
    /// The region is alive and ours to write while the view lasts.
    pub unsafe fn of_region(region: Region, gpu: Option<&Gpu>, layout: Layout) -> Result<Self> {
        let address = region.part(0, layout.size_bytes())?.address();
        Ok(Self {
            array: Array { address, place: region.place(), layout },
            scattered: None,
            gpu: gpu.cloned(),
            allocation: None,
            identity: (None, address),
            window: None,
            access: Access::Write,
        })
    }

    /// The array as the caller sees it, whatever its strides.
    pub fn own_layout(&self) -> &Layout {
        self.scattered.as_ref().map_or(self.layout(), |scattered| &scattered.layout)
    }

    pub fn is_dense(&self) -> bool {
        self.scattered.is_none()
    }

    /// `None` if it is dense.
    pub fn strides(&self) -> Option<&Strides> {
        self.scattered.as_ref().map(|scattered| &scattered.strides)
    }

    /// Whether each element is the other's of the same indices.
    pub fn is_same(&self, other: &View) -> bool {
        let (own, others) = (self.own_layout(), other.own_layout());
        (self.identity, self.strides()) == (other.identity, other.strides())
            && own.check_takes(others, !own.order_matters(), "").is_ok()
    }

    /// Whether its elements lie as those of `dense`, which has its shape.
    pub fn lies_as(&self, dense: &Layout) -> bool {
        self.is_dense() && (self.layout().order() == dense.order() || !dense.order_matters())
    }

    /// Where its processor finds the elements, of which there are some.
    pub fn elements(&self) -> Result<Elements> {
        let region = self.kernel_region()?;
        Ok(match self.scattered.as_deref() {
            Some(Scattered { strides, offset_bytes, .. }) => {
                Elements { region, offset_bytes: *offset_bytes, strides: strides.clone() }
            }
            None => Elements::dense(region, self.layout()),
        })
    }

    /// Applies the rules of the buffers that the array lies in, seen at `address`. Says whether one is for its place.
    fn apply_buffer_rules(&mut self, address: usize) -> Result<bool> {
        let (size_bytes, mut is_known) = (self.size_bytes(), false);
        self.identity = (None, address);
        for range in buffer_table::find(address, size_bytes) {
            let (offset, ends_inside) = (address.checked_sub(range.start), range.end - address >= size_bytes);
            match (range.rule, offset) {
                (_, Some(_)) if !range.may_overlap && !ends_inside => {
                    return Err(self.too_short("buffer", range.end - address));
                }
                (Rule::Imported, _) if self.access == Access::Write => {
                    bail!(InvalidArgument, "the target overlaps an imported buffer, which is read-only")
                }
                (Rule::Published, _) if self.access == Access::Write => {
                    bail!(InvalidArgument, "the target overlaps a published buffer. Reclaim it first")
                }
                (Rule::Writable(block, start), _) => {
                    self.identity = (Some(block), start.saturating_add(address).saturating_sub(range.start))
                }
                (Rule::Alias { host_address }, Some(offset)) => {
                    _ = self.apply_buffer_rules(host_address + offset)?
                }
                (Rule::Window { mapping, part }, Some(offset)) if ends_inside => {
                    self.window = Some((mapping, part.part(offset, size_bytes)?));
                }
                _ => {}
            }
            // A buffer imported by the peer route is one GPU's memory, for use on another.
            is_known |= range.place == self.array.place;
        }
        Ok(is_known)
    }

    /// Some of its bytes.
    pub fn part(&self, bytes: Range<usize>) -> Result<Self> {
        assert!(bytes.end <= self.size_bytes());
        let layout = Layout::new(Type::U8, self.layout().order(), vec![bytes.len() as u64])?;
        // SAFETY: the promise made for the whole.
        unsafe {
            Self::new(Array { address: self.array.address + bytes.start, layout, ..self.array }, self.access)
        }
    }

    fn too_short(&self, what: &str, reach: usize) -> Error {
        let (layout, size_bytes, address) = (self.layout(), self.size_bytes(), self.array.address);
        error!(
            BadPointer,
            "a {layout} array has {size_bytes} bytes, but its {what} ends {reach} bytes after {address:#x}"
        )
    }

    fn check_on_host(&self) -> Result<()> {
        let (address, size_bytes) = (self.array.address, self.size_bytes());
        if !os::is_readable(address, size_bytes) {
            if let Some(Allocation { kind: MemoryKind::Device, ordinal, .. }) = self.allocation {
                bail!(
                    BadPointer,
                    "{address:#x} is memory of GPU {ordinal}, but the array's device is the host"
                );
            }
            bail!(
                BadPointer,
                "{address:#x} is not {} of host memory of this process. {ADVICE}",
                ByteSize(size_bytes as u64)
            );
        }
        if self.access == Access::Write && !os::is_writable(address, size_bytes) {
            bail!(BadPointer, "the target at {address:#x} is read-only memory");
        }
        Ok(())
    }

    fn check_on_gpu(&mut self, ordinal: u32, is_known: bool, known: &mut KnownMemory) -> Result<()> {
        let (address, size_bytes) = (self.array.address, self.size_bytes());
        let Some(allocation) = self.allocation else {
            let advice = match os::is_readable(address, 1) {
                true => "Here it is host memory, for which the device is GPUFERRY_HOST. ",
                false => "It may have been freed, or lost in a device reset. ",
            };
            bail!(BadPointer, "{address:#x} is not GPU memory of this process. {advice}{ADVICE}");
        };
        if allocation.kind == MemoryKind::Device && allocation.ordinal != ordinal && !is_known {
            bail!(
                BadPointer,
                "{address:#x} is on GPU {}, but the array's device is GPU {ordinal}",
                allocation.ordinal
            );
        }
        let gpu = known.gpu(ordinal)?;
        let reach = allocation.reach(&gpu, address, size_bytes)?;
        if reach < size_bytes {
            return Err(self.too_short("allocation", reach));
        }
        self.gpu = Some(gpu);
        Ok(())
    }

    pub fn layout(&self) -> &Layout {
        &self.array.layout
    }

    pub fn size_bytes(&self) -> usize {
        self.layout().size_bytes()
    }

    /// Stands for the caller's work on the array.
    pub fn fence(&self, stream: CallerStream) -> Result<Fence> {
        self.wait_for_windows(stream)?;
        Fence::for_array(stream, self.gpu.as_ref(), self.allocation.as_ref())
    }

    pub(super) fn wait_for_windows(&self, stream: CallerStream) -> Result<()> {
        buffer_table::wait_for_windows(&self.array, stream)
    }

    pub fn assert_writable(&self) {
        assert!(self.access == Access::Write, "a source was used as a target");
    }

    /// For the driver's copies and the CPU's.
    pub fn region(&self) -> Region {
        Region::new(self.array.place, self.array.address, self.size_bytes())
    }

    /// Kernels, unlike copies, need aligned elements in memory of their own context.
    #[inline]
    pub fn kernel_region(&self) -> Result<Region> {
        let (address, size_bytes) = (self.array.address, self.size_bytes());
        if size_bytes > 0 && address & (self.layout().element().part().size_bytes() - 1) != 0 {
            return Err(self.unaligned());
        }
        let on_gpu = self.gpu.as_ref().zip(self.allocation.as_ref());
        match on_gpu.map_or(Some(address), |(gpu, found)| found.address_on(gpu, address)) {
            Some(address) => Ok(Region::new(self.array.place, address, size_bytes)),
            None => Err(self.out_of_reach()),
        }
    }

    #[cold]
    fn unaligned(&self) -> Error {
        let (address, element) = (self.array.address, self.layout().element());
        let alignment = element.part().size_bytes();
        error!(BadPointer, "{address:#x} is not aligned to {alignment} bytes, as {element} elements must be")
    }

    #[cold]
    fn out_of_reach(&self) -> Error {
        let address = self.array.address;
        error!(BadPointer, "{address:#x} belongs to a context that the GPU's primary context can't reach")
    }

    /// As one side of a copy whose other side is on `other`.
    pub fn copy_side(&self, other: Option<&Gpu>) -> CopySide<'_> {
        let (address, size_bytes) = (self.array.address, self.size_bytes());
        if let Some((Mapping::Pinned(pinned), alias)) =
            self.window.as_ref().map(|(mapping, alias)| (&**mapping, *alias))
            && self.gpu.is_none()
            && other.is_some_and(|other| other.is_same(pinned.gpu()))
        {
            return CopySide { region: alias, gpu: None, pinning: Pinning::Whole };
        }
        let pinning = match (other.filter(|_| self.gpu.is_none() && size_bytes > 0), self.allocation) {
            (None, _) => Pinning::None,
            (Some(other), Some(found)) if found.reach(other, address, size_bytes) == Ok(size_bytes) => {
                Pinning::Whole
            }
            (_, None) if cuda::inspect(address + size_bytes - 1).is_none() => Pinning::None,
            _ => Pinning::Part,
        };
        CopySide { region: self.region(), gpu: self.gpu.as_ref(), pinning }
    }

    pub fn check_holds(&self, ranges: &Ranges) -> Result<()> {
        let (own, wanted) = (self.size_bytes(), ranges.size_bytes());
        if own != wanted {
            bail!(
                Mismatch,
                "the ranges have {wanted} bytes in all, but the target is {}, which has {own}",
                self.layout()
            );
        }
        Ok(())
    }
}
