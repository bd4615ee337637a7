#include "waits.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cleanup.h"
#include "errors.h"
#include "wording.h"

typedef struct KeptWait {
  struct KeptWait *next;
  uint64_t id, owner;
  gpuferry_wait *wait;
  Progress progress;
  bool has_looked; /* for Ctrl-C */
} KeptWait;

static KeptWait *kept_waits;
static gpuferry_wait *first_entry_wait;

uint64_t new_call_id(void) {
  static uint64_t last;
  return ++last;
}

uint64_t new_owner_id(void) { return ((uint64_t)time(NULL) << 20) + new_call_id(); }

int64_t timeout_ms_of(const Call *call) {
  double ms = call->timeout_seconds * 1000;
  return ms >= (double)INT64_MAX ? -1 : (int64_t)ms + (ms > (double)(int64_t)ms);
}

static void close_first_entry_wait(void) {
  gpuferry_wait_close(first_entry_wait);
  first_entry_wait = NULL;
}

static KeptWait **link_to(uint64_t id) {
  KeptWait **link = &kept_waits;
  while (*link && (*link)->id != id)
    link = &(*link)->next;
  return link;
}

static KeptWait *kept_wait(uint64_t id) {
  KeptWait **link = link_to(id);
  if (!*link) {
    *link = calloc(1, sizeof **link);
    if (!*link)
      fail(GPUFERRY_OUT_OF_MEMORY, "there is no memory left to wait");
    (*link)->id = id;
  }
  return *link;
}

bool is_new_id(uint64_t id) {
  bool is_new = *link_to(id) == NULL;
  kept_wait(id);
  return is_new;
}

const gpuferry_options *waiting_options(Call *call) {
  int64_t timeout_ms = timeout_ms_of(call);
  gpuferry_wait **wait = call->id == 0 ? &first_entry_wait : &kept_wait(call->id)->wait;
  if (!*wait) {
    check(gpuferry_wait_open(SLICE_MS, wait));
    if (call->id == 0)
      defer(close_first_entry_wait);
  }
  call->options.wait = *wait;
  /* Less the first entry's slice, but never 0, which would turn TIMEOUT into NOT_FOUND. */
  if (call->id != 0 && timeout_ms > 0)
    timeout_ms = timeout_ms > SLICE_MS ? timeout_ms - SLICE_MS : 1;
  call->options.timeout_ms = timeout_ms;
  return &call->options;
}

/* M code gave the timeout in seconds, so a closing " within 250 ms" is left out. */
static int length_without_ms(const char *cause) {
  static const char WITHIN[] = " within ";
  for (const char *found = strstr(cause, WITHIN); found; found = strstr(found + 1, WITHIN)) {
    const char *number = found + strlen(WITHIN);
    if (strcmp(number + strspn(number, "0123456789"), " ms") == 0)
      return (int)(found - cause);
  }
  return (int)strlen(cause);
}

static NO_RETURN void fail_timeout(const Call *call) {
  const char *cause = library_cause();
  if (call->timeout_seconds == 0)
    fail(GPUFERRY_TIMEOUT, "%s. To wait, pass 'Timeout' and a number of seconds", cause);
  fail(GPUFERRY_TIMEOUT, "%.*s ('Timeout' was %g s)", length_without_ms(cause), cause, call->timeout_seconds);
}

bool check_wait(Call *call, gpuferry_status status) {
  if (status == GPUFERRY_TIMEOUT)
    fail_timeout(call);
  call->is_pending = status == GPUFERRY_PENDING;
  if (!call->is_pending)
    check(status);
  return !call->is_pending;
}

bool check_handover(Call *call, gpuferry_status status) {
  if (check_wait(call, status))
    return true;
  if (call->id == 0) {
    call->id = new_call_id();
    kept_wait(call->id)->wait = first_entry_wait;
    first_entry_wait = NULL;
  }
  kept_wait(call->id)->progress = call->progress;
  kept_wait(call->id)->owner = call->owner;
  return false;
}

bool resume_wait(Call *call) {
  const KeptWait *kept = *link_to(call->id);
  if (!kept || !kept->wait)
    return true;
  call->progress = kept->progress;
  return check_wait(call, gpuferry_wait_poll(kept->wait));
}

static void pause_no_time(void) {
  mxArray *no_time = mxCreateDoubleScalar(0);
  mexCallMATLAB(0, NULL, 1, &no_time, "pause");
}

void look_for_ctrl_c(const Call *call) {
  /* Only once, since a timer that calls gpuferry makes the read start over. */
  if (call->id == 0 || kept_wait(call->id)->has_looked)
    return;
  kept_wait(call->id)->has_looked = true;
  pause_no_time();
}

void always_look_for_ctrl_c(const Call *call) {
  if (call->id == 0)
    pause_no_time();
  look_for_ctrl_c(call);
}

void end_wait(uint64_t id) {
  KeptWait **link = link_to(id);
  KeptWait *ending = *link;
  if (!ending)
    return;
  *link = ending->next;
  gpuferry_wait_close(ending->wait);
  free(ending);
}

void end_waits_of(uint64_t owner) {
  for (KeptWait *kept = kept_waits, *next = NULL; kept; kept = next) {
    next = kept->next;
    if (kept->owner == owner)
      end_wait(kept->id);
  }
}

void end_all_waits(void) {
  while (kept_waits)
    end_wait(kept_waits->id);
}
