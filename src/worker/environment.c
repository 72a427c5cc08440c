#include "worker/environment.h"

#include <inttypes.h>
#include <math.h>

#include "base/given.h"
#include "base/shell.h"
#include "base/text.h"
#include "worker/launcher.h"

/* They are about the submitter's own service or job, and would mislead this one. */
static const char *const not_inherited[] = {
    "TPOOL_JOB_ID=",       "TPOOL_ATTEMPT=",  "TPOOL_CPUS=",       "TPOOL_MEMORY=",
    "TPOOL_GPUS=",         "TPOOL_DEVICES=",  "TPOOL_TIMEOUT=",    "TPOOL_DEADLINE=",
    "TPOOL_BATCH_SLOT=",   "TPOOL_SUBJECT_",  "TPOOL_GPU_MEMORY=", "NOTIFY_SOCKET=",
    "WATCHDOG_PID=",       "WATCHDOG_USEC=",  "LISTEN_PID=",       "LISTEN_PIDFDID=",
    "LISTEN_FDS=",         "LISTEN_FDNAMES=", "INVOCATION_ID=",    GIVEN_MARK,
    "TPOOL_GPU_VARIABLE=", OOM_KILLS_ONE,
};

static bool starts(const char *text, const char *start)
{
    return *text == *start && strncmp(text, start, strlen(start)) == 0;
}

/* The variable that has the same name as this one, or NULL. */
static char *find(const struct buffer *env, const char *variable)
{
    size_t size = strcspn(variable, "=") + 1;

    FOR_EACH_STRING(other, env)
        if (*other == *variable && strncmp(other, variable, size) == 0)
            return other;
    return NULL;
}

static void drop(struct buffer *env, const char *variable)
{
    char *old = find(env, variable);

    if (old) {
        size_t size = strlen(old) + 1;
        memmove(old, old + size, (size_t)(env->data + env->size - old) - size);
        buffer_resize(env, env->size - size);
    }
}

static void put(struct buffer *env, const char *variable)
{
    drop(env, variable);
    buffer_add_string(env, variable);
}

static void put_all(struct buffer *env, const struct buffer *variables)
{
    FOR_EACH_STRING(variable, variables)
        put(env, variable);
}

static void give(struct buffer *env, const char *variable)
{
    AUTO_FREE char *start = given_mark(variable);
    const char *replaced = find(env, variable);
    AUTO_FREE char *mark = xasprintf("%s%s", start, replaced ? replaced : "");

    put(env, mark);
    put(env, variable);
}

/* The variable as it would be had tpoold given the submitter nothing, or "". */
static const char *without_gift(const struct buffer *submitted, const char *variable)
{
    AUTO_FREE char *start = given_mark(variable);
    const char *mark = find(submitted, start);

    return mark && starts(mark, start) ? mark + strlen(start) : variable;
}

static bool is_inherited(const char *variable, bool leaves_allocation)
{
    for (size_t i = 0; i < ARRAY_SIZE(not_inherited); i++)
        if (starts(variable, not_inherited[i]))
            return false;
    return !leaves_allocation || !starts(variable, "SLURM_") || starts(variable, "SLURM_CONF");
}

static void inherit(const struct buffer *submitted, const char *launcher, struct buffer *env)
{
    /* Inside the submitter's allocation, srun would make the job a step of that. */
    bool leaves_allocation = launcher_is_srun(launcher) &&
                             (find(submitted, "SLURM_JOB_ID=") || find(submitted, "SLURM_JOBID="));
    bool has_marks = memmem(submitted->data, submitted->size, GIVEN_MARK, strlen(GIVEN_MARK));

    FOR_EACH_STRING(variable, submitted) {
        const char *own = has_marks ? without_gift(submitted, variable) : variable;
        if (*own && is_inherited(own, leaves_allocation))
            buffer_add_string(env, own);
    }
}

/* What runs behind a launcher is granted no memory. */
static double memory_of(const struct assignment *assignment, const struct needs *needs,
                        const json_t *holding)
{
    if (needs->memory != MEMORY_AUTO)
        return needs->memory;
    return assignment->pool->launcher ? assignment->auto_memory
                                      : json_get_number(json_get(holding, "granted"), "memory");
}

