#include "cli/client.h"
#include "cli/flags.h"
#include "cli/follow.h"
#include "cli/job.h"
#include "cli/programs.h"
#include "cli/reason.h"
#include "cli/record.h"
#include "cli/resumption.h"

/* With --resume the job is a batch of one item. Its key is needless, since the call is known. */
static void join_batch(struct resumption *resumption, struct client *client, const char *label)
{
    json_t *request = resumption->invocation->request;

    resumption_recall(resumption, client, label, json_array());
    json_object_del(request, "key");
    json_object_del(request, "transient");
    job_join_batch(request, label);
    json_object_update_new(request, json_pack("{sssi}", "item", "job", "number", 1));
    resumption_describe(resumption, request);
}

static void tell_of_kept(const json_t *request, const json_t *reply)
{
    AUTO_JSON json_t *job = json_copy((json_t *)request);
    AUTO_JSON json_t *times = json_object();

    json_object_set(job, "started_at", json_get(reply, "started_at"));

    AUTO_FREE char *changed = programs_find_changed(job, times);
    say("job %" PRId64 " is kept%s%s%s; --force runs it again", json_get_integer(reply, "id"),
        changed ? ", although " : "", changed ? changed : "",
        changed ? " has changed since it started" : "");
}

/* Any other status could be the job's own. */
static int follow(const struct invocation *invocation)
{
    struct command command = *invocation->command;
    struct invocation following = *invocation;

    command.failure_status = EXIT_RUN_FAILED;
    following.command = &command;
    if (!json_get(invocation->request, "tty") && !json_object_get(invocation->request, "payload"))
        job_check_unread_input(&following, "the daemon starts this job");
    return follow_stored(&following);
}

static int submit(struct invocation *invocation)
{
    __attribute__((cleanup(resumption_free))) struct resumption resumption =
        resumption_new(invocation);
    const char *label = invocation->options.resume;

    job_describe(invocation);
    if (invocation->options.follow && (label || invocation->options.dry_run))
        fail(invocation, EXIT_USAGE,
             "--follow cannot go with --resume or --dry-run; follow the job with: tpool log -f");
    if (invocation->options.follow)
        return follow(invocation);

    AUTO_CLIENT struct client client = client_open(invocation);
    resumption_look(&resumption, &client, false);
    if (label)
        join_batch(&resumption, &client, label);
    if (invocation->options.dry_run) {
        json_object_set_new(invocation->request, "dry_run", json_true());
        AUTO_JSON json_t *verdict = client_call(&client, "submit", invocation->request, 0);
        resumption_print(invocation->request, verdict);
        return EXIT_SUCCESS;
    }
    if (label)
        json_decref(client_ask(&client, "batch", "{sssO*s[]sb}", "label", label, "directory",
                               json_get(invocation->request, "cwd"), "id_columns", "complete",
                               true));
    AUTO_JSON json_t *reply = client_call(&client, "submit", invocation->request, CALL_MAY_FAIL);
    if (reply_has_error(reply, "caller_runs")) {
        int status = job_run_here(invocation->request, reply);
        if (status != 0)
            say("the job has failed, with status %d", status);
        return status == 0 ? EXIT_SUCCESS : EXIT_REFUSED;
    }
    client_check(&client, reply);

    int64_t id = json_get_integer(reply, "id");
    if (invocation->options.json)
        print_json(reply);
    else
        printf("%" PRId64 "\n", id);
    job_tell_of_reply(invocation, reply);
    if (json_get_bool(reply, "kept"))
        tell_of_kept(invocation->request, reply);
    reason_say(reply);
    if (record_is(reply, "discarded"))
        fail(invocation, EXIT_QUEUE_FULL,
             "job %" PRId64 " was discarded, because the queue is full", id);
    if (json_get(reply, "discarded"))
        say("job %" PRId64 " was discarded to make room", json_get_integer(reply, "discarded"));
    return EXIT_SUCCESS;
}

static const struct flag flags[] = {
    {"follow", 0, NULL, "print its output as it comes, and exit as it does", NULL, NULL},
    {0},
};

const struct command command_submit = {
    "submit",
    "Queue a job and print its id",
    "[OPTIONS] CMD [ARG...]",
    "  tpool submit xz -9 dump.sql\n"
    "  tpool submit --resume merge --after align ./merge\n"
    "  tpool submit --after 7 --retries 3 -c 'rsync -a out/ backup:out/'\n",
    {job_flags, flags, resume_flags, json_flag},
    .job_options = ALL_JOB_OPTIONS,
    .takes_command = true,
    .starts_daemon = true,
    .run = submit,
};
