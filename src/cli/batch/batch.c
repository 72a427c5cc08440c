#include "cli/batch/batch.h"

#include "base/text.h"
#include "cli/programs.h"
#include "cli/reason.h"
#include "cli/record.h"
#include "wire/state.h"

/* With --keep-order, so many finished jobs may wait for an earlier one before the batch does. */
#define HELD_MAX 2048

struct member {
    TAILQ_ENTRY(member) in_all, in_unsent;
    RB_ENTRY(member) by_id;
    int64_t number;
    int64_t id;          /* 0 until it is accepted */
    json_t *request;     /* until then */
    struct buffer input; /* the same */
    struct held_output output;
    bool finished, is_kept;
};

/* A request that has not been answered. */
struct question {
    STAILQ_ENTRY(question) link;
    void (*take)(struct batch *batch, struct member *member, const json_t *reply); /* or NULL */
    struct member *member;
};

static int compare_ids(const struct member *a, const struct member *b)
{
    return COMPARE(a->id, b->id);
}

RB_GENERATE_INTERNAL(member_tree, member, by_id, compare_ids, UNUSED static)

/* Takes the request. */
static void ask(struct batch *batch, json_t *request, struct question question)
{
    struct question *asked = xmalloc(sizeof(*asked));

    *asked = question;
    STAILQ_INSERT_TAIL(&batch->asked, asked, link);
    client_send(batch->client, request);
    json_decref(request);
}

static void member_free(struct batch *batch, struct member *member)
{
    TAILQ_REMOVE(&batch->all, member, in_all);
    batch->count--;
    output_end(&member->output.output);
    buffer_free(&member->input);
    held_output_free(&member->output);
    json_decref(member->request);
    free(member);
}

static void let_output_go(struct batch *batch, const struct member *member)
{
    ask(batch, json_pack("{sssI}", "op", "forget", "id", (json_int_t)member->id),
        (struct question){0});
}

static void print(struct batch *batch, struct member *member)
{
    bool kept = member->output.kept_attempt;

    printer_print(&batch->printer, member->id, &member->output);
    if (kept)
        let_output_go(batch, member);
    member_free(batch, member);
}

static void finish(struct batch *batch, struct member *member)
{
    if (member->id) {
        RB_REMOVE(member_tree, &batch->by_id, member);
        batch->accepted--;
        batch->borrowed -= member->is_kept;
    }
    batch->underway--;
    member->finished = true;
    if (!batch->keep_order)
        print(batch, member);
    while (batch->keep_order && (member = TAILQ_FIRST(&batch->all)) && member->finished)
        print(batch, member);
}

static void followed(struct batch *batch, struct member *member, const json_t *reply)
{
    if (json_get_bool(reply, "ok"))
        return;
    if (!reply_has_error(reply, "not_found"))
        client_check(batch->client, reply);
    tally_add_unknown(&batch->tally, member->number, member->id);
    finish(batch, member);
}

/* A job that has finished is followed only so that the daemon keeps its output. */
static void follow(struct batch *batch, struct member *member)
{
    if (!member->finished)
        held_output_free(&member->output);
    json_t *request = output_resume(&member->output.output, member->id);
    if (!batch->line_buffer)
        json_object_set(request, "follow_limit", json_get(batch->defaults, "follow_limit"));
    ask(batch, request,
        (struct question){.take = member->finished ? NULL : followed, .member = member});
}

static void refused(struct batch *batch, struct member *member, const json_t *reply)
{
    if (reply_has_error(reply, "quota") && batch->accepted > 0) {
        /* The user's limit is below the window, so the window shrinks to it. */
        batch->window = batch->accepted;
        batch->underway--;
        TAILQ_INSERT_TAIL(&batch->unsent, member, in_unsent);
        return;
    }
    batch->has_refusals = true;
    if (!reply_has_error(reply, "too_large") && !reply_has_error(reply, "bad_request"))
        batch->halted = true;
    tally_add_refusal(&batch->tally, member->number, json_get_text(reply, "message"));
    finish(batch, member);
}

static void note_kept(struct batch *batch, json_t *job, const json_t *reply)
{
    json_object_set(job, "started_at", json_get(reply, "started_at"));
    if (!json_get(job, "cwd"))
        json_object_set(job, "cwd", json_get(batch->defaults, "cwd"));

    AUTO_FREE char *changed = programs_find_changed(job, batch->program_times);
    batch->kept++;
    if (changed && batch->outdated++ == 0)
        batch->changed_program = TAKE(changed);
}

