#include "outline.h"

#include <string.h>

#include "interpreter.h"
#include "nodes.h"
#include "text.h"
#include "types.h"

mxArray *size_of(const gpuferry_array *array) {
  mwSize dims[MAX_DIMENSIONS] = {1, 1};
  for (int32_t i = 0; i < array->ndim; i++)
    dims[i] = (mwSize)array->shape[i];
  return size_row(array->ndim < 2 ? 2 : (mwSize)array->ndim, dims);
}

typedef struct Facts {
  const char *type;
  mxArray *size;
  double bytes;
  bool is_on_gpu;
} Facts;

static void set_facts(mxArray *rows, mwIndex row, Facts facts) {
  mxSetField(rows, row, "type", mxCreateString(facts.type));
  mxSetField(rows, row, "size", facts.size);
  mxSetField(rows, row, "bytes", mxCreateDoubleScalar(facts.bytes));
  mxSetField(rows, row, "location", mxCreateString(facts.is_on_gpu ? "gpu" : "host"));
}

static double bytes_in(const gpuferry_array *array) {
  return (double)(element_count(array) * element_type_of(array->type)->size_bytes);
}

static Facts of_array(const gpuferry_array *array) {
  return (Facts){element_type_of(array->type)->name, size_of(array), bytes_in(array),
                 array->device != GPUFERRY_HOST};
}

static Facts of_node(const Node *node) {
  mwSize dims[MAX_DIMENSIONS] = {1, 1};
  if (node->kind == GPUFERRY_NODE_ARRAY || node->kind == GPUFERRY_NODE_NUMBER) {
    Facts facts = of_array(node->array);
    if (node->kind == GPUFERRY_NODE_NUMBER && node->array->type == GPUFERRY_I64)
      facts.type = "double";
    return facts;
  }
  if (node->kind == GPUFERRY_NODE_TEXT)
    return (Facts){"text", size_row(2, dims), (double)node->text.length, false};
  if (node->kind == GPUFERRY_NODE_MAP)
    return (Facts){"map", size_row(2, dims), 0, false};
  if (node->kind == GPUFERRY_NODE_NOTHING)
    return (Facts){"nothing", size_row(2, (mwSize[]){0, 0}), 0, false};
  Facts facts = {node->kind == GPUFERRY_NODE_LIST ? "list" : "sparse",
                 size_row(dimensions_of(node, dims), dims), 0, false};
  for (const Node *part = node->first_child; part && node->kind == GPUFERRY_NODE_SPARSE; part = part->next) {
    facts.bytes += bytes_in(part->array);
    facts.is_on_gpu = part->array->device != GPUFERRY_HOST;
  }
  return facts;
}

static bool is_leaf(const Node *node) {
  if (node->parent && node->parent->kind == GPUFERRY_NODE_SPARSE)
    return false;
  return node->kind == GPUFERRY_NODE_SPARSE || !node->first_child;
}

/* As importArray's 'Path' takes them. */
static mxArray *steps_to(const Node *node) {
  mwSize depth = 0;
  for (const Node *step = node; step->parent; step = step->parent)
    depth++;
  mxArray *steps = mxCreateCellMatrix(1, depth);
  for (const Node *step = node; step->parent; step = step->parent) {
    double index = (double)step->index + (step->parent->kind == GPUFERRY_NODE_LIST);
    mxSetCell(steps, --depth, step->name.bytes ? chars_of(step->name) : mxCreateDoubleScalar(index));
  }
  return steps;
}

static mxArray *leaves_of(Nodes nodes, double *total_bytes) {
  const char *fields[] = {"name", "path", "type", "size", "bytes", "location"};
  mwSize count = 0;
  for (size_t i = 0; i < nodes.count; i++)
    count += is_leaf(&nodes.items[i]);
  mxArray *rows = mxCreateStructMatrix(count, 1, (int)COUNT_OF(fields), fields);
  mwIndex row = 0;
  for (const Node *node = nodes.items; node < nodes.items + nodes.count; node++) {
    if (!is_leaf(node))
      continue;
    const char *name = path_of(node);
    mxSetField(rows, row, "name", chars_of((Utf8){name, strlen(name)}));
    mxSetField(rows, row, "path", steps_to(node));
    Facts facts = of_node(node);
    *total_bytes += facts.bytes;
    set_facts(rows, row++, facts);
  }
  return rows;
}

mxArray *facts_of(const gpuferry_array *described, const char *ticket) {
  own_description(described);
  const char *fields[] = {"ticket", "type", "size", "bytes", "location", "leaves"};
  bool is_tree = described->type == GPUFERRY_TREE;
  mxArray *answer = mxCreateStructMatrix(1, 1, (int)COUNT_OF(fields) - !is_tree, fields);
  mxSetField(answer, 0, "ticket", mxCreateString(ticket));
  if (!is_tree) {
    set_facts(answer, 0, of_array(described));
    return answer;
  }
  Facts facts = {.type = "tree", .is_on_gpu = described->device != GPUFERRY_HOST};
  mxArray *leaves = leaves_of(copy_described_nodes(), &facts.bytes);
  facts.size = size_row(2, (mwSize[]){(mwSize)mxGetM(leaves), 1});
  mxSetField(answer, 0, "leaves", leaves);
  set_facts(answer, 0, facts);
  return answer;
}
