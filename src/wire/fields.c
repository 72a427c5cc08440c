#include "wire/fields.h"

#include "wire/tty_modes.h"

#define OPTION(word, character, value, text)                                                       \
    .option.name = (word), .option.letter = (character), .option.argument = (value),               \
    .option.help = (text)
#define NO_OPTION .option.name = NULL
#define FIELD(id, text, kind, marks, ...)                                                          \
    {.name = (text),                                                                               \
     .type = &(kind),                                                                              \
     .flags = (marks),                                                                             \
     .option.type = &(kind),                                                                       \
     .option.field = (text),                                                                       \
     __VA_ARGS__},

const struct job_field job_fields[FIELD_COUNT] = {
#include "wire/fields.def"
};

int field_find(const char *name)
{
    FOR_EACH_FIELD(field)
        if (*job_fields[field].name == *name && strcmp(job_fields[field].name, name) == 0 &&
            !field_is(field, DAEMONS_OWN))
            return (int)field;
    return -1;
}

const char *field_column(enum field field)
{
    return job_fields[field].column ? job_fields[field].column : job_fields[field].name;
}

unsigned field_displaces(enum field field)
{
    return field_is(field, IS_WORK) ? IS_WORK | WITH_COMMAND
                                    : job_fields[field].flags & IS_START_TIME;
}

bool field_excludes(enum field field, enum field other)
{
    return field != other && field_is(other, field_displaces(field));
}
