#include "cli/batch/work.h"

#include <limits.h>

#include "base/shell.h"
#include "base/text.h"
#include "cli/job.h"

static char *joined(const struct buffer *strings, const char *between, size_t most)
{
    struct buffer text = {0};
    FOR_EACH_STRING(string, strings)
        if (text.size < most)
            buffer_printf(&text, "%s%.*s", string > strings->data ? between : "", (int)most,
                          string);
    return buffer_take(&text);
}

static size_t count_placeholders(const struct work *work, const char *word)
{
    size_t count = 0;
    for (const char *at = word; template_next(&work->template, word, &at).size;)
        count++;
    return count;
}

static void guard_words(struct work *work)
{
    struct command_scan scan = {0};
    AUTO_FREE char *why = NULL;

    for (int i = 0; i < work->invocation->word_count; i++) {
        const char *word = work->invocation->words[i];
        enum word_use use = command_scan_use(
            &scan, word, template_at(&work->template, word, word).size == strlen(word));
        guards_check_braces(work->guards, word);
        if (use == USE_SHELL && !work->shell_word && count_placeholders(work, word) > 0) {
            work->shell_word = i;
            if (script_make(&work->script, work->guards, word, false, &why) < 0)
                fail(work->invocation, EXIT_USAGE, "%s; use tpool's own -c", why);
        } else {
            guards_add_word(work->guards, word, false, use);
        }
        command_scan_add(&scan, word);
    }
    if (work->shell_word && work->template.grouped && work->script.reads_parameters)
        fail(work->invocation, EXIT_USAGE,
             "with -n or -X, the text of that shell cannot have both a placeholder and parameters");
}

/* Tells whether the text has a placeholder. */
static bool note_columns(struct work *work, const struct template *template, const char *text,
                         bool tells_item)
{
    bool found = false;
    const char *at = text;

    for (struct placeholder next; (next = template_next(template, text, &at)).size; found = true) {
        work->uses_number |= next.modifier == PLACE_NUMBER;
        for (size_t i = 0; i < work->template.width && tells_item; i++)
            work->placed[i] |=
                next.modifier != PLACE_NUMBER && (next.column == i || next.column == ALL_COLUMNS);
    }
    return found;
}

/* Values that reach the job in variables are not put at the end of its command as well. */
static void place_values(struct work *work, const char *text)
{
    const struct invocation *invocation = work->invocation;
    bool placed = text && note_columns(work, &work->template, text, true);

    for (int i = 0; i < invocation->word_count; i++)
        placed |= note_columns(work, &work->template, invocation->words[i], true);
    for (size_t i = 0; i < work->options.count; i++)
        note_columns(work, &work->options.all[i].template, work->options.all[i].text,
                     work->options.all[i].fill != FILL_TITLE &&
                         work->options.all[i].fill != FILL_FILE);
    work->by_variables = !placed && (text || invocation->word_count > 0) &&
                         options_have(&work->options, FILL_VARIABLE);
    work->appends = work->appends && !work->by_variables;
    work->uses_all = !placed && !work->by_variables;
    work->template.lacks_placeholder = work->uses_all && work->appends;
}

bool work_uses(const struct work *work, size_t column)
{
    return !work->template.names ||
           ((work->uses_all || work->script.reads_parameters || work->placed[column]) &&
            !options_set_by(&work->options, column));
}

