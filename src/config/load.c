/* Making a config: from a file, from text, or from another with a few changes. */
#include <errno.h>
#include <fcntl.h>

#include "config/draft.h"

#define FILE_BYTES_MAX MIB

static struct draft draft_begin(const char *path, struct buffer *problems)
{
    struct draft draft = {.config = xcalloc(1, sizeof(struct config)), .report = problems};
    draft.config->references = 1;
    draft.config->path = xstrdup(path);
    draft.config->resources = json_object();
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

struct config *config_restore(const struct buffer *text, struct buffer *problems)
{
    struct draft draft = draft_begin("stored settings", problems);

    draft.is_stored = true;
    draft_read(&draft, text);
    return draft_finish(&draft);
}

struct config *config_load(const char *path, unsigned flags, struct buffer *problems)
{
    AUTO_BUFFER struct buffer text = {0};
    int r = buffer_read_file(&text, AT_FDCWD, path, FILE_BYTES_MAX);
    if (r < 0 && !(r == -ENOENT && (flags & CONFIG_OPTIONAL))) {
        buffer_printf(problems, "%s: %s\n", path, r == -EFBIG ? "larger than 1 MiB" : strerror(-r));
        return NULL;
    }

    struct draft draft = draft_begin(path, problems);
    draft.is_lenient = flags & CONFIG_LENIENT;
    draft_read(&draft, &text);
    return draft_finish(&draft);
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
        AUTO_FREE char *hint = key_hint(pool_keys, key);
        draft_error(draft, 0, "unknown pool key \"%s\"%s", key, hint);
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
    draft.is_lenient = true;
    copy_settings(draft.config->daemon.settings, config->daemon.settings);
    copy_settings(draft.config->machine.settings, config->machine.settings);
    json_object_update_new(draft.config->resources, json_deep_copy(config->resources));
    for (size_t i = 0; i < config->pool_count; i++)
        copy_settings(draft_pool(&draft, config->pools[i].name)->settings,
                      config->pools[i].settings);
    for (const struct user_config *user = config->users;
         user && user < config->users + config->user_count; user++)
        copy_settings(draft_user(&draft, user->name, user->line)->settings, user->settings);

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
