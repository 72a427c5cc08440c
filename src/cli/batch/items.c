#include "cli/batch/items.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/job.h"

#define ITEM_BYTES_MAX (3 * MIB)
#define SHOWN_BYTES_MAX 300

/* Whether a placeholder stands in the text that follows a shell's -c. */
static bool fills_shell_text(char **words, int count)
{
    static const char *const shells[] = {"sh",  "bash", "dash", "ash",  "ksh",
                                         "zsh", "fish", "csh",  "tcsh", NULL};
    bool in_shell = false, text_next = false;

    for (int i = 0; i < count; i++) {
        const char *word = words[i], *slash = strrchr(word, '/');
        AUTO_BUFFER struct buffer unused = {0};
        if (text_next && *word != '-')
            return template_fill(word, "", 0, &unused);
        text_next =
            text_next || (in_shell && word[0] == '-' && word[1] != '-' && strchr(word, 'c'));
        in_shell = in_shell || text_find(shells, slash ? slash + 1 : word) >= 0;
    }
    return text_next;
}

void items_init(struct items *items, const struct invocation *invocation)
{
    const char *text = flag_text(invocation, "command");
    AUTO_FREE char *why = NULL;
    *items = (struct items){.invocation = invocation,
                            .separator = wants(invocation, "null") ? '\0' : '\n'};
    if (text && invocation->word_count > 0)
        fail(invocation, EXIT_USAGE, "give -c or a command, not both");
    if (text && template_script(text, &items->script, &why) < 0)
        fail(invocation, EXIT_USAGE, "%s", why);
    if (fills_shell_text(invocation->words, invocation->word_count))
        say("warning: that shell will run each item as code; with tpool's own -c, an item stays text");
}

void items_free(struct items *items)
{
    buffer_free(&items->script.text);
    buffer_free(&items->input);
}

static char *next_separator(const struct items *items)
{
    return memchr(buffer_text(&items->input) + items->consumed, items->separator,
                  items->input.size - items->consumed);
}

bool items_want_input(const struct items *items, size_t ahead)
{
    return !items->ended && (items->input.size - items->consumed < ahead || !next_separator(items));
}

static _Noreturn void refuse_lone_cr(const struct items *items)
{
    fail(
        items->invocation, EXIT_USAGE,
        "item %" PRId64
        " has a lone CR, as lines from an old Mac end: convert them with tr '\\r' '\\n', or use -0",
        items->taken + 1);
}

void items_read(struct items *items)
{
    struct buffer *input = &items->input;
    buffer_drop(input, items->consumed);
    items->consumed = 0;
    if (input->size > ITEM_BYTES_MAX && !next_separator(items) && items->separator &&
        strchr(input->data, '\r'))
        refuse_lone_cr(items);
    if (input->size > ITEM_BYTES_MAX && !next_separator(items))
        fail(items->invocation, EXIT_REFUSED, "item %" PRId64 " is longer than 3 MiB",
             items->taken + 1);

    size_t before = input->size;
    ptrdiff_t n = buffer_read(input, STDIN_FILENO, 64 * KIB);
    if (n < 0 && n != -EAGAIN)
        fail(items->invocation, EXIT_REFUSED, "cannot read standard input: %s", strerror((int)-n));
    if (items->separator && memchr(input->data + before, '\0', input->size - before))
        fail(items->invocation, EXIT_USAGE,
             "the input has NUL bytes: use -0 if they separate items, or convert it from UTF-16");
    items->ended = n == 0;
    if (items->ended && input->size > 0 && input->data[input->size - 1] != items->separator)
        buffer_add(input, &items->separator, 1);
    for (size_t i = before; i < input->size; i++)
        items->seen += input->data[i] == items->separator;
}

/* Lines may come from any editor. With -0 every byte counts. Empty items are passed over. */
const char *items_next(struct items *items)
{
    for (char *end; (end = next_separator(items)); items->seen--) {
        char *item = items->input.data + items->consumed;
        items->consumed = (size_t)(end - items->input.data) + 1;
        *end = '\0';
        if (items->separator && end > item && end[-1] == '\r')
            end[-1] = '\0';
        if (items->separator && strchr(item, '\r'))
            refuse_lone_cr(items);
        if (items->separator && items->taken == 0)
            item += text_bom_size(item, strlen(item));
        if (item[items->payloads ? strspn(item, " \t") : 0]) {
            items->taken++;
            return item;
        }
    }
    return NULL;
}

bool items_exhausted(const struct items *items)
{
    return items->ended && items->consumed == items->input.size;
}

static json_t *script_argv(const struct items *items, const char *item, char **why)
{
    AUTO_JSON json_t *argv = job_shell_argv(items->invocation, items->script.text.data);
    for (enum placeholder placeholder = 0; placeholder < items->script.parameters; placeholder++) {
        AUTO_BUFFER struct buffer value = {0};
        template_value(placeholder, item, items->taken, &value);
        if (!template_is_safe(&items->script, placeholder, value.data)) {
            explain(why, 0, "the shell could evaluate it as arithmetic, and it is not a number");
            return NULL;
        }
        json_array_append_new(argv, json_from_text(value.data));
    }
    return TAKE(argv);
}

/* The script that runs is hard to read, so a job is named for the text as it was meant. */
static json_t *script_name(const struct items *items, const char *item)
{
    if (json_get(items->invocation->request, "name"))
        return NULL;
    AUTO_FREE char *start = xstrndup(item, PATH_MAX);
    AUTO_BUFFER struct buffer text = {0};
    if (!template_fill(flag_text(items->invocation, "command"), start, items->taken, &text))
        buffer_printf(&text, " %s", start);
    AUTO_FREE char *name = text_escaped(text.data);
    size_t size = text_prefix_size(name, SHOWN_BYTES_MAX);
    return size > 0 ? json_stringn(name, size) : NULL;
}

static json_t *filled_argv(const struct items *items, const char *item)
{
    json_t *argv = json_array();
    bool placed = false;
    for (int i = 0; i < items->invocation->word_count; i++) {
        AUTO_BUFFER struct buffer word = {0};
        placed = template_fill(items->invocation->words[i], item, items->taken, &word) || placed;
        json_array_append_new(argv, json_from_text(word.data));
    }
    if (!placed)
        json_array_append_new(argv, json_from_text(item));
    return argv;
}

json_t *items_job(const struct items *items, const char *item, char **why)
{
    json_t *payload = NULL;
    if (items->script.text.data)
        return json_pack("{soso*}", "argv", script_argv(items, item, why), "name",
                         script_name(items, item));
    if (items->invocation->word_count > 0)
        return json_pack("{so}", "argv", filled_argv(items, item));
    if (items->payloads)
        return json_parse(item, strlen(item), &payload, why) < 0
                   ? NULL
                   : json_pack("{so}", "payload", payload);
    json_t *job = json_object();
    job_set_shell_text(items->invocation, job, item);
    return job;
}
