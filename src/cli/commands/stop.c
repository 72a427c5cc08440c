#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/process.h"
#include "cli/client.h"

#define CHECK_INTERVAL_MS 10

/*
 * SO_PEERCRED names whoever made the socket, which may be systemd. So the kernel is asked who sends
 * a reply.
 */
static struct ucred find_daemon(const struct client *client)
{
    static const char hello[] = "{\"op\":\"hello\"}\n";
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(char[KIB]){0}, KIB},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    struct ucred sender;

    if (setsockopt(client->fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        send(client->fd, hello, strlen(hello), MSG_NOSIGNAL) < 0 ||
        recvmsg(client->fd, &message, 0) <= 0 || control.header.cmsg_type != SCM_CREDENTIALS)
        fail(client->invocation, EXIT_NO_DAEMON, "the daemon at %s does not answer", client->path);
    memcpy(&sender, CMSG_DATA(&control.header), sizeof(sender));
    return sender;
}

static int stop(struct invocation *invocation)
{
    AUTO_CLIENT struct client client;

    expect_no_words(invocation);
    if (!client_try_open(&client, invocation))
        fail(invocation, EXIT_NO_DAEMON, "there is no daemon to stop at %s: %s", client.path,
             strerror(-client.fd));
    struct ucred daemon = find_daemon(&client);
    if (daemon.uid != geteuid())
        fail(invocation, EXIT_REFUSED,
             "the daemon at %s is not yours; to end your jobs: tpool cancel --all", client.path);
    if (daemon.pid == 0)
        fail(invocation, EXIT_REFUSED, "the daemon at %s runs outside this container", client.path);

    AUTO_JSON json_t *left = client_try_call(
        &client, json_pack("{sss[ss]si}", "op", "list", "state", "waiting", "queued", "limit", 1));
    AUTO_CLOSE int directory = process_open(daemon.pid);
    if (directory < 0 || !process_signal(directory, SIGTERM))
        fail(invocation, EXIT_REFUSED, "cannot signal the daemon, process %d: %s", daemon.pid,
             strerror(errno));
    close_fd(&client.fd);
    while (process_is_alive(directory))
        poll(NULL, 0, CHECK_INTERVAL_MS);
    if (json_array_size(json_get(left, "jobs")) > 0)
        say("some jobs have not started; they wait for the next daemon, which `tpool socket` starts");
    return EXIT_SUCCESS;
}

const struct command command_stop = {
    "stop", "Stop your own daemon, and wait until it has gone", "", "  tpool stop\n", .run = stop,
};
