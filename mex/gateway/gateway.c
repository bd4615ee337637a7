/* The entry point. It picks the command, and sorts its inputs.
 *
 *   [id, first, second] = gateway(command, arguments..., options...)       id is 0 unless the call is pending
 *   [id, first, second] = gateway(id, command, arguments..., options...)   goes on with a pending call
 *   gateway(id)                                                            ends it, pending or not
 *   gateway(owner)                                                         ends its group or temporary space
 *   gateway()                                                              frees what a jump left behind */
#include <string.h>

#include "cleanup.h"
#include "clusters.h"
#include "errors.h"
#include "fetch.h"
#include "gpu.h"
#include "groups.h"
#include "keys.h"
#include "members.h"
#include "numbers.h"
#include "options.h"
#include "queues.h"
#include "reports.h"
#include "spaces.h"
#include "waits.h"

#ifdef GPUFERRY_PREBUILT_MEX
#include "system.h"
#endif

enum {
  MAKE_OPTIONS = OPTION_NAME | OPTION_REPLACE | OPTION_LIFETIME | OPTION_SPACE,
  FETCH_OPTIONS = OPTION_TIMEOUT | OPTION_RELEASE | OPTION_LOCATION | OPTION_ROUTE | OPTION_SPACE,
  FOLD_OPTIONS = FETCH_OPTIONS | OPTION_WEIGHTS | OPTION_TYPE | OPTION_AT | OPTION_SIZE
};

typedef struct Command {
  const char *name;
  const char *usage;
  void (*run)(Call *);
  int argument_count;
  enum { NO_OPTIONAL, OPTIONAL_TEXT, OPTIONAL_NUMBER, OWN_SORTING } optional;
  int32_t options;
} Command;

/* For gpuferry.setup, which replaces the MEX file. MATLAB's munlock is not for MEX files. */
static void run_unlock(Call *call) {
  (void)call;
  if (mexIsLocked())
    mexUnlock();
}

/* For gpuferry.setup, which may have no GPU to try. */
static void run_gpu_library_obstacle(Call *call) {
  const char *obstacle = gpu_library_obstacle();
  call->outputs[0] = mxCreateString(obstacle ? obstacle : "");
}

static void run_new_owner(Call *call) { call->outputs[0] = mxCreateDoubleScalar((double)new_owner_id()); }

static const Command COMMANDS[] = {
    {"exportArray", "A", run_export, 1, NO_OPTIONAL, MAKE_OPTIONS | OPTION_ROUTE},
    {"importArray", "key", run_import, 1, NO_OPTIONAL,
     FETCH_OPTIONS | OPTION_AFTER | OPTION_SLICE | OPTION_PATH | OPTION_PART},
    {"sum", "keys", run_sum, 1, NO_OPTIONAL, FOLD_OPTIONS},
    {"reduce", "operation, keys", run_reduce, 2, NO_OPTIONAL, FOLD_OPTIONS},
    {"cat", "dim, keys", run_cat, 2, NO_OPTIONAL, FETCH_OPTIONS},
    {"newTotal", "operation", run_new_total, 0, OPTIONAL_TEXT, MAKE_OPTIONS | OPTION_TYPE},
    {"accumulate", "total, A", run_accumulate, 2, NO_OPTIONAL,
     OPTION_TIMEOUT | OPTION_ROUTE | OPTION_SPACE | OPTION_WEIGHT | OPTION_ID},
    {"collect", "total, count", run_collect, 1, OPTIONAL_NUMBER, FETCH_OPTIONS},
    {"newQueue", "", run_new_queue, 0, NO_OPTIONAL, MAKE_OPTIONS | OPTION_CAPACITY},
    {"put", "queue, A", run_put, 2, NO_OPTIONAL, OPTION_TIMEOUT | OPTION_ROUTE | OPTION_SPACE},
    {"take", "queue", run_take, 1, NO_OPTIONAL, FETCH_OPTIONS & ~OPTION_RELEASE},
    {"closeQueue", "queue", run_close_queue, 1, NO_OPTIONAL, OPTION_TIMEOUT | OPTION_SPACE},
    {"newOwner", "", run_new_owner, 0, NO_OPTIONAL, 0},
    {"temporarySpace", "", run_temporary_space, 1, NO_OPTIONAL, 0},
    {"Group", "name, index, size", run_join_group, 4, NO_OPTIONAL, OPTION_TIMEOUT | OPTION_SPACE},
    {"Group.shrink", "g", run_shrink_group, 2, NO_OPTIONAL, OPTION_TIMEOUT},
    {"groupCall", "", run_group_call, 2, OWN_SORTING, 0},
    {"groupRefuse", "", run_group_refuse, 3, NO_OPTIONAL, 0},
    {"newClusterId", "", run_new_cluster_id, 0, NO_OPTIONAL, 0},
    {"joinCluster", "id, rank, size", run_join_cluster, 3, NO_OPTIONAL, OPTION_TIMEOUT},
    {"reduceCluster", "id, operation, keys", run_reduce_cluster, 3, NO_OPTIONAL, FETCH_OPTIONS | OPTION_ROOT},
    {"closeCluster", "id", run_close_cluster, 1, NO_OPTIONAL, 0},
    {"describe", "key", run_describe, 1, NO_OPTIONAL, OPTION_TIMEOUT | OPTION_AFTER | OPTION_SPACE},
    {"release", "keys", run_release, 1, NO_OPTIONAL, OPTION_SPACE},
    {"clear", "prefix", run_clear, 0, OPTIONAL_TEXT, OPTION_SPACE},
    {"list", "prefix", run_list, 0, OPTIONAL_TEXT, OPTION_SPACE},
    {"devices", "", run_devices, 0, NO_OPTIONAL, 0},
    {"lastRoutes", "", run_last_routes, 0, NO_OPTIONAL, 0},
    {"unlock", "", run_unlock, 0, NO_OPTIONAL, 0},
    {"gpuLibraryObstacle", "", run_gpu_library_obstacle, 0, NO_OPTIONAL, 0},
};

