/*
 * Damage to each byte of a small channel's bookkeeping in turn, with a message in every state.
 *
 * After each, a drain must be shown every message whose own slot was spared. Then the channel is
 * used to its end: it must deliver all of those, or say that it is damaged, and never just stall.
 */
#include "channel/state/marks.h"
#include "channel/state/slot.h"
#include "support/channel.h"
#include "support/simulation.h"

#include <stdio.h>

#define LONG_ENOUGH SHMQ_MS(5000) /* simulated */
#define BIT(tag)    (1U << (tag))

/* The scene's messages, by tag. */
enum {
    ACKED = 1,
    DEAD,
    NACKED,
    ORPHANED,
    QUEUED_FIRST,
    QUEUED_LAST = QUEUED_FIRST + 2,
    SENT_LATER,
    DELIVERABLE = BIT(SENT_LATER + 1) - BIT(NACKED),
    SAVABLE = BIT(SENT_LATER) - BIT(DEAD),
};

struct scene {
    const char *name;
    uint32_t flags;
    bool attached; /* a writer and a reader stay open across the damage */
    struct channel view;
    shmq_writer *w;
    shmq_reader *r;
    const unsigned char *damaged;
    unsigned whole; /* the tags that came out with their right bytes */
};

static size_t size_for(uint64_t tag)
{
    return tag % 2 ? 100 : 300;
}

static void play_history(shmq_writer *w, shmq_reader *r)
{
    shmq_msg msgs[ORPHANED];
    size_t count;
    shmq_buffer buffer;
    for (uint64_t tag = ACKED; tag <= QUEUED_LAST; tag++)
        assert_ok(send_pattern(w, size_for(tag), tag, SHMQ_NOWAIT));
    assert_ok(shmq_reserve(w, 200, &buffer, SHMQ_NOWAIT));
    assert_ok(shmq_recv_batch(r, msgs, COUNT_OF(msgs), &count, SHMQ_NOWAIT));
    assert_ok(shmq_ack(r, &msgs[ACKED - 1]));
    assert_ok(shmq_dead_letter(r, &msgs[DEAD - 1], "hopeless"));
    assert_ok(shmq_nack(r, &msgs[NACKED - 1], 0, "again"));
}

static void set_scene(struct scene *s)
{
    assert_ok(shmq_create(s->name,
                          CONFIG(.capacity = 7, .spare_slots = 3, .max_delayed = 1, .max_size = 512,
                                 .memory = 2048, .max_participants = 4, .flags = s->flags)));
    assert_ok(channel_open(s->name, SEGMENT_WRITE, &s->view));
    shmq_writer *w;
    shmq_reader *r;
    assert_ok(shmq_writer_open(s->name, NULL, &w));
    assert_ok(shmq_reader_open(s->name, NULL, &r));
    play_history(w, r);
    if (s->attached) {
        assert_ok(shmq_writer_open(s->name, NULL, &s->w));
        assert_ok(shmq_reader_open(s->name, NULL, &s->r));
    }
    simulate_writer_crash(w);
    simulate_reader_crash(r);
}

static void clear_scene(struct scene *s)
{
    shmq_writer_close(s->w);
    shmq_reader_close(s->r);
    s->w = NULL;
    s->r = NULL;
    channel_close(&s->view);
    assert_ok(shmq_remove(s->name, SHMQ_REMOVE_FORCE));
}

static bool hit(const struct scene *s, const void *start, size_t size)
{
    return (size_t)(s->damaged - (const unsigned char *)start) < size;
}

#define HIT(s, field) hit(s, &(field), sizeof(field))

/* The message, if any, whose own slot was damaged. Slots are taken in order, one for the reserve.
 */
static unsigned own_slot_hit(const struct scene *s)
{
    for (uint32_t index = 0; index <= SENT_LATER; index++)
        if (HIT(s, s->view.slots[index]))
            return BIT(index < SENT_LATER ? index + 1 : SENT_LATER);
    return 0;
}

