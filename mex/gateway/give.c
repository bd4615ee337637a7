#include "give.h"

#include <string.h>

#include "errors.h"
#include "interpreter.h"
#include "text.h"
#include "types.h"

static const Node *child_named(const Node *parent, const char *name) {
  const Node *child = parent->first_child;
  while (strcmp(child->name.bytes, name) != 0)
    child = child->next;
  return child;
}

static void check_sparse(const Node *node) {
  int32_t ndim = node->array->ndim;
  if (ndim < 1 || ndim > 2 || child_named(node, "indices")->array->shape[0] != ndim)
    fail(GPUFERRY_MISMATCH, "the sparse array is no sparse matrix or vector, which are all that MATLAB has. "
                            "Export it as a full array");
}

static Result *allocate_leaf(const Node *node, int32_t location, bool has_gpu) {
  gpuferry_array like = *node->array;
  like.order = GPUFERRY_COLUMN_MAJOR;
  bool wants_gpu = location == LOCATION_GPU || like.device != GPUFERRY_HOST;
  Result *result = mxMalloc(sizeof *result);
  *result = result_allocate(&like, has_gpu && wants_gpu && node->kind == GPUFERRY_NODE_ARRAY);
  return result;
}

Gift allocate_value(const gpuferry_array *like, int32_t location) {
  Gift gift = {.target = *like};
  if (like->type != GPUFERRY_TREE) {
    gift.array = result_allocate(like, belongs_on_gpu(location, like));
    gift.target = gift.array.target;
    return gift;
  }
  gift.nodes = copy_described_nodes();
  gift.results = mxCalloc(gift.nodes.count, sizeof(Result *));
  bool has_gpu = belongs_on_gpu(location, like);
  for (size_t i = 0; i < gift.nodes.count && described_tree(); i++) {
    const Node *node = &gift.nodes.items[i];
    blame(node);
    if (node->kind == GPUFERRY_NODE_SPARSE)
      check_sparse(node);
    if (node->kind != GPUFERRY_NODE_ARRAY && node->kind != GPUFERRY_NODE_NUMBER)
      continue;
    gift.results[i] = allocate_leaf(node, location, has_gpu);
    if (described_tree())
      check(gpuferry_tree_set_array(described_tree(), i, &gift.results[i]->target));
  }
  blame(NULL);
  return gift;
}

/* Python's int becomes a double where that is exact, since an int64 would round whatever it meets. */
static mxArray *usable_number(const Node *node) {
  const int64_t flintmax = INT64_C(1) << 53;
  if (node->array->type != GPUFERRY_I64)
    return node->value;
  int64_t number = *(const int64_t *)mxGetData(node->value);
  return number >= -flintmax && number <= flintmax ? mxCreateDoubleScalar((double)number) : node->value;
}

static mxArray *build(const Node *node);

static bool is_struct(const Node *node) {
  bool was_struct = has_class(node, STRUCT_CLASS);
  if (node->kind != GPUFERRY_NODE_MAP || (has_class(node, MATLAB_CLASS) && !was_struct))
    return false;
  for (const Node *child = node->first_child; child; child = child->next)
    if (!(was_struct ? child->name.bytes != NULL : is_field_name(child->name)))
      return false;
  return true;
}

static bool have_same_fields(const Node *a, const Node *b) {
  for (a = a->first_child, b = b->first_child; a && b; a = a->next, b = b->next)
    if (strcmp(a->name.bytes, b->name.bytes) != 0)
      return false;
  return a == b;
}

/* Another program can write any class, so the class alone isn't trusted. */
static bool is_struct_array(const Node *node) {
  bool fits = has_class(node, STRUCT_CLASS);
  for (const Node *item = node->first_child; item && fits; item = item->next)
    fits = is_struct(item) && have_same_fields(item, node->first_child);
  return fits;
}

/* The elements are `first` and those after it. */
static mxArray *build_structs(const Node *first, size_t count, mwSize ndim, const mwSize *dims) {
  const char **names = mxCalloc(first->child_count + 1, sizeof(const char *));
  int field = 0;
  for (const Node *child = first->first_child; child; child = child->next)
    names[field++] = child->name.bytes;
  mxArray *structs = mxCreateStructArray(ndim, dims, field, names);
  mxFree(names);
  const Node *item = first;
  for (size_t i = 0; i < count; i++, item = item->next) {
    field = 0;
    for (const Node *child = item->first_child; child; child = child->next)
      mxSetFieldByNumber(structs, (mwIndex)i, field++, build(child));
  }
  return structs;
}

