/*
 * The entries that a puller answers for: read from the stream, and not yet acked there.
 *
 * Which message each became is kept in a file beside the channel. That lasts as long as the channel
 * can, so a puller that starts again picks up where the last one was killed. Redis has the truth
 * about what is pending: losing the ledger, or a line of it, only makes repeats. A restored
 * channel knows nothing of older tickets, so their lines are dropped as soon as they are looked at.
 */
#ifndef BRIDGE_LEDGER_H
#define BRIDGE_LEDGER_H

#include <sys/queue.h>

#include "bridge/entry.h"

/* In shared memory, and written by the one puller that has the lock. */
struct line {
    struct entry_id entry;
    shmq_ticket ticket; /* its id is 0 unless the entry was sent to the channel */
};

struct held {
    struct entry_id id; /* first, so that an id can be looked up as if it were one of these */
    struct line *line;
    bool sent_here; /* by this process, and not by an earlier puller */
    size_t size;    /* of the channel's memory that it takes, if sent_here */
    char *reason;   /* why it must go to the dead stream, if the channel cannot tell us; or NULL */
    TAILQ_ENTRY(held) list;
};

struct ledger {
    TAILQ_HEAD(held_list, held) held; /* in the order they were sent */
    size_t count;
    size_t limit;
    uint64_t bytes; /* the sum of their sizes */

    struct held_list unused;
    struct held *all;
    void *by_id; /* a tsearch() tree */
    struct ledger_file *file;
    char *path;
    int fd;
};

/* Open or create this job's ledger. Reports a failure, as when another puller has it. */
bool ledger_open(struct ledger *ledger, const shmq_writer *writer);

/* Unless it is to be kept for the next puller, it is removed. */
void ledger_close(struct ledger *ledger, bool keep);

/* Remove this user's ledgers that no puller has open, and whose channels are gone. */
void ledger_remove_orphans(void);

struct held *ledger_find(const struct ledger *ledger, struct entry_id id);

/* The id must not be there, and count must be under limit. */
struct held *ledger_add(struct ledger *ledger, struct entry_id id);

void ledger_record(struct ledger *ledger, struct held *held, shmq_ticket ticket, size_t size);
void ledger_remove(struct ledger *ledger, struct held *held);

static inline bool was_sent(const struct held *held)
{
    return held->line->ticket.id != 0;
}

#endif
