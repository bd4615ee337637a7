// The C API's numbers, as types. Part of gpuferry.hpp.
#pragma once

#include <gpuferry.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

namespace gpuferry {

enum class status : std::int32_t {
  ok = GPUFERRY_OK,
  invalid_argument = GPUFERRY_INVALID_ARGUMENT,
  bad_pointer = GPUFERRY_BAD_POINTER,
  not_found = GPUFERRY_NOT_FOUND,
  gone = GPUFERRY_GONE,
  exists = GPUFERRY_EXISTS,
  timeout = GPUFERRY_TIMEOUT,
  mismatch = GPUFERRY_MISMATCH,
  out_of_memory = GPUFERRY_OUT_OF_MEMORY,
  no_gpu = GPUFERRY_NO_GPU,
  no_route = GPUFERRY_NO_ROUTE,
  peer_lost = GPUFERRY_PEER_LOST,
  keeper_lost = GPUFERRY_KEEPER_LOST,
  device_reset = GPUFERRY_DEVICE_RESET,
  forked = GPUFERRY_FORKED,
  limit = GPUFERRY_LIMIT,
  denied = GPUFERRY_DENIED,
  version_mismatch = GPUFERRY_VERSION_MISMATCH,
  cuda_error = GPUFERRY_CUDA_ERROR,
  system_error = GPUFERRY_SYSTEM_ERROR,
  internal_error = GPUFERRY_INTERNAL_ERROR,
  no_nccl = GPUFERRY_NO_NCCL,
  closed = GPUFERRY_CLOSED,
  pending = GPUFERRY_PENDING,
};

enum class dtype : std::int32_t {
  boolean = GPUFERRY_BOOL,
  i8 = GPUFERRY_I8,
  u8 = GPUFERRY_U8,
  i16 = GPUFERRY_I16,
  u16 = GPUFERRY_U16,
  i32 = GPUFERRY_I32,
  u32 = GPUFERRY_U32,
  i64 = GPUFERRY_I64,
  u64 = GPUFERRY_U64,
  f16 = GPUFERRY_F16,
  bf16 = GPUFERRY_BF16,
  f32 = GPUFERRY_F32,
  f64 = GPUFERRY_F64,
  complex_f32 = GPUFERRY_COMPLEX_F32,
  complex_f64 = GPUFERRY_COMPLEX_F64,
  f8_e3m4 = GPUFERRY_F8_E3M4,
  f8_e4m3 = GPUFERRY_F8_E4M3,
  f8_e4m3b11fnuz = GPUFERRY_F8_E4M3B11FNUZ,
  f8_e4m3fn = GPUFERRY_F8_E4M3FN,
  f8_e4m3fnuz = GPUFERRY_F8_E4M3FNUZ,
  f8_e5m2 = GPUFERRY_F8_E5M2,
  f8_e5m2fnuz = GPUFERRY_F8_E5M2FNUZ,
  f8_e8m0fnu = GPUFERRY_F8_E8M0FNU,
  tree = GPUFERRY_TREE, ///< of a view that stands for a tree
};

enum class order : std::int32_t { column_major = GPUFERRY_COLUMN_MAJOR, row_major = GPUFERRY_ROW_MAJOR };

enum class op : std::int32_t {
  sum = GPUFERRY_SUM,
  prod = GPUFERRY_PROD,
  min = GPUFERRY_MIN,
  max = GPUFERRY_MAX,
  mean = GPUFERRY_MEAN,
  nansum = GPUFERRY_NANSUM,
  nanmean = GPUFERRY_NANMEAN,
  by_branch = GPUFERRY_BY_BRANCH, ///< see options::operations
};

enum class lifetime : std::int32_t {
  automatic = GPUFERRY_LIFETIME_AUTO,
  process = GPUFERRY_LIFETIME_PROCESS,
  space = GPUFERRY_LIFETIME_SPACE,
  kept = GPUFERRY_LIFETIME_KEPT,
};

enum class memory : std::int32_t {
  unknown = GPUFERRY_MEMORY_UNKNOWN,
  host = GPUFERRY_MEMORY_HOST,
  pinned = GPUFERRY_MEMORY_PINNED,
  device = GPUFERRY_MEMORY_DEVICE,
  managed = GPUFERRY_MEMORY_MANAGED,
};

/// A set of routes. Join with `|`, and test with `contains`.
enum class route : std::uint32_t {
  mapped = GPUFERRY_ROUTE_MAPPED,
  peer = GPUFERRY_ROUTE_PEER,
  staged = GPUFERRY_ROUTE_STAGED,
  host = GPUFERRY_ROUTE_HOST,
};
constexpr route operator|(route a, route b) noexcept {
  return static_cast<route>(static_cast<std::uint32_t>(a) | static_cast<std::uint32_t>(b));
}
constexpr bool contains(route set, route subset) noexcept { return (set | subset) == set; }

/// The device number of host memory. Any other device is a CUDA ordinal of this process.
inline constexpr int host = GPUFERRY_HOST;

/// The timeout that never ends.
inline constexpr std::chrono::milliseconds forever{INT64_MAX};

/// "NOT_FOUND".
inline std::string to_string(status code) { return gpuferry_status_name(static_cast<gpuferry_status>(code)); }

/// "mapped", "peer+host", or "none".
inline std::string to_string(route set) {
  std::string text;
  for (const auto &[one, name] : {std::pair{route::mapped, "+mapped"}, std::pair{route::peer, "+peer"},
                                  std::pair{route::staged, "+staged"}, std::pair{route::host, "+host"}})
    if (contains(set, one))
      text += name;
  return text.empty() ? "none" : text.substr(1);
}

} // namespace gpuferry
