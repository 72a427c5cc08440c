#include "config/config.h"

#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "base/units.h"
#include "config/keys.h"

/* In seconds, or in ticks if that is less. */
#define OWN_KEEP_ALIVE 30.0

struct config *config_ref(struct config *config)
{
    config->references++;
    return config;
}

static void free_settings(struct setting *settings)
{
    for (size_t i = 0; i < SECTION_KEYS_MAX; i++)
        free(settings[i].text);
}

static void free_parts(struct config *config)
{
    free_settings(config->daemon.settings);
    for (size_t i = 0; i < config->pool_count; i++) {
        free_settings(config->pools[i].settings);
        needs_free(&config->pools[i].needs);
        buffer_free(&config->pools[i].env.strings);
        free(config->pools[i].allow.users);
        free(config->pools[i].allow.groups);
    }
    for (size_t i = 0; i < config->user_count; i++) {
        free_settings(config->users[i].settings);
        free(config->users[i].name);
    }
    free(config->users);
    free_settings(config->machine.settings);
    buffer_free(&config->machine.gpus.names);
    free(config->machine.threads.items);
    json_decref(config->resources);
    free(config->path);
}

void config_unref(struct config **reference)
{
    for (struct config *config = TAKE(*reference), *base; config && --config->references == 0;
         config = base) {
        base = config->base;
        if (base)
            needs_free(&config->pools->needs);
        else
            free_parts(config);
        free(config->pools);
        free(config);
    }
}

struct config *config_derive(struct config *base, const struct pool_config *pool,
                             const struct needs *needs)
{
    struct pool_config *own = CLONE(*(struct pool_config *)pool);

    own->policy = (struct policy){POLICY_DOUBLING,
                                  0,
                                  pool->policy.max,
                                  QUEUE_UNBOUNDED,
                                  FULL_ABORT,
                                  INFINITY,
                                  fmin(OWN_KEEP_ALIVE, OWN_KEEP_ALIVE * base->daemon.tick)};
    own->needs = needs_with_defaults(needs, &pool->needs);
    own->handler = "that of its jobs";
    own->ready = false;
    own->overflow = NULL;
    return CLONE((struct config){1, .daemon = base->daemon, .machine = base->machine,
                                 .resources = base->resources, .pools = own, .pool_count = 1,
                                 .base = config_ref(base)});
}

bool config_handlers_differ(const struct pool_config *a, const struct pool_config *b)
{
    for (const char *const *key =
             (const char *const[]){"handler", "ready", "env", "cwd", "user", "launcher", "cpus",
                                   "memory", "gpus", "uses", "nice", "linger", "start_timeout",
                                   NULL};
         *key; key++) {
        const char *one = a->settings[key_find(pool_keys, *key)].text,
                   *other = b->settings[key_find(pool_keys, *key)].text;
        if (strcmp(one ? one : "", other ? other : "") != 0)
            return true;
    }
    return false;
}

const struct pool_config *config_find_pool(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->pool_count; i++)
        if (strcasecmp(config->pools[i].name, name) == 0)
            return &config->pools[i];
    return NULL;
}

static bool holds(const id_t *ids, size_t count, id_t id)
{
    while (count > 0 && ids[count - 1] != id)
        count--;
    return count > 0;
}

bool config_allows(const struct pool_config *pool, const struct caller *caller)
{
    const struct allow_list *allow = &pool->allow;
    bool allowed = !allow->text || caller->admin ||
                   holds(allow->users, allow->user_count, caller->uid) ||
                   holds(allow->groups, allow->group_count, caller->gid);
    for (size_t i = 0; i < caller->group_count && !allowed; i++)
        allowed = holds(allow->groups, allow->group_count, caller->groups[i]);
    return allowed;
}

static bool is_within(const char *resource, double amount, double total, struct refusal *refusal)
{
    if (!(amount > total))
        return true;
    AUTO_FREE char *wanted = amount_text(resource, amount);
    AUTO_FREE char *had = amount_text(resource, total);
    return refuse(refusal, ERROR_TOO_LARGE, "the job needs %s, but this machine's budget has %s",
                  wanted, had);
}

