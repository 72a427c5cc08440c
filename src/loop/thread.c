#include "loop/thread.h"

#include <pthread.h>
#include <signal.h>

#include "base/process.h"

/* Enough for Jansson's recursion at its greatest depth. Only what is touched takes memory. */
#define STACK_SIZE (2 * MIB)

struct thread {
    struct loop *loop;
    pthread_t id;

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t wake;
    struct messages chores;
    bool ending;
};

static struct chore *next_chore(struct thread *thread)
{
    pthread_mutex_lock(&thread->lock);
    while (STAILQ_EMPTY(&thread->chores) && !thread->ending)
        pthread_cond_wait(&thread->wake, &thread->lock);
    struct message *first = STAILQ_FIRST(&thread->chores);
    if (first)
        STAILQ_REMOVE_HEAD(&thread->chores, link);
    pthread_mutex_unlock(&thread->lock);
    return first ? CONTAINER_OF(first, struct chore, message) : NULL;
}

static void *serve(void *data)
{
    struct thread *thread = data;
    prefer_short_turns();
    for (struct chore *chore; (chore = next_chore(thread));) {
        chore->run(chore);
        loop_post(thread->loop, &chore->message);
    }
    return NULL;
}

int thread_start(struct loop *loop, const char *name, struct thread **result)
{
    struct thread *thread = xcalloc(1, sizeof(*thread));
    thread->loop = loop;
    pthread_mutex_init(&thread->lock, NULL);
    pthread_cond_init(&thread->wake, NULL);
    STAILQ_INIT(&thread->chores);

    /* Signals are the loop's. */
    sigset_t all, before;
    pthread_attr_t attributes;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread->id, &attributes, serve, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error) {
        free(thread);
        return -error;
    }
    pthread_setname_np(thread->id, name);
    *result = thread;
    return 0;
}

void thread_rename(struct thread *thread, const char *name)
{
    pthread_setname_np(thread->id, name);
}

static void deliver(struct message *message)
{
    struct chore *chore = CONTAINER_OF(message, struct chore, message);
    chore->done(chore);
}

void thread_post(struct thread *thread, struct chore *chore, void (*run)(struct chore *chore),
                 void (*done)(struct chore *chore))
{
    *chore = (struct chore){.message.deliver = deliver, .run = run, .done = done};
    pthread_mutex_lock(&thread->lock);
    STAILQ_INSERT_TAIL(&thread->chores, &chore->message, link);
    pthread_mutex_unlock(&thread->lock);
    pthread_cond_signal(&thread->wake);
}

void thread_join(struct thread *thread)
{
    pthread_mutex_lock(&thread->lock);
    thread->ending = true;
    pthread_mutex_unlock(&thread->lock);
    pthread_cond_signal(&thread->wake);
    pthread_join(thread->id, NULL);
    pthread_cond_destroy(&thread->wake);
    pthread_mutex_destroy(&thread->lock);
    free(thread);
}
