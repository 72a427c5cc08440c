/* Which stored jobs are meant, and the ones that were found. */
#pragma once

#include "base/util.h"
#include "wire/state.h"

#define ANY_USER ((int64_t)-1)
/* SQL for the uid of the user with that name, or that number. */
#define USER_NAMED(parameter) "SELECT uid FROM usage WHERE " parameter " IN (name, uid || '')"

/* A job that has been replaced has this after each of its labels. */
#define REPLACED_SUFFIX ".replaced"
/* An SQL pattern for the labels that tpool makes up for a batch. */
#define MADE_UP_LABEL                                                                              \
    "'[ms]*p-[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]'"

enum search_order {
    ORDER_BY_ID,
    ORDER_NEWEST,
    ORDER_LAST_FINISHED, /* finds only finished jobs */
};

/* A job must pass all of it. What is NULL or 0 lets every job pass, but for the uid. */
struct filter {
    int64_t uid;
    const char *ids; /* a JSON list */
    const char *pool;
    const char *label;
    const char *key_prefix;
    const char *user;
    const char *where; /* a JSON object of cells that its `columns` have */
    int64_t call;
    double since;    /* it was submitted then, or later */
    unsigned states; /* a bit for each */
    int64_t except;
    bool except_hooks, except_replaced;
    int64_t after_id;
    enum search_order order;
    int64_t limit;
};

struct match {
    int64_t id;
    enum job_state state;
    bool indirect; /* it was not asked for, but depends on a job that was */
};

struct matches {
    struct match *items;
    size_t count;
};

void matches_add(struct matches *matches, int64_t id, enum job_state state);
void matches_sort(struct matches *matches);
/* In sorted matches. Gives NULL if the job is not among them. */
const struct match *matches_find(const struct matches *matches, int64_t id);
void matches_free(struct matches *matches);

struct ids {
    int64_t *items;
    size_t count;
};

#define AUTO_IDS __attribute__((cleanup(ids_free)))

void ids_add(struct ids *ids, int64_t id);
bool ids_have(const struct ids *ids, int64_t id);
void ids_free(struct ids *ids);
