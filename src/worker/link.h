/*
 * The daemon's hold on one runner: its process, its journal and its socket in runners/. All of
 * this blocks, so it is for a worker's thread, or for the loop before it runs.
 */
#pragma once

#include "base/journal.h"
#include "store/changes.h"
#include "worker/site.h"

struct link {
    char name[32]; /* empty if there is no runner */
    int control;   /* or -1 */
    pid_t child;   /* 0 if another daemon started it */
};

#define NO_LINK ((struct link){.control = -1})

int link_start(const struct site *site, struct link *link, char **why);

/* Gives a link, not yet connected, for each runner that an earlier daemon left. */
int link_list(const struct site *site, struct link **links, size_t *count);
/*
 * Waits until the runner is known to be gone or to be at work, and reads its journal, which by
 * then has every job that it was sent. Only a runner at work is left connected.
 */
int link_take_over(const struct site *site, struct link *link, struct journal *journal);

int link_read_journal(const struct site *site, const struct link *link, struct journal *journal);
/* Ends the processes of the attempt that a dead runner left open. */
void link_clear_orphans(const struct site *site, const struct link *link,
                        const struct note *started, bool just_now);
/* What a note says became of its attempt. One that only started is lost. */
struct outcome link_outcome(const struct site *site, const struct note *note);

/* Lets an idle runner go and removes its files. The store must have all that they say. */
void link_remove(const struct site *site, struct link *link);
