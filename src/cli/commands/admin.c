/* The commands that are one request each: pause, resume, set, reload and metrics. */
#include <stdio.h>

#include "cli/client.h"
#include "cli/flags.h"

static int ask(struct invocation *invocation)
{
    AUTO_CLIENT struct client client = client_open(invocation);
    AUTO_JSON json_t *reply =
        client_call(&client, invocation->command->name, invocation->request, 0);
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

const struct command command_pause = {
    "pause",     "Let a pool start no more jobs", "[POOL]", "  tpool pause\n  tpool pause gpu\n",
    {pool_flag}, .run = ask_about_pool,
};
const struct command command_resume = {
    "resume",    "Let a paused pool start jobs again",
    "[POOL]",    "  tpool resume gpu\n",
    {pool_flag}, .run = ask_about_pool,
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
    "reload", "Have the daemon read tpoold.conf again", "", "  tpool reload\n", .run = ask_plainly,
};
const struct command command_metrics = {
    "metrics",
    "Print metrics in Prometheus's text format",
    "",
    "  tpool metrics > tpoold.prom\n",
    .run = ask_plainly,
};
