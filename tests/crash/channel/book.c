/* Keeping the book, and auditing it. */
#include "crash/channel/book.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define FOR_EACH_ENTRY(e)                                                                          \
    for (struct entry *e = book->entries + 1; e <= book->entries + book->count; e++)

#define require(condition, e, complaint)                                                           \
    if (!(condition))                                                                              \
    fail_msg("message %td %s", (e)-book->entries, complaint)

struct book *book;

void book_open(const char *name)
{
    book = shared_memory(sizeof *book);
    book->name = name;
}

unsigned book_moment(void)
{
    return ++book->moments;
}

uint64_t book_new_tag(size_t size)
{
    assert_true(++book->count < COUNT_OF(book->entries));
    book->entries[book->count] = (struct entry){.size = size};
    return book->count;
}

static struct entry *entry_for(uint64_t tag)
{
    assert_in_range(tag, 1, book->count);
    return &book->entries[tag];
}

struct entry *book_entry(const shmq_msg *msg)
{
    struct entry *e = entry_for(msg->tag);
    require(msg->size == e->size && has_pattern(msg->data, msg->size, msg->tag), e, "is torn");
    return e;
}

void book_delivery(const shmq_msg *msg, struct span receiving)
{
    struct entry *e = entry_for(msg->tag);
    require(!e->id || e->id == msg->id, e, "changed its id");
    require(!book->ended_at || receiving.began < book->ended_at || e->condemned, e,
            "came after the end");
    e->sent |= e->bequeathed;
    e->id = msg->id;
    e->deliveries++;
    if (msg->deliveries > e->highest_told)
        e->highest_told = msg->deliveries;
    if (msg->deliveries > 1 || e->condemned)
        book->redeliveries++;
    else
        e->first_delivery = receiving;
}

static void describe_message(FILE *text, const shmq_message_info *m)
{
    static const char *const letters[] = {[SHMQ_MESSAGE_RESERVED] = "R",
                                          [SHMQ_MESSAGE_QUEUED] = "",
                                          [SHMQ_MESSAGE_LEASED] = "L",
                                          [SHMQ_MESSAGE_DEAD] = "D"};
    /* A precision of 0 prints nothing for the 0 of a reservation. */
    fprintf(text, " %s%.0" PRIu64 "%.*s", letters[m->state], m->tag, (int)m->deliveries,
            "''''''''");
}

const char *book_describe(void)
{
    static char line[512];
    const shmq_status *s = status_of(book->name);
    const struct {
        const char *name;
        uint64_t value;
    } totals[] = {
        {"sent", s->sent},       {"acked", s->acked},       {"dropped", s->dropped},
        {"drained", s->drained}, {"again", s->redelivered}, {"expired", s->expired},
        {"crashes", s->crashes}, {"damaged", s->damaged},   {"outlived", s->outlived},
    };
    line[1] = '\0';
    FILE *text = fmemopen(line, sizeof line, "w");
    assert_non_null(text);
    for (size_t i = 0; i < s->message_count; i++)
        describe_message(text, &s->messages[i]);
    for (size_t i = 0; i < COUNT_OF(totals); i++)
        if (totals[i].value)
            fprintf(text, " %s=%" PRIu64, totals[i].name, totals[i].value);
    if (s->state != SHMQ_STATE_OPEN)
        fprintf(text, " %s%s%s", s->aborted ? "aborted" : "completed", *s->error ? ":" : "",
                s->error);
    fclose(text);
    return line + 1;
}

static void adopt(const shmq_message_info *m)
{
    struct entry *e = entry_for(m->tag);
    require(!e->acks && !e->drops, e, "has come back from its end");
    e->sent = e->in_base = true;
    e->id = m->id;
    e->deliveries = e->highest_told = m->deliveries;
    e->excuses = m->deliveries - (m->owner_pid == getpid());
}

void book_rebase(void)
{
    const shmq_status *s = status_of(book->name);
    book->base = *s;
    book->redeliveries = 0;
    FOR_EACH_ENTRY (e)
        e->sent = e->in_base = false;
    for (size_t i = 0; i < s->message_count; i++)
        if (s->messages[i].state != SHMQ_MESSAGE_RESERVED)
            adopt(&s->messages[i]);
    FOR_EACH_ENTRY (e)
        if (!e->sent)
            *e = (struct entry){.size = e->size, .bequeathed = !s->config->capacity && s->orphaned};
}

static bool precedes(struct span a, struct span b)
{
    return a.ended && b.began && a.ended < b.began;
}

static void audit_order(const struct entry *a)
{
    FOR_EACH_ENTRY (b) {
        if (a == b || !a->id || !b->id)
            continue;
        require(a->id != b->id, a, "shares its id");
        require(a->id < b->id || !precedes(a->sending, b->sending), a, "was admitted late");
        require(a->id < b->id || a->out_of_turn || b->out_of_turn ||
                    !precedes(a->first_delivery, b->first_delivery),
                a, "was delivered early");
    }
}

void book_audit(void)
{
    shmq_status expected = book->base;
    FOR_EACH_ENTRY (e) {
        unsigned ends = e->acks + e->drops;
        require(e->sent || (!ends && !e->deliveries), e, "was never sent, and yet arrived");
        require(!e->sent || ends || e->saved || e->short_lived, e, "was lost");
        require(ends <= 1, e, "ended twice");
        require(!e->drops || !e->deliveries, e, "was both delivered and dropped");
        require(e->deliveries <= 1 + e->excuses, e, "was repeated without cause");
        require(e->deliveries == e->highest_told || e->condemned, e, "miscounts its deliveries");
        audit_order(e);
        expected.sent += e->sent && !e->in_base;
        expected.acked += e->acks;
        expected.dropped += e->drops;
        *(e->short_lived ? &expected.outlived : &expected.drained) += e->sent && !ends;
    }
    const shmq_status *s = status_of(book->name);
    assert_int_equal(s->sent, expected.sent);
    assert_int_equal(s->acked, expected.acked);
    assert_int_equal(s->dropped, expected.dropped);
    assert_int_equal(s->drained, expected.drained);
    assert_int_equal(s->outlived, expected.outlived);
    assert_int_equal(s->redelivered, expected.redelivered + book->redeliveries);
    assert_int_equal(s->crashes, expected.crashes);
    assert_true(book->revoking || book->stale_leases <= s->expired);
}
