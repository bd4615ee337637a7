// Exports a host array, and reads it back.
#include <gpuferry.h>
#include <stdio.h>

int main(void) {
  double in[2] = {1.5, 2.5}, out[2] = {0};
  gpuferry_array source = {
      .data = in, .device = GPUFERRY_HOST, .type = GPUFERRY_F64, .ndim = 1, .shape = {2}};
  gpuferry_array target = source;
  target.data = out;
  gpuferry_options once = {.struct_size = sizeof once, .flags = GPUFERRY_RELEASE};

  gpuferry_space *space = NULL;
  gpuferry_ticket ticket;
  if (gpuferry_open(NULL, &space) || gpuferry_export(space, NULL, &source, NULL, &ticket) ||
      gpuferry_read(space, ticket.text, &target, &once)) {
    fprintf(stderr, "%s\n", gpuferry_last_error());
    return 1;
  }
  printf("%g\n", out[1]); // prints: 2.5
  gpuferry_close(space);
}
