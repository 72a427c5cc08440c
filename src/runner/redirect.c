#include "runner/redirect.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "runner/rights.h"

/* In milliseconds. Files that do not change are looked at less and less often. */
#define PAUSE_MIN 10
#define PAUSE_GROWING 50
#define PAUSE_MAX 500
/* A longer line goes to a shared file in parts. */
#define LINE_BYTES_MAX (4 * MIB)
/* In the helper: the socket to the runner, and that to the job's process. */
#define TO_RUNNER STDIN_FILENO
#define TO_JOB STDOUT_FILENO
/* Then come the pipes from which the runner captures each stream. */
#define TO_CAPTURE 3

/* The helper writes a byte to its socket after each change. */
struct helper_report {
    atomic_bool has_opened, is_over;
    int write_error;
    enum stream unwritten;
    struct extent extents[STREAM_COUNT];
    size_t line_size;
    char line[LAST_LINE_MAX];
};

/* The helper's word to the job's process. The files come with it. */
struct handover {
    int error;
    enum stream failed;
};

/* What the helper holds. Each is -1 if there is none. */
struct own_files {
    int writing[STREAM_COUNT], reading[STREAM_COUNT];
    int piped[STREAM_COUNT]; /* what the job writes for a shared file */
    bool is_joined;          /* both streams go to one file */
};

/* Gives the first errno that says why a directory is still missing. */
static int make_parents(const char *path)
{
    AUTO_FREE char *partial = xstrdup(path);

    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        int r = mkdir(partial, 0777) < 0 ? -errno : 0;
        if (r < 0 && access(partial, F_OK) < 0)
            return r;
    }
    return 0;
}

static int open_for_writing(const char *path, bool appends)
{
    int flags = O_WRONLY | O_CREAT | (appends ? O_APPEND : 0);
    int file = redirection_open(path, flags);

    if (file != -ENOENT)
        return file;
    int r = make_parents(path);
    return r < 0 ? r : redirection_open(path, flags);
}

