#include "selection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "errors.h"
#include "interpreter.h"
#include "nodes.h"
#include "numbers.h"
#include "spaces.h"
#include "text.h"
#include "waits.h"

enum { MAX_LEVELS = 64, NUMBER_BYTES = 32 };

typedef struct Path {
  const char **steps;
  size_t length;
} Path;

/* A value that is no cell array is its own one item. A string comes as char. */
static const mxArray *item_of(const mxArray *value, size_t index) {
  const mxArray *item = mxIsCell(value) ? out_of_cell(mxGetCell(value, (mwIndex)index)) : value;
  if (item && !mxIsCell(item) && mxIsClass(item, "string"))
    item = out_of_cell(apply("cellstr", item));
  return item ? item : mxCreateDoubleMatrix(0, 0, mxREAL);
}

static const mxArray *strings_as_cells(const mxArray *value) {
  return !mxIsCell(value) && mxIsClass(value, "string") ? apply("cellstr", value) : value;
}

static size_t item_count(const mxArray *value) { return mxIsCell(value) ? mxGetNumberOfElements(value) : 1; }

static const char *digits_of(long long number) {
  char *text = mxMalloc(NUMBER_BYTES);
  snprintf(text, NUMBER_BYTES, "%lld", number);
  return text;
}

/* As unwrapValue.m writes a map's key. */
static const char *step_of_number(const mxArray *item, const Numbers *numbers, size_t index) {
  double number = numbers->items[index];
  if (mxGetClassID(item) == mxINT64_CLASS)
    return digits_of(((const int64_t *)mxGetData(item))[index]);
  char *text = mxMalloc(NUMBER_BYTES);
  snprintf(text, NUMBER_BYTES, "%.17g", number);
  return text;
}

static void append(Path *path, const char *step) {
  if (path->length == MAX_LEVELS)
    fail(GPUFERRY_LIMIT, "'Path' has over %d steps, and no tree has more levels", MAX_LEVELS);
  path->steps[path->length++] = step;
}

static Path to_path(const mxArray *value) {
  Path path = {mxCalloc(MAX_LEVELS, sizeof(const char *)), 0};
  value = strings_as_cells(value);
  for (size_t i = 0; i < item_count(value); i++) {
    const mxArray *item = item_of(value, i);
    if (mxIsChar(item) && !is_char_matrix(item)) {
      Utf8 name = utf8_of(item);
      if (strlen(name.bytes) != name.length)
        fail(GPUFERRY_INVALID_ARGUMENT, "'Path' contains char(0)");
      if (name.length > 0 || mxIsCell(value))
        append(&path, name.bytes);
      continue;
    }
    Numbers numbers =
        to_numbers(item, "'Path' must hold field names, keys and positions, such as {'net', 2}");
    for (size_t k = 0; k < numbers.count; k++)
      append(&path, step_of_number(item, &numbers, k));
  }
  return path;
}

static bool is_integer(const char *text, long long *number) {
  char *end = NULL;
  *number = strtoll(text, &end, 10);
  return end != text && *end == '\0';
}

static bool has_integer(Path path) {
  long long number = 0;
  for (size_t i = 0; i < path.length; i++)
    if (is_integer(path.steps[i], &number))
      return true;
  return false;
}

static const Node *child_at(const Node *parent, const char *step) {
  long long index = 0;
  bool is_index = is_integer(step, &index);
  const Node *child = parent->first_child;
  while (child &&
         !(child->name.bytes ? strcmp(child->name.bytes, step) == 0 : is_index && child->index == index))
    child = child->next;
  return child;
}

/* s(1), of a struct array that has one element and so travels as a map. */
static bool is_only_element(const Node *node, const char *step) {
  bool is_struct = node->kind == GPUFERRY_NODE_MAP && !has_class(node, MATLAB_CLASS) && node->first_child &&
                   is_field_name(node->first_child->name);
  return is_struct && strcmp(step, "1") == 0 && !child_at(node, step);
}

/* Positions count from 1, but a map's keys are what they are. Gives the node at the end, or NULL if there is
 * none, which the library then explains. */
