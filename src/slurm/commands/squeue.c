#include "slurm/report/filter.h"
#include "slurm/report/jobs.h"
#include "slurm/report/listing.h"

/* For so long Slurm's queue knows a job that has finished. */
#define MIN_JOB_AGE 300

static const struct slurm_option options[] = {
    WORKS("array", 'r', NO_VALUE, "a line for each waiting task of an array"),
    WORKS("format", 'o', ONE_VALUE, "the columns, as in \"%i %.10j\""),
    WORKS("Format", 'O', ONE_VALUE, "the columns, as in JobID,Name:.10"),
    WORKS("jobs", 'j', LIST_VALUE, "only these jobs"),
    WORKS("long", 'l', NO_VALUE, "more columns"),
    WORKS("noconvert", 0, NO_VALUE, "sizes in megabytes"),
    WORKS("noheader", 'h', NO_VALUE, "leave out the headings"),
    WORKS("sort", 'S', ONE_VALUE, "the columns to sort by, as in P,-t"),
    WORKS("start", 0, NO_VALUE, "waiting jobs, and when they are due"),
    WORKS("states", 't', LIST_VALUE, "only jobs in these states, or all"),
    IGNORED("all", 'a', NO_VALUE),
    IGNORED("array-unique", 0, NO_VALUE),
    IGNORED("federation", 0, NO_VALUE),
    IGNORED("hide", 0, NO_VALUE),
    IGNORED("local", 0, NO_VALUE),
    IGNORED("only-job-state", 0, NO_VALUE),
    IGNORED("priority", 'P', NO_VALUE),
    IGNORED("sibling", 0, NO_VALUE),
    REFUSED("iterate", 'i', ONE_VALUE, "use watch(1), or tpool top"),
    REFUSED("json yaml", 0, MAYBE_VALUE, "use tpool list --json"),
    REFUSED("licenses", 'L', ONE_VALUE, "tpool status shows who holds each resource"),
    REFUSED("reservation", 'R', ONE_VALUE, "there are no reservations"),
    REFUSED("steps", 's', MAYBE_VALUE, "sacct lists a job's steps"),
    {0},
};

static const struct option_variable variables[] = {
    {"SQUEUE_ACCOUNT", "account"},     {"SQUEUE_ARRAY", "array"}, {"SQUEUE_NAMES", "name"},
    {"SQUEUE_PARTITION", "partition"}, {"SQUEUE_QOS", "qos"},     {"SQUEUE_SORT", "sort"},
    {"SQUEUE_STATES", "states"},       {"SQUEUE_USERS", "user"},  {0},
};

static struct listing choose_listing(struct call *call)
{
    const char *letters = call_option(call, "format"), *names = call_option(call, "Format"),
               *order = call_option(call, "sort");

    if (call_option(call, "start") && !letters && !names)
        letters = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
    if (call_option(call, "long") && !letters && !names)
        letters = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";
    if (!letters && !names && !(letters = getenv("SQUEUE_FORMAT")) &&
        !(names = getenv("SQUEUE_FORMAT2")))
        letters = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
    return listing_new(call, queue_columns, letters ? FORMAT_LETTERS : FORMAT_NAMES,
                       letters ? letters : names, order ? order : "P,t,-p,i");
}

/* Scripts wait for a job by asking until this fails. */
static bool has_recent(const json_t *jobs, double now)
{
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *end = json_get(json_array_get(jobs, i), "finished_at");
        if (!end || now - json_number_value(end) < MIN_JOB_AGE)
            return true;
    }
    return false;
}

static int squeue(struct call *call)
{
    const char *ids = call_option(call, "jobs"), *named_states = call_option(call, "states");
    unsigned states = named_states                 ? slurm_states_parse(named_states)
                      : call_option(call, "start") ? 1U << PENDING
                                                   : SLURM_UNFINISHED;
    AUTO_FILTER struct job_filter filter = job_filter_read(call);
    AUTO_LISTING struct listing listing = choose_listing(call);

    if (call->words[0] && (call->words[1] || (ids && *ids)))
        die("unexpected argument \"%s\"; put commas between job ids",
            call->words[!!call->words[1]]);
    ids = call->words[0] ? call->words[0] : ids && *ids ? ids : NULL;
    listing.row.unit = call_option(call, "noconvert") ? 'M' : 0;
    listing.groups_tasks = !call_option(call, "array");

    AUTO_JSON json_t *named = ids ? jobs_named(call, ids, listing.members.data) : NULL;
    if (ids && !strchr(ids, ',') && !has_recent(named, listing.row.now))
        die("Invalid job id specified");
    AUTO_SEARCH struct search search =
        ids ? search_among(named)
            : search_begin(call,
                           json_pack("{so}", "state", slurm_states_list(states | 1U << RUNNING)),
                           listing.members.data);
    for (json_t *job; (job = search_next(&search));)
        listing_add_job(&listing, job,
                        (states & 1U << job_slurm_state(job)) && job_filter_passes(&filter, job));

    listing_print_report(&listing, call);
    return EXIT_SUCCESS;
}

const struct tool tool_squeue = {
    "squeue", "[OPTIONS]", {{options, filter_options, common_options}}, squeue, variables, false,
};
