//! The control page: memory that all ranks map. Each writes its own row, and a few words are common.
//!
//! It holds only atomics, so a rank that dies at any point leaves it readable.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::{Block, CHUNK_BYTES, MAX_RANKS, Result, bail, error};
use crate::os::{Handle, SharedMapping};

/// It changes with this file, and with whatever is written in a [`Letter`].
pub const FORMAT: u32 = 1;

/// How many of a rank's messages can be unreceived.
pub const MAX_MESSAGES: usize = 1024;
pub const MAX_REACHED_GPUS: usize = 15;

/// Keeps what one rank writes often off the cache lines that others read.
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

#[repr(C)]
pub struct Header {
    /// The rank has closed the group, or died. The keeper knows where these lie.
    pub gone: [AtomicU8; MAX_RANKS],
    /// The rank is alive, but will make no further collective and send nothing.
    pub stopped: [AtomicU8; MAX_RANKS],
    /// How many of the rank's threads sleep, or are about to.
    pub sleepers: [AtomicU32; MAX_RANKS],
    pub bell: Apart<AtomicU32>,
    /// Each decides a round, once. Like all that belongs to a round they alternate, since a rank can be one round
    /// ahead of another, and never two.
    pub verdicts: Apart<[AtomicU64; 2]>,
    pub arrival_count: Apart<AtomicU64>,
    pub message_count: Apart<AtomicU64>,
    /// How often a rank has given blocks back.
    pub retirement_count: Apart<AtomicU64>,
}

/// A rank's part in one round.
#[repr(C, align(128))]
pub struct Turnout {
    /// The round's number, once the post is whole.
    pub arrived: AtomicU64,
    pub post: Letter<126>,
    pub progress: Apart<Progress>,
    /// Where it put the fold that it made for its GPU.
    pub result: Letter<31>,
    /// The error that goes with a verdict of its own.
    pub failure: Letter<127>,
}

/// Counts of pieces.
#[repr(C)]
pub struct Progress {
    pub loaded: AtomicU64,
    pub folded: AtomicU64,
    pub taken: AtomicU64,
}

/// Hashes of UUIDs, or 0.
#[repr(C, align(128))]
pub struct Gpus {
    /// The one that the rank last used.
    pub own: AtomicU64,
    /// Those whose memory that one reads in place.
    pub reached: [AtomicU64; MAX_REACHED_GPUS],
}

/// What a rank waits for, for a listing.
#[repr(C, align(128))]
pub struct Waiting {
    /// 0 if it doesn't wait.
    pub noted_at_ms: AtomicU64,
    pub activity: AtomicU64,
    pub awaited: [AtomicU64; MAX_RANKS / 64],
}

/// The messages that a rank has sent.
#[repr(C, align(128))]
pub struct Outbox {
    /// Of the last that is whole.
    pub last_number: AtomicU64,
    /// No later entry is in use.
    pub used_count: AtomicU64,
    /// 0 for a free entry.
    pub labels: [AtomicU64; MAX_MESSAGES],
    pub tags: [AtomicU64; MAX_MESSAGES],
    pub contents: [Letter<15>; MAX_MESSAGES],
}

#[repr(C)]
pub struct Row {
    turnouts: [Turnout; 2],
    pub gpus: Gpus,
    pub waiting: Waiting,
    /// When another rank last asked the system whether this one is alive.
    pub checked_at_ms: Apart<AtomicU64>,
    pub outbox: Outbox,
}

impl Row {
    pub fn turnout(&self, round: u64) -> &Turnout {
        &self.turnouts[round as usize % 2]
    }
}

/// Room for a short encoded value. Another word says when it may be read.
#[repr(C)]
pub struct Letter<const WORDS: usize> {
    size_bytes: AtomicU64,
    words: [AtomicU64; WORDS],
}

impl<const WORDS: usize> Letter<WORDS> {
    /// Says whether it fitted.
    #[must_use]
    pub fn write(&self, value: &impl Serialize) -> bool {
        let mut words = [0u64; WORDS];
        let Ok(size_bytes) =
            postcard::to_slice(value, bytemuck::cast_slice_mut(&mut words)).map(|it| it.len())
        else {
            return false;
        };
        let used = self.words.iter().zip(words).take(size_bytes.div_ceil(8));
        used.for_each(|(word, value)| word.store(value, Relaxed));
        self.size_bytes.store(size_bytes as u64, Relaxed);
        true
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        let (mut words, size_bytes) = ([0u64; WORDS], self.size_bytes.load(Relaxed) as usize);
        let used = words.iter_mut().zip(&self.words).take(size_bytes.div_ceil(8));
        used.for_each(|(value, word)| *value = word.load(Relaxed));
        decode(bytemuck::cast_slice(&words))
    }
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|cause| error!(InternalError, "the group's memory is garbled ({cause})"))
}

pub struct Page {
    mapping: SharedMapping,
    rank_count: usize,
}

impl Page {
    pub fn size_bytes(rank_count: usize) -> usize {
        (size_of::<Header>() + rank_count * size_of::<Row>()).next_multiple_of(CHUNK_BYTES)
    }

    pub fn open(block: &Block, handle: &Handle, rank_count: usize) -> Result<Self> {
        let size_bytes = Self::size_bytes(rank_count);
        if rank_count > MAX_RANKS || block.size_bytes < size_bytes {
            bail!(InternalError, "the group's control page is too small");
        }
        Ok(Self { mapping: SharedMapping::open(handle, 0..size_bytes, true)?, rank_count })
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping starts on a page and is large enough, and any bits are valid atomics.
        unsafe { &*(self.mapping.address() as *const Header) }
    }

    pub fn rows(&self) -> &[Row] {
        let first = (self.mapping.address() + size_of::<Header>()) as *const Row;
        // SAFETY: the same, and the header's size is a multiple of a row's alignment.
        unsafe { std::slice::from_raw_parts(first, self.rank_count) }
    }

    pub fn is_gone(&self, rank: usize) -> bool {
        self.header().gone[rank].load(SeqCst) != 0
    }

    pub fn has_stopped(&self, rank: usize) -> bool {
        self.header().stopped[rank].load(SeqCst) != 0
    }
}

/// A clock that all processes share. It can jump, so only the distance between two readings counts.
pub fn wall_clock_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(1, |time| time.as_millis() as u64)
}
