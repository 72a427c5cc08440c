#include "base/text.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/record.h"
#include "cli/view/table.h"
#include "cli/views.h"

static const struct column columns[] = {
    {"POOL", COLUMN_TEXT},
    {"POLICY", COLUMN_TEXT},
    {"MIN", COLUMN_NUMBER},
    {"MAX", COLUMN_NUMBER},
    {"WORKERS", COLUMN_NUMBER},
    {"BUSY", COLUMN_NUMBER},
    {"IDLE", COLUMN_NUMBER},
    {"QUEUED", COLUMN_NUMBER},
    {"WAITING", COLUMN_NUMBER},
    {"STATE", COLUMN_LONG},
    {0},
};

static void add_pool(struct table *table, const json_t *pool)
{
    static const char *const counts[] = {"min",  "max",    "workers", "busy",
                                         "idle", "queued", "waiting"};
    table_add(table, "%s", json_get_text(pool, "name"));
    table_add(table, "%s", json_get_text(pool, "policy"));
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        table_add(table, "%" PRId64, json_get_integer(pool, counts[i]));
    if (json_get(pool, "target"))
        table_add(table, "%s, target %" PRId64 ", limited by %s", pool_condition(pool),
                  json_get_integer(pool, "target"), json_get_text(pool, "limited_by"));
    else
        table_add(table, "%s", pool_condition(pool));
    table_colour(table, json_get(pool, "error") ? "red" : NULL);
}

static void print_trouble(const char *subject, const char *trouble)
{
    AUTO_FREE char *escaped = text_escaped(trouble);
    if (*trouble)
        printf("\n%s: %s\n", subject, escaped);
}

static void print_resources(const json_t *resources)
{
    size_t i;
    json_t *resource;

    json_array_foreach(resources, i, resource) {
        AUTO_FREE char *line = format_resource(resource);
        if (json_get_number(resource, "total") + json_get_number(resource, "used") > 0)
            printf("%s%s\n", i ? "" : "\nRESOURCE      USED    BUDGET  HELD BY\n", line);
    }
}

static void print_enforcement(const json_t *resources)
{
    size_t i;
    json_t *resource;

    json_array_foreach(resources, i, resource)
        if (json_get(resource, "enforced_by") && json_get_number(resource, "total") > 0)
            printf("%s%s enforced by: %s\n", i ? "" : "\n", json_get_text(resource, "name"),
                   json_get_text(resource, "enforced_by"));
}

/* That there is no nvidia-smi is news only on a machine that has GPUs. */
static void print_gpus(const json_t *gpus)
{
    const char *error = json_get_text(gpus, "error");
    size_t i;
    json_t *card;

    json_array_foreach(json_get(gpus, "devices"), i, card) {
        AUTO_FREE char *model = text_escaped(json_get(card, "model") ? json_get_text(card, "model")
                                                                     : "model not known");
        if (i == 0)
            printf("\nGPUs, found by %s:\n", json_get_text(gpus, "found_by"));
        printf("  %s  %s%s%s", json_get_text(card, "name"), model,
               json_get(card, "memory") ? ", " : "",
               json_get(card, "memory") ? approximate_size(json_get_number(card, "memory")).text
                                        : "");
        AUTO_FREE char *user = text_escaped(json_get_text(json_get(card, "taken_by"), "user"));
        if (json_get(card, "taken_by"))
            printf("; process %" PRId64 "%s%s computes on it, outside the queue",
                   json_get_integer(json_get(card, "taken_by"), "pid"), *user ? " of " : "", user);
        puts(json_get_bool(card, "lost")
                 ? "; it does not answer, and is given to no job until it does"
                 : "");
    }
    if (json_get_number(gpus, "total") > 0 || !strstr(error, "PATH"))
        print_trouble("GPUs", error);
}

static void add_use(struct table *table, const json_t *user, const char *name)
{
    AUTO_FREE char *cap_name = xasprintf("max_%s", name);
    const json_t *amounts[] = {json_get(user, name), json_get(user, cap_name)};
    AUTO_BUFFER struct buffer text = {0};

    for (size_t i = 0; i < (amounts[1] ? 2U : 1U); i++) {
        buffer_add_text(&text, i ? " of " : "");
        if (strcmp(name, "memory") == 0)
            buffer_add_text(&text, approximate_size(json_number_value(amounts[i])).text);
        else
            buffer_printf(&text, "%.10g", json_number_value(amounts[i]));
    }
    table_add(table, "%s", text.data);
}

