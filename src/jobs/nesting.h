/* What the scheduler asks about jobs that jobs have submitted. */
#pragma once

#include "jobs/registry/registry.h"

void nesting_attach(struct sched *sched, struct registry *registry);
