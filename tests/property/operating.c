/* An operator's steps: drain, complete, abort, and stat. */
#include "channel/recovery/locks.h"
#include "property/world.h"
#include "support/simulation.h"

#include <string.h>
#include <sys/param.h>

static struct reference *const q = &world.q;

static struct message *find(uint64_t id)
{
    EACH_MESSAGE (m, q)
        if (m->state >= FRESH && m->id == id)
            return m;
    fail_msg("message %llu should not be in the channel", (unsigned long long)id);
    return q->messages;
}

static bool is_freed_by(const struct message *m, uint32_t flags)
{
    if (m->state == DEAD)
        return flags & (SHMQ_DRAIN_ALL | SHMQ_DRAIN_PURGE_DEAD);
    return (m->state == FRESH || m->state == RETRY) &&
           ((flags & SHMQ_DRAIN_ALL) || ((flags & SHMQ_DRAIN_DISCARD) && m->holder_crashed) ||
            ((flags & SHMQ_DRAIN_FROM_CRASHED) && m->sender_crashed));
}

struct saving {
    uint32_t flags;
    uint64_t last_id, count;
};

static int save(void *context, const shmq_msg *msg, const char *note)
{
    struct saving *saving = context;
    if (!msg)
        return 0;
    assert_true(msg->id > saving->last_id);
    assert_true(is_freed_by(find(msg->id), saving->flags));
    assert_is(msg, find(msg->id));
    saving->last_id = msg->id;
    saving->count++;
    return 0;
}

static shmq_drain_options random_drain(struct saving *saving)
{
    shmq_drain_options options = SHMQ_DRAIN_OPTIONS_INIT;
    for (uint32_t flag = 1; flag <= SHMQ_DRAIN_DRY_RUN; flag *= 2)
        options.flags |= below(flag == SHMQ_DRAIN_ALL ? 12 : 3) ? 0 : flag;
    if (options.flags & (SHMQ_DRAIN_ALL | SHMQ_DRAIN_PURGE_DEAD))
        options.flags &= ~(uint32_t)SHMQ_DRAIN_REQUEUE_DEAD;
    if (options.flags & SHMQ_DRAIN_REQUEUE) {
        options.id = below(2) ? q->messages[below(4)].id : 0;
        options.older_than_ns = options.id ? -1 : 0;
    }
    *saving = (struct saving){.flags = options.flags};
    options.save = below(2) ? save : NULL;
    options.context = saving;
    return options;
}

void step_drain(void)
{
    struct saving saving;
    shmq_drain_options options = random_drain(&saving);
    shmq_drain_report got = drain(world.name, &options);
    shmq_drain_report expected = SHMQ_DRAIN_REPORT_INIT;
    bool real = !(options.flags & SHMQ_DRAIN_DRY_RUN);
    EACH_MESSAGE (m, q) {
        if (is_freed_by(m, options.flags)) {
            expected.freed++;
            expected.freed_bytes += m->size;
            q->drained += real;
            m->state = real ? GONE : m->state;
        } else if (m->state == DEAD && (options.flags & SHMQ_DRAIN_REQUEUE_DEAD)) {
            expected.dead_requeued++;
            if (real) {
                m->deliveries = m->attempts = 0;
                reference_return(q, m, NACKED, false);
            }
        } else if (m->state == LEASED && (options.flags & SHMQ_DRAIN_REQUEUE) &&
                   (!options.id || options.id == m->id)) {
            expected.revoked++;
            if (real)
                take_lease_back(m, REVOKED);
        }
    }
    assert_memory_equal(&got, &expected, sizeof got);
    assert_int_equal(saving.count, options.save ? expected.freed : 0);
}

void recover(uint64_t orphaned)
{
    const shmq_status *status = status_of(world.name);
    assert_int_equal(status->orphaned, orphaned);
    assert_int_equal(status->crashes, ++q->crashes);
    if (below(2))
        return;
    shmq_drain_report report = drain(world.name, NULL);
    assert_int_equal(report.crashed, 1);
    assert_int_equal(report.reservations_freed + report.requeued + report.dead_lettered, orphaned);
}

/* As if a process had died with a lock and done nothing: the repair must change nothing. */
void step_repair(void)
{
    struct channel view;
    assert_ok(channel_open(world.name, SEGMENT_WRITE, &view));
    (below(2) ? &view.shared->writers.lock : &view.shared->readers.lock)->dirty = 1;
    assert_ok(lock_both_or_busy(&view));
    unlock_both(&view);
    channel_close(&view);
}

