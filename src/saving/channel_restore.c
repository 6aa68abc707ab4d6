/*
 * Restoring a channel. The messages go into the slots of a segment that has no name yet, and repair
 * derives the rest from their words. So a failure or a death leaves nothing.
 */
#include "channel/api/lifecycle.h"
#include "channel/api/room.h"
#include "channel/format/settings.h"
#include "channel/index/messages.h"
#include "channel/recovery/repair.h"
#include "channel/state/end.h"
#include "channel/state/note.h"
#include "channel/state/provenance.h"
#include "saving/channel.h"

#include <bsd/stdlib.h>

#define NO_WRITER UINT64_MAX /* a serial that is never drawn */

struct channel_restore {
    struct channel ch;
    struct archive *archive;
    const char *name;
    uint64_t identity;
    uint64_t saved_capacity;
    int64_t now_ns;
    uint64_t queued;
    uint32_t granules_used;
};

static int needs_newer_format(const char *what)
{
    return error_set(SHMQ_ETOOBIG, "format 1 cannot hold %s", what);
}

static int restore_producers(const struct channel *ch, struct archive *a)
{
    struct saved_producer saved = {0};
    for (uint32_t i = 0; record_producer(a, &saved); i++) {
        if (!ch->producers)
            return needs_newer_format("its producers' counts");
        if (i == ch->config.max_participants)
            return does_not_fit("max-participants", i);
        copy_text_whole(ch->producers[i].name, saved.name, sizeof saved.name);
        store_relaxed(&ch->producers[i].count, saved.count);
        store_relaxed(&ch->producers[i].serial, NO_WRITER);
    }
    return a->rc;
}

static void restore_totals(const struct channel *ch, struct archive *a, uint64_t last_id)
{
    struct shared *shared = ch->shared;
    struct saved_totals totals = {0};
    record_totals(a, &totals);
    store_relaxed(&shared->writers.refused, totals.refused);
    for (size_t i = 0; i < SAVED_TOTALS; i++)
        store_relaxed(&shared->readers.totals[saved_totals_order[i]], totals.counted[i]);
    store_relaxed(ch->config.capacity ? &shared->writers.admitted
                                      : &shared->readers.totals[TOTAL_HANDED],
                  last_id);
}

static int restore_forwards(const struct channel *ch, struct archive *a, uint64_t last_id)
{
    struct saved_forward saved = {0};
    for (uint32_t i = 0; record_forward(a, &saved, last_id); i++) {
        if (!ch->forwards)
            return needs_newer_format("its records of forwards");
        if (i == forwards_most(ch->config.max_participants))
            return does_not_fit("max-participants", ch->config.max_participants);
        struct forward_record *record = &ch->forwards[i];
        store_relaxed(&record->result_id, saved.result_id);
        store_relaxed(&record->source, saved.source);
        store_relaxed(&record->input_id, saved.input_id);
        store_relaxed(&record->input_slot, saved.input_slot);
        store_relaxed(&record->incarnation, saved.incarnation);
        store_relaxed(&ch->shared->writers.forwards_used, i + 1);
    }
    return a->rc;
}

static bool is_scheduled(const struct saved_delivery *delivery)
{
    return delivery->priority || (delivery->flags & (SAVED_DELAYED | SAVED_EXPIRES));
}

static bool takes_place(const struct saved_delivery *delivery)
{
    return delivery->state == SAVED_QUEUED && !(delivery->flags & SAVED_DELAYED);
}

static uint32_t granules_of(const struct saved_message *message)
{
    return message->size > INLINE_BYTES ? (uint32_t)granules_for(message->size) : 0;
}

static int check_room(const struct channel_restore *r, const struct saved_message *message,
                      const struct saved_delivery *delivery, struct slot_pool pool)
{
    const shmq_config *config = &r->ch.config;
    if (is_scheduled(delivery) && !r->ch.schedules)
        return needs_newer_format("its delays, priorities or times to live");
    /* A forward of several results can leave a queue longer than its capacity. */
    bool is_full = r->queued >= config->capacity && config->capacity < r->saved_capacity;
    if ((delivery->state == SAVED_QUEUED && !config->capacity) ||
        (takes_place(delivery) && is_full))
        return does_not_fit("capacity", config->capacity);
    if (*pool.cursor == pool.end)
        return delivery->flags & SAVED_DELAYED
                   ? does_not_fit("max-delayed", config->max_delayed)
                   : does_not_fit("capacity plus spare-slots", r->ch.ordinary_slots);
    if (message->size > config->max_size)
        return does_not_fit("max-size", config->max_size);
    if (granules_of(message) > r->ch.granules - r->granules_used)
        return does_not_fit("memory", config->memory);
    return SHMQ_OK;
}

static void restore_schedule(const struct channel_restore *r, uint32_t index, uint64_t id,
                             const struct saved_delivery *delivery)
{
    struct schedule *schedule = &r->ch.schedules[index];
    bool expires = delivery->flags & SAVED_EXPIRES;
    store_relaxed(&schedule->id, (uint32_t)id);
    store_relaxed(&schedule->priority, delivery->priority);
    store_relaxed(&schedule->expires_ns,
                  expires ? clock_after(r->now_ns, delivery->expires_ns) : NEVER);
    if (expires)
        store_relaxed(&r->ch.shared->status.has_ttl, 1);
}

