#include "keys.h"

#include "errors.h"
#include "lists.h"
#include "operations.h"
#include "spaces.h"
#include "take.h"
#include "text.h"
#include "waits.h"

void run_export(Call *call) {
  gpuferry_array source;
  gpuferry_ticket ticket;
  if (take_value(call, call->arguments[0], &source) &&
      check_handover(call,
                     gpuferry_export(space_of(call), call->name, &source, waiting_options(call), &ticket)))
    call->outputs[0] = mxCreateString(ticket.text);
}

void run_new_total(Call *call) {
  int32_t op = GPUFERRY_SUM;
  gpuferry_ticket ticket;
  if (call->optional && !take_operations(call, call->optional, &op))
    return;
  if (check_handover(call,
                     gpuferry_new_total(space_of(call), call->name, op, waiting_options(call), &ticket)))
    call->outputs[0] = mxCreateString(ticket.text);
}

void run_accumulate(Call *call) {
  const char *key = to_one_key(call->arguments[0]);
  gpuferry_array source;
  if (!take_value(call, call->arguments[1], &source))
    return;
  call->options.flags = GPUFERRY_ANY_ORDER | GPUFERRY_TREES; /* the total has its own arithmetic */
  check_handover(call, gpuferry_accumulate(space_of(call), key, &source, waiting_options(call)));
}

/* One bad key doesn't keep the others' memory alive: all are tried, and the last failure is raised. */
void run_release(Call *call) {
  TextList keys = to_key_list_without_gaps(call->arguments[0]);
  if (keys.count > 0 && space_has_ended(call)) /* and they with it */
    return;
  Progress *progress = &call->progress;
  while (progress->done < keys.count) {
    gpuferry_status status =
        gpuferry_release_with(space_of(call), keys.items[progress->done], waiting_options(call));
    if (status == GPUFERRY_PENDING) {
      check_handover(call, status);
      return;
    }
    progress->done++;
    if (status != GPUFERRY_OK)
      progress->failed = progress->done;
  }
  if (progress->failed > 0 &&
      progress->failed <= keys.count) /* again, since later calls need not have kept its message */
    check(gpuferry_release(space_of(call), keys.items[progress->failed - 1]));
}

void run_clear(Call *call) {
  const char *prefix = call->optional ? to_prefix(call->optional) : NULL;
  size_t count = 0;
  if (check_wait(call, gpuferry_clear(space_of(call), prefix, waiting_options(call), &count)))
    call->outputs[0] = mxCreateDoubleScalar((double)count);
}
