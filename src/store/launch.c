#include "store/launch.h"

#include <errno.h>

#define BUFFERS_OF(launch)                                                                         \
    {                                                                                              \
        &(launch)->argv, &(launch)->command, &(launch)->payload, &(launch)->cwd, &(launch)->umask, \
            &(launch)->env, &(launch)->input                                                       \
    }

int launch_read(struct store *store, int64_t id, struct launch *launch, char **why)
{
    struct buffer *buffers[] = BUFFERS_OF(launch);
    struct db *db = store_borrow(store);
    sqlite3_stmt *row =
        db_query(db,
                 "SELECT uid, gid, timeout, argv, command, payload, cwd, umask,"
                 " (SELECT data FROM blobs WHERE id = env),"
                 " (SELECT data FROM blobs WHERE id = stdin) FROM jobs WHERE id = ?",
                 SQL_INT(id));
    bool found = db_next(db, row);
    if (found) {
        launch->uid = (uint32_t)sqlite3_column_int64(row, 0);
        launch->gid = (uint32_t)sqlite3_column_int64(row, 1);
        launch->timeout = db_real(row, 2);
    }
    for (int i = 0; found && i < (int)ARRAY_SIZE(buffers); i++)
        if (sqlite3_column_type(row, 3 + i) != SQLITE_NULL) {
            const char *data = db_text(row, 3 + i);
            buffer_add(buffers[i], data, (size_t)sqlite3_column_bytes(row, 3 + i));
        }
    sqlite3_reset(row);
    int r = db_check(db, why);
    store_return(store);
    return r < 0 || found ? r : explain(why, -ENOENT, "its record is missing from the store");
}

void launch_free(struct launch *launch)
{
    struct buffer *buffers[] = BUFFERS_OF(launch);
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        buffer_free(buffers[i]);
}
