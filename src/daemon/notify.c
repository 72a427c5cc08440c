#include "daemon/notify.h"

#include <math.h>
#include <systemd/sd-daemon.h>

#define START_EXTENSION 90.0
#define EXTEND_INTERVAL 5

void notify_init(struct notifier *notifier)
{
    uint64_t microseconds;
    bool watched = sd_watchdog_enabled(true, &microseconds) > 0;
    *notifier = (struct notifier){.watchdog = watched ? (double)microseconds / 1e6 : INFINITY};
}

static char *describe(const struct jobs *jobs)
{
    struct buffer text = {0};

    for (const struct pool_state *pool = NULL;
         text.size < KIB && (pool = dispatch_next_pool(jobs_dispatch(jobs), pool));) {
        struct pool_counts counts = pool_counts(pool->queue.sched.workers);
        buffer_printf(&text, "%s%s: %u workers, %u busy, %u idle, %zu queued%s%s",
                      text.size ? "; " : "", pool->settings->name, counts.workers, counts.busy,
                      counts.workers - counts.busy, pool->queue.sched.queued,
                      pool->paused ? ", paused" : "", pool->fault ? ", failing" : "");
    }
    return buffer_take(&text);
}

void notify_ready(struct notifier *notifier, const struct jobs *jobs)
{
    free(notifier->status);
    notifier->status = describe(jobs);
    sd_notifyf(false, "READY=1\nSTATUS=%s", notifier->status);
}

void notify_reloading(void)
{
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%.0f", clock_seconds(CLOCK_MONOTONIC) * 1e6);
}

void notify_stopping(void)
{
    sd_notify(false, "STOPPING=1");
}

void notify_tick(struct notifier *notifier, const struct jobs *jobs)
{
    AUTO_FREE char *before = notifier->status;
    notifier->status = describe(jobs);
    if (strcmp(before, notifier->status) != 0)
        sd_notifyf(false, "STATUS=%s", notifier->status);
    if (isfinite(notifier->watchdog))
        sd_notify(false, "WATCHDOG=1");
}

void notify_extend(double seconds)
{
    sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%.0f", seconds * 1e6);
}

int notify_progress(void *data)
{
    struct notifier *notifier = data;
    long now = (long)clock_seconds(CLOCK_MONOTONIC_COARSE);

    if (notifier->extend_at > 0 && now >= notifier->extend_at)
        notify_extend(START_EXTENSION);
    if (now >= notifier->extend_at)
        notifier->extend_at = now + EXTEND_INTERVAL;
    return 0;
}
