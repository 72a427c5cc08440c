#include "slurm/submit/resources.h"

#include <ctype.h>

#include "base/given.h"
#include "base/text.h"
#include "base/units.h"
#include "slurm/syntax/amounts.h"
#include "slurm/variables.h"

#define COUNT_MAX 1000000
#define MEGABYTES_MAX (INT64_C(1) << 40)

/* Of NAME, NAME:COUNT, NAME:TYPE:COUNT or COUNT. */
static int64_t count_of(const char *option, const char *item)
{
    const char *last = strrchr(item, ':') ? strrchr(item, ':') + 1 : item;
    int64_t count = 1;
    bool is_name = false;

    for (const char *at = last; *at; at++)
        is_name |= isalpha((unsigned char)*at) != 0;
    /* A second colon, or none after --gpus, leaves no doubt that a count is meant. */
    is_name &= strchr(item, ':') ? strchr(item, ':') + 1 == last : strncmp(option, "gpus", 4) != 0;
    if (!is_name && parse_integer(last, 0, COUNT_MAX, &count) < 0)
        die("invalid count in --%s \"%s\"", option, item);
    return count;
}

static int64_t count_gpus(const struct call *call, const char *option)
{
    AUTO_BUFFER struct buffer items = {0};
    int64_t count = 0;

    list_split(call_option(call, option), ",", &items);
    FOR_EACH_STRING(item, &items)
        count += count_of(option, item);
    return count;
}

/* Gives the number of GPUs among them. A cluster's own resources, such as its scratch disks, are
 * passed over, and without `uses` all but GPUs are. */
static int64_t add_named(struct call *call, const char *option, json_t *uses)
{
    AUTO_BUFFER struct buffer items = {0};
    int64_t gpus = 0;

    list_split(call_option(call, option), ",", &items);
    FOR_EACH_STRING(item, &items) {
        const char *start =
            strncmp(item, "gres:", 5) == 0 || strncmp(item, "gres/", 5) == 0 ? item + 5 : item;
        AUTO_FREE char *name = xstrndup(start, strcspn(start, ":="));
        if (strcasecmp(name, "gpu") == 0)
            gpus += count_of(option, start[3] == '=' ? start + 4 : start);
        else if (!uses)
            continue;
        else if (strcmp(name, "mps") == 0 || strcmp(name, "shard") == 0)
            die("--%s %s cannot be honoured: ask for gpu:1, or share a GPU with tpool submit --gpus 0.5",
                option, item);
        else if (text_find((const char *const[]){"gpus", "cpus", "memory", NULL}, name) >= 0)
            die("invalid --%s \"%s\": write --gres gpu:N, --cpus-per-task or --mem", option, item);
        else if (!status_resource(call_status(call), name))
            call_note(call, "ignored, since the config has no such resource: --%s %s", option,
                      item);
        else if (count_of(option, start) > 0)
            json_object_set_new(uses, name, json_integer(count_of(option, start)));
    }
    return gpus;
}

static int64_t total_of(struct call *call, const char *resource)
{
    return (int64_t)json_get_number(status_resource(call_status(call), resource), "total");
}

static void add_memory(struct call *call, int64_t cpus, int64_t gpus, json_t *request)
{
    const struct {
        const char *option, *variable;
        int64_t times;
    } ways[] = {{"mem", "SLURM_MEM_PER_NODE", 1},
                {"mem-per-cpu", "SLURM_MEM_PER_CPU", cpus},
                {"mem-per-gpu", "SLURM_MEM_PER_GPU", gpus}};

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        const char *text = call_option(call, ways[i].option);
        int64_t each;
        if (!text)
            continue;
        if (megabytes_parse(text, &each) < 0)
            die_of_usage(call, "invalid --%s \"%s\": write megabytes, or a size such as 8G",
                         ways[i].option, text);
        if (ways[i].times == 0)
            die("--%s needs GPUs, and the job asks for none", ways[i].option);
        int64_t all = each ? MIN(each * MIN(ways[i].times, COUNT_MAX), MEGABYTES_MAX)
                           : total_of(call, "memory") >> 20;
        json_object_set_new(request, "memory", json_integer(all << 20));
        variable_put(json_get(request, "set_env"), ways[i].variable, "%" PRId64, each ? each : all);
    }
}

