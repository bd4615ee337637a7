#include "nodes.h"

#include <string.h>

#include "cleanup.h"
#include "errors.h"

static gpuferry_tree *tree;

static void close_description(void) {
  gpuferry_tree_close(tree);
  tree = NULL;
}

void own_description(const gpuferry_array *described) {
  close_description();
  if (described->type != GPUFERRY_TREE)
    return;
  tree = described->data;
  defer(close_description);
}

gpuferry_tree *described_tree(void) { return tree; }

static Utf8 copy_text(const char *bytes, size_t length) {
  if (length == 0)
    return (Utf8){bytes ? "" : NULL, 0};
  return (Utf8){memcpy(mxMalloc(length + 1), bytes, length + 1), length};
}

static Node copy_node(const gpuferry_node *given) {
  Node node = {.child_count = given->child_count,
               .kind = given->kind,
               .name = copy_text(given->name, given->name_bytes),
               .index = given->index,
               .class_name = copy_text(given->class_name, strlen(given->class_name)).bytes,
               .text = copy_text(given->text, given->text_bytes)};
  if (node.kind != GPUFERRY_NODE_MAP && node.kind != GPUFERRY_NODE_TEXT && node.kind != GPUFERRY_NODE_NOTHING)
    node.array = memcpy(mxMalloc(sizeof given->array), &given->array, sizeof given->array);
  return node;
}

Nodes copy_described_nodes(void) {
  Nodes nodes = {.count = gpuferry_tree_count(tree)};
  nodes.items = mxCalloc(nodes.count, sizeof *nodes.items);
  for (size_t i = 0; i < nodes.count; i++) {
    gpuferry_node given;
    check(gpuferry_tree_node(tree, i, &given));
    nodes.items[i] = copy_node(&given);
    nodes.items[i].parent = i > 0 ? &nodes.items[given.parent] : NULL;
  }
  for (size_t i = nodes.count; i-- > 1;) {
    Node *node = &nodes.items[i];
    node->next = node->parent->first_child;
    node->parent->first_child = node;
  }
  return nodes;
}

mwSize dimensions_of(const Node *node, mwSize *dims) {
  const gpuferry_array *array = node->array;
  dims[0] = 1;
  dims[1] = node->kind == GPUFERRY_NODE_LIST ? (mwSize)node->child_count : 1;
  if (node->kind == GPUFERRY_NODE_LIST && array->ndim < 2)
    return 2;
  for (int32_t i = 0; i < array->ndim; i++)
    dims[i] = (mwSize)array->shape[i];
  return array->ndim < 2 ? 2 : (mwSize)array->ndim;
}
