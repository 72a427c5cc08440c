#include "cli/batch/earlier.h"

#include <math.h>

#include "base/text.h"
#include "cli/job.h"
#include "cli/record.h"

/* This stands for {#} in a command that is to be found at any place in the input. */
#define ANY_NUMBER INT64_MAX
#define ANY_NUMBER_TEXT "9223372036854775807"
#define IDS_NAMED 100

/* What a row's marks have in place of a job's id. */
enum {
    MARK_TAKEN = -1,
    MARK_NEW = 0
};

/* The options that a record shows as they were given. */
static const enum field compared[] = {
    FIELD_POOL,       FIELD_TIMEOUT,     FIELD_CPUS,        FIELD_MEMORY,      FIELD_GPUS,
    FIELD_GPU_MEMORY, FIELD_USES,        FIELD_PRIORITY,    FIELD_RETRIES,     FIELD_RETRY_DELAY,
    FIELD_LINGER,     FIELD_PREEMPTIBLE, FIELD_STDOUT_PATH, FIELD_STDERR_PATH, FIELD_APPEND,
};

static const char *const schema[] = {
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, key UNIQUE, record,"
    " command,"   /* until it is claimed; empty if it cannot be */
    " number,"    /* its {#}, if it ran this batch's command */
    " item,"      /* if it ran another, until it is replaced */
    " elsewhere," /* it ran in another directory */
    " spoils,"    /* it has the label, and has not succeeded */
    " finished, was_replaced, replaced)",
    /* Cells by which a row that was edited is recognised. */
    "CREATE TABLE marks (mark, id)",
    "CREATE INDEX by_command ON jobs (command, elsewhere, was_replaced) WHERE command IS NOT NULL",
    "CREATE INDEX by_number ON jobs (number) WHERE number > 0",
    "CREATE INDEX by_item ON jobs (item) WHERE item IS NOT NULL",
};

struct earlier {
    struct client client; /* the batch's own connection is busy with submissions */
    struct scratch *scratch;
    const struct work *work;
    struct partners *partners;
    json_t *used_names, *first_name; /* lists, for the two kinds of mark */
    const char *replaced_label;
    json_t *directory;      /* of the jobs that have none of their own */
    json_t *shared_columns; /* each set of names that a job shares with this batch, by its text */
    json_t *batches;        /* the set of made-up labels on jobs that were claimed or replaced */
    bool has_jobs, has_numbers;
    int64_t last_number; /* of a new item */
    bool told_of_directory, told_of_number, told_of_command, told_of_partner, told_of_options;
};

struct earlier *earlier_new(const struct client *client, struct scratch *scratch,
                            const struct work *work, struct partners *partners,
                            const char *replaced_label)
{
    struct earlier *earlier = xmalloc(sizeof(*earlier));
    size_t column = 0;

    *earlier = (struct earlier){client_beside(client),
                                scratch,
                                work,
                                partners,
                                json_array(),
                                json_array(),
                                replaced_label,
                                job_directory(client->invocation),
                                .shared_columns = json_object(),
                                .batches = json_object()};
    for (size_t i = 0; i < ARRAY_SIZE(schema); i++)
        scratch_run(scratch, schema[i], "");
    FOR_EACH_STRING(name, work_names(work)) {
        if (column == 0 && wants(client->invocation, "csv") && !options_set_by(&work->options, 0))
            json_array_append_new(earlier->first_name, json_string(name));
        if (work_uses(work, column++))
            json_array_append_new(earlier->used_names, json_string(name));
    }
    return earlier;
}

/* What a request or a record runs, without the values that the command does not use. */
static char *command_of(const struct earlier *earlier, const json_t *job)
{
    AUTO_JSON json_t *plain = json_deep_copy(job);
    json_t *argv = json_get(plain, "argv");
    if (json_array_size(argv) > 3 && json_equal(json_array_get(argv, 0), json_array_get(argv, 3))) {
        json_object_set(plain, "command", json_array_get(argv, 2));
        for (int i = 0; i < 4; i++)
            json_array_remove(argv, 0);
        json_object_set(plain, "parameters", argv);
        json_object_del(plain, "argv");
    }
    AUTO_FREE char *command = record_raw_command(plain);
    char *set = earlier->work->script.reads_parameters ? NULL : strstr(command, "set -- ");
    char *rest = set ? strstr(set, "; ") : NULL;
    if (rest)
        memmove(set, rest + 2, strlen(rest + 2) + 1);
    AUTO_FREE char *variant = work_variant(earlier->work, job);

    return xasprintf("%s%s", command, variant);
}

