#include "members.h"

#include <stdlib.h>

#include "errors.h"
#include "numbers.h"
#include "spaces.h"
#include "text.h"
#include "waits.h"

static Member *members;

static Member **link_to(uint64_t owner) {
  Member **link = &members;
  while (*link && (*link)->owner != owner)
    link = &(*link)->next;
  return link;
}

Member *find_member(Call *call) {
  call->owner = to_owner(call->arguments[0]);
  return *link_to(call->owner);
}

Member *member_of(Call *call) {
  Member *member = find_member(call);
  if (!member)
    fail(GPUFERRY_INVALID_ARGUMENT,
         "this Group is in no group: it was deleted, or is a copy from another process or a file. Each "
         "process joins with its own call of gpuferry.Group");
  if (!call->has_timeout)
    call->timeout_seconds = member->timeout_seconds;
  return member;
}

void close_delivery(Member *member) {
  gpuferry_delivery_close(member->delivery);
  member->delivery = NULL;
  member->delivery_call_id = 0;
}

void give_up_unresumed(Member *member, const Call *call) {
  if (member->unresumed_call_id != call->id)
    end_wait(member->unresumed_call_id);
  member->unresumed_call_id = 0;
}

void leave_group(uint64_t owner) {
  Member **link = link_to(owner);
  Member *leaving = *link;
  if (!leaving)
    return;
  *link = leaving->next;
  close_delivery(leaving);
  gpuferry_group_close(leaving->group);
  free(leaving);
}

void leave_groups(void) {
  while (members)
    leave_group(members->owner);
}

/* Gives [index size]. */
static void admit(Call *call, uint64_t owner, gpuferry_group *group, double timeout_seconds) {
  Member *added = malloc(sizeof *added);
  if (!added) {
    gpuferry_group_close(group);
    fail(GPUFERRY_OUT_OF_MEMORY, "there is no memory left to join the group");
  }
  *added = (Member){.next = members, .owner = owner, .group = group, .timeout_seconds = timeout_seconds};
  members = added;
  call->outputs[0] = mxCreateDoubleMatrix(1, 2, mxREAL);
  double *place = mxGetData(call->outputs[0]);
  place[0] = gpuferry_group_rank(group) + 1;
  place[1] = gpuferry_group_size(group);
}

/* The group could form while a first entry was being cancelled, so a meeting begins in the second. */
static bool lacks_id(Call *call) {
  call->is_pending = call->id == 0;
  return call->is_pending;
}

static const gpuferry_options *meeting_options(Call *call) {
  waiting_options(call);
  call->options.timeout_ms = timeout_ms_of(call); /* the first entry used none of it */
  call->options.flags = GPUFERRY_RANKS_FROM_1;
  return &call->options;
}

void run_join_group(Call *call) {
  const char *name = to_text(call->arguments[1], "the group's name");
  double index = to_number(call->arguments[2]), size = to_number(call->arguments[3]);
  if (!is_count(size) || size < 1 || size > INT32_MAX)
    fail(GPUFERRY_INVALID_ARGUMENT, "the size must be a whole number of processes, such as spmdSize");
  if (!is_count(index) || index < 1 || index > size)
    fail(GPUFERRY_INVALID_ARGUMENT, "the index must be a whole number from 1 to %.0f, such as spmdIndex",
         size);
  if (lacks_id(call))
    return;
  if (!call->has_timeout)
    call->timeout_seconds = mxGetInf();
  uint64_t owner = to_owner(call->arguments[0]);
  gpuferry_group *group = NULL;
  if (check_wait(call, gpuferry_group_join(space_of(call), name, (int32_t)index - 1, (int32_t)size,
                                           meeting_options(call), &group)))
    admit(call, owner, group, call->timeout_seconds);
}

void run_shrink_group(Call *call) {
  uint64_t owner = to_owner(call->arguments[1]);
  Member *member = member_of(call);
  if (lacks_id(call))
    return;
  give_up_unresumed(member, call);
  close_delivery(member);
  gpuferry_group *group = NULL;
  if (check_wait(call, gpuferry_group_shrink(member->group, meeting_options(call), &group)))
    admit(call, owner, group, member->timeout_seconds);
}
