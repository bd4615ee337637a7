/* The options of folds: 'Weights', 'Weight', 'Type', 'At' and 'Size'. */
#ifndef GPUFERRY_GATEWAY_FOLDS_H
#define GPUFERRY_GATEWAY_FOLDS_H

#include "call.h"

BEGIN_HIDDEN

void set_weights(Call *call, const mxArray *value);
void set_weight(Call *call, const mxArray *value);
void set_type(Call *call, const mxArray *value);
/* From the call's 'At' and 'Size', if it has them. */
void set_tiles(Call *call, size_t key_count);

END_HIDDEN

#endif
