#include "deliveries.h"

#include "cleanup.h"
#include "errors.h"
#include "give.h"
#include "kinds.h"
#include "waits.h"

static bool is_watching;

static void stop_watching(void) { is_watching = false; }

void watch_for_entries(void) {
  is_watching = true;
  defer(stop_watching);
}

bool was_entered(void) { return !is_watching; }

/* Its copy may be running into a result that M code doesn't have yet, and that a jump would free. */
static gpuferry_group *copying_group;

static void finish_copy(void) {
  if (copying_group)
    (void)gpuferry_group_finish(copying_group, NULL);
  copying_group = NULL;
}

/* Keeping a result keeps its arrays only if C builds it. M code makes other arrays of them, or a handle. */
static bool holds_its_arrays(const Gift *gift) {
  for (size_t i = 0; i < gift->nodes.count; i++) {
    const Node *node = &gift->nodes.items[i];
    bool is_entry = node->parent && node->parent->kind == GPUFERRY_NODE_MAP;
    if (node->kind == GPUFERRY_NODE_SPARSE ||
        (is_entry && !(node->name.bytes && is_field_name(node->name))) ||
        (has_class(node, MATLAB_CLASS) && !has_class(node, STRUCT_CLASS)))
      return false;
  }
  return true;
}

/* NULL if it has to be done again. */
static mxArray *give_result(Call *call, Member *member, size_t index, Giving giving) {
  gpuferry_array like = {0};
  check(gpuferry_delivery_describe(member->delivery, index, &like));
  own_description(&like);
  like.order = GPUFERRY_COLUMN_MAJOR;
  if (giving.own && call->location == LOCATION_AUTO)
    follow_kind(&like, giving.own);
  Gift gift = allocate_value(&like, call->location);
  if (was_entered())
    return NULL;

  gpuferry_options options = *waiting_options(call);
  if (giving.may_return_early && belongs_on_gpu(call->location, &like) && holds_its_arrays(&gift)) {
    options.flags |= GPUFERRY_RETURN_EARLY;
    copying_group = member->group;
    defer(finish_copy);
  }
  if (!check_wait(call, gpuferry_delivery_fill(member->delivery, index, &gift.target, &options)))
    return NULL;
  return finish_value(&gift);
}

bool give_delivery(Call *call, Member *member, Giving giving) {
  size_t count = gpuferry_delivery_count(member->delivery);
  mxArray *list = giving.is_list && count > 0 ? mxCreateCellMatrix(1, (mwSize)count) : NULL;
  mxArray *result = NULL;
  for (size_t i = 0; i < count; i++) {
    result = was_entered() ? NULL : give_result(call, member, i, giving);
    if (!result)
      return false;
    if (list)
      mxSetCell(list, (mwIndex)i, result);
  }
  call->outputs[0] = list ? list : result;
  if (copying_group)
    call->outputs[1] = mxCreateLogicalScalar(true);
  copying_group = NULL;
  if (!was_entered()) /* else its next call does */
    close_delivery(member);
  return true;
}
