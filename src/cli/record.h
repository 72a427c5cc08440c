/* Putting a job's record, and the daemon's other answers, into words. */
#pragma once

#include "cli/command.h"
#include "wire/output.h"

bool record_is(const json_t *job, const char *state);
/* Whether a handler gave it a result, which may be null. */
bool record_has_result(const json_t *job);
/* What it runs, as one would type it. */
FRESH char *record_raw_command(const json_t *job);
/* The same, with control characters escaped. */
FRESH char *record_command(const json_t *job);
/* Its name, or else its command. */
FRESH char *record_title(const json_t *job);
/* Its state, or else "held" or "frozen". */
const char *record_state(const json_t *job);
/* What someone else did to it, such as "held by root"; or "". */
FRESH char *record_act(const json_t *job);
/* The resources that it asks for, or "". */
FRESH char *record_needs(const json_t *job);
/* How it ended, such as "failed (exit code 3)". */
FRESH char *record_ending(const json_t *job);
/* Such as "job 7 failed (exit code 3): make", with its title or with its command. */
FRESH char *record_summary(const json_t *job, bool with_command);
/* Says how it ended, unless the status tells all; and gives the status with which `run` exits. */
int record_conclude(const json_t *job, bool quietly);
/* For how long it ran or has been running, or "". */
FRESH char *record_run_time(const json_t *job);
FRESH char *format_time(double time);
/* A value, or those of a list with commas between. It is not escaped. */
FRESH char *format_list(const json_t *value);
/* The `drain` in `status`. */
FRESH char *format_drain(const json_t *drain);
/* Amounts by name, such as "2 CPUs, 8G of memory". */
FRESH char *format_amounts(const json_t *amounts);
/* How much of a resource in `status` is used, and by which jobs. */
FRESH char *format_resource(const json_t *resource);
/* The jobs that are first in line, or "". */
FRESH char *format_next(const json_t *status);
/* One word for a pool in `status`. */
const char *pool_condition(const json_t *pool);

/* What --tag puts before its lines: its columns, or else its name or its id. */
FRESH char *record_tag(const json_t *job);
/* The names of the states whose bits are set. */
json_t *state_list(unsigned states);
/* Counts by state, such as "2 succeeded, 1 failed". */
FRESH char *format_counts(const json_t *counts);
/* Says so if the reply has `incomplete`, with the way to go on; and tells whether it has. */
bool tell_of_incomplete(const char *label, const json_t *reply);
/* Says what the reply counts as `expired`, and tells whether there was any. */
bool tell_of_expired(const char *label, const json_t *reply, const char *consequence);

/* A handler's, which may be NULL. Text is without its quotes. */
FRESH char *format_progress(const json_t *progress);
