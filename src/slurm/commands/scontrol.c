#include <math.h>
#include <signal.h>

#include "base/units.h"
#include "slurm/inside/supervisor.h"
#include "slurm/report/jobs.h"
#include "slurm/report/show.h"
#include "slurm/syntax/amounts.h"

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

static void update(struct call *call, char **words)
{
    char *ids[] = {NULL, NULL};
    const char *limit = NULL;
    size_t i;
    json_t *job;

    for (; *words; words++) {
        size_t size = strcspn(*words, "+-=");
        bool has_value = (*words)[size] == '=' || ((*words)[size] && (*words)[size + 1] == '=');
        if (shortens(*words, size, "JobId", 3) && (has_value || words[1]))
            ids[0] = has_value ? *words : *++words;
        else if (shortens(*words, size, "TimeLimit", 4) && has_value)
            limit = *words + size;
        else
            die("cannot update \"%s\": only a job's TimeLimit can be; tpool edit changes the rest",
                *words);
    }
    if (!limit)
        die("write: scontrol update JobId=ID TimeLimit=TIME");

    AUTO_JSON json_t *jobs = choose(call, ids, SLURM_UNFINISHED, "Job has already finished");
    json_array_foreach(jobs, i, job)
        json_decref(call_ask(call, "edit",
                             json_pack("{s[O]s{sf}}", "ids", json_get(job, "id"), "changes",
                                       "timeout", new_limit(call, limit, job))));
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
        {"show", 3, show},       {"hold", 4, hold},     {"uhold", 5, hold}, {"release", 3, release},
        {"requeue", 3, requeue}, {"update", 1, update}, {"ping", 3, ping},
    };
    const char *verb = call->words[0] ? call->words[0] : "";

    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
        if (shortens(verb, strlen(verb), verbs[i].verb, verbs[i].least))
            return verbs[i].run(call, call->words + 1), EXIT_SUCCESS;
    die("invalid keyword \"%s\": there are show, hold, release, requeue, update and ping", verb);
}

const struct tool tool_scontrol = {
    "scontrol",
    "[OPTIONS] show|hold|release|requeue|update|ping ...",
    {{options, common_options}},
    scontrol,
    NULL,
    false,
};
