/*
 * One client: lines in, requests in order, lines out. Whatever happens to a connection only wakes
 * it; all the work, and its freeing, is done in step().
 */
#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "server/follow.h"
#include "server/internal.h"
#include "server/ops/ops.h"

#define READ_SIZE (64 * KIB)
/* No more lines are taken while so many requests are unanswered. */
#define REQUESTS_MAX 1024
#define REQUEST_BYTES_MAX (8 * MIB)
/* After so much, other clients have their turn. */
#define LINES_PER_TURN 64
#define BYTES_PER_TURN (64 * KIB)

/* What Jansson needs for a value, at the most. */
#define BYTES_PER_VALUE 256

static struct request *request_parse(struct connection *connection, const char *line, size_t size)
{
    size_t bom = text_bom_size(line, size);
    line += bom;
    size -= bom;
    while (size > 0 && line[size - 1] && strchr(" \t\r\n", line[size - 1]) &&
           (size <= JSON_LINE_MAX + 1 || strchr("\r\n", line[size - 1])))
        size--;
    if (size == 0)
        return NULL;

    struct request *request = xcalloc(1, sizeof(*request));
    AUTO_FREE char *why = NULL;
    int64_t missing = 0;
    request->connection = connection;
    request->bytes = KIB;

    int r = json_parse(line, size, &request->json, &why);
    if (r < 0)
        refuse(&request->refusal, r == -E2BIG ? ERROR_TOO_LARGE : ERROR_BAD_REQUEST, "%s", why);
    else
        request->bytes += 2 * size + BYTES_PER_VALUE * json_count_values(line, size);
    connection->request_count++;
    connection->request_bytes += request->bytes;

    json_to_whole(json_get(request->json, "stdin_size"), &missing);
    request->missing = (size_t)MAX(missing, 0);
    request->tag = json_incref(json_object_get(request->json, "tag"));
    if (r == 0 && op_identify(request) && request->op->start == op_submit) {
        submit_prepare(request);
        json_decref(TAKE(request->json));
    }
    return request;
}

static void request_start(struct request *request)
{
    request->started = true;
    if (request->refusal.error)
        request_refuse(request, &request->refusal);
    else
        request->op->start(request);
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *data)
{
    struct connection *c = data;
    char chunk[READ_SIZE];
    ssize_t n = read(fd, chunk, sizeof(chunk));
    if (n > 0)
        evbuffer_add(c->input, chunk, (size_t)n);
    else if (n == 0 || (errno != EAGAIN && errno != EINTR))
        c->input_ended = true;
    connection_wake(c);
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
    connection_wake(data);
}

/* The size of the next line with its newline, or 0 if it has not all come. */
static size_t next_line(struct connection *c)
{
    size_t available = evbuffer_get_length(c->input);
    struct evbuffer_ptr from;
    if (c->scanned < available &&
        evbuffer_ptr_set(c->input, &from, c->scanned, EVBUFFER_PTR_SET) == 0) {
        ev_ssize_t newline = evbuffer_search_eol(c->input, &from, NULL, EVBUFFER_EOL_LF).pos;
        c->scanned = newline < 0 ? available : (size_t)newline;
        if (newline >= 0)
            return (size_t)newline + 1;
    }
    /* A line that is too long is refused without waiting for its end. */
    return c->input_ended || c->skipping || available > JSON_LINE_MAX + 1 ? available : 0;
}

static void take_line(struct connection *c, size_t size)
{
    const char *line = (const char *)evbuffer_pullup(c->input, (ev_ssize_t)size);
    struct request *request = c->skipping ? NULL : request_parse(c, line, size);
    if (request)
        TAILQ_INSERT_TAIL(&c->queued, request, link);
    c->incomplete = request && request->missing > 0 ? request : NULL;
    c->skipping = line[size - 1] != '\n';
    c->scanned = 0;
    evbuffer_drain(c->input, size);
}

/* The input of a request that is refused is read and dropped. */
static void take_input(struct connection *c)
{
    struct request *request = c->incomplete;
    size_t size = MIN(evbuffer_get_length(c->input), request->missing),
           kept = request->refusal.error ? 0 : size;

    evbuffer_copyout(c->input, buffer_reserve(&request->input, kept), kept);
    buffer_resize(&request->input, request->input.size + kept);
    evbuffer_drain(c->input, size);
    request->bytes += kept;
    c->request_bytes += kept;
    request->missing -= size;
    if (request->missing > 0 && c->input_ended) {
        refuse(&request->refusal, ERROR_BAD_REQUEST,
               "the input ended before \"stdin_size\" bytes had come");
        request->missing = 0;
    }
    if (request->missing == 0)
        c->incomplete = NULL;
}

/* Only submissions are read ahead: any other request may change what the next line means. */
static bool wants_line(const struct connection *c)
{
    const struct request *last = TAILQ_LAST(&c->queued, requests);
    return !c->incomplete && (!last || op_is_pipelined(last->op)) &&
           c->request_count < REQUESTS_MAX && c->request_bytes < REQUEST_BYTES_MAX &&
           !connection_is_behind(c);
}

