/* Runs a batch of map or sweep, from its first item to its summary. */
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/batch/batch.h"
#include "cli/batch/keys.h"
#include "cli/batch/rehearsal.h"
#include "cli/flags.h"
#include "cli/job.h"
#include "cli/reason.h"
#include "cli/record.h"
#include "cli/views.h"
#include "wire/state.h"

/*
 * Jobs are submitted beyond those that can run, to keep the pool's queue from running dry. They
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

struct driver {
    struct invocation *invocation;
    struct items items;
    struct work work;
    struct client client;
    struct batch batch;
    size_t top_up_at; /* nothing is submitted while more jobs than this are underway */
    struct keys keys;
    struct partners *partners;
    struct reason reason;
    int64_t done_before; /* when the reason was last put off */
};

static void print_command(const json_t *job)
{
    AUTO_FREE char *line = record_raw_command(job);
    AUTO_FREE char *escaped = isatty(STDOUT_FILENO) ? text_escaped(line) : NULL;
    puts(escaped ? escaped : line);
}

static int dry_run(struct driver *driver)
{
    const struct invocation *invocation = driver->invocation;
    int status = EXIT_SUCCESS;

    if (wants(invocation, "resume") || wants(invocation, "key"))
        say("warning: --dry-run does not ask the daemon, so it prints the items that --%s would skip too",
            wants(invocation, "key") ? "key" : "resume");
    if (wants(invocation, "after-each"))
        say("warning: --dry-run does not ask the daemon, so it does not check --after-each");
    while (!items_exhausted(&driver->items)) {
        AUTO_ITEM struct item item = {0};
        AUTO_FREE char *why = NULL;
        if (!items_next(&driver->items, &item)) {
            lines_read(&driver->items.lines);
            continue;
        }
        AUTO_JSON json_t *job = work_job(&driver->work, &item, &why);
        if (job && !guards_pass(driver->work.guards, &item, job, &why))
            json_decref(TAKE(job));
        if (job)
            print_command(job);
        else
            say("item %" PRId64 " would not be run: %s", item.number, why);
        status = job ? status : EXIT_REFUSED;
    }
    return status;
}

/* Tells whether there was one in hand. */
static bool add_item(struct driver *driver)
{
    AUTO_ITEM struct item item = {0};
    AUTO_FREE char *why = NULL;

    if (!items_next(&driver->items, &item))
        return false;
    /* There may be something to say about the item's earlier job. */
    if (driver->keys.given)
        tally_hide(&driver->batch.tally);
    json_t *job = keys_job(&driver->keys, &item, &why);
    if (job && !guards_pass(driver->work.guards, &item, job, &why))
        json_decref(TAKE(job));
    batch_open(&driver->batch);
    if (!job) {
        tally_add_refusal(&driver->batch.tally, item.number, why);
        driver->batch.has_refusals = true;
        return true;
    }
    batch_add(&driver->batch, item.number, job, &item.input,
              wants(driver->invocation, "tag") ? item_tag(&item) : NULL);
    return true;
}

static void feed(struct driver *driver)
{
    struct batch *batch = &driver->batch;
    bool halting = wants(driver->invocation, "halt-on-error");
    bool low = batch->underway <= driver->top_up_at;

    while (low && !(halting && batch->tally.failed) && batch_has_room(batch) && add_item(driver))
        continue;
    batch->halted = batch->halted || (halting && batch->tally.failed);
    if (items_exhausted(&driver->items) && batch_has_all_jobs(batch))
        batch_complete(batch);
}

static void cancel(struct driver *driver, bool running_too)
{
    AUTO_CLIENT struct client second = client_beside(&driver->client);
    json_decref(client_ask(&second, "cancel", "{sssbso*}", "label", driver->keys.label, "all", true,
                           "state", running_too ? NULL : json_pack("[ss]", "waiting", "queued")));
}

static bool interrupted(const struct driver *driver)
{
    return driver->client.signal || driver->batch.printer.error;
}

/* Submissions may still be on their way, so cancelling is repeated until all are accounted for. */
static void wind_down(struct driver *driver)
{
    struct batch *batch = &driver->batch;
    double cancel_at = 0, leave_at = INFINITY;

    batch->halted = true;
    while (batch->underway > 0 && driver->client.signal_count < 2) {
        double now = clock_seconds(CLOCK_MONOTONIC);
        leave_at = batch->accepted > 0 ? INFINITY : MIN(leave_at, now + BLOCKED_AFTER);
        if (now >= leave_at)
            break;
        if (now >= cancel_at) {
            cancel(driver, interrupted(driver));
            cancel_at = now + CANCEL_INTERVAL;
        }
        client_wait(&driver->client, -1, cancel_at);
        batch_receive(batch);
    }
    close_fd(&driver->client.fd);
    cancel(driver, interrupted(driver));
}

