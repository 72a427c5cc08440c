#include "cli/selector.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/record.h"

/* A request has room for so many. */
#define IDS_MAX (JSON_VALUES_MAX - 10000)

/* As in --after, what could be a list or a range of ids is no label. */
static bool is_label(const char *word)
{
    return word[strspn(word, "0123456789-, \n")];
}

/* Adds the ids of the caller's jobs that have the label. Exits if it has none, or lacks some. */
static void add_ids(struct client *client, const char *label, bool takes_expired, json_t *ids)
{
    AUTO_JSON json_t *request =
        json_pack("{sosbsb}", "label", json_message(label), "all", true, "ids_only", true);
    size_t before = json_array_size(ids);

    for (bool more = true; more;) {
        AUTO_JSON json_t *reply = client_call(client, "list", request, 0);
        if (tell_of_incomplete(label, reply) ||
            (!takes_expired && tell_of_expired(label, reply, "they have no ids")))
            fail(client->invocation, EXIT_REFUSED,
                 "to select the jobs that it has, give that label alone");
        if (!json_get(request, "after_id"))
            json_array_extend(ids, json_get(reply, "expired_ids"));
        json_array_extend(ids, json_get(reply, "ids"));
        json_object_set(request, "after_id", json_array_get(ids, json_array_size(ids) - 1));
        more = json_get_bool(reply, "more");
        if (json_array_size(ids) > IDS_MAX)
            fail(client->invocation, EXIT_REFUSED,
                 "those are more than %d jobs; give one label at a time", IDS_MAX);
    }
    if (json_array_size(ids) == before)
        fail(client->invocation, EXIT_REFUSED, "no job of yours has the label \"%s\"", label);
}

static json_t *ids_of_words(const struct invocation *invocation)
{
    json_t *ids = json_array();

    for (int i = 0; i < invocation->word_count; i++) {
        if (!is_label(invocation->words[i])) {
            json_array_append_new(ids,
                                  json_integer(parse_job_id(invocation, invocation->words[i])));
            continue;
        }
        AUTO_CLIENT struct client client = client_open(invocation);
        add_ids(&client, invocation->words[i], false, ids);
    }
    return ids;
}

bool parse_selector(struct invocation *invocation)
{
    json_t *request = invocation->request;

    if (invocation->word_count == 1 && is_label(invocation->words[0]) &&
        !json_get(request, "label"))
        json_object_set_new(request, "label", json_message(invocation->words[0]));
    else if (invocation->word_count > 0)
        json_object_set_new(request, "ids", ids_of_words(invocation));
    invocation->word_count = 0;

    bool selects = json_get(request, "ids");
    for (const struct flag *flag = selector_flags; flag->name; flag++)
        selects = selects || json_get(request, flag->field);
    /* For root, a listing would otherwise have other users' jobs, which the command passes over. */
    if (selects && !json_get(request, "ids") && !json_get(request, "user"))
        json_object_set_new(request, "all", json_true());
    return selects;
}

void expect_selector(struct invocation *invocation)
{
    if (!parse_selector(invocation))
        fail(invocation, EXIT_USAGE,
             "give job ids or a label, or --pool, --state, --where, --since, --user or --all");
}

int64_t client_choose_job(struct client *client)
{
    const struct invocation *invocation = client->invocation;
    AUTO_JSON json_t *ids = ids_of_words(invocation);

    if (json_array_size(ids) > 1)
        fail(invocation, EXIT_USAGE,
             "give one job id, or a label that only one job has; tpool list shows several");
    if (json_array_size(ids) == 1)
        return json_integer_value(json_array_get(ids, 0));

    AUTO_JSON json_t *reply =
        client_ask(client, "list", "{sbsssi}", "all", true, "order", "newest", "limit", 1);
    int64_t id = json_get_integer(json_array_get(json_get(reply, "jobs"), 0), "id");
    if (!id)
        fail(invocation, EXIT_REFUSED, "you have no jobs");
    return id;
}

json_t *client_awaited_label(struct client *client, const char *label)
{
    AUTO_JSON json_t *reply = client_ask(client, "batches", "{sssb}", "label", label, "all", true);
    json_t *row = json_array_get(json_get(reply, "batches"), 0);
    AUTO_JSON json_t *empty =
        row ? NULL
            : client_ask(client, "list", "{sssbsi}", "label", label, "all", true, "limit", 1);

    if (tell_of_incomplete(label, row ? row : empty))
        fail(client->invocation, EXIT_REFUSED, "no job can wait for that label until then");
    if (!row && !json_get(empty, "batch"))
        fail(client->invocation, EXIT_REFUSED,
             "no job of yours has the label \"%s\", so there is nothing to wait for", label);
    return json_incref(row);
}

