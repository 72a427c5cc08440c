/*
 * A runner's journal: a preallocated ring of checksummed notes, two for each attempt. Only the
 * runner writes it, and it is never synced: it carries results across a daemon's death, not
 * across a power cut. The same notes travel over the control socket. While a job runs, the file's
 * time is kept within a minute of the present.
 *
 * A new daemon reads what an old runner wrote, so `struct note` is a stored format.
 */
#pragma once

#include "wire/output.h"

#define JOURNAL_VERSION 2
/* How many attempts a journal holds. */
#define JOURNAL_SLOTS 64

enum note_kind {
    NOTE_EMPTY,
    NOTE_STARTED,
    NOTE_FINISHED,
    NOTE_UNSTARTED, /* nothing of the job ran; `text` says why */
    NOTE_OUTPUT,    /* socket only: there is more output to read */
    NOTE_WARMED,    /* socket only: `text` says why the handler is not running, if it is not */
    /* Socket only: the job's `pid`, its CPU time so far in `cpu_user`, and its memory in `max_rss`.
     */
    NOTE_USAGE,
    NOTE_PROGRESS, /* socket only: `text` is JSON from the handler */
};

enum note_flag {
    NOTE_TRUNCATED = 1,
    NOTE_HAS_RESULT = 2,     /* the text is a handler's result, not an error */
    NOTE_LONG_TEXT = 4,      /* the text is in the attempt's STREAM_ANSWER file */
    NOTE_KEYS_WAIT = 8,      /* with NOTE_OUTPUT: the job's terminal has keys enough for now */
    NOTE_TIMEOUT_MOVES = 16, /* the runner obeys ORDER_SET_TIMEOUT */
    NOTE_REDIRECTED = 32,    /* the attempt has a STREAM_REDIRECTION file */
    NOTE_FINAL = 64,         /* the handler has said that a retry is of no use */
    NOTE_PLACE_AWAY = 128,   /* with NOTE_UNSTARTED: the cause is this job's, and not its pool's */
    NOTE_HANDLER_STAYS = 256,
    NOTE_PENDING = 512,    /* the job is in a cluster's queue, and `started_at` is still to move */
    NOTE_HAS_AGENT = 1024, /* `pid` is one, and frees its allocation when the runner dies */
};

struct boot_id {
    char text[40];
};

/* What version 1 lacks. A new member takes from `spare`, and 0 must mean that it is not known. */
struct note_extras {
    int32_t leftovers;
    int32_t out_of_memory;
    int64_t peak_memory;
    int64_t memory_limit;
    uint64_t text_checksum; /* with NOTE_LONG_TEXT: hash_bytes() of the file */
    int64_t keeper;         /* of a foreground job: the parent of `pid` */
    int64_t spare[3];
};

#define NOTE_TEXT_SIZE 288

struct note {
    uint64_t checksum;
    uint16_t version;
    uint8_t kind;
    uint8_t state; /* JOB_LOST if the job was ended because the machine was going down */
    uint32_t flags;
    struct boot_id boot;
    uint64_t sequence; /* counts this runner's attempts, from 1 */
    int64_t id;
    uint32_t attempt;
    uint32_t worker_slot;
    int32_t pid;         /* leads the job's session, or is a foreground job's command */
    int32_t exit_code;   /* or -1 */
    int32_t signal;      /* or 0 */
    uint32_t batch_slot; /* or 0 */
    double pid_seen_at;  /* on CLOCK_BOOTTIME: a process that started later is a stranger */
    double started_at;
    double finished_at;
    double cpu_user; /* these two are NAN when unknown */
    double cpu_system;
    int64_t max_rss; /* or -1 */
    int64_t bytes[STREAM_COUNT];
    union {
        char text[352]; /* only version 1 goes past NOTE_TEXT_SIZE */
        struct {
            char short_text[NOTE_TEXT_SIZE];
            struct note_extras extras;
        };
    };
};

_Static_assert(sizeof(struct note) == 512, "a note has no padding and never spans a sector");

static inline struct note_extras note_extras(const struct note *note)
{
    return note->version > 1 ? note->extras : (struct note_extras){0};
}

/* Such a note ends nothing, and may be dropped when the daemon is not reading. */
static inline bool note_is_news(const struct note *note)
{
    return note->kind == NOTE_OUTPUT || note->kind == NOTE_USAGE || note->kind == NOTE_PROGRESS;
}

struct journal {
    /* The latest word on each attempt that it mentions. */
    struct note notes[2 * JOURNAL_SLOTS];
    size_t count;
    bool damaged;
};

/* Fills a new file with empty notes, so that zeroes read as damage. */
int journal_format(int fd);
/* Seals the note and writes it to its place. It allocates nothing. */
int journal_write(int fd, struct note *note);
int journal_read(int fd, struct journal *journal);
/* The note on the last attempt that the runner took up, or NULL. */
const struct note *journal_latest(const struct journal *journal);

struct boot_id boot_id_read(void);
