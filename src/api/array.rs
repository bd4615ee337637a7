//! Results that own their memory.

use std::sync::Arc;

use bytemuck::Pod;

use super::buffer_memory::open_place;
use super::call::named;
use super::copy::copy;
use super::element::Element;
use super::options::Options;
use super::views::{RawArray, Source, Target};
use crate::cuda::{self, DeviceMemory, Gpu, ResultMemory};
use crate::model::{
    self, CallerStream, GPU_PART, HOST_PART, Layout, Leaf, Place, Result, Tree, Type, bail, error,
};
use crate::os::Uninherited;
use crate::session::Session;

/// A dense array that belongs to this process alone, on the host or in ordinary device memory.
///
/// Dropping it makes no CUDA call, and is right even while kernels are queued on it. Its device memory is cached
/// until a later call reuses or frees it, behind all work in the context.
pub struct Array {
    array: model::Array,
    memory: Memory,
}

enum Memory {
    Host {
        _lines: Vec<Line>,
    },
    Gpu(Uninherited<ResultMemory>),
    /// In a tree, it lies within all the arrays of its place.
    Within(Arc<Array>),
    /// An empty array on a GPU has none.
    None,
}

/// Aligned as device memory is. JAX copies host memory that is aligned to less than 64.
#[repr(align(256))]
struct Line(#[expect(dead_code, reason = "it is reached by its address")] [u8; 256]);

/// Frees the device memory of dropped [`Array`]s, once the work on their GPUs is done, and the library's scratch.
pub fn empty_cache() {
    if !cuda::is_thread_capturing() {
        cuda::empty_caches();
    }
}

impl Array {
    /// A copy of a dense array.
    pub fn copy_of<'a>(source: impl Into<Source<'a>>, place: Place) -> Result<Self> {
        named("copy_of", || {
            let source = source.into();
            let layout = source.check_dense()?.layout().clone();
            let fill = |target: Target| copy(target, source, &Options::new());
            Self::filled(layout, place, None, CallerStream::default(), fill)
        })
    }

    /// Has `fill` write all of a new array, behind the work on `stream`. `session` makes room if memory is short.
    pub(super) fn filled(
        layout: Layout,
        place: Place,
        session: Option<&Session>,
        stream: CallerStream,
        fill: impl FnOnce(Target) -> Result<()>,
    ) -> Result<Self> {
        let mut array = Self::unfilled(layout, place, session, stream)?;
        fill(Target::from(&mut array)).map(|()| array)
    }

    /// The same for a tree, whose arrays lie on the host and one GPU.
    pub(super) fn filled_tree(
        layouts: &Tree<(Layout, Place)>,
        session: Option<&Session>,
        stream: CallerStream,
        fill: impl FnOnce(Target) -> Result<()>,
    ) -> Result<Tree<Self>> {
        let (structure, gpu) =
            (&layouts.outline.structure, layouts.arrays().iter().find(|it| it.1 != Place::Host));
        let packing = &structure.index()?.packing;
        let allocate = |part: usize, place| {
            Self::unfilled(Layout::of_bytes(packing.part_bytes[part]), place, session, stream)
        };
        let parts =
            [allocate(HOST_PART, Place::Host)?, allocate(GPU_PART, gpu.map_or(Place::Host, |it| it.1))?]
                .map(Arc::new);
        let mut tree = layouts.map(|node, (layout, place)| {
            let part = parts[usize::from(*place != Place::Host)].clone();
            let address = part.array.address + packing.offsets[structure.item(node)];
            Ok(Self {
                array: model::Array { address, place: *place, layout: layout.clone() },
                memory: Memory::Within(part),
            })
        })?;
        let mut targets = tree.map_mut(|_, array| Ok(Target::of_owner(Ok(array.array.clone().into()))))?;
        fill(Target::from(&mut targets)).map(|()| tree)
    }

    fn unfilled(
        layout: Layout,
        place: Place,
        session: Option<&Session>,
        stream: CallerStream,
    ) -> Result<Self> {
        cuda::refuse_capturing_stream(stream)?;
        let size_bytes = layout.size_bytes();
        let (address, memory) = match (open_place(place, &layout)?, place) {
            (Some(gpu), _) => {
                let memory = on_gpu(&gpu, size_bytes, session, stream)?;
                (memory.memory().address(), Memory::Gpu(Uninherited::new(memory)))
            }
            (None, Place::Gpu(_)) => (0, Memory::None),
            // Not from the pool: a forked child would share that memory, where it expects a copy.
            (None, Place::Host) => {
                let mut lines = Vec::<Line>::new();
                let reserved = lines.try_reserve_exact(size_bytes.div_ceil(size_of::<Line>()));
                reserved.map_err(|_| {
                    error!(OutOfMemory, "there is no host memory for a result of {size_bytes} bytes")
                })?;
                (lines.as_mut_ptr() as usize, Memory::Host { _lines: lines })
            }
        };
        Ok(Self { array: model::Array { address, place, layout }, memory })
    }

    /// Its type, order and shape.
    pub fn layout(&self) -> &Layout {
        &self.array.layout
    }

    /// Where it lies.
    pub fn place(&self) -> Place {
        self.array.place
    }

    /// For the caller's own kernels. Device memory ends with a device reset, and a forked child has none.
    pub fn raw(&self) -> Result<RawArray> {
        named("raw", || {
            let owner = if let Memory::Within(whole) = &self.memory { whole } else { self };
            if let Memory::Gpu(memory) = &owner.memory {
                let inherited = || {
                    error!(Forked, "the array was inherited through a fork. Import it again in this process")
                };
                if !memory.get().ok_or_else(inherited)?.memory().gpu().is_alive() {
                    bail!(DeviceReset, "{} was reset, which destroyed this array", self.place());
                }
            }
            Ok(self.array.clone().into())
        })
    }

    /// The elements in the order in which they lie, downloaded if need be. `T` is their type, or `u8` for `Bool`.
    pub fn to_vec<T: Element + Pod>(&self) -> Result<Vec<T>> {
        named("to_vec", || {
            let layout = self.layout();
            let mut values = bytemuck::try_zeroed_vec(layout.element_count())
                .map_err(|()| error!(OutOfMemory, "there is no host memory for a {layout} array"))?;
            if T::TYPE != layout.element() && (T::TYPE, layout.element()) != (Type::U8, Type::Bool) {
                bail!(Mismatch, "the array is {layout}, and does not have {} elements", T::TYPE);
            }
            copy(Target::from(&mut values).with_layout(layout.clone()), self, &Options::new())
                .map(|()| values)
        })
    }
}

/// A dropped result may still be in use. A call that follows all work in the context can take it in any case, and
/// one that follows a single stream only if nothing is running.
fn on_gpu(
    gpu: &Gpu,
    size_bytes: usize,
    session: Option<&Session>,
    stream: CallerStream,
) -> Result<ResultMemory> {
    if let Some(dropped) = ResultMemory::reuse(gpu, size_bytes)
        && !(stream.is_named() && cuda::work_on(gpu)?.is_pending())
    {
        return Ok(dropped);
    }
    session
        .map_or_else(|| DeviceMemory::new(gpu, size_bytes), |session| session.device_memory(gpu, size_bytes))
        .map(ResultMemory::new)
}

impl Leaf for Array {
    fn describe(&self) -> Result<(Layout, Place)> {
        self.array.describe()
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.array.fmt(f)
    }
}

impl<'a> From<&'a Array> for Source<'a> {
    fn from(array: &'a Array) -> Self {
        Self::of_owner(array.raw())
    }
}

impl<'a> From<&'a mut Array> for Target<'a> {
    fn from(array: &'a mut Array) -> Self {
        Self::of_owner(array.raw())
    }
}
