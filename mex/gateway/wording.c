#include "wording.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Phrase {
  const char *library, *matlab;
} Phrase;

/* tests/manual checks that the library still says each. */
static const Phrase PHRASES[] = {
    {"options.after", "'After'"},
    {"give a timeout", "pass 'Timeout' and a number of seconds"},
    {"allow replacing", "pass 'Replace', true"},
    {"which the options leave out", "which 'Route' leaves out"},
    {"unless their options leave out", "unless their 'Route' leaves out"},
    {"the target is host memory", "the result is a host array"},
    {"Collect it", "Read it with gpuferry.collect"},
    {"is broken. Close it", "is broken. Leave it with gpuferry.closeCluster"},
    {"(`gpuferry rm --all`)", "(gpuferry.clear)"},
    {"Give the path to one", "Give the 'Path' to one"},
    {"all_reduce", "allReduce"},
    {"all_gather", "allGather"},
    {"shrunk or closed", "shrunk or deleted"},
    {", from new buffers", ""},
    {". If this process has prepared a collect of it, commit or close that first", ""},
};

static const Phrase *phrase_at(const char *text) {
  for (size_t i = 0; i < COUNT_OF(PHRASES); i++)
    if (strncmp(text, PHRASES[i].library, strlen(PHRASES[i].library)) == 0)
      return &PHRASES[i];
  return NULL;
}

/* Of one byte, or of all of a quotation, whose words are the user's own. */
static size_t length_to_keep(const char *text) {
  size_t length = 1;
  if (*text != '"')
    return length;
  while (text[length] && text[length] != '"')
    length += text[length] == '\\' && text[length + 1] ? 2 : 1;
  return length + (text[length] == '"');
}

/* A step of a path, [3] or ["any text"], becomes {4} or ('any text'). Gives the bytes taken, or 0. */
static size_t reword_step(const char *text, char *step, size_t size) {
  if (text[0] != '[')
    return 0;
  size_t length = text[1] == '"' ? length_to_keep(text + 1) : strspn(text + 1, "0123456789");
  if (length == 0 || text[1 + length] != ']')
    return 0;
  if (text[1] != '"') {
    snprintf(step, size, "{%llu}", strtoull(text + 1, NULL, 10) + 1);
    return length + 2;
  }
  size_t used = (size_t)snprintf(step, size, "('");
  for (size_t i = 2; i < length && used + 5 < size; i++) {
    i += text[i] == '\\' && (text[i + 1] == '"' || text[i + 1] == '\\');
    step[used++] = text[i];
    if (text[i] == '\'')
      step[used++] = '\'';
  }
  snprintf(step + used, size - used, "')");
  return length + 2;
}

static const char *after_function_name(const char *message) {
  const char *rest = message + strspn(message, "abcdefghijklmnopqrstuvwxyz_");
  return strncmp(rest, ": ", 2) == 0 ? rest + 2 : message;
}

const char *library_cause(void) {
  static char cause[4096];
  size_t used = 0;
  cause[0] = '\0';
  for (const char *rest = after_function_name(gpuferry_last_error()); *rest && used < sizeof cause;) {
    char step[1024];
    const Phrase *phrase = phrase_at(rest);
    size_t taken = phrase ? strlen(phrase->library) : reword_step(rest, step, sizeof step);
    const char *reworded = phrase ? phrase->matlab : taken > 0 ? step : NULL;
    if (!reworded)
      taken = length_to_keep(rest);
    size_t given = reworded ? strlen(reworded) : taken;
    snprintf(cause + used, sizeof cause - used, "%.*s", (int)given, reworded ? reworded : rest);
    used += given;
    rest += taken;
  }
  return cause;
}
