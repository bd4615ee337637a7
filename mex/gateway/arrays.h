/* MATLAB arrays as the library's sources and targets: complex layout, order, and host or GPU. */
#ifndef GPUFERRY_GATEWAY_ARRAYS_H
#define GPUFERRY_GATEWAY_ARRAYS_H

#include "common.h"

BEGIN_HIDDEN

enum { LOCATION_AUTO, LOCATION_GPU, LOCATION_HOST };

typedef struct Result {
  gpuferry_array target; /* for the library to fill */
  bool on_gpu;
  bool reversed; /* row-major: allocated with its dimensions reversed, and permuted by result_finish */
  mxArray *host;
} Result;

/* The memory of a full host array or gpuArray, valid for this call. False for any other value. */
bool try_source(const mxArray *value, gpuferry_array *source);
/* The same for a value that must be one. */
gpuferry_array to_source(const mxArray *value);
/* Whether a result like this one becomes a gpuArray. */
bool belongs_on_gpu(int32_t location, const gpuferry_array *like);
Result result_allocate(const gpuferry_array *like, bool on_gpu);
/* Results on a GPU must be finished in the reverse order of their allocation. */
mxArray *result_finish(Result *result);

END_HIDDEN

#endif
