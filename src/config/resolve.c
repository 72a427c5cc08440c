/* From what was written to what it means: values, defaults, and the rules between keys. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "base/account.h"
#include "base/paths.h"
#include "config/draft.h"
#include "config/values.h"
#include "wire/order.h"

#define CLUSTER_MAX 100
#define ADAPTIVE_MAX 256
#define HOOK_WORKERS_MAX 256
#define HOOK_KEEP_ALIVE 10

static const struct setting *setting(const struct pool_config *pool, const char *key)
{
    return &pool->settings[key_find(pool_keys, key)];
}

/* Tells whether all that was written is valid. */
static bool resolve_section(struct draft *draft, const struct key *keys,
                            const struct setting *settings, void *section)
{
    bool valid = true;
    for (const struct key *key = keys; key->name; key++) {
        const struct setting *written = &settings[key - keys];
        const char *text = written->text ? written->text : key->fallback;
        AUTO_FREE char *why = NULL;
        if (!text)
            continue;
        int r = *text ? key->type->parse(key, text, (char *)section + key->offset, &why) : -EINVAL;
        /* What is typed now, for `tpool set`, has no line. */
        if (r == -ESRCH && draft->is_lenient && written->line) {
            draft->config->lacks_names = true;
            draft_warning(draft, written->line, "%s (\"%s\") %s", key->name, text, why);
            continue;
        }
        if (r == 0) {
            free(why);
            why = key->type->doubt && !draft->is_stored ? key->type->doubt(key, text) : NULL;
            if (!why)
                continue;
        }
        if (*text)
            draft_error(draft, written->line, "%s (\"%s\") %s", key->name, text, why);
        else
            draft_error(draft, written->line, "%s has no value", key->name);
        valid = false;
    }
    return valid;
}

static void resolve_daemon(struct draft *draft, struct daemon_config *daemon)
{
    struct setting *state_dir = &daemon->settings[key_find(daemon_keys, "state_dir")];
    struct setting *socket = &daemon->settings[key_find(daemon_keys, "socket")];
    if (!state_dir->text)
        state_dir->text = default_state_dir();
    if (!socket->text)
        socket->text = default_socket_path(state_dir->text[0] == '/' ? state_dir->text : "");

    AUTO_FREE char *why = NULL;
    int group = key_find(daemon_keys, "socket_group");
    if (geteuid() == 0 && !daemon->settings[group].text &&
        type_group.parse(&daemon_keys[group], "tpool", &daemon->socket_group, &why) < 0) {
        daemon->socket_group.name = NULL;
        if (account_find("tpool", true, &daemon->socket_group.id) != -ENOENT)
            draft_warning(draft, 0, "only root may connect, because the group tpool %s", why);
    }
    resolve_section(draft, daemon_keys, daemon->settings, daemon);
}

/* No core is given out past whole, so jobs that are confined cannot have more than there are. */
static void resolve_machine(struct draft *draft, struct machine_config *machine)
{
    if (!resolve_section(draft, machine_keys, machine->settings, machine) ||
        !(machine->confine & CONFINE_CPUS))
        return;
    machine->threads = machine_threads("/sys");
    if (machine->cpus > (double)machine->threads.count)
        draft_warning(draft, machine->settings[key_find(machine_keys, "cpus")].line,
                      "cpus is taken as %zu, which is all that jobs can be confined to",
                      machine->threads.count);
    machine->cpus = fmin(machine->cpus, (double)machine->threads.count);
}

static void resolve_size(struct draft *draft, struct pool_config *pool)
{
    struct policy *policy = &pool->policy;
    const struct setting *min = setting(pool, "min");
    const struct setting *max = setting(pool, "max");

    if (!max->text && policy->kind == POLICY_ADAPTIVE)
        policy->max = ADAPTIVE_MAX;
    else if (!max->text && pool->cluster)
        policy->max = CLUSTER_MAX;
    if (!min->text)
        policy->min = pool->cluster ? 0 : MIN(policy->min, policy->max);
    else if (!max->text)
        policy->max = MAX(policy->min, policy->max);
    else if (policy->max < policy->min)
        draft_error(draft, min->line ? max->line : 0, "max (%u) is below min (%u)", policy->max,
                    policy->min);

    bool queue_first = policy->kind == POLICY_QUEUE_FIRST;
    if (!setting(pool, "trim_interval")->text)
        policy->trim_interval = queue_first ? INFINITY : 10;
    if (!setting(pool, "keep_alive")->text)
        policy->keep_alive = queue_first ? 60 : INFINITY;
    if (queue_first && policy->queue == QUEUE_UNBOUNDED && policy->max > MAX(policy->min, 1))
        draft_warning(draft, (max->text ? max : setting(pool, "policy"))->line,
                      "pool %s never grows past %u to its max (%u): queue-first grows only when "
                      "the queue is full, and this one is unbounded",
                      pool->name, MAX(policy->min, 1), policy->max);
}

