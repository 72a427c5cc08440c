#include "sched/load.h"

#include <string.h>

void load_free(struct load *load)
{
    free(load->used);
}

void load_copy(struct load *copy, const struct load *load)
{
    *copy = *load;
    copy->used = xcalloc(load->count + 1, sizeof(*copy->used));
    for (size_t i = 0; i < load->count; i++)
        copy->used[i] = load->used[i];
}

/* The kind of device that a demand is for, or DEVICE_KINDS. */
static enum device_kind kind_of(const struct budget *budget, const struct demand *demand)
{
    return demand->resource == budget->gpus   ? DEVICE_GPU
           : demand->resource == budget->cpus ? DEVICE_CORE
                                              : DEVICE_KINDS;
}

static bool is_placed(const struct budget *budget, enum device_kind kind)
{
    return kind == DEVICE_GPU || (kind == DEVICE_CORE && budget->places_cores);
}

static struct device_request request_for(const struct amounts *request, const struct demand *demand,
                                         enum device_kind kind)
{
    return kind == DEVICE_GPU ? (struct device_request){demand->amount, request->gpu_memory.size,
                                                        request->gpu_memory.by_memory}
                              : (struct device_request){.amount = demand->amount};
}

void load_charge(struct load *load, const struct amounts *granted, int sign)
{
    FOR_EACH_DEMAND(demand, granted) {
        enum device_kind kind = kind_of(load->budget, demand);
        for (; load->count <= demand->resource->number; load->used[load->count++] = 0)
            load->used = xrealloc(load->used, (load->count + 1) * sizeof(*load->used));
        load->used[demand->resource->number] += sign * demand->amount;
        if (kind != DEVICE_KINDS)
            placement_charge(&granted->placements[kind], &load->budget->devices[kind],
                             load->devices[kind], sign);
    }
}

static bool has_devices(const struct budget *budget, const struct load *load,
                        const struct amounts *request, const struct demand *demand)
{
    enum device_kind kind = kind_of(budget, demand);

    return !is_placed(budget, kind) ||
           devices_fit(&budget->devices[kind], load ? load->devices[kind] : NULL,
                       request_for(request, demand, kind));
}

bool load_covers(const struct load *load, const struct amounts *request,
                 const struct demand *demand)
{
    return load_of(load, demand->resource) + demand->amount <= demand->resource->total &&
           has_devices(load->budget, load, request, demand);
}

bool load_fits(const struct load *load, const struct amounts *request)
{
    FOR_EACH_DEMAND(demand, request)
        if (!load_covers(load, request, demand))
            return false;
    return true;
}

bool budget_has_devices(const struct budget *budget, const struct load *load,
                        const struct amounts *request)
{
    FOR_EACH_DEMAND(demand, request)
        if (!has_devices(budget, load, request, demand))
            return false;
    return true;
}

bool load_lacks(const struct load *load, const struct amounts *request,
                const struct amounts *granted)
{
    FOR_EACH_DEMAND(demand, request)
        if (amount_of(granted, demand->resource) > 0 && !load_covers(load, request, demand))
            return true;
    return false;
}

/* A request that has no room, as one for an idle handler's pool may, gets no device. */
void load_place(const struct load *load, struct amounts *request)
{
    const struct budget *budget = load->budget;

    for (struct demand *demand = request->demands; demand < request->demands + request->count;
         demand++) {
        enum device_kind kind = kind_of(budget, demand);
        if (kind == DEVICE_KINDS)
            continue;
        request->placements[kind] = (struct placement){0};
        if (!is_placed(budget, kind) || !has_devices(budget, load, request, demand))
            continue;
        devices_place(&budget->devices[kind], load->devices[kind],
                      request_for(request, demand, kind), &request->placements[kind]);
        if (kind == DEVICE_GPU && request->gpu_memory.most_share > 0)
            demand->amount = share_in_units(request->placements[kind].share);
    }
}
