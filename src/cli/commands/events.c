#include "base/text.h"
#include "cli/client.h"
#include "cli/flags.h"
#include "cli/record.h"

static void print_event(const json_t *event)
{
    const json_t *job = json_get(event, "job");

    AUTO_FREE char *time = format_time(clock_seconds(CLOCK_REALTIME));

    if (json_object_get(event, "progress")) {
        AUTO_FREE char *progress = format_progress(json_object_get(event, "progress"));
        AUTO_FREE char *escaped = text_escaped(progress);
        printf("%s  job %" PRId64 " progress: %s\n", time, json_get_integer(event, "id"), escaped);
        return;
    }
    if (!job) {
        printf("%s  pool %s: %" PRId64 " -> %" PRId64 " workers (%s)\n", time,
               json_get_text(event, "pool"), json_get_integer(event, "from"),
               json_get_integer(event, "to"), json_get_text(event, "reason"));
        return;
    }
    AUTO_FREE char *ending = record_ending(job);
    AUTO_FREE char *state = text_escaped(ending);
    AUTO_FREE char *title = record_title(job);
    printf("%s  job %" PRId64 " %s: %s\n", time, json_get_integer(job, "id"), state, title);
}

static int print_events(struct invocation *invocation)
{
    expect_no_words(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    json_decref(client_call(&client, "events", NULL, 0));
    for (json_t *event; (event = client_receive(&client)); json_decref(event)) {
        if (invocation->options.json)
            print_json(event);
        else
            print_event(event);
        fflush(stdout);
    }
    /* Reconnecting would hide that events were missed. */
    fail(invocation, EXIT_NO_DAEMON,
         "the stream has ended: the daemon stopped, or this reader fell behind");
}

const struct command command_events = {
    "events",    "Print each change of a job's state or a pool's size, as it happens",
    "[OPTIONS]", "  tpool events\n  tpool events --json | jq 'select(.job.state == \"failed\")'\n",
    {json_flag}, .run = print_events,
};