static void add_variables(const struct call *call, int64_t tasks, json_t *variables)
{
    static const struct option_variable echoed[] = {
        {"SLURM_NTASKS_PER_NODE", "ntasks-per-node"}, {"SLURM_NTASKS_PER_GPU", "ntasks-per-gpu"},
        {"SLURM_CPUS_PER_GPU", "cpus-per-gpu"},       {"SLURM_GPUS", "gpus"},
        {"SLURM_GPUS_PER_NODE", "gpus-per-node"},     {"SLURM_GPUS_PER_TASK", "gpus-per-task"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(echoed); i++)
        if (call_option(call, echoed[i].option))
            variable_put(variables, echoed[i].name, "%s", call_option(call, echoed[i].option));
    if (tasks) {
        variable_put(variables, "SLURM_NTASKS", "%" PRId64, tasks);
        variable_put(variables, "SLURM_NPROCS", "%" PRId64, tasks);
    }
}

int64_t resources_gpus_per_task(const struct call *call)
{
    const char *binding = call_option(call, "gpu-bind");

    if (binding && strncasecmp(binding, "per_task:", 9) == 0)
        return count_of("gpus", binding + 9);
    if (binding && strcasecmp(binding, "single:1") == 0)
        return 1;
    if (binding &&
        text_find((const char *const[]){"none", "closest", "verbose", "verbose,closest", NULL},
                  binding) < 0)
        die("--gpu-bind=%s cannot be honoured: give --gpus-per-task, or choose the card by $SLURM_LOCALID",
            binding);
    return count_gpus(call, "gpus-per-task");
}

int64_t resources_gpus(struct call *call, int64_t tasks)
{
    int64_t per_gpu = call_number(call, "ntasks-per-gpu", 1, TASKS_MAX, 0), gpus = 0;
    int64_t ways[] = {add_named(call, "gres", NULL), count_gpus(call, "gpus"),
                      count_gpus(call, "gpus-per-node"),
                      count_gpus(call, "gpus-per-task") * MAX(tasks, 1),
                      per_gpu ? (tasks + per_gpu - 1) / per_gpu : 0};

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
        gpus = MIN(MAX(gpus, ways[i]), COUNT_MAX);
    return gpus;
}

static int64_t megabytes_in(const struct call *call, const char *option)
{
    const char *text = call_option(call, option);
    int64_t each = 0;

    if (text && megabytes_parse(text, &each) < 0)
        die_of_usage(call, "invalid --%s \"%s\": write megabytes, or a size such as 8G", option,
                     text);
    return MIN(each, MEGABYTES_MAX);
}

int64_t resources_megabytes(const struct call *call, int64_t cpus, int64_t gpus)
{
    return MIN(megabytes_in(call, "mem") +
                   megabytes_in(call, "mem-per-cpu") * MIN(cpus, COUNT_MAX) +
                   megabytes_in(call, "mem-per-gpu") * gpus,
               MEGABYTES_MAX);
}

/* As in Slurm, these ask for a node with so many, and get them. */
static int64_t cpus_of_layout(const struct call *call)
{
    static const char *const options[] = {"sockets-per-node", "cores-per-socket",
                                          "threads-per-core"};
    const char *all = call_option(call, "extra-node-info");
    int64_t cpus = 1;

    for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
        cpus *= call_number(call, options[i], 1, COUNT_MAX,
                            all ? MIN(MAX(strtoll(all, NULL, 10), 1), COUNT_MAX) : 1);
        all = all && strchr(all, ':') ? strchr(all, ':') + 1 : NULL;
    }
    return cpus;
}

int64_t resources_tasks(const struct call *call)
{
    int64_t most = call_number(call, "ntasks-per-node", 1, TASKS_MAX, 0);
    int64_t tasks = call_number(call, "ntasks", 1, TASKS_MAX, most);

    if (most && tasks > most)
        die("%" PRId64 " tasks at %" PRId64
            " for each node need several nodes, and there is only this one machine",
            tasks, most);
    return tasks;
}

/* All the machine's, or as many as the user's cap allows. */
static int64_t gpus_allowed(struct call *call)
{
    const json_t *users = json_get(call_status(call), "users");
    int64_t gpus = total_of(call, "gpus");

    for (size_t i = 0; i < json_array_size(users); i++)
        if (strcmp(json_get_text(json_array_get(users, i), "user"), user_name()) == 0 &&
            json_get(json_array_get(users, i), "max_gpus"))
            gpus = MIN(gpus, (int64_t)json_get_number(json_array_get(users, i), "max_gpus"));
    return gpus;
}

void resources_add(struct call *call, json_t *request)
{
    AUTO_JSON json_t *uses = json_object();
    const char *exclusive = call_option(call, "exclusive");
    int64_t tasks = resources_tasks(call), per_task = count_gpus(call, "gpus-per-task");
    int64_t per_gpu = call_number(call, "ntasks-per-gpu", 1, TASKS_MAX, 0);
    int64_t gpus = resources_gpus(call, tasks);

    resources_gpus_per_task(call);
    add_named(call, "gres", uses);
    add_named(call, "licenses", uses);
    if (!tasks)
        tasks = per_task ? gpus / per_task : gpus * per_gpu;

    int64_t each = call_number(call, "cpus-per-task", 1, COUNT_MAX, 1);
    int64_t cpus = call_option(call, "overcommit") ? each : each * MAX(tasks, 1);
    cpus = MAX(cpus, gpus * call_number(call, "cpus-per-gpu", 1, COUNT_MAX, 0));
    cpus = MAX(cpus, call_number(call, "mincpus", 1, COUNT_MAX, 0));
    cpus = MAX(cpus, cpus_of_layout(call));
    /* With `user` or `mcs`, Slurm still shares the node among the user's own jobs. */
    if (exclusive && (!*exclusive || strcasecmp(exclusive, "exclusive") == 0)) {
        cpus = MAX(cpus, total_of(call, "cpus"));
        gpus = MAX(gpus, gpus_allowed(call));
    } else if (exclusive)
        call_note(call, "ignored, as without meaning here: --exclusive=%s", exclusive);

    json_object_update_new(request, json_pack("{sIsIsO*}", "cpus", (json_int_t)cpus, "gpus",
                                              (json_int_t)gpus, "uses",
                                              json_object_size(uses) ? uses : NULL));
    add_memory(call, cpus, gpus, request);
    add_variables(call, tasks, json_get(request, "set_env"));
    /* mpirun takes this for its number of slots. */
    variable_put(json_get(request, "set_env"), "SLURM_TASKS_PER_NODE", "%" PRId64,
                 tasks ? tasks : MAX(cpus / each, 1));
    if (call_option(call, "overcommit"))
        variable_put(json_get(request, "set_env"), "SLURM_OVERCOMMIT", "1");
    if (!call_option(call, "oom-kill-step") || strcmp(call_option(call, "oom-kill-step"), "0") == 0)
        variable_put(json_get(request, "set_env"), OOM_KILLS_ONE, "1");
    if (tasks)
        variable_put(json_get(request, "columns"), "ntasks", "%" PRId64, tasks);
}
