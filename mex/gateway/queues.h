/* The commands that make, fill and close queues. A take is a read, so it is in fetch.h. */
#ifndef GPUFERRY_GATEWAY_QUEUES_H
#define GPUFERRY_GATEWAY_QUEUES_H

#include "call.h"

BEGIN_HIDDEN

void run_new_queue(Call *call);
void run_put(Call *call);
void run_close_queue(Call *call);

END_HIDDEN

#endif
