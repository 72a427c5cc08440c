#include "worker/compose.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/account.h"
#include "base/given.h"
#include "base/json.h"
#include "base/shell.h"
#include "base/ulimits.h"
#include "store/rows.h"
#include "worker/confine.h"
#include "worker/environment.h"
#include "worker/launcher.h"
#include "worker/own_files.h"

#define DEFAULT_UMASK 022
#define DEFAULT_WARN_BEFORE 60.0

/* Adds the bytes of a stored word, or of each in a stored list, as strings. */
static int add_words(const struct spec *spec, enum field field, struct buffer *out)
{
    AUTO_JSON json_t *value = spec_json(spec, field);
    size_t count = json_is_array(value) ? json_array_size(value) : 1;

    for (size_t i = 0; i < count; i++) {
        if (json_to_bytes(json_is_array(value) ? json_array_get(value, i) : value, out) < 0)
            return -EINVAL;
        buffer_add(out, "", 1);
    }
    return 0;
}

/* The shell with its options, -c and the text; and then $0 and the parameters. */
static int add_command(const struct spec *spec, struct buffer *words)
{
    if (spec_has(spec, FIELD_SHELL) && add_words(spec, FIELD_SHELL, words) < 0)
        return -EINVAL;
    if (!spec_has(spec, FIELD_SHELL))
        buffer_add_string(words, "/bin/sh");
    else if (words->size == 0)
        shell_add_default(words);

    AUTO_FREE char *shell = xstrdup(words->data);
    buffer_add_string(words, "-c");
    int r = add_words(spec, FIELD_COMMAND, words);
    if (r < 0 || !spec_has(spec, FIELD_PARAMETERS))
        return r;
    buffer_add_string(words, shell);
    return add_words(spec, FIELD_PARAMETERS, words);
}

/* `exec` runs no function, and bash takes functions from its environment. */
static bool may_bring_functions(const struct buffer *env)
{
    FOR_EACH_STRING(variable, env)
        if (strstr(variable, "BASH_FUNC_") || strstr(variable, "BASH_ENV="))
            return true;
    return false;
}

static int add_arguments(const struct pool_config *pool, const struct spec *spec,
                         struct order *order)
{
    struct buffer *argv = &order->parts[PART_ARGV];
    AUTO_BUFFER struct buffer words = {0};

    if (spec_has(spec, FIELD_HANDLER) && add_words(spec, FIELD_HANDLER, &words) < 0)
        return -EINVAL;
    if (pool->handler) {
        shell_add_words(argv, words.data ? words.data : pool->handler);
        return 0;
    }
    if ((spec_has(spec, FIELD_ARGV) ? add_words(spec, FIELD_ARGV, &words)
                                    : add_command(spec, &words)) < 0 ||
        words.size == 0)
        return -EINVAL;

    const char *text = shell_text_of(&words);
    size_t taken = 0;
    if (text && !may_bring_functions(&order->parts[PART_ENV])) {
        taken = (size_t)(text - words.data);
        buffer_add(argv, words.data, taken);
        shell_exec_last(argv, text);
        taken += strlen(text);
    }
    buffer_add(argv, words.data + taken, words.size - taken);
    return 0;
}

/* Admission refuses them for a job that has a terminal. */
static bool has_own_files(const struct spec *spec)
{
    return (spec_has(spec, FIELD_STDOUT_PATH) || spec_has(spec, FIELD_STDERR_PATH)) &&
           spec_number(spec, FIELD_TTY) <= 0;
}

/* A submitter does not shape a guarded launcher, and can only add to a pool's nice value. */
static struct ulimits choose_ulimits(const struct pool_config *pool, const struct spec *spec,
                                     struct order_process *process)
{
    struct ulimits ulimits =
        ulimits_parse(launcher_is_guarded(pool) ? NULL : spec_text(spec, FIELD_ULIMITS));

    if (pool->nice != NICE_UNCHANGED)
        process->nice = ulimits.nice =
            (int)(ulimits.nice > 0 ? MAX(ulimits.nice, pool->nice) : pool->nice);
    return ulimits;
}

