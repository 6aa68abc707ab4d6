/*
 * A record of each message's life, kept outside the channel in memory that survives its writers.
 * Each message has a ticket, and each run of a worker process is a life. Workers write what they
 * are about to do before the call, and what they did after it, so a kill leaves no doubt that the
 * ledger cannot allow for.
 */
#ifndef SHMQ_TESTS_LEDGER_H
#define SHMQ_TESTS_LEDGER_H

#include "support/fixture.h"

#include <inttypes.h>

typedef uint32_t life_id; /* counts up from 1 */

/* Start an empty ledger, shared with the children started later. */
void ledger_open(size_t max_lives, size_t max_tickets);

/* By the killer. A life is doomed before it is killed. */
life_id ledger_new_life(void);
void ledger_doom(life_id life);
int64_t ledger_doomed_ns(life_id life); /* INT64_MAX if it is not */
uint64_t ledger_tickets(void);
uint64_t ledger_acks(void);

/* By a writer: take a ticket before the send, and enter the id, or 0, once it has succeeded. */
uint64_t ledger_offer(life_id writer);
void ledger_sent(uint64_t ticket, uint64_t id);

/* By anybody who is shown a message, which is tagged with its ticket. */
void ledger_seen(const shmq_msg *msg);

/* By a reader whose ack has succeeded. */
void ledger_acked(const shmq_msg *msg);

/* Once all is at rest: fail unless all that was sent was seen, in order, under one id each. */
uint64_t ledger_audit_ids(void);

#define ledger_require(condition, ticket, problem)                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("ticket %" PRIu64 " %s", (uint64_t)(ticket), problem);                        \
    } while (0)

/* ---- Where a live reader never loses a lease. history.h is for the other storms ---- */

/* By a reader. A repeat without cause fails the test. */
void ledger_received(life_id reader, const shmq_msg *msg);
void ledger_returning(const shmq_msg *msg);

struct ledger_totals {
    uint64_t delivered;         /* distinct messages */
    uint64_t redelivered;       /* by the messages' own delivery counts */
    uint64_t unseen_deliveries; /* to readers that were killed before they could enter them */
};

/* ledger_audit_ids(), and fail unless each was acked, or was last with a reader that was killed. */
struct ledger_totals ledger_audit(void);

#endif
