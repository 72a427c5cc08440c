#include "slurm/inside/step.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/process.h"
#include "base/program.h"
#include "slurm/inside/streams.h"
#include "slurm/submit/request.h"
#include "slurm/submit/resources.h"
#include "slurm/variables.h"

/* From SIGTERM to SIGKILL, at a step's own time limit. */
#define KILL_GRACE 10.0

struct step {
    const struct call *call;
    int count, alive;
    pid_t *tasks; /* 0 once it has ended */
    int status;
    double time_limit;
    bool was_interrupted;
    sigset_t mask; /* as srun found it */
};

static int count_tasks(const struct call *call)
{
    int64_t tasks = resources_tasks(call);
    return (int)(tasks ? tasks : MIN(MAX(variable_number("SLURM_NTASKS", 1), 1), TASKS_MAX));
}

void step_check(const struct call *call)
{
    const char *mpi = call_option(call, "mpi");

    request_check_nodes(call);
    request_appends(call);
    if (mpi && strcmp(mpi, "none") != 0 && (count_tasks(call) > 1 || strcmp(mpi, "list") == 0))
        die("--mpi %s cannot be honoured: the tasks could not find each other; start them with mpirun",
            mpi);
    for (char **word = call->words; *word; word++)
        if (strcmp(*word, ":") == 0)
            die("a lone colon starts another part of a heterogeneous job, which cannot be honoured");
}

/* An append is atomic, so steps that start at once get different numbers. */
static int64_t take_number(void)
{
    const char *path = getenv(OWN_STEPS);
    AUTO_CLOSE int fd = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;

    return fd >= 0 && write(fd, "", 1) == 1 ? lseek(fd, 0, SEEK_CUR) - 1 : 0;
}

/* The daemon marks the variables that it sets itself, such as that which names the job's GPUs. */
static bool is_from_daemon(const char *variable)
{
    AUTO_FREE char *mark = xasprintf("TPOOL_GIVEN_%.*s", (int)strcspn(variable, "="), variable);
    return getenv(mark);
}

static void choose_variables(const struct call *call)
{
    AUTO_JSON json_t *named = json_object();
    AUTO_BUFFER struct buffer dropped = {0};
    bool all = variables_choose(call_option(call, "export"), named);
    const char *name;
    json_t *value;

    for (char **variable = environ; !all && *variable; variable++)
        if (strncmp(*variable, "SLURM", 5) != 0 && strncmp(*variable, "TPOOL_", 6) != 0 &&
            strncmp(*variable, "CUDA_", 5) != 0 && !is_from_daemon(*variable))
            buffer_printf_string(&dropped, "%.*s", (int)strcspn(*variable, "="), *variable);
    FOR_EACH_STRING(variable, &dropped)
        unsetenv(variable);
    json_object_foreach(named, name, value) {
        AUTO_BUFFER struct buffer text = {0};
        json_to_bytes(value, &text);
        variable_export(name, "%s", buffer_text(&text));
    }
}

static void export_step(const struct step *step, int64_t number)
{
    static const char *const counts[] = {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS",
                                         "SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"};
    AUTO_BUFFER struct buffer ranks = {0};
    int64_t cpus = call_number(step->call, "cpus-per-task", 1, INT32_MAX, 0);

    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        variable_export(counts[i], "%d", step->count);
    for (int task = 0; task < step->count; task++)
        buffer_printf(&ranks, "%s%d", task ? "," : "", task);
    variable_export("SLURM_GTIDS", "%s", buffer_text(&ranks));
    variable_export("SLURM_STEP_ID", "%" PRId64, number);
    variable_export("SLURM_STEPID", "%" PRId64, number);
    variable_export("SLURM_STEP_NODELIST", "%s", node_name());
    variable_export("SLURM_STEP_NUM_NODES", "1");
    variable_export("SLURM_LAUNCH_NODE_IPADDR", "127.0.0.1");
    if (cpus)
        variable_export("SLURM_CPUS_PER_TASK", "%" PRId64, cpus);
}

/* As in Slurm, the program is looked for in srun's own PATH, and last in the directory. */
static _Noreturn void become_task(const struct step *step, int task, const int stdio[3])
{
    char **argv = step->call->words;
    const char *directories = getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin";
    const char *found = strchr(argv[0], '/') ? argv[0] : program_find(directories, argv[0], false);
    const char *program = found ? found : xasprintf("./%s", argv[0]);

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int fd = 0; fd < 3; fd++)
        dup2(stdio[fd], fd);
    choose_variables(step->call);
    variable_export("SLURM_PROCID", "%d", task);
    variable_export("SLURM_LOCALID", "%d", task);
    variable_export("SLURM_TASK_PID", "%d", getpid());
    sigprocmask(SIG_SETMASK, &step->mask, NULL);
    execvp(program, argv);

    int error = errno;
    const char *cause = error == ENOENT ? program_explain(argv[0], true) : NULL;
    say("error: cannot run %s: %s", argv[0], cause ? cause : strerror(error));
    _exit(error);
}

