#include "runner/foreground.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/descriptors.h"
#include "wire/turn.h"

/* How long a keeper may take to start the command, and to report its end. */
#define PATIENCE 2.0
/* The command is not the runner's child, so it is looked at this often; and once it has gone, what
 * is left of the job. */
#define COMMAND_INTERVAL 1.0
#define REST_INTERVAL 0.02

struct foreground {
    int turn;
    pid_t keeper_pid, command_pid;
    int keeper, command; /* their directories in /proc */
    struct report end;   /* its kind is REPORT_END once it has come */
    bool caller_is_gone, keeper_is_gone;
    double silent_until; /* INFINITY until the command is found dead without a report */
};

static void foreground_close(struct foreground *job)
{
    close_fd(&job->turn);
    close_fd(&job->keeper);
    close_fd(&job->command);
}

/* Gives the directory of the process of that user which sends the report, or -1. */
static int meet(int turn, enum report_kind kind, uid_t uid, double until, pid_t *pid)
{
    struct report report;
    struct ucred sender;

    poll(&(struct pollfd){.fd = turn, .events = POLLIN}, 1, poll_timeout(until));
    if (!turn_receive_report(turn, &report, &sender) || report.kind != kind)
        return -1;

    /* The sender may have exited since, and another user's process have got its pid. */
    AUTO_CLOSE int directory = process_open(*pid = sender.pid);
    return process_is_of(directory, uid) ? take_fd(&directory) : -1;
}

static bool greet(struct foreground *job, const struct order *order)
{
    double until = clock_seconds(CLOCK_MONOTONIC) + PATIENCE;
    uid_t uid = order->header.process.uid;

    return turn_send_order(job->turn, order) &&
           (job->keeper = meet(job->turn, REPORT_KEEPER, uid, until, &job->keeper_pid)) >= 0 &&
           (job->command = meet(job->turn, REPORT_COMMAND, uid, until, &job->command_pid)) >= 0 &&
           process_parent(job->command_pid) == job->keeper_pid;
}

/* A pool's nice value never lowers the caller's. */
static int confine(struct runner *runner, const struct order *order, pid_t pid)
{
    int nice = order->header.process.nice;

    if (nice != NICE_UNCHANGED && setpriority(PRIO_PROCESS, (id_t)pid, nice) < 0)
        return -errno;
    return limits_take_in(&runner->limits, pid);
}

static void hear_keeper(struct runner *runner, struct foreground *job)
{
    struct report report;
    bool came = turn_receive_report(job->turn, &report, &(struct ucred){0});

    if (came && report.kind == REPORT_CALLER_GONE && !job->caller_is_gone) {
        job->caller_is_gone = true;
        tree_spare_servers(&runner->tree);
        runner_interrupt(runner, JOB_CANCELLED);
    } else if (came && report.kind == REPORT_END && !process_is_alive(job->command)) {
        job->end = report;
        /* Ctrl-C has reached the other processes too. */
        if (report.interrupted && WTERMSIG(report.status) != SIGINT) {
            tree_spare_servers(&runner->tree);
            tree_end(&runner->tree, runner->kill_grace);
        }
    } else {
        job->keeper_is_gone = true;
        process_kill_family(job->command, job->command_pid);
        tree_kill(&runner->tree);
    }
}

/* The keeper may have been stopped along with the command. */
static bool has_ended(struct foreground *job, double now)
{
    if (job->end.kind == REPORT_END)
        return true;
    if (process_is_alive(job->command))
        return false;
    process_signal(job->keeper, SIGCONT);
    job->silent_until = fmin(job->silent_until, now + PATIENCE);
    return job->keeper_is_gone || now >= job->silent_until;
}

