#include "runner/command.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/units.h"
#include "runner/failure.h"

static pid_t start(struct runner *runner, const struct order *order, int pipes[STREAM_COUNT][2],
                   char **why)
{
    const struct buffer *given = &order->parts[PART_INPUT];
    AUTO_CLOSE int input = given->size ? memfd_holding(given->data, given->size)
                                       : open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (input >= 0 && order_options(order)->has_terminal) {
        int end = pipes[STREAM_STDOUT][1] = terminal_open(&runner->terminal, order);
        return end < 0 ? -errno
                       : runner_spawn(runner, order, (int[]){given->size ? input : end, end, end},
                                      &runner->note, why);
    }
    if (input < 0 || pipe_open(pipes[STREAM_STDOUT], 0) < 0 ||
        pipe_open(pipes[STREAM_STDERR], 0) < 0)
        return -errno;

    int stdio[] = {input, pipes[STREAM_STDOUT][1], pipes[STREAM_STDERR][1]};
    AUTO_CLOSE int helper = -1;
    if (order_is_redirected(order) &&
        (helper = redirect_begin(&runner->redirect, order, &runner->tree, stdio + 1)) < 0)
        return helper;
    for (enum stream s = 0; s < STREAM_COUNT; s++)
        stdio[1 + s] = order_options(order)->is_redirected[s] ? helper : stdio[1 + s];
    return runner_spawn(runner, order, stdio, &runner->note, why);
}

/* A stream that has woken the runner so many times in a row, with little each time, is read less
 * often. */
#define CHATTY_READS 32
#define CHATTY_PAUSE 0.001
#define LAST_LOOK_PATIENCE 5.0
/* So often it looks whether a cluster has started the job. */
#define PENDING_PAUSE 0.1
#define USUAL_PIPE_SIZE (64 * KIB)
#define LARGE_PIPE_SIZE MIB

struct pace {
    enum stream stream;
    unsigned small_reads;
    bool enlarged;
};

static void drain(struct runner *runner, struct pace *pace, enum stream stream, int pipe)
{
    size_t size = runner_drain(runner, stream, pipe);

    pace->small_reads = stream == pace->stream && size > 0 && size < USUAL_PIPE_SIZE / 2
                            ? pace->small_reads + 1
                            : 0;
    pace->stream = stream;
    if (size >= USUAL_PIPE_SIZE && !pace->enlarged)
        fcntl(pipe, F_SETPIPE_SZ, LARGE_PIPE_SIZE);
    pace->enlarged |= size >= USUAL_PIPE_SIZE;
}

/* The helper has seen the job's own files change, or has died. */
static void hear_helper(struct runner *runner)
{
    char bytes[256];

    if (read(runner->tree.helper.socket, bytes, sizeof(bytes)) <= 0)
        close_fd(&runner->tree.helper.socket);
    redirect_save(&runner->redirect);
    runner_announce(runner);
}

/* The helper takes its last look when its socket is shut, and exits. */
static void conclude_own_files(struct runner *runner, int pipes[STREAM_COUNT][2])
{
    struct helper *helper = &runner->tree.helper;
    double until = redirect_has_opened(&runner->redirect)
                       ? clock_seconds(CLOCK_MONOTONIC) + LAST_LOOK_PATIENCE
                       : 0;

    shutdown(helper->socket, SHUT_WR);
    while (helper->pid > 0) {
        if (clock_seconds(CLOCK_MONOTONIC) >= until) {
            kill(helper->pid, SIGKILL);
            until = INFINITY;
        }
        struct pollfd fds[] = {{.fd = pipes[STREAM_STDOUT][0], .events = POLLIN},
                               {.fd = pipes[STREAM_STDERR][0], .events = POLLIN}};
        runner_wait(runner, fds, ARRAY_SIZE(fds), until);
        for (enum stream s = 0; s < STREAM_COUNT; s++)
            runner_drain(runner, s, fds[s].fd);
    }
    runner->note.flags |= redirect_save(&runner->redirect) ? 0 : NOTE_TRUNCATED;
}

/* The runner holds the pipes' other ends too: the job is over when its processes are. */
static void watch(struct runner *runner, int pipes[STREAM_COUNT][2])
{
    const struct cluster_report *cluster = &spawner_report(runner->spawner)->cluster;
    struct pace pace = {0};

    while (runner->tree.anyone_alive) {
        struct pollfd fds[] = {
            {.fd = pipes[STREAM_STDOUT][0], .events = POLLIN},
            {.fd = pipes[STREAM_STDERR][0], .events = POLLIN},
            {.fd = runner->tree.helper.socket, .events = POLLIN},
        };
        bool pauses = pace.small_reads >= CHATTY_READS,
             is_pending = runner->note.flags & NOTE_PENDING;
        double pause = pauses ? CHATTY_PAUSE : is_pending ? PENDING_PAUSE : INFINITY;

        fds[pace.stream].events = pauses ? 0 : POLLIN;
        runner_wait(runner, fds, ARRAY_SIZE(fds), clock_seconds(CLOCK_MONOTONIC) + pause);
        if (is_pending && cluster->began_at > 0)
            runner_leave_queue(runner, cluster->began_at);
        if (fds[STREAM_COUNT].revents)
            hear_helper(runner);
        if (pauses)
            drain(runner, &pace, pace.stream, fds[pace.stream].fd);
        for (enum stream s = 0; s < STREAM_COUNT; s++)
            if (fds[s].revents || !runner->tree.anyone_alive)
                drain(runner, &pace, s, fds[s].fd);
    }
}

