/* The socket and its clients. Only the event loop calls this. */
#pragma once

#include "jobs/jobs.h"

struct server;

struct server_setup {
    const struct worker_context *context;
    struct jobs *jobs;
    int listener;
    size_t fd_limit;
    struct config *config;
    bool config_is_optional;

    void *data;
    void (*reloading)(void *data);
    /* Follows each reload, and each `set`. `config` is NULL if nothing changes. */
    void (*reloaded)(void *data, struct config *config);
};

int server_start(const struct server_setup *setup, struct server **result);
void server_tick(struct server *server);
void server_reload(struct server *server);
/* Takes no more clients or requests, so that they go to the next daemon instead of failing. */
void server_freeze(struct server *server);
/* Whether every client has been sent all that is ready for it. */
bool server_is_flushed(const struct server *server);
