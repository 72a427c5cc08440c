/* How much there is of each resource, how much is in use, and whether a request fits. Pure. */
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
    int64_t used;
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

/* Whether there is enough now for that demand of the request; for all; and if nothing were in use.
 */
bool budget_covers(const struct budget *budget, const struct amounts *request,
                   const struct demand *demand);
bool budget_fits(const struct budget *budget, const struct amounts *request);
bool budget_has_devices(const struct budget *budget, const struct amounts *request);
/* As budget_fits(), but for the devices alone. */
bool budget_has_free_devices(const struct budget *budget, const struct amounts *request);
/* Gives a request that fits its devices. */
void budget_place(const struct budget *budget, struct amounts *request);
/* `sign` is 1 to take, and -1 to give back. */
void budget_charge(struct budget *budget, const struct amounts *granted, int sign);

/* What will be free, of what one request needs, once some jobs have ended and others have started.
 */
struct room {
    const struct budget *budget;
    const struct amounts *request;
    int64_t free[DEMANDS_MAX];
    int32_t devices_used[DEVICE_KINDS][DEVICES_MAX];
};

void room_init(struct room *room, const struct budget *budget, const struct amounts *request);
void room_charge(struct room *room, const struct amounts *granted, int sign);
/* Whether the granted request holds something of which the room has too little. */
bool room_lacks(const struct room *room, const struct amounts *granted);
bool room_fits(const struct room *room);
/* As budget_place(), for a copy of its request. */
void room_place(const struct room *room, struct amounts *request);