/* Gives the time at which to call it again. A batch that gets on needs no reason. */
static double tell_reason(struct driver *driver)
{
    struct batch *batch = &driver->batch;
    struct reason *reason = &driver->reason;

    if (isinf(reason->ask_at))
        return INFINITY;
    if (batch->underway == 0 || batch->tally.done > driver->done_before)
        *reason = reason_new();
    driver->done_before = batch->tally.done;
    AUTO_JSON json_t *selector = json_pack("{sssb}", "label", driver->keys.label, "all", true);
    if (batch->accepted > 0)
        reason_tell(reason, &driver->client, selector, &batch->tally.bar);
    else
        reason_tell_of_queue(reason, &driver->client, &batch->tally.bar);
    return reason->ask_at;
}

static void run_batch(struct driver *driver)
{
    struct batch *batch = &driver->batch;
    struct items *items = &driver->items;
    bool halting = wants(driver->invocation, "halt-on-error");

    driver->reason = reason_new();
    batch_start(batch);
    /* A batch that is given again stays as it was until an item has been taken. */
    if (!driver->keys.given)
        batch_open(batch);
    for (; feed(driver), !interrupted(driver) && !(halting && batch->halted);
         batch_receive(batch)) {
        if (batch->underway == 0 && (batch->halted || items_exhausted(items)))
            return;
        bool hungry = !batch->halted &&
                      items_want_input(items, batch->tally.bar.on_terminal ? READ_AHEAD : 0),
             is_final;
        int64_t total = items_total(items, &is_final);
        double ask_at = tell_reason(driver);
        double redraw_at = tally_draw(&batch->tally, total, is_final);
        if (client_wait(&driver->client, hungry ? STDIN_FILENO : -1, MIN(redraw_at, ask_at)))
            lines_read(&items->lines);
    }
    wind_down(driver);
}

/* As in GNU parallel: a count, a share of the CPUs, or so many more or fewer than those. 0 is no
 * limit. */
static size_t parse_jobs(const struct invocation *invocation)
{
    const char *text = wants(invocation, "jobs") ? flag_text(invocation, "jobs") : "0";
    bool relative = *text == '+' || *text == '-', share = *text && text[strlen(text) - 1] == '%';
    AUTO_FREE char *digits = xstrndup(text + relative, strlen(text) - relative - share);
    double number, cpus = usable_cpus();

    if (parse_number(digits, &number) < 0 || (!share && number != floor(number)) ||
        (share && relative))
        fail(
            invocation, EXIT_USAGE,
            "--jobs needs a number such as 4, 0 for no limit, or a share of the CPUs such as 200%%, not \"%s\"",
            text);
    if (share || relative)
        number = fmax(share          ? floor(cpus * number / 100)
                      : *text == '-' ? cpus - number
                                     : cpus + number,
                      1);
    return (size_t)fmin(number, JOBS_MAX);
}

static void set_window(struct driver *driver, const json_t *pool)
{
    const struct invocation *invocation = driver->invocation;
    size_t max = (size_t)json_get_integer(pool, "max"), most = parse_jobs(invocation),
           width = most ? most : max;
    /* A job that was never queued cannot start after a failure, or print before an earlier one. */
    bool just_in_time = !driver->batch.detached && (wants(invocation, "halt-on-error") ||
                                                    (driver->batch.line_buffer && width == 1));
    /* Blocks of input are large. */
    size_t surplus = just_in_time                ? 0
                     : wants(invocation, "pipe") ? MIN(width, SURPLUS_MIN)
                                                 : SURPLUS_MAX;

    driver->batch.window = width + surplus;
    driver->top_up_at = width + SURPLUS_MIN;
    if (driver->items.spread)
        driver->items.spread = json_get(pool, "target") && !most
                                   ? MIN(max, 2 * (size_t)usable_cpus())
                                   : MIN(width, max);
    if (most > max)
        say("warning: pool %s runs at most %zu jobs at once (its max), so -j %zu is not reached",
            json_get_text(pool, "name"), max, most);
    if (!wants(invocation, "jobs"))
        return;
    json_decref(client_ask(&driver->client, "limit", "{ssso*sb}", "label", driver->keys.label,
                           "most", most ? json_integer((json_int_t)most) : NULL, "for_batch",
                           true));
}

/* Move the hooks from the job defaults to one request for the batch. */
static void move_hooks(struct driver *driver)
{
    json_t *job = driver->invocation->request;

    if (!json_get(job, "on_failure") && !json_get(job, "on_finish"))
        return;
    driver->batch.hooks =
        json_pack("{sssssO*sO*sO*}", "op", "hook", "label", driver->keys.label, "on_failure",
                  json_get(job, "on_failure"), "on_finish", json_get(job, "on_finish"), "set_env",
                  json_get(job, "set_env"));
    job_add_context(driver->invocation, driver->batch.hooks);
    if (json_get(job, "labels") && !driver->keys.given)
        json_object_set(driver->batch.hooks, "name", json_array_get(json_get(job, "labels"), 0));
    json_object_del(job, "on_failure");
    json_object_del(job, "on_finish");
}

