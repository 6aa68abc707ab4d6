/* The fields of each struct that Python sees as a dataclass. */
#include "shapes.h"

#include <shmq/limit.h>
#include <shmq/stream.h>
#include <shmq/topic.h>

/* clang-format off */
#define PERMISSIONS PLAIN(mode), OPTIONAL("group", group, SHMQ_OWN_GROUP), \
    FLAG("containers", SHMQ_CONTAINERS)

/* Each list of words is in the order of its enum. */
static const char *const full_modes[] = {"wait", "drop-write", "drop-newest", "drop-oldest"};
static const char *const spins[] = {"adapt", "never", "always"};
static const char *const states[] = {"open", "draining", "done", "failed"};
static const char *const roles[] = {NULL, "writer", "reader"};
static const char *const waits[] = {
    NULL, "message", "end", "capacity", "memory", "slot", "reader", "acks", "lock"};
static const char *const message_states[] = {NULL, "reserved", "queued", "leased", "dead"};
static const char *const stream_policies[] = {"block", "skip", "latest"};
static const char *const topic_policies[] = {"block", "drop", "disconnect"};
static const char *const lifetimes[] = {"durable", "tied", "temporary"};

/* ---- Channels ------------------------------------------------------------------------------- */

#define STRUCT shmq_config
const struct shape channel_config_shape = SHAPE("shmq", "Config",
    PLAIN(capacity), PLAIN(max_size), PLAIN(memory), OPTIONAL("lease", lease_ns, 0),
    WORD("full", full_mode, full_modes), PLAIN(max_deliveries), OPTIONAL("writers", writers, 0),
    PLAIN(spare_slots), PLAIN(max_participants), PLAIN(format), TIME(retry_delay),
    TIME(retry_delay_max), PLAIN(max_delayed),
    FLAG("single_writer", SHMQ_SINGLE_WRITER), FLAG("single_reader", SHMQ_SINGLE_READER),
    PERMISSIONS);
#undef STRUCT

#define STRUCT shmq_reader_options
const struct field spin_field = WORD("spin", spin, spins);
#undef STRUCT

#define STRUCT shmq_participant
static const struct shape participant = SHAPE("shmq", "Participant",
    PLAIN(pid), PLAIN(command), WORD("role", role, roles), PLAIN(alive), PLAIN(holds_lock),
    WORD("waiting", waiting, waits), PLAIN(holding), TIME(oldest_held), TIME(age), PLAIN(trouble));
#undef STRUCT

#define STRUCT shmq_message_info
static const struct shape message_info = SHAPE("shmq", "MessageInfo",
    PLAIN(id), PLAIN(tag), PLAIN(size), WORD("state", state, message_states), PLAIN(deliveries),
    NAMED("owner", owner_pid), NAMED("sender", sender_pid), PLAIN(sender_crashed),
    PLAIN(holder_crashed), TIME(age), TIME(held), TIME(delay), NAMED("reason", note),
    BYTES(preview, preview_size), PLAIN(attempts), PLAIN(priority), OPTIONAL("ttl", ttl_ns, 0));
#undef STRUCT

#define STRUCT shmq_producer_info
static const struct shape producer = SHAPE("shmq", "Producer",
    PLAIN(name), PLAIN(sequence), PLAIN(pid));
#undef STRUCT

#define STRUCT shmq_status
const struct shape channel_status_shape = SHAPE("shmq", "Status",
    RECORD(config, channel_config_shape), WORD("state", state, states), PLAIN(error),
    PLAIN(aborted), PLAIN(needs_repair), PLAIN(identity), PLAIN(format_version), PLAIN(owner_uid),
    PLAIN(segment_bytes), PLAIN(slots), PLAIN(memory_used), PLAIN(memory_dead),
    PLAIN(reserved), PLAIN(queued), PLAIN(leased), PLAIN(dead), PLAIN(delayed), PLAIN(orphaned),
    PLAIN(damaged), TIME(oldest_queued), TIME(oldest_lease),
    PLAIN(sent), PLAIN(acked), PLAIN(dropped), PLAIN(drained), PLAIN(redelivered), PLAIN(expired),
    PLAIN(crashes), PLAIN(writers_finished), PLAIN(temporary), PLAIN(is_orphan),
    PLAIN(outlived), PLAIN(delayed_held), PLAIN(forwards_remembered), PLAIN(forwards_most),
    PLAIN(memory_wanted), PLAIN(memory_blocker_id), PLAIN(memory_blocker_pid),
    RECORDS(producers, producer_count, producer),
    RECORDS(participants, participant_count, participant),
    RECORDS(recent_crashes, crash_count, participant),
    RECORDS(messages, message_count, message_info));
