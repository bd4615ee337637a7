#include "spaces.h"

#include <stdlib.h>
#include <string.h>

#include "errors.h"
#include "numbers.h"

typedef struct NamedSpace {
  struct NamedSpace *next;
  gpuferry_space *space;
  char *name;
  uint64_t owner; /* if this process made the space, which ends with this handle. Else 0 */
} NamedSpace;

static gpuferry_space *default_space;
static NamedSpace *named_spaces;

/* The keeper takes a closed connection for a process that has ended, so `clear all` must not unload us. */
static void stay_loaded(void) {
  if (!mexIsLocked())
    mexLock();
}

static void remember(gpuferry_space *space, const char *name, uint64_t owner) {
  size_t name_bytes = strlen(name) + 1;
  NamedSpace *added = malloc(sizeof *added + name_bytes);
  if (!added) {
    gpuferry_close(space);
    fail(GPUFERRY_OUT_OF_MEMORY, "there is no memory left to open the space \"%s\"", name);
  }
  *added = (NamedSpace){.next = named_spaces, .space = space, .owner = owner};
  added->name = memcpy(added + 1, name, name_bytes);
  named_spaces = added;
  stay_loaded();
}

static void forget(NamedSpace **link) {
  NamedSpace *closing = *link;
  *link = closing->next;
  gpuferry_close(closing->space);
  free(closing);
}

static gpuferry_status open_named(const char *name, gpuferry_space **space) {
  for (const NamedSpace *known = named_spaces; known; known = known->next) {
    *space = known->space;
    if (strcmp(known->name, name) == 0)
      return GPUFERRY_OK;
  }
  gpuferry_status status = gpuferry_open(name, space);
  if (status == GPUFERRY_OK)
    remember(*space, name, 0);
  return status;
}

gpuferry_space *space_of(const Call *call) {
  if (call->space_name) {
    gpuferry_space *space = NULL;
    check(open_named(call->space_name, &space));
    return space;
  }
  if (!default_space) {
    check(gpuferry_open(NULL, &default_space));
    stay_loaded();
  }
  return default_space;
}

bool space_has_ended(const Call *call) {
  gpuferry_space *space = NULL;
  return call->space_name && open_named(call->space_name, &space) == GPUFERRY_KEEPER_LOST;
}

void drop_ended_spaces(void) {
  for (NamedSpace **link = &named_spaces; *link;) {
    if (gpuferry_has_ended((*link)->space))
      forget(link);
    else
      link = &(*link)->next;
  }
  if (gpuferry_has_ended(default_space)) {
    gpuferry_close(default_space);
    default_space = NULL;
  }
}

void run_temporary_space(Call *call) {
  uint64_t owner = to_owner(call->arguments[0]);
  gpuferry_space *space = NULL;
  gpuferry_space_name name;
  check(gpuferry_open_temporary(&space, &name));
  remember(space, name.text, owner);
  call->outputs[0] = mxCreateString(name.text);
}

void end_temporary_space(uint64_t owner) {
  NamedSpace **link = &named_spaces;
  while (*link && (*link)->owner != owner)
    link = &(*link)->next;
  if (*link)
    forget(link);
}

void close_spaces(void) {
  gpuferry_close(default_space);
  default_space = NULL;
  while (named_spaces)
    forget(&named_spaces);
}
