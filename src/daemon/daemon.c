#include "daemon/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/process.h"
#include "daemon/notify.h"
#include "daemon/reload.h"
#include "daemon/socket.h"
#include "wire/order.h"
#include "worker/cgroup.h"
#include "worker/sent.h"

/* Once the jobs are dealt with, slow clients and handlers have so long before the daemon exits. */
#define PARTING_TIME 2.0
#define STOP_POLL 0.005
#define DRAIN_POLL 0.05
#define DRAIN_EXTENSION 90.0

struct daemon {
    struct worker_context context;
    sem_t runner_starts;
    char *sent_name;
    struct listening listening;
    struct notifier notifier;
    struct reloader reloader;
    struct jobs *jobs;
    struct server *server;

    struct event *signals[3];
    struct event *tick;
    double period;
    unsigned ticks_per_beat; /* above 1 only if the watchdog is more impatient than the tick */
    unsigned ticks;

    struct deferred *stop;
    bool stopping;
    enum on_stop how;
    double part_at;
};

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
    struct daemon *daemon = data;
    if (++daemon->ticks % daemon->ticks_per_beat == 0)
        jobs_tick(daemon->jobs);
    server_tick(daemon->server);
    listening_tick(&daemon->listening);
    notify_tick(&daemon->notifier, daemon->jobs);
    if (daemon->stopping && daemon->how != STOP_LEAVE)
        notify_extend(daemon->period + DRAIN_EXTENSION);
}

static void apply_settings(struct daemon *daemon, const struct daemon_config *config)
{
    log_set_level(config->log_level);
    listening_grant(&daemon->listening, config);
    if (config->tick == daemon->period)
        return;
    daemon->period = config->tick;
    daemon->ticks_per_beat = 1 + (unsigned)(config->tick / (daemon->notifier.watchdog / 2));
    struct timespec step = to_timespec(config->tick / daemon->ticks_per_beat);
    event_add(daemon->tick, &(struct timeval){step.tv_sec, step.tv_nsec / 1000});
}

static void reconfigure(void *data, struct reconfiguration *change)
{
    struct daemon *daemon = data;

    if (!daemon->stopping && !(change && change->pool))
        notify_reloading();
    reloader_start(&daemon->reloader, change);
}

static void on_reloaded(struct reloader *reloader, struct config *config)
{
    struct daemon *daemon = CONTAINER_OF(reloader, struct daemon, reloader);
    if (config) {
        apply_settings(daemon, &config->daemon);
        jobs_configure(daemon->jobs, config);
    }
    if (!daemon->stopping)
        notify_ready(&daemon->notifier, daemon->jobs);
}

static void stop(struct daemon *daemon, enum on_stop how)
{
    static const char *const plans[] = {"leaving running jobs for the next daemon",
                                        "waiting for running jobs", "cancelling running jobs"};
    daemon->how = how;
    daemon->stopping = true;
    daemon->part_at = clock_seconds(CLOCK_MONOTONIC) + PARTING_TIME;
    log_info("stopping, and %s", plans[how]);
    notify_stopping();
    if (how == STOP_LEAVE)
        server_freeze(daemon->server);
    jobs_stop(daemon->jobs, how);
    deferred_soon(daemon->stop);
}

static void continue_stop(void *data)
{
    struct daemon *daemon = data;
    enum stop_progress progress = jobs_continue_stop(daemon->jobs);
    double now = clock_seconds(CLOCK_MONOTONIC);
    bool draining = progress == STOP_JOBS_RUNNING && daemon->how != STOP_LEAVE;

    if (progress == STOP_JOBS_WAITING) {
        log_warning("the jobs that still run are waiting for jobs that cannot start now");
        stop(daemon, STOP_LEAVE);
        return;
    }
    if (draining)
        daemon->part_at = now + PARTING_TIME;
    if (progress == STOP_COMPLETE && jobs_all_stored(daemon->jobs))
        shm_unlink(daemon->sent_name);
    if (now > daemon->part_at || (progress == STOP_COMPLETE && server_is_flushed(daemon->server)))
        event_base_loopbreak(loop_base(daemon->context.loop));
    else
        deferred_after(daemon->stop, draining ? DRAIN_POLL : STOP_POLL);
}

/* A second signal does not wait for the jobs. */
static void on_signal(evutil_socket_t number, short what UNUSED, void *data)
{
    struct daemon *daemon = data;

    if (number == SIGHUP)
        reconfigure(daemon, NULL);
    else if (daemon->stopping)
        stop(daemon, STOP_LEAVE);
    else
        stop(daemon, dispatch_config(jobs_dispatch(daemon->jobs))->daemon.on_stop);
}

