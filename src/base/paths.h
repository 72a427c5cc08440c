/* Where things are by default, and UNIX sockets by path. Results are the caller's to free. */
#pragma once

#include <sys/un.h>

#include "base/util.h"

#define SYSTEM_SOCKET "/run/tpoold.sock"

/* For the effective user: root's are the system's. */
FRESH char *default_config_path(void);
FRESH char *default_state_dir(void);
FRESH char *default_socket_path(const char *state_dir);

/* A program that belongs to this one: beside it in the build directory, or else installed. */
FRESH char *helper_path(const char *name);

int socket_address(const char *path, struct sockaddr_un *address);
/* A connected stream socket, or a negative errno. `flags` are those of socket(2). */
int socket_connect(const char *path, int flags);
