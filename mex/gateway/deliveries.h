/* Gives what a group's call delivered as MATLAB values. */
#ifndef GPUFERRY_GATEWAY_DELIVERIES_H
#define GPUFERRY_GATEWAY_DELIVERIES_H

#include "members.h"

BEGIN_HIDDEN

/* M code that runs in mid-call may call gpuferry. That frees all that is deferred, and may free the member.
 */
void watch_for_entries(void);
bool was_entered(void);

typedef struct Giving {
  const gpuferry_array *own; /* the caller's value, or NULL */
  bool is_list;              /* a cell array with each rank's value */
  bool may_return_early;
} Giving;

/* Sets the first output, and closes the delivery. If a copy may still be running, the second output is true,
 * and M code keeps the first until another call has succeeded. False if it has to be done again. */
bool give_delivery(Call *call, Member *member, Giving giving);

END_HIDDEN

#endif