/* A job that an earlier release stored has only its account's groups. */
static int look_up_user(struct composer *composer, const struct launch *job, bool as_submitter,
                        char **why)
{
    const struct pool_config *pool = composer->assignment.pool;
    uid_t uid = as_submitter ? job->uid : pool->user.id;
    if (uid == NO_ACCOUNT)
        return explain(why, -ESRCH, "the pool's user %s does not exist", pool->user.name);

    int r = identity_look_up(&composer->identity, uid, as_submitter ? job->gid : uid, why);

    if (r == 0)
        identity_take_groups(&composer->identity,
                             as_submitter && spec_has(&job->spec, FIELD_ULIMITS) ? &job->gid : NULL,
                             spec_text(&job->spec, FIELD_GROUPS));
    return r;
}

static int describe_process(struct composer *composer, const struct launch *job,
                            struct order *order, char **why)
{
    const struct assignment *assignment = &composer->assignment;
    const struct pool_config *pool = assignment->pool;
    const struct identity *identity = &composer->identity;
    const struct spec *spec = &job->spec;
    if (look_up_user(composer, job, !pool->user.name, why) < 0)
        return -EAGAIN;

    order->header.window = (struct window){(uint16_t)spec_number(spec, FIELD_TTY_ROWS),
                                           (uint16_t)spec_number(spec, FIELD_TTY_COLUMNS)};
    order->header.worker_slot = assignment->slot;
    order->header.kill_grace = pool->kill_grace;
    order->header.max_output =
        MIN(assignment->is_followed || spec_number(spec, FIELD_FOLLOW) > 0 ? INT64_MAX
                                                                           : pool->max_output,
            assignment->config->daemon.max_total_output);
    order->header.max_jobs = pool->max_jobs_per_worker;
    order->header.process = (struct order_process){
        .change_user = identity->uid != geteuid(),
        .uid = identity->uid,
        .gid = identity->gid,
        .umask = spec_has(spec, FIELD_UMASK)
                     ? (uint32_t)strtoul(spec_text(spec, FIELD_UMASK), NULL, 8)
                     : DEFAULT_UMASK,
        .nice = NICE_UNCHANGED,
        .cwd_is_optional =
            (!spec_has(spec, FIELD_CWD) && !pool->cwd) || spec_has(spec, FIELD_POOL_HOOK),
    };
    AUTO_JSON json_t *holding =
        assignment->holding ? json_loads(assignment->holding, 0, NULL) : NULL;
    AUTO_JSON json_t *warn_signal = spec_json(spec, FIELD_WARN_SIGNAL);
    struct order_options options = {
        .batch_slot = assignment->batch_slot,
        .ulimits = choose_ulimits(pool, spec, &order->header.process),
        .linger = spec_number_or(spec, FIELD_LINGER, isinf(pool->linger) ? 0 : pool->linger),
        .holds_resources = holding != NULL,
        .start_timeout = pool->start_timeout,
        .says_ready = (uint16_t)pool->ready,
        .is_for_cluster = (uint16_t)pool->cluster,
        .oom_kills_one = spec_has(spec, FIELD_SET_ENV) &&
                         strstr(spec_text(spec, FIELD_SET_ENV), "\"" OOM_KILLS_ONE "\":"),
        .is_own_handler = spec_has(spec, FIELD_HANDLER),
        .has_terminal = spec_number(spec, FIELD_TTY) > 0,
        .warn_before = spec_number_or(spec, FIELD_WARN_BEFORE, DEFAULT_WARN_BEFORE),
        .warn_signal = signal_of(warn_signal),
        .is_redirected = {has_own_files(spec) && spec_has(spec, FIELD_STDOUT_PATH),
                          has_own_files(spec)},
    };
    composer->cgroup = confine_job(assignment, spec, holding,
                                   cgroups_features(composer->context->cgroups), &options);
    buffer_add(&order->parts[PART_OPTIONS], &options, sizeof(options));
    buffer_add_string(&order->parts[PART_OPTIONS],
                      spec_has(spec, FIELD_TTY_MODES) ? spec_text(spec, FIELD_TTY_MODES) : "");
    if (pool->cancel_command &&
        launcher_resolve(pool->cancel_command, &order->parts[PART_OPTIONS], why) < 0)
        return -ENOENT;
    buffer_add(&order->parts[PART_OPTIONS], "", 1);
    if (pool->cluster && launcher_find_slurm(&order->parts[PART_OPTIONS], why) < 0)
        return -ENOENT;
    buffer_add(&order->parts[PART_OPTIONS], "", 1);
    buffer_add(&order->parts[PART_GROUPS], identity->groups.data, identity->groups.size);
    if (!environment_compose(composer, spec, holding, &order->parts[PART_ENV]))
        return explain(
            why, -EINVAL,
            "it was not run, because its --env names a GPU that another job holds; to wait for one, give --gpus instead");
    if (!spec_has(spec, FIELD_CWD))
        buffer_add_string(&order->parts[PART_CWD], pool->cwd ? pool->cwd : identity->home);
    if ((spec_has(spec, FIELD_CWD) && add_words(spec, FIELD_CWD, &order->parts[PART_CWD]) < 0) ||
        add_arguments(pool, spec, order) < 0)
        return explain(why, -EINVAL, "its record in the store is damaged");
    return pool->launcher ? launcher_wrap(pool, &order->parts[PART_ARGV], why) : 0;
}

