/* importArray's 'Path' and 'Part', counted from 1, as the library's path and slices. */
#ifndef GPUFERRY_GATEWAY_SELECTION_H
#define GPUFERRY_GATEWAY_SELECTION_H

#include "call.h"

BEGIN_HIDDEN

/* Puts them in the call's options. Some need a look at the export first: false means that this is pending. */
bool select_branch_and_part(Call *call, const char *key);

END_HIDDEN

#endif
