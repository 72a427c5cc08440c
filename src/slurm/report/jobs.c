#include "slurm/report/jobs.h"

#include "base/paths.h"
#include "base/text.h"
#include "slurm/syntax/ranges.h"

#define IDS_PER_REQUEST 100000
#define USUAL_MEMBERS                                                                              \
    "user name pool hold started_at finished_at columns subject frozen out_of_memory shared"

static const struct {
    const char *name, *code, *of_daemon;
} states[] = {
    [PENDING] = {"PENDING", "PD", "queued,waiting"},
    [RUNNING] = {"RUNNING", "R", "running"},
    [STOPPED] = {"STOPPED", "ST", "running"},
    [COMPLETED] = {"COMPLETED", "CD", "succeeded"},
    [CANCELLED] = {"CANCELLED", "CA", "cancelled,skipped,discarded"},
    [FAILED] = {"FAILED", "F", "failed"},
    [TIMEOUT] = {"TIMEOUT", "TO", "timed_out"},
    [NODE_FAIL] = {"NODE_FAIL", "NF", "lost"},
    [OUT_OF_MEMORY] = {"OUT_OF_MEMORY", "OOM", "failed"},
    [REQUEUED] = {"REQUEUED", "RQ", ""},
};

/* Clients ask for these too, and no job is ever in one. */
static const char *const unused_states[] = {
    "BOOT_FAIL", "BF", "COMPLETING",    "CG", "CONFIGURING", "CF", "DEADLINE",     "DL",
    "PREEMPTED", "PR", "RESV_DEL_HOLD", "RD", "REQUEUE_FED", "RF", "REQUEUE_HOLD", "RH",
    "RESIZING",  "RS", "REVOKED",       "RV", "SIGNALING",   "SI", "SPECIAL_EXIT", "SE",
    "STAGE_OUT", "SO", "SUSPENDED",     "S",  NULL};

enum slurm_state job_slurm_state(const json_t *job)
{
    const char *name = json_get_text(job, "state");
    enum slurm_state state = 0;

    while (state < REQUEUED && !list_has(states[state].of_daemon, name))
        state++;
    return state == RUNNING && json_get_bool(job, "frozen")         ? STOPPED
           : state == FAILED && json_get_bool(job, "out_of_memory") ? OUT_OF_MEMORY
                                                                    : state;
}

const char *slurm_state_name(enum slurm_state state, bool compact)
{
    return compact ? states[state].code : states[state].name;
}

unsigned slurm_states_parse(const char *list)
{
    AUTO_BUFFER struct buffer names = {0};
    unsigned all = 0;

    list_split(list, ",", &names);
    FOR_EACH_STRING(name, &names) {
        unsigned bits = 0;
        for (size_t i = 0; i < ARRAY_SIZE(states); i++)
            if (text_find((const char *const[]){states[i].name, states[i].code, "all", NULL},
                          name) >= 0)
                bits |= 1U << i;
        if (!bits && text_find(unused_states, name) < 0)
            die("Invalid job state specified: %s", name);
        all |= bits;
    }
    return all;
}

json_t *slurm_states_list(unsigned bits)
{
    AUTO_BUFFER struct buffer names = {0};
    json_t *list = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(states); i++)
        list_split(bits & 1U << i ? states[i].of_daemon : "", ",", &names);
    FOR_EACH_STRING(name, &names)
        json_array_append_new(list, json_string(name));
    return list;
}

bool job_is_supervised(const json_t *job, const char *mode)
{
    const char *program = json_string_value(json_array_get(json_get(job, "argv"), 0)),
               *first = json_string_value(json_array_get(json_get(job, "argv"), 1));

    return program && first && strcmp(basename(program), SLURM_PROGRAM) == 0 &&
           (!mode || strcmp(first, mode) == 0);
}

const char *job_note(const json_t *job, const char *name)
{
    return json_string_value(json_get(json_get(job, "columns"), name));
}

int64_t job_array_id(const json_t *job)
{
    const char *id = job_note(job, "array_id");
    return id ? strtoll(id, NULL, 10) : json_get_integer(job, "id");
}

int64_t job_array_index(const json_t *job)
{
    const char *text = job_note(job, "array_index");
    int64_t index = text ? strtoll(text, NULL, 10) : -1;
    return index >= 0 && index <= ARRAY_INDEX_MAX ? index : -1;
}

json_t *array_selector(int64_t id)
{
    return json_pack("{so}", "label", json_sprintf("slurm-array-%" PRId64, id));
}

json_t *array_task_key(int64_t id, int64_t index)
{
    return json_sprintf("slurm-array-%" PRId64 "[%" PRId64 "]", id, index);
}

/* The daemon reads the next page while this process parses the last. */
static void ask_for_page(struct search *search)
{
    client_send(call_client(search->call), search->request);
    client_wait(&search->call->client, -1, 0);
}

struct search search_begin(struct call *call, json_t *request, const char *members)
{
    struct search search = {call, request, .more = true};
    AUTO_BUFFER struct buffer names = {0};
    AUTO_JSON json_t *asked = json_object();
    json_t *only = members ? json_array() : NULL;

