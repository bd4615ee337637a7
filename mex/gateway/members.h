/* The groups that this process is in. A gpuferry.Group knows its own by an owner's id, which it has before it
 * joins. So Ctrl-C can't leave a membership that nothing will end. */
#ifndef GPUFERRY_GATEWAY_MEMBERS_H
#define GPUFERRY_GATEWAY_MEMBERS_H

#include "call.h"

BEGIN_HIDDEN

/* M code that calls gpuferry can free it. */
typedef struct Member {
  struct Member *next;
  uint64_t owner;
  gpuferry_group *group;
  double timeout_seconds;
  /* It outlasts an entry, since the call that it came from must not be made twice. */
  gpuferry_delivery *delivery;
  uint64_t delivery_call_id;
  int32_t sender;
  /* A collective whose first entry came back pending, until its second. */
  uint64_t unresumed_call_id;
  /* An error now would come before the other ranks had heard of this one's collective. */
  bool owes_collective;
  double owed_timeout_seconds;
} Member;

/* That of the call's first argument, or NULL. */
Member *find_member(Call *call);
/* The same, but it fails if there is none. It gives the call the group's timeout, unless it has its own. */
Member *member_of(Call *call);
void close_delivery(Member *member);
/* Cancels another collective that Ctrl-C left before M code had arranged to end it. */
void give_up_unresumed(Member *member, const Call *call);

void run_join_group(Call *call);
void run_shrink_group(Call *call);
/* It does nothing unless the id is the owner of one. */
void leave_group(uint64_t owner);
void leave_groups(void);

END_HIDDEN

#endif
