#include "config/config.h"

#include <strings.h>

#include "config/keys.h"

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

void config_unref(struct config **reference)
{
    struct config *config = TAKE(*reference);
    if (!config || --config->references > 0)
        return;
    free_settings(config->daemon.settings);
    for (size_t i = 0; i < config->pool_count; i++) {
        free_settings(config->pools[i].settings);
        free(config->pools[i].allow.users);
        free(config->pools[i].allow.groups);
    }
    free(config->pools);
    free(config->path);
    free(config);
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
    buffer_printf(out, "\n[pool %s]\n", pool->name);
    print_section(pool_keys, pool, out);
}

void config_print(const struct config *config, struct buffer *out)
{
    buffer_add_text(out, "[daemon]\n");
    print_section(daemon_keys, &config->daemon, out);
    for (size_t i = 0; i < config->pool_count; i++)
        print_pool(&config->pools[i], out);
}

void config_print_alone(const struct pool_config *pool, struct buffer *out)
{
    struct pool_config alone = *pool;
    alone.overflow = NULL;
    print_pool(&alone, out);
}
