#include "wire/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define NOTE_COUNT ((size_t)2 * JOURNAL_SLOTS)

static uint64_t checksum(const struct note *note)
{
    size_t skipped = sizeof(note->checksum);
    return hash_bytes((const char *)note + skipped, sizeof(*note) - skipped);
}

static void seal(struct note *note)
{
    note->version = JOURNAL_VERSION;
    note->checksum = checksum(note);
}

int journal_format(int fd)
{
    AUTO_FREE struct note *ring = xcalloc(NOTE_COUNT, sizeof(*ring));
    seal(&ring[0]);
    for (size_t i = 1; i < NOTE_COUNT; i++)
        ring[i] = ring[0];
    return write_all(fd, ring, NOTE_COUNT * sizeof(*ring));
}

int journal_write(int fd, struct note *note)
{
    size_t index = (size_t)(note->sequence % JOURNAL_SLOTS) * 2 + (note->kind != NOTE_STARTED);
    seal(note);
    ssize_t n = pwrite(fd, note, sizeof(*note), (off_t)(index * sizeof(*note)));
    if (n < 0)
        return -errno;
    return n == sizeof(*note) ? 0 : -EIO;
}

/* Empties a note that cannot be trusted. */
static void vet(struct note *note, struct journal *journal)
{
    if (note->checksum != checksum(note) || note->version < 1 || note->version > JOURNAL_VERSION ||
        note->kind > NOTE_UNSTARTED) {
        journal->damaged = true;
        *note = (struct note){0};
    }
    note->text[(note->version > 1 ? NOTE_TEXT_SIZE : sizeof(note->text)) - 1] = '\0';
    note->boot.text[sizeof(note->boot.text) - 1] = '\0';
}

int journal_read(int fd, struct journal *journal)
{
    memset(journal, 0, sizeof(*journal));
    if (pread(fd, journal->notes, sizeof(journal->notes), 0) < 0)
        return -errno;

    for (size_t i = 0; i < NOTE_COUNT; i += 2) {
        struct note start = journal->notes[i];
        struct note end = journal->notes[i + 1];
        vet(&start, journal);
        vet(&end, journal);
        if (start.kind != NOTE_EMPTY && start.sequence > end.sequence)
            journal->notes[journal->count++] = start;
        if (end.kind != NOTE_EMPTY)
            journal->notes[journal->count++] = end;
    }
    return 0;
}

const struct note *journal_latest(const struct journal *journal)
{
    const struct note *latest = NULL;
    for (size_t i = 0; i < journal->count; i++)
        if (!latest || journal->notes[i].sequence > latest->sequence)
            latest = &journal->notes[i];
    return latest;
}

struct boot_id boot_id_read(void)
{
    struct boot_id id = {0};
    AUTO_CLOSE int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    read_all(fd, id.text, 36);
    return id;
}
