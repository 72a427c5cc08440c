/* New configs. Each is made from the last on a thread of its own, and its new handlers are tried,
 * before the next. */
#pragma once

#include "server/server.h"

struct reloader {
    struct thread *thread;
    struct config *first; /* the one that the daemon started with */
    struct config *latest;
    bool config_is_optional;
    /* Follows each reload, and each `set`. `config` is NULL if nothing changes. */
    void (*reloaded)(struct reloader *reloader, struct config *config);
    struct dispatch *dispatch;
    TAILQ_HEAD(, reload) queue;
};

/* Without a change it is a reload that nobody waits for. */
void reloader_start(struct reloader *reloader, struct reconfiguration *change);
