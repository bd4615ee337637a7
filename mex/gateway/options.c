#include "options.h"

#include "arrays.h"
#include "errors.h"
#include "folds.h"
#include "lists.h"
#include "numbers.h"

static const Word OPTION_WORDS[] = {
    {"Name", OPTION_NAME},
    {"Replace", OPTION_REPLACE},
    {"Lifetime", OPTION_LIFETIME},
    {"Timeout", OPTION_TIMEOUT},
    {"After", OPTION_AFTER},
    {"Release", OPTION_RELEASE},
    {"Location", OPTION_LOCATION},
    {"Route", OPTION_ROUTE},
    {"Space", OPTION_SPACE},
    {"Slice", OPTION_SLICE},
    {"Root", OPTION_ROOT},
    {"Weights", OPTION_WEIGHTS},
    {"Weight", OPTION_WEIGHT},
    {"Type", OPTION_TYPE},
    {"Path", OPTION_PATH},
    {"Part", OPTION_PART},
    {"At", OPTION_AT},
    {"Size", OPTION_SIZE},
    {"Id", OPTION_ID},
    {"Capacity", OPTION_CAPACITY},
    {"Root", OPTION_GROUP_ROOT},
    {"Dim", OPTION_DIM},
    {"Tag", OPTION_TAG},
    {NULL, 0},
};

const Word ROUTE_WORDS[] = {
    {"mapped", GPUFERRY_ROUTE_MAPPED},
    {"peer", GPUFERRY_ROUTE_PEER},
    {"staged", GPUFERRY_ROUTE_STAGED},
    {"host", GPUFERRY_ROUTE_HOST},
    {NULL, 0},
};

const Word LIFETIME_WORDS[] = {
    {"process", GPUFERRY_LIFETIME_PROCESS},
    {"space", GPUFERRY_LIFETIME_SPACE},
    {"kept", GPUFERRY_LIFETIME_KEPT},
    {NULL, 0},
};

static const Word LOCATION_WORDS[] = {{"gpu", LOCATION_GPU}, {"host", LOCATION_HOST}, {NULL, 0}};

static bool to_switch(const mxArray *value, const char *what) {
  double number = to_number(value);
  if (number != 0 && number != 1)
    fail(GPUFERRY_INVALID_ARGUMENT, "%s must be true or false", what);
  return number == 1;
}

static int32_t to_choice(const mxArray *value, const Word *words, const char *what) {
  return value_of_word(words, to_text(value, what), what);
}

static uint32_t to_routes(const mxArray *value) {
  uint32_t routes = 0;
  TextList names = to_text_list(value, "route");
  for (size_t i = 0; i < names.count; i++)
    routes |= (uint32_t)value_of_word(ROUTE_WORDS, names.items[i], "'Route'");
  return routes;
}

static void set_flag(Call *call, uint32_t flag, bool on) {
  call->options.flags = on ? call->options.flags | flag : call->options.flags & ~flag;
}

static void set_option(Call *call, int32_t option, const mxArray *value) {
  switch (option) {
  case OPTION_NAME:
    call->name = to_text(value, "'Name'");
    break;
  case OPTION_REPLACE:
    set_flag(call, GPUFERRY_NO_REPLACE, !to_switch(value, "'Replace'"));
    break;
  case OPTION_LIFETIME:
    call->options.lifetime = to_choice(value, LIFETIME_WORDS, "'Lifetime'");
    break;
  case OPTION_TIMEOUT:
    call->timeout_seconds = to_seconds(value);
    call->has_timeout = true;
    break;
  case OPTION_AFTER: {
    /* Empty means no ticket yet, so that a loop's first round needs no special case. */
    const char *ticket = to_text(value, "'After'");
    call->options.after = ticket[0] ? ticket : NULL;
    break;
  }
  case OPTION_RELEASE:
    set_flag(call, GPUFERRY_RELEASE, to_switch(value, "'Release'"));
    break;
  case OPTION_LOCATION:
    call->location = to_choice(value, LOCATION_WORDS, "'Location'");
    break;
  case OPTION_ROUTE:
    call->options.routes = to_routes(value);
    break;
  case OPTION_SLICE:
    call->slice = to_slice(value);
    break;
  case OPTION_ROOT:
    call->root = to_rank(value, "'Root'");
    break;
  case OPTION_WEIGHTS:
    set_weights(call, value);
    break;
  case OPTION_WEIGHT:
    set_weight(call, value);
    break;
  case OPTION_TYPE:
    set_type(call, value);
    break;
  case OPTION_PATH:
    call->path = value;
    break;
  case OPTION_PART:
    call->part = value;
    break;
  case OPTION_AT:
    call->at = value;
    break;
  case OPTION_SIZE:
    call->size = value;
    break;
  case OPTION_ID: {
    int64_t *id = mxMalloc(sizeof *id);
    *id = to_int64(value, "'Id'");
    call->options.id = id;
    break;
  }
  case OPTION_CAPACITY:
    call->capacity = value;
    break;
  case OPTION_GROUP_ROOT:
    call->group_root = value;
    break;
  case OPTION_DIM:
    call->dim = value;
    break;
  case OPTION_TAG:
    call->tag = value;
    break;
  case OPTION_SPACE:
    call->space_name = to_text(value, "'Space'");
    break;
  }
}

void parse_options(Call *call, int32_t accepted, const mxArray *const *pairs, int count) {
  Word names[COUNT_OF(OPTION_WORDS)] = {{NULL, 0}};
  size_t name_count = 0;
  for (const Word *name = OPTION_WORDS; name->text; name++)
    if (name->value & accepted)
      names[name_count++] = *name;

  for (int i = 0; i < count; i += 2) {
    int32_t option = to_choice(pairs[i], names, "an option's name");
    if (i + 1 == count)
      fail(GPUFERRY_INVALID_ARGUMENT, "the option '%s' has no value", word_of_value(names, option));
    set_option(call, option, pairs[i + 1]);
  }
}
