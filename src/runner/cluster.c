#include "runner/cluster.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "base/util.h"

/* The node's shell puts its messages in the job's standard error, between these two. */
#define OPENING "\036tpoold:"
#define CLOSING "\036"
#define SIGNALS "HUP INT QUIT ABRT USR1 USR2 PIPE ALRM TERM XCPU"
#define TICKS_A_SECOND 100.0
/* Slurm hides a job's state while its epilog runs. */
#define EPILOG_PAUSE_MAX 32
#define RETRY_PAUSE 5
#define STEP_PATIENCE 10

/*
 * Its parameters are the job's directory, for which Slurm would take /tmp if it is missing, and
 * then the job's words. Slurm signals every process of a job, so the shell ignores what it may. It
 * can tell a signal from an exit code only in that it complains of one, so that goes into its last
 * message too. By the time that `cat` has ended, so has all that the job left writing to its
 * standard error. An empty message tells of a SIGTERM, which may have been Slurm's. Without
 * SLURM_OVERLAP, an srun in the job would wait for the job's own CPUs.
 */
static const char node_script[] = NODE_SCRIPT
    "=unset " NODE_SCRIPT "; export SLURM_OVERLAP=1; exec 3>&1 5>&2 2>/dev/null; trap : " SIGNALS
    "\n"
    "tell() { printf '" OPENING "%s" CLOSING "\\n' \"$1\"; }; trap 'tell >&5' TERM\n"
    "[ \"$TPOOL_TIMEOUT\" ] && TPOOL_DEADLINE=$(($(date +%s) + TPOOL_TIMEOUT))\n"
    "(trap '' " SIGNALS "; exec 2>&5 5>&-; { {\n"
    "  (trap - " SIGNALS "; tell \"$SLURM_JOB_ID $$\"; exec 2>&1 >&3 3>&- 4>&-\n"
    "   [ . -ef \"$1\" ] || { echo \"the node $SLURMD_NODENAME has no directory $1\" >&2; exit 126; }\n"
    "   shift; exec \"$@\")\n"
    "  set -- $?; read -r _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/self/stat\n"
    "  echo \"=$1 $user $system\" >&2\n"
    "} 2>&4 | /bin/cat >&2; } 4>&1 | tell \"$(/bin/cat)\" >&2); exit 0";

/* tree_warn() for the descendants of the shell. It fails if none of them expects the signal. */
static const char node_warning[] =
    "BEGIN { bit = signal - 1\n"
    "  while ((\"/bin/cat /proc/[0-9]*/status\" | getline) > 0) {\n"
    "    if (/^Pid/) pid = $2\n"
    "    if (/^PPid/) parent[pid] = $2\n"
    "    digit = index(\"123456789abcdef\", substr($2, length($2) - int(bit / 4), 1))\n"
    "    if (/^Sig(Cgt|Blk)/ && int(digit / 2 ^ (bit % 4)) % 2) expects[pid] }\n"
    "  for (pid in expects) {\n"
    "    for (above = parent[pid]; above && above != shell;) above = parent[above]\n"
    "    if (above) found = found \" \" pid }\n"
    "  if (found) system(\"kill -\" signal found)\n"
    "  exit !found }";

struct agent {
    const char *programs; /* a PATH for Slurm's */
    struct cluster_report *report;
    pid_t srun;
    long long job; /* Slurm's id, or 0 */
    long shell;    /* its pid on the node */
    bool has_ended, was_terminated, has_late_errors;
    bool has_sent_term, was_told_to_kill;
    struct buffer errors;    /* of srun's standard error, what may be the start of a message */
    struct buffer complaint; /* what srun has said before the job's start */
};

/* The job's id follows the words. */
static int ask_slurm(const struct agent *agent, const char *words, struct buffer *answer)
{
    AUTO_FREE char *text = xasprintf("PATH=$0 exec %s %.0lld 2>/dev/null", words, agent->job);

    return process_output((const char *const[]){"/bin/sh", "-c", text, agent->programs, NULL},
                          answer);
}

/* At SIGTERM srun leaves the queue, or kills the job at once; and then frees the allocation. */
static void pass_on(struct agent *agent, int signal)
{
    AUTO_FREE char *words = xasprintf("scancel --signal %d", signal);
    AUTO_BUFFER struct buffer unused = {0};

    agent->has_sent_term |= signal == SIGTERM;
    if (agent->report->began_at > 0 && signal != SIGKILL)
        ask_slurm(agent, words, &unused);
    else if (signal != SIGCONT && !agent->was_told_to_kill)
        agent->was_told_to_kill = kill(agent->srun, SIGTERM) == 0;
}

