/*
 * Fill and check messages, with the same machine code for every transport.
 *
 * A message's stamp is its writer and its number. Each word of its line n holds stamp + n, so a
 * torn, stale or shifted message shows. Writers and readers also sum a hash of the stamps, which
 * shows one that was lost or delivered twice.
 */
#include "transport.h"
#include "trial.h"

#include <inttypes.h>
#include <string.h>

#define WRITER_SHIFT 48
#define MIXED_SIZES  5 /* from one line up to MIXED_SIZE_MAX, by fours */

typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));

static uint64_t hash(uint64_t stamp)
{
    uint64_t product = stamp * 0x9e3779b97f4a7c15U;
    return product ^ (product >> 32);
}

/* Sizes that change at each message come in no order. Longer runs take turns. */
static size_t size_of(const struct load *load, uint64_t stamp)
{
    if (load->mix == 0)
        return load->size;
    uint64_t turn = load->mix == 1 ? hash(stamp) : stamp / load->mix;
    return (size_t)LINE_SIZE << (2 * (turn % MIXED_SIZES));
}

size_t payload_fill(struct end *end, void *data)
{
    uint64_t stamp = (uint64_t)end->index << WRITER_SHIFT | ++end->count;
    size_t size = size_of(&end->queue->load, stamp);
    pair words = {stamp, stamp};
    pair *line = data;
    for (size_t left = size; left > 0; left -= LINE_SIZE, line += 4, words += 1)
        line[0] = line[1] = line[2] = line[3] = words;
    end->digest += hash(stamp);
    return size;
}

size_t payload_fill_batch(struct end *end, shmq_item *items)
{
    const struct load *load = &end->queue->load;
    for (size_t i = 0; i < load->batch; i++) {
        char *data = end->buffer + i * load->size;
        items[i] = (shmq_item){.data = data, .size = payload_fill(end, data)};
    }
    return load->batch;
}

void payload_check(struct end *end, const void *data, size_t size)
{
    const struct load *load = &end->queue->load;
    uint64_t stamp = 0;
    if (size >= sizeof stamp)
        memcpy(&stamp, data, sizeof stamp);
    if (size != size_of(load, stamp))
        trial_fail("a message came with %zu bytes, not %zu", size, size_of(load, stamp));

    pair words = {stamp, stamp}, wrong = {0, 0};
    const pair *line = data;
    for (size_t left = size; left > 0; left -= LINE_SIZE, line += 4, words += 1)
        wrong |= (line[0] ^ words) | (line[1] ^ words) | (line[2] ^ words) | (line[3] ^ words);
    if ((wrong[0] | wrong[1]) != 0)
        trial_fail("a message came with wrong bytes");

    end->count++;
    end->digest += hash(stamp);
    if (stamp != end->count && load->writers == 1 && (load->readers == 1 || load->broadcast))
        trial_fail("message %" PRIu64 " came in place of %" PRIu64, stamp, end->count);
}
