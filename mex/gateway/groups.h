/* The methods of gpuferry.Group that pass values.
 *
 *   gateway('groupCall', owner, method, inputs...)
 *   gateway('groupRefuse', owner, identifier, cause)    after each error: tells the other ranks, if they wait
 *
 * The second output of a call is a message's source, or true if the result must be kept. */
#ifndef GPUFERRY_GATEWAY_GROUPS_H
#define GPUFERRY_GATEWAY_GROUPS_H

#include "call.h"

BEGIN_HIDDEN

void run_group_call(Call *call);
void run_group_refuse(Call *call);

END_HIDDEN

#endif
