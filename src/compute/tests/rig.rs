//! Arrays and sources on the CPU or a GPU, for the tests of packed values.

use std::cell::Cell;

use fastrand::Rng;

use super::{GUARD, misalignment};
use crate::compute::{Placed, Stored};
use crate::cuda::{Gpu, Stream};
use crate::memory::{Elements, Region, Scratch};
use crate::model::{Layout, Order, Strides, Type};
use crate::transfer::Sources;
use crate::transfer::tests::Fetched;

pub const LANE_BYTES: usize = 16 << 10;

/// Runs a function of a [`Rig`] as two tests.
macro_rules! on_each_processor {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::compute::tests::rig::Rig;

            #[test]
            fn on_the_cpu() {
                super::$name(&mut Rig::new(None));
            }

            #[test]
            #[ignore = "needs a driver"]
            fn on_a_gpu() {
                super::$name(&mut Rig::new(Some(crate::cuda::Gpu::open(0).unwrap())));
            }
        }
    )*};
}
pub(super) use on_each_processor;

pub struct Rig {
    pub gpu: Option<Gpu>,
    pub rng: Rng,
    pub fetched: Cell<Fetched>,
    memory: Scratch,
    used_bytes: usize,
}

/// An array of the caller's, and all the memory around it.
pub struct Array {
    pub placed: Placed,
    pub elements: Elements,
    /// Of each element in `elements.region`, with the first index varying fastest.
    offsets: Vec<usize>,
    /// With guards on both sides.
    around: Region,
    element: Type,
}

impl Rig {
    pub fn new(gpu: Option<Gpu>) -> Self {
        let memory = Scratch::private(gpu.as_ref(), 64 << 20).unwrap();
        Self { gpu, rng: Rng::with_seed(15), fetched: Cell::default(), memory, used_bytes: 0 }
    }

    /// Forgets all arrays, and what was fetched.
    pub fn clear(&mut self) {
        self.used_bytes = 0;
        self.fetched.take();
    }

    fn copy(&self, to: Region, from: Region) {
        // SAFETY: both are alive and apart, and the copy is waited for.
        unsafe {
            let Some(gpu) = &self.gpu else {
                return (to.address() as *mut u8).copy_from(from.address() as *const u8, from.size_bytes());
            };
            let stream = Stream::new(gpu).unwrap();
            to.queue_copy_from(from, &stream).and_then(|()| stream.wait()).unwrap();
        }
    }

    pub fn upload(&mut self, bytes: &mut [u8]) -> Region {
        let region = self.memory.region().part(self.used_bytes, bytes.len()).unwrap();
        self.used_bytes += bytes.len().next_multiple_of(256);
        self.copy(region, Region::of_slice(bytes));
        region
    }

    pub fn download(&self, region: Region) -> Vec<u8> {
        let mut bytes = vec![0; region.size_bytes()];
        self.copy(Region::of_slice(&mut bytes), region);
        bytes
    }

