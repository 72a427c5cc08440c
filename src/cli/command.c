#include "cli/command.h"

#include <sys/stat.h>

#include "base/text.h"

const struct command *const commands[] = {
    &command_submit,  &command_run,      &command_list,
    &command_show,    &command_log,      &command_wait,
    &command_cancel,  &command_map,      &command_sweep,
    &command_results, &command_batches,  &command_limit,
    &command_slurm,   &command_socket,   &command_edit,
    &command_retry,   &command_requeue,  &command_hold,
    &command_release, &command_signal,   &command_attach,
    &command_clean,   &command_status,   &command_top,
    &command_usage,   &command_events,   &command_metrics,
    &command_pause,   &command_resume,   &command_drain,
    &command_undrain, &command_expedite, &command_set,
    &command_reload,  &command_restart,  &command_tune,
    &command_stop,    &command_complete, NULL,
};

const struct command *command_find(const char *name)
{
    const struct command *const *command = commands;
    while (*command && strcmp((*command)->name, name) != 0)
        command++;
    return *command;
}

static void PRINTF(1, 0) say_list(const char *format, va_list arguments)
{
    AUTO_FREE char *text = xvasprintf(format, arguments);
    AUTO_FREE char *escaped = text_escaped(text);
    fflush(stdout);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, escaped);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

void fail(const struct invocation *invocation, int status, const char *format, ...)
{
    const struct command *command = invocation->command;
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
    if (status == EXIT_USAGE)
        fprintf(stderr, "See 'tpool %s%s--help'.\n", command ? command->name : "",
                command ? " " : "");
    exit(command && command->failure_status ? command->failure_status : status);
}

void expect_no_words(const struct invocation *invocation)
{
    if (invocation->word_count > 0)
        fail(invocation, EXIT_USAGE, "unexpected argument \"%s\"", invocation->words[0]);
}

void print_json(const json_t *value)
{
    AUTO_FREE char *text = json_printed(value);
    puts(text);
}

FILE *open_spool(const struct invocation *invocation)
{
    int fd = temporary_file();
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w+");
    if (!file)
        fail(invocation, EXIT_REFUSED, "cannot make a temporary file: %s", strerror(errno));
    return file;
}
