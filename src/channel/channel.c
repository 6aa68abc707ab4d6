/* A channel's settings and geometry: checking them, creating a segment and opening one. */
#include "channel/channel.h"

#include "channel/arena.h"
#include "channel/order.h"
#include "os/minmax.h"
#include "os/options.h"

#include <bsd/stdlib.h>
#include <bsd/string.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

const struct segment_kind channel_kind = {"shmq.", "channel", "shmqchan", FORMAT_VERSION};

enum {
    PAGE_BYTES = 4096,
    KNOWN_FLAGS = SHMQ_SINGLE_WRITER | SHMQ_SINGLE_READER | SHMQ_CONTAINERS,
};

#define PATROL_NS (50 * NS_PER_MS)

static int check_settings(const struct settings *s)
{
    const struct {
        const char *name;
        uint64_t value, least, most;
    } limits[] = {
        {"capacity", s->capacity, 0, 1 << 24},
        {"max-size", s->max_size, 0, 1 << 30},
        {"memory", s->memory, 0, (uint64_t)128 << 30},
        {"the full mode", s->full_mode, 0, SHMQ_FULL_DROP_OLDEST},
        {"max-deliveries", s->max_deliveries, 0, UINT16_MAX},
        {"spare-slots", s->spare_slots, 1, 1 << 24},
        {"max-participants", s->max_participants, 1, 4096},
    };
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (limits[i].value < limits[i].least || limits[i].value > limits[i].most)
            return error_set(SHMQ_EINVAL, "%s is %" PRIu64 ", and must be %" PRIu64 " to %" PRIu64,
                             limits[i].name, limits[i].value, limits[i].least, limits[i].most);
    if (s->memory < s->max_size)
        return error_set(SHMQ_EINVAL,
                         "memory (%" PRIu64 " bytes) cannot hold one message of max-size (%" PRIu64
                         " bytes)",
                         s->memory, s->max_size);
    if (s->lease_ns < 0)
        return error_set(SHMQ_EINVAL, "the lease time is negative");
    if (s->flags & ~(uint32_t)KNOWN_FLAGS)
        return error_set(SHMQ_EINVAL, "flags %#" PRIx32 " are not all known", s->flags);
    if (s->capacity == 0 && s->full_mode != SHMQ_FULL_WAIT)
        return error_set(SHMQ_EINVAL,
                         "capacity 0 leaves no queue for a dropping mode to drop from");
    return SHMQ_OK;
}

/* FNV-1a's step, on 64-bit words. It starts from the version, so no other format's settings pass.
 */
uint64_t settings_checksum(const struct settings *settings)
{
    uint64_t words[offsetof(struct settings, checksum) / sizeof(uint64_t)];
    memcpy(words, settings, sizeof words);
    uint64_t sum = FORMAT_VERSION;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        sum = (sum ^ words[i]) * 0x100000001b3;
    return sum;
}

static struct settings settings_from(const shmq_config *c)
{
    return (struct settings){
        .capacity = c->capacity,
        .max_size = c->max_size,
        .memory = c->memory ? c->memory : MAX(4 * c->max_size, 4 << 20),
        .lease_ns = c->lease_ns,
        .flags = c->flags,
        .full_mode = c->full_mode,
        .max_deliveries = c->max_deliveries,
        .writers = c->writers,
        .spare_slots = c->spare_slots ? c->spare_slots : (uint32_t)MAX(c->capacity / 8, 1024),
        .max_participants = c->max_participants ? c->max_participants : 256,
    };
}

static shmq_config config_from(const struct settings *s, const struct stat *file)
{
    return (shmq_config){
        .struct_size = sizeof(shmq_config),
        .flags = s->flags,
        .capacity = s->capacity,
        .max_size = s->max_size,
        .memory = s->memory,
        .lease_ns = s->lease_ns,
        .full_mode = (shmq_full_mode)s->full_mode,
        .max_deliveries = s->max_deliveries,
        .mode = file->st_mode & 0777,
        .group = file->st_gid,
        .writers = s->writers,
        .spare_slots = s->spare_slots,
        .max_participants = s->max_participants,
    };
}

static void *place(char *base, uint64_t *offset, uint64_t bytes)
{
    void *part = base ? base + *offset : NULL;
    *offset += roundup(bytes, PAGE_BYTES);
    return part;
}

