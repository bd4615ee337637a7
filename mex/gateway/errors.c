#include "errors.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "cleanup.h"
#include "interpreter.h"
#include "wording.h"

/* NOT_FOUND becomes gpuferry:notFound. */
static void write_identifier(char *identifier, size_t size, gpuferry_status status) {
  size_t length = (size_t)snprintf(identifier, size, "gpuferry:");
  bool starts_word = false;
  for (const char *letter = gpuferry_status_name(status); *letter && length + 1 < size; letter++) {
    if (*letter != '_')
      identifier[length++] = (char)(starts_word ? *letter : tolower((unsigned char)*letter));
    starts_word = *letter == '_';
  }
  identifier[length] = '\0';
}

/* Not mexErrMsgIdAndTxt, which takes text in the locale's encoding. */
static void raise_error(const char *identifier, const char *cause) {
  mxArray *encoded[] = {bytes_of(cause), mxCreateString("UTF-8")};
  mxArray *inputs[] = {mxCreateString(identifier), mxCreateString("gpuferry: %s"), NULL};
  mexCallMATLAB(1, &inputs[2], 2, encoded, "native2unicode");
  mexCallMATLAB(0, NULL, 3, inputs, "error");
}

static const Node *blamed;

static void blame_nothing(void) { blamed = NULL; }

void blame(const Node *node) {
  blamed = node;
  defer(blame_nothing);
}

void fail(gpuferry_status status, const char *format, ...) {
  char cause[4096];
  int used = blamed && blamed->parent ? snprintf(cause, sizeof cause, "at %s: ", path_of(blamed)) : 0;
  va_list values;
  va_start(values, format);
  /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): clang-tidy 14 overlooks va_start */
  vsnprintf(cause + used, sizeof cause - (size_t)used, format, values);
  va_end(values);
  char identifier[64];
  write_identifier(identifier, sizeof identifier, status);
  run_deferred();
  raise_error(identifier, cause);
  abort(); /* never reached, which the compiler can't know */
}

void check(gpuferry_status status) {
  if (status == GPUFERRY_OK)
    return;
  blame_nothing(); /* the library names the path itself */
  fail(status, "%s", library_cause());
}
