#include "runner/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/paths.h"
#include "base/shell.h"
#include "base/units.h"

/* New output, and a new job's pid, are announced after so long, so that a short or a chatty job
 * costs few messages. */
#define ANNOUNCE_DELAY 0.01
#define PROGRESS_INTERVAL 0.1
#define USUAL_FD_LIMIT 1024
#define TOUCH_INTERVAL 60.0
/* At a shutdown a job has the time that it asked for with its warning, up to this. */
#define SAVING_TIME_MAX 300.0
/* Past so many changes of stream, their order is not kept. */
#define SWITCHES_MAX (1 << 20)

/*
 * Jobs inherit what is ignored here. glibc's posix_spawn() leaves its own two signals ignored and
 * its sigaction() will not touch them, hence the bare call. All zeroes is SIG_DFL.
 */
static void reset_signals(void)
{
    const uint64_t action[8] = {0};
    for (int number = 1; number < NSIG; number++)
        if (number >= __SIGRTMIN || signal(number, SIG_DFL) == SIG_ERR)
            syscall(SYS_rt_sigaction, number, action, NULL, NSIG / 8);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static sigset_t heeded_signals(bool is_busy)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    /* An agent inherits the mask, and so misses none. */
    sigaddset(&set, AGENT_SIGNAL);
    if (is_busy) {
        sigaddset(&set, SIGTERM);
        sigaddset(&set, SIGHUP);
    }
    return set;
}

void runner_set_busy(bool is_busy)
{
    const sigset_t blocked = heeded_signals(is_busy);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

int runner_init(struct runner *runner)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MIN(files.rlim_max, USUAL_FD_LIMIT);

    const sigset_t heeded = heeded_signals(true);
    reset_signals();
    runner_set_busy(false);
    prefer_short_turns();

    if (listen(RUNNER_LISTENER, 8) < 0 || !close_from(RUNNER_FD_END) ||
        setrlimit(RLIMIT_NOFILE, &files) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        prctl(PR_SET_NAME, RUNNER_NAME) < 0 || chdir("/") < 0)
        return -errno;
    for (int fd = RUNNER_CONTROL; fd < RUNNER_FD_END; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);

    *runner = (struct runner){
        .control = RUNNER_CONTROL,
        .boot = boot_id_read(),
        .spawner = spawner_new(),
        .cancel_spawner = spawner_new(),
        .tree.helper.socket = -1,
        .limits = NO_LIMITS,
        .terminal.master = -1,
        .timer = NO_TIMER,
        .announce_at = INFINITY,
        .tell_usage_at = INFINITY,
        .touch_at = INFINITY,
        .tell_progress_at = INFINITY,
        .signals = signalfd(-1, &heeded, SFD_CLOEXEC | SFD_NONBLOCK),
    };
    tree_begin(&runner->tree, 0);
    return runner->signals < 0 ? -errno : 0;
}

void runner_tell(struct runner *runner, const struct note *note)
{
    send(runner->control, note, sizeof(*note), note_is_news(note) ? MSG_DONTWAIT : 0);
}

/* A handler's CPU time is counted as in its job's final record. */
static void tell_usage(struct runner *runner)
{
    struct note note = runner->note;

    runner->tell_usage_at = INFINITY;
    note.kind = NOTE_USAGE;
    note.pid = runner->tree.leader;
    note.cpu_user = runner->command ? runner->limits.cpu_time
                                    : tree_leader_cpu_time(&runner->tree) - runner->cpu_before;
    note.max_rss = runner->limits.held;
    if (runner->command && order_is_for_cluster(runner->command)) {
        note.cpu_user = NAN;
        note.max_rss = -1;
    }
    runner_tell(runner, &note);
}

static void tell_progress(struct runner *runner)
{
    runner->tell_progress_at = INFINITY;
    runner->told_progress_at = clock_seconds(CLOCK_MONOTONIC);
    runner_tell(runner, &runner->progress);
}

