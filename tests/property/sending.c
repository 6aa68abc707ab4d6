/* The writers' steps. */
#include "property/world.h"
#include "support/simulation.h"

#define UNSENT UINT64_MAX

/* The call in progress, which on_drop() finds the reference a little behind. */
static struct {
    struct writer *writer;
    shmq_item *items; /* or NULL, for a reserve or a commit */
    size_t count, done;
    struct need need;
    bool refused;
} call;

static struct reference *const q = &world.q;

static size_t random_size(void)
{
    static const size_t edges[] = {0, 1, 64, 128, 129, 192, 193, 8192, 8193};
    size_t size = below(2) ? edges[below(COUNT_OF(edges))] : below(q->config.max_size + 1);
    if (below(40) == 0)
        return q->config.max_size + below(2);
    return size <= q->config.max_size ? size : below(130) % (q->config.max_size + 1);
}

static struct need need_for(size_t size)
{
    return (struct need){.place = true, .storage = true, .size = size};
}

/* Enter the items that have been admitted so far, and set call.need to the next one's. */
static void catch_up(void)
{
    for (; call.items && call.done < call.count; call.done++) {
        const shmq_item *item = &call.items[call.done];
        call.need = need_for(item->size);
        if (item->id == UNSENT || item->id == 0)
            return;
        assert_int_not_equal(reference_room(q, call.need), NO_ROOM);
        struct message *m = reference_reserve(q, item->size, call.writer->serial);
        m->tag = item->tag;
        reference_admit(q, m);
        assert_int_equal(item->id, m->id);
    }
}

/* Unless memory may be what is short, a dropping mode that has a victim must take it. */
static void assert_no_victim_would_help(void)
{
    bool none_would_do = call.need.delayed ||
                         (call.need.place && reference_placed_for_good(q) >= q->config.capacity);
    struct need memory_alone = {.storage = call.need.storage, .size = call.need.size};
    if (reference_victim(q) && !none_would_do)
        assert_true(call.need.size > 128 && reference_room(q, memory_alone) != ROOM);
}

static void on_drop(void *context, const shmq_msg *dropped)
{
    catch_up();
    assert_int_not_equal(q->config.full_mode, SHMQ_FULL_WAIT);
    assert_int_not_equal(reference_room(q, call.need), ROOM);
    q->dropped++;
    if (dropped->id == 0) {
        assert_no_victim_would_help();
        assert_true(has_pattern(dropped->data, dropped->size, dropped->tag));
        if (call.items)
            assert_int_equal(dropped->tag, call.items[call.done++].tag);
        call.refused = true;
        q->sent++;
        return;
    }
    struct message *victim = reference_victim(q);
    assert_non_null(victim);
    assert_is(dropped, victim);
    victim->state = GONE;
}

static void begin_call(struct writer *w, shmq_item *items, size_t count, struct need need)
{
    call = (__typeof__(call)){.writer = w, .items = items, .count = count, .need = need};
}

/* Check the result of a call for call.need. Returns whether it succeeded. */
static bool check_result(int rc)
{
    if (call.need.size > q->config.max_size)
        assert_rc(SHMQ_ETOOBIG, rc);
    else if (q->aborted || q->end)
        assert_rc(q->aborted ? SHMQ_EFAILED : q->end, rc);
    else if (rc == SHMQ_OK)
        assert_true(call.refused || reference_room(q, call.need) != NO_ROOM);
    else if (!reference_may_refuse(q, call.need, rc) ||
             ((call.need.place || call.need.delayed) && q->config.full_mode))
        assert_ok(rc);
    else
        assert_no_victim_would_help();
    return rc == SHMQ_OK;
}

static int64_t random_timeout(void)
{
    return below(4) ? SHMQ_NOWAIT : SHMQ_MS(150);
}

void writer_begin(struct writer *w)
{
    *w = (struct writer){.serial = ++world.writers_opened};
    assert_ok(shmq_writer_open(world.name, WRITER_OPTIONS(.on_drop = on_drop), &w->handle));
}

/* At capacity 0 a reader has its turn while the writer sleeps. */
static struct message *offered;

static void receive_offer(void)
{
    offered->state = OFFERED;
    step_receive();
}

static void check_offer(int rc)
{
    simulate_next_sleep(NULL);
    if (offered->state == LEASED) {
        assert_ok(rc);
    } else {
        assert_rc(q->aborted ? SHMQ_EFAILED : q->end ? q->end : SHMQ_ETIMEDOUT, rc);
        offered->state = RESERVED;
    }
}

static void send_to_rendezvous(struct writer *w)
{
    begin_call(w, NULL, 0, (struct need){.storage = true, .size = random_size()});
    uint64_t tag = ++world.tags;
    if (call.need.size > q->config.max_size || reference_room(q, call.need) != ROOM) {
        assert_false(check_result(send_pattern(w->handle, call.need.size, tag, SHMQ_MS(1))));
        return;
    }
    offered = reference_reserve(q, call.need.size, w->serial);
    offered->tag = tag;
    simulate_next_sleep(receive_offer);
    check_offer(send_pattern(w->handle, offered->size, tag, SHMQ_MS(1)));
    if (offered->state == RESERVED)
        offered->state = GONE;
}

