/* What a worker holds, as it is stored and given to its job; and which worker a process is of. */
#include "base/json_out.h"
#include "base/process.h"
#include "jobs/dispatch/private.h"

/* A process is looked for among so many of its ancestors. */
#define ANCESTORS_MAX 256

static const char *const list_names[DEVICE_KINDS] = {"cores", "devices"};

json_t *amount_json(const struct resource *resource, int64_t amount)
{
    return amount % resource->scale ? json_real((double)amount / (double)resource->scale)
                                    : json_integer(amount / resource->scale);
}

static const struct resource *resource_of(const struct budget *budget, enum device_kind kind)
{
    return kind == DEVICE_GPU ? budget->gpus : budget->cpus;
}

/* The one of which it has only a share comes last. */
static json_t *list_devices(const struct amounts *holding, const struct budget *budget,
                            enum device_kind kind)
{
    const struct placement *placement = &holding->placements[kind];
    const struct devices *devices = &budget->devices[kind];
    json_t *names = json_array();

    for (int partial = 0; partial < 2 && amount_of(holding, resource_of(budget, kind)) > 0;
         partial++)
        for (size_t i = 0; i < devices->count; i++)
            if (placement_has(placement, i) &&
                partial == (placement->share > 0 && placement->partial == i))
                json_array_append_new(names,
                                      kind == DEVICE_GPU
                                          ? json_string(devices->items[i].name)
                                          : json_integer(strtol(devices->items[i].name, NULL, 10)));
    return names;
}

char *holding_print(const struct job_worker *worker)
{
    const struct dispatch *dispatch = worker->pool->dispatch;
    const struct amounts *holding = &worker->sched.holding;
    struct buffer text = {0};
    json_t *name;
    size_t i;

    if (holding->count == 0)
        return NULL;
    AUTO_JSON json_t *gpus = list_devices(holding, &dispatch->sched->budget, DEVICE_GPU);
    json_open_object(&text, NULL);
    json_open_object(&text, "granted");
    FOR_EACH_DEMAND(demand, holding)
        json_put_new(&text, demand->resource->name, amount_json(demand->resource, demand->amount));
    json_close_object(&text);
    json_put_new(&text, list_names[DEVICE_CORE],
                 list_devices(holding, &dispatch->sched->budget, DEVICE_CORE));
    json_put(&text, list_names[DEVICE_GPU], gpus);
    json_open_list(&text, "minors");
    json_array_foreach(gpus, i, name) {
        const struct card *card = cards_find(&dispatch->gpus.cards, json_string_value(name));
        json_put_new(&text, NULL, card && card->minor >= 0 ? json_integer(card->minor) : NULL);
    }
    json_close_list(&text);
    json_close_object(&text);
    return text.data;
}

char *holding_print_others(const struct dispatch *dispatch)
{
    const struct devices *devices = &dispatch->sched->budget.devices[DEVICE_GPU];
    AUTO_BUFFER struct buffer all = {0};
    AUTO_JSON json_t *held = NULL;

    for (size_t i = 0; i < devices->count; i++) {
        const char *name = devices->items[i].name;
        const struct card *card = cards_find(&dispatch->gpus.cards, name);
        if (devices->items[i].present)
            buffer_printf(&all, "%s,", name);
        if (dispatch->sched->load.devices[DEVICE_GPU][i] == 0)
            continue;
        held = held ? held : json_array();
        json_array_append_new(held, json_pack("[ss]", name, card ? card->uuid : ""));
    }
    AUTO_JSON json_t *gpus =
        held ? json_pack("{sssO}", "all", buffer_text(&all), "held", held) : NULL;
    return gpus ? json_printed(gpus) : NULL;
}

void holding_read(struct amounts *holding, struct budget *budget, const json_t *stored)
{
    amounts_add_all(holding, budget, json_get(stored, "granted"));
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        const json_t *names = json_get(stored, list_names[kind]);
        struct device_request request = {.amount = amount_of(holding, resource_of(budget, kind))};
        for (size_t i = 0; i < json_array_size(names); i++) {
            const json_t *name = json_array_get(names, i);
            AUTO_FREE char *number = xasprintf("%lld", json_integer_value(name));
            const struct device *device = devices_get(
                &budget->devices[kind], json_is_string(name) ? json_string_value(name) : number);
            if (device)
                placement_add(&holding->placements[kind],
                              (size_t)(device - budget->devices[kind].items),
                              i + 1 == json_array_size(names) ? device_share(device, request) : 0);
        }
    }
}

struct job_worker *worker_of_process(const struct dispatch *dispatch, pid_t pid)
{
    struct sched_worker *worker;

    for (int i = 0; i < ANCESTORS_MAX && !TAILQ_EMPTY(&dispatch->sched->workers) &&
                    (pid = process_parent(pid)) > 1;
         i++)
        TAILQ_FOREACH(worker, &dispatch->sched->workers, link)
            if (worker_root_pid(CONTAINER_OF(worker, struct job_worker, sched)->thread) == pid)
                return CONTAINER_OF(worker, struct job_worker, sched);
    return NULL;
}
