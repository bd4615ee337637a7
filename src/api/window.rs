//! Pinning part of a host buffer for a GPU.
//!
//! The driver refuses to pin an address twice. So each window maps its pages anew, and windows may overlap.

use std::sync::Arc;

use super::buffer::{Buffer, Role};
use super::buffer_memory::{Memory, open_place};
use super::call::named;
use crate::memory::{Claim, Mapping, Rule};
use crate::model::{Array, Layout, Place, Ranges, Result, bail};
use crate::transfer::Supplier;

/// What every system can map at.
const ALIGNMENT_BYTES: usize = 64 << 10;

impl Buffer {
    /// Pins whole elements of a host buffer for the GPU at `place`, and gives them as a vector there.
    /// `window` is an offset and a size in bytes, or `None` for the whole buffer. Dropping the result unpins.
    pub fn pin(&self, window: Option<(u64, u64)>, place: Place) -> Result<Buffer> {
        named("pin", || self.pin_window(window, place))
    }

    fn pin_window(&self, window: Option<(u64, u64)>, place: Place) -> Result<Buffer> {
        let parent = self.inner()?;
        let (whole, session) = (&parent.array, parent.session.clone());
        if self.is_tree() {
            bail!(Mismatch, "the buffer holds a tree, and only an array can be pinned");
        }
        match (whole.place, place) {
            (Place::Host, Place::Gpu(_)) => {}
            (Place::Host, _) => bail!(InvalidArgument, "a window is pinned for a GPU, not for GPUFERRY_HOST"),
            (other, _) => {
                bail!(InvalidArgument, "only a host buffer can be pinned, and this one is on {other}")
            }
        }
        let (offset, size) = window.unwrap_or((0, whole.layout.size_bytes() as u64));
        Ranges::new([(offset, size)].into_iter(), whole.layout.size_bytes())?;
        let (element, element_bytes) = (whole.layout.element(), whole.layout.element().size_bytes() as u64);
        if offset % element_bytes != 0 || size % element_bytes != 0 {
            bail!(
                InvalidArgument,
                "a window of {size} bytes from {offset} does not hold whole {element} elements"
            );
        }
        let layout = Layout::new(element, whole.layout.order(), vec![size / element_bytes])?;
        let (Some(gpu), Some(location)) = (open_place(place, &layout)?, parent.memory.location()) else {
            let array = Array { address: 0, place, layout };
            return Ok(Buffer::new(session, array, None, Role::Importer(None), Memory::None, Rule::Own));
        };

        let start = location.offset_bytes + offset as usize;
        let pages = start / ALIGNMENT_BYTES * ALIGNMENT_BYTES
            ..(start + size as usize).next_multiple_of(ALIGNMENT_BYTES);
        let (handle, lead_bytes) = (&session.client.handles(&[location.block.id])?[0], start - pages.start);
        let mapping = Arc::new(Mapping::pin(handle, pages, &gpu, !matches!(parent.rule, Rule::Imported))?);
        let on_host =
            Array { address: whole.address + offset as usize, place: Place::Host, layout: layout.clone() };
        let part = mapping.region().part(lead_bytes, size as usize)?;
        let alias = Rule::Window { mapping: mapping.clone(), part };
        let array = Array { address: part.address(), place, layout };
        let memory = Memory::Window {
            _alias: Claim::new(&on_host, alias, true, None),
            _mapping: mapping,
            _parent: parent.clone(),
        };
        Ok(Buffer::new(
            session,
            array,
            Some(gpu),
            Role::Importer(None),
            memory,
            Rule::Alias { host_address: on_host.address },
        ))
    }
}