void step_end(void)
{
    size_t choice = below(8);
    if (choice == 0) {
        assert_ok(shmq_abort(world.name, "stop"));
        q->aborted = true;
    } else if (choice < 4) {
        const char *error = choice == 1 ? "failed" : NULL;
        assert_ok(shmq_complete(world.name, error));
        reference_complete(q, error ? SHMQ_EFAILED : SHMQ_ECLOSED);
    }
}

static void compare_message(const shmq_message_info *info)
{
    static const shmq_message_state states[] = {
        [FRESH] = SHMQ_MESSAGE_QUEUED,
        [RETRY] = SHMQ_MESSAGE_QUEUED,
        [LEASED] = SHMQ_MESSAGE_LEASED,
        [DEAD] = SHMQ_MESSAGE_DEAD,
    };
    const struct message *m = find(info->id);
    assert_int_equal(info->state, states[m->state]);
    assert_int_equal(info->tag, m->tag);
    assert_int_equal(info->size, m->size);
    assert_int_equal(info->deliveries, m->deliveries);
    assert_int_equal(info->attempts, m->attempts);
    assert_int_equal(info->priority, m->priority);
    assert_int_equal(info->ttl_ns < 0, reference_is_outlived(q, m));
    assert_int_equal(info->sender_crashed, m->sender_crashed);
    assert_int_equal(info->holder_crashed, m->holder_crashed);
    assert_int_equal(info->preview_size, MIN(m->size, SHMQ_PREVIEW_MAX));
    assert_true(has_pattern(info->preview, info->preview_size, m->tag));
}

static shmq_state expected_state(void)
{
    if (q->aborted || q->end == SHMQ_EFAILED)
        return SHMQ_STATE_FAILED;
    if (!q->end)
        return SHMQ_STATE_OPEN;
    return reference_idle(q, false) == SHMQ_ECLOSED ? SHMQ_STATE_DONE : SHMQ_STATE_DRAINING;
}

static void compare_sums(const shmq_status *s)
{
    uint64_t memory = 0;
    uint64_t memory_dead = 0;
    uint64_t delayed = 0;
    uint64_t held = 0;
    EACH_MESSAGE (m, q) {
        memory += m->state != GONE ? m->memory : 0;
        memory_dead += m->state == DEAD ? m->memory : 0;
        delayed += (m->state == RETRY || m->state == FRESH) && !reference_is_due(q, m);
    }
    for (size_t i = 0; i < s->participant_count; i++)
        held += s->participants[i].holding;
    assert_int_equal(s->memory_used, memory);
    assert_int_equal(s->memory_dead, memory_dead);
    assert_int_equal(s->delayed, delayed);
    assert_int_equal(held, s->reserved + s->leased);
}

/* The periodic check frees outlived messages when it will, so have it do so between the steps. */
void free_the_outlived(void)
{
    uint64_t before = q->outlived;
    reference_outlive(q, false);
    if (q->outlived == before)
        return;
    simulate_passing(SHMQ_MS(100));
    shmq_wait(world.name, NULL, SHMQ_NOWAIT);
}

void compare_status(void)
{
    const shmq_status *s = status_of(world.name);
    assert_int_equal(s->state, expected_state());
    assert_int_equal(s->reserved, reference_count(q, RESERVED));
    assert_int_equal(s->queued, reference_queued(q));
    assert_int_equal(s->leased, reference_count(q, LEASED));
    assert_int_equal(s->dead, reference_count(q, DEAD));
    assert_int_equal(s->sent, q->sent);
    assert_int_equal(s->acked, q->acked);
    assert_int_equal(s->dropped, q->dropped);
    assert_int_equal(s->drained, q->drained);
    assert_int_equal(s->redelivered, q->redelivered);
    assert_int_equal(s->expired, q->expired);
    assert_int_equal(s->outlived, q->outlived);
    assert_int_equal(s->crashes, q->crashes);
    assert_int_equal(s->writers_finished, q->finished);
    assert_int_equal(s->orphaned + s->damaged + s->needs_repair, 0);
    assert_int_equal(s->participant_count, WRITER_COUNT + READER_COUNT);
    assert_int_equal(s->message_count, s->reserved + s->queued + s->leased + s->dead);
    compare_sums(s);
    for (size_t i = 0; i < s->message_count - s->reserved; i++)
        compare_message(&s->messages[i]);
}
