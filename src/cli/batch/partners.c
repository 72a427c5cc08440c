#include "cli/batch/partners.h"

#include <math.h>

#include "cli/batch/scratch.h"
#include "cli/record.h"
#include "cli/selector.h"

struct partners {
    const struct work *work;
    const char *label;
    struct scratch *scratch;
    json_t *name_lists; /* each list of this batch's names that a job shares, by its text */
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
 * The job's cells that are compared, under this batch's names: those of its id columns. If this
 * batch has none of them, all that it does have.
 */
static json_t *shared_cells(const struct work *work, const json_t *job)
{
    const struct buffer *names = work_names(work);
    json_t *columns = json_get(job, "columns"), *id_columns = json_get(job, "id_columns");
    AUTO_JSON json_t *of_id = json_object();
    AUTO_JSON json_t *all = json_object();

    FOR_EACH_STRING(name, names) {
        json_object_set(all, name, cell_named(columns, name));
        for (size_t i = 0; i < json_array_size(id_columns); i++)
            if (strcasecmp(name, json_string_value(json_array_get(id_columns, i))) == 0)
                json_object_set(of_id, name, cell_named(columns, name));
    }
    if (work->template.width <= 1 && json_object_size(columns) == 1)
        json_object_set(all, names->data, json_object_iter_value(json_object_iter(columns)));
    return json_incref(json_object_size(of_id) > 0 ? of_id : all);
}

static void add_job(struct partners *partners, const json_t *job)
{
    AUTO_JSON json_t *cells = shared_cells(partners->work, job);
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
    scratch_run(partners->scratch, "INSERT INTO partners VALUES (?, ?)", "it",
                json_get_integer(job, "id"), item);
}

struct partners *partners_new(struct client *client, const struct work *work, const char *label)
{
    const struct invocation *invocation = client->invocation;
    struct partners *partners =
        CLONE((struct partners){work, label, scratch_new(invocation), json_object()});
    AUTO_JSON json_t *request =
        json_pack("{sbsss[ss]}", "all", true, "label", label, "only", "columns", "id_columns");
    AUTO_JSON json_t *row = client_awaited_label(client, label);
    AUTO_JSON json_t *job = json_object();
    struct pages pages = {client, request, .more = true};

    scratch_run(partners->scratch, "CREATE TABLE partners (id INTEGER PRIMARY KEY, item)", "");
    /* Within a page, a record has only what differs from the one before. */
    for (json_t *news; (news = pages_next(&pages));) {
        if (pages.next == 1)
            json_object_clear(job);
        json_object_update(job, news);
        add_job(partners, job);
    }
    tell_of_expired(label, row, "they are no partners");
    scratch_run(partners->scratch, "CREATE INDEX by_item ON partners (item)", "");
    if (row && json_object_size(partners->name_lists) == 0)
        fail(
            invocation, EXIT_USAGE,
            "the jobs with the label \"%s\" share no column with this batch; to wait for them all, use --after",
            label);
    return partners;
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
    if (json_array_size(after) > json_array_size(common))
        return TAKE(after);
    explain(why, 0, "it has no partner, since no job with the label \"%s\" has %s", partners->label,
            columns && item ? item : "such an item");
    return NULL;
}

void partners_free(struct partners *partners)
{
    if (!partners)
        return;
    scratch_free(partners->scratch);
    json_decref(partners->name_lists);
    free(partners);
}
