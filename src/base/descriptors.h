/* Descriptors that travel over a UNIX socket, beside its bytes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define DESCRIPTORS_MAX 16

struct descriptors {
    int fds[DESCRIPTORS_MAX]; /* oldest first */
    size_t count;
};

/* As send(2). If any bytes go, all the descriptors go with them, and are closed here. */
ssize_t descriptors_send(struct descriptors *descriptors, int socket, const void *data,
                         size_t size);
/* As read(2), and adds those that came. */
ssize_t descriptors_receive(struct descriptors *descriptors, int socket, void *data, size_t size);

/* One descriptor, with a byte of its own. Receiving waits for that, and gives -1 on failure. */
bool descriptor_send(int socket, int fd);
int descriptor_receive(int socket);
/* Removes the oldest and gives it, or -1. */
int descriptors_take(struct descriptors *descriptors);
void descriptors_close(struct descriptors *descriptors);

/* Closes every descriptor from that one up. It allocates nothing, so any child may call it. */
bool close_from(int lowest);
