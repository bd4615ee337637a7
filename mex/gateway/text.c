#include "text.h"

#include <stdio.h>
#include <string.h>

#include "errors.h"
#include "interpreter.h"

static const char WHITESPACE[] = " \t\r\n\v\f";

static char *trim(char *text, const char *at_end) {
  text += strspn(text, WHITESPACE);
  size_t length = strlen(text);
  while (length > 0 && strchr(at_end, text[length - 1]))
    length--;
  text[length] = '\0';
  return text;
}

bool is_char_matrix(const mxArray *value) {
  return mxIsChar(value) && mxGetNumberOfDimensions(value) == 2 && mxGetM(value) > 1 && mxGetN(value) > 1;
}

static char *to_utf8(const mxArray *chars) {
#ifdef HAVE_OCTAVE
  /* Octave's chars are UTF-8 already, and it doesn't free what mxArrayToString returns. */
  size_t length = mxGetNumberOfElements(chars);
  char *text = mxCalloc(length + 1, 1);
  return length > 0 ? memcpy(text, mxGetChars(chars), length) : text;
#else
  return mxArrayToUTF8String(chars);
#endif
}

static mxArray *recode(const char *function, const mxArray *value) {
  mxArray *inputs[] = {(mxArray *)value, mxCreateString("UTF-8")}, *output = NULL;
  mexCallMATLAB(1, &output, 2, inputs, function);
  return output;
}

Utf8 utf8_of(const mxArray *chars) {
  size_t length = mxGetNumberOfElements(chars);
#ifndef HAVE_OCTAVE
  const mxChar *letters = mxGetChars(chars);
  bool has_nul = false;
  for (size_t i = 0; i < length; i++)
    has_nul |= letters[i] == 0;
  if (has_nul) { /* where mxArrayToUTF8String would stop */
    const mxArray *bytes = recode("unicode2native", chars);
    length = mxGetNumberOfElements(bytes);
    return (Utf8){memcpy(mxCalloc(length + 1, 1), mxGetData(bytes), length), length};
  }
#endif
  const char *text = to_utf8(chars);
  if (!text)
    fail(GPUFERRY_INVALID_ARGUMENT, "the text is not valid Unicode");
#ifndef HAVE_OCTAVE
  length = strlen(text);
#endif
  return (Utf8){text, length};
}

mxArray *chars_of(Utf8 text) {
  for (size_t i = 0; i < text.length; i++)
    if (text.bytes[i] == 0 || (text.bytes[i] & 0x80))
      return recode("native2unicode", counted_bytes_of(text.bytes, text.length));
  return mxCreateString(text.bytes);
}

static const char *one_line(const mxArray *value, const char *what, const char *trimmed_at_end) {
  if (value && !mxIsChar(value) && mxIsClass(value, "string")) {
    const mxArray *cells = apply("cellstr", value);
    if (mxGetNumberOfElements(cells) != 1)
      fail(GPUFERRY_INVALID_ARGUMENT, "%s must be one string, not an array of them", what);
    value = mxGetCell(cells, 0);
  }
  if (!value || mxIsEmpty(value)) /* a cell that was never assigned is NULL */
    return "";
  if (!mxIsChar(value) && mxIsClass(value, "missing"))
    return "";
  if (!mxIsChar(value))
    fail(GPUFERRY_INVALID_ARGUMENT, "%s must be text, not %s", what, mxGetClassName(value));
  if (is_char_matrix(value) || mxGetNumberOfDimensions(value) > 2)
    fail(GPUFERRY_INVALID_ARGUMENT, "%s must be one line of text, not a char matrix", what);

  const mxChar *chars = mxGetChars(value);
  for (size_t i = 0, length = mxGetNumberOfElements(value); i < length; i++)
    if (chars[i] == 0)
      fail(GPUFERRY_INVALID_ARGUMENT, "%s contains char(0)", what);
  char *text = to_utf8(value);
  if (!text)
    fail(GPUFERRY_INVALID_ARGUMENT, "%s is not valid Unicode", what);
  return trim(text, trimmed_at_end);
}

const mxArray *out_of_cell(const mxArray *value) {
  while (value && mxIsCell(value) && mxGetNumberOfElements(value) == 1)
    value = mxGetCell(value, 0);
  return value;
}

const char *to_text(const mxArray *value, const char *what) {
  return one_line(out_of_cell(value), what, WHITESPACE);
}

const char *to_prefix(const mxArray *value) { return one_line(out_of_cell(value), "the prefix", "\r\n"); }

/* Not tolower, which follows the locale. */
static int lower(char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; }

static bool same_word(const char *a, const char *b) {
  while (*a && lower(*a) == lower(*b))
    a++, b++;
  return *a == *b;
}

static const char *next_letter_or_digit(const char *text) {
  while (*text && !(lower(*text) >= 'a' && lower(*text) <= 'z') && !(*text >= '0' && *text <= '9'))
    text++;
  return text;
}

bool same_letters_and_digits(const char *a, const char *b) {
  for (;; a++, b++) {
    a = next_letter_or_digit(a);
    b = next_letter_or_digit(b);
    if (*a == '\0' || lower(*a) != lower(*b))
      return *a == *b;
  }
}

int32_t value_of_word(const Word *words, const char *text, const char *what) {
  for (const Word *word = words; word->text; word++)
    if (same_word(word->text, text))
      return word->value;

  char choices[256] = "";
  for (const Word *word = words; word->text; word++) {
    size_t used = strlen(choices);
    const char *separator = word == words ? "" : word[1].text ? ", " : " or ";
    snprintf(choices + used, sizeof choices - used, "%s'%s'", separator, word->text);
  }
  fail(GPUFERRY_INVALID_ARGUMENT, "%s must be %s, not '%s'", what, choices, text);
}

const char *word_of_value(const Word *words, int32_t value) {
  for (const Word *word = words; word->text; word++)
    if (word->value == value)
      return word->text;
  return "unknown";
}
