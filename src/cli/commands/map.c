#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/batch/batch.h"
#include "cli/batch/items.h"
#include "cli/batch/keys.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/record.h"
#include "wire/state.h"

/*
 * Without -j, jobs are submitted beyond the pool's max to keep its queue from running dry. They
 * are topped up in bursts, because each burst costs the daemon one sync.
 */
#define SURPLUS_MAX 512
#define SURPLUS_MIN 256
#define JOBS_MAX 100000
/* On a terminal so much input is read ahead, to know how many items there are. */
#define READ_AHEAD MIB
#define CANCEL_INTERVAL 0.2
/* Submissions that are unanswered so long after the rest have ended are blocked. */
#define BLOCKED_AFTER 1.0

struct map {
    struct invocation *invocation;
    struct items items;
    struct client client;
    struct batch batch;
    size_t top_up_at; /* nothing is submitted while more jobs than this are underway */
    struct keys keys;
};

static void print_command(const json_t *job)
{
    AUTO_BUFFER struct buffer line = {0};
    const json_t *argv = json_get(job, "argv");
    json_to_bytes(json_get(job, "command"), &line);
    for (size_t i = 0; i < json_array_size(argv); i++) {
        AUTO_BUFFER struct buffer word = {0};
        json_to_bytes(json_array_get(argv, i), &word);
        buffer_add_text(&line, i ? " " : "");
        text_quote(&line, word.data);
    }
    AUTO_FREE char *escaped = isatty(STDOUT_FILENO) ? text_escaped(line.data) : NULL;
    puts(escaped ? escaped : line.data);
}

static int dry_run(struct items *items)
{
    int status = EXIT_SUCCESS;
    while (!items_exhausted(items)) {
        items_read(items);
        for (const char *item; (item = items_next(items));) {
            AUTO_FREE char *why = NULL;
            AUTO_JSON json_t *job = items_job(items, item, &why);
            if (job)
                print_command(job);
            else
                say("item %" PRId64 " would not be run: %s", items->taken, why);
            status = job ? status : EXIT_REFUSED;
        }
    }
    return status;
}

static void feed(struct map *map)
{
    struct batch *batch = &map->batch;
    bool halting = wants(map->invocation, "halt-on-error");
    bool low = batch->underway <= map->top_up_at;
    const char *item;
    while (low && !(halting && batch->tally.failed) && batch_has_room(batch) &&
           (item = items_next(&map->items))) {
        AUTO_FREE char *why = NULL;
        json_t *job = items_job(&map->items, item, &why);
        if (!job) {
            tally_add_refusal(&batch->tally, map->items.taken, why);
            continue;
        }
        json_object_set_new(job, "key", keys_next(&map->keys, job, map->items.taken));
        batch_add(batch, map->items.taken, job);
    }
    batch->halted = batch->halted || (halting && batch->tally.failed);
}

static void cancel(struct map *map, bool running_too)
{
    AUTO_CLIENT struct client second = client_beside(&map->client);
    AUTO_JSON json_t *request = json_pack("{sssb}", "label", map->keys.label, "all", true);
    if (!running_too)
        json_object_set_new(request, "state", json_pack("[ss]", "waiting", "queued"));
    json_decref(client_call(&second, "cancel", request, 0));
}

static bool interrupted(const struct map *map)
{
    return map->client.signal || map->batch.printer.error;
}

/* Submissions may still be on their way, so cancelling is repeated until all are accounted for. */
static void wind_down(struct map *map)
{
    struct batch *batch = &map->batch;
    double cancel_at = 0, leave_at = INFINITY;

    batch->halted = true;
    while (batch->underway > 0 && map->client.signal_count < 2) {
        double now = clock_seconds(CLOCK_MONOTONIC);
        leave_at = batch->accepted > 0 ? INFINITY : MIN(leave_at, now + BLOCKED_AFTER);
        if (now >= leave_at)
            break;
        if (now >= cancel_at) {
            cancel(map, interrupted(map));
            cancel_at = now + CANCEL_INTERVAL;
        }
        client_wait(&map->client, -1, cancel_at);
        batch_receive(batch);
    }
    close_fd(&map->client.fd);
    cancel(map, interrupted(map));
}

static void run_batch(struct map *map)
{
    struct batch *batch = &map->batch;
    struct items *items = &map->items;
    bool halting = wants(map->invocation, "halt-on-error");

    for (batch_start(batch); feed(map), !interrupted(map) && !(halting && batch->halted);
         batch_receive(batch)) {
        if (batch->underway == 0 && (batch->halted || items_exhausted(items)))
            return;
        bool hungry =
            !batch->halted && items_want_input(items, batch->tally.on_terminal ? READ_AHEAD : 0);
        double redraw_at = tally_draw(&batch->tally, items->seen, items->ended);
        if (client_wait(&map->client, hungry ? STDIN_FILENO : -1, redraw_at))
            items_read(items);
    }
    wind_down(map);
}

static void set_window(struct map *map, const json_t *pool)
{
    const struct invocation *invocation = map->invocation;
    struct batch *batch = &map->batch;
    size_t max = (size_t)json_get_integer(pool, "max");
    /* A job that was never queued cannot start after a failure. */
    batch->window = max + (wants(invocation, "halt-on-error") ? 0 : SURPLUS_MAX);
    map->top_up_at = max + SURPLUS_MIN;
    if (!wants(invocation, "jobs"))
        return;
    batch->window = (size_t)MIN(json_get_integer(invocation->own, "jobs"), JOBS_MAX);
    map->top_up_at = batch->window;
    if (batch->window > max)
        say("warning: pool %s runs at most %zu jobs at once (its max), so -j %zu is not reached",
            json_get_text(pool, "name"), max, batch->window);
    if (batch->detached)
        batch->chain = xcalloc(batch->window, sizeof(*batch->chain));
}

