#include "runner/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runner/rights.h"
#include "wire/redirection.h"

#define REQUEUES_SEARCHED 20

/* Gives the end of what is to be read, or a negative errno. */
static int64_t find_end(int file, const struct redirection_header *header, enum stream stream)
{
    const struct extent *extent = &header->extents[stream];
    struct stat status;

    if (fstat(file, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode) || status.st_ino != extent->inode ||
        (header->is_over && extent->checksum && extent_checksum(file, extent) != extent->checksum))
        return -ESTALE;
    return header->is_over ? extent->end : MAX(status.st_size, extent->start);
}

/* A retry has moved the file, after this attempt or after one that added to it. */
static int open_file(const struct redirection *redirection, enum stream stream, uint32_t attempt)
{
    const char *path = redirection->parts[stream].data;

    for (uint32_t later = attempt; later < attempt + REQUEUES_SEARCHED; later++) {
        AUTO_FREE char *old = redirection_old_path(path, later);
        struct stat status;
        if (stat(old, &status) == 0 && status.st_ino == redirection->header.extents[stream].inode)
            return redirection_open(old, O_RDONLY);
    }
    return redirection_open(path, O_RDONLY);
}

static int copy(const struct redirection *redirection, const struct copy_request *request,
                enum stream stream, struct copy_piece *piece, char *bytes)
{
    AUTO_CLOSE int file = open_file(redirection, stream, (uint32_t)request->attempt);
    int64_t start = redirection->header.extents[stream].start;
    int64_t end = file < 0 ? file : find_end(file, &redirection->header, stream);

    if (end < 0)
        return (int)end;
    piece->offset = request->from_tail
                        ? lines_find_tail(file, start, end, request->offsets[stream]) - start
                        : request->offsets[stream];
    int64_t size = MIN(end - start - piece->offset, (int64_t)COPY_SIZE_MAX);
    ssize_t n = size > 0 ? pread(file, bytes, (size_t)size, start + piece->offset) : 0;
    piece->size = (uint32_t)MAX(n, 0);
    return n < 0 ? -errno : 0;
}

int copy_main(void)
{
    AUTO_REDIRECTION struct redirection redirection = {0};
    AUTO_BUFFER struct buffer packed = {0};
    AUTO_FREE char *bytes = xmalloc(COPY_SIZE_MAX);
    struct copy_request request;

    if (read_all(STDIN_FILENO, &request, sizeof(request)) < 0 ||
        buffer_read_all(&packed, STDIN_FILENO, MIB) < 0 ||
        !redirection_unpack(&packed, &redirection) ||
        !rights_drop(redirection.header.uid, redirection.header.gid,
                     &redirection.parts[REDIRECTION_GROUPS]))
        return EXIT_FAILURE;

    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        struct copy_piece piece = {0};
        if (request.offsets[stream] < 0)
            continue;
        piece.error = -copy(&redirection, &request, stream, &piece, bytes);
        if (write_all(STDOUT_FILENO, &piece, sizeof(piece)) < 0 ||
            write_all(STDOUT_FILENO, bytes, piece.size) < 0)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
