/* The outside record that a storm is checked against. */
#include "crash/storm/ledger.h"

#include <stdatomic.h>

#define UNTOLD UINT32_MAX /* sent, by a call that gives no id */

struct entry {
    life_id writer;
    _Atomic life_id holder; /* 0 once it is being handed back */
    _Atomic uint32_t sent_id;
    _Atomic uint32_t received_id;
    _Atomic uint16_t deliveries;
    _Atomic uint8_t receipts;
    _Atomic bool acked;
};

struct life {
    _Atomic int64_t doomed_ns; /* or 0 */
    /* For the audit. */
    bool has_unsent;
    uint32_t last_id;
};

static struct {
    _Atomic uint64_t tickets;
    _Atomic uint64_t acks;
    uint64_t max_tickets;
    life_id lives;
} * counts;
static struct entry *entries;
static struct life *lives;

void ledger_open(size_t max_lives, size_t max_tickets)
{
    counts = shared_memory(sizeof *counts);
    counts->max_tickets = max_tickets;
    entries = shared_memory(max_tickets * sizeof *entries);
    lives = shared_memory((max_lives + 1) * sizeof *lives);
}

life_id ledger_new_life(void)
{
    return ++counts->lives;
}

void ledger_doom(life_id life)
{
    lives[life].doomed_ns = now_ns();
}

int64_t ledger_doomed_ns(life_id life)
{
    return lives[life].doomed_ns ? lives[life].doomed_ns : INT64_MAX;
}

uint64_t ledger_tickets(void)
{
    return counts->tickets;
}

uint64_t ledger_acks(void)
{
    return counts->acks;
}

uint64_t ledger_offer(life_id writer)
{
    uint64_t ticket = counts->tickets++;
    ledger_require(ticket < counts->max_tickets, ticket, "does not fit in the ledger");
    entries[ticket].writer = writer;
    return ticket;
}

void ledger_sent(uint64_t ticket, uint64_t id)
{
    entries[ticket].sent_id = id ? id : UNTOLD;
}

void ledger_seen(const shmq_msg *msg)
{
    uint64_t ticket = msg->tag;
    ledger_require(ticket < counts->tickets, ticket, "was never issued");
    struct entry *entry = &entries[ticket];
    ledger_require(!entry->received_id || entry->received_id == msg->id, ticket, "has two ids");
    entry->received_id = msg->id;
}

void ledger_received(life_id reader, const shmq_msg *msg)
{
    ledger_seen(msg);
    uint64_t ticket = msg->tag;
    struct entry *entry = &entries[ticket];
    life_id previous = atomic_exchange(&entry->holder, reader);
    ledger_require(!previous || lives[previous].doomed_ns, ticket, "was taken from a live reader");
    ledger_require(!entry->acked, ticket, "came again after its ack");
    ledger_require(msg->deliveries > entry->deliveries, ticket, "came again with no higher count");
    entry->deliveries = msg->deliveries;
    entry->receipts++;
}

void ledger_returning(const shmq_msg *msg)
{
    entries[msg->tag].holder = 0;
}

void ledger_acked(const shmq_msg *msg)
{
    ledger_require(!atomic_exchange(&entries[msg->tag].acked, true), msg->tag, "was acked twice");
    counts->acks++;
}

static void audit_delivered(uint64_t ticket, bool *id_taken)
{
    const struct entry *entry = &entries[ticket];
    struct life *writer = &lives[entry->writer];
    uint32_t id = entry->received_id;
    ledger_require(id <= counts->tickets && !id_taken[id], ticket, "shares its id");
    ledger_require(id > writer->last_id, ticket, "overtook an earlier one from its writer");
    ledger_require(!writer->has_unsent, ticket, "arrived, but an earlier one of its batch did not");
    id_taken[id] = true;
    writer->last_id = id;
}

uint64_t ledger_audit_ids(void)
{
    uint64_t seen = 0;
    bool *id_taken = shared_memory(counts->tickets + 1);
    for (uint64_t ticket = 0; ticket < counts->tickets; ticket++) {
        const struct entry *entry = &entries[ticket];
        if (entry->sent_id) {
            ledger_require(entry->received_id, ticket, "was sent and is lost");
            ledger_require(entry->sent_id == UNTOLD || entry->sent_id == entry->received_id, ticket,
                           "changed its id");
        }
        if (!entry->received_id) {
            lives[entry->writer].has_unsent = true;
            continue;
        }
        audit_delivered(ticket, id_taken);
        seen++;
    }
    for (uint64_t id = 1; id <= seen; id++)
        if (!id_taken[id])
            fail_msg("no message has id %" PRIu64, id);
    return seen;
}

struct ledger_totals ledger_audit(void)
{
    struct ledger_totals totals = {.delivered = ledger_audit_ids()};
    for (uint64_t ticket = 0; ticket < counts->tickets; ticket++) {
        const struct entry *entry = &entries[ticket];
        if (!entry->received_id)
            continue;
        ledger_require(entry->acked || lives[entry->holder].doomed_ns, ticket,
                       "vanished without an ack");
        totals.redelivered += entry->deliveries - 1;
        totals.unseen_deliveries += entry->deliveries - entry->receipts;
    }
    return totals;
}
