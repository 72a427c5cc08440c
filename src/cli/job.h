/* From a command line to a job's fields. */
#pragma once

#include "cli/command.h"

/* That of --cwd, or else the caller's. */
json_t *job_directory(const struct invocation *invocation);
/* Adds that directory, and the caller's environment and umask to the request. */
void job_add_context(const struct invocation *invocation, json_t *request);
/* Adds the size of the caller's terminal, if there is one. */
void job_add_window(json_t *request);
/* Gives the job a terminal like the caller's. */
void job_add_terminal(json_t *request);
/* Exits if the options cannot work. Call it
 * before job_add_context(). */
void job_check_options(const struct invocation *invocation);
/* Exits at a command that is one word, and looks like several. */
void job_check_program(const struct invocation *invocation, char **words, int count);
void job_add_input(struct invocation *invocation);
/* Adds `argv` or `command`, and tells whether the request now says what to run. */
bool job_add_work(struct invocation *invocation, char **words, int count);
/* Gives the request that batch, and its label. */
void job_join_batch(json_t *request, const char *label);
/* The fields that make a submission safe to repeat. */
json_t *job_transient_key(void);
/* All of the above, and a key, so that the submission is safe to repeat. */
void job_describe(struct invocation *invocation);
/* Says so if the job of a submission was there before. */
void job_tell_of_reply(const struct invocation *invocation, const json_t *reply);

/* The `shell` for shell text. */
json_t *job_shell(const struct invocation *invocation);

/* Runs the described job here and now, as `caller-runs` asks, and gives its exit status. */
int job_run_here(const json_t *request, const json_t *refusal);

/* Exits if there is input that a job of the daemon's would miss. `cause` starts the message. */
void job_check_unread_input(const struct invocation *invocation, const char *cause);
