#include "worker/attempt.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/json_out.h"
#include "base/log.h"
#include "worker/own_files.h"
#include "worker/sent.h"

void attempt_begin(struct attempt *attempt)
{
    pthread_mutex_lock(&attempt->lock);
    attempt->pending = (struct interruption){.leave = attempt->pending.leave};
    pthread_mutex_unlock(&attempt->lock);
}

/* A UNIX socket takes so few bytes whole or not at all. */
static void send_short_order(const struct attempt *attempt, struct order_header order)
{
    order.id = attempt->composer.assignment.id;
    order.version = ORDER_VERSION;
    send(attempt->live_control, &order, sizeof(order), MSG_DONTWAIT);
}

/* With the lock held. */
static void pass_on_interruptions(struct attempt *attempt)
{
    struct interruption *pending = &attempt->pending;
    if (attempt->live_control < 0)
        return;

    if (pending->signal)
        send_short_order(attempt, (struct order_header){ORDER_SIGNAL, .signal = pending->signal});
    if (pending->max_output)
        send_short_order(attempt, (struct order_header){ORDER_SET_MAX_OUTPUT,
                                                        .max_output = pending->max_output});
    if (pending->truncate)
        send_short_order(attempt, (struct order_header){.kind = ORDER_TRUNCATE});
    if (pending->timeout > 0)
        send_short_order(attempt,
                         (struct order_header){ORDER_SET_TIMEOUT, .timeout = pending->timeout});
    if (pending->cancel || pending->warn_and_cancel)
        send_short_order(attempt,
                         (struct order_header){ORDER_CANCEL, .warn_first = !pending->cancel});
    if (pending->leave)
        shutdown(attempt->live_control, SHUT_RDWR);
    *pending = (struct interruption){.cancel = pending->cancel,
                                     .warn_and_cancel = pending->warn_and_cancel,
                                     .leave = pending->leave};
}

void attempt_interrupt(struct attempt *attempt, struct interruption interruption)
{
    struct interruption *pending = &attempt->pending;

    pthread_mutex_lock(&attempt->lock);
    pending->cancel |= interruption.cancel;
    pending->warn_and_cancel |= interruption.warn_and_cancel;
    pending->truncate |= interruption.truncate;
    pending->leave |= interruption.leave;
    pending->max_output = MAX(pending->max_output, interruption.max_output);
    pending->signal = interruption.signal ? interruption.signal : pending->signal;
    pending->timeout = interruption.timeout > 0 ? interruption.timeout : pending->timeout;
    pass_on_interruptions(attempt);
    pthread_mutex_unlock(&attempt->lock);
}

/* Only while the socket has plenty of room, so that keys never crowd out a cancel. */
bool attempt_type(struct attempt *attempt, const struct buffer *keys, struct window window)
{
    struct order_header header = {ORDER_TYPE, .id = attempt->composer.assignment.id,
                                  .sizes[PART_INPUT] = (uint32_t)keys->size, .window = window,
                                  .version = ORDER_VERSION};
    struct iovec parts[] = {{&header, sizeof(header)}, {keys->data, keys->size}};

    pthread_mutex_lock(&attempt->lock);
    bool sent = attempt->live_control >= 0 && !attempt->keys_wait &&
                poll(&(struct pollfd){attempt->live_control, POLLOUT, 0}, 1, 0) > 0 &&
                sendmsg(attempt->live_control, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                        MSG_DONTWAIT) > 0;
    pthread_mutex_unlock(&attempt->lock);
    return sent;
}

void attempt_put_usage(struct attempt *attempt, struct buffer *out)
{
    const struct usage *usage = &attempt->usage;

    pthread_mutex_lock(&attempt->lock);
    json_put_new(out, "pid", usage->pid > 0 ? json_integer(usage->pid) : NULL);
    json_put_number(out, "cpu_time", usage->cpu_time);
    json_put_new(out, "memory_used", usage->memory >= 0 ? json_integer(usage->memory) : NULL);
    for (enum stream s = 0; s < STREAM_COUNT; s++)
        if (usage->files[s])
            json_put_stored(out, s == STREAM_STDOUT ? "stdout_file" : "stderr_file",
                            usage->files[s]);
    pthread_mutex_unlock(&attempt->lock);
}

void attempt_measure(struct attempt *attempt, double *cpu_time, double *memory)
{
    pthread_mutex_lock(&attempt->lock);
    *cpu_time = attempt->usage.cpu_time;
    *memory = attempt->usage.memory >= 0 ? (double)attempt->usage.memory : NAN;
    pthread_mutex_unlock(&attempt->lock);
}

/* Only this thread changes the usage while the job runs, so it needs no lock to read it. */
static void take_usage(struct attempt *attempt, const struct note *note)
{
    struct usage *usage = &attempt->usage;
    struct outcome so_far = {.files = {usage->files[STREAM_STDOUT], usage->files[STREAM_STDERR]}};

    if ((note->flags & NOTE_REDIRECTED) && !usage->files[STREAM_STDERR])
        own_files_note(attempt->composer.context->directories->output, note, &so_far);
    pthread_mutex_lock(&attempt->lock);
    *usage = (struct usage){note->pid,
                            note->cpu_user,
                            note->max_rss,
                            {so_far.files[STREAM_STDOUT], so_far.files[STREAM_STDERR]}};
    pthread_mutex_unlock(&attempt->lock);
}

