// A weighted sum or mean of real floats. The operands are packed alike, and each segment has its own target.
#pragma once

#include "pack.h"
#include "rules.h"
#include "segments.h"

namespace kernels {

constexpr unsigned MAX_SUM_OPERANDS = 64;
constexpr unsigned MAX_SUM_SEGMENTS = 170;
// A thread has this many operands in flight, and then adds them in this many turns of a loop.
constexpr unsigned SUM_BATCH = 8, SUM_TURNS = 2;

struct SumSegment {
  u64 target;
  u32 first; // in the operands, and a whole number of vectors
  u32 element_count;
};

struct SumParameters {
  u64 carry, carried_weights, output_weights; // 0 for none
  double divisor;
  u32 divides;    // by `divisor`, or where NaN is left out by each element's weight
  u32 narrows;    // the targets take half floats
  u32 vectorised; // every address but the targets' is aligned for vectors
  u32 operand_count;
  u32 segment_count;
  u32 thread_count;
  u64 operands[MAX_SUM_OPERANDS];
  double weights[MAX_SUM_OPERANDS];
  float single_weights[MAX_SUM_OPERANDS];
  SumSegment segments[MAX_SUM_SEGMENTS];
};

// Sums the LANES elements from `first` on.
template <class Format, bool OMITS_NAN, unsigned LANES> struct Summer {
  using T = typename Format::Accumulator;
  static constexpr bool VECTOR = LANES > 1;
  using Sources = Pack<typename Format::Source, LANES, VECTOR>;
  using Totals = Pack<T, LANES, VECTOR>;
  using Weights = Pack<double, LANES, VECTOR>;
  using Results = Pack<typename Format::Result, LANES, VECTOR>;

  const SumParameters &p;
  u64 first;
  Totals totals = {};
  Weights weights = {};

  GPUFERRY_DEVICE void absorb(const Sources &sources, u32 operand) {
    T weight = p.single_weights[operand];
    if constexpr (sizeof(T) == sizeof(double))
      weight = p.weights[operand];
#pragma GCC unroll 8
    for (unsigned lane = 0; lane < LANES; lane++) {
      const T value = Format().widen(sources.get(lane));
      const bool is_left_out = OMITS_NAN && __builtin_isnan(value);
      totals.words[lane] += is_left_out ? 0 : weight * value;
      if constexpr (OMITS_NAN) {
        const double counted = p.weights[operand];
        weights.words[lane] += is_left_out ? 0 : counted;
      }
    }
  }

  // As in Folder, the loop keeps the assembler from moving a use in among the loads.
  GPUFERRY_DEVICE void absorb_batch(u32 start) {
    const u32 left = p.operand_count - start;
    Sources batch[SUM_BATCH] = {};
#pragma GCC unroll 8
    for (u32 k = 0; k < SUM_BATCH; k++)
      if (k == 0 || k < left)
        batch[k] = load<Sources>(p.operands[start + k] + first * sizeof(typename Format::Source));

    constexpr u32 STRIDE = VECTOR && !OMITS_NAN ? SUM_BATCH / SUM_TURNS : 1;
#pragma GCC unroll 1
    for (u32 done = 0; done < SUM_BATCH && done < left; done += STRIDE) {
#pragma GCC unroll 8
      for (u32 k = 0; k < STRIDE; k++)
        if (k == 0 || done + k < left)
          absorb(batch[k], start + done + k);
#pragma GCC unroll 8
      for (u32 k = STRIDE; k < SUM_BATCH; k++)
        batch[k - STRIDE] = batch[k];
    }
  }

  GPUFERRY_DEVICE void run(u64 target) {
    // Adding to -0 changes nothing, not even the sign of a zero.
#pragma GCC unroll 8
    for (T &total : totals.words)
      total = -T{0};
    if (p.carry != 0)
      totals = load<Totals>(p.carry + first * sizeof(T));
    if (OMITS_NAN && p.carried_weights != 0)
      weights = load<Weights>(p.carried_weights + first * sizeof(double));
#pragma GCC unroll 1
    for (u32 start = 0; start < p.operand_count; start += SUM_BATCH)
      absorb_batch(start);

    if (OMITS_NAN && p.output_weights != 0)
      store(p.output_weights + first * sizeof(double), weights);
    if (p.divides != 0) {
#pragma GCC unroll 8
      for (unsigned lane = 0; lane < LANES; lane++)
        totals.words[lane] /= static_cast<T>(OMITS_NAN ? weights.words[lane] : p.divisor);
    }
    if (sizeof(Results) != sizeof(Totals) && p.narrows != 0) {
      Results results = {};
#pragma GCC unroll 8
      for (unsigned lane = 0; lane < LANES; lane++)
        results.fill(lane, Format().narrow(totals.words[lane]));
      store(target, results);
    } else {
      store(target, totals);
    }
  }
};

// Each thread takes a vector's worth: one element at a time, if its segment ends sooner or is not aligned.
template <class Format, bool OMITS_NAN> GPUFERRY_DEVICE void weighted_sum(const SumParameters &p) {
  // Fewer lanes leave registers for their weights.
  using Measure = If<OMITS_NAN, typename Format::Accumulator, typename Format::Source>;
  constexpr u32 LANES = VECTOR_BYTES / sizeof(Measure);
  const u32 thread = static_cast<u32>(thread_index()), first = thread * LANES;
  if (thread >= p.thread_count)
    return;
  const SumSegment &segment = p.segments[find_segment(p, first)];
  const u32 index = first - segment.first, count = segment.element_count;
  const u64 size = p.narrows != 0 ? sizeof(typename Format::Result) : sizeof(typename Format::Accumulator);
  const u64 target = segment.target + index * size;
  if (index + LANES <= count && p.vectorised != 0 && segment.target % VECTOR_BYTES == 0) {
    Summer<Format, OMITS_NAN, LANES>{p, first}.run(target);
    return;
  }
  const u32 end = index + LANES < count ? index + LANES : count;
#pragma GCC unroll 1
  for (u32 at = index; at < end; at++)
    Summer<Format, OMITS_NAN, 1>{p, first + at - index}.run(target + (at - index) * size);
}

} // namespace kernels