static mxArray *build_empty_structs(const Node *node, mwSize ndim, const mwSize *dims) {
  size_t size = strlen(node->class_name) + 1;
  char *fields = memcpy(mxMalloc(size), node->class_name, size);
  const char **names = mxCalloc(size, sizeof(const char *));
  int count = 0;
  while ((fields = strchr(fields, '\n')) != NULL) {
    *fields++ = '\0';
    names[count++] = fields;
  }
  return mxCreateStructArray(ndim, dims, count, names);
}

static mxArray *build_cells(const Node *node, mwSize ndim, const mwSize *dims) {
  mxArray *cells = mxCreateCellArray(ndim, dims);
  mwIndex next = 0;
  for (const Node *child = node->first_child; child; child = child->next)
    mxSetCell(cells, next++, build(child));
  return cells;
}

static mxArray *wrap(const char *form, const Node *node, mxArray *content, mxArray *detail) {
  Utf8 class_name = {node->class_name, strlen(node->class_name)};
  mxArray *inputs[] = {mxCreateString(form), chars_of(class_name), content,
                       detail ? detail : mxCreateDoubleMatrix(0, 0, mxREAL)};
  mxArray *wrapped = NULL;
  mexCallMATLAB(1, &wrapped, (int)COUNT_OF(inputs), inputs, "gpuferry.internal.wrapValue");
  for (size_t i = 0; i < COUNT_OF(inputs); i++)
    mxDestroyArray(inputs[i]);
  return wrapped;
}

static mxArray *with_class(const Node *node, mxArray *plain) {
  return has_class(node, MATLAB_CLASS) ? wrap("plain", node, plain, NULL) : plain;
}

static mxArray *build_list(const Node *node) {
  mwSize dims[MAX_DIMENSIONS];
  mwSize ndim = dimensions_of(node, dims);
  if (!is_struct_array(node))
    return with_class(node, build_cells(node, ndim, dims));
  return node->first_child ? build_structs(node->first_child, node->child_count, ndim, dims)
                           : build_empty_structs(node, ndim, dims);
}

static mxArray *build_key(const Node *node) {
  if (node->name.bytes)
    return chars_of(node->name);
  mwSize dims[] = {1, 1};
  mxArray *key = mxCreateUninitNumericArray(2, dims, mxINT64_CLASS, mxREAL);
  *(int64_t *)mxGetData(key) = node->index;
  return key;
}

static mxArray *build_map(const Node *node) {
  mwSize dims[] = {1, 1};
  if (is_struct(node))
    return build_structs(node, 1, 2, dims);
  dims[1] = (mwSize)node->child_count;
  mxArray *keys = mxCreateCellArray(2, dims);
  mwIndex next = 0;
  for (const Node *child = node->first_child; child; child = child->next)
    mxSetCell(keys, next++, build_key(child));
  return wrap("map", node, build_cells(node, 2, dims), keys);
}

static mxArray *build_sparse(const Node *node) {
  mxArray *parts = mxCreateCellMatrix(1, 2);
  mxSetCell(parts, 0, child_named(node, "indices")->value);
  mxSetCell(parts, 1, child_named(node, "values")->value);
  mwSize dims[MAX_DIMENSIONS];
  return wrap("sparse", node, parts, size_row(dimensions_of(node, dims), dims));
}

static mxArray *build(const Node *node) {
  switch (node->kind) {
  case GPUFERRY_NODE_MAP:
    return build_map(node);
  case GPUFERRY_NODE_LIST:
    return build_list(node);
  case GPUFERRY_NODE_SPARSE:
    return build_sparse(node);
  case GPUFERRY_NODE_ARRAY:
    return with_class(node, node->value);
  case GPUFERRY_NODE_NUMBER:
    return usable_number(node);
  case GPUFERRY_NODE_TEXT:
    return with_class(node, chars_of(node->text));
  default:
    return with_class(node, mxCreateDoubleMatrix(0, 0, mxREAL));
  }
}

mxArray *finish_value(Gift *gift) {
  if (!gift->results)
    return result_finish(&gift->array);
  for (size_t i = gift->nodes.count; i-- > 0;) {
    if (!described_tree())
      return NULL;
    if (gift->results[i])
      gift->nodes.items[i].value = result_finish(gift->results[i]);
  }
  return build(gift->nodes.items);
}
