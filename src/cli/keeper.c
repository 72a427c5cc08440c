#include "cli/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "base/program.h"
#include "base/shell.h"

/* With this the caller tells the keeper of each signal that it gets. The value is that signal's
 * number, which is negative if the terminal has sent the signal to the running command too. */
#define SIGNAL_NEWS (SIGRTMAX - 1)
/* A shell's redirections are below this. */
#define INHERITED_MAX 64

/* What only the keeper's process has. */
struct watch {
    struct keeper_record *record;
    int turn;
    struct order order;
    pid_t caller, command; /* each is 0 once it has gone */
    sigset_t meant_for_caller;
};

static sigset_t set_of(const int *numbers)
{
    sigset_t set;

    for (sigemptyset(&set); *numbers; numbers++)
        sigaddset(&set, *numbers);
    return set;
}

static bool take_pending(const sigset_t *set)
{
    return sigtimedwait(set, NULL, &(struct timespec){0}) > 0;
}

/* Whoever is at the other end of a pipe must see it close when the command closes it. What this
 * program opens itself is marked close-on-exec. */
static void close_inherited(void)
{
    for (int fd = 0; fd < INHERITED_MAX; fd++)
        if (fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
}

int become_command(const struct order *order, char error[NOTE_TEXT_SIZE])
{
    const struct buffer *input = &order->parts[PART_INPUT];
    const char *directory = buffer_text(&order->parts[PART_CWD]);
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_FREE char **argv = buffer_strings(&order->parts[PART_ARGV]);

    /* A path may lead elsewhere than the directory that it was read from, or be closed to us. */
    if (!(here && strcmp(here, directory) == 0) && chdir(directory) < 0) {
        snprintf(error, NOTE_TEXT_SIZE, "cannot enter directory %.200s: %s", directory,
                 strerror(errno));
        return EXIT_CANNOT_RUN;
    }
    environ = buffer_strings(&order->parts[PART_ENV]);
    if (input->size == 0 || dup2(memfd_holding(input->data, input->size), STDIN_FILENO) >= 0)
        execvp(argv[0], argv);

    int failure = errno;
    AUTO_FREE char *cause = failure == ENOENT ? program_explain(argv[0], true) : NULL;
    snprintf(error, NOTE_TEXT_SIZE, "cannot run %.100s: %s", argv[0],
             cause                                       ? cause
             : failure == ENOENT && strchr(argv[0], '=') ? "to set a variable, give --env before it"
                                                         : strerror(failure));
    return failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static _Noreturn void start_command(const struct keeper *keeper, int turn,
                                    const struct order *order)
{
    if (!turn_send_report(turn, &(struct report){.kind = REPORT_COMMAND}) ||
        recv(turn, &(char){0}, 1, 0) != 1)
        _exit(EXIT_FAILURE);
    keeper->record->has_started = true;
    signal(SIGCHLD, keeper->on_child);
    sigprocmask(SIG_SETMASK, &keeper->mask, NULL);
    _exit(become_command(order, keeper->record->end.error));
}

/* A signal for the whole group is pending in the keeper too. Linux signals the newest member of a
 * group first; if it did not, the command could get a signal twice. */
static void pass_on(struct watch *watch, int news)
{
    int number = abs(news);
    sigset_t one = set_of((int[]){number, 0});
    bool reached_command = (take_pending(&one) || news < 0) && getpgid(watch->command) == getpgrp();

    sigaddset(&watch->meant_for_caller, number);
    if (watch->command && !reached_command)
        sigqueue(watch->command, number, (union sigval){0});
}

/* The caller stops when the command does, so that its shell sees that, and goes on with it. */
static void mirror(struct watch *watch, int stop)
{
    bool was_stopped = watch->record->is_stopped;

    watch->record->is_stopped = stop;
    watch->record->stop = stop == SIGSTOP ? 0 : stop;
    if (getppid() == watch->caller && (stop || was_stopped))
        kill(watch->caller, !stop ? SIGCONT : stop == SIGSTOP ? SIGSTOP : SIGCHLD);
}

static uint64_t microseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

/* The shell and env(1) say little of why they found no program. */
static void explain_not_found(const struct order *order, char error[NOTE_TEXT_SIZE])
{
    AUTO_FREE char *name = shell_program_of(&order->parts[PART_ARGV]);

    environ = buffer_strings(&order->parts[PART_ENV]);

    AUTO_FREE char *cause =
        chdir(order->parts[PART_CWD].data) == 0 ? program_explain(name, false) : NULL;
    if (cause)
        snprintf(error, NOTE_TEXT_SIZE, "cannot run %.100s: %s", name, cause);
}

static void report_end(struct watch *watch, int status)
{
    struct report *end = &watch->record->end;
    struct rusage usage;
    sigset_t pending;

    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_FOUND && !end->error[0])
        explain_not_found(&watch->order, end->error);
    getrusage(RUSAGE_CHILDREN, &usage);
    sigpending(&pending);
    sigorset(&pending, &pending, &watch->meant_for_caller);
    end->kind = REPORT_END;
    end->status = status;
    end->interrupted = WIFSIGNALED(status) && sigismember(&pending, WTERMSIG(status));
    end->page_faults = (uint32_t)(usage.ru_minflt + usage.ru_majflt);
    end->cpu_user = microseconds(usage.ru_utime);
    end->cpu_system = microseconds(usage.ru_stime);
    end->max_rss = (uint64_t)usage.ru_maxrss;
    turn_send_report(watch->turn, end);
    watch->command = 0;
}

static void reap(struct watch *watch)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED | __WALL)) > 0;) {
        if (pid != watch->command)
            continue;
        mirror(watch, WIFSTOPPED(status) ? WSTOPSIG(status) : 0);
        if (WIFEXITED(status) || WIFSIGNALED(status))
            report_end(watch, status);
    }
    if (watch->caller && getppid() != watch->caller) {
        watch->caller = 0;
        turn_send_report(watch->turn, &(struct report){.kind = REPORT_CALLER_GONE});
    }
}