/* A job that is edited cannot wait for itself. Gives when the label's jobs last changed. */
static double add_label(struct client *client, const char *label, json_t *parents)
{
    const json_t *edited = json_get(client->invocation->request, "ids");
    AUTO_JSON json_t *row = client_awaited_label(client, label);
    int64_t last_id = json_get_integer(row, "last_id");

    last_id -=
        json_array_size(edited) == 1 && json_integer_value(json_array_get(edited, 0)) == last_id;
    if (last_id > 0)
        json_array_append_new(parents,
                              json_pack("{sssI}", "label", label, "last_id", (json_int_t)last_id));
    return row && !json_get(row, "finished_at")
               ? clock_seconds(CLOCK_REALTIME)
               : larger(json_get_number(row, "finished_at"), json_get_number(row, "cleaned_at"));
}

static void add_only_job(struct client *client, const char *label, json_t *parents)
{
    size_t before = json_array_size(parents);

    add_ids(client, label, true, parents);
    if (json_array_size(parents) > before + 1)
        fail(
            client->invocation, EXIT_USAGE,
            "several jobs have the label \"%s\"; to start when any has failed, give their batch --on-failure, and when all have, give --after-failure their ids",
            label);
}

double client_resolve_labels(struct client *client, json_t *request)
{
    double finished_at = 0;

    for (const char *const *field =
             (const char *const[]){"after", "after_any", "after_failure", NULL};
         *field; field++) {
        AUTO_JSON json_t *parents = json_array();
        size_t i;
        json_t *parent;
        json_array_foreach(json_get(request, *field), i, parent) {
            if (!json_is_string(parent))
                json_array_append(parents, parent);
            else if (strcmp(*field, "after_failure") == 0)
                add_only_job(client, json_string_value(parent), parents);
            else
                finished_at =
                    larger(finished_at, add_label(client, json_string_value(parent), parents));
        }
        if (json_get(request, *field))
            json_object_set(request, *field, parents);
    }
    return finished_at;
}

/* With `is_narrow`, about only those of its jobs that pass the other filters. */
static json_t *ask_about_label(struct client *client, bool is_narrow)
{
    const json_t *selector = client->invocation->request;

    return client_ask(client, "list", "{sOsO*sO*sO*sO*si}", "label", json_get(selector, "label"),
                      "all", json_get(selector, "all"), "user", json_get(selector, "user"), "state",
                      is_narrow ? json_get(selector, "state") : NULL, "since",
                      is_narrow ? json_get(selector, "since") : NULL, "limit", 1);
}

bool client_knows_label(struct client *client)
{
    if (!json_get(client->invocation->request, "label"))
        return true;

    AUTO_JSON json_t *reply = ask_about_label(client, false);
    return json_array_size(json_get(reply, "jobs")) > 0 ||
           json_object_size(json_get(reply, "expired")) > 0 || json_get(reply, "batch");
}

void client_expect_label(struct client *client)
{
    const json_t *selector = client->invocation->request;
    bool is_own = json_get(selector, "all");

    if (!client_knows_label(client))
        fail(client->invocation, EXIT_REFUSED, "no job%s%s has the label \"%s\"%s",
             is_own                       ? " of yours"
             : json_get(selector, "user") ? " of "
                                          : "",
             json_get_text(selector, "user"), json_get_text(selector, "label"),
             is_own && geteuid() == 0 ? "; for other users' jobs, add --user NAME or --user all"
                                      : "");
    if (!json_get(selector, "where"))
        return;

    AUTO_JSON json_t *reply =
        client_ask(client, "list", "{sOsO*sO*sO*si}", "where", json_get(selector, "where"), "label",
                   json_get(selector, "label"), "all", json_get(selector, "all"), "user",
                   json_get(selector, "user"), "limit", 1);
    AUTO_FREE char *cells = json_printed(json_get(selector, "where"));
    if (json_array_size(json_get(reply, "jobs")) == 0)
        fail(client->invocation, EXIT_REFUSED, "--where: no such job has the cells %s", cells);
}

bool client_check_label(struct client *client, const char *consequence)
{
    const json_t *selector = client->invocation->request;
    if (!json_get(selector, "label") || json_get(selector, "ids"))
        return true;

    AUTO_JSON json_t *reply = ask_about_label(client, true);
    bool has_expired = tell_of_expired(json_get_text(selector, "label"), reply, consequence);
    return !tell_of_incomplete(json_get_text(selector, "label"), reply) && !has_expired;
}
