/* The programs and scripts that a job runs, as far as its command shows them. */
#pragma once

#include "base/json.h"

/*
 * One of those that has been modified since the job's `started_at`, or NULL. `times` is an object
 * in which the files' times are kept from call to call.
 */
char *programs_find_changed(const json_t *job, json_t *times);
