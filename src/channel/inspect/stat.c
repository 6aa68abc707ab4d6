/* shmq_stat(): a description from the slots' words alone, so it is right before any repair. */
#include "channel/inspect/snapshot.h"
#include "channel/state/end.h"
#include "channel/state/latency.h"
#include "channel/state/marks.h"
#include "channel/state/note.h"
#include "channel/state/provenance.h"
#include "channel/state/slot.h"
#include "channel/state/totals.h"

#include <bsd/stdlib.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    LOCK_LOOKS = 4, /* a millisecond apart */
};

/* What the caller gets a pointer into. */
struct description {
    shmq_status status;
    shmq_config config;
    shmq_participant crashes[CRASH_RECORDS];
    shmq_message_info *messages;
    size_t message_room;
    shmq_producer_info *producers;
    const struct liveness_snapshot *snapshot; /* large, so it is not kept */
    uint64_t last_id;    /* the latest that was counted before the slots were looked at */
    uint64_t unfinished; /* messages up to last_id that are still in a slot */
    int64_t now_ns;
    shmq_participant participants[]; /* by index until the end */
};

static void raise_to(int64_t *most, int64_t value)
{
    *most = MAX(*most, value);
}

static void read_message(const struct channel *ch, const struct description *d, uint32_t index,
                         uint64_t word, shmq_message_info *info)
{
    const struct slot *slot = &ch->slots[index];
    uint64_t sender = load_relaxed(&slot->sender);
    *info = (shmq_message_info){
        .size = load_relaxed(&slot->size),
        .state = word_message_state(word),
        .deliveries = slot_deliveries(ch, index, word),
        .attempts = word_deliveries(word),
        .priority = slot_priority(ch, index, word),
        .sender_pid = sender_pid(sender),
        .sender_crashed = snapshot_sender_crashed(d->snapshot, sender),
        .holder_crashed = (word & FLAG_HOLDER_CRASHED) || snapshot_orphaned(ch, d->snapshot, word),
        .age_ns = clock_span(load_relaxed(&slot->sent_ns), d->now_ns),
    };
    if (word_in(word, ADMITTED)) {
        info->id = load_relaxed(&slot->id);
        info->tag = load_relaxed(&slot->tag);
    }
    if (word_in(word, OWNED) && word_owner(word) < ch->config.max_participants)
        info->owner_pid = load_relaxed(&ch->participants[word_owner(word)].pid);
    if (word_in(word, WRITER_OWNED))
        info->held_ns = info->age_ns;
    if (word_state(word) == SLOT_LEASED)
        info->held_ns = clock_span(load_relaxed(&slot->leased_ns), d->now_ns);
    if (slot_in_heap(ch, index, word))
        info->delay_ns = clock_span(d->now_ns, load_relaxed(&slot->due_ns));
    int64_t expires_ns = slot_expires_ns(ch, index, word);
    if (expires_ns != NEVER)
        info->ttl_ns = expires_ns > d->now_ns ? clock_span(d->now_ns, expires_ns) : -1;
}

/* A message that was sent with a delay is no backlog until it is due. */
static int64_t waited_ns(const struct channel *ch, const struct description *d, uint32_t index,
                         const shmq_message_info *info)
{
    if (index < ch->ordinary_slots)
        return info->age_ns;
    return MIN(info->age_ns, clock_span(load_relaxed(&ch->slots[index].due_ns), d->now_ns));
}

static void count_message(const struct channel *ch, struct description *d, uint32_t index,
                          uint64_t word, const shmq_message_info *info)
{
    shmq_status *s = &d->status;
    uint64_t memory = load_relaxed(&ch->slots[index].extent) == NO_EXTENT
                          ? 0
                          : granules_for(info->size) * GRANULE_BYTES;
    s->memory_used += memory;
    s->delayed_held += index >= ch->ordinary_slots;
    s->orphaned += snapshot_orphaned(ch, d->snapshot, word);
    switch (info->state) {
    case SHMQ_MESSAGE_RESERVED:
        s->reserved++;
        break;
    case SHMQ_MESSAGE_QUEUED:
        s->queued++;
        s->delayed += info->delay_ns > 0;
        raise_to(&s->oldest_queued_ns, waited_ns(ch, d, index, info));
        break;
    case SHMQ_MESSAGE_LEASED:
        s->leased++;
        raise_to(&s->oldest_lease_ns, info->held_ns);
        break;
    case SHMQ_MESSAGE_DEAD:
        s->dead++;
        s->memory_dead += memory;
        break;
    }
    if (word_in(word, OWNED) && word_owner(word) < d->snapshot->count) {
        d->participants[word_owner(word)].holding++;
        raise_to(&d->participants[word_owner(word)].oldest_held_ns, info->held_ns);
    }
    s->sent = MAX(s->sent, info->id);
    d->unfinished += word_in(word, ADMITTED) && info->id <= d->last_id;
}

