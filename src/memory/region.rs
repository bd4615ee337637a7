//! A checked stretch of memory. Copies and kernels take these, and never a bare address and a size.

use std::ops::Range;

use crate::cuda::{BOUNCE_BYTES, Bounce, DeviceMemory, Gpu, Pinned, Stream};
use crate::model::{Place, Result, Type, bail, error};

/// Made from the memory's owner, or from a caller's array that was checked, and then only narrowed.
/// It does not keep the memory alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The processor that finds it at `address`.
    place: Place,
    address: usize,
    size_bytes: usize,
    /// Where the CPU and the driver's copies find it, if it is host memory. Pinned memory has two addresses.
    host_address: Option<usize>,
}

impl Region {
    pub const EMPTY: Self = Self::new(Place::Host, 0, 0);

    pub(super) const fn new(place: Place, address: usize, size_bytes: usize) -> Self {
        let host_address = if matches!(place, Place::Host) { Some(address) } else { None };
        Self { place, address, size_bytes, host_address }
    }

    #[cfg(test)]
    pub const fn imagined(address: usize, size_bytes: usize) -> Self {
        Self::new(Place::Host, address, size_bytes)
    }

    pub fn of_slice<T: bytemuck::Pod>(values: &mut [T]) -> Self {
        Self::new(Place::Host, values.as_mut_ptr() as usize, size_of_val(values))
    }

    /// For `gpu`'s kernels, or with `None` for the CPU and any GPU's copies.
    pub fn of_bounce(bounce: &Bounce, gpu: Option<&Gpu>) -> Result<Self> {
        let on_host = Self::new(Place::Host, bounce.host_address(), BOUNCE_BYTES);
        gpu.map_or(Ok(on_host), |gpu| {
            Ok(Self { place: gpu.place(), address: bounce.address_on(gpu)?, ..on_host })
        })
    }

    pub fn place(self) -> Place {
        self.place
    }

    pub fn address(self) -> usize {
        self.address
    }

    pub fn size_bytes(self) -> usize {
        self.size_bytes
    }

    pub fn part(self, offset_bytes: usize, size_bytes: usize) -> Result<Self> {
        let start = narrow(0..self.size_bytes, offset_bytes, size_bytes)?.start;
        let host_address = self.host_address.map(|address| address + start);
        Ok(Self { address: self.address + start, size_bytes, host_address, ..self })
    }

    /// All but the first bytes.
    pub fn skip(self, size_bytes: usize) -> Result<Self> {
        self.part(size_bytes, self.size_bytes.saturating_sub(size_bytes))
    }

    /// Some of the array of `element`s that it holds.
    pub fn elements(self, element: Type, indices: Range<usize>) -> Result<Self> {
        let bytes = |count: usize| count.saturating_mul(element.size_bytes());
        self.part(bytes(indices.start), bytes(indices.len()))
    }

    /// The same memory, as the CPU finds it.
    pub fn on_host(self) -> Result<Self> {
        let address =
            self.host_address.ok_or_else(|| error!(InternalError, "{self:x?} is not host memory"))?;
        Ok(Self::new(Place::Host, address, self.size_bytes))
    }

    /// Queues a copy of `source`, which has the same size, into this region.
    ///
    /// # Safety
    /// Both stay alive until the stream is waited for, and nothing else uses this one meanwhile.
    pub unsafe fn queue_copy_from(self, source: Self, stream: &Stream) -> Result<()> {
        self.check_same_size(source)?;
        let [target, source] = [self, source].map(|region| region.host_address.unwrap_or(region.address));
        // SAFETY: the caller's promise, and both have this size.
        unsafe { stream.copy_addresses(target, source, self.size_bytes) }
    }

    /// Puts `bytes` at its start, which is host memory unless there are none.
    ///
    /// # Safety
    /// It is alive and ours to write.
    pub unsafe fn write(self, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            let target = self.part(0, bytes.len())?.on_host()?.address as *mut u8;
            // SAFETY: the caller's promise, and it has room for them.
            unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(())
    }

    /// A copy of its bytes, which are host memory.
    ///
    /// # Safety
    /// It is alive, and nothing writes to it meanwhile.
    pub unsafe fn read(self) -> Result<Vec<u8>> {
        // SAFETY: the caller's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.on_host()?.address as *const u8, self.size_bytes) }
            .to_vec())
    }

    /// Copies `source`, which has the same size, on this thread. Both are host memory.
    ///
    /// # Safety
    /// Both are alive and apart, and nothing else uses this one meanwhile.
    pub unsafe fn copy_from(self, source: Self) -> Result<()> {
        self.check_same_size(source)?;
        let (to, from) = (self.on_host()?.address as *mut u8, source.on_host()?.address as *const u8);
        // SAFETY: the caller's promise, and both have this size.
        unsafe { to.copy_from_nonoverlapping(from, self.size_bytes) };
        Ok(())
    }

    pub fn check_same_size(self, source: Self) -> Result<()> {
        if self.size_bytes != source.size_bytes {
            bail!(InternalError, "{} bytes can't be copied into {}", source.size_bytes, self.size_bytes);
        }
        Ok(())
    }
}

/// The part of `whole` that starts `offset_bytes` into it.
pub fn narrow(whole: Range<usize>, offset_bytes: usize, size_bytes: usize) -> Result<Range<usize>> {
    match offset_bytes.checked_add(size_bytes) {
        Some(end) if end <= whole.len() => Ok(whole.start + offset_bytes..whole.start + end),
        _ => bail!(
            InternalError,
            "{size_bytes} bytes from {offset_bytes} lie outside a region of {}",
            whole.len()
        ),
    }
}

impl From<&DeviceMemory> for Region {
    fn from(memory: &DeviceMemory) -> Self {
        Self::new(memory.gpu().place(), memory.address(), memory.size_bytes())
    }
}

impl From<&Pinned> for Region {
    fn from(pinned: &Pinned) -> Self {
        let on_host = Self::new(Place::Host, pinned.host_address(), pinned.size_bytes());
        Self { place: pinned.gpu().place(), address: pinned.device_address(), ..on_host }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Status;

    #[test]
    fn a_region_can_be_narrowed_and_never_widened() {
        let whole =
            Region { place: Place::Gpu(1), address: 0x9000, size_bytes: 100, host_address: Some(0x1000) };
        let part = whole.part(10, 50).unwrap();
        assert_eq!((part.address(), part.on_host()), (0x900a, Ok(Region::imagined(0x100a, 50))));
        assert_eq!(part.elements(Type::F32, 2..12), whole.part(18, 40));
        assert_eq!(part.skip(50).map(Region::size_bytes), Ok(0));
        for widened in [
            part.part(0, 51),
            part.part(51, 0),
            part.part(usize::MAX, 2),
            part.skip(51),
            part.elements(Type::F64, 0..7),
            part.elements(Type::F64, 1 << 61..(1 << 61) + 1),
            Region::new(Place::Gpu(0), 0x9000, 1).on_host(),
        ] {
            assert_eq!(widened.unwrap_err().status, Status::InternalError);
        }
    }
}
