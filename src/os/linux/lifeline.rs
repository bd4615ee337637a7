//! Asking whether another process has ended. It keeps no descriptor, since a group has up to 256 of these.

use std::io;

use rustix::io::Errno;

use super::standard_streams::reserve_standard_streams;

pub struct Lifeline {
    pid: u32,
    birth: u64,
}

impl Lifeline {
    /// Tells this process from a later one with its id.
    pub fn own_birth() -> u64 {
        facts_of(std::process::id()).map_or(0, |facts| facts.birth)
    }

    /// `None` if that process can't be seen, as from another container.
    pub fn new(pid: u32, birth: u64) -> Option<Self> {
        facts_of(pid).is_ok_and(|facts| facts.birth == birth).then_some(Self { pid, birth })
    }

    /// A process that is stopped has not.
    pub fn has_ended(&self) -> bool {
        match facts_of(self.pid) {
            Ok(facts) => facts.birth != self.birth || facts.is_zombie,
            Err(cause) => matches!(Errno::from_io_error(&cause), Some(Errno::NOENT | Errno::SRCH)),
        }
    }
}

struct Facts {
    birth: u64,
    is_zombie: bool,
}

fn facts_of(pid: u32) -> io::Result<Facts> {
    reserve_standard_streams();
    let line = std::fs::read(format!("/proc/{pid}/stat"))?;
    // The program's name comes first, and may hold anything.
    let after_name = String::from_utf8_lossy(line.rsplit(|&byte| byte == b')').next().unwrap_or_default());
    let fields = Vec::from_iter(after_name.split_whitespace());
    let number = |index: usize| fields.get(index).and_then(|field| field.parse::<u64>().ok());
    let (thread_count, birth) = number(17).zip(number(19)).ok_or(io::ErrorKind::InvalidData)?;
    // The first thread can end long before the others.
    Ok(Facts { birth, is_zombie: matches!(fields[0], "Z" | "X") && thread_count <= 1 })
}
