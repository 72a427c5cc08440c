#include "worker/sent.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"

int sent_open(const char *state_dir, const char *store_id, char **name)
{
    struct stat status;

    *name = xasprintf("/tpoold-%s-%" PRIx64, store_id, hash_bytes(state_dir, strlen(state_dir)));
    int sent = shm_open(*name, O_RDWR | O_CREAT | O_NONBLOCK, 0600);
    /* Another user could have taken the name first. */
    if (fstat(sent, &status) < 0 || status.st_uid != geteuid() || status.st_nlink != 1) {
        log_warning("cannot use /dev/shm%s, so a job may start twice if the disk fails", *name);
        close_fd(&sent);
    }
    return sent;
}

void sent_remove_if_empty(int sent, const char *name)
{
    if (lseek(sent, 0, SEEK_END) == 0)
        shm_unlink(name);
}

void sent_note(int sent, int64_t id, uint32_t attempt)
{
    struct sent_order order = {id, attempt};
    if (pwrite(sent, &order, sizeof(order), id % SENT_SLOTS * (off_t)sizeof(order)) < 0 &&
        sent >= 0)
        log_debug("cannot note the start of job %" PRId64 " in /dev/shm", id);
}

struct sent_order *sent_read(int sent)
{
    struct sent_order *orders = xcalloc(SENT_SLOTS, sizeof(*orders));
    read_all(sent, orders, SENT_SLOTS * sizeof(*orders));
    return orders;
}
