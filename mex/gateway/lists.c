#include "lists.h"

#include <stdio.h>
#include <string.h>

#include "errors.h"
#include "interpreter.h"
#include "text.h"

enum { MAX_NESTING = 32 };

static void append(Leaves *leaves, const mxArray *leaf) {
  if (leaves->count == leaves->capacity) {
    leaves->capacity = 2 * leaves->capacity + 16;
    const mxArray **grown = mxMalloc(leaves->capacity * sizeof(const mxArray *));
    if (leaves->items) {
      memcpy(grown, leaves->items, leaves->count * sizeof(const mxArray *));
      mxFree(leaves->items);
    }
    leaves->items = grown;
  }
  leaves->items[leaves->count++] = leaf;
}

/* NULL if the value is a leaf. */
static const mxArray *as_cells(const mxArray *value) {
  /* Cells are ruled out first, because Octave 7 leaks a little when asked for the class of one. */
  if (!value || mxIsCell(value))
    return value;
  if (mxIsChar(value) ? is_char_matrix(value) : mxIsClass(value, "string"))
    return apply("cellstr", value);
  if (!mxIsChar(value) && mxIsClass(value, "Composite"))
    return apply("gpuferry.internal.compositeValues", value);
  return NULL;
}

static void flatten(Leaves *leaves, const mxArray *value, int depth) {
  const mxArray *cells = as_cells(value);
  if (!cells) {
    append(leaves, value);
    return;
  }
  if (depth == MAX_NESTING)
    fail(GPUFERRY_LIMIT, "cell arrays are nested more than %d deep", MAX_NESTING);
  for (size_t i = 0, count = mxGetNumberOfElements(cells); i < count; i++)
    flatten(leaves, mxGetCell(cells, (mwIndex)i), depth + 1);
}

Leaves to_leaves(const mxArray *value) {
  Leaves leaves = {NULL, 0, 0};
  flatten(&leaves, value, 0);
  return leaves;
}

TextList to_text_list(const mxArray *value, const char *what) {
  Leaves leaves = to_leaves(value);
  TextList list = {mxCalloc(leaves.count + 1, sizeof *list.items), leaves.count};
  for (size_t i = 0; i < list.count; i++) {
    char label[96];
    if (list.count == 1)
      snprintf(label, sizeof label, "the %s", what);
    else
      snprintf(label, sizeof label, "%s %llu of %llu", what, i + 1ULL, (unsigned long long)list.count);
    list.items[i] = to_text(leaves.items[i], label);
  }
  return list;
}

TextList to_key_list(const mxArray *value) {
  TextList keys = to_text_list(value, "key");
  for (size_t i = 0; i < keys.count; i++) {
    if (keys.items[i][0] != '\0')
      continue;
    if (keys.count == 1)
      fail(GPUFERRY_INVALID_ARGUMENT, "the key is empty");
    fail(GPUFERRY_INVALID_ARGUMENT,
         "key %llu of %llu is empty or missing, as when an iteration didn't run or a worker set no value. "
         "To do without it, pass only the other keys",
         i + 1ULL, (unsigned long long)keys.count);
  }
  return keys;
}

TextList to_key_list_without_gaps(const mxArray *value) {
  TextList all = to_text_list(value, "key");
  TextList keys = {all.items, 0};
  for (size_t i = 0; i < all.count; i++)
    if (all.items[i][0] != '\0')
      keys.items[keys.count++] = all.items[i];
  return keys;
}

const char *to_one_key(const mxArray *value) {
  TextList keys = to_key_list(value);
  if (keys.count != 1)
    fail(GPUFERRY_INVALID_ARGUMENT, "it takes one key, not %llu", (unsigned long long)keys.count);
  return keys.items[0];
}
