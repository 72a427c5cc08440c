#include <math.h>
#include <pwd.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/flags.h"
#include "cli/reason.h"
#include "cli/record.h"
#include "cli/selector.h"
#include "wire/state.h"

#define DRAW_INTERVAL 0.5
/* Counting a large batch takes the daemon a while, so it is asked for at most this share of the
 * time. */
#define DRAW_DUTY 0.1
#define FAILURES_NAMED 10
#define FINAL_STATES ((1U << JOB_STATE_COUNT) - (1U << JOB_SUCCEEDED))

/* A wait without ids counts jobs that finished long ago, and its reply does not say which. */
static void name_failures(struct client *client, double began_at)
{
    AUTO_JSON json_t *request = json_copy(client->invocation->request);
    struct pages pages = {client, request, .more = true};
    const json_t *job;
    bool has_old = false;

    json_object_del(request, "timeout");
    json_object_update_new(request, json_pack("{siso}", "limit", FAILURES_NAMED, "state",
                                              state_list(~0U << JOB_FAILED)));
    for (int named = 0; named < FAILURES_NAMED && (job = pages_next(&pages));) {
        if (json_get(job, "subject") || (json_get(job, "replaced") && !json_get(request, "label")))
            continue;
        AUTO_FREE char *time = format_time(json_get_number(job, "finished_at"));
        AUTO_FREE char *summary = record_summary(job, false);
        bool is_old = json_get_number(job, "finished_at") < began_at;
        say("%s%s%s%s", is_old ? "before this wait, at " : "", is_old ? time : "",
            is_old ? ", " : "", summary);
        has_old = has_old || is_old;
        named++;
    }
    json_decref(pages.page);
    if (has_old)
        say("a finished job counts until it is retried, given again with --resume, or deleted, as with: tpool clean ID");
}

/* Root may take a bare wait to mean that the machine is idle. */
static void mention_others(struct client *client)
{
    AUTO_JSON json_t *request = json_pack("{ss}", "state", "running");
    struct pages pages = {client, request, .more = true};
    const struct passwd *root = getpwuid(0);
    int64_t count = 0;

    for (const json_t *job; (job = pages_next(&pages));)
        count += strcmp(json_get_text(job, "user"), root ? root->pw_name : "0") != 0;
    if (count > 0)
        say("other users have %" PRId64
            " running job%s; to wait for theirs too: tpool wait --user all --state waiting,queued,running",
            count, count == 1 ? "" : "s");
}

static int report(struct client *client, const json_t *reply, double began_at)
{
    const struct invocation *invocation = client->invocation;
    const json_t *counts = json_get(reply, "counts");
    AUTO_FREE char *summary = format_counts(counts);
    bool json = invocation->options.json;
    /* A job that was for a failure which did not come is no fault, unless it is named. */
    bool only_unneeded = json_get(reply, "unneeded") && !json_get(reply, "jobs") &&
                         json_equal(json_get(reply, "unneeded"), json_get(counts, "skipped"));
    bool all_well =
        json_object_size(counts) == (size_t) !!json_get(counts, "succeeded") + only_unneeded;
    int64_t left = json_get_integer(reply, "left");
    json_t *job;
    size_t i;

    json_array_foreach(json_get(reply, "jobs"), i, job) {
        AUTO_FREE char *ending = record_ending(job);
        if (json)
            print_json(job);
        else if (!record_is(job, "succeeded"))
            say("job %" PRId64 ": %s", json_get_integer(job, "id"), ending);
    }
    if (!json_get(reply, "jobs") && !all_well && !json_get(invocation->request, "state"))
        name_failures(client, began_at);
    if (!json_get(reply, "jobs") && json)
        print_json(reply);
    else if (!json_get(reply, "jobs") && !all_well)
        say("%s", summary);
    tell_of_expired(json_get_text(invocation->request, "label"), reply, "they still count");
    if (tell_of_incomplete(json_get_text(invocation->request, "label"), reply))
        all_well = false;
    if (left > 0)
        say("these jobs submitted %" PRId64
            " more that %s not finished; to wait for all of yours: tpool wait --idle",
            left, left == 1 ? "has" : "have");
    return all_well ? EXIT_SUCCESS : EXIT_REFUSED;
}