/* Both streams are the terminal, whose output is kept as standard output. It gives a page at a
 * time. */
static void watch_terminal(struct runner *runner)
{
    struct terminal *terminal = &runner->terminal;
    char page[4096];

    for (ssize_t n = 0; runner->tree.anyone_alive || n > 0;) {
        size_t waited = terminal->keys.size;
        struct pollfd master = {.fd = terminal->master,
                                .events = waited ? POLLIN | POLLOUT : POLLIN};
        if (runner->tree.anyone_alive)
            runner_wait(runner, &master, 1, INFINITY);
        /* The daemon hears when the keys have passed their limit, and when they no longer do. */
        if (terminal->keys.size > UNREAD_KEYS_MAX &&
            (terminal->keys.size > waited || (master.revents & POLLOUT)))
            runner_announce(runner);
        if (master.revents & POLLOUT)
            terminal_flush(terminal);
        if ((n = read(terminal->master, page, sizeof(page))) > 0)
            runner_keep_output(runner, STREAM_STDOUT, page, (size_t)n);
    }
}

/* Puts the job's own end in the place of its agent's. Gives what went wrong, or NULL. */
static char *take_report(struct runner *runner, const struct cluster_report *report)
{
    struct note *note = &runner->note;

    if (note->flags & NOTE_PENDING)
        note->started_at = clock_seconds(CLOCK_REALTIME);
    runner->tree.status = report->status;
    runner_note_exit(runner);
    note->cpu_user = report->cpu_user;
    note->cpu_system = report->cpu_system;
    note->max_rss = -1;
    note->extras.peak_memory = 0;
    runner->limits.exceeded = report->exceeded_memory != 0;
    runner->limits.options.memory_limit = MAX(report->exceeded_memory, 0);
    if (report->timed_out && runner->verdict == JOB_RUNNING)
        runner->verdict = JOB_TIMED_OUT;
    return report->failure[0] ? xstrdup(report->failure) : NULL;
}

static void record(struct runner *runner, const struct order *order)
{
    const struct process_tree *tree = &runner->tree;
    const struct cluster_report *cluster = &spawner_report(runner->spawner)->cluster;
    AUTO_FREE char *failure = failure_explain(runner, order);
    enum spawn_step step = spawner_report(runner->spawner)->failed_step;
    bool is_away =
        failure_may_pass(spawner_report(runner->spawner)) && runner->verdict == JOB_RUNNING;
    if (step == STEP_JOURNAL || step == STEP_CGROUP || step == STEP_CORES || is_away) {
        runner->note.flags |= is_away ? NOTE_PLACE_AWAY : 0;
        runner_hand_back(runner, failure);
        return;
    }
    if (cluster->is_unreachable && runner->verdict == JOB_RUNNING) {
        runner_hand_back(runner, cluster->failure);
        return;
    }
    runner_note_exit(runner);
    runner->note.cpu_user = tree->cpu_user;
    runner->note.cpu_system = tree->cpu_system;
    runner->note.max_rss = tree->max_rss;
    runner->note.extras.peak_memory = limits_peak(&runner->limits, tree);
    runner->note.extras.leftovers = (int32_t)tree->leftovers;
    if (cluster->is_complete)
        failure = take_report(runner, cluster);
    if (!failure)
        failure = redirect_failure(&runner->redirect);
    if (!failure && tree->cut_short && runner->note.exit_code == 0 &&
        runner->verdict == JOB_RUNNING)
        failure = xasprintf(
            "it left a process that did little or nothing, and so was killed after lingering; end the command with `wait`, or give a --linger above %s, or --linger 0 if that process does not matter",
            format_duration(tree->linger).text);
    enum job_state own = runner->note.exit_code == 0 && !failure ? JOB_SUCCEEDED : JOB_FAILED;
    runner_finish(runner, runner->verdict == JOB_RUNNING ? own : runner->verdict, failure);
}

void command_run(struct runner *runner, const struct order *order)
{
    int pipes[STREAM_COUNT][2] = {{-1, -1}, {-1, -1}};
    AUTO_FREE char *cause = NULL;

    runner_begin(runner, order);
    pid_t pid = start(runner, order, pipes, &cause);
    if (pid < 0) {
        if (!cause)
            cause = xasprintf("cannot start a process: %s", strerror(-pid));
        runner_hand_back(runner, cause);
    } else {
        runner->command = order;
        runner->command_errors =
            pipes[runner->terminal.master >= 0 ? STREAM_STDOUT : STREAM_STDERR][1];
        runner->tree.has_agent = order_is_for_cluster(order);
        runner->tree.linger = order_options(order)->linger;
        runner->note.pid = runner->tree.session = runner->terminal.master >= 0 ? getsid(pid) : pid;
        runner->note.pid_seen_at = clock_seconds(CLOCK_BOOTTIME);
        if (runner->terminal.master >= 0)
            watch_terminal(runner);
        else
            watch(runner, pipes);
        if (order_is_redirected(order))
            conclude_own_files(runner, pipes);
        runner->command = NULL;
        record(runner, order);
    }
    limits_end(&runner->limits);
    tree_end_helper(&runner->tree);
    redirect_end(&runner->redirect);
    terminal_close(&runner->terminal);
    pipe_close(&pipes[STREAM_STDOUT]);
    pipe_close(&pipes[STREAM_STDERR]);
}
