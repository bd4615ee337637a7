/* Arguments that are numbers. */
#ifndef GPUFERRY_GATEWAY_NUMBERS_H
#define GPUFERRY_GATEWAY_NUMBERS_H

#include "common.h"

BEGIN_HIDDEN

/* A gpuArray's values on the host, or else the value itself. Refuses a Composite. */
const mxArray *gathered(const mxArray *value);
/* NaN unless value is one real number or logical, on the host or a GPU. */
double to_number(const mxArray *value);
/* For 'Timeout', which may also be a duration. */
double to_seconds(const mxArray *value);
int32_t to_rank(const mxArray *value, const char *what);
/* Exactly, also beyond flintmax if it is an int64 or a uint64. */
int64_t to_int64(const mxArray *value, const char *what);
/* The id by which M code owns a group or a temporary space. 0, which owns nothing, for anything else. */
uint64_t to_owner(const mxArray *value);
/* 0, which takes what is there, if value is NULL or empty. */
uint64_t to_expected_count(const mxArray *value);

/* In column order. They last for this call. */
typedef struct Numbers {
  const double *items;
  size_t count, rows;
} Numbers;

/* Of any real class, on the host or a GPU. NULL has none. `usage` is the message for anything else. */
Numbers to_numbers(const mxArray *value, const char *usage);
/* Whether it is whole, and from 0 to flintmax. */
bool is_count(double number);
/* An index that is counted from 1, as one from 0. */
uint64_t to_index(double number, const char *what);

END_HIDDEN

#endif
