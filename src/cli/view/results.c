/* tpool results. */
#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/flags.h"
#include "cli/programs.h"
#include "cli/record.h"
#include "cli/selector.h"
#include "cli/view/sort.h"
#include "cli/view/spreadsheet.h"
#include "cli/view/table.h"
#include "cli/views.h"

#define CELL_BYTES_MAX 200
#define NAMES_MAX 1000

static const char *const own_names[] = {"state",  "exit_code", "seconds", "peak_memory",
                                        "result", "error",     "changed", NULL};

/* Each is a set of names, in the order in which they first came. */
struct heading {
    const struct invocation *invocation;
    json_t *columns, *members;
    json_t *used; /* of tpool's own */
    json_t *program_times;
    bool overflowed;
    int64_t unreadable; /* last lines that only look like a JSON object */
};

static json_t *as_text(const json_t *value)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (!json_is_object(value) || json_to_bytes(value, &bytes) < 0)
        return json_incref((json_t *)value);
    AUTO_BUFFER struct buffer escaped = {0};
    text_escape(&escaped, bytes.data, bytes.size);
    return json_string(buffer_text(&escaped));
}

/* Takes the value. A name that is in use gets the prefix. */
static void add_cell(struct heading *heading, json_t *names, json_t *row, const char *prefix,
                     const char *name, json_t *value)
{
    bool clashes = text_find(own_names, name) >= 0 || json_object_get(row, name) ||
                   (names == heading->members && json_object_get(heading->columns, name));
    AUTO_FREE char *own = xasprintf("%s%s", clashes ? prefix : "", name);

    if (json_object_size(names) < NAMES_MAX)
        json_object_set_new(names, own, json_null());
    heading->overflowed |= !json_object_get(names, own);
    json_object_set_new(row, own, value);
}

/* NaN, the infinities and numbers that do not fit 64 bits become strings, so that no digit is lost.
 */
static void quote_odd_numbers(const char *text, struct buffer *out)
{
    bool in_string = false;

    for (size_t size; *text; text += size) {
        char *end = NULL;
        if (!in_string && *text > ' ')
            strtod(text, &end);
        size = end && end > text ? (size_t)(end - text) : *text == '\\' && text[1] ? 2 : 1;
        AUTO_JSON json_t *number =
            end == text + size ? json_loadb(text, size, JSON_DECODE_ANY, NULL) : NULL;
        buffer_printf(out, end == text + size && !number ? "\"%.*s\"" : "%.*s", (int)size, text);
        in_string ^= *text == '"';
    }
}

/* The object that the job's last line is, or NULL. */
static json_t *parse_last_line(struct heading *heading, const json_t *job)
{
    const char *line = json_get_text(job, "last_line");
    AUTO_BUFFER struct buffer strict = {0};
    json_error_t error;

    line += text_bom_size(line, strlen(line));
    if (line[strspn(line, " \t")] != '{')
        return NULL;
    json_t *object = json_loads(line, JSON_ALLOW_NUL, NULL);
    if (object)
        return object;
    quote_odd_numbers(line, &strict);
    object = json_loads(strict.data, JSON_ALLOW_NUL, &error);
    if (!object && heading->unreadable++ == 0)
        say("warning: the last line of job %" PRId64 " is not JSON, so it gives no columns: %s",
            json_get_integer(job, "id"), error.text);
    return object;
}

static bool repeats_cell(const struct heading *heading, const json_t *row, const char *name,
                         const json_t *value)
{
    AUTO_FREE char *text = json_object_get(heading->columns, name) ? cell_text(value) : NULL;

    return text && json_get(row, name) && strcmp(text, json_get_text(row, name)) == 0;
}

/* In a table, each member of a member has a column such as val.acc. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than a heading is long */
static void add_members(struct heading *heading, json_t *row, const char *prefix, json_t *object)
{
    const char *name;
    json_t *value;

    json_object_foreach(object, name, value) {
        AUTO_FREE char *path = xasprintf("%s%s%s", prefix, *prefix ? "." : "", name);
        AUTO_FREE char *apart =
            repeats_cell(heading, row, path, value) ? xasprintf("result.%s", path) : NULL;
        if (json_object_size(value) > 0 && !heading->invocation->options.json &&
            strlen(path) < CELL_BYTES_MAX)
            add_members(heading, row, path, value);
        else if (apart) /* It gets a column only if it differs in another row. */
            json_object_set(row, apart, value);
        else
            add_cell(heading, heading->members, row, "result.", path, json_incref(value));
    }
}

static void add_notes(struct heading *heading, const json_t *job, json_t *row)
{
    AUTO_FREE char *changed = programs_find_changed(job, heading->program_times);
    AUTO_JSON json_t *notes =
        json_pack("{so*so*}", "error",
                  as_text(json_get(job, json_get(job, "error") ? "error" : "last_error")),
                  "changed", changed ? json_message(changed) : NULL);

    json_object_update(row, notes);
    json_object_update(heading->used, notes);
}

