#include <math.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/attach.h"
#include "cli/client.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/reason.h"
#include "cli/record.h"
#include "cli/selector.h"

/* A submission that is unanswered so long after Ctrl-C is blocked, and leaving withdraws it. */
#define REPLY_PATIENCE 1.0

struct run {
    struct invocation *invocation;
    struct client client;
    int64_t id;
    struct output output;
    bool cancelled;
    double leave_at;
    struct reason reason;
};

static int finish(struct run *run, const json_t *job)
{
    if (!wants(run->invocation, "json") && record_has_result(job))
        print_json(json_object_get(job, "result"));
    int status = record_conclude(job, run->output.error);

    if (!output_check(&run->output, NULL, job) && status == EXIT_SUCCESS)
        status = EXIT_RUN_FAILED;
    if (run->client.signal)
        return run->output.error && run->client.signal != SIGPIPE
                   ? EXIT_RUN_FAILED
                   : EXIT_SIGNAL_BASE + run->client.signal;
    return status;
}

/* A job whose output has nowhere to go is ended, as it would be in a pipeline. */
static void pass_output(struct run *run, const json_t *event)
{
    if (run->output.error)
        return;
    output_take(&run->output, &run->client, event);
    int r = run->output.error;
    if (r < 0 && r != -EPIPE)
        say("cannot write the job's output: %s", strerror(-r));
    if (r < 0)
        run->client.signal = r == -EPIPE ? SIGPIPE : SIGTERM;
}

/* Gives the exit status once there is one, and until then -1. */
static int take(struct run *run, const json_t *line)
{
    const char *event = json_get_text(line, "event");
    if (strcmp(event, "job") == 0 && wants(run->invocation, "json"))
        print_json(line);
    if (strcmp(event, "job") == 0)
        return finish(run, json_get(line, "job"));
    if (strcmp(event, "output") == 0)
        pass_output(run, line);
    if (*event)
        return -1;

    if (reply_has_error(line, "caller_runs"))
        return job_run_here(run->invocation->request, line);
    client_check(&run->client, line);
    job_tell_of_reply(run->invocation, line);
    run->id = json_get_integer(line, "id");
    return -1;
}

/* Tells whether to go on waiting for the job. */
static bool heed_signals(struct run *run)
{
    if (!run->client.signal)
        return true;
    if (run->id && !run->cancelled) {
        AUTO_CLIENT struct client second = client_beside(&run->client);
        json_decref(client_ask(&second, "cancel", "{s[I]}", "ids", (json_int_t)run->id));
        run->cancelled = true;
        run->leave_at = INFINITY;
    } else if (!run->id && isinf(run->leave_at)) {
        run->leave_at = clock_seconds(CLOCK_MONOTONIC) + REPLY_PATIENCE;
    }
    return run->client.signal_count < 2 && clock_seconds(CLOCK_MONOTONIC) < run->leave_at;
}

/* The daemon is asked only once, because later the answer would land in the job's output. */
static void tell_reason(struct run *run)
{
    if (clock_seconds(CLOCK_MONOTONIC) < run->reason.ask_at || run->client.signal)
        return;
    AUTO_JSON json_t *selector = json_pack("{s[I]}", "ids", (json_int_t)run->id);
    if (run->id) {
        reason_tell(&run->reason, &run->client, selector, NULL);
        run->reason.ask_at = INFINITY;
    } else {
        reason_tell_of_queue(&run->reason, &run->client, NULL);
    }
}

static int follow(struct run *run)
{
    struct client *client = &run->client;
    client_send(client, run->invocation->request);
    while (heed_signals(run)) {
        AUTO_JSON json_t *line = client_next(client);
        int status = line ? take(run, line) : -1;
        if (status >= 0)
            return status;
        if (!line && !client->lost) {
            tell_reason(run);
            client_wait(client, -1, client->signal ? run->leave_at : run->reason.ask_at);
        } else if (!line) {
            AUTO_JSON json_t *resume = output_resume(&run->output, run->id);
            client_reconnect(client);
            client_send(client, run->id ? resume : run->invocation->request);
        }
    }
    return EXIT_SIGNAL_BASE + client->signal;
}

/* In a script, a pipe on standard input is usually not meant for the job. */
static void warn_of_unread_input(const struct invocation *invocation)
{
    struct stat input;

    if (!wants(invocation, "stdin") && fstat(STDIN_FILENO, &input) == 0 &&
        (S_ISFIFO(input.st_mode) || S_ISREG(input.st_mode)) && isatty(STDERR_FILENO))
        say("warning: the job will not see this input; pass it on with --stdin -");
}

static int run_on_terminal(struct invocation *invocation)
{
    AUTO_CLIENT struct client client = client_open(invocation);

    if (wants(invocation, "json"))
        fail(invocation, EXIT_USAGE, "--tty cannot go with --json");
    client_resolve_labels(&client, invocation->request);
    client_greet(&client);
    AUTO_JSON json_t *reply = client_call(&client, "submit", invocation->request, 0);
    job_tell_of_reply(invocation, reply);
    /* Attaching takes the terminal, so a job that has to wait is asked about at once. */
    AUTO_JSON json_t *selector = json_pack("{s[O]}", "ids", json_get(reply, "id"));
    if (!record_is(reply, "running") && isatty(STDERR_FILENO))
        reason_tell(&(struct reason){0}, &client, selector, NULL);
    return attach_run(&client, json_get_integer(reply, "id"), 0);
}

static int run_job(struct invocation *invocation)
{
    job_describe(invocation);
    if (json_get(invocation->request, "tty"))
        return run_on_terminal(invocation);
    warn_of_unread_input(invocation);
    json_object_set_new(invocation->request, "op", json_string("submit"));
    json_object_set_new(invocation->request, "follow", json_true());
    json_object_set_new(invocation->request, "follow_brief",
                        json_boolean(!wants(invocation, "json")));

    struct run run = {.invocation = invocation,
                      .client = client_open(invocation),
                      .output.as_events = wants(invocation, "json"),
                      .leave_at = INFINITY,
                      .reason = reason_new()};
    client_resolve_labels(&run.client, invocation->request);
    client_greet(&run.client);
    client_catch_signals(&run.client);
    int status = follow(&run);
    client_close(&run.client);
    return status;
}

const struct command command_run = {
    "run",
    "Run a job, show its output, and exit as it did",
    "[OPTIONS] CMD [ARG...]",
    "  tpool run --timeout 10m make check\n"
    "  tpool run -p thumbnails --payload '{\"file\":\"cat.jpg\"}'\n",
    {job_flags, json_flag},
    .job_options = ALL_JOB_OPTIONS,
    .takes_command = true,
    .starts_daemon = true,
    .run = run_job,
    .failure_status = EXIT_RUN_FAILED,
};
