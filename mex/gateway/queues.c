#include "queues.h"

#include "errors.h"
#include "lists.h"
#include "numbers.h"
#include "spaces.h"
#include "take.h"
#include "waits.h"

/* 0 for none. */
static uint64_t to_capacity(const mxArray *value) {
  double capacity = value ? to_number(value) : mxGetInf();
  if (capacity == mxGetInf())
    return 0;
  if (!is_count(capacity) || capacity < 1)
    fail(GPUFERRY_INVALID_ARGUMENT, "'Capacity' must be a whole number of values, from 1 to Inf");
  return (uint64_t)capacity;
}

void run_new_queue(Call *call) {
  uint64_t capacity = to_capacity(call->capacity);
  gpuferry_ticket ticket;
  if (check_handover(
          call, gpuferry_new_queue(space_of(call), call->name, capacity, waiting_options(call), &ticket)))
    call->outputs[0] = mxCreateString(ticket.text);
}

/* A put that is pending has put nothing, so it can start over. */
void run_put(Call *call) {
  const char *key = to_one_key(call->arguments[0]);
  if (!call->has_timeout)
    call->timeout_seconds = mxGetInf();
  gpuferry_array source;
  if (take_value(call, call->arguments[1], &source))
    check_wait(call, gpuferry_put(space_of(call), key, &source, waiting_options(call)));
}

void run_close_queue(Call *call) {
  const char *key = to_one_key(call->arguments[0]);
  check_wait(call, gpuferry_close_queue(space_of(call), key, waiting_options(call)));
}
