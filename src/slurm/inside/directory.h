/*
 * A job's private directory in /tmp. It has the script, the job's TMPDIR, and what its steps hold.
 * The supervisor keeps it locked. One that is left by a supervisor that was killed goes when the
 * user's next job starts.
 */
#pragma once

#include "base/buffer.h"

#define JOB_TMPDIR "tmp"
#define JOB_STEPS "steps"             /* a file for each step that runs; see allocation.h */
#define JOB_STEP_COUNT "step-count"   /* a byte for each step so far */
#define JOB_ENVIRONMENT "environment" /* as strings */

/* Whether the path is in any job's. */
bool directory_holds(const char *path);
/* Makes it, and exports OWN_DIRECTORY. */
void directory_make(void);
/* These are about the one in OWN_DIRECTORY. */
FRESH char *directory_path(const char *name);
FRESH char *directory_add_file(const char *name, const struct buffer *text, mode_t mode);
void directory_remove(void);

/* Fills the environment of the caller's running job of that id, whose daemon has that socket. */
bool directory_find_job(int64_t id, const char *socket, struct buffer *environment);
/* Returns once the job of OWN_DIRECTORY has ended. */
void directory_await_end(void);
