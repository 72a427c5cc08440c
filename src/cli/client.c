#include "cli/client.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json_out.h"
#include "base/paths.h"
#include "base/units.h"
#include "cli/autostart.h"
#include "cli/flags.h"
#include "cli/record.h"

#define RECONNECT_NOTICE 3.0
#define RECONNECT_PAUSE 0.02
#define READ_SIZE (64 * KIB)

static bool connect_to(struct client *client, const char *path)
{
    explain(&client->path, 0, "%s", path);
    client->fd = socket_connect(path, 0);
    return client->fd >= 0;
}

static const char *named_socket(const struct invocation *invocation)
{
    const char *named =
        invocation->options.socket ? invocation->options.socket : getenv("TPOOL_SOCKET");
    return named && *named ? named : NULL;
}

bool client_try_open(struct client *client, const struct invocation *invocation)
{
    const char *named = named_socket(invocation);
    *client = (struct client){.invocation = invocation, .signals = -1};
    if (named)
        return connect_to(client, named);

    AUTO_FREE char *state = default_state_dir();
    AUTO_FREE char *own = default_socket_path(state);
    AUTO_BUFFER struct buffer others = {0};
    if (connect_to(client, own))
        return true;
    other_socket_paths(&others);
    FOR_EACH_STRING(path, &others)
        if (connect_to(client, path))
            return true;
    return false;
}

/* A job that outlives a restart of its daemon may submit another meanwhile. */
static bool await_own_daemon(struct client *client)
{
    double until = clock_seconds(CLOCK_MONOTONIC) + RECONNECT_PATIENCE;
    const char *socket = getenv("TPOOL_SOCKET");

    if (!getenv("TPOOL_JOB_ID") || !socket || strcmp(socket, client->path) != 0)
        return false;
    while ((client->fd == -ENOENT || client->fd == -ECONNREFUSED) &&
           clock_seconds(CLOCK_MONOTONIC) < until) {
        poll(NULL, 0, (int)(RECONNECT_PAUSE * 1000));
        client->fd = socket_connect(client->path, 0);
    }
    return client->fd >= 0;
}

struct client client_open(const struct invocation *invocation)
{
    struct client client;
    if (client_try_open(&client, invocation) ||
        (invocation->command->starts_daemon && await_own_daemon(&client)))
        return client;
    AUTO_FREE char *started = named_socket(invocation) ? NULL : autostart(invocation);
    if (started && connect_to(&client, started))
        return client;
    say("cannot reach a daemon at %s: %s", client.path, strerror(-client.fd));
    if (client.fd == -EACCES)
        fail(invocation, EXIT_NO_DAEMON,
             "join the socket's group (usually tpool), or start your "
             "own daemon with: systemctl --user start tpoold");
    if (named_socket(invocation))
        fail(
            invocation, EXIT_NO_DAEMON,
            "%s names that socket: start the daemon whose config has it, or leave that out to use the one that systemctl starts",
            invocation->options.socket ? "--socket" : "TPOOL_SOCKET");
    fail(invocation, EXIT_NO_DAEMON,
         "start one with: systemctl %sstart tpoold (or without systemd: tpool socket)",
         geteuid() == 0 ? "" : "--user ");
}

struct client client_beside(const struct client *other)
{
    struct client client = {.invocation = other->invocation, .signals = -1};
    client.store_id = other->store_id ? xstrdup(other->store_id) : NULL;
    if (connect_to(&client, other->path))
        client_greet(&client);
    else
        client_reconnect(&client);
    return client;
}

void client_close(struct client *client)
{
    close_fd(&client->fd);
    close_fd(&client->signals);
    descriptors_close(&client->files);
    buffer_free(&client->input);
    buffer_free(&client->output);
    free(TAKE(client->path));
    free(TAKE(client->store_id));
}

void client_greet(struct client *client)
{
    json_open_object(&client->output, NULL);
    json_put_text(&client->output, "op", "hello");
    if (!client->invocation->options.json)
        json_put_bool(&client->output, "descriptors", true);
    json_end_line(&client->output);
    client->greeting = true;
}

static void catch_signals(struct client *client, const int *numbers)
{
    sigset_t set;
    for (sigemptyset(&set); *numbers; numbers++)
        sigaddset(&set, *numbers);
    client->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    sigaddset(&set, SIGPIPE);
    if (client->signals >= 0)
        sigprocmask(SIG_BLOCK, &set, NULL);
}

void client_catch_signals(struct client *client)
{
    catch_signals(client, (const int[]){SIGINT, SIGTERM, 0});
}

void client_catch_endings(struct client *client)
{
    catch_signals(client, (const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0});
}

