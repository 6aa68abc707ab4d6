/* The readers' steps, and the passing of time. */
#include "property/world.h"
#include "support/simulation.h"

static struct reference *const q = &world.q;

static struct reader *random_reader(void)
{
    return &world.readers[below(READER_COUNT)];
}

static struct message *next_for(const struct reader *r)
{
    return r->on_last_try ? NULL : reference_next(q, r->holding);
}

static int expected_for(const struct reader *r)
{
    if (q->aborted)
        return SHMQ_EFAILED;
    return next_for(r) ? SHMQ_OK : reference_idle(q, r->holding);
}

void step_receive(void)
{
    struct reader *r = random_reader();
    if (r->holding + MOST_BATCH > MOST_RECEIPTS)
        return;
    if (!q->aborted && reference_is_outlived(q, next_for(r)))
        reference_outlive(q, r->holding);
    int expected = expected_for(r);
    size_t count;
    assert_rc(expected == SHMQ_ETIMEDOUT ? expected : SHMQ_OK,
              shmq_select(&(shmq_case){.reader = r->handle}, 1, &count, NULL, SHMQ_NOWAIT));

    shmq_msg msgs[MOST_BATCH];
    size_t most = below(2) ? 1 : 1 + below(MOST_BATCH);
    int64_t timeout_ns = below(4) || !q->config.capacity ? SHMQ_NOWAIT : SHMQ_MS(150);
    assert_rc(expected, shmq_recv_batch(r->handle, msgs, most, &count, timeout_ns));
    assert_in_range(count, expected == SHMQ_OK, expected == SHMQ_OK ? most : 0);
    for (size_t i = 0; i < count; i++) {
        struct message *m = next_for(r);
        assert_non_null(m);
        assert_false(reference_is_outlived(q, m));
        assert_true(count == 1 || !m->suspect);
        r->on_last_try = reference_is_last_try(q, m);
        reference_lease(q, m, (int)(r - world.readers));
        assert_is(&msgs[i], m);
        assert_int_equal(msgs[i].deliveries, m->deliveries);
        assert_int_equal(shmq_attempt(&msgs[i]), m->attempts);
        r->receipts[r->holding++] = (struct receipt){msgs[i], m, false};
    }
}

/* Take a random receipt out of a reader's hands. Lost or not, its bytes must have lasted. */
static struct receipt let_go(struct reader *r)
{
    struct receipt *chosen = &r->receipts[below(r->holding)];
    struct receipt receipt = *chosen;
    *chosen = r->receipts[--r->holding];
    assert_is(&receipt.msg, receipt.message);
    receipt.message->readers--;
    r->on_last_try &= r->holding > 0;
    return receipt;
}

void step_ack(void)
{
    struct reader *r = random_reader();
    shmq_msg msgs[MOST_RECEIPTS];
    size_t count = r->holding ? 1 + below(r->holding) : 0;
    int rc = SHMQ_OK;
    for (size_t i = 0; i < count; i++) {
        struct receipt receipt = let_go(r);
        msgs[i] = receipt.msg;
        if (receipt.lost) {
            rc = SHMQ_ESTALE;
        } else {
            receipt.message->state = GONE;
            q->acked++;
        }
    }
    assert_rc(rc, count == 1 ? shmq_ack(r->handle, msgs) : shmq_ack_batch(r->handle, msgs, count));
}

static int hand_back(shmq_reader *r, const shmq_msg *msg, enum ending ending)
{
    if (ending == RELEASED)
        return shmq_release(r, msg);
    if (ending == HOPELESS)
        return shmq_dead_letter(r, msg, "hopeless");
    return shmq_nack(r, msg, ending == DELAYED ? DELAY_PERIODS * PERIOD_NS - PERIOD_NS / 2 : 0,
                     "failed");
}

void step_hand_back(void)
{
    struct reader *r = random_reader();
    if (!r->holding)
        return;
    struct receipt receipt = let_go(r);
    enum ending ending = (enum ending)below(HOPELESS + 1);
    assert_rc(receipt.lost ? SHMQ_ESTALE : SHMQ_OK, hand_back(r->handle, &receipt.msg, ending));
    if (!receipt.lost)
        reference_return(q, receipt.message, ending, false);
}

void step_renew(void)
{
    struct reader *r = random_reader();
    if (!r->holding)
        return;
    const struct receipt *receipt = &r->receipts[below(r->holding)];
    int rc = receipt->lost ? SHMQ_ESTALE : SHMQ_OK;
    if (below(4) == 0) {
        assert_rc(rc, shmq_annotate(r->handle, &receipt->msg, "busy"));
        return;
    }
    assert_rc(rc, shmq_renew(r->handle, &receipt->msg));
    if (!receipt->lost)
        receipt->message->due = q->period + LEASE_PERIODS;
}

static bool has_one_message(const struct reader *r)
{
    for (size_t i = 1; i < r->holding; i++)
        if (r->receipts[i].message != r->receipts[0].message)
            return false;
    return true;
}

void take_lease_back(struct message *m, enum ending ending)
{
    struct reader *r = &world.readers[m->holder];
    for (size_t i = 0; i < r->holding; i++)
        r->receipts[i].lost |= r->receipts[i].message == m;
    reference_return(q, m, ending, has_one_message(r));
}

void step_replace_reader(void)
{
    struct reader *r = random_reader();
    bool crashes = below(2);
    uint64_t leases = 0;
    for (size_t i = 0; i < r->holding; i++) {
        const struct receipt *receipt = &r->receipts[i];
        receipt->message->readers--;
        leases += !receipt->lost;
        if (!receipt->lost)
            reference_return(q, receipt->message, crashes ? CRASHED : RELEASED, has_one_message(r));
    }
    (crashes ? simulate_reader_crash : shmq_reader_close)(r->handle);
    *r = (struct reader){0};
    if (crashes)
        recover(leases);
    assert_ok(shmq_reader_open(world.name, NULL, &r->handle));
}

void step_pass_time(void)
{
    simulate_passing(PERIOD_NS);
    q->period++;
    reference_outlive(q, false);
    EACH_MESSAGE (m, q)
        if (q->config.lease_ns && m->state == LEASED && reference_is_due(q, m))
            take_lease_back(m, EXPIRED);

    /* Any call that may wait looks for leases that have run out. */
    int rc = q->aborted ? SHMQ_EFAILED : reference_idle(q, false);
    assert_rc(rc == SHMQ_ECLOSED ? SHMQ_OK : rc, shmq_wait(world.name, NULL, SHMQ_NOWAIT));
}