static void start_requests(struct connection *c)
{
    if (c->incomplete)
        take_input(c);
    for (struct request *first;
         (first = TAILQ_FIRST(&c->queued)) && !first->started && !first->missing;) {
        if (!op_is_pipelined(first->op) && !TAILQ_EMPTY(&c->underway))
            return;
        request_start(first);
    }
}

/* Tells whether it stopped only to give others their turn. */
static bool serve(struct connection *c)
{
    size_t lines = 0, bytes = 0, size;
    for (start_requests(c); wants_line(c) && (size = next_line(c)) > 0; start_requests(c)) {
        if (++lines > LINES_PER_TURN || bytes > BYTES_PER_TURN)
            return true;
        take_line(c, size);
        bytes += size;
    }
    return false;
}

static void write_output(struct connection *c)
{
    ssize_t sent = 0;

    if (c->passing.count > 0 && evbuffer_get_length(c->output) > 0 &&
        (sent = descriptors_send(&c->passing, c->fd, evbuffer_pullup(c->output, 1), 1)) > 0)
        evbuffer_drain(c->output, 1);
    if (sent >= 0 && evbuffer_get_length(c->output) > 0)
        sent = evbuffer_write(c->output, c->fd);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        connection_hang_up(c);
}

static void free_requests(struct requests *requests, const struct request *kept)
{
    struct request *request, *next;
    TAILQ_FOREACH_SAFE(request, requests, link, next)
        if (request != kept) {
            TAILQ_REMOVE(requests, request, link);
            request_free(request);
        }
}

static bool has_ended(const struct connection *c)
{
    const struct request *first = TAILQ_FIRST(&c->queued);
    if (c->hung_up && first && first->parked)
        return true;
    return c->input_ended && evbuffer_get_length(c->input) == 0 && !first &&
           TAILQ_EMPTY(&c->underway) && evbuffer_get_length(c->output) == 0 &&
           LIST_EMPTY(&c->followers) && !c->subscribed;
}

static void set_event(struct connection *c, struct event *event, bool wanted)
{
    if (!wanted)
        event_del(event);
    else if (event_add(event, NULL) < 0)
        connection_close(c, NULL);
}

static void choose_events(struct connection *c)
{
    bool reading = !c->input_ended && !c->server->frozen &&
                   (evbuffer_get_length(c->input) < READ_SIZE || (wants_line(c) && !c->yielded));
    connection_watch_hangup(c, !reading && !c->hung_up);
    set_event(c, c->readable, reading);
    set_event(c, c->writable, evbuffer_get_length(c->output) > 0);
}

/* A request that another thread is working on keeps the connection until it comes back. */
static void dismantle(struct connection *c)
{
    const struct request *first = TAILQ_FIRST(&c->queued);
    c->incomplete = NULL;
    free_requests(&c->queued, first && first->started && !first->parked ? first : NULL);
    if (!TAILQ_EMPTY(&c->queued) || !TAILQ_EMPTY(&c->underway) || c->reads_underway > 0)
        return;
    server_forget(c);
    spec_free(&c->defaults);
    spec_free(&c->process);
    deferred_free(c->step);
    event_free(c->readable);
    event_free(c->writable);
    evbuffer_free(c->input);
    evbuffer_free(c->output);
    free(c->caller.groups);
    free(c);
}

static void step(void *data)
{
    struct connection *c = data;
    c->yielded = false;
    if (c->fd >= 0) {
        write_output(c);
        free_requests(&c->spent, NULL);
        c->yielded = !c->server->frozen && c->is_vetted && serve(c);
        write_output(c);
        followers_pump(c);
    }
    if (c->fd >= 0 && has_ended(c))
        connection_close(c, NULL);
    if (c->fd >= 0)
        choose_events(c);
    server_charge(c);
    if (c->hung_up) {
        events_unsubscribe(c);
        followers_drop(c);
    }
    free_requests(&c->spent, NULL);

    /* A wake-up that came during this turn would jump the queue. */
    if (c->yielded) {
        deferred_cancel(c->step);
        deferred_after(c->step, 0);
    } else if (c->fd < 0) {
        dismantle(c);
    }
}

struct connection *connection_open(struct server *server, struct account_usage *account, int fd,
                                   const struct caller *caller)
{
    struct event_base *base = loop_base(server->loop);
    struct connection *c = xmalloc(sizeof(*c));
    *c = (struct connection){
        .server = server,
        .account = account,
        .caller = *caller,
        .step = deferred_new(server->loop, step, c),
        .fd = fd,
        .readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, c),
        .writable = event_new(base, fd, EV_WRITE | EV_PERSIST, on_writable, c),
        .input = evbuffer_new(),
        .output = evbuffer_new(),
        .queued = TAILQ_HEAD_INITIALIZER(c->queued),
        .underway = TAILQ_HEAD_INITIALIZER(c->underway),
        .spent = TAILQ_HEAD_INITIALIZER(c->spent),
        .ready_followers = TAILQ_HEAD_INITIALIZER(c->ready_followers),
        .unsent_followers = TAILQ_HEAD_INITIALIZER(c->unsent_followers),
        .keeping_followers = TAILQ_HEAD_INITIALIZER(c->keeping_followers),
    };
    /* The first request is usually there already. */
    on_readable(fd, EV_READ, c);
    return c;
}
