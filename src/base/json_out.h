/*
 * Writes JSON a member at a time, for replies that are put together from stored pieces too large or
 * too many to parse again. It is the only code that writes JSON's punctuation. For any thread.
 *
 * A `key` is one of the program's own words, or NULL in a list and at the top.
 */
#pragma once

#include "base/json.h"

void json_open_object(struct buffer *out, const char *key);
void json_open_list(struct buffer *out, const char *key);
void json_close_object(struct buffer *out);
void json_close_list(struct buffer *out);
/* Closes the outermost object, and its line. */
void json_end_line(struct buffer *out);
/* Takes back the end of the object that was written last, so that more members can follow. */
void json_reopen_object(struct buffer *out);

/* Adds text that is JSON already. "" is null. */
void json_put_stored(struct buffer *out, const char *key, const char *json);
/* Adds members, or elements, that were written to a buffer of their own. */
void json_put_all(struct buffer *out, const struct buffer *members);
void json_put(struct buffer *out, const char *key, const json_t *value);
/* Takes the value. */
void json_put_new(struct buffer *out, const char *key, json_t *value);
/* For a word that needs no escapes: one of the program's own, or a pool's name. */
void json_put_word(struct buffer *out, const char *key, const char *word);
/* NULL is null. */
void json_put_text(struct buffer *out, const char *key, const char *text);
void json_put_integer(struct buffer *out, const char *key, int64_t number);
/* To six decimals. What is not finite is null. */
void json_put_number(struct buffer *out, const char *key, double number);
void json_put_bool(struct buffer *out, const char *key, bool value);
