/* The spaces that this process has used. They stay open between calls, until they end. */
#ifndef GPUFERRY_GATEWAY_SPACES_H
#define GPUFERRY_GATEWAY_SPACES_H

#include "call.h"

BEGIN_HIDDEN

gpuferry_space *space_of(const Call *call);
/* Whether the call names a temporary space that has ended. */
bool space_has_ended(const Call *call);
/* Each handle on a temporary space that has ended still has a thread, a socket, and perhaps pinned memory. */
void drop_ended_spaces(void);
/* Its one argument is the owner's id. */
void run_temporary_space(Call *call);
/* It does nothing unless the id is the owner of one. */
void end_temporary_space(uint64_t owner);
void close_spaces(void);

END_HIDDEN

#endif
