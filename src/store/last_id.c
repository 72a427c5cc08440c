#include "store/last_id.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "store/files.h"
#include "store/search.h"
#include "wire/journal.h"

#define LAST_ID "last-id"
#define MOVED_ASIDE "forgotten-output"

void last_id_write(int file, int64_t id)
{
    char text[24];
    int size = snprintf(text, sizeof(text), "%019" PRId64 "\n", id);
    if (pwrite(file, text, (size_t)size, 0) < 0)
        log_debug("cannot write last-id: %s", strerror(errno));
}

static int64_t highest_in_journals(int runners)
{
    AUTO_BUFFER struct buffer names = {0};
    AUTO_FREE struct journal *journal = xmalloc(sizeof(*journal));
    int64_t highest = 0;

    directory_list(runners, &names);
    FOR_EACH_STRING(name, &names) {
        AUTO_CLOSE int fd =
            strstr(name, ".journal") ? openat(runners, name, O_RDONLY | O_CLOEXEC) : -1;
        if (fd >= 0 && journal_read(fd, journal) == 0)
            for (size_t i = 0; i < journal->count; i++)
                highest = MAX(highest, journal->notes[i].id);
    }
    return highest;
}

/* What the database has as not yet started may have run since, and will run again. */
static void move_aside(const struct directories *directories, struct db *db)
{
    AUTO_BUFFER struct buffer outputs = {0};

    directory_list(directories->output, &outputs);
    FOR_EACH_STRING(name, &outputs) {
        char *attempt;
        int64_t id = strtoll(name, &attempt, 10);
        if (db_run(db, "SELECT 1 FROM jobs WHERE id = ? AND attempt + (state >= " RUNNING ") > ?",
                   SQL_INT(id), SQL_INT(*attempt ? strtol(attempt + 1, NULL, 10) : 0)) ||
            db_failed(db))
            continue;
        AUTO_FREE char *aside = xasprintf(MOVED_ASIDE "/%s", name);
        mkdirat(directories->state, MOVED_ASIDE, 0700);
        renameat(directories->output, name, directories->state, aside);
    }
}

int64_t last_id_seen(const struct directories *directories)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer outputs = {0};
    AUTO_CLOSE int file = openat(directories->state, LAST_ID, O_RDONLY | O_CLOEXEC);

    buffer_read(&text, file, 18 + 1);
    int64_t seen = highest_in_journals(directories->runners);
    int64_t noted = strtoll(buffer_text(&text), NULL, 10);
    seen = MAX(seen, noted);
    directory_list(directories->output, &outputs);
    FOR_EACH_STRING(name, &outputs) {
        int64_t id = strtoll(name, NULL, 10);
        seen = MAX(seen, id);
    }
    return seen;
}

int last_id_open(const struct directories *directories, struct db *db, int64_t seen)
{
    int file = openat(directories->state, LAST_ID, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0)
        return -errno;

    int64_t known = search_last_id(db);
    if (seen > known && !db_failed(db)) {
        log_error(
            "THE STORE HAS GONE BACK IN TIME: it ends at job %" PRId64
            ", but there were jobs up to %" PRId64
            ". Its log was damaged, or it came from a backup. The later jobs are forgotten, and jobs that it has as"
            " unfinished may run again. It gets a new store_id, and output that no job owns is moved to " MOVED_ASIDE,
            known, seen);
        move_aside(directories, db);
        db_run(db, "UPDATE meta SET store_id = lower(hex(randomblob(16))), last_deleted_id = ?",
               SQL_INT(seen));
    }
    if (!db_failed(db))
        last_id_write(file, MAX(seen, known));
    return file;
}