static char *command_for(const struct earlier *earlier, const struct buffer *values, int64_t number)
{
    AUTO_FREE char *why = NULL;
    AUTO_JSON json_t *job =
        work_job(earlier->work, &(struct item){number, .values = *values}, &why);
    return job ? command_of(earlier, job) : xstrdup("");
}

/* The {#} with which these values give the command, or 0. Digits may follow it there. */
static int64_t find_number(const struct earlier *earlier, const struct buffer *values,
                           const char *general, const char *command)
{
    const char *place = strstr(general, ANY_NUMBER_TEXT);

    if (!place || strncmp(general, command, (size_t)(place - general)) != 0)
        return 0;
    for (int64_t number = strtoll(command + (place - general), NULL, 10); number > 0;
         number /= 10) {
        AUTO_FREE char *numbered = command_for(earlier, values, number);
        if (strcmp(numbered, command) == 0)
            return number;
    }
    return 0;
}

static char *note_item(struct earlier *earlier, const json_t *columns, json_t *shared)
{
    AUTO_FREE char *text = json_printed(shared);
    json_object_set(earlier->shared_columns, text, shared);
    return columns_text(columns, shared);
}

static bool has_label(const json_t *labels, const char *label)
{
    for (size_t i = 0; label && i < json_array_size(labels); i++)
        if (strcmp(json_string_value(json_array_get(labels, i)), label) == 0)
            return true;
    return false;
}

static bool is_replaced(const struct earlier *earlier, const json_t *job)
{
    return has_label(json_get(job, "labels"), earlier->replaced_label);
}

/* Whether this batch would run the job's item in another directory. */
static bool is_elsewhere(const struct earlier *earlier, const json_t *job, const struct item *item)
{
    const struct work *work = earlier->work;
    AUTO_FREE char *why = NULL;
    AUTO_JSON json_t *own = options_fill(&work->options, item, &why);
    AUTO_BUFFER struct buffer there = {0};
    AUTO_BUFFER struct buffer here = {0};

    if (!own && options_have(&work->options, FILL_DIRECTORY))
        return false;
    json_to_bytes(json_get(own, "cwd") ? json_get(own, "cwd") : earlier->directory, &here);
    return json_to_bytes(json_get(job, "cwd"), &there) == 0 && strcmp(there.data, here.data) != 0 &&
           !is_same_file(there.data, here.data);
}

static void add_mark(struct earlier *earlier, const json_t *columns, const json_t *names,
                     int64_t id)
{
    if (!earlier->replaced_label || earlier->work->template.width < 2 ||
        json_array_size(names) == 0)
        return;
    AUTO_FREE char *cells = columns_text(columns, names);
    scratch_run(earlier->scratch, "INSERT INTO marks VALUES (? || ?, ?)", "iti",
                (int64_t)(names == earlier->first_name), cells, id);
}

/* What is needed of a job when its item comes. Only an unfinished one has `options`. */
static char *record_of(const struct earlier *earlier, const json_t *job, bool elsewhere)
{
    bool follows = earlier->partners,
         has_result = record_is(job, "succeeded") || record_is(job, "running");
    json_t *options = json_get(job, "finished_at") ? NULL : json_object();

    for (size_t i = 0; options && i < ARRAY_SIZE(compared); i++)
        json_object_set(options, job_fields[compared[i]].name,
                        json_get(job, job_fields[compared[i]].name));
    AUTO_JSON json_t *kept =
        json_pack("{sOsO*sO*sO*sO*sO*so*}", "id", json_get(job, "id"), "key", json_get(job, "key"),
                  "cwd", elsewhere ? json_get(job, "cwd") : NULL, "labels", json_get(job, "labels"),
                  "after", follows ? json_get(job, "after") : NULL, "started_at",
                  follows && has_result ? json_get(job, "started_at") : NULL, "options", options);
    return json_printed(kept);
}

