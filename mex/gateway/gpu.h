/* The only code that calls mxGPU*. It holds a stack of wrappers, until the entry ends.
 * GPUFERRY_MXGPU is defined where Parallel Computing Toolbox is at hand, and for the prebuilt MEX files.
 *
 * MATLAB's stream is hidden and its evaluation lazy. Asking for a pointer queues the array's work, and the
 * library, given no stream, then queues behind all work in the context. */
#ifndef GPUFERRY_GATEWAY_GPU_H
#define GPUFERRY_GATEWAY_GPU_H

#include "common.h"

BEGIN_HIDDEN

/* NULL if the mxGPU functions are there to call, else the reason. It needs no GPU. */
const char *gpu_library_obstacle(void);
/* NULL if gpuArrays can be made, else the reason. Starts CUDA. */
const char *gpu_obstacle(void);
/* False until gpu_obstacle has been called: starting CUDA can take many seconds. */
bool gpu_is_quick_to_ask(void);
/* The ordinal of the GPU that gpuDevice has selected. */
int32_t gpu_selected_device(void);
/* False if it is sparse. */
bool gpu_to_source(const mxArray *value, gpuferry_array *source);
/* Sets the target's data and device. */
void gpu_allocate(gpuferry_array *target, mwSize ndim, const mwSize *dims);
/* The array that was allocated last. Drops its wrapper. */
mxArray *gpu_finish(void);

END_HIDDEN

#endif
