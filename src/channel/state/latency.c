/* The histograms of sampled messages' times. latency.h says which are sampled. */
#include "channel/state/latency.h"

#include "channel/state/slot.h"

void latency_sample(const struct channel *ch, struct sampler *sampler, struct slot *slot,
                    int64_t coarse_ns)
{
    bool counts_for_many = sampler->passed >= SAMPLE_EVERY;
    sampler->tick_ns = coarse_ns;
    sampler->passed -= counts_for_many ? SAMPLE_EVERY : 1;
    if (!channel_has(ch, FEATURE_LATENCY))
        return;
    store_relaxed(&slot->leased_ns, (clock_now_ns() & ~(int64_t)1) | counts_for_many);
    store_relaxed(&slot->sender, load_relaxed(&slot->sender) | SENDER_SAMPLED);
}

static void count(struct histogram *histogram, int64_t stamp, int64_t took_ns)
{
    uint64_t weight = stamp & 1 ? SAMPLE_EVERY : 1;
    uint64_t took_us = howmany((uint64_t)took_ns, (uint64_t)NS_PER_US);
    int bucket = took_us > 1 ? 64 - __builtin_clzll(took_us - 1) : 0;
    atomic_fetch_add_explicit(&histogram->counts[MIN(bucket, SHMQ_LATENCY_BUCKETS - 1)], weight,
                              memory_order_relaxed);
    atomic_fetch_add_explicit(&histogram->sum_us, weight * (uint64_t)took_ns / NS_PER_US,
                              memory_order_relaxed);
}

int64_t latency_count_delivery(const struct channel *ch, uint32_t index, uint64_t word)
{
    const struct slot *slot = &ch->slots[index];
    int64_t stamp = load_relaxed(&slot->leased_ns);
    int64_t ready_ns = index < ch->ordinary_slots ? stamp : load_relaxed(&slot->due_ns);
    int64_t now_ns = clock_now_ns();
    if (word_state(word) != SLOT_RETRY && channel_has(ch, FEATURE_LATENCY))
        count(&ch->shared->queue_time, stamp, clock_span(ready_ns, now_ns));
    return (now_ns & ~(int64_t)1) | (stamp & 1);
}

void latency_count_ack(const struct channel *ch, const struct slot *slot)
{
    int64_t stamp = load_relaxed(&slot->leased_ns);
    if (channel_has(ch, FEATURE_LATENCY))
        count(&ch->shared->ack_time, stamp, clock_span(stamp, clock_now_ns()));
}

void latency_read(const struct histogram *histogram, shmq_latency *latency)
{
    for (int bucket = 0; bucket < SHMQ_LATENCY_BUCKETS; bucket++)
        latency->counts[bucket] = load_relaxed(&histogram->counts[bucket]);
    latency->sum_us = load_relaxed(&histogram->sum_us);
}