static int list_message(const struct channel *ch, struct description *d, uint32_t index,
                        uint64_t word, shmq_message_info *info)
{
    size_t size;
    const unsigned char *bytes = slot_payload(ch, &ch->slots[index], &size);
    if (bytes && word_in(word, ADMITTED)) {
        info->preview_size = MIN(size, sizeof info->preview);
        memcpy(info->preview, bytes, info->preview_size);
        note_read(ch, index, info->note);
    }
    if (!payload_unchanged(ch, index, word, bytes))
        info->preview_size = 0; /* the bytes may be the next message's */

    if (d->status.message_count == d->message_room) {
        size_t room = MAX(2 * d->message_room, 64);
        shmq_message_info *grown = reallocarray(d->messages, room, sizeof *grown);
        if (!grown)
            return error_from_errno("listing its messages");
        d->messages = grown;
        d->message_room = room;
    }
    d->messages[d->status.message_count++] = *info;
    return SHMQ_OK;
}

/* By id. Less one, the 0 of a reservation comes last. */
static int by_id(const void *a, const void *b)
{
    uint64_t a_id = ((const shmq_message_info *)a)->id - 1;
    uint64_t b_id = ((const shmq_message_info *)b)->id - 1;
    return (a_id > b_id) - (a_id < b_id);
}

static int describe_slots(const struct channel *ch, struct description *d, bool list)
{
    for (uint32_t index = 0; index < ch->slot_count; index++) {
        uint64_t word = load_acquire(&ch->slots[index].word);
        if (word_state(word) == SLOT_FREE)
            continue;
        if (word_state(word) == SLOT_INVALID || slot_damaged(ch, index, word)) {
            d->status.damaged++;
            continue;
        }
        shmq_message_info info;
        read_message(ch, d, index, word, &info);
        count_message(ch, d, index, word, &info);
        if (list && list_message(ch, d, index, word, &info) != SHMQ_OK)
            return SHMQ_ESYSTEM;
    }
    if (d->messages)
        qsort(d->messages, d->status.message_count, sizeof *d->messages, by_id);
    d->status.messages = d->messages;
    return SHMQ_OK;
}

/* Read after the slots, so that under traffic `acked` errs only on the low side. */
static void describe_totals(const struct channel *ch, struct description *d)
{
    shmq_status *s = &d->status;
    uint64_t evicted = total_read(ch, TOTAL_EVICTED);
    uint64_t refused = load_acquire(&ch->shared->writers.refused);
    s->drained = total_read(ch, TOTAL_DRAINED);
    s->acked = totals_acked(ch, d->last_id, d->unfinished);
    s->outlived = total_read(ch, TOTAL_OUTLIVED);
    s->sent = MAX(s->sent, d->last_id) + refused;
    s->dropped = evicted + refused;
    s->redelivered = total_read(ch, TOTAL_REDELIVERED);
    s->expired = total_read(ch, TOTAL_EXPIRED);
    s->writers_finished = total_read(ch, TOTAL_FINISHED);
    latency_read(&ch->shared->queue_time, &s->queue_time);
    latency_read(&ch->shared->ack_time, &s->ack_time);
}

/* Who holds a lock and is getting nowhere with it, or 0. */
static uint64_t stuck_holder(const struct channel *ch, const struct lock *lock,
                             const _Atomic uint64_t *progress)
{
    uint64_t holder = lock_holder(lock, &ch->segment);
    uint64_t before = load_relaxed(progress);
    for (int look = 1; holder && look < LOCK_LOOKS; look++) {
        cond_sleep(NULL, 0, clock_now_ns() + NS_PER_MS, NULL);
        if (lock_holder(lock, &ch->segment) != holder || load_relaxed(progress) != before)
            return 0;
    }
    return holder;
}