void runner_note_progress(struct runner *runner, const char *json)
{
    runner->progress = (struct note){.kind = NOTE_PROGRESS, .id = runner->note.id};
    snprintf(runner->progress.short_text, NOTE_TEXT_SIZE, "%s", json);
    runner->tell_progress_at = runner->told_progress_at + PROGRESS_INTERVAL;
}

void runner_announce(struct runner *runner)
{
    if (isinf(runner->announce_at))
        runner->announce_at = clock_seconds(CLOCK_MONOTONIC) + ANNOUNCE_DELAY;
}

/* It starts as the job's launcher did, but on no terminal, and is one of the job's processes. */
static bool start_cancel_command(struct runner *runner)
{
    const char *text = runner->command ? order_text(runner->command, TEXT_CANCEL_COMMAND) : "";
    AUTO_BUFFER struct buffer argv = {0};
    struct order_options plain = {0};

    if (!*text)
        return false;
    struct order order = *runner->command;
    shell_add_words(&argv, text);
    order.parts[PART_ARGV] = argv;
    order.parts[PART_OPTIONS].data = (char *)&plain;
    order.parts[PART_REDIRECTION].size = 0;
    const int stdio[] = {STDIN_FILENO, runner->command_errors, runner->command_errors, -1};
    return spawn(runner->cancel_spawner, &order, stdio, NULL, &runner->tree) > 0;
}

void runner_interrupt(struct runner *runner, enum job_state verdict)
{
    bool was_warned = runner->warned_to_end;

    runner->warned_to_end = false;
    runner->timer.warn_at = runner->timer.deadline = INFINITY;
    if ((runner->verdict == JOB_RUNNING || was_warned) && tree_is_at_work(&runner->tree)) {
        runner->verdict = was_warned ? JOB_CANCELLED : verdict;
        runner->asked_to_end =
            runner->tree.leader_alive && !runner->tree.ending && start_cancel_command(runner);
        if (runner->asked_to_end)
            runner->tree.end_at = clock_seconds(CLOCK_MONOTONIC) + runner->kill_grace;
    }
    if (!runner->asked_to_end)
        tree_end(&runner->tree, runner->kill_grace);
}

static void cancel(struct runner *runner, bool warn_first)
{
    struct timer *timer = &runner->timer;

    if (warn_first && runner->warned_to_end)
        return;
    if (!warn_first || !timer->warn_signal || (runner->note.flags & NOTE_PENDING) ||
        !runner->tree.leader_alive || runner->verdict != JOB_RUNNING) {
        runner_interrupt(runner, JOB_CANCELLED);
        return;
    }
    runner->verdict = JOB_CANCELLED;
    runner->warned_to_end = true;
    timer->warn_at = INFINITY;
    double saving_time = runner->is_going_down ? MIN(timer->warn_before, SAVING_TIME_MAX) : 0;
    timer->deadline =
        MIN(timer->deadline, clock_seconds(CLOCK_MONOTONIC) + MAX(runner->kill_grace, saving_time));
    tree_signal(&runner->tree, SIGCONT);
    tree_warn(&runner->tree, timer->warn_signal);
}

static void obey(struct runner *runner, const struct order *order)
{
    switch (order->header.kind) {
    case ORDER_CANCEL:
        cancel(runner, order->header.warn_first);
        break;
    case ORDER_SET_TIMEOUT:
        if (runner->verdict == JOB_RUNNING && !runner->tree.ending)
            timer_set(&runner->timer, order->header.timeout, clock_seconds(CLOCK_MONOTONIC));
        break;
    case ORDER_SIGNAL:
        tree_signal(&runner->tree, order->header.signal);
        break;
    case ORDER_TYPE:
        terminal_type(&runner->terminal, order);
        break;
    case ORDER_SET_MAX_OUTPUT:
        for (enum stream s = 0; s < STREAM_COUNT; s++)
            runner->captures[s].limit = order->header.max_output;
        break;
    case ORDER_TRUNCATE:
        for (enum stream s = 0; s < STREAM_COUNT; s++)
            runner->captures[s].limit = runner->captures[s].size;
        break;
    default:
        break;
    }
}