static json_t *row_of(struct heading *heading, const json_t *job)
{
    json_t *row = json_pack("{sO}", "id", json_get(job, "id")), *value;
    const json_t *line = json_get(job, "last_line");
    AUTO_JSON json_t *parsed = parse_last_line(heading, job);
    json_t *members = record_has_result(job) ? json_get(job, "result") : parsed;
    double seconds = json_get_number(job, "finished_at") - json_get_number(job, "started_at");
    const char *name;

    json_object_foreach(json_get(job, "columns"), name, value)
        add_cell(heading, heading->columns, row, "item.", name, as_text(value));
    if (!json_get(job, "columns")) {
        AUTO_FREE char *title = record_title(job);
        add_cell(heading, heading->columns, row, "", "job", json_string(title));
    }
    json_object_update_new(
        row,
        json_pack("{sOsO?so?sO?so?}", "state", json_get(job, "state"), "exit_code",
                  json_get(job, "exit_code"), "seconds",
                  json_get(job, "started_at") && json_get(job, "finished_at")
                      ? json_real(round(seconds * 1e3) / 1e3)
                      : NULL,
                  "peak_memory",
                  json_get(job, json_get(job, "peak_memory") ? "peak_memory" : "max_rss"), "result",
                  record_has_result(job) ? json_incref(json_object_get(job, "result"))
                                         : as_text(line)));
    add_notes(heading, job, row);
    add_members(heading, row, "", members);
    /* A table shows an object by its members alone. */
    if (json_get(row, "result") && json_object_size(members) == 0)
        json_object_set_new(heading->used, "result", json_null());
    else if (!heading->invocation->options.json)
        json_object_del(row, "result");
    return row;
}

static void print_csv(const json_t *names, struct sorter *rows)
{
    print_csv_row(names, NULL);
    for (json_t *row; (row = sorter_next(rows)); json_decref(row))
        print_csv_row(names, row);
}

static void add_table_cell(struct table *table, const char *name, const json_t *value)
{
    AUTO_FREE char *text = value && strcmp(name, "peak_memory") == 0
                               ? xstrdup(approximate_size(json_number_value(value)).text)
                               : cell_text(value);
    AUTO_FREE char *escaped = text_escaped(text);
    size_t size = text_prefix_size(escaped, CELL_BYTES_MAX);
    table_add(table, "%.*s%s", (int)size, escaped, escaped[size] ? "..." : "");
}

static void print_table(const json_t *names, struct sorter *rows)
{
    AUTO_FREE struct column *columns = xcalloc(json_object_size(names) + 1, sizeof(*columns));
    const char *name;
    json_t *unused;
    size_t count = 0;

    json_object_foreach((json_t *)names, name, unused)
        columns[count++] = (struct column){
            text_escaped(name),
            strcmp(name, "result") == 0 || strcmp(name, "error") == 0 ? COLUMN_LONG : COLUMN_TEXT};
    struct table table = table_new(columns);
    while (count > 0)
        free((char *)columns[--count].heading);
    for (json_t *row; (row = sorter_next(rows)); json_decref(row)) {
        if (++count % ROWS_PER_TABLE == 0)
            table_flush(&table);
        json_object_foreach((json_t *)names, name, unused)
            add_table_cell(&table, name, json_get(row, name));
    }
    table_print(&table);
}

static void print_rows(const struct invocation *invocation, const struct heading *heading,
                       struct sorter *rows)
{
    AUTO_JSON json_t *names = invocation->options.csv ? json_object() : json_pack("{sn}", "id");

    json_object_update(names, heading->columns);
    json_object_update_new(names,
                           json_pack("{snsnsnsn}", "state", "exit_code", "seconds", "peak_memory"));
    if (json_object_size(heading->members) == 0)
        json_object_set_new(names, "result", json_null());
    json_object_update(names, heading->members);
    json_object_update(names, heading->used);
    /* Without a byte order mark, Excel does not read the file as UTF-8. */
    fputs(invocation->options.excel ? "\ufeff" : "", stdout);
    (invocation->options.csv ? print_csv : print_table)(names, rows);
    if (heading->overflowed)
        say("there are more than %d columns, and the rest are left out; --json has all", NAMES_MAX);
}

int view_results(struct invocation *invocation)
{
    expect_selector(invocation);
    if (invocation->options.excel)
        invocation->options.csv = json_true();
    if (invocation->options.csv && invocation->options.json)
        fail(invocation, EXIT_USAGE, "give --csv or --json, not both");

    AUTO_CLIENT struct client client = client_open(invocation);
    struct pages pages = {&client, invocation->request, .more = true};
    struct heading heading = {invocation, json_object(), json_object(), json_object(),
                              .program_times = json_object()};
    struct sorter rows = sorter_new(invocation);
    int64_t missing = 0, first_missing = 0;

    json_object_set_new(invocation->request, "last_line", json_true());
    for (json_t *job; (job = pages_next(&pages));) {
        bool is_missing = !record_has_result(job) &&
                          ((json_get_bool(job, "output_deleted") && !json_get(job, "last_line")) ||
                           json_get_bool(job, "truncated") || json_get_bool(job, "output_missing"));
        if (is_missing && missing++ == 0)
            first_missing = json_get_integer(job, "id");
        if (is_missing)
            json_object_del(job, "last_line");
        AUTO_JSON json_t *row = row_of(&heading, job);
        sorter_add(&rows, job, row);
    }
    if (!json_get(invocation->request, "after_id"))
        client_expect_label(&client);
    sorter_sort(&rows);
    if (!invocation->options.json)
        print_rows(invocation, &heading, &rows);
    for (json_t *row; (row = sorter_next(&rows)); json_decref(row))
        print_json(row);
    sorter_free(&rows);
    bool is_whole = client_check_label(&client, "they have no rows") && missing == 0 &&
                    (!heading.overflowed || invocation->options.json);
    if (heading.unreadable > 1)
        say("warning: that holds for %" PRId64 " of the jobs", heading.unreadable);
    if (missing > 0)
        say("%" PRId64 " of the jobs, from job %" PRId64
            " on, have no result, because their output was cut short or deleted; tpool log says why",
            missing, first_missing);
    json_decref(heading.columns);
    json_decref(heading.members);
    json_decref(heading.used);
    json_decref(heading.program_times);
    return is_whole ? EXIT_SUCCESS : EXIT_REFUSED;
}
