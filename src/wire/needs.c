#include "wire/needs.h"

#include <string.h>

#include "base/shell.h"
#include "base/text.h"
#include "base/units.h"

struct needs needs_of(const struct spec *spec)
{
    const char *memory = spec_text(spec, FIELD_MEMORY);

    return (struct needs){
        spec_number_or(spec, FIELD_CPUS, NAN),
        !memory          ? NAN
        : *memory == '"' ? MEMORY_AUTO
                         : strtod(memory, NULL),
        spec_number_or(spec, FIELD_GPUS, NAN),
        spec_json(spec, FIELD_USES),
        spec_number(spec, FIELD_GPU_MEMORY),
    };
}

void needs_free(struct needs *needs)
{
    json_decref(TAKE(needs->uses));
}

static double either(double own, double fallback)
{
    return isnan(own) ? fallback : own;
}

struct needs needs_with_defaults(const struct needs *job, const struct needs *pool)
{
    struct needs sum = {either(job->cpus, pool->cpus), either(job->memory, pool->memory),
                        either(job->gpus, pool->gpus), NULL,
                        job->gpu_memory > 0 ? job->gpu_memory : pool->gpu_memory};
    const json_t *lists[] = {job->uses, pool->uses};
    const char *name;
    json_t *count;

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        json_object_foreach((json_t *)lists[i], name, count) {
            AUTO_FREE char *lower = text_lowered(name);
            sum.uses = sum.uses ? sum.uses : json_object();
            json_object_set_new(
                sum.uses, lower,
                json_real(json_get_number(sum.uses, lower) + json_number_value(count)));
        }
    return sum;
}

struct needs needs_charged(const struct needs *job, const struct needs *pool, bool remote)
{
    struct needs needs = needs_with_defaults(job, pool);
    return remote ? (struct needs){NAN, NAN, NAN, .uses = needs.uses} : needs;
}

bool needs_any(const struct needs *needs)
{
    return needs->cpus > 0 || needs->memory > 0 || needs->memory == MEMORY_AUTO ||
           needs->gpus > 0 || needs->gpu_memory > 0 || json_object_size(needs->uses) > 0;
}

bool needs_equal(const struct needs *a, const struct needs *b)
{
    return either(a->cpus, -2) == either(b->cpus, -2) &&
           either(a->memory, -2) == either(b->memory, -2) &&
           either(a->gpus, -2) == either(b->gpus, -2) &&
           (a->uses == b->uses || json_equal(a->uses, b->uses));
}

char *amount_text(const char *resource, double amount)
{
    if (strcmp(resource, "memory") == 0)
        return xasprintf("%s of memory", approximate_size(amount).text);
    if (strcmp(resource, "cpus") == 0 || strcmp(resource, "gpus") == 0)
        return xasprintf("%g %s%s", amount, *resource == 'c' ? "CPU" : "GPU",
                         amount == 1 ? "" : "s");
    return xasprintf("%.0f of %s", amount, resource);
}

/* The stored JSON is read as it stands, since only sameness matters. Shell text may first set
 * variables or `cd`. */
double spec_program(const struct spec *spec)
{
    const char *text = spec_text(spec, spec_has(spec, FIELD_ARGV) ? FIELD_ARGV : FIELD_COMMAND);
    if (!text)
        return 0;

    const char *name = text + strspn(text, "[\"");
    size_t size = strcspn(name, "\"");
    bool runs_shell =
        *text == '[' && size > 2 && strncmp(name + size - 2, "sh\",\"-c\",\"", 10) == 0;
    if (*text != '[' || runs_shell) {
        name = shell_first_program(runs_shell ? name + size + 8 : name, &size);
        while (*name && (size == 0 || strncmp(name, "cd ", 3) == 0)) {
            name += strcspn(name, ";&|");
            name = shell_first_program(name + MAX(strspn(name, ";&|"), *name != '\0'), &size);
        }
        size = MIN(size, strcspn(name, "\""));
    }
    return (double)(hash_bytes(name, size) >> 12);
}
