/* The allocator of GPUs and of cores: which devices a request gets, whole or in part. Pure. */
#pragma once

#include "base/util.h"

#define DEVICES_MAX 1024
/* CPUs and GPUs are counted in thousandths, and what is used of one device in millionths. */
#define WHOLE_UNIT 1000
#define WHOLE_DEVICE 1000000

/* A GPU, or one thread of a core. */
struct device {
    char *name;
    int64_t memory;      /* a GPU's, or 0 if it is not known */
    unsigned node, core; /* both are below DEVICES_MAX */
    bool present;
    bool taken;        /* by a program outside the queue, or it is lost */
    bool is_exclusive; /* so a share takes all of it */
};

struct devices {
    struct device *items;
    size_t count;
};

struct device_request {
    int64_t amount;
    int64_t memory; /* only devices that have so much will do, and a share is at least that */
    bool by_memory; /* it wants the share of one device that this is, and not `amount` */
};

struct placement {
    uint64_t chosen[DEVICES_MAX / 64];
    size_t partial; /* of this one it has only `share`, unless that is 0 */
    int32_t share;
};

void devices_free(struct devices *devices);
/* Finds or adds it. Gives NULL if there is no room. */
struct device *devices_get(struct devices *devices, const char *name);

/* These two go by `used`, which has a number for each device; or, if it is NULL, by none in use. */
bool devices_fit(const struct devices *devices, const int32_t *used, struct device_request request);
/* For a request that fits. */
void devices_place(const struct devices *devices, const int32_t *used,
                   struct device_request request, struct placement *placement);
/* How much of the device, in millionths, the request takes beside its whole ones. */
int32_t device_share(const struct device *device, struct device_request request);

/* Adds a device, whole or with a share. */
void placement_add(struct placement *placement, size_t device, int32_t share);
/* `sign` is 1 to take, and -1 to give back. */
void placement_charge(const struct placement *placement, const struct devices *devices,
                      int32_t *used, int sign);

static inline bool placement_has(const struct placement *placement, size_t device)
{
    return placement->chosen[device / 64] >> device % 64 & 1;
}

static inline int64_t share_in_units(int32_t share)
{
    return share < WHOLE_DEVICE / WHOLE_UNIT ? 1 : share / (WHOLE_DEVICE / WHOLE_UNIT);
}
