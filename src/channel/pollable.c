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
#include "channel/pollable.h"

#include "channel/reader.h"
#include "os/minmax.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct parked {
    struct cond_ticket ticket; /* its word is NULL when nothing is parked */
    struct blocker blocker;
    int64_t slice_end_ns;
};

struct pollable {
    struct member *member;
    int fd;
    pthread_t thread;
    struct cond changed;   /* something was parked, or the thread is to stop */
    pthread_mutex_t mutex; /* over the rest, and over reading and writing fd */
    struct parked parked;
    bool stopping;
};

/* Whether it can be told with no lock that the call would still be blocked. */
static bool is_plainly_blocked(const struct channel *ch, const struct blocker *blocker)
{
    const struct shared *shared = ch->shared;
    uint64_t retries = load_relaxed(&shared->status.retries);
    if (channel_completed(ch))
        return false;
    if (blocker->why == SHMQ_WAITING_CAPACITY)
        return load_relaxed(&shared->writers.tail) - load_relaxed(&shared->readers.head) +
                   retries >=
               ch->config.capacity;
    /* The blocker's word tells of a new message in the ring. */
    return blocker->why == SHMQ_WAITING_MESSAGE && !retries &&
           (ch->config.capacity || !offer_find(ch, &(struct pick){0}));
}

static bool is_over(const struct member *m, const struct parked *parked)
{
    const struct blocker *b = &parked->blocker;
    int64_t now_ns = clock_now_ns();
    return cond_signalled(parked->ticket) || (b->word && load_relaxed(b->word) != b->seen) ||
           now_ns >= b->due_ns || channel_aborted(&m->ch) || shmq_cancel_fired(m->cancel) ||
           wait_is_stranded(m, b) ||
           (now_ns >= parked->slice_end_ns && !is_plainly_blocked(&m->ch, b));
}

/* Raise the descriptor if the parked wait is over. False once the thread is to stop. */
static bool look(struct pollable *p, struct parked *parked)
{
    pthread_mutex_lock(&p->mutex);
    if (p->parked.ticket.word && is_over(p->member, &p->parked)) {
        p->parked.ticket.word = NULL;
        eventfd_write(p->fd, 1);
    }
    *parked = p->parked;
    bool stopping = p->stopping;
    pthread_mutex_unlock(&p->mutex);
    return !stopping;
}

static void *watch(void *argument)
{
    struct pollable *p = argument;
    struct member *m = p->member;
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
        int64_t slice_end_ns = wait_slice_end(&m->ch, clock_now_ns());
        cond_sleep(tickets, 2, MIN(slice_end_ns, parked.blocker.due_ns), m->cancel);
        wait_after_sleep(m, parked.blocker.why, clock_now_ns());
    }
}

static void tell_thread(struct pollable *p)
{
    cpu_fence();
    cond_signal(&p->changed);
}

void pollable_park(struct pollable *p, struct cond_ticket ticket, const struct blocker *blocker)
{
    eventfd_t ignored;
    int64_t slice_end_ns = wait_slice_end(&p->member->ch, clock_coarse_ns());
    pthread_mutex_lock(&p->mutex);
    eventfd_read(p->fd, &ignored);
    bool same = p->parked.ticket.word == ticket.word && p->parked.ticket.value == ticket.value &&
                p->parked.blocker.due_ns == blocker->due_ns;
    p->parked = (struct parked){ticket, *blocker, slice_end_ns};
    pthread_mutex_unlock(&p->mutex);
    if (!same)
        tell_thread(p);
}

void pollable_raise(struct pollable *p)
{
    eventfd_write(p->fd, 1);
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

static int create(struct member *m)
{
    struct pollable *p = malloc(sizeof *p);
    if (!p)
        return error_from_errno("making a descriptor");
    *p = (struct pollable){
        .member = m,
        .fd = eventfd(1, EFD_NONBLOCK | EFD_CLOEXEC),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    int rc = p->fd < 0 ? error_from_errno("making an eventfd") : start_thread(p);
    if (rc == SHMQ_OK) {
        m->pollable = p;
        return SHMQ_OK;
    }
    if (p->fd >= 0)
        close(p->fd);
    free(p);
    return rc;
}

int pollable_open(struct member *m, int *fd)
{
    int rc = member_check(m);
    if (rc == SHMQ_OK && !fd)
        rc = error_set(SHMQ_EINVAL, "fd is NULL");
    if (rc == SHMQ_OK && !m->pollable)
        rc = create(m);
    if (rc == SHMQ_OK)
        *fd = m->pollable->fd;
    return error_context(rc, "poll", member_name(m));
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
    close(p->fd);
    free(p);
}
