/*
 * The input is a program: settings, then calls, crashes and damage to any part of the segment, in
 * any order. Every call must return a documented code within its time, and hand out only bytes of
 * the segment. At the end, a channel that a drain accepts must work again or say that it is
 * damaged.
 */
#include "channel/format/settings.h"
#include "channel/wait/handle.h"
#include "fuzz/damage.h"
#include "support/simulation.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    HANDLES = 2,
    HELD = 4,
    MOST_BYTES = 9000,
};

static struct input input;
static char name[32];
static struct channel view;
static bool damaged;
static unsigned char payload[MOST_BYTES];

static struct writer {
    shmq_writer *handle;
    shmq_buffer buffer;
    shmq_ticket ticket;
} writers[HANDLES];

static struct reader {
    shmq_reader *handle;
    shmq_msg held[HELD];
    size_t count;
} readers[HANDLES];

static unsigned pick(unsigned choices)
{
    return next_byte(&input) % choices;
}

static int64_t pick_timeout(void)
{
    static const int64_t timeouts[] = {SHMQ_NOWAIT, SHMQ_NOWAIT, SHMQ_MS(1), SHMQ_MS(250)};
    return timeouts[pick(4)];
}

static size_t pick_size(void)
{
    size_t size = next_byte(&input);
    return size < 250 ? 2 * size : MOST_BYTES - (255 - size) * 200;
}

static int checked(int rc)
{
    REQUIRE(rc <= SHMQ_OK && rc > SHMQ_ENAMESPACE);
    REQUIRE(rc != SHMQ_EINVAL && rc != SHMQ_ENOENT && rc != SHMQ_EACCES && rc != SHMQ_ENOSPC);
    REQUIRE(damaged || (rc != SHMQ_ECORRUPT && rc != SHMQ_EVERSION));
    return rc;
}

static void require_inside(const void *handle, const void *data, size_t size)
{
    const struct segment *segment = &((const struct handle *)handle)->ch.segment;
    size_t offset = (uintptr_t)data - (uintptr_t)segment->header;
    REQUIRE(offset >= sizeof(struct shared) && offset <= segment->bytes &&
            size <= segment->bytes - offset);
}

static void read_all_of(void *unused, const shmq_msg *msg)
{
    for (size_t i = 0; i < msg->size; i += 32)
        (void)((const volatile unsigned char *)msg->data)[i];
}

/* ---- Damage ---- */

static struct area pick_area(void)
{
    struct shared *shared = view.shared;
    uint32_t slot = pick(view.slot_count);
    uint32_t row = pick(view.config.max_participants);
    const struct area areas[] = {
        {&view.slots[slot], sizeof(uint64_t)},
        /* its word */
        {&view.slots[slot], offsetof(struct slot, payload)},
        {&shared->writers.lock, sizeof(struct lock)},
        {&shared->readers.lock, sizeof(struct lock)},
        {&shared->writers.admitted, 72},
        {&shared->readers.intent, sizeof(struct intent)},
        {&shared->readers.head, sizeof(uint64_t)},
        {shared->readers.totals, sizeof shared->readers.totals},
        {&shared->status, sizeof(struct status)},
        {&shared->message, 3 * sizeof(struct cond)},
        {&shared->header, sizeof shared->header},
        {&shared->settings, 64},
        {shared->crashes, 2 * sizeof *shared->crashes},
        {&view.participants[row], 80},
        {marks_of(&view, row), sizeof(uint64_t)},
        {&view.ring[slot], sizeof(uint64_t)},
        {&view.retry_heap[slot], sizeof(uint32_t)},
        {&view.extents[slot], 2 * sizeof(struct extent)},
        {&view.notes[slot], sizeof(struct note)},
        {shared, sizeof *shared},
    };
    return areas[pick(sizeof areas / sizeof *areas)];
}

static void do_damage(void)
{
    damaged = true;
    if (damage_area(&input, pick_area(), view.slot_count, view.granules))
        view.shared->settings.checksum =
            settings_checksum(&view.shared->settings, view.config.format);
}

/* ---- Calls ---- */

static struct writer *pick_writer(void)
{
    struct writer *w = &writers[pick(HANDLES)];
    shmq_writer_options options = SHMQ_WRITER_OPTIONS_INIT;
    options.on_drop = read_all_of;
    if (!w->handle)
        checked(shmq_writer_open(name, &options, &w->handle));
    return w->handle ? w : NULL;
}

static struct reader *pick_reader(void)
{
    struct reader *r = &readers[pick(HANDLES)];
    if (!r->handle)
        checked(shmq_reader_open(name, NULL, &r->handle));
    return r->handle ? r : NULL;
}

static void do_send(void)
{
    struct writer *w = pick_writer();
    shmq_item items[3];
    size_t count = 1 + pick(3);
    for (size_t i = 0; i < count; i++)
        items[i] = (shmq_item){payload, pick_size(), i, 0};
    if (w)
        checked(shmq_send_batch(w->handle, items, count, NULL, pick_timeout()));
}

