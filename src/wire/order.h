/*
 * What a daemon sends a runner: a header, then its parts.
 *
 * A new daemon interrupts the jobs of runners that an old one started, so the header's size and the
 * places of its fields cannot change. Such a runner passes over a kind that it does not know.
 * ORDER_TYPE fixes the place of PART_INPUT too.
 * Orders that start something go only to the daemon's own runners, so their parts are free to
 * change, but for those that turn.h passes on.
 */
#pragma once

#include <sched.h>

#include "base/buffer.h"
#include "base/ulimits.h"
#include "wire/journal.h"

/* The descriptors that a runner starts with. */
enum runner_fd {
    RUNNER_CONTROL = 3,
    RUNNER_LISTENER, /* bound, and not yet listening */
    RUNNER_JOURNAL,  /* locked */
    RUNNER_OUTPUT,   /* the directory */
    RUNNER_FD_END,
};

enum order_kind {
    ORDER_CANCEL,
    ORDER_SIGNAL,
    ORDER_RUN,      /* run a command, with PART_INPUT as its standard input */
    ORDER_CALL,     /* pass the payload in PART_INPUT to the handler */
    ORDER_WARM,     /* have the handler running */
    ORDER_TRUNCATE, /* keep no more of the job's output */
    ORDER_TYPE, /* pass PART_INPUT to the job's terminal, and the header's `window` if it has rows
                 */
    ORDER_SET_TIMEOUT, /* only for a runner whose notes have NOTE_TIMEOUT_MOVES */
    ORDER_SET_MAX_OUTPUT,
    ORDER_FOREGROUND, /* the job's caller runs the command; a byte with the turn's socket follows */
    ORDER_TRY,        /* find out whether the handler starts; it gets no job after that */
};

enum order_part {
    PART_ARGV, /* strings, each with its NUL */
    PART_ENV,  /* the same */
    PART_CWD,
    PART_GROUPS,  /* gid_t */
    PART_OPTIONS, /* struct order_options, then a string for each enum order_text */
    PART_CGROUP,  /* the path of the runner's cgroup, if the job is to have one below that */
    PART_INPUT,
    PART_REDIRECTION, /* see redirection.h; or nothing */
    PART_COUNT,
};

#define ORDER_VERSION 2
#define NICE_UNCHANGED 99
/* In one ORDER_TYPE. A UNIX socket takes so few bytes whole or not at all. */
#define KEYS_MAX 4096

struct window {
    uint16_t rows, columns;
};

struct order_options {
    double linger;
    int64_t memory_limit;     /* or 0 */
    cpu_set_t cores;          /* empty if it may use any */
    uint64_t cgroup_features; /* so that a handler is replaced when they change */
    uint16_t cgroup_has_memory;
    uint16_t cgroup_has_cores;
    uint16_t holds_resources;
    uint16_t has_terminal;
    double warn_before;
    int32_t warn_signal; /* or 0 */
    uint16_t is_redirected[STREAM_COUNT];
    uint64_t batch_slot; /* for its notes */
    struct ulimits ulimits;
    double start_timeout;
    uint16_t says_ready;
    uint16_t is_for_cluster;
    uint16_t oom_kills_one;
    uint16_t is_own_handler; /* so its failure to start is its job's */
};

/* Each is empty if there is none. */
enum order_text {
    TEXT_TTY_MODES,
    TEXT_CANCEL_COMMAND,
    TEXT_SLURM_PROGRAMS, /* a PATH for them, if the job goes to a cluster */
};

/* The variable in which a cluster's launcher finds the script that is to run on the node. */
#define NODE_SCRIPT "TPOOL_NODE_SCRIPT"
#define AGENT_NAME "tpoold-agent"

struct order_process {
    uint32_t change_user;
    uint32_t uid;
    uint32_t gid;
    uint32_t umask;
    int32_t nice;
    uint32_t cwd_is_optional; /* a home that may not exist */
};

struct order_header {
    uint32_t kind;
    union {
        int32_t signal;
        int32_t warn_first; /* for ORDER_CANCEL; a released runner cancels at once */
    };
    int64_t id;
    uint64_t sequence;
    uint32_t attempt;
    uint32_t worker_slot;
    double timeout;
    double kill_grace;
    int64_t max_output;
    int64_t max_jobs;
    struct order_process process;
    uint32_t sizes[PART_COUNT];
    struct window window;
    uint32_t version; /* 0 was the first */
};

_Static_assert(sizeof(struct order_header) == 128, "old runners read this many bytes");

struct order {
    struct order_header header;
    struct buffer parts[PART_COUNT];
};

static inline const struct order_options *order_options(const struct order *order)
{
    return (const void *)order->parts[PART_OPTIONS].data;
}

static inline bool order_is_redirected(const struct order *order)
{
    return order->parts[PART_REDIRECTION].size > 0;
}

const char *order_text(const struct order *order, enum order_text which);

static inline bool order_is_for_cluster(const struct order *order)
{
    return order_options(order)->is_for_cluster;
}

int note_receive(int fd, struct note *note);
int order_send(int fd, struct order *order);
int order_receive(int fd, struct order *order);
/* Whether both would start the same process. */
bool order_same_process(const struct order *a, const struct order *b);
void order_free(struct order *order);
