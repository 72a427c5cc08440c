/* The jobs that a request's selector or filters name, out of those that its caller may see. */
#pragma once

#include "server/internal.h"
#include "store/search.h"

struct selection {
    struct read read;
    struct request *request;
    struct filter filter;
    struct buffer ids;
    int64_t missing;
    size_t charged;
    struct matches matches;

    /* Optional: more work on the reader's thread, once the jobs are matched. */
    void (*extend)(struct selection *selection, struct db *db);
    /* Not called if the request has been refused. */
    void (*selected)(struct selection *selection);
};

/* Fills the filter, which may then be narrowed. */
void selection_init(struct selection *selection, struct request *request);
void selection_run(struct selection *selection, void (*selected)(struct selection *selection));
void selection_free(struct selection *selection);
