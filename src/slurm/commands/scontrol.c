#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "base/units.h"
#include "slurm/inside/supervisor.h"
#include "slurm/report/jobs.h"
#include "slurm/report/show.h"
#include "slurm/submit/dependency.h"
#include "slurm/syntax/amounts.h"
#include "slurm/variables.h"

static const struct slurm_option options[] = {
    WORKS("help", 'h', NO_VALUE, "show this"),
    WORKS("oneliner", 'o', NO_VALUE, "each record on one line"),
    WORKS("quiet", 'Q', NO_VALUE, "print no notes"),
    IGNORED("all", 'a', NO_VALUE),
    IGNORED("details", 'd', NO_VALUE),
    IGNORED("local", 0, NO_VALUE),
    REFUSED("json yaml", 0, MAYBE_VALUE, "use tpool show --json"),
    {0},
};

/* Whether the first `size` bytes of what was typed are at least `least` of the word's. */
static bool shortens(const char *typed, size_t size, const char *word, size_t least)
{
    return size >= least && strncasecmp(typed, word, size) == 0;
}

static void show(struct call *call, char **words)
{
    static const struct {
        const char *noun;
        size_t least;
        void (*print)(struct call *call, const char *which);
    } nouns[] = {
        {"config", 1, show_config},
        {"hostnames", 5, show_hostnames},
        {"jobs", 1, show_jobs},
        {"jobid", 1, show_jobs},
        {"nodes", 1, show_node},
        {"partitions", 1, show_partitions},
        {"partitionname", 1, show_partitions},
    };
    const char *noun = words[0] ? words[0] : "";
    size_t size = strcspn(noun, "=");

    if (words[0] && words[1] && (noun[size] || words[2]))
        die("too many arguments for `show %s`", noun);
    for (size_t i = 0; i < ARRAY_SIZE(nouns); i++)
        if (shortens(noun, size, nouns[i].noun, nouns[i].least)) {
            nouns[i].print(call, noun[size] ? noun + size + 1 : words[1]);
            return;
        }
    die("cannot show \"%s\": there are job, hostnames, config, partition and node", noun);
}

/* Of the jobs that the words name, those in the states. It exits if one of the words has none. */
static json_t *choose(struct call *call, char **words, unsigned states, const char *otherwise)
{
    AUTO_BUFFER struct buffer ids = {0};
    AUTO_JSON json_t *chosen = json_array();

    for (; *words; words++)
        list_split(*words + (strncasecmp(*words, "job", 3) == 0 && strchr(*words, '=')
                                 ? strcspn(*words, "=") + 1
                                 : 0),
                   ",", &ids);
    if (ids.size == 0)
        die("no job is named");
    FOR_EACH_STRING(id, &ids) {
        AUTO_JSON json_t *jobs = jobs_named(call, id, "argv attempt timeout");
        size_t before = json_array_size(chosen), i;
        json_t *job;
        json_array_foreach(jobs, i, job) {
            if (json_get_bool(job, "shared"))
                die("Access/permission denied for job %s", id);
            if (states & 1U << job_slurm_state(job))
                json_array_append(chosen, job);
        }
        if (json_array_size(chosen) == before)
            die("%s for job %s", json_array_size(jobs) ? otherwise : "Invalid job id specified",
                id);
    }
    return TAKE(chosen);
}

static void hold(struct call *call, char **words)
{
    AUTO_JSON json_t *jobs =
        choose(call, words, 1U << PENDING, "Job is no longer pending execution");
    jobs_act(call, "hold", jobs, json_object());
}

static void release(struct call *call, char **words)
{
    AUTO_JSON json_t *jobs = choose(call, words, SLURM_UNFINISHED, "Job has already finished");
    jobs_act(call, "release", jobs, json_object());
}

/* If the reply is lost, the job's attempt tells whether the request is still to be made. */
static void requeue_one(struct call *call, const json_t *job)
{
    struct client *client = call_client(call);
    json_t *id = json_get(job, "id");

    for (;;) {
        AUTO_JSON json_t *shown = call_ask(call, "show", json_pack("{sO}", "id", id));
        const json_t *now = json_get(shown, "job");
        if (json_get_integer(now, "attempt") > json_get_integer(job, "attempt") ||
            job_slurm_state(now) == PENDING)
            return;

        AUTO_JSON json_t *reply = client_try_call(
            client, json_pack("{sss[O]}", "op",
                              job_slurm_state(now) < COMPLETED ? "requeue" : "retry", "ids", id));
        if (!reply || reply_has_error(reply, "stopping"))
            call_await_restart(call);
        else if (!reply_is_ok(reply))
            die("%s", json_get_text(reply, "message"));
        else if (json_get_integer(reply, "count") > 0)
            return;
        else if (job_slurm_state(now) >= COMPLETED)
            die("job %" PRId64 " could not be requeued", json_get_integer(job, "id"));
    }
}