/* The batch always has a label of its own, so that cancelling it touches no other. */
static void describe_batch(struct map *map)
{
    struct invocation *invocation = map->invocation;
    json_t *defaults = invocation->request;
    const char *pool_name = json_string_value(json_get(defaults, "pool"));
    AUTO_JSON json_t *pool = client_pool_status(&map->client, pool_name);
    if (!pool)
        fail(invocation, EXIT_REFUSED, "there is no pool \"%s\"", pool_name);
    map->items.payloads = json_get_bool(pool, "handler");
    if (map->items.payloads && (invocation->word_count > 0 || wants(invocation, "command")))
        fail(invocation, EXIT_USAGE,
             "pool %s has a handler, so give no command: each line is a payload",
             json_get_text(pool, "name"));

    keys_init(&map->keys, &map->client);
    map->batch = (struct batch){
        .client = &map->client,
        .defaults = defaults,
        .retried_states = map->keys.given ? 1U << JOB_CANCELLED : 0,
        .detached = wants(invocation, "detach"),
        .keep_order = wants(invocation, "keep-order"),
        .as_json = wants(invocation, "json"),
        .tally = tally_new(!wants(invocation, "detach")),
    };
    map->batch.tally.names_alike = json_get(defaults, "name");
    set_window(map, pool);

    if (!map->items.payloads)
        job_add_context(invocation);
    job_add_input(invocation);
    if (!json_get(defaults, "labels"))
        json_object_set_new(defaults, "labels", json_array());
    json_array_append_new(json_get(defaults, "labels"), json_string(map->keys.label));
    json_object_update_new(defaults,
                           json_pack("{sssbsbsi}", "op", "defaults", "block", true, "follow",
                                     !map->batch.detached, "follow_limit", (int)OUTPUT_HELD_MAX));
}

static int conclude(struct map *map)
{
    struct batch *batch = &map->batch;
    int error = batch->printer.error;
    /* Jobs from an earlier run may lack the labels of this one. */
    const char *label =
        batch->has_duplicates
            ? map->keys.label
            : json_string_value(json_array_get(json_get(batch->defaults, "labels"), 0));

    tally_finish(&batch->tally, map->invocation, map->keys.label);
    if (batch->halted && !items_exhausted(&map->items) && error != -EPIPE)
        say("the input after item %" PRId64 " was not submitted", map->items.taken);
    if (error && error != -EPIPE)
        say("cannot pass on the output: %s", strerror(-error));
    if (batch->detached)
        puts(label);

    if (map->client.signal || error == -EPIPE)
        return EXIT_SIGNAL_BASE + (map->client.signal ? map->client.signal : SIGPIPE);
    return batch->tally.failed || batch->tally.output_lost || error ? EXIT_REFUSED : EXIT_SUCCESS;
}

static int run_map(struct invocation *invocation)
{
    if (wants(invocation, "detach") && wants(invocation, "halt-on-error"))
        fail(invocation, EXIT_USAGE,
             "--halt-on-error has to see the jobs, so it cannot go with --detach");
    if (wants(invocation, "stdin") && strcmp(flag_text(invocation, "stdin"), "-") == 0)
        fail(invocation, EXIT_USAGE, "standard input holds the items, so --stdin needs a file");
    if (wants(invocation, "shell") && invocation->word_count > 0)
        fail(invocation, EXIT_USAGE, "--shell needs -c, as in: --shell bash -c 'FUNCTION {}'");

    struct map map = {.invocation = invocation};
    items_init(&map.items, invocation);
    int status;
    if (wants(invocation, "dry-run")) {
        status = dry_run(&map.items);
    } else {
        map.client = client_open(invocation);
        client_greet(&map.client);
        describe_batch(&map);
        client_catch_signals(&map.client);
        run_batch(&map);
        status = conclude(&map);
        batch_free(&map.batch);
        keys_free(&map.keys);
        client_close(&map.client);
    }
    items_free(&map.items);
    return status;
}

static const struct flag flags[] = {
    {"null", '0', NULL, "items end with NUL, not with a newline", NULL, NULL},
    {"jobs", 'j', "N", "at most so many at once", &value_id, NULL},
    {"keep-order", 'k', NULL, "print output in the order of the input", NULL, NULL},
    {"halt-on-error", 0, NULL, "start no more after the first failure", NULL, NULL},
    {"dry-run", 0, NULL, "print the commands, and run none", NULL, NULL},
    {"detach", 0, NULL, "submit all, print the batch's label, and return", NULL, NULL},
    {"key", 0, "TEXT", "a batch repeated with this key makes no new jobs", &value_text, NULL},
    {0},
};

const struct command command_map = {
    "map",
    "Run a job for each line of standard input",
    "[OPTIONS] [CMD [ARG...]]",
    "  find . -name '*.wav' -print0 | tpool map -0 flac {}\n"
    "  ls *.png | tpool map -c 'convert {} thumbs/{/.}.jpg'\n"
    "  tpool map -j 4 < commands.txt\n",
    {flags, job_flags, json_flag},
    .job_options = NOT_FOR_BATCHES,
    .takes_command = true,
    .run = run_map,
};
