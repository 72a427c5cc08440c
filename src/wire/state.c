#include "wire/state.h"

#include <stddef.h>

const char *const job_state_names[] = {
    "waiting",   "queued",    "running", "succeeded", "failed",  "timed_out",
    "cancelled", "discarded", "skipped", "lost",      "skipped", NULL,
};
