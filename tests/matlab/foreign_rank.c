/* foreign_rank NAME is rank 1 of 2 in a group, as a C program would be, with a row-major 2x3 array. It adds
 * that to the other rank's, sends the sum to rank 0 with tag 7, and then makes a sum that rank 0 refuses. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "gpuferry.h"

int main(int argc, char **argv) {
  if (argc != 2)
    return 2;
  double values[] = {11, 12, 13, 21, 22, 23};
  gpuferry_array array = {.data = values,
                          .device = GPUFERRY_HOST,
                          .type = GPUFERRY_F64,
                          .order = GPUFERRY_ROW_MAJOR,
                          .ndim = 2,
                          .shape = {2, 3}};
  gpuferry_options options = {
      .struct_size = sizeof options, .flags = GPUFERRY_ANY_ORDER, .timeout_ms = 60000};
  gpuferry_space *space = NULL;
  gpuferry_group *group = NULL;
  bool has_passed =
      gpuferry_open(NULL, &space) == GPUFERRY_OK &&
      gpuferry_group_join(space, argv[1], 1, 2, &options, &group) == GPUFERRY_OK &&
      gpuferry_group_all_reduce(group, GPUFERRY_SUM, &array, &array, &options, NULL) == GPUFERRY_OK &&
      gpuferry_group_send(group, &array, 0, 7, &options) == GPUFERRY_OK &&
      gpuferry_group_all_reduce(group, GPUFERRY_SUM, &array, &array, &options, NULL) ==
          GPUFERRY_INVALID_ARGUMENT &&
      strstr(gpuferry_last_error(), "rank 0: the operation must be") != NULL;
  if (!has_passed)
    fprintf(stderr, "%s\n", gpuferry_last_error());
  gpuferry_group_close(group);
  gpuferry_close(space);
  return !has_passed;
}