static void hear_daemon(struct runner *runner)
{
    if (runner->control < 0) {
        /* The next daemon looks for the note, so write it again in case it was damaged. */
        runner->control = accept4(RUNNER_LISTENER, NULL, NULL, SOCK_CLOEXEC);
        journal_write(RUNNER_JOURNAL, &runner->note);
        runner->tell_usage_at = 0;
        return;
    }
    struct order order;
    if (order_receive(runner->control, &order) < 0)
        close_fd(&runner->control);
    else if (order.header.id == runner->note.id)
        obey(runner, &order);
    order_free(&order);
}

/* The job may have got the same signal, and died of it. So it is reaped only afterwards. */
static void hear_signals(struct runner *runner)
{
    struct signalfd_siginfo came[3];
    ssize_t size = read(runner->signals, came, sizeof(came));

    if (size > 0 && came[0].ssi_signo != SIGCHLD && !runner->is_going_down) {
        runner->is_going_down = true;
        if (runner->note.kind == NOTE_STARTED && runner->verdict == JOB_RUNNING) {
            cancel(runner, true);
            runner->is_cut_off = runner->verdict == JOB_CANCELLED;
        }
    }
    if (!runner->tree.is_kept)
        tree_reap(&runner->tree);
}

void runner_wait(struct runner *runner, struct pollfd *fds, size_t count, double until)
{
    int daemon = runner->control >= 0 ? runner->control : RUNNER_LISTENER;
    struct pollfd all[5] = {
        {.fd = runner->signals, .events = POLLIN},
        {.fd = runner->note.kind == NOTE_STARTED ? daemon : -1, .events = POLLIN},
    };
    for (size_t i = 0; i < count; i++)
        all[2 + i] = (struct pollfd){.fd = fds[i].fd, .events = fds[i].events};
    until = MIN(until, tree_next_duty(&runner->tree));
    until = MIN(until, MIN(runner->timer.deadline, runner->timer.warn_at));
    until = MIN(until, MIN(runner->announce_at, runner->limits.measure_at));
    until = MIN(until, MIN(runner->tell_usage_at, runner->touch_at));
    poll(all, 2 + count, poll_timeout(MIN(until, runner->tell_progress_at)));
    for (size_t i = 0; i < count; i++)
        fds[i] = all[2 + i];

    if (all[0].revents)
        hear_signals(runner);
    if (all[1].revents)
        hear_daemon(runner);

    double now = clock_seconds(CLOCK_MONOTONIC);
    if (now >= runner->timer.deadline)
        runner_interrupt(runner, JOB_TIMED_OUT);
    if (now >= runner->timer.warn_at) {
        runner->timer.warn_at = INFINITY;
        runner->timer.warned = true;
        tree_warn(&runner->tree, runner->timer.warn_signal);
    }
    if (now >= runner->announce_at) {
        runner->announce_at = INFINITY;
        uint32_t flags = runner->terminal.keys.size > UNREAD_KEYS_MAX ? NOTE_KEYS_WAIT : 0;
        runner_tell(runner,
                    &(struct note){.kind = NOTE_OUTPUT, .flags = flags, .id = runner->note.id});
    }
    if (now >= runner->tell_progress_at)
        tell_progress(runner);
    if (now >= runner->touch_at) {
        runner->touch_at = now + TOUCH_INTERVAL;
        futimens(RUNNER_JOURNAL, NULL);
    }
    bool measured = limits_tend(&runner->limits, &runner->tree);
    if (runner->note.kind == NOTE_STARTED && (measured || now >= runner->tell_usage_at))
        tell_usage(runner);
    tree_tend(&runner->tree, runner->kill_grace);
}

