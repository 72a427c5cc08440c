#include "slurm/submit/dependency.h"

#include "base/units.h"
#include "slurm/report/jobs.h"

#define INCOMPLETE                                                                                 \
    "Job dependency problem: array %s lacks tasks, since its sbatch was stopped or is still submitting"

static json_t *list_under(json_t *object, const char *key)
{
    if (!json_get(object, key))
        json_object_set_new(object, key, json_array());
    return json_get(object, key);
}

static void append_under(json_t *object, const char *key, const json_t *job)
{
    json_array_append(list_under(object, key), json_get(job, "id"));
}

/* What stands for all the tasks of the caller's array in `after`; or NULL if the text names none.
 */
static json_t *find_array(struct call *call, const char *text)
{
    int64_t id;

    if (parse_integer(text, 1, INT64_MAX, &id) < 0)
        return NULL;

    json_t *request = array_selector(id);
    json_object_set_new(request, "all", json_true());

    AUTO_JSON json_t *reply = call_ask(call, "batches", request);
    const json_t *row = json_array_get(json_get(reply, "batches"), 0);
    if (json_get_bool(row, "incomplete"))
        die(INCOMPLETE, text);
    return row ? json_pack("{sOsO}", "label", json_get(row, "label"), "last_id",
                           json_get(row, "last_id"))
               : NULL;
}

/* The ids that stand for an array's tasks that retention has deleted, or NULL. Without these, a
 * task that failed early would be overlooked. `jobs` are those that `text` still names. */
static json_t *find_expired(struct call *call, const char *text, const json_t *jobs)
{
    AUTO_INDEXES struct indexes tasks = {0};
    const json_t *first = json_array_get(jobs, 0);
    int64_t id;

    if (job_id_parse(text, &id, &tasks) < 0 || (first && job_array_index(first) < 0) ||
        tasks.count == 1 || (tasks.count && tasks.count == json_array_size(jobs)))
        return NULL;
    json_t *request = array_selector(id);
    json_object_update_new(request, json_pack("{sbsb}", "all", true, "ids_only", true));
    AUTO_JSON json_t *reply = call_ask(call, "list", request);
    return json_incref(json_get(reply, "expired_ids"));
}

/* A task that has no counterpart waits for all the parents, or else it would wait for nothing. */
static void add_counterparts(struct dependency *dependency, const struct indexes *tasks,
                             const json_t *jobs, const json_t *expired, json_t *array)
{
    AUTO_JSON json_t *by_index = json_object();
    AUTO_JSON json_t *all = json_array();
    size_t i;
    json_t *job;

    json_array_foreach(jobs, i, job) {
        json_array_append(all, json_get(job, "id"));
        if (job_note(job, "array_index"))
            append_under(by_index, job_note(job, "array_index"), job);
    }
    json_array_foreach(expired, i, job)
        json_array_append(all, job);
    if (array) {
        json_array_clear(all);
        json_array_append(all, array);
    }
    for (i = 0; i < tasks->count; i++) {
        AUTO_FREE char *index = xasprintf("%" PRId64, (int64_t)tasks->items[i]);
        json_t *own = json_get(by_index, index);
        json_array_extend(list_under(dependency->by_index, index), own ? own : all);
    }
}

