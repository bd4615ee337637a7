// Start it as `./group 0 3 & ./group 1 3 & ./group 2 3`, and each rank's sum is 6 60.
// With no arguments it is a group of one.
#include <gpuferry.h>
#include <stdio.h>
#include <stdlib.h>

static void check(gpuferry_status status) {
  if (status != GPUFERRY_OK) {
    fprintf(stderr, "%s\n", gpuferry_last_error());
    exit(1);
  }
}

int main(int argc, char **argv) {
  const int rank = argc == 3 ? atoi(argv[1]) : 0, size = argc == 3 ? atoi(argv[2]) : 1;
  gpuferry_space *space;
  gpuferry_group *group;
  check(gpuferry_open(NULL, &space));
  check(gpuferry_group_join(space, "sum", rank, size, NULL, &group));

  double x[2] = {rank + 1.0, 10.0 * (rank + 1)};
  const gpuferry_array array = {
      .data = x, .device = GPUFERRY_HOST, .type = GPUFERRY_F64, .ndim = 1, .shape = {2}};
  check(gpuferry_group_all_reduce(group, GPUFERRY_SUM, &array, &array, NULL, NULL));
  printf("%g %g\n", x[0], x[1]); // prints: 1 10

  gpuferry_group_close(group);
  gpuferry_close(space);
  return 0;
}
