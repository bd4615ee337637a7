//! Which GPUs each rank can read in place. A value stays on its GPU only if all its readers have said that they can.
//!
//! What a rank says holds for the GPU that it used last, so it can be out of date. That costs time, and no value.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;

use super::page::{Page, Row};
use crate::cuda::{self, Gpu};
use crate::ipc::stable_hash;
use crate::model::{GpuId, Result, Routes};
use crate::os::settings;
use crate::os::sync::lock;
use crate::transfer::can_map;

/// What this rank last declared.
#[derive(Default)]
pub struct Reach(Mutex<Option<(GpuId, Routes)>>);

impl Reach {
    pub fn declare(&self, row: &Row, gpu: &Gpu, allowed: Routes) -> Result<()> {
        let (own, routes) =
            (gpu.device().id, allowed.shared_with(settings::routes()?).unwrap_or(Routes::NONE));
        let mut declared = lock(&self.0);
        if *declared != Some((own, routes)) {
            let others = cuda::devices()?.iter().map(|device| device.id).filter(|&id| id != own);
            let mut reached = [own].into_iter().chain(others).filter(|&id| can_map(gpu, id, routes));
            row.gpus.reached.iter().for_each(|word| word.store(reached.next().map_or(0, hash), SeqCst));
            row.gpus.own.store(hash(own), SeqCst);
            *declared = Some((own, routes));
        }
        Ok(())
    }

    /// After a route has failed, which may have shown that it corrupts data.
    pub fn declare_anew(&self, row: &Row, gpu: &Gpu, allowed: Routes) -> Result<()> {
        *lock(&self.0) = None;
        self.declare(row, gpu, allowed)
    }
}

fn hash(gpu: GpuId) -> u64 {
    stable_hash(&gpu.uuid) | 1
}

fn reaches(reader: &Row, gpu: u64) -> bool {
    gpu != 0 && reader.gpus.reached.iter().any(|word| word.load(SeqCst) == gpu)
}

pub fn all_reach(readers: &[Row], gpu: &Gpu) -> bool {
    let gpu = hash(gpu.device().id);
    readers.iter().all(|reader| reaches(reader, gpu))
}

/// Whether the readers reach the GPU of every rank. All ranks get the same answer.
pub fn all_reach_all(readers: &[Row], page: &Page) -> bool {
    let mut gpus = Vec::from_iter(page.rows().iter().map(|row| row.gpus.own.load(SeqCst)));
    gpus.sort_unstable();
    gpus.dedup();
    gpus.into_iter().all(|gpu| readers.iter().all(|reader| reaches(reader, gpu)))
}
