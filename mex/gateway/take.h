/* Takes a MATLAB value as the library's source. Structs, cells, text and arrays are walked here, and
 * unwrapValue.m turns every other class into those. */
#ifndef GPUFERRY_GATEWAY_TAKE_H
#define GPUFERRY_GATEWAY_TAKE_H

#include "call.h"

BEGIN_HIDDEN

/* The source is an array or a tree, and lasts until the next take or the next use of M code. So take it just
 * before the library's call. False means that M code called gpuferry meanwhile: the call is then pending, and
 * its next entry starts over. */
bool take_value(Call *call, const mxArray *value, gpuferry_array *source);

/* The same for containers whose leaves stand for words. */
typedef const char *(*WordOf)(const mxArray *leaf);
bool take_words(Call *call, const mxArray *value, WordOf word_of, const void **words);

/* The tree that was taken last, or NULL. It then outlasts the next take, and the caller closes it. */
gpuferry_tree *detach_taken_tree(void);

END_HIDDEN

#endif
