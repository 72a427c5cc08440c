/* The commands that change a selection of jobs. */
#include <inttypes.h>
#include <stdio.h>

#include "base/units.h"
#include "cli/client.h"
#include "cli/flags.h"
#include "cli/record.h"

static int change_jobs(struct invocation *invocation, int first_word, const char *done,
                       const char *only)
{
    if (!parse_selector(invocation, first_word))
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

#define USAGE "[OPTIONS] [ID...]"

const struct command command_cancel = {
    "cancel",
    "Cancel jobs, and end their processes",
    USAGE,
    "  tpool cancel 7\n  tpool cancel --state queued\n",
    {selector_flags, json_flag},
    .run = cancel,
};
static const struct flag retry_flags[] = {
    {"env", 0, "NAME=VALUE", "add to their environment; may be repeated", &value_variables,
     "set_env"},
    {0},
};

const struct command command_retry = {
    "retry",
    "Run finished jobs again, under the same ids",
    USAGE,
    "  tpool retry 7\n  tpool retry --label nightly --state failed,timed_out\n",
    {selector_flags, retry_flags, json_flag},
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
