/*
 * Saving a channel, from the slots' words alone.
 *
 * The save is cut at the latest id. What a restore must not overstate, which is the completion and
 * the producers' counts, is read before the cut. Messages up to the cut are then copied as each is
 * found, with no lock, so under traffic the file may repeat work but never lacks any.
 *
 * A removing save does the same under both locks, with every lease taken back so that no ack can
 * succeed. It closes the channel only once the file is safe, so an earlier death leaves it running.
 */
#include "channel/index/slot_list.h"
#include "channel/inspect/snapshot.h"
#include "channel/recovery/check.h"
#include "channel/recovery/locks.h"
#include "channel/recovery/requeue.h"
#include "channel/state/end.h"
#include "channel/state/note.h"
#include "channel/state/provenance.h"
#include "channel/state/slot.h"
#include "channel/state/totals.h"
#include "saving/channel.h"

#include <stdlib.h>
#include <string.h>

struct channel_save {
    struct channel ch;
    struct archive *archive;
    int64_t now_ns;
    struct saved_progress progress;
    bool has_reached_ring; /* a message has been saved from the order ring */
    struct liveness_snapshot snapshot;
};

static void read_ends(const struct shared *shared, struct saved_progress *progress)
{
    uint32_t end = load_acquire(&shared->status.end);
    uint32_t aborted = load_acquire(&shared->status.aborted);
    if (end)
        saved_end_note(&progress->completion, end == END_ERROR, shared->error);
    if (aborted)
        saved_end_note(&progress->abort, true,
                       aborted <= ABORT_TEXTS ? shared->abort_texts[aborted - 1] : NULL);
}

/* False if the record is free. An open count goes only with an `admitted` of the same time. */
static bool read_producer(const struct channel *ch, const struct producer_record *producer,
                          struct saved_producer *saved)
{
    uint64_t serial, count;
    do {
        serial = load_acquire(&producer->serial);
        count = load_acquire(&producer->count);
        saved->count = producer_count(producer, load_acquire(&ch->shared->writers.admitted));
        copy_shared_text(saved->name, producer->name, sizeof saved->name);
        cpu_fence_loads();
    } while (load_relaxed(&producer->count) != count || load_relaxed(&producer->serial) != serial);
    return serial && saved->name[0];
}

static void save_producers(const struct channel *ch, struct archive *a)
{
    struct saved_producer saved;
    for (uint32_t i = 0; ch->producers && i < ch->config.max_participants; i++)
        if (read_producer(ch, &ch->producers[i], &saved))
            record_producer(a, &saved);
    record_list_end(a);
}

static void save_totals(const struct channel *ch, struct archive *a)
{
    struct saved_totals totals = {.refused = load_acquire(&ch->shared->writers.refused)};
    for (size_t i = 0; i < SAVED_TOTALS; i++)
        totals.counted[i] = total_read(ch, saved_totals_order[i]);
    record_totals(a, &totals);
}

static void save_forwards(const struct channel *ch, struct archive *a, uint64_t last_id)
{
    for (uint32_t i = 0, used = ch->forwards ? forwards_used(ch) : 0; i < used; i++) {
        const struct forward_record *record = &ch->forwards[i];
        struct saved_forward saved = {.result_id = load_acquire(&record->result_id)};
        saved.source = load_acquire(&record->source);
        saved.input_id = load_acquire(&record->input_id);
        saved.incarnation = load_acquire(&record->incarnation);
        saved.input_slot = load_acquire(&record->input_slot);
        if (saved.result_id && saved.result_id <= last_id &&
            load_relaxed(&record->result_id) == saved.result_id)
            record_forward(a, &saved, last_id);
    }
    record_list_end(a);
}

/* Ids are never reused, so if the id still matches, the word that was read before it is its own. */
static bool still_holds(const struct channel *ch, struct keyed_slot message, uint64_t *word)
{
    *word = load_acquire(&ch->slots[message.slot].word);
    return word_in(*word, ADMITTED) && load_acquire(&ch->slots[message.slot].id) == message.key;
}

