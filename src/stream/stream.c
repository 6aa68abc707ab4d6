/* A stream's settings and geometry: checking them, creating a segment and mapping one. */
#include "stream/stream.h"

#include "os/options.h"

#include <bsd/stdlib.h>
#include <bsd/string.h>
#include <inttypes.h>

const struct segment_kind stream_kind = {"shmq-stream.", "stream", "shmqstrm", STREAM_FORMAT};

enum {
    PAGE_BYTES = 4096,
    KNOWN_FLAGS = SHMQ_SINGLE_WRITER | SHMQ_CONTAINERS,
    SIZE_MOST = 1 << 30,
    DEFAULT_CAPACITY = 1 << 16,
    DEFAULT_RECORDS = 256,
};

#define MEMORY_MOST ((uint64_t)128 << 30)

static int check_settings(const struct stream_settings *s)
{
    const struct setting_range ranges[] = {
        {"max-size", s->max_size, 0, SIZE_MOST},
        {"memory", s->memory, 1, MEMORY_MOST},
        {"capacity", s->capacity, 1, 1 << 24},
        {"max-subscriptions", s->max_subscriptions, 1, PARTICIPANTS_MAX},
        {"max-participants", s->max_participants, 1, PARTICIPANTS_MAX},
    };
    int rc = object_check_ranges(ranges, sizeof ranges / sizeof *ranges);
    if (rc == SHMQ_OK)
        rc = object_check_memory(s->memory, s->max_size);
    return rc == SHMQ_OK ? object_check_flags(s->flags, KNOWN_FLAGS) : rc;
}

static uint64_t checksum(const struct stream_settings *settings)
{
    return object_checksum(settings, offsetof(struct stream_settings, checksum), STREAM_FORMAT);
}

static struct stream_settings settings_from(const shmq_stream_config *c)
{
    uint64_t memory = c->memory ? c->memory : MAX(4 * c->max_size, 4 << 20);
    if (memory <= MEMORY_MOST)
        memory = roundup(memory, PAYLOAD_ALIGNMENT);
    struct stream_settings s = {
        .memory = memory,
        .max_size = c->max_size ? c->max_size : MIN(memory / 4, SIZE_MOST),
        .capacity = c->capacity ? c->capacity : MIN(memory / PAYLOAD_ALIGNMENT, DEFAULT_CAPACITY),
        .flags = c->flags,
        .max_subscriptions = c->max_subscriptions ? c->max_subscriptions : DEFAULT_RECORDS,
        .max_participants = c->max_participants ? c->max_participants : DEFAULT_RECORDS,
    };
    arc4random_buf(&s.identity, sizeof s.identity);
    s.checksum = checksum(&s);
    return s;
}

/* The offset of each part. */
struct geometry {
    uint64_t entry_count;
    uint64_t participants, subscriptions, entries, memory, end;
};

static uint64_t after(uint64_t offset, uint64_t bytes)
{
    return offset + roundup(bytes, PAGE_BYTES);
}

static struct geometry geometry_of(const struct stream_settings *s)
{
    struct geometry g = {.entry_count = 2};
    while (g.entry_count < s->capacity)
        g.entry_count *= 2;
    g.participants = after(0, sizeof(struct stream_header));
    g.subscriptions =
        after(g.participants, s->max_participants * sizeof(struct stream_participant));
    g.entries = after(g.subscriptions, s->max_subscriptions * sizeof(struct stream_subscription));
    g.memory = after(g.entries, g.entry_count * sizeof(struct stream_entry));
    g.end = after(g.memory, s->memory);
    return g;
}

static int fill(const struct segment *segment, const void *settings)
{
    struct stream_header *header = (struct stream_header *)segment->header;
    header->settings = *(const struct stream_settings *)settings;
    store_relaxed(&header->head, 1);
    store_relaxed(&header->oldest, 1 << 1);
    int rc = lock_init(&header->writers_lock, segment);
    return rc == SHMQ_OK ? lock_init(&header->naming_lock, segment) : rc;
}

int stream_create_holding(const char *name, const shmq_stream_config *given,
                          const struct segment_contents *contents)
{
    shmq_stream_config config = SHMQ_STREAM_CONFIG_INIT;
    int rc = options_import(&config, sizeof config, given);
    if (rc != SHMQ_OK)
        return rc;
    struct stream_settings settings = settings_from(&config);
    rc = check_settings(&settings);
    if (rc != SHMQ_OK)
        return rc;
    struct segment_plan plan = {
        .bytes = geometry_of(&settings).end,
        .flags = object_segment_flags(config.flags),
        .mode = config.mode,
        .group = config.group,
        .fill = fill,
        .context = &settings,
        .contents = contents,
    };
    return segment_create(&stream_kind, name, &plan);
}

static int create(const char *name, const void *config)
{
    return stream_create_holding(name, config, NULL);
}

/* A participant's death keeps nobody waiting: those who wait ask about the one that they wait for.
 */
