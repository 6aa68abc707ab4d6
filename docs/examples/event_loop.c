/* One epoll loop over a channel and a timer: print how many messages have come, each second. */
#include <err.h>
#include <errno.h>
#include <shmq/shmq.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

static void watch(int epoll, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) != 0)
        err(1, "cannot watch a descriptor");
}

/* Only SHMQ_ETIMEDOUT clears the descriptor. So this may stop early to give the timer a turn. */
static int take_some(shmq_reader *reader, unsigned long *total)
{
    shmq_msg msg;
    int rc = SHMQ_OK;
    for (int i = 0; i < 1000 && (rc = shmq_recv(reader, &msg, SHMQ_NOWAIT)) == SHMQ_OK; i++) {
        ++*total;
        shmq_ack(reader, &msg);
    }
    return rc == SHMQ_ETIMEDOUT ? SHMQ_OK : rc;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: event_loop CHANNEL");

    shmq_reader *reader;
    int channel;
    if (shmq_reader_open(argv[1], NULL, &reader) != SHMQ_OK ||
        shmq_reader_fd(reader, &channel) != SHMQ_OK)
        errx(1, "%s", shmq_last_error());

    int epoll = epoll_create1(0);
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &(struct itimerspec){{1, 0}, {1, 0}}, NULL);
    watch(epoll, channel);
    watch(epoll, timer);

    unsigned long total = 0;
    int rc = SHMQ_OK;
    while (rc == SHMQ_OK) {
        struct epoll_event event = {.data.fd = -1};
        uint64_t ticks;
        if (epoll_wait(epoll, &event, 1, -1) < 0 && errno != EINTR)
            err(1, "cannot wait");
        if (event.data.fd == channel)
            rc = take_some(reader, &total);
        if (event.data.fd == timer && read(timer, &ticks, sizeof ticks) > 0)
            fprintf(stderr, "%lu so far\n", total);
    }
    printf("%lu messages\n", total);
    if (rc != SHMQ_ECLOSED)
        warnx("%s", shmq_last_error());
    shmq_reader_close(reader);
    return rc == SHMQ_ECLOSED ? 0 : 1;
}
