/*
 * The highest id that was ever stored, kept in a file beside the database. A database that knows
 * less than its directory has gone back in time: its log was damaged, or it came from a backup.
 */
#pragma once

#include "store/db.h"
#include "store/store.h"

/* The highest in that file, in the runners' journals and among the output files. */
int64_t last_id_seen(const struct directories *directories);
/*
 * Gives the file's descriptor, or a negative errno. If the database has gone back, it first gets a
 * new store_id and ids above all that were seen, and the output of jobs that it lacks is moved
 * aside.
 */
int last_id_open(const struct directories *directories, struct db *db, int64_t seen);
void last_id_write(int file, int64_t id);
