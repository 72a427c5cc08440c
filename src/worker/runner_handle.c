#include "worker/runner_handle.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/process.h"
#include "store/files.h"
#include "wire/order.h"
#include "worker/cgroup.h"
#include "worker/orphans.h"
#include "worker/own_files.h"

#define JOURNAL ".journal"
#define SOCKET ".sock"
#define DRAFT ".new"
#define HOLDING ".holding"
#define WENT_DOWN "the machine went down while it ran"

/* An idle runner exits as its daemon dies. One that has not after so long is stuck. */
#define STUCK_AFTER 5.0
#define PAUSE_US 1000

struct file_name {
    char text[96];
};

static struct file_name file_name(const struct runner_handle *runner, const char *suffix)
{
    struct file_name name;
    snprintf(name.text, sizeof(name.text), "%s%s", runner->name, suffix);
    return name;
}

/* By way of the descriptor, because the state directory's path may be too long for a socket. */
static struct file_name socket_path(const struct worker_context *context,
                                    const struct runner_handle *runner)
{
    struct file_name path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d/%s" SOCKET,
             context->directories->runners, runner->name);
    return path;
}

/* It gets its name whole and locked, so no daemon ever takes it for damaged or dead. */
static int create_journal(const struct worker_context *context, const struct runner_handle *runner,
                          int *fd)
{
    int runners = context->directories->runners;
    *fd =
        openat(runners, file_name(runner, DRAFT).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (*fd < 0 || flock(*fd, LOCK_EX) < 0)
        return -errno;
    int r = journal_format(*fd);
    if (r == 0 && renameat(runners, file_name(runner, DRAFT).text, runners,
                           file_name(runner, JOURNAL).text) < 0)
        return -errno;
    return r;
}

static int create_listener(const struct worker_context *context, const struct runner_handle *runner,
                           int *fd)
{
    struct sockaddr_un address;
    socket_address(socket_path(context, runner).text, &address);
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return *fd < 0 || bind(*fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -errno : 0;
}

/* `fds` are in the order of enum runner_fd, and none is below RUNNER_FD_END. */
static int spawn_runner(const struct worker_context *context, const int *fds, pid_t *pid)
{
    AUTO_FREE char *program = xasprintf("/proc/self/fd/%d", context->runner_program);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    int error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    for (int fd = 0; fd < RUNNER_FD_END && !error; fd++)
        error = fd < RUNNER_CONTROL
                    ? posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0)
                    : posix_spawn_file_actions_adddup2(&actions, fds[fd - RUNNER_CONTROL], fd);
    if (!error)
        error = posix_spawn(pid, program, &actions, &attributes,
                            (char *[]){(char[]){RUNNER_NAME}, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -error;
}

static int start(const struct worker_context *context, struct runner_handle *runner, char **why)
{
    AUTO_CLOSE int journal = -1;
    AUTO_CLOSE int listener = -1;
    int pair[2] = {-1, -1};

    snprintf(runner->name, sizeof(runner->name), "runner-%016" PRIx64, random_bits());
    int r = create_listener(context, runner, &listener);
    if (r == 0)
        r = create_journal(context, runner, &journal);
    if (r == 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        r = -errno;
    if (r == 0)
        r = spawn_runner(context, (int[]){pair[1], listener, journal, context->directories->output},
                         &runner->child);
    runner->control = pair[0];
    close_fd(&pair[1]);
    if (r < 0) {
        runner_remove(context, runner);
        return explain(why, r, "cannot start a runner: %s", strerror(-r));
    }
    return 0;
}

int runner_start(const struct worker_context *context, struct runner_handle *runner, char **why)
{
    TEMP_FAILURE_RETRY(sem_wait(context->runner_starts));
    int r = start(context, runner, why);
    sem_post(context->runner_starts);
    return r;
}

int runner_list(const struct worker_context *context, struct runner_handle **runners_left,
                size_t *count)
{
    int runners = context->directories->runners;
    AUTO_BUFFER struct buffer names = {0};
    int r = directory_list(runners, &names);

    FOR_EACH_STRING(name, &names) {
        struct runner_handle runner = NO_RUNNER;
        snprintf(runner.name, sizeof(runner.name), "%.*s", (int)strcspn(name, "."), name);
        if (strcmp(name, file_name(&runner, JOURNAL).text) == 0)
            *APPEND(*runners_left, *count) = runner;
        else if (!may_access(runners, file_name(&runner, JOURNAL).text, F_OK) && errno == ENOENT)
            unlinkat(runners, name, 0);
    }
    return r;
}

/* For writing too, because NFS gives an exclusive lock to no other descriptor. */
static int open_journal(const struct worker_context *context, const struct runner_handle *runner)
{
    return openat(context->directories->runners, file_name(runner, JOURNAL).text,
                  O_RDWR | O_CLOEXEC);
}

pid_t runner_pid(const struct runner_handle *runner)
{
    struct ucred peer = {.pid = runner->child};
    if (!peer.pid)
        getsockopt(runner->control, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    return peer.pid;
}

/* If the runner's socket is open after the pid was taken hold of, that pid is still the runner's.
 */
static void kill_stuck(const struct runner_handle *runner)
{
    log_warning("%s neither works nor exits, and is being killed", runner->name);
    AUTO_CLOSE int process = process_open(runner_pid(runner));
    if (poll(&(struct pollfd){.fd = runner->control}, 1, 0) == 0)
        process_signal(process, SIGKILL);
}

/*
 * A runner reads the old connection to its end, and then either has a job, which its journal
 * shows, or exits, which frees its lock. Until one of the two, a job may still be on its way.
 */
int runner_take_over(const struct worker_context *context, struct runner_handle *runner,
                     struct journal *journal)
{
    AUTO_CLOSE int fd = open_journal(context, runner);
    if (fd < 0)
        return -errno;

    for (double stuck_at = clock_seconds(CLOCK_MONOTONIC) + STUCK_AFTER;; usleep(PAUSE_US)) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
            close_fd(&runner->control);
            return journal_read(fd, journal);
        }
        if (errno != EWOULDBLOCK)
            return -errno;
        if (runner->control < 0)
            runner->control = socket_connect(socket_path(context, runner).text, SOCK_NONBLOCK);
        int r = journal_read(fd, journal);
        if (r < 0)
            return r;

        const struct note *latest = journal_latest(journal);
        if (runner->control >= 0 && latest && latest->kind == NOTE_STARTED)
            return fcntl(runner->control, F_SETFL, 0) < 0 ? -errno : 0;
        if (clock_seconds(CLOCK_MONOTONIC) > stuck_at + STUCK_AFTER)
            return runner->control < 0 ? runner->control : -ETIMEDOUT;
        if (runner->control >= 0 && clock_seconds(CLOCK_MONOTONIC) > stuck_at) {
            kill_stuck(runner);
            sleep(1);
        }
    }
}

int runner_read_journal(const struct worker_context *context, const struct runner_handle *runner,
                        struct journal *journal)
{
    AUTO_CLOSE int fd = open_journal(context, runner);
    return fd < 0 ? -errno : journal_read(fd, journal);
}

/* It is written over and never cut short, because ext4 would flush a file that is truncated and
 * then closed. */
int runner_write_holding(const struct worker_context *context, const struct runner_handle *runner,
                         const char *holding)
{
    AUTO_CLOSE int fd = openat(context->directories->runners, file_name(runner, HOLDING).text,
                               O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : write_all(fd, holding, strlen(holding) + 1);
}

json_t *runner_read_holding(const struct worker_context *context,
                            const struct runner_handle *runner)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_read_file(&text, context->directories->runners, file_name(runner, HOLDING).text, MIB);
    return json_loads(buffer_text(&text), 0, NULL);
}

double runner_last_alive(const struct worker_context *context, const struct runner_handle *runner)
{
    struct stat journal = {0};

    fstatat(context->directories->runners, file_name(runner, JOURNAL).text, &journal, 0);
    return (double)journal.st_mtim.tv_sec + (double)journal.st_mtim.tv_nsec / 1e9;
}

void runner_clear_orphans(const struct worker_context *context, const struct runner_handle *runner,
                          const struct note *started, bool just_now)
{
    orphans_await_agent(started);
    cgroup_destroy(context->cgroups, runner->name);
    orphans_kill(started, just_now);
}

static bool predates_boot(const struct note *note)
{
    return note->boot.text[0] && strcmp(note->boot.text, boot_id_read().text) != 0;
}

static void read_text(const struct worker_context *context, const struct note *note,
                      struct outcome *outcome)
{
    AUTO_BUFFER struct buffer text = {0};
    uint64_t checksum = note_extras(note).text_checksum;

    outcome->answer_file = note->flags & NOTE_LONG_TEXT;
    if (!outcome->answer_file) {
        buffer_add_text(&text, note->text);
    } else {
        int r =
            buffer_read_file(&text, context->directories->output,
                             output_name(note->id, note->attempt, STREAM_ANSWER).text, 64 * MIB);
        /* The file is never synced, so after a power cut it may be only a part. */
        if (r < 0 ||
            (checksum ? checksum != hash_bytes(text.data, text.size) : predates_boot(note))) {
            outcome->state = JOB_LOST;
            outcome->error = xstrdup("the handler's answer could not be read back");
            return;
        }
    }
    if (note->flags & NOTE_HAS_RESULT) {
        outcome->result = buffer_take(&text);
    } else if (text.size > 0) {
        AUTO_JSON json_t *valid = json_message(text.data);
        outcome->error = xstrdup(json_string_value(valid));
    }
}

static struct outcome outcome_of(const struct worker_context *context, const struct note *note)
{
    struct outcome outcome = outcome_plain(JOB_LOST, NULL);
    outcome.ran = true;
    outcome.started_at = note->started_at > 0 ? note->started_at : outcome.started_at;

    if (note->kind != NOTE_FINISHED || note->state >= JOB_STATE_COUNT ||
        !job_state_is_final(note->state)) {
        outcome.was_cut_off = predates_boot(note);
        outcome.error = xstrdup(
            outcome.was_cut_off ? WENT_DOWN : "its runner was lost, and with it the result");
        for (enum stream s = 0; s < STREAM_COUNT; s++)
            outcome.bytes[s] =
                output_size(context->directories->output, output_name(note->id, note->attempt, s));
        return outcome;
    }
    outcome.state = note->state;
    outcome.finished_at = note->finished_at;
    outcome.exit_code = note->exit_code;
    outcome.signal = note->signal;
    outcome.cpu_user = note->cpu_user;
    outcome.cpu_system = note->cpu_system;
    outcome.max_rss = note->max_rss;
    struct note_extras extras = note_extras(note);
    outcome.leftovers = extras.leftovers;
    outcome.peak_memory = extras.peak_memory;
    outcome.memory_limit = extras.memory_limit;
    outcome.out_of_memory = extras.out_of_memory;
    outcome.truncated = note->flags & NOTE_TRUNCATED;
    outcome.is_final = note->flags & NOTE_FINAL;
    outcome.handler_stays = note->flags & NOTE_HANDLER_STAYS;
    memcpy(outcome.bytes, note->bytes, sizeof(outcome.bytes));
    read_text(context, note, &outcome);
    outcome.was_cut_off = note->state == JOB_LOST;
    if (outcome.was_cut_off)
        explain(&outcome.error, 0, WENT_DOWN);
    return outcome;
}

struct outcome runner_outcome(const struct worker_context *context, const struct note *note)
{
    struct outcome outcome = outcome_of(context, note);

    /* The note of a lost attempt may be made up, and so have no flags. */
    if ((note->flags & NOTE_REDIRECTED) || note->kind != NOTE_FINISHED)
        own_files_note(context->directories->output, note, &outcome);
    return outcome;
}

void runner_remove(const struct worker_context *context, struct runner_handle *runner)
{
    static const char *const suffixes[] = {JOURNAL, DRAFT, SOCKET, HOLDING};
    if (!runner->name[0])
        return;

    /* Its end of the socket closes when it exits, whoever's child it is. */
    if (shutdown(runner->control, SHUT_WR) == 0)
        for (struct note note; note_receive(runner->control, &note) == 0;)
            continue;
    close_fd(&runner->control);
    if (runner->child > 0)
        TEMP_FAILURE_RETRY(waitpid(runner->child, NULL, 0));
    cgroup_destroy(context->cgroups, runner->name);
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        unlinkat(context->directories->runners, file_name(runner, suffixes[i]).text, 0);
    *runner = NO_RUNNER;
}