static int commit(struct writer *w)
{
    const shmq_config *config = shmq_writer_config(w->handle);
    w->buffer.size -= w->buffer.size / 4 * pick(2);
    if (config->capacity && config->full_mode == SHMQ_FULL_WAIT)
        return shmq_commit_tracked(w->handle, &w->buffer, &w->ticket, pick_timeout());
    return shmq_commit(w->handle, &w->buffer, pick_timeout());
}

static void do_reservation(void)
{
    struct writer *w = pick_writer();
    if (w && w->buffer.data) {
        int rc = pick(4) ? commit(w) : shmq_unreserve(w->handle, &w->buffer);
        if (!damaged || rc != SHMQ_EINVAL) /* its slot may now claim to be smaller */
            checked(rc);
        w->buffer.data = NULL;
    } else if (w &&
               checked(shmq_reserve(w->handle, pick_size(), &w->buffer, pick_timeout())) == 0) {
        require_inside(w->handle, w->buffer.data, w->buffer.size);
        memset(w->buffer.data, 'r', w->buffer.size);
    }
}

static void do_follow_up(void)
{
    struct writer *w = pick_writer();
    shmq_outcome outcome;
    if (w && w->ticket.id && pick(2))
        checked(pick(2) ? shmq_track(w->handle, &w->ticket, &outcome)
                        : shmq_purge(w->handle, &w->ticket));
    else if (w)
        checked(shmq_flush(w->handle, pick_timeout()));
}

static void do_receive(void)
{
    struct reader *r = pick_reader();
    size_t count = 0;
    if (r && r->count < HELD)
        checked(shmq_recv_batch(r->handle, r->held + r->count, 1 + pick(HELD - r->count), &count,
                                pick_timeout()));
    for (; count > 0; count--, r->count++) {
        require_inside(r->handle, r->held[r->count].data, r->held[r->count].size);
        read_all_of(NULL, &r->held[r->count]);
    }
}

static void do_settle(void)
{
    struct reader *r = pick_reader();
    if (!r || !r->count)
        return;
    const shmq_msg *msg = &r->held[--r->count];
    switch (pick(6)) {
    case 0:
        checked(shmq_nack(r->handle, msg, pick(2) * SHMQ_MS(100), "failed"));
        break;
    case 1:
        checked(shmq_dead_letter(r->handle, msg, "hopeless"));
        break;
    case 2:
        checked(pick(2) ? shmq_renew(r->handle, msg) : shmq_annotate(r->handle, msg, "busy"));
        r->count++;
        break;
    default:
        checked(shmq_ack(r->handle, msg));
    }
}

static void do_select(void)
{
    shmq_case cases[] = {{.reader = readers[0].handle},
                         {.writer = writers[0].handle, .size = pick_size()}};
    size_t ready;
    checked(shmq_select(cases, 2, &ready, NULL, pick_timeout()));
}

static void do_leave(void)
{
    unsigned index = pick(HANDLES);
    bool crashes = pick(2);
    if (pick(2) && writers[index].handle) {
        (crashes ? simulate_writer_crash : shmq_writer_close)(writers[index].handle);
        writers[index] = (struct writer){0};
    } else if (readers[index].handle) {
        (crashes ? simulate_reader_crash : shmq_reader_close)(readers[index].handle);
        readers[index] = (struct reader){0};
    }
}

static void do_stat(void)
{
    shmq_status *s;
    if (checked(shmq_stat(name, SHMQ_STAT_MESSAGES, &s)) != SHMQ_OK)
        return;
    REQUIRE(s->message_count == s->reserved + s->queued + s->leased + s->dead);
    REQUIRE(s->message_count + s->damaged <= s->slots + s->config->max_delayed &&
            strlen(s->error) <= SHMQ_ERROR_MAX);
    REQUIRE(damaged ||
            s->sent == s->queued + s->leased + s->dead + s->acked + s->dropped + s->drained);
    for (size_t i = 0; i < s->message_count; i++) {
        const shmq_message_info *m = &s->messages[i];
        REQUIRE(m->state >= SHMQ_MESSAGE_RESERVED && m->state <= SHMQ_MESSAGE_DEAD &&
                m->preview_size <= SHMQ_PREVIEW_MAX && strlen(m->note) <= SHMQ_NOTE_MAX);
    }
    for (size_t i = 0; i < s->participant_count; i++)
        REQUIRE(s->participants[i].waiting <= SHMQ_WAITING_LOCK &&
                strlen(s->participants[i].command) < sizeof s->participants[i].command);
    shmq_status_free(s);
}

static int save(void *unused, const shmq_msg *msg, const char *note)
{
    if (msg)
        read_all_of(NULL, msg);
    REQUIRE(!msg || strlen(note) <= SHMQ_NOTE_MAX);
    return 0;
}