static struct participant read_participant(const void *record)
{
    uint64_t word = load_acquire(&((const struct stream_participant *)record)->word);
    return (struct participant){word, word_serial_of(word), word ? STANDING_IDLE : STANDING_FREE};
}

/* A durable subscription outlives the process that has it. */
static struct participant read_subscription(const void *record)
{
    uint64_t word = load_acquire(&((const struct stream_subscription *)record)->word);
    return (struct participant){word, word & SUBSCRIPTION_DURABLE ? 0 : word_serial_of(word),
                                word ? STANDING_IDLE : STANDING_FREE};
}

static const struct participant_kind participant_kind = {
    read_participant, sizeof(struct stream_participant), offsetof(struct stream_participant, pid),
    offsetof(struct stream_participant, command), "participants"};

static const struct participant_kind subscription_kind = {
    read_subscription, sizeof(struct stream_subscription),
    offsetof(struct stream_subscription, pid), 0, "subscriptions"};

static void point_at_parts(struct stream *s, const struct geometry *g)
{
    unsigned char *base = (unsigned char *)s->header;
    s->entries = (struct stream_entry *)(base + g->entries);
    s->entry_mask = g->entry_count - 1;
    s->memory = base + g->memory;
    s->participants = (struct participant_table){
        .kind = &participant_kind,
        .segment = &s->segment,
        .records = base + g->participants,
        .most = s->config.max_participants,
        .period_ns = CHECK_PERIOD_NS,
        .used = &s->header->participants_used,
        .checked_ns = &s->header->checked_ns,
        .cursors = &s->header->participant_cursors,
    };
    s->subscriptions = s->participants;
    s->subscriptions.kind = &subscription_kind;
    s->subscriptions.records = base + g->subscriptions;
    s->subscriptions.most = s->config.max_subscriptions;
    s->subscriptions.used = &s->header->subscriptions_used;
    s->subscriptions.cursors = &s->header->subscription_cursors;
}

static int read_settings(struct stream *s)
{
    if (s->segment.bytes < sizeof *s->header)
        return stream_damaged("it is too short");
    s->header = (struct stream_header *)s->segment.header;
    struct stream_settings settings = s->header->settings;
    bool intact = settings.checksum == checksum(&settings);
    if (intact && (settings.flags & ~(uint32_t)KNOWN_FLAGS))
        return error_set(SHMQ_EVERSION, "it uses features that shmq %s lacks", shmq_version());
    bool valid =
        intact && settings.memory % PAYLOAD_ALIGNMENT == 0 && check_settings(&settings) == SHMQ_OK;
    struct geometry geometry = valid ? geometry_of(&settings) : (struct geometry){0};
    s->config = (shmq_stream_config){
        .struct_size = sizeof s->config,
        .flags = settings.flags,
        .memory = settings.memory,
        .max_size = settings.max_size,
        .capacity = settings.capacity,
        .max_subscriptions = settings.max_subscriptions,
        .max_participants = settings.max_participants,
    };
    int rc = object_adopt(&s->segment, valid, geometry.end, settings.flags, &s->config.mode,
                          &s->config.group);
    if (rc == SHMQ_OK)
        point_at_parts(s, &geometry);
    return rc;
}

/* Follows an attempt to open s->segment, which gave `opened`. */
static int adopt(struct stream *s, const char *name, int opened)
{
    if (opened != SHMQ_OK)
        return opened;
    strlcpy(s->name, name, sizeof s->name);
    int rc = read_settings(s);
    if (rc != SHMQ_OK)
        segment_close(&s->segment);
    return rc;
}

int stream_adopt_new(struct stream *s, const char *name, const struct segment *segment,
                     uint64_t identity)
{
    struct stream_settings *settings = &((struct stream_header *)segment->header)->settings;
    settings->identity = identity;
    settings->checksum = checksum(settings);
    s->segment = *segment;
    s->segment.serial = atomic_fetch_add(&segment->header->serials, 1) + 1;
    strlcpy(s->name, name, sizeof s->name);
    return read_settings(s);
}

int stream_map(struct stream *s, const char *name, enum segment_access access)
{
    return adopt(s, name, segment_open(&stream_kind, name, access, &s->segment));
}

int stream_find(struct stream *s, const char *name, const shmq_stream_config *config,
                int64_t wait_ns, const shmq_cancel *cancel)
{
    struct if_missing if_missing = {create, config, {.timeout_ns = wait_ns, .cancel = cancel}};
    return adopt(s, name, object_find(&stream_kind, name, &if_missing, &s->segment));
}

int shmq_stream_create(const char *name, const shmq_stream_config *config)
{
    return error_context(create(name, config), "create stream", name);
}

int shmq_stream_unlink(const char *name)
{
    return error_context(segment_unlink(&stream_kind, name), "unlink stream", name);
}

int shmq_stream_list(int (*visit)(void *context, const char *name), void *context)
{
    return segment_list(&stream_kind, visit, context);
}