static void forget_usage(struct usage *usage)
{
    for (enum stream s = 0; s < STREAM_COUNT; s++)
        free(usage->files[s]);
    *usage = NO_USAGE;
}

/* Gives false for a note that ends the attempt. */
static bool take_news(struct attempt *attempt, const struct note *note)
{
    bool has_begun =
        note->kind == NOTE_USAGE && attempt->is_pending && !(note->flags & NOTE_PENDING);

    if (note->kind == NOTE_USAGE)
        take_usage(attempt, note);
    if (note->kind == NOTE_OUTPUT)
        attempt->keys_wait = note->flags & NOTE_KEYS_WAIT;
    attempt->is_pending &= !has_begun;
    if (has_begun || note->kind == NOTE_OUTPUT || note->kind == NOTE_PROGRESS)
        attempt->has_news(attempt, note);
    return note_is_news(note);
}

/* Tells whether the daemon is leaving the job. */
static bool set_live(struct attempt *attempt, int control)
{
    pthread_mutex_lock(&attempt->lock);
    attempt->live_control = control;
    if (control < 0)
        forget_usage(&attempt->usage);
    pass_on_interruptions(attempt);
    bool leaving = attempt->pending.leave;
    pthread_mutex_unlock(&attempt->lock);
    return leaving;
}

static void hand_back(struct attempt *attempt, char *cause)
{
    attempt->ending = ENDING_UNSTARTED;
    attempt->outcome = outcome_plain(JOB_QUEUED, cause);
}

static void conclude(struct attempt *attempt, const struct note *note)
{
    if (note->kind == NOTE_UNSTARTED) {
        hand_back(attempt, note->text[0] ? xstrdup(note->text) : NULL);
        attempt->ending = note->flags & NOTE_PLACE_AWAY ? ENDING_NO_PLACE : ENDING_UNSTARTED;
        return;
    }
    attempt->ending = ENDING_OUTCOME;
    attempt->outcome = runner_outcome(attempt->composer.context, note);
    attempt->spent |= attempt->outcome.was_cut_off;
}

/* The socket has closed, so the journal has the runner's last word. */
static void read_last_note(struct attempt *attempt)
{
    const struct worker_context *context = attempt->composer.context;
    AUTO_FREE struct journal *journal = xmalloc(sizeof(*journal));
    bool legible = runner_read_journal(context, &attempt->runner, journal) == 0;
    const struct note *latest = legible ? journal_latest(journal) : NULL;
    const struct assignment *assignment = &attempt->composer.assignment;
    const struct note unknown = {
        .kind = NOTE_STARTED, .id = assignment->id, .attempt = assignment->attempt};

    attempt->spent = true;
    if (!latest || latest->sequence != attempt->sequence) {
        if (legible && !journal->damaged) {
            /* A runner that dies while idle is replaced. One that never worked is a fault. */
            hand_back(attempt,
                      attempt->sequence > 1 ? NULL : xstrdup("a runner died at its start"));
            return;
        }
        latest = &unknown;
    }
    if (latest->kind == NOTE_STARTED) {
        log_warning("the runner of job %lld died", (long long)assignment->id);
        runner_clear_orphans(context, &attempt->runner, latest, true);
    }
    conclude(attempt, latest);
}

void attempt_watch(struct attempt *attempt)
{
    struct note note;
    int r;

    set_live(attempt, attempt->runner.control);
    while ((r = note_receive(attempt->runner.control, &note)) == 0 && take_news(attempt, &note))
        continue;
    attempt->keys_wait = false;
    bool leaving = set_live(attempt, -1);

    if (r == 0) {
        conclude(attempt, &note);
    } else if (leaving) {
        close_fd(&attempt->runner.control);
        attempt->runner = NO_RUNNER;
        attempt->ending = ENDING_LEFT;
        attempt->outcome = outcome_plain(JOB_RUNNING, NULL);
    } else {
        read_last_note(attempt);
    }
}

static int ensure_runner(struct attempt *attempt, char **why)
{
    if (attempt->spent)
        runner_remove(attempt->composer.context, &attempt->runner);
    attempt->spent = false;
    if (attempt->runner.name[0])
        return 0;
    attempt->sequence = 0;
    attempt->is_in_cgroup = false;
    attempt->cgroup = (struct cgroup_settings){0};
    free(TAKE(attempt->noted_holding));
    int r = runner_start(attempt->composer.context, &attempt->runner, why);
    attempt->runner_pid = attempt->runner.child;
    return r;
}

/* Before the order, so that the next daemon knows what any job that it adopts holds. */
static int note_holding(struct attempt *attempt, char **why)
{
    const char *holding =
        attempt->composer.assignment.holding ? attempt->composer.assignment.holding : "";
    if (strcmp(holding, attempt->noted_holding ? attempt->noted_holding : "") == 0)
        return 0;

    int r = runner_write_holding(attempt->composer.context, &attempt->runner, holding);
    explain(&attempt->noted_holding, 0, "%s", r < 0 ? "?" : holding);
    return r < 0 ? explain(why, r, "cannot write a runner's file: %s", strerror(-r)) : 0;
}

