// The rounds of python_groups.py in C. It is part of the same library as beside_python.cpp.
#include "ferry.hpp"

namespace bench {

extern "C" {

bool bench_compute(unsigned round, float *values, size_t size_bytes, unsigned seed);

// The group lasts as long as the process. Null if it fails.
gpuferry_group *bench_join(const char *space_name, const char *name, int32_t rank, int32_t size) {
  gpuferry_space *space = nullptr;
  gpuferry_group *group = nullptr;
  const gpuferry_options waiting = options();
  if (gpuferry_open(space_name, &space) != GPUFERRY_OK ||
      gpuferry_group_join(space, name, rank, size, &waiting, &group) != GPUFERRY_OK)
    std::fprintf(stderr, "%s\n", gpuferry_last_error());
  return group;
}

// Each round sums its own array in place, and is timed. With `seeds`, it first computes that array.
bool bench_all_reduce(gpuferry_group *group, float *const *arrays, size_t size_bytes, bool is_on_gpu,
                      const unsigned *seeds, unsigned round_count, double *total_us) {
  const gpuferry_options early = options(GPUFERRY_RETURN_EARLY);
  bool succeeds = true;
  for (unsigned round = 0; round < round_count && succeeds; ++round)
    total_us[round] = time_us([&] {
      const gpuferry_array on_gpu = f32_array(cu::address(arrays[round]), size_bytes);
      const gpuferry_array array = is_on_gpu ? on_gpu : on_host(on_gpu);
      succeeds =
          (!seeds || bench_compute(0, arrays[round], size_bytes, seeds[round])) &&
          gpuferry_group_all_reduce(group, GPUFERRY_SUM, &array, &array, &early, nullptr) == GPUFERRY_OK;
    });
  if (succeeds && gpuferry_group_finish(group, nullptr) == GPUFERRY_OK)
    return true;
  std::fprintf(stderr, "%s\n", gpuferry_last_error());
  return false;
}

} // extern "C"

} // namespace bench