static void watch(struct runner *runner, struct foreground *job)
{
    struct process_tree *tree = &runner->tree;

    while (tree->anyone_alive) {
        bool listens = !job->keeper_is_gone && tree->leader_alive;
        struct pollfd turn = {.fd = listens ? job->turn : -1, .events = POLLIN};

        runner_wait(runner, &turn, 1,
                    clock_seconds(CLOCK_MONOTONIC) + (listens ? COMMAND_INTERVAL : REST_INTERVAL));
        if (turn.revents)
            hear_keeper(runner, job);
        if (tree->leader_alive && has_ended(job, clock_seconds(CLOCK_MONOTONIC)))
            tree_note_exit(tree, job->end.status);
        tree->anyone_alive =
            tree->leader_alive || ((tree->ending || tree->linger > 0) && tree_signal(tree, 0) > 0);
    }
}

static void record(struct runner *runner, const struct foreground *job)
{
    const struct report *end = &job->end;
    struct process_tree *tree = &runner->tree;
    struct note *note = &runner->note;
    enum job_state state = runner->verdict;

    if (end->kind == REPORT_END) {
        runner_note_exit(runner);
        note->cpu_user = (double)end->cpu_user / 1e6;
        note->cpu_system = (double)end->cpu_system / 1e6;
        note->max_rss = tree->max_rss = (int64_t)MIN(end->max_rss, INT64_MAX / KIB) * (int64_t)KIB;
        tree->page_faults = end->page_faults;
    }
    note->extras.peak_memory = limits_peak(&runner->limits, tree);
    if (state == JOB_RUNNING && end->kind != REPORT_END)
        state = job->keeper_is_gone ? JOB_CANCELLED : JOB_LOST;
    else if (state == JOB_RUNNING)
        state = note->exit_code == 0 ? JOB_SUCCEEDED
                : end->interrupted   ? JOB_CANCELLED
                                     : JOB_FAILED;
    limits_let_go(&runner->limits);
    runner_finish(runner, state,
                  state == JOB_LOST ? "its caller did not say how it ended"
                  : state == JOB_CANCELLED && (job->caller_is_gone || job->keeper_is_gone)
                      ? "its caller was killed"
                      : end->error);
}

/* What the caller can bring about fails only its own job. Any other failure is the pool's. */
static void run(struct runner *runner, const struct order *order, struct foreground *job)
{
    AUTO_CLOSE int unused = -1;
    AUTO_FREE char *why = NULL;
    int r;

    runner->note.pid = job->command_pid;
    runner->note.pid_seen_at = clock_seconds(CLOCK_BOOTTIME);
    runner->note.extras.keeper = job->keeper_pid;
    if ((r = limits_begin(&runner->limits, order, &unused)) < 0) {
        explain(&why, r, "cannot make the cgroup %s: %s", runner->limits.path, strerror(-r));
        runner_hand_back(runner, why);
    } else if ((r = journal_write(RUNNER_JOURNAL, &runner->note)) < 0) {
        explain(&why, r, "cannot write a runner's journal: %s", strerror(-r));
        runner_hand_back(runner, why);
    } else if ((r = confine(runner, order, job->command_pid)) < 0) {
        explain(&why, r,
                "it was not run, because it cannot be given its cgroup, cores or nice value: %s",
                strerror(-r));
        runner_finish(runner, JOB_FAILED, why);
    } else {
        tree_begin_kept(&runner->tree, job->command_pid, job->keeper_pid, job->keeper);
        limits_mark_keeper(job->keeper_pid, true);
        runner->command = order;
        send(job->turn, "", 1, MSG_DONTWAIT);
        watch(runner, job);
        runner->command = NULL;
        limits_mark_keeper(job->keeper_pid, false);
        record(runner, job);
        send(job->turn, &runner->note, sizeof(runner->note), MSG_DONTWAIT);
        tree_begin(&runner->tree, 0);
    }
    limits_end(&runner->limits);
}

void foreground_run(struct runner *runner, const struct order *order)
{
    __attribute__((cleanup(foreground_close))) struct foreground job = {
        descriptor_receive(runner->control), .keeper = -1, .command = -1, .silent_until = INFINITY};
    bool answers = greet(&job, order);

    runner_begin(runner, order);
    if (answers)
        run(runner, order, &job);
    else
        runner_hand_back(runner, NULL);
}
