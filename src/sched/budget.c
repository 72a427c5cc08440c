#include "sched/budget.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

struct resource *budget_resource(struct budget *budget, const char *name)
{
    struct resource *resource;

    STAILQ_FOREACH(resource, &budget->resources, link)
        if (strcasecmp(resource->name, name) == 0)
            return resource;
    resource = xmalloc(sizeof(*resource));
    *resource = (struct resource){.name = xstrdup(name), .scale = 1};
    STAILQ_INSERT_TAIL(&budget->resources, resource, link);
    return resource;
}

void budget_init(struct budget *budget)
{
    *budget = (struct budget){.resources = STAILQ_HEAD_INITIALIZER(budget->resources)};
    budget->cpus = budget_resource(budget, "cpus");
    budget->memory = budget_resource(budget, "memory");
    budget->gpus = budget_resource(budget, "gpus");
    budget->cpus->scale = budget->gpus->scale = WHOLE_UNIT;
}

void budget_free(struct budget *budget)
{
    struct resource *resource, *next;

    STAILQ_FOREACH_SAFE(resource, &budget->resources, link, next) {
        free(resource->name);
        free(resource);
    }
    for (size_t i = 0; i < budget->device_count; i++)
        free(budget->devices[i].name);
}

int budget_device(struct budget *budget, const char *name)
{
    size_t spare = budget->device_count;

    for (size_t i = budget->device_count; i-- > 0;) {
        if (strcmp(budget->devices[i].name, name) == 0)
            return (int)i;
        if (!budget->devices[i].present && budget->devices[i].used == 0)
            spare = i;
    }
    if (spare == DEVICES_MAX)
        return -1;
    budget->device_count = MAX(budget->device_count, spare + 1);
    explain(&budget->devices[spare].name, 0, "%s", name);
    return (int)spare;
}

void budget_clear(struct budget *budget)
{
    struct resource *resource;

    STAILQ_FOREACH(resource, &budget->resources, link)
        resource->total = 0;
    for (size_t i = 0; i < budget->device_count; i++)
        budget->devices[i].present = false;
}

void budget_set(struct budget *budget, const char *name, double total)
{
    struct resource *resource = budget_resource(budget, name);
    resource->total = llround(total * (double)resource->scale);
}

void budget_add_device(struct budget *budget, const char *name)
{
    int index = budget_device(budget, name);

    if (index >= 0) {
        budget->devices[index].present = true;
        budget->gpus->total += WHOLE_UNIT;
    }
}

void request_add(struct request *request, struct resource *resource, double amount)
{
    size_t i = 0;
    if (!(amount > 0))
        return;

    while (i < request->count && request->demands[i].resource != resource)
        i++;
    if (i == request->count)
        request->demands[request->count++] = (struct demand){resource, 0};
    /* Rounded down, so that three thirds fit in one. */
    request->demands[i].amount += MAX((int64_t)(amount * (double)resource->scale + 1e-6), 1);
}

int64_t request_amount(const struct request *request, const struct resource *resource)
{
    for (size_t i = 0; i < request->count; i++)
        if (request->demands[i].resource == resource)
            return request->demands[i].amount;
    return 0;
}

double request_share(const struct request *request)
{
    double share = 0;

    for (const struct demand *demand = request->demands; demand < request->demands + request->count;
         demand++)
        share = fmax(share,
                     (double)demand->amount / (double)MAX(demand->resource->total, demand->amount));
    return share;
}

const struct demand *request_excess(const struct request *request)
{
    for (size_t i = 0; i < request->count; i++)
        if (request->demands[i].amount > request->demands[i].resource->total)
            return &request->demands[i];
    return NULL;
}

/* A share goes to the fullest device that has room, so that whole ones stay free. Gives 0 if none
 * do. */
static uint64_t place(const struct budget *budget, const int64_t *used, int64_t amount)
{
    int64_t each = MIN(amount, WHOLE_UNIT), wanted = amount, fullest = -1;
    uint64_t chosen = 0;

    for (size_t i = 0; i < budget->device_count && wanted > 0; i++) {
        int64_t taken = used ? used[i] : budget->devices[i].used;
        if (!budget->devices[i].present || taken + each > WHOLE_UNIT)
            continue;
        if (each == WHOLE_UNIT) {
            chosen |= UINT64_C(1) << i;
            wanted -= each;
        } else if (taken > fullest) {
            chosen = UINT64_C(1) << i;
            fullest = taken;
        }
    }
    return each < WHOLE_UNIT || wanted <= 0 ? chosen : 0;
}

bool budget_covers(const struct budget *budget, const struct demand *demand)
{
    const struct resource *resource = demand->resource;
    return resource->used + demand->amount <= resource->total &&
           (resource != budget->gpus || place(budget, NULL, demand->amount));
}

bool budget_fits(const struct budget *budget, const struct request *request)
{
    for (size_t i = 0; i < request->count; i++)
        if (!budget_covers(budget, &request->demands[i]))
            return false;
    return true;
}

uint64_t budget_choose_devices(const struct budget *budget, const struct request *request)
{
    return place(budget, NULL, request_amount(request, budget->gpus));
}

static int64_t device_load(const struct budget *budget, const struct request *granted,
                           size_t device)
{
    return granted->devices >> device & 1 ? MIN(request_amount(granted, budget->gpus), WHOLE_UNIT)
                                          : 0;
}

void budget_charge(struct budget *budget, const struct request *granted, int sign)
{
    for (size_t i = 0; i < granted->count; i++)
        granted->demands[i].resource->used += sign * granted->demands[i].amount;
    for (size_t i = 0; i < budget->device_count; i++)
        budget->devices[i].used += sign * device_load(budget, granted, i);
}

void room_init(struct room *room, const struct budget *budget, const struct request *request)
{
    room->budget = budget;
    room->request = request;
    for (size_t i = 0; i < request->count; i++)
        room->free[i] = request->demands[i].resource->total - request->demands[i].resource->used;
    for (size_t i = 0; i < budget->device_count; i++)
        room->devices_used[i] = budget->devices[i].used;
}

void room_charge(struct room *room, const struct request *granted, int sign)
{
    for (size_t i = 0; i < room->request->count; i++)
        room->free[i] -= sign * request_amount(granted, room->request->demands[i].resource);
    for (size_t i = 0; i < room->budget->device_count; i++)
        room->devices_used[i] += sign * device_load(room->budget, granted, i);
}

bool room_covers(const struct room *room, size_t demand)
{
    const struct demand *wanted = &room->request->demands[demand];
    return wanted->amount <= room->free[demand] &&
           (wanted->resource != room->budget->gpus ||
            place(room->budget, room->devices_used, wanted->amount));
}

bool room_fits(const struct room *room)
{
    for (size_t i = 0; i < room->request->count; i++)
        if (!room_covers(room, i))
            return false;
    return true;
}
