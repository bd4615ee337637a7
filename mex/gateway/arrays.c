#include "arrays.h"

#include "errors.h"
#include "gpu.h"
#include "types.h"

#if MX_HAS_INTERLEAVED_COMPLEX

static void *host_memory(const mxArray *value, const gpuferry_array *array) {
  (void)array;
  return mxGetData(value);
}

static void join_parts(const mxArray *value, const gpuferry_array *array) { (void)value, (void)array; }
static void split_parts(mxArray *value, const gpuferry_array *array) { (void)value, (void)array; }

#else /* The real and imaginary parts lie apart, so complex data passes through interleaved scratch memory.  \
       */

static bool needs_scratch(const gpuferry_array *array) {
  return element_type_of(array->type)->complexity == mxCOMPLEX && element_count(array) > 0;
}

static void *host_memory(const mxArray *value, const gpuferry_array *array) {
  if (!needs_scratch(array))
    return mxGetData(value);
  return mxMalloc(element_count(array) * element_type_of(array->type)->size_bytes);
}

/* Copies one part, real or imaginary, of each element. Steps count parts. */
static void copy_part(const gpuferry_array *array, void *to, size_t to_step, const void *from,
                      size_t from_step) {
  size_t count = element_count(array);
  if (array->type == GPUFERRY_COMPLEX_F32)
    for (size_t i = 0; i < count; i++)
      ((float *)to)[i * to_step] = ((const float *)from)[i * from_step];
  else
    for (size_t i = 0; i < count; i++)
      ((double *)to)[i * to_step] = ((const double *)from)[i * from_step];
}

static void *first_imaginary_part(const gpuferry_array *array) {
  return (char *)array->data + element_type_of(array->type)->size_bytes / 2;
}

static void join_parts(const mxArray *value, const gpuferry_array *array) {
  if (!needs_scratch(array))
    return;
  copy_part(array, array->data, 2, mxGetData(value), 1);
  copy_part(array, first_imaginary_part(array), 2, mxGetImagData(value), 1);
}

static void split_parts(mxArray *value, const gpuferry_array *array) {
  if (!needs_scratch(array))
    return;
  copy_part(array, mxGetData(value), 1, array->data, 2);
  copy_part(array, mxGetImagData(value), 1, first_imaginary_part(array), 2);
  mxFree(array->data);
}

#endif

bool try_source(const mxArray *value, gpuferry_array *source) {
  /* Not mxIsGPUArray, which may need mxInitGPU: a process with only host arrays never starts CUDA. */
  if (mxIsClass(value, "gpuArray"))
    return gpu_to_source(value, source);
  if ((!mxIsNumeric(value) && !mxIsLogical(value)) || mxIsSparse(value))
    return false;
  *source = array_like(mxGetClassID(value), mxIsComplex(value), mxGetNumberOfDimensions(value),
                       mxGetDimensions(value));
  source->data = host_memory(value, source);
  join_parts(value, source);
  return true;
}

gpuferry_array to_source(const mxArray *value) {
  gpuferry_array source = {0};
  if (!try_source(value, &source))
    fail(GPUFERRY_INVALID_ARGUMENT, "it must be a full numeric or logical array");
  return source;
}

/* Empty arrays and vectors have the same bytes in either order. */
static bool needs_permute(const gpuferry_array *array) {
  int long_dimensions = 0;
  for (int32_t i = 0; i < array->ndim; i++)
    long_dimensions += array->shape[i] > 1;
  return array->order == GPUFERRY_ROW_MAJOR && long_dimensions > 1 && element_count(array) > 0;
}

bool belongs_on_gpu(int32_t location, const gpuferry_array *like) {
  if (location != LOCATION_AUTO)
    return location == LOCATION_GPU;
  return like->device != GPUFERRY_HOST && !gpu_obstacle();
}

Result result_allocate(const gpuferry_array *like, bool on_gpu) {
  const ElementType *type = element_type_of(like->type);
  if (type->class_id == mxUNKNOWN_CLASS)
    fail(GPUFERRY_MISMATCH, "the data is %s, which MEX files can't return. Export it as single", type->name);
  Result result = {.target = *like, .on_gpu = on_gpu, .reversed = needs_permute(like)};

  mwSize dims[MAX_DIMENSIONS] = {1, 1};
  mwSize ndim = like->ndim < 2 ? 2 : (mwSize)like->ndim;
  for (int32_t i = 0; i < like->ndim; i++)
    dims[i] = (mwSize)like->shape[result.reversed ? like->ndim - 1 - i : i];

  if (on_gpu) {
    gpu_allocate(&result.target, ndim, dims);
    return result;
  }
  result.host = type->class_id == mxLOGICAL_CLASS
                    ? mxCreateLogicalArray(ndim, dims)
                    : mxCreateUninitNumericArray(ndim, dims, type->class_id, type->complexity);
  result.target.device = GPUFERRY_HOST;
  result.target.data = host_memory(result.host, like);
  return result;
}

static mxArray *reverse_dimensions(mxArray *value, int32_t ndim) {
  mxArray *inputs[] = {value, mxCreateDoubleMatrix(1, (mwSize)ndim, mxREAL)};
  double *order = mxGetData(inputs[1]);
  for (int32_t i = 0; i < ndim; i++)
    order[i] = ndim - i;
  mxArray *permuted = NULL;
  mexCallMATLAB(1, &permuted, 2, inputs, "permute");
  mxDestroyArray(value);
  return permuted;
}

mxArray *result_finish(Result *result) {
  mxArray *value = result->on_gpu ? gpu_finish() : result->host;
  if (!result->on_gpu)
    split_parts(value, &result->target);
  return result->reversed ? reverse_dimensions(value, result->target.ndim) : value;
}