/* Gives a new file in place of one that an earlier attempt has written to. */
static int start_afresh(int file, const char *path, uint32_t earlier_attempt)
{
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *old = redirection_old_path(path, earlier_attempt);
    struct stat status;

    if (!real || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return file;
    close(file);
    if (rename(real, old) < 0)
        return -errno;
    file = open_for_writing(real, false);
    /* Only root can keep the owner. */
    if (fchown(file, status.st_uid, status.st_gid) == 0 ||
        fchown(file, (uid_t)-1, status.st_gid) == 0)
        fchmod(file, status.st_mode & ACCESSPERMS);
    return file;
}

static int begin_extent(int file, bool appends, struct extent *extent)
{
    struct stat status;

    if (fstat(file, &status) < 0 ||
        (S_ISREG(status.st_mode) && !appends && status.st_size > 0 && ftruncate(file, 0) < 0))
        return -errno;
    if (S_ISREG(status.st_mode)) {
        extent->start = extent->end = appends ? lseek(file, 0, SEEK_END) : 0;
        extent->inode = status.st_ino;
    }
    return 0;
}

static bool are_one_file(const int files[STREAM_COUNT])
{
    struct stat a, b;
    return fstat(files[0], &a) == 0 && fstat(files[1], &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* Nothing is emptied until both are open. */
static struct handover open_files(const struct redirection *redirection, uint32_t attempt,
                                  struct own_files *files, struct extent extents[STREAM_COUNT])
{
    bool appends = redirection->header.appends;
    int *writing = files->writing;

    for (enum stream s = 0; s < STREAM_COUNT; s++) {
        const char *path = redirection->parts[s].data;
        if (redirection->parts[s].size == 0)
            continue;
        writing[s] = open_for_writing(path, appends);
        if (writing[s] >= 0 && !appends && attempt > 1)
            writing[s] = start_afresh(writing[s], path, attempt - 1);
        if (writing[s] < 0)
            return (struct handover){-writing[s], s};
    }

    files->is_joined = are_one_file(writing);
    for (enum stream s = 0; s < (files->is_joined ? STREAM_STDERR : STREAM_COUNT); s++) {
        int r = writing[s] < 0 ? 0 : begin_extent(writing[s], appends, &extents[s]);
        if (r < 0)
            return (struct handover){-r, s};
        AUTO_FREE char *again = xasprintf("/proc/self/fd/%d", writing[s]);
        files->reading[s] = extents[s].inode ? open(again, O_RDONLY) : -1;
    }
    /* Each stream has its own place in the file, so that standard output's last line can be found.
     */
    for (enum stream s = 0; s < STREAM_COUNT && files->is_joined; s++)
        fcntl(writing[s], F_SETFL, O_APPEND);
    return (struct handover){0};
}

/* Gives the job a pipe in place of each regular file. Two streams keep their order in one pipe. */
static int divert(struct own_files *files, bool keeps_apart, int given[STREAM_COUNT],
                  struct extent extents[STREAM_COUNT])
{
    bool is_one_pipe = files->is_joined && !keeps_apart;

    if (files->is_joined && keeps_apart)
        extents[STREAM_STDERR] = extents[STREAM_STDOUT];
    for (enum stream s = 0; s < STREAM_COUNT; s++) {
        int ends[2];
        if (!extents[s].inode)
            continue;
        if (pipe2(ends, O_CLOEXEC) < 0)
            return errno;
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        extents[s] = (struct extent){0};
        files->piped[s] = ends[0];
        given[s] = ends[1];
        given[STREAM_STDERR] = is_one_pipe ? ends[1] : given[STREAM_STDERR];
    }
    return 0;
}

/* All that waits in a pipe is one write to the file, so other jobs cannot come between its lines.
 */
static void write_out(struct own_files *files, enum stream stream, struct buffer *bytes,
                      size_t size, struct helper_report *report)
{
    int r = write_all(files->writing[stream], bytes->data, size);

    write_all(TO_CAPTURE + (int)stream, bytes->data, size);
    buffer_drop(bytes, size);
    if (r < 0) {
        report->write_error = -r;
        report->unwritten = stream;
        close_fd(&files->piped[stream]);
    }
}

/* A line waits a moment for its end, so that other jobs' lines cannot come inside it. */
static void pass_on(struct own_files *files, struct helper_report *report)
{
    struct buffer waiting[STREAM_COUNT] = {0};

    while (!report->is_over) {
        struct pollfd fds[] = {{files->piped[STREAM_STDOUT], POLLIN, 0},
                               {files->piped[STREAM_STDERR], POLLIN, 0},
                               {TO_RUNNER, POLLIN, 0}};
        bool is_quiet =
            poll(fds, ARRAY_SIZE(fds),
                 waiting[STREAM_STDOUT].size + waiting[STREAM_STDERR].size ? PAUSE_MAX : -1) == 0;
        bool over = fds[STREAM_COUNT].revents;
        for (enum stream s = 0; s < STREAM_COUNT; s++) {
            struct buffer *bytes = &waiting[s];
            buffer_read(bytes, files->piped[s], MIB);
            const char *newline = memrchr(buffer_text(bytes), '\n', bytes->size);
            write_out(files, s, bytes,
                      over || is_quiet || (!newline && bytes->size > LINE_BYTES_MAX) ? bytes->size
                      : newline ? (size_t)(newline + 1 - bytes->data)
                                : 0,
                      report);
        }
        report->is_over = over;
    }
}

static bool measure(int file, struct extent *extent)
{
    struct stat status;
    int64_t before = extent->end;

    if (extent->inode && fstat(file, &status) == 0) {
        extent->end = status.st_size;
        extent->start = extent->end < extent->start ? 0 : extent->start;
    }
    return extent->end != before;
}

static void read_ends(const struct own_files *files, struct helper_report *report)
{
    const struct extent *output = &report->extents[STREAM_STDOUT];
    AUTO_BUFFER struct buffer line = {0};

    for (enum stream s = 0; s < STREAM_COUNT; s++)
        report->extents[s].checksum = extent_checksum(files->reading[s], &report->extents[s]);
    lines_read_last(files->reading[STREAM_STDOUT], output->start,
                    files->is_joined
                        ? MIN(lseek(files->writing[STREAM_STDOUT], 0, SEEK_CUR), output->end)
                        : output->end,
                    &line);
    memcpy(report->line, buffer_text(&line), line.size);
    report->line_size = line.size;
}

/* Until the runner closes its side of the socket. */
static void watch(const struct own_files *files, struct helper_report *report)
{
    for (int pause = PAUSE_MIN; !report->is_over;) {
        bool over = poll(&(struct pollfd){TO_RUNNER, POLLIN, 0}, 1, pause) > 0, grown = false;

        for (enum stream s = 0; s < STREAM_COUNT; s++)
            grown |= measure(files->writing[s], &report->extents[s]);
        if (grown || over)
            read_ends(files, report);
        if (grown)
            send(TO_RUNNER, "", 1, MSG_DONTWAIT);
        report->is_over = over;
        pause = grown ? PAUSE_GROWING : MIN(pause + pause / 4, PAUSE_MAX);
    }
}

/* The runner's own descriptors come before its pipes, so neither is written over. */
static bool keep_captures(const int captures[STREAM_COUNT])
{
    return dup2(captures[STREAM_STDOUT], TO_CAPTURE + STREAM_STDOUT) >= 0 &&
           dup2(captures[STREAM_STDERR], TO_CAPTURE + STREAM_STDERR) >= 0;
}

/* What it writes for the job is bound by the job's limit. */
static void limit_file_size(const struct ulimits *ulimits)
{
    signal(SIGXFSZ, SIG_IGN);
    if (ulimits->count > RLIMIT_FSIZE)
        setrlimit(RLIMIT_FSIZE, &ulimits->limits[RLIMIT_FSIZE]);
}

/* It touches nothing until the job's process says that it is about to execute the program. */
static _Noreturn void serve(const struct redirect *redirect, const struct order *order, int job,
                            const int captures[STREAM_COUNT])
{
    const struct redirection *redirection = &redirect->redirection;
    const struct redirection_header *header = &redirection->header;
    struct own_files files = {{-1, -1}, {-1, -1}, {-1, -1}, false};
    struct descriptors passed = {0};
    char word;

    umask(order->header.process.umask);
    limit_file_size(&order_options(order)->ulimits);
    if (dup2(job, TO_JOB) < 0 || !keep_captures(captures) ||
        !rights_drop(header->uid, header->gid, &redirection->parts[REDIRECTION_GROUPS],
                     TO_CAPTURE + STREAM_COUNT) ||
        read(TO_JOB, &word, 1) < 1)
        _exit(EXIT_FAILURE);

    struct handover handover =
        open_files(redirection, order->header.attempt, &files, redirect->report->extents);
    int given[] = {files.writing[STREAM_STDOUT], files.writing[STREAM_STDERR]};
    if (!handover.error && header->is_shared)
        handover.error = divert(&files, header->has_result, given, redirect->report->extents);
    for (enum stream s = 0; s < STREAM_COUNT && !handover.error; s++)
        if (given[s] >= 0)
            passed.fds[passed.count++] = dup(given[s]);
    redirect->report->has_opened = !handover.error;
    send(TO_RUNNER, "", 1, MSG_DONTWAIT);
    descriptors_send(&passed, TO_JOB, &handover, sizeof(handover));
    if (!handover.error && header->is_shared)
        pass_on(&files, redirect->report);
    else if (!handover.error)
        watch(&files, redirect->report);
    _exit(EXIT_SUCCESS);
}

int redirect_begin(struct redirect *redirect, const struct order *order, struct process_tree *tree,
                   const int captures[STREAM_COUNT])
{
    struct output_name name =
        output_name(order->header.id, order->header.attempt, STREAM_REDIRECTION);
    int pair[2];

    redirection_unpack(&order->parts[PART_REDIRECTION], &redirect->redirection);
    redirect->report = mmap(NULL, sizeof(*redirect->report), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (redirect->report == MAP_FAILED)
        out_of_memory();
    redirect->file =
        openat(RUNNER_OUTPUT, name.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    redirect_save(redirect);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;

    pid_t pid = tree_fork_helper(tree);
    if (pid == 0)
        serve(redirect, order, pair[0], captures);
    close_fd(&pair[0]);
    if (pid < 0)
        close_fd(&pair[1]);
    return pid < 0 ? pid : pair[1];
}

bool redirect_receive(const struct order *order, enum stream *failed)
{
    const uint16_t *is_redirected = order_options(order)->is_redirected;
    struct handover handover = {EPIPE,
                                is_redirected[STREAM_STDOUT] ? STREAM_STDOUT : STREAM_STDERR};
    int helper = STDOUT_FILENO + (int)handover.failed;
    struct descriptors files = {0};

    if (write(helper, "", 1) == 1)
        descriptors_receive(&files, helper, &handover, sizeof(handover));
    *failed = handover.failed;
    errno = handover.error;
    for (enum stream s = 0; s < STREAM_COUNT && !handover.error; s++)
        if (is_redirected[s] && dup2(descriptors_take(&files), STDOUT_FILENO + (int)s) < 0)
            return false;
    return !handover.error;
}

/* A report that changes meanwhile is followed by another byte, and so is saved again. */
bool redirect_save(struct redirect *redirect)
{
    struct redirection *redirection = &redirect->redirection;
    struct buffer *line = &redirection->parts[REDIRECTION_LAST_LINE];
    const struct helper_report *report = redirect->report;
    AUTO_BUFFER struct buffer packed = {0};

    if (report->has_opened) {
        size_t size = report->line_size;
        redirection->header.is_over = report->is_over;
        memcpy(redirection->header.extents, report->extents, sizeof(report->extents));
        buffer_free(line);
        buffer_add(line, report->line, MIN(size, sizeof(report->line)));
    }
    redirection_pack(redirection, &packed);
    return pwrite(redirect->file, packed.data, packed.size, 0) == (ssize_t)packed.size;
}

bool redirect_has_opened(const struct redirect *redirect)
{
    return redirect->report->has_opened;
}

char *redirect_failure(const struct redirect *redirect)
{
    const struct helper_report *report = redirect->report;

    if (!report || !report->has_opened || !redirect->redirection.header.is_shared ||
        (report->is_over && !report->write_error))
        return NULL;
    return xasprintf(
        "cannot write %s: %s", buffer_text(&redirect->redirection.parts[report->unwritten]),
        report->write_error ? strerror(report->write_error) : "its disk does not answer");
}

void redirect_end(struct redirect *redirect)
{
    if (!redirect->report)
        return;
    munmap(TAKE(redirect->report), sizeof(struct helper_report));
    close_fd(&redirect->file);
    redirection_free(&redirect->redirection);
}