static void submitted(struct batch *batch, struct member *member, const json_t *reply)
{
    batch->unanswered_bytes -= member->input.size;
    if (!json_get_bool(reply, "ok")) {
        refused(batch, member, reply);
        return;
    }
    bool is_kept = json_get_bool(reply, "kept");
    if (is_kept)
        note_kept(batch, member->request, reply);
    member->id = json_get_integer(reply, "id");
    json_decref(TAKE(member->request));
    buffer_free(&member->input);
    RB_INSERT(member_tree, &batch->by_id, member);
    batch->accepted++;
    batch->borrowed += member->is_kept = is_kept;
    if (!is_kept && batch->made++ == 0)
        batch->first_made = member->id;
    if (json_get(reply, "replaces") && batch->replaced++ == 0)
        batch->first_cause = xstrdup(json_get_text(reply, "cause"));
    if (batch->detached && !batch->told_reason)
        batch->told_reason = reason_say(reply);
    if (batch->detached) {
        batch->tally.done++;
        finish(batch, member);
    }
}

static void submit(struct batch *batch, struct member *member)
{
    ask(batch, json_incref(member->request),
        (struct question){.take = submitted, .member = member});
    buffer_add(&batch->client->output, member->input.data, member->input.size);
    batch->unanswered_bytes += member->input.size;
}

static void send_unsent(struct batch *batch)
{
    struct member *member;
    while (!batch->halted && batch->underway < batch->window &&
           (member = TAILQ_FIRST(&batch->unsent))) {
        TAILQ_REMOVE(&batch->unsent, member, in_unsent);
        batch->underway++;
        submit(batch, member);
    }
}

static void defaults_set(struct batch *batch, struct member *member UNUSED, const json_t *reply)
{
    client_check(batch->client, reply);
}

static void send_opening(struct batch *batch)
{
    json_object_set_new(batch->opening, "complete", json_boolean(batch->is_complete));
    ask(batch, json_incref(batch->opening), (struct question){.take = defaults_set});
}

void batch_open(struct batch *batch)
{
    if (!batch->is_open)
        send_opening(batch);
    batch->is_open = true;
}

void batch_complete(struct batch *batch)
{
    if (!batch->is_open || batch->is_complete)
        return;
    batch->is_complete = true;
    send_opening(batch);
}

bool batch_has_all_jobs(const struct batch *batch)
{
    return !batch->has_refusals && TAILQ_EMPTY(&batch->unsent) &&
           batch->accepted == batch->underway;
}

static void send_settings(struct batch *batch)
{
    if (batch->is_open)
        send_opening(batch);
    if (batch->hooks)
        ask(batch, json_incref(batch->hooks), (struct question){.take = defaults_set});
    ask(batch, json_incref(batch->defaults), (struct question){.take = defaults_set});
}

void batch_start(struct batch *batch)
{
    TAILQ_INIT(&batch->all);
    TAILQ_INIT(&batch->unsent);
    STAILQ_INIT(&batch->asked);
    batch->program_times = json_object();
    batch->printer = (struct printer){.client = batch->client, .tally = &batch->tally};
    send_settings(batch);
}

bool batch_has_room(const struct batch *batch)
{
    return !batch->halted && TAILQ_EMPTY(&batch->unsent) && batch->underway < batch->window &&
           batch->count < batch->window + HELD_MAX && batch->client->output.size < MIB &&
           batch->unanswered_bytes < 4 * MIB;
}

void batch_add(struct batch *batch, int64_t number, json_t *job, struct buffer *input, char *tag)
{
    struct member *member = xmalloc(sizeof(*member));
    *member = (struct member){.number = number,
                              .request = job,
                              .input = *input,
                              .output.output = {tag, .whole_lines = batch->line_buffer}};
    *input = (struct buffer){0};

    json_object_set_new(job, "op", json_string("submit"));
    if (member->input.size > 0)
        json_object_set_new(job, "stdin_size", json_integer((json_int_t)member->input.size));
    TAILQ_INSERT_TAIL(&batch->all, member, in_all);
    TAILQ_INSERT_TAIL(&batch->unsent, member, in_unsent);
    batch->count++;
    send_unsent(batch);
}

