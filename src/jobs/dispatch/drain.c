/* Draining: only jobs whose timeouts end by a given time start. */
#include "base/log.h"
#include "jobs/dispatch/private.h"

static void take(struct dispatch *dispatch, struct drain drain)
{
    free(dispatch->drain.message);
    dispatch->drain = drain;
    dispatch->sched->draining = drain.is_on;
    dispatch->sched->drain_requeues = drain.requeues;
    dispatch->sched->drain_by = isnan(drain.by) ? -INFINITY : drain.by;
}

void drain_load(struct dispatch *dispatch, struct db *db)
{
    take(dispatch, settings_read_drain(db));
}

const struct drain *dispatch_drain(const struct dispatch *dispatch)
{
    return &dispatch->drain;
}

void dispatch_set_drain(struct dispatch *dispatch, struct drain drain)
{
    AUTO_FREE char *text = drain_explain(&drain);

    log_info("%s", text ? text : "the machine is not drained any more");
    settings_save_drain(dispatch->context->store, &drain);
    take(dispatch, drain);
    dispatch_wake(dispatch);
}

char *drain_explain(const struct drain *drain)
{
    struct buffer text = {0};
    char when[64];
    struct tm local;

    if (!drain->is_on)
        return NULL;
    if (drain->by > clock_seconds(CLOCK_REALTIME) &&
        strftime(when, sizeof(when), "%a %F %R %Z",
                 localtime_r(&(time_t){(time_t)drain->by}, &local)))
        buffer_printf(&text,
                      "the machine is draining, and starts only jobs whose timeouts end by %s%s",
                      when, drain->requeues ? ", and those with --warn or --preemptible" : "");
    else
        buffer_add_text(&text, "the machine is drained, and starts no job");
    if (drain->message)
        buffer_printf(&text, ": %s", drain->message);
    return text.data;
}
