//! Copies within one process, between any GPUs and host memory.
//!
//! Between two GPUs, a copy takes the peer route through a VMM block of up to 32 MiB, which it makes for that call,
//! or the staged route through its own pinned ring.

use std::ops::Range;

use super::pipeline::Sources;
use super::prefetch::{Download, Upload};
use super::route::{Reader, SourceKind};
use super::{peer, route};
use crate::cuda::{Fence, place_of};
use crate::memory::{CopySide, Pinning, View};
use crate::model::{CallerStream, Options, Ranges, Result, Route, Routes, bail};
use crate::os::settings;

/// Below this, the driver's own handling of unpinned memory is as fast as a ring.
const MIN_RING_BYTES: usize = 4 << 20;

/// Copies `ranges` of one of the caller's arrays into another, once the caller's work on both is done.
pub fn copy_views(target: &View, source: &View, ranges: &Ranges, options: &Options) -> Result<Routes> {
    if ranges.size_bytes() == 0 {
        return Ok(Routes::NONE);
    }
    target.assert_writable();
    let ((to_block, to), (from_block, from)) = (target.identity, source.identity);
    let overlaps =
        |range: Range<usize>| from + range.start < to + ranges.size_bytes() && to < from + range.end;
    if to_block == from_block && ranges.iter().any(overlaps) {
        bail!(InvalidArgument, "the target overlaps the source");
    }
    // A stream belongs to one GPU, and with two we can't tell which.
    let has_two_gpus =
        target.gpu.as_ref().zip(source.gpu.as_ref()).is_some_and(|(to, from)| !to.is_same(from));
    let stream = if has_two_gpus { CallerStream::default() } else { options.stream };
    source.fence(stream)?.wait()?;
    let fence = target.fence(stream)?;
    let (to, from) = (target.copy_side(source.gpu.as_ref()), source.copy_side(target.gpu.as_ref()));
    // SAFETY: the views vouch for their memory, and the target overlaps no range.
    let copied = unsafe { copy_regions(to, from, ranges, options.routes, &fence) };
    fence.wait().and(copied)
}

/// # Safety
/// `ranges` is not empty. Both sides are alive, and the target is ours to write and overlaps no range.
pub unsafe fn copy_regions(
    target: CopySide,
    source: CopySide,
    ranges: &Ranges,
    allowed: Routes,
    fence: &Fence,
) -> Result<Routes> {
    // The driver would block in a copy with unpinned memory, and might hold up other threads meanwhile.
    if [target, source].iter().any(|side| side.gpu.is_none() && side.pinning != Pinning::Whole) {
        fence.wait()?;
    }
    let (kind, reader) = match (target.gpu, source.gpu) {
        (Some(_), Some(from)) => (SourceKind::Vmm, peer::locate(target.gpu, from.device().id)),
        _ => (SourceKind::Host, Reader::SameGpu),
    };
    // A copy within one GPU shares nothing, so it has no route that could be bad.
    let open = if reader == Reader::SameGpu { Routes::ANY } else { settings::routes()? };
    let size_bytes = ranges.size_bytes();
    let needs_ring = |host: CopySide| match host.pinning {
        Pinning::None => size_bytes >= MIN_RING_BYTES || ranges.are_tiny(),
        Pinning::Part => true,
        Pinning::Whole => false,
    };
    let subject =
        std::fmt::from_fn(|f| write!(f, "copy from {} to {}", place_of(source.gpu), place_of(target.gpu)));
    let region = source.region;
    let (route, mut sources) =
        route::choose(subject, allowed, open, kind, reader, |route| match (route, target.gpu, source.gpu) {
            (Route::Peer, Some(to), Some(from)) => {
                Sources::through(Download::to_peer(from, to, size_bytes)?, Some(to), region)
            }
            (Route::Staged, Some(to), Some(from)) => {
                Sources::through(Download::through_host(from)?, Some(to), region)
            }
            (_, Some(to), None) if needs_ring(source) || ranges.are_tiny() => {
                Sources::through(Upload::new(to)?, Some(to), region)
            }
            (_, None, Some(from)) if needs_ring(target) => Sources::downloaded(from, region),
            (_, to, from) => Sources::in_place(to.or(from), [region]),
        })?;
    sources.routes.add(route);
    // SAFETY: the caller's promise.
    unsafe { sources.behind(fence)?.copy_to(target.region, ranges) }
}
