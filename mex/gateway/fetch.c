#include "fetch.h"

#include "cleanup.h"
#include "errors.h"
#include "folds.h"
#include "give.h"
#include "gpu.h"
#include "lists.h"
#include "numbers.h"
#include "operations.h"
#include "selection.h"
#include "spaces.h"
#include "waits.h"

/* It holds the sources, or keeps a total sealed. Closing it with no commit leaves the space as it was. */
static gpuferry_prepared *prepared;

static void close_prepared(void) {
  gpuferry_prepared_close(prepared);
  prepared = NULL;
}

/* M code that ran in mid-call and called gpuferry has closed the read, which then starts over. */
static bool was_closed(Call *call) {
  call->is_pending = prepared == NULL;
  return call->is_pending;
}

typedef enum { ARRAY_ONLY, WITH_TICKET, WITH_COUNT, FROM_QUEUE } Outputs;

/* Takes the status of preparing. The commit comes last, so a failure of any step releases nothing. */
static void deliver(Call *call, gpuferry_status status, Outputs outputs) {
  defer(close_prepared);
  if (!check_wait(call, status))
    return;
  gpuferry_array like = {0};
  gpuferry_ticket ticket;
  uint64_t count = 0;
  check(gpuferry_prepared_describe(prepared, &like, outputs == WITH_TICKET ? &ticket : NULL, &count));
  own_description(&like);
  if (call->slice.is_given && like.type == GPUFERRY_TREE)
    fail(GPUFERRY_MISMATCH, "'Slice' is for plain arrays, and this is a tree. Use 'Path' and 'Part'");
  bool wants_gpu =
      call->location == LOCATION_AUTO ? like.device != GPUFERRY_HOST : call->location == LOCATION_GPU;
  if ((outputs == WITH_COUNT || outputs == FROM_QUEUE) && wants_gpu && !gpu_is_quick_to_ask()) {
    /* A sealed total would keep its adders waiting meanwhile, and a queue's value its other takers. */
    close_prepared();
    (void)gpu_obstacle();
    call->is_pending = true;
    return;
  }
  Ranges ranges = {NULL, 0};
  if (call->slice.is_given)
    ranges = cut_slice(call->slice, &like);
  else
    like.order = GPUFERRY_COLUMN_MAJOR;

  Gift result = allocate_value(&like, call->location);
  if (was_closed(call))
    return;
  const gpuferry_options *options = waiting_options(call);
  status = call->slice.is_given
               ? gpuferry_prepared_fill_ranges(prepared, ranges.items, ranges.count, &result.target, options)
               : gpuferry_prepared_fill(prepared, &result.target, options);
  if (!check_wait(call, status))
    return;

  call->outputs[0] = finish_value(&result);
  if (outputs == WITH_TICKET)
    call->outputs[1] = mxCreateString(ticket.text);
  else if (outputs == WITH_COUNT)
    call->outputs[1] = mxCreateDoubleScalar((double)count);
  if (outputs == WITH_COUNT || (call->options.flags & GPUFERRY_RELEASE))
    look_for_ctrl_c(call);
  else if (outputs == FROM_QUEUE)
    always_look_for_ctrl_c(call);
  if (!was_closed(call))
    check(gpuferry_prepared_commit(prepared));
}

void run_import(Call *call) {
  TextList keys = to_key_list(call->arguments[0]);
  if (keys.count != 1)
    fail(GPUFERRY_INVALID_ARGUMENT,
         "it takes one key, not %llu. Combine several with gpuferry.sum or gpuferry.cat",
         (unsigned long long)keys.count);
  if (!select_branch_and_part(call, keys.items[0]))
    return;
  deliver(call, gpuferry_prepare_read(space_of(call), keys.items[0], waiting_options(call), &prepared),
          WITH_TICKET);
}

static TextList to_keys(const mxArray *value) {
  TextList keys = to_key_list(value);
  if (keys.count == 0)
    fail(GPUFERRY_INVALID_ARGUMENT, "there are no keys. Pass at least one");
  return keys;
}

/* With no operation, it is a sum. */
static void reduce(Call *call, const mxArray *operation, const mxArray *value) {
  TextList keys = to_keys(value);
  set_tiles(call, keys.count);
  int32_t op = GPUFERRY_SUM;
  if (operation && !take_operations(call, operation, &op))
    return;
  deliver(
      call,
      gpuferry_prepare_reduce(space_of(call), op, keys.items, keys.count, waiting_options(call), &prepared),
      ARRAY_ONLY);
}

void run_sum(Call *call) { reduce(call, NULL, call->arguments[0]); }

void run_reduce(Call *call) { reduce(call, call->arguments[0], call->arguments[1]); }

void run_cat(Call *call) {
  double dim = to_number(call->arguments[0]);
  if (dim > MAX_DIMENSIONS)
    fail(GPUFERRY_LIMIT, "dim is %g, and the limit is %d", dim, MAX_DIMENSIONS);
  if (!(dim >= 1) || dim != (int32_t)dim)
    fail(GPUFERRY_INVALID_ARGUMENT, "dim must be a positive integer. Call gpuferry.cat(dim, keys)");
  int32_t axis = (int32_t)dim - 1;
  TextList keys = to_keys(call->arguments[1]);
  deliver(
      call,
      gpuferry_prepare_concat(space_of(call), axis, keys.items, keys.count, waiting_options(call), &prepared),
      ARRAY_ONLY);
}

void run_collect(Call *call) {
  const char *key = to_one_key(call->arguments[0]);
  uint64_t expected = to_expected_count(call->optional);
  deliver(call, gpuferry_prepare_collect(space_of(call), key, expected, waiting_options(call), &prepared),
          WITH_COUNT);
}

void run_take(Call *call) {
  const char *key = to_one_key(call->arguments[0]);
  if (!call->has_timeout)
    call->timeout_seconds = mxGetInf();
  deliver(call, gpuferry_prepare_take(space_of(call), key, waiting_options(call), &prepared), FROM_QUEUE);
}
