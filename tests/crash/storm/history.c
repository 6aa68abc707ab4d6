/* Entering each delivery, and judging them all at the end. */
#include "crash/storm/history.h"

#include <stdatomic.h>
#include <sys/param.h>

#define NEVER INT64_MAX

enum {
    DELIVERIES_PER_TICKET = 4, /* on average, at most */
};

/* Only its reader writes it, and each field is set before the one that gives it meaning. */
struct delivery {
    uint32_t previous; /* of the same ticket, or 0 */
    uint32_t ticket, id;
    life_id reader;
    uint32_t count, attempt;
    int64_t asked_ns, got_ns;      /* the lease began between these */
    _Atomic int64_t lease_ends_ns; /* not before this */
    int64_t settling_ns, delay_ns;
    _Atomic enum settling how;
    _Atomic bool settled, lost;
};

struct story {
    _Atomic uint32_t latest; /* delivery, or 0 */
    _Atomic bool revoked, saved;
    _Atomic int64_t due_ns;
    _Atomic int64_t drained_ns; /* or 0 */
};

static struct {
    _Atomic uint32_t used, newest;
    uint64_t most;
} * counts;
static struct delivery *deliveries;
static struct story *stories;
static shmq_config settings;

void history_open(const shmq_config *config, size_t max_tickets)
{
    settings = *config;
    counts = shared_memory(sizeof *counts);
    counts->most = MIN(DELIVERIES_PER_TICKET * max_tickets, UINT32_MAX);
    deliveries = shared_memory(counts->most * sizeof *deliveries);
    stories = shared_memory(max_tickets * sizeof *stories);
}

void history_delaying(uint64_t ticket, int64_t delay_ns)
{
    stories[ticket].due_ns = now_ns() + delay_ns;
}

struct delivery *history_received(life_id reader, const shmq_msg *msg, int64_t asked_ns)
{
    ledger_seen(msg);
    ledger_require(now_ns() >= stories[msg->tag].due_ns, msg->tag,
                   "came before its delay was over");
    uint32_t index = ++counts->used;
    ledger_require(index < counts->most, msg->tag, "does not fit in the history");
    struct delivery *delivery = &deliveries[index];
    *delivery = (struct delivery){
        .ticket = msg->tag,
        .id = msg->id,
        .reader = reader,
        .count = msg->deliveries,
        .attempt = shmq_attempt(msg),
        .asked_ns = asked_ns,
        .got_ns = now_ns(),
        .lease_ends_ns = asked_ns + settings.lease_ns,
    };
    while (!atomic_compare_exchange_weak(&stories[msg->tag].latest, &delivery->previous, index))
        continue;
    counts->newest = index;
    return delivery;
}

void history_renewed(struct delivery *delivery, int64_t asked_ns)
{
    delivery->lease_ends_ns = asked_ns + settings.lease_ns;
}

void history_settling(struct delivery *delivery, enum settling how, int64_t delay_ns)
{
    delivery->settling_ns = now_ns();
    delivery->delay_ns = delay_ns;
    delivery->how = how;
}

void history_settled(struct delivery *delivery)
{
    ledger_require(!delivery->lost, delivery->ticket, "was settled after its lease was lost");
    delivery->settled = true;
}

void history_lost_lease(struct delivery *delivery)
{
    ledger_require(now_ns() >= delivery->lease_ends_ns || stories[delivery->ticket].revoked,
                   delivery->ticket, "was taken from a live reader before its lease ran out");
    delivery->lost = true;
}

uint64_t history_revoking(void)
{
    const struct delivery *delivery = &deliveries[counts->newest];
    stories[delivery->ticket].revoked = true;
    return delivery->id;
}

void history_saved(const shmq_msg *msg)
{
    ledger_seen(msg);
    stories[msg->tag].saved = true;
}

void history_drained(uint64_t ticket)
{
    ledger_require(!atomic_exchange(&stories[ticket].drained_ns, now_ns()), ticket,
                   "was drained twice");
}

/* From its got_ns until this time, nobody else may be given the message. */
static int64_t exclusive_until_ns(const struct delivery *d)
{
    if (d->settled && d->how == SETTLING_ACK)
        return NEVER;
    /* A nack that makes a dead letter has no delay: an operator may requeue that at once. */
    if (d->settled)
        return d->settling_ns + (d->attempt < settings.max_deliveries ? d->delay_ns : 0);
    if (stories[d->ticket].revoked)
        return 0;
    int64_t until_ns = MIN(d->lease_ends_ns, ledger_doomed_ns(d->reader));
    return d->how == SETTLING_NOT ? until_ns : MIN(until_ns, d->settling_ns);
}

#define FOR_EACH_DELIVERY(d, story)                                                                \
    for (const struct delivery *d = &deliveries[(story)->latest]; (d) != deliveries;               \
         (d) = &deliveries[(d)->previous])

/* One that succeeded in settling had its lease to the last, so it cannot have come before. */
static bool is_surely_later(const struct delivery *one, const struct delivery *than)
{
    return one->asked_ns > than->got_ns ||
           (one != than && one->settled && one->settling_ns > than->got_ns);
}

static void audit_delivery(const struct story *story, const struct delivery *d)
{
    ledger_require(!story->drained_ns || d->asked_ns < story->drained_ns, d->ticket,
                   "came after it was drained");
    int64_t until_ns = exclusive_until_ns(d);
    FOR_EACH_DELIVERY (other, story) {
        ledger_require(!is_surely_later(other, d) || other->got_ns >= until_ns, d->ticket,
                       until_ns == NEVER ? "came again after its ack"
                       : d->settled      ? "came again before it was due"
                                         : "came again while a live reader had its lease");
    }
}

/* A nack uses up an attempt, and a release does so only on format 1. */
static void audit_attempts(const struct story *story, const struct delivery *d,
                           struct history_totals *totals)
{
    const struct delivery *next = NULL;
    FOR_EACH_DELIVERY (other, story)
        if (other->got_ns > d->got_ns && (!next || other->got_ns < next->got_ns))
            next = other;
    if (!d->settled || !next || next->count != d->count + 1 || !is_surely_later(next, d))
        return;
    bool is_free = d->how == SETTLING_RELEASE && settings.format != 1;
    ledger_require(next->attempt == d->attempt + !is_free, d->ticket,
                   is_free ? "used up an attempt by a release" : "failed and kept its attempt");
    totals->free_releases += is_free;
}

static void audit_ticket(uint64_t ticket, struct history_totals *totals)
{
    const struct story *story = &stories[ticket];
    bool surely_acked = false, perhaps_acked = false;
    FOR_EACH_DELIVERY (d, story) {
        audit_delivery(story, d);
        audit_attempts(story, d, totals);
        surely_acked |= d->how == SETTLING_ACK && d->settled;
        perhaps_acked |= d->how == SETTLING_ACK && !d->lost;
        totals->deliveries++;
        totals->lost_leases += d->lost;
    }
    ledger_require(!story->latest || perhaps_acked || story->saved, ticket,
                   "vanished with no ack, and no drain saved it");
    ledger_require(!surely_acked || !story->drained_ns, ticket, "was both acked and drained");
    totals->surely_acked += surely_acked;
    totals->perhaps_acked += perhaps_acked && !story->drained_ns;
    totals->surely_drained += story->drained_ns != 0;
    totals->perhaps_drained += story->saved && !surely_acked;
}

struct history_totals history_audit(void)
{
    struct history_totals totals = {.messages = ledger_audit_ids()};
    for (uint64_t ticket = 0; ticket < ledger_tickets(); ticket++)
        audit_ticket(ticket, &totals);
    return totals;
}
