#include "slurm/submit/submission.h"

#include <signal.h>

#include "cli/job.h"
#include "cli/record.h"
#include "slurm/report/jobs.h"
#include "slurm/submit/dependency.h"
#include "slurm/submit/mail.h"
#include "slurm/syntax/filename.h"
#include "slurm/variables.h"

/* So many submissions are sent before their replies are read. */
#define WINDOW 1000

struct submission {
    struct call *call;
    json_t *request; /* what all tasks share */
    const struct indexes *tasks;
    struct dependency *dependency;
    json_t *mail; /* see mail_add() */
    int64_t id;   /* of the first task, once it has one */
    json_t *ids;  /* of all that are stored */
};

static json_t *selector(const struct submission *submission)
{
    return json_pack("{s[I]}", "ids", (json_int_t)submission->id);
}

static json_t *whole(const struct submission *submission)
{
    return submission->tasks->count ? array_selector(submission->id) : selector(submission);
}

/* The first task is named by its id too, because it gets its label late. */
static _Noreturn void give_up(struct submission *submission, const char *cause)
{
    for (const char *const *op = (const char *const[]){"cancel", "clean", NULL};
         *op && submission->id; op++) {
        json_decref(call_try(submission->call, *op, whole(submission)));
        json_decref(call_try(submission->call, *op, selector(submission)));
    }
    die("Batch job submission failed: %s", cause);
}

/* Takes the request. */
static json_t *demand(struct submission *submission, const char *op, json_t *request)
{
    AUTO_JSON json_t *reply = call_try(submission->call, op, request);

    if (!reply_is_ok(reply))
        give_up(submission, json_get_text(reply, "message"));
    return TAKE(reply);
}

/* Tells whether the paths are final, or else need the job's id. */
static bool add_paths(const struct submission *submission, size_t task, int64_t id, json_t *fields)
{
    const struct indexes *tasks = submission->tasks;
    const char *output = call_option(submission->call, "output"),
               *patterns[] = {output && *output ? output
                              : tasks->count    ? "slurm-%A_%a.out"
                                                : "slurm-%j.out",
                              call_option(submission->call, "error")};
    struct filename_facts facts = {id,
                                   submission->id,
                                   tasks->count ? tasks->items[task] : -1,
                                   -1,
                                   .name = json_get_text(submission->request, "name"),
                                   .user = user_name(),
                                   .host = node_name(),
                                   .for_daemon = true};
    bool final = true;

    for (size_t i = 0; i < ARRAY_SIZE(patterns) && patterns[i] && *patterns[i]; i++) {
        AUTO_BUFFER struct buffer path = {0};
        final &= filename_expand(strcasecmp(patterns[i], "none") ? patterns[i] : "/dev/null",
                                 &facts, &path);
        json_object_set_new(fields, i ? "stderr_path" : "stdout_path", json_from_text(path.data));
    }
    return final;
}

/* What sets a task apart from the shared request. */
static json_t *task_fields(const struct submission *submission, size_t task)
{
    const json_t *request = submission->request;
    json_t *variables = json_copy(json_get(request, "set_env")),
           *notes = json_copy(json_get(request, "columns"));
    json_t *fields = json_pack("{soso}", "set_env", variables, "columns", notes);

    add_paths(submission, task, 0, fields);
    if (submission->tasks->count == 0)
        return fields;

    int64_t index = submission->tasks->items[task];
    variable_put(variables, "SLURM_ARRAY_TASK_ID", "%" PRId64, index);
    variable_put(notes, "array_index", "%" PRId64, index);
    if (task + 1 == submission->tasks->count)
        variable_put(notes, "array_last", "yes");
    json_t *partners =
        json_get(submission->dependency->by_index, json_get_text(notes, "array_index"));
    if (partners) {
        json_object_set_new(fields, "after", json_copy(partners));
        json_array_extend(json_get(fields, "after"), json_get(request, "after"));
    }
    if (task == 0)
        json_object_update(variables, json_get(submission->mail, "set_env"));
    else
        json_object_update_new(fields, json_pack("{sssbso}", "op", "submit", "transient", true,
                                                 "key", array_task_key(submission->id, index)));
    return fields;
}

