#include "config/config.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "config/draft.h"

#define FILE_BYTES_MAX MIB

static void PRINTF(4, 0)
    report(struct draft *draft, int line, const char *kind, const char *format, va_list arguments)
{
    AUTO_FREE char *text = xvasprintf(format, arguments);
    if (line)
        buffer_printf(draft->report, "%s:%d: ", draft->config->path, line);
    buffer_add_text(draft->report, kind);
    text_escape(draft->report, text, strnlen(text, KIB));
    buffer_add_text(draft->report, "\n");
}

void draft_error(struct draft *draft, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(draft, line, "", format, arguments);
    va_end(arguments);
    draft->failed = true;
}

void draft_warning(struct draft *draft, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(draft, line, "warning: ", format, arguments);
    va_end(arguments);
}

struct pool_config *draft_pool(struct draft *draft, const char *name)
{
    struct config *config = draft->config;
    const struct pool_config *known = config_find_pool(config, name);
    if (known)
        return &config->pools[known - config->pools];
    struct pool_config *pool = APPEND(config->pools, config->pool_count);
    snprintf(pool->name, sizeof(pool->name), "%s", name);
    return pool;
}

static struct draft draft_begin(const char *path, struct buffer *problems)
{
    struct draft draft = {.config = xcalloc(1, sizeof(struct config)), .report = problems};
    draft.config->references = 1;
    draft.config->path = xstrdup(path);
    draft_pool(&draft, DEFAULT_POOL);
    return draft;
}

static struct config *draft_finish(struct draft *draft)
{
    draft_resolve(draft);
    if (draft->failed)
        config_unref(&draft->config);
    return draft->config;
}

struct config *config_parse(const char *path, const struct buffer *text, struct buffer *problems)
{
    struct draft draft = draft_begin(path, problems);
    draft_read(&draft, text);
    return draft_finish(&draft);
}

struct config *config_load(const char *path, bool optional, struct buffer *problems)
{
    AUTO_BUFFER struct buffer text = {0};
    int r = buffer_read_file(&text, AT_FDCWD, path, FILE_BYTES_MAX);
    if (r == 0 || (r == -ENOENT && optional))
        return config_parse(path, &text, problems);
    buffer_printf(problems, "%s: %s\n", path, r == -EFBIG ? "larger than 1 MiB" : strerror(-r));
    return NULL;
}

static void copy_settings(struct setting *to, const struct setting *from)
{
    for (size_t i = 0; i < SECTION_KEYS_MAX; i++)
        to[i] = (struct setting){from[i].text ? xstrdup(from[i].text) : NULL, from[i].line};
}

/* An empty value gives the key its default back. */
static void change(struct draft *draft, struct pool_config *pool, const char *key, const char *text)
{
    int index = key_find(pool_keys, key);
    if (index < 0) {
        draft_error(draft, 0, "unknown pool key \"%s\"; did you mean \"%s\"?", key,
                    key_nearest(pool_keys, key));
    } else if (strpbrk(text, "\r\n")) {
        draft_error(draft, 0, "%s must be one line", key);
    } else {
        free(pool->settings[index].text);
        pool->settings[index] = (struct setting){*text ? xstrdup(text) : NULL, 0};
    }
}

struct config *config_amend(const struct config *config, const char *pool,
                            const struct buffer *changes, struct buffer *problems)
{
    struct draft draft = draft_begin(config->path, problems);
    copy_settings(draft.config->daemon.settings, config->daemon.settings);
    for (size_t i = 0; i < config->pool_count; i++)
        copy_settings(draft_pool(&draft, config->pools[i].name)->settings,
                      config->pools[i].settings);

    if (!config_find_pool(config, pool))
        draft_error(&draft, 0, "there is no pool \"%s\"", pool);
    const char *key = NULL;
    FOR_EACH_STRING(string, changes) {
        if (key)
            change(&draft, draft_pool(&draft, pool), key, string);
        key = key ? NULL : string;
    }
    return draft_finish(&draft);
}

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
