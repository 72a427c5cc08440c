#include "cli/batch/partners.h"

#include <math.h>

#include "cli/batch/scratch.h"
#include "cli/record.h"

struct partners {
    const struct work *work;
    const char *label;
    struct scratch *scratch;
    json_t *name_lists;  /* each list of this batch's names that a job shares, by its text */
    json_t *in_commands; /* by name, whether each job's command holds its cell of that column */
    json_t *used_names;  /* of the columns that either step uses; NULL until they are needed */
};

static json_t *cell_named(json_t *columns, const char *wanted)
{
    const char *name;
    json_t *cell;

    json_object_foreach(columns, name, cell)
        if (strcasecmp(name, wanted) == 0)
            return cell;
    return NULL;
}

/*
 * The job's cells that are compared, under this batch's names. A column such as `threads` may have
 * been mended since the job was made, so it counts only if no other is shared.
 */
static json_t *shared_cells(const struct work *work, json_t *columns)
{
    const struct buffer *names = work_names(work);
    AUTO_JSON json_t *cells = json_object();
    AUTO_JSON json_t *settings = json_object();
    size_t column = 0;

    FOR_EACH_STRING(name, names)
        json_object_set(options_set_by(&work->options, column++) ? settings : cells, name,
                        cell_named(columns, name));
    if (column == 1 && json_object_size(columns) == 1)
        json_object_set(cells, names->data, json_object_iter_value(json_object_iter(columns)));
    return json_incref(json_object_size(cells) > 0 ? cells : settings);
}

/* A record does not say which columns its command used, so the command is searched for them. */
static void note_use(struct partners *partners, const json_t *job, json_t *cells)
{
    AUTO_FREE char *command = record_raw_command(job);
    const char *name;
    json_t *cell;

    json_object_foreach(cells, name, cell)
        if (json_string_length(cell) > 0 && !json_is_false(json_get(partners->in_commands, name)))
            json_object_set_new(partners->in_commands, name,
                                json_boolean(strstr(command, json_string_value(cell))));
}

static void add_job(struct partners *partners, const json_t *job)
{
    AUTO_JSON json_t *cells = shared_cells(partners->work, json_get(job, "columns"));
    AUTO_JSON json_t *names = json_array();
    const char *name;
    json_t *cell;

    if (json_object_size(cells) == 0)
        return;
    json_object_foreach(cells, name, cell)
        json_array_append_new(names, json_string(name));
    AUTO_FREE char *list = json_printed(names);
    AUTO_FREE char *item = json_printed(cells);
    json_object_set(partners->name_lists, list, names);
    if (json_object_size(cells) > 1)
        note_use(partners, job, cells);
    AUTO_FREE char *end =
        json_get(job, "finished_at") ? json_printed(json_get(job, "finished_at")) : xstrdup("inf");
    scratch_run(partners->scratch, "INSERT INTO partners VALUES (?, ?, ?, NULL)", "itt",
                json_get_integer(job, "id"), item, end);
}

struct partners *partners_new(struct client *client, const struct work *work, const char *label)
{
    const struct invocation *invocation = client->invocation;
    struct partners *partners = CLONE((struct partners){
        work, label, scratch_new(invocation), json_object(), .in_commands = json_object()});
    AUTO_JSON json_t *request = json_pack("{sbss}", "all", true, "label", label);
    AUTO_JSON json_t *first =
        client_ask(client, "list", "{sbsssi}", "all", true, "label", label, "limit", 1);
    struct pages pages = {client, request, .more = true};

