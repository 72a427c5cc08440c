/* `tpool complete WORD...` lists what the last word could be. Each shell's script only calls it. */
#include "cli/client.h"
#include "cli/flags.h"
#include "wire/state.h"

#define IDS_OFFERED 50

struct completion {
    struct invocation *invocation;
    const char *typed;
};

static void offer(const struct completion *completion, const char *word)
{
    if (strncmp(word, completion->typed, strlen(completion->typed)) == 0)
        puts(word);
}

static void offer_each(const struct completion *completion, const char *const *words)
{
    for (; *words; words++)
        offer(completion, *words);
}

/* Without a daemon there is nothing to offer, and nothing to complain of. */
static void offer_from_daemon(const struct completion *completion, bool pools)
{
    AUTO_CLIENT struct client client;
    if (!client_try_open(&client, completion->invocation))
        return;
    json_t *request =
        pools ? json_pack("{ss}", "op", "status")
              : json_pack("{sssssi}", "op", "list", "order", "newest", "limit", IDS_OFFERED);
    AUTO_JSON json_t *reply = client_try_call(&client, request);
    size_t i;
    json_t *item;
    json_array_foreach(json_get(reply, pools ? "pools" : "jobs"), i, item) {
        AUTO_FREE char *id = xasprintf("%" PRId64, json_get_integer(item, "id"));
        offer(completion, pools ? json_get_text(item, "name") : id);
    }
}

static const struct flag *flag_named(const struct command *command, const char *word)
{
    const struct flag *flag;
    for (size_t i = 0; (flag = flag_at(command, i)); i++)
        if (word[0] == '-' && (word[1] == '-' ? strcmp(word + 2, flag->name) == 0
                                              : word[1] && word[1] == flag->letter && !word[2]))
            break;
    return flag;
}

static void offer_value(const struct completion *completion, const struct flag *flag)
{
    if (strstr(flag->name, "pool") || flag->type == &value_ids) {
        offer_from_daemon(completion, flag->type != &value_ids);
    } else if (strcmp(flag->name, "state") == 0) {
        offer_each(completion, job_state_names);
        offer(completion, "held");
    }
}

static void offer_word(const struct completion *completion, const struct command *command,
                       int position)
{
    static const char *const signals[] = {"CONT", "HUP",  "INT",  "KILL", "STOP",
                                          "TERM", "USR1", "USR2", NULL};
    const struct flag *flag;
    if (completion->typed[0] == '-') {
        for (size_t i = 0; (flag = flag_at(command, i)); i++) {
            AUTO_FREE char *name = xasprintf("--%s", flag->name);
            offer(completion, name);
        }
    } else if (command == &command_signal && position == 0) {
        offer_each(completion, signals);
    } else if (strstr(command->usage, "ID") || strstr(command->usage, "POOL")) {
        offer_from_daemon(completion, strstr(command->usage, "POOL"));
    }
}

static int complete(struct invocation *invocation)
{
    char **words = invocation->words;
    int last = invocation->word_count - 1;
    const struct completion completion = {invocation, last >= 0 ? words[last] : ""};
    const struct command *command = NULL;
    int position = 0;

    for (int i = 0; i < last; i++) {
        const struct flag *flag = flag_named(command ? command : &command_complete, words[i]);
        if (flag && flag->argument && i + 1 == last) {
            offer_value(&completion, flag);
            return EXIT_SUCCESS;
        }
        if (flag && strcmp(flag->name, "socket") == 0)
            invocation->options.socket = words[i + 1];
        if (flag)
            i += flag->argument != NULL;
        else if (command && (!command->takes_command || words[i][0] == '-'))
            position++;
        else if (command || !(command = command_find(words[i])))
            return EXIT_SUCCESS;
    }
    if (command)
        offer_word(&completion, command, position);
    for (size_t i = 0; !command && commands[i]; i++)
        if (commands[i]->summary)
            offer(&completion, commands[i]->name);
    return EXIT_SUCCESS;
}

const struct command command_complete = {
    "complete",
    .usage = "",
    .takes_command = true,
    .run = complete,
};
