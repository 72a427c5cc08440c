#include <fcntl.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/program.h"
#include "cli/record.h"
#include "slurm/inside/supervisor.h"
#include "slurm/report/jobs.h"
#include "slurm/submit/job_options.h"
#include "slurm/submit/request.h"
#include "slurm/submit/submission.h"
#include "slurm/syntax/directives.h"
#include "slurm/variables.h"

static const struct slurm_option options[] = {
    WORKS("array", 'a', ONE_VALUE, "a task for each index, as in 1-100%8"),
    WORKS("get-user-env", 0, MAYBE_VALUE, "start the script from a login shell"),
    WORKS("no-requeue", 0, NO_VALUE, "never start the script again after a requeue"),
    WORKS("parsable", 0, NO_VALUE, "print the id alone"),
    WORKS("requeue", 0, NO_VALUE, "undo --no-requeue"),
    WORKS("wait", 'W', NO_VALUE, "wait for the job, and exit as it does"),
    WORKS("wrap", 0, ONE_VALUE, "shell text, instead of a script"),
    IGNORED("batch", 0, ONE_VALUE),
    IGNORED("ignore-pbs", 0, NO_VALUE),
    IGNORED("kill-on-invalid-dep", 0, ONE_VALUE),
    IGNORED("wait-all-nodes", 0, ONE_VALUE),
    REFUSED("export-file", 0, ONE_VALUE, "name the variables in --export"),
    {0},
};

static const struct option_variable variables[] = {
    {"SBATCH_ACCOUNT", "account"},
    {"SBATCH_ARRAY_INX", "array"},
    {"SBATCH_CPUS_PER_GPU", "cpus-per-gpu"},
    {"SBATCH_ERROR", "error"},
    {"SBATCH_EXCLUSIVE", "exclusive"},
    {"SBATCH_EXPORT", "export"},
    {"SBATCH_GPUS", "gpus"},
    {"SBATCH_GPUS_PER_NODE", "gpus-per-node"},
    {"SBATCH_GPUS_PER_TASK", "gpus-per-task"},
    {"SBATCH_GRES", "gres"},
    {"SBATCH_INPUT", "input"},
    {"SBATCH_JOB_NAME", "job-name"},
    {"SBATCH_MEM_PER_CPU", "mem-per-cpu"},
    {"SBATCH_MEM_PER_GPU", "mem-per-gpu"},
    {"SBATCH_MEM_PER_NODE", "mem"},
    {"SBATCH_NO_REQUEUE", "no-requeue"},
    {"SBATCH_OPEN_MODE", "open-mode"},
    {"SBATCH_OUTPUT", "output"},
    {"SBATCH_OVERCOMMIT", "overcommit"},
    {"SBATCH_PARTITION", "partition"},
    {"SBATCH_QOS", "qos"},
    {"SBATCH_REQUEUE", "requeue"},
    {"SBATCH_SIGNAL", "signal"},
    {"SBATCH_TIMELIMIT", "time"},
    {"SBATCH_WAIT", "wait"},
    {0},
};

/* Gives the script's whole path, or what stands for it. */
static char *read_script(const struct call *call, struct buffer *script)
{
    const char *wrapped = call_option(call, "wrap"), *file = call->words[0];

    if (wrapped && file)
        die("--wrap takes the place of a script and its arguments, so \"%s\" cannot follow", file);
    if (wrapped)
        return buffer_printf(script, "#!/bin/sh\n%s\n", wrapped), xstrdup("wrap");

    AUTO_FREE char *found = file && !strchr(file, '/') && access(file, F_OK) < 0 && getenv("PATH")
                                ? program_find(getenv("PATH"), file, false)
                                : NULL;
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *path = found ? found : file;
    /* Standard input may be a socket, which cannot be opened by a name. */
    int r = !path || strcmp(path, "/dev/stdin") == 0
                ? buffer_read_all(script, STDIN_FILENO, JSON_STDIN_MAX)
                : buffer_read_file(script, AT_FDCWD, path, JSON_STDIN_MAX);
    if (r < 0)
        die("Unable to open file %s: %s", path ? path : "/dev/stdin",
            r == -EFBIG ? "a batch script may have 2 MiB" : strerror(-r));
    return !path                   ? xstrdup("sbatch")
           : *path == '/' || !here ? xstrdup(path)
                                   : xasprintf("%s/%s", here, path);
}

