/* edit and retry, which take job options. */
#include "cli/changes.h"
#include "cli/commands/select.h"
#include "cli/flags.h"
#include "cli/selector.h"

static bool is_number(const char *word)
{
    return *word && !word[strspn(word, "0123456789")];
}

/* The words that follow them are the new command, or the parameters of -c. */
static int count_ids(const struct invocation *invocation)
{
    int undashed = invocation->word_count - invocation->dashed_count, count = 0;

    if (undashed == 0)
        return invocation->word_count > 0 && is_number(invocation->words[0]);
    /* Among other words, a label could be the start of the new command. */
    if (undashed == 1 && !is_number(invocation->words[0]))
        return 1;
    parse_job_id(invocation, invocation->words[0]);
    while (count < undashed && is_number(invocation->words[count]))
        count++;
    return count;
}

/* The record says more than the count would. */
static int edit_one(struct client *client)
{
    json_t *request = client->invocation->request;

    json_decref(client_call(client, "edit", request, 0));
    if (client->invocation->options.json) {
        AUTO_JSON json_t *reply =
            client_ask(client, "show", "{sO}", "id", json_array_get(json_get(request, "ids"), 0));
        print_json(json_get(reply, "job"));
    }
    return EXIT_SUCCESS;
}

static int edit(struct invocation *invocation)
{
    json_t *request = invocation->request;
    int ids = count_ids(invocation);
    AUTO_JSON json_t *changes =
        changes_take(invocation, ids == 0, invocation->words + ids, invocation->word_count - ids);

    invocation->word_count = ids;
    expect_selector(invocation);
    if (json_object_size(changes) == 0)
        fail(
            invocation, EXIT_USAGE, "give something to change%s",
            ids ? ""
                : "; without ids, --pool and --label select, and --set-pool and --set-label change");
    bool single = ids == 1 && json_get(request, "ids") && json_object_size(request) == 1;
    AUTO_CLIENT struct client client = client_open(invocation);

    changes_check(&client, changes);
    client_resolve_labels(&client, changes);
    json_object_set(request, "changes", changes);
    return single ? edit_one(&client) : change_selected(&client);
}

static int retry(struct invocation *invocation)
{
    AUTO_JSON json_t *changes = changes_take(invocation, true, NULL, 0);

    expect_selector(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    client_resolve_labels(&client, changes);
    changes_check(&client, changes);
    json_object_set(invocation->request, "changes", changes);
    return change_selected(&client);
}

const struct command command_edit = {
    "edit",
    "Change jobs that are not running, or a running job's timeout",
    "[OPTIONS] [ID|LABEL...] [-- CMD [ARG...]]",
    "  tpool edit 7 --timeout 24h\n  tpool edit 7 -- make -j4 && tpool retry 7\n"
    "  tpool edit --label nightly --state queued --set-pool slow\n"
    "  tpool edit 7 --pool slow    # with ids, this is --set-pool; and so for --label\n",
    {revision_flags, job_flags, json_flag},
    .job_options = NOT_EDITABLE,
    .selects = true,
    .run = edit,
};

const struct command command_retry = {
    "retry",
    "Run finished jobs again, under the same ids",
    "[OPTIONS] [ID|LABEL...]",
    "  tpool retry 7\n  tpool retry --label nightly --state failed --memory 16G\n",
    {revision_flags, job_flags, json_flag},
    .job_options = NOT_EDITABLE,
    .selects = true,
    .run = retry,
};
