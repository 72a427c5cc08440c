/* tpool tune: gathers the history, replays it, and puts the findings in one JSON object. */
#include <math.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/flags.h"
#include "cli/view/tune_report.h"
#include "cli/views.h"
#include "tune/advice.h"

#define WEEK (7 * 86400.0)
#define ENOUGH_RUNS 100

static void add_runs(struct history *history, const json_t *rows, bool with_needs)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        double cell[9];
        json_t *granted =
            with_needs ? json_array_get(json_array_get(rows, i), ARRAY_SIZE(cell)) : NULL;
        for (size_t j = 0; j < ARRAY_SIZE(cell); j++)
            cell[j] = json_number_value(json_array_get(json_array_get(rows, i), j));
        *APPEND(history->runs, history->count) = (struct run){
            cell[0] / 1e6,    cell[1] / 1e6,
            cell[2] / 1e6,    cell[3] / 1e6,
            cell[4],          (uint32_t)cell[5],
            (int32_t)cell[6], (uint64_t)cell[7],
            cell[8] / 1e6,    json_is_object(granted) ? json_incref(granted) : NULL,
            .alone = 0,
        };
    }
}

/* What a handler holds is its worker's, and not its jobs'. */
static void fetch_history(struct client *client, const json_t *status, bool with_needs,
                          struct history *history)
{
    AUTO_JSON json_t *request = json_copy(client->invocation->request);
    history->resources = json_get(status, "resources");
    history->cpus = json_get_number(status, "cpus");
    history->memory = machine_memory();
    history->tick = json_get_number(status, "tick");
    if (!json_get(request, "since"))
        json_object_set_new(request, "since", json_real(WEEK));

    for (bool more = true; more;) {
        AUTO_JSON json_t *reply = client_call(client, "history", request, 0);
        add_runs(history, json_get(reply, "runs"), with_needs);
        json_object_set(request, "after_id", json_get(reply, "last_id"));
        more = json_get_bool(reply, "more");
    }
    history_prepare(history);
}

/* The daemon works out what the changes come to, by the config's own rules, and changes nothing. */
static json_t *fetch_settings(struct client *client, const json_t *changes)
{
    AUTO_JSON json_t *request = json_pack("{sbs{}sO*}", "dry_run", true, "values", "pool",
                                          json_get(client->invocation->request, "pool"));
    for (size_t i = 0; i < json_array_size(changes); i++)
        parse_setting(client->invocation, json_get(request, "values"),
                      json_string_value(json_array_get(changes, i)));
    AUTO_JSON json_t *reply = client_call(client, "set", request, CALL_MAY_FAIL);
    if (reply_has_error(reply, "denied"))
        fail(client->invocation, EXIT_REFUSED, "tune is only for the user who runs the daemon");
    client_check(client, reply);
    return json_incref(json_get(reply, "pool"));
}

static struct policy policy_of(const json_t *pool)
{
    return (struct policy){
        .kind = (enum policy_kind)text_find(policy_names, json_get_text(pool, "policy")),
        .min = (unsigned)json_get_integer(pool, "min"),
        .max = (unsigned)json_get_integer(pool, "max"),
        .queue =
            json_get(pool, "queue") ? (size_t)json_get_integer(pool, "queue") : QUEUE_UNBOUNDED,
        .when_full = (enum when_full)text_find(when_full_names, json_get_text(pool, "when_full")),
        .trim_interval =
            json_get(pool, "trim_interval") ? json_get_number(pool, "trim_interval") : INFINITY,
        .keep_alive = json_get(pool, "keep_alive") ? json_get_number(pool, "keep_alive") : INFINITY,
    };
}

static double rounded(double value)
{
    return round(value * 1e6) / 1e6;
}

static json_t *waits_json(const struct forecast *forecast)
{
    return json_pack("{sfsfsf}", "mean_wait", rounded(forecast->mean_wait), "median_wait",
                     rounded(forecast->median_wait), "p95_wait", rounded(forecast->p95_wait));
}

static json_t *trial_json(const struct trial *trial)
{
    const struct forecast *forecast = &trial->forecast;
    json_t *json = json_pack("{sssisi}", "policy", policy_names[trial->policy.kind], "min",
                             (int)trial->policy.min, "max", (int)trial->policy.max);
    json_object_update_new(json, waits_json(forecast));
    json_object_update_new(json,
                           json_pack("{sIsfsisIsI}", "rejections", (json_int_t)forecast->rejections,
                                     "average_workers", rounded(forecast->average_workers),
                                     "peak_workers", (int)forecast->peak_workers, "cold_starts",
                                     (json_int_t)forecast->cold_starts, "peak_memory",
                                     (json_int_t)forecast->peak_memory));
    return json;
}

