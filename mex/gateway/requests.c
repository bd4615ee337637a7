#include "requests.h"

#include "errors.h"
#include "interpreter.h"
#include "numbers.h"
#include "operations.h"
#include "options.h"

static bool is_text(const mxArray *value) {
  return !mxIsCell(value) && !mxIsNumeric(value) && (mxIsChar(value) || mxIsClass(value, "string"));
}

/* It never fails, since the value may be data. */
static bool is_one_of(const mxArray *value, const Word *words) {
  if (!is_text(value))
    return false;
  if (!mxIsChar(value))
    value = out_of_cell(apply("cellstr", value));
  char text[32] = "";
  if (!mxIsChar(value) || is_char_matrix(value) || mxGetString(value, text, sizeof text) != 0)
    return false;
  while (words->text && !same_letters_and_digits(words->text, text))
    words++;
  return words->text != NULL;
}

static const Word ANY[] = {{"any", GPUFERRY_ANY_RANK}, {NULL, 0}};

/* Options come in pairs that start with text. `count` includes the value. */
static bool starts_options(Input input, const mxArray *value, int count) {
  static const Word NAMES[] = {{"Root", 0}, {"Timeout", 0}, {"Location", 0}, {"Route", 0}, {NULL, 0}};
  if (!is_text(value))
    return false;
  switch (input) {
  case INPUT_ROOTS_VALUE:
    return count % 2 == 0 && is_one_of(value, NAMES);
  case INPUT_OPERATION:
    return count % 2 == 0 && !is_one_of(value, OPERATION_WORDS);
  case INPUT_SENDER:
    return count % 2 == 0 && !is_one_of(value, ANY);
  default:
    return true;
  }
}

static void take_named(Request *request, Input input, const mxArray *named, const char *name) {
  if (named && request->given[input])
    fail(GPUFERRY_INVALID_ARGUMENT, "'%s' was given both as an argument and by name", name);
  if (named)
    request->given[input] = named;
}

Request sort_request(Call *call, const Signature *signature) {
  static const int32_t NAMED[INPUT_COUNT] = {
      [INPUT_ROOT] = OPTION_GROUP_ROOT, [INPUT_DIM] = OPTION_DIM, [INPUT_TAG] = OPTION_TAG};
  Request request = {.value = NULL};
  const mxArray *const *rest = call->further;
  int count = call->further_count, used = 0;
  for (; used < count && signature->inputs[used] != NO_INPUT; used++) {
    Input input = signature->inputs[used];
    if (used >= signature->required_count && starts_options(input, rest[used], count - used))
      break;
    request.given[input] = rest[used];
  }
  if (used < signature->required_count || (used < count && !is_text(rest[used])))
    fail(GPUFERRY_INVALID_ARGUMENT, "too %s arguments. Call %s(%s)", used < count ? "many" : "few",
         signature->name, signature->usage);

  int32_t accepted = signature->options | OPTION_TIMEOUT;
  for (const Input *input = signature->inputs; *input != NO_INPUT; input++)
    accepted |= NAMED[*input];
  parse_options(call, accepted, rest + used, count - used);
  take_named(&request, INPUT_ROOT, call->group_root, "Root");
  take_named(&request, INPUT_DIM, call->dim, "Dim");
  take_named(&request, INPUT_TAG, call->tag, "Tag");
  request.value = request.given[INPUT_VALUE] ? request.given[INPUT_VALUE] : request.given[INPUT_ROOTS_VALUE];
  return request;
}

static int32_t rank_of(double index, int32_t size, const char *what, const char *or_else) {
  if (!is_count(index) || index < 1 || index > size)
    fail(GPUFERRY_INVALID_ARGUMENT, "%s must be an index from 1 to %d%s", what, (int)size, or_else);
  return (int32_t)index - 1;
}

static bool is_nothing(const mxArray *value) {
  value = gathered(value);
  return mxIsNumeric(value) && mxIsEmpty(value);
}

static int32_t to_axis(const mxArray *value) {
  if (!value || is_nothing(value))
    return GPUFERRY_NO_AXIS;
  double dim = to_number(value);
  if (dim > MAX_DIMENSIONS)
    fail(GPUFERRY_LIMIT, "dim is %g, and the limit is %d", dim, MAX_DIMENSIONS);
  if (!is_count(dim) || dim < 1)
    fail(GPUFERRY_INVALID_ARGUMENT, "dim must be a positive integer, or [] for a cell array");
  return (int32_t)dim - 1;
}

static int32_t to_sender(const Request *request, int32_t size) {
  const mxArray *or_edge = request->given[INPUT_SENDER_OR_EDGE];
  const mxArray *value = or_edge ? or_edge : request->given[INPUT_SENDER];
  if (!value || is_one_of(value, ANY))
    return GPUFERRY_ANY_RANK;
  if (or_edge && is_nothing(value))
    return GPUFERRY_NO_RANK;
  return rank_of(to_number(value), size, "the source", or_edge ? ", 'any', or [] at an edge" : ", or 'any'");
}

static void set_receivers(Request *request, int32_t size) {
  const mxArray *or_edge = request->given[INPUT_RECEIVER_OR_EDGE];
  Numbers indices = to_numbers(or_edge ? or_edge : request->given[INPUT_RECEIVERS],
                               "the destination must be an index in the group");
  if (or_edge && indices.count > 1)
    fail(GPUFERRY_INVALID_ARGUMENT, "the destination must be one index, or [] at an edge");
  static const int32_t NOBODY = GPUFERRY_NO_RANK;
  request->receivers = &NOBODY;
  request->receiver_count = 1;
  if (indices.count == 0)
    return;
  int32_t *receivers = mxMalloc(indices.count * sizeof *receivers);
  for (size_t i = 0; i < indices.count; i++)
    receivers[i] = rank_of(indices.items[i], size, "the destination", or_edge ? ", or [] at an edge" : "");
  request->receivers = receivers;
  request->receiver_count = indices.count;
}

void convert_request(Request *request, int32_t size) {
  const mxArray *root = request->given[INPUT_ROOT], *tag = request->given[INPUT_TAG];
  request->root = root ? rank_of(to_number(root), size, "the root", "") : 0;
  request->axis = to_axis(request->given[INPUT_DIM]);
  request->sender = to_sender(request, size);
  set_receivers(request, size);
  request->tag = tag ? to_int64(tag, "the tag") : 0;
}
