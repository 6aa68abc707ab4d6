/* An epoll set of a reader's descriptor and a timer. */
#include "patterns/call_descriptor.h"

#include "os/clock.h"
#include "os/error.h"
#include "os/minmax.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

static bool watch(const struct timed_descriptor *d, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};
    return epoll_ctl(d->epoll.number, EPOLL_CTL_ADD, fd, &event) == 0;
}

static int create(struct timed_descriptor *d, int reader_fd)
{
    descriptors_begin();
    bool has_epoll = descriptor_keep(&d->epoll, epoll_create1(EPOLL_CLOEXEC)) >= 0;
    bool has_timer =
        has_epoll && descriptor_keep(&d->timer, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0;
    descriptors_end();
    if (has_timer && watch(d, reader_fd) && watch(d, d->timer.number)) {
        d->is_open = true;
        d->due_ns = NEVER;
        timed_descriptor_set(d, 0);
        return SHMQ_OK;
    }
    if (has_timer)
        descriptor_close(&d->timer);
    if (has_epoll)
        descriptor_close(&d->epoll);
    *d = (struct timed_descriptor){0};
    return error_from_errno("making a descriptor");
}

int timed_descriptor_open(struct timed_descriptor *d, shmq_reader *r, int *fd)
{
    int reader_fd;
    int rc = fd ? shmq_reader_fd(r, &reader_fd) : error_set(SHMQ_EINVAL, "fd is NULL");
    if (rc == SHMQ_OK && !d->is_open)
        rc = create(d, reader_fd);
    if (rc == SHMQ_OK)
        *fd = d->epoll.number;
    return rc;
}

void timed_descriptor_set(struct timed_descriptor *d, int64_t due_ns)
{
    if (!d->is_open || d->due_ns == due_ns)
        return;
    /* Setting a timer clears it, and a time of zero turns it off. */
    struct itimerspec when = {.it_value = clock_timespec(due_ns == NEVER ? 0 : MAX(due_ns, 1))};
    timerfd_settime(descriptor_checked(&d->timer), TFD_TIMER_ABSTIME, &when, NULL);
    d->due_ns = due_ns;
}

void timed_descriptor_close(struct timed_descriptor *d)
{
    if (!d->is_open)
        return;
    descriptor_close(&d->timer);
    descriptor_close(&d->epoll);
}
