/* Opening a channel's segment, of any format that this library knows. */
#include "channel/format/channel.h"

#include "channel/format/geometry.h"
#include "channel/format/settings.h"

#include <bsd/string.h>

#define CHECK_PERIOD_LEAST_NS (5 * NS_PER_MS)

#define UPGRADE_HINT                                                                               \
    "once no program of shmq 0.1 uses it, shmq-save --remove and shmq-restore upgrade it"

const struct segment_kind channel_kind = {"shmq.", "channel", "shmqchan", FORMAT_NEWEST};

static struct participant read_participant(const void *record)
{
    const struct channel_participant *participant = record;
    uint64_t word = load_acquire(&participant->word);
    enum standing standing = load_relaxed(&participant->holding) ? STANDING_HOLDING : STANDING_IDLE;
    if (!word || participant_state(word) != PARTICIPANT_ACTIVE)
        standing = word ? STANDING_LEFT : STANDING_FREE;
    return (struct participant){word, participant_serial(word), standing};
}

static struct participant_table table_of(struct channel *ch)
{
    static const struct participant_kind kind = {
        .read = read_participant,
        .record_bytes = sizeof(struct channel_participant),
        .pid_at = offsetof(struct channel_participant, pid),
        .command_at = offsetof(struct channel_participant, command),
        .plural = "participants",
    };
    /* The check also takes back leases, so short leases call for more checks. */
    int64_t period_ns = CHECK_PERIOD_NS;
    if (ch->config.lease_ns)
        period_ns = MAX(MIN(period_ns, ch->config.lease_ns / 4), CHECK_PERIOD_LEAST_NS);
    struct status *status = &ch->shared->status;
    return (struct participant_table){
        .kind = &kind,
        .segment = &ch->segment,
        .records = ch->participants,
        .most = ch->config.max_participants,
        .period_ns = period_ns,
        .used = &status->participants_used,
        .checked_ns = &status->checked_ns,
        .cursors = &status->check_cursors,
    };
}

/* In a dropping mode a redelivery takes no place, or it would cost a newer message its own. */
static const _Atomic uint32_t *placed_count_of(const struct channel *ch)
{
    static const _Atomic uint32_t none;
    if (channel_has(ch, FEATURE_SCHEDULE))
        return &ch->shared->status.placed;
    return ch->config.full_mode == SHMQ_FULL_WAIT ? &ch->shared->status.retries : &none;
}

/* The header may be damaged too, so the format is whichever the checksum of either copy passes in.
 */
static int salvage_settings(const struct shared *shared, struct settings *settings,
                            uint32_t *format)
{
    for (*format = FORMAT_NEWEST; *format > 0; --*format)
        for (int copy = 0; copy < 2; copy++) {
            *settings = copy ? shared->spare_settings : shared->settings;
            if (settings_check(settings, *format) == SHMQ_OK)
                return SHMQ_OK;
        }
    return SHMQ_ECORRUPT;
}

static int adopt_settings(struct channel *ch, bool salvage)
{
    if (ch->segment.bytes < sizeof(struct shared))
        return channel_damaged("it is shorter than its header");
    const struct shared *shared = (const struct shared *)ch->segment.header;
    struct settings settings = shared->settings;
    uint32_t format = shared->header.version;
    int rc =
        salvage ? salvage_settings(shared, &settings, &format) : settings_check(&settings, format);
    if (rc != SHMQ_OK)
        return rc == SHMQ_ECORRUPT ? channel_damaged("its settings make no sense") : rc;
    uint64_t bytes = geometry_lay_out(ch, &settings, ch->segment.header);
    bool containers = settings.flags & SHMQ_CONTAINERS;
    if (salvage ? !geometry_cut_to_file(ch)
                : bytes != ch->segment.bytes || containers != ch->segment.containers)
        return channel_damaged("its settings do not match its file");

    ch->config = settings_config(&settings, format);
    ch->config.mode = ch->segment.mode;
    ch->config.group = ch->segment.group;
    ch->identity = settings.identity;
    ch->incarnation = settings.incarnation;
    ch->table = table_of(ch);
    ch->placed = placed_count_of(ch);
    return SHMQ_OK;
}

int channel_adopt(struct channel *ch, const char *name, bool salvage)
{
    strlcpy(ch->name, name, sizeof ch->name);
    int rc = adopt_settings(ch, salvage);
    if (rc != SHMQ_OK)
        channel_close(ch);
    return rc;
}

int channel_open(const char *name, enum segment_access access, struct channel *ch)
{
    int rc = segment_open(&channel_kind, name, access, &ch->segment);
    return rc == SHMQ_OK ? channel_adopt(ch, name, access == SEGMENT_SALVAGE) : rc;
}

void channel_close(struct channel *ch)
{
    segment_close(&ch->segment);
}

int channel_require(const struct channel *ch, enum feature feature, const char *what)
{
    if (likely(channel_has(ch, feature)))
        return SHMQ_OK;
    return error_set(SHMQ_EVERSION, "%s needs format %d, and \"%s\" has format %u: " UPGRADE_HINT,
                     what, FORMAT_NEWEST, ch->name, (unsigned)ch->config.format);
}