static void unload(void) {
  run_deferred();
  end_all_waits();
  leave_groups();
  close_clusters();
  close_spaces();
}

static const Command *find_command(const mxArray *value) {
  char name[32] = "";
  (void)mxGetString(value, name, sizeof name); /* what it leaves after a failure is no command */
  for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
    if (strcmp(COMMANDS[i].name, name) == 0)
      return &COMMANDS[i];
  fail(GPUFERRY_VERSION_MISMATCH,
       "there is no command \"%s\", so this process has loaded the MEX file of another version. Close the "
       "pool, "
       "and run gpuferry.setup",
       name);
}

/* Options come in pairs that start with text. So optional text is the odd one out, and a number isn't text.
 */
static bool starts_with_optional(const Command *command, const mxArray *const *rest, int count) {
  if (count == 0 || command->optional == NO_OPTIONAL)
    return false;
  if (command->optional == OPTIONAL_TEXT)
    return count % 2 == 1;
  return !mxIsChar(rest[0]) && !mxIsClass(rest[0], "string");
}

static void sort_inputs(Call *call, const Command *command, const mxArray *const *inputs, int count) {
  int option_count = count - command->argument_count;
  if (option_count < 0 || (option_count > 0 && command->options == 0 && command->optional != OWN_SORTING))
    fail(GPUFERRY_INVALID_ARGUMENT, "too %s arguments. Call gpuferry.%s(%s)",
         option_count < 0 ? "few" : "many", command->name, command->usage);
  call->arguments = inputs;
  call->options.struct_size = sizeof call->options;
  call->options.flags = GPUFERRY_SATURATE | GPUFERRY_OMIT_NAN; /* MATLAB's own arithmetic */
  call->options.flags |= GPUFERRY_ANY_ORDER | GPUFERRY_FLOAT8 | GPUFERRY_TREES;
  const mxArray *const *rest = inputs + command->argument_count;
  if (command->optional == OWN_SORTING) {
    call->further = rest;
    call->further_count = option_count;
    return;
  }
  if (starts_with_optional(command, rest, option_count)) {
    call->optional = *rest++;
    option_count--;
  }
  parse_options(call, command->options, rest, option_count);
}

static NO_RETURN void refuse_misuse(void) {
  fail(GPUFERRY_INVALID_ARGUMENT, "the gateway is internal. Call the functions of the gpuferry package");
}

static uint64_t to_call_id(const mxArray *value) {
  double id = to_number(value);
  if (!(id >= 1 && id < (double)INT64_MAX))
    refuse_misuse();
  return (uint64_t)id;
}

void mexFunction(int nlhs, mxArray *plhs[], int nrhs, const mxArray *prhs[]) {
#ifdef GPUFERRY_PREBUILT_MEX
  prepare_package();
#endif
  mexAtExit(unload);
  run_deferred(); /* the interpreter may have jumped out of the last entry */
  Call call = {.root = GPUFERRY_ALL_RANKS};
  if (nrhs > 0 && !mxIsChar(prhs[0])) {
    call.id = to_call_id(prhs[0]);
    prhs++, nrhs--;
  }
  if (nlhs > (nrhs > 0 ? 1 + (int)COUNT_OF(call.outputs) : 0))
    refuse_misuse();
  if (nrhs == 0) {
    if (call.id != 0) {
      end_wait(call.id);
      abandon_cluster(call.id);
      end_waits_of(call.id);
      leave_group(call.id);
      end_temporary_space(call.id);
    }
    return;
  }

  const Command *command = find_command(prhs[0]);
  if (resume_wait(&call)) {
    drop_ended_spaces();
    sort_inputs(&call, command, prhs + 1, nrhs - 1);
    run_and_clean_up(command->run, &call);
  }

  if (call.is_pending && call.id == 0)
    call.id = new_call_id();
  if (nlhs > 0)
    plhs[0] = mxCreateDoubleScalar(call.is_pending ? (double)call.id : 0);
  for (int i = 1; i < nlhs; i++)
    plhs[i] = call.outputs[i - 1] ? call.outputs[i - 1] : mxCreateDoubleMatrix(0, 0, mxREAL);
}
