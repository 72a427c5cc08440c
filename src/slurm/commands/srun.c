/* srun: inside a job it starts tasks. Outside, it has `tpool run` make a job that runs it again.
 * And salloc, whose job runs a command. */
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/paths.h"
#include <signal.h>
#include <sys/prctl.h>

#include "base/descriptors.h"
#include "base/given.h"
#include "base/process.h"
#include "slurm/inside/directory.h"
#include "slurm/inside/step.h"
#include "slurm/inside/supervisor.h"
#include "slurm/submit/dependency.h"
#include "slurm/submit/job_options.h"
#include "slurm/submit/mail.h"
#include "slurm/submit/request.h"
#include "slurm/submit/resources.h"
#include "slurm/variables.h"

#define HANGUP_GRACE 5

static const struct slurm_option options[] = {
    WORKS("exact", 0, NO_VALUE, "a task has one thread for each CPU that it asks for"),
    WORKS("jobid", 0, ONE_VALUE, "start the step in this running job of yours"),
    WORKS("kill-on-bad-exit", 'K', MAYBE_VALUE, "end all tasks when one fails"),
    WORKS("label", 'l', NO_VALUE, "put its task's number before each line"),
    WORKS("mpi", 0, ONE_VALUE, "the tasks are MPI ranks, unless it is none"),
    WORKS("overlap", 0, NO_VALUE, "do not wait for what other steps hold"),
    WORKS("wait", 'W', ONE_VALUE, "end all tasks so many seconds after the first has ended"),
    WORKS("pty", 0, NO_VALUE, "give the job a terminal"),
    WORKS("unbuffered", 'u', NO_VALUE, "pass on output as it comes, which srun always does"),
    IGNORED("accel-bind", 0, ONE_VALUE),
    IGNORED("cpu-bind cpu_bind", 0, ONE_VALUE),
    IGNORED("disable-status", 'X', NO_VALUE),
    IGNORED("preserve-env", 'E', NO_VALUE),
    IGNORED("quit-on-interrupt", 0, NO_VALUE),
    IGNORED("relative", 'r', ONE_VALUE),
    IGNORED("slurmd-debug", 0, ONE_VALUE),
    IGNORED("threads", 'T', ONE_VALUE),
    IGNORED("wait-for-children", 0, NO_VALUE),
    IGNORED("x11", 0, MAYBE_VALUE),
    REFUSED("immediate", 'I', MAYBE_VALUE, "a waiting job cannot be given up at a time"),
    REFUSED("external-launcher", 0, NO_VALUE, "there is only this one machine"),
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
    {"SLURM_MPI_TYPE", "mpi"},
    {"SLURM_OVERLAP", "overlap"},
    {"SLURM_OPEN_MODE", "open-mode"},
    {"SLURM_PARTITION", "partition"},
    {"SLURM_QOS", "qos"},
    {"SLURM_TIMELIMIT", "time"},
    {"SRUN_CPUS_PER_TASK", "cpus-per-task"},
    {0},
};

/* The supervisor, in that mode, gets the words. */
static int run_as_job(struct call *call, const char *mode, char **given)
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
    if (strcmp(mode, SUPERVISE_SRUN) == 0)
        json_object_del(request, "cwd");
    json_object_set_new(request, "requeue", json_false());
    mail_add(call, request, NULL);
    buffer_add_string(&words, supervisor);
    buffer_add_string(&words, mode);
    int count = 2;
    for (char **word = given; *word; word++, count++)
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

static _Noreturn void end_with_job(pid_t srun)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    directory_await_end();
    kill(srun, SIGHUP);
    sleep(HANGUP_GRACE);

    process_signal_descendants(srun, SIGKILL);
    _exit(kill(srun, SIGKILL) < 0);
}

/* The step has the job's variables, but is none of its processes. So it is hung up on when the job
 * ends, by the process that this returns. */
static pid_t join_job(struct call *call, int64_t id)
{
    AUTO_BUFFER struct buffer environment = {0};

    if (!directory_find_job(id, call_client(call)->path, &environment))
        die("Invalid job id %" PRId64 ": it is no running job of yours from sbatch, srun or salloc",
            id);
    variables_forget_job();
    FOR_EACH_STRING(variable, &environment) {
        AUTO_FREE char *name = xstrndup(variable, strcspn(variable, "="));
        if (strncmp(name, "SLURM", 5) == 0 || strncmp(name, "TPOOL_", 6) == 0)
            variable_export(name, "%s", strchr(variable, '=') + 1);
    }
    FOR_EACH_STRING(variable, &environment) {
        AUTO_FREE char *name = xstrndup(variable, strcspn(variable, "="));
        AUTO_FREE char *mark = xasprintf(GIVEN_MARK "%s", name);
        if (getenv(mark))
            variable_export(name, "%s", strchr(variable, '=') + 1);
    }
    pid_t watcher = fork();
    if (watcher == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close_from(0);
        end_with_job(getppid());
    }
    return watcher;
}

static int srun(struct call *call)
{
    AUTO_JSON json_t *environment = call_variables(call);
    int64_t job = variable_number("TPOOL_JOB_ID", 0);
    pid_t watcher = 0;

    job_options_add_weaker(call, environment);
    step_check(call);
    if (!call->words[0])
        die("no command is given to execute");
    if (call_number(call, "jobid", 1, INT64_MAX, job) != job)
        watcher = join_job(call, job = call_number(call, "jobid", 1, INT64_MAX, 0));
    if (!job || variable_number(OWN_JOB, 0) != job)
        refuse_to_launch(call);
    if (!job)
        return run_as_job(call, SUPERVISE_SRUN, call->argv + 1);
    if (variable_number(OWN_JOB, 0) != job) {
        variables_forget_job();
        variables_export_job();
    }
    return step_run(call, watcher);
}

const struct tool tool_srun = {
    "srun", "[OPTIONS] COMMAND [ARG...]", {{options, job_options, common_options}}, srun, variables,
    true,
};

static const struct slurm_option salloc_options[] = {
    IGNORED("bell no-bell", 0, NO_VALUE),
    IGNORED("kill-command", 'K', MAYBE_VALUE),
    IGNORED("wait-all-nodes", 0, ONE_VALUE),
    IGNORED("x11", 0, MAYBE_VALUE),
    REFUSED("immediate", 'I', MAYBE_VALUE, "a waiting job cannot be given up at a time"),
    REFUSED("no-shell", 0, NO_VALUE, "use sbatch --wrap 'sleep infinity', and then srun --jobid"),
    {0},
};

static const struct option_variable salloc_variables[] = {
    {"SALLOC_ACCOUNT", "account"},
    {"SALLOC_GPUS", "gpus"},
    {"SALLOC_GRES", "gres"},
    {"SALLOC_PARTITION", "partition"},
    {"SALLOC_QOS", "qos"},
    {"SALLOC_TIMELIMIT", "time"},
    {0},
};

static int salloc(struct call *call)
{
    AUTO_JSON json_t *environment = call_variables(call);
    char *own = getenv("SHELL"), *shell[] = {own && *own ? own : (char *)"/bin/sh", NULL};

    job_options_add_weaker(call, environment);
    if (!call->words[0] && !call_option(call, "job-name"))
        option_set(call->options, "job-name", "interactive");
    call->words = call->words[0] ? call->words : shell;
    int status = run_as_job(call, SUPERVISE_SALLOC, call->words);
    call->words = NULL;
    return status;
}

const struct tool tool_salloc = {
    "salloc",
    "[OPTIONS] [COMMAND [ARG...]]",
    {{salloc_options, job_options, common_options}},
    salloc,
    salloc_variables,
    true,
};
