/* The parsed inputs of a command, and its outputs. */
#ifndef GPUFERRY_GATEWAY_CALL_H
#define GPUFERRY_GATEWAY_CALL_H

#include "slice.h"

/* How far a call has come with its keys. */
typedef struct Progress {
  size_t done;
  size_t failed;     /* the last that failed, counted from 1 */
  bool is_delivered; /* a group's call is made, and only its result is left to give */
} Progress;

/* One entry into the gateway. */
typedef struct Call {
  const mxArray *const *arguments; /* those before the options */
  const mxArray *optional;         /* the command's optional argument, or NULL */
  const mxArray *const *further;   /* the other inputs, for a command that sorts them itself */
  int further_count;
  gpuferry_options options;
  const char *name;
  const char *space_name;
  int32_t location;
  int32_t root;
  Slice slice;
  const mxArray *path, *part, *at, *size;           /* as they were given, or NULL */
  const mxArray *capacity, *group_root, *dim, *tag; /* likewise */
  double timeout_seconds;
  bool has_timeout;
  uint64_t owner;  /* of the group that it uses, or 0 */
  uint64_t id;     /* 0 until the call has come back pending */
  bool is_pending; /* this entry is over and the call is not */
  Progress progress;
  mxArray *outputs[2];
} Call;

#endif
