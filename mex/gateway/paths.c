#include "paths.h"

#include <stdio.h>
#include <string.h>

enum { MAX_FIELD_NAME = 63, MAX_SHOWN_NAME = 100, MAX_PATH_BYTES = 2048 };

bool has_class(const Node *node, const char *start) {
  return strncmp(node->class_name, start, strlen(start)) == 0;
}

static bool is_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

bool is_field_name(Utf8 name) {
  if (!name.bytes || name.length > MAX_FIELD_NAME || !is_letter(name.bytes[0]))
    return false;
  for (size_t i = 1; i < name.length; i++)
    if (!is_letter(name.bytes[i]) && !(name.bytes[i] >= '0' && name.bytes[i] <= '9') && name.bytes[i] != '_')
      return false;
  return true;
}

/* With its quotes doubled, and cut between two characters. */
static void quote(char *quoted, const char *name) {
  for (size_t i = 0; name[i] && (i < MAX_SHOWN_NAME || ((name[i] & 0xC0) == 0x80 && i < MAX_SHOWN_NAME + 3));
       i++) {
    *quoted++ = name[i];
    if (name[i] == '\'')
      *quoted++ = '\'';
  }
  *quoted = '\0';
}

static size_t write_path(char *path, const Node *node) {
  const Node *parent = node->parent;
  size_t used = parent ? write_path(path, parent) : 0;
  char name[2 * MAX_SHOWN_NAME + 8];
  path[used] = '\0';
  if (!parent || used + sizeof name + 8 > MAX_PATH_BYTES)
    return used;
  size_t room = MAX_PATH_BYTES - used;
  bool is_list = parent->kind == GPUFERRY_NODE_LIST;
  bool is_object = has_class(parent, MATLAB_CLASS);
  if (is_list || !node->name.bytes)
    return used + (size_t)snprintf(path + used, room, is_list && !is_object ? "{%lld}" : "(%lld)",
                                   (long long)node->index + is_list);
  quote(name, node->name.bytes);
  bool is_field = is_field_name(node->name) && (!is_object || has_class(parent, STRUCT_CLASS));
  return used + (size_t)snprintf(path + used, room, is_field ? ".%s" : "('%s')", name);
}

const char *path_of(const Node *node) {
  static char path[MAX_PATH_BYTES];
  write_path(path, node);
  return path;
}
