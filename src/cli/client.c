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
        wants(invocation, "socket") ? flag_text(invocation, "socket") : getenv("TPOOL_SOCKET");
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
    other_socket_paths(state, &others);
    FOR_EACH_STRING(path, &others)
        if (connect_to(client, path))
            return true;
    return false;
}

struct client client_open(const struct invocation *invocation)
{
    struct client client;
    if (client_try_open(&client, invocation))
        return client;
    AUTO_FREE char *started = invocation->command->starts_daemon && !named_socket(invocation)
                                  ? autostart(invocation)
                                  : NULL;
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
            wants(invocation, "socket") ? "--socket" : "TPOOL_SOCKET");
    fail(invocation, EXIT_NO_DAEMON,
         "start one with: systemctl %sstart tpoold (or without systemd: tpoold --detach)",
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
    if (!wants(client->invocation, "json"))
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
static void check_owner(const struct client *client, const char *message)
{
    static const char start[] = "there is no job ";
    int64_t id;

    if (strncmp(message, start, strlen(start)) != 0 ||
        parse_integer(message + strlen(start), 1, INT64_MAX, &id) < 0)
        return;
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
    if (reply_has_error(reply, "not_found"))
        check_owner(client, json_get_text(reply, "message"));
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

json_t *client_pool_status(struct client *client, const char *name)
{
    AUTO_JSON json_t *status = client_call(client, "status", NULL, 0);
    return json_incref(status_pool(status, name));
}

void client_expect_complete(const struct client *client, const char *label, const json_t *reply)
{
    if (tell_of_incomplete(label, reply))
        fail(client->invocation, EXIT_REFUSED, "no job can wait for that label until then");
}

static void add_labelled(struct client *client, json_t *label, const char *field, int64_t except,
                         json_t *ids)
{
    AUTO_JSON json_t *request = json_pack("{sOsbsbso*}", "label", label, "all", true, "ids_only",
                                          true, "except", except ? json_integer(except) : NULL);
    size_t before = json_array_size(ids);

    for (bool more = true; more;) {
        AUTO_JSON json_t *reply = client_call(client, "list", request, 0);
        client_expect_complete(client, json_string_value(label), reply);
        if (!json_get(request, "after_id"))
            json_array_extend(ids, json_get(reply, "expired_ids"));
        json_array_extend(ids, json_get(reply, "ids"));
        json_object_set(request, "after_id", json_array_get(ids, json_array_size(ids) - 1));
        more = json_get_bool(reply, "more");
        if (json_array_size(ids) > JSON_VALUES_MAX - 10000)
            fail(client->invocation, EXIT_REFUSED,
                 "a job can wait for at most %d others; give the batch --on-finish instead",
                 JSON_VALUES_MAX - 10000);
    }
    if (json_array_size(ids) == before)
        fail(client->invocation, EXIT_REFUSED,
             "no job of yours has the label \"%s\", so there is nothing to wait for",
             json_string_value(label));
    if (json_array_size(ids) > before + 1 && strcmp(field, "after_failure") == 0)
        fail(
            client->invocation, EXIT_USAGE,
            "several jobs have the label \"%s\"; to start when any has failed, give their batch --on-failure, and when all have, give --after-failure their ids",
            json_string_value(label));
}

void client_resolve_labels(struct client *client, json_t *request)
{
    const json_t *edited = json_get(client->invocation->request, "ids");
    int64_t except =
        json_array_size(edited) == 1 ? json_integer_value(json_array_get(edited, 0)) : 0;

    for (const char *const *field =
             (const char *const[]){"after", "after_any", "after_failure", NULL};
         *field; field++) {
        AUTO_JSON json_t *ids = json_array();
        size_t i;
        json_t *parent;
        json_array_foreach(json_get(request, *field), i, parent) {
            if (json_is_string(parent))
                add_labelled(client, parent, *field, except, ids);
            else
                json_array_append(ids, parent);
        }
        if (json_array_size(ids) > 0)
            json_object_set(request, *field, ids);
    }
}

/* With `is_narrow`, about only those of its jobs that pass the other filters. */
static json_t *ask_about_label(struct client *client, bool is_narrow)
{
    const json_t *selector = client->invocation->request;

    return client_ask(client, "list", "{sOsO*sO*sO*sO*si}", "label", json_get(selector, "label"),
                      "all", json_get(selector, "all"), "user", json_get(selector, "user"), "state",
                      is_narrow ? json_get(selector, "state") : NULL, "since",
                      is_narrow ? json_get(selector, "since") : NULL, "limit", 1);
}

bool client_knows_label(struct client *client)
{
    if (!json_get(client->invocation->request, "label"))
        return true;

    AUTO_JSON json_t *reply = ask_about_label(client, false);
    return json_array_size(json_get(reply, "jobs")) > 0 ||
           json_object_size(json_get(reply, "expired")) > 0 || json_get(reply, "batch");
}

void client_expect_label(struct client *client)
{
    const json_t *selector = client->invocation->request;
    bool is_own = json_get(selector, "all");

    if (!client_knows_label(client))
        fail(client->invocation, EXIT_REFUSED, "no job%s%s has the label \"%s\"%s",
             is_own                       ? " of yours"
             : json_get(selector, "user") ? " of "
                                          : "",
             json_get_text(selector, "user"), json_get_text(selector, "label"),
             is_own && geteuid() == 0 ? "; for other users' jobs, add --user NAME or --user all"
                                      : "");
}

bool client_check_label(struct client *client, const char *consequence)
{
    const json_t *selector = client->invocation->request;
    if (!json_get(selector, "label") || json_get(selector, "ids"))
        return true;

    AUTO_JSON json_t *reply = ask_about_label(client, true);
    bool has_expired = tell_of_expired(json_get_text(selector, "label"), reply, consequence);
    return !tell_of_incomplete(json_get_text(selector, "label"), reply) && !has_expired;
}

int64_t client_choose_job(struct client *client)
{
    const struct invocation *invocation = client->invocation;
    if (invocation->word_count > 1)
        fail(invocation, EXIT_USAGE, "give one job id");
    if (invocation->word_count == 1)
        return parse_job_id(invocation, invocation->words[0]);

    AUTO_JSON json_t *reply =
        client_ask(client, "list", "{sbsssi}", "all", true, "order", "newest", "limit", 1);
    int64_t id = json_get_integer(json_array_get(json_get(reply, "jobs"), 0), "id");
    if (!id)
        fail(invocation, EXIT_REFUSED, "you have no jobs");
    return id;
}