static void resolve_timeout(struct draft *draft, struct pool_config *pool)
{
    const struct setting *timeout = setting(pool, "timeout");

    if (timeout->text && isfinite(pool->timeout) && pool->timeout > pool->max_timeout)
        draft_error(draft, timeout->line, "timeout (%s) is above max_timeout (%s)", timeout->text,
                    setting(pool, "max_timeout")->text);
    pool->timeout = MIN(pool->timeout, pool->max_timeout);
}

static void resolve_cluster(struct draft *draft, struct pool_config *pool)
{
    const struct setting *options = setting(pool, "cluster_options");

    if (options->text && !pool->cluster)
        draft_error(draft, options->line, "cluster_options needs cluster = slurm");
    else if (options->text && *options->text != '-')
        draft_error(draft, options->line,
                    "cluster_options takes options of srun, such as --partition gpu");
    else if (options->text &&
             (strstr(options->text, "--clusters") || strncmp(options->text, "-M", 2) == 0 ||
              strstr(options->text, " -M")))
        draft_error(draft, options->line,
                    "only srun would go to that cluster; write instead: env = SLURM_CLUSTERS=NAME");
    if (pool->cluster && (pool->launcher || pool->cancel_command || pool->handler))
        draft_error(draft, setting(pool, "cluster")->line,
                    "cluster cannot go with launcher, cancel_command or handler");
    if (pool->cluster)
        pool->launcher = "srun";
}

static double share_of(double cap, double total)
{
    return signbit(cap) ? -cap * total : cap;
}

/* A share is one of the budget. */
static void resolve_user(struct draft *draft, struct user_config *user)
{
    const struct machine_config *machine = &draft->config->machine;
    bool group = user->name[0] == '@';
    struct account account = {0};
    AUTO_FREE char *why = NULL;

    if (*user->name && (group ? type_group : type_user)
                               .parse(&(struct key){.type = group ? &type_group : &type_user},
                                      user->name + group, &account, &why) < 0)
        draft_report(draft, !draft->is_lenient, user->line, "the name in [user %s] %s", user->name,
                     why);
    user->id = account.id;
    draft->config->lacks_names |= account.id == NO_ACCOUNT;
    resolve_section(draft, user_keys, user->settings, user);
    user->rules.max_cpus = share_of(user->rules.max_cpus, machine->cpus);
    user->rules.max_memory = floor(share_of(user->rules.max_memory, machine->memory));
}

static void check_rights(struct draft *draft, const struct pool_config *pool)
{
    bool root = geteuid() == 0;
    if (pool->user.name && !pool->allow.text)
        draft_error(draft, setting(pool, "user")->line,
                    "user needs allow, to say who may run jobs as %s", pool->user.name);
    if (pool->user.name && !root && pool->user.id != geteuid())
        draft_error(draft, setting(pool, "user")->line,
                    "only a daemon run by root can run jobs as user %s", pool->user.name);
    if (pool->handler && root && !pool->user.name)
        draft_error(draft, setting(pool, "handler")->line,
                    "under root, handler needs user, to say whom it runs as");
    if (pool->ready && !pool->handler)
        draft_error(draft, setting(pool, "ready")->line, "ready needs handler");
    if (pool->cancel_command && (!pool->launcher || pool->handler))
        draft_error(draft, setting(pool, "cancel_command")->line,
                    "cancel_command needs launcher, and cannot go with handler");
    if (pool->policy.when_full == FULL_CALLER_RUNS &&
        (pool->handler || pool->user.name || pool->launcher))
        draft_error(draft, setting(pool, "when_full")->line,
                    "when_full = caller-runs cannot go with handler, user, launcher or cluster");
}

/* A pool that needs too much is no error, or a GPU that is missing at boot would stop every pool.
 */
