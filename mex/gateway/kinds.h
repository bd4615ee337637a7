/* A group's result is of the kind of the caller's own value: each array goes where the caller has the one of
 * the same path. Any other goes where a reader's would. [] is a placeholder, and has no kind. */
#ifndef GPUFERRY_GATEWAY_KINDS_H
#define GPUFERRY_GATEWAY_KINDS_H

#include "common.h"

BEGIN_HIDDEN

/* Changes the devices in a description. Either may be an array or a tree. */
void follow_kind(gpuferry_array *like, const gpuferry_array *own);

END_HIDDEN

#endif
