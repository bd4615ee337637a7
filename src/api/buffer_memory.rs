//! The kinds of memory that a buffer can hold.

use std::any::Any;
use std::sync::Arc;

use crate::cuda::{self, DeviceMemory, Gpu};
use crate::memory::{Backing, Claim, Mapping, Region, Rule, Slot};
use crate::model::{Array, Layout, Location, Options, Place, Result, Route, bail};
use crate::os::{Inheritable, SharedMapping};
use crate::session::{Hold, Session, check_host_allowed, prefers_host, unshareable};

pub enum Memory {
    /// An empty array has none.
    None,
    Slot(Arc<Slot>),
    /// On a GPU that gives no VMM block. Publishing it copies it to a host block.
    Private(DeviceMemory),
    Lent(Location),
    /// The mapping is first, since a loan must be closed before its hold ends.
    Mapped {
        mapping: Arc<Mapping>,
        location: Location,
        hold: Hold,
    },
    /// A pinned part of another buffer, which it keeps open.
    Window {
        _alias: Option<Claim>,
        _mapping: Arc<Mapping>,
        _parent: Arc<dyn Any + Send + Sync>,
    },
}

impl Memory {
    pub fn allocate(
        session: &Session,
        gpu: Option<&Gpu>,
        size_bytes: usize,
        options: &Options,
    ) -> Result<Self> {
        let slot = match gpu {
            _ if size_bytes == 0 => return Ok(Memory::None),
            Some(_) if options.routes == Route::Host.into() => None,
            Some(_) if !options.writable && prefers_host(options.routes)? => None,
            Some(gpu) => session.vmm_slot(gpu, size_bytes, options.writable)?,
            None => {
                check_host_allowed(None, options.routes)?;
                Some(session.slot(&Backing::Host, size_bytes, options.writable)?)
            }
        };
        match (slot, gpu) {
            (Some(slot), _) => Ok(Memory::Slot(Arc::new(slot))),
            (None, Some(_)) if options.writable && options.routes == Route::Host.into() => {
                bail!(
                    NoRoute,
                    "a WRITABLE buffer on a GPU can't take the host route. Allocate it on the host"
                )
            }
            (None, Some(gpu)) if options.writable => {
                bail!(
                    NoRoute,
                    "{}, so it can't share a WRITABLE buffer. Allocate it on the host",
                    unshareable(gpu)
                )
            }
            (None, Some(gpu)) => {
                check_host_allowed(Some(gpu), options.routes)?;
                session.device_memory(gpu, size_bytes).map(Memory::Private)
            }
            (None, None) => unreachable!("the host always gives a slot"),
        }
    }

    /// For memory that was allocated.
    pub fn region(&self) -> Region {
        match self {
            Memory::Slot(slot) => slot.region(),
            Memory::Private(memory) => memory.into(),
            _ => Region::EMPTY,
        }
    }

    /// Where it lies, if that is in a block.
    pub fn location(&self) -> Option<Location> {
        match self {
            Memory::Slot(slot) => Some(slot.location()),
            Memory::Lent(location) | Memory::Mapped { location, .. } => Some(location.clone()),
            Memory::None | Memory::Private(_) | Memory::Window { .. } => None,
        }
    }

    /// Lets forked children read it, if it is host memory.
    pub fn share_with_children(&self) -> Option<Inheritable> {
        self.host_mapping().map(|mapping| {
            mapping.share_with_children(true);
            Inheritable::new()
        })
    }

    /// Undoes that, and keeps the memory from being used again while a child that has inherited it lives.
    pub fn end_sharing(&mut self, shared: Inheritable, rule: &Rule, session: &Session) {
        self.host_mapping().inspect(|mapping| mapping.share_with_children(false));
        match (shared.end(), self) {
            // Its block is never used again.
            _ if matches!(rule, Rule::Writable(..)) => {}
            (Some(heirs), Memory::Slot(slot)) => session.inherited.keep_slot(heirs, slot.clone()),
            (Some(heirs), Memory::Mapped { hold, .. }) => hold.keep_for(heirs),
            _ => {}
        }
    }

    fn host_mapping(&self) -> Option<&SharedMapping> {
        match self {
            Memory::Slot(slot) => slot.mapping().on_host(),
            Memory::Mapped { mapping, .. } => mapping.on_host(),
            _ => None,
        }
    }

    pub fn claim(&self, array: &Array, rule: Rule, gpu: Option<&Gpu>) -> Option<Claim> {
        let is_loan = self.location().is_some_and(|location| location.block.is_loan());
        // A branch lies within its tree, which may be imported too.
        let is_of_tree = matches!(self, Memory::Mapped { hold, .. } if hold.has_tree());
        Claim::new(array, rule, is_loan || is_of_tree, gpu.filter(|_| self.ends_with_a_reset()))
    }

    pub fn ends_with_a_reset(&self) -> bool {
        match self {
            Memory::None | Memory::Slot(_) => false,
            Memory::Mapped { mapping, .. } => !matches!(**mapping, Mapping::Host(_) | Mapping::Vmm { .. }),
            Memory::Private(_) | Memory::Lent(_) | Memory::Window { .. } => true,
        }
    }
}

/// The context for an array at `place`. An empty one needs none.
pub fn open_place(place: Place, layout: &Layout) -> Result<Option<Gpu>> {
    match place {
        Place::Host => Ok(None),
        Place::Gpu(ordinal) if layout.is_empty() => cuda::device(ordinal).map(|_| None),
        Place::Gpu(ordinal) => Gpu::open(ordinal).map(Some),
    }
}
