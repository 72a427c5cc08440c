#include "daemon/reload.h"

#include "base/log.h"
#include "jobs/dispatch/deploy.h"

struct reload {
    TAILQ_ENTRY(reload) link;
    struct chore chore;
    struct reloader *reloader;
    struct reconfiguration *change;
    struct reconfiguration own;
};

static bool is_moved(const struct daemon_config *before, const struct daemon_config *now)
{
    return strcmp(before->socket, now->socket) != 0 ||
           strcmp(before->state_dir, now->state_dir) != 0;
}

static void make_config(struct chore *chore)
{
    const struct reload *reload = CONTAINER_OF(chore, struct reload, chore);
    struct reconfiguration *change = reload->change;
    const struct config *latest = reload->reloader->latest;

    change->config =
        change->pool
            ? config_amend(latest, change->pool, &change->changes, &change->report)
            : config_load(latest->path, reload->reloader->config_is_optional ? CONFIG_OPTIONAL : 0,
                          &change->report);
    if (change->config && is_moved(&reload->reloader->first->daemon, &change->config->daemon)) {
        buffer_printf(&change->report,
                      "%s: a reload cannot change socket or state_dir; restart the daemon\n",
                      change->config->path);
        config_unref(&change->config);
    }
}

static void log_reload(const struct reconfiguration *change)
{
    const struct config *config = change->config;
    log_report(config ? LEVEL_WARNING : LEVEL_ERROR, buffer_text(&change->report));
    log_at(config ? LEVEL_INFO : LEVEL_ERROR, "%s",
           config ? "reloaded the config" : "the reload failed, and nothing has changed");
}

static void config_made(struct chore *chore);

static void config_tried(void *data, const char *failure)
{
    AUTO_FREE struct reload *reload = data;
    struct reloader *reloader = reload->reloader;
    struct reconfiguration *change = reload->change;

    if (failure) {
        buffer_printf(&change->report, "%s\n", failure);
        config_unref(&change->config);
    }
    if (!change->pool)
        log_reload(change);
    if (change->config && !change->dry_run) {
        config_unref(&reloader->latest);
        reloader->latest = config_ref(change->config);
    }
    if (!change->dry_run)
        reloader->reloaded(reloader, change->config);
    if (change->done)
        change->done(change);
    config_unref(&reload->own.config);
    buffer_free(&reload->own.report);
    TAILQ_REMOVE(&reloader->queue, reload, link);
    if (!TAILQ_EMPTY(&reloader->queue))
        thread_post(reloader->thread, &TAILQ_FIRST(&reloader->queue)->chore, make_config,
                    config_made);
}

static void config_made(struct chore *chore)
{
    struct reload *reload = CONTAINER_OF(chore, struct reload, chore);

    if (reload->change->config && !reload->change->dry_run && !reload->change->force)
        deploy_config(reload->reloader->dispatch, reload->change->config, config_tried, reload);
    else
        config_tried(reload, NULL);
}

void reloader_start(struct reloader *reloader, struct reconfiguration *change)
{
    struct reload *reload = xmalloc(sizeof(*reload));
    *reload = (struct reload){.reloader = reloader, .change = change ? change : &reload->own};
    if (TAILQ_EMPTY(&reloader->queue))
        thread_post(reloader->thread, &reload->chore, make_config, config_made);
    TAILQ_INSERT_TAIL(&reloader->queue, reload, link);
}
