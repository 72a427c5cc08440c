/* The little that is read of shell text. For any thread. */
#pragma once

#include "base/buffer.h"

/*
 * Adds the text, with `exec` before its last command if that plainly changes nothing else. dash
 * would otherwise stay as the program's parent, and get the signals that are meant for it.
 */
void shell_exec_last(struct buffer *out, const char *text);

/* Where the name of the first command starts, past any assignments and `exec`; and its size. */
const char *shell_first_program(const char *text, size_t *size);
/* Whether the word is surely the name of a file to run. */
bool shell_names_program(const char *word, size_t size);
