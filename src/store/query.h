/*
 * All that clients ask of the store. A query is filled in, answered on a reader's thread, and
 * handed back on the loop. It sees every write that was asked for before it. Only the loop calls
 * this.
 */
#pragma once

#include "base/json.h"
#include "store/expired.h"
#include "wire/refusal.h"

enum query_kind {
    QUERY_IDS,  /* `matches` */
    QUERY_PAGE, /* `json`, a page of records; and `more` */
    QUERY_JOB,  /* `job`, and its record in `json`: for `filter.after_id` or the whole key in
                   `filter.key_prefix`, if it is `filter.uid`'s */
    QUERY_ENDS, /* for the `matches` that are there already: `descendants`; and `json` and `more`,
                   if there is a `max_bytes` */
    QUERY_BATCHES, /* `json` and `more`: a row for each label, or for `filter.label` */
    QUERY_HISTORY, /* `json` and `last_id`: the runs of `filter.pool` after `since` */
};

struct job_summary {
    int64_t id; /* 0 if there is no such job */
    uint32_t uid;
    enum job_state state;
    uint32_t attempt;
    bool ran;      /* this attempt has started */
    double digest; /* or NAN */
    char pool[33];
};

struct query {
    struct filter filter;
    size_t max_bytes;
    double since;
    bool with_last_lines;
    bool with_stdin;     /* of one job, if it is the viewer's own */
    const json_t *only;  /* if it is given, a list of the members that records are to have */
    const uid_t *viewer; /* if it is given, other users' records have only what is shared */

    struct refusal refusal; /* an unknown job or pool, or a store that failed */
    struct matches matches;
    struct expired expired; /* beside the matches */
    bool has_batch;         /* their label has a batch, perhaps without jobs */
    bool incomplete;        /* their label has a batch that may lack jobs */
    int64_t descendants;
    struct job_summary job;
    struct buffer json; /* the elements of a list */
    size_t *ends;       /* where each match's record ends in it */
    size_t record_count;
    bool more;
    int64_t last_id;

    enum query_kind kind;
    void (*done)(struct query *query);
    struct read read;
    int output_directory;
};

void store_query(struct store *store, struct query *query, enum query_kind kind,
                 void (*done)(struct query *query));
void query_free(struct query *query);