/* The helper's user can stop it, so it is never waited for to the exclusion of a cancel. */
bool runner_ask_helper(struct runner *runner, const struct buffer *question, struct buffer *reply,
                       double until)
{
    struct pollfd helper = {.fd = runner->tree.helper.socket};

    for (size_t sent = 0; reply->size == 0 || reply->data[reply->size - 1];) {
        ssize_t n = sent < question->size ? send(helper.fd, question->data + sent,
                                                 question->size - sent, MSG_DONTWAIT)
                                          : 0;
        sent += (size_t)MAX(n, 0);
        helper.events = sent < question->size ? POLLOUT : POLLIN;
        runner_wait(runner, &helper, 1, until);
        bool interrupted = runner->note.kind == NOTE_STARTED && runner->verdict != JOB_RUNNING;
        if (interrupted || clock_seconds(CLOCK_MONOTONIC) >= until ||
            ((helper.revents & ~POLLOUT) && buffer_read(reply, helper.fd, 64 * KIB) <= 0))
            return false;
    }
    return true;
}

pid_t runner_spawn(struct runner *runner, const struct order *order, const int stdio[3],
                   const struct note *started, char **why)
{
    AUTO_CLOSE int cgroup = -1;
    int r = limits_begin(&runner->limits, order, &cgroup);

    if (r < 0)
        return explain(why, r, "cannot make the cgroup %s: %s", runner->limits.path, strerror(-r));
    pid_t pid = spawn(runner->spawner, order, (int[]){stdio[0], stdio[1], stdio[2], cgroup},
                      started, &runner->tree);

    if (pid > 0)
        tree_begin(&runner->tree, pid);
    return pid;
}

void runner_begin(struct runner *runner, const struct order *order)
{
    const struct order_header *header = &order->header;
    /* A call that goes to a second handler keeps a timeout that has been changed. */
    bool is_second_try = runner->note.sequence == header->sequence;
    double timeout = is_second_try ? runner->timer.timeout : header->timeout;
    double now = clock_seconds(CLOCK_MONOTONIC);

    runner->note = (struct note){
        .kind = NOTE_STARTED,
        .flags =
            (order_is_for_cluster(order) ? NOTE_PENDING | NOTE_HAS_AGENT : NOTE_TIMEOUT_MOVES) |
            (order_is_redirected(order) ? NOTE_REDIRECTED : 0),
        .boot = runner->boot,
        .sequence = header->sequence,
        .id = header->id,
        .attempt = header->attempt,
        .worker_slot = header->worker_slot,
        .batch_slot = (uint32_t)order_options(order)->batch_slot,
        .exit_code = -1,
        .started_at = clock_seconds(CLOCK_REALTIME),
        .cpu_user = NAN,
        .cpu_system = NAN,
        .max_rss = -1,
    };
    for (enum stream s = 0; s < STREAM_COUNT; s++)
        runner->captures[s] = capture_new(header->id, header->attempt, s, header->max_output);
    runner->switches = capture_new(header->id, header->attempt, STREAM_ORDER,
                                   SWITCHES_MAX * sizeof(struct stream_switch));
    runner->verdict = JOB_RUNNING;
    runner->warned_to_end = runner->asked_to_end = false;
    runner->timer =
        timer_new(order_options(order), timeout, order_is_for_cluster(order) ? INFINITY : now);
    runner->tell_usage_at = now + ANNOUNCE_DELAY;
    runner->touch_at = now + TOUCH_INTERVAL;
    runner->kill_grace = header->kill_grace;
}

void runner_leave_queue(struct runner *runner, double began_at)
{
    runner->note.flags &= ~(uint32_t)NOTE_PENDING;
    runner->note.started_at =
        clock_seconds(CLOCK_REALTIME) - (clock_seconds(CLOCK_MONOTONIC) - began_at);
    journal_write(RUNNER_JOURNAL, &runner->note);
    runner->tell_usage_at = 0;
    if (runner->verdict == JOB_RUNNING)
        runner->timer = timer_new(order_options(runner->command), runner->timer.timeout, began_at);
}

