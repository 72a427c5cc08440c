#include "worker/environment.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "worker/launcher.h"

/* They are about the submitter's own service or job, and would mislead this one. */
static const char *const not_inherited[] = {
    "TPOOL_JOB_ID=",   "TPOOL_ATTEMPT=", "TPOOL_CPUS=",     "TPOOL_MEMORY=",  "TPOOL_GPUS=",
    "TPOOL_SUBJECT_",  "NOTIFY_SOCKET=", "WATCHDOG_PID=",   "WATCHDOG_USEC=", "LISTEN_PID=",
    "LISTEN_PIDFDID=", "LISTEN_FDS=",    "LISTEN_FDNAMES=", "INVOCATION_ID=",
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

static void add_devices(const struct assignment *assignment, const json_t *holding,
                        struct buffer *env)
{
    const char *variable = assignment->config->machine.gpu_variable;
    size_t i;
    json_t *name;

    buffer_printf(env, "%s=", variable);
    json_array_foreach(json_get(holding, "devices"), i, name)
        buffer_printf(env, "%s%s", i ? "," : "", json_string_value(name));
    buffer_add(env, "", 1);
    /* Otherwise CUDA counts from the fastest, and an index could name another job's GPU. */
    if (strcmp(variable, "CUDA_VISIBLE_DEVICES") == 0)
        buffer_add_string(env, "CUDA_DEVICE_ORDER=PCI_BUS_ID");
}

static void add_needs(const struct assignment *assignment, const struct spec *job,
                      const json_t *holding, bool threads_are_set, struct buffer *env)
{
    AUTO_NEEDS struct needs own = needs_of(job);
    AUTO_NEEDS struct needs needs = needs_with_defaults(&own, &assignment->pool->needs);
    double memory = needs.memory == MEMORY_AUTO
                        ? json_get_number(json_get(holding, "granted"), "memory")
                        : needs.memory;

    if (needs.cpus > 0)
        buffer_printf_string(env, "TPOOL_CPUS=%.10g", needs.cpus);
    if (needs.cpus > 0 && !threads_are_set)
        buffer_printf_string(env, "OMP_NUM_THREADS=%.0f", ceil(needs.cpus));
    if (memory > 0)
        buffer_printf_string(env, "TPOOL_MEMORY=%.0f", memory);
    if (needs.gpus >= 0)
        buffer_printf_string(env, "TPOOL_GPUS=%.10g", needs.gpus);
    if (needs.gpus >= 0 && !assignment->pool->launcher)
        add_devices(assignment, holding, env);
}

/* Adds those that the environment does not have yet. Of two with one name, the last counts. */
static void add_missing(struct buffer *env, const struct buffer *variables)
{
    FOR_EACH_STRING(variable, variables) {
        char *next = variable + strlen(variable) + 1;
        if (!has(env, variable) &&
            !has(&(struct buffer){next, (size_t)(variables->data + variables->size - next), 0},
                 variable))
            buffer_add_string(env, variable);
    }
}

/* From the strongest: the daemon's, `set_env`, the submitted ones, the pool's, and a login's. */
void environment_compose(const struct composer *composer, const struct spec *job,
                         const json_t *holding, struct buffer *env)
{
    struct shared_text *submitted = job->fields[FIELD_ENV].text;
    const struct buffer given =
        submitted ? (struct buffer){submitted->data, submitted->size, 0} : composer->identity.login;
    /* Inside the submitter's allocation, srun would make the job a step of that. */
    bool leaves_allocation = launcher_is_srun(composer->assignment.pool->launcher) &&
                             (has(&given, "SLURM_JOB_ID=") || has(&given, "SLURM_JOBID="));
    AUTO_BUFFER struct buffer own = {0};

    AUTO_BUFFER struct buffer added = {0};
    AUTO_JSON json_t *set_env = spec_json(job, FIELD_SET_ENV);
    const struct buffer *of_pool = &composer->assignment.pool->env.strings;

    variables_add(set_env, &added);
    add_own(composer, &own);
    add_needs(&composer->assignment, job, holding,
              has(&given, "OMP_NUM_THREADS=") || has(&added, "OMP_NUM_THREADS=") ||
                  has(of_pool, "OMP_NUM_THREADS="),
              &own);
    add_missing(&own, &added);
    if (!submitted)
        add_missing(&own, of_pool);

    FOR_EACH_STRING(variable, &given)
        if (is_inherited(variable, leaves_allocation) && !has(&own, variable))
            buffer_add_string(env, variable);
    buffer_add(env, own.data, own.size);
    add_missing(env, of_pool);
    if (spec_number(job, FIELD_TTY) > 0 && !has(env, "TERM="))
        buffer_add_string(env, "TERM=xterm");
}
