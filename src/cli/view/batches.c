#include "base/text.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/record.h"
#include "cli/view/table.h"
#include "cli/views.h"

static const struct column columns[] = {
    {"LABEL", COLUMN_TEXT},       {"USER", COLUMN_TEXT}, {"LIMIT", COLUMN_NUMBER},
    {"TIME LEFT", COLUMN_NUMBER}, {"JOBS", COLUMN_LONG}, {0},
};

static void add_batch(struct table *table, const json_t *batch)
{
    AUTO_FREE char *label = text_escaped(json_get_text(batch, "label"));
    AUTO_FREE char *user = text_escaped(json_get_text(batch, "user"));
    const json_t *counts = json_get(batch, "counts");
    AUTO_FREE char *summary = format_counts(counts);
    AUTO_FREE char *expired = format_counts(json_get(batch, "expired"));
    bool over =
        !json_get(counts, "waiting") && !json_get(counts, "queued") && !json_get(counts, "running");

    table_add(table, "%s", label);
    table_add(table, "%s", user);
    table_add(table, json_get(batch, "limit") ? "%" PRId64 : "-", json_get_integer(batch, "limit"));
    table_add(table, "%s",
              json_get_bool(batch, "incomplete") ? "incomplete"
              : over                             ? "done"
              : json_get(batch, "time_left")
                  ? approximate_duration(json_get_number(batch, "time_left")).text
                  : "?");
    table_add(table, "%s%s%s", summary, *expired ? "; of those, expired: " : "", expired);
}

int view_batches(struct invocation *invocation)
{
    expect_no_words(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    AUTO_JSON json_t *reply = client_call(&client, "batches", NULL, 0);
    struct table table = table_new(columns);
    size_t i;
    json_t *batch;

    json_array_foreach(json_get(reply, "batches"), i, batch) {
        if (invocation->options.json)
            print_json(batch);
        else
            add_batch(&table, batch);
    }
    table_print(&table);
    if (json_get_bool(reply, "more"))
        say("there are too many labels, so the oldest are left out");
    return EXIT_SUCCESS;
}
