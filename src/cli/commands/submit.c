#include "cli/client.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/reason.h"
#include "cli/record.h"

static int submit(struct invocation *invocation)
{
    job_describe(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    client_resolve_labels(&client, invocation->request);
    AUTO_JSON json_t *reply = client_call(&client, "submit", invocation->request, CALL_MAY_FAIL);
    if (reply_has_error(reply, "caller_runs")) {
        int status = job_run_here(invocation->request, reply);
        if (status != 0)
            say("the job has failed, with status %d", status);
        return status == 0 ? EXIT_SUCCESS : EXIT_REFUSED;
    }
    client_check(&client, reply);

    int64_t id = json_get_integer(reply, "id");
    if (wants(invocation, "json"))
        print_json(reply);
    else
        printf("%" PRId64 "\n", id);
    job_tell_of_reply(invocation, reply);
    reason_say(reply);
    if (record_is(reply, "discarded"))
        fail(invocation, EXIT_QUEUE_FULL,
             "job %" PRId64 " was discarded, because the queue is full", id);
    if (json_get(reply, "discarded"))
        say("job %" PRId64 " was discarded to make room", json_get_integer(reply, "discarded"));
    return EXIT_SUCCESS;
}

const struct command command_submit = {
    "submit",
    "Queue a job and print its id",
    "[OPTIONS] CMD [ARG...]",
    "  tpool submit xz -9 dump.sql\n"
    "  tpool submit --after 7 --retries 3 -c 'rsync -a out/ backup:out/'\n",
    {job_flags, json_flag},
    .job_options = ALL_JOB_OPTIONS,
    .takes_command = true,
    .starts_daemon = true,
    .run = submit,
};
