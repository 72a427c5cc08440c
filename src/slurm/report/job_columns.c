/* The columns of squeue and sacct. scontrol is made of squeue's. */
#include <math.h>

#include "base/account.h"
#include "base/text.h"
#include "cli/record.h"
#include "slurm/inside/supervisor.h"
#include "slurm/report/jobs.h"
#include "slurm/report/row.h"
#include "slurm/syntax/amounts.h"

#define CELL(name)                                                                                 \
    static double name(const struct row *row, const char *argument UNUSED, struct buffer *out)

double cell_constant(const struct row *row UNUSED, const char *argument, struct buffer *out)
{
    buffer_add_text(out, argument);
    return NAN;
}

static double add_number(struct buffer *out, int64_t number)
{
    buffer_printf(out, "%" PRId64, number);
    return (double)number;
}

/* Other users choose their jobs' names, and the reader's terminal must not obey those. */
static double add_escaped(struct buffer *out, const char *text)
{
    size_t plain = 0;

    while (text[plain] >= ' ' && text[plain] <= '~')
        plain++;
    buffer_add(out, text, plain);
    if (text[plain])
        text_escape(out, text + plain, strlen(text + plain));
    return NAN;
}

static double add_time(const struct row *row, double moment, struct buffer *out)
{
    if (moment > 0 && isfinite(moment))
        time_write(out, moment);
    else
        buffer_add_text(out, row->long_form ? "Unknown" : "N/A");
    return moment > 0 ? moment : INFINITY;
}

/* With the argument "raw" it is in seconds. */
static double add_span(const struct row *row, double seconds, const char *argument,
                       struct buffer *out)
{
    if (argument && isfinite(seconds))
        return add_number(out, (int64_t)seconds);
    time_span_write(out, seconds, row->long_form);
    return seconds;
}

static double elapsed_of(const struct row *row)
{
    double start = json_get_number(row->job, "started_at"),
           end = json_get_number(row->job, "finished_at");
    return start > 0 ? fmax(floor(end > 0 ? end : row->now) - floor(start), 0) : 0;
}

static double limit_of(const struct row *row)
{
    const json_t *own = json_get(row->job, "timeout");
    const json_t *limit =
        own ? own : json_get(status_pool(row->status, json_get_text(row->job, "pool")), "timeout");
    return limit ? json_number_value(limit) : INFINITY;
}

static int64_t cpus_of(const json_t *job)
{
    return (int64_t)fmax(ceil(json_get_number(job, "cpus")), 1);
}

static int64_t megabytes_of(const json_t *job)
{
    return (json_get_integer(job, "memory") + (1 << 20) - 1) >> 20;
}

static int64_t id_of(const char *user)
{
    id_t id;
    return account_find(user, false, &id) == 0 ? id : strtoll(user, NULL, 10);
}

CELL(text)
{
    return add_escaped(out, json_get_text(row->job, argument));
}

CELL(number)
{
    return add_number(out, json_get_integer(row->job, argument));
}

CELL(note)
{
    const char *found = job_note(row->job, argument);
    return add_escaped(out, found ? found : "");
}

CELL(note_or_null)
{
    const char *found = job_note(row->job, argument);
    return add_escaped(out, found ? found : "(null)");
}

CELL(note_or_one)
{
    const char *found = job_note(row->job, argument);
    return add_number(out, found ? strtoll(found, NULL, 10) : 1);
}

CELL(array_index)
{
    if (row->tasks)
        indexes_write(out, row->tasks);
    else if (job_array_index(row->job) < 0)
        buffer_add_text(out, "N/A");
    else
        add_number(out, job_array_index(row->job));
    return (double)job_array_index(row->job);
}

CELL(array_id)
{
    return add_number(out, job_array_id(row->job));
}

static double add_step(const struct row *row, double order, struct buffer *out)
{
    if (json_get(row->job, "step"))
        buffer_printf(out, ".%s", json_get_text(row->job, "step"));
    return order;
}

CELL(id)
{
    int64_t index = job_array_index(row->job);
    double array = add_number(out, job_array_id(row->job));

    if (index >= 0) {
        buffer_add_text(out, row->tasks ? "_[" : "_");
        array_index(row, NULL, out);
        buffer_add(out, "]", !!row->tasks);
    }
    return add_step(row, array + (double)(index + 1) / (ARRAY_INDEX_MAX + 2), out);
}

/*
 * In Slurm an array's own id stays with its waiting tasks and goes to the last, so clients take
 * that task's end for the array's. Here it is the first's, which is therefore shown by its name.
 */
