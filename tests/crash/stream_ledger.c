/* The outside record of a stream's messages and subscriptions. */
#include "stream_ledger.h"

#include "support/fixture.h"

#include <inttypes.h>
#include <stdatomic.h>

struct life {
    _Atomic bool doomed;
    /* For the audit. */
    bool cut_short; /* one of its messages never got in */
    uint64_t last_id;
};

struct ticket {
    life_id writer;
    bool sent;
    _Atomic uint64_t id;
};

static struct {
    _Atomic life_id lives;
    _Atomic uint64_t tickets, newest_id;
} * counts;

static struct life *lives;
static struct ticket *tickets; /* they count up from 1 */
static _Atomic uint64_t *ticket_with_id;
static size_t ticket_room;

void ledger_open(size_t max_lives, size_t max_tickets)
{
    counts = shared_memory(sizeof *counts);
    lives = shared_memory((max_lives + 1) * sizeof *lives);
    tickets = shared_memory(max_tickets * sizeof *tickets);
    ticket_with_id = shared_memory(max_tickets * sizeof *ticket_with_id);
    ticket_room = max_tickets;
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

uint64_t ledger_newest_id(void)
{
    return counts->newest_id;
}

uint64_t ledger_offer(life_id writer)
{
    uint64_t ticket = ++counts->tickets;
    assert_true(ticket < ticket_room);
    tickets[ticket].writer = writer;
    return ticket;
}

static bool sets_or_agrees(_Atomic uint64_t *entry, uint64_t value)
{
    uint64_t known = 0;
    return atomic_compare_exchange_strong(entry, &known, value) || known == value;
}

/* Every witness must see the same message under the same id. */
static void enter_pair(uint64_t ticket, uint64_t id)
{
    assert_in_range(ticket, 1, counts->tickets);
    assert_in_range(id, 1, counts->tickets);
    if (!sets_or_agrees(&tickets[ticket].id, id) || !sets_or_agrees(&ticket_with_id[id], ticket))
        fail_msg("ticket %" PRIu64 " came as id %" PRIu64 ", but that ticket had id %" PRIu64
                 " and that id had ticket %" PRIu64,
                 ticket, id, (uint64_t)tickets[ticket].id, (uint64_t)ticket_with_id[id]);
    for (uint64_t newest = counts->newest_id; newest < id;)
        if (atomic_compare_exchange_weak(&counts->newest_id, &newest, id))
            break;
}

void ledger_sent(uint64_t ticket, uint64_t id)
{
    tickets[ticket].sent = true;
    if (id != 0)
        enter_pair(ticket, id);
}

void ledger_take_over(struct account *account, life_id reader)
{
    if (account->reader != 0 && account->reader != reader && !lives[account->reader].doomed)
        fail_msg("lives %u and %u read one subscription at once", account->reader, reader);
    account->reader = reader;
    account->next = 0;
}

/* An ack that a kill cut into has happened or has not. */
static void check_resumption(struct account *account, uint64_t start)
{
    bool in_place = start == account->acked + 1 || start == account->acking + 1;
    /* An earlier reader may have been moved over a gap, and killed before it could enter that. */
    bool past_a_gap = account->slow != SHMQ_STREAM_BLOCK && start > account->acked;
    if (!in_place && !past_a_gap)
        fail_msg("a reader resumed at %" PRIu64 " after an ack of %" PRIu64
                 " and perhaps of %" PRIu64,
                 start, (uint64_t)account->acked, account->acking);
    account->acking = start - 1;
    account->acked = start - 1;
}

void ledger_received(struct account *account, const shmq_msg *msg, uint64_t missed)
{
    enter_pair(msg->tag, msg->id);
    if (account->next == 0)
        check_resumption(account, msg->id - missed);
    else if (msg->id != account->next + missed)
        fail_msg("id %" PRIu64 " came after %" PRIu64 ", with %" PRIu64 " said to be missed",
                 msg->id, account->next - 1, missed);
    if (account->slow == SHMQ_STREAM_BLOCK) {
        assert_int_equal(missed, 0);
        if (msg->id <= account->received && msg->deliveries < 2)
            fail_msg("id %" PRIu64 " came again, and was not marked as a repeat", msg->id);
    }
    account->repeats += msg->deliveries > 1;
    account->missed += missed;
    account->next = msg->id + 1;
    if (msg->id > account->received)
        account->received = msg->id;
}

void ledger_acking(struct account *account, uint64_t id)
{
    account->acking = id;
}

void ledger_acked(struct account *account)
{
    account->acked = account->acking;
}

void ledger_audit(uint64_t sent)
{
    uint64_t arrived = 0;
    for (uint64_t number = 1; number <= counts->tickets; number++) {
        const struct ticket *ticket = &tickets[number];
        struct life *writer = &lives[ticket->writer];
        uint64_t id = ticket->id;
        if (ticket->writer == 0) {
            assert_int_equal(id, 0); /* its writer was killed as it took the ticket */
        } else if (id == 0) {
            if (ticket->sent || !writer->doomed)
                fail_msg("ticket %" PRIu64 " was lost", number);
            writer->cut_short = true;
        } else {
            if (writer->cut_short || id <= writer->last_id || id > sent)
                fail_msg("ticket %" PRIu64 " is out of order, as id %" PRIu64, number, id);
            writer->last_id = id;
            arrived++;
        }
    }
    assert_int_equal(arrived, sent);
}