/* A runner that closes with a report unread makes the first read fail. */
static void read_verdict(const struct watch *watch)
{
    struct note note;

    for (ssize_t n; (n = recv(watch->turn, &note, sizeof(note), MSG_DONTWAIT)) > 0 ||
                    (n < 0 && errno == ECONNRESET);)
        if (n == sizeof(note))
            watch->record->verdict = note;
}

/* The runner's next packet is for the command. So the keeper reads the socket only once it is
 * closed. */
static void watch_command(struct watch *watch, int signals)
{
    struct pollfd fds[] = {{.fd = watch->turn}, {.fd = signals, .events = POLLIN}};
    struct signalfd_siginfo came;

    for (reap(watch); !fds[0].revents; reap(watch)) {
        poll(fds, ARRAY_SIZE(fds), -1);
        while (read(signals, &came, sizeof(came)) > 0)
            if ((int)came.ssi_signo == SIGNAL_NEWS && came.ssi_code == SI_QUEUE)
                pass_on(watch, came.ssi_int);
    }
    read_verdict(watch);

    /* Without its runner, the job has no reservation. */
    if (watch->command) {
        AUTO_CLOSE int directory = process_open(watch->command);
        process_kill_family(directory, watch->command);
        kill(watch->command, SIGKILL);
        waitpid(watch->command, NULL, 0);
        mirror(watch, 0);
    }
}

static _Noreturn void keep(const struct keeper *keeper, int turn, pid_t caller, char **argv)
{
    struct watch watch = {keeper->record, turn, .caller = caller};
    sigset_t own = set_of((int[]){SIGCHLD, SIGNAL_NEWS, 0}), others;
    int signals = signalfd(-1, &own, SFD_CLOEXEC | SFD_NONBLOCK);

    /* If `pkill tpool` matched the keeper too, its signal would pass for one to the whole group. */
    for (char **word = argv; *word; word++)
        memset(*word, 0, strlen(*word));
    prctl(PR_SET_NAME, "job-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
    if (signals < 0)
        _exit(errno);
    if (getppid() != caller || !turn_send_report(turn, &(struct report){.kind = REPORT_KEEPER}) ||
        !turn_receive_order(turn, &watch.order))
        _exit(EXIT_SUCCESS);
    if ((watch.command = fork()) < 0)
        _exit(errno);
    if (watch.command == 0)
        start_command(keeper, turn, &watch.order);

    /* What came for the group before the command was in it has yet to be passed on. */
    sigfillset(&others);
    sigdelset(&others, SIGNAL_NEWS);
    while (take_pending(&others))
        continue;
    close_inherited();
    watch_command(&watch, signals);
    _exit(EXIT_SUCCESS);
}

void keeper_start(struct keeper *keeper, int turn, int connection, char **argv)
{
    void *shared = mmap(NULL, sizeof(*keeper->record), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t caller = getpid();
    sigset_t all;

    if (shared == MAP_FAILED)
        out_of_memory();
    *keeper = (struct keeper){.record = shared, .on_child = signal(SIGCHLD, SIG_DFL)};
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &keeper->mask);
    if ((keeper->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        (keeper->pid = fork()) < 0) {
        keeper->pid = 0;
        keeper->failure = errno;
    } else if (keeper->pid == 0) {
        close(connection);
        keep(keeper, turn, caller, argv);
    }
}

/* SIGCONT undoes a stop that is pending, so a command that goes on meanwhile leaves none behind. */
static void stop_with_command(struct keeper_record *record)
{
    int stop = atomic_exchange(&record->stop, 0);
    sigset_t one = set_of((int[]){stop, 0});

    if (!stop)
        return;
    raise(stop);
    if (!record->is_stopped)
        take_pending(&one);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

void keeper_attend(struct keeper *keeper)
{
    struct signalfd_siginfo came;
    int status;

    while (keeper->pid && read(keeper->signals, &came, sizeof(came)) > 0)
        if (came.ssi_signo != SIGCHLD && (pid_t)came.ssi_pid != keeper->pid) {
            keeper->last_signal = (int)came.ssi_signo;
            bool is_typed = keeper->record->has_started && came.ssi_code == SI_KERNEL &&
                            (came.ssi_signo == SIGINT || came.ssi_signo == SIGQUIT ||
                             came.ssi_signo == SIGWINCH);
            sigqueue(
                keeper->pid, SIGNAL_NEWS,
                (union sigval){.sival_int = is_typed ? -keeper->last_signal : keeper->last_signal});
        }
    if (keeper->pid && waitpid(keeper->pid, &status, WNOHANG) > 0) {
        keeper->pid = 0;
        keeper->failure = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
        close_fd(&keeper->signals);
    } else if (keeper->pid) {
        stop_with_command(keeper->record);
    }
    if (keeper->pid && keeper->record->has_started && !keeper->has_let_go) {
        keeper->has_let_go = true;
        close_inherited();
    }
}

void keeper_free(struct keeper *keeper)
{
    close_fd(&keeper->signals);
    if (!keeper->record->has_started) {
        signal(SIGCHLD, keeper->on_child);
        sigprocmask(SIG_SETMASK, &keeper->mask, NULL);
        if (keeper->last_signal)
            raise(keeper->last_signal);
    }
    munmap(keeper->record, sizeof(*keeper->record));
}
