#include "cli/own_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "wire/redirection.h"

#define REQUEUES_SEARCHED 20

/* A retry has moved the file, after this attempt or after one that added to it. */
static int open_moved(const char *path, uint64_t inode, uint32_t attempt)
{
    for (uint32_t later = attempt; later < attempt + REQUEUES_SEARCHED; later++) {
        AUTO_FREE char *old = redirection_old_path(path, later);
        struct stat status;
        if (stat(old, &status) == 0 && status.st_ino == inode)
            return redirection_open(old, O_RDONLY);
    }
    return redirection_open(path, O_RDONLY);
}

int own_file_open(const json_t *event, struct own_file *own, char **why)
{
    const json_t *place = json_get(event, "file");
    struct extent extent = {strtoull(json_get_text(place, "inode"), NULL, 10),
                            json_get_integer(place, "start"), json_get_integer(place, "end"),
                            strtoull(json_get_text(place, "checksum"), NULL, 10)};
    AUTO_BUFFER struct buffer path = {0};
    struct stat status;

    json_to_bytes(json_get(place, "path"), &path);

    AUTO_CLOSE int fd =
        open_moved(buffer_text(&path), extent.inode, (uint32_t)json_get_integer(event, "attempt"));
    if (fd < 0 || fstat(fd, &status) < 0)
        return explain(why, -EIO, "cannot read %s: %s", path.data, strerror(fd < 0 ? -fd : errno));
    if (!S_ISREG(status.st_mode) || status.st_ino != extent.inode ||
        (extent.checksum && extent_checksum(fd, &extent) != extent.checksum))
        return explain(why, -ESTALE, "cannot read %s: it has been replaced since the job wrote it",
                       path.data);

    int64_t end = json_get_bool(place, "growing") ? status.st_size : extent.end;
    int64_t first =
        json_get(place, "tail")
            ? lines_find_tail(fd, extent.start, end, json_get_integer(place, "tail")) - extent.start
            : json_get_integer(event, "offset");
    *own = (struct own_file){take_fd(&fd), extent.start, first, end - extent.start};
    return 0;
}
