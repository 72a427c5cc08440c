/* The states of a job. Journals and the store hold these numbers, so new ones go at the end. */
#pragma once

#include <stdbool.h>

enum job_state {
    JOB_WAITING,
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_SUCCEEDED,
    JOB_FAILED,
    JOB_TIMED_OUT,
    JOB_CANCELLED,
    JOB_DISCARDED,
    JOB_SKIPPED,
    JOB_LOST,
    /* It is shown as skipped. It was for a failure that did not come, so it has not failed. */
    JOB_UNNEEDED,
    JOB_STATE_COUNT,
};

/* Among bits for states, it stands for the waiting jobs that are held. */
#define STATES_HELD (1U << JOB_STATE_COUNT)
#define STATES_UNFINISHED (1U << JOB_WAITING | 1U << JOB_QUEUED | 1U << JOB_RUNNING | STATES_HELD)
#define STATES_FINISHED (STATES_HELD - (1U << JOB_SUCCEEDED))

#define STATES_UNFAILED (1U << JOB_SUCCEEDED | 1U << JOB_UNNEEDED)
/* The states below this have names of their own. */
#define JOB_STATES_NAMED JOB_UNNEEDED

/* Ends with NULL. */
extern const char *const job_state_names[];

static inline bool job_state_is_final(enum job_state state)
{
    return state > JOB_RUNNING;
}

/* Its attempt went wrong, so it may be retried. */
static inline bool job_state_is_failure(enum job_state state)
{
    return state == JOB_FAILED || state == JOB_TIMED_OUT || state == JOB_LOST;
}
