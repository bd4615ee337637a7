#include "take.h"

#include <string.h>

#include "arrays.h"
#include "cleanup.h"
#include "errors.h"
#include "interpreter.h"
#include "text.h"
#include "types.h"

/* The library's limits, checked here too for values that would take long just to look at. */
enum { MAX_LEAVES = 100000, MAX_TEXT_MIB = 64 };

/* NULL in the middle of a walk if M code has called gpuferry. The walk then ends. */
static gpuferry_tree *tree;

static void close_tree(void) {
  gpuferry_tree_close(tree);
  tree = NULL;
}

/* A node that is being added. The library refuses one that is too deep, which bounds the recursion. */
typedef struct Step {
  Node node;
  size_t number, parent_number;
  WordOf word_of;
} Step;

static void take(Step *step, const mxArray *value);

static void add(Step *step, int32_t kind, const gpuferry_array *array) {
  Node *node = &step->node;
  node->kind = kind;
  gpuferry_node added = {.kind = kind,
                         .parent = step->parent_number,
                         .name = node->name.bytes,
                         .name_bytes = node->name.length,
                         .index = node->index,
                         .class_name = node->class_name,
                         .text = node->text.bytes,
                         .text_bytes = node->text.length};
  if (array)
    added.array = *array;
  if (tree)
    check(gpuferry_tree_add(tree, &added, &step->number));
}

static Step child_of(Step *parent, Utf8 name, int64_t index) {
  return (Step){.node = {.parent = &parent->node, .name = name, .index = index, .class_name = ""},
                .parent_number = parent->number,
                .word_of = parent->word_of};
}

static Utf8 c_text(const char *text) { return (Utf8){text, strlen(text)}; }

static const Utf8 NO_NAME = {NULL, 0};

static size_t add_list(Step *step, const mxArray *value) {
  size_t count = mxGetNumberOfElements(value);
  if (count > MAX_LEAVES)
    fail(GPUFERRY_LIMIT,
         "the tree has over %d leaves, which is the limit. Put many small values in one array", MAX_LEAVES);
  gpuferry_array shape =
      array_like(mxDOUBLE_CLASS, false, mxGetNumberOfDimensions(value), mxGetDimensions(value));
  add(step, GPUFERRY_NODE_LIST, &shape);
  return count;
}

static void take_cells(Step *step, const mxArray *cells) {
  for (size_t i = 0, count = add_list(step, cells); i < count && tree; i++) {
    Step item = child_of(step, NO_NAME, (int64_t)i);
    take(&item, mxGetCell(cells, (mwIndex)i));
  }
}

static void take_fields(Step *step, const mxArray *value, size_t element) {
  int count = mxGetNumberOfFields(value);
  for (int i = 0; i < count; i++)
    if (!is_field_name(c_text(mxGetFieldNameByNumber(value, i))))
      step->node.class_name = STRUCT_CLASS;
  add(step, GPUFERRY_NODE_MAP, NULL);
  for (int i = 0; i < count && tree; i++) {
    Step field = child_of(step, c_text(mxGetFieldNameByNumber(value, i)), 0);
    take(&field, mxGetFieldByNumber(value, (mwIndex)element, i));
  }
}

/* An empty struct array has no element to carry its fields. */
static const char *class_with_fields(const mxArray *value) {
  size_t size = sizeof STRUCT_CLASS;
  for (int i = 0; i < mxGetNumberOfFields(value); i++)
    size += 1 + strlen(mxGetFieldNameByNumber(value, i));
  char *class_name = memcpy(mxCalloc(size, 1), STRUCT_CLASS, sizeof STRUCT_CLASS);
  char *end = class_name + strlen(class_name);
  for (int i = 0; i < mxGetNumberOfFields(value); i++) {
    Utf8 name = c_text(mxGetFieldNameByNumber(value, i));
    *end++ = '\n';
    end = (char *)memcpy(end, name.bytes, name.length) + name.length;
  }
  return class_name;
}

static void take_struct_array(Step *step, const mxArray *value) {
  step->node.class_name = mxGetNumberOfElements(value) == 0 ? class_with_fields(value) : STRUCT_CLASS;
  for (size_t i = 0, count = add_list(step, value); i < count && tree; i++) {
    Step item = child_of(step, NO_NAME, (int64_t)i);
    take_fields(&item, value, i);
  }
}

/* Each key is text, or an int64. */
static void take_entries(Step *step, const mxArray *keys, const mxArray *values) {
  add(step, GPUFERRY_NODE_MAP, NULL);
  for (size_t i = 0, count = mxGetNumberOfElements(keys); i < count && tree; i++) {
    const mxArray *key = mxGetCell(keys, (mwIndex)i);
    Step entry = mxIsChar(key) ? child_of(step, utf8_of(key), 0)
                               : child_of(step, NO_NAME, *(const int64_t *)mxGetData(key));
    take(&entry, mxGetCell(values, (mwIndex)i));
  }
}