static int drain_with(uint32_t flags)
{
    if (flags & (SHMQ_DRAIN_ALL | SHMQ_DRAIN_PURGE_DEAD))
        flags &= ~(uint32_t)SHMQ_DRAIN_REQUEUE_DEAD;
    shmq_drain_options options = SHMQ_DRAIN_OPTIONS_INIT;
    options.flags = flags;
    options.older_than_ns = flags & SHMQ_DRAIN_REQUEUE ? 0 : -1;
    options.save = save;
    return checked(shmq_drain(name, &options, NULL));
}

static void do_drain(void)
{
    drain_with(pick(2 * SHMQ_DRAIN_DRY_RUN));
}

static void do_other(void)
{
    unsigned choice = pick(16);
    if (choice == 0)
        checked(shmq_abort(name, "stop"));
    else if (choice < 3)
        checked(shmq_complete(name, choice == 1 ? "failed" : NULL));
    else if (choice < 6)
        checked(shmq_wait(name, NULL, pick_timeout()));
    else if (choice < 10)
        view.shared->readers.lock.dirty = 1;
    else
        simulate_passing(SHMQ_MS(700));
}

/* ---- One run ---- */

static void remove_channel(void)
{
    shmq_unlink(name);
}

static void begin(void)
{
    if (!name[0]) {
        snprintf(name, sizeof name, "fuzz-%d", (int)getpid());
        atexit(remove_channel);
    }
    shmq_config config = SHMQ_CONFIG_INIT;
    config.capacity = pick(8);
    config.full_mode = config.capacity ? pick(4) : SHMQ_FULL_WAIT;
    config.spare_slots = 1 + pick(6);
    config.max_size = pick(2) ? MOST_BYTES : 512;
    config.memory = config.max_size * (1 + pick(3));
    config.max_deliveries = pick(3);
    config.lease_ns = pick(2) * SHMQ_MS(500);
    config.writers = pick(4) == 1;
    config.max_participants = 2 * HANDLES;
    config.flags = pick(8) & (pick(2) ? 7 : SHMQ_CONTAINERS);
    simulate_reboot();
    damaged = false;
    REQUIRE(shmq_create(name, &config) == SHMQ_OK);
    REQUIRE(channel_open(name, SEGMENT_SIGNAL, &view) == SHMQ_OK);
}

static int pass_a_message(shmq_writer *w, shmq_reader *r)
{
    const shmq_config *config = shmq_writer_config(w);
    size_t size = MIN(config->max_size, MOST_BYTES);
    shmq_msg msg = {0};
    int rc = config->capacity ? shmq_send(w, payload, size, SHMQ_MS(2000)) : SHMQ_ECLOSED;
    if (rc == SHMQ_OK)
        rc = shmq_recv(r, &msg, SHMQ_MS(2000));
    REQUIRE(rc != SHMQ_OK || (msg.size == size && memcmp(msg.data, payload, size) == 0));
    return rc;
}

static void require_recovery(void)
{
    /* Twice, since a damaged row may name the first drain itself as its live owner. */
    drain_with(SHMQ_DRAIN_ALL);
    if (drain_with(SHMQ_DRAIN_ALL) != SHMQ_OK)
        return;
    shmq_writer *w = NULL;
    shmq_reader *r = NULL;
    int rc = checked(shmq_writer_open(name, NULL, &w));
    if (rc == SHMQ_OK)
        rc = checked(shmq_reader_open(name, NULL, &r));
    if (rc == SHMQ_OK)
        rc = checked(pass_a_message(w, r));
    REQUIRE(rc != SHMQ_ETIMEDOUT && rc != SHMQ_EDEADFULL);
    shmq_writer_close(w);
    shmq_reader_close(r);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const steps[])(void) = {
        do_send,   do_send,      do_receive, do_receive, do_settle, do_settle, do_reservation,
        do_select, do_follow_up, do_leave,   do_stat,    do_drain,  do_other,  do_damage,
    };
    input = (struct input){data, size};
    memset(payload, 'p', sizeof payload);
    begin();
    while (input.size > 0) {
        int64_t began_ns = clock_now_ns();
        steps[pick(sizeof steps / sizeof *steps)]();
        REQUIRE(clock_now_ns() - began_ns < 2 * LOCK_PATIENCE_NS + SHMQ_MS(200));
    }
    for (size_t i = 0; i < HANDLES; i++) {
        shmq_writer_abandon(writers[i].handle);
        shmq_reader_close(readers[i].handle);
    }
    memset(writers, 0, sizeof writers);
    memset(readers, 0, sizeof readers);
    require_recovery();
    channel_close(&view);
    REQUIRE(shmq_remove(name, SHMQ_REMOVE_FORCE) == SHMQ_OK);
    return 0;
}
