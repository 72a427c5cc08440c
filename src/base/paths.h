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
/* Where a home is shared, it is one that no other machine has claimed. */
FRESH char *default_state_dir(void);
/* A user's is in the state directory, because XDG_RUNTIME_DIR goes at a logout. */
FRESH char *default_socket_path(const char *state_dir);
/* Where a user's systemd has the socket, and a daemon without it a link; or NULL. */
char *runtime_socket_path(void);

/* An absolute path, without links, "." and "..". It need not exist. */
FRESH char *path_resolved(const char *path);
/* Adds the name of each entry, as a string. */
int directory_list(int directory, struct buffer *names);
bool directory_is_empty(int directory);
bool is_same_file(const char *path, const char *other);
/* Makes it and those above it, for this user alone. Gives its descriptor, or a negative errno. */
int make_directories(const char *path);

/* A program that belongs to this one: beside it in the build directory, or else installed. */
FRESH char *helper_path(const char *name);
/* The same for tpoold, which is installed beside tpool and not with the helpers. */
FRESH char *daemon_path(void);
/* Where else a daemon that serves this user may listen, as strings. */
void other_socket_paths(struct buffer *paths);

int socket_address(const char *path, struct sockaddr_un *address);
/* A connected stream socket, or a negative errno. `flags` are those of socket(2). */
int socket_connect(const char *path, int flags);

/* As faccessat() without flags. glibc's own tries a newer call first, which some sandboxes refuse
 * with EPERM. */
bool may_access(int directory, const char *name, int mode);
