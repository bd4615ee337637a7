#include "folds.h"

#include <string.h>

#include "errors.h"
#include "lists.h"
#include "numbers.h"
#include "text.h"

static const Word TYPE_WORDS[] = {
    {"double", GPUFERRY_F64},
    {"single", GPUFERRY_F32},
    {"int8", GPUFERRY_I8},
    {"uint8", GPUFERRY_U8},
    {"int16", GPUFERRY_I16},
    {"uint16", GPUFERRY_U16},
    {"int32", GPUFERRY_I32},
    {"uint32", GPUFERRY_U32},
    {"int64", GPUFERRY_I64},
    {"uint64", GPUFERRY_U64},
    {NULL, 0},
};

/* The numbers of each array in a cell array or a Composite, or of the value itself. */
typedef struct Rows {
  Numbers *items;
  size_t count, total, longest;
} Rows;

static Rows to_rows(const mxArray *value, const char *usage) {
  Leaves leaves = to_leaves(value);
  Rows rows = {.items = mxCalloc(leaves.count + 1, sizeof *rows.items), .count = leaves.count};
  for (size_t i = 0; i < rows.count; i++) {
    rows.items[i] = to_numbers(leaves.items[i], usage);
    if (rows.items[i].count == 0)
      fail(GPUFERRY_INVALID_ARGUMENT, "%s, but %s empty", usage, rows.count > 1 ? "one of them is" : "it is");
    rows.total += rows.items[i].count;
    rows.longest = rows.items[i].count > rows.longest ? rows.items[i].count : rows.longest;
  }
  if (rows.count == 0)
    fail(GPUFERRY_INVALID_ARGUMENT, "%s, but it is empty", usage);
  return rows;
}

static void set_weights_from(Call *call, const mxArray *value, const char *usage) {
  Rows rows = to_rows(value, usage);
  double *weights = mxMalloc(rows.total * sizeof *weights);
  call->options.weights = weights;
  call->options.weight_count = rows.total;
  for (size_t i = 0; i < rows.count; weights += rows.items[i++].count)
    memcpy(weights, rows.items[i].items, rows.items[i].count * sizeof *weights);
}

void set_weights(Call *call, const mxArray *value) {
  set_weights_from(call, value, "'Weights' must have a real number for each key");
}

void set_weight(Call *call, const mxArray *value) {
  static const char USAGE[] = "'Weight' must be one real number";
  set_weights_from(call, gathered(value), USAGE);
  if (call->options.weight_count != 1)
    fail(GPUFERRY_INVALID_ARGUMENT, "%s", USAGE);
}

void set_type(Call *call, const mxArray *value) {
  call->options.type = value_of_word(TYPE_WORDS, to_text(value, "'Type'"), "'Type'");
}

/* A matrix has a row for each key. Several arrays are a position each, as is one key's vector. */
static void set_positions(Call *call, size_t key_count) {
  static const char USAGE[] = "'At' must have a row of indices for each key, such as [1 1; 1 97]";
  Rows rows = to_rows(call->at, USAGE);
  bool is_matrix = rows.count == 1 && !(key_count == 1 && rows.items[0].rows == rows.total);
  size_t given = is_matrix ? rows.items[0].rows : rows.count;
  if (given != key_count)
    fail(GPUFERRY_INVALID_ARGUMENT, "%s. It has %llu for %llu keys", USAGE, (unsigned long long)given,
         (unsigned long long)key_count);
  size_t width = is_matrix ? rows.total / key_count : rows.longest;
  if (width > MAX_DIMENSIONS)
    fail(GPUFERRY_LIMIT, "'At' has over %d dimensions, which is the limit", MAX_DIMENSIONS);
  uint64_t *at = mxCalloc(key_count * width, sizeof *at);
  for (size_t key = 0; key < key_count; key++)
    for (size_t axis = 0; axis < (is_matrix ? width : rows.items[key].count); axis++)
      at[key * width + axis] = to_index(
          is_matrix ? rows.items[0].items[axis * key_count + key] : rows.items[key].items[axis], "'At'");
  call->options.at = at;
  call->options.at_length = key_count * width;
}

static void set_size(Call *call) {
  static const char USAGE[] = "'Size' must be the size of the result, such as [128 224]";
  Numbers size = to_numbers(call->size, USAGE);
  if (size.count > MAX_DIMENSIONS)
    fail(GPUFERRY_LIMIT, "'Size' has over %d dimensions, which is the limit", MAX_DIMENSIONS);
  uint64_t *shape = mxCalloc(size.count + 1, sizeof *shape);
  for (size_t i = 0; i < size.count; i++) {
    if (!is_count(size.items[i]))
      fail(GPUFERRY_INVALID_ARGUMENT, "%s, but it holds %.15g", USAGE, size.items[i]);
    shape[i] = (uint64_t)size.items[i];
  }
  call->options.shape = size.count > 0 ? shape : NULL;
  call->options.shape_length = size.count;
}

void set_tiles(Call *call, size_t key_count) {
  if (call->size && !call->at)
    fail(GPUFERRY_INVALID_ARGUMENT,
         "'Size' is that of a result made of tiles, so it needs their places in 'At'");
  if (call->at)
    set_positions(call, key_count);
  if (call->size)
    set_size(call);
}
