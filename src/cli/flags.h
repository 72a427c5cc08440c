/* Options: the lists that commands share, parsing and help. */
#pragma once

#include "cli/command.h"

/* `--socket` and `--help`, which every command has. */
extern const struct flag common_flags[];
extern const struct flag job_flags[], selector_flags[], json_flag[], pool_flag[];
/* The selectors of a command that also takes job options. */
extern const struct flag revision_flags[];

/* The command's flag with this index, counting across its lists, or NULL past the last. */
const struct flag *flag_at(const struct command *command, size_t index);
/* `argv` starts with the command's name. */
void flags_parse(struct invocation *invocation, int argc, char **argv);
/* Adds the option's value to the object, or gives -EINVAL and the cause. */
int flag_read(const struct flag *flag, const char *text, json_t *target, char **why);
/* The same for the invocation, but it exits on an error. */
void flag_take(struct invocation *invocation, const struct flag *flag, const char *text);
void flags_print_help(const struct command *command);

/* Adds a KEY=VALUE word to the object. */
void parse_setting(const struct invocation *invocation, json_t *values, const char *word);
/* The job that a word names. */
int64_t parse_job_id(const struct invocation *invocation, const char *word);
