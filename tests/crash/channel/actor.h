/*
 * What a victim or a survivor can do to the trial's channel.
 *
 * Each makes one library call, which is the stepped operation if it follows victim_arm(), and
 * writes the result in the book. Each fails the test on a result that the call must never give, or
 * if the call overruns its timeout. Handles are opened on first use.
 */
#ifndef SHMQ_TESTS_ACTOR_H
#define SHMQ_TESTS_ACTOR_H

#include "crash/channel/book.h"

enum {
    IN_SLOT = 24, /* sizes of message */
    IN_ARENA = 300,
};

/* In a new child: forget the parent's handles. A victim may be stopped, so it is not timed. */
void actor_forked(void);

/* While a victim is stopped, calls may give SHMQ_EBUSY. */
extern bool actor_may_meet_lock;

int attach_writer(void);
int attach_reader(void);
void detach_writer(void);
void detach_reader(void);
shmq_writer *my_writer(void);
shmq_reader *my_reader(void);

int put(size_t size, int64_t timeout_ns);
int put_with(size_t size, shmq_send_options options);
int put_batch(size_t count, size_t size, int64_t timeout_ns);
int flush(int64_t timeout_ns);

/* One reservation at a time. A commit that fails unreserves. */
int reserve(size_t size);
int commit(size_t size, int64_t timeout_ns);
void unreserve(void);

/* These two use book.ticket. */
int commit_tracked(size_t size);
int purge(void);

int choose(const shmq_case *cases, size_t count, size_t *ready, int64_t timeout_ns);

int get(int64_t timeout_ns);
int get_batch(size_t max, int64_t timeout_ns);

/* These act on the lease that has been held longest, if there is one. */
void ack(void);
void nack(int64_t delay_ns);
void suspect(void);
void dead_letter(void);
void release(void);
void renew(void);
void annotate(void);

void ack_all(void);

int complete(const char *error);
int complete_as_writer(const char *error);
int abort_channel(const char *error);
int await_end(int64_t timeout_ns);
int drain_with(unsigned flags);

#endif
