/* tpool: finds the command, and runs it. */
#include "base/text.h"
#include "cli/flags.h"

/* The words of task-spooler, pueue, Slurm and the shell, and what does their work here. */
static const struct {
    const char *words[10], *instead;
} foreign[] = {
    {{"add", "sbatch", "qsub", "bsub", "batch"}, "submit"},
    {{"srun", "exec", "-f", "-nf"}, "run"},
    {{"kill", "scancel", "qdel", "bkill", "-k"}, "cancel"},
    {{"rm", "remove", "delete", "-r"}, "cancel, or for a finished job: tpool clean"},
    {{"clear", "-C"}, "clean --all"},
    {{"reset", "-T"}, "cancel --all"},
    {{"follow", "tail", "-t"}, "log -f"},
    {{"-c"}, "log -f, or for shell text: tpool run -c"},
    {{"cat", "logs", "output", "-o"}, "log"},
    {{"ls", "ps", "jobs", "queue", "squeue", "qstat", "bjobs", "-l"}, "list"},
    {{"sacct"}, "results --all"},
    {{"info", "scontrol", "-i", "-s"}, "show"},
    {{"sinfo", "group"}, "status"},
    {{"stash"}, "hold"},
    {{"enqueue", "unhold"}, "release"},
    {{"start"}, "release, or for a pool: tpool resume"},
    {{"suspend"}, "signal STOP"},
    {{"rerun"}, "retry"},
    {{"switch", "-u", "-U"}, "edit ID --priority N"},
    {{"send"}, "attach"},
    {{"parallel", "-S"}, "set max=N"},
    {{"-w"}, "wait"},
    {{"shutdown", "-K"}, "stop"},
};

static const struct {
    const struct command *first;
    const char *heading;
} groups[] = {
    {&command_submit, "Every day"},    {&command_map, "Batches"},
    {&command_edit, "Changing jobs"},  {&command_status, "Watching the machine"},
    {&command_pause, "Administering"},
};

static void print_overview(FILE *out)
{
    fputs("Usage: tpool [--socket PATH] COMMAND [OPTIONS]\nRuns jobs through tpoold.\n", out);
    for (size_t i = 0, group = 0; commands[i]; i++) {
        if (group < ARRAY_SIZE(groups) && groups[group].first == commands[i])
            fprintf(out, "\n%s:\n", groups[group++].heading);
        if (commands[i]->summary)
            fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    }
    fputs("\nSee 'tpool COMMAND --help' for options and examples, and tpool(1).\n", out);
}

static const struct command *find_command(const struct invocation *invocation, const char *name)
{
    struct suggestion nearest = {.typed = name};
    if (command_find(name))
        return command_find(name);
    for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
        for (const char *const *word = foreign[i].words; *word; word++)
            if (strcmp(*word, name) == 0)
                fail(invocation, EXIT_USAGE, "unknown command \"%s\"; try: tpool %s", name,
                     foreign[i].instead);
    for (size_t i = 0; commands[i]; i++)
        if (commands[i]->summary)
            suggestion_offer(&nearest, commands[i]->name);
    if (!nearest.best && *name != '-')
        fail(invocation, EXIT_USAGE,
             "unknown command \"%s\"; to run a program as a job, put submit or run before it",
             name);
    AUTO_FREE char *hint = suggestion_hint(&nearest);
    fail(invocation, EXIT_USAGE, "unknown command \"%s\"%s", name, hint);
}

/* Takes what may stand before the command, and gives the command's index. */
static int skip_socket(struct invocation *invocation, int argc, char **argv)
{
    static const char joined[] = "--socket=";
    bool apart = argc > 2 && strcmp(argv[1], "--socket") == 0;
    if (!apart && (argc < 2 || strncmp(argv[1], joined, strlen(joined)) != 0))
        return 1;
    invocation->options.socket = apart ? argv[2] : argv[1] + strlen(joined);
    return apart ? 3 : 2;
}

static int dispatch(struct invocation *invocation, int argc, char **argv)
{
    static const char *const help_words[] = {"help", "--help", "-h", NULL};
    int first = skip_socket(invocation, argc, argv);
    bool help = first < argc && text_find(help_words, argv[first]) >= 0;
    first += help;
    if (first == argc) {
        print_overview(help ? stdout : stderr);
        return help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (strcmp(argv[first], "--version") == 0) {
        puts("tpool " VERSION);
        return EXIT_SUCCESS;
    }

    invocation->command = find_command(invocation, argv[first]);
    flags_parse(invocation, argc - first, argv + first);
    if (invocation->command->summary && (help || invocation->options.help)) {
        flags_print_help(invocation->command);
        return EXIT_SUCCESS;
    }
    return invocation->command->run(invocation);
}

int main(int argc, char **argv)
{
    /* Messages start with this, also those of tpool-view. */
    program_invocation_short_name = (char *)"tpool";
    json_setup();
    struct invocation invocation = {.request = json_object(),
                                    .options.values = json_object(),
                                    .deferred = json_array(),
                                    .argv = argv};
    int status = dispatch(&invocation, argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail(&invocation, EXIT_REFUSED, "cannot write to standard output: %s", strerror(errno));
    json_decref(invocation.request);
    json_decref(invocation.options.values);
    json_decref(invocation.deferred);
    return status;
}
