#include "jobs/admission/check.h"

#include "store/store.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/units.h"

#define NEEDS                                                                                      \
    (FIELD_BIT(POOL) | FIELD_BIT(CPUS) | FIELD_BIT(MEMORY) | FIELD_BIT(GPUS) |                     \
     FIELD_BIT(GPU_MEMORY) | FIELD_BIT(USES))

typedef bool check_fn(const struct config *config, struct candidate *job, struct refusal *refusal);

static bool pool_takes(const struct pool_config *pool, const struct caller *owner, bool is_payload,
                       struct refusal *refusal)
{
    if (!config_allows(pool, owner))
        return refuse(refusal, ERROR_DENIED, "pool %s does not allow user %u", pool->name,
                      owner->uid);
    if (is_payload != !!pool->handler)
        return refuse(refusal, ERROR_BAD_REQUEST,
                      is_payload ? "pool %s has no handler to take a payload"
                                 : "pool %s has a handler, and takes only a payload",
                      pool->name);
    return true;
}

/* As opposed to a command, or a payload that brings its own handler. */
static bool needs_pools_handler(const struct spec *spec)
{
    return spec_has(spec, FIELD_PAYLOAD) && !spec_has(spec, FIELD_HANDLER);
}

static bool check_pool(const struct config *config UNUSED, struct candidate *job,
                       struct refusal *refusal)
{
    return job->pool ? pool_takes(job->pool, job->owner, needs_pools_handler(job->spec), refusal)
                     : refuse_unknown_pool(refusal, spec_text(job->spec, FIELD_POOL));
}

static bool has_files(const struct spec *spec)
{
    return spec_has(spec, FIELD_STDOUT_PATH) || spec_has(spec, FIELD_STDERR_PATH);
}

static bool check_kind(const struct config *config UNUSED, struct candidate *job,
                       struct refusal *refusal)
{
    const struct spec *spec = job->spec;
    bool has_terminal = spec_number(spec, FIELD_TTY) > 0;

    if (has_terminal && has_files(spec))
        return refuse(
            refusal, ERROR_BAD_REQUEST,
            "a job with a terminal writes to that, so it cannot have --output or --error");
    if (has_terminal && job->pool && job->pool->cluster)
        return refuse(refusal, ERROR_BAD_REQUEST,
                      "pool %s runs jobs on a cluster, where they get no terminal",
                      job->pool->name);
    if (!spec_has(spec, FIELD_PAYLOAD))
        return true;
    if (has_terminal || (needs_pools_handler(spec) && spec_has(spec, FIELD_SET_ENV)) ||
        spec_has(spec, FIELD_STDIN))
        return refuse(
            refusal, ERROR_BAD_REQUEST,
            "a handler serves many jobs, so a payload cannot have a terminal, input or variables of its own");
    return !(has_files(spec) || spec_has(spec, FIELD_WARN_SIGNAL) ||
             spec_number(spec, FIELD_PREEMPTIBLE) > 0) ||
           refuse(
               refusal, ERROR_BAD_REQUEST,
               "a handler serves many jobs, so a payload cannot have --output, --error, --warn or --preemptible");
}

static bool check_handler(const struct config *config UNUSED, struct candidate *job,
                          struct refusal *refusal)
{
    if (!spec_has(job->spec, FIELD_HANDLER))
        return true;

    AUTO_NEEDS struct needs own = needs_of(job->spec);
    if (!spec_has(job->spec, FIELD_PAYLOAD))
        return refuse(refusal, ERROR_BAD_REQUEST, "a handler takes a payload, and not a command");
    if (job->pool->user.name || job->pool->launcher)
        return refuse(refusal, ERROR_DENIED,
                      "pool %s has a user or a launcher, so a job there cannot bring a handler",
                      job->pool->name);
    return (isnan(own.memory) ? job->pool->needs.memory : own.memory) != MEMORY_AUTO ||
           refuse(refusal, ERROR_BAD_REQUEST, "a handler needs a fixed amount of memory, not auto");
}

