/* srun: inside a job it starts tasks. Outside, it has `tpool run` make a job that runs it again. */
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/paths.h"
#include "slurm/inside/step.h"
#include "slurm/inside/supervisor.h"
#include "slurm/submit/dependency.h"
#include "slurm/submit/job_options.h"
#include "slurm/submit/mail.h"
#include "slurm/submit/request.h"
#include "slurm/submit/resources.h"
#include "slurm/variables.h"

static const struct slurm_option options[] = {
    WORKS("kill-on-bad-exit", 'K', MAYBE_VALUE, "end all tasks when one fails"),
    WORKS("label", 'l', NO_VALUE, "put its task's number before each line"),
    WORKS("mpi", 0, ONE_VALUE, "none; for several ranks, use mpirun"),
    WORKS("pty", 0, NO_VALUE, "give the job a terminal"),
    WORKS("unbuffered", 'u', NO_VALUE, "pass on output as it comes, which srun always does"),
    IGNORED("accel-bind", 0, ONE_VALUE),
    IGNORED("cpu-bind cpu_bind", 0, ONE_VALUE),
    IGNORED("disable-status", 'X', NO_VALUE),
    IGNORED("exact", 0, NO_VALUE),
    IGNORED("overlap", 0, NO_VALUE),
    IGNORED("preserve-env", 'E', NO_VALUE),
    IGNORED("quit-on-interrupt", 0, NO_VALUE),
    IGNORED("relative", 'r', ONE_VALUE),
    IGNORED("resv-ports", 0, MAYBE_VALUE),
    IGNORED("slurmd-debug", 0, ONE_VALUE),
    IGNORED("wait", 'W', ONE_VALUE),
    IGNORED("x11", 0, MAYBE_VALUE),
    REFUSED("immediate", 'I', MAYBE_VALUE, "a waiting job cannot be given up at a time"),
    REFUSED("jobid", 0, ONE_VALUE, "a step can be started only from inside its job"),
    REFUSED("multi-prog", 0, NO_VALUE, "choose the program by $SLURM_PROCID in a script"),
    REFUSED("prolog epilog task-prolog task-epilog", 0, ONE_VALUE,
            "run that from the command itself"),
    {0},
};

/* Inside a job, some of these are the job's own. */
static const struct option_variable variables[] = {
    {"SLURM_ACCOUNT", "account"},
    {"SLURM_GRES", "gres"},
    {"SLURM_KILL_BAD_EXIT", "kill-on-bad-exit"},
    {"SLURM_LABELIO", "label"},
    {"SLURM_OPEN_MODE", "open-mode"},
    {"SLURM_PARTITION", "partition"},
    {"SLURM_QOS", "qos"},
    {"SLURM_TIMELIMIT", "time"},
    {"SRUN_CPUS_PER_TASK", "cpus-per-task"},
    {0},
};

static int run_as_job(struct call *call)
{
    /* The job needs all variables, to choose its tasks' from. */
    json_object_del(call->options, "export");

    AUTO_JSON json_t *request = request_from_options(call, basename(call->words[0]));
    AUTO_DEPENDENCY struct dependency dependency = dependency_read(call, &(struct indexes){0});
    AUTO_FREE char *supervisor = helper_path(SLURM_PROGRAM);
    AUTO_BUFFER struct buffer words = {0};

    if (dependency.singleton)
        dependency_add_namesakes(call, &dependency, json_get_text(request, "name"), INT64_MAX);
    json_object_update(request, dependency.fields);
    /* The step enters that directory, which may be relative to this one. */
    json_object_del(request, "cwd");
    mail_add(call, request, NULL);
    buffer_add_string(&words, supervisor);
    buffer_add_string(&words, SUPERVISE_SRUN);
    int count = 2;
    for (char **word = call->argv + 1; *word; word++, count++)
        buffer_add_string(&words, *word);
    call_note_ignored(call);

    AUTO_FREE char **pointers = buffer_strings(&words);
    struct own_options own = {.socket = call_client(call)->path, .pty = call_option(call, "pty")};
    return command_run.run(&(struct invocation){call->invocation.command, request, own, pointers,
                                                .word_count = count, .argv = call->argv});
}

/* A launcher's srun is meant to reach a cluster. This one would run the job here, outside the
 * budget. */
static void refuse_to_launch(struct call *call)
{
    const char *pool = getenv("TPOOL_POOL");

    if (pool && json_get_bool(status_pool(call_status(call), pool), "launcher"))
        die("this is tpoold's own srun, which cannot serve pool %s, because that has a launcher; give the full path of Slurm's srun",
            pool);
}

/* A step reserves nothing, so its tasks would quietly run without the GPUs. A job of `tpool` that
 * names no number sees them all. */
static void check_gpus(struct call *call)
{
    const char *given = getenv("TPOOL_GPUS");
    double held = given ? ceil(strtod(given, NULL)) : INFINITY;
    int64_t asked = resources_least_gpus(call);

    if ((double)asked > held)
        die("the step asks for more GPUs (%" PRId64
            ") than its job has (%g); ask for them when you submit the job",
            asked, held);
}

static int srun(struct call *call)
{
    AUTO_JSON json_t *environment = call_variables(call);
    int64_t job = variable_number("TPOOL_JOB_ID", 0);

    job_options_add_weaker(call, environment);
    if (!call->words[0])
        die("no command is given to execute");
    step_check(call);
    if (!job || variable_number(OWN_JOB, 0) != job)
        refuse_to_launch(call);
    if (!job)
        return run_as_job(call);
    if (variable_number(OWN_JOB, 0) != job) {
        variables_forget_job();
        variables_export_job();
    }
    if (variable_number(OWN_SRUN, 0) != getpid())
        check_gpus(call);
    return step_run(call);
}

const struct tool tool_srun = {
    "srun", "[OPTIONS] COMMAND [ARG...]", {{options, job_options, common_options}}, srun, variables,
    true,
};
