/* A puller's state, and the two halves of its work: taking entries in, and settling them. */
#ifndef BRIDGE_PULL_H
#define BRIDGE_PULL_H

#include "bridge/ledger.h"
#include "bridge/stream.h"

enum source {
    SOURCE_NONE,
    SOURCE_OWN,     /* entries that are pending for this consumer */
    SOURCE_CLAIMED, /* entries that another has left idle for too long */
    SOURCE_NEW,
    SOURCE_LIST_WAIT, /* no entries, but word that the list may have items again */
};

/* An entry that has been read, and waits for its place in the channel. */
struct arrival {
    struct stream_entry entry;
    struct held *held;
};

struct intake {
    struct link link;  /* its own, so that a blocked read holds up no ack */
    enum source asked; /* what the request now under way is for */
    size_t asked_count;
    bool recovering; /* there may be pending entries of ours that the ledger lacks */
    struct entry_id own_cursor;
    struct entry_id claim_cursor;
    int64_t claim_due_ns;
    size_t batch;        /* the most to ask for; it grows while reads come back full */
    size_t usual_size;   /* of recent payloads */
    size_t usual_weight; /* the bytes of our own memory that recent entries took, each */
    bool told_of_dead;
    bool found_none; /* the latest read of new entries was empty */

    redisReply *reply; /* what the arrivals point into */
    struct arrival arrivals[BATCH_MAX];
    size_t next, count;
};

struct puller {
    shmq_writer *writer;
    const shmq_config *config;
    struct ledger ledger;
    struct intake intake;
    struct link link;
    bool moved;         /* an entry came or went in this turn */
    bool deserted;      /* no worker will ever take what is queued */
    int64_t settled_ns; /* when an entry was last acked, or the workers were checked on */
    int64_t refresh_due_ns;
    bool told_of_burials;
    bool has_seen_run; /* it has had an entry, or has found that the end is still to come */
    struct ending ending;
};

/* ---- intake.c ------------------------------------------------------------------------------- */

/* Connect, and start with this consumer's pending entries. */
enum step intake_open(struct puller *p);
void intake_close(struct puller *p);

/* Whether nothing is asked for and nothing waits for a place. */
bool intake_is_idle(const struct puller *p);

/* While idle: ask for up to `places` entries. Unless eager, not for just a few. */
enum step intake_ask(struct puller *p, uint64_t places, bool eager);

/* Wait up to timeout_ns for what was asked for. */
enum step intake_receive(struct puller *p, int64_t timeout_ns);

/* Send to the channel as many arrivals as it takes without waiting. */
enum step intake_deliver(struct puller *p);

/* Go through this consumer's pending entries, and take those that the ledger lacks. */
void intake_recover(struct puller *p);

/* ---- settle.c ------------------------------------------------------------------------------- */

/* Tell Redis what the workers have finished. Unless thorough, look only where that is likely. */
enum step settle(struct puller *p, bool thorough);

/* Reset the idle time of all that is held, so that nobody claims it. */
enum step keep_fresh(struct puller *p);

/* Let other consumers claim, at once, the entries that never reached the channel. */
enum step give_up_unsent(struct puller *p);

#endif