CELL(raw_id)
{
    bool is_last = row->tasks || job_note(row->job, "array_last");

    if (!is_last && job_array_index(row->job) >= 0 && !job_note(row->job, "array_id"))
        return id(row, NULL, out);
    return add_step(
        row, add_number(out, is_last ? job_array_id(row->job) : json_get_integer(row->job, "id")),
        out);
}

CELL(name)
{
    AUTO_FREE char *typed = json_get(row->job, "name") ? NULL : record_raw_command(row->job);
    return add_escaped(out, typed ? typed : json_get_text(row->job, "name"));
}

CELL(command)
{
    const char *script = json_string_value(json_array_get(json_get(row->job, "argv"), 2));

    if (script && job_is_supervised(row->job, SUPERVISE_SCRIPT))
        return add_escaped(out, *script == '/' ? script : "(null)");
    AUTO_FREE char *typed = record_command(row->job);
    return cell_constant(row, typed, out);
}

CELL(uid)
{
    return add_number(out, id_of(json_get_text(row->job, "user")));
}

/* With an argument, its code. */
CELL(state)
{
    return cell_constant(row, slurm_state_name(job_slurm_state(row->job), argument), out);
}

CELL(state_and_canceller)
{
    bool by_other = strcmp(json_get_text(row->job, "act"), "cancelled") == 0;

    state(row, NULL, out);
    if (record_is(row->job, "cancelled"))
        buffer_printf(out, " by %" PRId64,
                      id_of(json_get_text(row->job, by_other ? "acted_by" : "user")));
    return NAN;
}

static const char *reason_to_wait(const struct row *row)
{
    const json_t *job = row->job;
    const char *limit = job_note(job, "array_limit");

    if (json_get_bool(job, "hold"))
        return strcmp(json_get_text(job, "act"), "held") == 0 ? "JobHeldAdmin" : "JobHeldUser";
    if (record_is(job, "waiting"))
        return json_get_number(job, "due_at") > row->now ? "BeginTime" : "Dependency";
    if (json_get(row->status, "drain"))
        return "ReqNodeNotAvail";
    if (json_get_bool(status_pool(row->status, json_get_text(job, "pool")), "paused"))
        return "PartitionDown";
    return limit && row->running_tasks >= strtoll(limit, NULL, 10) ? "JobArrayTaskLimit"
                                                                   : "Resources";
}

/* With an argument, only why it waits. */
CELL(reason)
{
    static const char *const reasons[REQUEUED + 1] = {[FAILED] = "NonZeroExitCode",
                                                      [TIMEOUT] = "TimeLimit",
                                                      [NODE_FAIL] = "NodeDown",
                                                      [OUT_OF_MEMORY] = "OutOfMemory"};
    enum slurm_state now = job_slurm_state(row->job);

    return cell_constant(row,
                         now == PENDING                   ? reason_to_wait(row)
                         : record_is(row->job, "skipped") ? "DependencyNeverSatisfied"
                         : reasons[now] && !argument      ? reasons[now]
                                                          : "None",
                         out);
}

/* The argument is for a job that has not started. */
CELL(node)
{
    return cell_constant(row, json_get(row->job, "started_at") ? node_name() : argument, out);
}

CELL(node_or_reason)
{
    enum slurm_state now = job_slurm_state(row->job);

    if (now != PENDING && now != FAILED && now != TIMEOUT && now != OUT_OF_MEMORY)
        return node(row, "", out);
    buffer_add_text(out, "(");
    reason(row, NULL, out);
    return cell_constant(row, ")", out);
}

CELL(moment)
{
    return add_time(row, json_get_number(row->job, argument), out);
}

CELL(eligible)
{
    double due = json_get_number(row->job, "due_at"),
           submitted = json_get_number(row->job, "submitted_at");
    return add_time(row, due > 0 ? due : record_is(row->job, "waiting") ? 0 : submitted, out);
}

CELL(start_or_forecast)
{
    return moment(row, json_get(row->job, "started_at") ? "started_at" : "due_at", out);
}

CELL(end_or_forecast)
{
    double start = json_get_number(row->job, "started_at"),
           end = json_get_number(row->job, "finished_at");
    return add_time(row, end > 0 ? end : start > 0 ? start + limit_of(row) : 0, out);
}

CELL(elapsed)
{
    return add_span(row, elapsed_of(row), argument, out);
}

CELL(limit)
{
    return add_span(row, argument ? ceil(limit_of(row) / 60) : limit_of(row), argument, out);
}

