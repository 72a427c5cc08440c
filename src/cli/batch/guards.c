#include "cli/batch/guards.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/json.h"
#include "base/paths.h"
#include "base/shell.h"
#include "base/text.h"
#include "cli/batch/scratch.h"
#include "cli/job.h"

#define SHOWN_BYTES_MAX 300
/* With these a value could end a string, or a command, in most languages. */
#define CODE_CHARACTERS "'\"`\\$;|&<>\n"
#define SHELL_CHARACTERS CODE_CHARACTERS " \t*?[(){#"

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
    return nearest.best
               ? xasprintf("did you mean {%s}?", nearest.best)
               : xasprintf("the columns are %s, and --names gives them other names", names.data);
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
        if (placeholder.size && strncmp(at, "{}", 2) == 0 && template->width > 1 && at > text + 1 &&
            memchr(at - 2, ':', 2) && strstr(text, "\":"))
            fail(guards->invocation, EXIT_USAGE,
                 "{} could be the row or an empty object; name a column there, or write '\\{}'");
        at += placeholder.size ? placeholder.size - 1 : 0;
        if (!size)
            continue;
        AUTO_FREE char *word = xstrndup(at + 1, size - 2);
        char *hint = hint_for(template, word);
        say("{%s} names no column; %s", word, hint);
        free(hint);
        fail(
            guards->invocation, EXIT_USAGE,
            "for braces of your own, put a backslash before them, inside quotes: '\\{%s}'; or choose another placeholder, with -I",
            word);
    }
}

void guards_check_hooks(const struct guards *guards)
{
    for (const char *const *field = (const char *const[]){"on_failure", "on_finish", NULL}; *field;
         field++) {
        const char *text = json_get_text(guards->invocation->request, *field), *at = text;
        for (struct placeholder next; (next = template_next(guards->template, text, &at)).size;)
            if (next.column != ALL_COLUMNS)
                fail(
                    guards->invocation, EXIT_USAGE,
                    "a hook runs once for the whole batch, so it has no %.*s; put that work in the command",
                    (int)next.size, at - next.size);
    }
}

int guards_check_variable(const struct guards *guards, const char *text, const char *at, char **why)
{
    const char *start = at + 1 + (at[1] == '{');
    AUTO_FREE char *name = xstrndup(start, strspn(start, SHELL_NAME_CHARACTERS));
    bool is_column = false;

    FOR_EACH_STRING(column, guards->template->names ? guards->template->names : &(struct buffer){0})
        is_column |= strcasecmp(column, name) == 0 && !isdigit((unsigned char)*name);
    if (!is_column || getenv(name))
        return 0;

    AUTO_FREE char *options = json_printed(guards->invocation->deferred);
    AUTO_FREE char *assignment = xasprintf("%s=", name);
    AUTO_FREE char *word = xasprintf(" %s", name);
    if (strstr(text, assignment) || strstr(options, assignment) ||
        memmem(text, (size_t)(at - text), word, strlen(word)))
        return 0;
    return explain(why, -EINVAL,
                   "$%s is a variable that is not set; for the column, write {%s} without the $",
                   name, name);
}

void guards_add(struct guards *guards, const char *at, struct placeholder placeholder,
                bool is_joined, enum word_use use)
{
    if (is_joined && !placeholder.may_be_empty)
        buffer_printf_string(&guards->placeholders[USE_DATA], "%.*s", (int)placeholder.size, at);
    if (use != USE_DATA)
        buffer_printf_string(&guards->placeholders[MIN(use, USE_OTHER_SHELL)], "%.*s",
                             (int)placeholder.size, at);
}

void guards_add_word(struct guards *guards, const char *word, bool is_path, enum word_use use)
{
    const char *at = word;

    for (struct placeholder next; (next = template_next(guards->template, word, &at)).size;)
        guards_add(guards, at - next.size, next, is_path || next.size < strlen(word), use);
}

static bool check_value(const struct guards *guards, enum word_use use, const char *placeholder,
                        const char *value, char **why)
{
    const char *mark = strpbrk(value, use == USE_CODE ? CODE_CHARACTERS : SHELL_CHARACTERS);

    if (use != USE_DATA)
        return !mark ||
               explain(
                   why, false,
                   "%s holds \"%c\", and stands in text that another program reads as code; give it to that program as an argument, or in a variable with --env 'V=%s'; or if it is meant as code, write \"$1\" in the text of -c",
                   placeholder, *mark,
                   strcmp(placeholder, "{}") ? placeholder
                   : guards->template->names ? "{1}"
                                             : "{item}");
    if (guards->template->marker)
        return *value || explain(why, false, "%s is empty, and is part of a path or a longer word",
                                 placeholder);
    return *value ||
           explain(
               why, false,
               "%s is empty, and is part of a path or a longer word; fill it in, or write '%.*s?}' to allow that",
               placeholder, (int)strlen(placeholder) - 1, placeholder);
}

static bool check_values(const struct guards *guards, const struct item *item, char **why)
{
    for (enum word_use use = 0; use < ARRAY_SIZE(guards->placeholders); use++)
        FOR_EACH_STRING(placeholder, &guards->placeholders[use]) {
            AUTO_BUFFER struct buffer values = {0};
            template_fill(guards->template, placeholder, &item->values, item->number, &values);
            FOR_EACH_STRING(value, &values)
                if (!check_value(guards, use, placeholder, value, why))
                    return false;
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
    bool exists = stat(path.data, &found) == 0;
    if (exists && !S_ISREG(found.st_mode))
        return true;
    if (exists && !guards->template->names && is_same_file(path.data, buffer_text(&item->values)))
        return explain(why, false, "its output would write over %s, which is the item itself",
                       pattern.data);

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
    return check_values(guards, item, why) && check_file(guards, item, job, "stdout_path", why) &&
           check_file(guards, item, job, "stderr_path", why);
}

void guards_forget_files(struct guards *guards)
{
    if (guards->files)
        scratch_free(TAKE(guards->files));
}

void guards_free(struct guards *guards)
{
    for (size_t i = 0; i < ARRAY_SIZE(guards->placeholders); i++)
        buffer_free(&guards->placeholders[i]);
    guards_forget_files(guards);
}