static int watch_signals(struct daemon *daemon)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        daemon->signals[i] =
            evsignal_new(loop_base(daemon->context.loop), numbers[i], on_signal, daemon);
        if (event_add(daemon->signals[i], NULL) < 0)
            return -errno;
    }
    return -pthread_sigmask(SIG_SETMASK, &none, NULL);
}

/* What is passed to a runner must not sit on one of the numbers that it is moved to. */
static int occupy_low_descriptors(void)
{
    for (int fd = 0; fd < RUNNER_FD_END; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            return -errno;
    return 0;
}

static int open_context(struct daemon *daemon, const struct daemon_config *config, char **why)
{
    struct worker_context *context = &daemon->context;
    int r = listening_inherit(&daemon->listening, why);
    if (r < 0)
        return r;
    if ((r = occupy_low_descriptors()) < 0 || (r = loop_new(&context->loop)) < 0 ||
        (r = watch_signals(daemon)) < 0)
        return explain(why, r, "cannot set up the event loop: %s", strerror(-r));

    AUTO_FREE char *runner = helper_path(RUNNER_NAME);
    context->runner_program = open(runner, O_RDONLY | O_CLOEXEC);
    if (context->runner_program < 0)
        return explain(why, -ENOENT, "cannot open %s: %s", runner, strerror(errno));
    if ((r = cgroups_open(context->loop, &context->cgroups)) < 0)
        return explain(why, r, "cannot start a thread: %s", strerror(-r));
    context->runner_starts = &daemon->runner_starts;
    sem_init(context->runner_starts, 0, RUNNER_STARTS_MAX);

    if ((r = store_open(context->loop, config->state_dir,
                        (struct progress_hook){notify_progress, &daemon->notifier}, &context->store,
                        why)) < 0 ||
        (r = listening_open(&daemon->listening, config, why)) < 0)
        return r;
    context->directories = store_directories(context->store);
    context->sent_orders =
        sent_open(config->state_dir, store_id(context->store), &daemon->sent_name);
    context->socket = daemon->listening.path;
    return 0;
}

static int start(struct daemon *daemon, struct config *config, bool config_is_optional, char **why)
{
    size_t fd_limit = raise_fd_limit();
    umask(077);
    prefer_short_turns();
    notify_init(&daemon->notifier);
    int r = open_context(daemon, &config->daemon, why);
    if (r < 0)
        return r;

    daemon->tick = event_new(loop_base(daemon->context.loop), -1, EV_PERSIST, on_tick, daemon);
    daemon->stop = deferred_new(daemon->context.loop, continue_stop, daemon);
    daemon->reloader = (struct reloader){NULL, config, config_ref(config), config_is_optional,
                                         .reloaded = on_reloaded};
    if ((r = thread_start(daemon->context.loop, "reloads", &daemon->reloader.thread)) < 0)
        return explain(why, r, "cannot start a thread: %s", strerror(-r));

    /* A worker takes one descriptor, and a quarter of all are kept for clients. */
    daemon->context.workers_max =
        MAX(fd_limit - fd_limit / 4, OWN_DESCRIPTORS + 1) - OWN_DESCRIPTORS;
    apply_settings(daemon, &config->daemon);
    r = jobs_start(&daemon->context, config,
                   (struct progress_hook){notify_progress, &daemon->notifier}, &daemon->jobs, why);
    if (r < 0)
        return r;

    daemon->reloader.dispatch = jobs_dispatch(daemon->jobs);
    TAILQ_INIT(&daemon->reloader.queue);

    const struct server_setup setup = {
        .context = &daemon->context,
        .jobs = daemon->jobs,
        .listener = daemon->listening.fd,
        .fd_limit = fd_limit,
        .data = daemon,
        .reconfigure = reconfigure,
    };
    r = server_start(&setup, &daemon->server);
    return r < 0 ? explain(why, r, "cannot serve the socket: %s", strerror(-r)) : 0;
}

/* Nothing is freed at the end: a million queued jobs would only make the restart slower. */
void daemon_run(struct config *config, bool config_is_optional, int ready)
{
    struct daemon daemon = {0};
    char *why = NULL;

    int r = start(&daemon, config, config_is_optional, &why);
    if (r < 0) {
        log_error("%s", why);
        if (daemon.sent_name)
            sent_remove_if_empty(daemon.context.sent_orders, daemon.sent_name);
    } else {
        log_info("listening on %s", daemon.listening.path);
        notify_ready(&daemon.notifier, daemon.jobs);
        if (ready >= 0)
            write_all(ready, "", 1);
        close_fd(&ready);
        r = event_base_dispatch(loop_base(daemon.context.loop));
    }
    listening_remove(&daemon.listening);
    if (daemon.context.store)
        store_close(daemon.context.store);
    exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