/* Size each part, point at it unless base is NULL, and return the size of the whole. */
static uint64_t lay_out(struct channel *ch, const struct settings *s, void *base)
{
    uint64_t slots = s->capacity + s->spare_slots;
    uint64_t ring_entries = 2;
    while (ring_entries < slots)
        ring_entries *= 2;
    ch->slot_count = (uint32_t)slots;
    ch->ring_mask = (uint32_t)(ring_entries - 1);
    ch->mark_words = (uint32_t)(roundup(howmany(slots, 8), APART) / sizeof *ch->marks);
    ch->granules = (uint32_t)howmany(s->memory, GRANULE_BYTES);

    uint64_t at = 0;
    ch->shared = place(base, &at, sizeof *ch->shared);
    ch->rows = place(base, &at, s->max_participants * sizeof *ch->rows);
    ch->marks = place(base, &at, s->max_participants * sizeof *ch->marks * ch->mark_words);
    ch->ring = place(base, &at, ring_entries * sizeof *ch->ring);
    ch->retry_heap = place(base, &at, slots * sizeof *ch->retry_heap);
    ch->extents = place(base, &at, (slots + 1) * sizeof *ch->extents);
    ch->notes = place(base, &at, slots * sizeof *ch->notes);
    ch->slots = place(base, &at, slots * sizeof *ch->slots);
    ch->arena = place(base, &at, (uint64_t)ch->granules * GRANULE_BYTES);
    return at;
}

static int fill(const struct segment *segment, const void *settings)
{
    struct channel ch;
    lay_out(&ch, settings, segment->header);
    ch.shared->settings = ch.shared->spare_settings = *(const struct settings *)settings;
    order_init(&ch);
    arena_clear(&ch);
    int rc = lock_init(&ch.shared->writers.lock, segment);
    return rc == SHMQ_OK ? lock_init(&ch.shared->readers.lock, segment) : rc;
}

int channel_create(const char *name, const shmq_config *config)
{
    shmq_config known = SHMQ_CONFIG_INIT;
    int rc = options_import(&known, sizeof known, config);
    if (rc != SHMQ_OK)
        return rc;
    struct settings settings = settings_from(&known);
    rc = check_settings(&settings);
    if (rc != SHMQ_OK)
        return rc;
    arc4random_buf(&settings.identity, sizeof settings.identity);
    settings.checksum = settings_checksum(&settings);

    struct channel sized;
    struct segment_plan plan = {
        .bytes = lay_out(&sized, &settings, NULL),
        .flags = known.flags & SHMQ_CONTAINERS ? SEGMENT_CONTAINERS : 0,
        .mode = known.mode,
        .group = known.group,
        .fill = fill,
        .context = &settings,
    };
    return segment_create(&channel_kind, name, &plan);
}

int shmq_create(const char *name, const shmq_config *config)
{
    return error_context(channel_create(name, config), "create", name);
}

static bool settings_are_whole(const struct settings *s)
{
    return s->checksum == settings_checksum(s) && check_settings(s) == SHMQ_OK;
}

/* Leave out the slots and the memory that lie past the end of the file. False if all do. */
static bool cut_to_file(struct channel *ch)
{
    size_t slots_at = (size_t)((char *)ch->slots - (char *)ch->shared);
    size_t arena_at = (size_t)((char *)ch->arena - (char *)ch->shared);
    size_t bytes = ch->segment.bytes;
    ch->slot_count = MIN(ch->slot_count, (bytes - MIN(bytes, slots_at)) / sizeof *ch->slots);
    ch->granules = MIN(ch->granules, (bytes - MIN(bytes, arena_at)) / GRANULE_BYTES);
    return ch->slot_count > 0;
}

static int adopt_settings(struct channel *ch, bool salvage)
{
    if (ch->segment.bytes < sizeof(struct shared))
        return channel_damaged("it is shorter than its header");
    const struct shared *shared = (const struct shared *)ch->segment.header;
    struct settings settings = shared->settings;
    if (salvage && !settings_are_whole(&settings))
        settings = shared->spare_settings;
    if (!settings_are_whole(&settings))
        return channel_damaged("its settings make no sense");
    uint64_t bytes = lay_out(ch, &settings, ch->segment.header);
    bool containers = settings.flags & SHMQ_CONTAINERS;
    if (salvage ? !cut_to_file(ch)
                : bytes != ch->segment.bytes || containers != ch->segment.containers)
        return channel_damaged("its settings do not match its file");
    struct stat file;
    if (fstat(ch->segment.fd, &file) != 0)
        return error_from_errno("examining its file");

    ch->config = config_from(&settings, &file);
    /* Patrols also take back leases, so short leases call for more of them. */
    ch->patrol_ns = PATROL_NS;
    if (settings.lease_ns)
        ch->patrol_ns = MAX(MIN(PATROL_NS, settings.lease_ns / 4), 5 * NS_PER_MS);
    return SHMQ_OK;
}

int channel_open(const char *name, enum segment_access access, struct channel *ch)
{
    int rc = segment_open(&channel_kind, name, access, &ch->segment);
    if (rc != SHMQ_OK)
        return rc;
    strlcpy(ch->name, name, sizeof ch->name);
    rc = adopt_settings(ch, access == SEGMENT_SALVAGE);
    if (rc != SHMQ_OK)
        channel_close(ch);
    return rc;
}

void channel_close(struct channel *ch)
{
    segment_close(&ch->segment);
}

void channel_wake_all(const struct channel *ch)
{
    cond_broadcast(&ch->shared->message);
    cond_broadcast(&ch->shared->room);
    cond_broadcast(&ch->shared->settled);
}
