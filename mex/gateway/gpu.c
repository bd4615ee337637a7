#include "gpu.h"

#include <stdlib.h>

#include "cleanup.h"
#include "errors.h"
#include "types.h"

static void require_gpu(void) {
  const char *obstacle = gpu_obstacle();
  if (obstacle)
    fail(GPUFERRY_NO_GPU, "%s. Use host arrays: export gather(A), and read with 'Location', 'host'",
         obstacle);
}

#ifdef GPUFERRY_MXGPU

#include "gpu/mxGPUArray.h"

static const mxGPUArray **wrappers;
static size_t wrapper_count, wrapper_capacity;
/* A process's gpuArrays all lie on its selected GPU, so an entry asks the driver once. */
static int32_t known_device = GPUFERRY_HOST;

static void drop_wrapper(void) {
  if (wrapper_count > 0)
    mxGPUDestroyGPUArray(wrappers[--wrapper_count]);
}

static void drop_wrappers(void) {
  known_device = GPUFERRY_HOST;
  while (wrapper_count > 0)
    drop_wrapper();
  free(wrappers);
  wrappers = NULL;
  wrapper_capacity = 0;
}

static const mxGPUArray *own(const mxGPUArray *made) {
  defer(drop_wrappers);
  if (wrapper_count == wrapper_capacity) {
    size_t capacity = 2 * wrapper_capacity + 4;
    const mxGPUArray **grown = realloc(wrappers, capacity * sizeof(const mxGPUArray *));
    if (!grown) {
      mxGPUDestroyGPUArray(made);
      fail(GPUFERRY_OUT_OF_MEMORY, "there is no memory left to hold another gpuArray");
    }
    wrappers = grown;
    wrapper_capacity = capacity;
  }
  return wrappers[wrapper_count++] = made;
}

#ifndef GPUFERRY_PREBUILT_MEX /* which looks the functions up, in prebuilt/gpu_library.c */
const char *gpu_library_obstacle(void) { return NULL; }
#endif

static bool was_asked;

bool gpu_is_quick_to_ask(void) { return was_asked; }

const char *gpu_obstacle(void) {
  was_asked = true;
  if (gpu_library_obstacle())
    return gpu_library_obstacle();
  /* The library is asked first, because mxInitGPU may raise an error where there is no GPU. */
  static int32_t count; /* a process's GPUs never change */
  if (count == 0 && (gpuferry_device_count(&count) != GPUFERRY_OK || count == 0))
    return "this process sees no GPU";
  return mxInitGPU() == MX_GPU_SUCCESS ? NULL : "Parallel Computing Toolbox can't use this process's GPU";
}

/* gpuDevice's index need not be the driver's ordinal, so only a pointer says where an array lies. */
static int32_t device_of(const void *pointer) {
  if (known_device != GPUFERRY_HOST)
    return known_device;
  gpuferry_pointer_facts facts = {0};
  check(gpuferry_inspect_pointer(pointer, &facts));
  if (facts.device == GPUFERRY_HOST)
    fail(GPUFERRY_BAD_POINTER, "the driver doesn't know the gpuArray's memory (%p) as GPU memory", pointer);
  defer(drop_wrappers);
  return known_device = facts.device;
}

static void require_gpu_once(void) {
  if (known_device == GPUFERRY_HOST)
    require_gpu();
}

static void *allocate(mwSize ndim, const mwSize *dims, mxClassID class_id, mxComplexity complexity) {
  mxGPUArray *created = mxGPUCreateGPUArray(ndim, dims, class_id, complexity, MX_GPU_DO_NOT_INITIALIZE);
  own(created);
  return mxGPUGetData(created);
}

/* An empty array has no pointer, so one byte is allocated in its stead. */
int32_t gpu_selected_device(void) {
  if (known_device != GPUFERRY_HOST)
    return known_device;
  require_gpu();
  const mwSize dims[] = {1, 1};
  int32_t device = device_of(allocate(2, dims, mxUINT8_CLASS, mxREAL));
  drop_wrapper();
  return device;
}

bool gpu_to_source(const mxArray *value, gpuferry_array *source) {
  require_gpu_once();
  if (!mxGPUIsValidGPUData(value))
    fail(GPUFERRY_DEVICE_RESET, "the gpuArray no longer exists, because its GPU was reset or deselected");
  const mxGPUArray *wrapper = own(mxGPUCreateFromMxArray(value));
  if (mxGPUIsSparse(wrapper)) {
    drop_wrapper();
    return false;
  }

  const mwSize *dims = mxGPUGetDimensions(wrapper);
  *source = array_like(mxGPUGetClassID(wrapper), mxGPUGetComplexity(wrapper) == mxCOMPLEX,
                       mxGPUGetNumberOfDimensions(wrapper), dims);
  mxFree((void *)dims);
  if (element_count(source) == 0) {
    source->device = gpu_selected_device();
  } else {
    source->data = (void *)mxGPUGetDataReadOnly(wrapper);
    source->device = device_of(source->data);
  }
  return true;
}

void gpu_allocate(gpuferry_array *target, mwSize ndim, const mwSize *dims) {
  require_gpu_once();
  const ElementType *type = element_type_of(target->type);
  bool is_empty = element_count(target) == 0;
  if (is_empty)
    target->device = gpu_selected_device();
  target->data = allocate(ndim, dims, type->class_id, type->complexity);
  if (!is_empty)
    target->device = device_of(target->data);
}

mxArray *gpu_finish(void) {
  mxArray *value = mxGPUCreateMxArrayOnGPU(wrappers[wrapper_count - 1]);
  drop_wrapper();
  return value;
}

#else /* Host arrays only: require_gpu always fails. */

bool gpu_is_quick_to_ask(void) { return true; }

const char *gpu_library_obstacle(void) { return "the MEX file was built without Parallel Computing Toolbox"; }

const char *gpu_obstacle(void) { return gpu_library_obstacle(); }

int32_t gpu_selected_device(void) {
  require_gpu();
  return GPUFERRY_HOST;
}

bool gpu_to_source(const mxArray *value, gpuferry_array *source) {
  (void)value, (void)source;
  require_gpu();
  return false;
}

void gpu_allocate(gpuferry_array *target, mwSize ndim, const mwSize *dims) {
  (void)target, (void)ndim, (void)dims;
  require_gpu();
}

mxArray *gpu_finish(void) { return NULL; }

#endif