/* scancel cannot choose among a job's processes, so a second step does. */
static void pass_on_warning(struct agent *agent, int signal)
{
    AUTO_FREE char *words = xasprintf(
        "srun --jobid=%lld --overlap --immediate=%d --ntasks=1 --cpus-per-task=1 </dev/null"
        " /usr/bin/awk -v shell=%ld -v signal=%d '%s'",
        agent->job, STEP_PATIENCE, agent->shell, signal, node_warning);
    AUTO_BUFFER struct buffer unused = {0};

    if (agent->report->began_at == 0 || ask_slurm(agent, words, &unused) != 0)
        pass_on(agent, signal);
}

/* The first is "JOB SHELL". The second is any complaint, and then "=STATUS USER SYSTEM". */
static void take_message(struct agent *agent, const char *message)
{
    struct cluster_report *report = agent->report;
    char *rest = strrchr(message, '=');

    if (!*message) {
        agent->was_terminated = !agent->has_sent_term;
    } else if (report->began_at == 0) {
        agent->job = strtoll(message, &rest, 10);
        agent->shell = strtol(rest, NULL, 10);
        report->began_at = clock_seconds(CLOCK_MONOTONIC);
    } else if (rest) {
        bool has_complained = rest > message;
        int code = (int)strtol(rest + 1, &rest, 10), signal = code - 128;
        /* No shell complains of these two. */
        bool is_signal = signal > 0 && (has_complained || signal == SIGINT || signal == SIGPIPE);
        report->status = is_signal ? W_EXITCODE(0, signal) : W_EXITCODE(code, 0);
        report->cpu_user = strtod(rest, &rest) / TICKS_A_SECOND;
        report->cpu_system = strtod(rest, NULL) / TICKS_A_SECOND;
        agent->has_ended = true;
    }
}

static void pass_errors(struct agent *agent, size_t size)
{
    agent->has_late_errors |= agent->has_ended && size > 0;
    if (agent->report->began_at > 0)
        write_all(STDERR_FILENO, agent->errors.data, size);
    else
        buffer_add(&agent->complaint, agent->errors.data, size);
    buffer_drop(&agent->errors, size);
}

/* Passes on all but the messages, and holds back one that is not whole yet. */
static void sift_errors(struct agent *agent)
{
    struct buffer *errors = &agent->errors;

    for (size_t at = 0; errors->size > 0;) {
        char *start = memchr(errors->data + at, *OPENING, errors->size - at);
        size_t before = start ? (size_t)(start - errors->data) : errors->size;
        if (start && memcmp(start, OPENING, MIN(strlen(OPENING), errors->size - before)) != 0) {
            at = before + 1;
            continue;
        }
        pass_errors(agent, before);

        char *end = errors->size > 0 ? strstr(errors->data, CLOSING "\n") : NULL;
        if (!end && errors->size < 4 * KIB)
            return;
        at = !end;
        if (!end)
            continue;
        *end = '\0';
        take_message(agent, errors->data + strlen(OPENING));
        buffer_drop(errors, (size_t)(end - errors->data) + strlen(CLOSING "\n"));
    }
}

/* By default Slurm accepts a job that its partition can never run, and keeps it queued for ever. */
static void check_queued(struct agent *agent)
{
    static const char *const for_ever[] = {"PartitionConfig", "PartitionTimeLimit", "PerJob",
                                           "PerNode",         "MaxMemPerLimit",     "QOSMin",
                                           "NotAllowed",      "BadConstraints"};
    const char *notice = strstr(buffer_text(&agent->complaint), "srun: job ");
    AUTO_BUFFER struct buffer reason = {0};

    if (agent->job || !notice || !strchr(notice, '\n') ||
        !(agent->job = strtoll(notice + strlen("srun: job "), NULL, 10)))
        return;
    ask_slurm(agent, "squeue --noheader --format=%r --jobs", &reason);
    for (size_t i = 0; i < ARRAY_SIZE(for_ever); i++)
        if (strstr(buffer_text(&reason), for_ever[i])) {
            snprintf(agent->report->failure, NOTE_TEXT_SIZE,
                     "Slurm would never start it, for the reason %s", strtok(reason.data, "\n"));
            pass_on(agent, SIGKILL);
        }
}

static bool cluster_answers(const struct agent *agent)
{
    AUTO_BUFFER struct buffer unused = {0};

    return ask_slurm(&(struct agent){.programs = agent->programs}, "scontrol show partition",
                     &unused) == 0;
}

/* An srun that could not reach the controller has left the job or its allocation behind. */
static void free_allocation(const struct agent *agent)
{
    AUTO_BUFFER struct buffer unused = {0};

    while (!cluster_answers(agent))
        sleep(RETRY_PAUSE);
    ask_slurm(agent, "scancel", &unused);
}

/* srun's last line, such as "srun: error: Unable to allocate resources: ...". */
static void explain_refusal(struct agent *agent)
{
    struct cluster_report *report = agent->report;
    const char *last = "srun has failed";

    write_all(STDERR_FILENO, agent->complaint.data, agent->complaint.size);
    for (char *rest = agent->complaint.data, *line; rest && (line = strtok_r(rest, "\n", &rest));)
        last = line;
    snprintf(report->failure, sizeof(report->failure), "Slurm did not start it: %s", last);
    report->is_unreachable = !cluster_answers(agent);
}

