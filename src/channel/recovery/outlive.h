/* Freeing the messages whose time to live has passed, once they are next in line. */
#ifndef SHMQ_CHANNEL_RECOVERY_OUTLIVE_H
#define SHMQ_CHANNEL_RECOVERY_OUTLIVE_H

#include "channel/state/slot.h"

/* Only what free_outlived() can free, or a reader would ask it again and again. */
static inline bool is_outlived(const struct channel *ch, uint32_t index, uint64_t word)
{
    int64_t expires_ns = slot_expires_ns(ch, index, word);
    return expires_ns != NEVER && word_in(word, WAITING) && expires_ns <= clock_now_ns();
}

/*
 * Under both locks: free some of those that a reader would get next, and wake the waiters. The
 * reader is one that must skip last tries, or not.
 */
int free_outlived(const struct channel *ch, bool skip_last_tries);

#endif
