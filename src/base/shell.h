/* The little that is read of shell text. For any thread. */
#pragma once

#include "base/buffer.h"

#define SHELL_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define SHELL_WORDS "/bin/sh\0-c"

/*
 * Adds the text, with `exec` before its last command if that plainly changes nothing else. dash
 * or bash could otherwise stay as the program's parent, and get the signals that are meant for it.
 */
void shell_exec_last(struct buffer *out, const char *text);
/* Adds the strings for bash where it is installed, and otherwise /bin/sh. It may block. */
void shell_add_default(struct buffer *argv);
/* The text, if the strings are one of those two shells, -c and text; else NULL. */
const char *shell_text_of(const struct buffer *argv);
/* Adds the strings that run the text, changed in that way: /bin/sh, -c and the text. */
void shell_add_words(struct buffer *argv, const char *text);

/* Whether a shell can read a variable of this name, and has one only if its environment does. */
bool shell_only_imports(const char *name, size_t size);

/* Where the name of the first command starts, past any assignments and `exec`; and its size. */
const char *shell_first_program(const char *text, size_t *size);
/* Whether the word is surely the name of a file to run. */
bool shell_names_program(const char *word, size_t size);

/* `words` has a space on each side of each. */
bool shell_is_among(const char *words, const char *word, size_t size);

/* The first word; but for shell text, the program that the text starts with, or "" if that is
 * unsure. */
FRESH char *shell_program_of(const struct buffer *argv);
