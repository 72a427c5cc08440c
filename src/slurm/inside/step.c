#include "slurm/inside/step.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/given.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/program.h"
#include "slurm/inside/allocation.h"
#include "slurm/inside/directory.h"
#include "slurm/inside/mpi.h"
#include "slurm/inside/streams.h"
#include "slurm/submit/request.h"
#include "slurm/submit/resources.h"
#include "slurm/variables.h"

/* From SIGTERM to SIGKILL, at a step's own time limit. */
#define KILL_GRACE 10.0
#define REPORT_PATIENCE 1.0
#define LEFTOVERS_PATIENCE 1.0

struct step {
    const struct call *call;
    int count, alive; /* of its children: the tasks, or else their launcher */
    char **launcher;  /* the whole command of an MPI's, or NULL */
    struct rusage used;
    int signal;   /* that killed the task with the highest status, or 0 */
    pid_t feeder; /* or 0 */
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

    request_check_nodes(call);
    request_appends(call);
    if (call_option(call, "mpi") && strcmp(call_option(call, "mpi"), "list") == 0)
        exit(puts("MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix") < 0);
    for (char **word = call->words; *word; word++)
        if (strcmp(*word, ":") == 0)
            die("a lone colon starts another part of a heterogeneous job, which cannot be honoured");
}

/* An append is atomic, so steps that start at once get different numbers. */
static int64_t take_number(void)
{
    AUTO_FREE char *path = directory_path(JOB_STEP_COUNT);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

    return fd >= 0 && write(fd, "", 1) == 1 ? lseek(fd, 0, SEEK_CUR) - 1 : 0;
}