static void await_replies(struct driver *driver)
{
    while (driver->client.fd >= 0 && !STAILQ_EMPTY(&driver->batch.asked)) {
        client_wait(&driver->client, -1, INFINITY);
        batch_receive(&driver->batch);
    }
}

/* A new batch that made no job leaves no trace, so it does not spoil the label for the next try. */
static void close_batch(struct driver *driver)
{
    struct batch *batch = &driver->batch;
    bool is_void = !driver->keys.given && batch->made + batch->kept == 0 && batch->underway == 0,
         is_whole = items_exhausted(&driver->items) && batch_has_all_jobs(batch);

    if (!batch->is_open || (!is_void && !is_whole))
        return;
    if (wants(driver->invocation, "resume"))
        earlier_complete_batches(driver->keys.earlier);
    batch_complete(batch);
    await_replies(driver);
    if (driver->client.fd >= 0)
        return;
    AUTO_CLIENT struct client second = client_beside(&driver->client);
    json_decref(client_call(&second, "batch", batch->opening, 0));
}

/* Tells the daemon that the batch has all its jobs. Without this its hooks count it as failed. */
static void release_hooks(struct driver *driver)
{
    await_replies(driver);
    AUTO_CLIENT struct client second = client_beside(&driver->client);
    json_decref(client_ask(&second, "hook", "{ss}", "label", driver->keys.label));
}

/* The batch always has a label of its own, so that cancelling it touches no other. */
static void describe_batch(struct driver *driver)
{
    struct invocation *invocation = driver->invocation;
    json_t *defaults = invocation->request;
    const char *pool_name = json_string_value(json_get(defaults, "pool"));
    AUTO_JSON json_t *status = client_call(&driver->client, "status", NULL, 0);
    const json_t *pool = status_pool(status, pool_name);
    if (!pool)
        fail(invocation, EXIT_REFUSED, "there is no pool \"%s\"", pool_name);
    driver->work.payloads = driver->items.lines.skips_blanks = json_get_bool(pool, "handler");
    if (driver->work.payloads && (invocation->word_count > 0 || wants(invocation, "command")))
        fail(invocation, EXIT_USAGE,
             "pool %s has a handler, so give no command: each line is a payload",
             json_get_text(pool, "name"));

    if (wants(invocation, "detach") && driver->items.sources.count && !driver->items.group_max &&
        !wants(invocation, "resume") && !wants(invocation, "key"))
        json_decref(client_ask(&driver->client, "submit", "{sbsIsO*ss}", "dry_run", true, "count",
                               (json_int_t)driver->items.sources.total, "pool",
                               json_get(defaults, "pool"),
                               driver->work.payloads ? "payload" : "command", ":"));
    if (wants(invocation, "after-each"))
        driver->partners =
            partners_new(&driver->client, &driver->work, flag_text(invocation, "after-each"));
    rehearse(&driver->work, &driver->items, driver->partners, &driver->client);
    keys_init(&driver->keys, &driver->client, &driver->work, driver->partners);
    driver->batch = (struct batch){
        .client = &driver->client,
        .defaults = defaults,
        .retried_states = wants(invocation, "resume") ? ~0U << JOB_FAILED
                          : driver->keys.given        ? 1U << JOB_CANCELLED
                                                      : 0,
        .updates_retried = wants(invocation, "resume"),
        .line_buffer = wants(invocation, "line-buffer") && !wants(invocation, "keep-order") &&
                       !wants(invocation, "json"),
        .detached = wants(invocation, "detach"),
        .keep_order = wants(invocation, "keep-order"),
        .as_json = wants(invocation, "json"),
        .tally = {.bar.on_terminal = !wants(invocation, "detach") && isatty(STDERR_FILENO),
                  .names_alike = json_get(defaults, "name"),
                  .started_at = clock_seconds(CLOCK_MONOTONIC)},
    };
    set_window(driver, pool);
    client_resolve_labels(&driver->client, defaults);
    move_hooks(driver);

    if (!driver->work.payloads)
        job_add_context(invocation, defaults);
    job_add_input(invocation);
    json_object_set_new(defaults, "transient_key", json_true());
    json_object_set_new(defaults, "follow_brief", json_boolean(!driver->batch.as_json));
    if (!json_get(defaults, "labels"))
        json_object_set_new(defaults, "labels", json_array());
    json_array_append_new(json_get(defaults, "labels"), json_string(driver->keys.label));
    driver->batch.opening = json_pack("{sssssO}", "op", "batch", "label", driver->keys.label,
                                      "labels", json_get(defaults, "labels"));
    json_object_update_new(
        defaults, json_pack("{sssbsbso*}", "op", "defaults", "block", true, "follow",
                            !driver->batch.detached, "follow_limit",
                            driver->batch.line_buffer ? NULL : json_integer(OUTPUT_HELD_MAX)));
}

