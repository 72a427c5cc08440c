#include "wire/spec.h"

#include <math.h>

#include "base/units.h"

_Static_assert(FIELD_COUNT <= 64, "a spec has a bit for each field");

void spec_unset(struct spec *spec, enum field field)
{
    struct shared_text *text = TAKE(spec->fields[field].text);
    if (text && --text->references == 0)
        free(text);
    spec->present &= ~(UINT64_C(1) << field);
    spec->fields[field].number = 0;
}

void spec_set_number(struct spec *spec, enum field field, double number)
{
    spec->present |= UINT64_C(1) << field;
    spec->fields[field].number = number;
}

void spec_set_bytes(struct spec *spec, enum field field, const char *data, size_t size)
{
    struct shared_text *text = xmalloc(sizeof(*text) + size + 1);
    *text = (struct shared_text){.references = 1, .size = size};
    *(char *)mempcpy(text->data, data, size) = '\0';
    spec_unset(spec, field);
    spec_set_number(spec, field, 0);
    spec->fields[field].text = text;
}

void spec_set_text(struct spec *spec, enum field field, const char *text)
{
    spec_set_bytes(spec, field, text, strlen(text));
}

/* An environment is kept as exec takes it. */
void variables_add(const json_t *env, struct buffer *strings)
{
    const char *name;
    json_t *text;

    json_object_foreach((json_t *)env, name, text) {
        buffer_add_text(strings, name);
        buffer_add_text(strings, "=");
        json_to_bytes(text, strings);
        buffer_add(strings, "", 1);
    }
}

void spec_set(struct spec *spec, enum field field, const json_t *value)
{
    const struct value_type *type = job_fields[field].type;
    AUTO_BUFFER struct buffer text = {0};

    if (type->storage == STORED_AS_NUMBER || type->storage == STORED_AS_BOOL) {
        spec_set_number(spec, field, json_is_true(value) ? 1 : json_number_value(value));
        return;
    }
    if (type->storage == STORED_AS_JSON)
        json_print(&text, value);
    else if (type == &value_env)
        variables_add(value, &text);
    else
        json_to_bytes(value, &text);
    spec_set_bytes(spec, field, buffer_text(&text), text.size);
    spec_set_number(spec, field, (double)json_array_size(value));
}

bool spec_read(struct spec *spec, json_t *request, struct refusal *refusal)
{
    const char *name;
    json_t *given;

    json_object_foreach(request, name, given) {
        int index = field_find(name);
        if (index < 0 || (json_is_null(given) && index != FIELD_PAYLOAD))
            continue;
        enum field field = (enum field)index;
        const struct value_type *type = job_fields[field].type;
        AUTO_JSON json_t *value = value_check(type, given);
        if (!value)
            return refuse(refusal, ERROR_BAD_REQUEST, "\"%s\" must be %s", name, type->must_be);
        spec_set(spec, field, value);
        if (type->max > 0 && (double)spec_text_size(spec, field) > type->max)
            return refuse(refusal, ERROR_TOO_LARGE, "\"%s\" is larger than %.0f MiB", name,
                          type->max / (double)MIB);
    }
    if (spec_count(spec, IS_START_TIME) > 1)
        return refuse(refusal, ERROR_BAD_REQUEST, "give \"delay\" or \"at\", not both");
    if (spec_count(spec, WITH_COMMAND) > 0 &&
        (spec_has(spec, FIELD_ARGV) || spec_has(spec, FIELD_PAYLOAD)))
        return refuse(refusal, ERROR_BAD_REQUEST,
                      "\"shell\" and \"parameters\" go with \"command\"");
    if (spec_count(spec, IS_WORK) > 1)
        return refuse(refusal, ERROR_BAD_REQUEST,
                      "give only one of \"argv\", \"command\" and \"payload\"");
    return true;
}

void spec_inherit(struct spec *spec, const struct spec *defaults)
{
    unsigned given = 0;

    FOR_EACH_FIELD_OF(field, spec)
        given |= field_displaces(field);

    FOR_EACH_FIELD_OF(field, defaults) {
        if (spec_has(spec, field) || field_is(field, given))
            continue;
        spec_set_number(spec, field, defaults->fields[field].number);
        spec->fields[field].text = defaults->fields[field].text;
        if (spec->fields[field].text)
            spec->fields[field].text->references++;
    }
}

void spec_free(struct spec *spec)
{
    FOR_EACH_FIELD_OF(field, spec)
        spec_unset(spec, field);
}

size_t spec_size(const struct spec *spec)
{
    size_t size = 0;
    FOR_EACH_FIELD_OF(field, spec)
        size += spec_text_size(spec, field);
    return size;
}

int spec_count(const struct spec *spec, unsigned flags)
{
    int count = 0;
    FOR_EACH_FIELD_OF(field, spec)
        count += field_is(field, flags);
    return count;
}

const char *spec_text(const struct spec *spec, enum field field)
{
    return spec->fields[field].text ? spec->fields[field].text->data : NULL;
}

size_t spec_text_size(const struct spec *spec, enum field field)
{
    return spec->fields[field].text ? spec->fields[field].text->size : 0;
}

double spec_number(const struct spec *spec, enum field field)
{
    return spec->fields[field].number;
}

double spec_number_or(const struct spec *spec, enum field field, double fallback)
{
    return spec_has(spec, field) ? spec_number(spec, field) : fallback;
}

json_t *spec_json(const struct spec *spec, enum field field)
{
    const char *text = spec_text(spec, field);
    return text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
}

size_t spec_dependency_count(const struct spec *spec)
{
    return (size_t)(spec_number(spec, FIELD_AFTER) + spec_number(spec, FIELD_AFTER_ANY) +
                    spec_number(spec, FIELD_AFTER_FAILURE));
}

double spec_due_at(const struct spec *spec, double now)
{
    return spec_number_or(spec, FIELD_AT, now + spec_number_or(spec, FIELD_DELAY, NAN));
}