static void add_own(const struct composer *composer, const struct spec *job,
                    const struct needs *needs, const json_t *holding, struct buffer *env)
{
    const struct assignment *assignment = &composer->assignment;
    double memory = memory_of(assignment, needs, holding);
    double timeout = spec_number_or(job, FIELD_TIMEOUT, assignment->pool->timeout);
    double granted_gpus = json_get_number(json_get(holding, "granted"), "gpus");
    /* Slurm gives out no fractions. */
    bool whole = launcher_is_srun(assignment->pool->launcher);
    double gpus = granted_gpus > 0                 ? granted_gpus
                  : whole && needs->gpu_memory > 0 ? fmax(needs->gpus, 1)
                                                   : needs->gpus;

    buffer_printf_string(env, "TPOOL_POOL=%s", assignment->pool->name);
    buffer_printf_string(env, "TPOOL_SOCKET=%s", composer->context->socket);
    buffer_printf_string(env, "TPOOL_SLOT=%u", assignment->slot);
    if (needs->cpus > 0)
        buffer_printf_string(env, "TPOOL_CPUS=%.10g", whole ? ceil(needs->cpus) : needs->cpus);
    if (memory > 0)
        buffer_printf_string(env, "TPOOL_MEMORY=%.0f", memory);
    if (gpus >= 0)
        buffer_printf_string(env, "TPOOL_GPUS=%.10g", whole ? ceil(gpus) : gpus);
    if (needs->gpu_memory > 0)
        buffer_printf_string(env, "TPOOL_GPU_MEMORY=%.0f", needs->gpu_memory);
    if (assignment->pool->handler)
        return;
    buffer_printf_string(env, "TPOOL_JOB_ID=%" PRId64, assignment->id);
    buffer_printf_string(env, "TPOOL_ATTEMPT=%" PRIu32, assignment->attempt);
    buffer_printf_string(env, "TPOOL_BATCH_SLOT=%u",
                         assignment->batch_slot ? assignment->batch_slot : assignment->slot + 1);
    if (isfinite(timeout))
        buffer_printf_string(env, "TPOOL_DEADLINE=%.0f",
                             floor(clock_seconds(CLOCK_REALTIME) + timeout));
    if (assignment->pool->launcher && isfinite(timeout))
        buffer_printf_string(env, "TPOOL_TIMEOUT=%.0f", ceil(timeout));
}

/* `variable` has that name, and lists cards. */
static void give_visible(struct buffer *env, const char *name, const char *variable)
{
    give(env, variable);
    /* Otherwise CUDA counts from the fastest, and an index could name another job's GPU. */
    if (strcmp(name, "CUDA_VISIBLE_DEVICES") == 0)
        give(env, "CUDA_DEVICE_ORDER=PCI_BUS_ID");
    /* HIP and OpenCL apply these to the cards that ROCr has left, where they would name none. */
    if (strcmp(name, "ROCR_VISIBLE_DEVICES") == 0) {
        drop(env, "HIP_VISIBLE_DEVICES=");
        drop(env, "CUDA_VISIBLE_DEVICES=");
        drop(env, "GPU_DEVICE_ORDINAL=");
    }
}

/* CUDA numbers only the cards that it can open, so behind a filter the job's count from 0. */
static void give_devices(const struct composer *composer, const json_t *holding, struct buffer *env)
{
    const char *name = composer->assignment.config->machine.gpu_variable;
    AUTO_BUFFER struct buffer variable = {0};
    size_t i;
    json_t *device;

    buffer_printf(&variable, "%s=", name);
    json_array_foreach(json_get(holding, "devices"), i, device)
        if (composer->cgroup.filter.is_on)
            buffer_printf(&variable, "%s%zu", i ? "," : "", i);
        else
            buffer_printf(&variable, "%s%s", i ? "," : "", json_string_value(device));
    give_visible(env, name, variable.data);
    buffer_resize(&variable, 0);
    json_array_foreach(json_get(holding, "devices"), i, device)
        buffer_printf(&variable, "%s%s", i ? "," : "TPOOL_DEVICES=", json_string_value(device));
    if (variable.size == 0)
        return;
    put(env, variable.data);
    buffer_printf_string(env, "TPOOL_GPU_VARIABLE=%s", name);
}

static bool names_card(const char *word, const json_t *card)
{
    return strcmp(word, json_string_value(json_array_get(card, 0))) == 0 ||
           (strchr(word, '-') && starts(json_string_value(json_array_get(card, 1)), word));
}

/* A job that has chosen cards for itself keeps those of them that nobody holds. Gives false if it
 * would lose one that `set_env` names. */
static bool hide_held_devices(const struct assignment *assignment, const json_t *set_env,
                              struct buffer *env)
{
    AUTO_JSON json_t *gpus = json_loads(assignment->other_gpus, 0, NULL);
    const char *name = assignment->config->machine.gpu_variable;
    AUTO_BUFFER struct buffer variable = {0};
    size_t i;
    json_t *card;

