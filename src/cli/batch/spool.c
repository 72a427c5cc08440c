#include "cli/batch/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define MEMORY_MAX (4 * KIB)

static int spill(struct spool *spool)
{
    const char *directory = getenv("TMPDIR");
    AUTO_FREE char *path =
        xasprintf("%s/tpool-XXXXXX", directory && *directory ? directory : "/tmp");
    spool->file = mkostemp(path, O_CLOEXEC);
    if (spool->file < 0)
        return -errno;
    unlink(path);
    spool->spilled = true;
    return 0;
}

int spool_add(struct spool *spool, const char *data, size_t size)
{
    if (!spool->spilled && spool->memory.size + size <= MEMORY_MAX) {
        buffer_add(&spool->memory, data, size);
        return 0;
    }
    int r = spool->spilled ? 0 : spill(spool);
    return r < 0 ? r : write_all(spool->file, data, size);
}

int spool_write(struct spool *spool, int fd)
{
    int r = write_all(fd, spool->memory.data, spool->memory.size);
    char chunk[64 * KIB];
    ssize_t n = 0;
    for (off_t at = 0;
         r == 0 && spool->spilled && (n = pread(spool->file, chunk, sizeof(chunk), at)) > 0;
         at += n)
        r = write_all(fd, chunk, (size_t)n);
    return n < 0 ? -errno : r;
}

void spool_free(struct spool *spool)
{
    if (spool->spilled)
        close_fd(&spool->file);
    buffer_free(&spool->memory);
    spool->spilled = false;
}