void earlier_add(struct earlier *earlier, const json_t *job)
{
    const json_t *columns = json_get(job, "columns");
    AUTO_BUFFER struct buffer values = {0};
    AUTO_JSON json_t *shared = work_values(earlier->work, columns, &values);
    AUTO_FREE char *command = command_of(earlier, job);
    AUTO_FREE char *general =
        json_array_size(shared) ? command_for(earlier, &values, ANY_NUMBER) : xstrdup(command);
    int64_t number = find_number(earlier, &values, general, command);
    bool elsewhere = is_elsewhere(earlier, job, &(struct item){number, .values = values}),
         counts = !is_replaced(earlier, job);
    bool replaceable = earlier->replaced_label && counts && !elsewhere && !number &&
                       strcmp(general, command) != 0 && json_get(job, "finished_at");
    AUTO_FREE char *item = replaceable ? note_item(earlier, columns, shared) : NULL;
    AUTO_FREE char *record = record_of(earlier, job, elsewhere);
    bool finished = json_get(job, "finished_at"), spoils = counts && !record_is(job, "succeeded");
    int64_t id = json_get_integer(job, "id"), mark = finished && !elsewhere ? id : MARK_TAKEN;

    scratch_run(earlier->scratch,
                "INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)", "itttitiiii",
                id, json_string_value(json_get(job, "key")), record, number ? general : command,
                elsewhere ? 0 : number, item, (int64_t)elsewhere, (int64_t)spoils,
                (int64_t)finished, (int64_t)!counts);
    if (counts) {
        add_mark(earlier, columns, earlier->used_names, mark);
        add_mark(earlier, columns, earlier->first_name, spoils ? mark : MARK_TAKEN);
    }
    earlier->has_jobs = true;
    earlier->has_numbers = earlier->has_numbers || number > 0;
}

static json_t *parse_record(const char *record)
{
    return record ? json_loads(record, 0, NULL) : NULL;
}

/* Takes the command. */
static json_t *find_by_command(struct earlier *earlier, char *command)
{
    const char *record = scratch_run(
        earlier->scratch,
        "SELECT record FROM jobs WHERE command = ? ORDER BY elsewhere, was_replaced, id", "t",
        command);
    free(command);
    return parse_record(record);
}

/* A key still finds a job whose command has been edited. A record does not show a block of input.
 */
static json_t *find(struct earlier *earlier, const json_t *request, const struct item *item)
{
    AUTO_JSON json_t *keyed = parse_record(
        scratch_run(earlier->scratch, "SELECT record FROM jobs WHERE key = ? AND +command != ''",
                    "t", json_get_text(request, "key")));

    /* A job that was replaced gives way to one that ran the same command after it. */
    if (item->input.size > 0 || (keyed && !is_replaced(earlier, keyed)))
        return TAKE(keyed);
    json_t *job = find_by_command(earlier, command_of(earlier, request));
    if (!job && earlier->has_numbers)
        job = find_by_command(earlier, command_for(earlier, &item->values, ANY_NUMBER));
    return job ? job : TAKE(keyed);
}

/*
 * A job can wait only for older ones, so a partner that has a new job needs a new one here too. So
 * does one that has run again since the job started. Only partners can make a result stale, and not
 * the other jobs of --after.
 */
static bool is_stale(const struct earlier *earlier, const json_t *job, const json_t *request)
{
    AUTO_JSON json_t *has = json_object();
    bool has_started = json_get(job, "started_at");
    size_t i;
    json_t *id;

    if (!earlier->partners || !earlier->replaced_label)
        return false;
    json_array_foreach(json_get(job, "after"), i, id) {
        AUTO_FREE char *text = json_printed(id);
        json_object_set(has, text, id);
    }
    json_array_foreach(json_get(request, "after"), i, id) {
        AUTO_FREE char *text = json_printed(id);
        double end = partners_finished_at(earlier->partners, json_integer_value(id));
        if (isnan(end) && (has_started || json_get(job, "options")))
            continue;
        if ((has_started && end > json_get_number(job, "started_at")) ||
            (!json_get(has, text) && (!has_started || json_object_size(has) > 0)))
            return true;
    }
    return false;
}

static json_t *find_usable(struct earlier *earlier, const json_t *request, const struct item *item)
{
    json_t *job;

    for (; (job = find(earlier, request, item)) && !json_get(job, "cwd") &&
           is_stale(earlier, job, request);
         json_decref(job)) {
        bool counts = !is_replaced(earlier, job);
        scratch_run(earlier->scratch, "UPDATE jobs SET command = '', replaced = ? WHERE id = ?",
                    "ii", (int64_t)counts, json_get_integer(job, "id"));
        if (counts && !earlier->told_of_partner)
            say("the partner of job %" PRId64
                " has been replaced or run again, so each such item runs again, and replaces its old job",
                json_get_integer(job, "id"));
        earlier->told_of_partner |= counts;
    }
    return job;
}

