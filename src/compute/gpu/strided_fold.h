// Any fold at all, one element to a thread. Each operand has its own type, weight, strides and box, and the
// kernel decides everything but the class of accumulator at run time. row_rules.rs is its twin for the CPU.
#pragma once

#include "pack.h"
#include "rules.h"

namespace kernels {

constexpr unsigned STRIDED_AXES = 6;
constexpr unsigned MAX_STRIDED_OPERANDS = 24;

// The numbers of the C API.
enum class Element : u32 { BOOL = 1, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64, CF32, CF64 };
enum class Operation : u32 { SUM = 1, PROD, MIN, MAX, MEAN };

// Strides are in bytes, and negative ones wrap.
struct StridedArray {
  u64 address; // 0 for none
  u64 strides[STRIDED_AXES];
};

struct BoxOperand {
  StridedArray array; // from the box's first element
  double weight;
  u32 first[STRIDED_AXES], extents[STRIDED_AXES];
  Element element;
  u32 unused;
};

struct StridedFoldParameters {
  StridedArray carry, carried_weights, output, output_weights;
  double divisor;
  i64 least; // of the result's type, if that is an integer type
  u64 greatest;
  u32 extents[STRIDED_AXES];
  u32 axis_count, element_count;
  Operation operation;
  Element accumulator, output_element;
  u32 saturate, omit_nan;
  u32 divides;
  u32 counts_weights; // and divides by them
  u32 operand_count;
  BoxOperand operands[MAX_STRIDED_OPERANDS];
};

template <class T> constexpr bool IS_FLOAT = static_cast<T>(0.5) != 0;

template <class T> GPUFERRY_DEVICE T load_integer(u64 address, Element element) {
  switch (element) {
  case Element::BOOL:
    return static_cast<T>(load<u8>(address) != 0);
  case Element::I8:
    return static_cast<T>(i64{load<i8>(address)});
  case Element::U8:
    return static_cast<T>(load<u8>(address));
  case Element::I16:
    return static_cast<T>(load<i16>(address));
  case Element::U16:
    return static_cast<T>(load<u16>(address));
  case Element::I32:
    return static_cast<T>(load<i32>(address));
  case Element::U32:
    return static_cast<T>(load<u32>(address));
  case Element::I64:
    return static_cast<T>(load<i64>(address));
  default:
    return static_cast<T>(load<u64>(address));
  }
}

// Of a complex type, this loads one part.
template <class T> GPUFERRY_DEVICE T load_real(u64 address, Element element) {
  if constexpr (IS_FLOAT<T>) {
    if (element == Element::F32 || element == Element::CF32)
      return load<float>(address);
    if (element == Element::F64 || element == Element::CF64)
      return static_cast<T>(load<double>(address));
    if (element == Element::F16)
      return Half().widen(load<u16>(address));
    if (element == Element::BF16)
      return Bfloat16().widen(load<u16>(address));
  }
  return load_integer<T>(address, element);
}

GPUFERRY_DEVICE void store_integer(u64 address, Element element, u64 bits) {
  if (element <= Element::U8)
    store(address, static_cast<u8>(bits));
  else if (element <= Element::U16)
    store(address, static_cast<u16>(bits));
  else if (element <= Element::U32)
    store(address, static_cast<u32>(bits));
  else
    store(address, bits);
}

GPUFERRY_DEVICE u64 round_to_integer(const StridedFoldParameters &p, double value) {
  const double whole = __builtin_trunc(value);
  const double away = __builtin_fabs(value - whole) < 0.5 ? whole : whole + (value < 0 ? -1 : 1);
  const double rounded = p.saturate != 0 ? away : __builtin_rint(value);
  const i64 least = p.least;
  const u64 greatest = p.greatest;
  if (__builtin_isnan(value))
    return 0;
  if (rounded <= static_cast<double>(least))
    return static_cast<u64>(least);
  if (rounded >= static_cast<double>(greatest))
    return greatest;
  return rounded < 0 ? static_cast<u64>(static_cast<i64>(rounded)) : static_cast<u64>(rounded);
}

// T is the type of the accumulator's parts, or for any integer type i64 or u64.
template <class T, bool COMPLEX> struct StridedFolder {
  const StridedFoldParameters &p;
  u32 indices[STRIDED_AXES] = {};
  Complex<T> total = {};
  // Negative until something has covered the element.
  double weight = -1;

  GPUFERRY_DEVICE u64 locate(const StridedArray &array) const {
    u64 address = array.address;
#pragma GCC unroll 6
    for (unsigned axis = 0; axis < STRIDED_AXES; axis++)
      address += indices[axis] * array.strides[axis];
    return address;
  }

  GPUFERRY_DEVICE Complex<T> fetch(u64 address, Element element) const {
    Complex<T> value = {load_real<T>(address, element), 0};
    if (COMPLEX && element == Element::CF32)
      value.im = static_cast<T>(load<float>(address + sizeof(float)));
    if (COMPLEX && element == Element::CF64)
      value.im = static_cast<T>(load<double>(address + sizeof(double)));
    return value;
  }

  GPUFERRY_DEVICE bool adds() const {
    return p.operation == Operation::SUM || p.operation == Operation::MEAN;
  }

  GPUFERRY_DEVICE T combine_reals(T a, T b) const {
    if constexpr (IS_FLOAT<T>) {
      const Options options = {p.operation == Operation::MAX, p.omit_nan, 0};
      return adds()                           ? a + b
             : p.operation == Operation::PROD ? a * b
                                              : Extreme<Plain<T>>().combine(a, b, options);
    } else {
      if (p.operation == Operation::MIN || p.operation == Operation::MAX)
        return (b < a) == (p.operation == Operation::MIN) ? b : a;
      // A narrower type wraps when it is stored.
      const u64 x = static_cast<u64>(a), y = static_cast<u64>(b);
      if (p.saturate == 0)
        return static_cast<T>(adds() ? x + y : x * y);
      const T wide = adds() ? SaturatingSum<T>().combine(a, b, {}) : SaturatingProduct<T>().combine(a, b, {});
      const T least = static_cast<T>(p.least), greatest = static_cast<T>(p.greatest);
      return wide < least ? least : wide > greatest ? greatest : wide;
    }
  }

  GPUFERRY_DEVICE void absorb(u64 address, Element element, double own_weight) {
    Complex<T> term = fetch(address, element);
    const bool is_real = element < Element::CF32;
    if constexpr (IS_FLOAT<T>) {
      if (adds()) {
        const T factor = static_cast<T>(own_weight);
        const bool is_left_out = p.omit_nan != 0 && (__builtin_isnan(term.re) || __builtin_isnan(term.im));
        term = {is_left_out ? 0 : factor * term.re, is_left_out || is_real ? 0 : factor * term.im};
        own_weight = is_left_out ? 0 : own_weight;
      }
    }
    if (weight < 0) {
      total = term;
      weight = 0;
    } else if constexpr (COMPLEX) {
      const Options options = {0, 0, is_real};
      total = adds() ? ComplexSum<T>().combine(total, term, options)
                     : ComplexProduct<T>().combine(total, term, options);
    } else {
      total.re = combine_reals(total.re, term.re);
    }
    weight += own_weight;
  }

  GPUFERRY_DEVICE void absorb_if_covered(const BoxOperand &operand) {
    u64 address = operand.array.address;
#pragma GCC unroll 6
    for (unsigned axis = 0; axis < STRIDED_AXES; axis++) {
      if (axis >= p.axis_count)
        break;
      const u32 index = indices[axis] - operand.first[axis];
      if (index >= operand.extents[axis])
        return;
      address += index * operand.array.strides[axis];
    }
    absorb(address, operand.element, operand.weight);
  }

  GPUFERRY_DEVICE void store_total(u64 address) const {
    const Element element = p.output_element;
    if constexpr (COMPLEX) {
      store(address, total);
    } else if constexpr (!IS_FLOAT<T>) {
      store_integer(address, element, static_cast<u64>(total.re));
    } else if (element == p.accumulator) {
      store(address, total.re);
    } else if constexpr (sizeof(T) == sizeof(float)) {
      store(address, element == Element::F16 ? Half().narrow(total.re) : Bfloat16().narrow(total.re));
    } else {
      store_integer(address, element, round_to_integer(p, total.re));
    }
  }

  GPUFERRY_DEVICE void run() {
    u32 rest = static_cast<u32>(thread_index());
    if (rest >= p.element_count)
      return;
#pragma GCC unroll 6
    for (unsigned axis = 0; axis < STRIDED_AXES; axis++) {
      const u32 quotient = axis + 1 < p.axis_count ? rest / p.extents[axis] : 0;
      indices[axis] = rest - quotient * p.extents[axis];
      rest = quotient;
    }
    if (p.carry.address != 0) {
      total = fetch(locate(p.carry), p.accumulator);
      weight = p.carried_weights.address != 0 ? load<double>(locate(p.carried_weights)) : 0;
    }
#pragma GCC unroll 1
    for (u32 operand = 0; operand < p.operand_count; operand++)
      absorb_if_covered(p.operands[operand]);

    if (p.output_weights.address != 0)
      store(locate(p.output_weights), weight);
    if constexpr (IS_FLOAT<T>) {
      if (const double common = p.divisor; p.divides != 0 && weight >= 0) {
        const T divisor = static_cast<T>(p.counts_weights != 0 ? weight : common);
        total = {total.re / divisor, total.im / divisor};
      }
    }
    store_total(locate(p.output));
  }
};

} // namespace kernels
