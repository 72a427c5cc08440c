#include "wire/turn.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/descriptors.h"

int turn_open(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    return 0;
}

bool turn_send_report(int turn, const struct report *report)
{
    return send(turn, report, sizeof(*report), MSG_NOSIGNAL) > 0;
}

/* The credentials leave no room for descriptors, so the kernel drops any that were sent. */
bool turn_receive_report(int turn, struct report *report, struct ucred *sender)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(*sender))];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){report, sizeof(*report)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};

    if (recvmsg(turn, &message, MSG_DONTWAIT) != sizeof(*report) || !CMSG_FIRSTHDR(&message) ||
        control.header.cmsg_type != SCM_CREDENTIALS)
        return false;
    memcpy(sender, control.bytes + CMSG_LEN(0), sizeof(*sender));
    report->error[sizeof(report->error) - 1] = '\0';
    return true;
}

bool turn_send_order(int turn, const struct order *order)
{
    struct order brief = {.parts = {[PART_ARGV] = order->parts[PART_ARGV],
                                    [PART_ENV] = order->parts[PART_ENV],
                                    [PART_CWD] = order->parts[PART_CWD],
                                    [PART_INPUT] = order->parts[PART_INPUT]}};
    AUTO_CLOSE int file = memfd_create("order", MFD_CLOEXEC);

    return order_send(file, &brief) == 0 && lseek(file, 0, SEEK_SET) == 0 &&
           descriptor_send(turn, file);
}

bool turn_receive_order(int turn, struct order *order)
{
    AUTO_CLOSE int file = descriptor_receive(turn);

    return order_receive(file, order) == 0;
}
