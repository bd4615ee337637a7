/* The inputs of a Group's methods: a value, further arguments that may be left out from the end, and options.
 * Ranks and dimensions count from 1 there, and from 0 here. */
#ifndef GPUFERRY_GATEWAY_REQUESTS_H
#define GPUFERRY_GATEWAY_REQUESTS_H

#include "call.h"

BEGIN_HIDDEN

typedef enum {
  NO_INPUT,
  INPUT_VALUE,
  INPUT_ROOTS_VALUE, /* which other ranks may leave out */
  INPUT_OPERATION,
  INPUT_ROOT,
  INPUT_DIM,
  INPUT_RECEIVERS,
  INPUT_RECEIVER_OR_EDGE,
  INPUT_SENDER,
  INPUT_SENDER_OR_EDGE,
  INPUT_TAG,
  INPUT_COUNT
} Input;

typedef struct Signature {
  const char *name;
  const char *usage;
  Input inputs[5];
  int required_count;
  int32_t options; /* besides 'Timeout', and the names of its inputs */
} Signature;

typedef struct Request {
  const mxArray *given[INPUT_COUNT]; /* NULL if it was left out */
  const mxArray *value;
  int32_t root, axis, sender;
  const int32_t *receivers; /* for nobody, one GPUFERRY_NO_RANK */
  size_t receiver_count;
  int64_t tag;
} Request;

/* Sorts the call's further inputs, and parses its options. */
Request sort_request(Call *call, const Signature *signature);
/* Converts all but the value and the operation, for a group of this size. */
void convert_request(Request *request, int32_t size);

END_HIDDEN

#endif
