/* A storm's writers. */
#include "crash/storm/crew.h"
#include "crash/storm/history.h"

/* Whether to repeat a call: an operator will soon clear the dead letters that are in its way. */
static bool must_repeat(int rc)
{
    if (rc == SHMQ_EDEADFULL && storm->plan.operate) {
        sleep_ns(100000);
        return true;
    }
    assert_ok(rc);
    return false;
}

static void send_batch(shmq_writer *w)
{
    static char data[MAX_BATCH][LARGEST_SIZE];
    shmq_item items[MAX_BATCH];
    size_t count = 1 + roll(MAX_BATCH);
    for (size_t i = 0; i < count; i++) {
        uint64_t ticket = ledger_offer(self->life);
        items[i] =
            (shmq_item){.data = data[i], .size = storm->plan.size_for(ticket), .tag = ticket};
        fill_pattern(data[i], items[i].size, ticket);
    }
    size_t done = 0, sent = 0;
    while (must_repeat(shmq_send_batch(w, items + done, count - done, &sent, SHMQ_FOREVER)))
        done += sent;
    for (size_t i = 0; i < count; i++)
        ledger_sent(items[i].tag, items[i].id);
}

static void send_one(shmq_writer *w)
{
    uint64_t ticket = ledger_offer(self->life);
    while (must_repeat(send_pattern(w, storm->plan.size_for(ticket), ticket, SHMQ_FOREVER)))
        continue;
    ledger_sent(ticket, 0);
}

static void send_scheduled(shmq_writer *w)
{
    static char data[LARGEST_SIZE];
    shmq_send_options options = SHMQ_SEND_OPTIONS_INIT;
    options.tag = ledger_offer(self->life);
    size_t size = storm->plan.size_for(options.tag);
    options.priority = roll(3);
    options.delay_ns = size < LARGEST_SIZE / 4 && roll(2) ? (int64_t)roll(SHMQ_MS(3)) : 0;
    fill_pattern(data, size, options.tag);
    history_delaying(options.tag, options.delay_ns);
    while (must_repeat(shmq_send_with(w, data, size, &options, SHMQ_FOREVER)))
        continue;
    ledger_sent(options.tag, 0);
}

static shmq_buffer reserve(shmq_writer *w, size_t size)
{
    shmq_buffer buffer;
    while (must_repeat(shmq_reserve(w, size, &buffer, SHMQ_FOREVER)))
        continue;
    return buffer;
}

static void send_in_place(shmq_writer *w)
{
    uint64_t ticket = ledger_offer(self->life);
    size_t size = storm->plan.size_for(ticket);
    shmq_buffer buffer = reserve(w, size);
    if (roll(4) == 0) {
        assert_ok(shmq_unreserve(w, &buffer));
        buffer = reserve(w, size < LARGEST_SIZE / 4 ? 2 * size : size);
    }
    fill_pattern(buffer.data, buffer.size = size, buffer.tag = ticket);
    while (must_repeat(shmq_commit(w, &buffer, SHMQ_FOREVER)))
        continue;
    ledger_sent(ticket, buffer.id);
}

void write_messages(void)
{
    static void (*const ways[])(shmq_writer *) = {send_one, send_batch, send_in_place,
                                                  send_scheduled};
    shmq_writer *w = open_writer(storm->name);
    self->attached = true;
    while (!storm->writers_stop) {
        WAIT_UNTIL(ledger_tickets() < storm->ticket_limit || storm->writers_stop);
        freeze_soon_if_asked(&self->freezer);
        ways[roll(COUNT_OF(ways) - !storm->plan.schedules)](w);
    }
    close_writer(w);
}
