/* The outside record that a storm is checked against. */
#include "ledger.h"

#include "support/fixture.h"

#include <inttypes.h>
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
    _Atomic bool doomed;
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

#define require(condition, ticket, problem)                                                        \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("ticket %" PRIu64 " %s", ticket, problem);                                    \
    } while (0)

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
    lives[life].doomed = true;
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
    require(ticket < counts->max_tickets, ticket, "does not fit in the ledger");
    entries[ticket].writer = writer;
    return ticket;
}

void ledger_sent(uint64_t ticket, uint64_t id)
{
    entries[ticket].sent_id = id ? id : UNTOLD;
}

void ledger_received(life_id reader, const shmq_msg *msg)
{
    uint64_t ticket = msg->tag;
    require(ticket < counts->tickets, ticket, "was never issued");
    struct entry *entry = &entries[ticket];
    life_id previous = atomic_exchange(&entry->holder, reader);
    require(!previous || lives[previous].doomed, ticket, "was taken from a live reader");
    require(!entry->acked, ticket, "came again after its ack");
    require(msg->deliveries > entry->deliveries, ticket, "came again with no higher count");
    require(!entry->received_id || entry->received_id == msg->id, ticket, "has two ids");
    entry->received_id = msg->id;
    entry->deliveries = msg->deliveries;
    entry->receipts++;
}

void ledger_returning(const shmq_msg *msg)
{
    entries[msg->tag].holder = 0;
}

void ledger_acked(const shmq_msg *msg)
{
    require(!atomic_exchange(&entries[msg->tag].acked, true), msg->tag, "was acked twice");
    counts->acks++;
}

static void audit_delivered(uint64_t ticket, bool *id_taken)
{
    const struct entry *entry = &entries[ticket];
    struct life *writer = &lives[entry->writer];
    uint32_t id = entry->received_id;
    require(entry->acked || lives[entry->holder].doomed, ticket, "vanished without an ack");
    require(id <= counts->tickets && !id_taken[id], ticket, "shares its id");
    require(id > writer->last_id, ticket, "overtook an earlier one from its writer");
    require(!writer->has_unsent, ticket, "arrived, but an earlier one of its batch did not");
    id_taken[id] = true;
    writer->last_id = id;
}

struct ledger_totals ledger_audit(void)
{
    struct ledger_totals totals = {0};
    bool *id_taken = shared_memory(counts->tickets + 1);
    for (uint64_t ticket = 0; ticket < counts->tickets; ticket++) {
        const struct entry *entry = &entries[ticket];
        if (entry->sent_id) {
            require(entry->received_id, ticket, "was sent and is lost");
            require(entry->sent_id == UNTOLD || entry->sent_id == entry->received_id, ticket,
                    "changed its id");
        }
        if (!entry->received_id) {
            lives[entry->writer].has_unsent = true;
            continue;
        }
        audit_delivered(ticket, id_taken);
        totals.delivered++;
        totals.redelivered += entry->deliveries - 1;
        totals.unseen_deliveries += entry->deliveries - entry->receipts;
    }
    for (uint64_t id = 1; id <= totals.delivered; id++)
        if (!id_taken[id])
            fail_msg("no message has id %" PRIu64, id);
    return totals;
}
