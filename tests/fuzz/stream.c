/*
 * The input is a program: a stream's settings, then calls, crashes and damage to any part of its
 * segment, in any order. Every call must return a documented code within its time, and hand out
 * only bytes of the segment or of the reader's own copy. Until there is damage, every message must
 * also be the one that was sent under its id, and come in its turn.
 */
#include "fuzz/damage.h"
#include "stream/reader.h"
#include "support/simulation.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    WRITERS = 2,
    READERS = 3,
    BATCH = 4,
    MOST_BYTES = 3000,
};

static const char *const subscriptions[] = {"a", "b", NULL};

static struct input input;
static char name[32];
static struct stream view;
static bool damaged;
static uint64_t sent;

static struct writer {
    shmq_stream_writer *handle;
    shmq_buffer buffer; /* its data is NULL while there is no reservation */
} writers[WRITERS];

static struct reader {
    shmq_stream_reader *handle;
    shmq_msg latest;  /* its id is 0 once it is acked */
    uint64_t next_id; /* 0 until a message has shown where it is */
} readers[READERS];

static unsigned pick(unsigned choices)
{
    return next_byte(&input) % choices;
}

static int64_t pick_timeout(void)
{
    return pick(2) ? SHMQ_NOWAIT : pick(2) ? SHMQ_MS(1) : SHMQ_MS(250);
}

static size_t pick_size(void)
{
    size_t size = next_byte(&input);
    return size < 245 ? size : MOST_BYTES - (255 - size) * 250;
}

/* Never beyond the next message, which would be the caller's mistake. */
static uint64_t pick_position(void)
{
    return pick(3) == 0 ? SHMQ_STREAM_OLDEST : sent + 1 - pick((unsigned)MIN(sent + 2, 256));
}

static int checked(int rc)
{
    REQUIRE(rc <= SHMQ_OK && rc > SHMQ_ENAMESPACE);
    REQUIRE(rc != SHMQ_EACCES && rc != SHMQ_ENOSPC);
    REQUIRE(damaged || (rc != SHMQ_ECORRUPT && rc != SHMQ_EVERSION && rc != SHMQ_EINVAL));
    return rc;
}

static bool is_inside(const void *data, size_t size, const void *start, size_t bytes)
{
    size_t offset = (uintptr_t)data - (uintptr_t)start;
    return offset <= bytes && size <= bytes - offset && offset % PAYLOAD_ALIGNMENT == 0;
}

static bool is_in_log(const void *handle, const void *data, size_t size)
{
    const struct stream *s = &((const struct stream_handle *)handle)->stream;
    return is_inside(data, size, s->memory, s->config.memory);
}

/* ---- Damage ---- */

static struct area pick_area(void)
{
    struct stream_header *header = view.header;
    struct stream_subscription *subscription =
        participant_record(&view.subscriptions, pick(view.config.max_subscriptions));
    const struct area areas[] = {
        {&view.entries[pick((unsigned)view.entry_mask + 1)], sizeof(struct stream_entry)},
        {&subscription->word, sizeof(uint64_t)},
        {&subscription->cursor, 2 * sizeof(uint64_t)},
        {subscription->marks, sizeof subscription->marks},
        {subscription, offsetof(struct stream_subscription, marks)},
        {participant_record(&view.participants, pick(view.config.max_participants)), 64},
        {&header->head, sizeof(uint64_t)},
        {&header->oldest, sizeof(uint64_t)},
        {&header->owner, sizeof(uint64_t)},
        {&header->completed, CACHE_LINE},
        {&header->appended, sizeof(struct cond)},
        {&header->writers_lock, LINE_PAIR},
        {&header->naming_lock, LINE_PAIR},
        {header->end_texts, sizeof header->end_texts},
        {&header->settings, sizeof header->settings},
        {&header->segment, sizeof header->segment},
    };
    return areas[pick(sizeof areas / sizeof *areas)];
}

static void do_damage(void)
{
    struct stream_settings *settings = &view.header->settings;
    damaged = true;
    if (damage_area(&input, pick_area(), (uint32_t)sent, (uint32_t)view.config.memory / 64))
        settings->checksum =
            object_checksum(settings, offsetof(struct stream_settings, checksum), STREAM_FORMAT);
}

/* ---- Writing: a message's tag is its size, and each of its bytes is its id's lowest ---- */

static struct writer *pick_writer(void)
{
    struct writer *w = &writers[pick(WRITERS)];
    if (!w->handle)
        checked(shmq_stream_writer_open(name, NULL, &w->handle));
    return w->handle ? w : NULL;
}

