/* The library's calls, timed, checked and written in the book. */
#include "crash/channel/actor.h"

#include "crash/engine/sweep.h"

#include <string.h>

enum {
    BATCH_MAX = 8,
    SIZE_MAX_BYTES = 16384,
};

/* What a call that takes no timeout gives a lock. */
#define LOCK_PATIENCE SHMQ_MS(1000)

bool actor_may_meet_lock;

static struct actor {
    bool untimed;
    shmq_writer *w;
    shmq_reader *r;
    shmq_buffer buffer;
    size_t held_count;
    shmq_msg held[2 * BATCH_MAX];
    struct span call; /* the latest */
} me;

void actor_forked(void)
{
    me = (struct actor){.untimed = true};
}

static void check_call(int rc, int64_t took_ns, int64_t timeout_ns)
{
    if (!me.untimed && took_ns > timeout_ns + OVERRUN_MAX)
        fail_msg("a call took %.1f ms, with a timeout of %.1f", took_ns / 1e6, timeout_ns / 1e6);
    bool proper = rc == SHMQ_OK || rc == SHMQ_ETIMEDOUT || rc == SHMQ_ECLOSED ||
                  rc == SHMQ_EFAILED || rc == SHMQ_ESTALE ||
                  (rc == SHMQ_EBUSY && actor_may_meet_lock);
    if (!proper)
        assert_ok(rc);
}

/* Sets rc and me.call. */
#define CALL(rc, timeout_ns, library_call)                                                         \
    do {                                                                                           \
        unsigned began = book_moment();                                                            \
        int64_t began_ns = now_ns();                                                               \
        STEPPED((rc) = (library_call));                                                            \
        me.call = (struct span){began, book_moment()};                                             \
        check_call(rc, now_ns() - began_ns, timeout_ns);                                           \
    } while (0)

/* ---- Attaching ---- */

static void note_drop(void *context, const shmq_msg *dropped)
{
    book_entry(dropped)->drops++;
}

int attach_writer(void)
{
    int rc;
    CALL(rc, LOCK_PATIENCE,
         shmq_writer_open(book->name, WRITER_OPTIONS(.on_drop = note_drop), &me.w));
    return rc;
}

int attach_reader(void)
{
    int rc;
    CALL(rc, LOCK_PATIENCE, shmq_reader_open(book->name, NULL, &me.r));
    return rc;
}

void detach_writer(void)
{
    int rc;
    CALL(rc, LOCK_PATIENCE, (shmq_writer_close(me.w), SHMQ_OK));
    me.w = NULL;
}

void detach_reader(void)
{
    int rc;
    while (me.held_count > 0)
        book_entry(&me.held[--me.held_count])->excuses++;
    CALL(rc, LOCK_PATIENCE, (shmq_reader_close(me.r), SHMQ_OK));
    me.r = NULL;
}

shmq_writer *my_writer(void)
{
    if (!me.w)
        assert_ok(attach_writer());
    return me.w;
}

shmq_reader *my_reader(void)
{
    if (!me.r)
        assert_ok(attach_reader());
    return me.r;
}

/* ---- Writing ---- */

static void note_sent(uint64_t tag)
{
    book->entries[tag].sent = true;
    book->entries[tag].sending = me.call;
}

static shmq_item new_item(size_t size, unsigned char *bytes)
{
    shmq_item item = {.data = bytes, .size = size, .tag = book_new_tag(size)};
    fill_pattern(bytes, size, item.tag);
    return item;
}

int put(size_t size, int64_t timeout_ns)
{
    unsigned char bytes[SIZE_MAX_BYTES];
    shmq_writer *w = my_writer();
    shmq_item item = new_item(size, bytes);
    int rc;
    CALL(rc, timeout_ns, shmq_send_tagged(w, bytes, size, item.tag, timeout_ns));
    if (rc == SHMQ_OK)
        note_sent(item.tag);
    return rc;
}

int put_with(size_t size, shmq_send_options options)
{
    unsigned char bytes[SIZE_MAX_BYTES];
    shmq_writer *w = my_writer();
    options.tag = new_item(size, bytes).tag;
    book->entries[options.tag].out_of_turn = options.delay_ns || options.priority;
    book->entries[options.tag].short_lived = options.ttl_ns;
    int rc;
    CALL(rc, SHMQ_NOWAIT, shmq_send_with(w, bytes, size, &options, SHMQ_NOWAIT));
    if (rc == SHMQ_OK)
        note_sent(options.tag);
    return rc;
}

