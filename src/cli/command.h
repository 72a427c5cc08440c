/* What a command of tpool is, and what it is given. The whole program has one thread. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/json.h"
#include "wire/fields.h"

enum {
    EXIT_REFUSED = 1,
    EXIT_USAGE = 2,
    EXIT_NO_DAEMON = 69,
    EXIT_QUEUE_FULL = 75,
    EXIT_TIMED_OUT = 124,
    EXIT_RUN_FAILED = 125,
    EXIT_SIGNAL_BASE = 128,
};

struct invocation;

#define ALL_JOB_OPTIONS DAEMONS_OWN

struct command {
    const char *name;
    const char *summary; /* NULL for a command that is not for people */
    const char *usage;
    const char *examples;
    const struct flag *flags[5]; /* lists that each end with an empty flag */
    bool takes_command;          /* its options end at the first word */
    int (*run)(struct invocation *invocation);
    int failure_status; /* if not 0, it replaces every other */
    /* If not 0, it has the option of each job field that has none of these flags. */
    unsigned job_options;
    bool starts_daemon;
    bool is_about_daemon; /* and not about jobs, so it starts none even where there are stored jobs
                           */
    bool selects;         /* as well, so --pool and --label are among its own flags */
    /* Tells which options are only noted, in `deferred`; or NULL. */
    bool (*defers)(const struct flag *flag);
    bool is_terse; /* it tells of starting the daemon only at a terminal */
};

/* One that was not given is false or NULL. */
struct own_options {
#define SWITCH(name) bool name;
#define TEXT(name) const char *name;
#define VALUE(name) json_t *name;
#include "cli/options.def"
#undef SWITCH
#undef TEXT
#undef VALUE
    json_t *values; /* what they point into, by their flags' names */
};

struct invocation {
    const struct command *command;
    json_t *request;            /* from the flags that have a field */
    struct own_options options; /* from the others */
    char **words;
    int word_count;
    int dashed_count; /* the last so many words came after `--` */
    json_t *deferred; /* pairs of a flag's index and its text */
    char **argv;      /* the whole command line */
};

/* In the order of the help. Ends with NULL. */
extern const struct command *const commands[];
extern const struct command command_submit, command_run, command_map, command_list, command_show,
    command_log, command_wait, command_cancel, command_retry, command_clean, command_hold,
    command_release, command_signal, command_edit, command_status, command_top, command_events,
    command_usage, command_metrics, command_pause, command_resume, command_set, command_reload,
    command_tune, command_complete, command_sweep, command_results, command_batches, command_limit,
    command_attach, command_restart, command_requeue, command_expedite, command_drain,
    command_undrain, command_stop, command_slurm, command_socket;

const struct command *command_find(const char *name);

/* One line on standard error, with control characters escaped. */
void say(const char *format, ...) PRINTF(1, 2);
_Noreturn void fail(const struct invocation *invocation, int status, const char *format, ...)
    PRINTF(3, 4);
void expect_no_words(const struct invocation *invocation);
void print_json(const json_t *value);
/* A temporary file, for what must not grow in memory. */
FILE *open_spool(const struct invocation *invocation);