static void start_tasks(struct step *step, struct streams *streams)
{
    for (int task = 0, stdio[3]; task < step->count; task++, step->alive++) {
        streams_open(streams, task, stdio);
        step->tasks[task] = fork();
        if (step->tasks[task] == 0)
            become_task(step, task, stdio);
        if (step->tasks[task] < 0)
            die("cannot start task %d: %s", task, strerror(errno));
        for (int fd = 0; fd < 3; fd++)
            close(stdio[fd]);
    }
}

/* To the tasks and all that they have started. */
static void signal_tasks(int signal)
{
    struct pids pids = process_descendants(getpid(), NULL);

    for (size_t i = 0; i < pids.count; i++)
        kill(pids.items[i], signal);
    free(pids.items);
}

static void reap(struct step *step)
{
    const char *kills = call_option(step->call, "kill-on-bad-exit");

    for (int task = 0, status; task < step->count; task++) {
        if (!step->tasks[task] || waitpid(step->tasks[task], &status, WNOHANG) <= 0)
            continue;
        step->tasks[task] = 0;
        step->alive--;
        step->was_interrupted |= WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
        step->status = MAX(step->status, WIFEXITED(status) ? WEXITSTATUS(status)
                                                           : EXIT_SIGNAL_BASE + WTERMSIG(status));
        if (WIFSIGNALED(status))
            say("error: %s: task %d: %s", node_name(), task, strsignal(WTERMSIG(status)));
        else if (status)
            say("error: %s: task %d: Exited with exit code %d", node_name(), task,
                WEXITSTATUS(status));
        if (status && kills && strcmp(kills, "0") != 0)
            signal_tasks(SIGTERM);
    }
}

/* What the job's runner or its terminal sends reaches the tasks without srun's help. */
static bool is_for_tasks(const struct signalfd_siginfo *signal)
{
    if (signal->ssi_signo == SIGCHLD || signal->ssi_signo == SIGPIPE || signal->ssi_code > 0)
        return false;

    AUTO_CLOSE int sender = process_open((pid_t)signal->ssi_pid);
    return !process_is_named(sender, RUNNER_NAME);
}

static void await_tasks(struct step *step, struct streams *streams, int signals)
{
    double deadline = clock_seconds(CLOCK_MONOTONIC) + step->time_limit;
    struct signalfd_siginfo signal;

    for (int ending = SIGTERM; step->alive > 0; reap(step)) {
        streams_relay(streams, signals, deadline);
        while (read(signals, &signal, sizeof(signal)) > 0)
            if (is_for_tasks(&signal))
                signal_tasks((int)signal.ssi_signo);
        if (clock_seconds(CLOCK_MONOTONIC) < deadline)
            continue;
        if (ending == SIGTERM)
            say("error: the step has reached its time limit");
        signal_tasks(ending);
        ending = SIGKILL;
        deadline += KILL_GRACE;
    }
}

int step_run(struct call *call)
{
    const char *directory = call_option(call, "chdir");
    int count = count_tasks(call);
    AUTO_FREE pid_t *tasks = xcalloc((size_t)count, sizeof(pid_t));
    struct step step = {call, count, .tasks = tasks};
    int64_t number = take_number();
    sigset_t caught;

    /* The job's time limit is the daemon's to keep, and may be changed. */
    step.time_limit =
        variable_number(OWN_SRUN, 0) == getpid() ? INFINITY : request_time_limit(call);
    if (directory && chdir(directory) < 0)
        die("--chdir %s: %s", directory, strerror(errno));
    export_step(&step, number);

    /* A shell may have left it ignored, and then no child could be waited for. */
    signal(SIGCHLD, SIG_DFL);
    sigfillset(&caught);
    sigdelset(&caught, SIGTSTP);
    sigprocmask(SIG_BLOCK, &caught, &step.mask);
    AUTO_CLOSE int signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0)
        die("cannot catch signals: %s", strerror(errno));

    struct streams streams = streams_begin(call, number, count);
    start_tasks(&step, &streams);
    pid_t feeder = streams_feed(&streams);
    await_tasks(&step, &streams, signals);
    if (feeder && kill(feeder, SIGKILL) == 0)
        waitpid(feeder, NULL, 0);
    streams_end(&streams);
    /* A shell ends its script at Ctrl-C only if the command has died of that. */
    if (step.was_interrupted && variable_number(OWN_SRUN, 0) == getpid())
        die_of_signal(SIGINT);
    return step.status;
}
