//! Seeded tests of the CPU tasks against plain versions, and of the launches against the PTX.

mod bounds;
mod concat;
mod fold;
mod launch;
mod packed_copy;
mod packed_fold;
mod reference;
mod rig;
mod rule_reference;
mod tiles;
mod transpose;

use fastrand::Rng;

use super::run::{Task, run_task};
use crate::memory::Region;
use crate::model::Type;
use crate::transfer::Processor;

const GUARD: u8 = 0xa5;
const GUARD_BYTES: usize = 32;

/// Bytes at a chosen distance past a 16-byte boundary, between guards that show a stray write.
struct Buffer {
    storage: Vec<u8>,
    start: usize,
    length: usize,
}

impl Buffer {
    fn new(contents: &[u8], misalignment: usize) -> Buffer {
        let mut storage = vec![GUARD; contents.len() + 3 * GUARD_BYTES];
        let start = storage.as_ptr().align_offset(16) + GUARD_BYTES + misalignment;
        storage[start..][..contents.len()].copy_from_slice(contents);
        Buffer { storage, start, length: contents.len() }
    }

    fn region(&mut self) -> Region {
        Region::of_slice(&mut self.storage[self.start..][..self.length])
    }

    fn contents(&self) -> &[u8] {
        let (before, after) = (&self.storage[..self.start], &self.storage[self.start + self.length..]);
        assert!(before.iter().chain(after).all(|&byte| byte == GUARD), "a task wrote out of bounds");
        &self.storage[self.start..][..self.length]
    }
}

/// Any that the element's part allows, or none.
fn misalignment(rng: &mut Rng, element: Type, aligned: bool) -> usize {
    if aligned { 0 } else { rng.usize(..16) / element.part().size_bytes() * element.part().size_bytes() }
}

fn run(task: &impl Task) {
    // SAFETY: the tests build their tasks on live buffers that are apart.
    unsafe { run_task(&Processor::Cpu, task) }.unwrap()
}

/// For tasks that are never run.
const fn vast(address: usize) -> Region {
    Region::imagined(address, 1 << 62)
}
