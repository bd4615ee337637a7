// Many arrays in one launch: a table of segments in the parameters, and the kernel that copies them.
#pragma once

#include "pack.h"

namespace kernels {

// The last of the segments whose `first` is at most `position`. They are in order, and the first starts at 0.
template <class Parameters> GPUFERRY_DEVICE u32 find_segment(const Parameters &p, u32 position) {
  u32 found = 0;
#pragma GCC unroll 1
  for (u32 left = p.segment_count; left > 1; left -= left / 2)
    found += p.segments[found + left / 2].first <= position ? left / 2 : 0;
  return found;
}

constexpr unsigned MAX_COPY_SEGMENTS = 169;
constexpr unsigned WARP_THREADS = 32;
constexpr unsigned COPIES_IN_FLIGHT = 4;
// What one warp copies.
constexpr unsigned STRETCH_BYTES = WARP_THREADS * COPIES_IN_FLIGHT * VECTOR_BYTES;

struct CopySegment {
  u64 source, target;
  u32 first; // of its warps
  u32 size_bytes;
};

struct CopyParameters {
  u32 segment_count;
  u32 warp_count;
  CopySegment segments[MAX_COPY_SEGMENTS];
};

// One lane's part in copying a stretch whose addresses are aligned for units.
template <class Unit> GPUFERRY_DEVICE void copy_stretch(u64 source, u64 target, u32 size_bytes, u32 lane) {
  constexpr u32 UNIT = sizeof(Unit), STEP = WARP_THREADS * UNIT;
  const u32 whole_bytes = size_bytes / UNIT * UNIT;
#pragma GCC unroll 1
  for (u32 start = lane * UNIT; start < whole_bytes; start += COPIES_IN_FLIGHT * STEP) {
    Unit units[COPIES_IN_FLIGHT] = {};
#pragma GCC unroll 4
    for (u32 k = 0; k < COPIES_IN_FLIGHT; k++)
      if (const u32 at = start + k * STEP; at < whole_bytes)
        units[k] = load<Unit>(source + at);
#pragma GCC unroll 4
    for (u32 k = 0; k < COPIES_IN_FLIGHT; k++)
      if (const u32 at = start + k * STEP; at < whole_bytes)
        store(target + at, units[k]);
  }
  if (const u32 at = whole_bytes + lane; at < size_bytes)
    store(target + at, load<u8>(source + at));
}

GPUFERRY_DEVICE void copy_segment(const CopyParameters &p) {
  const u32 thread = static_cast<u32>(thread_index());
  const u32 warp = thread / WARP_THREADS, lane = thread % WARP_THREADS;
  if (warp >= p.warp_count)
    return;
  const CopySegment &segment = p.segments[find_segment(p, warp)];
  const u32 start = (warp - segment.first) * STRETCH_BYTES, left = segment.size_bytes - start;
  const u32 size_bytes = left < STRETCH_BYTES ? left : STRETCH_BYTES;
  const u64 source = segment.source + start, target = segment.target + start;
  if ((source | target) % VECTOR_BYTES == 0)
    copy_stretch<Pack<u32, 4, true>>(source, target, size_bytes, lane);
  else if ((source | target) % sizeof(u32) == 0)
    copy_stretch<u32>(source, target, size_bytes, lane);
  else if ((source | target) % sizeof(u16) == 0)
    copy_stretch<u16>(source, target, size_bytes, lane);
  else
    copy_stretch<u8>(source, target, size_bytes, lane);
}

} // namespace kernels