static bool refuse_unknown_resource(const struct config *config, const char *name,
                                    struct refusal *refusal)
{
    struct suggestion nearest = {.typed = name};
    const char *known;
    json_t *total;

    json_object_foreach(config->resources, known, total)
        suggestion_offer(&nearest, known);
    AUTO_FREE char *hint = suggestion_hint(&nearest);
    return refuse(refusal, ERROR_BAD_REQUEST, "there is no resource \"%s\" in [resources]%s", name,
                  hint);
}

static bool has_gpus(const struct gpu_sizes *gpus, const struct needs *needs,
                     struct refusal *refusal)
{
    double wanted = needs->gpus > 0 ? ceil(needs->gpus) : needs->gpu_memory > 0, large = 0,
           largest = 0;

    if (!is_within("gpus", isnan(needs->gpus) ? wanted : needs->gpus, (double)gpus->count, refusal))
        return false;
    for (size_t i = 0; i < gpus->count; i++) {
        large += (double)gpus->memory[i] >= needs->gpu_memory;
        largest = fmax(largest, (double)gpus->memory[i]);
    }
    if (large >= wanted)
        return true;
    return largest == 0
               ? refuse(
                     refusal, ERROR_TOO_LARGE,
                     "--gpu-memory needs nvidia-smi, to tell how much the GPUs have; see tpool status")
               : refuse(
                     refusal, ERROR_TOO_LARGE,
                     "the job needs %g GPU%s with %s, but this machine has %g; its largest has %s",
                     wanted, wanted == 1 ? "" : "s", format_size((int64_t)needs->gpu_memory).text,
                     large, format_size((int64_t)largest).text);
}

bool config_covers(const struct config *config, const struct gpu_sizes *gpus,
                   const struct pool_config *pool, const struct needs *job, struct refusal *refusal)
{
    AUTO_NEEDS struct needs needs = needs_charged(job, &pool->needs, pool->launcher);
    const char *name;
    json_t *count;

    if (needs.gpus == 0 && needs.gpu_memory > 0)
        return refuse(refusal, ERROR_BAD_REQUEST, "a job with 0 GPUs cannot have --gpu-memory");
    if (pool->handler && needs_any(job))
        return refuse(refusal, ERROR_BAD_REQUEST,
                      "in pool %s the handler holds the resources, so a job cannot ask for any",
                      pool->name);
    json_object_foreach(needs.uses, name, count) {
        if (!json_get(config->resources, name))
            return refuse_unknown_resource(config, name, refusal);
        if (!is_within(name, json_number_value(count), json_get_number(config->resources, name),
                       refusal))
            return false;
    }
    return is_within("cpus", needs.cpus, config->machine.cpus, refusal) &&
           is_within("memory", needs.memory, config->machine.memory, refusal) &&
           (!gpus || has_gpus(gpus, &needs, refusal));
}

/* A section with a higher rank overrides one with a lower. 0 is not about that user. */
static int rank_for(const struct user_config *section, const struct caller *user)
{
    if (section->name[0] == '@')
        return user->gid == section->id || holds(user->groups, user->group_count, section->id) ? 2
                                                                                               : 0;
    return !section->name[0] ? 1 : user->uid == section->id ? 3 : 0;
}

struct user_rules config_user_rules(const struct config *config, size_t gpus,
                                    const struct caller *user)
{
    struct user_config merged;

    merged.rules = (struct user_rules){INFINITY, INFINITY, INFINITY, INFINITY, 1};
    for (int rank = 1; rank <= 3; rank++)
        for (size_t i = 0; i < config->user_count; i++) {
            if (rank_for(&config->users[i], user) != rank)
                continue;
            for (const struct key *key = user_keys; key->name; key++)
                if (config->users[i].settings[key - user_keys].text)
                    memcpy((char *)&merged + key->offset, (char *)&config->users[i] + key->offset,
                           sizeof(double));
        }
    if (signbit(merged.rules.max_gpus))
        merged.rules.max_gpus *= -(double)gpus;
    return merged.rules;
}

