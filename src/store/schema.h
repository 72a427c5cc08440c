/* The store's format, and the checks before a file is trusted. */
#pragma once

#include "store/db.h"

#define STORE_FORMAT 1

/* Fills a new database, or vets one that exists. A refused file is left as it was. */
int schema_prepare(struct db *db, bool may_create, char **why);
