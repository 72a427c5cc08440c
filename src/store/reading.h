/* One read of an attempt's output, as the protocol's events. Only the loop calls this. */
#pragma once

#include "base/buffer.h"
#include "store/store.h"
#include "wire/redirection.h"

/* Where in a job's output a client is. */
struct output_position {
    int64_t id;
    uint32_t attempt;
    int64_t offsets[STREAM_COUNT];
    bool muted[STREAM_COUNT];
    bool from_tail; /* the offsets are numbers of lines from the end */
};

struct reading {
    struct output_position position; /* moves past what is read */
    bool last;                       /* nothing comes after the end of these files */
    int64_t most;                    /* if not 0, more output than this is not read at all */

    bool has_record;    /* so it is not read */
    bool may_pass_file; /* a large piece is then not read: its event has `size`, and `file` is open
                         */

    struct buffer lines;
    struct buffer record; /* the job's, if it is `last` and there is no `more` */
    int file;             /* or -1 */
    bool more;
    bool too_much;
    const char *failure; /* holds during `done` */

    void (*done)(struct reading *reading);
    struct read read;
    int directory;
    int error;
};

void store_read_output(struct store *store, struct reading *reading,
                       void (*done)(struct reading *reading));
void reading_free(struct reading *reading);