static void requeue(struct call *call, char **words)
{
    AUTO_JSON json_t *jobs = choose(call, words, ~(1U << PENDING), "Job is pending execution");
    size_t i;
    json_t *job;

    /* A job that requeues itself gets SIGTERM before the reply comes. */
    if (getenv("TPOOL_JOB_ID"))
        signal(SIGTERM, SIG_IGN);
    json_array_foreach(jobs, i, job)
        if (job_note(job, "no-requeue") || job_is_supervised(job, SUPERVISE_SRUN))
            die("job %" PRId64 " cannot be requeued: it %s", json_get_integer(job, "id"),
                job_note(job, "no-requeue") ? "was submitted with --no-requeue"
                                            : "is not a batch job");
    json_array_foreach(jobs, i, job)
        requeue_one(call, job);
}

/* `text` follows the word TimeLimit: `=30`, `=+30` or `+=30`, and the same with a minus. */
static double new_limit(struct call *call, const char *text, const json_t *job)
{
    bool moves =
        strchr("+-", text[0]) || (text[1] && strchr("+-", text[1]) && strcmp(text, "=-1") != 0);
    double seconds;

    if (time_limit_parse(text + 1 + moves, &seconds) < 0 || (moves && isinf(seconds)))
        die("Invalid TimeLimit value: write minutes, H:M:S or D-H:M:S");
    const json_t *limit = json_get(job, "timeout");
    if (moves && !limit)
        limit = json_get(status_pool(call_status(call), json_get_text(job, "pool")), "timeout");
    if (moves && !limit)
        die("job %" PRId64 " has no time limit to move", json_get_integer(job, "id"));
    if (moves)
        seconds =
            json_number_value(limit) + (text[0] == '-' || text[1] == '-' ? -seconds : seconds);
    if (seconds <= 0)
        die("that would leave job %" PRId64 " no time", json_get_integer(job, "id"));
    return fmin(seconds, DURATION_MAX);
}

/* The job's dependencies are replaced as a whole. */
static json_t *new_dependency(struct call *call, const char *text)
{
    option_set(call->options, "dependency", strcmp(text, "0") == 0 ? "" : text);

    AUTO_DEPENDENCY struct dependency dependency = dependency_read(call, &(struct indexes){0});
    json_t *changes = json_pack("{s[]s[]s[]}", "after", "after_any", "after_failure");
    if (dependency.singleton)
        die("a job cannot be made a singleton once it is submitted");
    json_object_update(changes, dependency.fields);
    return changes;
}

static void throttle(struct call *call, const json_t *task, const char *text)
{
    int64_t most;

    if (parse_integer(text, 0, INT32_MAX, &most) < 0 || job_array_index(task) < 0)
        die("ArrayTaskThrottle takes a number, and a job that is an array");
    json_t *request = array_selector(job_array_id(task));
    json_object_update_new(
        request, json_pack("{sbso*}", "for_batch", true, "most", most ? json_integer(most) : NULL));
    json_decref(call_ask(call, "limit", request));
}

