/* Accepting clients, and keeping each user within a share of the daemon. */
#include "server/server.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "server/internal.h"

/* Connections may take half of the descriptors, and one user a quarter of those. */
#define USER_CONNECTIONS_MAX 1024
#define ADMIN_RESERVE 16
#define NAMES_INTERVAL 60.0
/* After so many, the loop's other work has its turn. */
#define ACCEPTS_PER_TURN 32

static struct account_usage *find_account(struct server *server, uid_t uid)
{
    struct account_usage *account;
    LIST_FOREACH(account, &server->accounts, link)
        if (account->uid == uid)
            return account;
    account = xcalloc(1, sizeof(*account));
    account->uid = uid;
    account->server = server;
    LIST_INSERT_HEAD(&server->accounts, account, link);
    return account;
}

static int identify(int fd, struct caller *caller, pid_t *pid)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -errno;
    *caller = (struct caller){.uid = peer.uid, .gid = peer.gid, .admin = peer.uid == geteuid()};
    *pid = peer.pid;

    size = 0;
    if (caller->admin || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 ||
        errno == ENOPROTOOPT)
        return 0;
    caller->groups = xmalloc(size);
    caller->group_count = size / sizeof(gid_t);
    return getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, caller->groups, &size) < 0 ? -errno : 0;
}

static bool admit(struct server *server, const struct caller *caller, struct refusal *refusal)
{
    size_t limit = server->setup.fd_limit;
    size_t taken = OWN_DESCRIPTORS + dispatch_worker_count(jobs_dispatch(server->jobs));
    size_t total = MIN(limit / 2, MAX(limit - MIN(taken, limit), limit / 4));
    size_t share = MIN(USER_CONNECTIONS_MAX, limit / 8);

    if (!caller->admin && geteuid() != 0)
        return refuse(refusal, ERROR_DENIED, "this daemon serves only the user who runs it");
    if (server->connection_count + (caller->admin ? 0 : ADMIN_RESERVE) >= total)
        return refuse(refusal, ERROR_QUOTA, "the daemon has no room for another connection");
    if (!caller->admin && find_account(server, caller->uid)->connection_count >= share)
        return refuse(refusal, ERROR_QUOTA, "you already have %zu connections", share);
    return true;
}

static void let_in(struct account_usage *account)
{
    struct connection *connection;

    LIST_FOREACH(connection, &account->connections, link)
        if (!connection->is_vetted) {
            connection->is_vetted = true;
            connection_wake(connection);
        }
}

static void reviewed(struct reconfiguration *review)
{
    config_unref(&review->config);
    buffer_free(&review->report);
    review->done = NULL;
    let_in(CONTAINER_OF(review, struct account_usage, review));
}

/* The config has uids for its names. One of those may be a former user's, or the user database may
 * have been away. */
static void vetted(void *data, bool is_new)
{
    struct account_usage *account = data;
    struct server *server = account->server;
    const struct config *config = dispatch_config(jobs_dispatch(server->jobs));
    double now = clock_seconds(CLOCK_MONOTONIC);

    struct connection *connection;

    LIST_FOREACH(connection, &account->connections, link)
        if (is_new && connection->is_vetted && !connection->caller.admin)
            connection_close(connection, NULL);
    if (account->review.done)
        return;
    if (account->uid != geteuid() &&
        ((is_new && config_names_users(config)) ||
         (config->lacks_names && now > server->names_sought_at + NAMES_INTERVAL))) {
        server->names_sought_at = now;
        account->review = (struct reconfiguration){DEFAULT_POOL, .done = reviewed};
        server->setup.reconfigure(server->setup.data, &account->review);
    } else {
        let_in(account);
    }
}

static void welcome(struct server *server, int fd)
{
    struct caller caller = {0};
    pid_t pid = 0;
    AUTO_REFUSAL struct refusal refusal = {0};

    server->accept_failed = false;
    if (identify(fd, &caller, &pid) == 0 && admit(server, &caller, &refusal)) {
        struct account_usage *account = find_account(server, caller.uid);
        struct connection *connection = connection_open(server, account, fd, &caller);
        connection->pid = pid;
        connection->is_vetted =
            admission_vet(jobs_admission(server->jobs), &caller, vetted, account);
        LIST_INSERT_HEAD(&account->connections, connection, link);
        account->connection_count++;
        server->connection_count++;
        return;
    }
    if (refusal.error) {
        AUTO_BUFFER struct buffer line = {0};
        refusal_print(&line, &refusal, NULL);
        send(fd, line.data, line.size, 0);
    }
    free(caller.groups);
    close(fd);
}

static void on_clients(evutil_socket_t listener, short what UNUSED, void *data)
{
    struct server *server = data;
    int fd = 0;

    for (int i = 0; i < ACCEPTS_PER_TURN &&
                    (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;
         i++)
        welcome(server, fd);
    if (fd >= 0 || errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
        return;

    /* The client stays in the backlog, so listening on would spin. The tick tries again. */
    if (!server->accept_failed)
        log_error("cannot accept a connection, and will keep trying: %s", strerror(errno));
    server->accept_failed = true;
    event_del(server->listener);
}

void server_tick(struct server *server)
{
    if (server->accept_failed && !server->frozen)
        event_add(server->listener, NULL);
}

void server_freeze(struct server *server)
{
    server->frozen = true;
    event_del(server->listener);
}

static void on_hangups(evutil_socket_t fd, short what UNUSED, void *data UNUSED)
{
    struct epoll_event events[64];
    int count = epoll_wait(fd, events, ARRAY_SIZE(events), 0);
    for (int i = 0; i < count; i++)
        connection_hang_up(events[i].data.ptr);
}

int server_start(const struct server_setup *setup, struct server **result)
{
    struct server *server = *result = xcalloc(1, sizeof(*server));
    struct event_base *base = loop_base(setup->context->loop);
    server->setup = *setup;
    server->loop = setup->context->loop;
    server->store = setup->context->store;
    server->jobs = setup->jobs;

    events_observe(server);

    server->hangups = epoll_create1(EPOLL_CLOEXEC);
    if (server->hangups < 0)
        return -errno;
    server->hangup_event = event_new(base, server->hangups, EV_READ | EV_PERSIST, on_hangups, NULL);
    server->listener = event_new(base, setup->listener, EV_READ | EV_PERSIST, on_clients, server);
    return event_add(server->listener, NULL) < 0 || event_add(server->hangup_event, NULL) < 0
               ? -errno
               : 0;
}

static bool is_being_answered(const struct request *request)
{
    return request && request->started && !request->parked;
}

bool server_is_flushed(const struct server *server)
{
    const struct account_usage *account;
    const struct connection *c;
    LIST_FOREACH(account, &server->accounts, link)
        LIST_FOREACH(c, &account->connections, link)
            if (c->fd >= 0 &&
                (evbuffer_get_length(c->output) > 0 || c->reads_underway > 0 ||
                 !TAILQ_EMPTY(&c->underway) || is_being_answered(TAILQ_FIRST(&c->queued))))
                return false;
    return true;
}
