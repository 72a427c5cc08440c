#include "cli/batch/naming.h"

#include <inttypes.h>
#include <string.h>

#include "cli/batch/scratch.h"
#include "cli/record.h"
#include "wire/digest.h"

/* Stored labels hold this hash, so it must never change. */
static uint64_t hash_call(const struct invocation *invocation)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_add_string(&text, invocation->options.key);
    buffer_add_string(&text, invocation->options.command ? invocation->options.command : "");
    for (int i = 0; i < invocation->word_count; i++)
        buffer_add_string(&text, invocation->words[i]);

    uint64_t hash = text.size;
    for (size_t i = 0; i < text.size; i++) {
        hash = (hash + (uint8_t)text.data[i]) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    return hash;
}

char *naming_label(const struct invocation *invocation)
{
    if (invocation->options.resume)
        return xstrdup(invocation->options.resume);
    return xasprintf("%s-%012" PRIx64, invocation->command->name,
                     (invocation->options.key ? hash_call(invocation) : random_bits()) >> 16);
}

static bool lists(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (strcasecmp(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    return false;
}

json_t *naming_id_columns(const struct work *work)
{
    const json_t *given = work->invocation->options.id;
    AUTO_JSON json_t *all = json_array();
    AUTO_JSON json_t *chosen = json_array();
    size_t column = 0;

    if (work->template.grouped || work->invocation->options.pipe) {
        if (given)
            fail(work->invocation, EXIT_USAGE,
                 "with -n or -X a job has several rows, so it cannot have --id");
        return TAKE(chosen);
    }
    FOR_EACH_STRING(name, work_names(work)) {
        json_array_append_new(all, json_string(name));
        if (given ? lists(given, name) : work_uses(work, column++))
            json_array_append_new(chosen, json_string(name));
    }
    for (size_t i = 0; i < json_array_size(given); i++)
        if (!lists(all, json_string_value(json_array_get(given, i)))) {
            AUTO_FREE char *names = format_list(all);
            fail(work->invocation, EXIT_USAGE,
                 "--id: there is no column \"%s\"; the columns are %s",
                 json_string_value(json_array_get(given, i)), names);
        }
    return json_array_size(chosen) > 0 ? TAKE(chosen) : TAKE(all);
}

/* How often the text has come, with this time. */
static const char *count(struct naming *naming, const char *text)
{
    if (!naming->seen) {
        naming->seen = scratch_new(naming->work->invocation);
        scratch_run(naming->seen, "CREATE TABLE seen (text PRIMARY KEY, count) WITHOUT ROWID", "");
    }
    scratch_run(naming->seen,
                "INSERT INTO seen VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1", "t",
                text);
    return scratch_run(naming->seen, "SELECT count FROM seen WHERE text = ?", "t", text);
}

char *naming_name(struct naming *naming, const struct item *item, char **why)
{
    const struct work *work = naming->work;
    AUTO_JSON json_t *columns = work->template.names ? work_columns(work, item) : NULL;
    AUTO_FREE char *name = columns ? item_name_of_row(columns, naming->id_columns)
                                   : item_name(item->input.size ? &item->input : &item->values);
    const char *times = count(naming, name);

    if (strcmp(times, "1") == 0)
        return TAKE(name);
    /* Until the earlier jobs have been replaced, the batch may go by fewer columns than were given.
     */
    if (json_array_size(work->invocation->options.id) == json_array_size(naming->id_columns) &&
        work->invocation->options.id)
        return explain(why, 0, "an earlier row has the same --id; name more columns there"), NULL;
    return xasprintf("%s\n%s", name, times);
}

int64_t naming_number(struct naming *naming, struct client *client, const char *name,
                      int64_t *last_number)
{
    AUTO_JSON json_t *reply = client_ask(
        client, "submit", "{sbsbsssssO*ss}", "dry_run", true, "resume", true, "batch",
        naming->label, "item", name, "pool", json_get(naming->work->invocation->request, "pool"),
        work_stand_in(naming->work), ":");
    int64_t number = json_get_integer(reply, "number");
    AUTO_FREE char *text = xasprintf("\n%" PRId64, number);

    return number && strcmp(count(naming, text), "1") == 0 ? number : ++*last_number;
}

void naming_free(struct naming *naming)
{
    if (naming->seen)
        scratch_free(TAKE(naming->seen));
}
