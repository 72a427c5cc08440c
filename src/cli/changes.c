#include "cli/changes.h"

#include "base/units.h"
#include "cli/job.h"
#include "cli/record.h"
#include "wire/state.h"

/* Moves a member, unless it is absent. */
static void move(json_t *from, const char *name, json_t *to, const char *new_name)
{
    if (json_object_get(from, name))
        json_object_set(to, new_name, json_object_get(from, name));
    json_object_del(from, name);
}

static void select_by_label(const struct invocation *invocation, json_t *changes)
{
    json_t *label;
    size_t i;

    json_array_foreach(json_get(changes, "labels"), i, label) {
        if (i > 0 && !json_equal(label, json_get(invocation->request, "label")))
            fail(invocation, EXIT_USAGE,
                 "--label is given twice; to change labels, use --set-label");
        json_object_set(invocation->request, "label", label);
    }
    json_object_del(changes, "labels");
}

json_t *changes_take(struct invocation *invocation, bool by_name, char **words, int count)
{
    json_t *changes = json_object();

    job_add_work(invocation, words, count);
    job_add_input(invocation);
    job_check_options(invocation);
    FOR_EACH_FIELD(field)
        move(invocation->request, job_fields[field].name, changes, job_fields[field].name);
    if (by_name) {
        move(changes, "pool", invocation->request, "pool");
        select_by_label(invocation, changes);
    }
    if ((invocation->options.set_pool && json_get(changes, "pool")) ||
        (invocation->options.set_label && json_get(changes, "labels")))
        fail(
            invocation, EXIT_USAGE,
            "with ids, --pool and --label are --set-pool and --set-label, so give only one of each");
    json_object_update_new(changes, json_pack("{sO*sO*}", "pool", invocation->options.set_pool,
                                              "labels", invocation->options.set_label));
    return changes;
}

static bool is_of_batch(const json_t *job)
{
    return json_get(job, "columns") || json_get(job, "batch");
}

/* Whether the job's batch would have filled in what starts at this brace. */
static bool is_placeholder(const char *at, const json_t *job)
{
    size_t size = strcspn(at + 1, "{}./#");
    const char *ending = at + 1 + size, *name;
    bool known = strspn(at + 1, "0123456789") == size;
    json_t *cell;

    json_object_foreach(json_get(job, "columns"), name, cell)
        known = known || (strlen(name) == size && strncasecmp(name, at + 1, size) == 0);
    return known && ending[strspn(ending, "./#")] == '}';
}

static void check_placeholders(const struct invocation *invocation, const json_t *changes,
                               const json_t *job)
{
    static const char *const fields[] = {"argv", "command", "stdout_path", "stderr_path",
                                         "cwd",  "name",    "labels",      "set_env"};

    for (size_t i = 0; i < ARRAY_SIZE(fields) && is_of_batch(job); i++) {
        AUTO_FREE char *text = format_list(json_get(changes, fields[i]));
        for (const char *at = text; (at = strchr(at, '{')); at++)
            if (!(at > text && at[-1] == '$') && is_placeholder(at, job))
                fail(
                    invocation, EXIT_USAGE,
                    "job %" PRId64
                    " would get %.*s as plain text; write its value there, or to have it filled in, give its batch again with --resume",
                    json_get_integer(job, "id"), (int)strcspn(at, "}") + 1, at);
    }
}

static void check_labels(const struct invocation *invocation, const json_t *changes,
                         const json_t *job)
{
    const json_t *labels = json_get(changes, "labels");
    size_t i;
    json_t *label;

    json_array_foreach(json_get(job, "labels"), i, label) {
        bool stays = !labels;
        for (size_t j = 0; j < json_array_size(labels); j++)
            stays = stays || json_equal(label, json_array_get(labels, j));
        if (!stays && json_equal(label, json_get(job, "batch")))
            fail(
                invocation, EXIT_USAGE,
                "job %" PRId64
                " would lose its batch's label, and with it that batch's -j and hooks; give --set-label %s too",
                json_get_integer(job, "id"), json_string_value(label));
    }
}

static bool selects_any(struct client *client, unsigned states)
{
    AUTO_JSON json_t *request = json_copy(client->invocation->request);

    json_object_update_new(request, json_pack("{siso}", "limit", 1, "state", state_list(states)));
    AUTO_JSON json_t *reply = client_call(client, "list", request, 0);
    return json_array_size(json_get(reply, "jobs")) > 0;
}

void changes_check(struct client *client, const json_t *changes)
{
    const struct invocation *invocation = client->invocation;
    AUTO_JSON json_t *request = json_copy(invocation->request);
    AUTO_FREE char *text = json_printed(changes);
    bool retries = invocation->command == &command_retry,
         named = json_get(request, "ids") || json_get(request, "state");
    struct pages pages = {client, request,
                          .more = strchr(text + 1, '{') || json_get(changes, "labels")};

    for (const char *const *field = (const char *const[]){"stdout_path", "stderr_path", NULL};
         *field; field++)
        if (json_get(changes, *field) && json_array_size(json_get(request, "ids")) != 1 &&
            !json_get(changes, "append") && !strstr(json_get_text(changes, *field), "%j") &&
            strncmp(json_get_text(changes, *field), "/dev/", strlen("/dev/")) != 0)
            fail(
                invocation, EXIT_USAGE,
                "each job would write over that one file; put %%j in its name, add --append, or give one id");
    if (retries && !named && selects_any(client, 1U << JOB_SUCCEEDED) &&
        selects_any(client, STATES_FINISHED & ~STATES_UNFAILED))
        fail(
            invocation, EXIT_USAGE,
            "some of these jobs have succeeded; say which to run again, as with --state failed, or --state failed,succeeded");
    if (!named)
        json_object_set_new(request, "state",
                            state_list(retries ? STATES_FINISHED : STATES_UNFINISHED));
    for (const json_t *job; (job = pages_next(&pages));) {
        check_placeholders(invocation, changes, job);
        check_labels(invocation, changes, job);
    }
}
