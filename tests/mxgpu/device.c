/* The stand-in's use of the CUDA driver, real or simulated. Like MATLAB, it queues work on a stream of its
 * own without waiting, and hands out pointers into the middle of allocations. */
#include "standin.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
static void *open_driver(void) { return LoadLibraryA("nvcuda.dll"); }
static void *symbol_of(void *library, const char *name) {
  return (void *)(uintptr_t)GetProcAddress(library, name);
}
#else
#include <dlfcn.h>
static void *open_driver(void) { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL); }
static void *symbol_of(void *library, const char *name) { return dlsym(library, name); }
#endif

enum { CUDA_OUT_OF_MEMORY = 2, STREAM_NON_BLOCKING = 1, INTERIOR_OFFSET = 512, GARBAGE = 0xA5 };

/* Device addresses are typed as pointers here: both are 64 bits wide. */
static struct {
  int (*cuInit)(unsigned);
  int (*cuDeviceGetCount)(int *);
  int (*cuDeviceGet)(int *, int);
  int (*cuDevicePrimaryCtxRetain)(void **, int);
  int (*cuDevicePrimaryCtxRelease_v2)(int);
  int (*cuDevicePrimaryCtxReset_v2)(int);
  int (*cuCtxGetCurrent)(void **);
  int (*cuCtxSetCurrent)(void *);
  int (*cuStreamCreate)(void **, unsigned);
  int (*cuStreamSynchronize)(void *);
  int (*cuMemAlloc_v2)(void **, size_t);
  int (*cuMemFree_v2)(void *);
  int (*cuMemGetInfo_v2)(size_t *, size_t *);
  int (*cuMemsetD8Async)(void *, unsigned char, size_t, void *);
  int (*cuMemcpyHtoDAsync_v2)(void *, const void *, size_t, void *);
  int (*cuMemcpyDtoH_v2)(void *, const void *, size_t);
} driver;

static int selected_ordinal;
static unsigned generation;
static int device;
static void *context;
static void *stream;
static bool writes_garbage = true;

/* MATLAB pools GPU memory. This pool is the allocations freed last, each of which serves one of its size. */
enum { MAX_SPARES = 1024 };
static struct {
  void *base;
  size_t size_bytes;
} spares[MAX_SPARES];
static size_t spare_count, spare_limit = 1;

void mxgpu_raise(const char *identifier, const char *format, ...) {
  char message[512];
  va_list values;
  va_start(values, format);
  /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): clang-tidy 14 overlooks va_start */
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  mexErrMsgIdAndTxt(identifier, "%s", message);
  abort();
}

static void check(const char *name, int result) {
  if (result != 0)
    mxgpu_raise(result == CUDA_OUT_OF_MEMORY ? "parallel:gpu:array:OOM" : "mxgpu:driver",
                "%s failed with CUDA error %d", name, result);
}

static void load(void *library, const char *name, void *function) {
  void *symbol = symbol_of(library, name);
  if (!symbol)
    mxgpu_raise("mxgpu:driver", "the driver lacks %s", name);
  memcpy(function, &symbol, sizeof symbol);
}

#define LOAD(name) load(library, #name, &driver.name)
#define CALL(name, ...) check(#name, driver.name(__VA_ARGS__))

static int start_driver(void) {
  void *library = open_driver();
  if (!library)
    return 0;
  LOAD(cuInit);
  LOAD(cuDeviceGetCount);
  LOAD(cuDeviceGet);
  LOAD(cuDevicePrimaryCtxRetain);
  LOAD(cuDevicePrimaryCtxRelease_v2);
  LOAD(cuDevicePrimaryCtxReset_v2);
  LOAD(cuCtxGetCurrent);
  LOAD(cuCtxSetCurrent);
  LOAD(cuStreamCreate);
  LOAD(cuStreamSynchronize);
  LOAD(cuMemAlloc_v2);
  LOAD(cuMemFree_v2);
  LOAD(cuMemGetInfo_v2);
  LOAD(cuMemsetD8Async);
  LOAD(cuMemcpyHtoDAsync_v2);
  LOAD(cuMemcpyDtoH_v2);
  int count = 0;
  if (driver.cuInit(0) == 0)
    CALL(cuDeviceGetCount, &count);
  return count;
}

