//! Device memory for results. Whoever drops a result may be in a graph capture, on any thread, or past the end of
//! CUDA, and kernels may still be queued on it. So dropping only puts it here, and a later call reuses or frees it.
//!
//! A driver call that finds no memory frees this cache and the spare scratch memory, and is made once more.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::capture::is_thread_capturing;
use super::context::Gpu;
use super::driver::{self, Cache};
use super::fence::Fence;
use super::memory::DeviceMemory;
use crate::model::{CallerStream, Result};
use crate::os::PerProcess;
use crate::os::sync::lock;

/// What a call leaves in the cache for each GPU: at most so many results, bytes, and such a share of its memory.
const MAX_COUNT: usize = 64;
const MAX_BYTES: u64 = 1 << 30;
const MAX_SHARE: u64 = 16;

/// In the order dropped.
static CACHE: PerProcess<Mutex<Vec<DeviceMemory>>> = PerProcess::new();

/// Dropping it makes no CUDA call.
pub struct ResultMemory(Option<DeviceMemory>);

impl ResultMemory {
    pub fn new(memory: DeviceMemory) -> Self {
        driver::on_shortage(Cache::Results, empty_result_cache);
        Self(Some(memory))
    }

    /// A dropped result of about this size. It may be written only behind all work in the context.
    pub fn reuse(gpu: &Gpu, size_bytes: usize) -> Option<Self> {
        let (mut cache, fitting) =
            (lock(CACHE.get()), size_bytes..=size_bytes.saturating_add(size_bytes / 8));
        let fits =
            |memory: &DeviceMemory| memory.gpu().is_same(gpu) && fitting.contains(&memory.size_bytes());
        cache.iter().rposition(fits).map(|index| Self(Some(cache.remove(index))))
    }

    pub fn memory(&self) -> &DeviceMemory {
        self.0.as_ref().expect("only the drop takes it")
    }
}

impl Drop for ResultMemory {
    fn drop(&mut self) {
        lock(CACHE.get()).extend(self.0.take());
    }
}

/// Stands for all work that could be using a dropped result.
pub fn work_on(gpu: &Gpu) -> Result<Fence> {
    Fence::for_array(CallerStream::default(), Some(gpu), None)
}

/// Frees what is over each GPU's bound, oldest first, and forgets what a reset destroyed. That may wait for GPU work,
/// so it comes before a call holds or changes anything. A call that may reuse the last result can spare that.
pub fn trim_result_cache(spares_last: bool) {
    if is_thread_capturing() {
        return;
    }
    let (mut cache, mut room) = (lock(CACHE.get()), BTreeMap::new());
    let is_over = |memory: &mut DeviceMemory| {
        let (gpu, size_bytes) = (memory.gpu(), memory.size_bytes() as u64);
        let whole = (MAX_BYTES.min(gpu.device().memory_bytes / MAX_SHARE), MAX_COUNT);
        let is_spared = spares_last && room.is_empty();
        let room = room.entry(gpu.device().ordinal).or_insert(whole);
        let left = room.0.checked_sub(size_bytes).zip(room.1.checked_sub(1));
        gpu.is_known_reset() || (left.map(|left| *room = left).is_none() && !is_spared)
    };
    cache.reverse();
    let excess = Vec::from_iter(cache.extract_if(.., is_over));
    cache.reverse();
    drop(cache);
    free(excess);
}

/// Frees all of it, on every GPU, and says whether there was any.
fn empty_result_cache() -> bool {
    let all = std::mem::take(&mut *lock(CACHE.get()));
    let had_any = !all.is_empty();
    free(all);
    had_any
}

fn free(results: Vec<DeviceMemory>) {
    for of_one_gpu in results.chunk_by(|a, b| a.gpu().is_same(b.gpu())) {
        let gpu = of_one_gpu[0].gpu();
        if gpu.is_alive() {
            // Work that failed is over too.
            let _ = work_on(gpu).and_then(|work| work.wait());
        }
    }
}
