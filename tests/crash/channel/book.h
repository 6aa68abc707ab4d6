/* What the processes of one trial did and saw, and the audit of it against the channel. */
#ifndef SHMQ_TESTS_BOOK_H
#define SHMQ_TESTS_BOOK_H

#include "support/channel.h"

/* When a call began and returned, by book_moment(). 0: not yet. */
struct span {
    unsigned began, ended;
};

/* One message. Its tag is its index, and the seed of its bytes. */
struct entry {
    size_t size;
    uint64_t id;
    struct span sending, first_delivery;
    bool sent;
    bool bequeathed;  /* offered at capacity 0 by a writer that then died: it may yet be taken */
    bool in_base;     /* it is counted in book.base.sent */
    bool out_of_turn; /* it has a delay or a priority */
    bool short_lived; /* it has a time to live */
    bool condemned;   /* a reader dead-lettered it */
    bool saved;       /* a drain showed it or a purge named it, and may have freed it */
    unsigned acks, drops;  /* that succeeded */
    unsigned deliveries;   /* that were seen */
    unsigned highest_told; /* of shmq_msg.deliveries */
    unsigned excuses;      /* for delivering it again */
};

/* Only one process runs at a time, so it needs no lock. */
struct book {
    const char *name;
    shmq_status base; /* the totals at the latest death */
    unsigned moments;
    unsigned ended_at; /* when a reader that held nothing was given the end, or 0 */
    unsigned redeliveries, stale_leases;
    bool revoking;  /* an operator has asked for leases back */
    bool completed; /* on request */
    shmq_ticket ticket;
    uint64_t tracked_tag; /* of the ticket's message */
    size_t count;
    struct entry entries[128]; /* from 1 */
};

extern struct book *book;

void book_open(const char *name);
unsigned book_moment(void);
uint64_t book_new_tag(size_t size);

/* The message's entry. Fails unless its bytes are whole. */
struct entry *book_entry(const shmq_msg *msg);

void book_delivery(const shmq_msg *msg, struct span receiving);

/*
 * The channel in a line: its messages by tag, then its nonzero totals, then how it ended.
 * "1 L2' D3'' R sent=3 crashes=1" has 1 queued, 2 leased at its first delivery, 3 dead after its
 * second, and a reservation. Valid until the next call.
 */
const char *book_describe(void);

/* After a death, whose last call is not in the book: start again from what the channel holds. */
void book_rebase(void);

/* Once the channel is empty: nothing was lost, repeated or reordered, and the totals are exact. */
void book_audit(void);

#endif
