#include <ctype.h>
#include <math.h>
#include <unistd.h>

#include "slurm/inside/supervisor.h"
#include "slurm/report/filter.h"
#include "slurm/report/jobs.h"
#include "slurm/report/listing.h"
#include "slurm/syntax/amounts.h"
#include "slurm/variables.h"

static const struct slurm_option options[] = {
    WORKS("allocations", 'X', NO_VALUE, "no lines for steps"),
    WORKS("allusers", 'a', NO_VALUE, "every user's jobs that you may see"),
    WORKS("array", 0, NO_VALUE, "a line for each waiting task of an array"),
    WORKS("brief", 'b', NO_VALUE, "only JobID, State and ExitCode"),
    WORKS("delimiter", 0, ONE_VALUE, "instead of |"),
    WORKS("duplicates", 'D', NO_VALUE, "a line for each earlier attempt too"),
    WORKS("endtime", 'E', ONE_VALUE, "only jobs from before this time"),
    WORKS("format fields", 'o', LIST_VALUE, "the columns, as in JobID,State%20"),
    WORKS("help", 'h', NO_VALUE, "show this"),
    WORKS("helpformat", 'e', NO_VALUE, "list the fields"),
    WORKS("jobs", 'j', LIST_VALUE, "only these jobs"),
    WORKS("long", 'l', NO_VALUE, "more columns"),
    WORKS("nodelist nodes", 'N', LIST_VALUE, "only jobs that ran on these hosts"),
    WORKS("noconvert", 0, NO_VALUE, "sizes in megabytes"),
    WORKS("noheader", 'n', NO_VALUE, "leave out the headings"),
    WORKS("parsable", 'p', NO_VALUE, "a | after each cell"),
    WORKS("parsable2", 'P', NO_VALUE, "a | between the cells"),
    WORKS("partition partitions", 'r', LIST_VALUE, "only jobs in these pools"),
    WORKS("starttime", 'S', ONE_VALUE, "only jobs from after this time; by default, today's"),
    WORKS("state", 's', LIST_VALUE, "only jobs that were in these states then"),
    WORKS("units", 0, ONE_VALUE, "sizes in K, M, G, T or P"),
    IGNORED("allclusters", 'L', NO_VALUE),
    IGNORED("federation", 0, NO_VALUE),
    IGNORED("local", 0, NO_VALUE),
    REFUSED("batch-script env-vars", 'B', NO_VALUE, "use scontrol write batch_script"),
    REFUSED("json yaml", 0, MAYBE_VALUE, "use tpool list --json"),
    REFUSED("truncate", 'T', NO_VALUE, "use tpool usage --since --until"),
    {0},
};

struct period {
    double start, end;
    bool by_state;
    unsigned states;
};

static double time_of(const struct call *call, const char *option, double otherwise)
{
    const char *text = call_option(call, option);

    if (text && time_parse(text, time(NULL), true, &otherwise) < 0)
        die("Invalid time specification in --%s: %s", option, text);
    return otherwise;
}

/* The defaults are those of Slurm's manual. */
static struct period read_period(const struct call *call)
{
    const char *states = call_option(call, "state");
    bool by_ids = call_option(call, "jobs");
    double now = (double)time(NULL), midnight = 0;
    struct period period = {.by_state = states, .states = slurm_states_parse(states)};

    time_parse("today", time(NULL), true, &midnight);
    period.start = time_of(call, "starttime", by_ids ? 0 : states ? now : midnight);
    period.end = time_of(call, "endtime",
                         states && call_option(call, "starttime") ? period.start : INFINITY);
    if (period.start > period.end)
        die("the start time is after the end time");
    return period;
}

static bool overlaps(const struct period *period, double from, double to)
{
    return floor(from) <= period->end && to >= period->start && isfinite(from);
}

static double time_in(const json_t *job, const char *member)
{
    return json_get(job, member) ? json_get_number(job, member) : INFINITY;
}

static bool falls_in(const struct period *period, const json_t *job)
{
    double submitted = time_in(job, "submitted_at"), start = time_in(job, "started_at"),
           end = time_in(job, "finished_at");

    if (!period->by_state)
        return overlaps(period, submitted, end);
    return ((period->states & 1U << PENDING) && overlaps(period, submitted, fmin(start, end))) ||
           ((period->states & 1U << RUNNING) && overlaps(period, start, end)) ||
           ((period->states & 1U << job_slurm_state(job)) && overlaps(period, end, end));
}

static struct listing choose_listing(struct call *call)
{
    const char *format = call_option(call, "format"), *delimiter = call_option(call, "delimiter");

    if (!format && call_option(call, "brief"))
        format = "JobID,State,ExitCode";
    if (!format && call_option(call, "long"))
        format =
            "JobID,JobIDRaw,JobName,Partition,MaxRSS,NTasks,AllocCPUS,Elapsed,State,ExitCode,ReqMem,ReqTRES,AllocTRES";
    if (!format && !(format = getenv("SACCT_FORMAT")))
        format = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";

    struct listing listing =
        listing_new(call, accounting_columns, FORMAT_ACCOUNTING, format, "JobID");
    const char *unit = call_option(call, "units");
    listing.row.unit = (char)(unit                             ? toupper((unsigned char)*unit)
                              : call_option(call, "noconvert") ? 'M'
                                                               : 0);
    if (unit && (!*unit || !strchr(SIZE_UNITS, listing.row.unit)))
        die("--units must be K, M, G, T or P, not \"%s\"", unit);
    listing.row.long_form = true;
    listing.groups_tasks = !call_option(call, "array");
    if (call_option(call, "parsable") || call_option(call, "parsable2"))
        format_delimit(&listing.format, delimiter ? delimiter : "|",
                       !call_option(call, "parsable2"));
    return listing;
}

