/* The parsed inputs of a command, and its outputs. */
#ifndef GPUFERRY_GATEWAY_CALL_H
#define GPUFERRY_GATEWAY_CALL_H

#include "slice.h"

/* How far a call has come with its keys. */
typedef struct Progress {
  size_t done;
  size_t failed; /* the last that failed, counted from 1 */
} Progress;

/* One entry into the gateway. */
typedef struct Call {
  const mxArray *const *arguments; /* those before the options */
  const mxArray *optional;         /* the command's optional argument, or NULL */
  gpuferry_options options;
  const char *name;
  const char *space_name;
  int32_t location;
  int32_t root;
  Slice slice;
  const mxArray *path, *part, *at, *size; /* as they were given, or NULL */
  double timeout_seconds;
  uint64_t id;     /* 0 until the call has come back pending */
  bool is_pending; /* this entry is over and the call is not */
  Progress progress;
  mxArray *outputs[2];
} Call;

#endif
