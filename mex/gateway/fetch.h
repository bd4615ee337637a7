/* The commands that return a value: prepare the read, allocate the result, fill it, and commit. */
#ifndef GPUFERRY_GATEWAY_FETCH_H
#define GPUFERRY_GATEWAY_FETCH_H

#include "call.h"

BEGIN_HIDDEN

void run_import(Call *call);
void run_sum(Call *call);
void run_reduce(Call *call);
void run_cat(Call *call);
void run_collect(Call *call);
void run_take(Call *call);

END_HIDDEN

#endif
