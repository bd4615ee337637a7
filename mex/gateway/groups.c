#include "groups.h"

#include <stdio.h>
#include <string.h>

#include "cleanup.h"
#include "deliveries.h"
#include "errors.h"
#include "operations.h"
#include "options.h"
#include "requests.h"
#include "take.h"
#include "waits.h"

/* The collectives come first. */
typedef enum {
  ALL_REDUCE,
  REDUCE,
  BROADCAST,
  ALL_GATHER,
  GATHER,
  SCATTER,
  BARRIER,
  SEND,
  RECEIVE,
  EXCHANGE
} Method;

enum {
  RESULT_OPTIONS = OPTION_LOCATION | OPTION_ROUTE,
  FOLD_OPTIONS = RESULT_OPTIONS | OPTION_WEIGHT | OPTION_TYPE
};

/* In the order of Method. */
static const Signature SIGNATURES[] = {
    {"allReduce", "g, A, operation", {INPUT_VALUE, INPUT_OPERATION}, 1, FOLD_OPTIONS},
    {"reduce", "g, A, operation, root", {INPUT_VALUE, INPUT_OPERATION, INPUT_ROOT}, 1, FOLD_OPTIONS},
    {"broadcast", "g, A, root", {INPUT_ROOTS_VALUE, INPUT_ROOT}, 0, RESULT_OPTIONS},
    {"allGather", "g, A, dim", {INPUT_VALUE, INPUT_DIM}, 1, RESULT_OPTIONS},
    {"gather", "g, A, root, dim", {INPUT_VALUE, INPUT_ROOT, INPUT_DIM}, 1, RESULT_OPTIONS},
    {"scatter", "g, values, root", {INPUT_ROOTS_VALUE, INPUT_ROOT}, 0, RESULT_OPTIONS},
    {"barrier", "g", {NO_INPUT}, 0, 0},
    {"send", "g, A, destination, tag", {INPUT_VALUE, INPUT_RECEIVERS, INPUT_TAG}, 2, OPTION_ROUTE},
    {"receive", "g, source, tag", {INPUT_SENDER, INPUT_TAG}, 0, RESULT_OPTIONS},
    {"exchange",
     "g, A, destination, source, tag",
     {INPUT_VALUE, INPUT_RECEIVER_OR_EDGE, INPUT_SENDER_OR_EDGE, INPUT_TAG},
     3,
     RESULT_OPTIONS},
};

static Method to_method(const mxArray *value) {
  char name[16] = "";
  (void)mxGetString(value, name, sizeof name); /* what it leaves after a failure is no method */
  for (size_t i = 0; i < COUNT_OF(SIGNATURES); i++)
    if (strcmp(SIGNATURES[i].name, name) == 0)
      return (Method)i;
  fail(GPUFERRY_INVALID_ARGUMENT, "a Group has no method \"%s\"", name);
}

/* A call can need several trees at once: a scatter's, or a value and its operations. */
enum { MAX_RANKS = 256 };
static gpuferry_tree *trees[MAX_RANKS];
static size_t tree_count;

static void close_trees(void) {
  while (tree_count > 0)
    gpuferry_tree_close(trees[--tree_count]);
}

static void keep_taken_tree(void) {
  defer(close_trees);
  trees[tree_count++] = detach_taken_tree();
}

typedef struct Operands {
  int32_t op;
  gpuferry_array *sources;
  size_t count;
  const gpuferry_array *own; /* one of them, or NULL */
} Operands;

static void take_items(Call *call, const mxArray *cells, int32_t rank, int32_t size, Operands *operands) {
  if (!mxIsCell(cells) || mxGetNumberOfElements(cells) != (size_t)size)
    fail(GPUFERRY_INVALID_ARGUMENT, "the root must give a cell array of %d values, one for each rank",
         (int)size);
  if (size > MAX_RANKS)
    fail(GPUFERRY_LIMIT, "a scatter has at most %d values", MAX_RANKS);
  operands->sources = mxCalloc((size_t)size, sizeof *operands->sources);
  operands->count = (size_t)size;
  operands->own = &operands->sources[rank];
  for (size_t i = 0; i < operands->count && !was_entered(); i++) {
    const mxArray *item = mxGetCell(cells, (mwIndex)i);
    if (take_value(call, item ? item : mxCreateDoubleMatrix(0, 0, mxREAL), &operands->sources[i]))
      keep_taken_tree();
  }
}

/* They are whole only if the gateway was not entered meanwhile. */
static Operands take_operands(Call *call, Method method, const Request *request, int32_t rank, int32_t size) {
  Operands operands = {.op = GPUFERRY_SUM};
  const mxArray *operation = request->given[INPUT_OPERATION];
  if (operation && take_operations(call, operation, &operands.op))
    keep_taken_tree();
  bool is_root = request->root == rank;
  if ((method == BROADCAST || method == SCATTER) && is_root && !request->value)
    fail(GPUFERRY_INVALID_ARGUMENT, "it is the root, and gave no value");
  if (method == SCATTER) {
    if (is_root)
      take_items(call, request->value, rank, size, &operands);
  } else if (request->value) {
    operands.own = operands.sources = mxCalloc(1, sizeof *operands.sources);
    (void)take_value(call, request->value, operands.sources);
  }
  return operands;
}

