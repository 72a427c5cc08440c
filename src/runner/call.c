#include "runner/call.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/json.h"
#include "runner/parser.h"

/* How long a handler that talks nonsense or closes its output has to show that it is exiting. */
#define EXIT_PATIENCE 0.25

struct call {
    struct handler *handler;
    struct runner *runner;
    struct buffer request;
    size_t sent;
    struct buffer answer;
    const char *newline;
    bool output_closed;
    bool is_own; /* the handler is the job's, so all that it does as it starts is too */
};

/* Until the handler reads some of the request, the job has not run and may be handed back. */
static bool taken_up(const struct call *call)
{
    return pipe_backlog(call->handler->requests[0]) < call->sent;
}

static void send_more(struct call *call)
{
    ssize_t n = write(call->handler->requests[1], call->request.data + call->sent,
                      call->request.size - call->sent);
    call->sent += n > 0 ? (size_t)n : 0;
}

static void read_more(struct call *call)
{
    size_t before = call->answer.size;
    ptrdiff_t n = buffer_read(&call->answer, call->handler->answers, before + 4 * KIB);
    call->output_closed = n == 0;
    if (n > 0)
        call->newline = memchr(call->answer.data + before, '\n', (size_t)n);
}

static bool answered(const struct call *call)
{
    return call->newline || call->output_closed || call->answer.size > JSON_LINE_MAX;
}

/* The time in which a handler loads is no part of its first job's. */
static void set_clock(struct runner *runner, double delay)
{
    double now = clock_seconds(CLOCK_MONOTONIC);

    runner->timer.began_at = now + delay;
    timer_set(&runner->timer, runner->timer.timeout, now);
}

static void step(struct call *call, double until)
{
    struct handler *handler = call->handler;
    struct pollfd fds[] = {
        {.fd = call->sent < call->request.size ? handler->requests[1] : -1, .events = POLLOUT},
        {.fd = answered(call) ? -1 : handler->answers, .events = POLLIN},
        {.fd = handler->errors, .events = POLLIN},
    };
    runner_wait(call->runner, fds, ARRAY_SIZE(fds),
                handler->is_ready ? until
                                  : MIN(until, clock_seconds(CLOCK_MONOTONIC) + LOADING_POLL));
    if (!handler->is_ready && taken_up(call) && call->runner->verdict == JOB_RUNNING) {
        handler->is_ready = true;
        call->runner->note.started_at = clock_seconds(CLOCK_REALTIME);
        set_clock(call->runner, 0);
    }
    if (fds[0].revents)
        send_more(call);
    if (fds[1].revents)
        read_more(call);
    if ((fds[2].revents & POLLIN) && (call->is_own || taken_up(call)))
        runner_drain(call->runner, STREAM_STDERR, handler->errors);
    else if (fds[2].revents)
        handler_read_errors(handler);
}

static void converse(struct call *call)
{
    send_more(call);
    while (!answered(call) &&
           (call->runner->tree.anyone_alive || pipe_backlog(call->handler->answers) > 0))
        step(call, call->runner->tree.anyone_alive ? INFINITY : 0);
}

/* Ends a handler that did not answer properly, and tells whether it had exited by itself. */
static bool end_handler(struct call *call)
{
    struct process_tree *tree = &call->runner->tree;
    double until = clock_seconds(CLOCK_MONOTONIC) + EXIT_PATIENCE;
    while (tree->leader_alive && clock_seconds(CLOCK_MONOTONIC) < until)
        step(call, until);

    bool exited = !tree->leader_alive;
    tree_end(tree, call->runner->kill_grace);
    while (tree->anyone_alive)
        step(call, INFINITY);
    return exited;
}

static void finish_with_answer(struct runner *runner, enum answer_kind kind, const char *text)
{
    struct note *note = &runner->note;
    if (strlen(text) >= NOTE_TEXT_SIZE) {
        struct capture file = capture_new(note->id, note->attempt, STREAM_ANSWER, INT64_MAX);
        capture_add(&file, text, strlen(text));
        close_fd(&file.file);
        if (file.truncated) {
            unlinkat(RUNNER_OUTPUT, file.name.text, 0);
            runner_finish(runner, JOB_FAILED, "the handler's answer could not be written to disk");
            return;
        }
        note->flags |= NOTE_LONG_TEXT;
        note->extras.text_checksum = hash_bytes(text, strlen(text));
    }
    note->flags |= kind == ANSWER_RESULT ? NOTE_HAS_RESULT : 0;
    note->flags |= kind == ANSWER_FINAL_ERROR ? NOTE_FINAL : 0;
    runner_finish(runner, kind == ANSWER_RESULT ? JOB_SUCCEEDED : JOB_FAILED, text);
}