static void read_delivery(const struct channel_save *s, uint32_t index, uint64_t word,
                          struct saved_delivery *saved)
{
    const struct channel *ch = &s->ch;
    uint64_t sender = load_relaxed(&ch->slots[index].sender);
    int64_t due_ns = slot_in_heap(ch, index, word) ? load_relaxed(&ch->slots[index].due_ns) : 0;
    int64_t expires_ns = slot_expires_ns(ch, index, word);
    bool orphaned = snapshot_orphaned(ch, &s->snapshot, word);
    saved->state = word_state(word) == SLOT_QUEUED ? SAVED_QUEUED
                   : word_state(word) == SLOT_DEAD ? SAVED_DEAD
                                                   : SAVED_RETURNED;
    saved->flags = (orphaned || (word & FLAG_SUSPECT) ? SAVED_SUSPECT : 0) |
                   (orphaned || (word & FLAG_HOLDER_CRASHED) ? SAVED_HOLDER_CRASHED : 0) |
                   (snapshot_sender_crashed(&s->snapshot, sender) ? SAVED_SENDER_CRASHED : 0) |
                   (index >= ch->ordinary_slots ? SAVED_DELAYED : 0) |
                   (expires_ns != NEVER ? SAVED_EXPIRES : 0);
    saved->attempts = word_deliveries(word);
    saved->releases = slot_deliveries(ch, index, word) - saved->attempts;
    saved->priority = slot_priority(ch, index, word);
    saved->sender_pid = (uint32_t)sender_pid(sender);
    saved->due_ns = time_from(s->now_ns, due_ns);
    saved->expires_ns = expires_ns != NEVER ? time_from(s->now_ns, expires_ns) : 0;
    note_read(ch, index, saved->note);
}

/* Copy a part of a payload, which may be leased or moved meanwhile. False once it has gone. */
static bool copy_part(const struct channel *ch, struct keyed_slot message, size_t offset,
                      unsigned char *to, size_t part)
{
    for (uint64_t word; still_holds(ch, message, &word);) {
        size_t size;
        const unsigned char *bytes = slot_payload(ch, &ch->slots[message.slot], &size);
        bool in_bounds = bytes && offset + part <= size;
        if (in_bounds)
            memcpy(to, bytes + offset, part);
        if (payload_unchanged(ch, message.slot, word, bytes) && in_bounds)
            return true;
        if (!in_bounds && slot_unchanged(&ch->slots[message.slot], word))
            break;
    }
    memset(to, 0, part);
    return false;
}

/*
 * Readers may overtake the save. What they took after an earlier message was saved from the ring is
 * saved as it stood then, or it would come back as a redelivery, ahead of that message.
 */
static void keep_ring_order(struct channel_save *s, struct saved_delivery *delivery)
{
    if (delivery->priority || (delivery->flags & SAVED_DELAYED))
        return;
    s->has_reached_ring |= delivery->state == SAVED_QUEUED;
    if (!s->has_reached_ring)
        return;
    delivery->state = SAVED_QUEUED;
    delivery->attempts = delivery->releases = 0;
    delivery->note[0] = '\0';
}

static void save_message(struct channel_save *s, struct keyed_slot message)
{
    const struct slot *slot = &s->ch.slots[message.slot];
    struct archive *a = s->archive;
    struct saved_message saved;
    struct saved_delivery delivery;
    uint64_t word;
    do {
        if (!still_holds(&s->ch, message, &word))
            return;
        saved =
            (struct saved_message){message.key, load_relaxed(&slot->tag), load_relaxed(&slot->size),
                                   time_from(s->now_ns, load_relaxed(&slot->sent_ns))};
        read_delivery(s, message.slot, word, &delivery);
    } while (!slot_unchanged(slot, word));
    keep_ring_order(s, &delivery);
    record_message(a, &saved, s->progress.last_id);
    record_delivery(a, &delivery);

    bool is_whole = true;
    unsigned char *to;
    for (size_t done = 0, part; (part = saved.size - done) && (to = archive_window(a, &part));
         done += part, a->at += part)
        is_whole &= copy_part(&s->ch, message, done, to, part);
    archive_number(a, is_whole, 1);
}

static int list_messages(const struct channel_save *s, struct slot_list *list, bool is_locked)
{
    const struct channel *ch = &s->ch;
    for (uint32_t index = 0; index < ch->slot_count; index++) {
        uint64_t word = load_acquire(&ch->slots[index].word);
        if (word_state(word) == SLOT_FREE)
            continue;
        uint64_t id = load_relaxed(&ch->slots[index].id);
        bool is_admitted = word_in(word, ADMITTED);
        bool is_in_cut = id && id <= s->progress.last_id;
        if (slot_damaged(ch, index, word) || (is_locked && is_admitted && !is_in_cut))
            return channel_damaged("a slot makes no sense");
        if (is_admitted && is_in_cut)
            slot_list_add(list, id, index);
    }
    sort_by_key(list->slots, list->count);
    for (size_t i = 1; i < list->count; i++)
        if (list->slots[i].key == list->slots[i - 1].key)
            return channel_damaged("two messages have one id");
    return SHMQ_OK;
}

