//! How much more host memory this process can take. Shared memory is never refused, it only wakes the
//! OOM killer, so the library has to ask first.

use std::path::{Path, PathBuf};

use super::standard_streams::read_text;

/// The file names of one version of cgroups.
struct Version {
    root: &'static str,
    limit: &'static str,
    usage: &'static str,
    file_cache: [&'static str; 2],
}

const V1: Version = Version {
    root: "/sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    file_cache: ["total_inactive_file ", "total_active_file "],
};
const V2: Version = Version {
    root: "/sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    file_cache: ["inactive_file ", "active_file "],
};

pub struct FreeMemory {
    /// This process's cgroups and their ancestors, where they have a limit.
    limits: Vec<(PathBuf, &'static Version, u64)>,
}

impl FreeMemory {
    pub fn new() -> Self {
        let mut limits = Vec::new();
        for line in read_text("/proc/self/cgroup").lines() {
            let (version, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", path] => (&V2, path),
                [_, controllers, path] if controllers.split(',').any(|name| name == "memory") => (&V1, path),
                _ => continue,
            };
            for group in Path::new(path.trim_start_matches('/')).ancestors() {
                let folder = Path::new(version.root).join(group);
                if let Some(limit) = number(&folder.join(version.limit), "").filter(|&limit| limit < 1 << 60)
                {
                    limits.push((folder, version, limit));
                }
            }
        }
        Self { limits }
    }

    pub fn bytes(&self) -> u64 {
        let machine = number(Path::new("/proc/meminfo"), "MemAvailable:").map_or(u64::MAX, |kib| kib * 1024);
        let groups = self.limits.iter().map(|(folder, version, limit)| {
            let statistics = read_text(folder.join("memory.stat"));
            let reclaimable: u64 = version.file_cache.iter().filter_map(|key| field(&statistics, key)).sum();
            (limit + reclaimable).saturating_sub(number(&folder.join(version.usage), "").unwrap_or(0))
        });
        groups.fold(machine, u64::min)
    }
}

fn number(file: &Path, key: &str) -> Option<u64> {
    field(&read_text(file), key)
}

/// The number after `key` on the first line that starts with it.
fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}
