/* What is sent to a client, what its connection costs, and closing it. */
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/ulimits.h"
#include "server/internal.h"

#define USER_BYTES_MAX (128 * MIB)
#define ADMIN_BYTES_MAX (512 * MIB)
/* A client may send many requests before it reads a reply. Each connection may leave the first of
 * these unread; and the second, for as long as all of its user's together leave less than the
 * third. */
#define UNREAD_MIN (256 * KIB)
#define UNREAD_MAX (8 * MIB)
#define USER_UNREAD_MAX (24 * MIB)

void refusal_print(struct buffer *out, const struct refusal *refusal, const json_t *tag)
{
    json_open_object(out, NULL);
    json_put_bool(out, "ok", false);
    json_put_word(out, "error", error_names[refusal->error]);
    json_put_text(out, "message", refusal->message);
    if (refusal->unknown_job)
        json_put_integer(out, "unknown_id", refusal->unknown_job);
    if (tag)
        json_put(out, "tag", tag);
    json_end_line(out);
}

void connection_wake(struct connection *c)
{
    if (!c->yielded)
        deferred_soon(c->step);
}

void connection_send(struct connection *c, const struct buffer *lines)
{
    c->bytes_queued += lines->size;
    if (!c->hung_up && lines->size > 0)
        evbuffer_add(c->output, lines->data, lines->size);
    connection_wake(c);
}

void connection_send_job(struct connection *c, const char *record, bool output_kept)
{
    AUTO_BUFFER struct buffer line = {0};

    json_open_object(&line, NULL);
    json_put_word(&line, "event", "job");
    json_put_stored(&line, "job", record);
    if (output_kept)
        json_put_bool(&line, "output_kept", true);
    json_end_line(&line);
    connection_send(c, &line);
}

void connection_send_progress(struct connection *c, int64_t id, const char *progress)
{
    AUTO_BUFFER struct buffer line = {0};

    if (evbuffer_get_length(c->output) > UNREAD_MIN)
        return;
    json_open_object(&line, NULL);
    json_put_word(&line, "event", "progress");
    json_put_integer(&line, "id", id);
    json_put_stored(&line, "progress", progress);
    json_end_line(&line);
    connection_send(c, &line);
}

void connection_watch_hangup(struct connection *c, bool watch)
{
    /* With no events asked for, epoll reports only a full close, and not a half one. */
    if (watch != c->hangup_watched)
        epoll_ctl(c->server->hangups, watch ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, c->fd,
                  &(struct epoll_event){.data.ptr = c});
    c->hangup_watched = watch;
}

/* What the client sent before it went still takes effect, up to the first thing that waits. */
void connection_hang_up(struct connection *c)
{
    c->hung_up = true;
    connection_watch_hangup(c, false);
    evbuffer_drain(c->output, evbuffer_get_length(c->output));
    connection_wake(c);
}

void connection_close(struct connection *c, const struct refusal *refusal)
{
    if (c->fd < 0)
        return;
    if (refusal && evbuffer_get_length(c->output) == 0) {
        AUTO_BUFFER struct buffer line = {0};
        refusal_print(&line, refusal, NULL);
        send(c->fd, line.data, line.size, 0);
    }
    connection_hang_up(c);
    evbuffer_drain(c->input, evbuffer_get_length(c->input));
    descriptors_close(&c->passing);
    event_del(c->readable);
    event_del(c->writable);
    close_fd(&c->fd);
}

int64_t connection_within(struct connection *c)
{
    if (c->pid > 0 && !c->knows_within)
        c->within = dispatch_job_of_process(jobs_dispatch(c->server->jobs), c->pid);
    c->knows_within = true;
    return c->within;
}

/* The kernel is asked, and not the client, so a job cannot get more than its submitter has. */
const struct spec *connection_process(struct connection *c)
{
    AUTO_FREE char *ulimits = c->knows_process ? NULL : ulimits_of_process(c->pid, c->caller.uid);

    if (ulimits) {
        spec_set_text(&c->process, FIELD_ULIMITS, ulimits);
        c->caller.ulimit_out_of_reach = ulimits_out_of_reach(ulimits);
    }
    c->knows_process = true;
    return &c->process;
}

bool connection_is_behind(const struct connection *c)
{
    return evbuffer_get_length(c->output) >=
           (c->account->unread < USER_UNREAD_MAX ? UNREAD_MAX : UNREAD_MIN);
}

static void charge_unread(struct connection *c)
{
    struct account_usage *account = c->account;
    bool was_full = account->unread >= USER_UNREAD_MAX;
    struct connection *other;

    account->unread += evbuffer_get_length(c->output) - c->charged_unread;
    c->charged_unread = evbuffer_get_length(c->output);
    if (was_full && account->unread < USER_UNREAD_MAX)
        LIST_FOREACH(other, &account->connections, link)
            if (other->charged_unread >= UNREAD_MIN)
                connection_wake(other);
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
    charge_unread(connection);
    if (account->bytes <= limit)
        return;

    struct connection *largest = connection, *other;
    LIST_FOREACH(other, &account->connections, link)
        if (other->charged > largest->charged)
            largest = other;
    AUTO_REFUSAL struct refusal refusal = {0};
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
    admission_submitter_gone(jobs_admission(connection->server->jobs), connection);
    connection->account->connection_count--;
    connection->server->connection_count--;
    LIST_REMOVE(connection, link);
}
