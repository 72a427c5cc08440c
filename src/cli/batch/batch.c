#include "cli/batch/batch.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/batch/spool.h"
#include "cli/record.h"

/* With --keep-order, so many finished jobs may wait for an earlier one before the batch does. */
#define HELD_MAX 2048

struct member {
    TAILQ_ENTRY(member) in_all, in_line;
    RB_ENTRY(member) by_id;
    int64_t number;
    int64_t id;      /* 0 until it is accepted */
    json_t *request; /* until then */
    struct position position;
    struct spool spools[STREAM_COUNT];
    bool finished;
};

static int compare_ids(const struct member *a, const struct member *b)
{
    return COMPARE(a->id, b->id);
}

RB_GENERATE_INTERNAL(member_tree, member, by_id, compare_ids, UNUSED static)

static void forget_output(struct member *member)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        spool_free(&member->spools[stream]);
}

static void member_free(struct batch *batch, struct member *member)
{
    TAILQ_REMOVE(&batch->all, member, in_all);
    batch->count--;
    forget_output(member);
    json_decref(member->request);
    free(member);
}

static void note_error(struct batch *batch, int r)
{
    if (r < 0 && !batch->error)
        batch->error = r;
}

static void print(struct batch *batch, struct member *member)
{
    for (enum stream stream = 0; stream < STREAM_COUNT && !batch->error; stream++) {
        struct spool *spool = &member->spools[stream];
        if (spool->memory.size > 0 || spool->spilled)
            tally_erase(&batch->tally);
        note_error(batch,
                   spool_write(spool, stream == STREAM_STDERR ? STDERR_FILENO : STDOUT_FILENO));
    }
    member_free(batch, member);
}

static void finish(struct batch *batch, struct member *member)
{
    batch->underway--;
    member->finished = true;
    if (!batch->keep_order) {
        print(batch, member);
        return;
    }
    struct member *next;
    TAILQ_FOREACH_SAFE(member, &batch->all, in_all, next) {
        if (!member->finished)
            break;
        print(batch, member);
    }
}

static void ask(struct batch *batch, struct member *member)
{
    AUTO_JSON json_t *resume = member->id ? position_resume(&member->position, member->id) : NULL;
    client_send(batch->client, resume ? resume : member->request);
    TAILQ_INSERT_TAIL(&batch->asked, member, in_line);
}

static void send_unsent(struct batch *batch)
{
    struct member *member;
    while (!batch->halted && batch->underway < batch->window &&
           (member = TAILQ_FIRST(&batch->unsent))) {
        TAILQ_REMOVE(&batch->unsent, member, in_line);
        batch->underway++;
        ask(batch, member);
    }
}

static void send_defaults(struct batch *batch)
{
    client_send(batch->client, batch->defaults);
    batch->defaults_unanswered = true;
}

void batch_start(struct batch *batch)
{
    TAILQ_INIT(&batch->all);
    TAILQ_INIT(&batch->unsent);
    TAILQ_INIT(&batch->asked);
    send_defaults(batch);
}

bool batch_has_room(const struct batch *batch)
{
    return !batch->halted && TAILQ_EMPTY(&batch->unsent) && batch->underway < batch->window &&
           batch->count < batch->window + HELD_MAX && batch->client->output.size < MIB;
}

static int64_t *chain_link(const struct batch *batch, int64_t number)
{
    return &batch->chain[(size_t)number % batch->window];
}

void batch_add(struct batch *batch, int64_t number, json_t *job)
{
    json_object_set_new(job, "op", json_string("submit"));
    json_object_set_new(job, "key", json_sprintf("%s-%09" PRId64, batch->key_prefix, number));
    if (batch->chain && *chain_link(batch, number))
        json_object_set_new(job, "after_any",
                            json_pack("[I]", (json_int_t)*chain_link(batch, number)));

    struct member *member = xmalloc(sizeof(*member));
    *member = (struct member){.number = number, .request = job};
    TAILQ_INSERT_TAIL(&batch->all, member, in_all);
    TAILQ_INSERT_TAIL(&batch->unsent, member, in_line);
    batch->count++;
    send_unsent(batch);
}

