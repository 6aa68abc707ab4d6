/* Waiting in the call itself, in shmq_select(), and on the descriptor. */
#include "crash/channel/peer.h"

#include "crash/engine/simtime.h"

#include <poll.h>
#include <stdio.h>

#define POLL_INTERVAL SHMQ_MS(10)

static size_t size_for(enum wish wish)
{
    return wish == FOR_MEMORY ? shmq_writer_config(my_writer())->max_size : IN_SLOT;
}

int peer_call(enum wish wish, int64_t timeout_ns)
{
    switch (wish) {
    case FOR_MESSAGE:
        return get(timeout_ns);
    case FOR_ACKS:
        return flush(timeout_ns);
    case FOR_END:
        return await_end(timeout_ns);
    default:
        return put(size_for(wish), timeout_ns);
    }
}

bool peer_can_watch(enum wish wish, const shmq_config *config)
{
    /* At capacity 0 a writer that only watches makes no offer for a victim to take. */
    return wish == FOR_MESSAGE || ((wish == FOR_PLACE || wish == FOR_MEMORY) && config->capacity);
}

int peer_block(enum wish wish, void (*asleep)(void), int64_t timeout_ns)
{
    simtime_during_next_sleep(asleep);
    return peer_call(wish, timeout_ns);
}

static shmq_reader *reader_of_idle_channel(void)
{
    char name[SHMQ_NAME_MAX];
    snprintf(name, sizeof name, "%s-idle", book->name);
    shmq_unlink(name);
    return open_reader_with(name, READER_OPTIONS(.create = shmq_reader_config(my_reader())));
}

int peer_select(enum wish wish, void (*asleep)(void), int64_t timeout_ns)
{
    shmq_case cases[2] = {{.reader = reader_of_idle_channel()}};
    cases[1] = wish == FOR_MESSAGE ? (shmq_case){.reader = my_reader()}
                                   : (shmq_case){.writer = my_writer(), .size = size_for(wish)};
    simtime_during_next_sleep(asleep);
    size_t ready;
    int rc = choose(cases, COUNT_OF(cases), &ready, timeout_ns);
    if (rc != SHMQ_OK)
        return rc;
    assert_int_equal(ready, 1);
    rc = peer_call(wish, SHMQ_NOWAIT);
    assert_int_not_equal(rc, SHMQ_ETIMEDOUT); /* nobody else runs, to get there first */
    return rc;
}

int peer_poll(enum wish wish, void (*asleep)(void), int64_t timeout_ns)
{
    struct pollfd watched = {.events = POLLIN};
    assert_ok(wish == FOR_MESSAGE ? shmq_reader_fd(my_reader(), &watched.fd)
                                  : shmq_writer_fd(my_writer(), &watched.fd));
    simtime_run_thread();
    assert_rc(SHMQ_ETIMEDOUT, peer_call(wish, SHMQ_NOWAIT));
    simtime_run_thread();
    assert_int_equal(poll(&watched, 1, 0), 0);
    asleep();

    int rc = SHMQ_ETIMEDOUT;
    for (int64_t end_ns = now_ns() + timeout_ns; rc == SHMQ_ETIMEDOUT && now_ns() < end_ns;) {
        simtime_pass(POLL_INTERVAL);
        simtime_run_thread();
        if (poll(&watched, 1, 0) == 1)
            rc = peer_call(wish, SHMQ_NOWAIT);
    }
    return rc;
}
