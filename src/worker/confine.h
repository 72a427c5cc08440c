/* How a job or a handler is kept to what it holds. For any thread. */
#pragma once

#include "wire/order.h"
#include "worker/assignment.h"
#include "worker/cgroup.h"

/* The means for each resource, in the manual's words. */
struct enforcement {
    const char *cpus, *memory, *gpus;
};

/* Fills in the order's limits, and gives what the runner's own cgroup must have. */
struct cgroup_settings confine_job(const struct assignment *assignment, const struct spec *job,
                                   const json_t *holding, unsigned features,
                                   struct order_options *options);
/* `knows_minors` says that the device file of each GPU in the budget is known. */
struct enforcement confine_describe(const struct machine_config *machine, unsigned features,
                                    bool knows_minors);