/* The later of the two options wins. */
static bool forbids_requeue(json_t *source, bool otherwise)
{
    const char *name;
    json_t *value;

    json_object_foreach(source, name, value)
        otherwise = strcmp(name, "no-requeue") == 0 || (otherwise && strcmp(name, "requeue") != 0);
    return otherwise;
}

static void add_weaker_options(struct call *call, const struct buffer *script)
{
    AUTO_JSON json_t *directives = json_object();
    AUTO_JSON json_t *environment = call_variables(call);
    AUTO_FREE char *why = NULL;

    if (!call_option(call, "wrap")) {
        if (script_check(script, &why) < 0)
            die("%s", why);
        if (directives_parse(&call->tool->options, script, directives, &why) < 0)
            die_of_usage(call, "%s", why);
        json_object_del(directives, "wrap");
    }
    bool forbids = forbids_requeue(
        call->options, forbids_requeue(environment, forbids_requeue(directives, false)));
    job_options_add_weaker(call, environment);
    job_options_add_weaker(call, directives);
    if (!forbids)
        json_object_del(call->options, "no-requeue");
}

/* An array exits as its worst task does. */
static int wait_for(struct call *call, int64_t id, bool is_array)
{
    AUTO_JSON json_t *selector =
        is_array ? array_selector(id) : json_pack("{s[I]}", "ids", (json_int_t)id);
    AUTO_JSON json_t *reply = call_ask(call, "wait", json_copy(selector));
    const json_t *counts = json_get(reply, "counts");
    if (json_object_size(counts) == 1 && json_get(counts, "succeeded"))
        return EXIT_SUCCESS;

    AUTO_SEARCH struct search search = search_begin(call, TAKE(selector), "exit_code error");
    int64_t status = EXIT_FAILURE;
    AUTO_FREE char *error = NULL;
    for (json_t *job; (job = search_next(&search));) {
        status = MAX(status, json_get_integer(job, "exit_code"));
        if (!error && record_is(job, "failed") && !json_get(job, "exit_code") &&
            json_get(job, "error"))
            error = xstrdup(json_get_text(job, "error"));
    }
    if (error)
        fprintf(stderr, "sbatch: error: %s\n", error);
    return (int)status;
}

static int sbatch(struct call *call)
{
    AUTO_BUFFER struct buffer script = {0};
    AUTO_INDEXES struct indexes tasks = {0};
    AUTO_FREE char *path = read_script(call, &script);

    add_weaker_options(call, &script);
    const char *array = call_option(call, "array"), *input = call_option(call, "input");
    if (array && indexes_parse(array, &tasks) < 0)
        die("Invalid job array specification \"%s\": write indexes up to %d, as in 0-15, 1,3,5 or 1-99:2%%4",
            array, ARRAY_INDEX_MAX);

    AUTO_JSON json_t *request = request_from_options(call, basename(path));
    AUTO_FREE char *supervisor = helper_path(SLURM_PROGRAM);
    json_t *argv =
        json_pack("[oso]", json_from_text(supervisor), SUPERVISE_SCRIPT, json_from_text(path));
    for (char **word = call->words + !!call->words[0]; *word; word++)
        json_array_append_new(argv, json_from_text(*word));
    json_object_update_new(request, json_pack("{sososb}", "argv", argv, "stdin",
                                              json_base64(script.data, script.size), "append",
                                              request_appends(call)));
    if (input)
        variable_put(json_get(request, "set_env"), OWN_INPUT, "%s", input);
    if (call_option(call, "get-user-env") ||
        (!json_get(request, "env") && strcasecmp(call_option(call, "export"), "NIL") != 0))
        variable_put(json_get(request, "set_env"), OWN_LOGIN, "1");
    json_object_set_new(request, "requeue", json_boolean(!call_option(call, "no-requeue")));
    /* The job's steps take their mode from this. */
    if (call_option(call, "open-mode"))
        variable_put(json_get(request, "set_env"), "SLURM_OPEN_MODE", "%s",
                     request_appends(call) ? "a" : "t");
    call_note_ignored(call);

    int64_t id = submit_batch(call, request, &tasks);
    if (call_option(call, "parsable") || !call_option(call, "quiet"))
        printf("%s%" PRId64 "\n", call_option(call, "parsable") ? "" : "Submitted batch job ", id);
    fflush(stdout);
    return call_option(call, "wait") ? wait_for(call, id, tasks.count > 0) : EXIT_SUCCESS;
}

const struct tool tool_sbatch = {
    "sbatch",
    "[OPTIONS] [SCRIPT [ARG...]]",
    {{options, job_options, common_options}},
    sbatch,
    variables,
    true,
};
