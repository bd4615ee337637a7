//! Runs a task on the CPU, or queues it on a GPU.

use super::cpu;
use super::gpu::launch::Launch;
use super::gpu::{launch, leaf_launch};
use super::leaf_task::{CopyTask, StridedTask, SumTask};
use super::task::{ConcatTask, FoldTask};
use super::transpose_task::TransposeTask;
use crate::cuda::place_of;
use crate::memory::Region;
use crate::model::{Result, bail};
use crate::transfer::Processor;

/// Addresses need be aligned only to their element's part.
pub trait Task {
    /// Each region that it touches, and how many bytes from the start.
    fn regions(&self) -> impl Iterator<Item = (Region, usize)>;

    /// # Safety
    /// Every region is live host memory that is large enough, and what the task writes overlaps
    /// nothing else that it touches, a carry in place aside.
    unsafe fn run_on_cpu(&self);

    /// The launches that do the task on a GPU, in any order. A task with no elements has none.
    fn launches(&self, multiprocessors: u32) -> Vec<Launch>;
}

impl Task for FoldTask<'_> {
    fn regions(&self) -> impl Iterator<Item = (Region, usize)> {
        self.footprint()
    }

    unsafe fn run_on_cpu(&self) {
        // SAFETY: the contract is the caller's.
        unsafe { cpu::fold(self) }
    }

    fn launches(&self, multiprocessors: u32) -> Vec<Launch> {
        launch::fold(self, multiprocessors).into_iter().collect()
    }
}

impl Task for ConcatTask<'_> {
    fn regions(&self) -> impl Iterator<Item = (Region, usize)> {
        self.footprint()
    }

    unsafe fn run_on_cpu(&self) {
        // SAFETY: the contract is the caller's.
        unsafe { cpu::concatenate(self) }
    }

    fn launches(&self, multiprocessors: u32) -> Vec<Launch> {
        launch::concatenate(self, multiprocessors)
    }
}

impl Task for TransposeTask {
    fn regions(&self) -> impl Iterator<Item = (Region, usize)> {
        self.regions.into_iter().map(|region| (region, region.size_bytes()))
    }

    unsafe fn run_on_cpu(&self) {
        // SAFETY: the contract is the caller's.
        unsafe { cpu::transpose(self) }
    }

    fn launches(&self, multiprocessors: u32) -> Vec<Launch> {
        vec![launch::transpose(self, multiprocessors)]
    }
}

impl Task for CopyTask<'_> {
    fn regions(&self) -> impl Iterator<Item = (Region, usize)> {
        self.footprint()
    }

    unsafe fn run_on_cpu(&self) {
        // SAFETY: the contract is the caller's.
        unsafe { cpu::copy_segments(self) }
    }

    fn launches(&self, multiprocessors: u32) -> Vec<Launch> {
        leaf_launch::copy(self, multiprocessors)
    }
}

impl Task for SumTask<'_> {
    fn regions(&self) -> impl Iterator<Item = (Region, usize)> {
        self.footprint()
    }

    unsafe fn run_on_cpu(&self) {
        // SAFETY: the contract is the caller's.
        unsafe { cpu::weighted_sum(self) }
    }

    fn launches(&self, multiprocessors: u32) -> Vec<Launch> {
        leaf_launch::sum(self, multiprocessors)
    }
}

impl Task for StridedTask<'_> {
    fn regions(&self) -> impl Iterator<Item = (Region, usize)> {
        self.footprint()
    }

    unsafe fn run_on_cpu(&self) {
        // SAFETY: the contract is the caller's.
        unsafe { cpu::strided_fold(self) }
    }

    fn launches(&self, multiprocessors: u32) -> Vec<Launch> {
        vec![leaf_launch::strided(self, multiprocessors)]
    }
}

/// Checks that the task stays within its regions, and that the processor can address them.
///
/// # Safety
/// The regions stay alive until the processor is waited for. What the task writes is ours, and overlaps nothing
/// else that it touches, a carry in place aside.
pub unsafe fn run_task(processor: &Processor, task: &impl Task) -> Result<()> {
    let place = place_of(processor.gpu());
    for (region, size_bytes) in task.regions() {
        if region.part(0, size_bytes)?.place() != place {
            bail!(InternalError, "a task on {place} was given memory of {}", region.place());
        }
    }
    match processor {
        // SAFETY: the caller's promise.
        Processor::Cpu => unsafe { task.run_on_cpu() },
        Processor::Gpu(stream) => {
            for Launch { kernel, grid, threads, parameters } in
                task.launches(stream.gpu().device().multiprocessors)
            {
                // SAFETY: the caller's promise, and the task made the parameters for this kernel.
                unsafe { stream.launch_kernel(kernel.name(), || kernel.ptx(), grid, threads, &parameters) }?;
            }
        }
    }
    Ok(())
}
