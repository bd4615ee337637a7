//! Sources for the tests of higher layers, with lanes so short that small arrays are cut as large ones are.

use std::cell::Cell;

use super::pipeline::{Source, Sources};
use super::prefetch::Prefetcher;
use super::ring::{LANES, MappedBlocks, locate_span};
use crate::cuda::{Gpu, Stream};
use crate::ipc::Span;
use crate::memory::{Region, Scratch};
use crate::model::{BlockId, Result};

/// Copies within the processor's own memory, at once.
struct Copier<'a> {
    stream: Option<Stream>,
    ring: Scratch,
    fetched: &'a Cell<Fetched>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Fetched {
    pub span_count: usize,
    pub size_bytes: usize,
}

impl Prefetcher for Copier<'_> {
    fn ring(&self) -> Region {
        self.ring.region()
    }

    unsafe fn start(&mut self, _: usize, spans: &[Span], blocks: &MappedBlocks) -> Result<()> {
        for span in spans {
            let (to, from) = locate_span(span, self.ring(), blocks)?;
            let Fetched { span_count, size_bytes } = self.fetched.get();
            self.fetched
                .set(Fetched { span_count: span_count + 1, size_bytes: size_bytes + span.size_bytes });
            // SAFETY: the caller's promise, and the stream is waited for below.
            unsafe {
                match &self.stream {
                    Some(stream) => to.queue_copy_from(from, stream)?,
                    None => (to.address() as *mut u8).copy_from(from.address() as *const u8, span.size_bytes),
                }
            }
        }
        self.stream.as_ref().map_or(Ok(()), Stream::wait)
    }

    fn finish(&mut self, _: usize) -> Result<()> {
        Ok(())
    }
}

impl<'a> Sources<'a> {
    /// Regions of the processor's own, each with whether to prefetch it all the same.
    pub fn with_short_lanes(
        gpu: Option<&Gpu>,
        regions: impl IntoIterator<Item = (Region, bool)>,
        lane_bytes: usize,
        fetched: &'a Cell<Fetched>,
    ) -> Result<Self> {
        let mut sources = Self::in_place(gpu, [])?;
        let (stream, ring) = (gpu.map(Stream::new).transpose()?, Scratch::private(gpu, LANES * lane_bytes)?);
        sources.prefetchers.push(Box::new(Copier { stream, ring, fetched }));
        for (region, prefetches) in regions {
            let block = sources.sources.len() as BlockId;
            sources.blocks.insert(block, region);
            sources.sources.push(match prefetches {
                true => Source::Prefetched { prefetcher: 0, block, bytes: 0..region.size_bytes() },
                false => Source::InPlace(region),
            });
        }
        Ok(sources)
    }
}