static bool is_holder(const struct channel *ch, uint64_t holder, uint64_t word, int32_t pid)
{
    if (!holder || ch->segment.containers)
        return holder == participant_serial(word);
    char thread[64];
    snprintf(thread, sizeof thread, "/proc/%d/task/%d", (int)pid, (int)holder);
    return access(thread, F_OK) == 0;
}

static void describe_participants(const struct channel *ch, struct description *d)
{
    const struct shared *shared = ch->shared;
    uint64_t on_writers = stuck_holder(ch, &shared->writers.lock, &shared->writers.tail);
    uint64_t on_readers = stuck_holder(ch, &shared->readers.lock, &shared->readers.head);
    for (uint32_t index = 0; index < d->snapshot->count; index++) {
        const struct channel_participant *record = &ch->participants[index];
        uint64_t word = d->snapshot->words[index];
        if (!word || participant_state(word) != PARTICIPANT_ACTIVE)
            continue;
        shmq_participant p = d->participants[index];
        uint32_t waiting = load_relaxed(&record->waiting);
        p.pid = load_relaxed(&record->pid);
        p.role = participant_role(word) == SHMQ_ROLE_WRITER ? SHMQ_ROLE_WRITER : SHMQ_ROLE_READER;
        p.alive = !d->snapshot->crashed[index];
        p.holds_lock = p.alive && (is_holder(ch, on_writers, word, p.pid) ||
                                   is_holder(ch, on_readers, word, p.pid));
        p.waiting = p.alive && waiting <= SHMQ_WAITING_LOCK ? waiting : SHMQ_WAITING_NOT;
        p.age_ns = clock_span(load_relaxed(&record->attached_ns), d->now_ns);
        copy_shared_text(p.command, record->command, sizeof p.command);
        if (p.alive && load_acquire(&record->troubled) == trouble_mark(participant_serial(word)))
            copy_shared_text(p.trouble, record->trouble, sizeof p.trouble);
        d->participants[d->status.participant_count++] = p;
    }
    d->status.participants = d->participants;
}

static void describe_crashes(const struct channel *ch, struct description *d, uint64_t reaped)
{
    for (uint64_t back = 0; back < MIN(reaped, CRASH_RECORDS); back++) {
        uint64_t number = reaped - back;
        const struct crash_record *record = &ch->shared->crashes[(number - 1) % CRASH_RECORDS];
        if (load_acquire(&record->number) != number)
            continue;
        shmq_participant *p = &d->crashes[d->status.crash_count++];
        p->pid = record->pid;
        p->role = record->role == SHMQ_ROLE_WRITER ? SHMQ_ROLE_WRITER : SHMQ_ROLE_READER;
        p->holding = record->holding;
        p->age_ns = clock_span(record->recovered_ns, d->now_ns);
        copy_shared_text(p->command, record->command, sizeof p->command);
    }
    d->status.recent_crashes = d->crashes;
    d->status.crashes = reaped + d->snapshot->crashed_count;
}

static void describe_claim(const struct channel *ch, shmq_status *s)
{
    const struct writer_side *writers = &ch->shared->writers;
    if (!channel_has(ch, FEATURE_MOVES) || !load_relaxed(&writers->claimant))
        return;
    s->memory_wanted = load_relaxed(&writers->claim_bytes);
    uint32_t index = load_relaxed(&writers->claim_blocker) - 1;
    if (index >= ch->slot_count)
        return;
    uint64_t word = load_acquire(&ch->slots[index].word);
    for (uint32_t owner = 0; owner < participants_used(&ch->table); owner++)
        if (mark_test(marks_of(ch, owner), index)) {
            s->memory_blocker_pid = load_relaxed(&ch->participants[owner].pid);
            s->memory_blocker_id =
                word_in(word, WRITER_OWNED) ? 0 : load_relaxed(&ch->slots[index].id);
        }
}

static int32_t live_pid(const struct channel *ch, const struct description *d, uint64_t serial)
{
    for (uint32_t index = 0; index < d->snapshot->count; index++) {
        uint64_t word = d->snapshot->words[index];
        if (participant_serial(word) == serial && participant_state(word) == PARTICIPANT_ACTIVE &&
            !d->snapshot->crashed[index])
            return load_relaxed(&ch->participants[index].pid);
    }
    return 0;
}