/* The daemon marks the variables that it sets itself, such as that which names the job's GPUs. */
static bool is_from_daemon(const char *variable)
{
    AUTO_FREE char *mark = xasprintf(GIVEN_MARK "%.*s", (int)strcspn(variable, "="), variable);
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

static void export_step(const struct step *step, int tasks, int64_t number)
{
    static const char *const counts[] = {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS",
                                         "SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"};
    AUTO_BUFFER struct buffer ranks = {0};
    int64_t cpus = call_number(step->call, "cpus-per-task", 1, INT32_MAX, 0);

    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        variable_export(counts[i], "%d", tasks);
    for (int task = 0; task < tasks; task++)
        buffer_printf(&ranks, "%s%d", task ? "," : "", task);
    variable_export("SLURM_GTIDS", "%s", buffer_text(&ranks));
    variable_export("SLURM_STEP_ID", "%" PRId64, number);
    variable_export("SLURM_STEPID", "%" PRId64, number);
    variable_export("SLURM_STEP_NODELIST", "%s", node_name());
    variable_export("SLURM_STEP_NUM_NODES", "1");
    variable_export("SLURM_LAUNCH_NODE_IPADDR", "127.0.0.1");
    if (cpus)
        variable_export("SLURM_CPUS_PER_TASK", "%" PRId64, cpus);
    if (call_option(step->call, "ntasks-per-node"))
        variable_export("SLURM_NTASKS_PER_NODE", "%s", call_option(step->call, "ntasks-per-node"));
}

/* As in Slurm, the program is looked for in srun's own PATH, and last in the directory. */
static _Noreturn void run_program(const char *program, char **argv)
{
    execvp(program, argv);

    int error = errno;
    const char *cause = error == ENOENT ? program_explain(argv[0], true) : NULL;
    say("error: cannot run %s: %s", argv[0], cause ? cause : strerror(error));
    _exit(error);
}

/* As in Slurm, the program is looked for in srun's own PATH, and last in the directory. */
static const char *find_program(const char *name)
{
    const char *found =
        strchr(name, '/')
            ? name
            : program_find(getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin", name, false);
    return found ? found : xasprintf("./%s", name);
}

static void export_task(int task)
{
    variable_export("SLURM_PROCID", "%d", task);
    variable_export("SLURM_LOCALID", "%d", task);
    variable_export("SLURM_TASK_PID", "%d", getpid());
    variable_export(OWN_STEPS, JOB_STEPS "-%d", getpid());
    allocation_show_gpus(task);
}

void step_become_task(int task, char **argv)
{
    export_task(task);
    run_program(find_program(argv[0]), argv);
}

/* A launcher gets the time to take its ranks along. */
static _Noreturn void become_child(const struct step *step, int task, const int stdio[3])
{
    char **argv = step->launcher ? step->launcher : step->call->words;
    const char *program = find_program(argv[0]);
    char *path = getenv("PATH");

    prctl(PR_SET_PDEATHSIG, step->launcher ? SIGTERM : SIGKILL);
    for (int fd = 0; fd < 3; fd++)
        dup2(stdio[fd], fd);
    choose_variables(step->call);
    if (step->launcher && path)
        setenv("PATH", path, false);
    if (step->launcher)
        mpi_export_settings();
    else
        export_task(task);
    sigprocmask(SIG_SETMASK, &step->mask, NULL);
    run_program(program, argv);
}

static void start_tasks(struct step *step, struct streams *streams)
{
    for (int task = 0, stdio[3]; task < step->count; task++, step->alive++) {
        streams_open(streams, task, stdio);
        step->tasks[task] = fork();
        if (step->tasks[task] == 0)
            become_child(step, task, stdio);
        if (step->tasks[task] < 0)
            die("cannot start task %d: %s", task, strerror(errno));
        for (int fd = 0; fd < 3; fd++)
            close(stdio[fd]);
    }
}

static void reap(struct step *step)
{
    const char *kills = call_option(step->call, "kill-on-bad-exit");

    struct rusage used;
    int status;

    for (pid_t ended; (ended = wait4(-1, &status, WNOHANG, &used)) > 0;) {
        int task = 0;
        while (task < step->count && step->tasks[task] != ended)
            task++;
        step->feeder = ended == step->feeder ? 0 : step->feeder;
        if (task == step->count)
            continue;
        timeradd(&step->used.ru_utime, &used.ru_utime, &step->used.ru_utime);
        timeradd(&step->used.ru_stime, &used.ru_stime, &step->used.ru_stime);
        step->used.ru_maxrss = MAX(step->used.ru_maxrss, used.ru_maxrss);
        step->tasks[task] = 0;
        step->alive--;
        step->was_interrupted |= WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
        step->status = MAX(step->status, WIFEXITED(status) ? WEXITSTATUS(status)
                                                           : EXIT_SIGNAL_BASE + WTERMSIG(status));
        if (WIFSIGNALED(status) && step->status == EXIT_SIGNAL_BASE + WTERMSIG(status))
            step->signal = WTERMSIG(status);
        if (WIFSIGNALED(status))
            say("error: %s: task %d: %s", node_name(), task, strsignal(WTERMSIG(status)));
        else if (status)
            say("error: %s: task %d: Exited with exit code %d", node_name(), task,
                WEXITSTATUS(status));
        if (status && kills && strcmp(kills, "0") != 0)
            process_signal_descendants(getpid(), SIGTERM);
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

/* A warning is for the tasks alone, since their children have no handler for it. */
static void pass_on(const struct step *step, int signal)
{
    if (signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGCONT) {
        process_signal_descendants(getpid(), signal);
        return;
    }
    for (int task = 0; task < step->count; task++)
        if (step->tasks[task])
            kill(step->tasks[task], signal);
}

/* It is only for reports, so a daemon that is away is not waited for. Takes the record. */
static void tell_daemon(struct call *call, int64_t number, json_t *record)
{
    AUTO_CLIENT struct client client = {.fd = -1, .signals = -1};
    AUTO_JSON json_t *request =
        json_pack("{sssIsIso}", "op", "step", "id", (json_int_t)variable_number("TPOOL_JOB_ID", 0),
                  "number", (json_int_t)number, "record", record);

    if (!getenv(OWN_DIRECTORY) || !client_try_open(&client, &call->invocation))
        return;
    client_send(&client, request);
    client_wait(&client, -1, clock_seconds(CLOCK_MONOTONIC) + REPORT_PATIENCE);
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void await_tasks(struct step *step, struct streams *streams, int signals)
{
    double deadline = clock_seconds(CLOCK_MONOTONIC) + step->time_limit;
    int64_t patience = call_number(step->call, "wait", 0, INT32_MAX, 0);
    struct signalfd_siginfo signal;

    for (int ending = SIGTERM; step->alive > 0; reap(step)) {
        if (patience && step->alive < step->count)
            deadline = fmin(deadline, clock_seconds(CLOCK_MONOTONIC) + (double)patience);
        streams_relay(streams, signals, deadline);
        while (read(signals, &signal, sizeof(signal)) > 0)
            if (is_for_tasks(&signal))
                pass_on(step, (int)signal.ssi_signo);
        if (clock_seconds(CLOCK_MONOTONIC) < deadline)
            continue;
        if (ending == SIGTERM)
            say("error: the step has reached its time limit");
        process_signal_descendants(getpid(), ending);
        ending = SIGKILL;
        deadline += KILL_GRACE;
    }
}

/* What the tasks leave has a moment to finish, as a tee needs. It must not keep their cards. */
static void end_leftovers(void)
{
    double until = clock_seconds(CLOCK_MONOTONIC) + LEFTOVERS_PATIENCE;

    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (clock_seconds(CLOCK_MONOTONIC) > until + LEFTOVERS_PATIENCE)
            return;
        if (clock_seconds(CLOCK_MONOTONIC) > until)
            process_signal_descendants(getpid(), SIGKILL);
        if (ended == 0)
            usleep(2000);
    }
}

int step_run(struct call *call, pid_t watcher)
{
    const char *directory = call_option(call, "chdir"), *name = call_option(call, "job-name");
    int count = count_tasks(call);
    AUTO_FREE pid_t *tasks = xcalloc((size_t)count, sizeof(pid_t));
    struct step step = {call, count, .tasks = tasks};
    struct share share = allocation_request(call, count);
    AUTO_BUFFER struct buffer words = {0};
    sigset_t caught;

    /* The job's time limit is the daemon's to keep, and may be changed. */
    step.time_limit =
        variable_number(OWN_SRUN, 0) == getpid() ? INFINITY : request_time_limit(call);
    if (directory && chdir(directory) < 0)
        die("--chdir %s: %s", directory, strerror(errno));
    mpi_add_launcher(call, count, &words);
    if (words.size)
        buffer_add_strings(&words, call->words);
    AUTO_FREE char **launcher = step.launcher = words.size ? buffer_strings(&words) : NULL;
    step.count = launcher ? 1 : count;

    AUTO_CLOSE int held UNUSED = allocation_take(call, &share);
    int64_t number = take_number();
    name = name ? name : basename(call->words[0]);
    AUTO_JSON json_t *record = json_pack(
        "{sosisIsIsI}", "name", json_message(name), "ntasks", count, "cpus", (json_int_t)share.cpus,
        "gpus", (json_int_t)share.gpus, "started_at", (json_int_t)time(NULL));
    allocation_export(call, &share, count);
    export_step(&step, count, number);
    tell_daemon(call, number, json_incref(record));

    /* A shell may have left it ignored, and then no child could be waited for. */
    signal(SIGCHLD, SIG_DFL);
    sigfillset(&caught);
    sigdelset(&caught, SIGTSTP);
    sigprocmask(SIG_BLOCK, &caught, &step.mask);
    AUTO_CLOSE int signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0)
        die("cannot catch signals: %s", strerror(errno));

    struct streams streams = streams_begin(call, number, step.count);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    start_tasks(&step, &streams);
    step.feeder = streams_feed(&streams);
    await_tasks(&step, &streams, signals);
    if (step.feeder)
        kill(step.feeder, SIGKILL);
    if (watcher > 0)
        kill(watcher, SIGKILL);
    end_leftovers();
    streams_end(&streams);
    json_object_update_new(
        record,
        json_pack("{sIsisisfsfsI}", "finished_at", (json_int_t)time(NULL), "status", step.status,
                  "signal", step.status == EXIT_SIGNAL_BASE + step.signal ? step.signal : 0,
                  "cpu_user", seconds_of(step.used.ru_utime), "cpu_system",
                  seconds_of(step.used.ru_stime), "max_rss",
                  (json_int_t)step.used.ru_maxrss * 1024));
    tell_daemon(call, number, json_incref(record));
    /* A shell ends its script at Ctrl-C only if the command has died of that. */
    if (step.was_interrupted && variable_number(OWN_SRUN, 0) == getpid())
        die_of_signal(SIGINT);
    return step.status;
}
