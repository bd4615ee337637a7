#include "numbers.h"

#include "errors.h"
#include "interpreter.h"

static const double MAX_EXACT_COUNT = 9007199254740992.0; /* flintmax */

const mxArray *gathered(const mxArray *value) {
  if (mxIsNumeric(value) || mxIsLogical(value))
    return value;
  if (mxIsClass(value, "Composite"))
    fail(GPUFERRY_INVALID_ARGUMENT,
         "a Composite was given for a number, but it has a value for each worker. Pass one, such as c{1}");
  return mxIsClass(value, "gpuArray") ? apply("gather", value) : value;
}

double to_number(const mxArray *value) {
  value = gathered(value);
  bool is_real = (mxIsNumeric(value) || mxIsLogical(value)) && !mxIsComplex(value);
  return is_real && mxGetNumberOfElements(value) == 1 ? mxGetScalar(value) : mxGetNaN();
}

double to_seconds(const mxArray *value) {
  bool is_duration = !mxIsNumeric(value) && mxIsClass(value, "duration");
  double seconds = to_number(is_duration ? apply("seconds", value) : value);
  if (!(seconds >= 0))
    fail(GPUFERRY_INVALID_ARGUMENT, "'Timeout' must be one duration or number of seconds, from 0 to Inf");
  return seconds;
}

int32_t to_rank(const mxArray *value, const char *what) {
  double number = to_number(value);
  if (!(number >= 0 && number <= INT32_MAX) || number != (int32_t)number)
    fail(GPUFERRY_INVALID_ARGUMENT, "%s must be a whole number. Ranks count from 0", what);
  return (int32_t)number;
}

int64_t to_int64(const mxArray *value, const char *what) {
  value = gathered(value);
  double number = to_number(value);
  double magnitude = number < 0 ? -number : number;
  if (is_count(magnitude) && magnitude < MAX_EXACT_COUNT) /* to which flintmax + 1 is rounded */
    return (int64_t)number;
  mxClassID class_id = magnitude > 0 ? mxGetClassID(value) : mxUNKNOWN_CLASS;
  if (class_id == mxINT64_CLASS || (class_id == mxUINT64_CLASS && *(const int64_t *)mxGetData(value) >= 0))
    return *(const int64_t *)mxGetData(value);
  fail(GPUFERRY_INVALID_ARGUMENT, "%s must be one whole number: below flintmax, or else an int64", what);
}

uint64_t to_owner(const mxArray *value) {
  double number = to_number(value);
  return is_count(number) ? (uint64_t)number : 0;
}

uint64_t to_expected_count(const mxArray *value) {
  if (!value)
    return 0;
  value = gathered(value);
  if (mxIsNumeric(value) && mxIsEmpty(value))
    return 0;
  double count = to_number(value);
  if (!is_count(count))
    fail(GPUFERRY_INVALID_ARGUMENT,
         "the count must be a whole number: how many calls of accumulate to expect");
  return (uint64_t)count;
}

Numbers to_numbers(const mxArray *value, const char *usage) {
  if (!value)
    return (Numbers){NULL, 0, 0};
  value = gathered(mxIsClass(value, "dlarray") ? apply("extractdata", value) : value);
  if ((!mxIsNumeric(value) && !mxIsLogical(value)) || mxIsComplex(value))
    fail(GPUFERRY_INVALID_ARGUMENT, "%s, not %s%s data", usage, mxIsNumeric(value) ? "complex " : "",
         mxGetClassName(value));
  value = mxIsSparse(value) ? apply("full", value) : value;
  value = mxIsDouble(value) ? value : apply("double", value);
  return (Numbers){mxGetData(value), mxGetNumberOfElements(value), mxGetM(value)};
}

bool is_count(double number) {
  return number >= 0 && number <= MAX_EXACT_COUNT && number == (double)(uint64_t)number;
}

uint64_t to_index(double number, const char *what) {
  if (!is_count(number) || number < 1)
    fail(GPUFERRY_INVALID_ARGUMENT, "%s holds %.15g, but indices are whole numbers that count from 1", what,
         number);
  return (uint64_t)number - 1;
}