CELL(time_left)
{
    return add_span(row, fmax(limit_of(row) - elapsed_of(row), 0), argument, out);
}

CELL(waited)
{
    double start = json_get_number(row->job, "started_at"),
           end = json_get_number(row->job, "finished_at");
    return add_span(row,
                    (start > 0 ? start
                     : end > 0 ? end
                               : row->now) -
                        json_get_number(row->job, "submitted_at"),
                    argument, out);
}

CELL(reserved_cpu_time)
{
    return add_span(row, elapsed_of(row) * (double)cpus_of(row->job), argument, out);
}

/* Of the member, or without one of both. Below an hour it has milliseconds. */
CELL(used_cpu_time)
{
    double used =
        argument ? json_get_number(row->job, argument)
                 : json_get_number(row->job, "cpu_user") + json_get_number(row->job, "cpu_system");
    int64_t ms = (int64_t)(used * 1000);

    if (ms == 0 || used >= 3600)
        return add_span(row, used, NULL, out);
    buffer_printf(out, "%02d:%02d.%03d", (int)(ms / 60000), (int)(ms / 1000 % 60),
                  (int)(ms % 1000));
    return used;
}

CELL(cpus)
{
    return add_number(out, cpus_of(row->job));
}

static void add_in_unit(struct buffer *out, int64_t bytes, char unit)
{
    double amount = ldexp((double)bytes, -10 * (int)(strchr(SIZE_UNITS, unit) - SIZE_UNITS + 1));
    buffer_printf(out, "%.*f%c", amount == floor(amount) ? 0 : 2, amount, unit);
}

CELL(memory)
{
    if (row->unit && megabytes_of(row->job) > 0)
        add_in_unit(out, megabytes_of(row->job) << 20, row->unit);
    else
        megabytes_write(out, megabytes_of(row->job));
    return (double)megabytes_of(row->job);
}

CELL(peak)
{
    int64_t bytes =
        MAX(json_get_integer(row->job, "max_rss"), json_get_integer(row->job, "peak_memory"));

    if (bytes > 0)
        add_in_unit(out, bytes >> 10 << 10, (char)(row->unit ? row->unit : 'K'));
    return (double)bytes;
}

CELL(gres)
{
    double gpus = json_get_number(row->job, "gpus");

    if (gpus > 0)
        buffer_printf(out, "gres:gpu:%g", gpus);
    else
        buffer_add_text(out, "N/A");
    return gpus;
}

CELL(resources)
{
    buffer_printf(out, "cpu=%" PRId64, cpus_of(row->job));
    if (json_get_number(row->job, "gpus") > 0)
        buffer_printf(out, ",gres/gpu=%g", json_get_number(row->job, "gpus"));
    if (megabytes_of(row->job) > 0) {
        buffer_add_text(out, ",mem=");
        memory(row, NULL, out);
    }
    return cell_constant(row, ",node=1", out);
}

CELL(granted)
{
    return json_get(row->job, "started_at") ? resources(row, NULL, out) : NAN;
}

/* Slurm's record of a job that it ended has no signal, and one for running out of memory. */
CELL(exit_code)
{
    enum slurm_state now = job_slurm_state(row->job);
    int64_t signal = now == OUT_OF_MEMORY         ? 125
                     : now == FAILED || !argument ? json_get_integer(row->job, "signal")
                                                  : 0;
    int64_t code =
        signal || (argument && now != FAILED) ? 0 : json_get_integer(row->job, "exit_code");

    buffer_printf(out, "%" PRId64 ":%" PRId64, code, signal);
    return (double)code;
}

CELL(restarts)
{
    return add_number(out, json_get_integer(row->job, "attempt") - 1);
}

CELL(may_requeue)
{
    return add_number(out, !job_note(row->job, "no-requeue"));
}

CELL(niceness)
{
    return add_number(out, -json_get_integer(row->job, "priority"));
}

/* In Slurm a held job has 0, and every other more. */
CELL(priority)
{
    return add_number(out, json_get_bool(row->job, "hold")
                               ? 0
                               : 1000000001 + json_get_integer(row->job, "priority"));
}