static void describe_array(const struct indexes *tasks, json_t *request)
{
    json_t *variables = json_get(request, "set_env");
    int64_t step = tasks->count > 1 ? tasks->items[1] - tasks->items[0] : 1;

    for (size_t i = 2; i < tasks->count; i++)
        step = tasks->items[i] - tasks->items[i - 1] == step ? step : 1;
    variable_put(variables, "SLURM_ARRAY_TASK_COUNT", "%zu", tasks->count);
    variable_put(variables, "SLURM_ARRAY_TASK_MIN", "%" PRId64, tasks->items[0]);
    variable_put(variables, "SLURM_ARRAY_TASK_MAX", "%" PRId64, tasks->items[tasks->count - 1]);
    variable_put(variables, "SLURM_ARRAY_TASK_STEP", "%" PRId64, step);
    if (tasks->limit)
        variable_put(json_get(request, "columns"), "array_limit", "%" PRId64, tasks->limit);
}

/* Retention may have deleted a parent since it was listed. Tells whether another try can help. */
static bool renew_dependency(struct submission *submission, const json_t *refusal)
{
    if (!reply_has_error(refusal, "not_found"))
        return false;

    AUTO_DEPENDENCY struct dependency before = *submission->dependency;
    struct dependency *now = submission->dependency;
    *now = dependency_read(submission->call, submission->tasks);
    if (now->singleton && submission->id)
        dependency_add_namesakes(submission->call, now, json_get_text(submission->request, "name"),
                                 submission->id);
    const char *field;
    json_t *ids;
    json_object_foreach(before.fields, field, ids)
        json_object_del(submission->request, field);
    json_object_update(submission->request, now->fields);
    return !json_equal(before.fields, now->fields) || !json_equal(before.by_index, now->by_index);
}

static json_t *try_first(const struct submission *submission)
{
    json_t *first = json_copy(submission->request);

    json_object_update_new(first, task_fields(submission, 0));
    json_object_update_new(first, job_transient_key());
    return call_try(submission->call, "submit", first);
}

static void submit_first(struct submission *submission)
{
    AUTO_JSON json_t *reply = NULL;

    while (!reply_is_ok(reply = try_first(submission))) {
        if (!renew_dependency(submission, reply))
            give_up(submission, json_get_text(reply, "message"));
        json_decref(reply);
    }
    submission->id = json_get_integer(reply, "id");
    json_array_append(submission->ids, json_get(reply, "id"));
    if (record_is(reply, "discarded"))
        give_up(submission, "the queue is full, and its pool discards new jobs");
    if (json_get(reply, "reason"))
        call_note(submission->call, "%s", json_get_text(reply, "reason"));
}

/* Gives the first refusal, or NULL. It ends early if the connection is lost. */
static json_t *submit_window(struct submission *submission)
{
    struct client *client = call_client(submission->call);
    size_t first = json_array_size(submission->ids),
           end = MIN(first + WINDOW, submission->tasks->count);
    AUTO_JSON json_t *defaults = json_copy(submission->request);
    AUTO_JSON json_t *refusal = NULL;

    json_object_set_new(defaults, "op", json_string("defaults"));
    AUTO_JSON json_t *accepted = client_try_call(client, TAKE(defaults));
    if (!reply_is_ok(accepted))
        return TAKE(accepted);
    for (size_t task = first; task < end; task++) {
        AUTO_JSON json_t *fields = task_fields(submission, task);
        client_send(client, fields);
    }
    for (size_t task = first; task < end; task++) {
        AUTO_JSON json_t *reply = client_receive(client);
        if (!refusal && reply_is_ok(reply))
            json_array_append(submission->ids, json_get(reply, "id"));
        else if (!refusal)
            refusal = TAKE(reply);
    }
    return TAKE(refusal);
}

/* A task's key makes it safe to send again. */
static void submit_rest(struct submission *submission)
{
    struct client *client = call_client(submission->call);
    json_t *request = submission->request;

    variable_put(json_get(request, "set_env"), "SLURM_ARRAY_JOB_ID", "%" PRId64, submission->id);
    variable_put(json_get(request, "columns"), "array_id", "%" PRId64, submission->id);
    while (json_array_size(submission->ids) < submission->tasks->count && !client->signal) {
        AUTO_JSON json_t *refusal = submit_window(submission);
        if (renew_dependency(submission, refusal))
            continue;
        if (refusal && !reply_has_error(refusal, "stopping"))
            give_up(submission, json_get_text(refusal, "message"));
        if (refusal || client->lost)
            call_await_restart(submission->call);
    }
}

