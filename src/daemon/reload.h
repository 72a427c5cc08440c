/* New configs. They are made on a thread of their own, each from the last, and come back in order.
 */
#pragma once

#include "server/server.h"

struct reloader {
    struct thread *thread;
    struct config *first;  /* the one that the daemon started with */
    struct config *latest; /* the thread's */
    bool config_is_optional;
    /* Follows each reload, and each `set`. `config` is NULL if nothing changes. */
    void (*reloaded)(struct reloader *reloader, struct config *config);
};

/* Without a change it is a reload that nobody waits for. */
void reloader_start(struct reloader *reloader, struct reconfiguration *change);
