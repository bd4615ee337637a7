// The kernels. launch.rs and leaf_launch.rs lay out their parameters; run compile-ptx after any change.
//
// The simulated driver compiles this as plain C++ and runs threads one after another. So threads never
// cooperate, and all memory is reached through load() and store().
#include <platform.h>

#include "pack.h"
#include "rules.h"
#include "segments.h"
#include "strided_fold.h"
#include "weighted_sum.h"

namespace kernels {

constexpr unsigned MAX_OPERANDS = 64;
// A thread has this many operands in flight before it uses any, so that it waits for memory only once.
constexpr unsigned BATCH = 8;
// A carry and one operand are too little in flight, so a thread then takes several vectors, this far apart.
constexpr unsigned PAIR_SPACING = 256;

struct FoldParameters {
  u64 carry; // 0 for none
  u64 output;
  u64 element_count;
  u64 real_operands; // one bit each
  u64 flip;
  double divisor;
  u32 omit_nan;
  u32 finish;     // the output takes results, not accumulators
  u32 vectorised; // every address is aligned for vectors, and no operand is real
  u32 operand_count;
  u64 operands[MAX_OPERANDS];
};

// Folds the LANES elements that make up pack number `index` of each operand.
template <class Rule, unsigned LANES, bool VECTOR> struct Folder {
  using Source = typename Rule::Source;
  using Sources = Pack<Source, LANES, VECTOR>;
  using Totals = Pack<typename Rule::Accumulator, LANES, VECTOR>;
  using Results = Pack<typename Rule::Result, LANES, VECTOR>;
  static constexpr bool TAKES_REALS = IS_COMPLEX<Source> && !VECTOR;

  const FoldParameters &p;
  u64 index;

  GPUFERRY_DEVICE bool is_real(u32 operand) const { return TAKES_REALS && (p.real_operands >> operand & 1); }

  GPUFERRY_DEVICE void fetch(Sources &sources, u32 operand) const {
    if constexpr (TAKES_REALS) {
      using Part = decltype(Source::re);
      const u64 address = p.operands[operand] + index * (is_real(operand) ? sizeof(Part) : sizeof(Source));
      sources.words[0].re = load<Part>(address);
      if (!is_real(operand))
        sources.words[0].im = load<Part>(address + sizeof(Part));
    } else {
      sources = load<Sources>(p.operands[operand] + index * sizeof(Sources));
    }
  }

  GPUFERRY_DEVICE void absorb(Totals &totals, const Sources &sources, u32 operand, bool starts) const {
    const Options options = {p.flip, p.omit_nan, is_real(operand)};
#pragma GCC unroll 8
    for (unsigned lane = 0; lane < LANES; lane++) {
      const auto value = Rule().widen(sources.get(lane));
      const auto combined = Rule().combine(totals.words[lane], value, options);
      totals.words[lane] = starts ? value : combined;
    }
  }

  GPUFERRY_DEVICE void absorb_batch(Totals &totals, u32 first) const {
    const u32 left = p.operand_count - first;
    const bool starts = first == 0 && p.carry == 0;
    Sources batch[BATCH] = {};
#pragma GCC unroll 8
    for (u32 k = 0; k < BATCH; k++)
      if (k == 0 || k < left)
        fetch(batch[k], first + k);

    // This stays a loop: the code is shorter, and the assembler can't move a use in among the loads.
    // Shifting the batch keeps it in registers, where a variable index would not.
    constexpr u32 STRIDE = VECTOR ? Rule::UNROLL : 1;
#pragma GCC unroll 1
    for (u32 done = 0; done < BATCH && done < left; done += STRIDE) {
#pragma GCC unroll 8
      for (u32 k = 0; k < STRIDE; k++)
        if (k == 0 || done + k < left)
          absorb(totals, batch[k], first + done + k, starts && done == 0 && k == 0);
#pragma GCC unroll 8
      for (u32 k = STRIDE; k < BATCH; k++)
        batch[k - STRIDE] = batch[k];
    }
  }

  // Takes those of DEPTH packs, from `index` on, that lie before `end`.
  template <unsigned DEPTH> GPUFERRY_DEVICE void run_pairs(u64 end) const {
    Totals totals[DEPTH] = {};
    Sources sources[DEPTH] = {};
#pragma GCC unroll 4
    for (unsigned k = 0; k < DEPTH; k++) {
      if (const u64 i = index + u64{k} * PAIR_SPACING; i < end) {
        totals[k] = load<Totals>(p.carry + i * sizeof(Totals));
        sources[k] = load<Sources>(p.operands[0] + i * sizeof(Sources));
      }
    }
    const u64 past = index + u64{DEPTH} * PAIR_SPACING, stop = end < past ? end : past;
#pragma GCC unroll 1
    for (u64 i = index; i < stop; i += PAIR_SPACING) {
      absorb(totals[0], sources[0], 0, false);
      store(p.output + i * sizeof(Totals), totals[0]);
#pragma GCC unroll 4
      for (unsigned k = 1; k < DEPTH; k++) {
        totals[k - 1] = totals[k];
        sources[k - 1] = sources[k];
      }
    }
  }

  GPUFERRY_DEVICE void run() const {
    Totals totals = {};
    if (p.carry != 0)
      totals = load<Totals>(p.carry + index * sizeof(Totals));
#pragma GCC unroll 1
    for (u32 first = 0; first < p.operand_count; first += BATCH)
      absorb_batch(totals, first);

    if constexpr (Rule::DIVIDES) {
      if (p.divisor != 1) {
#pragma GCC unroll 8
        for (auto &total : totals.words)
          total = Rule().divide(total, p.divisor);
      }
    }
    if (sizeof(Results) != sizeof(Totals) && p.finish != 0) {
      Results results = {};
#pragma GCC unroll 8
      for (unsigned lane = 0; lane < LANES; lane++)
        results.fill(lane, Rule().narrow(totals.words[lane]));
      store(p.output + index * sizeof(Results), results);
    } else {
      store(p.output + index * sizeof(Totals), totals);
    }
  }
};

template <class Rule> struct Vectors {
  // A vector of sources, unless its accumulators would take more than two.
  static constexpr unsigned FULL = VECTOR_BYTES / sizeof(typename Rule::Source);
  static constexpr unsigned MOST = VECTOR_BYTES / sizeof(typename Rule::Accumulator) * 2;
  static constexpr unsigned ELEMENTS = FULL < MOST ? FULL : MOST;
  static constexpr unsigned LANES = Rule::HAS_WORDS ? VECTOR_BYTES / sizeof(u32) : ELEMENTS;
  using Each = Folder<If<Rule::HAS_WORDS, Words<Rule>, Rule>, LANES, true>;
};

// Each thread takes a vector, or one of the elements that the vectors leave over.
template <class Rule> GPUFERRY_DEVICE void fold(const FoldParameters &p) {
  using V = Vectors<Rule>;
  const u64 vector_count = p.vectorised != 0 ? p.element_count / V::ELEMENTS : 0;
  const u64 skipped = vector_count * (V::ELEMENTS - 1);
#pragma GCC unroll 1
  for (u64 i = thread_index(); i < p.element_count - skipped; i += thread_count()) {
    if (i < vector_count)
      typename V::Each{p, i}.run();
    else
      Folder<Rule, 1, false>{p, i + skipped}.run();
  }
}

// For a vectorised carry and one operand, when the output is their combination as it is.
template <class Rule> GPUFERRY_DEVICE void fold_pair(const FoldParameters &p) {
  using V = Vectors<Rule>;
  constexpr unsigned DEPTH = 4 * VECTOR_BYTES / (V::ELEMENTS * sizeof(typename Rule::Accumulator));
  const u64 vector_count = p.element_count / V::ELEMENTS;
#pragma GCC unroll 1
  for (u64 i = thread_index(); i < vector_count; i += thread_count()) {
    const u64 first = i / PAIR_SPACING * DEPTH * PAIR_SPACING + i % PAIR_SPACING;
    if (first >= vector_count)
      break;
    typename V::Each{p, first}.template run_pairs<DEPTH>(vector_count);
  }
  // A launch has at least a warp of threads, and fewer elements than that are left over.
  Folder<Rule, 1, false>{p, vector_count * V::ELEMENTS + thread_index()}.template run_pairs<1>(
      p.element_count);
}

// Addresses are in bytes and the rest in units, which are what one access moves.
struct Piece {
  u64 source, target, first, unit_count, width;
};

struct ConcatParameters {
  u64 pitch;
  // Pieces take turns at runs of 2^run_shift threads, so the parts of a row are written at about one time.
  u32 run_shift;
  u32 piece_count;
  u64 threads_per_piece; // a whole number of runs
  Piece pieces[MAX_OPERANDS];
};

// A Target wider than its Unit is a complex number, whose imaginary part stays +0.
template <class Unit, class Target = Unit> GPUFERRY_DEVICE void concatenate(const ConcatParameters &p) {
  constexpr unsigned IN_FLIGHT = sizeof(Unit) < 8 ? 8 : 4;
  const u32 thread = static_cast<u32>(thread_index());
  const u32 run = thread >> p.run_shift;
  const u32 rank = (run / p.piece_count << p.run_shift) + (thread - (run << p.run_shift));
  if (rank >= p.threads_per_piece)
    return;
  const Piece &piece = p.pieces[run % p.piece_count];

#pragma GCC unroll 1
  for (u64 start = rank; start < piece.unit_count; start += IN_FLIGHT * p.threads_per_piece) {
    Unit units[IN_FLIGHT] = {};
#pragma GCC unroll 8
    for (unsigned k = 0; k < IN_FLIGHT; k++) {
      const u64 u = start + k * p.threads_per_piece;
      if (u < piece.unit_count)
        units[k] = load<Unit>(piece.source + u * sizeof(Unit));
    }
    // Two divisions place all the units: each lies the same number of rows and columns past the last.
    const u64 row = (piece.first + start) / piece.width, row_step = p.threads_per_piece / piece.width;
    const u64 column_step = p.threads_per_piece - row_step * piece.width;
    u64 column = piece.first + start - row * piece.width;
    u64 position = row * p.pitch + column;
#pragma GCC unroll 8
    for (unsigned k = 0; k < IN_FLIGHT; k++) {
      if (start + k * p.threads_per_piece < piece.unit_count) {
        if constexpr (IS_COMPLEX<Target>)
          store(piece.target + position * sizeof(Target), Target{units[k], 0});
        else
          store(piece.target + position * sizeof(Target), units[k]);
      }
      column += column_step;
      position += row_step * p.pitch + column_step;
      if (column >= piece.width) {
        column -= piece.width;
        position += p.pitch - piece.width;
      }
    }
  }
}

constexpr unsigned MAX_AXES = 33;
constexpr unsigned DEPTH = 8;

// Strides are in bytes, and negative ones wrap.
struct Axis {
  u64 extent, source, target;
};

struct RearrangeParameters {
  u64 source, target;
  u64 task_count;
  u64 second_extent; // that in axes[1] counts tasks, each of which takes DEPTH indices
  u64 axis_count;
  Axis axes[MAX_AXES];
};

// Neighbouring threads write side by side, along the first axis. Each reads along the second, where the
// source is densest, so even a transposition uses the whole of each sector that it fetches.
template <class Unit> GPUFERRY_DEVICE void rearrange(const RearrangeParameters &p) {
#pragma GCC unroll 1
  for (u64 task = thread_index(); task < p.task_count; task += thread_count()) {
    u64 source = p.source, target = p.target, rest = task, left = 0;
#pragma GCC unroll 1
    for (u32 at = 0; at < p.axis_count; at++) {
      const u64 quotient = rest / p.axes[at].extent;
      u64 index = rest - quotient * p.axes[at].extent;
      rest = quotient;
      if (at == 1) {
        index *= DEPTH;
        left = p.second_extent - index;
      }
      source += index * p.axes[at].source;
      target += index * p.axes[at].target;
    }
    Unit units[DEPTH] = {};
#pragma GCC unroll 8
    for (unsigned k = 0; k < DEPTH; k++)
      if (k < left)
        units[k] = load<Unit>(source + k * p.axes[1].source);
#pragma GCC unroll 8
    for (unsigned k = 0; k < DEPTH; k++)
      if (k < left)
        store(target + k * p.axes[1].target, units[k]);
  }
}

} // namespace kernels

