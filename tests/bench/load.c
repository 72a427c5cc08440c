/*
 * Usage: load SOCKET CLIENTS DEPTH COUNT REQUEST MARK
 * Sends REQUEST so many times in all, over so many connections, each with up to DEPTH unanswered.
 * A line that holds MARK is an answer. Prints the seconds that it took.
 */
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/paths.h"

struct client {
    int fd;
    struct buffer input;
};

static long unsent;

static void send_some(const struct client *client, const char *request, long count)
{
    AUTO_BUFFER struct buffer batch = {0};
    for (; count > 0 && unsent > 0; count--, unsent--)
        buffer_add_text(&batch, request);
    write_all(client->fd, batch.data, batch.size);
}

static long take_answers(struct client *client, const char *mark)
{
    if (buffer_read(&client->input, client->fd, 64 * KIB) <= 0)
        exit(EXIT_FAILURE);
    long answers = 0;
    char *line = client->input.data;
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        answers += strstr(line, mark) != NULL;
    }
    buffer_drop(&client->input, (size_t)(line - client->input.data));
    return answers;
}

int main(int argc, char **argv)
{
    if (argc != 7)
        return EXIT_FAILURE;
    long count = strtol(argv[2], NULL, 10);
    long unanswered = unsent = strtol(argv[4], NULL, 10);
    struct client *clients = xcalloc((size_t)count, sizeof(*clients));
    int poller = epoll_create1(0);
    for (long i = 0; i < count; i++) {
        clients[i].fd = socket_connect(argv[1], 0);
        if (epoll_ctl(poller, EPOLL_CTL_ADD, clients[i].fd,
                      &(struct epoll_event){EPOLLIN, {&clients[i]}}) < 0)
            return EXIT_FAILURE;
    }

    double start = clock_seconds(CLOCK_MONOTONIC);
    for (long i = 0; i < count; i++)
        send_some(&clients[i], argv[5], strtol(argv[3], NULL, 10));
    while (unanswered > 0) {
        struct epoll_event events[256];
        int ready = epoll_wait(poller, events, ARRAY_SIZE(events), 30000);
        if (ready == 0)
            return EXIT_FAILURE;
        for (int i = 0; i < ready; i++) {
            long answers = take_answers(events[i].data.ptr, argv[6]);
            unanswered -= answers;
            send_some(events[i].data.ptr, argv[5], answers);
        }
    }
    printf("%f\n", clock_seconds(CLOCK_MONOTONIC) - start);
    return EXIT_SUCCESS;
}