/* Nothing of a submitter's shapes a pool's handler. */
int compose_warm_up(struct composer *composer, struct order *order, char **why)
{
    order->header.kind = composer->assignment.is_trial ? ORDER_TRY : ORDER_WARM;
    return describe_process(composer, &(struct launch){.uid = geteuid(), .gid = getegid()}, order,
                            why);
}

/* A guarded launcher may be all that keeps a submitter from the rights of the pool's user. The
 * files are opened outside it, and so as the submitter. */
static int redirect(struct composer *composer, const struct launch *job, struct order *order,
                    char **why)
{
    bool guarded = launcher_is_guarded(composer->assignment.pool);

    if (guarded && identity_look_up(&composer->submitter, job->uid, job->gid, why) < 0)
        return -ESRCH;
    own_files_add(&job->spec, guarded ? &composer->submitter : &composer->identity, order);
    return 0;
}

/* The pool's own hooks are no favour to the user, unless they run as that user. */
static int check_submitter(struct composer *composer, const struct launch *job, char **why)
{
    bool as_other = composer->assignment.pool->user.name;
    struct identity *identity = as_other ? &composer->submitter : &composer->identity;

    if (job->uid == geteuid() || (as_other && spec_has(&job->spec, FIELD_POOL_HOOK)))
        return 0;
    if (account_is_former(job->uid))
        return explain(why, -EINVAL,
                       "it was not run, because its user's account has been deleted or renamed");
    int r = identity_look_up(identity, job->uid, job->gid, why);
    if (r == -EMFILE || r == -ENFILE)
        return -EAGAIN;
    return r < 0 ? -ESRCH : identity_check(identity, composer->assignment.user_name, why);
}

static int compose(struct composer *composer, const struct launch *job, struct order *order,
                   char **why)
{
    const struct assignment *assignment = &composer->assignment;
    const struct pool_config *pool = assignment->pool;
    enum field input = pool->handler ? FIELD_PAYLOAD : FIELD_STDIN;
    int r = pool->handler && !spec_has(&job->spec, FIELD_HANDLER)
                ? compose_warm_up(composer, order, why)
                : describe_process(composer, job, order, why);

    order->header.kind = pool->handler               ? ORDER_CALL
                         : assignment->is_foreground ? ORDER_FOREGROUND
                                                     : ORDER_RUN;
    order->header.id = assignment->id;
    order->header.attempt = assignment->attempt;
    order->header.timeout = spec_number_or(&job->spec, FIELD_TIMEOUT, pool->timeout);
    buffer_add(&order->parts[PART_INPUT], spec_text(&job->spec, input),
               spec_text_size(&job->spec, input));
    return r == 0 && !pool->handler && has_own_files(&job->spec)
               ? redirect(composer, job, order, why)
               : r;
}

int compose_job(struct composer *composer, struct order *order, char **why)
{
    struct launch job = {0};
    int r = store_read_launch(composer->context->store, composer->assignment.id, &job, why);

    if (r == -ENOENT)
        r = -EINVAL;
    else if (r == 0 && (r = check_submitter(composer, &job, why)) == 0)
        r = compose(composer, &job, order, why);
    spec_free(&job.spec);
    return r;
}