static gpuferry_status send_to_each(Call *call, gpuferry_group *group, const Request *request,
                                    const gpuferry_array *source) {
  gpuferry_status status = GPUFERRY_OK;
  for (size_t *done = &call->progress.done; status == GPUFERRY_OK && *done < request->receiver_count;) {
    int32_t to = request->receivers[*done];
    const gpuferry_options *options = waiting_options(call);
    /* Even a send to nobody finishes the last copy, as M code expects of every call. */
    status = to == GPUFERRY_NO_RANK ? gpuferry_group_finish(group, options)
                                    : gpuferry_group_send(group, source, to, request->tag, options);
    *done += status == GPUFERRY_OK;
  }
  return status;
}

/* No target is given: a result can be complex, or of a wider class, by another rank's doing. */
static gpuferry_status make_call(Call *call, Member *member, Method method, const Request *request,
                                 const Operands *operands) {
  gpuferry_group *group = member->group;
  const gpuferry_array *source = operands->sources;
  const gpuferry_options *options = waiting_options(call);
  gpuferry_delivery **delivery = &member->delivery;
  switch (method) {
  case ALL_REDUCE:
    return gpuferry_group_all_reduce(group, operands->op, source, NULL, options, delivery);
  case REDUCE:
    return gpuferry_group_reduce(group, operands->op, request->root, source, NULL, options, delivery);
  case BROADCAST:
    return gpuferry_group_broadcast(group, request->root, source, NULL, options, delivery);
  case ALL_GATHER:
    return gpuferry_group_all_gather(group, request->axis, source, NULL, options, delivery);
  case GATHER:
    return gpuferry_group_gather(group, request->axis, request->root, source, NULL, options, delivery);
  case SCATTER:
    return gpuferry_group_scatter(group, request->root, source, operands->count, NULL, options, delivery);
  case BARRIER:
    return gpuferry_group_barrier(group, options);
  case SEND:
    return send_to_each(call, group, request, source);
  case RECEIVE:
    return gpuferry_group_receive(group, request->sender, request->tag, NULL, options, &member->sender,
                                  delivery);
  default:
    return gpuferry_group_exchange(group, source, request->receivers[0], request->sender, request->tag, NULL,
                                   options, &member->sender, delivery);
  }
}

/* The call's next entry gives the same delivery again. */
static void give_later(Call *call) {
  call->progress.is_delivered = true;
  waiting_options(call);
  check_handover(call, GPUFERRY_PENDING);
  member_of(call)->delivery_call_id = call->id;
}

/* False if it is pending. */
static bool reach_delivery(Call *call, Member *member, Method method, const Request *request,
                           const Operands *operands) {
  if (call->progress.is_delivered) {
    if (!member->delivery || member->delivery_call_id != call->id)
      fail(GPUFERRY_GONE, "the result was lost to a callback that used the same Group meanwhile");
    return true;
  }
  close_delivery(member);
  bool is_first_entry = call->id == 0;
  if (check_handover(call, make_call(call, member, method, request, operands)))
    return true;
  if (is_first_entry && method <= BARRIER)
    member->unresumed_call_id = call->id;
  return false;
}

void run_group_call(Call *call) {
  Method method = to_method(call->arguments[1]);
  bool is_collective = method <= BARRIER;
  Member *member = member_of(call);
  int32_t rank = gpuferry_group_rank(member->group), size = gpuferry_group_size(member->group);
  if (is_collective)
    give_up_unresumed(member, call);
  member->owes_collective = is_collective && !call->progress.is_delivered;
  member->owed_timeout_seconds = call->timeout_seconds;

  watch_for_entries();
  Request request = sort_request(call, &SIGNATURES[method]);
  member_of(call)->owed_timeout_seconds = call->timeout_seconds;
  convert_request(&request, size);
  Operands operands = take_operands(call, method, &request, rank, size);
  call->is_pending = was_entered();
  if (call->is_pending)
    return;
  member->owes_collective = false;
  if (!reach_delivery(call, member, method, &request, &operands))
    return;

  int32_t sender = member->sender;
  Giving giving = {.own = operands.own,
                   .is_list = (method == ALL_GATHER || method == GATHER) && request.axis == GPUFERRY_NO_AXIS,
                   .may_return_early = is_collective};
  if (!give_delivery(call, member, giving))
    give_later(call);
  else if (method >= RECEIVE && sender != GPUFERRY_NO_RANK)
    call->outputs[1] = mxCreateDoubleScalar(sender + 1);
}

/* gpuferry:notFound is NOT_FOUND. An error of the interpreter's own is a bad argument. */
static gpuferry_status status_of(const char *identifier) {
  for (gpuferry_status status = GPUFERRY_OK + 1; status <= GPUFERRY_CLOSED; status++) {
    char known[64];
    snprintf(known, sizeof known, "gpuferry:%s", gpuferry_status_name(status));
    if (same_letters_and_digits(known, identifier))
      return status;
  }
  return GPUFERRY_INVALID_ARGUMENT;
}

void run_group_refuse(Call *call) {
  gpuferry_status status = status_of(utf8_of(call->arguments[1]).bytes);
  const char *cause = utf8_of(call->arguments[2]).bytes;
  bool is_first_entry = call->id == 0;
  Member *member = find_member(call);
  if (!member || (is_first_entry && !member->owes_collective))
    return;
  member->owes_collective = false;
  give_up_unresumed(member, call);
  call->timeout_seconds = member->owed_timeout_seconds;
  check_handover(call, gpuferry_group_refuse(member->group, status, cause, waiting_options(call)));
  if (is_first_entry)
    member->unresumed_call_id = call->id;
}