int put_batch(size_t count, size_t size, int64_t timeout_ns)
{
    static unsigned char bytes[BATCH_MAX][SIZE_MAX_BYTES];
    shmq_writer *w = my_writer();
    shmq_item items[BATCH_MAX];
    for (size_t i = 0; i < count; i++)
        items[i] = new_item(size, bytes[i]);
    for (size_t i = count; i < BATCH_MAX; i++)
        items[i] = items[0]; /* so that a batch which runs past its end finds something to send */
    size_t sent;
    int rc;
    CALL(rc, timeout_ns, shmq_send_batch(w, items, count, &sent, timeout_ns));
    assert_in_range(sent, 0, count);
    for (size_t i = 0; i < sent; i++) {
        note_sent(items[i].tag);
        assert_true(i == 0 || !items[i].id || items[i].id > items[i - 1].id);
    }
    return rc;
}

int flush(int64_t timeout_ns)
{
    shmq_writer *w = my_writer();
    int rc;
    CALL(rc, timeout_ns, shmq_flush(w, timeout_ns));
    return rc;
}

int reserve(size_t size)
{
    shmq_writer *w = my_writer();
    int rc;
    CALL(rc, SHMQ_NOWAIT, shmq_reserve(w, size, &me.buffer, SHMQ_NOWAIT));
    return rc;
}

static int commit_with(shmq_ticket *ticket, size_t size, int64_t timeout_ns)
{
    me.buffer.size = size;
    me.buffer.tag = new_item(size, me.buffer.data).tag;
    int rc;
    CALL(rc, timeout_ns,
         ticket ? shmq_commit_tracked(me.w, &me.buffer, ticket, timeout_ns)
                : shmq_commit(me.w, &me.buffer, timeout_ns));
    if (rc == SHMQ_OK)
        note_sent(me.buffer.tag);
    else
        unreserve();
    return rc;
}

int commit(size_t size, int64_t timeout_ns)
{
    return commit_with(NULL, size, timeout_ns);
}

int commit_tracked(size_t size)
{
    book->tracked_tag = book->count + 1;
    return commit_with(&book->ticket, size, SHMQ_NOWAIT);
}

int purge(void)
{
    shmq_writer *w = my_writer();
    book->entries[book->tracked_tag].saved = true;
    int rc;
    CALL(rc, LOCK_PATIENCE, shmq_purge(w, &book->ticket));
    return rc;
}

void unreserve(void)
{
    int rc;
    CALL(rc, SHMQ_NOWAIT, shmq_unreserve(me.w, &me.buffer));
    assert_ok(rc);
}

int choose(const shmq_case *cases, size_t count, size_t *ready, int64_t timeout_ns)
{
    int rc;
    CALL(rc, timeout_ns, shmq_select(cases, count, ready, NULL, timeout_ns));
    return rc;
}

int await_end(int64_t timeout_ns)
{
    int rc;
    CALL(rc, timeout_ns, shmq_wait(book->name, NULL, timeout_ns));
    return rc;
}

/* ---- Reading ---- */

static int note_received(int rc, size_t count)
{
    if (rc == SHMQ_ECLOSED && !me.held_count && !book->ended_at)
        book->ended_at = me.call.ended;
    for (shmq_msg *first = &me.held[me.held_count], *m = first; m < first + count; m++) {
        book_entry(m);
        book_delivery(m, me.call);
        assert_true(m == first || m[-1].deliveries > 1 || book->entries[m[-1].tag].out_of_turn ||
                    m->id > m[-1].id);
    }
    me.held_count += count;
    assert_true(me.held_count <= BATCH_MAX);
    return rc;
}

int get(int64_t timeout_ns)
{
    shmq_reader *r = my_reader();
    int rc;
    CALL(rc, timeout_ns, shmq_recv(r, &me.held[me.held_count], timeout_ns));
    return note_received(rc, rc == SHMQ_OK);
}

