#include "slurm/call.h"

#include <math.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/account.h"
#include "base/units.h"

/* About as long as Slurm's commands try to reach a controller that is down. */
#define CONNECT_PATIENCE 10.0
#define CONNECT_PAUSE_US 20000
#define EXIT_BAD_OPTION 255

const struct slurm_option common_options[] = {
    WORKS("help usage", 0, NO_VALUE, "show this"),
    WORKS("version", 'V', NO_VALUE, "show the version of Slurm that this follows"),
    IGNORED("verbose", 'v', NO_VALUE),
    IGNORED("clusters cluster", 'M', ONE_VALUE),
    {0},
};

static void PRINTF(2, 0) say_as(const char *kind, const char *format, va_list arguments)
{
    AUTO_FREE char *text = xvasprintf(format, arguments);
    say("%s: %s", kind, text);
}

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_as("error", format, arguments);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void die_of_usage(const struct call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_as("error", format, arguments);
    va_end(arguments);
    exit(call->tool->takes_command ? EXIT_BAD_OPTION : EXIT_FAILURE);
}

void call_note(const struct call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (isatty(STDERR_FILENO) && !call_option(call, "quiet"))
        say_as("note", format, arguments);
    va_end(arguments);
}

void call_note_ignored(const struct call *call)
{
    AUTO_BUFFER struct buffer names = {0};
    const char *name;
    json_t *value;

    json_object_foreach(call->options, name, value)
        if (options_find(&call->tool->options, name)->kind == OPTION_IGNORED)
            buffer_printf(&names, " --%s", name);
    if (names.size)
        call_note(call, "ignored, as without meaning here:%s", names.data);
}

const char *call_option(const struct call *call, const char *name)
{
    return option_get(call->options, name);
}

int64_t call_number(const struct call *call, const char *name, int64_t min, int64_t max,
                    int64_t otherwise)
{
    const char *text = call_option(call, name);

    if (text && parse_integer(text, min, max, &otherwise) < 0)
        die("--%s must be a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"", name, min,
            max, text);
    return otherwise;
}

json_t *call_variables(const struct call *call)
{
    json_t *options = json_object();

    for (const struct option_variable *row = call->tool->variables; row && row->name; row++) {
        const char *text = getenv(row->name);
        if (!text)
            continue;
        enum option_value value = options_find(&call->tool->options, row->option)->value;
        if (value == NO_VALUE ? strcmp(text, "0") != 0 && strcasecmp(text, "no") != 0
                              : *text || value == MAYBE_VALUE)
            option_set(options, row->option, text);
    }
    return options;
}

/* Nobody starts the daemon of a socket that is named, so it may be in the middle of a restart. */
struct client *call_client(struct call *call)
{
    struct client *client = &call->client;
    const char *named = getenv("TPOOL_SOCKET");
    double patience = getenv("TPOOL_JOB_ID") ? RECONNECT_PATIENCE : CONNECT_PATIENCE;
    double until = named && *named ? clock_seconds(CLOCK_MONOTONIC) + patience : 0;

    if (client->path)
        return client;
    while (!client_try_open(client, &call->invocation)) {
        bool may_come = client->fd == -ENOENT || client->fd == -ECONNREFUSED;
        client_close(client);
        if (!may_come || clock_seconds(CLOCK_MONOTONIC) >= until) {
            /* By these words clients tell that their jobs may still be there. */
            if (until > 0 && strcmp(call->tool->name, "squeue") == 0)
                fputs(
                    "slurm_load_jobs error: Unable to contact slurm controller (connect failure)\n",
                    stderr);
            *client = client_open(&call->invocation);
            break;
        }
        usleep(CONNECT_PAUSE_US);
    }
    client_greet(client);
    return client;
}

void call_await_restart(struct call *call)
{
    struct client *client = &call->client;
    double until = clock_seconds(CLOCK_MONOTONIC) + RECONNECT_PATIENCE;

    while (!client->lost && !client->signal && clock_seconds(CLOCK_MONOTONIC) < until)
        client_wait(client, -1, until);
    if (!client->lost)
        die("the daemon is stopping, and no other has taken its place");
    client_reconnect(client);
}

json_t *call_try(struct call *call, const char *op, json_t *request)
{
    AUTO_JSON json_t *owned = request;

    for (;; call_await_restart(call)) {
        AUTO_JSON json_t *reply = client_call(call_client(call), op, owned, CALL_MAY_FAIL);
        if (!reply_has_error(reply, "stopping"))
            return TAKE(reply);
    }
}

bool reply_is_ok(const json_t *reply)
{
    return json_get_bool(reply, "ok");
}

json_t *call_ask(struct call *call, const char *op, json_t *request)
{
    AUTO_JSON json_t *reply = call_try(call, op, request);
    if (!reply_is_ok(reply))
        die("%s", json_get_text(reply, "message"));
    return TAKE(reply);
}

const json_t *call_status(struct call *call)
{
    if (!call->status)
        call->status = call_ask(call, "status", NULL);
    return call->status;
}

bool pool_is_partition(const json_t *pool)
{
    return pool && !json_get_bool(pool, "handler") && !json_get_bool(pool, "removed");
}

const json_t *call_pool(struct call *call, const char *partitions)
{
    AUTO_BUFFER struct buffer names = {0};

    list_split(partitions, ",", &names);
    FOR_EACH_STRING(name, &names)
        if (pool_is_partition(status_pool(call_status(call), name)))
            return status_pool(call_status(call), name);
    return status_pool(call_status(call), DEFAULT_PARTITION);
}

const json_t *status_resource(const json_t *status, const char *name)
{
    size_t i;
    json_t *resource;

    json_array_foreach(json_get(status, "resources"), i, resource)
        if (strcasecmp(json_get_text(resource, "name"), name) == 0)
            return resource;
    return NULL;
}

const char *node_name(void)
{
    static struct utsname system;

    if (!*system.nodename && uname(&system) == 0)
        *strchrnul(system.nodename, '.') = '\0';
    return system.nodename;
}

const char *user_name(void)
{
    static char *name;
    AUTO_USER_ENTRY struct user_entry entry = {0};

    if (!name && user_entry_read(geteuid(), &entry) == 0)
        name = TAKE(entry.name);
    if (!name)
        name = xasprintf("%u", geteuid());
    return name;
}
