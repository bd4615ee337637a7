// Builds a tree, exports it, and reduces it into itself.
#include <gpuferry.h>
#include <stdio.h>

int main(void) {
  float grad[2] = {1, 8};
  const gpuferry_node root = {.kind = GPUFERRY_NODE_MAP};
  const gpuferry_node leaf = {
      .kind = GPUFERRY_NODE_ARRAY,
      .parent = 0,
      .name = "grad",
      .array = {.data = grad, .device = GPUFERRY_HOST, .type = GPUFERRY_F32, .ndim = 1, .shape = {2}}};
  gpuferry_space *space = NULL;
  gpuferry_tree *tree = NULL;
  if (gpuferry_open(NULL, &space) || gpuferry_tree_open(&tree) || gpuferry_tree_add(tree, &root, NULL) ||
      gpuferry_tree_add(tree, &leaf, NULL))
    return puts(gpuferry_last_error()), 1;

  const gpuferry_array value = {.data = tree, .type = GPUFERRY_TREE};
  const gpuferry_options release = {.struct_size = sizeof release, .flags = GPUFERRY_RELEASE};
  const char *keys[] = {"result", "result"};
  if (gpuferry_export(space, "result", &value, NULL, NULL) ||
      gpuferry_reduce(space, GPUFERRY_SUM, keys, 2, &value, &release))
    return puts(gpuferry_last_error()), 1;
  printf("%g %g\n", grad[0], grad[1]); // prints: 2 16

  gpuferry_tree_close(tree);
  gpuferry_close(space);
  return 0;
}