    pub fn sources(&self, regions: &[Region], mut prefetches: impl FnMut() -> bool) -> Sources<'_> {
        let regions = regions.iter().map(|&region| (region, prefetches()));
        Sources::with_short_lanes(self.gpu.as_ref(), regions, LANE_BYTES, &self.fetched).unwrap()
    }

    /// None of them is prefetched, or all are, or some.
    pub fn any_sources(&self, regions: &[Region], seed: u64) -> Sources<'_> {
        let mut rng = Rng::with_seed(seed);
        let chance = rng.choice([0.0, 0.5, 1.0]).unwrap();
        self.sources(regions, || rng.f64() < chance)
    }

    pub fn order(&mut self) -> Order {
        if self.rng.bool() { Order::RowMajor } else { Order::ColumnMajor }
    }

    /// Mostly small, and now and then longer than a lane or with more axes than a kernel has.
    pub fn shape(&mut self, most_elements: u64) -> Vec<u64> {
        let rng = &mut self.rng;
        let axis_count = if rng.u8(..12) == 0 { 8 } else { rng.u32(..4) };
        let count = if rng.u8(..4) == 0 { most_elements } else { most_elements.min(40) };
        let longest = (count as f64).powf(1.0 / f64::from(axis_count.max(1))) as u64;
        let shortest = if axis_count == 8 && count > 40 { 2 } else { 1 };
        (0..axis_count).map(|_| rng.u64(shortest..=longest.max(shortest))).collect()
    }

    /// Dense in `order`, or else with any strides. It holds `contents`, or guards.
    pub fn array(
        &mut self,
        element: Type,
        shape: &[u64],
        order: Option<Order>,
        contents: Option<&[u8]>,
    ) -> Array {
        let (size, layout) = (element.size_bytes(), Layout::new(element, Order::ColumnMajor, shape).unwrap());
        let (mut axes, mut given, mut next) = (Vec::from_iter(0..shape.len()), vec![0; shape.len()], 1);
        match order {
            Some(Order::ColumnMajor) => {}
            Some(Order::RowMajor) => axes.reverse(),
            None => self.rng.shuffle(&mut axes),
        }
        for axis in axes {
            next += i64::from(order.is_none() && self.rng.bool());
            given[axis] = if order.is_none() && self.rng.u8(..3) == 0 { -next } else { next };
            next *= shape[axis] as i64;
        }
        let (strides, span) = Strides::new(&layout, &given).unwrap();
        let offset =
            |at: Vec<u64>| (0..at.len()).map(|axis| at[axis] as isize * strides.along(axis)).sum::<isize>();
        let offsets = Vec::from_iter(indices(shape).map(|at| (offset(at) - span.start) as usize));

        let aligned = self.rng.u8(..4) > 0;
        let before = 32 + misalignment(&mut self.rng, element, aligned);
        let mut bytes = vec![GUARD; before + span.len() + 32];
        for (offset, own) in offsets.iter().zip(contents.unwrap_or_default().chunks(size)) {
            bytes[before + offset..][..size].copy_from_slice(own);
        }
        let around = self.upload(&mut bytes);
        let region = around.part(before, span.len()).unwrap();
        let elements = Elements { region, offset_bytes: span.start.unsigned_abs(), strides };
        let placed = order.map_or(Placed::Strided(elements.clone()), |order| Placed::Dense(region, order));
        Array { placed, elements, offsets, around, element }
    }

    /// Its elements, with the first index varying fastest. Nothing else may have been written.
    pub fn contents(&self, array: &Array) -> Vec<u8> {
        let (mut bytes, mut contents) = (self.download(array.around), Vec::new());
        let before = array.elements.region.address() - array.around.address();
        for offset in &array.offsets {
            let own = &mut bytes[before + offset..][..array.element.size_bytes()];
            contents.extend_from_slice(own);
            own.fill(GUARD);
        }
        assert!(bytes.iter().all(|&byte| byte == GUARD), "a task wrote outside its target");
        contents
    }
}

/// All of them, with the first varying fastest.
pub fn indices(shape: &[u64]) -> impl Iterator<Item = Vec<u64>> {
    (0..shape.iter().product()).map(move |mut number: u64| {
        let index = |&extent: &u64| {
            let index = number % extent;
            number /= extent;
            index
        };
        shape.iter().map(index).collect()
    })
}

/// The number of an element in a dense array.
pub fn position(at: &[u64], shape: &[u64], order: Order) -> usize {
    let step = |number: u64, (index, extent): (&u64, &u64)| number * extent + index;
    let axes = at.iter().zip(shape);
    (if order == Order::RowMajor { axes.fold(0, step) } else { axes.rev().fold(0, step) }) as usize
}

/// Makes room for an array at the end of a packed value, aligned as a tree's are.
pub fn reserve(value: &mut Vec<u8>, element: Type, shape: &[u64], order: Order) -> Stored {
    let count = shape.iter().product::<u64>() as usize;
    let offset_bytes =
        value.len().next_multiple_of(if count < 256 { 16 } else { 256 } * element.size_bytes());
    value.resize(offset_bytes + count * element.size_bytes(), GUARD);
    Stored { part: 0, offset_bytes, element, order }
}

/// The same, and fills it. In `contents` the first index varies fastest.
pub fn pack(value: &mut Vec<u8>, element: Type, shape: &[u64], order: Order, contents: &[u8]) -> Stored {
    let (stored, size) = (reserve(value, element, shape, order), element.size_bytes());
    for (at, own) in indices(shape).zip(contents.chunks(size)) {
        value[stored.offset_bytes + position(&at, shape, order) * size..][..size].copy_from_slice(own);
    }
    stored
}
