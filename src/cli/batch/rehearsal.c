#include "cli/batch/rehearsal.h"

#include <unistd.h>

#include "base/text.h"
#include "cli/batch/scratch.h"

#define SHOWN_BYTES_MAX 200

/* Puts a file in place of standard input, so that it can be read twice. */
static void spool_input(const struct invocation *invocation)
{
    FILE *copy = open_spool(invocation);
    AUTO_BUFFER struct buffer piece = {0};
    ptrdiff_t n;

    for (; (n = buffer_read(&piece, STDIN_FILENO, 64 * KIB)) > 0; buffer_resize(&piece, 0))
        fwrite(piece.data, piece.size, 1, copy);
    if (n < 0 || fflush(copy) != 0 || ferror(copy) || dup2(fileno(copy), STDIN_FILENO) < 0)
        fail(invocation, EXIT_REFUSED, "cannot keep the input in a temporary file: %s",
             strerror(errno));
    fclose(copy);
    lseek(STDIN_FILENO, 0, SEEK_SET);
}

struct rehearsal {
    const struct work *work;
    struct naming *naming;
    struct partners *partners;
    struct client *client;
    struct scratch *asked; /* NULL if the daemon is not asked */
    size_t dependencies;
    char *refusal; /* the first; it is told only if no cell is bad */
};

static char *complaint(const struct work *work, const struct item *item, const char *why)
{
    AUTO_FREE char *tag = item_tag(item);

    return xasprintf("%s %" PRId64 " (%.*s): %s; no job was made",
                     work->template.names ? "row" : "item", item->number,
                     (int)text_prefix_size(tag, SHOWN_BYTES_MAX), tag, why);
}

/* Each distinct request is tried once. A refusal that may pass is left to the submission. */
static void ask_daemon(struct rehearsal *rehearsal, const struct item *item, const json_t *fields)
{
    static const char *const names[] = {"pool",   "preemptible", "timeout",    "cpus",
                                        "memory", "gpus",        "gpu_memory", "uses"};
    AUTO_JSON json_t *request =
        json_pack("{sbss}", "dry_run", true, work_stand_in(rehearsal->work), ":");

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        json_object_set(request, names[i],
                        json_get(rehearsal->work->invocation->request, names[i]));
        json_object_set(request, names[i], json_get(fields, names[i]));
    }
    AUTO_FREE char *text = json_printed(request);
    if (!scratch_run(rehearsal->asked, "INSERT OR IGNORE INTO asked VALUES (?) RETURNING 1", "t",
                     text))
        return;
    AUTO_JSON json_t *reply = client_call(rehearsal->client, "submit", request, CALL_MAY_FAIL);
    if (reply_has_error(reply, "too_large") || reply_has_error(reply, "bad_request"))
        rehearsal->refusal = complaint(rehearsal->work, item, json_get_text(reply, "message"));
}

static void try_item(struct rehearsal *rehearsal, const struct item *item)
{
    const struct work *work = rehearsal->work;
    struct partners *partners = rehearsal->partners;
    AUTO_FREE char *why = NULL;
    AUTO_JSON json_t *fields = work_job(work, item, &why);
    AUTO_JSON json_t *columns = partners ? work_columns(work, item) : NULL;
    AUTO_JSON json_t *after = fields && partners ? partners_find(partners, columns, &why) : NULL;

    AUTO_FREE char *name =
        work->invocation->options.id ? naming_name(rehearsal->naming, item, &why) : NULL;

    if (!fields || (partners && !after) || (work->invocation->options.id && !name) ||
        !guards_pass(work->guards, item, fields, &why)) {
        AUTO_FREE char *text = complaint(work, item, why);
        fail(work->invocation, EXIT_USAGE, "%s", text);
    }
    if ((rehearsal->dependencies += json_array_size(after)) > DEPENDENCIES_MAX)
        fail(
            work->invocation, EXIT_REFUSED,
            "these items would wait for more than %d jobs in all, so no job was made; give the steps more columns in common, or use --after",
            DEPENDENCIES_MAX);
    if (rehearsal->asked && !rehearsal->refusal)
        ask_daemon(rehearsal, item, fields);
}

/* The input of map may never end, so it is read first only where an item could well be bad. */
void rehearse(struct naming *naming, const struct items *items, struct partners *partners,
              struct client *client)
{
    const struct work *work = naming->work;
    struct rehearsal rehearsal = {work, naming, partners, .client = client};
    bool is_map = items->sources.count == 0;
    struct items trial = *items;

    if (!partners && is_map && !options_have(&work->options, FILL_AMOUNT))
        return;
    if (is_map)
        spool_input(work->invocation);
    if (client && options_have(&work->options, FILL_AMOUNT)) {
        rehearsal.asked = scratch_new(work->invocation);
        scratch_run(rehearsal.asked, "CREATE TABLE asked (request PRIMARY KEY) WITHOUT ROWID", "");
    }
    while (!items_exhausted(&trial)) {
        AUTO_ITEM struct item item = {0};
        if (items_next(&trial, &item))
            try_item(&rehearsal, &item);
        else
            lines_read(&trial.lines);
    }
    if (rehearsal.refusal)
        fail(work->invocation, EXIT_REFUSED, "%s", rehearsal.refusal);
    if (is_map)
        lseek(STDIN_FILENO, 0, SEEK_SET);
    if (rehearsal.asked)
        scratch_free(rehearsal.asked);
    buffer_free(&trial.lines.input);
    buffer_free(&trial.gathered);
    naming_free(naming);
    guards_forget_files(work->guards);
}
