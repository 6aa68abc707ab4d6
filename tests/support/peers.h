/* Other processes, caught in the states that tests need. */
#ifndef SHMQ_TESTS_PEERS_H
#define SHMQ_TESTS_PEERS_H

#include "support/channel.h"

/*
 * Each starts a child that makes one call with no timeout, and returns once the call waits.
 * child_join() then checks that the call gave rc. The reader acks what it gets.
 */
pid_t blocked_reader(const char *name, shmq_waiting why, int rc);
pid_t blocked_writer(const char *name, size_t size, shmq_waiting why, int rc);

/* The same for a child that sends "flushed" and then calls shmq_flush(). */
pid_t blocked_flusher(const char *name, int rc);

/* A child that keeps using this end of the channel, stopped while it has a lock. */
pid_t stopped_with_lock(const char *name, shmq_role role);

/* The entry of this process in the channel's status, or NULL. Valid as status_of() is. */
const shmq_participant *participant_of(const char *name, pid_t pid);

/* Wait until the process sleeps in the kernel. */
void await_sleep(pid_t pid);

#endif
