/* export_foreign_tree NAME model|half|cube|twice exports a tree as another language would: with numbers,
 * nothing, lists with no shape, integer keys, row-major arrays, and classes that MATLAB doesn't write. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpuferry.h"

static gpuferry_tree *tree;

static void check(gpuferry_status status) {
  if (status != GPUFERRY_OK) {
    fprintf(stderr, "%s\n", gpuferry_last_error());
    exit(status);
  }
}

static size_t add(gpuferry_node node) {
  size_t number = 0;
  check(gpuferry_tree_add(tree, &node, &number));
  return number;
}

static size_t container(size_t parent, const char *name, int32_t kind, const char *class_name) {
  return add((gpuferry_node){.kind = kind, .parent = parent, .name = name, .class_name = class_name});
}

static void text(size_t parent, const char *name, int64_t index, const char *letters) {
  add((gpuferry_node){
      .kind = GPUFERRY_NODE_TEXT, .parent = parent, .name = name, .index = index, .text = letters});
}

/* With no rows it is a number, and with no columns a vector. */
static void array(size_t parent, const char *name, int32_t type, void *data, int64_t rows, int64_t columns) {
  gpuferry_array given = {.data = data,
                          .device = GPUFERRY_HOST,
                          .type = type,
                          .order = GPUFERRY_ROW_MAJOR,
                          .ndim = (rows > 0) + (columns > 0),
                          .shape = {rows, columns}};
  add((gpuferry_node){.kind = rows > 0 ? GPUFERRY_NODE_ARRAY : GPUFERRY_NODE_NUMBER,
                      .parent = parent,
                      .name = name,
                      .array = given});
}

static float digits[] = {11, 12, 13, 21, 22, 23};
static int64_t indices[] = {0, 1, 2, 0, 0, 0}, integers[] = {7, (INT64_C(1) << 53) + 1};

static void sparse(int32_t ndim) {
  size_t node = add((gpuferry_node){.kind = GPUFERRY_NODE_SPARSE,
                                    .name = "links",
                                    .class_name = "scipy:csr_array",
                                    .array = {.ndim = ndim, .shape = {2, 3, 4}}});
  array(node, "indices", GPUFERRY_I64, indices, ndim, 2);
  array(node, "values", GPUFERRY_F32, digits, 2, 0);
}

static void model(void) {
  static double rate = 0.5;
  static uint8_t yes = 1;
  array(0, "w", GPUFERRY_F32, digits, 2, 3);
  array(0, "b", GPUFERRY_F32, digits, 3, 0);
  array(0, "epoch", GPUFERRY_I64, &integers[0], 0, 0);
  array(0, "seed", GPUFERRY_I64, &integers[1], 0, 0);
  size_t node = container(0, "pair", GPUFERRY_NODE_LIST, "tuple");
  array(node, NULL, GPUFERRY_F64, &rate, 0, 0);
  array(node, NULL, GPUFERRY_BOOL, &yes, 0, 0);
  container(0, "none", GPUFERRY_NODE_NOTHING, NULL);
  container(0, "empty", GPUFERRY_NODE_LIST, NULL);
  text(container(0, "state", GPUFERRY_NODE_MAP, NULL), "fc.bias", 0, "b");
  text(container(0, "labels", GPUFERRY_NODE_MAP, NULL), NULL, 0, "cat");
  text(container(0, "odd", GPUFERRY_NODE_LIST, "matlab:struct"), NULL, 0, "no struct");
  text(container(0, "newer", GPUFERRY_NODE_LIST, "matlab:error('evaluated')"), NULL, 0, "x");
  sparse(2);
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  check(gpuferry_tree_open(&tree));
  container(0, NULL, GPUFERRY_NODE_MAP, "OrderedDict");
  if (strcmp(argv[2], "model") == 0) {
    model();
  } else if (strcmp(argv[2], "half") == 0) {
    array(0, "w", GPUFERRY_F32, digits, 2, 3);
    array(container(0, "layers", GPUFERRY_NODE_LIST, NULL), NULL, GPUFERRY_F16, digits, 2, 0);
  } else if (strcmp(argv[2], "cube") == 0) {
    sparse(3);
  } else {
    text(0, "1", 0, "by name");
    text(0, NULL, 1, "by number");
  }
  gpuferry_space *space = NULL;
  check(gpuferry_open(NULL, &space));
  check(gpuferry_export(space, argv[1], &(gpuferry_array){.data = tree, .type = GPUFERRY_TREE}, NULL, NULL));
  gpuferry_close(space);
  gpuferry_tree_close(tree);
  return 0;
}
