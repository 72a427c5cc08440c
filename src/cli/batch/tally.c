#include "cli/batch/tally.h"

#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/record.h"
#include "wire/state.h"

#define FAILURES_LISTED 20
#define DRAW_INTERVAL 0.1

/* Takes the line. */
static void add_failure(struct tally *tally, char *line)
{
    if (++tally->failed <= FAILURES_LISTED)
        buffer_add_string(&tally->failures, line);
    free(line);
}

void tally_add_job(struct tally *tally, const json_t *job)
{
    tally->done++;
    if (record_is(job, "succeeded"))
        return;
    int state = text_find(job_state_names, json_get_text(job, "state"));
    tally->failed_states |= state < 0 || json_get(job, "replaced") ? 0 : 1U << state;
    add_failure(tally, record_summary(job, tally->names_alike));
}

void tally_add_refusal(struct tally *tally, int64_t number, const char *why)
{
    tally->done++;
    add_failure(tally, xasprintf("item %" PRId64 " was not run: %s", number, why));
}

void tally_add_unknown(struct tally *tally, int64_t number, int64_t id)
{
    tally->done++;
    tally->unknown++;
    add_failure(tally, xasprintf("the outcome of item %" PRId64 " is unknown: job %" PRId64
                                 " was deleted before it could be read",
                                 number, id));
}

double tally_draw(struct tally *tally, int64_t total, bool total_is_final)
{
    if (!tally->bar.on_terminal)
        return INFINITY;
    double now = clock_seconds(CLOCK_MONOTONIC);
    if (now < tally->drawn_at + DRAW_INTERVAL)
        return tally->drawn_at + DRAW_INTERVAL;

    double rate = (double)tally->done / (now - tally->started_at);
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "%s  %.1f/s  %" PRId64 " failed", total_is_final ? "" : "+", rate,
                  tally->failed);
    if (tally->done > 0)
        buffer_printf(&line, "  %s%s left", total_is_final ? "" : "over ",
                      approximate_duration((double)(total - tally->done) / rate).text);

    progress_draw(&tally->bar, tally->done, total, line.data);
    tally->drawn_at = now;
    return now + DRAW_INTERVAL;
}

static void print_retry(const struct tally *tally, const struct invocation *invocation,
                        const char *label)
{
    AUTO_BUFFER struct buffer command = {0};
    buffer_add_text(&command, "tpool retry --label ");
    text_quote(&command, label);
    buffer_add_text(&command, " --state ");
    for (enum job_state state = 0; state < JOB_STATES_NAMED; state++)
        if (tally->failed_states & 1U << state)
            buffer_printf(&command, "%s,", job_state_names[state]);
    buffer_resize(&command, command.size - 1);
    if (invocation->options.socket) {
        buffer_add_text(&command, " --socket ");
        text_quote(&command, invocation->options.socket);
    }
    say("to run them again: %s", command.data);
}

void tally_finish(struct tally *tally, const struct invocation *invocation, const char *label)
{
    FOR_EACH_STRING(line, &tally->failures)
        say("%s", line);
    if (tally->failed > 0)
        say("%" PRId64 " of %" PRId64 " %s%s", tally->failed, tally->done,
            tally->unknown ? "are not known to have succeeded" : "did not succeed",
            tally->failed > FAILURES_LISTED ? "; the first are above" : "");
    if (tally->failed_states)
        print_retry(tally, invocation, label);
    buffer_free(&tally->failures);
}