    client_expect_complete(client, label, first);
    tell_of_expired(label, first, "they are no partners");
    if (json_array_size(json_get(first, "jobs")) == 0)
        fail(invocation, EXIT_REFUSED,
             "no job of yours has the label \"%s\", so there is nothing to wait for", label);
    scratch_run(partners->scratch,
                "CREATE TABLE partners (id INTEGER PRIMARY KEY, item, finished_at, used)", "");
    for (const json_t *job; (job = pages_next(&pages));)
        add_job(partners, job);
    scratch_run(partners->scratch, "CREATE INDEX by_item ON partners (item)", "");
    if (json_object_size(partners->name_lists) == 0)
        fail(
            invocation, EXIT_USAGE,
            "the jobs with the label \"%s\" share no column with this batch; to wait for them all, use --after",
            label);
    return partners;
}

static void index_used_cells(struct partners *partners)
{
    size_t column = 0;
    int64_t id = 0;

    partners->used_names = json_array();
    FOR_EACH_STRING(name, work_names(partners->work))
        if (work_uses(partners->work, column++) || json_get_bool(partners->in_commands, name))
            json_array_append_new(partners->used_names, json_string(name));
    for (const char *row;
         (row = scratch_run(
              partners->scratch,
              "SELECT '[' || id || ',' || item || ']' FROM partners WHERE id > ? ORDER BY id", "i",
              id));) {
        AUTO_JSON json_t *pair = json_loads(row, 0, NULL);
        AUTO_FREE char *used = columns_text(json_array_get(pair, 1), partners->used_names);
        id = json_integer_value(json_array_get(pair, 0));
        scratch_run(partners->scratch, "UPDATE partners SET used = nullif(?, '{}') WHERE id = ?",
                    "ti", used, id);
    }
    scratch_run(partners->scratch, "CREATE INDEX by_used ON partners (used)", "");
}

/* A cell that neither step uses may have been edited. The others must then tell one item. */
static void add_by_used_cells(struct partners *partners, const json_t *columns, json_t *after)
{
    const char *list;
    json_t *names;

    if (!partners->used_names)
        index_used_cells(partners);
    json_object_foreach(partners->name_lists, list, names) {
        AUTO_FREE char *item = columns_text(columns, names);
        AUTO_JSON json_t *cells = json_loads(item, 0, NULL);
        AUTO_FREE char *used = columns_text(cells, partners->used_names);
        const char *found = scratch_run(
            partners->scratch,
            "SELECT iif(count(DISTINCT item) = 1, '[' || group_concat(id) || ']', NULL) FROM partners WHERE used = ?",
            "t", used);
        AUTO_JSON json_t *ids = found ? json_loads(found, 0, NULL) : NULL;
        if (json_array_extend(after, ids) == 0)
            return;
    }
}

json_t *partners_find(struct partners *partners, const json_t *columns, char **why)
{
    json_t *common = json_get(partners->work->invocation->request, "after"), *names;
    AUTO_JSON json_t *after = common ? json_copy(common) : json_array();
    AUTO_FREE char *item = NULL;
    const char *list;

    json_object_foreach(partners->name_lists, list, names) {
        free(item);
        item = columns_text(columns, names);
        const char *found = scratch_run(
            partners->scratch, "SELECT '[' || group_concat(id) || ']' FROM partners WHERE item = ?",
            "t", item);
        AUTO_JSON json_t *ids = found ? json_loads(found, 0, NULL) : NULL;
        json_array_extend(after, ids);
    }
    if (json_array_size(after) == json_array_size(common))
        add_by_used_cells(partners, columns, after);
    if (json_array_size(after) > json_array_size(common))
        return TAKE(after);
    explain(why, 0, "it has no partner, since no job with the label \"%s\" has %s", partners->label,
            columns ? item : "an item that is so long");
    return NULL;
}

double partners_finished_at(struct partners *partners, int64_t id)
{
    const char *time =
        scratch_run(partners->scratch, "SELECT finished_at FROM partners WHERE id = ?", "i", id);
    return time ? strtod(time, NULL) : NAN;
}

void partners_free(struct partners *partners)
{
    if (!partners)
        return;
    scratch_free(partners->scratch);
    json_decref(partners->name_lists);
    json_decref(partners->in_commands);
    json_decref(partners->used_names);
    free(partners);
}