static void tell_of_options(struct earlier *earlier, const json_t *job, const json_t *request)
{
    const struct invocation *invocation = earlier->client.invocation;

    for (size_t i = 0; i < ARRAY_SIZE(compared) && !earlier->told_of_options; i++) {
        const struct job_field *field = &job_fields[compared[i]];
        const json_t *had = json_get(json_get(job, "options"), field->name),
                     *given =
                         json_get(json_get(request, field->name) ? request : invocation->request,
                                  field->name);
        if (!given || (json_is_number(given) ? json_number_value(given) == json_number_value(had)
                                             : json_equal(given, had)))
            continue;
        say("warning: job %" PRId64
            " is unfinished, so it does not get the new --%s; change such jobs with tpool edit",
            json_get_integer(job, "id"), field->option.name);
        earlier->told_of_options = true;
    }
}

/* The same words may mean other files here, and only the user can tell. */
static void tell_of_directory(struct earlier *earlier, const json_t *job, const json_t *request,
                              int64_t number)
{
    const struct invocation *invocation = earlier->client.invocation;
    AUTO_BUFFER struct buffer here = {0};
    AUTO_BUFFER struct buffer there = {0};

    json_to_bytes(json_get(request, "cwd") ? json_get(request, "cwd") : earlier->directory, &here);
    json_to_bytes(json_get(job, "cwd"), &there);
    say("%sitem %" PRId64 " has job %" PRId64 " in %s, and this is %s",
        earlier->replaced_label ? "" : "warning: ", number, json_get_integer(job, "id"), there.data,
        buffer_text(&here));
    if (earlier->replaced_label)
        fail(
            invocation, EXIT_REFUSED,
            "to go on with that batch, run this in %s; to start a new one here, give --resume another label",
            there.data);
    say("such jobs are not run again; to run them here, give another --key");
    earlier->told_of_directory = true;
}

/* Swaps the batch's labels for the label of replaced jobs, or back. */
static bool relabel(struct earlier *earlier, const json_t *job, bool replaced)
{
    json_t *own = json_get(earlier->client.invocation->request, "labels"), *label;
    json_t *labels = replaced ? json_pack("[s]", earlier->replaced_label) : json_copy(own);
    size_t i;

    json_array_foreach(json_get(job, "labels"), i, label)
        if (!has_label(own, json_string_value(label)) &&
            strcmp(json_string_value(label), earlier->replaced_label) != 0)
            json_array_append(labels, label);
    AUTO_JSON json_t *edit =
        json_pack("{s[O]s{so}}", "ids", json_get(job, "id"), "changes", "labels", labels);
    AUTO_JSON json_t *reply = client_call(&earlier->client, "edit", edit, CALL_MAY_FAIL);
    if (!json_get_bool(reply, "ok") && !reply_has_error(reply, "not_found"))
        say("warning: job %" PRId64 " keeps its labels: %s", json_get_integer(job, "id"),
            json_get_text(reply, "message"));
    return json_get_bool(reply, "ok");
}

/* Tells whether the row replaces any job. */
static bool mark_replaced(struct earlier *earlier, const json_t *columns)
{
    bool found = false;
    const char *text;
    json_t *names;

    json_object_foreach(earlier->shared_columns, text, names) {
        AUTO_FREE char *item = columns_text(columns, names);
        const char *id = scratch_run(
            earlier->scratch,
            "UPDATE jobs SET item = NULL, replaced = 1 WHERE item = ? RETURNING id", "t", item);
        if (id && !earlier->told_of_command)
            say("the command is not that of job %s, so each item runs unless it has succeeded with this command, and replaces its old job",
                id);
        earlier->told_of_command = earlier->told_of_command || id;
        found = found || id;
    }
    return found;
}

static void note_batch(struct earlier *earlier, const json_t *job)
{
    size_t i;
    json_t *label;

    json_array_foreach(json_get(job, "labels"), i, label)
        if (is_made_up_label(json_string_value(label)))
            json_object_set(earlier->batches, json_string_value(label), label);
}

json_t *earlier_claim(struct earlier *earlier, const json_t *request, const struct item *item)
{
    json_t *job = earlier->has_jobs ? find_usable(earlier, request, item) : NULL;

    if (json_get(job, "cwd") && !earlier->told_of_directory)
        tell_of_directory(earlier, job, request, item->number);
    if (job)
        scratch_run(earlier->scratch, "UPDATE jobs SET command = NULL, item = NULL WHERE id = ?",
                    "i", json_get_integer(job, "id"));
    if (json_get(job, "options") && earlier->replaced_label)
        tell_of_options(earlier, job, request);
    note_batch(earlier, job);
    bool comes_back = is_replaced(earlier, job);
    if (comes_back)
        relabel(earlier, job, false);
    const json_t *columns = json_get(request, "columns");
    int64_t mark = mark_replaced(earlier, columns) || (job && !comes_back) ? MARK_TAKEN : MARK_NEW;
    if (earlier->has_jobs) {
        add_mark(earlier, columns, earlier->used_names, mark);
        add_mark(earlier, columns, earlier->first_name, mark);
    }
    return job;
}

