/* Name-value options to gpuferry_options. They are parsed here because inputParser costs more than a call. */
#ifndef GPUFERRY_GATEWAY_OPTIONS_H
#define GPUFERRY_GATEWAY_OPTIONS_H

#include "call.h"
#include "text.h"

BEGIN_HIDDEN

/* The name-value options, as bits. */
enum {
  OPTION_NAME = 1 << 0,
  OPTION_REPLACE = 1 << 1,
  OPTION_LIFETIME = 1 << 2,
  OPTION_TIMEOUT = 1 << 3,
  OPTION_AFTER = 1 << 4,
  OPTION_RELEASE = 1 << 5,
  OPTION_LOCATION = 1 << 6,
  OPTION_ROUTE = 1 << 7,
  OPTION_SPACE = 1 << 8,
  OPTION_SLICE = 1 << 9,
  OPTION_ROOT = 1 << 10,
  OPTION_WEIGHTS = 1 << 11,
  OPTION_WEIGHT = 1 << 12,
  OPTION_TYPE = 1 << 13,
  OPTION_PATH = 1 << 14,
  OPTION_PART = 1 << 15,
  OPTION_AT = 1 << 16,
  OPTION_SIZE = 1 << 17,
  OPTION_ID = 1 << 18,
  OPTION_CAPACITY = 1 << 19,
  OPTION_GROUP_ROOT = 1 << 20,
  OPTION_DIM = 1 << 21,
  OPTION_TAG = 1 << 22
};

extern const Word ROUTE_WORDS[];
extern const Word LIFETIME_WORDS[];
void parse_options(Call *call, int32_t accepted, const mxArray *const *pairs, int count);

END_HIDDEN

#endif