/* What needs the daemon to start the job, to run it again or to keep its output; or NULL. */
static const char *bar_to_foreground(const struct spec *spec, const struct pool_config *pool)
{
    const struct {
        bool applies;
        const char *name;
    } bars[] = {
        {pool->user.name, "in a pool that has a user"},
        {pool->launcher, pool->cluster ? "on a cluster" : "in a pool that has a launcher"},
        {pool->handler, "in a pool that has a handler"},
        {spec_number(spec, FIELD_TTY) > 0, "with --tty"},
        {spec_number(spec, FIELD_RETRIES) > 0, "with --retries"},
        {spec_number(spec, FIELD_PREEMPTIBLE) > 0, "that is preemptible"},
        {spec_number(spec, FIELD_LINGER) > 0, "with --linger"},
        {spec_has(spec, FIELD_KEY) && spec_number(spec, FIELD_TRANSIENT) == 0, "with --key"},
        {spec_has(spec, FIELD_UNIQUE), "with --unique"},
        {spec_has(spec, FIELD_BATCH), "of a batch"},
        {has_files(spec), "with --output or --error"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(bars); i++)
        if (bars[i].applies)
            return bars[i].name;
    return NULL;
}

static bool is_foreground(const struct candidate *job)
{
    return spec_number(job->spec, FIELD_FOREGROUND) > 0;
}

static bool check_foreground(const struct config *config UNUSED, struct candidate *job,
                             struct refusal *refusal)
{
    const char *bar = is_foreground(job) ? bar_to_foreground(job->spec, job->pool) : NULL;

    if (is_foreground(job) && job->way == WAY_RETRY)
        return refuse(refusal, ERROR_WRONG_STATE,
                      "it had the input and the sandbox of its `tpool run`, so give that again");

    return !bar ||
           refuse(refusal, ERROR_NOT_FOREGROUND, "a job %s cannot be the child of its caller", bar);
}

static bool check_gpu_variable(const struct config *config, struct candidate *job,
                               struct refusal *refusal)
{
    const char *variable = config->machine.gpu_variable,
               *given = spec_text(job->spec, FIELD_SET_ENV);

    if (!given || !strstr(given, variable) || job->pool->launcher)
        return true;

    AUTO_JSON json_t *variables = spec_json(job->spec, FIELD_SET_ENV);
    bool is_set = !isnan(spec_number_or(job->spec, FIELD_GPUS, job->pool->needs.gpus)) ||
                  spec_has(job->spec, FIELD_GPU_MEMORY) || (config->machine.confine & CONFINE_GPUS);
    return !is_set || !json_get(variables, variable) ||
           refuse(
               refusal, ERROR_BAD_REQUEST,
               "tpoold sets %s to the GPUs that this job reserves, so --env cannot; leave that out, and say with --gpus how many it needs",
               variable);
}

static bool check_group(const struct config *config UNUSED, struct candidate *job,
                        struct refusal *refusal)
{
    return job->db || job->owner->gid == getegid() || geteuid() == 0 ||
           needs_pools_handler(job->spec) || is_foreground(job) ||
           refuse(
               refusal, ERROR_DENIED,
               "your group is %u, but a daemon without root can give a job only its own, %u; submit with that group, or run `tpool stop` and start the daemon with this one",
               job->owner->gid, getegid());
}

static bool check_ulimits(const struct config *config UNUSED, struct candidate *job,
                          struct refusal *refusal)
{
    char letter = job->owner->ulimit_out_of_reach;

    return !letter || is_foreground(job) || !spec_has(job->spec, FIELD_ULIMITS) ||
           refuse(
               refusal, ERROR_DENIED,
               "your ulimit -%c is above what a daemon without root can give a job; lower it, or run `tpool stop` and start the daemon with that limit",
               letter);
}

static bool check_current(const struct config *config UNUSED, struct candidate *job,
                          struct refusal *refusal)
{
    return !spec_has(job->spec, FIELD_REPLACED) ||
           refuse(refusal, ERROR_WRONG_STATE,
                  "job %" PRId64 " was replaced when its batch was given again", job->id);
}

static bool check_timeout(const struct config *config UNUSED, struct candidate *job,
                          struct refusal *refusal)
{
    return spec_number(job->spec, FIELD_TIMEOUT) <=
               fmax(job->pool->max_timeout, job->accepted_timeout) ||
           refuse(refusal, ERROR_TOO_LARGE, "the timeout is above max_timeout of pool %s (%s)",
                  job->pool->name, format_duration(job->pool->max_timeout).text);
}

static bool check_caps(const struct config *config, struct candidate *job, struct refusal *refusal)
{
    if (config->user_count == 0 || !job->gpus || spec_number(job->spec, FIELD_PREEMPTIBLE) > 0 ||
        spec_has(job->spec, FIELD_SUBJECT))
        return true;

    AUTO_NEEDS struct needs needs = needs_of(job->spec);
    return config_caps_cover(config, job->gpus, job->owner, job->pool, &needs, refusal);
}

static bool replaces_any(enum field field, const json_t *names)
{
    FOR_EACH_FIELD(other)
        if ((other == field || field_excludes(field, other)) &&
            json_get(names, job_fields[other].name))
            return true;
    return false;
}

static bool check_admins_limits(const struct config *config UNUSED, struct candidate *job,
                                struct refusal *refusal)
{
    return job->by_admin || job->way == WAY_SUBMIT ||
           !search_leaves_admins_limit(job->db, job->id, job->way == WAY_RETRY,
                                       spec_text(job->changes, FIELD_LABELS)) ||
           refuse(refusal, ERROR_DENIED,
                  "the admin has limited a label of job %" PRId64 ", so it must keep that",
                  job->id);
}

/* An edit that stores no text of its user's takes no room, and may be what saves a job. */
static bool takes_room(const struct candidate *job)
{
    FOR_EACH_FIELD_OF(field, job->changes)
        if (!job->by_admin && !field_is(field, DAEMONS_OWN) &&
            spec_text_size(job->changes, field) > 0)
            return true;
    return job->way != WAY_EDIT;
}

/* What the admin has decided of a job stays so. */
static bool check_admins_acts(const struct config *config UNUSED, struct candidate *job,
                              struct refusal *refusal)
{
    if (job->by_admin)
        return true;

    AUTO_JSON json_t *set_by_admin = spec_json(job->spec, FIELD_ADMIN_FIELDS);
    FOR_EACH_FIELD_OF(field, job->changes) {
        if (field_is(field, DAEMONS_OWN))
            continue;
        if (spec_has(job->spec, FIELD_POOL_HOOK))
            return refuse(refusal, ERROR_DENIED,
                          "job %" PRId64 " is a pool's hook, which only the admin may edit",
                          job->id);
        if (replaces_any(field, set_by_admin))
            return refuse(refusal, ERROR_DENIED,
                          "the admin has set \"%s\" of job %" PRId64
                          ", and only they may change it",
                          job_fields[field].name, job->id);
        if (spec_number(job->spec, FIELD_EXPEDITED) > 0 &&
            field_is(field, FOR_LAUNCH | FOR_SCHEDULING) && field != FIELD_NAME)
            return refuse(refusal, ERROR_DENIED,
                          "job %" PRId64 " is expedited, so only the admin may change its \"%s\"",
                          job->id, job_fields[field].name);
    }
    return true;
}

static bool check_hooks(const struct config *config, struct candidate *job, struct refusal *refusal)
{
    return pool_takes(&config->pools[0], job->owner, false, refusal) ||
           refuse(refusal, refusal->error, "its hook could never run: %s", refusal->message);
}

static bool check_budget(const struct config *config, struct candidate *job,
                         struct refusal *refusal)
{
    AUTO_NEEDS struct needs needs = needs_of(job->spec);
    return config_covers(config, job->gpus, job->pool, &needs, refusal);
}

static bool check_quotas(const struct config *config, struct candidate *job,
                         struct refusal *refusal)
{
    const struct daemon_config *most = &config->daemon;
    struct account_totals totals = job->db ? search_account(job->db, job->owner->uid) : job->totals;
    size_t new_dependencies = spec_dependency_count(job->changes);

    if (!job->is_counted && totals.unfinished >= most->max_jobs_per_user)
        return refuse(refusal, ERROR_QUOTA,
                      "that would take your unfinished jobs past max_jobs_per_user (%" PRId64 ")",
                      most->max_jobs_per_user);
    if (totals.input >= most->max_total_input && takes_room(job))
        return refuse(refusal, ERROR_QUOTA, "your stored jobs have reached max_total_input (%s)",
                      format_size(most->max_total_input).text);
    return job->dependencies + new_dependencies <= DEPENDENCIES_MAX ||
           refuse(refusal, ERROR_QUOTA, "your jobs may wait for at most %d dependencies in all",
                  DEPENDENCIES_MAX);
}

static bool check_disk(const struct config *config UNUSED, struct candidate *job,
                       struct refusal *refusal)
{
    const char *no_room = job->db && takes_room(job) ? store_refusal(job->store) : NULL;
    return !no_room || refuse(refusal, ERROR_STORAGE, "%s", no_room);
}

static bool check_unique(const struct config *config UNUSED, struct candidate *job,
                         struct refusal *refusal)
{
    const char *unique = spec_text(job->spec, FIELD_UNIQUE);

    job->duplicate = job->db && unique ? search_key(job->db, job->owner->uid, unique, true) : 0;
    return !job->duplicate ||
           refuse(refusal, ERROR_WRONG_STATE,
                  "job %" PRId64 " has the same --unique, and is unfinished", job->duplicate);
}

static bool check_parents(const struct config *config UNUSED, struct candidate *job,
                          struct refusal *refusal)
{
    int64_t bad = job->db ? rows_add_new_dependencies(job->db, job->id, job->owner->uid,
                                                      job->changes, job->rows)
                          : 0;

    if (bad >= job->id && job->way != WAY_SUBMIT)
        return refuse(refusal, ERROR_BAD_REQUEST,
                      "a job can depend only on jobs submitted before it");
    return !bad || refuse_unknown_job(refusal, bad);
}

#define IN(way) (1U << WAY_##way)
#define ANY_CHANGE (IN(SUBMIT) | IN(EDIT) | IN(RETRY))

/* A check is made on the ways that it names; and on any, if the change has one of its fields. */
static const struct {
    check_fn *passes;
    unsigned ways;
    uint64_t fields;
} checks[] = {
    {check_pool, ANY_CHANGE | IN(START), 0},
    {check_foreground, ANY_CHANGE | IN(START), 0},
    {check_group, IN(SUBMIT), 0},
    {check_ulimits, IN(SUBMIT), 0},
    {check_current, IN(EDIT) | IN(RETRY), 0},
    {check_admins_acts, IN(EDIT) | IN(RETRY), 0},
    {check_admins_limits, 0, FIELD_BIT(LABELS)},
    {check_kind, 0,
     FIELD_BIT(PAYLOAD) | FIELD_BIT(STDIN) | FIELD_BIT(TTY) | FIELD_BIT(SET_ENV) |
         FIELD_BIT(STDOUT_PATH) | FIELD_BIT(STDERR_PATH) | FIELD_BIT(WARN_SIGNAL) |
         FIELD_BIT(PREEMPTIBLE)},
    {check_handler, ANY_CHANGE | IN(START), 0},
    {check_gpu_variable, 0, NEEDS | FIELD_BIT(SET_ENV)},
    {check_hooks, 0, FIELD_BIT(ON_FAILURE) | FIELD_BIT(ON_FINISH)},
    {check_timeout, IN(RETRY), FIELD_BIT(POOL) | FIELD_BIT(TIMEOUT)},
    {check_budget, IN(SUBMIT) | IN(RETRY), NEEDS},
    {check_caps, IN(SUBMIT) | IN(RETRY), NEEDS | FIELD_BIT(PREEMPTIBLE)},
    {check_disk, ANY_CHANGE | IN(BATCH_HOOKS), 0},
    {check_unique, IN(SUBMIT) | IN(RETRY), 0},
    {check_parents, 0, DEPENDENCY_FIELDS},
    {check_quotas, ANY_CHANGE | IN(BATCH_HOOKS), 0},
};

bool admission_check(const struct config *config, struct candidate *candidate,
                     struct refusal *refusal)
{
    uint64_t changed = candidate->changes ? candidate->changes->present : 0;

    for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
        if (((checks[i].ways & 1U << candidate->way) || (checks[i].fields & changed)) &&
            !checks[i].passes(config, candidate, refusal))
            return false;
    return true;
}

/* A pool's hooks are the admin's, and run for any user. A user's own are the default pool's jobs.
 */
bool admission_check_start(const struct config *config, const struct job *job,
                           const struct pool_config *pool, struct refusal *refusal)
{
    const struct job_template *template = job_template(job);
    bool is_hook = pool == &config->hooks;
    struct spec spec = {.present = template->fields & (FIELD_BIT(PAYLOAD) | FIELD_BIT(HANDLER))};

    spec_set_number(&spec, FIELD_FOREGROUND, template->is_foreground);
    return (is_hook && job_has(job, POOL_HOOK)) ||
           admission_check(config,
                           &(struct candidate){WAY_START, job->task.id, &template->owner, &spec,
                                               .pool = is_hook ? config->pools : pool},
                           refusal);
}
