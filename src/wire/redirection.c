#include "wire/redirection.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#define CHECKED_SIZE 256
/* The runner may be writing over the file while it is read. */
#define READ_TRIES 5
/* As in the kernel. */
#define LINKS_MAX 40

static uint64_t checksum(const char *packed, size_t size)
{
    return hash_bytes(packed + sizeof(uint64_t), size - sizeof(uint64_t));
}

void redirection_pack(const struct redirection *redirection, struct buffer *packed)
{
    struct redirection_header header = redirection->header;

    header.version = REDIRECTION_VERSION;
    for (size_t i = 0; i < REDIRECTION_PARTS; i++)
        header.sizes[i] = (uint32_t)redirection->parts[i].size;
    buffer_add(packed, &header, sizeof(header));
    for (size_t i = 0; i < REDIRECTION_PARTS; i++)
        buffer_add(packed, redirection->parts[i].data, redirection->parts[i].size);
    header.checksum = checksum(packed->data, packed->size);
    memcpy(packed->data, &header, sizeof(header));
}

/* The file is never cut short, so an earlier and longer line may have left bytes at its end. */
bool redirection_unpack(const struct buffer *packed, struct redirection *redirection)
{
    struct redirection_header header;
    size_t size = sizeof(header);

    if (packed->size < size)
        return false;
    memcpy(&header, packed->data, size);
    for (size_t i = 0; i < REDIRECTION_PARTS; i++)
        size += header.sizes[i];
    if (header.version != REDIRECTION_VERSION || size > packed->size ||
        header.checksum != checksum(packed->data, size))
        return false;

    const char *part = packed->data + sizeof(header);
    *redirection = (struct redirection){.header = header};
    for (size_t i = 0; i < REDIRECTION_PARTS; part += header.sizes[i++])
        buffer_add(&redirection->parts[i], part, header.sizes[i]);
    return true;
}

bool redirection_find(int directory, int64_t id, uint32_t attempt, struct redirection *redirection)
{
    struct output_name name = output_name(id, attempt, STREAM_REDIRECTION);

    for (int i = 0; i < READ_TRIES; i++) {
        AUTO_BUFFER struct buffer packed = {0};
        if (buffer_read_file(&packed, directory, name.text, MIB) < 0 || packed.size == 0)
            return false;
        if (redirection_unpack(&packed, redirection))
            return true;
        usleep(100);
    }
    return false;
}

void redirection_free(struct redirection *redirection)
{
    for (size_t i = 0; i < REDIRECTION_PARTS; i++)
        buffer_free(&redirection->parts[i]);
}

uint64_t extent_checksum(int file, const struct extent *extent)
{
    char bytes[CHECKED_SIZE];
    int64_t size = MIN(MAX(extent->end - extent->start, 0), CHECKED_SIZE);

    return pread(file, bytes, (size_t)size, extent->end - size) == size
               ? hash_bytes(bytes, (size_t)size)
               : 0;
}

char *redirection_old_path(const char *path, uint32_t attempt)
{
    AUTO_FREE char *real = realpath(path, NULL);
    return xasprintf("%s.attempt-%" PRIu32, real ? real : path, attempt);
}

/* Such a link, as behind /dev/stdout, would lead to a descriptor of this process's and not of the
 * submitter's. `links` is how many may still be followed. */
/* NOLINTNEXTLINE(misc-no-recursion): the path's length and `links` bound it */
static bool has_link_in_proc(const char *path, int *links)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *parent = dirname(copy);
    char target[PATH_MAX] = "";
    struct statfs system;

    if (strcmp(parent, path) == 0)
        return false;
    if (has_link_in_proc(parent, links))
        return true;
    if (readlink(path, target, sizeof(target) - 1) < 0)
        return false;

    AUTO_FREE char *next = *target == '/' ? xstrdup(target) : xasprintf("%s/%s", parent, target);
    return --*links < 0 || (statfs(parent, &system) == 0 && system.f_type == PROC_SUPER_MAGIC) ||
           has_link_in_proc(next, links);
}

int redirection_open(const char *path, int flags)
{
    if (has_link_in_proc(path, &(int){LINKS_MAX}))
        return -ELOOP;

    int file = open(path, flags | O_NOCTTY | O_CLOEXEC | O_NONBLOCK, 0666);
    /* A file server has a lease on it, and is about to give that up. */
    if (file < 0 && errno == EWOULDBLOCK)
        file = open(path, flags | O_NOCTTY | O_CLOEXEC, 0666);
    if (file >= 0)
        fcntl(file, F_SETFL, flags & O_APPEND);
    return file < 0 ? -errno : file;
}
