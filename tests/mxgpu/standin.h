/* What the files of the stand-in share. Misuse raises mxgpu:misuse, and a driver failure mxgpu:driver. */
#ifndef GPUFERRY_MXGPU_STANDIN_H
#define GPUFERRY_MXGPU_STANDIN_H

#include <stdbool.h>

#include "gpu/mxGPUArray.h"

__attribute__((noreturn)) void mxgpu_raise(const char *identifier, const char *format, ...);

/* device.c: the selected GPU. Its primary context is current on the interpreter's thread, as in MATLAB. */
int mxgpu_device_count(void);
int mxgpu_selected_ordinal(void);
/* Resets the selected GPU, even if it is the one asked for. */
void mxgpu_select(int ordinal);
/* Counts resets. Memory of an earlier generation is gone. */
unsigned mxgpu_generation(void);
/* Makes the context, or checks that whoever ran since has left it current. */
void mxgpu_enter(void);
/* Unless it is zeroed, the memory is filled with garbage, if that is on. */
void *mxgpu_allocate(size_t size_bytes, bool zeroed);
void mxgpu_set_garbage(bool on);
/* How many freed allocations are kept: 1 at first. */
void mxgpu_set_pool(size_t count);
void mxgpu_free(void *memory, size_t size_bytes);
/* By all processes. */
size_t mxgpu_used_bytes(void);
void mxgpu_upload(void *to, const void *from, size_t size_bytes);
void mxgpu_download(void *to, const void *from, size_t size_bytes);

/* storage.c: the contents of one gpuArray, shared by its M object and its wrappers. */
enum { MXGPU_MAX_DIMENSIONS = 64 };

typedef struct mxgpu_storage {
  struct mxgpu_storage *next;
  double id; /* what the M object holds */
  int references;
  unsigned generation;
  mxClassID class_id;
  mxComplexity complexity;
  bool is_sparse;
  mwSize ndims;
  mwSize dims[MXGPU_MAX_DIMENSIONS];
  mwSize element_count;
  size_t size_bytes;
  void *data;
} mxgpu_storage;

mxgpu_storage *mxgpu_storage_create(mwSize ndims, const mwSize *dims, mxClassID class_id,
                                    mxComplexity complexity, bool zeroed);
mxgpu_storage *mxgpu_storage_find(double id);
void mxgpu_storage_release(mxgpu_storage *storage);
bool mxgpu_storage_is_valid(const mxgpu_storage *storage);
void mxgpu_storage_require_valid(const mxgpu_storage *storage);
int mxgpu_storage_count(void);

/* wrappers.c */
int mxgpu_wrapper_count(void);
/* Evaluates M code once, at the next start of the named mxGPU function or control command. */
void mxgpu_set_hook(const char *name, const char *code);
void mxgpu_run_hook(const char *name);

#endif
