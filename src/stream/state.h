/*
 * Every write of shared state that a stream's promises rest on.
 *
 * step                what a death leaves                      who repairs it
 * ------------------  ---------------------------------------  -----------------------------------
 * free old messages   less history                             nobody need
 * fill a message      bytes that no entry names                the next writer overwrites them
 * commit: entry.id    a whole message, with head one behind    the next writer, in state_catch_up()
 * become the owner    other writers kept out                   one of them, in state_own()
 * make a record       a record with no flags                   the periodic check, or an open
 * activate it         a whole subscription                     if temporary: the writer that it
 *                                                              holds back, or the periodic check
 * take a durable one  a dead serial in its word                the next to take it
 * deliver: mark       a message that counts as delivered       nobody need: the next is a repeat
 * ack: cursor         an ack                                   nobody need
 * move a cursor back  a cursor that the writer may overtake    its next reader, who is told the gap
 * complete            no end_id                                whoever sees that, in state_seal()
 * any of these        a sleeper that was not woken             the sleeper, after its slice
 *
 * Nothing is left half changed, so the locks guard no repair: they only make writers take turns.
 *
 * Freeing against joining. A writer frees messages by moving `oldest`, and then fills the room with
 * no further look at any cursor. A reader that puts a blocking cursor somewhere new must know
 * whether that came in time. The two meet in the one word:
 *
 *     writer:  clear RESCAN; read the cursors; compare-and-swap `oldest`, or start again
 *     reader:  store the cursor; set RESCAN, and learn `oldest` from the same instruction
 *
 * So whatever is not yet freed when the reader sets the bit stays until the reader has acked it.
 * A reader that does not block copies a message, and keeps the copy if `oldest` has not passed it.
 *
 * Sending against completion. Completion takes no lock, and cannot know whether a writer is about
 * to commit. So each side writes and then reads, and end_id settles any doubt:
 *
 *     writer:     commit; fence; if completed, seal, and fail unless the id is below end_id
 *     completer:  set completed; fence; seal
 *     reader:     read an entry; if completed, seal, and deliver only ids below end_id
 *
 * To seal is to set end_id to the log's next id, unless somebody already has. A streaming single
 * writer leaves its fence out, and the sealer then makes it on that writer's behalf
 * (os/signaller.h).
 */
#ifndef SHMQ_STREAM_STATE_H
#define SHMQ_STREAM_STATE_H

#include "stream/log.h"

/* ---- The log. The caller is the writer whose turn it is. ---- */

/* Name the payload that has been put at `offset`. Nobody reads the entry yet. */
HOT_INLINE void state_fill(struct stream_entry *entry, uint64_t offset, size_t size, uint64_t tag)
{
    store_relaxed(&entry->tag, tag);
    store_relaxed(&entry->size, (uint32_t)size);
    store_relaxed(&entry->place, (uint32_t)(offset / PAYLOAD_ALIGNMENT));
}

HOT_INLINE void state_commit(struct stream_header *header, struct stream_entry *entry, uint64_t id,
                             int64_t now_ns)
{
    store_relaxed(&entry->sent_ns, now_ns);
    /* COMMIT, for every subscription at once. Pairs with each reader's acquire of the id. */
    store_release(&entry->id, id);
    store_release(&header->head, id + 1);
}

/* Before the first commit of a turn: head must never fall more than one behind. */
static inline void state_catch_up(const struct stream *s, uint64_t next_id)
{
    store_release(&s->header->head, next_id);
}

/* Before reading the cursors. Returns what to give to state_free(). */
uint64_t state_begin_scan(const struct stream *s);

/* Free the messages before `id`. False if the cursors must be read again. */
bool state_free(const struct stream *s, uint64_t scan, uint64_t id);

/* ---- The turn ---- */

/* Become the owner, unless a live process is. */
bool state_own(const struct stream *s);

/* Under the writers' lock, with no owner. */
static inline void state_own_locked(const struct stream *s)
{
    store_relaxed(&s->header->owner, s->segment.serial);
}

/* Also a fence. */
void state_disown(const struct stream *s);

/* ---- Subscriptions. Where one is given, the caller's serial is in its word. ---- */

/* Make a subscription, and keep it taken. name is NULL for a temporary one. */
int state_subscribe(const struct stream *s, const char *name, shmq_stream_slow slow, uint64_t id,
                    struct stream_subscription **out);

/* Take a durable subscription whose word names no live process. False if the word has changed. */
bool state_take(const struct stream *s, struct stream_subscription *subscription, uint64_t word);

/* Leave a durable subscription for its next reader, or end a temporary one. */
void state_release(struct stream_subscription *subscription);

/* End a subscription that is the caller's or a dead process's, unless its word has changed. */
void state_unsubscribe(struct stream_subscription *subscription, uint64_t word);

/* Put the cursor at an id. Follow it with state_hold(). */
void state_move(struct stream_subscription *subscription, uint64_t id);

/*
 * Have writers heed the cursor, if it blocks. Returns the oldest id: no message from there on, or
 * from the cursor if that is higher, is then freed until it is acked. Anybody may call it.
 */
uint64_t state_hold(const struct stream *s, const struct stream_subscription *subscription);

/* Before the caller sees the messages below `id`. `mark` is its own, of the subscription's. */
HOT_INLINE void state_deliver(_Atomic uint64_t *mark, uint64_t id)
{
    store_relaxed(mark, id); /* only a later reader needs it, and taking the word orders that */
}

/* COMMIT of an ack, after the last use of the bytes. Pairs with log_find_laggard(). */
HOT_INLINE void state_ack(struct stream_subscription *subscription, uint64_t unacked_id)
{
    store_release(&subscription->cursor, unacked_id);
}

/* ---- The end ---- */

/* Set `completed` or `aborted`, unless it is set, and wake everybody. error may be NULL. */
void state_end(const struct stream *s, _Atomic uint32_t *which, const char *error);

/* Once `completed` is seen. Returns SHMQ_OK, SHMQ_ECORRUPT, or SHMQ_ESYSTEM with no membarrier. */
int state_seal(const struct stream *s, uint64_t *end_id);

#endif