static void PRINTF(2, 3) note(json_t *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(json_get(report, "notes"), json_vsprintf(format, arguments));
    va_end(arguments);
}

static void add_caveats(json_t *report, const struct history *history, const json_t *pool,
                        const struct forecast *real, const struct forecast *replayed)
{
    bool has_needs = false;
    for (size_t i = 0; i < history->count; i++)
        has_needs = has_needs || history->runs[i].granted;

    if (history->count < ENOUGH_RUNS)
        note(report, "The history is too short to rely on: %zu jobs, where %d or more are needed.",
             history->count, ENOUGH_RUNS);
    if (fabs(real->mean_wait - replayed->mean_wait) > 0.25 * real->mean_wait + 0.02)
        note(report, "The replay differs from what happened. Settings may have changed, "
                     "the pool may have been paused, or other work may have had the CPUs.");
    if (is_cpu_bound(history))
        note(
            report,
            "These jobs are CPU-bound: with more than %.0f workers they start sooner but run slower.",
            history->cpus);
    if (has_needs)
        note(report, "Jobs wait for resources too. The replay has today's budget all to this pool, "
                     "and counts a job that no longer fits as rejected.");
    if (json_get(pool, "queue"))
        note(report, "Jobs that a full queue turned away are not in the history.");
    if (json_get_bool(pool, "launcher"))
        note(report, "CPU time and memory are the launcher's, and not the jobs'.");
}

static void add_answers(json_t *report, struct client *client, const struct history *history,
                        const struct policy *present)
{
    const struct own_options *options = &client->invocation->options;
    struct trial trial = {.policy = *present};
    if (options->try) {
        AUTO_JSON json_t *settings = fetch_settings(client, options->try);
        trial.policy = policy_of(settings);
        trial.forecast = replay(history, &trial.policy);
        json_object_set_new(report, "tried", trial_json(&trial));
    }
    if (present->kind == POLICY_ADAPTIVE || trial.policy.kind == POLICY_ADAPTIVE)
        note(
            report,
            "The replay of the adaptive policy knows only CPUs and memory. It cannot know where a server or a disk that the jobs share would slow down, so the real pool may stay smaller.");
    if (options->wait) {
        bool met = advise_for_goal(history, present, json_number_value(options->wait),
                                   machine_memory(), &trial);
        json_object_set_new(report, "goal",
                            json_pack("{sOsb}", "p95_wait", options->wait, "met", met));
        json_object_set_new(report, "recommended", trial_json(&trial));
    }
    if (options->try || options->wait)
        return;

    AUTO_FREE struct trial *trials = NULL;
    size_t count = advise_spread(history, present, &trials);
    json_object_set_new(report, "alternatives", json_array());
    for (size_t i = 0; i < count; i++)
        json_array_append_new(json_get(report, "alternatives"), trial_json(&trials[i]));
}

int view_tune(struct invocation *invocation)
{
    expect_no_words(invocation);
    AUTO_CLIENT struct client client = client_open(invocation);
    struct history history = {0};
    AUTO_JSON json_t *status = client_call(&client, "status", NULL, 0);
    AUTO_JSON json_t *pool = fetch_settings(&client, NULL);
    fetch_history(&client, status, !json_get_bool(pool, "handler"), &history);
    if (history.count == 0)
        fail(invocation, EXIT_REFUSED,
             "the history is too short: pool %s has run no jobs in that time",
             json_get_text(pool, "name"));

    struct trial present = {.policy = policy_of(pool)};
    struct forecast real = observed(&history);
    present.forecast = replay(&history, &present.policy);
    AUTO_JSON json_t *report =
        json_pack("{sOsOsIsfsisIsosos[]}", "pool", json_get(pool, "name"), "handler",
                  json_get(pool, "handler"), "jobs", (json_int_t)history.count, "span",
                  rounded(history.runs[history.count - 1].arrival), "cpus", (int)history.cpus,
                  "memory", (json_int_t)machine_memory(), "observed", waits_json(&real), "present",
                  trial_json(&present), "notes");
    add_caveats(report, &history, pool, &real, &present.forecast);
    add_answers(report, &client, &history, &present.policy);
    for (size_t i = 0; i < history.count; i++)
        json_decref(history.runs[i].granted);
    free(history.runs);

    if (invocation->options.json)
        print_json(report);
    else
        tune_report_print(report);
    return json_is_false(json_get(json_get(report, "goal"), "met")) ? EXIT_REFUSED : EXIT_SUCCESS;
}
