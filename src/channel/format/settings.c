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
    const struct setting_range limits[] = {
        {"capacity", s->capacity, 0, 1 << 24},
        {"max-size", s->max_size, 0, 1 << 30},
        {"memory", s->memory, 0, (uint64_t)128 << 30},
        {"the full mode", s->full_mode, 0, SHMQ_FULL_DROP_OLDEST},
        {"max-deliveries", s->max_deliveries, 0, UINT16_MAX},
        {"spare-slots", s->spare_slots, 1, 1 << 24},
        {"max-participants", s->max_participants, 1, PARTICIPANTS_MAX},
        {"max-delayed", s->max_delayed, 0, 1 << 24},
    };
    int rc = object_check_ranges(limits, sizeof limits / sizeof *limits);
    if (rc == SHMQ_OK)
        rc = object_check_memory(s->memory, s->max_size);
    if (rc != SHMQ_OK)
        return rc;
    if (s->lease_ns < 0)
        return error_set(SHMQ_EINVAL, "the lease time is negative");
    if (s->retry_delay_ns < 0 || s->retry_delay_max_ns < s->retry_delay_ns)
        return error_set(SHMQ_EINVAL, "the retry delay is negative, or more than its most");
    if (!(s->features & FEATURE_SCHEDULE) && (s->retry_delay_max_ns || s->max_delayed))
        return error_set(SHMQ_EINVAL, "a retry delay and max-delayed need format %d",
                         FORMAT_NEWEST);
    if (s->flags & ~(uint32_t)KNOWN_FLAGS)
        return error_set(SHMQ_EINVAL, "flags %#" PRIx32 " are not all known", s->flags);
    if (s->capacity == 0 && s->full_mode != SHMQ_FULL_WAIT)
        return error_set(SHMQ_EINVAL,
                         "capacity 0 leaves no queue for a dropping mode to drop from");
    return SHMQ_OK;
}

uint64_t settings_checksum(const struct settings *settings, uint32_t format)
{
    return object_checksum(settings, offsetof(struct settings, checksum), format);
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
        .retry_delay_ns = c->retry_delay_ns,
        .retry_delay_max_ns = c->retry_delay_max_ns ? c->retry_delay_max_ns : c->retry_delay_ns,
        .max_delayed = c->max_delayed,
    };
}

int settings_make(const shmq_config *config, uint32_t format, struct settings *settings)
{
    if (format > FORMAT_NEWEST)
        return error_set(SHMQ_EINVAL, "the format is %" PRIu32 ", and must be 1 to %d", format,
                         FORMAT_NEWEST);
    *settings = settings_from(config);
    settings->features = geometry_features(format);
    if ((settings->features & FEATURE_SCHEDULE) && settings->capacity && !settings->max_delayed)
        settings->max_delayed = MIN(settings->spare_slots, 1 << 24);
    if (settings->features & FEATURE_EXACTLY_ONCE)
        settings->incarnation = arc4random();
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
        .retry_delay_ns = s->retry_delay_ns,
        .retry_delay_max_ns = s->retry_delay_max_ns,
        .max_delayed = s->max_delayed,
    };
}
