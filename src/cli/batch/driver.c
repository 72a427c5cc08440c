/* Runs a batch of map or sweep, from its first item to its summary. */
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/batch/batch.h"
#include "cli/batch/naming.h"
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
#define IDS_NAMED 100
/* Submissions that are unanswered so long after the rest have ended are blocked. */
#define BLOCKED_AFTER 1.0

struct driver {
    struct invocation *invocation;
    struct items items;
    struct work work;
    struct client client;
    struct batch batch;
    size_t top_up_at; /* nothing is submitted while more jobs than this are underway */
    char *label;
    bool is_named; /* by --resume or --key, so it may have been given before */
    struct resumption resumption;
    struct naming naming;
    struct client second; /* to ask for items' numbers; it has no path unless they have some */
    struct partners *partners;
    struct reason reason;
    int64_t done_before; /* when the reason was last put off */
};

/* The item's submission, or NULL and the reason. It may give the item another number. */
static json_t *make_job(struct driver *driver, struct item *item, char **why)
{
    AUTO_FREE char *name = naming_name(&driver->naming, item, why);

    if (name && driver->second.path)
        item->number =
            naming_number(&driver->naming, &driver->second, name, &driver->resumption.last_number);

    AUTO_JSON json_t *job = name ? work_job(&driver->work, item, why) : NULL;
    if (!job || !guards_pass(driver->work.guards, item, job, why) ||
        (driver->partners &&
         json_object_set_new(job, "after",
                             partners_find(driver->partners, json_get(job, "columns"), why)) < 0))
        return NULL;
    json_object_set_new(job, "item", json_string(name));
    json_object_set_new(job, "number", json_integer(item->number));
    resumption_describe(&driver->resumption, job);
    return TAKE(job);
}

static json_t *ask_for_verdict(struct driver *driver, json_t *job, const struct item *item)
{
    struct client *client = &driver->client;

    json_object_update_new(job, json_pack("{sssbsI}", "op", "submit", "dry_run", true, "stdin_size",
                                          (json_int_t)item->input.size));
    client_send(client, job);
    buffer_add(&client->output, item->input.data, item->input.size);

    json_t *reply = client_receive(client);
    if (!reply)
        fail(driver->invocation, EXIT_NO_DAEMON, "the daemon has gone away");
    client_check(client, reply);
    return reply;
}

static int dry_run(struct driver *driver)
{
    int status = EXIT_SUCCESS;
    int64_t kept = 0;

    if (driver->is_named)
        json_decref(client_call(&driver->client, "defaults", driver->invocation->request, 0));
    while (!items_exhausted(&driver->items)) {
        AUTO_ITEM struct item item = {0};
        AUTO_FREE char *why = NULL;
        if (!items_next(&driver->items, &item)) {
            lines_read(&driver->items.lines);
            continue;
        }

        AUTO_JSON json_t *job = make_job(driver, &item, &why);
        AUTO_JSON json_t *verdict =
            job && driver->is_named ? ask_for_verdict(driver, job, &item) : NULL;
        if (job)
            resumption_print(job, verdict);
        else
            say("item %" PRId64 " would not be run: %s", item.number, why);
        status = job ? status : EXIT_REFUSED;
        kept += json_get_bool(verdict, "duplicate");
    }
    if (kept > 0)
        say("%" PRId64 " would be kept", kept);
    return status;
}

/* Tells whether there was one in hand. */
static bool add_item(struct driver *driver)
{
    AUTO_ITEM struct item item = {0};
    AUTO_FREE char *why = NULL;

    if (!items_next(&driver->items, &item))
        return false;
    json_t *job = make_job(driver, &item, &why);
    batch_open(&driver->batch);
    if (!job) {
        tally_add_refusal(&driver->batch.tally, item.number, why);
        driver->batch.has_refusals = true;
        return true;
    }
    batch_add(&driver->batch, item.number, job, &item.input,
              driver->invocation->options.tag ? item_tag(&item) : NULL);
    return true;
}

