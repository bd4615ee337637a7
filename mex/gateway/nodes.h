/* A tree that the library described, copied to memory that lasts for this call. M code that runs in mid-call
 * can then close the handle, and the copy stays. */
#ifndef GPUFERRY_GATEWAY_NODES_H
#define GPUFERRY_GATEWAY_NODES_H

#include "paths.h"

BEGIN_HIDDEN

/* Numbered as in the tree, so the root is first and each comes after its parent. */
typedef struct Nodes {
  Node *items;
  size_t count;
} Nodes;

/* Takes over the handle, if the description is of a tree. Call it before anything that can jump. */
void own_description(const gpuferry_array *described);
/* NULL once it is closed. */
gpuferry_tree *described_tree(void);
Nodes copy_described_nodes(void);
/* The size in MATLAB of a list, or of a sparse array. Gives the number of dimensions. */
mwSize dimensions_of(const Node *node, mwSize *dims);

END_HIDDEN

#endif
