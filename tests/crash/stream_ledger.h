/*
 * A record of what went into a stream and what came out, kept outside it in memory that survives
 * the workers. Each message has a ticket, which is its tag, and each run of a worker is a life.
 * Workers write what they are about to do before the call, and what they did after it, so a kill
 * leaves no doubt that the ledger cannot allow for. A breach fails the test where it is seen.
 */
#ifndef SHMQ_TESTS_STREAM_LEDGER_H
#define SHMQ_TESTS_STREAM_LEDGER_H

#include <shmq/stream.h>

typedef uint32_t life_id; /* counts up from 1 */

/* Start an empty ledger, shared with the children started later. */
void ledger_open(size_t max_lives, size_t max_tickets);

/* By the killer. A life is doomed before it is killed. */
life_id ledger_new_life(void);
void ledger_doom(life_id life);
uint64_t ledger_tickets(void);

/* The highest id that any worker has seen sent. */
uint64_t ledger_newest_id(void);

/* By a writer: take a ticket before the send, and enter the id, or 0, once it has succeeded. */
uint64_t ledger_offer(life_id writer);
void ledger_sent(uint64_t ticket, uint64_t id);

/* One subscription's account, in shared memory. Only its present reader writes it. */
struct account {
    shmq_stream_slow slow;
    life_id reader;
    uint64_t next;     /* the id that the reader expects; 0 until it has had a message */
    uint64_t received; /* the highest id that any of its readers entered */
    uint64_t acking;   /* the id in the latest ack that was begun */
    _Atomic uint64_t acked;
    uint64_t repeats, missed;
};

/* By a reader, once it has opened the subscription. Fails if another reader may still have it. */
void ledger_take_over(struct account *account, life_id reader);

/* By a reader, for each message. missed is what it was told that it missed just before this one. */
void ledger_received(struct account *account, const shmq_msg *msg, uint64_t missed);

/* By a reader, before and after an ack. */
void ledger_acking(struct account *account, uint64_t id);
void ledger_acked(struct account *account);

/*
 * Once all is at rest, and a blocking subscription has read to the end: fail unless the ids from 1
 * to `sent` hold all that was sent, once each and in each writer's order, and nothing else.
 */
void ledger_audit(uint64_t sent);

#endif
