#include "cli/batch/guards.h"

#include <string.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/batch/scratch.h"
#include "cli/job.h"

#define SHOWN_BYTES_MAX 300
/* With these a value could end a string, or a command, in most languages. */
#define CODE_CHARACTERS "'\"`\\$;|&<>\n"

static char *hint_for(const struct template *template, const char *word)
{
    struct suggestion nearest = {.typed = word};
    AUTO_BUFFER struct buffer names = {0};

    if (*word == '%')
        return xstrdup("for the job's slot, use $TPOOL_BATCH_SLOT with -c");
    if (!template->names)
        return xstrdup("for the item, write {}");
    FOR_EACH_STRING(name, template->names) {
        suggestion_offer(&nearest, name);
        if (names.size < SHOWN_BYTES_MAX)
            buffer_printf(&names, "%s{%s}", names.size ? ", " : "", name);
    }
    return nearest.best ? xasprintf("did you mean {%s}?", nearest.best)
                        : xasprintf("the columns are %s", names.data);
}

void guards_check_braces(const struct guards *guards, const char *text)
{
    const struct template *template = guards->template;

    for (const char *at = text; *at; at++) {
        struct placeholder placeholder = template_at(template, text, at);
        size_t size = template_doubt(template, text, at);
        if (placeholder.size && placeholder.modifier != PLACE_BRACE &&
            placeholder.column != ALL_COLUMNS && template->grouped)
            fail(guards->invocation, EXIT_USAGE,
                 "with -n or -X a job has several rows, so it cannot name a column");
        at += placeholder.size ? placeholder.size - 1 : 0;
        if (!size)
            continue;
        AUTO_FREE char *word = xstrndup(at + 1, size - 2);
        AUTO_FREE char *hint = hint_for(template, word);
        say("{%s} names no column; %s", word, hint);
        fail(guards->invocation, EXIT_USAGE,
             "for braces of your own, put a backslash before them, inside quotes: '\\{%s}'", word);
    }
}

void guards_add_word(struct guards *guards, const char *word, bool is_path, bool is_code)
{
    const char *at = word;

    for (struct placeholder next; (next = template_next(guards->template, word, &at)).size;) {
        if (!next.may_be_empty && (is_path || next.size < strlen(word)))
            buffer_printf_string(&guards->joined, "%.*s", (int)next.size, at - next.size);
        if (is_code)
            buffer_printf_string(&guards->in_code, "%.*s", (int)next.size, at - next.size);
    }
}

static bool check_values(const struct guards *guards, const struct item *item, bool for_code,
                         char **why)
{
    FOR_EACH_STRING(placeholder, for_code ? &guards->in_code : &guards->joined) {
        AUTO_BUFFER struct buffer values = {0};
        template_fill(guards->template, placeholder, &item->values, item->number, &values);
        FOR_EACH_STRING(value, &values) {
            const char *mark = strpbrk(value, CODE_CHARACTERS);
            if (for_code && mark)
                return explain(
                    why, false,
                    "%s stands in text that another program reads as code, and holds a %c; give it to that program as an argument or with --env, or if it is meant as code, write \"$1\" in the text of -c",
                    placeholder, *mark);
            if (!for_code && !*value && guards->template->marker)
                return explain(why, false, "%s is empty, and is part of a path or a longer word",
                               placeholder);
            if (!for_code && !*value)
                return explain(
                    why, false,
                    "%s is empty, and is part of a path or a longer word; fill it in, or write %.*s?} to allow that",
                    placeholder, (int)strlen(placeholder) - 1, placeholder);
        }
    }
    return true;
}

static bool has_code(const char *pattern, char code)
{
    for (const char *at = pattern; (at = strchr(at, '%')) && at[1]; at += 2)
        if (at[1] == code)
            return true;
    return false;
}

static const json_t *field_of(const struct guards *guards, const json_t *job, const char *name)
{
    return json_get(json_get(job, name) ? job : guards->invocation->request, name);
}

static bool check_file(struct guards *guards, const struct item *item, const json_t *job,
                       const char *field, char **why)
{
    AUTO_BUFFER struct buffer pattern = {0};
    AUTO_BUFFER struct buffer path = {0};
    struct stat found;

    if (json_get(guards->invocation->request, "append") ||
        json_to_bytes(field_of(guards, job, field), &pattern) < 0 || has_code(pattern.data, 'j') ||
        (has_code(pattern.data, 'x') && !field_of(guards, job, "name")))
        return true;
    if (*pattern.data != '/') {
        AUTO_JSON json_t *here = job_directory(guards->invocation);
        json_to_bytes(json_get(job, "cwd") ? json_get(job, "cwd") : here, &path);
    }
    buffer_printf(&path, "/%s", pattern.data);
    if (stat(path.data, &found) == 0 && !S_ISREG(found.st_mode))
        return true;

    AUTO_FREE char *file = path_resolved(path.data);
    if (has_code(pattern.data, 'x'))
        explain(&file, 0, "%s/%s", file, json_string_value(field_of(guards, job, "name")));
    if (!guards->files) {
        guards->files = scratch_new(guards->invocation);
        scratch_run(guards->files, "CREATE TABLE files (file PRIMARY KEY, item) WITHOUT ROWID", "");
    }
    const char *other = scratch_run(
        guards->files,
        "INSERT INTO files VALUES (?1, ?2) ON CONFLICT DO UPDATE SET item = item RETURNING nullif(item, ?2)",
        "ti", file, item->number);
    return !other ||
           explain(
               why, false,
               "it would write over %s, the file of %s %s; put {#} or %%j in its name, or add --append",
               pattern.data, guards->template->names ? "row" : "item", other);
}

bool guards_pass(struct guards *guards, const struct item *item, const json_t *job, char **why)
{
    return check_values(guards, item, false, why) && check_values(guards, item, true, why) &&
           check_file(guards, item, job, "stdout_path", why) &&
           check_file(guards, item, job, "stderr_path", why);
}

void guards_free(struct guards *guards)
{
    buffer_free(&guards->joined);
    buffer_free(&guards->in_code);
    if (guards->files)
        scratch_free(guards->files);
}
