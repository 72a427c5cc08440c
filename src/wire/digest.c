#include "wire/digest.h"

#include <inttypes.h>
#include <string.h>

#include "wire/shell_text.h"

/* A longer item is named by its hash. */
#define NAME_BYTES_MAX 200

/* The order of an object's members does not count. A batch's defaults are hashed only once. */
static uint64_t hash_field(const struct spec *spec, enum field field)
{
    struct shared_text *text = spec->fields[field].text;

    if (text->hash)
        return text->hash;

    AUTO_JSON json_t *objects =
        (field == FIELD_PAYLOAD || field == FIELD_SET_ENV) && strchr(text->data, '{')
            ? json_loads(text->data, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)
            : NULL;
    AUTO_FREE char *sorted = objects ? json_dumps(objects, JSON_SORT_KEYS | JSON_ENCODE_ANY) : NULL;
    return text->hash =
               sorted ? hash_bytes(sorted, strlen(sorted)) : hash_bytes(text->data, text->size);
}

static uint64_t hash_command(const struct spec *spec)
{
    AUTO_JSON json_t *command = spec_json(spec, FIELD_COMMAND);
    AUTO_JSON json_t *parameters = spec_json(spec, FIELD_PARAMETERS);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer filled = {0};

    json_to_bytes(command, &text);
    shell_text_fill(&filled, buffer_text(&text), parameters);
    return hash_bytes(filled.data, filled.size);
}

double digest_of(const struct spec *spec)
{
    uint64_t digest = 0;

    FOR_EACH_FIELD_OF(field, spec) {
        const char *name = job_fields[field].name;
        if (!field_is(field, IN_DIGEST) || field == FIELD_PARAMETERS ||
            (field == FIELD_SHELL && strcmp(spec_text(spec, field), "[]") == 0))
            continue;
        uint64_t pair[] = {hash_bytes(name, strlen(name)),
                           field == FIELD_COMMAND ? hash_command(spec) : hash_field(spec, field)};
        digest += hash_bytes(pair, sizeof(pair));
    }
    return (double)(digest >> 12);
}

double digest_of_handler(const struct spec *spec, int64_t call)
{
    static const enum field fields[] = {FIELD_HANDLER, FIELD_CWD, FIELD_ENV, FIELD_SET_ENV};
    uint64_t hashes[ARRAY_SIZE(fields) + 1] = {(uint64_t)call};

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        hashes[i + 1] = spec_has(spec, fields[i]) ? hash_field(spec, fields[i]) : 0;
    return (double)(hash_bytes(hashes, sizeof(hashes)) >> 12);
}

char *item_name(const struct buffer *values)
{
    struct buffer name = {0};

    FOR_EACH_STRING(value, values)
        if (values->size <= NAME_BYTES_MAX)
            buffer_printf(&name, "%s%s", value > values->data ? "\x1f" : "", value);

    AUTO_JSON json_t *text = json_string(buffer_text(&name));
    if (!text || name.size == 0 || strchr(name.data, '\n')) {
        buffer_resize(&name, 0);
        buffer_printf(&name, "\x1e%016" PRIx64, hash_bytes(values->data, values->size));
    }
    return buffer_take(&name);
}

char *item_name_of_row(const json_t *columns, const json_t *names)
{
    AUTO_BUFFER struct buffer values = {0};

    for (size_t i = 0; i < json_array_size(names); i++) {
        json_to_bytes(json_get(columns, json_string_value(json_array_get(names, i))), &values);
        buffer_add(&values, "", 1);
    }
    return item_name(&values);
}
