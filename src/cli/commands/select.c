/* The commands that change a selection of jobs. */
#include "cli/commands/select.h"

#include <signal.h>

#include "base/units.h"
#include "cli/flags.h"
#include "cli/record.h"
#include "cli/selector.h"

/* What each command does to a job. */
static const struct change {
    const struct command *command;
    const char *done;
    const char *only;    /* the jobs to which it can be done, or */
    const char *already; /* why the others have no need of it */
} changes[] = {
    {&command_cancel, "cancelled", .already = "had finished already"},
    {&command_retry, "retried", .only = "finished"},
    {&command_clean, "deleted", .only = "finished"},
    {&command_hold, "held", .only = "queued or waiting"},
    {&command_release, "released", .already = "had no hold"},
    {&command_signal, "signalled", .only = "running"},
    {&command_requeue, "requeued", .only = "running"},
    {&command_expedite, "expedited", .only = "queued or waiting"},
    {&command_edit, "edited", .only = "not running"},
};

/* How many jobs are named by their ids, pass the filters, and are not held as asked already. */
static int64_t count_named(struct client *client)
{
    AUTO_JSON json_t *request = json_copy(client->invocation->request);
    struct pages pages = {client, request, .more = json_get(request, "ids")};
    int64_t count = 0;

    json_object_del(request, "signal");
    json_object_del(request, "changes");
    json_object_del(request, "undo");
    for (const json_t *job; (job = pages_next(&pages));)
        count += client->invocation->command != &command_hold || !json_get_bool(job, "hold") ||
                 json_get(job, "finished_at");
    return count;
}

/* A selection by filters passes over running jobs without an error. */
static void tell_of_running(struct client *client, const struct change *change)
{
    AUTO_JSON json_t *request = json_copy(client->invocation->request);

    if (json_get(request, "ids") || json_get(request, "state"))
        return;
    json_object_update_new(request, json_pack("{sssi}", "state", "running", "limit", 1));
    AUTO_JSON json_t *reply = client_call(client, "list", request, 0);
    const json_t *job = json_array_get(json_get(reply, "jobs"), 0);
    if (job)
        say("job %" PRId64 "%s running already, and only a job that is %s can be %s",
            json_get_integer(job, "id"), json_get_bool(reply, "more") ? " and others are" : " is",
            change->only, change->done);
}

/* The daemon counts expired jobs only under their labels. */
static void check_unretried(struct client *client, int64_t count)
{
    const json_t *selector = client->invocation->request;

    if (!client_check_label(client, "they cannot be retried"))
        fail(client->invocation, EXIT_REFUSED, "--resume runs the missing items");
    if (count == 0 && !json_get(selector, "ids") && !json_get(selector, "label"))
        say("a job that has expired cannot be retried; see keep_finished and max_finished in tpoold.conf(5)");
}

/* What a job prints as it requeues itself would end up in its log. */
static bool requeues_itself(const struct client *client)
{
    const json_t *ids = json_get(client->invocation->request, "ids");

    return client->invocation->command == &command_requeue && json_array_size(ids) == 1 &&
           json_integer_value(json_array_get(ids, 0)) == client_own_job(client);
}

int change_selected(struct client *client)
{
    const struct invocation *invocation = client->invocation;
    const struct change *change = changes;
    while (change->command != invocation->command)
        change++;
    /* Whoever may not expedite is told that, before anything about the jobs. */
    bool for_admin = change->command == &command_expedite;
    int64_t named = for_admin ? 0 : count_named(client);
    AUTO_JSON json_t *reply =
        client_call(client, invocation->command->name, invocation->request, CALL_ONCE);

    int64_t count = json_get_integer(reply, "count");
    const char *done = json_get(invocation->request, "undo") ? "put back in line" : change->done;
    if (for_admin)
        named = count_named(client);
    if (invocation->options.json)
        print_json(reply);
    else if (!requeues_itself(client))
        printf("%" PRId64 " job%s %s\n", count, count == 1 ? "" : "s", done);
    if (json_get(reply, "passed_over"))
        fail(invocation, EXIT_REFUSED, "%s", json_get_text(reply, "passed_over"));
    if (count == 0)
        client_expect_label(client);
    if (change->command == &command_hold)
        tell_of_running(client, change);
    if (change->command == &command_retry)
        check_unretried(client, count);
    if (count == 0 && change->command == &command_edit && !json_get(invocation->request, "ids") &&
        !json_get(invocation->request, "state"))
        say("finished jobs are edited only by their ids or by --state");
    if (count < named && change->only)
        fail(invocation, EXIT_REFUSED, "only a job that is %s can be %s", change->only, done);
    if (count < named)
        say("%" PRId64 " job%s %s", named - count, named - count == 1 ? "" : "s", change->already);
    return EXIT_SUCCESS;
}

static int change_jobs(struct invocation *invocation)
{
    expect_selector(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    return change_selected(&client);
}

static int requeue(struct invocation *invocation)
{
    if (!getenv("TPOOL_JOB_ID"))
        return change_jobs(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    int64_t own = client_own_job(&client);

    if (!parse_selector(invocation) && own)
        json_object_set_new(invocation->request, "ids", json_pack("[I]", (json_int_t)own));
    expect_selector(invocation);
    /* The signal that ends the job is sent to this process too. */
    signal(SIGTERM, SIG_IGN);
    return change_selected(&client);
}

static int send_signal(struct invocation *invocation)
{
    int number;
    if (invocation->word_count == 0 || parse_signal(invocation->words[0], &number) < 0)
        fail(invocation, EXIT_USAGE, "give a signal first, such as STOP, CONT or 15");
    json_object_set_new(invocation->request, "signal", json_integer(number));
    invocation->words++;
    invocation->word_count--;
    return change_jobs(invocation);
}

#define USAGE "[OPTIONS] [ID|LABEL...]"

const struct command command_cancel = {
    "cancel",
    "Cancel jobs, and end their processes",
    USAGE,
    "  tpool cancel 7\n  tpool cancel --state queued\n  tpool cancel --user all    # for the admin\n",
    {selector_flags, json_flag},
    .run = change_jobs,
};
const struct command command_requeue = {
    "requeue",
    "End running jobs, and queue them again; inside a job, by default that job",
    USAGE,
    "  tpool requeue 7\n  trap 'save-work; tpool requeue' USR1\n",
    {selector_flags, json_flag},
    .run = requeue,
};
static const struct flag expedite_flags[] = {
    {"undo", 0, NULL, "put them back in line", NULL, "undo"},
    {0},
};
const struct command command_expedite = {
    "expedite",
    "Let jobs go before every other",
    USAGE,
    "  tpool expedite 7\n  tpool expedite --undo 7\n",
    {selector_flags, expedite_flags, json_flag},
    .run = change_jobs,
};
const struct command command_clean = {
    "clean",
    "Delete finished jobs and their output",
    USAGE,
    "  tpool clean --state succeeded\n",
    {selector_flags, json_flag},
    .run = change_jobs,
};
const struct command command_hold = {
    "hold",
    "Keep jobs from starting",
    USAGE,
    "  tpool hold --label nightly\n",
    {selector_flags, json_flag},
    .run = change_jobs,
};
const struct command command_release = {
    "release",
    "Let held jobs start",
    USAGE,
    "  tpool release --label nightly\n",
    {selector_flags, json_flag},
    .run = change_jobs,
};
const struct command command_signal = {
    "signal",
    "Send a signal to every process of running jobs",
    "SIGNAL " USAGE,
    "  tpool signal STOP 7\n  tpool signal CONT --all\n",
    {selector_flags, json_flag},
    .run = send_signal,
};
