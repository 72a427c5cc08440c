/*
 * The attempts that runners have been sent, in shared memory. A file system that aborts loses the
 * journals' last notes, as a reboot does, but the machine stays up. This record then shows that an
 * attempt was started all the same. It keeps the latest for each of a fixed number of ids.
 */
#pragma once

#include "base/util.h"

#define SENT_SLOTS 65536

struct sent_order {
    int64_t id, attempt;
};

/* Gives a descriptor, or -1 with which the others do nothing; and the name for shm_unlink(). */
int sent_open(const char *state_dir, const char *store_id, char **name);
/* After a start that has failed. */
void sent_remove_if_empty(int sent, const char *name);
/* An attempt of 0 takes the note back. For any thread. */
void sent_note(int sent, int64_t id, uint32_t attempt);
/* Gives all SENT_SLOTS, for the caller to free. */
FRESH struct sent_order *sent_read(int sent);
