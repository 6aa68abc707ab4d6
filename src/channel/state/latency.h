/*
 * Timing a sample of the messages. No promise rests on this: a death costs at most one sample.
 *
 * A precise clock reading costs half as much as a whole send, so few messages can have one. A
 * writer times its first message in each tick of the coarse clock, which on a quiet channel is all
 * of them, and one for every SAMPLE_EVERY of the rest, which counts for that many. The slot's
 * leased_ns holds the time of the send and then of the delivery, with the lowest bit set if it
 * counts for many.
 */
#ifndef SHMQ_CHANNEL_STATE_LATENCY_H
#define SHMQ_CHANNEL_STATE_LATENCY_H

#include "channel/format/channel.h"

enum {
    SAMPLE_EVERY = 251, /* a prime, so that it keeps in step with no size of batch */
};

struct sampler {
    int64_t tick_ns;
    int64_t passed; /* messages that no sample has yet counted for */
};

__attribute__((cold)) void latency_sample(const struct channel *ch, struct sampler *sampler,
                                          struct slot *slot, int64_t coarse_ns);
__attribute__((cold)) int64_t latency_count_delivery(const struct channel *ch, uint32_t index,
                                                     uint64_t word);
__attribute__((cold)) void latency_count_ack(const struct channel *ch, const struct slot *slot);

/*
 * Under the writers' lock: whether the next message is to be timed, by latency_sample() once its
 * sender is set. The caller then adds those that it has admitted to sampler->passed.
 */
HOT_INLINE bool latency_is_due(const struct sampler *sampler, int64_t coarse_ns)
{
    return unlikely(coarse_ns != sampler->tick_ns || sampler->passed >= SAMPLE_EVERY);
}

/* All of that for one message. */
HOT_INLINE void latency_sending(const struct channel *ch, struct sampler *sampler,
                                struct slot *slot, int64_t coarse_ns)
{
    if (latency_is_due(sampler, coarse_ns))
        latency_sample(ch, sampler, slot, coarse_ns);
    sampler->passed++;
}

HOT_INLINE bool latency_is_sampled(const struct slot *slot)
{
    return unlikely(load_relaxed(&slot->sender) & SENDER_SAMPLED);
}

/* Under the readers' lock, before a slot whose word is `word` is leased: its new leased_ns. */
HOT_INLINE int64_t latency_leasing(const struct channel *ch, const struct slot *slot,
                                   uint32_t index, uint64_t word, int64_t coarse_ns)
{
    return latency_is_sampled(slot) ? latency_count_delivery(ch, index, word) : coarse_ns;
}

/* Just before the holder acks. */
HOT_INLINE void latency_acking(const struct channel *ch, const struct slot *slot)
{
    if (latency_is_sampled(slot))
        latency_count_ack(ch, slot);
}

void latency_read(const struct histogram *histogram, shmq_latency *latency);

#endif