    buffer_printf(&variable, "%s=", name);
    const char *chosen = find(env, variable.data);
    size_t empty = variable.size;
    AUTO_FREE char *list = xstrdup(chosen ? chosen + empty : json_get_text(gpus, "all"));
    for (char *rest = list, *word; (word = strtok_r(rest, ", ", &rest));) {
        bool held = false;
        json_array_foreach(json_get(gpus, "held"), i, card)
            held = held || names_card(word, card);
        if (held && json_get(set_env, name))
            return false;
        if (!held)
            buffer_printf(&variable, "%s%s", variable.size > empty ? "," : "", word);
    }
    give_visible(env, name, variable.data);
    return true;
}

/*
 * Adds the job's variables under names that mean nothing to the launcher. TPOOL_ENV is the shell
 * text that gives each its name back, unless the launcher has set that variable. env(1) does so
 * with no value in its command line, and for names that a shell would drop.
 */
static void add_hidden(const struct buffer *of_job, struct buffer *env)
{
    AUTO_BUFFER struct buffer hidden = {0};
    AUTO_BUFFER struct buffer script = {0};
    AUTO_BUFFER struct buffer removals = {0};
    AUTO_BUFFER struct buffer assignments = {0};
    unsigned count = 0;

    FOR_EACH_STRING(variable, of_job) {
        const char *shown = find(env, variable);
        int size = (int)strcspn(variable, "=");
        if (shown && strcmp(shown, variable) == 0)
            continue;
        buffer_printf_string(&hidden, "TPOOL_ENV%u=%s", ++count, variable);
        buffer_printf(&removals, " -uTPOOL_ENV%u", count);
        buffer_printf(&assignments, " ${TPOOL_ENV%u}", count);
        if (!shell_only_imports(variable, (size_t)size) || starts(variable, "TPOOL_ENV"))
            continue;
        buffer_printf(&script, "[ \"${%.*s+=$%.*s}\" = ", size, variable, size, variable);
        text_quote(&script, shown ? shown + size : "");
        buffer_printf(&script, " ]||unset TPOOL_ENV%u;", count);
    }
    /* nice(1) runs a program whose name env(1) would misread. */
    buffer_printf_string(env,
                         "TPOOL_ENV=%scase $1 in -|*=*) set -- /usr/bin/nice -n0 -- \"$@\"; esac;"
                         "exec /usr/bin/env -S '-uTPOOL_ENV%s --%s' \"$@\"",
                         buffer_text(&script), buffer_text(&removals), buffer_text(&assignments));
    buffer_add(env, hidden.data, hidden.size);
}

/* From the weakest: a login's, the defaults, the submitted ones, `set_env`, and the daemon's. */
bool environment_compose(const struct composer *composer, const struct spec *job,
                         const json_t *holding, struct buffer *env)
{
    const struct pool_config *pool = composer->assignment.pool;
    struct shared_text *submitted = job->fields[FIELD_ENV].text;
    AUTO_JSON json_t *set_env = spec_json(job, FIELD_SET_ENV);
    AUTO_NEEDS struct needs asked = needs_of(job);
    AUTO_NEEDS struct needs needs = needs_with_defaults(&asked, &pool->needs);
    AUTO_BUFFER struct buffer defaults = {0};
    AUTO_BUFFER struct buffer added = {0};
    AUTO_BUFFER struct buffer own = {0};

    if (needs.cpus > 0)
        buffer_printf_string(&defaults, "OMP_NUM_THREADS=%.0f", ceil(needs.cpus));
    if (spec_number(job, FIELD_TTY) > 0)
        buffer_add_string(&defaults, "TERM=xterm");
    put_all(&defaults, &pool->env.strings);
    if (submitted)
        inherit(&(struct buffer){submitted->data, submitted->size, 0}, pool->launcher, env);
    else
        put_all(env, &composer->identity.login);
    variables_add(set_env, &added);
    FOR_EACH_STRING(variable, &defaults)
        if ((!submitted || !find(env, variable)) && !find(&added, variable))
            give(env, variable);
    put_all(env, &added);
    if (!pool->launcher && (needs.gpus >= 0 || needs.gpu_memory > 0 ||
                            (composer->assignment.config->machine.confine & CONFINE_GPUS)))
        give_devices(composer, holding, env);
    else if (!pool->launcher && composer->assignment.other_gpus &&
             !hide_held_devices(&composer->assignment, set_env, env))
        return false;
    add_own(composer, job, &needs, holding, &own);
    put_all(env, &own);

    if (launcher_is_guarded(pool)) {
        AUTO_BUFFER struct buffer of_job = *env;
        *env = (struct buffer){0};
        put_all(env, &composer->identity.login);
        put_all(env, &pool->env.strings);
        put_all(env, &own);
        add_hidden(&of_job, env);
    }
    return true;
}
