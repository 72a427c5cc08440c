#include "sched/devices.h"

#include <string.h>

void devices_free(struct devices *devices)
{
    for (size_t i = 0; i < devices->count; i++)
        free(devices->items[i].name);
    free(devices->items);
}

struct device *devices_get(struct devices *devices, const char *name)
{
    for (size_t i = 0; i < devices->count; i++)
        if (strcmp(devices->items[i].name, name) == 0)
            return &devices->items[i];
    if (devices->count == DEVICES_MAX)
        return NULL;

    struct device *device = APPEND(devices->items, devices->count);
    *device = (struct device){xstrdup(name), .core = (unsigned)devices->count - 1};
    return device;
}

static bool will_do(const struct device *device, struct device_request request)
{
    return device->present && !device->taken && device->memory >= request.memory;
}

static int64_t wholes_of(struct device_request request)
{
    return request.by_memory ? 0 : request.amount / WHOLE_UNIT;
}

static bool has_share(struct device_request request)
{
    return request.by_memory || request.amount % WHOLE_UNIT > 0;
}

int32_t device_share(const struct device *device, struct device_request request)
{
    int32_t asked = request.by_memory
                        ? 1
                        : (int32_t)(request.amount % WHOLE_UNIT) * (WHOLE_DEVICE / WHOLE_UNIT);

    if (device->is_exclusive && asked > 0)
        return WHOLE_DEVICE;
    return request.memory > 0
               ? (int32_t)MAX(WHOLE_DEVICE * (double)request.memory / (double)device->memory, asked)
               : asked;
}

/* The device that is in part in use, and that the request's share would leave fullest; or -1. */
static int find_partial(const struct devices *devices, const int32_t *used,
                        struct device_request request)
{
    int32_t fullest = 0;
    int found = -1;

    for (size_t i = 0; used && has_share(request) && i < devices->count; i++) {
        if (used[i] <= 0 || !will_do(&devices->items[i], request))
            continue;
        int32_t after = used[i] + device_share(&devices->items[i], request);
        if (after <= WHOLE_DEVICE && after > fullest) {
            fullest = after;
            found = (int)i;
        }
    }
    return found;
}

bool devices_fit(const struct devices *devices, const int32_t *used, struct device_request request)
{
    int64_t spare = -wholes_of(request);

    for (size_t i = 0; i < devices->count && spare <= 0; i++)
        spare += (!used || used[i] == 0) && will_do(&devices->items[i], request);
    return spare > 0 ||
           (spare == 0 && (!has_share(request) || find_partial(devices, used, request) >= 0));
}

/* The threads of a node or of a core. */
struct threads {
    uint16_t all, free, chosen;
};

struct choice {
    const struct devices *devices;
    struct device_request request;
    int64_t wanted; /* how many more free devices */
    bool is_free[DEVICES_MAX];
    struct threads nodes[DEVICES_MAX], cores[DEVICES_MAX];
};

/*
 * Less is better. A request stays in its node, and else goes to the fullest that has room, or the
 * emptiest of all. It fills its own cores, and else takes one that nobody uses. Of unlike GPUs it
 * takes the smallest that will do.
 */
static void rank(const struct choice *choice, const struct device *device, int64_t keys[3])
{
    struct threads node = choice->nodes[device->node], core = choice->cores[device->core];

    keys[0] = node.chosen                   ? 0
              : node.free >= choice->wanted ? node.free
                                            : 3 * DEVICES_MAX - node.free;
    keys[1] = core.chosen ? 0 : core.free == core.all ? 1 : 2;
    keys[2] = choice->request.memory ? device->memory : 0;
}

static size_t choose_next(struct choice *choice)
{
    int64_t best[3] = {INT64_MAX}, keys[3];
    size_t found = 0;

    for (size_t i = 0; i < choice->devices->count; i++) {
        if (!choice->is_free[i])
            continue;
        rank(choice, &choice->devices->items[i], keys);
        size_t key = keys[0] != best[0] ? 0 : keys[1] != best[1] ? 1 : 2;
        if (keys[key] < best[key]) {
            memcpy(best, keys, sizeof(best));
            found = i;
        }
    }
    choice->is_free[found] = false;
    choice->nodes[choice->devices->items[found].node].chosen++;
    choice->cores[choice->devices->items[found].core].chosen++;
    return found;
}

/* A share goes to a device that is in use already, if it can, so that whole ones stay free. */
void devices_place(const struct devices *devices, const int32_t *used,
                   struct device_request request, struct placement *placement)
{
    int partial = find_partial(devices, used, request);
    bool splits_one = has_share(request) && partial < 0;
    struct choice choice = {devices, request, .wanted = wholes_of(request) + splits_one};

    *placement = (struct placement){0};
    for (size_t i = 0; i < devices->count; i++) {
        const struct device *device = &devices->items[i];
        choice.is_free[i] = used[i] == 0 && will_do(device, request);
        choice.nodes[device->node].free += choice.is_free[i];
        choice.cores[device->core].free += choice.is_free[i];
        choice.cores[device->core].all += device->present;
    }
    /* Where whole devices go too, the share must not pull them into a node that has no room. */
    if (partial >= 0 && choice.wanted > 0 &&
        choice.nodes[devices->items[partial].node].free < choice.wanted &&
        devices_fit(devices, used,
                    (struct device_request){.amount = (choice.wanted + 1) * WHOLE_UNIT})) {
        partial = -1;
        splits_one = true;
        choice.wanted++;
    }
    if (partial >= 0) {
        placement_add(placement, (size_t)partial, device_share(&devices->items[partial], request));
        choice.nodes[devices->items[partial].node].chosen++;
    }
    for (; choice.wanted > 0; choice.wanted--) {
        size_t next = choose_next(&choice);
        placement_add(
            placement, next,
            splits_one && choice.wanted == 1 ? device_share(&devices->items[next], request) : 0);
    }
}

void placement_add(struct placement *placement, size_t device, int32_t share)
{
    placement->chosen[device / 64] |= UINT64_C(1) << device % 64;
    if (share > 0) {
        placement->partial = device;
        placement->share = share;
    }
}

void placement_charge(const struct placement *placement, const struct devices *devices,
                      int32_t *used, int sign)
{
    for (size_t i = 0; i < devices->count; i++)
        if (placement_has(placement, i))
            used[i] += sign * (placement->share > 0 && i == placement->partial ? placement->share
                                                                               : WHOLE_DEVICE);
}
