#include "worker/compose.h"

#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <math.h>
#include <pwd.h>
#include <unistd.h>

#include "base/json.h"
#include "store/launch.h"

#define IDENTITY_LIFETIME 1.0
#define DEFAULT_UMASK 022
#define USER_PATH "/usr/local/bin:/usr/bin:/bin"
#define ROOT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The variables that every job gets, and so none may bring. */
static const char *const own_variables[] = {
    "TPOOL_JOB_ID=", "TPOOL_POOL=", "TPOOL_ATTEMPT=", "TPOOL_SOCKET=", "TPOOL_SLOT=",
};

#define add_variable(env, ...) (buffer_printf(env, __VA_ARGS__), buffer_add(env, "", 1))

void identity_free(struct identity *identity)
{
    buffer_free(&identity->groups);
    buffer_free(&identity->login);
    free(identity->home);
    *identity = (struct identity){0};
}

static void find_groups(struct identity *identity, const char *name)
{
    int count = 32;
    while (getgrouplist(
               name, identity->gid,
               (gid_t *)(void *)buffer_reserve(&identity->groups, (size_t)count * sizeof(gid_t)),
               &count) < 0)
        continue;
    buffer_resize(&identity->groups, (size_t)count * sizeof(gid_t));
}

/* A user who has no entry keeps `gid`, and has no other groups. */
static int look_up(struct identity *identity, uid_t uid, gid_t gid, char **why)
{
    double now = clock_seconds(CLOCK_MONOTONIC_COARSE);
    if (identity->uid == uid && now < identity->expires)
        return 0;

    struct passwd entry, *user = NULL;
    char strings[4096];
    int error = getpwuid_r(uid, &entry, strings, sizeof(strings), &user);
    if (error && error != ENOENT && error != ESRCH)
        return explain(why, -EAGAIN, "cannot look up user %u: %s", uid, strerror(error));

    identity_free(identity);
    identity->expires = now + IDENTITY_LIFETIME;
    identity->uid = uid;
    identity->gid = user ? user->pw_gid : gid;
    identity->home = xstrdup(user ? user->pw_dir : "/");
    add_variable(&identity->login, "HOME=%s", identity->home);
    add_variable(&identity->login, "PATH=%s", uid == 0 ? ROOT_PATH : USER_PATH);
    if (!user)
        return 0;
    add_variable(&identity->login, "USER=%s", user->pw_name);
    add_variable(&identity->login, "LOGNAME=%s", user->pw_name);
    add_variable(&identity->login, "SHELL=%s", *user->pw_shell ? user->pw_shell : "/bin/sh");
    if (uid != geteuid())
        find_groups(identity, user->pw_name);
    return 0;
}

static void add_environment(const struct composer *composer, const struct buffer *given,
                            struct buffer *env)
{
    FOR_EACH_STRING(variable, given->data ? given : &composer->identity->login) {
        bool own = false;
        for (size_t i = 0; i < ARRAY_SIZE(own_variables) && *variable == 'T'; i++)
            own = own || strncmp(variable, own_variables[i], strlen(own_variables[i])) == 0;
        if (!own)
            buffer_add_string(env, variable);
    }
    add_variable(env, "TPOOL_POOL=%s", composer->pool->name);
    add_variable(env, "TPOOL_SOCKET=%s", composer->context->socket);
    add_variable(env, "TPOOL_SLOT=%u", composer->slot);
}

/* Adds the bytes of a stored word, or of each in a stored list, as strings. */
static int add_words(const struct buffer *stored, struct buffer *out)
{
    AUTO_JSON json_t *value = json_loadb(stored->data, stored->size, JSON_DECODE_ANY, NULL);
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < count; i++) {
        if (json_to_bytes(json_is_array(value) ? json_array_get(value, i) : value, out) < 0)
            return -EINVAL;
        buffer_add(out, "", 1);
    }
    return count > 0 ? 0 : -EINVAL;
}

