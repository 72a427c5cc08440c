#include "worker/confine.h"

#include <math.h>

#include "base/json.h"

/* A weight replaces the effect of nice, so it has that in it: a step is a factor of 1.25. */
static int cpu_weight(double cpus, int nice)
{
    double factor = pow(1.25, -nice);
    return (int)fmin(fmax(round(100 * (cpus > 0 ? cpus : 1) * factor), 1), 10000);
}

static bool filters_devices(const struct machine_config *machine, unsigned features)
{
    return (machine->confine & CONFINE_GPUS) && (features & CGROUP_DEVICES) &&
           strcmp(machine->gpu_variable, "CUDA_VISIBLE_DEVICES") == 0;
}

/* If the file of one of its cards is not known, any filter might deny the job that card. */
static struct device_filter filter_for(const json_t *minors)
{
    struct device_filter filter = {.is_on = true};
    json_t *minor;
    size_t i;

    json_array_foreach(minors, i, minor) {
        if (!json_is_integer(minor) || i == ARRAY_SIZE(filter.minors))
            return (struct device_filter){0};
        filter.minors[filter.count++] = (uint8_t)json_integer_value(minor);
    }
    return filter;
}

/* A foreground job cannot be tried again with more, so a guess must not kill it. It could have had
 * no limit anyway, by asking for nothing. */
static bool has_only_guess(const struct assignment *assignment, const struct spec *job)
{
    if (!assignment->is_foreground || assignment->pool->needs.memory > 0)
        return false;

    AUTO_NEEDS struct needs asked = needs_of(job);
    return (isnan(asked.memory) ? assignment->pool->needs.memory : asked.memory) == MEMORY_AUTO;
}

struct cgroup_settings confine_job(const struct assignment *assignment, const struct spec *job,
                                   const json_t *holding, unsigned features,
                                   struct order_options *options)
{
    const struct machine_config *machine = &assignment->config->machine;
    const json_t *granted = json_get(holding, "granted");
    struct cgroup_settings settings = {.features = features};
    json_t *core;
    size_t i;

    options->memory_limit =
        has_only_guess(assignment, job) ? 0 : json_get_integer(granted, "memory");
    if (machine->confine & CONFINE_CPUS)
        json_array_foreach(json_get(holding, "cores"), i, core)
            CPU_SET((size_t)json_integer_value(core), &options->cores);
    options->cgroup_has_memory = options->memory_limit && (features & CGROUP_MEMORY);
    options->cgroup_has_cores = CPU_COUNT(&options->cores) && (features & CGROUP_CPUSET);
    options->cgroup_features = features;

    if (features & CGROUP_WEIGHT)
        settings.weight = cpu_weight(json_get_number(granted, "cpus"), options->ulimits.nice);
    if (filters_devices(machine, features) && !assignment->pool->launcher)
        settings.filter = filter_for(json_get(holding, "minors"));
    return settings;
}

struct enforcement confine_describe(const struct machine_config *machine, unsigned features,
                                    bool knows_minors)
{
    const char *cores = features & CGROUP_CPUSET ? "cpuset" : "affinity";
    const char *shares = features & CGROUP_WEIGHT ? "weight" : "nothing";
    const char *gpus =
        filters_devices(machine, features) && knows_minors ? "device filter" : "variable";

    return (struct enforcement){
        .cpus = machine->confine & CONFINE_CPUS ? cores : shares,
        .memory = features & CGROUP_MEMORY ? "cgroup" : "polling",
        .gpus = machine->confine & CONFINE_GPUS ? gpus : "nothing",
    };
}