void work_init(struct work *work, struct invocation *invocation, struct items *items)
{
    const char *text = invocation->options.command;
    AUTO_FREE char *why = NULL;
    size_t uses = 0;

    *work = (struct work){invocation,
                          {items->sources.count ? &items->sources.names : NULL,
                           items->sources.width, items->group_max > 0, invocation->options.fill,
                           .marker = invocation->options.placeholder},
                          .appends = !invocation->options.pipe,
                          .placed = xcalloc(items->sources.width + 1, sizeof(bool))};
    if (work->template.marker && !*work->template.marker)
        fail(invocation, EXIT_USAGE, "-I needs some text, such as @");
    work->guards = CLONE((struct guards){invocation, .template = &work->template});
    work->shell = job_shell(invocation);
    const char *shell = json_string_value(json_array_get(work->shell, 0));
    options_init(&work->options, invocation, work->guards);
    if (text && invocation->word_count > 0)
        fail(invocation, EXIT_USAGE, "give -c or a command, not both");
    if (!text && invocation->word_count == 0 && (work->template.grouped || !work->appends))
        fail(invocation, EXIT_USAGE, "-n, -X and --pipe need a command");
    job_check_program(invocation, invocation->words, invocation->word_count);
    place_values(work, text);
    if (text && shell && interpreter_use(shell) == USE_CODE)
        fail(invocation, EXIT_USAGE,
             "--shell needs a shell; give that program as the command instead");
    if (text)
        guards_check_braces(work->guards, text);
    guards_check_hooks(work->guards);
    if (text && script_make(&work->script, work->guards, text, work->appends, &why) < 0)
        fail(invocation, EXIT_USAGE, "%s", why);
    for (int i = 0; i < invocation->word_count; i++) {
        size_t count = count_placeholders(work, invocation->words[i]);
        uses += count;
        items->overhead += count ? strlen(invocation->words[i]) : 0;
    }
    items->uses = MAX(uses, 1);
    guard_words(work);
    if (work->uses_all && work->options.count > 0 && invocation->options.csv &&
        work->template.width > 1 &&
        (text ? !work->script.reads_parameters : invocation->word_count > 0))
        fail(
            invocation, EXIT_USAGE,
            "only options name a column, so it is not clear what the command is to get; name columns in it, write {} for the whole row, or pass a column with --env");
}

void work_free(struct work *work)
{
    script_free(&work->script);
    guards_free(work->guards);
    free(work->guards);
    json_decref(work->shell);
    free(work->options.all);
    free(work->placed);
}

char *item_tag(const struct item *item)
{
    return item->values.size ? joined(&item->values, " ", RAW_STDIN_MAX)
                             : xasprintf("%" PRId64, item->number);
}

static json_t *script_parameters(const struct work *work, const struct item *item, char **why)
{
    AUTO_JSON json_t *argv = json_array();
    const struct buffer nothing = {(char[]){""}, 1, 0};
    size_t parameter = 0;

    if (work->by_variables && !work->script.reads_parameters)
        return TAKE(argv);
    for (enum modifier modifier = work->script.first; modifier <= work->script.last; modifier++)
        FOR_EACH_STRING(given, item->values.size ? &item->values : &nothing) {
            AUTO_BUFFER struct buffer value = {0};
            template_value(modifier, given, item->number, &value);
            if (!script_is_safe(&work->script, parameter++, value.data)) {
                explain(why, 0,
                        "the shell could evaluate it as arithmetic, and it is not a number");
                return NULL;
            }
            json_array_append_new(argv, json_from_text(value.data));
        }
    return TAKE(argv);
}

/* That shell has parameters of its own, so the values are quoted into its text. */
static bool add_shell_text(const struct work *work, const struct item *item, struct buffer *words,
                           char **why)
{
    AUTO_JSON json_t *parameters = script_parameters(work, item, why);
    size_t i;
    json_t *parameter;

    buffer_add_text(words, work->template.grouped ? "set --" : "");
    json_array_foreach(parameters, i, parameter) {
        AUTO_BUFFER struct buffer value = {0};
        json_to_bytes(parameter, &value);
        buffer_printf(words,
                      work->template.grouped ? " "
                      : i                    ? " tpool_%zu="
                                             : "tpool_%zu=",
                      i + 1);
        text_quote(words, buffer_text(&value));
    }
    buffer_printf_string(words, "; %s", work->script.text.data + work->script.body_start);
    return parameters;
}

