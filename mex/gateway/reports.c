#include "reports.h"

#include <stdio.h>

#include "cleanup.h"
#include "errors.h"
#include "interpreter.h"
#include "lists.h"
#include "operations.h"
#include "options.h"
#include "outline.h"
#include "spaces.h"
#include "text.h"
#include "types.h"
#include "waits.h"

static void set_text(mxArray *rows, size_t row, const char *field, const char *text) {
  mxSetField(rows, (mwIndex)row, field, mxCreateString(text));
}

/* For text that need not be ASCII. decodeListing.m decodes it. */
static void set_bytes(mxArray *rows, size_t row, const char *field, const char *text) {
  mxSetField(rows, (mwIndex)row, field, bytes_of(text));
}

static void set_number(mxArray *rows, size_t row, const char *field, double number) {
  mxSetField(rows, (mwIndex)row, field, mxCreateDoubleScalar(number));
}

static void set_logical(mxArray *rows, size_t row, const char *field, bool value) {
  mxSetField(rows, (mwIndex)row, field, mxCreateLogicalScalar(value));
}

void run_describe(Call *call) {
  const char *key = to_one_key(call->arguments[0]);
  gpuferry_array array = {0};
  gpuferry_ticket ticket;
  if (check_wait(call, gpuferry_describe(space_of(call), key, waiting_options(call), &array, &ticket)))
    call->outputs[0] = facts_of(&array, ticket.text);
}

static const char *operation_of(const gpuferry_entry *entry) {
  if (entry->op == GPUFERRY_BY_BRANCH)
    return "branches";
  return entry->op ? word_of_value(OPERATION_WORDS, entry->op) : "";
}

static mxArray *listed_size(const gpuferry_entry *entry) {
  mwSize leaves[] = {(mwSize)(entry->queue ? entry->depth : entry->leaves), 1};
  return entry->queue || entry->array.type == GPUFERRY_TREE ? size_row(2, leaves) : size_of(&entry->array);
}

static gpuferry_listing *listing;

static void drop_listing(void) {
  gpuferry_listing_close(listing);
  listing = NULL;
}

void run_list(Call *call) {
  const char *fields[] = {"key",   "ticket",     "name",     "type",     "size",        "bytes",
                          "place", "ageSeconds", "lifetime", "exporter", "exporterPid", "operation",
                          "count", "depth",      "capacity", "closed"};
  const char *prefix = call->optional ? to_prefix(call->optional) : NULL;
  defer(drop_listing);
  if (!check_wait(call, gpuferry_list(space_of(call), prefix, waiting_options(call), &listing)))
    return;
  size_t count = gpuferry_listing_count(listing);
  mxArray *rows = mxCreateStructMatrix((mwSize)count, 1, (int)COUNT_OF(fields), fields);
  for (size_t i = 0; i < count; i++) {
    const gpuferry_entry *entry = gpuferry_listing_entry(listing, i);
    set_bytes(rows, i, "key", entry->name ? entry->name : entry->ticket);
    set_text(rows, i, "ticket", entry->ticket);
    set_bytes(rows, i, "name", entry->name ? entry->name : "");
    set_text(rows, i, "type", entry->queue ? "queue" : element_type_of(entry->array.type)->name);
    mxSetField(rows, (mwIndex)i, "size", listed_size(entry));
    set_number(rows, i, "bytes", (double)entry->size_bytes);
    set_text(rows, i, "place", entry->place);
    set_number(rows, i, "ageSeconds", (double)entry->age_ms / 1000);
    set_text(rows, i, "lifetime", word_of_value(LIFETIME_WORDS, entry->lifetime));
    set_bytes(rows, i, "exporter", entry->exporter);
    set_number(rows, i, "exporterPid", (double)entry->exporter_pid);
    set_text(rows, i, "operation", operation_of(entry));
    set_number(rows, i, "count", (double)entry->count);
    set_number(rows, i, "depth", (double)entry->depth);
    set_number(rows, i, "capacity", entry->queue && !entry->capacity ? mxGetInf() : (double)entry->capacity);
    set_logical(rows, i, "closed", entry->queue == GPUFERRY_QUEUE_CLOSED);
  }
  call->outputs[0] = rows;
}

void run_devices(Call *call) {
  const char *fields[] = {"uuid", "name", "memoryBytes", "computeCapability", "vmm", "exclusive", "mig"};
  int32_t count = 0;
  check(gpuferry_device_count(&count));
  mxArray *rows = mxCreateStructMatrix((mwSize)count, 1, (int)COUNT_OF(fields), fields);
  for (size_t i = 0; i < (size_t)count; i++) {
    gpuferry_device_facts facts = {0};
    check(gpuferry_inspect_device((int32_t)i, &facts));
    char capability[32];
    snprintf(capability, sizeof capability, "%d.%d", (int)facts.compute_major, (int)facts.compute_minor);
    set_text(rows, i, "uuid", facts.uuid);
    set_text(rows, i, "name", facts.name);
    set_number(rows, i, "memoryBytes", (double)facts.memory_bytes);
    set_text(rows, i, "computeCapability", capability);
    set_logical(rows, i, "vmm", (facts.features & GPUFERRY_DEVICE_VMM) != 0);
    set_logical(rows, i, "exclusive", (facts.features & GPUFERRY_DEVICE_EXCLUSIVE) != 0);
    set_logical(rows, i, "mig", (facts.features & GPUFERRY_DEVICE_MIG) != 0);
  }
  call->outputs[0] = rows;
}

void run_last_routes(Call *call) {
  uint32_t taken = gpuferry_last_routes();
  mwSize count = 0;
  for (const Word *route = ROUTE_WORDS; route->text; route++)
    count += (taken & (uint32_t)route->value) != 0;
  mxArray *names = mxCreateCellMatrix(1, count);
  mwIndex next = 0;
  for (const Word *route = ROUTE_WORDS; route->text; route++)
    if (taken & (uint32_t)route->value)
      mxSetCell(names, next++, mxCreateString(route->text));
  call->outputs[0] = names;
}
