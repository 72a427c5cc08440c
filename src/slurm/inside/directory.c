#include "slurm/inside/directory.h"

#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/paths.h"
#include "slurm/call.h"
#include "slurm/variables.h"

#define PREFIX "/tmp/tpool-slurm-"
#define START PREFIX "%u-"

bool directory_holds(const char *path)
{
    return strncmp(path, PREFIX, strlen(PREFIX)) == 0;
}

/* A job may leave directories that it cannot write to, and links that must not be followed. */
static void remove_tree(const char *path)
{
    FTS *tree = fts_open((char *const[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);

    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info != FTS_D)
            remove(entry->fts_accpath);
        else if ((entry->fts_statp->st_mode & 0700) != 0700)
            chmod(entry->fts_accpath, 0700);
    if (tree)
        fts_close(tree);
}

/* The part that may take long goes first, so that a sweep still knows the rest if this is cut
 * short. */
static void remove_job(const char *path)
{
    AUTO_FREE char *tmpdir = xasprintf("%s/" JOB_TMPDIR, path);

    remove_tree(tmpdir);
    if (access(tmpdir, F_OK) < 0)
        remove_tree(path);
}

/* Gives -1 unless it is a directory of this user's. */
static int open_own(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat found;

    return fd >= 0 && fstat(fd, &found) == 0 && found.st_uid == geteuid() ? take_fd(&fd) : -1;
}

/* One that has no steps yet may be just about to be locked. */
static void sweep(void)
{
    AUTO_FREE char *pattern = xasprintf(START "*", geteuid());
    glob_t found = {0};

    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_CLOSE int fd = open_own(found.gl_pathv[i]);
        if (fd >= 0 && may_access(fd, JOB_STEPS, F_OK) && flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_job(found.gl_pathv[i]);
    }
    globfree(&found);
}

void directory_make(void)
{
    AUTO_FREE char *path =
        xasprintf(START "%" PRId64 "-XXXXXX", geteuid(), variable_number("TPOOL_JOB_ID", 0));

    sweep();
    int fd = mkdtemp(path) ? open_own(path) : -1;
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || mkdirat(fd, JOB_STEPS, 0700) < 0 ||
        mkdirat(fd, JOB_TMPDIR, 0700) < 0)
        die("cannot make the job's directory in /tmp: %s", strerror(errno));
    variable_export(OWN_DIRECTORY, "%s", path);
}

char *directory_path(const char *name)
{
    const char *directory = getenv(OWN_DIRECTORY);
    return xasprintf("%s/%s", directory ? directory : "/nonexistent", name);
}

char *directory_add_file(const char *name, const struct buffer *text, mode_t mode)
{
    char *path = directory_path(name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (fd < 0 || fchmod(fd, mode) < 0 || write_all(fd, buffer_text(text), text->size) < 0)
        die("cannot write %s: %s", path, strerror(errno));
    return path;
}

void directory_remove(void)
{
    if (getenv(OWN_DIRECTORY))
        remove_job(getenv(OWN_DIRECTORY));
}

bool directory_find_job(int64_t id, const char *socket, struct buffer *environment)
{
    static const char name[] = "TPOOL_SOCKET=";
    AUTO_FREE char *pattern = xasprintf(START "%" PRId64 "-*", geteuid(), id);
    glob_t found = {0};
    bool is_found = false;

    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !is_found; i++) {
        AUTO_CLOSE int fd = open_own(found.gl_pathv[i]);
        buffer_resize(environment, 0);
        if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0)
            buffer_read_file(environment, fd, JOB_ENVIRONMENT, 16 * MIB);
        FOR_EACH_STRING(variable, environment)
            is_found |= strncmp(variable, name, strlen(name)) == 0 &&
                        is_same_file(variable + strlen(name), socket);
    }
    globfree(&found);
    return is_found;
}

void directory_await_end(void)
{
    AUTO_FREE char *path = directory_path(".");
    AUTO_CLOSE int fd = open_own(path);

    flock(fd, LOCK_SH);
}
