#include "slurm/variables.h"

#include <math.h>
#include <unistd.h>

#include "base/given.h"
#include "base/units.h"
#include "slurm/call.h"

void variable_put(json_t *variables, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    if (json_object_set_new(variables, name, json_from_text(text)) < 0)
        die("the name of the variable %s is not UTF-8", name);
}

void variable_export(const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    if (setenv(name, text, true) < 0)
        die("cannot set the variable %s: %s", name, strerror(errno));
}

/* Where the variable that it replaced starts in its mark; or NULL. */
static const char *replaced_by_gift(const char *name)
{
    AUTO_FREE char *variable = xasprintf("%s=%s", name, getenv(name) ? getenv(name) : "");
    AUTO_FREE char *start = given_mark(variable);
    const char *hash = strchr(start, '=') + 1;
    AUTO_FREE char *mark_name = xasprintf(GIVEN_MARK "%s", name);
    const char *mark = getenv(mark_name);

    return mark && strncmp(mark, hash, strlen(hash)) == 0 ? mark + strlen(hash) : NULL;
}

bool variable_is_given(const char *name)
{
    return replaced_by_gift(name);
}

void variable_give(const char *name, const char *value)
{
    const char *first = replaced_by_gift(name);
    AUTO_FREE char *replaced = first          ? xstrdup(first)
                               : getenv(name) ? xasprintf("%s=%s", name, getenv(name))
                                              : xstrdup("");
    AUTO_FREE char *variable = xasprintf("%s=%s", name, value);
    AUTO_FREE char *mark = given_mark(variable);
    char *hash = strchr(mark, '=');

    *hash++ = '\0';
    variable_export(mark, "%s%s", hash, replaced);
    variable_export(name, "%s", strchr(variable, '=') + 1);
}

int64_t variable_number(const char *name, int64_t otherwise)
{
    const char *text = getenv(name);
    int64_t number;
    return text && parse_integer(text, 0, INT64_MAX, &number) == 0 ? number : otherwise;
}

void variables_forget_job(void)
{
    static const char *const starts[] = {
        OWN_PREFIX,       "SLURM_ARRAY_",   "SLURM_CPUS_",      "SLURM_GPUS",
        "SLURM_JOB",      "SLURM_MEM_PER_", "SLURM_NPROCS",     "SLURM_NTASKS",
        "SLURM_RESTART_", "SLURM_STEP",     "SLURM_OVERCOMMIT", "SLURM_TMPDIR",
    };
    AUTO_BUFFER struct buffer names = {0};

    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
            if (strncmp(*variable, starts[i], strlen(starts[i])) == 0)
                buffer_printf_string(&names, "%.*s", (int)strcspn(*variable, "="), *variable);
    FOR_EACH_STRING(name, &names)
        unsetenv(name);
}

void variables_export_job(void)
{
    const char *id = getenv("TPOOL_JOB_ID");
    int64_t restarts = variable_number("TPOOL_ATTEMPT", 1) - 1;
    const char *share = getenv("TPOOL_GPUS");
    int64_t gpus = share ? (int64_t)ceil(strtod(share, NULL)) : 0;
    int64_t megabytes = variable_number("TPOOL_MEMORY", 0) >> 20;
    const struct {
        const char *names, *value; /* NULL leaves them alone */
    } rows[] = {
        {OWN_JOB " SLURM_JOB_ID SLURM_JOBID", id},
        {"SLURM_ARRAY_JOB_ID",
         getenv("SLURM_ARRAY_TASK_ID") && !getenv("SLURM_ARRAY_JOB_ID") ? id : NULL},
        {"SLURM_JOB_NODELIST SLURM_NODELIST SLURMD_NODENAME", node_name()},
        {"SLURM_JOB_NUM_NODES SLURM_NNODES", "1"},
        {"SLURM_NODEID SLURM_PROCID SLURM_LOCALID SLURM_GTIDS", "0"},
        {"SLURM_CLUSTER_NAME", CLUSTER_NAME},
        {"SLURM_JOB_USER", user_name()},
        {"SLURM_JOB_PARTITION", getenv("TPOOL_POOL")},
        {"SLURM_CPUS_ON_NODE SLURM_JOB_CPUS_PER_NODE", getenv("TPOOL_CPUS")},
        {"SLURM_JOB_END_TIME", getenv("TPOOL_DEADLINE")},
        {"SLURM_JOB_GPUS", gpus ? getenv("TPOOL_DEVICES") : NULL},
    };

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_BUFFER struct buffer names = {0};
        list_split(rows[i].value ? rows[i].names : "", " ", &names);
        FOR_EACH_STRING(name, &names)
            variable_export(name, "%s", rows[i].value);
    }
    variable_export("SLURM_JOB_UID", "%u", geteuid());
    variable_export("SLURM_JOB_GID", "%u", getegid());
    /* `tpool edit` and `tpool retry` may have changed what the submitter asked for. */
    if (megabytes && getenv("SLURM_MEM_PER_NODE"))
        variable_export("SLURM_MEM_PER_NODE", "%" PRId64, megabytes);
    if (gpus)
        variable_export("SLURM_GPUS_ON_NODE", "%" PRId64, gpus);
    else
        unsetenv("SLURM_GPUS_ON_NODE");
    if (getenv("TPOOL_GPU_VARIABLE") && getenv(getenv("TPOOL_GPU_VARIABLE")))
        variable_export(OWN_GPUS, "%s", getenv(getenv("TPOOL_GPU_VARIABLE")));
    if (restarts > 0)
        variable_export("SLURM_RESTART_COUNT", "%" PRId64, restarts);
}

/* Commas part the items, other than within quotes. */
static void split_export(const char *text, struct buffer *items)
{
    for (char quote = 0; *text; text++)
        if (quote ? *text == quote : (*text == '"' || *text == '\'') && strchr(text + 1, *text))
            quote = (char)(quote ? 0 : *text);
        else
            buffer_add(items, *text == ',' && !quote ? "" : text, 1);
    buffer_add(items, "", 1);
}

bool variables_choose(const char *export, json_t *variables)
{
    AUTO_BUFFER struct buffer items = {0};
    bool all = !export;

    split_export(export ? export : "", &items);
    FOR_EACH_STRING(item, &items) {
        AUTO_FREE char *name = xstrndup(item, strcspn(item, "="));
        const char *value = strchr(item, '=') ? strchr(item, '=') + 1 : getenv(name);
        if (strcasecmp(item, "ALL") == 0)
            all = true;
        else if (*item == '=')
            die("--export has a value without a name: \"%s\"", item);
        else if (value)
            variable_put(variables, name, "%s", value);
    }
    return all;
}
