// Reads an export whose shape is not known beforehand. Its description becomes the target.
#include <gpuferry.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  double in[2] = {1.5, 2.5};
  gpuferry_array source = {
      .data = in, .device = GPUFERRY_HOST, .type = GPUFERRY_F64, .ndim = 1, .shape = {2}};
  gpuferry_options once = {.struct_size = sizeof once, .flags = GPUFERRY_RELEASE};
  gpuferry_space *space = NULL;
  gpuferry_prepared *read = NULL;
  gpuferry_array result;
  if (gpuferry_open(NULL, &space) || gpuferry_export(space, "model", &source, NULL, NULL) ||
      gpuferry_prepare_read(space, "model", &once, &read) ||
      gpuferry_prepared_describe(read, &result, NULL, NULL) || result.type != GPUFERRY_F64)
    return 1;

  size_t count = 1;
  for (int axis = 0; axis < result.ndim; ++axis)
    count *= (size_t)result.shape[axis];
  double *model = malloc(count * sizeof *model);
  result.data = model;
  result.device = GPUFERRY_HOST;
  if (gpuferry_prepared_fill(read, &result, NULL) || gpuferry_prepared_commit(read))
    return 1;
  printf("%g\n", model[1]); // prints: 2.5
  free(model);
  gpuferry_prepared_close(read);
  gpuferry_close(space);
}