#define FOLD(name, ...)                                                                                      \
  GPUFERRY_KERNEL(name, FoldParameters) {                                                                    \
    using namespace kernels;                                                                                 \
    fold<__VA_ARGS__>(p);                                                                                    \
  }                                                                                                          \
  GPUFERRY_KERNEL(name##_pair, FoldParameters) {                                                             \
    using namespace kernels;                                                                                 \
    fold_pair<__VA_ARGS__>(p);                                                                               \
  }

#define CONCAT(name, ...)                                                                                    \
  GPUFERRY_KERNEL(name, ConcatParameters) {                                                                  \
    using namespace kernels;                                                                                 \
    concatenate<__VA_ARGS__>(p);                                                                             \
  }

#define REARRANGE(name, ...)                                                                                 \
  GPUFERRY_KERNEL(name, RearrangeParameters) {                                                               \
    using namespace kernels;                                                                                 \
    rearrange<__VA_ARGS__>(p);                                                                               \
  }

#define WEIGHTED_SUM(name, ...)                                                                              \
  GPUFERRY_KERNEL(weighted_sum_##name, SumParameters) {                                                      \
    using namespace kernels;                                                                                 \
    weighted_sum<__VA_ARGS__, false>(p);                                                                     \
  }                                                                                                          \
  GPUFERRY_KERNEL(weighted_nansum_##name, SumParameters) {                                                   \
    using namespace kernels;                                                                                 \
    weighted_sum<__VA_ARGS__, true>(p);                                                                      \
  }