static void add_earlier_attempts(struct listing *listing, json_t *job, const struct period *period)
{
    size_t i;
    json_t *attempt;

    json_array_foreach(json_get(job, "attempts"), i, attempt) {
        AUTO_JSON json_t *then = json_copy(job);
        json_object_update(then, attempt);
        if (job_slurm_state(then) == CANCELLED)
            json_object_set_new(then, "state", json_string("requeued"));
        listing_add_job(listing, then, falls_in(period, then));
    }
}

/* A step has its job's record, with what is its own. Takes that. */
static void add_step(struct listing *listing, json_t *job, const char *name, json_t *own)
{
    static const char *const of_job_alone[] = {"user", "pool"};
    AUTO_JSON json_t *step = json_copy(job);
    json_t *notes = json_get(job, "columns") ? json_copy(json_get(job, "columns")) : json_object();

    for (size_t i = 0; i < ARRAY_SIZE(of_job_alone); i++)
        json_object_del(step, of_job_alone[i]);
    variable_put(notes, "ntasks", "%" PRId64, MAX(json_get_integer(own, "ntasks"), 1));
    json_object_update_new(step, json_pack("{ssso}", "step", name, "columns", notes));
    json_object_update_new(step, own);
    listing_add_job(listing, step, true);
}

/* One that never told of its end went with its job, or was killed. */
static json_t *own_of_step(const json_t *job, json_t *record)
{
    int64_t status = json_get_integer(record, "status"),
            signal = json_get_integer(record, "signal");
    bool has_ended = json_get(record, "finished_at");
    json_t *own =
        json_pack("{sssIsIsnsnsnsnsb}", "state",
                  has_ended && !signal                        ? (status ? "failed" : "succeeded")
                  : has_ended || json_get(job, "finished_at") ? "skipped"
                                                              : "running",
                  "exit_code", (json_int_t)(signal ? 0 : status), "signal", (json_int_t)signal,
                  "max_rss", "peak_memory", "cpu_user", "cpu_system", "out_of_memory", false);

    json_object_update(own, record);
    return own;
}

/* As in Slurm, the job's own line is there in any case. */
static bool is_step_named(const struct call *call, const char *name)
{
    AUTO_BUFFER struct buffer items = {0};
    bool is_named = !call_option(call, "jobs");

    list_split(call_option(call, "jobs"), ",", &items);
    FOR_EACH_STRING(item, &items)
        is_named |= !strchr(item, '.') || strcmp(strchr(item, '.') + 1, name) == 0;
    return is_named;
}

static void add_job_and_steps(const struct call *call, struct listing *listing, json_t *job)
{
    AUTO_JSON json_t *alone = json_copy(job);
    const char *number;
    json_t *record;

    json_object_del(alone, "max_rss");
    json_object_del(alone, "peak_memory");
    listing_add_job(listing, alone, true);
    if (job_is_supervised(job, SUPERVISE_SCRIPT) && is_step_named(call, "batch"))
        add_step(listing, job, "batch", json_pack("{ss}", "name", "batch"));
    json_object_foreach(json_get(job, "steps"), number, record)
        if (is_step_named(call, number))
            add_step(listing, job, number, own_of_step(job, record));
}

/* A step's id stands for its whole job. */
static json_t *find_named(struct call *call, const char *members)
{
    AUTO_BUFFER struct buffer items = {0};
    AUTO_BUFFER struct buffer ids = {0};

    list_split(call_option(call, "jobs"), ",", &items);
    FOR_EACH_STRING(item, &items)
        buffer_printf(&ids, "%.*s,", (int)strcspn(item, "."), item);
    return jobs_named(call, ids.data, members);
}

static int sacct(struct call *call)
{
    if (call->words[0])
        die("unexpected argument \"%s\"; job ids follow -j", call->words[0]);
    if (call_option(call, "helpformat")) {
        for (const struct column *column = accounting_columns; column->heading; column++)
            puts(column->name);
        return EXIT_SUCCESS;
    }

    struct period period = read_period(call);
    AUTO_FILTER struct job_filter filter = job_filter_read(call);
    AUTO_LISTING struct listing listing = choose_listing(call);
    bool duplicates = call_option(call, "duplicates");
    buffer_add_text(&listing.members, duplicates ? " submitted_at attempts" : " submitted_at");
    bool has_steps = !call_option(call, "allocations");
    buffer_add_text(&listing.members, has_steps ? " argv steps" : "");
    const char *members = listing.members.data;
    bool only_own = !filter.users && !call_option(call, "allusers") && geteuid() != 0;
    AUTO_JSON json_t *named = call_option(call, "jobs") ? find_named(call, members) : NULL;
    AUTO_SEARCH struct search search =
        named ? search_among(named)
              : search_begin(call, json_pack("{sb}", "all", only_own), members);

    for (json_t *job; (job = search_next(&search));) {
        bool passes = job_filter_passes(&filter, job);
        if (passes && duplicates)
            add_earlier_attempts(&listing, job, &period);
        passes = passes && falls_in(&period, job);
        if (passes && has_steps && json_get(job, "started_at") && job_is_supervised(job, NULL))
            add_job_and_steps(call, &listing, job);
        else
            listing_add_job(&listing, job, passes);
    }
    if (!call_option(call, "noheader"))
        listing_print_headings(&listing,
                               !call_option(call, "parsable") && !call_option(call, "parsable2"));
    listing_print(&listing);
    return EXIT_SUCCESS;
}

const struct tool tool_sacct = {
    "sacct", "[OPTIONS]", {{options, filter_options, common_options}}, sacct, NULL, false,
};
