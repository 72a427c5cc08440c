/* Other processes, as /proc shows them. Reading it can block, so this is not for the event loop. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process {
    char state; /* as in proc(5): R, S, D, Z... */
    pid_t parent;
    pid_t session;
    int threads;
    double cpu_time;   /* with that of the children that it has reaped */
    double started_at; /* on CLOCK_BOOTTIME, rounded down to a tick */
};

struct memory {
    int64_t held;   /* bytes that the kernel cannot drop: anonymous and shared memory */
    int64_t cached; /* bytes of files that it has mapped */
};

struct pids {
    pid_t *items;
    size_t count;
};

/* For a thread that works in short bursts while others wait for it: it gets a CPU sooner, but no
 * more of one. */
void prefer_short_turns(void);

/* Its directory in /proc, or -1. That stands for this one process, even if the pid is used again.
 */
int process_open(pid_t pid);
bool process_inspect(int directory, struct process *process);
bool process_is_alive(int directory);
/* Whether that is its real or its effective user. */
bool process_is_of(int directory, uid_t uid);
bool process_is_named(int directory, const char *name);
bool process_signal(int directory, int signal);
/* Whether it catches or blocks the signal. */
bool process_expects(int directory, int signal);
/* `shared_once` divides shared pages among their users, for which the kernel has to walk them. */
struct memory process_memory(int directory, bool shared_once);

/* All that descend from it, sorted, other than through those in `except`, which may be NULL. The
 * caller frees `items`. */
struct pids process_descendants(pid_t pid, const struct pids *except);
bool pids_have(const struct pids *pids, pid_t pid);
/* Opens one of the descendants of `root`, or gives -1 if its pid has since gone to a stranger. */
int process_open_descendant(pid_t root, const struct pids *descendants, size_t index,
                            struct process *process);
/* To all of them but the caller. */
void process_signal_descendants(pid_t root, int signal);
/* Kills the process that has this directory and pid, and all that descend from it. */
void process_kill_family(int directory, pid_t pid);

/* What some processes are doing at this moment. */
struct activity {
    unsigned runnable, on_disk; /* threads */
    int64_t resident;
};

/* Of all that descend from it. */
struct activity process_activity(pid_t pid);

/* The path of its cgroup in the unified hierarchy, or NULL. */
char *process_cgroup(pid_t pid);
/* Or 0. It does not block. */
pid_t process_parent(pid_t pid);

/* Ends this process as that signal would, but without a core. */
void die_of_signal(int number);

/* Runs a program, and adds its standard output. Gives the wait status, or a negative errno. */
int process_output(const char *const *argv, struct buffer *output);