static void take_sparse(Step *step, const mxArray *size, const mxArray *parts) {
  const double *extents = mxGetData(size);
  gpuferry_array array = {.ndim = 2, .shape = {(int64_t)extents[0], (int64_t)extents[1]}};
  add(step, GPUFERRY_NODE_SPARSE, &array);
  Step indices = child_of(step, c_text("indices"), 0), values = child_of(step, c_text("values"), 0);
  array = to_source(mxGetCell(parts, 0));
  add(&indices, GPUFERRY_NODE_ARRAY, &array);
  array = to_source(mxGetCell(parts, 1));
  array.shape[0] = (int64_t)element_count(&array);
  array.ndim = 1;
  add(&values, GPUFERRY_NODE_ARRAY, &array);
}

static void take_unwrapped(Step *step, const mxArray *value) {
  enum { FORM, CLASS, CONTENT, DETAIL, OUTPUT_COUNT };
  mxArray *input = (mxArray *)value, *outputs[OUTPUT_COUNT] = {NULL};
  mexCallMATLAB(OUTPUT_COUNT, outputs, 1, &input, "gpuferry.internal.unwrapValue");
  const char *form = utf8_of(outputs[FORM]).bytes;
  step->node.class_name = utf8_of(outputs[CLASS]).bytes;
  if (strcmp(form, "plain") == 0)
    take(step, outputs[CONTENT]);
  else if (strcmp(form, "map") == 0)
    take_entries(step, outputs[DETAIL], outputs[CONTENT]);
  else if (strcmp(form, "sparse") == 0)
    take_sparse(step, outputs[DETAIL], outputs[CONTENT]);
  else if (strcmp(form, "nothing") == 0)
    add(step, GPUFERRY_NODE_NOTHING, NULL);
  else
    fail(GPUFERRY_INVALID_ARGUMENT, "%s", utf8_of(outputs[DETAIL]).bytes);
}

/* A row with some letters, or ''. Other sizes need a class to say so. */
static bool is_plain_text(const mxArray *chars) {
  if (mxGetNumberOfElements(chars) > (size_t)MAX_TEXT_MIB << 20)
    fail(GPUFERRY_LIMIT, "the text has over %d MiB, which is the limit. Pass it as an array of uint8",
         MAX_TEXT_MIB);
  return mxGetNumberOfDimensions(chars) == 2 && mxGetM(chars) == (mxGetN(chars) > 0);
}

static void take_leaf(Step *step, const mxArray *value) {
  gpuferry_array array;
  if (step->word_of) {
    step->node.text = c_text(step->word_of(value));
    add(step, GPUFERRY_NODE_TEXT, NULL);
  } else if (try_source(value, &array)) {
    add(step, GPUFERRY_NODE_ARRAY, &array);
  } else if (mxIsChar(value) && is_plain_text(value)) {
    step->node.text = utf8_of(value);
    add(step, GPUFERRY_NODE_TEXT, NULL);
  } else {
    take_unwrapped(step, value);
  }
}

static void take(Step *step, const mxArray *value) {
  blame(&step->node);
  if (!value) /* an element that was never assigned */
    value = mxCreateDoubleMatrix(0, 0, mxREAL);
  if (mxIsCell(value))
    take_cells(step, value);
  else if (mxIsStruct(value) && mxGetNumberOfElements(value) == 1)
    take_fields(step, value, 0);
  else if (mxIsStruct(value))
    take_struct_array(step, value);
  else if (step->word_of && is_map(value))
    take_unwrapped(step, value);
  else
    take_leaf(step, value);
  blame(NULL);
}

static bool take_tree(Call *call, const mxArray *value, WordOf word_of) {
  close_tree();
  defer(close_tree);
  check(gpuferry_tree_open(&tree));
  Step root = {.node = {.class_name = ""}, .word_of = word_of};
  take(&root, value);
  call->is_pending = tree == NULL;
  return !call->is_pending;
}

bool take_value(Call *call, const mxArray *value, gpuferry_array *source) {
  if (!mxIsCell(value) && !mxIsStruct(value) && try_source(value, source))
    return true;
  bool is_taken = take_tree(call, value, NULL);
  *source = (gpuferry_array){.data = tree, .type = GPUFERRY_TREE};
  return is_taken;
}

bool take_words(Call *call, const mxArray *value, WordOf word_of, const void **words) {
  bool is_taken = take_tree(call, value, word_of);
  *words = tree;
  return is_taken;
}

gpuferry_tree *detach_taken_tree(void) {
  gpuferry_tree *taken = tree;
  tree = NULL;
  return taken;
}
