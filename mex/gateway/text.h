/* Text as people pass it (char, string, cell; any orientation; stray whitespace) to C strings. */
#ifndef GPUFERRY_GATEWAY_TEXT_H
#define GPUFERRY_GATEWAY_TEXT_H

#include "paths.h"

BEGIN_HIDDEN

/* A word that users write for a C constant. A table of them ends with a NULL text. */
typedef struct Word {
  const char *text;
  int32_t value;
} Word;

/* These give trimmed UTF-8 that lasts for this call. `what` names the argument in messages. */
const char *to_text(const mxArray *value, const char *what);
/* Keeps spaces at the end, so that 'run 1 ' doesn't match 'run 10'. */
const char *to_prefix(const mxArray *value);
/* All of a char array, untrimmed, and back. */
Utf8 utf8_of(const mxArray *chars);
mxArray *chars_of(Utf8 text);
/* c(k) is a common slip for c{k}, and means the same. NULL for a cell that was never assigned. */
const mxArray *out_of_cell(const mxArray *value);
bool is_char_matrix(const mxArray *value);
/* Ignores case, and fails with the choices if there is no such word. */
int32_t value_of_word(const Word *words, const char *text, const char *what);
const char *word_of_value(const Word *words, int32_t value);

/* Whether they differ only in case, and in what is no ASCII letter or digit. */
bool same_letters_and_digits(const char *a, const char *b);

END_HIDDEN

#endif