static bool is_under_cap(const char *resource, double amount, double cap, struct refusal *refusal)
{
    if (!(amount > cap))
        return true;
    AUTO_FREE char *wanted = amount_text(resource, amount);
    AUTO_FREE char *most = amount_text(resource, cap);
    return refuse(
        refusal, ERROR_TOO_LARGE,
        "the job needs %s, but its user's max_%s is %s; a --preemptible job may have more", wanted,
        resource, most);
}

bool config_caps_cover(const struct config *config, const struct gpu_sizes *gpus,
                       const struct caller *user, const struct pool_config *pool,
                       const struct needs *job, struct refusal *refusal)
{
    struct user_rules rules = config_user_rules(config, gpus->count, user);
    AUTO_NEEDS struct needs needs = needs_charged(job, &pool->needs, pool->launcher);
    double share = 0;

    for (size_t i = 0; i < gpus->count; i++)
        if (needs.gpu_memory > 0 && (double)gpus->memory[i] >= needs.gpu_memory)
            share = fmax(share, floor(1000 * needs.gpu_memory / (double)gpus->memory[i]) / 1000);
    if (rules.max_running == 0)
        return refuse(refusal, ERROR_TOO_LARGE,
                      "its user's max_running is 0; only --preemptible jobs may run");
    return is_under_cap("cpus", needs.cpus, rules.max_cpus, refusal) &&
           is_under_cap("memory", needs.memory == MEMORY_AUTO ? 1 : needs.memory, rules.max_memory,
                        refusal) &&
           is_under_cap("gpus", fmax(share, needs.gpus), rules.max_gpus, refusal);
}

static void print_resources(const json_t *resources, struct buffer *out)
{
    const char *name;
    json_t *count;

    buffer_add_text(out, json_object_size(resources) > 0 ? "\n[resources]\n" : "");
    json_object_foreach((json_t *)resources, name, count)
        buffer_printf(out, "%s = %lld\n", name, json_integer_value(count));
}

static void print_section(const struct key *keys, const void *section, struct buffer *out)
{
    for (const struct key *key = keys; key->name; key++) {
        AUTO_BUFFER struct buffer value = {0};
        key->type->print(key, (const char *)section + key->offset, &value);
        if (value.size > 0)
            buffer_printf(out, "%s = %s\n", key->name, value.data);
    }
}

static void print_pool(const struct pool_config *pool, struct buffer *out)
{
    struct pool_config written = *pool;

    written.launcher = pool->cluster ? NULL : pool->launcher;
    buffer_printf(out, "\n[pool %s]\n", pool->name);
    print_section(pool_keys, &written, out);
}

void config_print(const struct config *config, struct buffer *out)
{
    buffer_add_text(out, "[daemon]\n");
    print_section(daemon_keys, &config->daemon, out);
    buffer_add_text(out, "\n[machine]\n");
    print_section(machine_keys, &config->machine, out);
    print_resources(config->resources, out);
    for (size_t i = 0; i < config->pool_count; i++)
        print_pool(&config->pools[i], out);
    for (size_t i = 0; i < config->user_count; i++) {
        buffer_printf(out, "\n[user%s%s]\n", *config->users[i].name ? " " : "",
                      config->users[i].name);
        print_section(user_keys, &config->users[i], out);
    }
}

void config_print_alone(const struct pool_config *pool, struct buffer *out)
{
    struct pool_config alone = *pool;
    alone.overflow = NULL;
    print_resources(pool->needs.uses, out);
    print_pool(&alone, out);
}

bool config_names_users(const struct config *config)
{
    bool names = false;

    for (size_t i = 0; i < config->pool_count; i++)
        names |= config->pools[i].allow.text != NULL;
    for (size_t i = 0; i < config->user_count; i++)
        names |= config->users[i].name[0] != '\0';
    return names;
}
