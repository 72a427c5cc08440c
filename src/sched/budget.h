/* How much there is of each resource, how much is in use, and whether a request fits. Pure. */
#pragma once

#include <bsd/sys/queue.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DEVICES_MAX 64
/* CPUs, memory, GPUs, and the named resources of a job and of its pool. */
#define DEMANDS_MAX 19
/* CPUs and GPUs are counted in thousandths. */
#define WHOLE_UNIT 1000

struct resource {
    STAILQ_ENTRY(resource) link;
    char *name;
    int64_t scale; /* so many of its units make one, as people count it */
    int64_t total;
    int64_t used;
    uint64_t scarce_in; /* the last choice in which a job with a promise lacked it */
};

struct device {
    char *name;
    int64_t used;
    bool present;
};

/* A resource that leaves the config stays here with a total of 0, because jobs may still name it.
 */
struct budget {
    STAILQ_HEAD(, resource) resources;
    struct resource *cpus, *memory, *gpus;
    struct device devices[DEVICES_MAX];
    size_t device_count;
};

struct demand {
    struct resource *resource;
    int64_t amount;
};

struct request {
    struct demand *demands;
    size_t count;
    uint64_t devices; /* once it is granted: a bit for each */
};

void budget_init(struct budget *budget);
void budget_free(struct budget *budget);
/* Finds or adds it. */
struct resource *budget_resource(struct budget *budget, const char *name);
/* The same, and gives its index; or -1 if there is no room for another. */
int budget_device(struct budget *budget, const char *name);
/* Follow with budget_set() and budget_add_device() for all that there is now. */
void budget_clear(struct budget *budget);
void budget_set(struct budget *budget, const char *name, double total);
void budget_add_device(struct budget *budget, const char *name);

/* Adds to the request, which has room for DEMANDS_MAX. An amount of 0 adds nothing. */
void request_add(struct request *request, struct resource *resource, double amount);
int64_t request_amount(const struct request *request, const struct resource *resource);
/* Its largest share of any resource. */
double request_share(const struct request *request);
/* The first demand that is above its resource's total, or NULL. */
const struct demand *request_excess(const struct request *request);

/* Whether there is enough for this demand now. */
bool budget_covers(const struct budget *budget, const struct demand *demand);
bool budget_fits(const struct budget *budget, const struct request *request);
/* The devices that a request that fits would get. */
uint64_t budget_choose_devices(const struct budget *budget, const struct request *request);
/* `sign` is 1 to take, and -1 to give back. */
void budget_charge(struct budget *budget, const struct request *granted, int sign);

/* What will be free, of what one request needs, once some jobs have ended and others have started.
 */
struct room {
    const struct budget *budget;
    const struct request *request;
    int64_t free[DEMANDS_MAX];
    int64_t devices_used[DEVICES_MAX];
};

void room_init(struct room *room, const struct budget *budget, const struct request *request);
void room_charge(struct room *room, const struct request *granted, int sign);
bool room_covers(const struct room *room, size_t demand);
bool room_fits(const struct room *room);
