/* Statuses as the interpreter's errors. */
#ifndef GPUFERRY_GATEWAY_ERRORS_H
#define GPUFERRY_GATEWAY_ERRORS_H

#include "paths.h"

BEGIN_HIDDEN

/* The message starts with "gpuferry: ", which explainFailure.m turns into the name of the user's call. */
NO_RETURN void fail(gpuferry_status status, const char *format, ...);
/* Raises the library's last error unless status is OK. */
void check(gpuferry_status status);
/* Until it is called with NULL, `fail` starts its messages with this node's path. */
void blame(const Node *node);

END_HIDDEN

#endif
