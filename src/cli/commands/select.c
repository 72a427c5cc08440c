/* The commands that take a selection of jobs: wait, and those that change them. */
#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "cli/client.h"
#include "cli/flags.h"
#include "cli/record.h"

/* Puts the ids among the words into the request, and tells whether that now selects anything. */
static bool add_selector(struct invocation *invocation, int first_word)
{
    json_t *request = invocation->request;
    if (invocation->word_count > first_word)
        json_object_set_new(request, "ids", json_array());
    for (int i = first_word; i < invocation->word_count; i++)
        json_array_append_new(json_get(request, "ids"),
                              json_integer(parse_job_id(invocation, invocation->words[i])));
    return json_get(request, "ids") || json_get(request, "pool") || json_get(request, "state") ||
           json_get(request, "label") || json_get(request, "all");
}

static int report_wait(const struct invocation *invocation, const json_t *reply)
{
    AUTO_BUFFER struct buffer summary = {0};
    bool json = wants(invocation, "json");
    bool all_well = true;
    const char *state;
    json_t *count, *job;
    size_t i;

    json_object_foreach(json_get(reply, "counts"), state, count) {
        all_well = all_well && strcmp(state, "succeeded") == 0;
        buffer_printf(&summary, "%s%lld %s", summary.size ? ", " : "", json_integer_value(count),
                      state);
    }
    json_array_foreach(json_get(reply, "jobs"), i, job) {
        AUTO_FREE char *ending = record_ending(job);
        if (json)
            print_json(job);
        else if (!record_is(job, "succeeded"))
            say("job %" PRId64 ": %s", json_get_integer(job, "id"), ending);
    }
    if (!json_get(reply, "jobs") && json)
        print_json(reply);
    else if (!json_get(reply, "jobs") && !all_well)
        say("%s", summary.data);
    return all_well ? EXIT_SUCCESS : EXIT_REFUSED;
}

static int wait_for_jobs(struct invocation *invocation)
{
    json_t *request = invocation->request;
    if (!add_selector(invocation, 0))
        json_object_set_new(request, "all", json_true());

    AUTO_CLIENT struct client client = client_open(invocation);
    double deadline = clock_seconds(CLOCK_MONOTONIC) + json_get_number(request, "timeout");
    if (client_own_job(&client))
        json_object_set_new(request, "except", json_integer(client_own_job(&client)));
    json_object_set_new(request, "op", json_string("wait"));

    for (client_greet(&client);; client_reconnect(&client)) {
        double left = deadline - clock_seconds(CLOCK_MONOTONIC);
        if (json_get(request, "timeout"))
            json_object_set_new(request, "timeout", json_real(left > 0 ? left : 0));
        client_send(&client, request);
        AUTO_JSON json_t *reply = client_receive(&client);
        client_check(&client, reply);
        if (reply && json_object_size(json_get(reply, "counts")) == 0)
            client_warn_of_unused_label(&client);
        if (reply)
            return report_wait(invocation, reply);
    }
}

static int change_jobs(struct invocation *invocation, int first_word, const char *done,
                       const char *only)
{
    if (!add_selector(invocation, first_word))
        fail(invocation, EXIT_USAGE, "give job ids, or --pool, --state, --label or --all");
    AUTO_CLIENT struct client client = client_open(invocation);
    AUTO_JSON json_t *reply =
        client_call(&client, invocation->command->name, invocation->request, CALL_ONCE);

    int64_t count = json_get_integer(reply, "count");
    if (wants(invocation, "json"))
        print_json(reply);
    else
        printf("%" PRId64 " job%s %s\n", count, count == 1 ? "" : "s", done);
    if (json_get(reply, "passed_over"))
        fail(invocation, EXIT_REFUSED, "%s", json_get_text(reply, "passed_over"));
    if (count == 0)
        client_warn_of_unused_label(&client);
    if (count < (int64_t)json_array_size(json_get(invocation->request, "ids")))
        say("only a job that is %s can be %s", only, done);
    return EXIT_SUCCESS;
}

static int cancel(struct invocation *invocation)
{
    return change_jobs(invocation, 0, "cancelled", "unfinished");
}

static int retry(struct invocation *invocation)
{
    return change_jobs(invocation, 0, "retried", "finished");
}

static int clean(struct invocation *invocation)
{
    return change_jobs(invocation, 0, "deleted", "finished");
}

static int hold(struct invocation *invocation)
{
    return change_jobs(invocation, 0, "held", "queued or waiting");
}

static int release(struct invocation *invocation)
{
    return change_jobs(invocation, 0, "released", "held");
}

static int send_signal(struct invocation *invocation)
{
    int number;
    if (invocation->word_count == 0 || parse_signal(invocation->words[0], &number) < 0)
        fail(invocation, EXIT_USAGE, "give a signal first, such as STOP, CONT or 15");
    json_object_set_new(invocation->request, "signal", json_integer(number));
    return change_jobs(invocation, 1, "signalled", "running");
}

static const struct flag wait_flags[] = {
    {"timeout", 0, "DURATION", "give up after so long", &value_duration, "timeout"},
    {0},
};

#define USAGE "[OPTIONS] [ID...]"

const struct command command_wait = {
    "wait",
    "Wait for jobs to finish; by default, for all of yours",
    USAGE,
    "  tpool wait 7 8\n  tpool wait --label nightly && echo all well\n",
    {selector_flags, wait_flags, json_flag},
    .run = wait_for_jobs,
};
const struct command command_cancel = {
    "cancel",
    "Cancel jobs, and end their processes",
    USAGE,
    "  tpool cancel 7\n  tpool cancel --state queued\n",
    {selector_flags, json_flag},
    .run = cancel,
};
const struct command command_retry = {
    "retry",
    "Run finished jobs again, under the same ids",
    USAGE,
    "  tpool retry 7\n  tpool retry --label nightly --state failed,timed_out\n",
    {selector_flags, json_flag},
    .run = retry,
};
const struct command command_clean = {
    "clean",
    "Delete finished jobs and their output",
    USAGE,
    "  tpool clean --state succeeded\n",
    {selector_flags, json_flag},
    .run = clean,
};
const struct command command_hold = {
    "hold",
    "Keep jobs from starting",
    USAGE,
    "  tpool hold --label nightly\n",
    {selector_flags, json_flag},
    .run = hold,
};
const struct command command_release = {
    "release",
    "Let held jobs start",
    USAGE,
    "  tpool release --label nightly\n",
    {selector_flags, json_flag},
    .run = release,
};
const struct command command_signal = {
    "signal",
    "Send a signal to every process of running jobs",
    "SIGNAL " USAGE,
    "  tpool signal STOP 7\n  tpool signal CONT --all\n",
    {selector_flags, json_flag},
    .run = send_signal,
};
