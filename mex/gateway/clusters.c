#include "clusters.h"

#include <stdlib.h>
#include <string.h>

#include "arrays.h"
#include "errors.h"
#include "gpu.h"
#include "lists.h"
#include "numbers.h"
#include "operations.h"
#include "spaces.h"
#include "text.h"
#include "waits.h"

typedef struct Membership {
  struct Membership *next;
  gpuferry_cluster *cluster;
  const char *id; /* as it was given, perhaps pasted with quotes or in another case */
  int32_t rank;
  uint64_t busy_call_id; /* of the call that is between two slices, or 0 */
} Membership;

static Membership *memberships;

static Membership *find_membership(const char *id) {
  Membership *known = memberships;
  while (known && !same_letters_and_digits(known->id, id))
    known = known->next;
  return known;
}

static void leave(Membership *leaving) {
  Membership **link = &memberships;
  while (*link != leaving)
    link = &(*link)->next;
  *link = leaving->next;
  gpuferry_cluster_close(leaving->cluster);
  free(leaving);
}

void close_clusters(void) {
  while (memberships)
    leave(memberships);
}

static const char *id_of(const Call *call) { return to_text(call->arguments[0], "the cluster's id"); }

static Membership *membership_of(const Call *call) {
  Membership *membership = find_membership(id_of(call));
  if (!membership)
    fail(GPUFERRY_NOT_FOUND,
         "this process has not joined that cluster, or has left it by closeCluster or Ctrl-C");
  return membership;
}

/* Nothing is begun in the first entry: once it is, Ctrl-C must be able to abandon it. */
static bool lacks_id(Call *call) {
  call->is_pending = call->id == 0;
  return call->is_pending;
}

static gpuferry_options whole_call_options(const Call *call) {
  gpuferry_options options = call->options;
  options.flags &= ~(uint32_t)GPUFERRY_TREES; /* clusters take only arrays */
  options.timeout_ms = timeout_ms_of(call);
  return options;
}

static gpuferry_status wait_one_slice(Call *call, Membership *membership, gpuferry_array *like) {
  int32_t done = 0;
  gpuferry_status status = gpuferry_cluster_wait(membership->cluster, SLICE_MS, &done, like);
  call->is_pending = status == GPUFERRY_OK && !done;
  membership->busy_call_id = call->is_pending ? call->id : 0;
  return status;
}

void run_new_cluster_id(Call *call) {
  gpuferry_cluster_id id;
  check(gpuferry_new_cluster_id(&id));
  call->outputs[0] = mxCreateString(id.text);
}

static void begin_join(const Call *call) {
  const char *id = id_of(call);
  int32_t rank = to_rank(call->arguments[1], "the rank"), size = to_rank(call->arguments[2], "the size");
  if (find_membership(id))
    fail(GPUFERRY_EXISTS, "this process has already joined that cluster");
  const char *obstacle = gpu_obstacle();
  if (obstacle)
    fail(GPUFERRY_NO_GPU, "every rank needs a GPU, but %s", obstacle);
  gpuferry_options options = whole_call_options(call);
  gpuferry_cluster *cluster = NULL;
  check(gpuferry_cluster_begin_join(id, rank, size, gpu_selected_device(), &options, &cluster));
  size_t id_bytes = strlen(id) + 1;
  Membership *added = malloc(sizeof *added + id_bytes);
  if (!added) {
    gpuferry_cluster_close(cluster);
    fail(GPUFERRY_OUT_OF_MEMORY, "there is no memory left to join the cluster");
  }
  *added = (Membership){.next = memberships, .cluster = cluster, .rank = rank};
  added->id = memcpy(added + 1, id, id_bytes);
  memberships = added;
  if (!mexIsLocked()) /* or `clear all` would strand the other ranks */
    mexLock();
}

void run_join_cluster(Call *call) {
  if (lacks_id(call))
    return;
  if (is_new_id(call->id))
    begin_join(call);
  Membership *membership = membership_of(call);
  gpuferry_status status = wait_one_slice(call, membership, NULL);
  if (status != GPUFERRY_OK)
    leave(membership);
  check(status);
}

void run_reduce_cluster(Call *call) {
  if (lacks_id(call))
    return;
  Membership *membership = membership_of(call);
  if (is_new_id(call->id)) {
    int32_t op = to_operation(call->arguments[1]);
    TextList keys = to_key_list(call->arguments[2]);
    membership = membership_of(call); /* a timer may have closed it while a Composite's workers answered */
    gpuferry_options options = whole_call_options(call);
    check(gpuferry_cluster_begin_reduce(membership->cluster, space_of(call), op, keys.items, keys.count,
                                        call->root, &options));
  }
  gpuferry_array like = {0};
  check(wait_one_slice(call, membership, &like));
  if (call->is_pending)
    return;
  if (call->root != GPUFERRY_ALL_RANKS && call->root != membership->rank) {
    check(gpuferry_cluster_end_reduce(membership->cluster, NULL, NULL));
    return;
  }
  Result result = result_allocate(&like, belongs_on_gpu(call->location, &like));
  check(gpuferry_cluster_end_reduce(membership->cluster, &result.target, NULL));
  call->outputs[0] = result_finish(&result);
}

void run_close_cluster(Call *call) {
  Membership *membership = find_membership(id_of(call));
  if (membership)
    leave(membership);
}

void abandon_cluster(uint64_t call_id) {
  Membership *known = memberships;
  while (known && known->busy_call_id != call_id)
    known = known->next;
  if (known)
    leave(known);
}
