#include "operations.h"

#include <string.h>

#include "errors.h"
#include "interpreter.h"
#include "take.h"

const Word OPERATION_WORDS[] = {
    {"sum", GPUFERRY_SUM},         {"prod", GPUFERRY_PROD},
    {"min", GPUFERRY_MIN},         {"max", GPUFERRY_MAX},
    {"mean", GPUFERRY_MEAN},       {"nansum", GPUFERRY_NANSUM},
    {"nanmean", GPUFERRY_NANMEAN}, {NULL, 0},
};

/* A handle is never called: only its name counts. */
static int32_t operation_of_handle(const mxArray *handle) {
  const char *name = to_text(apply("func2str", handle), "the operation");
  const char *word = strcmp(name, "plus") == 0 ? "sum" : strcmp(name, "times") == 0 ? "prod" : name;
  for (const Word *operation = OPERATION_WORDS; operation->text; operation++)
    if (strcmp(operation->text, word) == 0)
      return operation->value;
  fail(GPUFERRY_INVALID_ARGUMENT,
       "the operation must be @plus, @times, @min, @max or @mean, not %s%s. No other function can be "
       "applied to exports: read them with gpuferry.importArray",
       name[0] == '@' ? "" : "@", name);
}

int32_t to_operation(const mxArray *value) {
  value = out_of_cell(value);
  if (value && !mxIsChar(value) && mxIsClass(value, "function_handle"))
    return operation_of_handle(value);
  return value_of_word(OPERATION_WORDS, to_text(value, "the operation"), "the operation");
}

static const char *word_of_operation(const mxArray *value) {
  return word_of_value(OPERATION_WORDS, to_operation(value));
}

bool take_operations(Call *call, const mxArray *value, int32_t *op) {
  const mxArray *inner = out_of_cell(value);
  bool is_by_branch =
      inner && !mxIsChar(inner) && (mxIsCell(inner) ? !mxIsEmpty(inner) : mxIsStruct(inner) || is_map(inner));
  *op = is_by_branch ? GPUFERRY_BY_BRANCH : to_operation(value);
  return !is_by_branch || take_words(call, value, word_of_operation, &call->options.operations);
}
