/* shmq_flush(). */
#include "channel/api/writer.h"

/* Move *index past the slots that hold nothing of this writer's that is unfinished. */
static int skip_finished(const shmq_writer *w, uint32_t *index, struct wait *wait)
{
    const struct channel *ch = &w->handle.ch;
    for (; *index < ch->slot_count; ++*index) {
        const struct slot *slot = &ch->slots[*index];
        uint64_t word = load_acquire(&slot->word);
        if (word_in(word, UNFINISHED) && load_relaxed(&slot->sender) == w->sender)
            return channel_aborted(ch) ? end_error(ch)
                                       : blocked(wait, SHMQ_WAITING_ACKS, &slot->word, word);
    }
    return SHMQ_OK;
}

int shmq_flush(shmq_writer *w, int64_t timeout_ns)
{
    struct handle *h = writer_handle(w);
    int rc = handle_check(h);
    if (rc == SHMQ_OK) {
        struct wait wait;
        uint32_t index = 0;
        rc = handle_begin(h, &wait, timeout_ns);
        while (rc == SHMQ_OK && (rc = skip_finished(w, &index, &wait)) == BLOCKED)
            rc = wait_step(&h->waiter, &wait);
        wait_end(&h->waiter, &wait, rc);
    }
    return error_context(rc, "flush", handle_name(h));
}
