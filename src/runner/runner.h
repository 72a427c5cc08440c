/*
 * What a runner does whatever the job: it listens to the daemon, tends the job's processes, keeps
 * the time, and records the result. The whole program has one thread.
 */
#pragma once

#include <poll.h>

#include "runner/capture.h"
#include "runner/limits.h"
#include "runner/redirect.h"
#include "runner/spawn.h"
#include "runner/terminal.h"
#include "runner/timer.h"
#include "wire/state.h"

struct runner {
    int control; /* -1 while there is no daemon */
    int signals;
    struct boot_id boot;
    struct spawner *spawner, *cancel_spawner;
    struct process_tree tree;
    struct limits limits;
    struct terminal terminal;
    struct redirect redirect;
    double kill_grace;

    /* The attempt in hand. `note.kind` is NOTE_STARTED for as long as there is one. */
    struct note note;
    struct capture captures[STREAM_COUNT];
    struct capture switches;
    enum stream last_stream;
    enum job_state verdict; /* JOB_RUNNING, unless it was cancelled or timed out */
    struct timer timer;
    double announce_at; /* when to tell the daemon of new output */
    double tell_usage_at;
    struct note progress; /* the handler's latest, which is sent at `tell_progress_at` */
    double tell_progress_at, told_progress_at;
    double cpu_before;           /* a handler's, when it was called */
    const struct order *command; /* or NULL while no command runs */
    int command_errors;          /* the job's end of its standard error */
    bool warned_to_end;          /* it was cancelled with a warning, and has until the deadline */
    bool asked_to_end;           /* by the cancel command */
    bool is_going_down;          /* it takes no further job */
    bool is_cut_off;             /* and that is why the job was cancelled */
    double touch_at; /* when the journal's time is next to show that the job still runs */
};

int runner_init(struct runner *runner);
/* While it has a job, SIGTERM and SIGHUP mean that the machine is going down. Else they kill it. */
void runner_set_busy(bool is_busy);

/*
 * Waits until one of at most three descriptors is ready, `until` has come, or anything else has
 * happened. During an attempt that includes the daemon's orders, which it carries out.
 */
void runner_wait(struct runner *runner, struct pollfd *fds, size_t count, double until);
/* Ends the job, which gets that state unless it has finished its work. */
void runner_interrupt(struct runner *runner, enum job_state verdict);
void runner_tell(struct runner *runner, const struct note *note);
void runner_note_progress(struct runner *runner, const char *json);
/* Has a NOTE_OUTPUT sent soon. */
void runner_announce(struct runner *runner);
/* Reads a reply that ends with a NUL. Gives up if the helper dies or the attempt is interrupted. */
bool runner_ask_helper(struct runner *runner, const struct buffer *question, struct buffer *reply,
                       double until);

/* Starts the order's process as the runner's tree. See spawn(). `why` is set only if its cgroup is
 * what failed. */
pid_t runner_spawn(struct runner *runner, const struct order *order, const int stdio[3],
                   const struct note *started, char **why);

void runner_begin(struct runner *runner, const struct order *order);
/* The cluster has started the job, at that time on CLOCK_MONOTONIC. */
void runner_leave_queue(struct runner *runner, double began_at);
void runner_keep_output(struct runner *runner, enum stream stream, const char *data, size_t size);
/* Moves what waits in a non-blocking pipe to the stream's file, and gives its size. */
size_t runner_drain(struct runner *runner, enum stream stream, int pipe);
/* Notes how the tree's leader ended. */
void runner_note_exit(struct runner *runner);
/* Both end the attempt: in the journal first, then to the daemon. The text may be NULL. */
void runner_finish(struct runner *runner, enum job_state state, const char *text);
void runner_hand_back(struct runner *runner, const char *cause);

/* A pipe whose end `own`, 0 or 1, does not block. */
int pipe_open(int ends[2], int own);
void pipe_close(int (*ends)[2]);
/* The count of unread bytes. */
size_t pipe_backlog(int fd);
