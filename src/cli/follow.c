#include "cli/follow.h"

#include <math.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/process.h"
#include "cli/attach.h"
#include "cli/client.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/keeper.h"
#include "cli/output.h"
#include "cli/reason.h"
#include "cli/record.h"
#include "cli/selector.h"
#include "wire/state.h"

/* A submission that is unanswered so long after Ctrl-C is blocked, and leaving withdraws it. */
#define REPLY_PATIENCE 1.0
/* A command that has ended waits so long for the daemon to store its result. */
#define STORE_PATIENCE 5.0
/* A daemon that is lost while the command runs is tried this often. */
#define RETURN_INTERVAL 0.1

struct run {
    struct invocation *invocation;
    struct client client;
    int64_t id;
    struct output output;
    bool cancelled;
    double leave_at;
    struct reason reason;
    char **bar;    /* NULL unless the job is to run in the foreground */
    json_t *pipes; /* of such a job */
};

static int finish(struct run *run, const json_t *job)
{
    if (!run->invocation->options.json && record_has_result(job))
        print_json(json_object_get(job, "result"));
    int status = record_conclude(job, run->output.error);

    if (!run->bar && !output_check(&run->output, NULL, job) && status == EXIT_SUCCESS)
        status = EXIT_RUN_FAILED;
    if (run->client.signal == SIGINT && !run->output.error && fflush(stdout) == 0)
        die_of_signal(SIGINT);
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

static void tell_progress(const struct run *run, const json_t *event)
{
    AUTO_FREE char *progress = format_progress(json_object_get(event, "progress"));

    if (run->invocation->options.json)
        print_json(event);
    else
        say("job %" PRId64 ": %s", run->id, progress);
}

/* Gives the exit status once there is one, and until then -1. */
static int take(struct run *run, const json_t *line)
{
    const char *event = json_get_text(line, "event");
    if (strcmp(event, "job") == 0 && run->invocation->options.json)
        print_json(line);
    if (strcmp(event, "job") == 0)
        return finish(run, json_get(line, "job"));
    if (strcmp(event, "output") == 0)
        pass_output(run, line);
    if (strcmp(event, "progress") == 0)
        tell_progress(run, line);
    if (*event)
        return -1;

    if (reply_has_error(line, "not_foreground"))
        return explain(run->bar, EXIT_RUN_FAILED, "%s", json_get_text(line, "message"));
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

static void follow_again(struct run *run)
{
    AUTO_JSON json_t *resume = output_resume(&run->output, run->id);

    if (run->bar)
        json_object_update_new(resume,
                               json_pack("{sbsO}", "foreground", true, "pipes", run->pipes));
    client_send(&run->client, run->id ? resume : run->invocation->request);
}

/* The command needs no daemon. But the daemon knows from this connection who waits for the job, and
 * whoever asks it after this process has exited expects the job to have ended. */
static json_t *await_keeper(struct run *run, struct keeper *keeper)
{
    struct client *client = &run->client;
    double leave_at = INFINITY;
    json_t *job = NULL;

    for (;; keeper_attend(keeper)) {
        double now = clock_seconds(CLOCK_MONOTONIC);
        for (json_t *line; (line = client_next(client)); json_decref(line))
            job = job ? job : json_incref(json_get(line, "job"));
        leave_at = keeper->pid ? INFINITY : smaller(leave_at, now + STORE_PATIENCE);
        if (!keeper->pid &&
            (job || client->lost || !keeper->record->has_started || now >= leave_at))
            return job;
        if (client->lost && client_try_reconnect(client))
            follow_again(run);
        client_wait(client, keeper->signals,
                    client->lost || !keeper->has_let_go ? now + RETURN_INTERVAL : leave_at);
    }
}

/* The runner's verdict, as the members of a record. */
static json_t *describe_verdict(const struct note *verdict, int64_t id)
{
    return json_pack("{sIsssisiso*}", "id", (json_int_t)id, "state",
                     job_state_names[verdict->state], "exit_code", MAX(verdict->exit_code, 0),
                     "signal", verdict->signal, "error",
                     verdict->text[0] ? json_message(verdict->text) : NULL);
}

/* A shell ends its script at Ctrl-C only if the command has died of that. A keeper that was too
 * slow for its runner knows the status all the same. */
static int end_as_command(const struct keeper_record *record, int64_t id, json_t *stored)
{
    const struct note *verdict = &record->verdict;
    int status = record->end.status;
    bool is_own = record->end.kind == REPORT_END && verdict->kind == NOTE_FINISHED &&
                  ((verdict->state == JOB_LOST ? status != 0 : record->end.interrupted) ||
                   (verdict->state == JOB_FAILED && !verdict->text[0]));
    AUTO_JSON json_t *job =
        verdict->kind == NOTE_FINISHED
            ? describe_verdict(verdict, id)
            : json_pack("{sIssss}", "id", (json_int_t)id, "state", "lost", "error",
                        "its runner or its keeper was killed, and so was the command");

    if (is_own && WIFSIGNALED(status))
        die_of_signal(WTERMSIG(status));
    if (is_own && WIFEXITED(status))
        return WEXITSTATUS(status);
    json_object_update_missing(job, stored);
    if (!json_get(job, "error"))
        json_object_set(job, "error", json_get(stored, "error"));
    return record_conclude(job, false);
}

/* Gives the exit status; or -1 if the turn was over before it was taken, as after Ctrl-Z. */
static int take_turn(struct run *run)
{
    __attribute__((cleanup(keeper_free))) struct keeper keeper;
    int turn = descriptors_take(&run->client.files);

    struct termios modes;
    bool has_terminal =
        tcgetpgrp(STDERR_FILENO) == getpgrp() && tcgetattr(STDERR_FILENO, &modes) == 0;
    keeper_start(&keeper, turn, run->client.fd, run->invocation->argv);
    close(turn);

    AUTO_JSON json_t *job = await_keeper(run, &keeper);
    if (keeper.failure)
        fail(run->invocation, EXIT_RUN_FAILED, "cannot start a process: %s",
             strerror(keeper.failure));
    /* A shell does this for a command that is killed, but this process is going to exit. */
    if (has_terminal &&
        (keeper.record->end.kind != REPORT_END || WIFSIGNALED(keeper.record->end.status)) &&
        tcgetpgrp(STDERR_FILENO) == getpgrp())
        tcsetattr(STDERR_FILENO, TCSANOW, &modes);
    if (keeper.record->has_started)
        return end_as_command(keeper.record, run->id, job);
    if (job)
        return record_conclude(job, false);
    follow_again(run);
    return -1;
}

static int follow(struct run *run)
{
    struct client *client = &run->client;

    client_send(client, run->invocation->request);
    while (heed_signals(run)) {
        AUTO_JSON json_t *line = client_next(client);
        bool has_turn = !line && run->bar && run->id && client->files.count > 0;
        int status = line ? take(run, line) : has_turn ? take_turn(run) : -1;
        if (status >= 0)
            return status;
        if (line || has_turn)
            continue;
        if (client->lost) {
            client_reconnect(client);
            follow_again(run);
        } else {
            tell_reason(run);
            client_wait(client, -1, client->signal ? run->leave_at : run->reason.ask_at);
        }
    }
    return EXIT_SIGNAL_BASE + client->signal;
}

static int run_on_terminal(struct invocation *invocation)
{
    AUTO_CLIENT struct client client = client_open(invocation);

    if (invocation->options.json)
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

/* The inode of a pipe, or 0. */
static json_int_t pipe_of(int fd)
{
    struct stat file;

    return fstat(fd, &file) == 0 && S_ISFIFO(file.st_mode) ? (json_int_t)(file.st_ino & INT64_MAX)
                                                           : 0;
}

/* While a foreground job waits, a signal acts on this process, and the daemon sees it go. */
static int submit_and_follow(struct invocation *invocation, char **bar, bool outlives_terminal)
{
    AUTO_JSON json_t *pipes = json_pack("[II]", pipe_of(STDIN_FILENO), pipe_of(STDOUT_FILENO));
    json_t *request = invocation->request;
    struct run run = {.invocation = invocation,
                      .client = client_open(invocation),
                      .output.as_events = invocation->options.json,
                      .leave_at = INFINITY,
                      .reason = reason_new(),
                      .bar = bar,
                      .pipes = pipes};

    json_object_update_new(request,
                           json_pack("{sssbsb}", "op", "submit", bar ? "foreground" : "follow",
                                     true, "follow_brief", !invocation->options.json));
    client_resolve_labels(&run.client, request);
    client_greet(&run.client);
    if (bar)
        json_object_set(request, "pipes", pipes);
    else
        (outlives_terminal ? client_catch_signals : client_catch_endings)(&run.client);

    int status = follow(&run);
    client_close(&run.client);
    json_object_del(request, "foreground");
    return status;
}

int follow_stored(struct invocation *invocation)
{
    struct sigaction hang_up;

    sigaction(SIGHUP, NULL, &hang_up);
    return json_get(invocation->request, "tty")
               ? run_on_terminal(invocation)
               : submit_and_follow(invocation, NULL,
                                   invocation->options.follow || hang_up.sa_handler == SIG_IGN);
}

int follow_foreground(struct invocation *invocation, char **bar)
{
    return submit_and_follow(invocation, bar, false);
}