static void take_refusal(struct batch *batch, struct member *member, const json_t *reply)
{
    bool its_own = reply_has_error(reply, "too_large") || reply_has_error(reply, "bad_request");
    if (member->id) {
        RB_REMOVE(member_tree, &batch->by_id, member);
        batch->accepted--;
    } else if (reply_has_error(reply, "quota") && batch->accepted > 0) {
        /* The user's limit is below the window, so the window shrinks to it. */
        batch->window = batch->accepted;
        batch->underway--;
        TAILQ_INSERT_TAIL(&batch->unsent, member, in_line);
        return;
    } else if (!its_own) {
        batch->halted = true;
    }
    tally_add_refusal(&batch->tally, member->number, json_get_text(reply, "message"));
    finish(batch, member);
}

static void take_reply(struct batch *batch, const json_t *reply)
{
    struct member *member = TAILQ_FIRST(&batch->asked);
    if (batch->defaults_unanswered || !member) {
        client_check(batch->client, reply);
        batch->defaults_unanswered = false;
        return;
    }
    TAILQ_REMOVE(&batch->asked, member, in_line);
    if (!json_get_bool(reply, "ok")) {
        take_refusal(batch, member, reply);
    } else if (batch->detached) {
        if (batch->chain)
            *chain_link(batch, member->number) = json_get_integer(reply, "id");
        batch->tally.done++;
        finish(batch, member);
    } else if (!member->id) {
        member->id = json_get_integer(reply, "id");
        json_decref(TAKE(member->request));
        RB_INSERT(member_tree, &batch->by_id, member);
        batch->accepted++;
    }
}

/* Only the last attempt's output is printed. */
static void take_output(struct batch *batch, struct member *member, const json_t *event)
{
    AUTO_BUFFER struct buffer data = {0};
    if (json_get_integer(event, "attempt") != member->position.attempt)
        forget_output(member);
    enum stream stream = position_advance(&member->position, event, &data);
    if (!batch->as_json)
        note_error(batch, spool_add(&member->spools[stream], data.data, data.size));
}

static void take_result(struct batch *batch, struct member *member, const json_t *job)
{
    AUTO_BUFFER struct buffer line = {0};
    if (json_get_integer(job, "attempt") != member->position.attempt)
        forget_output(member);
    if (batch->as_json || record_has_result(job)) {
        json_print(&line, batch->as_json ? job : json_object_get(job, "result"));
        buffer_add_text(&line, "\n");
        note_error(batch, spool_add(&member->spools[STREAM_STDOUT], line.data, line.size));
    }
    if (json_get_bool(job, "truncated")) {
        tally_erase(&batch->tally);
        say("job %" PRId64 ": some of its output was dropped", member->id);
    }
    RB_REMOVE(member_tree, &batch->by_id, member);
    batch->accepted--;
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
        take_result(batch, member, job);
    else if (member)
        take_output(batch, member, line);
}

/* Accepted jobs are followed first, because a blocked submission would hold that back. */
static void resume(struct batch *batch)
{
    struct members unanswered = TAILQ_HEAD_INITIALIZER(unanswered);
    struct member *member, *next;
    TAILQ_FOREACH_SAFE(member, &batch->asked, in_line, next)
        if (!member->id)
            TAILQ_INSERT_TAIL(&unanswered, member, in_line);
    TAILQ_INIT(&batch->asked);

    client_reconnect(batch->client);
    send_defaults(batch);
    RB_FOREACH(member, member_tree, &batch->by_id)
        ask(batch, member);
    TAILQ_FOREACH_SAFE(member, &unanswered, in_line, next)
        ask(batch, member);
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
    TAILQ_FOREACH_SAFE(member, &batch->all, in_all, next)
        member_free(batch, member);
    free(batch->chain);
}