static void add_shell(struct buffer *argv)
{
    buffer_add_string(argv, "/bin/sh");
    buffer_add_string(argv, "-c");
}

/* The job's words reach the launcher as parameters, so the shell never reads them. */
static int add_arguments(const struct pool_config *pool, const struct launch *job,
                         struct buffer *argv)
{
    if (pool->launcher) {
        add_shell(argv);
        add_variable(argv, "%s \"$@\"", pool->launcher);
        buffer_add_string(argv, "launcher");
    }
    if (!job->argv.data)
        add_shell(argv);
    if (!pool->handler)
        return add_words(job->argv.data ? &job->argv : &job->command, argv);
    buffer_add_string(argv, pool->handler);
    return 0;
}

static int describe_process(const struct composer *composer, const struct launch *job,
                            struct order *order, char **why)
{
    const struct pool_config *pool = composer->pool;
    const struct identity *identity = composer->identity;
    uid_t uid = pool->user.name ? pool->user.id : job->uid;
    int r = look_up(composer->identity, uid, pool->user.name ? uid : job->gid, why);
    if (r < 0)
        return r;

    order->header.worker_slot = composer->slot;
    order->header.kill_grace = pool->kill_grace;
    order->header.max_output = pool->max_output;
    order->header.max_jobs = pool->max_jobs_per_worker;
    order->header.process = (struct order_process){
        .change_user = uid != geteuid(),
        .uid = uid,
        .gid = identity->gid,
        .umask = job->umask.data ? (uint32_t)strtoul(job->umask.data, NULL, 8) : DEFAULT_UMASK,
        .nice = (int32_t)pool->nice,
        .cwd_is_optional = !job->cwd.data,
    };
    buffer_add(&order->parts[PART_GROUPS], identity->groups.data, identity->groups.size);
    add_environment(composer, &job->env, &order->parts[PART_ENV]);
    if (!job->cwd.data)
        buffer_add_string(&order->parts[PART_CWD], identity->home);
    if ((job->cwd.data && add_words(&job->cwd, &order->parts[PART_CWD]) < 0) ||
        add_arguments(pool, job, &order->parts[PART_ARGV]) < 0)
        return explain(why, -EINVAL, "its record in the store is damaged");
    return 0;
}

/* Nothing of a submitter's shapes a handler. */
int compose_warm_up(const struct composer *composer, struct order *order, char **why)
{
    order->header.kind = ORDER_WARM;
    return describe_process(composer, &(struct launch){.uid = geteuid(), .gid = getegid()}, order,
                            why);
}

int compose_job(const struct composer *composer, int64_t id, uint32_t attempt, struct order *order,
                char **why)
{
    const struct pool_config *pool = composer->pool;
    __attribute__((cleanup(launch_free))) struct launch job = {0};

    int r = launch_read(composer->context->store, id, &job, why);
    if (r < 0)
        return r == -ENOENT ? -EINVAL : r;
    if (!pool->handler != !job.payload.data)
        return explain(why, -EINVAL, "pool %s now %s", pool->name,
                       pool->handler ? "takes only payloads" : "has no handler");
    r = pool->handler ? compose_warm_up(composer, order, why)
                      : describe_process(composer, &job, order, why);
    if (r < 0)
        return r;

    order->header.kind = pool->handler ? ORDER_CALL : ORDER_RUN;
    order->header.id = id;
    order->header.attempt = attempt;
    order->header.timeout = isnan(job.timeout) ? pool->timeout : job.timeout;
    const struct buffer *input = pool->handler ? &job.payload : &job.input;
    buffer_add(&order->parts[PART_INPUT], input->data, input->size);
    if (!pool->handler) {
        add_variable(&order->parts[PART_ENV], "TPOOL_JOB_ID=%" PRId64, id);
        add_variable(&order->parts[PART_ENV], "TPOOL_ATTEMPT=%" PRIu32, attempt);
    }
    return 0;
}
