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
#define USER_BYTES_MAX (128 * MIB)
#define ADMIN_BYTES_MAX (512 * MIB)

static struct account_usage *find_account(struct server *server, uid_t uid)
{
    struct account_usage *account;
    LIST_FOREACH(account, &server->accounts, link)
        if (account->uid == uid)
            return account;
    account = xcalloc(1, sizeof(*account));
    account->uid = uid;
    LIST_INSERT_HEAD(&server->accounts, account, link);
    return account;
}

void server_charge(struct connection *connection)
{
    struct account_usage *account = connection->account;
    size_t limit = connection->caller.admin ? ADMIN_BYTES_MAX : USER_BYTES_MAX;
    size_t bytes = 0;
    if (connection->fd >= 0)
        bytes = evbuffer_get_length(connection->input) + evbuffer_get_length(connection->output) +
                connection->request_bytes + connection->held_bytes;
    account->bytes += bytes - connection->charged;
    connection->charged = bytes;
    if (account->bytes <= limit)
        return;

    struct connection *largest = connection, *other;
    LIST_FOREACH(other, &account->connections, link)
        if (other->charged > largest->charged)
            largest = other;
    __attribute__((cleanup(refusal_clear))) struct refusal refusal = {0};
    refuse(&refusal, ERROR_QUOTA, "your connections hold more than %zu MiB of the daemon's memory",
           limit / MIB);
    log_warning("closing a connection of user %u, who holds too much memory", account->uid);
    account->bytes -= largest->charged;
    largest->charged = 0;
    connection_close(largest, &refusal);
}

void server_forget(struct connection *connection)
{
    connection->account->bytes -= connection->charged;
    connection->account->connection_count--;
    connection->server->connection_count--;
    LIST_REMOVE(connection, link);
}

static int identify(int fd, struct caller *caller)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -errno;
    *caller = (struct caller){.uid = peer.uid, .gid = peer.gid, .admin = peer.uid == geteuid()};

    size = 0;
    if (caller->admin || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0)
        return 0;
    caller->groups = xmalloc(size);
    caller->group_count = size / sizeof(gid_t);
    return getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, caller->groups, &size) < 0 ? -errno : 0;
}

static bool admit(struct server *server, const struct caller *caller, struct refusal *refusal)
{
    size_t total = server->setup.fd_limit / 2;
    size_t share = MIN(USER_CONNECTIONS_MAX, total / 4);

    if (!caller->admin && geteuid() != 0)
        return refuse(refusal, ERROR_DENIED, "this daemon serves only the user who runs it");
    if (server->connection_count + (caller->admin ? 0 : ADMIN_RESERVE) >= total)
        return refuse(refusal, ERROR_QUOTA, "the daemon has no room for another connection");
    if (!caller->admin && find_account(server, caller->uid)->connection_count >= share)
        return refuse(refusal, ERROR_QUOTA, "you already have %zu connections", share);
    return true;
}

static void on_accept(struct evconnlistener *listener UNUSED, evutil_socket_t fd,
                      struct sockaddr *address UNUSED, int size UNUSED, void *data)
{
    struct server *server = data;
    struct caller caller = {0};
    __attribute__((cleanup(refusal_clear))) struct refusal refusal = {0};

    server->accept_failed = false;
    if (identify(fd, &caller) == 0 && admit(server, &caller, &refusal)) {
        struct account_usage *account = find_account(server, caller.uid);
        struct connection *connection = connection_open(server, account, fd, &caller);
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

/* The client stays in the backlog, so listening on would spin. The tick tries again. */
static void on_accept_error(struct evconnlistener *listener, void *data)
{
    struct server *server = data;
    if (!server->accept_failed)
        log_error("cannot accept a connection, and will keep trying: %s", strerror(errno));
    server->accept_failed = true;
    evconnlistener_disable(listener);
}

void server_tick(struct server *server)
{
    if (server->accept_failed && !server->frozen)
        evconnlistener_enable(server->listener);
}

void server_freeze(struct server *server)
{
    server->frozen = true;
    evconnlistener_disable(server->listener);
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
    server->latest_config = config_ref(setup->config);
    events_observe(server);

    server->hangups = epoll_create1(EPOLL_CLOEXEC);
    if (server->hangups < 0)
        return -errno;
    server->hangup_event = event_new(base, server->hangups, EV_READ | EV_PERSIST, on_hangups, NULL);
    server->listener =
        evconnlistener_new(base, on_accept, server, LEV_OPT_CLOSE_ON_EXEC, 0, setup->listener);
    if (!server->listener || event_add(server->hangup_event, NULL) < 0)
        return -errno;
    evconnlistener_set_error_cb(server->listener, on_accept_error);
    return 0;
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