static void do_send(void)
{
    static unsigned char payloads[BATCH][MOST_BYTES];
    struct writer *w = pick_writer();
    shmq_item items[BATCH];
    size_t count = 1 + pick(BATCH), done = 0;
    for (size_t i = 0; i < count; i++) {
        size_t size = pick_size();
        items[i] = (shmq_item){memset(payloads[i], (int)(sent + 1 + i), size), size, size, 0};
    }
    if (!w || w->buffer.data)
        return;
    if (count > 1)
        checked(shmq_stream_send_batch(w->handle, items, count, &done, pick_timeout()));
    else
        done = checked(shmq_stream_send_tagged(w->handle, items->data, items->size, items->tag,
                                               pick_timeout())) == SHMQ_OK;
    REQUIRE(damaged || count == 1 || done == 0 || items[done - 1].id == sent + done);
    sent += done;
}

static void do_reservation(void)
{
    struct writer *w = pick_writer();
    if (w && w->buffer.data) {
        w->buffer.tag = w->buffer.size -= w->buffer.size / 4 * pick(2);
        if (pick(4))
            sent += checked(shmq_stream_commit(w->handle, &w->buffer)) == SHMQ_OK;
        else
            checked(shmq_stream_unreserve(w->handle, &w->buffer));
        w->buffer.data = NULL;
    } else if (w && checked(shmq_stream_reserve(w->handle, pick_size(), &w->buffer,
                                                pick_timeout())) == SHMQ_OK) {
        REQUIRE(is_in_log(w->handle, w->buffer.data, w->buffer.size));
        memset(w->buffer.data, (int)(sent + 1), w->buffer.size);
    }
}

/* ---- Reading ---- */

static shmq_stream_subscribe_options pick_subscribe_options(void)
{
    shmq_stream_subscribe_options how = SHMQ_STREAM_SUBSCRIBE_OPTIONS_INIT;
    how.slow = pick(2) ? SHMQ_STREAM_BLOCK : (shmq_stream_slow)pick(3);
    how.from = pick_position();
    return how;
}

static struct reader *pick_reader(void)
{
    struct reader *r = &readers[pick(READERS)];
    if (r->handle)
        return r;
    shmq_stream_subscribe_options how = pick_subscribe_options();
    shmq_stream_reader_options options = SHMQ_STREAM_READER_OPTIONS_INIT;
    options.subscribe = pick(2) ? &how : NULL;
    options.standby_ns = pick_timeout();
    checked(shmq_stream_reader_open(name, subscriptions[pick(3)], &options, &r->handle));
    return r->handle ? r : NULL;
}

static void require_sound(const shmq_stream_reader *r, const shmq_msg *msg)
{
    const unsigned char *bytes = msg->data;
    bool whole = msg->size == msg->tag && msg->id <= sent;
    REQUIRE(r->copies ? is_inside(bytes, msg->size, r->copies, r->copies_bytes)
                      : is_in_log(r, bytes, msg->size));
    for (size_t i = 0; i < msg->size; i++)
        whole &= bytes[i] == (unsigned char)msg->id;
    REQUIRE(damaged || whole);
}

static void do_receive(void)
{
    struct reader *r = pick_reader();
    shmq_msg msgs[BATCH];
    size_t count = 1;
    if (!r)
        return;
    int rc = pick(2)
                 ? shmq_stream_recv(r->handle, msgs, pick_timeout())
                 : shmq_stream_recv_batch(r->handle, msgs, 1 + pick(BATCH), &count, pick_timeout());
    uint64_t missed = shmq_stream_missed(r->handle);
    REQUIRE(damaged || missed == 0 || r->handle->slow != SHMQ_STREAM_BLOCK);
    if (checked(rc) != SHMQ_OK)
        return;
    REQUIRE(damaged || r->next_id == 0 || msgs->id == r->next_id + missed);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(msgs[i].id == msgs->id + i);
        require_sound(r->handle, &msgs[i]);
    }
    r->latest = msgs[count - 1];
    r->next_id = r->latest.id + 1;
}

static void do_ack(void)
{
    struct reader *r = pick_reader();
    if (!r || r->latest.id == 0)
        return;
    if (!r->handle->copies) /* it is still where it was, whatever has been sent since */
        require_sound(r->handle, &r->latest);
    REQUIRE(checked(shmq_stream_ack(r->handle, &r->latest)) == SHMQ_OK || damaged);
    r->latest.id = 0;
}

static void do_seek(void)
{
    struct reader *r = pick_reader();
    uint64_t position = pick_position();
    if (r && checked(shmq_stream_reader_seek(r->handle, position)) == SHMQ_OK)
        *r = (struct reader){r->handle, .next_id = position == SHMQ_STREAM_OLDEST ? 0 : position};
}

/* ---- The rest ---- */

