#include "worker/shift.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/log.h"

void shift_begin(struct shift *shift, int64_t id, uint32_t attempt)
{
    shift->id = id;
    shift->attempt = attempt;
    pthread_mutex_lock(&shift->lock);
    shift->cancelled = false;
    shift->signal = 0;
    pthread_mutex_unlock(&shift->lock);
}

/* With the lock held. A UNIX socket takes so few bytes whole or not at all. */
static void pass_on_interruptions(struct shift *shift)
{
    if (shift->live_control < 0)
        return;
    struct order_header order = {.kind = ORDER_SIGNAL, .id = shift->id, .signal = shift->signal};
    if (shift->signal)
        send(shift->live_control, &order, sizeof(order), MSG_DONTWAIT);
    order.kind = ORDER_CANCEL;
    if (shift->cancelled)
        send(shift->live_control, &order, sizeof(order), MSG_DONTWAIT);
    if (shift->leaving)
        shutdown(shift->live_control, SHUT_RDWR);
    shift->signal = 0;
}

void shift_interrupt(struct shift *shift, bool cancel, int signal, bool leave)
{
    pthread_mutex_lock(&shift->lock);
    shift->cancelled = shift->cancelled || cancel;
    shift->signal = signal ? signal : shift->signal;
    shift->leaving = shift->leaving || leave;
    pass_on_interruptions(shift);
    pthread_mutex_unlock(&shift->lock);
}

/* Tells whether the daemon is leaving the job. */
static bool set_live(struct shift *shift, int control)
{
    pthread_mutex_lock(&shift->lock);
    shift->live_control = control;
    pass_on_interruptions(shift);
    bool leaving = shift->leaving;
    pthread_mutex_unlock(&shift->lock);
    return leaving;
}

static void hand_back(struct shift *shift, char *cause)
{
    shift->ending = ENDING_UNSTARTED;
    shift->outcome = outcome_plain(JOB_QUEUED, cause);
}

static void conclude(struct shift *shift, const struct note *note)
{
    if (note->kind == NOTE_UNSTARTED) {
        hand_back(shift, xstrdup(note->text));
        return;
    }
    shift->ending = ENDING_OUTCOME;
    shift->outcome = link_outcome(shift->composer.site, note);
}

/* The socket has closed, so the journal has the runner's last word. */
static void hold_inquest(struct shift *shift)
{
    const struct site *site = shift->composer.site;
    AUTO_FREE struct journal *journal = xmalloc(sizeof(*journal));
    bool legible = link_read_journal(site, &shift->link, journal) == 0;
    const struct note *latest = legible ? journal_latest(journal) : NULL;
    const struct note unknown = {.kind = NOTE_STARTED, .id = shift->id, .attempt = shift->attempt};

    shift->spent = true;
    if (!latest || latest->sequence != shift->sequence) {
        if (legible && !journal->damaged) {
            /* A runner that dies while idle is replaced. One that never worked is a fault. */
            hand_back(shift, shift->sequence > 1 ? NULL : xstrdup("a runner died at its start"));
            return;
        }
        latest = &unknown;
    }
    if (latest->kind == NOTE_STARTED) {
        log_warning("the runner of job %lld died", (long long)shift->id);
        link_clear_orphans(site, &shift->link, latest, true);
    }
    conclude(shift, latest);
}

void shift_watch(struct shift *shift)
{
    struct note note;
    int r;

    set_live(shift, shift->link.control);
    while ((r = note_receive(shift->link.control, &note)) == 0 && note.kind == NOTE_OUTPUT)
        shift->wrote_output(shift);
    bool leaving = set_live(shift, -1);

    if (r == 0) {
        conclude(shift, &note);
    } else if (leaving) {
        close_fd(&shift->link.control);
        shift->link = NO_LINK;
        shift->ending = ENDING_LEFT;
        shift->outcome = outcome_plain(JOB_RUNNING, NULL);
    } else {
        hold_inquest(shift);
    }
}

static int ensure_runner(struct shift *shift, char **why)
{
    if (shift->spent)
        link_remove(shift->composer.site, &shift->link);
    shift->spent = false;
    if (shift->link.name[0])
        return 0;
    shift->sequence = 0;
    return link_start(shift->composer.site, &shift->link, why);
}

void shift_run(struct shift *shift)
{
    __attribute__((cleanup(order_free))) struct order order = {0};
    char *why = NULL;

    int r = compose_job(&shift->composer, shift->id, shift->attempt, &order, &why);
    if (r == -EINVAL) {
        shift->ending = ENDING_OUTCOME;
        shift->outcome = outcome_plain(JOB_FAILED, why);
        return;
    }
    if (r < 0 || ensure_runner(shift, &why) < 0) {
        hand_back(shift, why);
        return;
    }
    /* If the runner has died, the watch finds that out. */
    order.header.sequence = ++shift->sequence;
    if (order_send(shift->link.control, &order) < 0)
        shutdown(shift->link.control, SHUT_WR);
    order_free(&order);
    shift_watch(shift);
}

void shift_warm(struct shift *shift)
{
    __attribute__((cleanup(order_free))) struct order order = {0};
    char *why = NULL;
    struct note note = {0};

    if (compose_warm_up(&shift->composer, &order, &why) == 0 && ensure_runner(shift, &why) == 0)
        shift->spent = order_send(shift->link.control, &order) < 0 ||
                       note_receive(shift->link.control, &note) < 0;
    shift->outcome = outcome_plain(JOB_QUEUED, !why && note.text[0] ? xstrdup(note.text) : why);
}

void shift_end(struct shift *shift)
{
    link_remove(shift->composer.site, &shift->link);
    identity_free(&shift->identity);
}