static void note_message(struct scene *s, const shmq_msg *msg)
{
    if (has_pattern(msg->data, msg->size, msg->tag) && msg->size == size_for(msg->tag) &&
        msg->tag <= SENT_LATER)
        s->whole |= BIT(msg->tag);
}

static int save(void *scene, const shmq_msg *msg, const char *note)
{
    if (msg)
        note_message(scene, msg);
    return 0;
}

/* A dead reader's serial that became a live one's: its lease is then a live process's. */
static bool dead_reader_seems_alive(const struct scene *s)
{
    return HIT(s, s->view.participants[1].word) &&
           participant_serial(s->view.participants[1].word) != 3;
}

static const char *check_saving(struct scene *s)
{
    shmq_status *status = NULL;
    shmq_stat(s->name, SHMQ_STAT_MESSAGES, &status);
    shmq_status_free(status);

    s->whole = own_slot_hit(s) | (dead_reader_seems_alive(s) ? BIT(ORPHANED) : 0);
    shmq_drain(
        s->name,
        DRAIN_OPTIONS(.flags = SHMQ_DRAIN_ALL | SHMQ_DRAIN_DRY_RUN, .save = save, .context = s),
        NULL);
    return SAVABLE & ~s->whole ? "a drain did not save all that could be read" : NULL;
}

static int use_to_the_end(struct scene *s)
{
    int rc = s->w ? SHMQ_OK : shmq_writer_open(s->name, NULL, &s->w);
    if (rc == SHMQ_OK && !s->r)
        rc = shmq_reader_open(s->name, NULL, &s->r);
    if (rc == SHMQ_OK)
        rc = send_pattern(s->w, size_for(SENT_LATER), SENT_LATER, LONG_ENOUGH);
    if (rc == SHMQ_OK)
        rc = shmq_writer_complete(s->w, NULL);
    shmq_msg msg;
    for (int count = 0; rc == SHMQ_OK && (rc = shmq_recv(s->r, &msg, LONG_ENOUGH)) == SHMQ_OK;) {
        assert_true(++count < 20);
        note_message(s, &msg);
        rc = shmq_ack(s->r, &msg);
    }
    return rc;
}

/* Damage that leaves a value which could be true: an end, a delay, a lock that is held. */
static bool could_be_true(const struct scene *s, int rc)
{
    const struct shared *shared = s->view.shared;
    if (HIT(s, shared->status.end) || HIT(s, shared->status.aborted))
        return shared->status.end <= END_ERROR && shared->status.aborted <= ABORT_TEXTS + 1;
    if (rc != SHMQ_ETIMEDOUT && rc != SHMQ_EBUSY)
        return false;
    if (s->flags & SHMQ_CONTAINERS)
        if (HIT(s, shared->writers.lock.holder) || HIT(s, shared->readers.lock.holder))
            return true;
    for (const struct slot *slot = s->view.slots; slot < s->view.slots + s->view.slot_count; slot++)
        if (HIT(s, *slot) && word_state(slot->word) == SLOT_RETRY && slot->due_ns > now_ns())
            return true;
    return dead_reader_seems_alive(s);
}

/* Payloads have no checksum, so a false map of memory can let one overwrite another unnoticed. */
static bool map_was_hit(const struct scene *s)
{
    return hit(s, s->view.extents, (s->view.slot_count + 1) * sizeof(struct extent));
}

static const char *check_use(struct scene *s)
{
    s->whole = own_slot_hit(s);
    int rc = use_to_the_end(s);
    if (rc == SHMQ_ECORRUPT || rc == SHMQ_EVERSION || could_be_true(s, rc))
        return NULL;
    if (rc != SHMQ_ECLOSED)
        return shmq_last_error();
    return DELIVERABLE & ~s->whole && !map_was_hit(s) ? "a message was lost in silence" : NULL;
}

struct range {
    const char *what;
    size_t start, size;
};

