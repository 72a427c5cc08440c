/* Giving a batch again: what tpool tells the daemon, so that it can judge each item. */
#pragma once

#include "cli/client.h"

/* --resume and the options that go with it. */
extern const struct flag resume_flags[];

struct resumption {
    const struct invocation *invocation;
    json_t *members;       /* that each submission has */
    json_t *reads, *makes; /* the paths that have no placeholder */
    double changed_at;     /* of those reads, and of the labels that the jobs wait for */
    json_t *id_columns;
    int64_t last_number;
};

/* Takes --reads and --makes out of the request. Exits if the options cannot go together. */
struct resumption resumption_new(struct invocation *invocation);
void resumption_free(struct resumption *resumption);

/* Asks the daemon about the label, and takes the id columns. Exits if its directory is another. */
void resumption_recall(struct resumption *resumption, struct client *client, const char *label,
                       json_t *id_columns);
/* Resolves the labels that the request waits for, and notes when those and its reads last changed.
 */
void resumption_look(struct resumption *resumption, struct client *client, bool shares_directory);
/* Turns a job's own `reads` and `makes` into the members that the daemon takes. */
void resumption_describe(const struct resumption *resumption, json_t *job);
/* For --dry-run: prints the job's command, with the cause in the daemon's reply, unless it is kept.
 */
void resumption_print(const json_t *job, const json_t *reply);
