/* The commands that are one request each, and are about no job in particular. */
#include "base/units.h"
#include "cli/client.h"
#include "cli/flags.h"
#include "cli/record.h"
#include "cli/selector.h"

static int ask(struct invocation *invocation)
{
    AUTO_CLIENT struct client client = client_open(invocation);
    AUTO_JSON json_t *reply =
        client_call(&client, invocation->command->name, invocation->request, CALL_MAY_FAIL);
    int64_t id;
    if (reply_has_error(reply, "not_found") &&
        parse_integer(json_get_text(invocation->request, "pool"), 1, INT64_MAX, &id) == 0)
        say("%s is for a pool; a job has hold, release, retry, and signal STOP or CONT",
            invocation->command->name);
    client_check(&client, reply);
    for (const char *line = json_get_text(reply, "warnings"); *line;) {
        size_t size = strcspn(line, "\n");
        say("%.*s", (int)size, line);
        line += size + (line[size] == '\n');
    }
    fputs(json_get_text(reply, "text"), stdout);
    return EXIT_SUCCESS;
}

static int ask_plainly(struct invocation *invocation)
{
    expect_no_words(invocation);
    return ask(invocation);
}

static int ask_about_pool(struct invocation *invocation)
{
    if (invocation->word_count != 1 || json_get(invocation->request, "pool"))
        return ask_plainly(invocation);
    json_object_set_new(invocation->request, "pool", json_message(invocation->words[0]));
    return ask(invocation);
}

static int set(struct invocation *invocation)
{
    if (invocation->word_count == 0)
        fail(invocation, EXIT_USAGE, "give KEY=VALUE, such as max=8");
    json_object_set_new(invocation->request, "values", json_object());
    for (int i = 0; i < invocation->word_count; i++)
        parse_setting(invocation, json_get(invocation->request, "values"), invocation->words[i]);
    return ask(invocation);
}

static int limit(struct invocation *invocation)
{
    int64_t most = 0;

    if (invocation->word_count != 2 ||
        (strcasecmp(invocation->words[1], "none") != 0 &&
         parse_integer(invocation->words[1], 1, INT64_MAX, &most) < 0))
        fail(invocation, EXIT_USAGE, "give a label, and a number from 1 or \"none\"");
    json_object_set_new(invocation->request, "label", json_message(invocation->words[0]));
    if (most)
        json_object_set_new(invocation->request, "most", json_integer(most));

    AUTO_CLIENT struct client client = client_open(invocation);
    AUTO_JSON json_t *request = json_copy(invocation->request);
    bool is_known = client_knows_label(&client);
    /* Root knows of everyone's labels, and limits only its own. */
    if (is_known && !json_get(request, "user")) {
        json_object_set_new(invocation->request, "all", json_true());
        client_expect_label(&client);
    }
    json_decref(client_call(&client, "limit", request, 0));
    if (!is_known)
        say("no job has the label \"%s\" yet; the limit holds for those that get it",
            invocation->words[0]);
    return EXIT_SUCCESS;
}

static const struct flag limit_flags[] = {
    {"user", 0, "NAME", "for the admin: this user's jobs, or all", &value_text, "user"},
    {0},
};

const struct command command_limit = {
    "limit",
    "Let at most so many of your jobs with a label run at once",
    "[OPTIONS] LABEL N|none",
    "  tpool limit nightly 4\n  tpool limit nightly none\n",
    {limit_flags},
    .run = limit,
};

static int drain(struct invocation *invocation)
{
    json_t *request = invocation->request;

    expect_no_words(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    AUTO_JSON json_t *before = client_call(&client, "status", NULL, 0);
    json_decref(client_call(&client, "drain", request, 0));

    AUTO_FREE char *earlier = format_drain(json_get(before, "drain"));
    AUTO_FREE char *now = format_drain(request);
    if (json_get(before, "drain"))
        say("this replaces an earlier drain (%s)", earlier);
    puts(now);
    return EXIT_SUCCESS;
}

static const struct flag drain_flags[] = {
    {"by", 0, "TIME", "still start jobs whose timeout ends by then", &value_time, "by"},
    {"requeue", 0, NULL, "at that time, requeue what still runs", NULL, "requeue"},
    {"message", 0, "TEXT", "what users are told", &value_text, "message"},
    {0},
};

const struct command command_drain = {
    "drain",
    "Let the machine run empty, now or by a time",
    "[OPTIONS]",
    "  tpool drain --by 'friday 8:00' --requeue --message 'new disks, back at noon'\n",
    {drain_flags},
    .run = drain,
};
const struct command command_undrain = {
    "undrain", "End a drain", "", "  tpool undrain\n", .run = ask_plainly,
};

const struct command command_pause = {
    "pause",     "Let a pool start no more jobs", "[POOL]", "  tpool pause\n  tpool pause gpu\n",
    {pool_flag}, .run = ask_about_pool,
};
const struct command command_resume = {
    "resume",    "Let a paused pool start jobs again",
    "[POOL]",    "  tpool resume gpu\n",
    {pool_flag}, .run = ask_about_pool,
};
static const struct flag restart_flags[] = {
    {"pool", 'p', "NAME", "this pool, instead of all that have a handler", &value_text, "pool"},
    {0},
};

static const struct flag force_flag[] = {
    {"force", 0, NULL, "do not first try a new handler beside the old ones", &value_bool, "force"},
    {0},
};

const struct command command_restart = {
    "restart",
    "Replace warm handlers, each between two jobs",
    "[POOL]",
    "  tpool restart thumbnails\n",
    {restart_flags, force_flag},
    .run = ask_about_pool,
};

const struct command command_set = {
    "set",
    "Change a pool's settings until the next reload",
    "[OPTIONS] KEY=VALUE...",
    "  tpool set min=4 max=16\n  tpool set --pool gpu timeout=2h\n",
    {pool_flag},
    .run = set,
};
const struct command command_reload = {
    "reload",
    "Have the daemon read tpoold.conf again",
    "[OPTIONS]",
    "  tpool reload\n",
    {force_flag},
    .run = ask_plainly,
    .is_about_daemon = true,
};
const struct command command_metrics = {
    "metrics",
    "Print metrics in Prometheus's text format",
    "",
    "  tpool metrics > tpoold.prom\n",
    .is_about_daemon = true,
    .run = ask_plainly,
};

static int print_socket(struct invocation *invocation)
{
    expect_no_words(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    puts(client.path);
    return EXIT_SUCCESS;
}

const struct command command_socket = {
    "socket",
    "Print the daemon's socket, and start a daemon if none runs",
    "",
    "  socat - UNIX-CONNECT:$(tpool socket)\n",
    .run = print_socket,
    .starts_daemon = true,
};
