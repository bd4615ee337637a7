/* Gives a result as a MATLAB value, in two steps with the library's fill between them. Structs, cells, text
 * and arrays are built here, and wrapValue.m makes every other class from those. */
#ifndef GPUFERRY_GATEWAY_GIVE_H
#define GPUFERRY_GATEWAY_GIVE_H

#include "arrays.h"
#include "nodes.h"

BEGIN_HIDDEN

typedef struct Gift {
  gpuferry_array target; /* for the library to fill: an array or a tree */
  Result array;          /* if it is no tree */
  Nodes nodes;
  Result **results; /* by node, for arrays and numbers */
} Gift;

/* `like` is what the library described, and has been through own_description.
 * M code that calls gpuferry can run in either step, and closes all that is deferred. So after each, check
 * that the read is still open, and start over if it isn't. */
Gift allocate_value(const gpuferry_array *like, int32_t location);
mxArray *finish_value(Gift *gift);

END_HIDDEN

#endif