static void restore_delivery(const struct channel_restore *r, uint32_t index, uint64_t id,
                             const struct saved_delivery *delivery)
{
    static const enum slot_state states[] = {
        [SAVED_QUEUED] = SLOT_QUEUED, [SAVED_RETURNED] = SLOT_RETRY, [SAVED_DEAD] = SLOT_DEAD};
    const struct channel *ch = &r->ch;
    unsigned flags = is_scheduled(delivery) ? FLAG_SCHEDULED : 0;
    uint32_t attempts = delivery->attempts;
    if (flags)
        restore_schedule(r, index, id, delivery);
    if (delivery->state != SAVED_QUEUED)
        flags |= (delivery->flags & SAVED_SUSPECT ? FLAG_SUSPECT : 0) |
                 (delivery->flags & SAVED_HOLDER_CRASHED ? FLAG_HOLDER_CRASHED : 0);
    if (!ch->histories) {
        attempts = MIN(attempts + delivery->releases, UINT16_MAX);
    } else if (delivery->state != SAVED_QUEUED) {
        /* shmq_forward() takes a message with no history to be at its first attempt. */
        store_relaxed(&ch->histories[index].id, id);
        store_relaxed(&ch->histories[index].releases[0], (uint16_t)delivery->releases);
    }
    if (delivery->state == SAVED_DEAD)
        dead_index_add(ch, index);
    /* An overdue time may come out negative, which keeps the order of the heap. */
    store_relaxed(&ch->slots[index].due_ns, clock_after(r->now_ns, delivery->due_ns));
    store_relaxed(&ch->slots[index].sender,
                  delivery->sender_pid |
                      (delivery->flags & SAVED_SENDER_CRASHED ? SENDER_CRASHED : 0));
    uint64_t word = slot_restore(ch, index, states[delivery->state], flags, attempts);
    if (delivery->note[0])
        note_write(ch, index, word, delivery->note);
}

static int restore_message(struct channel_restore *r, const struct saved_message *message)
{
    const struct channel *ch = &r->ch;
    struct archive *a = r->archive;
    struct saved_delivery delivery = {0};
    record_delivery(a, &delivery);
    struct slot_pool pool = pool_for(ch, delivery.flags & SAVED_DELAYED);
    *pool.cursor = MAX(*pool.cursor, pool.first);
    int rc = a->rc == SHMQ_OK ? check_room(r, message, &delivery, pool) : a->rc;
    if (rc != SHMQ_OK)
        return rc;

    struct slot *slot = &ch->slots[*pool.cursor];
    store_relaxed(&slot->size, (uint32_t)message->size);
    store_relaxed(&slot->extent, granules_of(message) ? r->granules_used : NO_EXTENT);
    archive_bytes(a, slot_payload(ch, slot, &(size_t){0}), message->size);
    if (!archive_number(a, 0, 1))
        return a->rc; /* it left the channel while it was being saved */
    store_relaxed(&slot->id, message->id);
    store_relaxed(&slot->tag, message->tag);
    store_relaxed(&slot->sent_ns, restored_sent_ns(r->now_ns, message));
    restore_delivery(r, (*pool.cursor)++, message->id, &delivery);
    r->granules_used += granules_of(message);
    r->queued += takes_place(&delivery);
    return SHMQ_OK;
}

static int read_file(struct channel_restore *r)
{
    const struct channel *ch = &r->ch;
    struct archive *a = r->archive;
    struct saved_progress progress = {0};
    int rc = restore_producers(ch, a);
    if (rc != SHMQ_OK)
        return rc;
    record_progress(a, &progress);
    restore_totals(ch, a, progress.last_id);
    rc = restore_forwards(ch, a, progress.last_id);
    struct saved_message message = {0};
    while (rc == SHMQ_OK && record_message(a, &message, progress.last_id))
        rc = restore_message(r, &message);
    if (rc == SHMQ_OK)
        rc = archive_finish(a);
    if (rc != SHMQ_OK)
        return rc;

    if (progress.completion.happened)
        end_complete_locked(ch, saved_end_error(&progress.completion));
    if (progress.abort.happened)
        end_abort(ch, saved_end_error(&progress.abort));
    return repair(ch);
}

static int fill(const struct segment *segment, void *context)
{
    struct channel_restore *r = context;
    struct shared *shared = (struct shared *)segment->header;
    shared->settings.identity = r->identity;
    shared->settings.incarnation = arc4random(); /* in format 1 too, for the sake of tickets */
    shared->settings.checksum = settings_checksum(&shared->settings, shared->header.version);
    shared->spare_settings = shared->settings;
    r->ch.segment = *segment;
    r->now_ns = clock_now_ns();
    int rc = channel_adopt(&r->ch, r->name, false);
    if (rc != SHMQ_OK)
        return rc;
    sides_held = BOTH; /* nobody else can open it yet, which is as good */
    rc = read_file(r);
    sides_held = NO_LOCK;
    return rc;
}

int channel_restore(const char *name, struct restore *restore)
{
    const shmq_restore_options *options = &restore->options;
    shmq_config config = SHMQ_CONFIG_INIT;
    config.mode = restore->origin.mode;
    config.group = restore->origin.group;
    record_channel_config(&restore->archive, &config);
    struct channel_restore r = {.archive = &restore->archive,
                                .name = name,
                                .identity = restore->origin.identity,
                                .saved_capacity = config.capacity};
    int rc = restore->archive.rc;
    if (rc == SHMQ_OK && options->adjust_channel)
        rc = caller_result(options->adjust_channel(options->context, &config));
    if (rc != SHMQ_OK)
        return rc;
    if (config.format == 1)
        config.max_delayed = 0; /* format 2 has some, asked for or not */
    return channel_create_holding(name, &config,
                                  &(struct segment_contents){fill, &r, restore->origin.owner});
}