/* With the number of an earlier job, a new one would write over that job's files. */
bool earlier_renumber(struct earlier *earlier, struct item *item)
{
    int64_t number = MAX(item->number, earlier->last_number + 1);

    while (earlier->has_numbers &&
           scratch_run(earlier->scratch, "SELECT 1 FROM jobs WHERE number = ? AND number > 0", "i",
                       number))
        number++;
    bool changed = number != item->number;
    if (changed && !earlier->told_of_number)
        say("items keep the {#} that they had, so the new item %" PRId64 " gets %" PRId64,
            item->number, number);
    earlier->told_of_number = earlier->told_of_number || changed;
    earlier->last_number = item->number = number;
    return changed;
}

bool earlier_has_key(struct earlier *earlier, const char *key)
{
    return earlier->has_jobs &&
           scratch_run(earlier->scratch, "SELECT 1 FROM jobs WHERE key = ?", "t", key);
}

static void tell_how_to_drop(struct earlier *earlier)
{
    const char *socket = flag_text(earlier->client.invocation, "socket");
    const char *ids = scratch_run(
        earlier->scratch,
        "SELECT group_concat(id, ' ') FROM (SELECT id FROM jobs WHERE spoils AND finished AND NOT replaced AND +command IS NOT NULL ORDER BY id LIMIT ?)",
        "i", (int64_t)IDS_NAMED);
    AUTO_BUFFER struct buffer option = {0};

    if (socket) {
        buffer_add_text(&option, " --socket ");
        text_quote(&option, socket);
    }
    if (ids)
        say("if their items are no longer wanted, drop them with: tpool clean%s %s",
            buffer_text(&option), ids);
}

void earlier_conclude(struct earlier *earlier, const char *label)
{
    int64_t moved = 0, id = 0;

    /* One job that no row has claimed, and one new row, are alone in having a mark. */
    scratch_run(earlier->scratch,
                "UPDATE jobs SET replaced = 1 WHERE +command IS NOT NULL AND id IN"
                " (SELECT max(id) FROM marks GROUP BY mark HAVING count(*) = 2 AND min(id) = ?)",
                "i", (int64_t)MARK_NEW);
    for (
        json_t *job;
        (job = parse_record(scratch_run(
             earlier->scratch,
             "SELECT record FROM jobs WHERE id > ? AND replaced AND +command IS NOT NULL ORDER BY id",
             "i", id)));
        json_decref(job)) {
        id = json_get_integer(job, "id");
        /* A stale job that has not started must not run beside its successor. */
        AUTO_JSON json_t *unstarted =
            json_pack("{s[I]s[ss]}", "ids", (json_int_t)id, "state", "waiting", "queued");
        if (json_get(job, "options"))
            json_decref(client_call(&earlier->client, "cancel", unstarted, CALL_MAY_FAIL));
        note_batch(earlier, job);
        moved += relabel(earlier, job, true);
    }
    if (moved > 0)
        say("%" PRId64
            " old job%s moved to the label %s; submit again any job that is to wait for the new ones",
            moved, moved == 1 ? "" : "s", earlier->replaced_label);

    const char *others = scratch_run(
        earlier->scratch,
        "SELECT count(*) || ', from job ' || min(id) FROM jobs WHERE spoils AND NOT replaced AND +command IS NOT NULL",
        "");
    if (others)
        say("the label %s also has other jobs that have not succeeded (%s), and they still count",
            label, others);
    tell_how_to_drop(earlier);
}

void earlier_complete_batches(struct earlier *earlier)
{
    const char *text;
    json_t *label;

    json_object_foreach(earlier->batches, text, label)
        json_decref(
            client_ask(&earlier->client, "batch", "{sOsb}", "label", label, "complete", true));
}

void earlier_free(struct earlier *earlier)
{
    client_close(&earlier->client);
    json_decref(earlier->shared_columns);
    json_decref(earlier->directory);
    json_decref(earlier->batches);
    json_decref(earlier->used_names);
    json_decref(earlier->first_name);
    free(earlier);
}
