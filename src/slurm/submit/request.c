#include "slurm/submit/request.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/job.h"
#include "slurm/inside/signals.h"
#include "slurm/submit/resources.h"
#include "slurm/syntax/amounts.h"
#include "slurm/variables.h"

#define DEFAULT_NICE 100
#define NICE_MAX 1000000000
#define DEFAULT_LEAD 60
#define LEAD_MAX 65535

void request_check_nodes(const struct call *call)
{
    const char *text = call_option(call, "nodes");
    char *rest = NULL;
    long least = text ? strtol(text, &rest, 10) : 1;

    if (rest && *rest == '-' && strtol(rest + 1, &rest, 10) < least)
        least = 0;
    if (least < 1 || (rest && *rest))
        die_of_usage(call, "--nodes must be a number or a range, such as 1 or 1-4, not \"%s\"",
                     text);
    /* Slurm takes no more nodes than there are tasks. */
    if (least > 1 && call_number(call, "ntasks", 1, TASKS_MAX, 0) != 1)
        die("--nodes %s cannot be honoured: there is only this one machine; ask for --nodes 1",
            text);
}

double request_time_limit(const struct call *call)
{
    const char *text = call_option(call, "time");
    double seconds = INFINITY;

    if (text && time_limit_parse(text, &seconds) < 0)
        die_of_usage(call, "invalid --time \"%s\": write minutes, H:M:S or D-H:M:S", text);
    return seconds;
}

bool request_appends(const struct call *call)
{
    const char *mode = call_option(call, "open-mode");

    if (mode && (!*mode || !strchr("aAtT", *mode)))
        die_of_usage(call, "--open-mode must be append or truncate, not \"%s\"", mode);
    return mode && strchr("aA", *mode);
}

static void add_schedule(struct call *call, json_t *request)
{
    const char *begin = call_option(call, "begin"), *nice = call_option(call, "nice"),
               *partition = call_option(call, "partition");
    double limit = request_time_limit(call), at = 0;

    if (begin && time_parse(begin, time(NULL), false, &at) < 0)
        die_of_usage(call, "invalid --begin \"%s\": write 16:00, now+1hour or 2027-03-01T09:00",
                     begin);
    if (at > (double)time(NULL))
        json_object_set_new(request, "at", json_real(fmin(at, 1e11)));
    if (isfinite(limit))
        json_object_set_new(request, "timeout", json_real(limit));
    if (nice)
        json_object_set_new(request, "priority",
                            json_integer(*nice ? -call_number(call, "nice", -NICE_MAX, NICE_MAX, 0)
                                               : -DEFAULT_NICE));
    if (call_option(call, "hold"))
        json_object_set_new(request, "hold", json_true());
    if (!partition)
        return;
    const char *pool = json_get_text(call_pool(call, partition), "name");
    json_object_set_new(request, "pool", json_string(pool));
    if (!list_has(partition, pool))
        variable_put(json_get(request, "columns"), "partition", "%s", partition);
    if (!strcasestr(partition, pool))
        call_note(call, "no pool is named %s, so the job goes to the default pool", partition);
}

/* The daemon warns the supervisor, which knows whom the real signal is for. */
static void add_warning(const struct call *call, json_t *request)
{
    const char *text = call_option(call, "signal");
    if (!text)
        return;

    size_t flags = strchr(text, ':') ? strspn(text, "BbRr") : 0;
    const char *name = text + flags + (text[flags] == ':'), *lead = strchr(name, '@');
    AUTO_FREE char *signal = xstrndup(name, strcspn(name, "@"));
    int64_t seconds = DEFAULT_LEAD;
    int number;
    if (parse_signal(signal, &number) < 0 ||
        (lead && parse_integer(lead + 1, 0, LEAD_MAX, &seconds) < 0))
        die_of_usage(call, "invalid --signal \"%s\": write USR1@90 or B:USR1@90", text);
    variable_put(json_get(request, "set_env"), OWN_WARNING, "%s%d",
                 strcspn(text, "Bb") < flags ? "B:" : "", number);
    json_object_update_new(request, json_pack("{sisI}", "warn_signal", SUPERVISOR_WARNING,
                                              "warn_before", (json_int_t)MAX(seconds, 1)));
}

/* What only reports need is kept in the job's `columns`. */
static void add_notes(const struct call *call, json_t *request)
{
    static const struct {
        const char *option, *variable;
    } notes[] = {
        {"account", "SLURM_JOB_ACCOUNT"},
        {"qos", "SLURM_JOB_QOS"},
        {"comment", NULL},
        {"dependency", "SLURM_JOB_DEPENDENCY"},
        {"no-requeue", NULL},
        {"cpus-per-task", "SLURM_CPUS_PER_TASK"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(notes); i++) {
        const char *text = call_option(call, notes[i].option);
        if (text)
            json_object_set_new(json_get(request, "columns"), notes[i].option, json_message(text));
        if (text && notes[i].variable)
            variable_put(json_get(request, "set_env"), notes[i].variable, "%s", text);
    }
}

static void add_context(struct call *call, json_t *request)
{
    const char *directory = call_option(call, "chdir");
    json_t *variables = json_get(request, "set_env");
    AUTO_FREE char *here = getcwd(NULL, 0);
    bool exports_all = variables_choose(call_option(call, "export"), variables);

    variables_forget_job();
    job_add_context(&call->invocation, request);
    if (!exports_all)
        json_object_del(request, "env");
    if (directory) {
        AUTO_FREE char *path =
            *directory == '/' ? xstrdup(directory) : xasprintf("%s/%s", here, directory);
        AUTO_FREE char *real = realpath(path, NULL);
        struct stat found;
        /* A job that waits for others may run in a directory that they make. */
        if (!real && !call_option(call, "dependency"))
            die("--chdir %s: %s", directory, strerror(errno));
        if (real && stat(real, &found) == 0 && !S_ISDIR(found.st_mode))
            die("--chdir %s: %s", directory, strerror(ENOTDIR));
        json_object_set_new(request, "cwd",
                            json_from_text(real && *directory != '/' ? real : path));
    }
    variable_put(variables, "SLURM_SUBMIT_DIR", "%s", here);
    variable_put(variables, "SLURM_SUBMIT_HOST", "%s", node_name());
}

json_t *request_from_options(struct call *call, const char *default_name)
{
    const char *given = call_option(call, "job-name"),
               *name = given && *given ? given : default_name;
    /* As on Slurm, what a script leaves behind is ended, and is no failure. */
    AUTO_JSON json_t *request =
        json_pack("{sos{}s{}si}", "name", json_message(name), "set_env", "columns", "linger", 0);

    request_check_nodes(call);
    add_context(call, request);
    variable_put(json_get(request, "set_env"), "SLURM_JOB_NAME", "%s", name);
    add_warning(call, request);
    add_schedule(call, request);
    resources_add(call, request);
    add_notes(call, request);
    return TAKE(request);
}
