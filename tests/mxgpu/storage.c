/* The contents of gpuArrays, counted by reference. */
#include "standin.h"

#include <stdlib.h>

static mxgpu_storage *buckets[1 << 14];
static int storage_count;
static double last_id;

static mxgpu_storage **bucket_of(double id) {
  return &buckets[(size_t)id % (sizeof buckets / sizeof buckets[0])];
}

static size_t part_bytes(mxClassID class_id) {
  switch (class_id) {
  case mxLOGICAL_CLASS:
  case mxINT8_CLASS:
  case mxUINT8_CLASS:
    return 1;
  case mxINT16_CLASS:
  case mxUINT16_CLASS:
    return 2;
  case mxINT32_CLASS:
  case mxUINT32_CLASS:
  case mxSINGLE_CLASS:
    return 4;
  case mxINT64_CLASS:
  case mxUINT64_CLASS:
  case mxDOUBLE_CLASS:
    return 8;
  default:
    mxgpu_raise("mxgpu:misuse", "a gpuArray is numeric or logical, not of class %d", (int)class_id);
  }
}

mxgpu_storage *mxgpu_storage_create(mwSize ndims, const mwSize *dims, mxClassID class_id,
                                    mxComplexity complexity, bool zeroed) {
  if (ndims < 2 || ndims > MXGPU_MAX_DIMENSIONS)
    mxgpu_raise("mxgpu:misuse", "a gpuArray can't have %d dimensions", (int)ndims);
  if (class_id == mxLOGICAL_CLASS && complexity == mxCOMPLEX)
    mxgpu_raise("mxgpu:misuse", "a logical gpuArray can't be complex");
  while (ndims > 2 && dims[ndims - 1] == 1)
    ndims--;

  mxgpu_storage made = {.id = ++last_id,
                        .references = 1,
                        .generation = mxgpu_generation(),
                        .class_id = class_id,
                        .complexity = complexity,
                        .ndims = ndims,
                        .element_count = 1};
  for (mwSize i = 0; i < ndims; i++) {
    made.dims[i] = dims[i];
    made.element_count *= dims[i];
  }
  made.size_bytes = (size_t)made.element_count * part_bytes(class_id) * (complexity == mxCOMPLEX ? 2 : 1);
  if (made.size_bytes > 0)
    made.data = mxgpu_allocate(made.size_bytes, zeroed);

  mxgpu_storage *storage = malloc(sizeof *storage);
  if (!storage)
    mxgpu_raise("MATLAB:nomem", "out of memory");
  *storage = made;
  storage->next = *bucket_of(made.id);
  *bucket_of(made.id) = storage;
  storage_count++;
  return storage;
}

mxgpu_storage *mxgpu_storage_find(double id) {
  for (mxgpu_storage *storage = *bucket_of(id); storage; storage = storage->next)
    if (storage->id == id)
      return storage;
  mxgpu_raise("mxgpu:misuse", "gpuArray %g was freed", id);
}

bool mxgpu_storage_is_valid(const mxgpu_storage *storage) {
  return storage->generation == mxgpu_generation();
}

void mxgpu_storage_require_valid(const mxgpu_storage *storage) {
  if (!mxgpu_storage_is_valid(storage))
    mxgpu_raise("parallel:gpu:array:InvalidData", "the data no longer exists on the device");
}

void mxgpu_storage_release(mxgpu_storage *storage) {
  if (--storage->references > 0)
    return;
  mxgpu_storage **link = bucket_of(storage->id);
  while (*link != storage)
    link = &(*link)->next;
  *link = storage->next;
  storage_count--;
  void *data = mxgpu_storage_is_valid(storage) ? storage->data : NULL;
  size_t size_bytes = storage->size_bytes;
  free(storage);
  if (data)
    mxgpu_free(data, size_bytes);
}

int mxgpu_storage_count(void) { return storage_count; }
