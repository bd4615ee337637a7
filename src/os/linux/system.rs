//! What this system is, for a bug report.

use super::standard_streams::read_text;

/// The kernel, the distribution and NVIDIA's kernel module, as far as they can be read.
pub fn describe_system() -> String {
    let line = |file: &str, start: &str| {
        let text = read_text(file);
        let rest = text.lines().find_map(|line| line.strip_prefix(start))?;
        Some(Vec::from_iter(rest.trim_matches('"').split_whitespace()).join(" "))
    };
    let kernel = line("/proc/sys/kernel/osrelease", "").unwrap_or_default();
    let parts = [
        Some(format!("Linux {kernel} on {}", std::env::consts::ARCH)),
        line("/etc/os-release", "PRETTY_NAME="),
        line("/sys/module/nvidia/version", "").map(|version| format!("NVIDIA kernel module {version}")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
