/* The checks before a store's file is trusted, and bringing it to the present format. */
#pragma once

#include "store/db.h"

/* These two change nothing. The result is its format, which is 0 if it is empty. */
int schema_identify(struct db *db, bool may_create, int64_t *result, char **why);
int schema_check(struct db *db, char **why);
/* Fills an empty database or migrates an old one, and sets the connection up for the writer. */
int schema_update(struct db *db, int64_t format, char **why);