/* A runner in its cgroup keeps the features from going. Without one they may just have gone. */
static void check_cgroups(const struct attempt *attempt)
{
    if (attempt->spent || !attempt->runner.name[0] || !attempt->is_in_cgroup)
        cgroups_check(attempt->composer.context->cgroups);
}

/* The cgroup is named for the runner, which is not known when the order is composed. */
static int prepare_cgroup(struct attempt *attempt, struct order *order, char **why)
{
    const struct cgroups *cgroups = attempt->composer.context->cgroups;
    const struct cgroup_settings *wanted = &attempt->composer.cgroup;
    const struct runner_handle *runner = &attempt->runner;
    sem_t *starts = attempt->composer.context->runner_starts;

    if (!attempt->is_in_cgroup || wanted->features != attempt->cgroup.features) {
        TEMP_FAILURE_RETRY(sem_wait(starts));
        int r = cgroup_enter(cgroups, runner->name, runner->child, wanted->features,
                             &attempt->cgroup, why);
        sem_post(starts);
        attempt->is_in_cgroup = r == 0;
        if (r < 0)
            return r;
    }
    /* A foreground job that has nothing to be kept to stays under the limits of its caller's
     * cgroup. */
    bool takes_in = order->header.kind == ORDER_FOREGROUND && wanted->features &&
                    (order_options(order)->holds_resources || wanted->filter.is_on);
    if (order_options(order)->cgroup_has_memory || order_options(order)->cgroup_has_cores ||
        takes_in) {
        AUTO_FREE char *path = cgroup_path(cgroups, runner->name);
        buffer_add_string(&order->parts[PART_CGROUP], path);
    }
    return cgroup_configure(cgroups, runner->name, wanted, &attempt->cgroup, why);
}

static int prepare_runner(struct attempt *attempt, struct order *order, char **why)
{
    int r = ensure_runner(attempt, why);

    if (r == 0)
        r = prepare_cgroup(attempt, order, why);
    return r < 0 ? r : note_holding(attempt, why);
}

static bool send_order(const struct attempt *attempt, struct order *order, int turn)
{
    return order_send(attempt->runner.control, order) == 0 &&
           (turn < 0 || descriptor_send(attempt->runner.control, turn));
}

void attempt_run(struct attempt *attempt)
{
    __attribute__((cleanup(order_free))) struct order order = {0};
    int sent = attempt->composer.context->sent_orders;
    AUTO_CLOSE int turn = take_fd(&attempt->turn);
    char *why = NULL;

    check_cgroups(attempt);
    int r = compose_job(&attempt->composer, &order, &why);
    if (r == 0 && order.header.kind == ORDER_FOREGROUND && turn < 0)
        r = explain(&why, -EAGAIN, "cannot make a socket: %s", strerror(-turn));
    if (r == -EINVAL) {
        attempt->ending = ENDING_OUTCOME;
        attempt->outcome = outcome_plain(JOB_FAILED, why);
        return;
    }
    if (r < 0 || prepare_runner(attempt, &order, &why) < 0) {
        hand_back(attempt, why);
        attempt->ending = r == -ESRCH ? ENDING_NO_USER : ENDING_UNSTARTED;
        return;
    }
    /* If the runner has died, the watch finds that out. */
    order.header.sequence = ++attempt->sequence;
    attempt->is_pending = order_is_for_cluster(&order);
    if (!send_order(attempt, &order, turn))
        shutdown(attempt->runner.control, SHUT_WR);
    else
        sent_note(sent, order.header.id, order.header.attempt);
    order_free(&order);
    close_fd(&turn);
    attempt_watch(attempt);
    if (attempt->ending == ENDING_UNSTARTED || attempt->ending == ENDING_NO_PLACE)
        sent_note(sent, order.header.id, 0);
}

void attempt_warm(struct attempt *attempt)
{
    __attribute__((cleanup(order_free))) struct order order = {0};
    char *why = NULL;
    struct note note = {0};

    check_cgroups(attempt);
    if (compose_warm_up(&attempt->composer, &order, &why) == 0 &&
        prepare_runner(attempt, &order, &why) == 0) {
        bool was_sent = order_send(attempt->runner.control, &order) == 0;
        set_live(attempt, attempt->runner.control);
        attempt->spent = !was_sent || note_receive(attempt->runner.control, &note) < 0;
        if (!set_live(attempt, -1) && attempt->spent &&
            (attempt->composer.assignment.is_trial || order_options(&order)->says_ready))
            why = xstrdup("a runner died while its handler started");
    }
    attempt->outcome = outcome_plain(JOB_QUEUED, !why && note.text[0] ? xstrdup(note.text) : why);
}

void attempt_end(struct attempt *attempt)
{
    runner_remove(attempt->composer.context, &attempt->runner);
    free(attempt->noted_holding);
    identity_free(&attempt->composer.identity);
    identity_free(&attempt->composer.submitter);
}
