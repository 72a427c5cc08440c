#include "cli/view/sort.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* Only so much of a cell is compared, so that memory does not grow with the results' length. */
#define KEY_BYTES_MAX 256

struct sort_key {
    enum {
        KEY_NUMBER,
        KEY_TEXT,
        KEY_EMPTY
    } kind;
    long double number;
    char *text;
    int64_t batch, place; /* the first is the id of the first job that was seen of it */
    off_t offset;
};

/* A name with dots may stand for a member of a member. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the name has dots */
static json_t *cell_at(const json_t *object, const char *name)
{
    json_t *cell = json_object_get(object, name);

    for (const char *dot = name; !cell && (dot = strchr(dot, '.')); dot++) {
        AUTO_FREE char *first = xstrndup(name, (size_t)(dot - name));
        cell = json_get(object, first) ? cell_at(json_get(object, first), dot + 1) : NULL;
    }
    return cell;
}

static struct sort_key key_of(const json_t *cell)
{
    AUTO_FREE char *printed =
        cell && !json_is_string(cell) && !json_is_null(cell) ? json_printed(cell) : NULL;
    const char *text = printed ? printed : json_is_string(cell) ? json_string_value(cell) : "";
    char *end;
    long double number = strtold(text, &end);

    if (!*text)
        return (struct sort_key){.kind = KEY_EMPTY};
    if (!*end && !isnan(number))
        return (struct sort_key){KEY_NUMBER, .number = number};
    return (struct sort_key){KEY_TEXT, .text = xstrndup(text, strnlen(text, KEY_BYTES_MAX))};
}

struct sorter sorter_new(const struct invocation *invocation)
{
    const char *column = invocation->options.sort;
    bool falls = column && *column == '-';

    return (struct sorter){invocation, falls ? column + 1 : column, falls ? -1 : 1,
                           open_spool(invocation), .batches = json_object()};
}

void sorter_add(struct sorter *sorter, const json_t *job, json_t *row)
{
    const json_t *cell = sorter->column ? cell_at(row, sorter->column) : NULL;
    const char *batch = json_get_text(job, "batch");
    struct sort_key *key = APPEND(sorter->keys, sorter->count);
    AUTO_FREE char *line = json_printed(row);

    if (!*batch || !json_get(sorter->batches, batch))
        json_object_set(sorter->batches, batch, json_get(job, "id"));
    *key = key_of(cell);
    key->batch = json_get_integer(sorter->batches, batch);
    key->place = json_get_integer(job, "number");
    key->offset = ftello(sorter->rows);
    fprintf(sorter->rows, "%s\n", line);
    sorter->has_column |= cell != NULL;
    json_decref(sorter->last_row);
    sorter->last_row = json_incref(row);
}

static int compare_keys(const void *first, const void *second, void *direction)
{
    const struct sort_key *a = first, *b = second;

    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);

    int order = a->text ? strcmp(a->text, b->text) : COMPARE(a->number, b->number);
    return order                  ? order * *(int *)direction
           : a->batch != b->batch ? COMPARE(a->batch, b->batch)
           : a->place != b->place ? COMPARE(a->place, b->place)
                                  : COMPARE(a->offset, b->offset);
}

static _Noreturn void refuse_column(const struct sorter *sorter)
{
    struct suggestion nearest = {.typed = sorter->column};
    const char *name;
    json_t *unused;

    json_object_foreach(sorter->last_row, name, unused)
        suggestion_offer(&nearest, name);

    AUTO_FREE char *hint = suggestion_hint(&nearest);
    fail(sorter->invocation, EXIT_USAGE, "--sort: no row has a column \"%s\"%s", sorter->column,
         hint);
}

void sorter_sort(struct sorter *sorter)
{
    if (fflush(sorter->rows) != 0 || ferror(sorter->rows))
        fail(sorter->invocation, EXIT_REFUSED, "cannot write a temporary file: %s",
             strerror(errno));
    if (sorter->count > 0 && sorter->column && !sorter->has_column)
        refuse_column(sorter);
    if (sorter->count > 1)
        qsort_r(sorter->keys, sorter->count, sizeof(*sorter->keys), compare_keys,
                &sorter->direction);
}

json_t *sorter_next(struct sorter *sorter)
{
    if (sorter->taken == sorter->count)
        return NULL;

    json_t *row = fseeko(sorter->rows, sorter->keys[sorter->taken++].offset, SEEK_SET) == 0
                      ? json_loadf(sorter->rows, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL)
                      : NULL;
    if (!row)
        fail(sorter->invocation, EXIT_REFUSED, "cannot read a temporary file: %s", strerror(errno));
    return row;
}

void sorter_free(struct sorter *sorter)
{
    for (size_t i = 0; i < sorter->count; i++)
        free(sorter->keys[i].text);
    free(sorter->keys);
    fclose(sorter->rows);
    json_decref(sorter->batches);
    json_decref(sorter->last_row);
}
