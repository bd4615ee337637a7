/* MATLAB's mxGPU functions. What MATLAB's manual forbids or leaves undefined is an error here. */
#include "standin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct mxGPUArray {
  mxGPUArray *next;
  mxgpu_storage *storage;
  bool writable;
  bool returned;
};

static mxGPUArray *wrappers;
static bool initialized;

static struct {
  char name[64];
  char code[4096];
} hook;

void mxgpu_set_hook(const char *name, const char *code) {
  snprintf(hook.name, sizeof hook.name, "%s", name);
  snprintf(hook.code, sizeof hook.code, "%s", code);
}

void mxgpu_run_hook(const char *name) {
  if (strcmp(hook.name, name) != 0)
    return;
  hook.name[0] = '\0';
  mxArray *code = mxCreateString(hook.code);
  mexCallMATLAB(0, NULL, 1, &code, "eval");
}

int mxgpu_wrapper_count(void) {
  int count = 0;
  for (const mxGPUArray *wrapper = wrappers; wrapper; wrapper = wrapper->next)
    count++;
  return count;
}

/* So a leak also fails processes that never ask for the count. */
__attribute__((destructor)) static void fail_on_leak(void) {
  if (wrappers) {
    fprintf(stderr, "mxgpu: %d mxGPUArray wrappers were never destroyed\n", mxgpu_wrapper_count());
    _Exit(EXIT_FAILURE);
  }
}

/* What mxGPUIsValidGPUData found, until the next call. Octave is slow to give an object's class and property.
 */
static struct {
  const mxArray *object;
  mxgpu_storage *storage;
} checked;

static void begin(const char *function) {
  checked.object = NULL;
  if (!initialized)
    mxgpu_raise("mxgpu:misuse", "%s was called before mxInitGPU", function);
  mxgpu_enter();
  mxgpu_run_hook(function);
}

/* Begins a function that takes a wrapper, and finds the link that points to it. */
static mxGPUArray **begin_with(const char *function, const mxGPUArray *wrapper) {
  begin(function);
  for (mxGPUArray **link = &wrappers; *link; link = &(*link)->next)
    if (*link == wrapper)
      return link;
  mxgpu_raise("mxgpu:misuse", "%s was given a wrapper that doesn't exist", function);
}

#define STORAGE_OF(wrapper) ((*begin_with(__func__, wrapper))->storage)

/* Takes over one reference. */
static mxGPUArray *wrap(mxgpu_storage *storage, bool writable) {
  mxGPUArray *wrapper = malloc(sizeof *wrapper);
  if (!wrapper)
    mxgpu_raise("MATLAB:nomem", "out of memory");
  *wrapper = (mxGPUArray){.next = wrappers, .storage = storage, .writable = writable};
  wrappers = wrapper;
  return wrapper;
}

static mxgpu_storage *storage_of_object(const mxArray *object) {
  return mxgpu_storage_find(mxGetScalar(mxGetProperty(object, 0, "Id")));
}

static void *data_of(const mxgpu_storage *storage) {
  mxgpu_storage_require_valid(storage);
  if (storage->is_sparse)
    mxgpu_raise("mxgpu:misuse", "a sparse gpuArray has no data pointer");
  return storage->data;
}

int mxInitGPU(void) {
  if (mxgpu_device_count() == 0)
    return MX_GPU_FAILURE;
  mxgpu_enter();
  initialized = true;
  return MX_GPU_SUCCESS;
}

int mxIsGPUArray(const mxArray *array) {
  begin(__func__);
  return mxIsClass(array, "gpuArray");
}

int mxGPUIsValidGPUData(const mxArray *array) {
  if (!mxIsGPUArray(array))
    return false;
  mxgpu_storage *storage = storage_of_object(array);
  checked.storage = storage;
  checked.object = mxgpu_storage_is_valid(storage) ? array : NULL;
  return checked.object != NULL;
}

const mxGPUArray *mxGPUCreateFromMxArray(const mxArray *array) {
  mxgpu_storage *storage = checked.object == array ? checked.storage : NULL;
  begin(__func__);
  mxArray *object = (mxArray *)array;
  if (!storage && !mxIsGPUArray(array)) {
    mxArray *host = object;
    mexCallMATLAB(1, &object, 1, &host, "gpuArray");
  }
  storage = storage ? storage : storage_of_object(object);
  mxgpu_storage_require_valid(storage);
  storage->references++;
  return wrap(storage, false);
}

mxGPUArray *mxGPUCreateGPUArray(mwSize ndims, const mwSize *dims, mxClassID class_id, mxComplexity complexity,
                                mxGPUInitialize initialize) {
  begin(__func__);
  bool zeroed = initialize == MX_GPU_INITIALIZE_VALUES;
  return wrap(mxgpu_storage_create(ndims, dims, class_id, complexity, zeroed), true);
}

mxArray *mxGPUCreateMxArrayOnGPU(const mxGPUArray *wrapper) {
  mxGPUArray *found = *begin_with(__func__, wrapper);
  if (found->returned)
    mxgpu_raise("mxgpu:misuse", "mxGPUCreateMxArrayOnGPU was called twice on one wrapper");
  found->returned = true;
  mxArray *inputs[] = {mxCreateString("adopt"), mxCreateDoubleScalar(found->storage->id)};
  mxArray *object = NULL;
  mexCallMATLAB(1, &object, 2, inputs, "gpuArray");
  found->storage->references++;
  return object;
}

void mxGPUDestroyGPUArray(const mxGPUArray *wrapper) {
  mxGPUArray **link = begin_with(__func__, wrapper);
  mxGPUArray *found = *link;
  mxgpu_storage *storage = found->storage;
  *link = found->next;
  free(found);
  mxgpu_storage_release(storage);
}

void *mxGPUGetData(mxGPUArray *wrapper) {
  const mxgpu_storage *storage = STORAGE_OF(wrapper);
  if (!wrapper->writable)
    mxgpu_raise("mxgpu:misuse", "mxGPUGetData was given a read-only wrapper");
  return data_of(storage);
}

const mwSize *mxGPUGetDimensions(const mxGPUArray *wrapper) {
  const mxgpu_storage *storage = STORAGE_OF(wrapper);
  size_t size_bytes = (size_t)storage->ndims * sizeof storage->dims[0];
  return memcpy(mxMalloc(size_bytes), storage->dims, size_bytes);
}

const void *mxGPUGetDataReadOnly(const mxGPUArray *wrapper) { return data_of(STORAGE_OF(wrapper)); }
mxClassID mxGPUGetClassID(const mxGPUArray *wrapper) { return STORAGE_OF(wrapper)->class_id; }
mxComplexity mxGPUGetComplexity(const mxGPUArray *wrapper) { return STORAGE_OF(wrapper)->complexity; }
mwSize mxGPUGetNumberOfDimensions(const mxGPUArray *wrapper) { return STORAGE_OF(wrapper)->ndims; }
mwSize mxGPUGetNumberOfElements(const mxGPUArray *wrapper) { return STORAGE_OF(wrapper)->element_count; }
int mxGPUIsSparse(const mxGPUArray *wrapper) { return STORAGE_OF(wrapper)->is_sparse; }