/* The node's shell always exits with 0. So does a job that saves its work when Slurm ends it. */
static void explain_end(struct agent *agent)
{
    struct cluster_report *report = agent->report;
    AUTO_BUFFER struct buffer answer = {0};

    for (unsigned pause = 1; pause <= EPILOG_PAUSE_MAX; sleep(pause), pause *= 2) {
        buffer_resize(&answer, 0);
        ask_slurm(agent, "scontrol show job", &answer);
        if (!strstr(buffer_text(&answer), "JobState=COMPLETING Reason=None"))
            break;
    }

    /* The rest of the record may quote the job's own words. */
    char state[32] = "unknown", reason[32] = "";
    const char *line = strstr(buffer_text(&answer), "JobState="), *memory = getenv("TPOOL_MEMORY");
    sscanf(line ? line : "", "JobState=%31s Reason=%31s", state, reason);
    if (strcmp(state, "OUT_OF_MEMORY") == 0 || strcmp(reason, "OutOfMemory") == 0)
        report->exceeded_memory = memory ? strtoll(memory, NULL, 10) : -1;
    else if (strcmp(state, "TIMEOUT") == 0 || strcmp(reason, "TimeLimit") == 0)
        report->timed_out = true;
    else if (!agent->has_ended || strcmp(state, "COMPLETED") != 0)
        snprintf(report->failure, sizeof(report->failure),
                 "Slurm has ended it, as job %lld in the state %s", agent->job, state);
}

static void conclude(struct agent *agent, int status)
{
    struct cluster_report *report = agent->report;

    if (!agent->has_ended) {
        report->status =
            report->began_at > 0 && agent->was_told_to_kill ? W_EXITCODE(0, SIGKILL) : -1;
        report->cpu_user = report->cpu_system = NAN;
    }
    if (!agent->was_told_to_kill && (status != 0 || !agent->has_ended || agent->was_terminated))
        (report->began_at > 0 ? explain_end : explain_refusal)(agent);
    if (agent->job && (status != 0 || agent->was_told_to_kill || agent->has_late_errors))
        free_allocation(agent);
    report->is_complete = true;
}

static pid_t start_srun(char **argv, int errors)
{
    pid_t pid = fork();
    sigset_t none;

    if (pid != 0)
        return pid;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(errors, STDERR_FILENO);
    putenv(xstrdup(node_script));
    unsetenv("SLURM_LABELIO");
    execv(argv[0], argv);
    _exit(EXIT_FAILURE);
}

/* Variables such as SCANCEL_PARTITION would keep a command from finding the job. */
static void drop_selections(void)
{
    char **kept = environ;

    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "SCANCEL_", 8) != 0 && strncmp(*variable, "SQUEUE_", 7) != 0)
            *kept++ = *variable;
    *kept = NULL;
}

void cluster_be_agent(const struct order *order, char **argv, char **env,
                      struct cluster_report *report)
{
    struct agent agent = {.programs = order_text(order, TEXT_SLURM_PROGRAMS), .report = report};
    int errors[2], status = -1;
    sigset_t set;

    environ = env;
    prctl(PR_SET_NAME, AGENT_NAME);
    prctl(PR_SET_PDEATHSIG, AGENT_SIGNAL);
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    sigemptyset(&set);
    sigaddset(&set, AGENT_SIGNAL);

    int signals = signalfd(-1, &set, SFD_CLOEXEC);
    if (signals < 0 || pipe2(errors, O_CLOEXEC) < 0 ||
        (agent.srun = start_srun(argv, errors[1])) < 0)
        return;
    close(errors[1]);
    drop_selections();
    for (bool is_open = true; is_open;) {
        struct pollfd fds[] = {{.fd = errors[0], .events = POLLIN},
                               {.fd = signals, .events = POLLIN}};
        struct signalfd_siginfo came;
        if (poll(fds, ARRAY_SIZE(fds),
                 agent.was_told_to_kill && agent.job ? RETRY_PAUSE * 1000 : -1) == 0)
            free_allocation(&agent);
        is_open = !fds[0].revents || buffer_read(&agent.errors, errors[0], 64 * KIB) > 0;
        sift_errors(&agent);
        check_queued(&agent);
        if (fds[1].revents && read(signals, &came, sizeof(came)) > 0) {
            int signal = came.ssi_code == SI_QUEUE ? came.ssi_int : SIGKILL;
            (signal < 0 ? pass_on_warning : pass_on)(&agent, abs(signal));
        }
    }
    pass_errors(&agent, agent.errors.size);
    waitpid(agent.srun, &status, 0);
    conclude(&agent, status);
    _exit(EXIT_SUCCESS);
}