/* Gives false if the job should go to a fresh handler instead. `complaint` is about its answer. */
static bool finish_without_answer(struct call *call, const char *complaint)
{
    struct runner *runner = call->runner;
    bool exited = end_handler(call);
    bool ran = taken_up(call) || (call->is_own && call->handler->jobs_served == 0);
    if (ran)
        runner_drain(runner, STREAM_STDERR, call->handler->errors);

    if (runner->verdict != JOB_RUNNING) {
        runner_finish(runner, runner->verdict,
                      runner->verdict == JOB_TIMED_OUT ? "the handler did not answer in time"
                                                       : NULL);
    } else if (!ran && call->handler->jobs_served > 0) {
        return false;
    } else if (!ran && exited) {
        AUTO_FREE char *cause = handler_describe_exit(call->handler, "before its first job");
        runner_hand_back(runner, cause);
    } else if (complaint || !exited) {
        runner_finish(runner, JOB_FAILED, complaint ? complaint : "the handler closed its output");
    } else {
        buffer_free(&call->handler->recent_errors);
        AUTO_FREE char *cause = handler_describe_exit(
            call->handler, taken_up(call) ? "during the job" : "as it started");
        runner_note_exit(runner);
        runner_finish(runner, JOB_FAILED, cause);
    }
    return true;
}

/* Users' own handlers print banners as they load. Those that tpool.serve() makes then say that they
 * are ready. */
static bool is_banner(struct call *call)
{
    if (call->handler->jobs_served > 0 || !call->is_own)
        return call->handler->jobs_served == 0 && call->newline == call->answer.data;
    if (!taken_up(call))
        return true;

    size_t size = (size_t)(call->newline - call->answer.data);
    buffer_read(&call->answer, call->handler->answers, MIB);
    call->newline = call->answer.data + size;
    return memmem(call->newline, call->answer.size - size, "\n{\"ready\"", 9);
}

/* Gives the size of the line that it leaves at the start of the answer. */
static size_t await_answer(struct call *call, const struct order *order, enum answer_kind *kind,
                           char **text)
{
    for (;; free(TAKE(*text))) {
        converse(call);
        size_t size =
            call->newline ? (size_t)(call->newline - call->answer.data) : call->answer.size;
        *kind = call->answer.size > 0
                    ? parser_ask(call->runner, order, call->answer.data, size, text)
                    : ANSWER_INVALID;
        if (*kind < ANSWER_PROGRESS)
            return size;
        if (!call->newline || call->runner->verdict != JOB_RUNNING ||
            (*kind == ANSWER_INVALID && !is_banner(call))) {
            if (*kind != ANSWER_INVALID)
                free(TAKE(*text));
            *kind = ANSWER_INVALID;
            return size;
        }
        if (*kind == ANSWER_PROGRESS)
            runner_note_progress(call->runner, *text);
        if (*kind == ANSWER_INVALID && size > 0)
            runner_keep_output(call->runner, STREAM_STDERR, call->answer.data, size + 1);
        buffer_drop(&call->answer, size + 1);
        call->newline = memchr(buffer_text(&call->answer), '\n', call->answer.size);
    }
}

static bool place(struct call *call, const struct order *order)
{
    struct runner *runner = call->runner;
    struct handler *handler = call->handler;

    AUTO_FREE char *text = NULL;
    enum answer_kind kind;

    runner->cpu_before = tree_leader_cpu_time(&runner->tree);
    size_t size = await_answer(call, order, &kind, &text);
    runner->note.cpu_user = tree_leader_cpu_time(&runner->tree) - runner->cpu_before;

    if (kind == ANSWER_INVALID || runner->verdict != JOB_RUNNING) {
        bool finished = finish_without_answer(call, text);
        handler_stop(handler, 0);
        return finished;
    }
    runner_drain(runner, STREAM_STDERR, handler->errors);
    bool stays = ++handler->jobs_served < order->header.max_jobs && call->answer.size <= size + 1 &&
                 call->sent == call->request.size;
    runner->note.flags |= stays ? NOTE_HANDLER_STAYS : 0;
    finish_with_answer(runner, kind, text);
    if (!stays)
        handler_stop(handler, runner->kill_grace);
    return true;
}

static bool try_call(struct handler *handler, const struct order *order)
{
    struct runner *runner = handler->runner;
    AUTO_FREE char *why = NULL;

    /* The daemon warms it anew, and meanwhile the job may go to another. */
    if (order_options(order)->says_ready && !(handler_fits(handler, order) && handler->is_ready)) {
        runner_begin(runner, order);
        runner_hand_back(runner, NULL);
        return true;
    }

    int r = handler_ensure(handler, order, &why);
    runner_begin(runner, order);
    runner->note.pid = runner->tree.leader;
    runner->note.pid_seen_at = handler->started_at;
    if (r == 0 && (r = journal_write(RUNNER_JOURNAL, &runner->note)) < 0)
        explain(&why, r, "cannot write a runner's journal: %s", strerror(-r));
    if (r < 0) {
        runner_hand_back(runner, why);
        return true;
    }

    if (!handler->is_ready)
        set_clock(runner, order_options(order)->start_timeout);

    struct call call = {
        .handler = handler, .runner = runner, .is_own = order_options(order)->is_own_handler};
    buffer_printf(&call.request, "{\"id\":%" PRId64 ",\"payload\":%s,\"attempt\":%" PRIu32 "}\n",
                  order->header.id, order->parts[PART_INPUT].data, order->header.attempt);
    bool finished = place(&call, order);
    buffer_free(&call.request);
    buffer_free(&call.answer);
    return finished;
}

/* The second try has a handler that has served no job, and so is the last. */
void call_run(struct handler *handler, const struct order *order)
{
    if (!try_call(handler, order))
        try_call(handler, order);
}