static void edit_task(struct submission *submission, size_t task, json_t *changes)
{
    json_decref(demand(
        submission, "edit",
        json_pack("{s[O]so}", "ids", json_array_get(submission->ids, task), "changes", changes)));
}

/* Of two singletons that are submitted at once, the one with the higher id is sure to see the
 * other. */
static void wait_for_namesakes(struct submission *submission)
{
    struct dependency *dependency = submission->dependency;

    dependency_add_namesakes(submission->call, dependency,
                             json_get_text(submission->request, "name"), submission->id);
    json_t *parents = json_get(dependency->fields, "after_any");
    if (!parents)
        return;
    json_object_set(submission->request, "after_any", parents);
    edit_task(submission, 0, json_pack("{sO}", "after_any", parents));
}

static void complete_array(struct submission *submission)
{
    AUTO_JSON json_t *array = array_selector(submission->id);
    json_t *label = json_get(array, "label"), *request = submission->request;

    json_decref(demand(submission, "batch", json_pack("{sO}", "label", label)));
    json_object_set_new(request, "labels", json_pack("[O]", label));
    edit_task(submission, 0, json_pack("{s[O]}", "labels", label));
    submit_rest(submission);
    if (submission->tasks->limit)
        json_decref(demand(submission, "limit",
                           json_pack("{sOsIsb}", "label", label, "most",
                                     (json_int_t)submission->tasks->limit, "for_batch", true)));
    if (!json_get(submission->mail, "on_finish") && !json_get(submission->mail, "on_failure"))
        return;
    json_t *hook = json_pack("{sOsOsO*}", "label", label, "cwd", json_get(request, "cwd"), "env",
                             json_get(request, "env"));
    json_object_update(hook, submission->mail);
    json_object_set(hook, "set_env", json_get(request, "set_env"));
    json_decref(demand(submission, "hook", hook));
    json_decref(demand(submission, "hook", json_pack("{sO}", "label", label)));
}

/* Does to the held jobs what needed their ids. */
static void complete(struct submission *submission, bool paths_are_final)
{
    if (submission->dependency->singleton)
        wait_for_namesakes(submission);
    if (submission->tasks->count)
        complete_array(submission);
    for (size_t task = 0; !paths_are_final && task < json_array_size(submission->ids); task++) {
        json_t *paths = json_object();
        add_paths(submission, task, json_integer_value(json_array_get(submission->ids, task)),
                  paths);
        edit_task(submission, task, paths);
    }
    client_take_signal(&submission->call->client);
    if (submission->call->client.signal)
        give_up(submission, "it was interrupted");
    if (submission->tasks->count) {
        json_t *batch = whole(submission);
        json_object_set_new(batch, "complete", json_true());
        json_decref(demand(submission, "batch", batch));
    }
    if (!call_option(submission->call, "hold"))
        json_decref(demand(submission, "release", whole(submission)));
}

int64_t submit_batch(struct call *call, json_t *request, const struct indexes *tasks)
{
    AUTO_JSON json_t *ids = json_array();
    AUTO_JSON json_t *mail = json_pack("{s{}}", "set_env");
    AUTO_JSON json_t *paths = json_object();
    AUTO_DEPENDENCY struct dependency dependency = dependency_read(call, tasks);
    struct submission submission = {call, request, tasks, &dependency, mail, .ids = ids};
    bool paths_are_final = add_paths(&submission, 0, 0, paths);
    sigset_t mask;

    json_object_update(request, dependency.fields);
    mail_add(call, request, tasks->count ? mail : NULL);
    if (paths_are_final && !tasks->count && !dependency.singleton) {
        submit_first(&submission);
        return submission.id;
    }
    if (tasks->count) {
        json_t *trial = json_copy(request);
        json_object_update_new(
            trial, json_pack("{sbsI}", "dry_run", true, "count", (json_int_t)tasks->count));
        json_decref(demand(&submission, "submit", trial));
        describe_array(tasks, request);
    }
    json_object_set_new(request, "hold", json_true());
    sigprocmask(SIG_BLOCK, NULL, &mask);
    client_catch_endings(call_client(call));
    submit_first(&submission);
    complete(&submission, paths_are_final);
    close_fd(&call->client.signals);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return submission.id;
}
