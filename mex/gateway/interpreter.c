#include "interpreter.h"

#include <string.h>

const mxArray *apply(const char *function, const mxArray *value) {
  mxArray *input = (mxArray *)value;
  mxArray *output = NULL;
  mexCallMATLAB(1, &output, 1, &input, function);
  return output;
}

mxArray *bytes_of(const char *text) { return counted_bytes_of(text, strlen(text)); }

mxArray *counted_bytes_of(const char *text, size_t length) {
  mwSize dims[] = {1, (mwSize)length};
  mxArray *bytes = mxCreateUninitNumericArray(2, dims, mxUINT8_CLASS, mxREAL);
  if (length > 0)
    memcpy(mxGetData(bytes), text, length);
  return bytes;
}

mxArray *size_row(mwSize ndim, const mwSize *dims) {
  while (ndim > 2 && dims[ndim - 1] == 1)
    ndim--;
  mxArray *size = mxCreateDoubleMatrix(1, ndim, mxREAL);
  double *extents = mxGetData(size);
  for (mwSize i = 0; i < ndim; i++)
    extents[i] = (double)dims[i];
  return size;
}

bool is_map(const mxArray *value) {
  return mxIsClass(value, "containers.Map") || mxIsClass(value, "dictionary");
}