int mxgpu_device_count(void) {
  static int count = -1;
  if (count < 0)
    count = start_driver();
  return count;
}

int mxgpu_selected_ordinal(void) { return selected_ordinal; }
unsigned mxgpu_generation(void) { return generation; }

void mxgpu_enter(void) {
  if (mxgpu_device_count() == 0)
    mxgpu_raise("parallel:gpu:device:NoCUDADevice", "there is no GPU");
  if (!context) {
    CALL(cuDeviceGet, &device, selected_ordinal);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxSetCurrent, context);
    CALL(cuStreamCreate, &stream, STREAM_NON_BLOCKING);
  }
  void *current = NULL;
  CALL(cuCtxGetCurrent, &current);
  if (current != context)
    mxgpu_raise("mxgpu:misuse", "the current context was changed from %p to %p", context, current);
}

void mxgpu_select(int ordinal) {
  if (ordinal < 0 || ordinal >= mxgpu_device_count())
    mxgpu_raise("parallel:gpu:device:InvalidDeviceIndex", "there is no GPU %d", ordinal + 1);
  if (context) {
    generation++;
    spare_count = 0;
    context = NULL;
    CALL(cuCtxSetCurrent, NULL);
    CALL(cuDevicePrimaryCtxReset_v2, device);
    CALL(cuDevicePrimaryCtxRelease_v2, device);
  }
  selected_ordinal = ordinal;
  mxgpu_enter();
}

static void *take_spare(size_t index) {
  void *base = spares[index].base;
  spares[index] = spares[--spare_count];
  return base;
}

static void keep_spares(size_t count) {
  while (spare_count > count) {
    void *base = take_spare(0);
    CALL(cuStreamSynchronize, stream);
    CALL(cuMemFree_v2, base);
  }
}

void mxgpu_set_pool(size_t count) {
  spare_limit = count < 1 ? 1 : count > MAX_SPARES ? MAX_SPARES : count;
  mxgpu_enter();
  keep_spares(spare_limit);
}

void mxgpu_set_garbage(bool on) { writes_garbage = on; }

/* The fill stays queued, so a writer that doesn't wait for the context is overwritten. */
void *mxgpu_allocate(size_t size_bytes, bool zeroed) {
  mxgpu_enter();
  void *base = NULL;
  for (size_t i = spare_count; !base && i-- > 0;)
    if (spares[i].size_bytes == size_bytes)
      base = take_spare(i);
  if (!base) {
    keep_spares(spare_limit - 1);
    CALL(cuMemAlloc_v2, &base, size_bytes + INTERIOR_OFFSET);
  }
  void *memory = (char *)base + INTERIOR_OFFSET;
  if (zeroed || writes_garbage)
    CALL(cuMemsetD8Async, memory, zeroed ? 0 : GARBAGE, size_bytes, stream);
  return memory;
}

void mxgpu_free(void *memory, size_t size_bytes) {
  mxgpu_enter();
  keep_spares(spare_limit - 1);
  spares[spare_count].base = (char *)memory - INTERIOR_OFFSET;
  spares[spare_count++].size_bytes = size_bytes;
}

size_t mxgpu_used_bytes(void) {
  mxgpu_enter();
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  CALL(cuMemGetInfo_v2, &free_bytes, &total_bytes);
  return total_bytes - free_bytes;
}

/* The driver has read pageable memory when this returns, though the copy may not have arrived. */
void mxgpu_upload(void *to, const void *from, size_t size_bytes) {
  mxgpu_enter();
  CALL(cuMemcpyHtoDAsync_v2, to, from, size_bytes, stream);
}

void mxgpu_download(void *to, const void *from, size_t size_bytes) {
  mxgpu_enter();
  CALL(cuStreamSynchronize, stream);
  CALL(cuMemcpyDtoH_v2, to, from, size_bytes);
}
