#include "kinds.h"

#include <stdio.h>
#include <string.h>

#include "errors.h"

static const size_t NO_NODE = SIZE_MAX;

static gpuferry_node node_of(const gpuferry_array *value, size_t number) {
  gpuferry_node node = {.kind = GPUFERRY_NODE_ARRAY, .array = *value};
  if (value->type == GPUFERRY_TREE)
    check(gpuferry_tree_node(value->data, number, &node));
  return node;
}

static bool has_kind(const gpuferry_node *node) {
  const gpuferry_array *array = &node->array;
  return node->kind == GPUFERRY_NODE_ARRAY &&
         (array->device != GPUFERRY_HOST || array->shape[0] != 0 || array->shape[1] != 0);
}

static bool have_same_key(const gpuferry_node *a, const gpuferry_node *b) {
  if (!a->name || !b->name)
    return a->name == b->name && a->index == b->index;
  return a->name_bytes == b->name_bytes && memcmp(a->name, b->name, a->name_bytes) == 0;
}

/* The child of `parent` in the caller's own value with the key of `node`. It mostly has the same number. */
static size_t counterpart(const gpuferry_array *own, size_t parent, const gpuferry_node *node,
                          size_t number) {
  if (parent == NO_NODE || own->type != GPUFERRY_TREE)
    return NO_NODE;
  if (number < gpuferry_tree_count(own->data)) {
    gpuferry_node guess = node_of(own, number);
    if (guess.parent == parent && have_same_key(&guess, node))
      return number;
  }
  char digits[24];
  snprintf(digits, sizeof digits, "%lld", (long long)node->index);
  size_t found = NO_NODE;
  gpuferry_status status = gpuferry_tree_find(own->data, parent, node->name ? node->name : digits, &found);
  return status == GPUFERRY_OK ? found : NO_NODE;
}

void follow_kind(gpuferry_array *like, const gpuferry_array *own) {
  if (like->type != GPUFERRY_TREE) {
    gpuferry_node root = node_of(own, 0);
    like->device = has_kind(&root) ? root.array.device : like->device;
    return;
  }
  size_t count = gpuferry_tree_count(like->data);
  size_t *counterparts = mxCalloc(count, sizeof *counterparts);
  like->device = GPUFERRY_HOST;
  for (size_t i = 0; i < count; i++) {
    gpuferry_node node = node_of(like, i);
    counterparts[i] = i == 0 ? 0 : counterpart(own, counterparts[node.parent], &node, i);
    if (node.kind != GPUFERRY_NODE_ARRAY)
      continue;
    gpuferry_node model = counterparts[i] == NO_NODE ? node : node_of(own, counterparts[i]);
    if (has_kind(&model) && model.array.device != node.array.device) {
      node.array.device = model.array.device;
      check(gpuferry_tree_set_array(like->data, i, &node.array));
    }
    if (node.array.device != GPUFERRY_HOST)
      like->device = node.array.device;
  }
  mxFree(counterparts);
}