int get_batch(size_t max, int64_t timeout_ns)
{
    shmq_reader *r = my_reader();
    size_t count;
    int rc;
    CALL(rc, timeout_ns, shmq_recv_batch(r, &me.held[me.held_count], max, &count, timeout_ns));
    return note_received(rc, count);
}

enum deed {
    ACK,
    NACK,
    SUSPECT,
    DEAD_LETTER,
    RELEASE,
    RENEW,
    ANNOTATE
};

static int do_deed(enum deed deed, const shmq_msg *msg, int64_t delay_ns)
{
    switch (deed) {
    case ACK:
        return shmq_ack(me.r, msg);
    case NACK:
        return shmq_nack(me.r, msg, delay_ns, "not now");
    case SUSPECT:
        return shmq_suspect(me.r, msg, "one of them");
    case DEAD_LETTER:
        return shmq_dead_letter(me.r, msg, "not ever");
    case RELEASE:
        return shmq_release(me.r, msg);
    case RENEW:
        return shmq_renew(me.r, msg);
    default:
        return shmq_annotate(me.r, msg, "at work");
    }
}

static void act_on_oldest(enum deed deed, int64_t delay_ns)
{
    if (!me.held_count)
        return;
    struct entry *e = book_entry(me.held); /* even a lost lease's bytes are whole until now */
    e->condemned |= deed == DEAD_LETTER;
    int rc;
    CALL(rc, deed == ACK ? SHMQ_NOWAIT : LOCK_PATIENCE, do_deed(deed, me.held, delay_ns));
    if (rc == SHMQ_EBUSY || deed == RENEW || deed == ANNOTATE)
        return;
    assert_true(rc == SHMQ_OK || rc == SHMQ_ESTALE);
    book->stale_leases += rc == SHMQ_ESTALE;
    ++*(deed == ACK && rc == SHMQ_OK ? &e->acks : &e->excuses);
    memmove(me.held, me.held + 1, --me.held_count * sizeof *me.held);
}

void ack(void)
{
    act_on_oldest(ACK, 0);
}

void nack(int64_t delay_ns)
{
    act_on_oldest(NACK, delay_ns);
}

void suspect(void)
{
    act_on_oldest(SUSPECT, 0);
}

void dead_letter(void)
{
    act_on_oldest(DEAD_LETTER, 0);
}

void release(void)
{
    act_on_oldest(RELEASE, 0);
}

void renew(void)
{
    act_on_oldest(RENEW, 0);
}

void annotate(void)
{
    act_on_oldest(ANNOTATE, 0);
}

void ack_all(void)
{
    /* A batch does not say which of its leases were lost. */
    if (me.held_count && (book->revoking || shmq_reader_config(me.r)->lease_ns))
        while (me.held_count)
            ack();
    if (!me.held_count)
        return;

    struct entry *entries[BATCH_MAX];
    for (size_t i = 0; i < me.held_count; i++)
        entries[i] = book_entry(&me.held[i]);
    int rc;
    CALL(rc, SHMQ_NOWAIT, shmq_ack_batch(me.r, me.held, me.held_count));
    assert_ok(rc);
    while (me.held_count > 0)
        entries[--me.held_count]->acks++;
}

/* ---- Operating ---- */

int complete(const char *error)
{
    int rc;
    CALL(rc, LOCK_PATIENCE, shmq_complete(book->name, error));
    book->completed |= rc == SHMQ_OK;
    return rc;
}

int complete_as_writer(const char *error)
{
    shmq_writer *w = my_writer();
    int rc;
    CALL(rc, LOCK_PATIENCE, shmq_writer_complete(w, error));
    book->completed |= rc == SHMQ_OK;
    return rc;
}

int abort_channel(const char *error)
{
    int rc;
    CALL(rc, SHMQ_NOWAIT, shmq_abort(book->name, error));
    return rc;
}

static int note_saved(void *context, const shmq_msg *msg, const char *note)
{
    if (msg)
        book_entry(msg)->saved = true;
    return 0;
}

int drain_with(unsigned flags)
{
    shmq_drain_options options = *DRAIN_OPTIONS(.flags = flags, .save = note_saved);
    if (flags & SHMQ_DRAIN_REQUEUE) {
        options.older_than_ns = 0;
        book->revoking = true;
    }
    int rc;
    CALL(rc, LOCK_PATIENCE, shmq_drain(book->name, &options, NULL));
    return rc;
}
