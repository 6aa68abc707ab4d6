/*
 * The pollable descriptor: an eventfd, and a thread that sleeps in the caller's place.
 *
 * A SHMQ_NOWAIT call that is blocked arms the condvar and attempts again, as a sleeper would, and
 * then parks its ticket here. So no wake-up can fall between the call and the thread's sleep.
 *
 * A peer may be stopped between its change and its signal. A sleeper would find the change by its
 * attempt after each slice, which the thread cannot make with a handle that is not its own. So
 * after a slice it raises the descriptor, unless it can see that an attempt would be in vain.
 */
#include "wait/pollable.h"

#include "os/descriptor.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

struct parked {
    struct cond_ticket ticket; /* its word is NULL when nothing is parked */
    struct blocker blocker;
    int64_t slice_end_ns;
};

struct pollable {
    struct waiter *waiter;
    struct descriptor event;
    pthread_t thread;
    struct cond changed;   /* something was parked, or the thread is to stop */
    pthread_mutex_t mutex; /* over the rest, and over reading and writing the eventfd */
    struct parked parked;
    bool stopping;
};

static bool is_over(const struct waiter *waiter, const struct parked *parked)
{
    const struct blocker *b = &parked->blocker;
    int64_t now_ns = clock_now_ns();
    return cond_signalled(parked->ticket) || (b->word && load_relaxed(b->word) != b->seen) ||
           now_ns >= b->due_ns || load_acquire(waiter->aborted) ||
           shmq_cancel_fired(waiter->cancel) || waiter_is_stranded(waiter, b) ||
           (now_ns >= parked->slice_end_ns && !waiter->ops->plainly_blocked(waiter, b));
}

/* If the program has closed the eventfd, its number may be another file's by now. */
void pollable_raise(struct pollable *p)
{
    int fd = descriptor_checked(&p->event);
    if (fd >= 0)
        eventfd_write(fd, 1);
}

static void lower(struct pollable *p)
{
    eventfd_t ignored;
    int fd = descriptor_checked(&p->event);
    if (fd >= 0)
        eventfd_read(fd, &ignored);
}

/* Raise the descriptor if the parked wait is over. False once the thread is to stop. */
static bool look(struct pollable *p, struct parked *parked)
{
    pthread_mutex_lock(&p->mutex);
    if (p->parked.ticket.word && is_over(p->waiter, &p->parked)) {
        p->parked.ticket.word = NULL;
        pollable_raise(p);
    }
    *parked = p->parked;
    bool stopping = p->stopping;
    pthread_mutex_unlock(&p->mutex);
    return !stopping;
}

static void *watch(void *argument)
{
    struct pollable *p = argument;
    struct waiter *waiter = p->waiter;
    for (;;) {
        struct cond_ticket tickets[2] = {cond_arm(&p->changed, COND_WATCHER)};
        struct parked parked;
        if (!look(p, &parked))
            return NULL;
        if (!parked.ticket.word) {
            cond_sleep(tickets, 1, NEVER, NULL);
            continue;
        }
        tickets[1] = tickets[0];
        tickets[0] = parked.ticket; /* first, for kernels that can sleep on only one */
        int64_t slice_end_ns = waiter_slice_end(waiter, clock_now_ns());
        cond_sleep(tickets, 2, MIN(slice_end_ns, parked.blocker.due_ns), waiter->cancel);
        waiter_after_sleep(waiter, parked.blocker.why, clock_now_ns());
    }
}

static void tell_thread(struct pollable *p)
{
    cpu_fence();
    cond_signal(&p->changed);
}

void pollable_park(struct pollable *p, struct cond_ticket ticket, const struct blocker *blocker)
{
    int64_t slice_end_ns = waiter_slice_end(p->waiter, clock_coarse_ns());
    pthread_mutex_lock(&p->mutex);
    lower(p);
    bool same = p->parked.ticket.word == ticket.word && p->parked.ticket.value == ticket.value &&
                p->parked.blocker.due_ns == blocker->due_ns;
    p->parked = (struct parked){ticket, *blocker, slice_end_ns};
    pthread_mutex_unlock(&p->mutex);
    if (!same)
        tell_thread(p);
}

static int start_thread(struct pollable *p)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&p->thread, NULL, watch, p);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = failure;
    return failure ? error_from_errno("starting a thread") : SHMQ_OK;
}

static int make_eventfd(struct pollable *p)
{
    descriptors_begin();
    int fd = descriptor_keep(&p->event, eventfd(1, EFD_NONBLOCK | EFD_CLOEXEC));
    descriptors_end();
    return fd < 0 ? error_from_errno("making an eventfd") : SHMQ_OK;
}

static int create(struct waiter *waiter)
{
    struct pollable *p = malloc(sizeof *p);
    if (!p)
        return error_from_errno("making a descriptor");
    *p = (struct pollable){.waiter = waiter, .mutex = PTHREAD_MUTEX_INITIALIZER};
    int rc = make_eventfd(p);
    if (rc == SHMQ_OK)
        rc = start_thread(p);
    if (rc == SHMQ_OK) {
        waiter->pollable = p;
        return SHMQ_OK;
    }
    descriptor_close(&p->event);
    free(p);
    return rc;
}

int pollable_open(struct waiter *waiter, int *fd)
{
    if (!fd)
        return error_set(SHMQ_EINVAL, "fd is NULL");
    int rc = waiter->pollable ? SHMQ_OK : create(waiter);
    if (rc == SHMQ_OK && descriptor_checked(&waiter->pollable->event) < 0)
        rc = make_eventfd(waiter->pollable);
    if (rc == SHMQ_OK)
        *fd = waiter->pollable->event.number;
    return rc;
}

void pollable_close(struct pollable *p, bool forked)
{
    if (!p)
        return;
    if (!forked) {
        pthread_mutex_lock(&p->mutex);
        p->stopping = true;
        pthread_mutex_unlock(&p->mutex);
        tell_thread(p);
        pthread_join(p->thread, NULL);
    }
    descriptor_close(&p->event);
    free(p);
}
