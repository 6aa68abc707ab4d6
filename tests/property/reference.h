/*
 * The reference queue: what the public header promises, as one array searched from end to end. It
 * makes no call to the library, and shares no code with it.
 */
#ifndef SHMQ_TESTS_REFERENCE_H
#define SHMQ_TESTS_REFERENCE_H

#include <shmq/shmq.h>

enum {
    MOST_SLOTS = 96,
    /* Time moves in periods. A delay is a period and a half, a lease and a time to live two and a
     * half. */
    DELAY_PERIODS = 2,
    LEASE_PERIODS = 3,
    TTL_PERIODS = 3,
};

enum state {
    GONE,
    RESERVED,
    OFFERED,
    FRESH, /* queued, and never delivered */
    RETRY,
    LEASED,
    DEAD,
};

struct message {
    enum state state;
    uint64_t id, tag;
    size_t size;
    size_t memory; /* what it takes of the budget */
    uint32_t deliveries, attempts;
    uint32_t priority;
    unsigned outlived; /* the period in which its time to live is over, or 0 */
    bool sent_delayed;
    unsigned sender; /* counts writers' openings */
    int holder;
    unsigned readers;        /* unsettled receipts, lost ones too: each keeps its storage */
    unsigned due;            /* the period in which its delay or lease is over */
    uint64_t outlived_order; /* as due_order, for the end of its time to live */
    uint64_t due_order; /* when it became ready, or will, among those outside the plain queue */
    bool suspect, holder_crashed, sender_crashed;
};

struct reference {
    shmq_config config;
    struct message messages[MOST_SLOTS];
    unsigned period;
    uint64_t last_id, delays;
    uint64_t sent, acked, dropped, drained, redelivered, expired, outlived, crashes, finished;
    int end; /* SHMQ_OK while it is open */
    bool aborted;
};

#define EACH_MESSAGE(m, q)                                                                         \
    for (struct message *m = (q)->messages; m < (q)->messages + MOST_SLOTS; m++)

size_t reference_count(struct reference *q, enum state state);
size_t reference_queued(struct reference *q);
bool reference_is_due(const struct reference *q, const struct message *m);

/* The header leaves placement in memory open, so between the sure cases either answer is right. */
enum room {
    ROOM,
    MAYBE_ROOM,
    NO_ROOM,
};

struct need {
    bool place, storage, delayed;
    size_t size;
};

enum room reference_room(struct reference *q, struct need need);

/* Whether a wait for this room may fail with rc. */
bool reference_may_refuse(struct reference *q, struct need need, int rc);

/* What the full mode would drop from the queue, or NULL. */
struct message *reference_victim(struct reference *q);

struct message *reference_reserve(struct reference *q, size_t size, unsigned sender);
void reference_lower(struct message *m, size_t size);
void reference_admit(struct reference *q, struct message *m);

/* How many count against the capacity, and how many of those a dropping mode may not drop. */
size_t reference_placed(struct reference *q);
size_t reference_placed_for_good(struct reference *q);

/* After reference_admit(), for a message that was sent with options. */
void reference_schedule(struct reference *q, struct message *m, const shmq_send_options *options);

bool reference_is_outlived(const struct reference *q, const struct message *m);

/* Free the outlived messages that are next in line. */
void reference_outlive(struct reference *q, bool holding);

/* What a reader gets next, or NULL. */
struct message *reference_next(struct reference *q, bool holding);
bool reference_is_last_try(const struct reference *q, const struct message *m);
void reference_lease(struct reference *q, struct message *m, int reader);

/* What a receive gives when there is no next. */
int reference_idle(struct reference *q, bool holding);

enum ending {
    RELEASED,
    NACKED,
    DELAYED,
    HOPELESS,
    CRASHED,
    EXPIRED,
    REVOKED,
};

/* End a lease other than by an ack. `alone`: its reader had no other message. */
void reference_return(struct reference *q, struct message *m, enum ending ending, bool alone);

void reference_complete(struct reference *q, int end);

#endif
