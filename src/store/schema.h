/* The checks before a store's file is trusted, and bringing it to the present format. */
#pragma once

#include "store/db.h"

/* Fills a new database, or vets and migrates one that exists. A refused file is left as it was. */
int schema_prepare(struct db *db, bool may_create, char **why);
