/*
 * New code for pools' handlers. One is first started on trial beside those that serve, with the
 * resources of one of them. If it fails, they stay. Only the event loop calls this.
 */
#pragma once

#include "jobs/dispatch/pools.h"

/* It is called later, in any case. `failure` is NULL if all went well. */
typedef void deploy_hook(void *data, const char *failure);

/* Tries each handler that this config would change. */
void deploy_config(struct dispatch *dispatch, struct config *config, deploy_hook *done, void *data);
/* Tries the handler of that pool, or of each, unless `force`. Then it replaces half of those that
 * serve, and the rest once the new ones are ready. */
bool deploy_restart(struct dispatch *dispatch, const struct caller *caller, const char *pool,
                    bool force, deploy_hook *done, void *data, struct refusal *refusal);
