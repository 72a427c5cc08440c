#include "cli/batch/options.h"

#include <sys/stat.h>

#include "base/text.h"
#include "cli/flags.h"

/* Tells whether it has a placeholder. */
static bool inspect(struct job_option *option, const struct invocation *invocation)
{
    bool found = false;
    const char *at = option->text;

    for (struct placeholder next;
         (next = template_next(&option->template, option->text, &at)).size;) {
        if (next.modifier != PLACE_NUMBER && (option->template.grouped || invocation->options.pipe))
            fail(invocation, EXIT_USAGE,
                 "with -n, -X or --pipe a job has no one item, so --%s can hold only {#}",
                 option->flag->name);
        if (option->fill == FILL_VARIABLE && next.size == 2 &&
            strncmp(at - next.size, "{}", 2) == 0)
            fail(invocation, EXIT_USAGE,
                 "in --env, {} could be the item or plain text; write %s for the item, or '\\{}'",
                 option->template.names ? "a column, such as {1}," : "{item}");
        found = true;
    }
    return found;
}

/* Guards see each item's file too, but the first item of map would have run by then. */
static void check_shared_file(const struct options *options, const char *field, const char *name)
{
    const json_t *request = options->invocation->request;
    const char *path = json_get_text(request, field);
    struct stat found;

    if (*path && !strchr(path, '%') && !json_get(request, "append") &&
        (stat(path, &found) < 0 || S_ISREG(found.st_mode)) &&
        (*path == '/' || !options_have(options, FILL_DIRECTORY)))
        fail(
            options->invocation, EXIT_USAGE,
            "each job would write over the one file of --%s; put a placeholder or %%j in its name, or add --append",
            name);
}

void options_init(struct options *options, struct invocation *invocation, struct guards *guards)
{
    size_t i;
    json_t *pair;

    *options = (struct options){.invocation = invocation};
    json_array_foreach(invocation->deferred, i, pair) {
        const struct flag *flag =
            flag_at(invocation->command, (size_t)json_integer_value(json_array_get(pair, 0)));
        struct job_option option = {flag, json_string_value(json_array_get(pair, 1)), fill_of(flag),
                                    .template = *guards->template};

        option.template.repeats_words = false;
        option.template.doubles_percent = option.fill == FILL_PATTERN;
        option.is_setting =
            invocation->options.csv && (option.fill == FILL_TITLE || option.fill == FILL_AMOUNT);
        guards_check_braces(guards, option.text);
        if (option.fill == FILL_VARIABLE && strchr(option.text, '='))
            guards_add_word(guards, strchr(option.text, '=') + 1, false, USE_DATA);
        else if (option.fill != FILL_TITLE)
            guards_add_word(guards, option.text, option.fill != FILL_AMOUNT, USE_DATA);
        if (inspect(&option, invocation)) {
            *APPEND(options->all, options->count) = option;
            continue;
        }
        AUTO_BUFFER struct buffer text = {0};
        template_fill(guards->template, option.text, &(struct buffer){0}, 0, &text);
        flag_take(invocation, flag, text.data);
    }
    check_shared_file(options, "stdout_path", "output");
    check_shared_file(options, "stderr_path", "error");
}

bool options_have(const struct options *options, enum fill fill)
{
    for (size_t i = 0; i < options->count; i++)
        if (options->all[i].fill == fill)
            return true;
    return false;
}

bool options_set_by(const struct options *options, size_t column)
{
    for (size_t i = 0; i < options->count; i++) {
        const struct job_option *option = &options->all[i];
        const char *at = option->text;
        for (struct placeholder next;
             option->is_setting && option->fill == FILL_AMOUNT &&
             (next = template_next(&option->template, option->text, &at)).size;)
            if (next.column == column)
                return true;
    }
    return false;
}

/* Several values have spaces between them. */
static char *filled(const struct job_option *option, const struct buffer *values, int64_t number)
{
    struct buffer text = {0};

    template_fill(&option->template, option->text, values, number, &text);
    for (size_t i = 0; i + 1 < text.size; i++)
        if (!text.data[i])
            text.data[i] = ' ';
    return buffer_take(&text);
}

json_t *options_fill(const struct options *options, const struct item *item, char **why)
{
    AUTO_JSON json_t *fields = json_object();

    for (size_t i = 0; i < options->count; i++) {
        const struct flag *flag = options->all[i].flag;
        AUTO_FREE char *text = filled(&options->all[i], &item->values, item->number);

        /* A job's own list replaces the batch's, and so has to include it. */
        if (flag->type->repeats && !json_get(fields, flag->field))
            json_object_set_new(fields, flag->field,
                                json_copy(json_get(options->invocation->request, flag->field)));
        if (flag_read(flag, text, fields, why) < 0)
            return NULL;
        if (!flag->type->accepts(flag->type, json_get(fields, flag->field))) {
            explain(why, 0, "--%s must be %s, not \"%.*s\"", flag->name, flag->type->must_be,
                    (int)text_prefix_size(text, 64), text);
            return NULL;
        }
    }
    return TAKE(fields);
}
