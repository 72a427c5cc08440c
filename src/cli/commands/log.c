#include "cli/flags.h"
#include "cli/output.h"
#include "cli/record.h"
#include "cli/selector.h"

struct followed {
    int64_t id;
    struct output output;
    bool finished;
};

static struct output output_for(const struct invocation *invocation, const json_t *job)
{
    return (struct output){invocation->options.tag ? record_tag(job) : NULL,
                           .as_events = invocation->options.json};
}

static void check_written(const struct invocation *invocation, const struct output *output)
{
    if (output->error)
        fail(invocation, EXIT_REFUSED, "cannot write the output: %s", strerror(-output->error));
}

/* These three tell whether all of the output was there. */
static bool print_log(struct client *client, json_t *options, int64_t id, struct output output)
{
    json_object_set_new(options, "id", json_integer(id));
    AUTO_JSON json_t *last = output_fetch(&output, client, options);
    output_end(&output);
    check_written(client->invocation, &output);
    client_check(client, last);
    return output_check(&output, options, json_get(last, "job"));
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(((const struct followed *)a)->id, ((const struct followed *)b)->id);
}

static void send_follows(struct client *client, const struct followed *all, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_JSON json_t *request = output_resume(&all[i].output, all[i].id);
        if (!all[i].finished)
            client_send(client, request);
    }
}

/* Lines come as they are written, from all the jobs at once. */
static bool follow_all(struct client *client, struct followed *all, size_t count, const char *only)
{
    bool complete = true;

    send_follows(client, all, count);
    for (size_t left = count; left > 0;) {
        AUTO_JSON json_t *line = client_receive(client);
        const json_t *job = json_get(line, "job");
        struct followed *one =
            bsearch(&(struct followed){.id = json_get_integer(job ? job : line, "id")}, all, count,
                    sizeof(*all), compare_ids);

        client_check(client, line);
        if (!line) {
            client_reconnect(client);
            send_follows(client, all, count);
        } else if (one && job) {
            output_end(&one->output);
            one->finished = true;
            complete &= output_check(&one->output, NULL, job);
            left--;
        } else if (one && json_get(line, "stream") &&
                   (!*only || strcasecmp(only, json_get_text(line, "stream")) == 0)) {
            output_take(&one->output, client, line);
            check_written(client->invocation, &one->output);
        }
    }
    return complete;
}

static bool print_selected(struct client *client, json_t *options, bool together)
{
    const struct invocation *invocation = client->invocation;
    struct pages pages = {client, invocation->request, .more = true};
    AUTO_FREE struct followed *all = NULL;
    size_t count = 0;
    bool complete = true;

    for (const json_t *job; (job = pages_next(&pages));) {
        struct output output = output_for(invocation, job);
        if (!together) {
            complete &= print_log(client, options, json_get_integer(job, "id"), output);
            continue;
        }
        output.whole_lines = true;
        output.attempt = json_get_integer(job, "attempt");
        *APPEND(all, count) = (struct followed){json_get_integer(job, "id"), .output = output};
    }
    if (!json_get(invocation->request, "after_id"))
        client_expect_label(client);
    complete &= client_check_label(client, "they have no output");
    return follow_all(client, all, count, json_get_text(options, "stream")) && complete;
}

static int show_log(struct invocation *invocation)
{
    const struct own_options *given = &invocation->options;
    AUTO_JSON json_t *options =
        json_pack("{so*sO*sO*sO*}", "follow", given->follow ? json_true() : NULL, "tail",
                  given->tail, "attempt", given->attempt, "stream", given->stream);
    bool selects = parse_selector(invocation);
    const json_t *ids = json_get(invocation->request, "ids");
    bool many = selects && (json_array_size(ids) != 1 || json_object_size(invocation->request) > 1);
    bool together = many && invocation->options.follow;
    if (together && (invocation->options.tail || invocation->options.attempt))
        fail(invocation, EXIT_USAGE, "with -f, --tail and --attempt are for a single job");

    AUTO_CLIENT struct client client = client_open(invocation);
    client_greet(&client);
    int64_t id = selects ? json_integer_value(json_array_get(ids, 0)) : client_choose_job(&client);
    if (!many && !invocation->options.tag)
        return print_log(&client, options, id, output_for(invocation, NULL)) ? EXIT_SUCCESS
                                                                             : EXIT_REFUSED;
    if (!selects)
        json_object_set_new(invocation->request, "ids", json_pack("[I]", (json_int_t)id));
    return print_selected(&client, options, together) ? EXIT_SUCCESS : EXIT_REFUSED;
}

static const struct flag flags[] = {
    {"follow", 'f', NULL, "go on until the jobs have finished", NULL, NULL},
    {"tail", 'n', "N", "start with the last N lines of each stream", &value_count, NULL},
    {"attempt", 0, "N", "this attempt, instead of the latest", &value_id, NULL},
    {"stream", 0, "NAME", "only stdout, or only stderr", &value_text, NULL},
    {"tag", 0, NULL, "put the job's item, name or id and a tab before each line", NULL, NULL},
    {0},
};

const struct command command_log = {
    "log",
    "Print jobs' output; without an id, your latest job's",
    "[OPTIONS] [ID|LABEL...]",
    "  tpool log -f\n  tpool log --tail 20 --attempt 1 7\n  tpool log --label nightly --tag\n",
    {flags, selector_flags, json_flag},
    .run = show_log,
};
