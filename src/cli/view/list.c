#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/record.h"
#include "cli/selector.h"
#include "cli/view/table.h"
#include "cli/views.h"

/* What a list without filters shows. */
#define FINISHED_SHOWN 20
#define UNFINISHED_SHOWN 100
#define COMMAND_BYTES_MAX 500
#define ERROR_BYTES_MAX 200

static const struct column columns[] = {
    {"ID", COLUMN_NUMBER},    {"STATE", COLUMN_TEXT},
    {"POOL", COLUMN_TEXT},    {"USER", COLUMN_TEXT},
    {"EXIT", COLUMN_NUMBER},  {"TIME", COLUMN_NUMBER},
    {"COMMAND", COLUMN_LONG}, {0},
};

static const char *colour_of(const json_t *job)
{
    if (!json_get(job, "finished_at"))
        return record_is(job, "running") ? "cyan" : NULL;
    return record_is(job, "succeeded") ? "green" : "red";
}

/* That of a traceback says what went wrong. */
static char *last_line(const char *text)
{
    AUTO_FREE char *trimmed = text_trimmed(text);
    const char *last = strrchr(trimmed, '\n') ? strrchr(trimmed, '\n') + 1 : trimmed;

    return xstrndup(last, text_prefix_size(last, ERROR_BYTES_MAX));
}

/* What follows the command. A job that waits only for a worker needs no telling. */
static char *note_of(const json_t *job)
{
    AUTO_FREE char *devices = format_list(json_get(job, "devices"));
    AUTO_FREE char *needs = record_needs(job);
    const char *reason = json_get_text(job, "reason");

    AUTO_FREE char *error = last_line(json_get_text(job, "error"));

    if (json_get(job, "finished_at"))
        return xstrdup(json_get_bool(job, "edited") ? "it ran another command" : error);
    if (record_is(job, "running") && json_get(job, "progress"))
        return format_progress(json_get(job, "progress"));
    if (record_is(job, "running"))
        return *devices ? xasprintf("on GPU %s", devices) : xstrdup("");
    if (record_is(job, "queued") && *reason && strncmp(reason, "every worker", 12) != 0)
        return xstrdup(reason);
    if (json_get_bool(job, "expedited"))
        return xstrdup("expedited");
    return json_get_bool(job, "shared") && *needs ? xasprintf("needs %s", needs) : xstrdup("");
}

static void add_job(struct table *table, const json_t *job)
{
    AUTO_FREE char *user = text_escaped(json_get_text(job, "user"));
    AUTO_FREE char *time = record_run_time(job);
    AUTO_FREE char *title = record_title(job);
    const char *signal = signal_name((int)json_get_integer(job, "signal"));
    AUTO_FREE char *note = note_of(job);
    AUTO_FREE char *reason = text_escaped(note);
    size_t size = text_prefix_size(title, COMMAND_BYTES_MAX);

    table_add(table, "%" PRId64, json_get_integer(job, "id"));
    table_add(table, "%s", record_state(job));
    table_colour(table, colour_of(job));
    table_add(table, "%s", json_get_text(job, "pool"));
    table_add(table, "%s", user);
    if (json_get_bool(job, "out_of_memory"))
        table_add(table, "OOM");
    else if (json_get(job, "exit_code"))
        table_add(table, "%" PRId64, json_get_integer(job, "exit_code"));
    else
        table_add(table, "%s", signal ? signal : "");
    table_add(table, "%s", time);
    table_add(table, "%.*s%s%s%s", (int)size, title, title[size] ? "..." : "",
              *reason ? "  # " : "", reason);
}

static void add_every_page(struct client *client, json_t *request, struct table *table)
{
    struct pages pages = {client, request, .more = true};
    const json_t *job;

    for (size_t rows = 0; (job = pages_next(&pages)); rows++) {
        if (rows > 0 && rows % ROWS_PER_TABLE == 0)
            table_flush(table);
        add_job(table, job);
    }
}

/* Parsing each record only to print it again would take most of the time. */
static void print_every_record(struct client *client, json_t *request)
{
    json_object_set_new(request, "op", json_string("list"));
    json_object_set_new(request, "as_lines", json_true());
    for (bool more = true; more;) {
        AUTO_BUFFER struct buffer records = {0};
        client_send(client, request);
        AUTO_JSON json_t *reply = client_receive_with(client, &records);
        if (!reply) {
            client_reconnect(client);
            continue;
        }
        client_check(client, reply);
        json_object_set(request, "after_id", json_get(reply, "last_id"));
        more = json_get_bool(reply, "more");
        fwrite(buffer_text(&records), 1, records.size, stdout);
    }
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(json_get_integer(*(json_t *const *)a, "id"),
                   json_get_integer(*(json_t *const *)b, "id"));
}

/* Tells whether jobs were left out. A job that moves on between the requests is shown once. */
static bool add_overview(struct client *client, struct table *table)
{
    AUTO_JSON json_t *requests = json_pack(
        "[{s[ss]si}{sssi}{sssi}]", "state", "waiting", "queued", "limit", UNFINISHED_SHOWN, "state",
        "running", "limit", UNFINISHED_SHOWN, "order", "finished", "limit", FINISHED_SHOWN);
    AUTO_JSON json_t *by_id = json_object();
    bool more = false;
    size_t i, j;
    json_t *request, *job;

    json_array_foreach(requests, i, request) {
        /* Other users' finished jobs would crowd out the caller's. */
        if (json_get(request, "state"))
            json_object_update(request, client->invocation->request);
        AUTO_JSON json_t *reply = client_call(client, "list", request, 0);
        more = more || json_get_bool(reply, "more");
        json_array_foreach(json_get(reply, "jobs"), j, job) {
            AUTO_FREE char *id = xasprintf("%" PRId64, json_get_integer(job, "id"));
            json_object_set(by_id, id, job);
        }
    }
    json_t *jobs[2 * UNFINISHED_SHOWN + FINISHED_SHOWN];
    size_t count = 0;
    const char *id;
    json_object_foreach(by_id, id, job)
        if (count < ARRAY_SIZE(jobs))
            jobs[count++] = job;
    qsort(jobs, count, sizeof(json_t *), compare_ids);
    for (i = 0; i < count; i++)
        add_job(table, jobs[i]);
    return more;
}

int view_list(struct invocation *invocation)
{
    bool filtered = parse_selector(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    /* Here --all lifts the limits. It does not narrow root's view to root's own jobs. */
    json_object_del(invocation->request, "all");
    json_object_set_new(invocation->request, "shared", json_true());
    if (invocation->options.json) {
        print_every_record(&client, invocation->request);
        client_expect_label(&client);
        client_check_label(&client, "they have no rows");
        return EXIT_SUCCESS;
    }

    struct table table = table_new(columns);
    bool more = false;
    if (filtered)
        add_every_page(&client, invocation->request, &table);
    else
        more = add_overview(&client, &table);
    if (!table.line)
        client_expect_label(&client);
    if (!table.line && isatty(STDOUT_FILENO))
        puts("No jobs.");
    table_print(&table);
    client_check_label(&client, "they have no rows");
    if (more)
        say("there are more jobs; see them with --all");
    return EXIT_SUCCESS;
}
