/* How much of a budget is in use, or would be, and whether a request fits beside that. Pure. */
#pragma once

#include "sched/budget.h"

/* Start with only `budget` set. */
struct load {
    const struct budget *budget;
    int64_t *used; /* by a resource's number; the rest have none in use */
    size_t count;
    int32_t devices[DEVICE_KINDS][DEVICES_MAX];
};

#define AUTO_LOAD __attribute__((cleanup(load_free)))

void load_free(struct load *load);
void load_copy(struct load *copy, const struct load *load);
/* `sign` is 1 to take, and -1 to give back. */
void load_charge(struct load *load, const struct amounts *granted, int sign);

static inline int64_t load_of(const struct load *load, const struct resource *resource)
{
    return resource->number < load->count ? load->used[resource->number] : 0;
}

/* Whether there is enough for that demand of the request; and for all of them. */
bool load_covers(const struct load *load, const struct amounts *request,
                 const struct demand *demand);
bool load_fits(const struct load *load, const struct amounts *request);
/* The same for its devices alone. Without a load, none is in use. */
bool budget_has_devices(const struct budget *budget, const struct load *load,
                        const struct amounts *request);
/* Whether `granted` holds something of which the request cannot have enough. */
bool load_lacks(const struct load *load, const struct amounts *request,
                const struct amounts *granted);
/* Gives a request that fits its devices. */
void load_place(const struct load *load, struct amounts *request);
