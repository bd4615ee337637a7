/* The nodes of a tree as the gateway holds them, and their paths as MATLAB writes them. */
#ifndef GPUFERRY_GATEWAY_PATHS_H
#define GPUFERRY_GATEWAY_PATHS_H

#include "common.h"

BEGIN_HIDDEN

/* A node's class starts so if it came from MATLAB. unwrapValue.m has all but that of structs. */
#define MATLAB_CLASS "matlab:"
/* A list that is a struct array, or a map that is a struct whatever its keys. An empty list's fields follow,
 * each after a newline. */
#define STRUCT_CLASS "matlab:struct"

/* It ends in NUL, and may hold others. */
typedef struct Utf8 {
  const char *bytes;
  size_t length;
} Utf8;

typedef struct Node {
  struct Node *parent, *first_child, *next;
  size_t child_count;
  int32_t kind;
  Utf8 name;     /* its bytes are NULL if the key is `index` */
  int64_t index; /* a map's key, or a position counted from 0 */
  const char *class_name;
  Utf8 text;
  gpuferry_array *array; /* as in gpuferry_node, or NULL if it has none */
  mxArray *value;
} Node;

bool has_class(const Node *node, const char *start);
/* Whether every release takes it for one. */
bool is_field_name(Utf8 name);
/* Such as .layers{4}.w, and empty for the root. It is cut if it is long, and lasts until the next use. */
const char *path_of(const Node *node);

END_HIDDEN

#endif
