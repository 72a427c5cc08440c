#include "cli/attach.h"
#include "cli/record.h"
#include "cli/selector.h"

static int attach(struct invocation *invocation)
{
    AUTO_CLIENT struct client client = client_open(invocation);
    client_greet(&client);
    int64_t id = client_choose_job(&client);
    json_object_set_new(invocation->request, "id", json_integer(id));

    /* With no keys, this only asks whether the caller may. */
    AUTO_JSON json_t *allowed = client_call(&client, "input", invocation->request, CALL_MAY_FAIL);
    if (!reply_has_error(allowed, "wrong_state"))
        client_check(&client, allowed);
    AUTO_JSON json_t *reply = client_call(&client, "show", invocation->request, 0);
    const json_t *job = json_get(reply, "job");
    if (json_get(job, "finished_at"))
        fail(invocation, EXIT_REFUSED,
             "job %" PRId64 " has finished; see its output with: tpool log %" PRId64, id, id);
    if (json_get(job, "reason"))
        say("job %" PRId64 " is not running yet: %s", id, json_get_text(job, "reason"));
    return attach_run(&client, id, json_get_integer(job, "attempt"));
}

const struct command command_attach = {
    "attach",      "Join the terminal of a --tty job; Ctrl-\\ leaves it running",
    "[ID]",        "  tpool submit --tty apt upgrade\n  tpool attach\n",
    .run = attach,
};