    list_split(members ? USUAL_MEMBERS : NULL, " ", &names);
    list_split(members, " ", &names);
    FOR_EACH_STRING(name, &names) {
        if (!json_get(asked, name))
            json_array_append_new(only, json_string(name));
        json_object_set_new(asked, name, json_true());
    }
    json_object_update_new(request, json_pack("{sssbsbso*}", "op", "list", "as_lines", true,
                                              "shared", true, "only", only));
    ask_for_page(&search);
    return search;
}

struct search search_among(const json_t *jobs)
{
    return (struct search){.among = jobs};
}

static void read_page(struct search *search)
{
    struct client *client = &search->call->client;

    json_decref(TAKE(search->job));
    buffer_resize(&search->page, search->read = 0);
    AUTO_JSON json_t *reply = client_receive_with(client, &search->page);
    if (!reply)
        client_reconnect(client);
    else if (!reply_is_ok(reply) && !reply_has_error(reply, "not_found"))
        die("%s", json_get_text(reply, "message"));
    else if ((search->more = json_get_bool(reply, "more")))
        json_object_set(search->request, "after_id", json_get(reply, "last_id"));
    if (search->more)
        ask_for_page(search);
}

/* With `only`, a line has what differs from the one before. A record that the caller has kept must
 * not change. */
static void take_line(struct search *search, const char *line, size_t size)
{
    json_error_t error;
    json_t *read = json_loadb(line, size, JSON_ALLOW_NUL, &error);

    if (!read)
        die("cannot read what the daemon sent: %s", error.text);
    AUTO_JSON json_t *before = TAKE(search->job);
    if (!before || !json_get(search->request, "only"))
        search->job = read;
    else
        json_object_update_new(
            search->job = before->refcount > 1 ? json_copy(before) : json_incref(before), read);
}

json_t *search_next(struct search *search)
{
    if (search->among)
        return json_array_get(search->among, search->read++);
    for (;;) {
        while (search->read >= search->page.size && search->more)
            read_page(search);
        if (search->read >= search->page.size)
            return NULL;

        const char *line = search->page.data + search->read;
        size_t size = strcspn(line, "\n");
        search->read += size + 1;
        if (size == 0)
            continue;
        take_line(search, line, size);
        if (!json_get(search->job, "subject"))
            return search->job;
    }
}

void search_end(struct search *search)
{
    json_decref(search->request);
    json_decref(search->job);
    buffer_free(&search->page);
}

/* Tells whether the request found a job that is the first task of no array. */
static bool gather(struct call *call, json_t *request, const char *members,
                   const struct indexes *tasks, json_t *found)
{
    AUTO_SEARCH struct search search = search_begin(call, request, members);
    bool stands_alone = false;

    for (json_t *job; (job = search_next(&search));) {
        AUTO_FREE char *id = xasprintf("%" PRId64, json_get_integer(job, "id"));
        if (tasks->count == 0 || indexes_have(tasks, job_array_index(job)))
            json_object_set(found, id, job);
        stands_alone |= job_array_index(job) < 0 || job_note(job, "array_id");
    }
    return stands_alone;
}

json_t *jobs_named(struct call *call, const char *ids, const char *members)
{
    AUTO_BUFFER struct buffer items = {0};
    AUTO_JSON json_t *found = json_object();
    const char *key;
    json_t *job;

    list_split(ids, ", ", &items);
    FOR_EACH_STRING(item, &items) {
        AUTO_INDEXES struct indexes tasks = {0};
        int64_t id;
        if (job_id_parse(item, &id, &tasks) < 0)
            die("Invalid job id: %s%s", item,
                strchr(item, '.') ? "; only sacct takes the ids of steps, so signal the step's srun"
                                  : "");
        if (gather(call, json_pack("{s[I]}", "ids", (json_int_t)id), members, &tasks, found))
            continue;
        gather(call,
               tasks.count == 1
                   ? json_pack("{so}", "key_prefix", array_task_key(id, tasks.items[0]))
                   : array_selector(id),
               members, &tasks, found);
    }

    json_t *jobs = json_array();
    json_object_foreach(found, key, job)
        json_array_append(jobs, job);
    return jobs;
}

/* The last go first, so that cancelling a running job does not start one that is to be cancelled.
 * A second signal would be felt, so that op alone is not repeated after a restart. */
void jobs_act(struct call *call, const char *op, const json_t *jobs, json_t *request)
{
    AUTO_JSON json_t *owned = request;

    for (size_t left = json_array_size(jobs); left > 0;) {
        json_t *ids = json_array();
        while (left > 0 && json_array_size(ids) < IDS_PER_REQUEST)
            json_array_append(ids, json_get(json_array_get(jobs, --left), "id"));
        json_object_set_new(owned, "ids", ids);
        AUTO_JSON json_t *reply = strcmp(op, "signal") == 0
                                      ? client_call(call_client(call), op, owned, CALL_ONCE)
                                      : call_ask(call, op, json_incref(owned));
        if (json_get(reply, "passed_over"))
            die("%s", json_get_text(reply, "passed_over"));
    }
}
