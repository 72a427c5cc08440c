/* Reading a job's record, and the output events that lead up to it. */
#pragma once

#include "cli/command.h"
#include "wire/output.h"

bool record_is(const json_t *job, const char *state);
/* Whether a handler gave it a result, which may be null. */
bool record_has_result(const json_t *job);
/* What it runs, as one would type it, with control characters escaped. */
FRESH char *record_command(const json_t *job);
/* Its name, or else its command. */
FRESH char *record_title(const json_t *job);
/* How it ended, such as "failed (exit code 3)". */
FRESH char *record_ending(const json_t *job);
/* Says what was dropped or killed, if anything was. */
void record_warn(const json_t *job);
bool record_has_warning(const json_t *job);
/* For how long it ran or has been running, or "". */
FRESH char *record_run_time(const json_t *job);
FRESH char *format_time(double time);
/* Amounts by name, such as "2 CPUs, 8G of memory". */
FRESH char *format_amounts(const json_t *amounts);
/* How much of a resource in `status` is used, and by which jobs. */
FRESH char *format_resource(const json_t *resource);
/* One word for a pool in `status`. */
const char *pool_condition(const json_t *pool);

/* How much of a job's output a client has, so that it can ask for the rest. */
struct position {
    int64_t attempt;
    int64_t offsets[STREAM_COUNT];
};

/* Moves past an output event, and adds its bytes to `data`. */
enum stream position_advance(struct position *position, const json_t *event, struct buffer *data);
/* The `follow` request that goes on from there. */
json_t *position_resume(const struct position *position, int64_t id);
