/* Operations, as words and as function handles. */
#ifndef GPUFERRY_GATEWAY_OPERATIONS_H
#define GPUFERRY_GATEWAY_OPERATIONS_H

#include "call.h"
#include "text.h"

BEGIN_HIDDEN

extern const Word OPERATION_WORDS[];
int32_t to_operation(const mxArray *value);
/* The same, or one for each branch, which go in the call's options and last as a value does that was taken.
 * False if the call has to start over. */
bool take_operations(Call *call, const mxArray *value, int32_t *op);

END_HIDDEN

#endif