static const Node *count_from_0(Path *path, const Node *node) {
  size_t kept = 0;
  for (size_t i = 0; i < path->length; i++) {
    const char *step = path->steps[i];
    long long position = 0;
    if (node && is_only_element(node, step))
      continue;
    if (node && node->kind == GPUFERRY_NODE_LIST && is_integer(step, &position)) {
      if (position < 1)
        fail(GPUFERRY_INVALID_ARGUMENT, "'Path' has the position %lld, but positions count from 1", position);
      step = digits_of(position - 1);
    }
    path->steps[kept++] = step;
    node = node ? child_at(node, step) : NULL;
  }
  path->length = kept;
  return node;
}

static gpuferry_slice to_indices(const mxArray *item, size_t dimension) {
  static const char USAGE[] = "'Part' must have indices or ':' for each dimension, such as {3:5, ':', 4}";
  if (mxIsChar(item) && strcmp(to_text(item, "an index of 'Part'"), ":") == 0)
    return (gpuferry_slice){.count = -1};
  item = gathered(item);
  Numbers indices = to_numbers(mxIsLogical(item) ? apply("find", item) : item, USAGE);
  gpuferry_slice slice = {.count = (int64_t)indices.count, .step = 1};
  for (size_t i = 0; i < indices.count; i++) {
    int64_t index = (int64_t)to_index(indices.items[i], "'Part'");
    if (i == 0)
      slice.first = index;
    else if (i == 1)
      slice.step = index - slice.first;
    if (i > 0 && (slice.step == 0 || indices.items[i] - indices.items[i - 1] != (double)slice.step))
      fail(GPUFERRY_INVALID_ARGUMENT,
           "'Part' takes evenly spaced indices, such as 3:5 or 9:-2:1, and those of dimension %d are not. "
           "Read "
           "a range that holds them, and index the result",
           (int)dimension + 1);
  }
  return slice;
}

/* One index runs along a vector, as in A(3:5). Of a matrix that would be no box. */
static void aim_along_vector(gpuferry_options *options, gpuferry_slice *slices, const gpuferry_array *array) {
  int32_t axis = 0, long_axes = 0;
  for (int32_t i = 0; i < array->ndim; i++)
    if (array->shape[i] != 1)
      axis = i, long_axes++;
  if (long_axes > 1)
    fail(GPUFERRY_INVALID_ARGUMENT,
         "'Part' has one index, but the array is no vector. Give one for each dimension, such as {3:5, ':'}");
  slices[axis] = slices[0];
  for (int32_t i = 0; i < axis; i++)
    slices[i] = (gpuferry_slice){.count = -1};
  options->part_length = (size_t)axis + 1;
}

static gpuferry_slice *to_part(const mxArray *value, size_t *length) {
  value = strings_as_cells(value);
  *length = item_count(value);
  if (*length > MAX_DIMENSIONS)
    fail(GPUFERRY_LIMIT, "'Part' has over %d dimensions, which is the limit", MAX_DIMENSIONS);
  gpuferry_slice *slices = mxCalloc(MAX_DIMENSIONS, sizeof *slices);
  for (size_t i = 0; i < *length; i++)
    slices[i] = to_indices(item_of(value, i), i);
  return *length > 0 ? slices : NULL;
}

bool select_branch_and_part(Call *call, const char *key) {
  if (!call->path && !call->part)
    return true;
  if (call->slice.is_given)
    fail(GPUFERRY_INVALID_ARGUMENT, "'Slice' can't go with 'Path' or 'Part'. Give the indices as 'Part'");
  gpuferry_options *options = &call->options;
  size_t part_length = 0;
  Path path = call->path ? to_path(call->path) : (Path){NULL, 0};
  gpuferry_slice *slices = call->part ? to_part(call->part, &part_length) : NULL;

  gpuferry_array described = {0};
  const gpuferry_array *array = NULL;
  if (part_length == 1 || has_integer(path)) {
    if (!check_wait(call, gpuferry_describe(space_of(call), key, waiting_options(call), &described, NULL)))
      return false;
    own_description(&described);
    array = path.length == 0 ? &described : NULL;
  }
  if (described.type == GPUFERRY_TREE) {
    const Node *end = count_from_0(&path, copy_described_nodes().items);
    array = end && end->kind == GPUFERRY_NODE_ARRAY ? end->array : NULL;
  }
  options->path = path.length > 0 ? path.steps : NULL;
  options->path_length = path.length;
  options->part = slices;
  options->part_length = part_length;
  if (part_length == 1 && array)
    aim_along_vector(options, slices, array);
  return true;
}