static int conclude(struct driver *driver)
{
    struct batch *batch = &driver->batch;
    int error = batch->printer.error;
    /* Jobs from an earlier run may lack the labels of this one. */
    const char *label =
        batch->kept > 0 || batch->retried > 0 || wants(driver->invocation, "resume")
            ? driver->keys.label
            : json_string_value(json_array_get(json_get(batch->defaults, "labels"), 0));

    tally_finish(&batch->tally, driver->invocation, driver->keys.label);
    if (batch->halted && !items_exhausted(&driver->items) && error != -EPIPE)
        say("the input after item %" PRId64 " was not submitted", driver->items.taken);
    if (error && error != -EPIPE)
        say("cannot pass on the output: %s", strerror(-error));
    if (batch->detached && driver->keys.given && isatty(STDERR_FILENO))
        say("%" PRId64 " submitted, %" PRId64 " retried, and %" PRId64
            " skipped because they have a job already",
            batch->made, batch->retried, batch->kept);
    if (batch->detached)
        puts(label);

    if (driver->client.signal || error == -EPIPE)
        return EXIT_SIGNAL_BASE + (driver->client.signal ? driver->client.signal : SIGPIPE);
    return batch->tally.failed || batch->tally.output_lost || error ? EXIT_REFUSED : EXIT_SUCCESS;
}

static void check_map(const struct invocation *invocation)
{
    for (int i = 0; i < invocation->word_count; i++)
        if (is_source_mark(invocation->words[i]))
            fail(
                invocation, EXIT_USAGE,
                "map reads its items from standard input; for values after %s use tpool sweep, and for that as a plain word use -c",
                invocation->words[i]);
    if (wants(invocation, "stdin") && strcmp(flag_text(invocation, "stdin"), "-") == 0)
        fail(invocation, EXIT_USAGE, "standard input holds the items, so --stdin needs a file");
}

static void check_after_each(const struct driver *driver)
{
    const struct invocation *invocation = driver->invocation;
    const char *label = flag_text(invocation, "after-each");

    if (label && (driver->work.template.grouped || wants(invocation, "pipe")))
        fail(invocation, EXIT_USAGE,
             "with -n, -X or --pipe a job has no one item, so it cannot have --after-each");
    if (label && strcmp(label, json_get_text(invocation->own, "resume")) == 0)
        fail(invocation, EXIT_USAGE,
             "--after-each needs the label of the step before, not of this one");
}

int view_batch(struct invocation *invocation)
{
    bool is_sweep = invocation->command == &command_sweep;

    if (!is_sweep)
        check_map(invocation);
    if (wants(invocation, "detach") && wants(invocation, "halt-on-error"))
        fail(invocation, EXIT_USAGE,
             "--halt-on-error has to see the jobs, so it cannot go with --detach");
    if (wants(invocation, "resume") && wants(invocation, "key"))
        fail(invocation, EXIT_USAGE, "give --resume or --key, not both");

    struct driver driver = {.invocation = invocation};
    size_t most = parse_jobs(invocation);
    items_init(&driver.items, invocation, is_sweep);
    if (wants(invocation, "shell") && invocation->word_count > 0)
        fail(invocation, EXIT_USAGE, "--shell needs -c, as in: --shell bash -c 'FUNCTION {}'");
    work_init(&driver.work, invocation, &driver.items);
    job_check_options(invocation);
    check_after_each(&driver);

    int status;
    if (wants(invocation, "dry-run")) {
        driver.items.spread *= most ? most : usable_cpus();
        status = dry_run(&driver);
    } else {
        driver.client = client_open(invocation);
        client_greet(&driver.client);
        describe_batch(&driver);
        client_catch_signals(&driver.client);
        run_batch(&driver);
        progress_erase(&driver.batch.tally.bar);
        if (wants(invocation, "resume") && !driver.batch.halted && !driver.batch.has_refusals)
            earlier_conclude(driver.keys.earlier, driver.keys.label);
        close_batch(&driver);
        if (driver.batch.hooks && items_exhausted(&driver.items) && !driver.batch.has_refusals)
            release_hooks(&driver);
        status = conclude(&driver);
        batch_free(&driver.batch);
        keys_free(&driver.keys);
        partners_free(driver.partners);
        client_close(&driver.client);
    }
    work_free(&driver.work);
    items_free(&driver.items);
    return status;
}
