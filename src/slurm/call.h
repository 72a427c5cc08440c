/* One run of one of Slurm's commands: what it was given, and its connection to the daemon. */
#pragma once

#include "cli/client.h"
#include "slurm/syntax/options.h"

/* The release of Slurm whose behaviour the commands follow. Clients read it. */
#define SLURM_VERSION "22.05.8"
#define CLUSTER_NAME "tpoold"
#define DEFAULT_PARTITION "default"

struct call;

/* An environment variable that stands for an option. */
struct option_variable {
    const char *name, *option;
};

struct tool {
    const char *name, *usage;
    struct option_lists options;
    int (*run)(struct call *call);
    const struct option_variable *variables; /* ends with an empty one; or NULL */
    /* Its options end at the first word, and a bad one gives the status 255. */
    bool takes_command;
};

extern const struct tool tool_sbatch, tool_srun, tool_squeue, tool_sacct, tool_sacctmgr,
    tool_scancel, tool_sinfo, tool_scontrol, tool_salloc, tool_sshare;
/* --help and its like, which every tool has. */
extern const struct slurm_option common_options[];

struct call {
    const struct tool *tool;
    char **argv;
    json_t *options;
    char **words; /* ends with NULL */

    struct invocation invocation;
    struct client client; /* these two are for call_client() and call_status() to fill */
    json_t *status;
};

/* Says it, and exits with 1. */
_Noreturn void die(const char *format, ...) PRINTF(1, 2);
_Noreturn void die_of_usage(const struct call *call, const char *format, ...) PRINTF(2, 3);
/* Says it only at a terminal, because clients read both streams. */
void call_note(const struct call *call, const char *format, ...) PRINTF(2, 3);
void call_note_ignored(const struct call *call);

const char *call_option(const struct call *call, const char *name);
/* Exits unless the option is absent, or a whole number within those bounds. */
int64_t call_number(const struct call *call, const char *name, int64_t min, int64_t max,
                    int64_t otherwise);
/* The options that the environment gives. */
json_t *call_variables(const struct call *call);

/* Connects on first use. */
struct client *call_client(struct call *call);
/* Takes the request, and repeats it across a restart. The reply may be a refusal. */
json_t *call_try(struct call *call, const char *op, json_t *request);
/* The same, but a refusal exits. */
json_t *call_ask(struct call *call, const char *op, json_t *request);
/* Waits for the daemon that refused a request because it is stopping to be replaced. */
void call_await_restart(struct call *call);
bool reply_is_ok(const json_t *reply);

const json_t *call_status(struct call *call);
/* The pool of the first partition in the list that is one, or else the default pool. */
const json_t *call_pool(struct call *call, const char *partitions);
bool pool_is_partition(const json_t *pool);
/* A resource's entry in `status`, or NULL. */
const json_t *status_resource(const json_t *status, const char *name);

/* This machine's short name, and the caller's. Neither is to be freed. */
const char *node_name(void);
const char *user_name(void);