static void print_users(const json_t *users)
{
    static const char *const uses[] = {"running", "cpus", "memory", "gpus"};
    static const struct column headings[] = {
        {"USER", COLUMN_TEXT},
        {"RUNNING", COLUMN_NUMBER},
        {"CPUS", COLUMN_NUMBER},
        {"MEMORY", COLUMN_NUMBER},
        {"GPUS", COLUMN_NUMBER},
        {"SHARE", COLUMN_NUMBER},
        {0},
    };
    struct table table = table_new(headings);
    size_t i;
    json_t *user;

    json_array_foreach(users, i, user) {
        AUTO_FREE char *name = text_escaped(json_get_text(user, "user"));
        table_add(&table, "%s", name);
        for (size_t use = 0; use < ARRAY_SIZE(uses); use++)
            add_use(&table, user, uses[use]);
        table_add(&table, "%g", json_get_number(user, "share"));
    }
    fputs(table.line ? "\n" : "", stdout);
    table_print(&table);
}

static void print_stuck_jobs(const json_t *reply)
{
    int64_t lost = json_get_integer(reply, "lost_with_machine");
    size_t i;
    json_t *stall;

    json_array_foreach(json_get(reply, "stalls"), i, stall) {
        int64_t count = json_get_integer(stall, "jobs");
        AUTO_FREE char *user = text_escaped(json_get_text(stall, "user"));
        AUTO_FREE char *subject =
            xasprintf("%" PRId64 " job%s of %s cannot start", count, count == 1 ? "" : "s", user);
        print_trouble(subject, json_get_text(stall, "cause"));
    }
    if (lost > 0)
        printf(
            "\n%" PRId64
            " of your jobs %s lost when the machine went down; to run all lost jobs again: tpool retry --state lost\n",
            lost, lost == 1 ? "was" : "were");
}

int view_status(struct invocation *invocation)
{
    expect_no_words(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    AUTO_JSON json_t *request = json_pack("{sb}", "news", !invocation->options.json);
    AUTO_JSON json_t *reply = client_call(&client, "status", request, 0);
    size_t i;
    json_t *pool, *resource;

    if (invocation->options.json) {
        json_array_foreach(json_get(reply, "pools"), i, pool) {
            for (const char *const *name =
                     (const char *const[]){"resources", "drain", "users", "hooks", "show_jobs",
                                           "next", "stalls", "own_pools", NULL};
                 *name; name++)
                json_object_set(pool, *name, json_object_get(reply, *name));
            print_json(pool);
        }
        return EXIT_SUCCESS;
    }
    struct table table = table_new(columns);
    json_array_foreach(json_get(reply, "pools"), i, pool)
        add_pool(&table, pool);
    table_print(&table);
    json_array_foreach(json_get(reply, "own_pools"), i, pool) {
        AUTO_FREE char *user = text_escaped(json_get_text(pool, "user"));
        printf("%shandlers of %s in pool %s: %" PRId64 " warm, %" PRId64 " busy, %" PRId64
               " queued\n",
               i ? "" : "\n", user, json_get_text(pool, "pool"), json_get_integer(pool, "workers"),
               json_get_integer(pool, "busy"), json_get_integer(pool, "queued"));
    }

    print_resources(json_get(reply, "resources"));
    AUTO_FREE char *next = format_next(reply);
    if (*next)
        printf("\n%s\n", next);
    print_enforcement(json_get(reply, "resources"));
    json_array_foreach(json_get(reply, "resources"), i, resource)
        if (json_get(resource, "found_by"))
            print_gpus(resource);
    print_users(json_get(reply, "users"));
    if (json_get(reply, "drain")) {
        AUTO_FREE char *drain = format_drain(json_get(reply, "drain"));
        printf("\n%s\n", drain);
    }
    json_array_foreach(json_get(reply, "pools"), i, pool)
        print_trouble(json_get_text(pool, "name"),
                      json_get_text(pool, json_get(pool, "error") ? "error" : "overload"));
    print_stuck_jobs(reply);
    print_trouble("the store", json_get_text(reply, "storage_error"));
    return EXIT_SUCCESS;
}