void step_send(void)
{
    static unsigned char bytes[MOST_BATCH][LARGEST + 1];
    struct writer *w = &world.writers[below(WRITER_COUNT)];
    if (q->config.capacity == 0) {
        send_to_rendezvous(w);
        return;
    }
    shmq_item items[MOST_BATCH];
    size_t count = below(2) ? 1 : 1 + below(MOST_BATCH);
    for (size_t i = 0; i < count; i++) {
        items[i] = (shmq_item){bytes[i], random_size(), ++world.tags, UNSENT};
        fill_pattern(bytes[i], items[i].size, items[i].tag);
    }
    size_t sent;
    begin_call(w, items, count, need_for(0));
    int rc = shmq_send_batch(w->handle, items, count, &sent, random_timeout());
    catch_up();
    assert_int_equal(sent, call.done);
    assert_true(sent == 0 || !(q->end || q->aborted));
    if (sent < count)
        assert_false(check_result(rc));
    else
        assert_ok(rc);
}

static shmq_send_options random_options(void)
{
    shmq_send_options options = SHMQ_SEND_OPTIONS_INIT;
    size_t which = 1 + below(7);
    options.tag = ++world.tags;
    options.priority = which & 1 ? 1 + below(2) * 254 : 0;
    options.delay_ns = which & 2 ? DELAY_PERIODS * PERIOD_NS - PERIOD_NS / 2 : 0;
    options.ttl_ns = which & 4 ? TTL_PERIODS * PERIOD_NS - PERIOD_NS / 2 : 0;
    return options;
}

void step_send_with_options(void)
{
    static unsigned char bytes[LARGEST + 1];
    struct writer *w = &world.writers[below(WRITER_COUNT)];
    shmq_send_options options = random_options();
    struct need need = {!options.delay_ns, true, options.delay_ns, random_size()};
    fill_pattern(bytes, need.size, options.tag);
    begin_call(w, NULL, 0, need);
    int rc = shmq_send_with(w->handle, bytes, need.size, &options, random_timeout());
    if (!q->config.capacity || q->config.format == 1) {
        assert_rc(q->config.capacity ? SHMQ_EVERSION : SHMQ_EINVAL, rc);
    } else if (check_result(rc) && !call.refused) {
        struct message *m = reference_reserve(q, need.size, w->serial);
        m->tag = options.tag;
        reference_admit(q, m);
        reference_schedule(q, m, &options);
    }
}

void step_reserve(void)
{
    struct writer *w = &world.writers[below(WRITER_COUNT)];
    if (w->reserved == MOST_RESERVATIONS)
        return;
    struct reservation *r = &w->reservations[w->reserved];
    begin_call(w, NULL, 0, (struct need){.storage = true, .size = random_size()});
    if (!check_result(shmq_reserve(w->handle, call.need.size, &r->buffer, random_timeout())))
        return;
    r->message = reference_reserve(q, call.need.size, w->serial);
    r->message->tag = r->buffer.tag = ++world.tags;
    fill_pattern(r->buffer.data, r->buffer.size, r->buffer.tag);
    w->reserved++;
}

static void forget(struct writer *w, struct reservation *r)
{
    assert_rc(SHMQ_ESTALE, shmq_unreserve(w->handle, &r->buffer));
    *r = w->reservations[--w->reserved];
}

static void commit_to_rendezvous(struct writer *w, struct reservation *r)
{
    offered = r->message;
    if (!q->end && !q->aborted)
        reference_lower(offered, r->buffer.size);
    simulate_next_sleep(receive_offer);
    check_offer(shmq_commit(w->handle, &r->buffer, SHMQ_MS(1)));
    if (offered->state == LEASED)
        forget(w, r);
}

void step_commit(void)
{
    struct writer *w = &world.writers[below(WRITER_COUNT)];
    if (!w->reserved)
        return;
    struct reservation *r = &w->reservations[below(w->reserved)];
    if (below(3) == 0)
        r->buffer.size = below(r->buffer.size + 1);
    if (q->config.capacity == 0) {
        commit_to_rendezvous(w, r);
        return;
    }
    begin_call(w, NULL, 0, (struct need){.place = true});
    if (!check_result(shmq_commit(w->handle, &r->buffer, random_timeout())))
        return;
    reference_lower(r->message, r->buffer.size);
    if (call.refused)
        r->message->state = GONE;
    else
        reference_admit(q, r->message);
    assert_int_equal(r->buffer.id, r->message->id);
    forget(w, r);
}

void step_unreserve(void)
{
    struct writer *w = &world.writers[below(WRITER_COUNT)];
    if (!w->reserved)
        return;
    struct reservation *r = &w->reservations[below(w->reserved)];
    assert_true(has_pattern(r->buffer.data, r->buffer.size, r->buffer.tag));
    assert_ok(shmq_unreserve(w->handle, &r->buffer));
    r->message->state = GONE;
    forget(w, r);
}

void step_flush(void)
{
    struct writer *w = &world.writers[below(WRITER_COUNT)];
    int rc = SHMQ_OK;
    EACH_MESSAGE (m, q)
        if (m->sender == w->serial && m->state >= FRESH && m->state <= LEASED)
            rc = q->aborted ? SHMQ_EFAILED : SHMQ_ETIMEDOUT;
    assert_rc(rc, shmq_flush(w->handle, random_timeout()));
}

void step_replace_writer(void)
{
    struct writer *w = &world.writers[below(WRITER_COUNT)];
    shmq_writer *handle = w->handle;
    w->handle = NULL;
    for (size_t i = 0; i < w->reserved; i++)
        w->reservations[i].message->state = GONE;
    switch (below(3)) {
    case 0:
        shmq_writer_close(handle);
        if (++q->finished == q->config.writers)
            reference_complete(q, SHMQ_ECLOSED);
        break;
    case 1:
        shmq_writer_abandon(handle);
        break;
    default:
        simulate_writer_crash(handle);
        EACH_MESSAGE (m, q)
            m->sender_crashed |= m->sender == w->serial;
        recover(w->reserved);
    }
    writer_begin(w);
}