void client_catch_terminal_signals(struct client *client)
{
    catch_signals(client, (const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, 0});
}

bool client_take_signal(struct client *client)
{
    struct signalfd_siginfo signal;
    if (read(client->signals, &signal, sizeof(signal)) <= 0)
        return false;
    client->resized |= signal.ssi_signo == SIGWINCH;
    if (signal.ssi_signo == SIGWINCH)
        return false;
    client->signal = (int)signal.ssi_signo;
    client->signal_count++;
    return true;
}

int64_t client_own_job(const struct client *client)
{
    const char *id = getenv("TPOOL_JOB_ID");
    const char *socket = getenv("TPOOL_SOCKET");
    int64_t number = 0;
    if (id && socket && is_same_file(socket, client->path))
        parse_integer(id, 1, INT64_MAX, &number);
    return number;
}

void client_send(struct client *client, const json_t *request)
{
    json_print(&client->output, request);
    buffer_add_text(&client->output, "\n");
}

static json_t *next_line(struct client *client)
{
    struct buffer *input = &client->input;
    const char *text = buffer_text(input);
    const char *newline = memchr(text + client->scanned, '\n', input->size - client->scanned);
    AUTO_CLOSE int used UNUSED = client->file_in_use ? descriptors_take(&client->files) : -1;

    client->file_in_use = false;
    if (!newline) {
        buffer_drop(input, client->consumed);
        client->consumed = 0;
        client->scanned = input->size;
        return NULL;
    }
    json_error_t error;
    const char *line = text + client->consumed;
    json_t *json = json_loadb(line, (size_t)(newline - line), JSON_ALLOW_NUL, &error);
    if (!json)
        fail(client->invocation, EXIT_REFUSED, "cannot read what the daemon sent: %s", error.text);
    client->consumed = client->scanned = (size_t)(newline - text) + 1;
    client->file_in_use = json_get(json, "size") && json_get(json, "event");
    if (client->file_in_use && client->files.count == 0)
        fail(client->invocation, EXIT_REFUSED,
             "cannot receive a job's output file: too many files are open");
    return json;
}

static void exit_if_refused(const struct client *client, const json_t *reply)
{
    if (!json_is_false(json_object_get(reply, "ok")))
        return;
    const char *message = json_get_text(reply, "message");
    for (const char *end; reply_has_error(reply, "bad_config") && (end = strchr(message, '\n'));
         message = end + 1)
        say("%.*s", (int)(end - message), message);
    fail(client->invocation, reply_has_error(reply, "queue_full") ? EXIT_QUEUE_FULL : EXIT_REFUSED,
         "%s", message);
}

json_t *client_next(struct client *client)
{
    AUTO_JSON json_t *line = next_line(client);
    if (!line || !client->greeting)
        return TAKE(line);

    const char *store_id = json_get_text(line, "store_id");
    client->greeting = false;
    exit_if_refused(client, line);
    if (client->store_id && strcmp(client->store_id, store_id) != 0)
        fail(client->invocation, EXIT_REFUSED,
             "the daemon came back with another store, in which the old ids mean nothing");
    explain(&client->store_id, 0, "%s", store_id);
    return next_line(client);
}

