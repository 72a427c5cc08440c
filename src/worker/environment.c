#include "worker/environment.h"

#include <inttypes.h>
#include <string.h>

#include "worker/launcher.h"

/* They are about the submitter's own service or job, and would mislead this one. */
static const char *const not_inherited[] = {
    "TPOOL_JOB_ID=", "TPOOL_ATTEMPT=",  "NOTIFY_SOCKET=", "WATCHDOG_PID=",   "WATCHDOG_USEC=",
    "LISTEN_PID=",   "LISTEN_PIDFDID=", "LISTEN_FDS=",    "LISTEN_FDNAMES=", "INVOCATION_ID=",
};

static bool starts(const char *text, const char *start)
{
    return *text == *start && strncmp(text, start, strlen(start)) == 0;
}

/* Whether the strings have a variable of the same name. */
static bool has(const struct buffer *strings, const char *variable)
{
    size_t size = strcspn(variable, "=") + 1;

    FOR_EACH_STRING(other, strings)
        if (*other == *variable && strncmp(other, variable, size) == 0)
            return true;
    return false;
}

static bool is_inherited(const char *variable, bool leaves_allocation)
{
    for (size_t i = 0; i < ARRAY_SIZE(not_inherited); i++)
        if (starts(variable, not_inherited[i]))
            return false;
    return !leaves_allocation || !starts(variable, "SLURM_") || starts(variable, "SLURM_CONF");
}

static void add_own(const struct composer *composer, struct buffer *env)
{
    const struct assignment *assignment = &composer->assignment;

    buffer_printf_string(env, "TPOOL_POOL=%s", assignment->pool->name);
    buffer_printf_string(env, "TPOOL_SOCKET=%s", composer->context->socket);
    buffer_printf_string(env, "TPOOL_SLOT=%u", assignment->slot);
    if (assignment->pool->handler)
        return;
    buffer_printf_string(env, "TPOOL_JOB_ID=%" PRId64, assignment->id);
    buffer_printf_string(env, "TPOOL_ATTEMPT=%" PRIu32, assignment->attempt);
}

void environment_compose(const struct composer *composer, const struct spec *job,
                         struct buffer *env)
{
    struct shared_text *submitted = job->fields[FIELD_ENV].text;
    const struct buffer given =
        submitted ? (struct buffer){submitted->data, submitted->size, 0} : composer->identity.login;
    /* Inside the submitter's allocation, srun would make the job a step of that. */
    bool leaves_allocation = launcher_is_srun(composer->assignment.pool->launcher) &&
                             (has(&given, "SLURM_JOB_ID=") || has(&given, "SLURM_JOBID="));
    AUTO_BUFFER struct buffer own = {0};

    add_own(composer, &own);
    FOR_EACH_STRING(variable, &given)
        if (is_inherited(variable, leaves_allocation) && !has(&own, variable))
            buffer_add_string(env, variable);
    buffer_add(env, own.data, own.size);
}