/* Such values mean the same wherever they stand in shell text. */
static bool is_plain(const struct item *item)
{
    bool plain = true;

    FOR_EACH_STRING(value, &item->values)
        plain = plain && *value && !value[strspn(value, SHELL_NAME_CHARACTERS "./-")];
    return plain;
}

static json_t *filled_argv(const struct work *work, const struct item *item, char **why)
{
    AUTO_BUFFER struct buffer words = {0};
    bool placed = work->shell_word;

    for (int i = 0; i < work->invocation->word_count; i++)
        if (i == 0 || i != work->shell_word ||
            (is_plain(item) && !work->template.grouped && work->script.arithmetic.size == 0))
            placed |= template_fill(&work->template, work->invocation->words[i], &item->values,
                                    item->number, &words);
        else if (!add_shell_text(work, item, &words, why))
            return NULL;
    if (!placed && work->appends)
        buffer_add(&words, item->values.data, item->values.size);

    json_t *argv = json_array();
    FOR_EACH_STRING(word, &words)
        json_array_append_new(argv, json_from_text(word));
    return argv;
}

const char *work_stand_in(const struct work *work)
{
    return work->payloads && !json_get(work->invocation->request, "handler") ? "payload"
                                                                             : "command";
}

/* A name such as 007 or 1.10 would not survive as a number. */
static bool is_plain_text(const char *line)
{
    AUTO_JSON json_t *value = json_loads(line, JSON_DECODE_ANY, NULL);
    AUTO_FREE char *printed = value ? json_printed(value) : NULL;

    return !strchr("{[\"", line[strspn(line, " \t")]) && !(printed && strcmp(printed, line) == 0);
}

/* An item of map's is kept as a column too, unless it is long. */
json_t *work_columns(const struct work *work, const struct item *item)
{
    const char *value = item->values.data;

    if (work->template.grouped || !value)
        return NULL;
    if (!work->template.names)
        return work->payloads || item->values.size > TEXT_BYTES_MAX
                   ? NULL
                   : json_pack("{so}", "item", json_from_text(value));
    json_t *columns = json_object();
    FOR_EACH_STRING(name, work->template.names) {
        json_object_set_new(columns, name, json_from_text(value));
        value += strlen(value) + 1;
    }
    return columns;
}

char *columns_text(const json_t *columns, const json_t *names)
{
    AUTO_JSON json_t *item = json_object();

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        json_object_set(item, name, json_get(columns, name));
    }
    return json_printed(item);
}

const struct buffer *work_names(const struct work *work)
{
    static const struct buffer of_map = {(char *)"item", sizeof("item"), 0};
    return work->template.names ? work->template.names : &of_map;
}

static json_t *command_of(const struct work *work, const struct item *item, char **why)
{
    json_t *payload = NULL;

    if (work->invocation->word_count > 0)
        return json_pack("{so}", "argv", filled_argv(work, item, why));
    if (work->script.text.data)
        return json_pack("{sosOso}", "command", json_from_text(work->script.text.data), "shell",
                         work->shell, "parameters", script_parameters(work, item, why));
    if (work->payloads && !work->template.names && json_get(work->invocation->request, "handler") &&
        is_plain_text(item->values.data))
        return json_pack("{so}", "payload", json_from_text(item->values.data));
    if (work->payloads && work->template.names)
        return json_pack("{so}", "payload", work_columns(work, item));
    if (work->payloads)
        return json_parse(item->values.data, item->values.size - 1, &payload, why) < 0
                   ? NULL
                   : json_pack("{so}", "payload", payload);

    AUTO_FREE char *text = item_tag(item);
    return json_pack("{sosO}", "command", json_from_text(text), "shell", work->shell);
}

json_t *work_job(const struct work *work, const struct item *item, char **why)
{
    AUTO_JSON json_t *fields = options_fill(&work->options, item, why);
    json_t *job = fields ? command_of(work, item, why) : NULL;

    if (job) {
        json_object_set_new(job, "columns", work_columns(work, item));
        json_object_update(job, fields);
    }
    return job;
}
