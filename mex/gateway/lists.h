/* Several texts as people collect them, to a flat list: cells, string arrays, char matrices and Composites,
 * nested in any way. Each is taken in column order. A gap is an empty or missing element, or a worker with no
 * value. A cell array with no elements is no gap, and adds nothing. */
#ifndef GPUFERRY_GATEWAY_LISTS_H
#define GPUFERRY_GATEWAY_LISTS_H

#include "common.h"

BEGIN_HIDDEN

/* Trimmed UTF-8 that lasts for this call. */
typedef struct TextList {
  const char **items;
  size_t count;
} TextList;

/* Values that hold no others. One that was never assigned is NULL. */
typedef struct Leaves {
  const mxArray **items;
  size_t count, capacity;
} Leaves;

Leaves to_leaves(const mxArray *value);
/* A gap gives "". `what` names one element in messages. */
TextList to_text_list(const mxArray *value, const char *what);
/* Refuses a gap, since a result that lacks a part would look whole. */
TextList to_key_list(const mxArray *value);
TextList to_key_list_without_gaps(const mxArray *value);
const char *to_one_key(const mxArray *value);

END_HIDDEN

#endif