static void update(struct call *call, char **words)
{
    enum {
        LIMIT,
        NAME,
        DEPENDENCY,
        THROTTLE,
        KEYS
    };
    static const struct {
        const char *name;
        size_t least;
        int key;
    } keys[] = {{"TimeLimit", 4, LIMIT},
                {"JobName", 4, NAME},
                {"Name", 2, NAME},
                {"Dependency", 2, DEPENDENCY},
                {"ArrayTaskThrottle", 10, THROTTLE}};
    char *ids[] = {NULL, NULL};
    const char *given[KEYS] = {0}; /* each from its = or its sign on */
    size_t i;
    json_t *job;

    for (; *words; words++) {
        size_t size = strcspn(*words, "+-=");
        bool has_value = (*words)[size] == '=' || ((*words)[size] && (*words)[size + 1] == '=');
        for (i = 0; i < ARRAY_SIZE(keys) && !shortens(*words, size, keys[i].name, keys[i].least);)
            i++;
        if (shortens(*words, size, "JobId", 3) && (has_value || words[1]))
            ids[0] = has_value ? *words : *++words;
        else if (i < ARRAY_SIZE(keys) && has_value)
            given[keys[i].key] = *words + size;
        else
            die("cannot update \"%s\": only a job's TimeLimit, JobName, Dependency and ArrayTaskThrottle can be; tpool edit changes the rest",
                *words);
    }
    if (!given[LIMIT] && !given[NAME] && !given[DEPENDENCY] && !given[THROTTLE])
        die("write: scontrol update JobId=ID TimeLimit=TIME");

    AUTO_JSON json_t *jobs = choose(call, ids, given[DEPENDENCY] ? 1U << PENDING : SLURM_UNFINISHED,
                                    given[DEPENDENCY] ? "Job is no longer pending execution"
                                                      : "Job has already finished");
    AUTO_JSON json_t *shared =
        given[DEPENDENCY] ? new_dependency(call, given[DEPENDENCY] + 1) : json_object();
    if (given[NAME])
        json_object_set_new(shared, "name", json_message(given[NAME] + 1));
    if (given[THROTTLE])
        throttle(call, json_array_get(jobs, 0), given[THROTTLE] + 1);
    json_array_foreach(jobs, i, job) {
        AUTO_JSON json_t *changes = json_copy(shared);
        if (given[LIMIT])
            json_object_set_new(changes, "timeout", json_real(new_limit(call, given[LIMIT], job)));
        if (given[DEPENDENCY]) {
            json_t *notes =
                json_get(job, "columns") ? json_copy(json_get(job, "columns")) : json_object();
            variable_put(notes, "dependency", "%s",
                         given[DEPENDENCY][1] ? given[DEPENDENCY] + 1 : "(null)");
            json_object_set_new(changes, "columns", notes);
        }
        if (json_object_size(changes) > 0)
            json_decref(
                call_ask(call, "edit",
                         json_pack("{s[O]sO}", "ids", json_get(job, "id"), "changes", changes)));
    }
}

static void write_script(struct call *call, char **words)
{
    if (!words[0] || !shortens(words[0], strlen(words[0]), "batch_script", 5) || !words[1])
        die("write: scontrol write batch_script ID [FILE]");

    AUTO_JSON json_t *jobs = choose(call, (char *[]){words[1], NULL}, ~0U, "");
    json_t *id = json_get(json_array_get(jobs, 0), "id");
    AUTO_JSON json_t *reply =
        call_ask(call, "show", json_pack("{sOsb}", "id", id, "with_stdin", true));
    AUTO_BUFFER struct buffer script = {0};
    if (!job_is_supervised(json_get(reply, "job"), SUPERVISE_SCRIPT) ||
        json_to_bytes(json_get(json_get(reply, "job"), "stdin"), &script) < 0)
        die("job %s has no batch script", words[1]);

    AUTO_FREE char *path = words[2] ? xstrdup(words[2]) : xasprintf("slurm-%s.sh", words[1]);
    bool to_stdout = strcmp(path, "-") == 0;
    AUTO_CLOSE int fd =
        to_stdout ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0 || write_all(fd, script.data, script.size) < 0)
        die("cannot write %s: %s", path, strerror(errno));
    if (!to_stdout)
        printf("batch script for job %s written to %s\n", words[1], path);
}

static void ping(struct call *call, char **words UNUSED)
{
    call_status(call);
    printf("Slurmctld(primary) at %s is UP\n", node_name());
}

static int scontrol(struct call *call)
{
    static const struct {
        const char *verb;
        size_t least;
        void (*run)(struct call *call, char **words);
    } verbs[] = {
        {"show", 3, show},       {"hold", 4, hold},          {"uhold", 5, hold},
        {"release", 3, release}, {"requeue", 3, requeue},    {"update", 1, update},
        {"ping", 3, ping},       {"write", 2, write_script},
    };
    const char *verb = call->words[0] ? call->words[0] : "";

    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
        if (shortens(verb, strlen(verb), verbs[i].verb, verbs[i].least))
            return verbs[i].run(call, call->words + 1), EXIT_SUCCESS;
    die("invalid keyword \"%s\": there are show, hold, release, requeue, update, write and ping",
        verb);
}

const struct tool tool_scontrol = {
    "scontrol",
    "[OPTIONS] show|hold|release|requeue|update|write|ping ...",
    {{options, common_options}},
    scontrol,
    NULL,
    false,
};
