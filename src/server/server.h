/* The socket and its clients. Only the event loop calls this. */
#pragma once

#include "jobs/jobs.h"

struct server;

/* A reload or a `set`. Whoever asks fills in the first part, and frees it all in `done`. */
struct reconfiguration {
    const char *pool;      /* NULL for a reload */
    struct buffer changes; /* as config_amend() takes them */
    bool dry_run;
    bool force; /* new handlers are not tried first */
    void (*done)(struct reconfiguration *change);

    struct config *config; /* NULL if there was an error */
    struct buffer report;
};

struct server_setup {
    const struct worker_context *context;
    struct jobs *jobs;
    int listener;
    size_t fd_limit;
    void *data;
    void (*reconfigure)(void *data, struct reconfiguration *change);
};

int server_start(const struct server_setup *setup, struct server **result);
void server_tick(struct server *server);

/* Takes no more clients or requests, so that they go to the next daemon instead of failing. */
void server_freeze(struct server *server);
/* Whether every client has been sent all that is ready for it. */
bool server_is_flushed(const struct server *server);
