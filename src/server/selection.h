/* The jobs that a request's selector or filters name, out of those that its caller may see. */
#pragma once

#include "server/internal.h"

struct selection {
    struct query query;
    struct request *request;
    struct buffer ids, where;
    size_t charged;
    /* Not called if the request has been refused. */
    void (*selected)(struct selection *selection);
};

/* Fills the query's filter, which may then be narrowed. */
void selection_init(struct selection *selection, struct request *request);
void selection_run(struct selection *selection, enum query_kind kind,
                   void (*selected)(struct selection *selection));
/* Tells of the jobs of its label that have expired, or were never submitted. */
void selection_put_missing(const struct selection *selection, struct buffer *out);
void selection_free(struct selection *selection);
