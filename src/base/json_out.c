#include "base/json_out.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static void begin(struct buffer *out, const char *key)
{
    if (out->size > 0 && !strchr("{[\n", out->data[out->size - 1]))
        buffer_add(out, ",", 1);
    if (!key)
        return;
    buffer_add(out, "\"", 1);
    buffer_add_text(out, key);
    buffer_add(out, "\":", 2);
}

void json_put_stored(struct buffer *out, const char *key, const char *json)
{
    begin(out, key);
    buffer_add_text(out, *json ? json : "null");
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
    begin(out, key);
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