static void check_needs(struct draft *draft, const struct pool_config *pool)
{
    AUTO_REFUSAL struct refusal refusal = {0};
    int line = 0;

    for (const char *const *key = (const char *const[]){"cpus", "memory", "gpus", "uses", NULL};
         *key; key++)
        line = MAX(line, setting(pool, *key)->line);
    if (pool->handler && pool->needs.memory == MEMORY_AUTO)
        draft_error(draft, setting(pool, "memory")->line,
                    "a handler needs a fixed amount of memory, not auto");
    struct gpu_sizes gpus = {0};
    FOR_EACH_STRING(name, &draft->config->machine.gpus.names)
        gpus.count++;
    if (draft->failed ||
        config_covers(draft->config, draft->config->machine.gpus.is_auto ? NULL : &gpus, pool,
                      &NO_NEEDS, &refusal))
        return;
    if (refusal.error == ERROR_TOO_LARGE)
        draft_warning(draft, line, "in pool %s, by default %s", pool->name, refusal.message);
    else
        draft_error(draft, setting(pool, "uses")->line, "%s", refusal.message);
}

static void check_overflow(struct draft *draft, const struct pool_config *pool)
{
    int line = setting(pool, "overflow")->line;
    const struct pool_config *next = config_find_pool(draft->config, pool->overflow);
    if (!next) {
        draft_error(draft, line, "overflow names \"%s\", which is not a pool", pool->overflow);
        return;
    }
    if (!next->handler != !pool->handler)
        draft_error(draft, line, "overflow needs a handler in both %s and %s, or in neither",
                    pool->name, next->name);
    if (pool->policy.queue == QUEUE_UNBOUNDED && !next->launcher && isinf(pool->max_timeout))
        draft_error(
            draft, line,
            "pool %s would never overflow, because its queue is unbounded; set queue, to 0 or more",
            pool->name);

    for (size_t steps = 0; next && next != pool && steps < draft->config->pool_count; steps++)
        next = next->overflow ? config_find_pool(draft->config, next->overflow) : NULL;
    if (next == pool)
        draft_error(draft, line, "overflow makes a cycle that leads back to %s", pool->name);
}

static void derive_hook_settings(struct config *config)
{
    struct pool_config *hooks = &config->hooks, *plain = &config->plain_hooks;

    *hooks = config->pools[0];
    hooks->policy = (struct policy){POLICY_DOUBLING, 0,        HOOK_WORKERS_MAX, QUEUE_UNBOUNDED,
                                    FULL_ABORT,      INFINITY, HOOK_KEEP_ALIVE};
    hooks->needs = NO_NEEDS;
    hooks->ready = false;
    hooks->handler = hooks->on_failure = hooks->on_finish = NULL;
    hooks->max_load = hooks->min_free_memory = hooks->start_interval = 0;
    *plain = *hooks;
    plain->user = (struct account){0};
    plain->launcher = plain->cwd = NULL;
    plain->cluster = false;
    plain->env = (struct variables){0};
}

/* Without any, users, groups, GPUs and the machine's memory would all seem not to exist. */
static int check_descriptors(void)
{
    AUTO_CLOSE int first = open("/", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int second = open("/", O_PATH | O_CLOEXEC);
    return first < 0 || second < 0 ? -errno : 0;
}

void draft_resolve(struct draft *draft)
{
    struct config *config = draft->config;
    int r = check_descriptors();

    if (r < 0) {
        draft_error(draft, 0, "the settings cannot be checked: %s", strerror(-r));
        return;
    }
    resolve_daemon(draft, &config->daemon);
    resolve_machine(draft, &config->machine);

    for (struct pool_config *pool = config->pools; pool < config->pools + config->pool_count;
         pool++) {
        pool->nice = NICE_UNCHANGED;
        pool->needs = NO_NEEDS;
        pool->max_jobs_per_worker = INT64_MAX;
        if (resolve_section(draft, pool_keys, pool->settings, pool)) {
            resolve_size(draft, pool);
            resolve_timeout(draft, pool);
            resolve_cluster(draft, pool);
            check_rights(draft, pool);
            check_needs(draft, pool);
        }
    }
    for (size_t i = 0; i < config->pool_count; i++)
        if (config->pools[i].overflow)
            check_overflow(draft, &config->pools[i]);
    for (size_t i = 0; i < config->user_count; i++)
        resolve_user(draft, &config->users[i]);
    derive_hook_settings(config);
}
