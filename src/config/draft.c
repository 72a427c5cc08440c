#include "config/draft.h"

#include <stdio.h>

#include "base/text.h"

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
