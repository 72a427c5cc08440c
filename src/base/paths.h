/* Where things are by default, and UNIX sockets by path. Results are the caller's to free. */
#pragma once

#include <sys/un.h>

#include "base/buffer.h"

#define RUNNER_NAME "tpoold-runner"
#define SYSTEM_SOCKET "/run/tpoold.sock"
/* Among the helpers: the program that is sbatch and its kin, and the directory of links to it. */
#define SLURM_PROGRAM "tpool-slurm"
#define SLURM_COMMANDS "slurm-bin"

/* For the effective user: root's are the system's. */
FRESH char *default_config_path(void);
FRESH char *default_state_dir(void);
FRESH char *default_socket_path(const char *state_dir);

/* An absolute path, without links, "." and "..". It need not exist. */
FRESH char *path_resolved(const char *path);
/* Makes it and those above it, for this user alone. Gives its descriptor, or a negative errno. */
int make_directories(const char *path);

/* A program that belongs to this one: beside it in the build directory, or else installed. */
FRESH char *helper_path(const char *name);
/* The same for tpoold, which is installed beside tpool and not with the helpers. */
FRESH char *daemon_path(void);
/* For a user's daemon that was started with another environment, as strings. */
void other_socket_paths(const char *state_dir, struct buffer *paths);

int socket_address(const char *path, struct sockaddr_un *address);
/* A connected stream socket, or a negative errno. `flags` are those of socket(2). */
int socket_connect(const char *path, int flags);
