//! Copies a caller's values into slots, behind its work.

use super::operand::Operand;
use super::parcel::{Parcel, Room};
use crate::compute::pack_value;
use crate::cuda::{Gpu, Stream};
use crate::group::slots::Slots;
use crate::memory::{Backing, CopySide, Pinning, Slot};
use crate::model::{GPU_PART, HOST_PART, Ranges, Result, Route, Routes};
use crate::transfer::copy_regions;

/// Up to this size a host copy is made on the caller's thread, since the other ranks are copying too, and a
/// GPU's value goes to pinned memory.
pub const MAX_SMALL_BYTES: usize = 4 << 20;

/// Dense arrays share one wait.
pub struct Packer<'a> {
    /// First, so that they are waited for before the slots go.
    streams: Vec<Stream>,
    filled: Vec<Slot>,
    slots: &'a Slots,
    allowed: Routes,
    pub routes: Routes,
}

impl<'a> Packer<'a> {
    pub fn new(slots: &'a Slots, allowed: Routes) -> Self {
        Self { streams: Vec::new(), filled: Vec::new(), slots, allowed, routes: Routes::NONE }
    }

    /// Its GPU part goes to host memory unless it `may_stay`.
    pub fn store(&mut self, source: &Operand, may_stay: bool) -> Result<Parcel> {
        let (form, fence) = (source.form(), source.fence()?);
        let room = self.find_room(source, form.part_bytes()?, may_stay)?;
        let (parts, regions) = (room.parts(), room.regions());
        let is_reached = room.0[GPU_PART].as_ref().is_some_and(|slot| slot.backing().gpu().is_some());
        self.filled.extend(room.into_slots());

        let dense = source.value.plain_array().filter(|view| view.is_dense());
        // SAFETY: the slots are ours alone, and each source outlives its copy.
        unsafe {
            match (dense, source.gpu()) {
                (Some(view), _) if view.size_bytes() == 0 => {}
                (Some(view), Some(gpu)) if is_reached => {
                    let stream = self.stream_of(gpu)?;
                    fence.block(stream)?;
                    regions[GPU_PART].queue_copy_from(view.region(), stream)?;
                }
                (Some(view), None) if view.size_bytes() <= MAX_SMALL_BYTES => {
                    fence.wait()?;
                    regions[HOST_PART].copy_from(view.region())?;
                }
                (Some(view), gpu) => {
                    let to = CopySide {
                        region: regions[usize::from(gpu.is_some())],
                        gpu: None,
                        pinning: Pinning::None,
                    };
                    copy_regions(
                        to,
                        view.copy_side(None),
                        &Ranges::whole(view.size_bytes()),
                        Routes::ANY,
                        &fence,
                    )?;
                }
                (None, _) => {
                    let scratch = |gpu: Option<&Gpu>, size_bytes| self.slots.session.scratch(gpu, size_bytes);
                    pack_value(&source.value, &[], regions, &fence, &scratch)?;
                }
            }
        }
        Ok(Parcel { form, parts })
    }

    fn find_room(&mut self, source: &Operand, sizes: [usize; 2], may_stay: bool) -> Result<Room> {
        let mut room = Room::default();
        if let Some(gpu) = source.gpu() {
            let (size_bytes, vmm) = (sizes[GPU_PART], Backing::Vmm(gpu.clone()));
            let on_gpu =
                (may_stay && gpu.device().can_share()).then(|| self.slots.try_take(&vmm, size_bytes));
            let on_gpu = on_gpu.transpose()?.flatten();
            self.routes.add(if on_gpu.is_some() { Route::Mapped } else { Route::Staged });
            let on_host = || {
                source.check_host_allowed(self.allowed)?;
                self.slots.take_on_host(Some(gpu).filter(|_| size_bytes <= MAX_SMALL_BYTES), size_bytes)
            };
            room.0[GPU_PART] = Some(on_gpu.map_or_else(on_host, Ok)?);
        }
        if sizes[HOST_PART] > 0 {
            source.gpu().map_or_else(|| source.check_host_allowed(self.allowed), |_| Ok(()))?;
            room.0[HOST_PART] = Some(self.slots.take(&Backing::Host, sizes[HOST_PART])?);
            self.routes.add(Route::Host);
        }
        Ok(room)
    }

    fn stream_of(&mut self, gpu: &Gpu) -> Result<&Stream> {
        if !self.streams.last().is_some_and(|stream| stream.gpu().is_same(gpu)) {
            self.streams.push(Stream::new(gpu)?);
        }
        Ok(&self.streams[self.streams.len() - 1])
    }

    /// Waits until every value is whole.
    pub fn finish(self) -> Result<Vec<Slot>> {
        self.streams.iter().try_for_each(Stream::wait).map(|()| self.filled)
    }
}

/// Of a value's part that lies in host memory.
pub fn route_through_host(part: usize) -> Route {
    if part == GPU_PART { Route::Staged } else { Route::Host }
}
