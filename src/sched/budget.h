/* How much there is of each resource, and requests for some of that. Pure. */
#pragma once

#include <bsd/sys/queue.h>

#include "base/json.h"
#include "sched/devices.h"

/* CPUs, memory, GPUs, and the named resources of a job and of its pool. */
#define DEMANDS_MAX 19

enum device_kind {
    DEVICE_CORE, /* there are none unless jobs are confined to them */
    DEVICE_GPU,
    DEVICE_KINDS,
};

struct resource {
    STAILQ_ENTRY(resource) link;
    unsigned number;
    char *name;
    int64_t scale; /* so many of its units make one, as people count it */
    int64_t total;
    int64_t kept; /* of that, what the handlers within their pools' `min` never give back */
};

/* A resource that leaves the config stays here with a total of 0, because jobs may still name it.
 */
struct budget {
    STAILQ_HEAD(, resource) resources;
    unsigned resource_count;
    struct resource *cpus, *memory, *gpus;
    struct devices devices[DEVICE_KINDS];
    bool places_cores;
};

struct demand {
    struct resource *resource;
    int64_t amount;
};

struct amounts {
    size_t count;
    struct {
        int64_t size;       /* each of its GPUs must have so much, or 0 */
        int64_t most_share; /* if it wants a share of one, the most that this can come to; or 0 */
        bool by_memory;     /* it names no share of its own */
    } gpu_memory;
    struct demand demands[DEMANDS_MAX];
    struct placement placements[DEVICE_KINDS]; /* once it is granted */
};

#define FOR_EACH_DEMAND(demand, request)                                                           \
    for (const struct demand *(demand) = (request)->demands;                                       \
         (demand) < (request)->demands + (request)->count; (demand)++)

void budget_init(struct budget *budget);
void budget_free(struct budget *budget);
/* Finds or adds it. */
struct resource *budget_resource(struct budget *budget, const char *name);
/* Follow with budget_set() and budget_add_device() for all that there is now. */
void budget_clear(struct budget *budget);
void budget_set(struct budget *budget, const char *name, double total);
/* The caller fills in what more is known of it. Gives NULL if there are too many. */
struct device *budget_add_device(struct budget *budget, enum device_kind kind, const char *name);

void amounts_clear(struct amounts *request);
/* An amount of 0 adds nothing. Requests for the same resources have them in the same order. */
void amounts_add(struct amounts *request, struct resource *resource, double amount);
/* Adds each member of an object of amounts by name. */
void amounts_add_all(struct amounts *request, struct budget *budget, json_t *amounts);
/* A request for less than a whole GPU gets the least share that so much memory can be. */
void amounts_add_gpu_memory(struct amounts *request, const struct budget *budget, double size);
/* Whether both name some resource. */
bool amounts_overlap(const struct amounts *a, const struct amounts *b);
int64_t amount_of(const struct amounts *request, const struct resource *resource);
/* Its largest share of any resource. */
double amounts_share(const struct amounts *request);
/* The first demand that is above its resource's total, or NULL. */
const struct demand *amounts_excess(const struct amounts *request);