static void do_operate(void)
{
    const char *subscription = subscriptions[pick(2)];
    shmq_stream_subscribe_options how = pick_subscribe_options();
    if (pick(2))
        checked(shmq_stream_subscribe(name, subscription, &how));
    else if (pick(2))
        checked(shmq_stream_seek(name, subscription, how.from));
    else
        checked(shmq_stream_unsubscribe(name, subscription));
}

static void do_wait(void)
{
    const struct writer *w = &writers[0];
    shmq_stream_case cases[] = {{.reader = readers[0].handle},
                                {.writer = w->handle, .size = pick_size()}};
    size_t ready;
    if (w->handle && pick(2))
        checked(shmq_stream_flush(w->handle, pick_timeout()));
    else
        checked(shmq_stream_select(cases, 2, &ready, NULL, pick_timeout()));
}

static void do_leave(void)
{
    struct writer *w = &writers[pick(WRITERS)];
    struct reader *r = &readers[pick(READERS)];
    void *handle = pick(2) ? (void *)w->handle : (void *)r->handle;
    if (handle && pick(2))
        simulate_death(&((struct stream_handle *)handle)->stream.segment);
    if (handle == w->handle) {
        shmq_stream_writer_close(w->handle);
        *w = (struct writer){0};
    } else {
        shmq_stream_reader_close(r->handle);
        *r = (struct reader){0};
    }
}

static void do_stat(void)
{
    shmq_stream_status *s;
    if (checked(shmq_stream_stat(name, 0, &s)) != SHMQ_OK)
        return;
    REQUIRE(strlen(s->error) <= SHMQ_ERROR_MAX);
    REQUIRE(damaged || (s->sent == sent && s->sent + 1 - s->oldest_id <= s->config->capacity &&
                        s->memory_held <= s->memory_used && s->memory_used <= s->config->memory));
    for (size_t i = 0; i < s->subscription_count; i++) {
        const shmq_stream_subscription_info *info = &s->subscriptions[i];
        REQUIRE(info->slow <= SHMQ_STREAM_LATEST && info->unacked <= info->lag &&
                strlen(info->name) <= SHMQ_STREAM_SUBSCRIPTION_MAX);
        REQUIRE(damaged || info->position + info->lag == sent + 1);
    }
    for (size_t i = 0; i < s->participant_count; i++)
        REQUIRE(strlen(s->participants[i].command) < sizeof s->participants[i].command);
    shmq_stream_status_free(s);
}

static void do_other(void)
{
    unsigned choice = pick(16);
    if (choice == 0)
        checked(shmq_stream_abort(name, "stop"));
    else if (choice < 3)
        checked(shmq_stream_complete(name, choice == 1 ? "failed" : NULL));
    else
        simulate_passing(SHMQ_MS(700));
}

/* ---- One run ---- */

static void remove_stream(void)
{
    shmq_stream_unlink(name);
}

static void begin(void)
{
    if (!name[0]) {
        snprintf(name, sizeof name, "fuzz-%d", (int)getpid());
        atexit(remove_stream);
    }
    shmq_stream_config config = SHMQ_STREAM_CONFIG_INIT;
    config.capacity = 1 + pick(40);
    config.max_size = pick(2) ? MOST_BYTES : 256;
    config.memory = config.max_size * (1 + pick(4));
    config.max_subscriptions = READERS + 1;
    config.max_participants = WRITERS + READERS;
    config.flags = pick(2) * SHMQ_SINGLE_WRITER;
    config.flags |= pick(2) * SHMQ_CONTAINERS;
    simulate_reboot();
    damaged = false;
    sent = 0;
    REQUIRE(shmq_stream_create(name, &config) == SHMQ_OK);
    REQUIRE(stream_map(&view, name, SEGMENT_SIGNAL) == SHMQ_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const steps[])(void) = {
        do_send, do_send,    do_send, do_receive, do_receive, do_receive, do_ack,    do_ack,
        do_seek, do_operate, do_wait, do_leave,   do_stat,    do_other,   do_damage, do_reservation,
    };
    input = (struct input){data, size};
    begin();
    while (input.size > 0) {
        int64_t began_ns = clock_now_ns();
        steps[pick(sizeof steps / sizeof *steps)]();
        REQUIRE(clock_now_ns() - began_ns < 2 * LOCK_PATIENCE_NS + SHMQ_MS(700));
    }
    for (size_t i = 0; i < WRITERS; i++)
        shmq_stream_writer_close(writers[i].handle);
    for (size_t i = 0; i < READERS; i++)
        shmq_stream_reader_close(readers[i].handle);
    memset(writers, 0, sizeof writers);
    memset(readers, 0, sizeof readers);
    segment_close(&view.segment);
    REQUIRE(shmq_stream_remove(name, SHMQ_REMOVE_FORCE) == SHMQ_OK);
    return 0;
}
