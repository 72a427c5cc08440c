/*
 * Variables that tpoold gives a job, and that a user might have set too. Each has a mark, by which
 * a job that this one submits can tell: a hash of the variable, and then the one that it replaced.
 */
#pragma once

#include "base/util.h"

#define GIVEN_MARK "TPOOL_GIVEN_"
/* In a job's `set_env`: out of memory, only its largest process is killed, as on Slurm. */
#define OOM_KILLS_ONE "TPOOL_OOM_KILLS_ONE"

/* The start of the mark of NAME=VALUE, up to the variable that it replaced. */
FRESH char *given_mark(const char *variable);
