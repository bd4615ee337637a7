/* The MEX function mxgpu(command, ...), which the stand-in's classes and the tests call. */
#include "standin.h"

#include <string.h>
#include <time.h>

static const char *text_of(const mxArray *value) {
  mwSize size = (mwSize)mxGetNumberOfElements(value) + 1;
  char *text = mxCalloc((size_t)size, 1);
  mxGetString(value, text, size);
  return text;
}

static mxgpu_storage *storage_of(const mxArray *id) { return mxgpu_storage_find(mxGetScalar(id)); }

/* id = upload(parts, size, isComplex, isSparse), where parts is real and interleaved. */
static mxArray *upload(const mxArray *const *in) {
  mwSize ndims = (mwSize)mxGetNumberOfElements(in[1]);
  mwSize *dims = mxCalloc((size_t)ndims, sizeof *dims);
  for (mwSize i = 0; i < ndims; i++)
    dims[i] = (mwSize)mxGetPr(in[1])[i];
  mxComplexity complexity = mxIsLogicalScalarTrue(in[2]) ? mxCOMPLEX : mxREAL;
  mxgpu_storage *storage = mxgpu_storage_create(ndims, dims, mxGetClassID(in[0]), complexity, false);
  storage->is_sparse = mxIsLogicalScalarTrue(in[3]);
  if (storage->data)
    mxgpu_upload(storage->data, mxGetData(in[0]), storage->size_bytes);
  return mxCreateDoubleScalar(storage->id);
}

/* parts = download(id) has a column per element, with two rows if complex. */
static mxArray *download(const mxArray *const *in) {
  const mxgpu_storage *storage = storage_of(in[0]);
  mxgpu_storage_require_valid(storage);
  mwSize rows = storage->complexity == mxCOMPLEX ? 2 : 1;
  mxArray *parts = storage->class_id == mxLOGICAL_CLASS
                       ? mxCreateLogicalMatrix(rows, storage->element_count)
                       : mxCreateUninitNumericMatrix(rows, storage->element_count, storage->class_id, mxREAL);
  if (storage->data)
    mxgpu_download(mxGetData(parts), storage->data, storage->size_bytes);
  return parts;
}

static mxArray *size(const mxArray *const *in) {
  const mxgpu_storage *storage = storage_of(in[0]);
  mxArray *extents = mxCreateDoubleMatrix(1, storage->ndims, mxREAL);
  for (mwSize i = 0; i < storage->ndims; i++)
    mxGetPr(extents)[i] = (double)storage->dims[i];
  return extents;
}

/* The seconds that it takes to make that many empty gpuArrays, as a MEX file does. */
static mxArray *time_objects(const mxArray *const *in) {
  const mwSize dims[] = {0, 0};
  struct timespec start, end;
  mxInitGPU();
  timespec_get(&start, TIME_UTC);
  for (int i = (int)mxGetScalar(in[0]); i > 0; i--) {
    mxGPUArray *made = mxGPUCreateGPUArray(2, dims, mxSINGLE_CLASS, mxREAL, MX_GPU_DO_NOT_INITIALIZE);
    mxGPUCreateMxArrayOnGPU(made);
    mxGPUDestroyGPUArray(made);
  }
  timespec_get(&end, TIME_UTC);
  return mxCreateDoubleScalar((double)(end.tv_sec - start.tv_sec) +
                              1e-9 * (double)(end.tv_nsec - start.tv_nsec));
}

void mexFunction(int nlhs, mxArray *plhs[], int nrhs, const mxArray *prhs[]) {
  (void)nlhs;
  const char *command = nrhs > 0 ? text_of(prhs[0]) : "";
  const mxArray *const *in = prhs + 1;
  mxgpu_run_hook(command);
#define IS(name, argument_count) (strcmp(command, name) == 0 && nrhs == 1 + (argument_count))
  if (IS("upload", 4))
    plhs[0] = upload(in);
  else if (IS("download", 1))
    plhs[0] = download(in);
  else if (IS("size", 1))
    plhs[0] = size(in);
  else if (IS("isSparse", 1))
    plhs[0] = mxCreateLogicalScalar(storage_of(in[0])->is_sparse);
  else if (IS("exists", 1))
    plhs[0] = mxCreateLogicalScalar(mxgpu_storage_is_valid(storage_of(in[0])));
  else if (IS("free", 1))
    mxgpu_storage_release(storage_of(in[0]));
  else if (IS("deviceCount", 0))
    plhs[0] = mxCreateDoubleScalar(mxgpu_device_count());
  else if (IS("selected", 0))
    plhs[0] = mxCreateDoubleScalar(mxgpu_selected_ordinal() + 1);
  else if (IS("select", 1))
    mxgpu_select((int)mxGetScalar(in[0]) - 1);
  else if (IS("wrapperCount", 0))
    plhs[0] = mxCreateDoubleScalar(mxgpu_wrapper_count());
  else if (IS("arrayCount", 0))
    plhs[0] = mxCreateDoubleScalar(mxgpu_storage_count());
  else if (IS("usedBytes", 0))
    plhs[0] = mxCreateDoubleScalar((double)mxgpu_used_bytes());
  else if (IS("garbage", 1))
    mxgpu_set_garbage(mxIsLogicalScalarTrue(in[0]));
  else if (IS("timeObjects", 1))
    plhs[0] = time_objects(in);
  else if (IS("pool", 1))
    mxgpu_set_pool((size_t)mxGetScalar(in[0]));
  else if (IS("before", 2))
    mxgpu_set_hook(text_of(in[0]), text_of(in[1]));
  else
    mxgpu_raise("mxgpu:misuse", "there is no command '%s' with %d arguments", command, nrhs - 1);
}