static int describe_provenance(const struct channel *ch, struct description *d)
{
    shmq_status *s = &d->status;
    if (!channel_has(ch, FEATURE_EXACTLY_ONCE))
        return SHMQ_OK;
    s->forwards_most = forwards_most(ch->config.max_participants);
    for (uint32_t i = 0, used = forwards_used(ch); i < used; i++)
        s->forwards_remembered += load_relaxed(&ch->forwards[i].result_id) != 0;
    for (uint32_t i = 0; i < ch->config.max_participants; i++) {
        const struct producer_record *producer = &ch->producers[i];
        uint64_t serial = load_acquire(&producer->serial);
        if (!serial)
            continue;
        shmq_producer_info *grown =
            reallocarray(d->producers, s->producer_count + 1, sizeof *grown);
        if (!grown)
            return error_from_errno("listing its producers");
        s->producers = d->producers = grown;
        shmq_producer_info *info = &grown[s->producer_count++];
        *info = (shmq_producer_info){
            .sequence = producer_count(producer, load_acquire(&ch->shared->writers.admitted)),
            .pid = live_pid(ch, d, serial)};
        copy_shared_text(info->name, producer->name, sizeof info->name);
    }
    return SHMQ_OK;
}

static int describe(const struct channel *ch, unsigned flags, uint64_t reaped,
                    struct description *d)
{
    shmq_status *s = &d->status;
    d->config = ch->config;
    s->config = &d->config;
    s->format_version = ch->shared->header.version;
    s->identity = ch->identity;
    s->owner_uid = ch->segment.owner;
    s->segment_bytes = ch->segment.bytes;
    s->slots = ch->ordinary_slots;
    s->temporary = ch->shared->header.lifetime == SEGMENT_TEMPORARY;
    s->is_orphan = s->temporary && segment_is_unused(&ch->segment);

    bool completed = channel_completed(ch); /* before the slots, or it might seem done too soon */
    d->now_ns = segment_now_ns(&ch->segment);
    d->last_id = totals_last_id(ch);
    int rc = describe_slots(ch, d, flags & SHMQ_STAT_MESSAGES);
    if (rc == SHMQ_OK)
        rc = describe_provenance(ch, d);
    if (rc != SHMQ_OK)
        return rc;
    describe_claim(ch, s);
    describe_totals(ch, d);
    describe_participants(ch, d);
    describe_crashes(ch, d, reaped);

    s->needs_repair = locks_needing_repair(ch);
    s->aborted = channel_aborted(ch);
    if (end_failure(ch, s->error))
        s->state = SHMQ_STATE_FAILED;
    else if (completed)
        s->state = s->queued || s->leased ? SHMQ_STATE_DRAINING : SHMQ_STATE_DONE;
    return SHMQ_OK;
}

static int stat_channel(const char *name, unsigned flags, shmq_status **out)
{
    if (!out || (flags & ~(unsigned)SHMQ_STAT_MESSAGES))
        return error_set(SHMQ_EINVAL, out ? "the flags are not all known" : "out is NULL");
    struct channel ch;
    int rc = channel_open(name, SEGMENT_READ, &ch);
    if (rc != SHMQ_OK)
        return rc;
    uint64_t reaped =
        total_read(&ch, TOTAL_CRASHES); /* before the snapshot, or one might count twice */
    struct liveness_snapshot *snapshot = malloc(sizeof *snapshot);
    struct description *d = NULL;
    if (snapshot) {
        snapshot_take(&ch, snapshot);
        d = calloc(1, sizeof *d + snapshot->count * sizeof *d->participants);
    }
    if (d)
        d->snapshot = snapshot;
    rc = d ? describe(&ch, flags, reaped, d) : error_from_errno("describing it");
    free(snapshot);
    channel_close(&ch);
    if (rc == SHMQ_OK)
        *out = (shmq_status *)d;
    else
        shmq_status_free((shmq_status *)d);
    return rc;
}

int shmq_stat(const char *name, unsigned flags, shmq_status **out)
{
    return error_context(stat_channel(name, flags, out), "inspect", name);
}

void shmq_status_free(shmq_status *status)
{
    struct description *d = (struct description *)status;
    if (d) {
        free(d->messages);
        free(d->producers);
    }
    free(d);
}
