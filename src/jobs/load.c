/* Bringing stored jobs into memory, after a restart or a retry. */
#include "base/log.h"
#include "jobs/internal.h"

void jobs_load_removed_pool(struct jobs *jobs, const char *name, const struct buffer *settings)
{
    AUTO_BUFFER struct buffer report = {0};
    AUTO_BUFFER struct buffer bare = {0};
    AUTO_CONFIG struct config *config = config_parse("stored settings", settings, &report);
    bool usable = config && config_find_pool(config, name);

    /* Its jobs must not run under settings that were not meant for them. */
    if (!usable) {
        log_error("pool %s has left the config, and is paused: %s", name, buffer_text(&report));
        buffer_printf(&bare, "[pool %s]\n", name);
        config_unref(&config);
        config = config_parse("stored settings", &bare, &report);
    }
    if (!config)
        return;
    struct crew *crew = crew_new(jobs, config, config_find_pool(config, name));
    crew->removed = true;
    crew->paused = !usable;
}

/* A job that comes back with its parent may be of a pool that this daemon has never had. */
static struct crew *crew_for(struct jobs *jobs, const char *name)
{
    if (!crew_find(jobs, name))
        jobs_load_removed_pool(jobs, name, &(struct buffer){0});
    struct crew *crew = crew_find(jobs, name);
    return crew ? crew : TAILQ_FIRST(&jobs->crews);
}

void jobs_load(struct jobs *jobs, const struct rows *rows)
{
    for (size_t i = 0; i < rows->job_count; i++)
        job_create(crew_for(jobs, rows->jobs[i].pool), &rows->jobs[i]);
    needs_link(jobs, rows);
}

void jobs_open_gates(struct jobs *jobs, const struct rows *rows)
{
    for (size_t i = 0; i < rows->job_count; i++)
        job_open_gate(jobs_find(jobs, rows->jobs[i].id));
}
