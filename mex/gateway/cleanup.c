#include "cleanup.h"

/* More than the gateway has such functions. */
static Cleanup deferred[16];
static size_t deferred_count;

void defer(Cleanup cleanup) {
  for (size_t i = 0; i < deferred_count; i++)
    if (deferred[i] == cleanup)
      return;
  deferred[deferred_count++] = cleanup;
}

void run_deferred(void) {
  while (deferred_count > 0)
    deferred[--deferred_count]();
}

#ifdef _MSC_VER

void run_and_clean_up(void (*work)(struct Call *), struct Call *call) {
  __try {
    work(call);
  } __finally {
    run_deferred();
  }
}

#else /* Unwinding runs a variable's cleanup only in code compiled with -fexceptions. */

static void leave_scope(const char *guard) {
  (void)guard;
  run_deferred();
}

void run_and_clean_up(void (*work)(struct Call *), struct Call *call) {
  __attribute__((cleanup(leave_scope), unused)) const char guard = 0;
  work(call);
}

#endif
