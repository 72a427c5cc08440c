#include "store/spec.h"

#include <string.h>

void spec_unset(struct spec *spec, enum field field)
{
    struct shared_text *text = TAKE(spec->fields[field].text);
    if (text && --text->references == 0)
        free(text);
    spec->fields[field].set = false;
    spec->fields[field].number = 0;
}

void spec_set_number(struct spec *spec, enum field field, double number)
{
    spec->fields[field].set = true;
    spec->fields[field].number = number;
}

void spec_set_text(struct spec *spec, enum field field, const char *data, size_t size)
{
    struct shared_text *text = xmalloc(sizeof(*text) + size + 1);
    *text = (struct shared_text){.references = 1, .size = size};
    *(char *)mempcpy(text->data, data, size) = '\0';
    spec_unset(spec, field);
    spec->fields[field].set = true;
    spec->fields[field].text = text;
}

void spec_inherit(struct spec *spec, const struct spec *defaults)
{
    enum field first = spec_count_work(spec) > 0 ? FIELD_PAYLOAD + 1 : FIELD_ARGV;
    bool has_time = spec_has(spec, FIELD_DELAY) || spec_has(spec, FIELD_AT);
    for (enum field field = first; field < FIELD_COUNT; field++) {
        if (spec->fields[field].set || (has_time && (field == FIELD_DELAY || field == FIELD_AT)))
            continue;
        spec->fields[field] = defaults->fields[field];
        if (spec->fields[field].text)
            spec->fields[field].text->references++;
    }
    spec->need_count += defaults->need_count;
}

void spec_free(struct spec *spec)
{
    for (enum field field = 0; field < FIELD_COUNT; field++)
        spec_unset(spec, field);
}

bool spec_has(const struct spec *spec, enum field field)
{
    return spec->fields[field].set;
}

int spec_count_work(const struct spec *spec)
{
    return spec_has(spec, FIELD_ARGV) + spec_has(spec, FIELD_COMMAND) +
           spec_has(spec, FIELD_PAYLOAD);
}

const char *spec_text(const struct spec *spec, enum field field)
{
    return spec->fields[field].text ? spec->fields[field].text->data : NULL;
}

double spec_number(const struct spec *spec, enum field field)
{
    return spec->fields[field].number;
}

size_t spec_size(const struct spec *spec)
{
    size_t size = 0;
    for (enum field field = 0; field < FIELD_COUNT; field++)
        size += spec->fields[field].text ? spec->fields[field].text->size : 0;
    return size;
}