CELL(path)
{
    const char *own = json_get_text(row->job, argument);
    AUTO_BUFFER struct buffer whole = {0};
    const char *at = *own ? own : json_get_text(row->job, "stdout_path");

    if (*at && *at != '/')
        buffer_printf(&whole, "%s/", json_get_text(row->job, "cwd"));
    for (; *at; at++) {
        int code = *at == '%' && at[1] && strchr("jx%", at[1]) ? *++at : 0;
        if (code == 'x' && json_get(row->job, "name"))
            buffer_add_text(&whole, json_get_text(row->job, "name"));
        else if (code == 'x' || code == 'j')
            number(row, "id", &whole);
        else
            buffer_add(&whole, at, 1);
    }
    return add_escaped(out, buffer_text(&whole));
}

#define QUEUE(letter, name, heading, write, argument, members)                                     \
    {                                                                                              \
        letter, 0, name, heading, write, argument, members                                         \
    }

/* clang-format off */
const struct column queue_columns[] = {
    QUEUE('a', "Account",       "ACCOUNT",          note_or_null,      "account",       NULL),
    QUEUE('F', "ArrayJobID",    "ARRAY_JOB_ID",     array_id,          NULL,            NULL),
    QUEUE('K', "ArrayTaskID",   "ARRAY_TASK_ID",    array_index,       NULL,            NULL),
    QUEUE('B', "BatchHost",     "EXEC_HOST",        node,              "n/a",           NULL),
    QUEUE(0,   "Cluster",       "CLUSTER",          cell_constant,     CLUSTER_NAME,    NULL),
    QUEUE('o', "Command",       "COMMAND",          command,           NULL,            "argv command payload"),
    QUEUE('k', "Comment",       "COMMENT",          note_or_null,      "comment",       NULL),
    QUEUE(0,   "cpus-per-task", "CPUS_PER_TASK",    note_or_one,       "cpus-per-task", NULL),
    QUEUE('E', "Dependency",    "DEPENDENCY",       note_or_null,      "dependency",    NULL),
    QUEUE(0,   "EligibleTime",  "ELIGIBLE_TIME",    eligible,          NULL,            "due_at submitted_at"),
    QUEUE('e', "EndTime",       "END_TIME",         end_or_forecast,   NULL,            "timeout"),
    QUEUE(0,   "exit_code",     "EXIT_CODE",        exit_code,         NULL,            "exit_code signal"),
    QUEUE('f', "Feature",       "FEATURES",         cell_constant,     "(null)",        NULL),
    QUEUE(0,   "Gres",          "TRES_PER_NODE",    gres,              NULL,            "gpus"),
    QUEUE('i', "JobArrayID",    "JOBID",            id,                NULL,            NULL),
    QUEUE('A', "JobID",         "JOBID",            number,            "id",            NULL),
    QUEUE('c', "MinCPUs",       "MIN_CPUS",         note_or_one,       "cpus-per-task", NULL),
    QUEUE('m', "MinMemory",     "MIN_MEMORY",       memory,            NULL,            "memory"),
    QUEUE('d', "MinTmpDisk",    "MIN_TMP_DISK",     cell_constant,     "0",             NULL),
    QUEUE('j', "Name",          "NAME",             name,              NULL,            "argv command payload"),
    QUEUE('y', "Nice",          "NICE",             niceness,          NULL,            "priority"),
    QUEUE('N', "NodeList",      "NODELIST",         node,              "",              NULL),
    QUEUE('C', "NumCPUs",       "CPUS",             cpus,              NULL,            "cpus"),
    QUEUE('D', "NumNodes",      "NODES",            cell_constant,     "1",             NULL),
    QUEUE(0,   "NumTasks",      "TASKS",            note_or_one,       "ntasks",        NULL),
    QUEUE('P', "Partition",     "PARTITION",        text,              "pool",          NULL),
    QUEUE(0,   "PendingTime",   "PENDING_TIME",     waited,            "raw",           "submitted_at"),
    QUEUE('p', "Priority",      "PRIORITY",         priority,          NULL,            "priority"),
    QUEUE('Q', "PriorityLong",  "PRIORITY",         priority,          NULL,            "priority"),
    QUEUE('q', "QOS",           "QOS",              note_or_null,      "qos",           NULL),
    QUEUE('r', "Reason",        "REASON",           reason,            NULL,            "act due_at"),
    QUEUE('R', "ReasonList",    "NODELIST(REASON)", node_or_reason,    NULL,            "act due_at"),
    QUEUE('n', "ReqNodes",      "REQ_NODES",        cell_constant,     "",              NULL),
    QUEUE(0,   "Requeue",       "REQUEUE",          may_requeue,       NULL,            NULL),
    QUEUE('v', "Reservation",   "RESERVATION",      cell_constant,     "(null)",        NULL),
    QUEUE(0,   "RestartCnt",    "RESTART_COUNT",    restarts,          NULL,            NULL),
    QUEUE('Y', "SchedNodes",    "SCHEDNODES",       cell_constant,     "(null)",        NULL),
    QUEUE('S', "StartTime",     "START_TIME",       start_or_forecast, NULL,            "due_at"),
    QUEUE('T', "State",         "STATE",            state,             NULL,            NULL),
    QUEUE('t', "StateCompact",  "ST",               state,             "code",          NULL),
    QUEUE(0,   "StdErr",        "STDERR",           path,              "stderr_path",   "cwd stdout_path stderr_path"),
    QUEUE(0,   "StdOut",        "STDOUT",           path,              "stdout_path",   "cwd stdout_path stderr_path"),
    QUEUE('V', "SubmitTime",    "SUBMIT_TIME",      moment,            "submitted_at",  "submitted_at"),
    QUEUE('L', "TimeLeft",      "TIME_LEFT",        time_left,         NULL,            "timeout"),
    QUEUE('l', "TimeLimit",     "TIME_LIMIT",       limit,             NULL,            "timeout"),
    QUEUE('M', "TimeUsed",      "TIME",             elapsed,           NULL,            NULL),
    QUEUE(0,   "tres-alloc",    "TRES_ALLOC",       resources,         NULL,            "cpus gpus memory"),
    QUEUE('b', "tres-per-node", "TRES_PER_NODE",    gres,              NULL,            "gpus"),
    QUEUE('U', "UserID",        "UID",              uid,               NULL,            NULL),
    QUEUE('u', "UserName",      "USER",             text,              "user",          NULL),
    QUEUE('Z', "WorkDir",       "WORK_DIR",         text,              "cwd",           "cwd"),
    {.argument = "AccrueTime admin_comment AllocNodes AllocSID BatchFlag BoardsPerNode BurstBuffer BurstBufferState "
                 "ClusterFeature Container Contiguous Cores CoreSpec CPUFreq cpus-per-tres Deadline DelayBoot DerivedEC "
                 "GroupID GroupName HetJobID HetJobIDSet HetJobOffset LastSchedEval Licenses MaxCPUs MaxNodes MCSLabel "
                 "mem-per-tres MinTime Network NTPerBoard NTPerCore NTPerNode NTPerSocket Origin OriginRaw OverSubscribe "
                 "Prefer PreemptTime Profile Reboot ReqSwitch ResizeTime SCT SiblingsActive SiblingsViable Sockets SPerBoard "
                 "STDIN system_comment Threads tres-bind tres-freq tres-per-job tres-per-socket tres-per-task Wait4Switch WCKey",
     .members = "gGhHIJOswWxXz"},
};

