#include "store/filter.h"

void matches_add(struct matches *matches, int64_t id, enum job_state state)
{
    *APPEND(matches->items, matches->count) = (struct match){.id = id, .state = state};
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(((const struct match *)a)->id, ((const struct match *)b)->id);
}

void matches_sort(struct matches *matches)
{
    if (matches->count > 1)
        qsort(matches->items, matches->count, sizeof(struct match), compare_ids);
}

const struct match *matches_find(const struct matches *matches, int64_t id)
{
    if (matches->count == 0)
        return NULL;
    return bsearch(&(struct match){.id = id}, matches->items, matches->count, sizeof(struct match),
                   compare_ids);
}

void matches_free(struct matches *matches)
{
    free(matches->items);
    *matches = (struct matches){0};
}

void ids_add(struct ids *ids, int64_t id)
{
    *APPEND(ids->items, ids->count) = id;
}

bool ids_have(const struct ids *ids, int64_t id)
{
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id)
            return true;
    return false;
}

void ids_free(struct ids *ids)
{
    free(ids->items);
    *ids = (struct ids){0};
}
