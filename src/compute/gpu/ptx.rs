//! Cuts single kernels out of the committed PTX, so that the driver compiles only those that are used.

const MODULE: &str = include_str!("kernels.ptx");
const ENTRY: &str = ".visible .entry ";

/// Names a kernel of kernels.cu.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelName(pub(super) String);

impl KernelName {
    pub fn name(&self) -> &str {
        &self.0
    }

    /// A complete module that holds this kernel alone.
    pub fn ptx(&self) -> String {
        let mut parts = MODULE.split(ENTRY);
        let header = parts.next().unwrap_or_default();
        let kernel = parts.find(|kernel| kernel.split('(').next() == Some(self.name()));
        [header, ENTRY, kernel.expect("every kernel that a task can name is in kernels.ptx")].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn committed_ptx_was_compiled_from_the_present_sources() {
        let sources = [
            include_str!("kernels.cu"),
            include_str!("pack.h"),
            include_str!("rules.h"),
            include_str!("segments.h"),
            include_str!("strided_fold.h"),
            include_str!("weighted_sum.h"),
            include_str!("nvptx/platform.h"),
            include_str!("compile-ptx"),
        ];
        let checksum = crc32fast::hash(sources.concat().replace('\r', "").as_bytes());
        let stamp = MODULE.lines().next().unwrap();
        assert!(stamp.contains(&format!("{checksum:08x}")), "run src/compute/gpu/compile-ptx");
    }

    #[test]
    fn kernels_stand_alone_and_keep_to_registers_and_global_memory() {
        for word in [".func", ".extern", ".local", ".shared", "cvta"] {
            assert!(!MODULE.contains(word), "kernels.ptx has {word}");
        }
    }

    #[test]
    fn kernels_round_each_operation_as_the_cpu_does() {
        for word in ["fma.", ".ftz", ".approx", ".full"] {
            assert!(!MODULE.contains(word), "kernels.ptx has {word}");
        }
        // The driver may fuse these, which name no rounding.
        for word in ["add.f32", "add.f64", "sub.f32", "sub.f64", "mul.f32", "mul.f64"] {
            assert!(!MODULE.contains(word), "kernels.ptx has {word}");
        }
    }

    #[test]
    fn every_fold_stores_whole_vectors() {
        let is_dense =
            |kernel: &&str| ["fold_", "weighted_", "copy_"].iter().any(|it| kernel.starts_with(it));
        for kernel in MODULE.split(ENTRY).filter(is_dense) {
            let wide = kernel.contains("st.global.v4.") || kernel.contains("st.global.v2.");
            assert!(wide, "{}", kernel.lines().next().unwrap());
        }
    }
}
