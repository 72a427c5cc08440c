#include "base/json_out.h"

#include <inttypes.h>
#include <stdio.h>

/* Writes what goes before a value, and leaves room for `size` bytes of it. */
static char *begin(struct buffer *out, const char *key, size_t size)
{
    size_t key_size = key ? strlen(key) : 0;
    char *at = buffer_reserve(out, sizeof(",\"\":") + key_size + size);

    if (out->size > 0 && at[-1] != '{' && at[-1] != '[' && at[-1] != '\n')
        *at++ = ',';
    if (key)
        at = stpcpy(mempcpy(stpcpy(at, "\""), key, key_size), "\":");
    return at;
}

static void end(struct buffer *out, const char *at)
{
    buffer_resize(out, (size_t)(at - out->data));
}

void json_put_stored(struct buffer *out, const char *key, const char *json)
{
    const char *text = *json ? json : "null";
    size_t size = strlen(text);
    end(out, mempcpy(begin(out, key, size), text, size));
}

void json_put_word(struct buffer *out, const char *key, const char *word)
{
    char *at = begin(out, key, strlen(word) + 2);
    end(out, stpcpy(stpcpy(stpcpy(at, "\""), word), "\""));
}

void json_open_object(struct buffer *out, const char *key)
{
    json_put_stored(out, key, "{");
}

void json_open_list(struct buffer *out, const char *key)
{
    json_put_stored(out, key, "[");
}

void json_close_object(struct buffer *out)
{
    buffer_add(out, "}", 1);
}

void json_close_list(struct buffer *out)
{
    buffer_add(out, "]", 1);
}

void json_end_line(struct buffer *out)
{
    buffer_add(out, "}\n", 2);
}

void json_reopen_object(struct buffer *out)
{
    buffer_resize(out, out->size - 1);
}

void json_put_all(struct buffer *out, const struct buffer *members)
{
    if (members->size > 0)
        json_put_stored(out, NULL, members->data);
}

void json_put(struct buffer *out, const char *key, const json_t *value)
{
    end(out, begin(out, key, 0));
    json_print(out, value ? value : json_null());
}

void json_put_new(struct buffer *out, const char *key, json_t *value)
{
    json_put(out, key, value);
    json_decref(value);
}

void json_put_text(struct buffer *out, const char *key, const char *text)
{
    json_put_new(out, key, text ? json_message(text) : NULL);
}

void json_put_integer(struct buffer *out, const char *key, int64_t number)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRId64, number);
    json_put_stored(out, key, text);
}

void json_put_number(struct buffer *out, const char *key, double number)
{
    /* Without round(), tpool need not load the maths library. */
    bool has_fraction = number > -1e12 && number < 1e12;
    json_put_new(out, key,
                 json_real(has_fraction
                               ? (double)(int64_t)(number * 1e6 + (number < 0 ? -0.5 : 0.5)) / 1e6
                               : number));
}

void json_put_bool(struct buffer *out, const char *key, bool value)
{
    json_put_stored(out, key, value ? "true" : "false");
}
