#include <inttypes.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/flags.h"
#include "cli/output.h"

static int write_output(struct output *output, enum stream stream, const struct buffer *data,
                        const json_t *event)
{
    if (!wants(output->client->invocation, "json"))
        return write_all(stream_fd(stream), data->data, data->size);
    print_json(event);
    return 0;
}

static int show_log(struct invocation *invocation)
{
    AUTO_CLIENT struct client client = client_open(invocation);
    struct output output = {&client, invocation->request, .write = write_output};

    client_greet(&client);
    int64_t id = client_choose_job(&client);
    json_object_set_new(invocation->request, "id", json_integer(id));
    AUTO_JSON json_t *last = output_fetch(&output);
    if (!last)
        fail(invocation, EXIT_REFUSED, "cannot write the output: %s", strerror(-output.error));
    client_check(&client, last);
    if (output_is_deleted(invocation->request, json_get(last, "job")))
        say("the output of job %" PRId64 " has been deleted to save space", id);
    return EXIT_SUCCESS;
}

static const struct flag flags[] = {
    {"follow", 'f', NULL, "go on until the job has finished", NULL, "follow"},
    {"tail", 'n', "N", "start with the last N lines of each stream", &value_count, "tail"},
    {"attempt", 0, "N", "this attempt, instead of the latest", &value_id, "attempt"},
    {"stream", 0, "NAME", "only stdout, or only stderr", &value_text, "stream"},
    {0},
};

const struct command command_log = {
    "log",
    "Print a job's output; without an id, your latest job's",
    "[OPTIONS] [ID]",
    "  tpool log -f\n  tpool log --tail 20 --attempt 1 7\n",
    {flags, json_flag},
    .run = show_log,
};