static size_t list_ranges(const struct scene *s, struct range *ranges)
{
    const struct channel *v = &s->view;
    size_t count = 0;
#define ADD(what, start, size)                                                                     \
    ranges[count++] = (struct range){what, (size_t)((char *)(start) - (char *)v->shared), size}
    ADD("writers", &v->shared->writers, sizeof v->shared->writers);
    ADD("readers", &v->shared->readers, sizeof v->shared->readers);
    ADD("header", v->shared, offsetof(struct shared, settled) + sizeof(struct cond));
    if (s->flags & SHMQ_CONTAINERS)
        return count; /* the rest is the same for both kinds of lock */
    ADD("rows", v->participants, v->config.max_participants * sizeof *v->participants);
    for (uint32_t row = 0; row < v->config.max_participants; row++)
        ADD("marks", marks_of(v, row), sizeof *v->marks);
    ADD("ring", v->ring, (v->ring_mask + 1) * sizeof *v->ring);
    ADD("retry heap", v->retry_heap, v->slot_count * sizeof *v->retry_heap);
    ADD("extents", v->extents, (v->slot_count + 1) * sizeof *v->extents);
    ADD("delay heap", v->delay_heap, sizeof *v->delay_heap);
    ADD("dead index", v->dead_index, sizeof *v->dead_index);
    ADD("history", &v->histories[NACKED - 1], sizeof *v->histories);
    ADD("forward", v->forwards, sizeof *v->forwards);
    ADD("producer", v->producers, offsetof(struct producer_record, name));
    ADD("note", &v->notes[DEAD - 1], sizeof *v->notes);
    for (uint32_t index = 0; index < v->slot_count; index++)
        ADD("slot", &v->slots[index], offsetof(struct slot, payload));
    return count;
}

static bool survives(struct scene *s, const struct range *range, size_t at, unsigned char mask)
{
    set_scene(s);
    unsigned char *byte = (unsigned char *)s->view.shared + range->start + at;
    s->damaged = byte;
    *byte ^= mask;
    const char *fault = check_saving(s);
    if (!fault)
        fault = check_use(s);
    if (fault)
        print_error("%s at %zu, byte %zu ^ %#x: %s\n", range->what, range->start, at, mask, fault);
    clear_scene(s);
    return !fault;
}

static void sweep(uint32_t flags, bool attached)
{
    static const unsigned char masks[] = {0x01, 0xff, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80};
    size_t mask_count = setting("SHMQ_SOAK", 0) ? COUNT_OF(masks) : 2;
    struct scene s = {.name = unique_name(), .flags = flags, .attached = attached};
    struct range ranges[48];
    set_scene(&s);
    size_t range_count = list_ranges(&s, ranges);
    s.damaged = NULL;
    assert_null(check_saving(&s));
    s.whole = 0;
    assert_rc(SHMQ_ECLOSED, use_to_the_end(&s));
    assert_int_equal(s.whole, DELIVERABLE);
    clear_scene(&s);

    unsigned trials = 0;
    unsigned faults = 0;
    for (const struct range *range = ranges; range < ranges + range_count; range++)
        for (size_t at = 0; at < range->size; at++)
            for (size_t i = 0; i < mask_count; i++, trials++)
                faults += !survives(&s, range, at, masks[i]);
    print_message("%u damaged segments\n", trials);
    assert_int_equal(faults, 0);
}

static void damage_at_rest(void **state)
{
    sweep(0, false);
}

static void damage_under_open_handles(void **state)
{
    sweep(0, true);
}

static void damage_at_rest_with_token_locks(void **state)
{
    sweep(SHMQ_CONTAINERS, false);
}

static void damage_under_open_handles_with_token_locks(void **state)
{
    sweep(SHMQ_CONTAINERS, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(damage_at_rest),
        TEST(damage_under_open_handles),
        TEST(damage_at_rest_with_token_locks),
        TEST(damage_under_open_handles_with_token_locks),
    };
    return RUN_TESTS(tests);
}
