/* tpool-slurm: Slurm's commands, each through a link of its name; and the first process of their
 * jobs. */
#include "slurm/call.h"
#include "slurm/inside/supervisor.h"

static const struct tool *const tools[] = {
    &tool_sbatch,  &tool_srun,  &tool_squeue,   &tool_sacct,  &tool_sacctmgr,
    &tool_scancel, &tool_sinfo, &tool_scontrol, &tool_salloc, &tool_sshare};

static int run(struct call *call)
{
    const struct tool *tool = call->tool;
    AUTO_BUFFER struct buffer words = {0};
    AUTO_FREE char *why = NULL;

    if (options_parse(&tool->options, call->argv + 1, tool->takes_command, call->options, &words,
                      &why) < 0)
        die_of_usage(call, "%s", why);
    if (call_option(call, "version"))
        return puts("tpoold-slurm " SLURM_VERSION), EXIT_SUCCESS;
    if (call_option(call, "help")) {
        printf("Usage: %s %s\nSlurm's %s, for tpoold. See tpoold-slurm(7).\n", tool->name,
               tool->usage, tool->name);
        options_print(&tool->options, stdout);
        return EXIT_SUCCESS;
    }
    /* sbatch and srun rank the variables among their other sources of options. */
    if (!tool->takes_command) {
        AUTO_JSON json_t *variables = call_variables(call);
        json_object_update_missing(call->options, variables);
        call_note_ignored(call);
    }
    AUTO_FREE char **pointers = buffer_strings(&words);
    call->words = pointers;
    return tool->run(call);
}

int main(int argc, char **argv)
{
    const char *name = program_invocation_short_name;
    size_t i = 0;

    json_setup();
    while (i < ARRAY_SIZE(tools) && strcmp(tools[i]->name, name) != 0)
        i++;
    if (i == ARRAY_SIZE(tools))
        return supervise(argc, argv);

    const struct command command = {name, .starts_daemon = true, .is_terse = true,
                                    .failure_status = EXIT_FAILURE};
    struct call call = {tools[i], argv, json_object(), .invocation = {.command = &command},
                        .client = {.fd = -1, .signals = -1}};
    int status = run(&call);
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write to standard output: %s", strerror(errno));
    client_close(&call.client);
    json_decref(call.options);
    json_decref(call.status);
    return status;
}
