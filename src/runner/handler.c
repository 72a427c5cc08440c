#include "runner/handler.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/units.h"
#include "runner/failure.h"
#include "runner/parser.h"

#define RECENT_ERRORS_MAX 200

static int start(struct handler *handler, const struct order *order, char **why)
{
    __attribute__((cleanup(pipe_close))) int requests[2] = {-1, -1};
    __attribute__((cleanup(pipe_close))) int answers[2] = {-1, -1};
    __attribute__((cleanup(pipe_close))) int errors[2] = {-1, -1};
    struct runner *runner = handler->runner;

    if (pipe_open(requests, 1) < 0 || pipe_open(answers, 0) < 0 || pipe_open(errors, 0) < 0)
        return -errno;
    pid_t pid = runner_spawn(runner, order, (int[]){requests[0], answers[1], errors[1]}, NULL, why);
    if (pid < 0)
        return pid;

    runner->kill_grace = order->header.kill_grace;
    *handler = (struct handler){
        .runner = runner,
        .started = true,
        .order.header = order->header,
        .requests = {requests[0], requests[1]},
        .answers = answers[0],
        .errors = errors[0],
        .started_at = clock_seconds(CLOCK_BOOTTIME),
    };
    requests[0] = requests[1] = answers[0] = errors[0] = -1;
    for (size_t i = 0; i < PART_INPUT; i++)
        buffer_add(&handler->order.parts[i], order->parts[i].data, order->parts[i].size);
    return 0;
}

/* What it printed after its last answer must not be blamed on the next job. */
bool handler_fits(const struct handler *handler, const struct order *order)
{
    return handler->started && handler->runner->tree.leader_alive &&
           order_same_process(&handler->order, order) &&
           (handler->jobs_served == 0 || pipe_backlog(handler->answers) == 0);
}

int handler_ensure(struct handler *handler, const struct order *order, char **why)
{
    if (!handler_fits(handler, order))
        handler_stop(handler, handler->runner->kill_grace);

    int r = parser_ensure(handler->runner, order);
    if (r == 0 && !handler->started)
        r = start(handler, order, why);
    if (!handler->started)
        tree_end_helper(&handler->runner->tree);
    return r < 0 && !*why ? explain(why, r, "cannot start the handler: %s", strerror(-r)) : r;
}

void handler_stop(struct handler *handler, double patience)
{
    struct runner *runner = handler->runner;
    if (!handler->started)
        return;

    pipe_close(&handler->requests);
    double until = clock_seconds(CLOCK_MONOTONIC) + patience;
    while (runner->tree.anyone_alive) {
        if (clock_seconds(CLOCK_MONOTONIC) >= until)
            tree_end(&runner->tree, runner->kill_grace);
        struct pollfd errors = {.fd = handler->errors, .events = POLLIN};
        runner_wait(runner, &errors, 1, runner->tree.ending ? INFINITY : until);
        if (errors.revents)
            handler_read_errors(handler);
    }
    tree_end_helper(&runner->tree);
    limits_end(&runner->limits);
    close_fd(&handler->answers);
    close_fd(&handler->errors);
    order_free(&handler->order);
    buffer_free(&handler->recent_errors);
    handler->started = false;
}

void handler_read_errors(struct handler *handler)
{
    struct buffer *words = &handler->recent_errors;
    if (buffer_read(words, handler->errors, 64 * KIB) == 0)
        close_fd(&handler->errors);
    if (words->size > RECENT_ERRORS_MAX)
        buffer_drop(words, words->size - RECENT_ERRORS_MAX);
}

char *handler_describe_exit(struct handler *handler, const char *when)
{
    struct runner *runner = handler->runner;
    char *failure = failure_explain(runner, &handler->order);
    if (failure)
        return failure;

    if (limits_exceeded(&runner->limits))
        return xasprintf("the handler ran out of memory %s", when);

    struct buffer text = {0};
    int status = runner->tree.status;
    if (WIFSIGNALED(status))
        buffer_printf(&text, "the handler was killed by signal %d %s", WTERMSIG(status), when);
    else
        buffer_printf(&text, "the handler exited with code %d %s", WEXITSTATUS(status), when);

    struct buffer *words = &handler->recent_errors;
    handler_read_errors(handler);
    while (words->size > 0 && words->data[words->size - 1] == '\n')
        buffer_resize(words, words->size - 1);
    const char *newline = strrchr(buffer_text(words), '\n');
    if (words->size > 0)
        buffer_printf(&text, ": %s", newline ? newline + 1 : words->data);
    return buffer_take(&text);
}

/* Libraries print banners as they load, so other lines are passed over. */
static void read_greeting(struct handler *handler, struct buffer *lines)
{
    if (buffer_read(lines, handler->answers, 64 * KIB) == 0)
        close_fd(&handler->answers);
    for (const char *end;
         !handler->is_ready && (end = memchr(buffer_text(lines), '\n', lines->size));) {
        AUTO_FREE char *text = NULL;
        size_t size = (size_t)(end - lines->data);
        handler->is_ready =
            parser_ask(handler->runner, &handler->order, lines->data, size, &text) == ANSWER_READY;
        buffer_drop(lines, size + 1);
    }
    if (lines->size > MIB)
        buffer_resize(lines, 0);
}

/* One that does not say so has loaded once it reads. It is given a space, and so must get no job.
 */
static char *await_loading(struct handler *handler)
{
    const struct order_options *options = order_options(&handler->order);
    struct runner *runner = handler->runner;
    double until = clock_seconds(CLOCK_MONOTONIC) + options->start_timeout;
    AUTO_BUFFER struct buffer lines = {0};

    if (!options->says_ready)
        write_all(handler->requests[1], " ", 1);
    while (options->says_ready ? !handler->is_ready : pipe_backlog(handler->requests[0]) > 0) {
        struct pollfd fds[] = {{.fd = runner->control, .events = POLLRDHUP},
                               {.fd = handler->answers, .events = POLLIN},
                               {.fd = handler->errors, .events = POLLIN}};
        double now = clock_seconds(CLOCK_MONOTONIC);
        if (!runner->tree.leader_alive)
            return handler_describe_exit(handler, "as it started");
        if (now >= until)
            return xasprintf("the handler has not %s within its start_timeout (%s)",
                             options->says_ready ? "printed {\"ready\":true}" : "read its input",
                             format_duration(options->start_timeout).text);
        runner_wait(runner, fds, ARRAY_SIZE(fds), options->says_ready ? until : now + LOADING_POLL);
        if (fds[0].revents || runner->is_going_down)
            return xstrdup("the handler was stopped as it started");
        if (fds[1].revents)
            read_greeting(handler, &lines);
        if (fds[2].revents)
            handler_read_errors(handler);
    }
    return NULL;
}

void handler_warm(struct handler *handler, const struct order *order)
{
    struct note note = {.kind = NOTE_WARMED};
    AUTO_FREE char *why = NULL;

    if (handler->started && !handler->runner->tree.leader_alive && handler->jobs_served == 0 &&
        order_same_process(&handler->order, order)) {
        why = handler_describe_exit(handler, "before its first job");
        handler_stop(handler, 0);
    } else if (handler_ensure(handler, order, &why) == 0 &&
               (order_options(order)->says_ready || order->header.kind == ORDER_TRY) &&
               (why = await_loading(handler))) {
        handler_stop(handler, 0);
    }
    snprintf(note.text, sizeof(note.text), "%s", why ? why : "");
    if (order->header.kind == ORDER_TRY)
        handler_stop(handler, 0);
    runner_tell(handler->runner, &note);
}
