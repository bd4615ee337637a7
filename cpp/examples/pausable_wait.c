// Waits in slices, as a program does that must notice Ctrl-C, and then gives up.
#include <gpuferry.h>
#include <stdio.h>

int main(void) {
  gpuferry_space *space = NULL;
  gpuferry_options options = {.struct_size = sizeof options, .timeout_ms = -1};
  if (gpuferry_open(NULL, &space) || gpuferry_wait_open(50, &options.wait))
    return 1;

  gpuferry_prepared *read = NULL;
  gpuferry_status status;
  int patience = 3; // or until a signal handler sets a flag
  do
    status = gpuferry_prepare_read(space, "late", &options, &read);
  while (status == GPUFERRY_PENDING && --patience > 0);

  gpuferry_wait_close(options.wait);  // cancels the call
  puts(gpuferry_status_name(status)); // prints: PENDING
  gpuferry_prepared_close(read);
  gpuferry_close(space);
}
