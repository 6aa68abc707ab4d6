/* shmq_flush(): find one message of this writer's that is unfinished, wait for it, and so on. */
#include "channel/api/writer.h"
#include "channel/index/messages.h"

struct flush {
    shmq_writer *w;
    uint32_t index; /* of the message that it is waiting for, or slot_count */
    uint64_t word;
};

static bool is_unfinished(void *context, uint32_t index)
{
    struct flush *flush = context;
    const struct slot *slot = &flush->w->handle.ch.slots[index];
    flush->index = index;
    flush->word = load_acquire(&slot->word);
    return word_in(flush->word, UNFINISHED) &&
           sender_serial(load_relaxed(&slot->sender)) == sender_serial(flush->w->sender);
}

/* The indexes need the readers' lock. Beside a process that is stopped in it, the slots must do. */
static bool find_unfinished(struct flush *flush)
{
    const struct handle *h = &flush->w->handle;
    const struct channel *ch = &h->ch;
    if (flush->index < ch->slot_count && is_unfinished(flush, flush->index))
        return true;
    if (lock_side(ch, READERS, &(struct deadline){.timeout_ns = SHMQ_NOWAIT}) == SHMQ_OK) {
        bool found =
            visit_unfinished(ch, load_relaxed(&h->owner.self->last_id), is_unfinished, flush);
        unlock_side(ch, READERS);
        return found;
    }
    for (uint32_t index = 0; index < ch->slot_count; index++)
        if (is_unfinished(flush, index))
            return true;
    return false;
}

static int flush_writer(shmq_writer *w, int64_t timeout_ns)
{
    struct handle *h = &w->handle;
    struct flush flush = {w, h->ch.slot_count, 0};
    struct wait wait;
    int rc = handle_begin(h, &wait, timeout_ns);
    while (rc == SHMQ_OK && find_unfinished(&flush)) {
        blocked(&wait, SHMQ_WAITING_ACKS, &h->ch.slots[flush.index].word, flush.word);
        rc = channel_aborted(&h->ch) ? end_error(&h->ch) : wait_step(&h->waiter, &wait);
    }
    return wait_end(&h->waiter, &wait, rc);
}

int shmq_flush(shmq_writer *w, int64_t timeout_ns)
{
    int rc = handle_check(writer_handle(w));
    if (rc == SHMQ_OK)
        rc = flush_writer(w, timeout_ns);
    return error_context(rc, "flush", handle_name(writer_handle(w)));
}