static void add_parents(struct call *call, struct dependency *dependency, const char *type,
                        const char *id, const struct indexes *tasks)
{
    static const struct {
        const char *type, *field;
    } types[] = {{"afterok", "after"},
                 {"afterany", "after_any"},
                 {"afternotok", "after_failure"},
                 {"aftercorr", "after"},
                 {"after", NULL}};
    size_t kind = 0, i;
    json_t *job;

    while (kind < ARRAY_SIZE(types) && strcasecmp(types[kind].type, type) != 0)
        kind++;
    if (kind == ARRAY_SIZE(types))
        die("invalid --dependency \"%s\": write afterok, afterany, afternotok or aftercorr, and :ID; or singleton",
            type);
    if (strchr(id, '+'))
        die("--dependency %s:%s cannot be honoured: a job cannot wait for a time after another's start",
            type, id);

    AUTO_JSON json_t *array = find_array(call, id);
    bool is_by_index = tasks->count && strcasecmp(type, "aftercorr") == 0;
    if (array && types[kind].field && !is_by_index && strcasecmp(type, "afternotok") != 0) {
        json_array_append(list_under(dependency->fields, types[kind].field), array);
        return;
    }

    AUTO_JSON json_t *jobs = jobs_named(call, id, "");
    AUTO_JSON json_t *expired = find_expired(call, id, jobs);
    size_t count = json_array_size(jobs) + json_array_size(expired);
    if (count == 0)
        die("Job dependency problem: there is no job %s", id);
    const json_t *first = json_array_get(jobs, 0);
    if (types[kind].field && json_get_bool(first, "shared"))
        die("--dependency %s:%s cannot be honoured: that job is %s's, and a job can wait only for its own user's",
            type, id, json_get_text(first, "user"));
    /* An array's first task gets the label only once it has its id. */
    if (!array && !strchr(id, '_') && job_array_index(first) >= 0 && !job_note(first, "array_id") &&
        !json_get_bool(first, "shared"))
        die(INCOMPLETE, id);
    if (count > 1 && strcasecmp(type, "afternotok") == 0)
        die("--dependency afternotok:%s cannot be honoured: a job cannot wait for just any task of an array to fail; use afterany",
            id);
    if (is_by_index) {
        add_counterparts(dependency, tasks, jobs, expired, array);
        return;
    }
    json_array_foreach(jobs, i, job) {
        if (!types[kind].field && job_slurm_state(job) == PENDING)
            die("--dependency after:%s cannot be honoured: a job can wait for another's end, but not for its start; use afterany",
                id);
        if (types[kind].field)
            append_under(dependency->fields, types[kind].field, job);
    }
    if (types[kind].field && json_array_size(expired))
        json_array_extend(list_under(dependency->fields, types[kind].field), expired);
}

struct dependency dependency_read(struct call *call, const struct indexes *tasks)
{
    const char *text = call_option(call, "dependency");
    struct dependency dependency = {json_object(), json_object(), false};
    AUTO_BUFFER struct buffer items = {0};

    if (text && strchr(text, '?'))
        die("--dependency %s cannot be honoured: a job waits for all its dependencies, and not for any one",
            text);
    list_split(text, ",", &items);
    /* A bare id has the type before it, and at first `afterany`. */
    AUTO_FREE char *type = xstrdup("afterany");
    FOR_EACH_STRING(item, &items) {
        AUTO_BUFFER struct buffer ids = {0};
        size_t size = strchr("0123456789", *item) ? 0 : strcspn(item, ":");
        if (strcasecmp(item, "singleton") == 0) {
            dependency.singleton = true;
            continue;
        }
        if (size)
            explain(&type, 0, "%.*s", (int)size, item);
        list_split(item + size, ":", &ids);
        if (ids.size == 0)
            die("Job dependency problem: \"%s\" names no job", item);
        FOR_EACH_STRING(id, &ids)
            add_parents(call, &dependency, type, id, tasks);
    }
    return dependency;
}

void dependency_add_namesakes(struct call *call, struct dependency *dependency, const char *name,
                              int64_t before)
{
    AUTO_SEARCH struct search search = search_begin(
        call, json_pack("{sbso}", "all", true, "state", slurm_states_list(SLURM_UNFINISHED)), "");

    AUTO_JSON json_t *arrays = json_object();
    const char *id;
    json_t *array;

    for (json_t *job; (job = search_next(&search));) {
        if (json_get_integer(job, "id") >= before || strcmp(json_get_text(job, "name"), name) != 0)
            continue;
        if (!job_note(job, "array_id")) {
            append_under(dependency->fields, "after_any", job);
            continue;
        }
        array = array_selector(job_array_id(job));
        json_object_set(array, "last_id", json_get(job, "id"));
        json_object_set_new(arrays, job_note(job, "array_id"), array);
    }
    json_object_foreach(arrays, id, array)
        json_array_append(list_under(dependency->fields, "after_any"), array);
}

void dependency_free(struct dependency *dependency)
{
    json_decref(dependency->fields);
    json_decref(dependency->by_index);
}
