/* What describe and list say of an array or a tree. */
#ifndef GPUFERRY_GATEWAY_OUTLINE_H
#define GPUFERRY_GATEWAY_OUTLINE_H

#include "common.h"

BEGIN_HIDDEN

/* What `size` would say of the imported array. */
mxArray *size_of(const gpuferry_array *array);
/* describe's struct. It takes over a tree's handle. */
mxArray *facts_of(const gpuferry_array *described, const char *ticket);

END_HIDDEN

#endif