static int save_messages(struct channel_save *s, bool is_locked)
{
    struct slot_list list = {calloc(s->ch.slot_count, sizeof *list.slots), 0};
    int rc =
        list.slots ? list_messages(s, &list, is_locked) : error_from_errno("listing its messages");
    for (size_t i = 0; rc == SHMQ_OK && s->archive->rc == SHMQ_OK && i < list.count; i++)
        save_message(s, list.slots[i]);
    record_list_end(s->archive);
    free(list.slots);
    return rc;
}

static int write_file(struct channel_save *s, struct save *save)
{
    struct channel *ch = &s->ch;
    struct archive *a = s->archive = &save->archive;
    s->now_ns = segment_now_ns(&ch->segment);
    snapshot_take(ch, &s->snapshot);
    save_origin(save, SAVED_CHANNEL, ch->identity, &ch->segment);
    record_channel_config(a, &ch->config);
    read_ends(ch->shared, &s->progress);
    save_producers(ch, a);
    s->progress.last_id = totals_last_id(ch);
    record_progress(a, &s->progress);
    save_totals(ch, a);
    save_forwards(ch, a, s->progress.last_id);
    int rc = a->rc == SHMQ_OK ? save_messages(s, save->removing) : a->rc;
    return rc == SHMQ_OK ? save_finish(save) : rc;
}

static int take_back_leases(const struct channel *ch)
{
    const struct requeue_request request = {.verdict = VERDICT_REVOKED};
    for (uint32_t index = 0; index < ch->slot_count; index++) {
        uint64_t word = load_acquire(&ch->slots[index].word);
        int rc = word_state(word) == SLOT_LEASED ? requeue(ch, index, word, &request) : SHMQ_OK;
        if (rc != SHMQ_OK && rc != SHMQ_ESTALE)
            return rc;
    }
    return SHMQ_OK;
}

/* The name goes last, or a death in between would leave writers sending to a channel with none. */
static int save_and_remove(struct channel_save *s, struct save *save)
{
    const struct channel *ch = &s->ch;
    int rc = lock_both_or_busy(ch);
    if (rc != SHMQ_OK)
        return rc;
    recovery_check_locked(ch);
    rc = take_back_leases(ch);
    if (rc == SHMQ_OK)
        rc = write_file(s, save);
    if (rc == SHMQ_OK) {
        end_complete_locked(ch, CLOSED_BY_SAVE);
        end_abort(ch, CLOSED_BY_SAVE);
        rc = save_unlink(&channel_kind, ch->name, &ch->segment);
    }
    unlock_both(ch);
    channel_wake_all(ch);
    return rc;
}

/* A writer that died in its lock may have admitted messages that the latest id does not cover. */
static int repair_by_name(const char *name)
{
    struct channel ch;
    int rc = channel_open(name, SEGMENT_WRITE, &ch);
    if (rc != SHMQ_OK)
        return rc;
    rc = lock_both_or_busy(&ch);
    if (rc == SHMQ_OK)
        unlock_both(&ch);
    channel_close(&ch);
    return rc;
}

static int save_in_place(struct channel_save *s, struct save *save)
{
    int rc = locks_needing_repair(&s->ch) ? repair_by_name(s->ch.name) : SHMQ_OK;
    return rc == SHMQ_OK ? write_file(s, save) : rc;
}

int channel_save(const char *name, struct save *save)
{
    struct channel_save *s = calloc(1, sizeof *s);
    if (!s)
        return error_from_errno("starting");
    int rc = channel_open(name, save->removing ? SEGMENT_WRITE : SEGMENT_READ, &s->ch);
    if (rc == SHMQ_OK) {
        /* This writes, so a file that takes nothing fails before any lease is taken back. */
        rc = archive_open(&save->archive, save->archive.fd, false);
        if (rc == SHMQ_OK)
            rc = save->removing ? save_and_remove(s, save) : save_in_place(s, save);
        channel_close(&s->ch);
    }
    free(s);
    return rc;
}
