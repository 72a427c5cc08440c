#include "config/keys.h"

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "config/amounts.h"
#include "config/values.h"

static const char *const sync_names[] = {"full", "normal", NULL};
static const char *const on_stop_names[] = {"leave", "drain", "cancel", NULL};
static const char *const yes_no_names[] = {"no", "yes", NULL};
static const char *const confine_names[] = {"none", "cpus", "gpus", "both", NULL};
static const char *const cluster_names[] = {"none", "slurm", NULL};
static const char *const show_jobs_names[] = {"own", "all", NULL};

#define DAEMON(field) offsetof(struct daemon_config, field)
#define MACHINE(field) offsetof(struct machine_config, field)
#define POOL(field) offsetof(struct pool_config, field)
#define USER(field) offsetof(struct user_config, rules.field)
#define NEVER (2 * DURATION_MAX)
#define MANY 1e15

const struct key daemon_keys[] = {
    {"socket", &type_path, DAEMON(socket), .max = 107},
    {"state_dir", &type_path, DAEMON(state_dir), .max = 2048},
    {"socket_group", &type_group, DAEMON(socket_group), .fallback = NULL},
    {"tick", &type_duration, DAEMON(tick), "1s", .min = 0.01, .max = 86400},
    {"sync", &type_word, DAEMON(sync), "full", .words = sync_names},
    {"on_stop", &type_word, DAEMON(on_stop), "leave", .words = on_stop_names},
    {"keep_finished", &type_duration, DAEMON(keep_finished), "7d", .max = NEVER},
    {"keep_usage", &type_duration, DAEMON(keep_usage), "400d", .max = NEVER},
    {"show_jobs", &type_word, DAEMON(show_jobs), "own", .words = show_jobs_names},
    {"max_finished", &type_integer, DAEMON(max_finished), "100000", .max = MANY},
    {"max_total_output", &type_size, DAEMON(max_total_output), .fallback = "10G"},
    {"max_total_input", &type_size, DAEMON(max_total_input), .fallback = "10G"},
    {"max_jobs_per_user", &type_integer, DAEMON(max_jobs_per_user), "1000000", 1, .max = MANY},
    {"log_level", &type_word, DAEMON(log_level), "info", .words = log_level_names},
    {0},
};

const struct key machine_keys[] = {
    {"cpus", &type_cpus, MACHINE(cpus), "100%", .min = 0.001, .max = 1e6},
    {"memory", &type_memory, MACHINE(memory), "90%", .min = 1, .max = 0x1p60},
    {"gpus", &type_devices, MACHINE(gpus), .fallback = "auto"},
    {"gpu_variable", &type_variable, MACHINE(gpu_variable), .fallback = "CUDA_VISIBLE_DEVICES"},
    {"skip_busy_gpus", &type_word, MACHINE(skip_busy_gpus), "yes", .words = yes_no_names},
    {"confine", &type_confine, MACHINE(confine), "none", .words = confine_names},
    {0},
};

const struct key pool_keys[] = {
    {"min", &type_workers, POOL(policy.min), "2", .max = POOL_WORKERS_MAX},
    {"max", &type_workers, POOL(policy.max), "200%", .min = 1, .max = POOL_WORKERS_MAX},
    {"policy", &type_word, POOL(policy.kind), "doubling", .words = policy_names},
    {"queue", &type_bound, POOL(policy.queue), "unbounded", .max = MANY},
    {"when_full", &type_word, POOL(policy.when_full), "abort", .words = when_full_names},
    {"trim_interval", &type_duration, POOL(policy.trim_interval), .min = 0.001, .max = NEVER},
    {"keep_alive", &type_duration, POOL(policy.keep_alive), .max = NEVER},
    {"timeout", &type_duration, POOL(timeout), "never", .min = 0.001, .max = NEVER},
    {"max_timeout", &type_duration, POOL(max_timeout), "never", .min = 0.001, .max = NEVER},
    {"kill_grace", &type_duration, POOL(kill_grace), "10s", .max = DURATION_MAX},
    {"linger", &type_duration, POOL(linger), "5s", .max = NEVER},
    {"max_output", &type_size, POOL(max_output), .fallback = "1G"},
    {"nice", &type_integer, POOL(nice), .min = -20, .max = 19},
    {"user", &type_user, POOL(user), .fallback = NULL},
    {"allow", &type_allow, POOL(allow), .fallback = NULL},
    {"handler", &type_shell, POOL(handler), .fallback = NULL},
    {"ready", &type_word, POOL(ready), "no", .words = yes_no_names},
    {"start_timeout", &type_duration, POOL(start_timeout), "10m", .min = 0.001, .max = NEVER},
    {"max_jobs_per_worker", &type_integer, POOL(max_jobs_per_worker), .min = 1, .max = MANY},
    {"cluster", &type_word, POOL(cluster), "none", .words = cluster_names},
    {"cluster_options", &type_prefix, POOL(cluster_options), .fallback = NULL},
    {"launcher", &type_prefix, POOL(launcher), .fallback = NULL},
    {"cancel_command", &type_shell, POOL(cancel_command), .fallback = NULL},
    {"overflow", &type_name, POOL(overflow), .fallback = NULL},
    {"env", &type_variables, POOL(env), .fallback = NULL},
    {"cwd", &type_path, POOL(cwd), .max = 4095},
    {"retries", &type_integer, POOL(retries), "0", .max = 10000},
    {"on_failure", &type_shell, POOL(on_failure), .fallback = NULL},
    {"on_finish", &type_shell, POOL(on_finish), .fallback = NULL},
    {"cpus", &type_need, POOL(needs.cpus), .option = &value_cpus},
    {"memory", &type_need, POOL(needs.memory), .option = &value_memory},
    {"gpus", &type_need, POOL(needs.gpus), .option = &value_gpus},
    {"uses", &type_uses, POOL(needs.uses), .option = &value_uses},
    {"max_load", &type_cpus, POOL(max_load), "off", .min = 0.001, .max = 1e6},
    {"min_free_memory", &type_memory, POOL(min_free_memory), "off", .min = 1, .max = 0x1p60},
    {"start_rate", &type_rate, POOL(start_interval), .fallback = "off"},
    {0},
};

const struct key user_keys[] = {
    {"max_running", &type_cap, USER(max_running), .option = &value_count},
    {"max_cpus", &type_cap, USER(max_cpus), .option = &value_cpus},
    {"max_memory", &type_cap, USER(max_memory), .option = &value_memory},
    {"max_gpus", &type_cap, USER(max_gpus), .option = &value_gpus},
    {"share", &type_weight, USER(share), .min = 0.001, .max = 1000},
    {0},
};

_Static_assert(ARRAY_SIZE(daemon_keys) <= SECTION_KEYS_MAX, "a section holds every key");
_Static_assert(ARRAY_SIZE(pool_keys) <= SECTION_KEYS_MAX, "a section holds every key");

int key_find(const struct key *keys, const char *name)
{
    for (int i = 0; keys[i].name; i++)
        if (strcasecmp(keys[i].name, name) == 0)
            return i;
    return -1;
}

char *key_hint(const struct key *keys, const char *name)
{
    struct suggestion suggestion = {.typed = name};
    for (; keys->name; keys++)
        suggestion_offer(&suggestion, keys->name);
    return suggestion_hint(&suggestion);
}