static void feed(struct driver *driver)
{
    struct batch *batch = &driver->batch;
    bool halting = driver->invocation->options.halt_on_error;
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
    json_decref(client_ask(&second, "cancel", "{sssOsbso*}", "label", driver->label, "call",
                           json_get(driver->resumption.members, "call"), "all", true, "state",
                           running_too ? NULL : json_pack("[ss]", "waiting", "queued")));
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
    while (batch->underway > batch->borrowed && driver->client.signal_count < 2) {
        double now = clock_seconds(CLOCK_MONOTONIC);
        leave_at =
            batch->accepted > batch->borrowed ? INFINITY : MIN(leave_at, now + BLOCKED_AFTER);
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
    AUTO_JSON json_t *selector = json_pack("{sssb}", "label", driver->label, "all", true);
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
    bool halting = driver->invocation->options.halt_on_error;

    driver->reason = reason_new();
    batch_start(batch);
    /* A batch that is given again stays as it was until an item has been taken. */
    if (!driver->is_named)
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
    const char *text = invocation->options.jobs ? invocation->options.jobs : "0";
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
    bool just_in_time = !driver->batch.detached && (invocation->options.halt_on_error ||
                                                    (driver->batch.line_buffer && width == 1));
    /* Blocks of input are large. */
    size_t surplus = just_in_time               ? 0
                     : invocation->options.pipe ? MIN(width, SURPLUS_MIN)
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
    if (invocation->options.dry_run || (!invocation->options.jobs && !driver->is_named))
        return;
    json_decref(client_ask(&driver->client, "limit", "{ssso*sb}", "label", driver->label, "most",
                           most ? json_integer((json_int_t)most) : NULL, "for_batch", true));
}

/* Move the hooks from the job defaults to one request for the batch. */
static void move_hooks(struct driver *driver)
{
    json_t *job = driver->invocation->request;

    if (!json_get(job, "on_failure") && !json_get(job, "on_finish"))
        return;
    driver->batch.hooks =
        json_pack("{sssssO*sO*sO*}", "op", "hook", "label", driver->label, "on_failure",
                  json_get(job, "on_failure"), "on_finish", json_get(job, "on_finish"), "set_env",
                  json_get(job, "set_env"));
    job_add_context(driver->invocation, driver->batch.hooks);
    if (json_get(job, "labels") && !driver->is_named)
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
    bool is_void = !driver->is_named && batch->made + batch->kept == 0 && batch->underway == 0,
         is_whole = items_exhausted(&driver->items) && batch_has_all_jobs(batch);

    if (!batch->is_open || (!is_void && !is_whole))
        return;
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
    json_decref(client_ask(&second, "hook", "{ss}", "label", driver->label));
}

/* Their items are about to get new jobs, which would otherwise be counted beside them. */
static void forget_deleted(struct driver *driver)
{
    AUTO_JSON json_t *reply = client_ask(&driver->client, "list", "{sbsssi}", "all", true, "label",
                                         driver->label, "limit", 1);

    if (tell_of_expired(driver->label, reply, "their items run again and count afresh") &&
        !driver->invocation->options.dry_run)
        json_decref(client_ask(&driver->client, "clean", "{sbsssb}", "all", true, "label",
                               driver->label, "expired_only", true));
}

/* Learns what the daemon has of this batch and of those that it waits for, and tries the items. */
static void check_items(struct driver *driver)
{
    struct resumption *resumption = &driver->resumption;

    if (driver->invocation->options.after_each)
        driver->partners =
            partners_new(&driver->client, &driver->work, driver->invocation->options.after_each);
    rehearse(&driver->naming, &driver->items, driver->partners, &driver->client);
    resumption_look(resumption, &driver->client,
                    !options_have(&driver->work.options, FILL_DIRECTORY));
    if (!driver->is_named)
        return;
    resumption_recall(resumption, &driver->client, driver->label, TAKE(resumption->id_columns));
    driver->naming.id_columns = resumption->id_columns;
    forget_deleted(driver);
    if (driver->work.uses_number && resumption->last_number > 0)
        driver->second = client_beside(&driver->client);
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
    driver->work.payloads = driver->items.lines.skips_blanks =
        json_get_bool(pool, "handler") || json_get(defaults, "handler");
    if (driver->work.payloads && (invocation->word_count > 0 || invocation->options.command))
        fail(invocation, EXIT_USAGE,
             "%s%s has a handler, so give no command: each line is a payload",
             json_get(defaults, "handler") ? "this batch" : "pool ",
             json_get(defaults, "handler") ? "" : json_get_text(pool, "name"));

    if (invocation->options.detach && driver->items.sources.count && !driver->items.group_max &&
        !driver->is_named)
        json_decref(client_ask(&driver->client, "submit", "{sbsIsO*ss}", "dry_run", true, "count",
                               (json_int_t)driver->items.sources.total, "pool",
                               json_get(defaults, "pool"), work_stand_in(&driver->work), ":"));
    driver->batch = (struct batch){
        .client = &driver->client,
        .defaults = defaults,
        .line_buffer = invocation->options.line_buffer && !invocation->options.keep_order &&
                       !invocation->options.json,
        .detached = invocation->options.detach,
        .keep_order = invocation->options.keep_order,
        .as_json = invocation->options.json,
        .tally = {.bar.on_terminal = !invocation->options.detach && isatty(STDERR_FILENO),
                  .names_alike = json_get(defaults, "name"),
                  .started_at = clock_seconds(CLOCK_MONOTONIC)},
    };
    if (!json_get_bool(pool, "handler"))
        job_add_context(invocation, defaults);
    check_items(driver);
    set_window(driver, pool);
    move_hooks(driver);
    job_add_input(invocation);

    /* Nobody can ask for the rows of a batch whose label they have never seen. */
    bool is_transient =
        !driver->is_named && !driver->batch.detached && !json_get(defaults, "labels");
    json_object_set_new(defaults, "transient", json_boolean(is_transient));
    json_object_set_new(defaults, "follow_brief", json_boolean(!driver->batch.as_json));
    job_join_batch(defaults, driver->label);
    driver->batch.opening =
        json_pack("{sssssOsO*sO}", "op", "batch", "label", driver->label, "labels",
                  json_get(defaults, "labels"), "directory", json_get(defaults, "cwd"),
                  "id_columns", driver->resumption.id_columns);
    json_object_update_new(
        defaults, json_pack("{sssbsbso*}", "op", "defaults", "block", true, "follow",
                            !driver->batch.detached, "follow_limit",
                            driver->batch.line_buffer ? NULL : json_integer(OUTPUT_HELD_MAX)));
}

static void tell_of_kept(const struct batch *batch)
{
    if (batch->kept + batch->replaced > 0)
        say("%" PRId64 " kept, %" PRId64 " new, %" PRId64 " run again%s%s%s", batch->kept,
            batch->made - batch->replaced, batch->replaced,
            batch->replaced ? ", the first because " : "",
            batch->replaced ? batch->first_cause : "",
            batch->kept ? "; --force runs the kept ones too" : "");
    if (batch->outdated > 0)
        say("%s has changed since %" PRId64
            " of those that are kept started; to run just these again, add --reads with its path",
            batch->changed_program, batch->outdated);
}

/* The items that a call leaves out keep their jobs, and this call's are newer than those. */
static void tell_of_old_failures(struct driver *driver)
{
    AUTO_CLIENT struct client second = client_beside(&driver->client);
    AUTO_JSON json_t *failures =
        client_ask(&second, "list", "{sbsssosb}", "all", true, "label", driver->label, "state",
                   state_list(~0U << JOB_FAILED), "ids_only", true);
    const json_t *ids = json_get(failures, "ids");
    AUTO_BUFFER struct buffer old = {0};

    for (size_t i = 0; i < MIN(json_array_size(ids), IDS_NAMED); i++) {
        int64_t id = json_integer_value(json_array_get(ids, i));
        if (!driver->batch.first_made || id < driver->batch.first_made)
            buffer_printf(&old, " %" PRId64, id);
    }
    if (old.size > 0)
        say("jobs that earlier calls gave \"%s\" have not succeeded, and still count; if their items are no longer wanted: tpool clean%s",
            driver->label, old.data);
}

static void tell_of_left_out(struct driver *driver)
{
    AUTO_CLIENT struct client second = client_beside(&driver->client);
    AUTO_JSON json_t *reply =
        client_ask(&second, "batches", "{sssb}", "label", driver->label, "all", true);
    const json_t *counts = json_get(json_array_get(json_get(reply, "batches"), 0), "counts");
    int64_t left_out = -driver->batch.kept - driver->batch.made;

    for (enum job_state state = 0; state < JOB_STATES_NAMED; state++)
        left_out += json_get_integer(counts, job_state_names[state]);
    if (left_out > 0)
        say("\"%s\" has %" PRId64
            " more from earlier calls, which still count; to drop one: tpool clean %s --where COLUMN=VALUE",
            driver->label, left_out, driver->label);
}

static int conclude(struct driver *driver)
{
    struct batch *batch = &driver->batch;
    int error = batch->printer.error;
    /* Jobs from an earlier run may lack the labels of this one. */
    const char *label =
        batch->kept > 0 || driver->invocation->options.resume
            ? driver->label
            : json_string_value(json_array_get(json_get(batch->defaults, "labels"), 0));

    tally_finish(&batch->tally, driver->invocation, driver->label);
    if (batch->halted && !items_exhausted(&driver->items) && error != -EPIPE)
        say("the input after item %" PRId64 " was not submitted", driver->items.taken);
    if (error && error != -EPIPE)
        say("cannot pass on the output: %s", strerror(-error));
    tell_of_kept(batch);
    if (driver->invocation->options.resume && batch->is_complete) {
        tell_of_left_out(driver);
        tell_of_old_failures(driver);
    }
    if (batch->detached)
        puts(label);

    if (driver->client.signal || error == -EPIPE)
        return EXIT_SIGNAL_BASE + (driver->client.signal ? driver->client.signal : SIGPIPE);
    return batch->tally.failed || batch->tally.output_lost || error ? EXIT_REFUSED : EXIT_SUCCESS;
}

static int run_and_conclude(struct driver *driver)
{
    client_catch_signals(&driver->client);
    run_batch(driver);
    progress_erase(&driver->batch.tally.bar);
    close_batch(driver);
    if (driver->batch.hooks && items_exhausted(&driver->items) && !driver->batch.has_refusals)
        release_hooks(driver);
    return conclude(driver);
}

static void driver_free(struct driver *driver)
{
    batch_free(&driver->batch);
    naming_free(&driver->naming);
    resumption_free(&driver->resumption);
    partners_free(driver->partners);
    if (driver->client.path)
        client_close(&driver->client);
    if (driver->second.path)
        client_close(&driver->second);
    work_free(&driver->work);
    items_free(&driver->items);
    free(driver->label);
}

static void check_map(const struct invocation *invocation)
{
    for (int i = 0; i < invocation->word_count; i++)
        if (is_source_mark(invocation->words[i]))
            fail(
                invocation, EXIT_USAGE,
                "map reads its items from standard input; for values after %s use tpool sweep, and for that as a plain word use -c",
                invocation->words[i]);
    if (invocation->options.input && strcmp(invocation->options.input, "-") == 0)
        fail(invocation, EXIT_USAGE, "standard input holds the items, so --stdin needs a file");
}

static void check_after_each(const struct driver *driver)
{
    const struct invocation *invocation = driver->invocation;
    const char *label = invocation->options.after_each;

    if (label && (driver->work.template.grouped || invocation->options.pipe))
        fail(invocation, EXIT_USAGE,
             "with -n, -X or --pipe a job has no one item, so it cannot have --after-each");
    if (label && invocation->options.resume && strcmp(label, invocation->options.resume) == 0)
        fail(invocation, EXIT_USAGE,
             "--after-each needs the label of the step before, not of this one");
}

int view_batch(struct invocation *invocation)
{
    bool is_sweep = invocation->command == &command_sweep;

    if (!is_sweep)
        check_map(invocation);
    if (invocation->options.detach && invocation->options.halt_on_error)
        fail(invocation, EXIT_USAGE,
             "--halt-on-error has to see the jobs, so it cannot go with --detach");

    struct driver driver = {invocation,
                            .is_named = invocation->options.resume || invocation->options.key};
    size_t most = parse_jobs(invocation);
    items_init(&driver.items, invocation, is_sweep);
    if (invocation->options.shell && invocation->word_count > 0)
        fail(invocation, EXIT_USAGE, "--shell needs -c, as in: --shell bash -c 'FUNCTION {}'");
    work_init(&driver.work, invocation, &driver.items);
    job_check_options(invocation);
    check_after_each(&driver);

    driver.label = naming_label(invocation);
    driver.resumption = resumption_new(invocation);
    driver.resumption.id_columns = naming_id_columns(&driver.work);
    driver.naming =
        (struct naming){&driver.work, driver.label, .id_columns = driver.resumption.id_columns};
    if (!invocation->options.dry_run || driver.is_named || invocation->options.after_each) {
        driver.client = client_open(invocation);
        client_greet(&driver.client);
        describe_batch(&driver);
    } else {
        driver.items.spread *= most ? most : usable_cpus();
    }

    int status = invocation->options.dry_run ? dry_run(&driver) : run_and_conclude(&driver);
    driver_free(&driver);
    return status;
}
