#include "store/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/paths.h"
#include "wire/redirection.h"

int output_read(int directory, struct output_name name, int64_t offset, size_t size,
                struct buffer *out)
{
    AUTO_CLOSE int fd = openat(directory, name.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -errno;
    ssize_t n = pread(fd, buffer_reserve(out, size), size, offset);
    if (n < 0)
        return -errno;
    buffer_resize(out, out->size + (size_t)n);
    return 0;
}

int64_t output_size(int directory, struct output_name name)
{
    struct stat status;
    return fstatat(directory, name.text, &status, 0) < 0 ? 0 : status.st_size;
}

bool output_is_cut(struct db *db, int directory, int64_t id, uint32_t attempt, enum stream stream)
{
    AUTO_REDIRECTION struct redirection redirection = {0};
    const struct extent *own = &redirection.header.extents[stream];
    int64_t missing = db_run(db,
                             "SELECT iif(?, stderr_bytes, stdout_bytes) FROM jobs"
                             " WHERE id = ? AND attempt = ? AND NOT output_deleted",
                             SQL_INT(stream == STREAM_STDERR), SQL_INT(id), SQL_INT(attempt));

    if (missing > 0)
        missing -= output_size(directory, output_name(id, attempt, stream));
    if (missing > 0 && redirection_find(directory, id, attempt, &redirection))
        missing -= own->end - own->start;
    return missing > 0;
}

int64_t output_tail(int directory, struct output_name name, int64_t lines)
{
    AUTO_CLOSE int file = openat(directory, name.text, O_RDONLY | O_CLOEXEC);
    return lines_find_tail(file, 0, output_size(directory, name), lines);
}

void output_last_line(int directory, int64_t id, uint32_t attempt, enum stream stream,
                      struct buffer *line)
{
    struct output_name name = output_name(id, attempt, stream);
    AUTO_CLOSE int file = openat(directory, name.text, O_RDONLY | O_CLOEXEC);
    AUTO_REDIRECTION struct redirection redirection = {0};
    const struct buffer *noted = &redirection.parts[REDIRECTION_LAST_LINE];

    if (file >= 0)
        lines_read_last(file, 0, output_size(directory, name), line);
    else if (stream == STREAM_STDOUT && redirection_find(directory, id, attempt, &redirection))
        buffer_add(line, noted->data, noted->size);
}

void output_discard(const struct directories *directories, int64_t id, uint32_t attempts)
{
    for (uint32_t attempt = 1; attempt <= attempts; attempt++)
        for (enum stream stream = 0; stream <= STREAM_REDIRECTION;
             stream += stream == STREAM_STDERR ? 2 : 1) {
            struct output_name name = output_name(id, attempt, stream);
            /* On a full disk even a move can fail. */
            if (renameat(directories->output, name.text, directories->trash, name.text) < 0 &&
                errno != ENOENT)
                unlinkat(directories->output, name.text, 0);
        }
}

void trash_empty(const struct directories *directories)
{
    AUTO_BUFFER struct buffer names = {0};
    directory_list(directories->trash, &names);
    FOR_EACH_STRING(name, &names)
        unlinkat(directories->trash, name, 0);
}
