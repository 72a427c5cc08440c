/* Why a job is not running yet, in words that name no job which the viewer may not see. The caller
 * frees them. Only the event loop calls this. */
#pragma once

#include "config/config.h"

struct jobs;

/* Or NULL. Sets when it should start, if there are grounds for a time. */
char *jobs_explain(struct jobs *jobs, int64_t id, const struct caller *viewer, double *expected_at);
/* Only what a submitter would not expect, such as a drain, a cap or a pool in trouble; or NULL. */
char *jobs_explain_briefly(const struct jobs *jobs, int64_t id);
