#include "sched/budget.h"

#include <math.h>
#include <string.h>

struct resource *budget_resource(struct budget *budget, const char *name)
{
    struct resource *resource;

    STAILQ_FOREACH(resource, &budget->resources, link)
        if (strcasecmp(resource->name, name) == 0)
            return resource;
    resource = xmalloc(sizeof(*resource));
    *resource =
        (struct resource){.number = budget->resource_count++, .name = xstrdup(name), .scale = 1};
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
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        devices_free(&budget->devices[kind]);
}

void budget_clear(struct budget *budget)
{
    struct resource *resource;

    STAILQ_FOREACH(resource, &budget->resources, link)
        resource->total = 0;
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        for (size_t i = 0; i < budget->devices[kind].count; i++)
            budget->devices[kind].items[i].present = false;
    budget->places_cores = false;
}

void budget_set(struct budget *budget, const char *name, double total)
{
    struct resource *resource = budget_resource(budget, name);
    resource->total = llround(total * (double)resource->scale);
}

struct device *budget_add_device(struct budget *budget, enum device_kind kind, const char *name)
{
    struct device *device = devices_get(&budget->devices[kind], name);

    if (device && !device->present) {
        device->present = true;
        budget->gpus->total += kind == DEVICE_GPU ? WHOLE_UNIT : 0;
        budget->places_cores |= kind == DEVICE_CORE;
    }
    return device;
}

void amounts_clear(struct amounts *request)
{
    request->count = 0;
    request->gpu_memory.size = request->gpu_memory.most_share = 0;
    request->gpu_memory.by_memory = false;
}

void amounts_add(struct amounts *request, struct resource *resource, double amount)
{
    size_t i = 0;
    if (!(amount > 0) || request->count == DEMANDS_MAX)
        return;

    while (i < request->count && request->demands[i].resource->number < resource->number)
        i++;
    if (i == request->count || request->demands[i].resource != resource) {
        for (size_t later = request->count++; later > i; later--)
            request->demands[later] = request->demands[later - 1];
        request->demands[i] = (struct demand){resource, 0};
    }
    /* Rounded down, so that three thirds fit in one. */
    request->demands[i].amount += MAX((int64_t)(amount * (double)resource->scale + 1e-6), 1);
}

void amounts_add_all(struct amounts *request, struct budget *budget, json_t *amounts)
{
    const char *name;
    json_t *amount;

    json_object_foreach(amounts, name, amount)
        amounts_add(request, budget_resource(budget, name), json_number_value(amount));
}

void amounts_add_gpu_memory(struct amounts *request, const struct budget *budget, double size)
{
    const struct devices *gpus = &budget->devices[DEVICE_GPU];
    int64_t asked = amount_of(request, budget->gpus), least = WHOLE_UNIT, most = MAX(asked, 1);

    request->gpu_memory.size = (int64_t)size;
    if (size == 0 || asked >= WHOLE_UNIT)
        return;
    for (size_t i = 0; i < gpus->count; i++)
        if (gpus->items[i].present && gpus->items[i].memory >= (int64_t)size) {
            int64_t share = share_in_units(
                device_share(&gpus->items[i], (struct device_request){0, (int64_t)size, true}));
            least = MIN(least, share);
            most = MAX(most, share);
        }
    request->gpu_memory.most_share = most;
    request->gpu_memory.by_memory = asked == 0;
    amounts_add(request, budget->gpus,
                (double)(MIN(least, asked ? WHOLE_UNIT - 1 : WHOLE_UNIT) - asked) / WHOLE_UNIT);
}

bool amounts_overlap(const struct amounts *a, const struct amounts *b)
{
    FOR_EACH_DEMAND(demand, a)
        if (amount_of(b, demand->resource) > 0)
            return true;
    return false;
}

int64_t amount_of(const struct amounts *request, const struct resource *resource)
{
    for (size_t i = 0; i < request->count; i++)
        if (request->demands[i].resource == resource)
            return request->demands[i].amount;
    return 0;
}

double amounts_share(const struct amounts *request)
{
    double share = 0;

    FOR_EACH_DEMAND(demand, request)
        share = fmax(share,
                     (double)demand->amount / (double)MAX(demand->resource->total, demand->amount));
    return share;
}

const struct demand *amounts_excess(const struct amounts *request)
{
    for (size_t i = 0; i < request->count; i++)
        if (request->demands[i].amount > request->demands[i].resource->total)
            return &request->demands[i];
    return NULL;
}
