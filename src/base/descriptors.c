#include "base/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/syscalls.h"

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
};

static ssize_t send_with(const struct descriptors *descriptors, int socket, const void *data,
                         size_t size)
{
    size_t length = descriptors->count * sizeof(int);
    union control control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(length)};

    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(length), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.bytes + CMSG_LEN(0), descriptors->fds, length);
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

bool descriptor_send(int socket, int fd)
{
    return send_with(&(struct descriptors){{fd}, 1}, socket, "", 1) > 0;
}

ssize_t descriptors_send(struct descriptors *descriptors, int socket, const void *data, size_t size)
{
    ssize_t sent = send_with(descriptors, socket, data, size);
    if (sent > 0)
        descriptors_close(descriptors);
    return sent;
}

ssize_t descriptors_receive(struct descriptors *descriptors, int socket, void *data, size_t size)
{
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen =
                                 CMSG_LEN((DESCRIPTORS_MAX - descriptors->count) * sizeof(int))};

    ssize_t received = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (received > 0 && CMSG_FIRSTHDR(&message)) {
        size_t length = control.header.cmsg_len - CMSG_LEN(0);
        memcpy(descriptors->fds + descriptors->count, control.bytes + CMSG_LEN(0), length);
        descriptors->count += length / sizeof(int);
    }
    return received;
}

int descriptors_take(struct descriptors *descriptors)
{
    if (descriptors->count == 0)
        return -1;
    int oldest = descriptors->fds[0];
    memmove(descriptors->fds, descriptors->fds + 1, --descriptors->count * sizeof(int));
    return oldest;
}

int descriptor_receive(int socket)
{
    __attribute__((cleanup(descriptors_close))) struct descriptors came = {0};

    descriptors_receive(&came, socket, &(char){0}, 1);
    return descriptors_take(&came);
}

void descriptors_close(struct descriptors *descriptors)
{
    while (descriptors->count > 0)
        close(descriptors->fds[--descriptors->count]);
}

/* Before Linux 5.9, and in sandboxes that do not know the call. */
static bool close_listed(int lowest)
{
    _Alignas(struct dirent64) char entries[1024];
    ssize_t size;

    /* That leaves a number free for the list. */
    close(lowest);
    int list = open("/proc/self/fd", O_DIRECTORY | O_CLOEXEC);
    while ((size = syscall(SYS_getdents64, list, entries, sizeof(entries))) > 0)
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (void *)(entries + at);
            int fd = (int)strtol(entry->d_name, NULL, 10);
            if (fd > lowest && fd != list)
                close(fd);
            at += entry->d_reclen;
        }
    close(list);
    return size == 0;
}

bool close_from(int lowest)
{
    return syscall(SYS_close_range, lowest, ~0U, 0) == 0 || close_listed(lowest);
}