#define STRIDED_FOLD(name, ...)                                                                              \
  GPUFERRY_KERNEL(strided_fold_##name, StridedFoldParameters) {                                              \
    using namespace kernels;                                                                                 \
    StridedFolder<__VA_ARGS__>{p}.run();                                                                     \
  }

#define INTEGER_FOLDS(bits)                                                                                  \
  FOLD(fold_wrapping_sum_b##bits, WrappingSum<u##bits>)                                                      \
  FOLD(fold_wrapping_prod_b##bits, WrappingProduct<u##bits>)                                                 \
  FOLD(fold_extreme_b##bits, IntegerExtreme<u##bits>)                                                        \
  FOLD(fold_saturating_sum_i##bits, SaturatingSum<i##bits>)                                                  \
  FOLD(fold_saturating_sum_u##bits, SaturatingSum<u##bits>)                                                  \
  FOLD(fold_saturating_prod_i##bits, SaturatingProduct<i##bits>)                                             \
  FOLD(fold_saturating_prod_u##bits, SaturatingProduct<u##bits>)                                             \
  FOLD(fold_sum_i##bits, Sum<AsDouble<i##bits>>)                                                             \
  FOLD(fold_sum_u##bits, Sum<AsDouble<u##bits>>)

#define FLOAT_FOLDS(type, Format)                                                                            \
  FOLD(fold_sum_##type, Sum<Format>)                                                                         \
  FOLD(fold_prod_##type, Product<Format>)                                                                    \
  FOLD(fold_extreme_##type, Extreme<Format>)

using kernels::ConcatParameters;
using kernels::CopyParameters;
using kernels::FoldParameters;
using kernels::RearrangeParameters;
using kernels::StridedFoldParameters;
using kernels::SumParameters;

FOLD(fold_sum_bool, Sum<LogicalAsDouble>)
FOLD(fold_extreme_bool, Logical)
INTEGER_FOLDS(8)
INTEGER_FOLDS(16)
INTEGER_FOLDS(32)
INTEGER_FOLDS(64)
FLOAT_FOLDS(f16, Half)
FLOAT_FOLDS(bf16, Bfloat16)
FLOAT_FOLDS(f32, Plain<float>)
FLOAT_FOLDS(f64, Plain<double>)
FOLD(fold_sum_complex_f32, ComplexSum<float>)
FOLD(fold_sum_complex_f64, ComplexSum<double>)
FOLD(fold_prod_complex_f32, ComplexProduct<float>)
FOLD(fold_prod_complex_f64, ComplexProduct<double>)

CONCAT(concat_b8, u8)
CONCAT(concat_b16, u16)
CONCAT(concat_b32, u32)
CONCAT(concat_b64, u64)
CONCAT(concat_b128, Pack<u32, 4, true>)
CONCAT(concat_real_b32, u32, Complex<u32>)
CONCAT(concat_real_b64, u64, Complex<u64>)

REARRANGE(rearrange_b8, u8)
REARRANGE(rearrange_b16, u16)
REARRANGE(rearrange_b32, u32)
REARRANGE(rearrange_b64, u64)
REARRANGE(rearrange_b128, Pack<u32, 4, true>)

GPUFERRY_KERNEL(copy_segments, CopyParameters) { kernels::copy_segment(p); }

WEIGHTED_SUM(f16, Half)
WEIGHTED_SUM(bf16, Bfloat16)
WEIGHTED_SUM(f32, Plain<float>)
WEIGHTED_SUM(f32_in_f64, AsDouble<float>)
WEIGHTED_SUM(f64, Plain<double>)

STRIDED_FOLD(i64, i64, false)
STRIDED_FOLD(u64, u64, false)
STRIDED_FOLD(f32, float, false)
STRIDED_FOLD(f64, double, false)
STRIDED_FOLD(complex_f32, float, true)
STRIDED_FOLD(complex_f64, double, true)
