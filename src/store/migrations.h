/* The store's formats. A released one never changes: a new column or table is a new format. */
#pragma once

#include "store/db.h"

#define STORE_FORMAT 4

struct migration {
    const char *scripts[4];         /* ends with NULL; a C string may hold only so much */
    void (*convert)(struct db *db); /* what SQL cannot do, after the scripts; or NULL */
    /* Fills in what today's code works out from the rest, once the store has today's format. Only
     * this may call code from outside migrations.c that knows the tables. */
    void (*derive)(struct db *db);
};

/* Each takes a store from the format that is its index to the next. An empty one has format 0. */
extern const struct migration migrations[STORE_FORMAT];
