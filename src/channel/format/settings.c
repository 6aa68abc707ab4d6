/* Making and checking a channel's settings. */
#include "channel/format/settings.h"

#include "channel/format/geometry.h"

#include <bsd/stdlib.h>
#include <inttypes.h>
#include <string.h>

enum {
    KNOWN_FLAGS = SHMQ_SINGLE_WRITER | SHMQ_SINGLE_READER | SHMQ_CONTAINERS,
};

static int check_limits(const struct settings *s)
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
uint64_t settings_checksum(const struct settings *settings, uint32_t format)
{
    uint64_t words[offsetof(struct settings, checksum) / sizeof(uint64_t)];
    memcpy(words, settings, sizeof words);
    uint64_t sum = format;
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

int settings_make(const shmq_config *config, uint32_t format, struct settings *settings)
{
    if (format > FORMAT_NEWEST)
        return error_set(SHMQ_EINVAL, "the format is %" PRIu32 ", and must be 1 to %d", format,
                         FORMAT_NEWEST);
    *settings = settings_from(config);
    settings->features = geometry_features(format);
    arc4random_buf(&settings->identity, sizeof settings->identity);
    settings->checksum = settings_checksum(settings, format);
    return check_limits(settings);
}

int settings_check(const struct settings *settings, uint32_t format)
{
    if (settings->checksum != settings_checksum(settings, format))
        return SHMQ_ECORRUPT;
    if ((settings->features & ~(uint64_t)FEATURES_KNOWN) ||
        (settings->flags & ~(uint32_t)KNOWN_FLAGS))
        return error_set(SHMQ_EVERSION, "it uses features that shmq %s lacks", shmq_version());
    return check_limits(settings) == SHMQ_OK ? SHMQ_OK : SHMQ_ECORRUPT;
}

shmq_config settings_config(const struct settings *s, uint32_t format)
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
        .writers = s->writers,
        .spare_slots = s->spare_slots,
        .max_participants = s->max_participants,
        .format = format,
    };
}
