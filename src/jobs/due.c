/*
 * Waiting for a time. `at` names a moment on the wall clock, and follows that clock. A delay is a
 * length of time, so setting the clock does not change it. Both run on through a suspend.
 */
#include "jobs/internal.h"

struct due {
    struct alarm alarm;
    struct job *job;
};

struct job *due_take(struct alarm *alarm)
{
    struct job *job = CONTAINER_OF(alarm, struct due, alarm)->job;
    free(TAKE(job->due));
    return job;
}

int due_init(struct jobs *jobs, void (*ring)(struct alarm *alarm))
{
    int r = alarms_new(jobs->context->loop, CLOCK_REALTIME, ring, &jobs->by_wall_clock);
    return r < 0 ? r : alarms_new(jobs->context->loop, CLOCK_BOOTTIME, ring, &jobs->by_boot_clock);
}

void job_set_due(struct job *job, double due_at, bool by_wall_clock)
{
    struct jobs *jobs = job->pool->jobs;
    if (job->due)
        alarm_cancel(&job->due->alarm);
    free(TAKE(job->due));

    double left = due_at > 0 ? due_at - wall_now() : 0;
    if (left <= 0)
        return;
    job->due = xmalloc(sizeof(*job->due));
    job->due->job = job;
    if (by_wall_clock)
        alarm_set(&job->due->alarm, jobs->by_wall_clock, due_at, job->task.id);
    else
        alarm_set(&job->due->alarm, jobs->by_boot_clock, clock_seconds(CLOCK_BOOTTIME) + left,
                  job->task.id);
}

double job_seconds_until_due(const struct job *job)
{
    return alarm_seconds_left(&job->due->alarm);
}
