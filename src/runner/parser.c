/* A question is the job's id, a space and the line. A reply is the kind, the text and a NUL. */
#include "runner/parser.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

/* The handler's user must not be able to trace the parser, whose results the daemon trusts. */
static _Noreturn void serve(const struct order *order)
{
    char *question = NULL, *space;
    size_t capacity = 0;

    if (!spawn_change_user(order))
        _exit(EXIT_FAILURE);
    for (ssize_t size; (size = getline(&question, &capacity, stdin)) > 0;) {
        AUTO_FREE char *text = NULL;
        int64_t id = strtoll(question, &space, 10);
        enum answer_kind kind =
            answer_parse(space + 1, (size_t)(question + size - space - 2), id, &text);
        dprintf(STDIN_FILENO, "%c%s%c", '0' + kind, text, '\0');
    }
    _exit(EXIT_SUCCESS);
}

int parser_ensure(struct runner *runner, const struct order *order)
{
    if (!order->header.process.change_user || runner->tree.helper.pid > 0)
        return 0;
    pid_t pid = tree_fork_helper(&runner->tree);
    if (pid == 0)
        serve(order);
    return MIN(pid, 0);
}

enum answer_kind parser_ask(struct runner *runner, const struct order *order, const char *line,
                            size_t size, char **text)
{
    AUTO_BUFFER struct buffer question = {0};
    AUTO_BUFFER struct buffer reply = {0};

    if (!order->header.process.change_user)
        return answer_parse(line, size, order->header.id, text);
    buffer_printf(&question, "%" PRId64 " ", order->header.id);
    buffer_add(&question, line, size);
    buffer_add_text(&question, "\n");
    if (!runner_ask_helper(runner, &question, &reply, INFINITY)) {
        *text = xstrdup("the process that parses the handler's answers has died");
        return ANSWER_INVALID;
    }
    *text = xstrdup(reply.data + 1);
    return (enum answer_kind)(*reply.data - '0');
}
