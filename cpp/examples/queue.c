// Passes values through a queue until it is closed and empty.
#include <gpuferry.h>
#include <stdio.h>

int main(void) {
  float frame[2] = {1, 2}, total = 0;
  const gpuferry_array array = {
      .data = frame, .device = GPUFERRY_HOST, .type = GPUFERRY_F32, .ndim = 1, .shape = {2}};
  gpuferry_space *space = NULL;
  gpuferry_status status = gpuferry_open(NULL, &space);
  if (status == GPUFERRY_OK)
    status = gpuferry_new_queue(space, "frames", 16, NULL, NULL);

  // In the producers.
  for (int count = 0; count < 3 && status == GPUFERRY_OK; ++count)
    status = gpuferry_put(space, "frames", &array, NULL);
  // Once they are all done.
  if (status == GPUFERRY_OK)
    status = gpuferry_close_queue(space, "frames", NULL);

  // In the takers.
  while (status == GPUFERRY_OK && (status = gpuferry_take(space, "frames", &array, NULL)) == GPUFERRY_OK)
    total += frame[0] + frame[1];
  if (status == GPUFERRY_CLOSED)
    printf("%g\n", total); // prints: 9
  else
    fprintf(stderr, "%s\n", gpuferry_last_error());

  gpuferry_release(space, "frames");
  gpuferry_close(space);
  return status != GPUFERRY_CLOSED;
}