static void note_output(struct runner *runner, enum stream stream)
{
    const struct stream_switch before = {
        {runner->captures[STREAM_STDOUT].size, runner->captures[STREAM_STDERR].size}};

    if (runner->captures[stream].truncated)
        return;
    runner_announce(runner);
    if (stream != runner->last_stream && before.sizes[runner->last_stream] > 0)
        capture_add(&runner->switches, (const char *)&before, sizeof(before));
    runner->last_stream = stream;
}

void runner_keep_output(struct runner *runner, enum stream stream, const char *data, size_t size)
{
    note_output(runner, stream);
    capture_add(&runner->captures[stream], data, size);
}

/* Takes only what is there now, so that a writer that never stops cannot hold the runner. */
size_t runner_drain(struct runner *runner, enum stream stream, int pipe)
{
    size_t waiting = pipe_backlog(pipe);

    if (waiting > 0) {
        note_output(runner, stream);
        capture_move(&runner->captures[stream], pipe, waiting);
    }
    return waiting;
}

void runner_note_exit(struct runner *runner)
{
    int status = runner->tree.status;
    runner->note.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    runner->note.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void conclude(struct runner *runner, enum note_kind kind, const char *text)
{
    struct note *note = &runner->note;

    if (isfinite(runner->tell_progress_at))
        tell_progress(runner);
    note->kind = (uint8_t)kind;
    note->finished_at = clock_seconds(CLOCK_REALTIME);
    snprintf(note->short_text, NOTE_TEXT_SIZE, "%s", text ? text : "");
    for (enum stream s = 0; s < STREAM_COUNT; s++) {
        note->bytes[s] = runner->captures[s].size;
        note->flags |= runner->captures[s].truncated ? NOTE_TRUNCATED : 0;
        close_fd(&runner->captures[s].file);
    }
    close_fd(&runner->switches.file);
    runner->timer = NO_TIMER;
    runner->announce_at = runner->tell_usage_at = runner->touch_at = INFINITY;
    journal_write(RUNNER_JOURNAL, note);
    runner_tell(runner, note);
}

/* As it was typed, if it is round. */
static struct label size_text(int64_t bytes)
{
    return bytes % (int64_t)MIB == 0 ? format_size(bytes) : approximate_size((double)bytes);
}

void runner_finish(struct runner *runner, enum job_state state, const char *text)
{
    struct note *note = &runner->note;
    bool over = runner->verdict == JOB_RUNNING &&
                !(note->flags & (NOTE_HAS_RESULT | NOTE_LONG_TEXT)) &&
                limits_exceeded(&runner->limits);
    int64_t limit = runner->limits.options.memory_limit;
    AUTO_FREE char *complaint =
        !over ? NULL
              : xasprintf("it ran out of memory%s%s", limit ? ": its limit was " : "",
                          limit ? size_text(limit).text : "");

    note->extras.memory_limit = limit;
    note->extras.out_of_memory = over;
    note->state = (uint8_t)(over ? JOB_FAILED : runner->is_cut_off ? JOB_LOST : state);
    conclude(runner, NOTE_FINISHED, over ? complaint : text);
}

void runner_hand_back(struct runner *runner, const char *cause)
{
    conclude(runner, NOTE_UNSTARTED, cause);
}

int pipe_open(int ends[2], int own)
{
    return pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[own], F_SETFL, O_NONBLOCK) < 0 ? -errno : 0;
}

void pipe_close(int (*ends)[2])
{
    close_fd(&(*ends)[0]);
    close_fd(&(*ends)[1]);
}

size_t pipe_backlog(int fd)
{
    int waiting = 0;
    ioctl(fd, FIONREAD, &waiting);
    return (size_t)waiting;
}