/* A daemon that has closed may have said why first, so only reading declares it lost. */
static void flush(struct client *client)
{
    ssize_t n = client->output.size == 0 ? 0
                                         : send(client->fd, client->output.data,
                                                client->output.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (n >= 0)
        buffer_drop(&client->output, (size_t)n);
    else if (errno != EAGAIN && errno != EINTR)
        buffer_resize(&client->output, 0);
}

static void receive(struct client *client)
{
    struct buffer *input = &client->input;
    ssize_t n = descriptors_receive(&client->files, client->fd, buffer_reserve(input, READ_SIZE),
                                    READ_SIZE);

    buffer_resize(input, input->size + (size_t)MAX(n, 0));
    client->lost = n <= 0;
}

bool client_wait(struct client *client, int other, double until)
{
    flush(client);
    struct pollfd fds[] = {
        {.fd = client->fd, .events = client->output.size ? POLLIN | POLLOUT : POLLIN},
        {.fd = client->signals, .events = POLLIN},
        {.fd = other, .events = POLLIN},
    };
    poll(fds, ARRAY_SIZE(fds), poll_timeout(until));

    if (fds[1].revents)
        client_take_signal(client);
    if (fds[0].revents & ~POLLOUT)
        receive(client);
    return fds[2].revents;
}

json_t *client_receive(struct client *client)
{
    json_t *line;
    while (!(line = client_next(client)) && !client->lost)
        client_wait(client, -1, INFINITY);
    return line;
}

json_t *client_receive_with(struct client *client, struct buffer *bytes)
{
    AUTO_JSON json_t *reply = client_receive(client);
    size_t size = (size_t)json_get_integer(reply, "size");

    while (client->input.size - client->consumed < size && !client->lost)
        client_wait(client, -1, INFINITY);
    if (client->input.size - client->consumed < size)
        return NULL;
    buffer_add(bytes, buffer_text(&client->input) + client->consumed, size);
    client->scanned = client->consumed += size;
    return TAKE(reply);
}

bool client_try_reconnect(struct client *client)
{
    close_fd(&client->fd);
    buffer_free(&client->input);
    buffer_free(&client->output);
    client->consumed = client->scanned = 0;
    descriptors_close(&client->files);
    client->file_in_use = false;
    client->fd = socket_connect(client->path, 0);
    client->lost = client->fd < 0;
    return !client->lost;
}

void client_reconnect(struct client *client)
{
    double start = clock_seconds(CLOCK_MONOTONIC);
    bool told = false;
    int signals = client->signal_count;

    close_fd(&client->fd);
    do {
        double waited = clock_seconds(CLOCK_MONOTONIC) - start;
        if (waited > RECONNECT_PATIENCE || client->signal_count > signals)
            fail(client->invocation, EXIT_NO_DAEMON,
                 "the daemon at %s has not come back; jobs that it accepted are kept",
                 client->path);
        if (waited > RECONNECT_NOTICE && !told && isatty(STDERR_FILENO))
            say("waiting for the daemon at %s to come back", client->path);
        told = waited > RECONNECT_NOTICE;
        client_wait(client, -1, start + waited + RECONNECT_PAUSE + waited / 50);
    } while (!client_try_reconnect(client));
    client_greet(client);
}

json_t *client_try_call(struct client *client, json_t *request)
{
    client_send(client, request);
    json_decref(request);
    return client_receive(client);
}

json_t *client_call(struct client *client, const char *op, json_t *request, unsigned flags)
{
    AUTO_JSON json_t *whole = request ? json_incref(request) : json_object();
    json_object_set_new(whole, "op", json_string(op));
    for (;; client_reconnect(client)) {
        client_send(client, whole);
        json_t *reply = client_receive(client);
        if (reply && !(flags & CALL_MAY_FAIL))
            client_check(client, reply);
        if (reply)
            return reply;
        if (flags & CALL_ONCE)
            fail(client->invocation, EXIT_NO_DAEMON,
                 "the daemon went away before it answered, so this may or may not have been done");
    }
}

json_t *client_ask(struct client *client, const char *op, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_JSON json_t *request = json_vpack_ex(NULL, 0, format, arguments);
    va_end(arguments);
    return client_call(client, op, request, 0);
}

bool reply_has_error(const json_t *reply, const char *code)
{
    return strcmp(json_get_text(reply, "error"), code) == 0;
}

/* The daemon denies that another user's job exists, even where `list` shows that job. */
static void check_owner(const struct client *client, int64_t id)
{
    AUTO_CLIENT struct client second = {client->invocation, xstrdup(client->path), .fd = -1,
                                        .signals = -1};
    client_try_reconnect(&second);
    AUTO_JSON json_t *reply = client_try_call(
        &second, json_pack("{sssIsb}", "op", "show", "id", (json_int_t)id, "shared", true));
    if (json_get_bool(json_get(reply, "job"), "shared"))
        fail(client->invocation, EXIT_REFUSED,
             "job %" PRId64 " belongs to %s, so you can only look at it, with list and show", id,
             json_get_text(json_get(reply, "job"), "user"));
}

void client_check(const struct client *client, const json_t *reply)
{
    if (json_get(reply, "unknown_id"))
        check_owner(client, json_get_integer(reply, "unknown_id"));
    exit_if_refused(client, reply);
}

json_t *pages_next(struct pages *pages)
{
    while (pages->next == json_array_size(json_get(pages->page, "jobs"))) {
        json_decref(TAKE(pages->page));
        pages->next = 0;
        if (!pages->more)
            return NULL;
        pages->page = client_call(pages->client, "list", pages->request, 0);
        pages->more = json_get_bool(pages->page, "more");
    }
    json_t *job = json_array_get(json_get(pages->page, "jobs"), pages->next++);
    json_object_set(pages->request, "after_id", json_get(job, "id"));
    return job;
}

json_t *status_pool(const json_t *status, const char *name)
{
    size_t i;
    json_t *pool;
    json_array_foreach(json_get(status, "pools"), i, pool)
        if (strcasecmp(json_get_text(pool, "name"), name ? name : "default") == 0)
            return pool;
    return NULL;
}
