//! The machine as the environment describes it, and which of its GPUs a process sees.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::{Gpu, die, os};

pub const MAX_GPUS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum VmmSupport {
    On,
    Off,
    Broken,
    NoExport,
    NoImport,
}

pub struct Settings {
    pub folder: PathBuf,
    /// With `mig`, each instance counts as a GPU.
    gpus: usize,
    mig: bool,
    pub memory_bytes: u64,
    peers: Vec<(Gpu, Gpu)>,
    pub peer_drops_copies: bool,
    pub peer_drops_loads: bool,
    /// How much of the end of an allocation, and of a whole copy, crosses even where peer transfers are dropped.
    pub peer_spared_bytes: usize,
    pub vmm: VmmSupport,
    pub exclusive: bool,
    pub mps: bool,
    pub watchdog: bool,
    pub version: i32,
    /// By the machine's numbers. GPUs past its end have the default.
    pub capabilities: Vec<(i32, i32)>,
    pub host_alias: bool,
    pub copy_delay: Duration,
    pub log: bool,
}

/// `None` if the variable is unset or empty.
pub fn variable<T>(name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let text = std::env::var_os(format!("GPUFERRY_SIM_{name}")).filter(|text| !text.is_empty())?;
    let value = text.to_str().and_then(parse);
    Some(value.unwrap_or_else(|| die(format_args!("GPUFERRY_SIM_{name} can't be {text:?}"))))
}

pub fn plain<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn version() -> i32 {
    variable("VERSION", plain).unwrap_or(13000)
}

/// Whether the driver has `cuCtxRecordEvent` and `cuCtxWaitEvent`, which came with CUDA 12.5.
pub fn has_context_events() -> bool {
    version() >= 12050
}

fn gpu_count(text: &str) -> Option<usize> {
    plain(text).filter(|&count| count <= MAX_GPUS)
}

pub fn switch(text: &str) -> Option<bool> {
    matches!(text, "0" | "1").then_some(text == "1")
}

fn peers(text: &str) -> Option<Vec<(Gpu, Gpu)>> {
    let pair = |text: &str| text.split_once('>').and_then(|(from, to)| plain(from).zip(plain(to)));
    match text {
        "none" => Some(Vec::new()),
        "all" => Some((0..MAX_GPUS).flat_map(|from| (0..MAX_GPUS).map(move |to| (from, to))).collect()),
        _ => text.split(',').map(pair).collect(),
    }
}

/// Whether the driver's copies are dropped, and whether kernels' accesses are.
fn peer_drops(text: &str) -> Option<(bool, bool)> {
    match text {
        "copies" => Some((true, false)),
        "loads" => Some((false, true)),
        _ => switch(text).map(|both| (both, both)),
    }
}

fn capabilities(text: &str) -> Option<Vec<(i32, i32)>> {
    let one = |text: &str| text.split_once('.').and_then(|(major, minor)| plain(major).zip(plain(minor)));
    text.split(',').map(one).collect()
}

fn vmm_support(text: &str) -> Option<VmmSupport> {
    match text {
        "on" => Some(VmmSupport::On),
        "off" => Some(VmmSupport::Off),
        "broken" => Some(VmmSupport::Broken),
        "no-export" => Some(VmmSupport::NoExport),
        "no-import" => Some(VmmSupport::NoImport),
        _ => None,
    }
}

impl Settings {
    pub fn read() -> Self {
        let instances = variable("MIG", gpu_count).filter(|&count| count > 0);
        let (peer_drops_copies, peer_drops_loads) = variable("PEER_DROPS", peer_drops).unwrap_or_default();
        Self {
            folder: variable("DIR", plain).unwrap_or_else(os::default_folder),
            gpus: instances.or(variable("GPUS", gpu_count)).unwrap_or(1),
            mig: instances.is_some(),
            memory_bytes: u64::from(variable("MEMORY_MIB", plain::<u32>).unwrap_or(4096)) << 20,
            peers: variable("PEER", peers).unwrap_or_default(),
            peer_drops_copies,
            peer_drops_loads,
            peer_spared_bytes: variable("PEER_SPARES", plain).unwrap_or(0),
            vmm: variable("VMM", vmm_support).unwrap_or(VmmSupport::On),
            exclusive: variable("EXCLUSIVE", switch).unwrap_or(false),
            mps: variable("MPS", switch).unwrap_or(false),
            watchdog: variable("WATCHDOG", switch).unwrap_or(false),
            version: version(),
            capabilities: variable("CAPABILITY", capabilities).unwrap_or_default(),
            host_alias: variable("HOST_ALIAS", switch).unwrap_or(true),
            copy_delay: Duration::from_millis(variable("COPY_DELAY_MS", plain).unwrap_or(0)),
            log: variable("LOG", switch).unwrap_or(false),
        }
    }

    /// Whether this is driver 470 or older, with Kepler cards.
    pub fn is_old(&self) -> bool {
        self.version <= 11040
    }

    /// Whether `from` can reach the memory of another GPU, `to`.
    pub fn is_peer(&self, from: Gpu, to: Gpu) -> bool {
        from != to && !self.mig && self.peers.contains(&(from, to))
    }

    pub fn uuid(&self, gpu: Gpu) -> [u8; 16] {
        [if self.mig { 0xb0 } else { 0xa0 } + gpu as u8; 16]
    }

    /// For a MIG instance, the UUID of its parent.
    pub fn card_uuid(&self, gpu: Gpu) -> [u8; 16] {
        if self.mig { [0xa0; 16] } else { self.uuid(gpu) }
    }

    /// The GPU behind each ordinal of this process.
    pub fn visible_gpus(&self) -> Vec<Gpu> {
        let mut visible: Vec<Gpu> = match std::env::var("CUDA_VISIBLE_DEVICES") {
            Ok(list) => list.split(',').map_while(|entry| self.find(entry.trim())).collect(),
            Err(_) => (0..self.gpus).collect(),
        };
        if (1..visible.len()).any(|index| visible[..index].contains(&visible[index])) {
            visible.clear();
        }
        if self.mig {
            visible.truncate(1);
        }
        visible
    }

    fn find(&self, entry: &str) -> Option<Gpu> {
        let cards = if self.mig { 1 } else { self.gpus };
        if let Some(index) = plain::<Gpu>(entry) {
            return (index < cards).then_some(index);
        }
        match entry.split_once('-')? {
            ("GPU", prefix) => only((0..cards).filter(|&gpu| has_prefix(self.card_uuid(gpu), prefix))),
            ("MIG", prefix) if self.mig => {
                only((0..self.gpus).filter(|&gpu| has_prefix(self.uuid(gpu), prefix)))
            }
            _ => None,
        }
    }
}

fn has_prefix(uuid: [u8; 16], prefix: &str) -> bool {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").starts_with(prefix)
}

fn only(mut matches: impl Iterator<Item = Gpu>) -> Option<Gpu> {
    matches.next().filter(|_| matches.next().is_none())
}