#define ACCOUNTING(name, width, write, argument, members) {0, width, name, name, write, argument, members}

/* A shortened name is the first that starts so. */
const struct column accounting_columns[] = {
    ACCOUNTING("Account",       10, note,                "account",       NULL),
    ACCOUNTING("AllocCPUS",     10, cpus,                NULL,            "cpus"),
    ACCOUNTING("AllocNodes",    10, cell_constant,       "1",             NULL),
    ACCOUNTING("AllocTRES",     10, granted,             NULL,            "cpus gpus memory"),
    ACCOUNTING("AveCPU",        10, cell_constant,       "",              NULL),
    ACCOUNTING("AveDiskRead",   14, cell_constant,       "",              NULL),
    ACCOUNTING("AveDiskWrite",  14, cell_constant,       "",              NULL),
    ACCOUNTING("AveRSS",        10, cell_constant,       "",              NULL),
    ACCOUNTING("AveVMSize",     10, cell_constant,       "",              NULL),
    ACCOUNTING("Cluster",       10, cell_constant,       CLUSTER_NAME,    NULL),
    ACCOUNTING("Comment",       14, note,                "comment",       NULL),
    ACCOUNTING("CPUTime",       10, reserved_cpu_time,   NULL,            "cpus"),
    ACCOUNTING("CPUTimeRAW",    10, reserved_cpu_time,   "raw",           "cpus"),
    ACCOUNTING("Elapsed",       10, elapsed,             NULL,            NULL),
    ACCOUNTING("ElapsedRaw",    10, elapsed,             "raw",           NULL),
    ACCOUNTING("Eligible",      19, eligible,            NULL,            "due_at submitted_at"),
    ACCOUNTING("End",           19, moment,              "finished_at",   NULL),
    ACCOUNTING("ExitCode",       8, exit_code,           "final",         "exit_code signal"),
    ACCOUNTING("JobID",        -12, id,                  NULL,            NULL),
    ACCOUNTING("JobIDRaw",     -12, raw_id,              NULL,             NULL),
    ACCOUNTING("JobName",       10, name,                NULL,            "argv command payload"),
    ACCOUNTING("MaxDiskRead",   12, cell_constant,       "",              NULL),
    ACCOUNTING("MaxDiskWrite",  14, cell_constant,       "",              NULL),
    ACCOUNTING("MaxRSS",        10, peak,                NULL,            "max_rss peak_memory"),
    ACCOUNTING("MaxVMSize",     10, cell_constant,       "",              NULL),
    ACCOUNTING("NCPUS",         10, cpus,                NULL,            "cpus"),
    ACCOUNTING("NNodes",         8, cell_constant,       "1",             NULL),
    ACCOUNTING("NodeList",      15, node,                "None assigned", NULL),
    ACCOUNTING("NTasks",         8, note_or_one,         "ntasks",        NULL),
    ACCOUNTING("Partition",     10, text,                "pool",          NULL),
    ACCOUNTING("Priority",      10, priority,            NULL,            "priority"),
    ACCOUNTING("QOS",           10, note,                "qos",           NULL),
    ACCOUNTING("Reason",        22, reason,              "waiting",       "act due_at"),
    ACCOUNTING("ReqCPUS",        8, cpus,                NULL,            "cpus"),
    ACCOUNTING("ReqMem",        10, memory,              NULL,            "memory"),
    ACCOUNTING("ReqNodes",       8, cell_constant,       "1",             NULL),
    ACCOUNTING("ReqTRES",       10, resources,           NULL,            "cpus gpus memory"),
    ACCOUNTING("Reserved",      10, waited,              NULL,            "submitted_at"),
    ACCOUNTING("Planned",       10, waited,              NULL,            "submitted_at"),
    ACCOUNTING("Start",         19, moment,              "started_at",    NULL),
    ACCOUNTING("State",         10, state_and_canceller, NULL,            "act acted_by"),
    ACCOUNTING("Submit",        19, moment,              "submitted_at",  "submitted_at"),
    ACCOUNTING("SystemCPU",     10, used_cpu_time,       "cpu_system",    "cpu_user cpu_system"),
    ACCOUNTING("Timelimit",     10, limit,               NULL,            "timeout"),
    ACCOUNTING("TimelimitRaw",  10, limit,               "raw",           "timeout"),
    ACCOUNTING("TotalCPU",      10, used_cpu_time,       NULL,            "cpu_user cpu_system"),
    ACCOUNTING("UID",            6, uid,                 NULL,            NULL),
    ACCOUNTING("User",           9, text,                "user",          NULL),
    ACCOUNTING("UserCPU",       10, used_cpu_time,       "cpu_user",      "cpu_user cpu_system"),
    ACCOUNTING("WorkDir",       20, text,                "cwd",           "cwd"),
    {.argument = "AdminComment AssocID AveCPUFreq AvePages BlockID Constraints ConsumedEnergy ConsumedEnergyRaw Container "
                 "DBIndex DerivedExitCode Extra FailedNode Flags GID Group Layout Licenses MaxDiskReadNode MaxDiskReadTask "
                 "MaxDiskWriteNode MaxDiskWriteTask MaxPages MaxPagesNode MaxPagesTask MaxRSSNode MaxRSSTask MaxVMSizeNode "
                 "MaxVMSizeTask McsLabel MinCPU MinCPUNode MinCPUTask PlannedCPU PlannedCPURAW QOSRAW ReqCPUFreq ReqCPUFreqGov "
                 "ReqCPUFreqMax ReqCPUFreqMin Reservation ReservationId ResvCPU ResvCPURAW SubmitLine Suspended SystemComment "
                 "TRESUsageInAve TRESUsageInMax TRESUsageInMaxNode TRESUsageInMaxTask TRESUsageInMin TRESUsageInMinNode "
                 "TRESUsageInMinTask TRESUsageInTot TRESUsageOutAve TRESUsageOutMax TRESUsageOutMaxNode TRESUsageOutMaxTask "
                 "TRESUsageOutMin TRESUsageOutMinNode TRESUsageOutMinTask TRESUsageOutTot WCKey WCKeyID RawShares NormShares "
                 "RawUsage NormUsage EffectvUsage FairShare LevelFS"},
};
/* clang-format on */
