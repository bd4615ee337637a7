/* Conversions that no documented C function makes, and so are left to M code. */
#ifndef GPUFERRY_GATEWAY_INTERPRETER_H
#define GPUFERRY_GATEWAY_INTERPRETER_H

#include "common.h"

BEGIN_HIDDEN

/* function(value), which lasts for this call. An error in it leaves by a jump. */
const mxArray *apply(const char *function, const mxArray *value);
/* A uint8 row, for native2unicode. Only ASCII may go to mxCreateString, which follows the locale. */
mxArray *bytes_of(const char *text);
mxArray *counted_bytes_of(const char *text, size_t length);
/* A row as `size` gives one, with no trailing 1 after the second. */
mxArray *size_row(mwSize ndim, const mwSize *dims);
/* Whether it is a containers.Map or a dictionary. It must not be a cell. */
bool is_map(const mxArray *value);

END_HIDDEN

#endif