#undef STRUCT

#define STRUCT shmq_drain_report
const struct shape drain_report_shape = SHAPE("shmq", "DrainReport",
    PLAIN(locks_repaired), PLAIN(crashed), PLAIN(reservations_freed), PLAIN(requeued),
    PLAIN(dead_lettered), PLAIN(revoked), PLAIN(dead_requeued), PLAIN(freed), PLAIN(freed_bytes),
    PLAIN(escaped), PLAIN(damaged));
#undef STRUCT

/* ---- Streams -------------------------------------------------------------------------------- */

#define STRUCT shmq_stream_config
const struct shape stream_config_shape = SHAPE("shmq.stream", "Config",
    PLAIN(memory), PLAIN(max_size), PLAIN(capacity), PLAIN(max_subscriptions),
    PLAIN(max_participants), FLAG("single_writer", SHMQ_SINGLE_WRITER), PERMISSIONS);
#undef STRUCT

#define STRUCT shmq_stream_subscription_info
const struct field stream_slow_field = WORD("slow", slow, stream_policies);
static const struct shape stream_subscription = SHAPE("shmq.stream", "Subscription",
    PLAIN(name), WORD("slow", slow, stream_policies), PLAIN(pid), PLAIN(crashed),
    PLAIN(holds_back), PLAIN(deliveries), PLAIN(position), PLAIN(lag), PLAIN(lag_bytes),
    NAMED("lag_time", lag_ns), PLAIN(unacked), PLAIN(missed));
#undef STRUCT

#define STRUCT shmq_stream_status
const struct shape stream_status_shape = SHAPE("shmq.stream", "Status",
    RECORD(config, stream_config_shape), WORD("state", state, states), PLAIN(aborted),
    PLAIN(error), PLAIN(format_version), PLAIN(owner_uid), PLAIN(segment_bytes), PLAIN(identity),
    PLAIN(sent), PLAIN(oldest_id), PLAIN(memory_used), PLAIN(memory_held), TIME(oldest),
    TIME(newest), PLAIN(crashes),
    RECORDS(subscriptions, subscription_count, stream_subscription),
    RECORDS(participants, participant_count, participant));
#undef STRUCT

/* ---- Topics --------------------------------------------------------------------------------- */

#define STRUCT shmq_topic_config
const struct shape topic_config_shape = SHAPE("shmq.topic", "Config",
    PLAIN(max_subscriptions), PERMISSIONS);
#undef STRUCT

#define STRUCT shmq_subscription_info
const struct field topic_slow_field = WORD("slow", slow, topic_policies);
const struct field lifetime_field = WORD("lifetime", lifetime, lifetimes);
static const struct shape topic_subscription = SHAPE("shmq.topic", "Subscription",
    PLAIN(channel), PLAIN(connected), PLAIN(crashed), WORD("slow", slow, topic_policies),
    WORD("lifetime", lifetime, lifetimes), PLAIN(pid), PLAIN(dropped));
#undef STRUCT

#define STRUCT shmq_topic_status
const struct shape topic_status_shape = SHAPE("shmq.topic", "Status",
    RECORD(config, topic_config_shape), WORD("state", state, states), PLAIN(error),
    PLAIN(published), PLAIN(dropped), PLAIN(disconnected), PLAIN(crashes),
    RECORDS(subscriptions, subscription_count, topic_subscription));
#undef STRUCT

/* ---- Limiters ------------------------------------------------------------------------------- */

#define STRUCT shmq_limiter_config
const struct shape limiter_config_shape = SHAPE("shmq.limit", "Config",
    PLAIN(slots), PLAIN(rate), PLAIN(burst), PLAIN(max_participants), PERMISSIONS);
#undef STRUCT

#define STRUCT shmq_limiter_participant
static const struct shape limiter_participant = SHAPE("shmq.limit", "Participant",
    PLAIN(pid), PLAIN(alive), PLAIN(command), PLAIN(holding), PLAIN(wanted), TIME(held),
    TIME(waited));
#undef STRUCT

#define STRUCT shmq_limiter_status
const struct shape limiter_status_shape = SHAPE("shmq.limit", "Status",
    RECORD(config, limiter_config_shape), PLAIN(in_use), PLAIN(orphaned), PLAIN(available),
    PLAIN(waiting), PLAIN(acquired), PLAIN(crashes),
    RECORDS(participants, participant_count, limiter_participant));
#undef STRUCT
/* clang-format on */
