/* What systemd is told. Without systemd all of it does nothing. Only the event loop calls this. */
#pragma once

#include "jobs/jobs.h"

struct notifier {
    double watchdog; /* the time within which systemd wants a sign of life, or INFINITY */
    char *status;
    _Atomic long extend_at; /* an atomic double would need a library on some machines */
};

void notify_init(struct notifier *notifier);
void notify_ready(struct notifier *notifier, const struct jobs *jobs);
void notify_reloading(void);
void notify_stopping(void);
/* Feeds the watchdog, and sends the pools' counts if they have changed. */
void notify_tick(struct notifier *notifier, const struct jobs *jobs);
/* Asks for more time to start or to stop. */
void notify_extend(double seconds);
/* A `struct progress_hook`, for any thread. It asks for more time to start. */
int notify_progress(void *data);