static void draw(struct client *client, struct progress_bar *bar)
{
    AUTO_CLIENT struct client second = client_beside(client);
    AUTO_JSON json_t *request =
        json_pack("{sO}", "label", json_get(client->invocation->request, "label"));
    AUTO_JSON json_t *reply = client_call(&second, "batches", request, CALL_MAY_FAIL);
    const json_t *batch = json_array_get(json_get(reply, "batches"), 0),
                 *counts = json_get(batch, "counts");
    int64_t done = 0, total = 0;

    for (enum job_state state = 0; state < JOB_STATES_NAMED; state++) {
        total += json_get_integer(counts, job_state_names[state]);
        done += job_state_is_final(state) ? json_get_integer(counts, job_state_names[state]) : 0;
    }
    AUTO_BUFFER struct buffer note = {0};
    buffer_printf(&note, "  %" PRId64 " running  %" PRId64 " failed",
                  json_get_integer(counts, "running"),
                  done - json_get_integer(counts, "succeeded"));
    if (json_get(batch, "time_left"))
        buffer_printf(&note, "  %s left",
                      approximate_duration(json_get_number(batch, "time_left")).text);
    progress_draw(bar, done, total, note.data);
}

/* Gives NULL if the connection is lost. */
static json_t *await_reply(struct client *client, struct reason *reason)
{
    struct progress_bar bar = {.on_terminal = json_get(client->invocation->request, "label") &&
                                              isatty(STDERR_FILENO)};
    double draw_at =
        bar.on_terminal ? clock_seconds(CLOCK_MONOTONIC) + DRAW_INTERVAL / 5 : INFINITY;
    json_t *reply;

    while (!(reply = client_next(client)) && !client->lost) {
        reason_tell(reason, client, client->invocation->request, &bar);
        double now = clock_seconds(CLOCK_MONOTONIC);
        if (now >= draw_at) {
            draw(client, &bar);
            draw_at = now + DRAW_INTERVAL + (clock_seconds(CLOCK_MONOTONIC) - now) / DRAW_DUTY;
        }
        client_wait(client, -1, MIN(draw_at, reason->ask_at));
    }
    progress_erase(&bar);
    return reply;
}

static json_t *wait_once(struct client *client, struct reason *reason, double deadline)
{
    json_t *request = client->invocation->request;

    for (;; client_reconnect(client)) {
        double left = deadline - clock_seconds(CLOCK_MONOTONIC);
        if (json_get(request, "timeout"))
            json_object_set_new(request, "timeout", json_real(MAX(left, 0)));
        client_send(client, request);
        json_t *reply = await_reply(client, reason);
        client_check(client, reply);
        if (reply)
            return reply;
    }
}

/* A later wait may not count what an earlier one did: a job leaves its state, or expires. */
static void keep_counts(json_t *counts, json_t *earlier, bool by_state)
{
    const char *state;
    json_t *count;

    json_object_foreach(earlier, state, count) {
        int64_t before = json_integer_value(count), now = json_get_integer(counts, state);
        json_object_set_new(counts, state,
                            json_integer(by_state ? before + now : MAX(before, now)));
    }
}

/* The last wait finds all finished, and counts those that came and went since the one before. */
static json_t *wait_until_idle(struct client *client, struct reason *reason, double deadline)
{
    const json_t *states = json_get(client->invocation->request, "state");
    json_t *reply = NULL;

    for (bool busy = true; busy;) {
        AUTO_JSON json_t *earlier = reply;
        reply = wait_once(client, reason, deadline);
        busy = json_get_bool(reply, "waited");
        keep_counts(json_get(reply, "counts"), json_get(earlier, "counts"),
                    states && !(states_of(states) & FINAL_STATES));
    }
    return reply;
}

static int wait_for_jobs(struct invocation *invocation)
{
    json_t *request = invocation->request;
    bool bare = !parse_selector(invocation);
    if (bare)
        json_object_set_new(request, "all", json_true());

    AUTO_CLIENT struct client client = client_open(invocation);
    struct reason reason = reason_new();
    double began_at = clock_seconds(CLOCK_REALTIME);
    double deadline = clock_seconds(CLOCK_MONOTONIC) + json_get_number(request, "timeout");
    if (client_own_job(&client) && !json_get(request, "ids"))
        json_object_set_new(request, "except", json_integer(client_own_job(&client)));
    json_object_set_new(request, "op", json_string("wait"));

    client_greet(&client);
    AUTO_JSON json_t *reply =
        (invocation->options.idle ? wait_until_idle : wait_once)(&client, &reason, deadline);
    if (json_object_size(json_get(reply, "counts")) == 0)
        client_expect_label(&client);
    if (bare && geteuid() == 0)
        mention_others(&client);
    return report(&client, reply, began_at);
}

static const struct flag flags[] = {
    {"timeout", 0, "DURATION", "give up after so long", &value_duration, "timeout"},
    {"idle", 0, NULL, "wait also for jobs that are submitted meanwhile", NULL, NULL},
    {0},
};

const struct command command_wait = {
    "wait",
    "Wait for jobs to finish; by default, for all of yours",
    "[OPTIONS] [ID|LABEL...]",
    "  tpool wait 7 8\n  tpool wait nightly && echo all well\n",
    {selector_flags, flags, json_flag},
    .run = wait_for_jobs,
};
