/* The input is written both as raw damage and as notes with good checksums. */
#include <sys/param.h>
#include <unistd.h>

#include "fuzz.h"
#include "worker/runner_handle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct worker_context context = {.directories = &(struct directories){-1, -1, -1, -1}};
    AUTO_CLOSE int fd = memfd_holding(data, size);
    AUTO_FREE struct journal *journal = xmalloc(sizeof(*journal));

    for (size_t at = 0; at < size; at += sizeof(struct note)) {
        struct note note = {0};
        memcpy(&note, data + at, MIN(size - at, sizeof(note)));
        journal_write(fd, &note);
    }
    journal_read(fd, journal);
    journal_latest(journal);
    for (const struct note *note = journal->notes; note < journal->notes + journal->count; note++) {
        struct outcome outcome = runner_outcome(&context, note);
        assert(job_state_is_final(outcome.state) && outcome.state < JOB_STATE_COUNT);
        assert(outcome.state == JOB_LOST || note->kind == NOTE_FINISHED);
        outcome_free(&outcome);
    }
    return 0;
}