static void take_reply(struct batch *batch, const json_t *reply)
{
    AUTO_FREE struct question *question = STAILQ_FIRST(&batch->asked);

    if (!question) {
        client_check(batch->client, reply);
        return;
    }
    STAILQ_REMOVE_HEAD(&batch->asked, link);
    if (question->take)
        question->take(batch, question->member, reply);
}

static void take_output(struct batch *batch, struct member *member, const json_t *event)
{
    if (batch->line_buffer)
        printer_pass(&batch->printer, &member->output, event);
    else if (!output_warn(&member->output.output, event))
        json_to_bytes(json_get(event, "data"), &member->output.streams[event_stream(event)]);
}

/* A job that is kept may have outlasted its output. Tells whether its standard output is safe even
 * so. */
static bool take_saved_output(struct held_output *output, const json_t *job)
{
    AUTO_BUFFER struct buffer line = {0};
    size_t size = (size_t)json_get_integer(job, "stdout_bytes");

    if (json_to_bytes(json_get(job, "last_line"), &line) < 0 || size > line.size + 1)
        return json_get(job, "last_line") && json_get(job, "stdout_file");
    buffer_add(&line, "\n", 1);
    buffer_add(&output->streams[STREAM_STDOUT], line.data, size);
    return true;
}

static void take_result(struct batch *batch, struct member *member, const json_t *job,
                        bool output_kept)
{
    struct held_output *output = &member->output;
    bool wants_output = !batch->as_json;

    if (!wants_output)
        held_output_free(output);
    if (output_kept && wants_output)
        output->kept_attempt = json_get_integer(job, "attempt");
    else if (output_kept)
        let_output_go(batch, member);
    if (batch->as_json || record_has_result(job)) {
        json_print(&output->streams[STREAM_STDOUT],
                   batch->as_json ? job : json_object_get(job, "result"));
        buffer_add_text(&output->streams[STREAM_STDOUT], "\n");
    }
    if (wants_output && !take_saved_output(output, job) &&
        (json_get_bool(job, "output_deleted") || json_get_bool(job, "truncated"))) {
        progress_erase(&batch->tally.bar);
        output_check(&output->output, NULL, job);
    }
    tally_add_job(&batch->tally, job);
    finish(batch, member);
}

static void take_line(struct batch *batch, const json_t *line)
{
    const json_t *job = json_get(line, "job");
    struct member key = {.id = json_get_integer(job ? job : line, "id")};
    struct member *member = RB_FIND(member_tree, &batch->by_id, &key);

    if (!json_get(line, "event"))
        take_reply(batch, line);
    else if (member && job)
        take_result(batch, member, job, json_get_bool(line, "output_kept"));
    else if (member && json_get(line, "stream"))
        take_output(batch, member, line);
}

/* Accepted jobs are followed first, because a blocked submission would hold that back. */
static void resume(struct batch *batch)
{
    struct questions before = STAILQ_HEAD_INITIALIZER(before);
    struct question *question, *next;
    struct member *member;

    STAILQ_CONCAT(&before, &batch->asked);
    batch->unanswered_bytes = 0;
    client_reconnect(batch->client);
    send_settings(batch);
    TAILQ_FOREACH(member, &batch->all, in_all) {
        if (member->id && (!member->finished || member->output.kept_attempt))
            follow(batch, member);
    }
    STAILQ_FOREACH_SAFE(question, &before, link, next) {
        /* The daemon may have stored it, and then knows it by its item and its call. */
        if (question->take == submitted) {
            json_object_set_new(question->member->request, "resume", json_true());
            submit(batch, question->member);
        }
        free(question);
    }
}

void batch_receive(struct batch *batch)
{
    for (json_t *line; (line = client_next(batch->client)); json_decref(line))
        take_line(batch, line);
    if (batch->client->lost)
        resume(batch);
    send_unsent(batch);
}

void batch_free(struct batch *batch)
{
    struct member *member, *next;
    struct question *question, *later;

    TAILQ_FOREACH_SAFE(member, &batch->all, in_all, next)
        member_free(batch, member);
    STAILQ_FOREACH_SAFE(question, &batch->asked, link, later)
        free(question);
    printer_free(&batch->printer);
    json_decref(batch->program_times);
    free(batch->changed_program);
    free(batch->first_cause);
    json_decref(batch->hooks);
    json_decref(batch->opening);
}
