/* Ends what is left of a job whose runner has died. Blocks, so it is not for the event loop. */
#pragma once

#include "wire/journal.h"

/*
 * Kills the session that the note names, and waits until it is gone. `just_now` says that the
 * runner was seen alive a moment ago, so that the session's number cannot have been reused.
 */
void orphans_kill(const struct note *started, bool just_now);

/* Gives a cluster's agent some time to end its job, which no signal from here would reach. */
void orphans_await_agent(const struct note *started);
