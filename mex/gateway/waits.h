/* Calls that wait for another process. Ctrl-C can't interrupt a MEX file, so after each slice of waiting
 * a call comes back pending, and M code enters the gateway again.
 *
 * A call's first entry keeps nothing, because Ctrl-C could come before M code has arranged to end it. If it
 * comes back pending it gets an id. The entries with that id share one gpuferry_wait, and so keep their
 * place, until end_wait. Only check_handover keeps a first entry's wait.
 * Timer callbacks can make other calls in between, which get other ids. */
#ifndef GPUFERRY_GATEWAY_WAITS_H
#define GPUFERRY_GATEWAY_WAITS_H

#include "call.h"

BEGIN_HIDDEN

enum { SLICE_MS = 50 };

uint64_t new_call_id(void);
/* For M code to own something by. It is no call's, nor one from before the MEX file was loaded again. */
uint64_t new_owner_id(void);
/* The whole 'Timeout', rounded up. */
int64_t timeout_ms_of(const Call *call);
/* True for the first entry with this id, which it remembers until end_wait. */
bool is_new_id(uint64_t id);
/* The call's options, with its timeout and its wait. They last until the next mx* or mex* call. */
const gpuferry_options *waiting_options(Call *call);
/* Like check, but PENDING only sets is_pending. True if status is OK. */
bool check_wait(Call *call, gpuferry_status status);
/* The same for a call that would take effect twice if it started over. Even its first entry's wait is kept.
 */
bool check_handover(Call *call, gpuferry_status status);
/* Waits a slice if the call is pending. True if it is time to run its command. */
bool resume_wait(Call *call);
/* Lets Ctrl-C jump out of the entry, if M code has arranged to end the call. Timer callbacks can run. */
void look_for_ctrl_c(const Call *call);
/* The same in any entry, for a call that holds nothing but what is deferred. */
void always_look_for_ctrl_c(const Call *call);
/* Cancels the call if it is pending, and forgets the id. */
void end_wait(uint64_t id);
/* The same for each call that check_handover kept for this owner. */
void end_waits_of(uint64_t owner);
void end_all_waits(void);

END_HIDDEN

#endif
