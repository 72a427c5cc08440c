#include "store/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static int list_some(int directory, size_t most, struct buffer *names)
{
    int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        close_fd(&fd);
        return -errno;
    }
    const struct dirent *entry;
    while (most > 0 && (errno = 0, entry = readdir(entries)))
        if (entry->d_name[0] != '.') {
            buffer_add_string(names, entry->d_name);
            most--;
        }
    int r = most > 0 ? -errno : 0;
    closedir(entries);
    return r;
}

int directory_list(int directory, struct buffer *names)
{
    return list_some(directory, SIZE_MAX, names);
}

bool directory_is_empty(int directory)
{
    AUTO_BUFFER struct buffer names = {0};
    return list_some(directory, 1, &names) == 0 && names.size == 0;
}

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

int64_t output_tail(int directory, struct output_name name, int64_t lines)
{
    int64_t size = output_size(directory, name);
    if (lines == 0)
        return size;

    /* A newline at the very end closes the last line, and starts none. */
    for (int64_t end = size - 1; end > 0;) {
        AUTO_BUFFER struct buffer chunk = {0};
        int64_t start = MAX(0, end - (int64_t)(64 * KIB));
        output_read(directory, name, start, (size_t)(end - start), &chunk);
        for (size_t i = chunk.size; i > 0; i--)
            if (chunk.data[i - 1] == '\n' && --lines == 0)
                return start + (int64_t)i;
        end = start;
    }
    return 0;
}

/* Progress bars end their lines with CR alone. */
void output_last_line(int directory, struct output_name name, struct buffer *line)
{
    int64_t size = output_size(directory, name);

    output_read(directory, name, MAX(size - LAST_LINE_MAX, 0), (size_t)MIN(size, LAST_LINE_MAX),
                line);
    size_t end = line->size;
    while (end > 0 && (line->data[end - 1] == '\n' || line->data[end - 1] == '\r'))
        end--;
    size_t start = end;
    while (start > 0 && line->data[start - 1] != '\n' && line->data[start - 1] != '\r')
        start--;
    buffer_resize(line, end);
    buffer_drop(line, start);
}

void output_discard(const struct directories *directories, int64_t id, uint32_t attempts)
{
    for (uint32_t attempt = 1; attempt <= attempts; attempt++)
        for (enum stream stream = 0; stream <= STREAM_ORDER;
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
