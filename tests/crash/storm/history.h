/*
 * The ledger's record of each delivery, for storms in which leases run out and operators step in.
 *
 * There a reader may be stopped between a call and its entry, so entries come in any order and
 * nothing can be judged as it happens. Each entry has the times before and after its call, and the
 * audit asks only what those prove: that a message was given out while it was certainly another
 * reader's, not yet due, acked or drained, or that it came to no end.
 */
#ifndef SHMQ_TESTS_HISTORY_H
#define SHMQ_TESTS_HISTORY_H

#include "crash/storm/ledger.h"

enum settling {
    SETTLING_NOT,
    SETTLING_ACK,
    SETTLING_NACK,
    SETTLING_RELEASE, /* or a close */
    SETTLING_DEAD_LETTER,
};

struct delivery;

/* After ledger_open(). */
void history_open(const shmq_config *config, size_t max_tickets);

/* By a writer, before the send. */
void history_delaying(uint64_t ticket, int64_t delay_ns);

/* By a reader. asked_ns is a time before the call that gave or renewed the lease. */
struct delivery *history_received(life_id reader, const shmq_msg *msg, int64_t asked_ns);
void history_renewed(struct delivery *delivery, int64_t asked_ns);

/* Before the call. Afterwards, if it is known whether it worked, one of the next two. */
void history_settling(struct delivery *delivery, enum settling how, int64_t delay_ns);
void history_settled(struct delivery *delivery);
void history_lost_lease(struct delivery *delivery);

/* By an operator: the id of a message that was just delivered, which it may now take back. */
uint64_t history_revoking(void);

/* By an operator: a drain has shown it this message, and a drain has certainly freed it. */
void history_saved(const shmq_msg *msg);
void history_drained(uint64_t ticket);

struct history_totals {
    uint64_t messages, deliveries, lost_leases;
    uint64_t free_releases; /* that were seen to use up no attempt */
    uint64_t surely_acked, perhaps_acked;
    uint64_t surely_drained, perhaps_drained;
};

/* Once all is at rest. It includes ledger_audit_ids(). */
struct history_totals history_audit(void);

#endif
